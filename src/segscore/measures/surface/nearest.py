"""The exact distance from each element of one surface, a *query*, to the nearest of another, a *target*.

The planes are swept in order. Each *column*, which runs through all planes, knows its nearest target below
and above the current plane, so what is left is a search in two dimensions. Most queries find their target in
the columns around them. Once a plane's searches have cost as much as a distance transform of the plane would,
its other queries get that transform instead.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.measures.runs import field
from segscore.simd.jit import helper, outer_helper
from segscore.simd.memory import lowest_bit, shifted, variable
from segscore.simd.vectors import bits, convert, lane_numbers, least, load, splat, where

# The columns that a search takes at once. Each row of `Columns` has this many empty ones on each side.
LANES = 8
# The steps that a search may always take, and those that a plane may spend for each column that has a target
# (bench/test_measures.py: the CT, and the concentric shapes).
_FREE_STEPS, _STEPS_PER_COLUMN = 32, 1


class Columns(NamedTuple):
    """For column (y, x), at `y * pitch + x`, the planes of its nearest targets. Infinite between uses."""

    below: Any
    above: Any
    pitch: int
    # The length of a step from plane to plane, from row to row, and along a row.
    step_z: float
    step_y: float
    step_x: float


class Box(NamedTuple):
    """The first and the last row and column that have a target."""

    top: int
    bottom: int
    left: int
    right: int


class Scratch(NamedTuple):
    """What the transform of one plane works in."""

    far: Any  # The numbers of its queries: int32, as many as a plane has columns.
    by_column: Any  # The same, by column.
    starts: Any  # For each x, where its queries end in `by_column`: int32, zero between uses.
    across: Any  # For each x with a query and each row with a target, the squared distance to the row.
    # Five float64 vectors, as long as the longer side of a plane.
    xs: Any
    ys: Any
    sites: Any
    heights: Any
    line: Any


@helper
def _search(
    columns: Columns, box: Box, z: float, y: int, x: int, best: float, limit: int
) -> tuple[float, int]:
    """The least squared distance below `best`, and the steps that it took. It gives up after `limit` steps.

    It goes outwards, row by row and within each row, for as long as anything nearer could lie there.
    """
    middle, centre = min(max(y, box.top), box.bottom), min(max(x, box.left), box.right)
    beside = (columns.step_x * (centre - x)) ** 2
    plane, steps = splat(z, np.float32, LANES), 0
    for gap in range(max(middle - box.top, box.bottom - middle) + 1):
        if (columns.step_y * (abs(y - middle) + gap)) ** 2 + beside >= best or steps > limit:
            break
        for row in range(middle - gap, middle + gap + 1, max(2 * gap, 1)):
            if not box.top <= row <= box.bottom:
                continue
            rise = (columns.step_y * (row - y)) ** 2
            first, stride = centre - LANES // 2, LANES
            while True:
                place = row * columns.pitch + first
                under, over = (
                    plane - load(columns.below, place, LANES),
                    load(columns.above, place, LANES) - plane,
                )
                depth = convert(where(under < over, under, over), np.float64) * columns.step_z
                along = convert(lane_numbers(np.int32, LANES) + (first - x), np.float64) * columns.step_x
                best = min(best, least(depth * depth + along * along + rise))
                steps += 1
                first += stride
                if stride > 0 and (first > box.right or (columns.step_x * (first - x)) ** 2 + rise >= best):
                    first, stride = centre - LANES // 2 - LANES, -LANES
                last = first + LANES - 1
                if stride < 0 and (last < box.left or (columns.step_x * (x - last)) ** 2 + rise >= best):
                    break
    return best, steps


@helper
def _lower_envelope(
    sites: Any, heights: Any, count: int, step: float, points: Any, wanted: int, out: Any, stride: int
) -> None:
    """The lowest of some parabolas at each of some points, in linear time.

        for j in range(wanted):
            out[j * stride] = min(heights[i] + (step * (points[j] - sites[i])) ** 2 for i in range(count))

    `sites` and `points` must ascend. It overwrites the sites and their heights.
    """
    kept = 0
    for i in range(count):
        site, height = sites[i], heights[i]
        while kept >= 2:  # Drop the last parabola if its two neighbours are everywhere below it.
            a, b = sites[kept - 1] - sites[kept - 2], site - sites[kept - 1]
            if (a + b) * (heights[kept - 1] - step * step * a * b) <= b * heights[kept - 2] + a * height:
                break
            kept -= 1
        sites[kept], heights[kept] = site, height
        kept += 1
    k = 0
    for j in range(wanted):
        best = heights[k] + (step * (points[j] - sites[k])) ** 2
        while k + 1 < kept:
            value = heights[k + 1] + (step * (points[j] - sites[k + 1])) ** 2
            if value > best:
                break
            best, k = value, k + 1
        out[j * stride] = best


@helper
def _transform(columns: Columns, box: Box, z: float, queries: Any, far: int, s: Scratch, out: Any) -> None:
    """The squared distances of one plane's `far` queries: along each row first, and then across the rows."""
    left, right = 1 << 20, 0
    for k in range(far):
        x = field(queries[s.far[k]], 0)
        s.starts[x] += 1
        left, right = min(left, x), max(right, x)
    wanted = placed = variable(0)
    for x in range(left, right + 1):
        s.xs[wanted] = x
        wanted += s.starts[x] > 0
        s.starts[x], placed = placed, placed + s.starts[x]
    for k in range(far):
        x = field(queries[s.far[k]], 0)
        s.by_column[s.starts[x]] = s.far[k]
        s.starts[x] += 1
    rows, height = variable(0), box.bottom - box.top + 1
    for y in range(box.top, box.bottom + 1):
        count = variable(0)
        for first in range(box.left, box.right + 1, LANES):
            place = y * columns.pitch + first
            has_target = bits(
                (load(columns.below, place, LANES) >= 0) | (load(columns.above, place, LANES) < np.inf)
            )
            while has_target:
                lane = lowest_bit(has_target)
                has_target &= has_target - 1
                depth = min(z - columns.below[place + lane], columns.above[place + lane] - z)
                s.sites[count], s.heights[count] = first + lane, (depth * columns.step_z) ** 2
                count += 1
        if count:
            _lower_envelope(
                s.sites, s.heights, count, columns.step_x, s.xs, wanted, shifted(s.across, rows), height
            )
            s.ys[rows] = y
            rows += 1
    done = 0
    for j in range(wanted):
        count = s.starts[int(s.xs[j])] - done
        for k in range(count):
            s.line[k] = field(queries[s.by_column[done + k]], 1)
        for k in range(rows):
            s.sites[k] = s.ys[k]
        _lower_envelope(
            s.sites, shifted(s.across, j * height), rows, columns.step_y, s.line, count, s.line, variable(1)
        )
        for k in range(count):
            out[s.by_column[done + k]] = s.line[k]
        done += count
    for x in range(left, right + 1):
        s.starts[x] = 0


