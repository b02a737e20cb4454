"""The table of counts, on either back end.

Nothing here changes a table in a statement of its own. Each change is a list of steps for `commit`, and the
caller may add steps of its own, so that all of them happen or none.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from segscore.backends import dispatcher
from segscore.backends.engine import Engine, Read, Staged
from segscore.backends.errors.overflow import LARGE_WEIGHT, check_total, whole_total
from segscore.backends.form import MATRIX
from segscore.backends.inputs import one_hot
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.plan import Plan, make_plan
from segscore.backends.inputs.views import View, as_numpy
from segscore.labels.scheme import ignored_whites
from segscore.support.arrays import AnyArray, namespace
from segscore.support.commit import Step, assign, clear, commit, increase
from segscore.support.threads import LOCK

# From an update's counts per sample and its number of pixels, the steps to commit along with its counts.
# It is called with `LOCK` held, and may still refuse the update by raising.
Record: TypeAlias = Callable[[AnyArray | None, float], Sequence[Step]]


class _Cells:
    """A table's memory on one device. Whole and fractional counts lie in two flat arrays that never move."""

    def __init__(self, lookup: Lookup, device: str, library: str) -> None:
        self.engine: Engine = dispatcher.open_engine(lookup, device, library)
        self.arrays: dict[bool, tuple[AnyArray, int]] = {}
        self._lookup = lookup

    def array(self, fractional: bool) -> tuple[AnyArray, int]:
        """One of the two arrays and its address. It is made on first use."""
        with LOCK:
            if fractional not in self.arrays:
                self.arrays[fractional] = self.engine.zeros((self._lookup.cells,), fractional)
            return self.arrays[fractional]

    def whole_total(self) -> float:
        lookup = self._lookup
        layers = self.array(False)[0][: math.prod(lookup.shape)].reshape(lookup.form.layers, -1)
        return whole_total(layers if lookup.form.bins else layers[:, : lookup.classes * lookup.width])


