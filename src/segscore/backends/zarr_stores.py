"""Making sure that a Dask worker can see the Zarr stores that it reads.

Zarr gives the fill value for a chunk that it cannot find, even if the whole store is out of reach. Truth
and prediction would then be all zeros, and agree.
"""

from __future__ import annotations

import io
import os
import pickle
import socket
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from segscore.support.arrays import AnyArray, is_instance
from segscore.support.optional import require


def guard_stores(array: Any) -> Any:
    """The same Dask array, whose chunks raise on a worker that cannot see its stores."""
    if not {"distributed", "zarr"} <= sys.modules.keys() or not (stores := _stores(array)):
        return array
    # As a node of the graph, the guard goes to each worker once. Dask fuses its step with the read before it.
    guard = sys.modules["dask"].delayed(_Guard(stores), traverse=False)
    return array.map_blocks(_guarded, guard, meta=array._meta)


class _Guard:
    """Looks for the stores once in each process."""

    def __init__(self, stores: list[Any]) -> None:
        self._stores = stores
        self._passed: set[tuple[str, int]] = set()

    def check(self) -> None:
        if (process := (socket.gethostname(), os.getpid())) in self._passed:
            return
        for store in self._stores:
            if not _visible(store):
                raise FileNotFoundError(
                    f"a Dask worker on {process[0]} cannot see {store}; "
                    "every worker needs to read it under the same absolute path"
                )
        self._passed.add(process)


def _guarded(chunk: AnyArray, guard: _Guard) -> AnyArray:
    guard.check()
    return chunk


def _visible(store: Any) -> bool:
    with suppress(FileNotFoundError):
        require("zarr", "reading Zarr arrays").open_array(store, mode="r")
        return True
    return False


def _stores(array: Any) -> list[Any]:
    """Where the Zarr arrays lie that a Dask array reads: all that pickling its graph would meet."""
    found = {}

    class Finder(require("cloudpickle", "Dask").Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> int | None:
            if is_instance(part, "zarr", "Array") and hasattr(part, "store_path"):  # From Zarr 3.
                found[id(part)] = part
            return 0 if id(part) in found or isinstance(part, np.ndarray) else None

    with suppress(TypeError, pickle.PicklingError):  # Then the graph cannot go to another process either.
        Finder(io.BytesIO()).dump(array.dask)
    return [each.store_path for each in found.values()]