@outer_helper
def squared_distances(
    queries: Any,
    count: int,
    targets: Any,
    target_count: int,
    following: Any,
    columns: Columns,
    s: Scratch,
    out: Any,
) -> None:
    """The squared distance from each query to its nearest target.

        for i in range(count):
            out[i] = min(sum(((queries[i] - target) * steps) ** 2) for target in targets)

    Both surfaces are in the order of memory. `following` is room for a float32 per target.
    """
    top = left = 1 << 20
    bottom = right = occupied = 0
    for k in range(target_count - 1, -1, -1):
        y, x = field(targets[k], 1), field(targets[k], 0)
        following[k] = columns.above[y * columns.pitch + x]
        columns.above[y * columns.pitch + x] = field(targets[k], 2)
        occupied += following[k] == np.inf
        top, bottom, left, right = min(top, y), max(bottom, y), min(left, x), max(right, x)
    box, i, passed, was_far = Box(top, bottom, left, right), 0, 0, False
    while i < count:
        plane = field(queries[i], 2)
        while passed < target_count and field(targets[passed], 2) <= plane:
            place = field(targets[passed], 1) * columns.pitch + field(targets[passed], 0)
            columns.below[place], columns.above[place] = field(targets[passed], 2), following[passed]
            passed += 1
        # A plane is mostly like the last, so after a transform, little is spent on trying to do without.
        z, far, budget = float(plane), 0, _STEPS_PER_COLUMN * occupied // (8 if was_far else 1)
        while i < count and field(queries[i], 2) == plane:
            y, x = field(queries[i], 1), field(queries[i], 0)
            depth = min(z - columns.below[y * columns.pitch + x], columns.above[y * columns.pitch + x] - z)
            out[i] = best = (depth * columns.step_z) ** 2
            if best > 0:
                if budget >= 0:
                    out[i], steps = _search(columns, box, z, y, x, best, _FREE_STEPS + budget)
                    budget -= max(steps - _FREE_STEPS, 0)
                if budget < 0:
                    s.far[far] = i
                    far += 1
            i += 1
        was_far = far > 0
        if far:
            _transform(columns, box, z, queries, far, s, out)
    for k in range(target_count):
        place = field(targets[k], 1) * columns.pitch + field(targets[k], 0)
        columns.below[place], columns.above[place] = -np.inf, np.inf