class CountTable:
    """The table of counts. It binds to the device of its first update, and counts with that back end.

    form.py says what its rows and columns are. Arrays that it returns are the back end's own kind, and
    `export` gives them in the user's library.
    """

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        self._cells: _Cells | None = None
        # On the CPU, an axis along which labels were one-hot. On a GPU, one along which they may have been.
        self._one_hot_axis: int | None = None
        self._may_overflow = False

    @classmethod
    def of(cls, lookup: Lookup, counts: AnyArray, one_hot_axis: int | None = None) -> CountTable:
        """A table on the host. `counts` is a NumPy array of its first rows and columns, or of all."""
        table = cls(lookup)
        table._cells = cells = _Cells(lookup, "cpu", "default")
        is_fractional = counts.dtype.kind == "f"
        whole = cells.array(is_fractional)[0][: math.prod(lookup.shape)].reshape(lookup.shape)
        whole[: counts.shape[0], : counts.shape[1]] = counts
        table._may_overflow = not is_fractional and counts.max() >= LARGE_WEIGHT
        table._one_hot_axis = one_hot_axis
        return table

    @property
    def backend(self) -> str | None:
        """Where the counts are: "cpu" or "cuda", and None until the table is bound."""
        return None if self._cells is None else self._cells.engine.backend

    def count(
        self, device: str, views: list[View], options: UpdateOptions, record: Record | None = None
    ) -> tuple[Plan, AnyArray | None, float]:
        """Add one update, as `dispatcher.locate` describes it, along with the steps that `record` gives.

        Returns its plan, and what `record` is given: the counts per sample (samples by
        `Lookup.sample_width`) if the options ask for them, and the number of pixels.
        """
        cells = self._cells
        if cells is None or device != cells.engine.device:
            cells = self._cells_on(device, dispatcher.library_of(views), "the inputs are")
        engine = cells.engine
        with engine:
            inputs = engine.resolve(views)
            weights = inputs[2].layout if len(inputs) > 2 else None
            if self.lookup.form.kind == "channels":
                options = options._replace(interleaves=device == "cpu")
            plan = make_plan(self.lookup, inputs[0].layout, inputs[1].layout, weights, options)
            if plan.pixels:
                address = (cells.arrays.get(plan.fractional) or cells.array(plan.fractional))[1]
                staged = engine.stage(plan, inputs, address)
            else:
                shape = plan.samples or 0, self.lookup.sample_width
                staged = Staged([], None if plan.samples is None else engine.zeros(shape, False)[0])
            steps = staged.steps
            pixels: float = plan.pixels
            if plan.one_hot_axes:
                steps += self._note_one_hot(self._suspect_axis(engine, plan, inputs, options))
            if plan.weights:
                pixels = self._weighted_pixels(cells, inputs[0])
                if not plan.fractional and plan.weights.itemsize >= 4:
                    steps.append(assign(self, "_may_overflow", True))
            with LOCK:
                if self._cells is None:  # Only now, so that a first update that fails binds nothing.
                    steps.append(assign(self, "_cells", cells))
                if self._cells is None or self._cells is cells:
                    if staged.large_weights:
                        check_total(cells.whole_total() + staged.large_weights * LARGE_WEIGHT)
                    if record:
                        steps += record(staged.rows, pixels)
                    commit(steps)
                    return plan, staged.rows, pixels
        return self.count(device, views, options, record)  # Another thread's first update came sooner.

    def add(self, other: CountTable, along: Sequence[Step] = (), layer: int | None = None) -> None:
        """Add another table on this device, and any fault that it noted, without waiting for the device.

        With `layer`, the other is a matrix, and is added to that layer.
        """
        with LOCK:
            theirs = other._cells
            if theirs is None:
                commit(along)
                return
            mine = self._cells_on(theirs.engine.device, theirs.engine.library, "the counts to add are")
            with theirs.engine, mine.engine:
                steps = [*mine.engine.take_noted(theirs.engine), *self._note_one_hot(other._one_hot_axis)]
                if self._may_overflow or other._may_overflow:
                    steps.append(assign(self, "_may_overflow", True))
                    if other.backend == "cpu":
                        check_total(mine.whole_total() + theirs.whole_total())
                for fractional, (array, _) in list(theirs.arrays.items()):
                    target, amounts = mine.array(fractional)[0], mine.engine.adopt(array)
                    if layer is not None:
                        size = self.lookup.layer_cells
                        target, amounts = target[layer * size : (layer + 1) * size], amounts[:size]
                    steps.append(increase(target, amounts))
                commit([*steps, assign(self, "_cells", mine), *along])

    def reset(self, along: Sequence[Step] = ()) -> None:
        """Zero the counts in place, and forget any fault."""
        with LOCK:
            cells = self._readable()
            with cells.engine:
                cleared = [clear(array) for array, _ in cells.arrays.values()]
                commit([*cleared, *cells.engine.forget_noted(), assign(self, "_one_hot_axis", None), *along])

    def counts(self, check: bool = True) -> AnyArray:
        """The whole table, in float64 if float weights added anything. It may be no copy, so hold `LOCK`.

        Without `check`, this waits for no device, and so may miss a fault.
        """
        cells, (rows, columns) = self._readable(), self.lookup.shape
        with cells.engine:
            if check:
                cells.engine.raise_noted()
                if self._may_overflow:
                    check_total(cells.whole_total())
            total = cells.array(False)[0]
            if True in cells.arrays and (not check or cells.array(True)[0].any()):
                total = total + cells.array(True)[0]
            counts = total[: rows * columns].reshape(rows, columns)
            if self._one_hot_axis is not None and (
                self.backend == "cpu" or (check and self._looks_one_hot(counts))
            ):
                raise one_hot.one_hot_error(self._one_hot_axis)
            return counts

    def read(self, check: bool = True) -> tuple[AnyArray, AnyArray]:
        """Copies of the matrix (classes by classes) and of the missed pixels per class."""
        classes, engine = self.lookup.classes, self._readable().engine
        if check:
            engine.raise_noted()
        with LOCK, engine:
            counts = self.counts(check)
            xp = namespace(counts)
            matrix, missed = counts[:classes, :classes], counts[:classes, self.lookup.ignored]
            return xp.asarray(matrix, copy=True), xp.asarray(missed, copy=True)

    def filled_rows(self) -> tuple[AnyArray, AnyArray]:
        """Of a binned table, the numbers of the rows that hold any pixel, and those rows, both in NumPy."""
        engine = self._readable().engine
        engine.raise_noted()
        with LOCK, engine:
            counts = self.counts()
            xp = namespace(counts)
            [rows] = xp.nonzero((counts[:, 0] | counts[:, 1]) != 0)
            filled = xp.take(counts, rows, axis=0)
        return engine.to_host(rows), engine.to_host(filled)

    def readers(self, plan: Plan, views: list[View]) -> Callable[[], Read]:
        """The way to read the inputs of an update again, as class indices."""
        return self._readable().engine.readers(plan, views)

    def wait(self) -> None:
        """Wait for the device, which is best done before taking `LOCK`. Raises for a bad label."""
        self._readable().engine.raise_noted()

    def export(self, array: AnyArray) -> AnyArray:
        """One of this table's arrays in the library that results are given in."""
        return self._readable().engine.export(array)

    def to_host(self, array: AnyArray) -> AnyArray:
        """One of this table's arrays in NumPy."""
        return self._readable().engine.to_host(array)

    def adopt(self, array: AnyArray) -> AnyArray:
        """An array of another table on this device, as this one would hold it after adding that."""
        return array if self._cells is None else self._cells.engine.adopt(array)

    def concatenated(self, arrays: Sequence[AnyArray]) -> AnyArray:
        """Some of this table's arrays end to end, without waiting for the device."""
        with self._readable().engine:
            return namespace(arrays[0]).concat(arrays)

    def require_device(self, device: str, subject: str) -> None:
        """Raise if the table is bound to another device. `subject` begins the message."""
        if self._cells is not None and device != self._cells.engine.device:
            raise ValueError(
                f"{subject} on {device}, but these counts are on {self._cells.engine.device}; "
                "keep one accumulator per device, and add them after to_host()"
            )

    def require_device_of(self, other: CountTable) -> None:
        """Raise if the other table cannot be added, because it is on another device."""
        if other._cells is not None:
            self.require_device(other._cells.engine.device, "the counts to add are")

    def _cells_on(self, device: str, library: str, subject: str) -> _Cells:
        """The table's memory, or new memory that the caller has yet to bind."""
        cells = self._cells
        self.require_device(device, subject)
        return cells or _Cells(self.lookup, device, library)

    def _readable(self) -> _Cells:
        return self._cells or _Cells(self.lookup, "cpu", "default")

    def _note_one_hot(self, axis: int | None) -> list[Step]:
        return [] if axis is None else [assign(self, "_one_hot_axis", axis)]

    def _suspect_axis(
        self, engine: Engine, plan: Plan, views: Sequence[View], options: UpdateOptions
    ) -> int | None:
        """On the CPU the inputs can be looked at. On a GPU only the counts can tell, at the next read."""
        if engine.backend != "cpu":
            return plan.one_hot_axes[0]
        truth, pred, void = as_numpy(views[0]), as_numpy(views[1]), self.lookup.void_beyond_classes
        return one_hot.confirmed_axis(truth, pred, plan.one_hot_axes, options.threshold, void)

    def _looks_one_hot(self, counts: AnyArray) -> bool:
        matrix = self.to_host(counts)[: self.lookup.classes, : self.lookup.classes]
        return bool(one_hot.counts_look_one_hot(matrix.sum(1), matrix.sum(0)))

    def _weighted_pixels(self, cells: _Cells, truth: View) -> float:
        """The pixels of a weighted update, which serve only to show that white was dropped.

        Weighted counts cannot show that, so this is infinite if it may have been, and otherwise 0.
        """
        whites = ignored_whites(self.lookup.labels) if self.lookup.form == MATRIX else ()
        width = self.lookup.width
        if whites and cells.engine.backend == "cpu":
            has_foreground = any(array[width : 2 * width].any() for array, _ in list(cells.arrays.values()))
            return 0 if has_foreground or not np.isin(as_numpy(truth), whites).any() else math.inf
        return math.inf if whites else 0
