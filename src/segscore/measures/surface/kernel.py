"""The kernel that measures one region after another, and the job that it reads."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.measures.runs import field
from segscore.measures.surface.elements import Planes, list_elements
from segscore.measures.surface.nearest import LANES, Columns, Scratch, squared_distances
from segscore.measures.surface.percentile import percentile
from segscore.measures.surface.room import Room
from segscore.simd.jit import entry, helper, outer_helper
from segscore.simd.memory import at, atomic_add, shifted, unpack

# What is summed for each direction, from the truth and from the prediction: the weight of its elements, their
# weighted distance, the largest distance, the weight within the tolerance, and a percentile.
SUMS = "size", "distance", "farthest", "near", "percentile"
_SIZE, _DISTANCE, _FARTHEST, _NEAR, _PERCENTILE = range(len(SUMS))
CONVENTIONS = "deepmind", "monai", "medpy"
_DEEPMIND, _MONAI, _MEDPY = range(len(CONVENTIONS))
_DIRECTION = len(SUMS)


class Job(NamedTuple):
    """One sample. All fields but the first are addresses."""

    convention: int
    truth_runs: int
    truth_starts: int
    pred_runs: int
    pred_starts: int
    members: int  # The classes of all regions, end to end.
    member_starts: int
    tolerances: int  # One for each region.
    fraction: int  # Which percentile, such as 0.95.
    steps: int
    areas: int  # The weight of an element with each code.
    sums: int  # The result: regions by directions by `SUMS`.
    needs: int  # For each region that there was no room for, its number of elements.


@cache
def surface_kernel() -> Callable[..., int]:
    """The kernel that one thread measures surfaces with. Over all threads, it equals:

        for region in queue:
            surfaces = elements of the region in the truth, and in the prediction
            for side in (0, 1):
                d = sqrt(squared_distances(surfaces[side], surfaces[1 - side]))
                w = areas[codes of surfaces[side]]
                sums[region, side] = sum(w), sum(w * d), max(d), sum(w[d <= tolerance]), percentile(d, w)

    Each thread takes regions from the queue while any are left.
    """

    def measure_surfaces(job_address: int, room_address: int, queue: int, regions: int, taken: int) -> int:
        job, room = unpack(job_address, Job), unpack(room_address, Room)
        columns, scratch = _columns(job, room), _scratch(room)
        surfaces = at(room.surfaces, np.int64), at(room.surfaces + 8 * (room.elements + 1), np.int64)
        following, areas = at(room.following, np.float32), at(job.areas, np.float64)
        while True:
            turn = atomic_add(at(taken, np.int64), 0, 1)
            if turn >= regions:
                return 0
            region, counts = at(queue, np.int64)[turn], (regions, regions)
            for side in range(2):
                counts = counts[1], _list_surface(job, room, region, side, surfaces[side])
            if max(counts[0], counts[1]) > room.elements:
                at(job.needs, np.int64)[region] = max(counts[0], counts[1])
                continue
            distances, codes = at(room.distances, np.float64), at(room.codes, np.uint8)
            kept, weight, touching = 0, 0.0, 0.0
            for side in range(2):
                if job.convention != _MEDPY:  # Its percentile is that of both directions, end to end.
                    kept, weight, touching = 0, 0.0, 0.0
                queries, count, other = surfaces[side], counts[side], 1 - side
                own = shifted(distances, kept)
                squared_distances(
                    queries, count, surfaces[other], counts[other], following, columns, scratch, own
                )
                sums = shifted(at(job.sums, np.float64), (2 * region + side) * _DIRECTION)
                apart, at_zero = _add_up(job, region, queries, count, own, shifted(codes, kept), sums)
                kept, weight, touching = kept + apart, weight + sums[_SIZE], touching + at_zero
                if side or job.convention != _MEDPY:
                    fraction, by_area = at(job.fraction, np.float64)[0], job.convention == _DEEPMIND
                    sums[_PERCENTILE] = percentile(
                        fraction, distances, codes, areas, kept, weight, touching, by_area
                    )

    return entry(measure_surfaces)


@outer_helper
def _list_surface(job: Job, room: Room, region: int, side: int, out: Any) -> int:
    """List the elements of a region on one side, and return their number."""
    runs = at(job.pred_runs if side else job.truth_runs, np.int64)
    starts = at(job.pred_starts if side else job.truth_starts, np.int64)
    cursors, ends = at(room.cursors, np.int64), at(room.ends, np.int64)
    first, stop = at(job.member_starts, np.int64)[region], at(job.member_starts, np.int64)[region + 1]
    for m in range(stop - first):
        member = at(job.members, np.int64)[first + m]
        cursors[m], ends[m] = starts[member], starts[member + 1]
    planes = Planes(room.planes, room.plane_words, room.word_pitch, room.word_up)
    of_corners = job.convention == _DEEPMIND
    return list_elements(runs, cursors, ends, stop - first, planes, of_corners, out, room.elements)


@helper
def _add_up(
    job: Job, region: int, elements: Any, count: int, distances: Any, codes: Any, sums: Any
) -> tuple[int, float]:
    """Fill the sums of one direction from its squared `distances`, but for the percentile.

    For that, it leaves the distances above 0 and their codes. It returns their number and the others' weight.
    """
    areas, tolerance = at(job.areas, np.float64), at(job.tolerances, np.float64)[region]
    size = moment = farthest = near = touching = 0.0
    apart = 0
    for i in range(count):
        distance, code = math.sqrt(distances[i]), field(elements[i], 3)
        weight = areas[code]
        if job.convention == _MONAI:
            near += weight * (np.float32(distance) <= np.float32(tolerance))
        else:
            near += weight * (distance <= tolerance)
        size, moment, farthest = size + weight, moment + weight * distance, max(farthest, distance)
        touching += weight * (distance == 0)
        distances[apart], codes[apart] = distance, code
        apart += distance > 0
    sums[_SIZE], sums[_DISTANCE], sums[_FARTHEST], sums[_NEAR] = size, moment, farthest, near
    return apart, touching


@helper
def _columns(job: Job, room: Room) -> Columns:
    below, above = at(room.below + 4 * LANES, np.float32), at(room.above + 4 * LANES, np.float32)
    steps = at(job.steps, np.float64)
    return Columns(below, above, room.column_pitch, steps[0], steps[1], steps[2])


@helper
def _scratch(room: Room) -> Scratch:
    return Scratch(
        at(room.far, np.int32),
        at(room.by_column, np.int32),
        at(room.starts, np.int32),
        at(room.across, np.float64),
        at(room.xs, np.float64),
        at(room.ys, np.float64),
        at(room.sites, np.float64),
        at(room.heights, np.float64),
        at(room.line, np.float64),
    )
