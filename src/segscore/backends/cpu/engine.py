"""The CPU back end's `Engine`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from segscore.backends.engine import Read, Staged
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import View
from segscore.support.arrays import AnyArray
from segscore.support.commit import Step


@cache
def _stager() -> Callable[..., Staged]:
    from segscore.backends.cpu.run import stage  # Loads Numba, which reading saved counts does not need.

    return stage


class HostEngine:
    """The `Engine` that counts on the CPU, in NumPy arrays. `library` is the one to give results in."""

    backend = device = "cpu"

    def __init__(self, library: str) -> None:
        self.library = library

    def __enter__(self) -> None:
        """There is no device to make current."""

    def __exit__(self, *_: object) -> None:
        """Nor one to restore."""

    def resolve(self, views: list[View]) -> list[View]:
        return views

    def zeros(self, shape: tuple[int, ...], fractional: bool) -> tuple[AnyArray, int]:
        array = np.zeros(shape, np.float64 if fractional else np.int64)
        return array, array.ctypes.data

    def stage(self, plan: Plan, views: Sequence[View], table: int) -> Staged:
        return _stager()(plan, views, table)

    def readers(self, plan: Plan, views: list[View]) -> Callable[[], Read]:
        def reader() -> Read:
            from segscore.backends.cpu.class_maps import Decoder

            return Decoder(plan, views).read

        return reader

    def raise_noted(self) -> None:
        """`stage` raises a fault at once, so none is ever noted."""

    def forget_noted(self) -> list[Step]:
        return []

    def take_noted(self, other: HostEngine) -> list[Step]:
        return []

    def adopt(self, array: AnyArray) -> AnyArray:
        return array

    def export(self, array: AnyArray) -> AnyArray:
        return sys.modules["torch"].from_numpy(array) if self.library == "torch" else array

    def to_host(self, array: AnyArray) -> AnyArray:
        return array
