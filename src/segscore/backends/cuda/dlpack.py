"""Reading a DLPack capsule in place. Making a CuPy array of it takes three times as long."""

from __future__ import annotations

import ctypes
import math
from functools import lru_cache
from typing import Any

from segscore.backends.inputs.views import ITEMSIZE, Layout

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """DLPack's `DLTensor`, which a capsule points at."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int64),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def capsule_of(array: Any, stream: int) -> Any:
    """The capsule of an array, whose values are ready for work on this stream."""
    if type(array).__module__.startswith("tensorflow."):  # It takes no stream, and waits for its device.
        return array.__dlpack__()
    return array.__dlpack__(stream=stream)


def describe(capsule: Any) -> tuple[int, Layout]:
    """The address and layout of an array, which hold for as long as its capsule is kept."""
    tensor = _Tensor.from_address(_contents(capsule, b"dltensor"))
    ndim, strides = tensor.ndim, tensor.strides
    layout = _layout(tensor.dtype, tuple(tensor.shape[:ndim]), tuple(strides[:ndim]) if strides else None)
    return tensor.data + tensor.byte_offset, layout


@lru_cache(maxsize=1024)
def _layout(dtype: int, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> Layout:
    """The layout of a `DLTensor`. `dtype` packs a kind, bits and lanes. No strides means C order."""
    kind, bits = _KINDS.get(dtype & 0xFF, "another kind of float"), dtype >> 8 & 0xFF
    name = kind if kind == "bool" else f"{kind}{bits}"
    if name not in ITEMSIZE:
        raise TypeError(f"inputs must hold bools, integers or floats of 16 to 64 bits, not {name}")
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))] if strides is None else strides
    return name, shape, tuple(step * ITEMSIZE[name] for step in steps)
