"""The calls into CuPy and torch: devices, streams, memory and the launch.

Counts live in torch if the first update had a torch tensor, and otherwise in CuPy. Work goes on that
library's current stream. Arrays of any other library come in through DLPack, which orders their streams.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

from segscore.backends.cuda.dlpack import capsule_of, describe
from segscore.backends.cuda.launch import Launch, device_lookup
from segscore.backends.cuda.variant import Limits, source
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.views import View
from segscore.support.arrays import AnyArray
from segscore.support.commit import Step
from segscore.support.optional import require
from segscore.support.threads import LOCK

cupy = require("cupy", "counting on a GPU", '"cupy-cuda13x[ctk]" (for CUDA 12, "cupy-cuda12x[ctk]")', 14)
_cuda = cupy.cuda.runtime
_LEGACY_DEFAULT_STREAM = 1  # How DLPack writes stream 0.

# Per device: events after launches, each with the arrays that must outlive it; and events for reuse.
_in_flight: dict[int, deque[tuple[Any, Any]]] = {}
_spare_events: dict[int, list[Any]] = {}


class Runtime:
    """One accumulator's way to its device. Between `enter` and `leave` it holds `LOCK`."""

    def __init__(self, device: str, library: str) -> None:
        self.device, self.library = device, "torch" if library == "torch" else "cupy"
        self._index = int(device.removeprefix("cuda:"))
        self._torch: Any = sys.modules["torch"] if library == "torch" else None
        # The public call builds a Python object and takes a tenth of the whole update's time.
        private = getattr(self._torch, "_C", None)
        self._torch_handle = getattr(private, "_cuda_getCurrentRawStream", _current_torch_handle)
        self.limits = _limits(self._index)
        self._in_flight = _in_flight.setdefault(self._index, deque())
        self._spare_events = _spare_events.setdefault(self._index, [])
        self._outer_devices: list[int] = []
        self._owned: list[AnyArray] = []  # The tables and the note, which every launch may write.
        self._stream: Any = None
        self._torch_stream: Any = None
        self._last_stream: Any = None

    def enter(self) -> None:
        """Make the device current, and put its current stream behind this accumulator's earlier work."""
        LOCK.acquire()
        try:
            outer = _cuda.getDevice()
            _cuda.setDevice(self._index)  # Even if it is the same: a new thread has no context yet.
        except BaseException:
            LOCK.release()
            raise
        self._outer_devices.append(outer)
        try:
            self._follow_stream()
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        """Undo `enter`."""
        try:
            if (outer := self._outer_devices.pop()) != self._index:
                _cuda.setDevice(outer)
        finally:
            LOCK.release()

    def resolve(self, views: list[View]) -> list[View]:
        """The views, with those of other libraries' arrays taken in through DLPack."""
        own = self.library
        return [each if each.library == own or each.device == "cpu" else self._import(each) for each in views]

    def zeros(self, shape: tuple[int, ...], fractional: bool) -> tuple[AnyArray, int]:
        """A new int64 or float64 array on the device, and its address."""
        if self._stream.is_capturing():
            raise RuntimeError(
                "this update allocates counts, which a CUDA graph would zero at every replay: "
                "make the same update once before the capture, call reset(), and pass no ids"
            )
        if torch := self._torch:
            with torch.inference_mode(False):  # Or `reset` could not change it outside that mode.
                dtype = torch.float64 if fractional else torch.int64
                array = torch.zeros(shape, dtype=dtype, device=self._index)
            address = array.data_ptr()
        else:
            array = cupy.zeros(shape, cupy.float64 if fractional else cupy.int64)
            address = array.data.ptr
        if len(shape) == 1:
            self._owned.append(array)
        return array, address

    def lookup(self, lookup: Lookup) -> tuple[AnyArray, int]:
        """The words of `device_lookup` on the device, and their address."""
        array = _uploaded(lookup, self._index)
        return array, array.data.ptr

    def launch_steps(self, launch: Launch, addresses: tuple[int, ...], views: Sequence[View]) -> list[Step]:
        """The launch, and what keeps its inputs alive, as the steps of a commit."""
        stream = self._stream
        kernel, function = _kernel(launch.macros, self._index)
        arguments = (launch.grid,), (launch.threads,), (*addresses, launch.job)
        if function is not None:
            steps: list[Step] = [partial(function, *arguments, launch.shared_bytes, stream)]
        else:  # `with stream:` as steps, since a `RawKernel` launches on CuPy's current stream.
            call = partial(kernel, *arguments, shared_mem=launch.shared_bytes)
            steps = [stream.__enter__, call, partial(stream.__exit__, None, None, None)]
        # An allocator may hand a freed input out again on another stream, before the kernel has read it.
        held = []
        for each in views:
            if each.library == "torch" and each.device != "cpu":
                each.owner.record_stream(self._torch_stream)
            elif each.device != "cpu":
                held.append(each.owner)
        if held and not stream.is_capturing():
            self._release_finished()
            event = self._spare_events.pop() if self._spare_events else cupy.cuda.Event(disable_timing=True)
            steps.append(partial(event.record, stream))
            steps.append(partial(self._in_flight.append, (event, (held, self._owned))))
        return steps

    def adopt(self, array: AnyArray) -> AnyArray:
        """An array on this device in this runtime's library, without a copy."""
        if isinstance(array, self._torch.Tensor if self._torch else cupy.ndarray):
            return array
        return (self._torch or cupy).from_dlpack(array)

    def to_host(self, array: AnyArray) -> AnyArray:
        """A NumPy copy of an array, for which it waits."""
        host = array.cpu().numpy() if self._torch else array.get()
        with LOCK:
            self._release_finished()
        return host

    def _follow_stream(self) -> None:
        """Take the library's current stream. If it is a new one, it first waits for the last."""
        if self._torch:
            handle = self._torch_handle(self._index)
            self._stream, self._torch_stream = _torch_streams(handle, self._index)
        else:
            self._stream = cupy.cuda.get_current_stream()
        stream, last = self._stream, self._last_stream
        if stream is last or stream.is_capturing():
            return
        if last is not None and last.ptr != stream.ptr:
            stream.wait_event(last.record())
            if self._torch:
                for array in self._owned:
                    array.record_stream(self._torch_stream)
        self._last_stream = stream

    def _import(self, foreign: View) -> View:
        array = foreign.owner.detach() if foreign.library == "torch" else foreign.owner
        capsule = capsule_of(array, self._stream.ptr or _LEGACY_DEFAULT_STREAM)
        return View(*describe(capsule), self.device, "dlpack", capsule)

    def _release_finished(self) -> None:
        """Let go of the inputs whose launches have finished."""
        while self._in_flight and self._in_flight[0][0].done:
            self._spare_events.append(self._in_flight.popleft()[0])


