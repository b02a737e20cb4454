"""The tables of one accumulator, on either back end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from segscore.backends.arrays import View
from segscore.backends.options import Options
from segscore.backends.plan import Plan, make_plan
from segscore.backends.scheme import Scheme
from segscore.backends.threads import LOCK
from segscore.metrics import Array


class Engine(Protocol):
    """What a back end provides. Inside `with`, its device is current and earlier work is ordered first."""

    backend: str
    device: str
    library: str

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def resolve(self, views: list[View]) -> list[View]:
        """The inputs, made readable by this engine."""

    def zeros(self, shape: tuple[int, ...], fractional: bool) -> tuple[Array, int]:
        """A new int64 or float64 array, and its address."""

    def count(self, plan: Plan, views: Sequence[View], table: int) -> Array | None:
        """Add at least one pixel to the table at this address. Returns the samples' rows, if any."""

    def raise_noted(self) -> None:
        """Raise the fault that an earlier count could not."""

    def forget_noted(self) -> None: ...

    def take_noted(self, other: Any) -> None:
        """Note the fault of another engine of this kind, if this one has none."""

    def adopt(self, array: Array) -> Array:
        """An array of another engine on this device, as this one would hold it."""

    def export(self, array: Array) -> Array:
        """One of this engine's arrays in the library that results are given in."""

    def to_host(self, array: Array) -> Array: ...


class Store:
    """Whole counts and fractional ones lie in separate flat tables, neither of which ever moves."""

    def __init__(self, scheme: Scheme, engine: Engine) -> None:
        self.engine, self.backend, self.device = engine, engine.backend, engine.device
        self.adopt = engine.adopt
        self._scheme = scheme
        self._tables: dict[bool, tuple[Array, int]] = {}

    def count(self, views: list[View], options: Options) -> Array | None:
        """Add one update. Returns a row per sample, if the options ask for them."""
        engine = self.engine
        with engine:
            views = engine.resolve(views)
            weights = views[2].layout if len(views) > 2 else None
            plan = make_plan(self._scheme, views[0].layout, views[1].layout, weights, options)
            if plan.pixels:
                table = self._tables.get(plan.fractional) or self._table(plan.fractional)
                return engine.count(plan, views, table[1])
            return (
                None
                if plan.samples is None
                else engine.zeros((plan.samples, self._scheme.sample_width), False)[0]
            )

    def table(self, check: bool = True) -> Array:
        """The counts, perhaps not as a copy. They are float64 if float weights added anything.

        Without `check`, this waits for no device, and so may miss a fault.
        """
        width = self._scheme.width
        with self.engine:
            if check:
                self.engine.raise_noted()
            total = self._table(False)[0]
            if True in self._tables and (not check or self._tables[True][0].any()):
                total = total + self._tables[True][0]
            return total[: width**2].reshape(width, width)

    def absorb(self, other: Store) -> None:
        """Add another store on this device, and any fault that it noted, without waiting for the device."""
        with other.engine, self.engine:
            for fractional, (table, _) in list(other._tables.items()):
                self._table(fractional)[0][...] += self.adopt(table)
            self.engine.take_noted(other.engine)

    def add(self, table: Array) -> None:
        """Add a NumPy table to a store on the host."""
        self._table(table.dtype.kind == "f")[0][: table.size] += table.reshape(-1)

    def reset(self) -> None:
        with self.engine:
            for table, _ in self._tables.values():
                table[...] = 0
            self.engine.forget_noted()

    def _table(self, fractional: bool) -> tuple[Array, int]:
        with LOCK:
            if fractional not in self._tables:
                self._tables[fractional] = self.engine.zeros((self._scheme.cells,), fractional)
            return self._tables[fractional]
