"""The dispatcher: the device on which the inputs lie decides which back end counts them.

| the inputs are        | they are counted by                                      |
|-----------------------|----------------------------------------------------------|
| in host memory        | `cpu`, whose kernels are Numba's                         |
| on an NVIDIA GPU      | `cuda`, whose kernel is launched through CuPy            |
| Dask or Zarr arrays   | the CPU back end of each worker, as `chunked` arranges   |

Inputs are never moved from one device to another.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from segscore.backends.cpu.engine import HostEngine
from segscore.backends.engine import Engine
from segscore.backends.inputs.coordinates import lined_up
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.views import View, view


def open_engine(lookup: Lookup, device: str, library: str) -> Engine:
    """The back end for a device. It gives results as arrays of `library`, if that is "torch"."""
    if device == "cpu":
        return HostEngine(library)
    from segscore.backends.cuda.engine import CudaEngine
    from segscore.backends.cuda.runtime import Runtime

    return CudaEngine(lookup, Runtime(device, library))


def locate(
    truth: Any, pred: Any, weights: Any, options: UpdateOptions
) -> tuple[str, list[View], UpdateOptions]:
    """The device of an update, a view of each input that it has, and the options that they are read with.

    The device is "cpu", "cuda:N", or "chunks" if any input is lazy.
    """
    views = [view("truth", truth), view(options.pred_name, pred)]
    if weights is not None:
        views.append(view("weights", weights))
    if hasattr(truth, "dims") or (weights is not None and hasattr(weights, "dims")):
        options = lined_up(truth, pred, weights, options)
    device = views[0].device
    if device != views[1].device or (weights is not None and device != views[2].device):
        device = _common_device(views, options)
    return device, views, options


def library_of(views: Sequence[View]) -> str:
    """The library in which results are given, if these are the inputs of the first update."""
    return "torch" if any(each.library == "torch" for each in views) else "default"


def _common_device(views: Sequence[View], options: UpdateOptions) -> str:
    """For inputs that lie in different places. A scalar weight on the host goes with any device."""
    if any(each.device == "chunks" for each in views):
        return "chunks"
    placed = dict(zip(("truth", options.pred_name, "weights"), views, strict=False))
    if "weights" in placed and placed["weights"].device == "cpu" and not placed["weights"].layout[1]:
        del placed["weights"]
    if len({each.device for each in placed.values()}) > 1:
        places = ", ".join(f"{name} is on {each.device}" for name, each in placed.items())
        raise ValueError(f"the inputs must be on one device, and are never moved: {places}")
    return views[0].device
