"""Stand-ins for what runtime.py calls in CuPy and torch, so that it runs with no driver.

Each is specced from the real thing: it can only have members that the real one has, and each call must fit
the real signature. Device memory is host memory, and a launch goes to the emulation. Names that begin with
an underscore are the stand-ins' own.
"""

import functools
import inspect
import itertools
import re
from types import SimpleNamespace

import numpy as np

from segscore.backends.cuda.launch import Launch
from segscore.backends.cuda.variant import source
from tests.helpers.emulation import EmulatedRuntime
from tests.helpers.needs import need

cupy, torch = need("cupy"), need("torch")
_SPECIAL = "__call__", "__enter__", "__exit__"


def signature_of(real):
    """The signature of a function or class, from Cython's docstring if need be; None if it has none."""
    try:
        return inspect.signature(real)
    except ValueError:
        found = re.match(r"[\w.]+\((.*)\)", real.__doc__ or "")
    if not found:
        return None
    untyped = re.sub(r"(^|, )\w+ (?=\w)", r"\1", found[1])
    return inspect.signature(eval(f"lambda {untyped}: None"))


def checked(real, stand_in):
    """The function `stand_in`, which refuses arguments that `real` would refuse."""
    signature = signature_of(real)

    @functools.wraps(stand_in)
    def call(*arguments, **keywords):
        if signature:
            signature.bind(*arguments, **keywords)
        return stand_in(*arguments, **keywords)

    return call


def specced(real):
    """A class decorator. `real` is the real class, or an instance of it."""
    real_class = real if isinstance(real, type) else type(real)

    def decorate(stand_in):
        for name, member in list(vars(stand_in).items()):
            if not name.startswith("_") or name in _SPECIAL:
                assert name in dir(real), f"{real_class.__name__} has no {name}"
                if inspect.isfunction(member):
                    setattr(stand_in, name, checked(getattr(real_class, name), member))
        return stand_in

    return decorate


def module(real, **members):
    """A stand-in for a module, with only these members."""
    for name, member in members.items():
        original = getattr(real, name)
        members[name] = checked(original, member) if inspect.isfunction(member) else member
    return SimpleNamespace(**members)


class Gpus:
    """The state of two GPUs and of both libraries. `log` lists what was put on streams, in order."""

    def __init__(self):
        self.device = 0
        self.cupy_streams = [Stream._of(0)]  # The last is current.
        self.torch_stream = 0
        self.capturing = set()
        self.log, self.events, self.kernels = [], [], []

    def logged(self, kind):
        return [entry[1:] for entry in self.log if entry[0] == kind]


gpus = None
_handles = itertools.count(100)


@specced(cupy.cuda.Event)
class Event:
    done = False

    def __init__(self, **options):
        signature_of(cupy.cuda.Event).bind(**options)
        gpus.events.append(self)

    def record(self, stream=None):
        self.done, self._stream = False, stream or gpus.cupy_streams[-1]
        gpus.log.append(("record", self._stream.ptr))


@specced(cupy.cuda.Stream.null)
class Stream:
    ptr = None

    def __init__(self, **options):
        signature_of(cupy.cuda.Stream).bind(**options)
        self.ptr, self._blocks = next(_handles), not options.get("non_blocking")

    @classmethod
    def _of(cls, handle):
        stream = cls()
        stream.ptr = handle
        return stream

    @classmethod
    def from_external(cls, obj):
        version, handle = obj.__cuda_stream__()
        assert version == 0
        return cls._of(handle)

    def __enter__(self):
        gpus.cupy_streams.append(self)

    def __exit__(self, kind, error, traceback):
        assert gpus.cupy_streams.pop() is self

    def is_capturing(self):
        return self.ptr in gpus.capturing

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        gpus.log.append(("wait", self.ptr, event._stream.ptr))


@specced(cupy.cuda.MemoryPointer)
class Pointer:
    ptr = device_id = None


@specced(cupy.ndarray)
class Array(np.ndarray):
    def __array_finalize__(self, original):
        self._device = getattr(original, "_device", gpus.device)

    @property
    def data(self):
        pointer = Pointer()
        pointer.ptr, pointer.device_id = self.ctypes.data, self._device
        return pointer

    def get(self):
        return np.array(self)


@specced(cupy.cuda.Device)
class Device:
    def __init__(self, device):
        assert device in (0, 1)

    @property
    def attributes(self):
        names = "MultiProcessorCount", "MaxThreadsPerMultiProcessor", "MaxSharedMemoryPerBlockOptin"
        return dict(zip((*names, "MaxSharedMemoryPerMultiprocessor"), EmulatedRuntime.limits, strict=True))


