"""The tables of one accumulator, on either back end.

Nothing here changes them in a statement of its own: each change is a list of steps for `commit`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from segscore.backends.engine import Engine, Staged
from segscore.backends.errors.overflow import LARGE_WEIGHT, check_total, whole_total
from segscore.backends.inputs import one_hot
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.plan import Plan, make_plan
from segscore.backends.inputs.views import View, as_numpy
from segscore.labels.scheme import ignored_whites
from segscore.support.arrays import AnyArray
from segscore.support.commit import Step, assign, clear, commit, increase
from segscore.support.threads import LOCK

# From an update's rows per sample and its number of pixels, the steps to commit along with its counts.
# It is called with `LOCK` held, and may still refuse the update by raising.
Record: TypeAlias = Callable[[AnyArray | None, float], Sequence[Step]]


class Store:
    """Whole counts and fractional ones lie in separate flat tables, neither of which ever moves.

    With `refuses_one_hot`, reads raise once one-hot arrays were given as labels.
    """

    def __init__(self, lookup: Lookup, engine: Engine, refuses_one_hot: bool = True) -> None:
        self.engine, self.backend, self.device = engine, engine.backend, engine.device
        self.adopt = engine.adopt
        self._lookup, self._refuses_one_hot = lookup, refuses_one_hot
        self._tables: dict[bool, tuple[AnyArray, int]] = {}
        # On the CPU, an axis along which labels were one-hot. On a GPU, one along which they may have been.
        self._one_hot_axis: int | None = None
        self._may_overflow = False

    def count(self, views: list[View], options: UpdateOptions, record: Record) -> AnyArray | None:
        """Add one update, along with `record`'s steps. Returns a row per sample, if the options ask."""
        engine = self.engine
        with engine:
            views = engine.resolve(views)
            weights = views[2].layout if len(views) > 2 else None
            plan = make_plan(self._lookup, views[0].layout, views[1].layout, weights, options)
            if plan.pixels:
                table = self._tables.get(plan.fractional) or self._table(plan.fractional)
                staged = engine.stage(plan, views, table[1])
            else:
                shape = plan.samples or 0, self._lookup.sample_width
                staged = Staged([], None if plan.samples is None else engine.zeros(shape, False)[0])
            steps = staged.steps
            if plan.one_hot_axes and self._refuses_one_hot:
                steps += self.note_one_hot(self._axis_of(plan, views, options))
            if plan.weights and not plan.fractional and plan.weights.itemsize >= 4:
                steps.append(assign(self, "_may_overflow", True))
            pixels = self._given_pixels(plan, views[0])
            with LOCK:
                if staged.large_weights:
                    check_total(self._whole_total() + staged.large_weights * LARGE_WEIGHT)
                steps += record(staged.rows, pixels)
                commit(steps)
            return staged.rows

    def table(self, check: bool = True) -> AnyArray:
        """The counts, perhaps not as a copy. They are float64 if float weights added anything.

        Without `check`, this waits for no device, and so may miss a fault.
        """
        width = self._lookup.width
        with self.engine:
            if check:
                self.engine.raise_noted()
                if self._may_overflow:
                    check_total(self._whole_total())
            total = self._table(False)[0]
            if True in self._tables and (not check or self._tables[True][0].any()):
                total = total + self._tables[True][0]
            table = total[: width**2].reshape(width, width)
            if self._one_hot_axis is not None and (
                self.backend == "cpu" or (check and self._is_one_hot(table))
            ):
                raise one_hot.one_hot_error(self._one_hot_axis)
            return table

    def absorb(self, other: Store, along: Sequence[Step]) -> None:
        """Add another store on this device, and any fault that it noted, without waiting for the device."""
        with other.engine, self.engine:
            steps = [*self.engine.take_noted(other.engine), *self.note_one_hot(other._one_hot_axis)]
            if self._may_overflow or other._may_overflow:
                steps.append(assign(self, "_may_overflow", True))
                if self.backend == "cpu":
                    check_total(self._whole_total() + other._whole_total())
            for fractional, (table, _) in list(other._tables.items()):
                steps.append(increase(self._table(fractional)[0], self.adopt(table)))
            commit([*steps, *along])

    def add(self, table: AnyArray, along: Sequence[Step]) -> None:
        """Add a NumPy table to a store on the host."""
        fractional = table.dtype.kind == "f"
        steps = [increase(self._table(fractional)[0][: table.size], table.reshape(-1))]
        if not fractional and table.max() >= LARGE_WEIGHT:
            check_total(self._whole_total() + whole_total(table.reshape(self._lookup.width, -1)[:-2]))
            steps.append(assign(self, "_may_overflow", True))
        commit([*steps, *along])

    def reset(self, along: Sequence[Step]) -> None:
        with self.engine:
            cleared = [clear(table) for table, _ in self._tables.values()]
            commit([*cleared, *self.engine.forget_noted(), assign(self, "_one_hot_axis", None), *along])

    def note_one_hot(self, axis: int | None) -> list[Step]:
        """The step that records an axis, if there is one."""
        return [] if axis is None else [assign(self, "_one_hot_axis", axis)]

    def _axis_of(self, plan: Plan, views: Sequence[View], options: UpdateOptions) -> int | None:
        if self.backend != "cpu":
            return plan.one_hot_axes[0]
        truth, pred, void = as_numpy(views[0]), as_numpy(views[1]), self._lookup.void_beyond_classes
        return one_hot.confirmed_axis(truth, pred, plan.one_hot_axes, options.threshold, void)

    def _given_pixels(self, plan: Plan, truth: View) -> float:
        """Weighted counts cannot show that white was dropped, so with weights this is infinite if it was."""
        if not plan.weights:
            return plan.pixels
        whites = ignored_whites(self._lookup.labels)
        if whites and self.backend == "cpu":
            width = self._lookup.width
            has_foreground = any(table[width : 2 * width].any() for table, _ in list(self._tables.values()))
            return 0 if has_foreground or not np.isin(as_numpy(truth), whites).any() else math.inf
        return math.inf if whites else 0

    def _is_one_hot(self, table: AnyArray) -> bool:
        matrix = self.engine.to_host(table)[:-2, :-2]
        return bool(one_hot.counts_look_one_hot(matrix.sum(1), matrix.sum(0)))

    def _whole_total(self) -> float:
        width = self._lookup.width
        return whole_total(self._table(False)[0][: width * (width - 2)])

    def _table(self, fractional: bool) -> tuple[AnyArray, int]:
        with LOCK:
            if fractional not in self._tables:
                self._tables[fractional] = self.engine.zeros((self._lookup.cells,), fractional)
            return self._tables[fractional]