@cache
def _limits(index: int) -> Limits:
    found = cupy.cuda.Device(index).attributes
    return Limits(
        found["MultiProcessorCount"],
        found["MaxThreadsPerMultiProcessor"],
        found["MaxSharedMemoryPerBlockOptin"],
        found["MaxSharedMemoryPerMultiprocessor"],
    )


@cache
def _kernel(macros: str, index: int) -> tuple[Any, Any]:
    """A variant as a `RawKernel`, and the function inside it, or None if CuPy no longer shows that.

    The function is not documented. It takes the stream as an argument, so a launch is one call and not three,
    and one that fails cannot leave CuPy on torch's stream.
    """
    kernel = cupy.RawKernel(source(macros), "count", options=("--std=c++17",))
    kernel.max_dynamic_shared_size_bytes = _limits(index).shared_per_block
    return kernel, getattr(kernel, "kernel", None)


def _current_torch_handle(index: int) -> int:
    return int(sys.modules["torch"].cuda.current_stream(index).cuda_stream)


@cache
def _torch_streams(handle: int, index: int) -> tuple[Any, Any]:
    """torch's current stream, whose handle this is, for CuPy and for torch."""
    stream = sys.modules["torch"].cuda.current_stream(index)
    return cupy.cuda.Stream.from_external(_Handle(handle)), stream


class _Handle:
    """The CUDA stream protocol, which torch's own streams lack before version 2.10."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


@cache
def _upload_stream(index: int) -> Any:
    return cupy.cuda.Stream(non_blocking=True)


@lru_cache(maxsize=256)
def _uploaded(lookup: Lookup, index: int) -> AnyArray:
    """A look-up on a device. It is copied on a stream of its own, to wait for none of the user's work."""
    with _upload_stream(index):
        return cupy.asarray(device_lookup(lookup).words, blocking=True)
