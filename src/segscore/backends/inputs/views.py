"""Any array as an address, a layout and a device, without a copy."""

from __future__ import annotations

import sys
from functools import cache, lru_cache
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.support.arrays import is_instance
from segscore.support.errors import InputError, Remedy, abridge

# The dtype's name (after a "~" if its bytes are swapped), the shape, and the strides in bytes. A plain
# tuple, because one is built and hashed for each input of each update.
Layout: TypeAlias = tuple[str, tuple[int, ...], tuple[int, ...]]
TRUTH, PRED, WEIGHTS = range(3)  # The places of the inputs in a list of views. The weights may be absent.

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

_HOST_TYPES = 1, 3  # DLPack's device types for the host's memory, plain and pinned.
_CUDA_TYPES = 2, 13  # And for CUDA's, plain and managed.


class View(NamedTuple):
    """Where one input's elements lie. An input in chunks or behind DLPack has no address or layout yet."""

    address: int  # Of the element at index 0 on every axis.
    layout: Layout  # Its dtype, shape and strides.
    device: str  # "cpu", "cuda:N" or "chunks".
    library: str  # "numpy", "torch", "cupy", "dask" or "dlpack".
    owner: Any  # The object that keeps the memory alive.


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
        if is_xarray(array):
            return view(name, array.data)
    if library == "tracer":
        raise TypeError(f"{name} is a JAX tracer; call update outside jit, vmap and grad")
    if library == "jax" and len(array.devices()) > 1:
        raise ValueError(f"{name} is sharded over {len(array.devices())} devices; pass one shard at a time")
    device = _device(name, array)
    if device != "cpu":
        # The CUDA back end takes it through DLPack once it knows the stream to launch on.
        return View(0, ("", (), ()), device, "dlpack", array)
    return _converted(name, array)


@lru_cache(maxsize=64)
def _library(kind: type) -> str | None:
    for (module, name), library in _LIBRARIES.items():
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return library
    return None


def lazy_array(array: Any) -> Any:
    """The Dask array that this is or wraps, or the Zarr array if Dask is there to read it; else None."""
    if is_xarray(array):
        return None if array.chunks is None else array.data
    if is_instance(array, "dask.array", "Array"):
        return array
    return array if is_instance(array, "zarr", "Array") and find_spec("dask") else None


def is_xarray(array: Any) -> bool:
    """Whether this is an xarray `DataArray` or `Variable`."""
    return is_instance(array, "xarray", "DataArray") or is_instance(array, "xarray", "Variable")


def as_numpy(host: View) -> Any:
    """An input on the host as a read-only NumPy array, with bfloat16 as its bits."""
    dtype, shape, strides = host.layout
    plain = np.dtype(dtype.lstrip("~").replace("bfloat", "int"))
    interface = {
        "data": (host.address, True),
        "typestr": (plain.newbyteorder() if dtype[0] == "~" else plain).str,
        "shape": tuple(shape),
        "strides": strides,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=host.owner))


def numpy_values(host: View) -> NDArray[Any]:
    """`as_numpy`, but with bfloat16 as a copy in float32."""
    values: NDArray[Any] = as_numpy(host)
    return from_bfloat16(values) if host.layout[0] == "bfloat16" else values


def from_bfloat16(bits: NDArray[Any]) -> NDArray[np.float32]:
    """The float32 values of a NumPy array that holds the bits of bfloat16."""
    return np.left_shift(bits.astype(np.uint32), 16).view(np.float32)


def has_back_end(device: Any) -> bool:
    """Whether tensors on a torch device can be counted there. ROCm calls its devices "cuda" too."""
    return bool(device.type == "cpu" or (device.type == "cuda" and not sys.modules["torch"].version.hip))


def countable(array: Any) -> Any:
    """The array, or its copy on the host if it is a torch tensor on a device that has no back end."""
    return array.cpu() if is_instance(array, "torch", "Tensor") and not has_back_end(array.device) else array


def _torch_view(name: str, tensor: Any) -> View:
    dtype = _dtype_name(name, tensor.dtype)
    device, size = _torch_device(name, tensor.device), ITEMSIZE[dtype]
    try:
        strides = tensor.stride() if size == 1 else tuple([size * step for step in tensor.stride()])
        address = tensor.data_ptr()
    except RuntimeError as error:
        raise TypeError(f"{name} must be a dense tensor with memory of its own: {error}") from None
    # A tensor that only wraps others, or whose memory was freed, has its offset for an address.
    if tensor.is_neg() or (address <= size * tensor.storage_offset() and tensor.numel()):
        return _unwrapped(name, tensor)
    return View(address, (dtype, tensor.shape, strides), device, "torch", tensor)


