"""The dispatcher: one table of counts, on the device of the first update."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from segscore.backends.arrays import View, view
from segscore.backends.cpu.store import HostStore
from segscore.backends.options import PLAIN, Options
from segscore.backends.plan import make_plan
from segscore.backends.scheme import Scheme
from segscore.backends.threads import LOCK
from segscore.metrics import Array, namespace

if TYPE_CHECKING:
    from segscore.backends.cuda.store import DeviceStore

    Store: TypeAlias = HostStore | DeviceStore


def open_store(scheme: Scheme, device: str, library: str, checked: bool) -> Store:
    """Empty counts on a device."""
    if device == "cpu":
        return HostStore(scheme, library, checked)
    from segscore.backends.cuda.runtime import open_device
    from segscore.backends.cuda.store import DeviceStore

    return DeviceStore(scheme, open_device(device, library), checked)


class Tally:
    """Unless `checked` is false, a value in the stray row, or in the stray column of a class, is an error.

    Arrays that it returns are the store's own kind; `export` gives them in the user's library.
    """

    def __init__(self, scheme: Scheme, checked: bool = True) -> None:
        self.scheme, self._checked = scheme, checked
        self.store: Store | None = None

    def update(self, truth: Any, pred: Any, weights: Any = None, options: Options = PLAIN) -> Array | None:
        """Count one batch. Returns a row per sample if `options.samples` is set."""
        views = [view("truth", truth), view(options.pred_name, pred)]
        if weights is not None:
            views.append(view("weights", weights))
        store = self.store
        if store is not None and views[0].device == views[1].device == views[-1].device == store.device:
            return self._count(store, views, options)
        device = _common_device(views, options)
        if store is not None:
            self._require(device, "the inputs are")
            return self._count(store, views, options)
        # A store is kept only once it has counted, so a first update that fails binds nothing.
        library = "torch" if any(each.library == "torch" for each in views) else "default"
        store = open_store(self.scheme, device, library, self._checked)
        rows = self._count(store, views, options)
        with LOCK:
            if self.store is None:
                self.store = store
            else:
                self._absorb(store)
        return rows

    def table(self) -> Array:
        """The whole table. Hold `LOCK` while using it, since it may not be a copy."""
        return self._readable().table()

    def read(self) -> tuple[Array, Array]:
        """Copies of the matrix and of the missed pixels per class."""
        classes = self.scheme.width - 2
        with LOCK:
            table = self.table()
            xp = namespace(table)
            return xp.asarray(table[:classes, :classes], copy=True), xp.asarray(
                table[:classes, classes], copy=True
            )

    def export(self, array: Array) -> Array:
        return self._readable().export(array)

    def to_host(self, array: Array) -> Array:
        return self._readable().to_host(array)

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

    def _count(self, store: Store, views: list[View], options: Options) -> Array | None:
        views = store.resolve(views)
        weights = views[2].layout if len(views) > 2 else None
        return store.count(make_plan(self.scheme, views[0].layout, views[1].layout, weights, options), views)

    def _readable(self) -> Store:
        return self.store or HostStore(self.scheme, "default", self._checked)

    def _absorb(self, other: Store) -> None:
        store = self._bound(other.device, other.library)
        store.add(store.adopt(other.table()))

    def _bound(self, device: str, library: str) -> Store:
        self.store = self.store or open_store(self.scheme, device, library, self._checked)
        self._require(device, "the counts to add are")
        return self.store

    def _require(self, device: str, subject: str) -> None:
        if self.store is not None and device != self.store.device:
            raise ValueError(
                f"{subject} on {device}, but these counts are on {self.store.device}; "
                "keep one accumulator per device, and add them after to_host()"
            )


def _common_device(views: Sequence[View], options: Options) -> str:
    """The device of all inputs. A scalar weight on the host goes with any."""
    placed = dict(zip(("truth", options.pred_name, "weights"), views, strict=False))
    if "weights" in placed and placed["weights"].device == "cpu" and not placed["weights"].layout[1]:
        del placed["weights"]
    if len({each.device for each in placed.values()}) > 1:
        places = ", ".join(f"{name} is on {each.device}" for name, each in placed.items())
        raise ValueError(f"the inputs must be on one device, and are never moved: {places}")
    return views[0].device
