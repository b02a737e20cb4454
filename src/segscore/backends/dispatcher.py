"""The dispatcher: one table of counts, on the device of the first update."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.chunked import count_chunks
from segscore.backends.count_table import Record, Store
from segscore.backends.cpu.engine import HostEngine
from segscore.backends.engine import Engine
from segscore.backends.inputs.coordinates import lined_up
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.options import PLAIN, UpdateOptions
from segscore.backends.inputs.views import View, view
from segscore.support.arrays import AnyArray, namespace
from segscore.support.commit import Step, assign, commit
from segscore.support.threads import LOCK, single_threaded


def open_engine(lookup: Lookup, device: str, library: str) -> Engine:
    """The back end for a device."""
    if device == "cpu":
        return HostEngine(library)
    from segscore.backends.cuda.engine import CudaEngine
    from segscore.backends.cuda.runtime import Runtime

    return CudaEngine(lookup, Runtime(device, library))


def _nothing_more(rows: AnyArray | None, pixels: float) -> Sequence[Step]:
    return ()


class _BoundMeanwhileError(Exception):
    """Another thread finished the first update while this one counted into a store of its own."""


class Tally:
    """Unless `checked` is false, a value in the stray row, or in the stray column of a class, is an error.

    Arrays that it returns are the engine's own kind; `export` gives them in the user's library. Each method
    that changes the counts takes further steps, and commits them together with its own.
    """

    def __init__(self, lookup: Lookup, checked: bool = True, refuses_one_hot: bool = True) -> None:
        self.lookup, self._checked, self._refuses_one_hot = lookup, checked, refuses_one_hot
        self.store: Store | None = None

    def update(
        self,
        truth: Any,
        pred: Any,
        weights: Any = None,
        options: UpdateOptions = PLAIN,
        record: Record = _nothing_more,
    ) -> AnyArray | None:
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

    def table(self, check: bool = True) -> AnyArray:
        """The whole table. Hold `LOCK` while using it, since it may not be a copy."""
        return self._readable().table(check)

    def read(self, check: bool = True) -> tuple[AnyArray, AnyArray]:
        """Copies of the matrix and of the missed pixels per class. Only `check` waits for a device."""
        classes, store = self.lookup.width - 2, self._readable()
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

    def export(self, array: AnyArray) -> AnyArray:
        return self._readable().engine.export(array)

    def to_host(self, array: AnyArray) -> AnyArray:
        return self._readable().engine.to_host(array)

    def add(self, other: Tally, along: Sequence[Step] = ()) -> None:
        """Add another tally of the same scheme, on the same device."""
        with LOCK:
            if other.store is None:
                commit(along)
            else:
                store, binding = self._bound(other.store.device, other.store.engine.library)
                store.absorb(other.store, [binding, *along])

    def add_host(self, matrix: AnyArray, missed: AnyArray) -> None:
        """Add counts from NumPy arrays."""
        self._add_table(np.pad(np.column_stack([matrix, missed]), ((0, 2), (0, 1))))

    def reset(self, along: Sequence[Step] = ()) -> None:
        with LOCK:
            self._readable().reset(along)

    def adopt(self, array: AnyArray) -> AnyArray:
        """An array of another tally on this device, as this one would hold it after adding that."""
        return array if self.store is None else self.store.adopt(array)

    def __getstate__(self) -> tuple[Any, ...]:
        """The store holds addresses, so a copy or a pickle is made of the counts, on the host."""
        with LOCK:
            return (
                self.lookup,
                self._checked,
                None if self.store is None else self.to_host(self.table()).copy(),
            )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.lookup, self._checked, table = state
        self.store, self._refuses_one_hot = None, True
        if table is not None:
            self._add_table(table)

    def require_device_of(self, other: Tally) -> None:
        """Raise if the other tally's counts are on another device."""
        if other.store is not None:
            self._require(other.store.device, "the counts to add are")

    def _first_update(
        self, store: Store, views: list[View], options: UpdateOptions, record: Record
    ) -> AnyArray | None:
        """A store is kept only once it has counted, so a first update that fails binds nothing."""

        def bind(rows: AnyArray | None, pixels: float) -> Sequence[Step]:
            if self.store is not None:
                raise _BoundMeanwhileError
            return [assign(self, "store", store), *record(rows, pixels)]

        return store.count(views, options, bind)

    def _update_chunks(self, inputs: list[Any], options: UpdateOptions, record: Record) -> AnyArray | None:
        self._require("cpu", "chunked inputs are counted")
        count = partial(_count_chunk, self.lookup, self._checked)
        found = count_chunks(count, inputs, options, self.lookup.width - 2)
        with LOCK:
            store, binding = self._bound("cpu", "default")
            along = [binding, *store.note_one_hot(found.one_hot_axis), *record(found.rows, found.pixels)]
            store.add(found.table, along)
        return found.rows

    def _add_table(self, table: AnyArray) -> None:
        with LOCK:
            store, binding = self._bound("cpu", "default")
            store.add(table, [binding])

    def _open(self, device: str, library: str) -> Store:
        engine = open_engine(self.lookup, device, library)
        return Store(self.lookup, engine, self._refuses_one_hot)

    def _readable(self) -> Store:
        return self.store or Store(self.lookup, HostEngine("default"))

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


def _count_chunk(
    lookup: Lookup, checked: bool, options: UpdateOptions, *inputs: Any
) -> tuple[AnyArray, AnyArray | None]:
    """Runs on a Dask worker, which already has a thread per core."""
    tally = Tally(lookup, checked, refuses_one_hot=False)  # A chunk may hold only part of the class axis.
    with single_threaded():
        rows = tally.update(inputs[0], inputs[1], inputs[2] if len(inputs) > 2 else None, options)
    tally._require("cpu", "chunked inputs are counted")
    return tally.table(), rows


def _common_device(views: Sequence[View], options: UpdateOptions) -> str:
    """The device of all inputs. A scalar weight on the host goes with any."""
    placed = dict(zip(("truth", options.pred_name, "weights"), views, strict=False))
    if "weights" in placed and placed["weights"].device == "cpu" and not placed["weights"].layout[1]:
        del placed["weights"]
    if len({each.device for each in placed.values()}) > 1:
        places = ", ".join(f"{name} is on {each.device}" for name, each in placed.items())
        raise ValueError(f"the inputs must be on one device, and are never moved: {places}")
    return views[0].device
