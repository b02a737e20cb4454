"""Connected components, and their overlaps, from runs. No image of labels is painted for them.

Pixels are joined through all 8 or 26 neighbours. Importing this module loads Numba.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Batch
from segscore.measures.regions import MAX_LENGTH, members_of
from segscore.measures.runs import Runs, field, runs_of
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at
from segscore.storage.columns import Region
from segscore.support.threads import get_num_threads, run_on_pool

# A second thread is worth waking for this many runs (bench/test_objects.py).
_RUNS_PER_THREAD = 10_000


class Components(NamedTuple):
    """The components of some regions on one side, numbered by region and then in the order of memory."""

    runs: Runs  # By region.
    numbers: NDArray[np.int64]  # Of each run.
    regions: NDArray[np.int64]  # Of each component.
    samples: NDArray[np.int64]  # Of each component.
    sizes: NDArray[np.int64]  # Of each component, in pixels.


def shape_in_memory(batch: Batch) -> tuple[int, int, int]:
    """A sample's planes, rows and columns."""
    long = [batch.shape[axis] for axis in batch.order if batch.shape[axis] != 1]
    if len(long) > 3 or max(long, default=1) > MAX_LENGTH:
        raise ValueError(
            f"a sample has the shape {batch.shape}, but components have a limit of three axes, "
            f"of {MAX_LENGTH:,} pixels each"
        )
    depth, height, width = (1, 1, 1, *long)[-3:]
    return depth, height, width


def runs_by_region(batch: Batch, shape: tuple[int, int, int], regions: Sequence[Region]) -> list[Runs]:
    """The runs of the truth and of the prediction. Class 0 is the background, and has none."""
    members = [[index for index in region.classes if index] for region in regions]
    classes = members_of(tuple(regions))[0]
    if not math.prod(shape):
        return [joined([np.empty(0, np.int64)] * len(regions))] * 2
    found = []
    for packed, starts in runs_of(batch, shape, classes[classes > 0]):
        parts = [[packed[starts[index] : starts[index + 1]] for index in own] for own in members]
        found.append(joined([own[0] if len(own) == 1 else in_order(own) for own in parts]))
    return found


def in_order(parts: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    """Packed runs of several arrays, in the order of memory."""
    return np.sort(np.concatenate([np.empty(0, np.int64), *parts]).view(np.uint64)).view(np.int64)


def joined(parts: Sequence[NDArray[np.int64]]) -> Runs:
    """The packed runs of some regions, end to end."""
    starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)
    return Runs(np.concatenate([np.empty(0, np.int64), *parts]), starts)


