"""Each true lesion against the predicted components that touch its zone. Importing this loads Numba."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Sample
from segscore.measures.objects.components import (
    Components,
    components_of,
    in_order,
    joined,
    runs_by_region,
    shared_pixels,
)
from segscore.measures.objects.overlaps import Integers, overlaps_of_components
from segscore.measures.runs import Runs
from segscore.measures.surface.distances import sums_of_runs
from segscore.measures.surface.geometry import Geometry
from segscore.measures.surface.measure import Convention
from segscore.storage.columns import Region


class ScoredLesions(NamedTuple):
    """The true lesions of all regions."""

    regions: Integers
    sizes: Integers
    dice: NDArray[np.float64]
    hd95: NDArray[np.float64]  # Infinite for one that is missed.


def scored_lesions(
    sample: Sample, geometry: Geometry, regions: Sequence[Region], dilation: int, convention: Convention
) -> tuple[ScoredLesions, Integers]:
    """The true lesions, and for each region the number of false ones."""
    truth, pred = runs_by_region(sample, geometry.shape, regions)
    grown = [
        _dilated(truth.packed[a:b], geometry.shape, dilation) for a, b in itertools.pairwise(truth.starts)
    ]
    zones, parts = components_of([joined(grown), pred], geometry.shape[0])
    count = len(zones.sizes)
    # Each true run lies within one zone, so it shares exactly one stretch with them.
    _, numbers, lengths = shared_pixels(zones._replace(runs=truth, numbers=truth.packed), zones)
    sizes = np.bincount(numbers, lengths, count).astype(np.int64)
    lesions = Components(truth, np.ascontiguousarray(numbers), zones.regions, zones.samples, sizes)
    touches, (hit, _, shared) = overlaps_of_components(zones, parts), shared_pixels(lesions, parts)
    predicted = np.bincount(touches.rows, parts.sizes[touches.columns], count)
    dice = 2 * np.bincount(hit, shared, count) / (sizes + predicted)
    is_false = np.bincount(touches.columns, minlength=len(parts.sizes)) == 0
    hd95 = _hd95(lesions, parts, touches.rows, touches.columns, geometry, convention)
    false = np.bincount(parts.regions[is_false], minlength=len(regions))
    return ScoredLesions(zones.regions, sizes, dice, hd95), false


def _dilated(packed: Integers, shape: tuple[int, int, int], times: int) -> Integers:
    """Runs grown by the 18 neighbours that share a face or an edge with a voxel."""
    for _ in range(min(times, sum(shape)) if packed.size else 0):
        plane, row, start, stop = (packed >> 16 * place & 0xFFFF for place in (3, 2, 1, 0))
        spans = start << 16 | stop, np.maximum(start - 1, 0) << 16 | np.minimum(stop + 1, shape[2])
        shifted = []
        for z, y in itertools.product((-1, 0, 1), repeat=2):
            inside = (plane + z >= 0) & (plane + z < shape[0]) & (row + y >= 0) & (row + y < shape[1])
            shifted.append(((plane + z) << 48 | (row + y) << 32 | spans[not (z and y)])[inside])
        packed = in_order(shifted)
        starts = packed >> 16 & 0xFFFFFFFFFFFF
        reach = np.maximum.accumulate(starts & ~0xFFFF | packed & 0xFFFF)
        is_first = np.append(True, starts[1:] > reach[:-1])
        packed = packed[is_first] & ~0xFFFF | reach[np.append(is_first[1:], True)] & 0xFFFF
    return packed


def _hd95(
    lesions: Components,
    parts: Components,
    rows: Integers,
    columns: Integers,
    geometry: Geometry,
    convention: Convention,
) -> NDArray[np.float64]:
    """Each lesion's HD95 against the predicted parts that touch it, or infinity if none does.

    To the surface kernel, each lesion and each part is a class, and a region is a lesion with its parts.
    """
    count, classes = len(lesions.sizes), len(lesions.sizes) + len(parts.sizes)
    if not rows.size:
        return np.full(count, math.inf)

    def by_class(own: Components, first: int) -> Runs:
        order = np.argsort(own.numbers, kind="stable")
        return Runs(
            own.runs.packed[order],
            np.searchsorted(first + own.numbers[order], np.arange(classes + 1)).astype(np.int64),
        )

    owners, members = np.append(np.arange(count), rows), np.append(np.arange(count), count + columns)
    order = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[order], np.arange(count + 1)).astype(np.int64)
    sides = by_class(lesions, 0), by_class(parts, count)
    sums, _, is_found = sums_of_runs(*sides, members[order], starts, geometry, np.zeros(count), convention)
    return np.where(is_found, sums["percentile"].max(axis=1), math.inf)
