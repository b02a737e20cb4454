"""The CPU back end, as a `Store` uses it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from segscore.backends.arrays import View
from segscore.backends.plan import Plan
from segscore.metrics import Array


@cache
def _runner() -> Callable[..., Array | None]:
    from segscore.backends.cpu.run import run  # Loads Numba, which reading saved counts does not need.

    return run


class HostEngine:
    """Counts are NumPy arrays whatever the library. Faults are raised at once, so none is ever noted."""

    backend = device = "cpu"

    def __init__(self, library: str, checked: bool) -> None:
        self.library, self._checked = library, checked

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def resolve(self, views: list[View]) -> list[View]:
        return views

    def zeros(self, shape: tuple[int, ...], fractional: bool) -> tuple[Array, int]:
        array = np.zeros(shape, np.float64 if fractional else np.int64)
        return array, array.ctypes.data

    def count(self, plan: Plan, views: Sequence[View], table: int) -> Array | None:
        weights = views[2].address + plan.weights.offset if plan.weights else 0
        bases = views[0].address + plan.truth.offset, views[1].address + plan.pred.offset, weights
        return _runner()(plan, bases, table, self._checked)

    def raise_noted(self) -> None:
        pass

    def forget_noted(self) -> None:
        pass

    def take_noted(self, other: HostEngine) -> None:
        pass

    def adopt(self, array: Array) -> Array:
        return array

    def export(self, array: Array) -> Array:
        return sys.modules["torch"].from_numpy(array) if self.library == "torch" else array

    def to_host(self, array: Array) -> Array:
        return array