def components_of(sides: Sequence[Runs], depth: int) -> list[Components]:
    """The components of each side, from its runs by region. Each sample has `depth` planes."""
    found: dict[int, Components] = {}
    pending, kernel = iter(enumerate(sides)), _numberer()

    def work() -> None:
        for side, runs in pending:
            numbers, fields = np.empty(len(runs.packed), np.int64), np.empty((len(runs.packed), 3), np.int64)
            count = kernel(
                len(runs.starts) - 1, depth, *(each.ctypes.data for each in (*runs, numbers, fields))
            )
            found[side] = Components(runs, numbers, *fields[:count].T.copy())

    run_on_pool(work, min(len(sides), get_num_threads(), 1 + len(sides[0].packed) // _RUNS_PER_THREAD))
    return [found[side] for side in range(len(sides))]


def shared_pixels(first: Components, second: Components) -> NDArray[np.int64]:
    """(3, stretches): the two components, and the length, of each stretch where both have the same region."""
    found = np.empty((len(first.numbers) + len(second.numbers), 3), np.int64)
    arrays = *first.runs, first.numbers, *second.runs, second.numbers, found
    return found[: _intersector()(len(first.runs.starts) - 1, *(each.ctypes.data for each in arrays))].T


def painted(components: Components, batch: Batch, regions: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Each pixel's component plus 1, or 0, in the order of memory. The chosen `regions` must not overlap."""
    kept = regions[components.regions[components.numbers]]
    packed, numbers = components.runs.packed[kept], components.numbers[kept] + 1
    _, height, width = shape_in_memory(batch)
    row = ((packed >> 48 & 0xFFFF) * height + (packed >> 32 & 0xFFFF)) * width
    steps = np.zeros(batch.pixels + 1, np.int32)
    steps[row + (packed >> 16 & 0xFFFF)] = numbers
    steps[row + (packed & 0xFFFF)] -= numbers
    return np.cumsum(steps[:-1], dtype=np.int32)


@helper
def _start(packed: int) -> int:
    """A run's plane, row and first column as one number, which grows in the order of memory."""
    return packed >> 16 & 0xFFFFFFFFFFFF


@helper
def _stop(packed: int) -> int:
    return _start(packed) & ~0xFFFF | packed & 0xFFFF


@helper
def _join(parents: Any, first: int, second: int) -> None:
    """Merge two runs' sets. A parent is always an earlier run."""
    while parents[first] != first:
        parents[first] = parents[parents[first]]
        first = parents[first]
    while parents[second] != second:
        parents[second] = parents[parents[second]]
        second = parents[second]
    parents[max(first, second)] = min(first, second)


@cache
def _numberer() -> Callable[..., int]:
    """The kernel that fills the fields of `Components`.

        for each region:
            for a, b in all pairs of its runs in one sample:
                if their planes, their rows and some of their columns differ by at most 1:
                    join(a, b)

    It returns the number of components.
    """

    def number_components(count: int, depth: int, packed: int, starts: int, numbers: int, fields: int) -> int:
        runs, parents, found = at(packed, np.int64), at(numbers, np.int64), 0
        for region in range(count):
            first, stop = at(starts, np.int64)[region], at(starts, np.int64)[region + 1]
            for i in range(first, stop):  # The runs of a group's classes may touch within a row.
                parents[i] = parents[i - 1] if i > first and _stop(runs[i - 1]) == _start(runs[i]) else i
            # The earlier rows that touch a row: the one before it, and three in the plane before.
            for neighbour in range(4 if depth > 1 else 1):
                back, j = (1 << 32) + (neighbour - 2 << 16) if neighbour else 1 << 16, first
                for i in range(first, stop):
                    if neighbour and field(runs[i], 3) % depth == 0:  # The plane before is another sample's.
                        continue
                    while j < i and _stop(runs[j]) < _start(runs[i]) - back:
                        j += 1
                    k = j
                    while k < i and _start(runs[k]) <= _stop(runs[i]) - back:
                        _join(parents, i, k)
                        k += 1
            for i in range(first, stop):  # A run's parent holds its number by now.
                if parents[i] == i:
                    own = at(fields + 24 * found, np.int64)
                    own[0], own[1], own[2] = region, field(runs[i], 3) // depth, 0
                    parents[i], found = found, found + 1
                else:
                    parents[i] = parents[parents[i]]
                at(fields, np.int64)[3 * parents[i] + 2] += field(runs[i], 0) - field(runs[i], 1)
        return found

    return entry(number_components)


@cache
def _intersector() -> Callable[..., int]:
    """The kernel of `shared_pixels`. It walks both sides' runs together, and returns how many it found."""

    def intersect(
        count: int, packed: int, starts: int, numbers: int,
        other_packed: int, other_starts: int, other_numbers: int, out: int,
    ) -> int:  # fmt: skip
        mine, theirs, found, used = at(packed, np.int64), at(other_packed, np.int64), at(out, np.int64), 0
        for region in range(count):
            i, j = at(starts, np.int64)[region], at(other_starts, np.int64)[region]
            while i < at(starts, np.int64)[region + 1] and j < at(other_starts, np.int64)[region + 1]:
                length = min(_stop(mine[i]), _stop(theirs[j])) - max(_start(mine[i]), _start(theirs[j]))
                found[3 * used], found[3 * used + 1] = (
                    at(numbers, np.int64)[i],
                    at(other_numbers, np.int64)[j],
                )
                found[3 * used + 2] = length
                is_done = _stop(mine[i]) <= _stop(theirs[j])
                used, i, j = used + (length > 0), i + is_done, j + 1 - is_done
        return used

    return entry(intersect)
