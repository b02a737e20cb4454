"""The dispatcher: one table of counts, on the device of the first update."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.arrays import View, check_coordinates, view
from segscore.backends.chunked import count_chunks
from segscore.backends.cpu.engine import HostEngine
from segscore.backends.options import PLAIN, Options
from segscore.backends.scheme import Scheme
from segscore.backends.store import Engine, Store
from segscore.backends.threads import LOCK, alone
from segscore.metrics import Array, namespace


def open_engine(scheme: Scheme, device: str, library: str, checked: bool) -> Engine:
    """The back end for a device."""
    if device == "cpu":
        return HostEngine(library, checked)
    from segscore.backends.cuda.engine import CudaEngine
    from segscore.backends.cuda.runtime import Runtime

    return CudaEngine(scheme, Runtime(device, library), checked)


class Tally:
    """Unless `checked` is false, a value in the stray row, or in the stray column of a class, is an error.

    Arrays that it returns are the engine's own kind; `export` gives them in the user's library.
    """

    def __init__(self, scheme: Scheme, checked: bool = True) -> None:
        self.scheme, self._checked = scheme, checked
        self.store: Store | None = None

    def update(self, truth: Any, pred: Any, weights: Any = None, options: Options = PLAIN) -> Array | None:
        """Count one batch. Returns a row per sample if `options.samples` is set."""
        if type(truth) is not np.ndarray and _being_traced():
            return sys.modules["torch"].compiler.disable(self.update)(truth, pred, weights, options)
        views = [view("truth", truth), view(options.pred_name, pred)]
        if weights is not None:
            views.append(view("weights", weights))
        if hasattr(truth, "dims"):
            check_coordinates(truth, pred, weights)
        store = self.store
        if store is not None and views[0].device == views[1].device == views[-1].device == store.device:
            return store.count(views, options)
        if any(each.device == "chunks" for each in views):
            return self._update_chunks([truth, pred, weights][: len(views)], options)
        device = _common_device(views, options)
        if store is not None:
            self._require(device, "the inputs are")
            return store.count(views, options)
        # A store is kept only once it has counted, so a first update that fails binds nothing.
        store = self._open(device, "torch" if any(each.library == "torch" for each in views) else "default")
        rows = store.count(views, options)
        with LOCK:
            if self.store is None:
                self.store = store
            else:
                self._absorb(store)
        return rows

    def table(self, check: bool = True) -> Array:
        """The whole table. Hold `LOCK` while using it, since it may not be a copy."""
        return self._readable().table(check)

    def read(self, check: bool = True) -> tuple[Array, Array]:
        """Copies of the matrix and of the missed pixels per class. Only `check` waits for a device."""
        classes, store = self.scheme.width - 2, self._readable()
        if check:
            store.engine.raise_noted()  # Waits for the device before taking the lock.
        with LOCK, store.engine:
            table = store.table(check)
            xp = namespace(table)
            return xp.asarray(table[:classes, :classes], copy=True), xp.asarray(
                table[:classes, classes], copy=True
            )

    def export(self, array: Array) -> Array:
        return self._readable().engine.export(array)

    def to_host(self, array: Array) -> Array:
        return self._readable().engine.to_host(array)

    def add(self, other: Tally) -> None:
        """Add another tally of the same scheme, on the same device."""
        if other.store is not None:
            with LOCK:
                self._absorb(other.store)

    def add_host(self, matrix: Array, missed: Array) -> None:
        """Add counts from NumPy arrays."""
        table = np.pad(np.column_stack([matrix, missed]), ((0, 2), (0, 1)))
        with LOCK:
            self._bound("cpu", "default").add(table)

    def reset(self) -> None:
        if self.store is not None:
            with LOCK:
                self.store.reset()

    def __getstate__(self) -> tuple[Any, ...]:
        """The store holds addresses, so a copy or a pickle is made of the counts, on the host."""
        with LOCK:
            return (
                self.scheme,
                self._checked,
                None if self.store is None else self.to_host(self.table()).copy(),
            )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.scheme, self._checked, table = state
        self.store = None
        if table is not None:
            self._bound("cpu", "default").add(table)

    def _update_chunks(self, inputs: list[Any], options: Options) -> Array | None:
        self._require("cpu", "chunked inputs are counted")
        count = partial(_count_chunk, self.scheme, self._checked)
        table, rows = count_chunks(count, inputs, options, self.scheme.width - 2)
        with LOCK:
            self._bound("cpu", "default").add(table)
        return rows

    def _open(self, device: str, library: str) -> Store:
        return Store(self.scheme, open_engine(self.scheme, device, library, self._checked))

    def _readable(self) -> Store:
        return self.store or Store(self.scheme, HostEngine("default", self._checked))

    def _absorb(self, other: Store) -> None:
        self._bound(other.device, other.engine.library).absorb(other)

    def _bound(self, device: str, library: str) -> Store:
        self._require(device, "the counts to add are")
        self.store = self.store or self._open(device, library)
        return self.store

    def _require(self, device: str, subject: str) -> None:
        if self.store is not None and device != self.store.device:
            raise ValueError(
                f"{subject} on {device}, but these counts are on {self.store.device}; "
                "keep one accumulator per device, and add them after to_host()"
            )


def _being_traced() -> bool:
    """Whether torch.compile is reading this code, which it can make nothing of."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def _count_chunk(scheme: Scheme, checked: bool, options: Options, *inputs: Any) -> tuple[Array, Array | None]:
    """Runs on a Dask worker, which already has a thread per core."""
    tally = Tally(scheme, checked)
    with alone():
        rows = tally.update(inputs[0], inputs[1], inputs[2] if len(inputs) > 2 else None, options)
    tally._require("cpu", "chunked inputs are counted")
    return tally.table(), rows


def _common_device(views: Sequence[View], options: Options) -> str:
    """The device of all inputs. A scalar weight on the host goes with any."""
    placed = dict(zip(("truth", options.pred_name, "weights"), views, strict=False))
    if "weights" in placed and placed["weights"].device == "cpu" and not placed["weights"].layout[1]:
        del placed["weights"]
    if len({each.device for each in placed.values()}) > 1:
        places = ", ".join(f"{name} is on {each.device}" for name, each in placed.items())
        raise ValueError(f"the inputs must be on one device, and are never moved: {places}")
    return views[0].device
