"""Runs: the stretches of a row that hold one class. Masks have far fewer of them than pixels.

Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Batch
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, lowest_bit
from segscore.simd.vectors import changes, load, store, where
from segscore.support.threads import get_num_threads, run_on_pool

# Vectors may read this many entries past the end of a map.
PADDING = 72
# A thread reads about this many pixels at a time, which then lie in its cache (bench/test_measures.py).
_SLAB_PIXELS = 1 << 18


class Runs(NamedTuple):
    """The runs of one side, by class, and within a class in the order of memory."""

    # Each is four fields of 16 bits, from the top: its plane, row and first column, and one past its last.
    packed: NDArray[np.int64]
    # Class k's runs are `packed[starts[k] : starts[k + 1]]`.
    starts: NDArray[np.int64]


@helper
def field(packed: int, place: int) -> int:
    """One of the four fields of a packed integer, counted from the lowest."""
    return packed >> 16 * place & 0xFFFF


@helper
def run_ends(first: Any, second: Any, start: int, left: int) -> int:
    """Bit k is set if a run of either array ends at `start + k`, in a row that has `left` more pixels."""
    ends = changes(first, start) | changes(second, start)
    if left <= 64:
        last = 1 << left - 1
        ends = ends & last - 1 | last
    return int(ends)


def runs_of(batch: Batch, shape: tuple[int, int, int], classes: NDArray[np.int64]) -> tuple[Runs, Runs]:
    """The runs of some classes in the truth and in the prediction, which has none where the truth is ignored.

    `shape` is a sample's in memory, as planes, rows and columns. The planes are numbered through the batch.
    """
    depth, height, width = shape
    all_rows, wanted = len(batch) * depth * height, np.zeros(batch.ignored + 2, np.uint8)
    wanted[classes] = 1
    step = max(1, _SLAB_PIXELS // width)
    firsts = range(0, all_rows, step)
    pending, list_runs = iter(firsts), _lister(batch.dtype)
    found: list[dict[int, tuple[NDArray[Any], NDArray[Any]]]] = [{}, {}]

    def work() -> None:
        read, room = batch.reader(), min(step, all_rows) * width
        maps = np.empty((2, room + PADDING), batch.dtype)
        packed, codes = np.empty(room + 1, np.int64), np.empty(room + 1, batch.dtype)
        truth, outputs = maps.ctypes.data, (wanted.ctypes.data, packed.ctypes.data, codes.ctypes.data)
        for first in pending:
            rows = min(step, all_rows - first)
            read(first * width, maps[0, : rows * width], maps[1, : rows * width])
            for side in (0, 1):
                own = truth + side * maps.strides[0]
                count = list_runs(own, truth, batch.ignored, first, rows, height, width, *outputs)
                found[side][first] = packed[:count].copy(), codes[:count].copy()

    run_on_pool(work, min(len(firsts), get_num_threads()))
    truth, pred = (_by_class([slabs.pop(first) for first in firsts], len(wanted)) for slabs in found)
    return truth, pred


def _by_class(slabs: list[tuple[NDArray[Any], NDArray[Any]]], codes: int) -> Runs:
    packed, classes = map(np.concatenate, zip(*slabs, strict=True))
    slabs.clear()
    order = np.argsort(classes, kind="stable")
    starts = np.searchsorted(classes.take(order), np.arange(codes, dtype=classes.dtype))
    return Runs(packed.take(order), starts.astype(np.int64, copy=False))


@cache
def _lister(dtype: str) -> Callable[..., int]:
    """The kernel that lists the runs of some rows.

        own[truth == ignored] = ignored
        for row in range(first, first + rows):
            for code, start, stop in the runs of own[row]:
                if wanted[code]:
                    packed.append((*divmod(row, height), start, stop)), classes.append(code)

    It returns the number of runs.
    """
    index = getattr(np, dtype)

    def list_runs(
        own: int, truth: int, ignored: int, first: int, rows: int, height: int, width: int,
        wanted: int, packed: int, classes: int,
    ) -> int:  # fmt: skip
        codes, true_codes, is_wanted = at(own, index), at(truth, index), at(wanted, np.uint8)
        runs, run_codes = at(packed, np.int64), at(classes, index)
        if own != truth:
            for i in range(0, rows * width, 64):
                store(codes, i, where(load(true_codes, i, 64) == ignored, ignored, load(codes, i, 64)))
        count = 0
        plane, row = divmod(first, height)
        for offset in range(0, rows * width, width):
            start = 0
            for x in range(0, width, 64):
                ends = run_ends(codes, codes, offset + x, width - x)
                while ends:
                    stop = x + lowest_bit(ends) + 1
                    ends &= ends - 1
                    runs[count] = plane << 48 | row << 32 | start << 16 | stop
                    run_codes[count] = code = codes[offset + start]
                    count += is_wanted[code]
                    start = stop
            plane, row = (plane, row + 1) if row + 1 < height else (plane + 1, 0)
        return count

    return entry(list_runs, dtype)
