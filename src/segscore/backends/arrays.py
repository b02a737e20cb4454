"""Any array as an address, a layout and a device, without a copy."""

from __future__ import annotations

import sys
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import numpy as np

# The dtype's name (after a "~" if its bytes are swapped), the shape, and the strides in bytes. A plain
# tuple, because one is built and hashed for each input of each update.
Layout: TypeAlias = tuple[str, tuple[int, ...], tuple[int, ...]]

ITEMSIZE = {
    **{"bool": 1, "bfloat16": 2},
    **{f"{kind}{8 * size}": size for kind in ("int", "uint") for size in (1, 2, 4, 8)},
    **{f"float{8 * size}": size for size in (2, 4, 8)},
}

_LIBRARIES = {
    ("torch", "Tensor"): "torch",
    ("cupy", "ndarray"): "cupy",
    ("jax.core", "Tracer"): "tracer",
    ("jax", "Array"): "jax",
    **dict.fromkeys([("dask.array", "Array"), ("zarr", "Array")], "lazy"),
    **dict.fromkeys([("xarray", "DataArray"), ("xarray", "Variable")], "lazy"),
}

# DLPack's device types. Pinned host memory is 3 and managed CUDA memory is 13.
_HOST_TYPES, _CUDA_TYPES = (1, 3), (2, 13)


class View(NamedTuple):
    """Where an input lies. `device` is "cpu", "cuda:N" or "chunks"; `owner` keeps the memory alive."""

    address: int
    layout: Layout
    device: str
    library: str
    owner: Any


def view(name: str, array: Any) -> View:
    """Describe the input called `name`. Libraries are recognised only if they are already imported."""
    if type(array) is np.ndarray:
        layout = _dtype_name(name, array.dtype), array.shape, array.strides
        return View(array.ctypes.data, layout, "cpu", "numpy", array)
    kind: Any = type(array)
    library = _library(kind)
    if library == "torch":
        return _torch_view(name, array)
    if library == "cupy":
        layout = _dtype_name(name, array.dtype), array.shape, array.strides
        return View(array.data.ptr, layout, f"cuda:{array.data.device_id}", "cupy", array)
    if library == "lazy":
        if lazy_array(array) is not None:
            return View(0, ("", (), ()), "chunks", "dask", array)
        if _is_xarray(array):
            return view(name, array.data)
    if library == "tracer":
        raise TypeError(f"{name} is a JAX tracer; call update outside jit, vmap and grad")
    if library == "jax" and len(array.devices()) > 1:
        raise ValueError(f"{name} is sharded over {len(array.devices())} devices; pass one shard at a time")
    device = _device(name, array)
    if device != "cpu":
        # The CUDA back end takes it through DLPack once it knows the stream to launch on.
        return View(0, ("", (), ()), device, "dlpack", array)
    return view(name, _to_numpy(name, array))


@lru_cache(maxsize=64)
def _library(kind: type) -> str | None:
    for (module, name), library in _LIBRARIES.items():
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return library
    return None


def lazy_array(array: Any) -> Any:
    """The Dask array that this is or wraps, or the Zarr array if Dask is there to read it; else None."""
    if _is_xarray(array):
        return None if array.chunks is None else array.data
    if is_instance(array, "dask.array", "Array"):
        return array
    return array if is_instance(array, "zarr", "Array") and find_spec("dask") else None


def check_coordinates(truth: Any, *others: Any) -> None:
    """Pixels are paired by position, so xarray inputs whose axes say otherwise are refused."""
    for other in filter(_is_xarray, others):
        shared = [name for name in truth.dims if name in other.dims]
        if shared != [name for name in other.dims if name in truth.dims]:
            raise ValueError(
                f"truth has the dimensions {truth.dims}, but another input has {other.dims}; transpose it"
            )
        for name in shared:
            first, second = (
                np.asarray(getattr(each, "indexes", {}).get(name, ())) for each in (truth, other)
            )
            if len(first) == len(second) > 1 and not _same_places(first, second):
                raise ValueError(
                    f"the inputs have different coordinates along {name!r}, {first[0]} to {first[-1]} "
                    f"against {second[0]} to {second[-1]}; line them up, as with pred.reindex_like(truth), "
                    "or pass their .data"
                )


def _same_places(first: Any, second: Any) -> bool:
    """Numbers may differ by a hundredth of a step, as the grids of files may."""
    if first.dtype.kind in "iuf" and second.dtype.kind in "iuf":
        return bool(
            np.allclose(first, second, rtol=0, atol=0.01 * np.abs(np.diff(first.astype(float))).min())
        )
    return np.array_equal(first, second)


def _is_xarray(array: Any) -> bool:
    return is_instance(array, "xarray", "DataArray") or is_instance(array, "xarray", "Variable")


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` against a class of a library that may not be imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _torch_view(name: str, tensor: Any) -> View:
    dtype = _dtype_name(name, tensor.dtype)
    device, size = _torch_device(name, tensor.device), ITEMSIZE[dtype]
    try:
        strides = tensor.stride() if size == 1 else tuple([size * step for step in tensor.stride()])
        address = tensor.data_ptr()
    except RuntimeError as error:
        raise TypeError(f"{name} must be a dense tensor with memory of its own: {error}") from None
    if tensor.is_neg() or (not address and tensor.numel()):
        raise TypeError(f"{name} is a {type(tensor).__name__} whose memory does not hold its values")
    return View(address, (dtype, tensor.shape, strides), device, "torch", tensor)


@cache
def _torch_device(name: str, device: Any) -> str:
    if device.type not in ("cpu", "cuda"):
        raise _no_back_end(name, device)
    return "cpu" if device.type == "cpu" else str(device)


@cache
def _dtype_name(name: str, dtype: Any) -> str:
    plain = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    if plain not in ITEMSIZE:
        raise TypeError(f"{name} must hold bools, integers or floats of 16 to 64 bits, not {plain}")
    return plain if getattr(dtype, "isnative", True) else "~" + plain


def _device(name: str, array: Any) -> str:
    if not hasattr(array, "__dlpack_device__"):
        if hasattr(array, "__cuda_array_interface__"):
            raise TypeError(f"{name} is a GPU array without DLPack; wrap it with cupy.asarray")
        return "cpu"
    kind, index = array.__dlpack_device__()
    if kind in _CUDA_TYPES:
        return f"cuda:{index}"
    if kind not in _HOST_TYPES:
        raise _no_back_end(name, getattr(array, "device", kind))
    return "cpu"


def _to_numpy(name: str, array: Any) -> Any:
    if is_instance(array, "numpy.ma", "MaskedArray") and array.mask.any():
        raise TypeError(f"{name} is a masked array; pass its .data, and weights=~{name}.mask")
    if isinstance(array, list | tuple) and array and hasattr(array[0], "shape") and array[0].shape:
        for device in {view(name, item).device for item in array} - {"cpu"}:
            where = "in chunks" if device == "chunks" else f"on {device}"
            raise ValueError(f"{name} is a list of arrays {where}; stack them, or pass them one by one")
    only_dlpack = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
    try:
        return np.from_dlpack(array) if only_dlpack else np.asarray(array)
    except ValueError as error:
        raise ValueError(f"{name} is not one array; pass images of different sizes one by one") from error


def _no_back_end(name: str, device: Any) -> ValueError:
    return ValueError(f"{name} is on the device '{device}'; segscore counts on the CPU and on CUDA")