@specced(cupy.RawKernel)
class RawKernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, code, name, **options):
        signature_of(cupy.RawKernel).bind(code, name, **options)
        assert (name, options) == ("count", {"options": ("--std=c++17",)})
        self._macros, self._device = code.removesuffix(source("")), gpus.device
        gpus.kernels.append(self)

    def __call__(self, grid, block, args, *, shared_mem=0):
        self._launch(grid, block, args, shared_mem)

    @property
    def kernel(self):
        return self._launch

    def _launch(self, grid, block, args, shared_mem=0, stream=None):
        """As `cupy.cuda.Function`, whose signature cannot be looked up."""
        (blocks,), (threads,), (*addresses, job) = grid, block, args
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        assert self._device == gpus.device
        # CuPy passes an int as an int64, and a NumPy array by value only if it has one element.
        assert ({type(each) for each in addresses}, type(job), job.size) == ({int}, np.ndarray, 1)
        gpus.log.append(("launch", gpus.device, (stream or gpus.cupy_streams[-1]).ptr))
        EmulatedRuntime("cuda").run(Launch(self._macros, blocks, threads, shared_mem, job), addresses)


@specced(torch.Tensor)
class Tensor(torch.Tensor):
    device = torch.device("cuda:0")

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    def record_stream(self, stream):
        gpus.log.append(("record_stream", self.data_ptr(), stream.cuda_stream))

    def __dlpack__(self, *, stream=None, **options):
        gpus.log.append(("dlpack", stream))
        return self.as_subclass(torch.Tensor).__dlpack__(**options)


class ForeignArray:
    """An array of a library that is known only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream):
        gpus.log.append(("dlpack", stream))
        return self.array.__dlpack__()


def on_gpu(values, device=0):
    """A CuPy array."""
    array = np.array(values).view(Array)
    array._device = device
    return array


def _upload(words, *, blocking=False):
    gpus.log.append(("upload", blocking, gpus.cupy_streams[-1]._blocks))
    return on_gpu(words, gpus.device)


def _set_device(index):
    gpus.log.append(("device", index))
    gpus.device = index


def _staying_on_the_gpu(asarray, kind):
    """An `asarray` whose copy of a stand-in is a stand-in, as the array API of its library would give."""

    def call(array, *arguments, **keywords):
        if isinstance(array, kind) and keywords.get("copy"):
            return array.copy() if kind is Array else array.clone()
        return asarray(array, *arguments, **keywords)

    return call


def install(monkeypatch, runtime):
    """Put the stand-ins under the module `runtime`, and return their new state."""
    monkeypatch.setitem(globals(), "gpus", Gpus())
    cuda = module(
        cupy.cuda,
        Device=Device,
        Event=Event,
        Stream=Stream,
        get_current_stream=lambda: gpus.cupy_streams[-1],
        runtime=module(cupy.cuda.runtime, getDevice=lambda: gpus.device, setDevice=_set_device),
    )
    library = module(
        cupy,
        cuda=cuda,
        ndarray=Array,
        RawKernel=RawKernel,
        int64=cupy.int64,
        float64=cupy.float64,
        zeros=lambda shape, dtype: np.zeros(shape, dtype).view(Array),
        asarray=_upload,
        from_dlpack=lambda array: np.from_dlpack(array.as_subclass(torch.Tensor)).view(Array),
    )
    monkeypatch.setattr(runtime, "cupy", library)
    monkeypatch.setattr(runtime, "_cuda", cuda.runtime)
    monkeypatch.setattr(cupy, "ndarray", Array)  # By which inputs are recognised.

    def zeros(*arguments, device=None, real=torch.zeros, **keywords):
        if not isinstance(device, int):
            return real(*arguments, device=device, **keywords)
        assert device == gpus.device
        return real(*arguments, **keywords).as_subclass(Tensor)

    def current_stream(device):
        assert device == gpus.device
        return SimpleNamespace(cuda_stream=gpus.torch_stream)

    monkeypatch.setattr(np, "asarray", _staying_on_the_gpu(np.asarray, Array))
    monkeypatch.setattr(torch, "asarray", _staying_on_the_gpu(torch.asarray, Tensor))
    monkeypatch.setattr(torch, "zeros", zeros)
    monkeypatch.setattr(torch.cuda, "current_stream", checked(torch.cuda.current_stream, current_stream))
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: gpus.torch_stream, raising=False)
    return gpus
