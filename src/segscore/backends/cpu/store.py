"""The table of an accumulator on the host."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from segscore.backends.arrays import View
from segscore.backends.plan import Plan
from segscore.backends.scheme import Scheme
from segscore.backends.threads import LOCK
from segscore.metrics import Array


@cache
def _runner() -> Callable[..., None]:
    from segscore.backends.cpu.run import run  # Loads Numba, which reading saved counts does not need.

    return run


class HostStore:
    """Whole counts and fractional ones are kept apart, so the whole ones stay exact. Both are NumPy."""

    backend = device = "cpu"

    def __init__(self, scheme: Scheme, library: str, checked: bool) -> None:
        self.library, self._scheme, self._checked = library, scheme, checked
        self._tables: dict[bool, tuple[Array, int]] = {}

    def resolve(self, views: list[View]) -> list[View]:
        return views

    def count(self, plan: Plan, views: Sequence[View]) -> Array | None:
        """Add one update. Returns a row per sample, if the plan asks for them."""
        rows = None
        if plan.samples is not None:
            rows = np.zeros((plan.samples, self._scheme.sample_width), float if plan.fractional else np.int64)
        if plan.pixels:
            weights = views[2].address + plan.weights.offset if plan.weights else 0
            bases = views[0].address + plan.truth.offset, views[1].address + plan.pred.offset, weights
            table = self._tables.get(plan.fractional) or self._table(plan.fractional)
            _runner()(plan, bases, 0 if rows is None else rows.ctypes.data, table[1], self._checked)
        return rows

    def table(self) -> Array:
        """The counts, perhaps not as a copy."""
        width, whole = self._scheme.width, self._table(False)[0]
        fractions = self._tables.get(True)
        total = whole + fractions[0] if fractions and fractions[0].any() else whole
        return total[: width**2].reshape(width, width)

    def add(self, table: Array) -> None:
        self._table(table.dtype.kind == "f")[0][: table.size] += table.reshape(-1)

    def reset(self) -> None:
        for table, _ in self._tables.values():
            table.fill(0)

    def adopt(self, array: Array) -> Array:
        """Another store's array on this device, as this store would hold it."""
        return array

    def export(self, array: Array) -> Array:
        """One of this store's arrays in the library that results are given in."""
        return sys.modules["torch"].from_numpy(array) if self.library == "torch" else array

    def to_host(self, array: Array) -> Array:
        return array

    def _table(self, fractional: bool) -> tuple[Array, int]:
        with LOCK:
            if fractional not in self._tables:
                table = np.zeros(self._scheme.cells, float if fractional else np.int64)
                self._tables[fractional] = table, table.ctypes.data
            return self._tables[fractional]
