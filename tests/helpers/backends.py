"""Putting NumPy arrays on each back end, with their strides where the library allows."""

import ctypes
import mmap
import shutil
import sys

import numpy as np
import pytest

import segscore
from segscore.backends import dispatcher
from segscore.backends.cuda.engine import CudaEngine
from tests.helpers.emulation import CopyableArray, DeviceArray, EmulatedRuntime
from tests.helpers.needs import missing, need

byte_bounds = getattr(np.lib, "array_utils", np).byte_bounds  # NumPy 2 moved it.

GPU = "SEGSCORE_REQUIRE_GPU"
ARRAY_ARGUMENTS = "truth", "pred", "logits", "probabilities", "weights", "truth_instances", "pred_instances"


def _span(array):
    """All the bytes from the array's first element to its last, and where element 0 is among them."""
    low, high = byte_bounds(array)
    return np.frombuffer(ctypes.string_at(low, high - low), np.uint8).copy(), array.ctypes.data - low


def fenced(array, at_end):
    """A read-only copy with the same strides, right beside a page that faults when it is touched."""
    if not array.size or sys.platform == "win32":
        return array
    (span, offset), page = _span(array), mmap.PAGESIZE
    inner = -(-span.size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    start = page + (inner - span.size) * at_end
    memory[start : start + span.size] = span
    for first, size, access in ((0, page, 0), (page, inner, mmap.PROT_READ), (page + inner, page, 0)):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + first), size, access) == 0
    memory.flags.writeable = False
    return np.ndarray(array.shape, array.dtype, memory, start + offset, array.strides)


def _to_cupy(array):
    cupy = sys.modules["cupy"]
    if not array.size:
        return cupy.asarray(array)
    span, offset = _span(array)
    skew = array.ctypes.data % 16 // array.itemsize * array.itemsize
    memory = cupy.asarray(np.pad(span, (skew, 0)))
    return cupy.ndarray(array.shape, array.dtype, memory.data + skew + offset, array.strides)


def _to_torch(array, device):
    torch = sys.modules["torch"]
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    dtype = getattr(torch, array.dtype.name)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype, device=device)
    skew = array.ctypes.data % 16 // array.itemsize
    flat = torch.from_numpy(np.pad(_span(array)[0], (skew * array.itemsize, 0))).to(device).view(dtype)
    return flat.as_strided(array.shape, [stride // array.itemsize for stride in array.strides], skew)


class Backend:
    """An array library on a device. On "cuda", bad values raise at the next read."""

    def __init__(self, name, monkeypatch):
        self.name, self.library = name, name.partition("-")[0]
        self.kind = "cuda" if name in ("emulated", "cupy") or name.endswith("-cuda") else "cpu"
        self._puts = 0
        if name == "emulated":
            if not shutil.which("g++"):
                missing("the CUDA emulation needs g++")
            monkeypatch.setattr(dispatcher, "open_engine", _open_emulated)
        else:
            need(self.library, *([GPU] if self.kind == "cuda" else []))

    def put(self, given):
        array = np.asarray(given)
        self._puts += 1
        if self.library in ("numpy", "emulated"):
            array = fenced(array, at_end=self._puts % 3 > 0)
            return DeviceArray(array) if self.name == "emulated" else array
        if self.library == "jax":
            jax = sys.modules["jax"]
            with jax.enable_x64(True):
                return jax.device_put(array, jax.devices(self.kind)[0])
        return _to_cupy(array) if self.name == "cupy" else _to_torch(array, self.kind)

    def update(self, counts, **arguments):
        """Update with every array and list on this back end; Python scalars stay as they are."""
        for name in ARRAY_ARGUMENTS:
            if isinstance(arguments.get(name), list | np.ndarray):
                arguments[name] = self.put(arguments[name])
                if self.name == "emulated" and name.endswith("instances"):
                    arguments[name] = CopyableArray(arguments[name].array)
        counts.update(**arguments)
        return counts

    def count(self, classes, *, ignore=(), **arguments):
        return self.update(segscore.ConfusionMatrix(classes, ignore=ignore), **arguments)

    def scores(self, classes, *, absent=None, mean_over=None, **arguments):
        return self.count(classes, **arguments).scores(absent, mean_over)

    def refuses(self, counts, match, **arguments):
        """A bad value raises: on the CPU at once and with nothing counted, on CUDA at every read."""
        if self.kind == "cpu":
            before = host(counts.matrix), host(getattr(counts, "missed", 0))
            with pytest.raises(ValueError, match=match):
                self.update(counts, **arguments)
            np.testing.assert_equal((host(counts.matrix), host(getattr(counts, "missed", 0))), before)
            return
        self.update(counts, **arguments)
        for read in (counts.scores, counts.to_host, lambda: counts.matrix):
            with pytest.raises(ValueError, match=match):
                read()
        counts.reset()
        assert not host(counts.matrix).any()


_open_real = dispatcher.open_engine


def _open_emulated(lookup, device, library):
    if device == "cpu":
        return _open_real(lookup, device, library)
    return CudaEngine(lookup, EmulatedRuntime(device))


def host(array):
    """Any library's array as NumPy."""
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)