def _unwrapped(name: str, tensor: Any) -> View:
    """The view of a tensor whose own memory does not hold its values, if there is a way to get them."""
    kind = type(tensor).__name__
    if kind == "AsyncCollectiveTensor":
        return view(name, tensor.wait())
    cause = f"{name} is a {kind} whose memory does not hold its values"
    remedy = f"pass {name}.full_tensor(), or {name}.to_local() for this rank's share"
    raise TypeError(f"{cause}; {remedy}" if kind == "DTensor" else cause)


@cache
def _torch_device(name: str, device: Any) -> str:
    if device.type == "meta":
        raise InputError(f"{name} is on the device 'meta', where tensors have no values")
    if not has_back_end(device):
        place = f"the ROCm device '{device}'" if device.type == "cuda" else f"the device '{device}'"
        raise _no_back_end(name, place, "call .cpu() on each input")
    return "cpu" if device.type == "cpu" else str(device)


@cache
def _dtype_name(name: str, dtype: Any) -> str:
    plain = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    if plain not in ITEMSIZE:
        raise TypeError(f"{name} must hold bools, integers or floats of 16 to 64 bits, not {plain}")
    return plain if getattr(dtype, "isnative", True) else "~" + plain


def _device(name: str, array: Any) -> str:
    """The device of an array of a library that is known only through its protocols."""
    if not hasattr(array, "__dlpack_device__"):
        if hasattr(array, "__cuda_array_interface__"):
            raise TypeError(f"{name} is a GPU array without DLPack; wrap it with cupy.asarray")
        return "cpu"
    kind, index = array.__dlpack_device__()
    if kind in _CUDA_TYPES:
        return f"cuda:{index}"
    if kind not in _HOST_TYPES:
        place = f"the device '{getattr(array, 'device', kind)}'"
        raise _no_back_end(name, place, "copy the inputs to the host")
    return "cpu"


def _converted(name: str, array: Any) -> View:
    """The view of anything else on the host, through NumPy.

    Paddle gives NumPy the bits of a float that NumPy lacks as integers, which sort in another order.
    """
    found = view(name, _to_numpy(name, array))
    first = array
    while isinstance(first, list | tuple) and first:
        first = first[0]
    dtype = str(getattr(first, "dtype", "")).lower()
    if "int" in found.layout[0] and ("float" in dtype or "bf16" in dtype or "fp8" in dtype):
        if found.layout[0] != "uint16":
            raise TypeError(f"{name} must hold bools, integers or floats of 16 to 64 bits, not {dtype}")
        return found._replace(layout=("bfloat16", *found.layout[1:]))
    return found


def _to_numpy(name: str, array: Any) -> Any:
    if is_instance(array, "numpy.ma", "MaskedArray") and array.mask.any():
        remedy = f"to drop the masked pixels, pass {name}={name}.data, weights=~{name}.mask"
        remedy = remedy if name == "truth" else "fill it with .filled()"
        raise TypeError(f"{name} is a masked array; {remedy}")
    if isinstance(array, dict):
        raise TypeError(f"{name} is a dict with the keys {abridge(array)}; pass one of its arrays")
    if isinstance(array, list | tuple) and array and hasattr(array[0], "shape") and array[0].shape:
        for device in {view(name, item).device for item in array} - {"cpu"}:
            where = "in chunks" if device == "chunks" else f"on {device}"
            raise ValueError(f"{name} is a list of arrays {where}; stack them, or pass them one by one")
    only_dlpack = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
    try:
        return np.from_dlpack(array) if only_dlpack else np.asarray(array)
    except ValueError as error:
        remedy = "pass images of different sizes one by one, or as a list of arrays"
        raise ValueError(f"{name} is not one array; {remedy}") from error


def _no_back_end(name: str, place: str, remedy: str) -> InputError:
    cause = f"{name} is on {place}, but segscore counts on the CPU and on NVIDIA GPUs"
    return InputError(cause, [Remedy(remedy)])
