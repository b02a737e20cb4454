"""The dispatcher: one table of counts, on the device of the first update."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.arrays import View, view
from segscore.backends.chunked import count_chunks
from segscore.backends.commit import Step, assign, commit
from segscore.backends.coordinates import lined_up
from segscore.backends.cpu.engine import HostEngine
from segscore.backends.options import PLAIN, Options
from segscore.backends.scheme import Scheme
from segscore.backends.store import Engine, Record, Store
from segscore.backends.threads import LOCK, alone
from segscore.metrics import Array, namespace


def open_engine(scheme: Scheme, device: str, library: str, checked: bool) -> Engine:
    """The back end for a device."""
    if device == "cpu":
        return HostEngine(library, checked)
    from segscore.backends.cuda.engine import CudaEngine
    from segscore.backends.cuda.runtime import Runtime

    return CudaEngine(scheme, Runtime(device, library), checked)


def _nothing_more(rows: Array | None, pixels: float) -> Sequence[Step]:
    return ()


class _BoundMeanwhileError(Exception):
    """Another thread finished the first update while this one counted into a store of its own."""


class Tally:
    """Unless `checked` is false, a value in the stray row, or in the stray column of a class, is an error.

    Arrays that it returns are the engine's own kind; `export` gives them in the user's library. Each method
    that changes the counts takes further steps, and commits them together with its own.
    """

    def __init__(self, scheme: Scheme, checked: bool = True, refuses_one_hot: bool = True) -> None:
        self.scheme, self._checked, self._refuses_one_hot = scheme, checked, refuses_one_hot
        self.store: Store | None = None

    def update(
        self,
        truth: Any,
        pred: Any,
        weights: Any = None,
        options: Options = PLAIN,
        record: Record = _nothing_more,
    ) -> Array | None:
        """Count one batch. Returns a row per sample if `options.samples` is set."""
        if type(truth) is not np.ndarray and _being_traced():
            return sys.modules["torch"].compiler.disable(self.update)(truth, pred, weights, options, record)
        views = [view("truth", truth), view(options.pred_name, pred)]
        if weights is not None:
            views.append(view("weights", weights))
        if hasattr(truth, "dims") or hasattr(weights, "dims"):
            options = lined_up(truth, pred, weights, options)
        store = self.store
        if store is not None and views[0].device == views[1].device == views[-1].device == store.device:
            return store.count(views, options, record)
        if any(each.device == "chunks" for each in views):
            return self._update_chunks([truth, pred, weights][: len(views)], options, record)
        device = _common_device(views, options)
        if store is None:
            library = "torch" if any(each.library == "torch" for each in views) else "default"
            with suppress(_BoundMeanwhileError):
                return self._first_update(self._open(device, library), views, options, record)
        self._require(device, "the inputs are")
        return self._readable().count(views, options, record)

    def table(self, check: bool = True) -> Array:
        """The whole table. Hold `LOCK` while using it, since it may not be a copy."""
        return self._readable().table(check)

    def read(self, check: bool = True) -> tuple[Array, Array]:
        """Copies of the matrix and of the missed pixels per class. Only `check` waits for a device."""
        classes, store = self.scheme.width - 2, self._readable()
        if check:
            self.wait()
        with LOCK, store.engine:
            table = store.table(check)
            xp = namespace(table)
            return xp.asarray(table[:classes, :classes], copy=True), xp.asarray(
                table[:classes, classes], copy=True
            )

    def wait(self) -> None:
        """Wait for the device, which is best done before taking `LOCK`. Raises for a bad label."""
        self._readable().engine.raise_noted()

    def export(self, array: Array) -> Array:
        return self._readable().engine.export(array)

    def to_host(self, array: Array) -> Array:
        return self._readable().engine.to_host(array)

    def add(self, other: Tally, along: Sequence[Step] = ()) -> None:
        """Add another tally of the same scheme, on the same device."""
        with LOCK:
            if other.store is None:
                commit(along)
            else:
                store, binding = self._bound(other.store.device, other.store.engine.library)
                store.absorb(other.store, [binding, *along])

    def add_host(self, matrix: Array, missed: Array) -> None:
        """Add counts from NumPy arrays."""
        self._add_table(np.pad(np.column_stack([matrix, missed]), ((0, 2), (0, 1))))

    def reset(self, along: Sequence[Step] = ()) -> None:
        with LOCK:
            self._readable().reset(along)

    def adopt(self, array: Array) -> Array:
        """An array of another tally on this device, as this one would hold it after adding that."""
        return array if self.store is None else self.store.adopt(array)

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
        self.store, self._refuses_one_hot = None, True
        if table is not None:
            self._add_table(table)

    def require_device_of(self, other: Tally) -> None:
        """Raise if the other tally's counts are on another device."""
        if other.store is not None:
            self._require(other.store.device, "the counts to add are")

    def _first_update(
        self, store: Store, views: list[View], options: Options, record: Record
    ) -> Array | None:
        """A store is kept only once it has counted, so a first update that fails binds nothing."""

        def bind(rows: Array | None, pixels: float) -> Sequence[Step]:
            if self.store is not None:
                raise _BoundMeanwhileError
            return [assign(self, "store", store), *record(rows, pixels)]

        return store.count(views, options, bind)

    def _update_chunks(self, inputs: list[Any], options: Options, record: Record) -> Array | None:
        self._require("cpu", "chunked inputs are counted")
        count = partial(_count_chunk, self.scheme, self._checked)
        found = count_chunks(count, inputs, options, self.scheme.width - 2)
        with LOCK:
            store, binding = self._bound("cpu", "default")
            along = [binding, *store.note_one_hot(found.one_hot_axis), *record(found.rows, found.pixels)]
            store.add(found.table, along)
        return found.rows

    def _add_table(self, table: Array) -> None:
        with LOCK:
            store, binding = self._bound("cpu", "default")
            store.add(table, [binding])

    def _open(self, device: str, library: str) -> Store:
        engine = open_engine(self.scheme, device, library, self._checked)
        return Store(self.scheme, engine, self._refuses_one_hot)

    def _readable(self) -> Store:
        return self.store or Store(self.scheme, HostEngine("default", self._checked))

    def _bound(self, device: str, library: str) -> tuple[Store, Step]:
        """The store for counts that are to be added, and the step that keeps it."""
        self._require(device, "the counts to add are")
        store = self.store or self._open(device, library)
        return store, assign(self, "store", store)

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
    tally = Tally(scheme, checked, refuses_one_hot=False)  # A chunk may hold only part of the class axis.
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
