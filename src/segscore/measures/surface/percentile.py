"""A percentile of some distances, without sorting them."""

from __future__ import annotations

from typing import Any

import numpy as np

from segscore.simd.jit import helper


@helper
def percentile(
    fraction: float,
    distances: Any,
    codes: Any,
    areas: Any,
    count: int,
    weight: float,
    touching: float,
    by_area: bool,
) -> float:
    """A percentile of some weighted distances.

    `distances` are those above 0, and `touching` is the weight of the others. `weight` is that of all.

    By area, it is the least distance up to which there is that `fraction` of the weight. Otherwise every
    weight is 1, and it is NumPy's, which lies between two ranks.
    """
    rank = fraction * (weight - 1)
    below = np.floor(rank)
    wanted, share = (weight * (fraction - 1e-12), 0.0) if by_area else (below + 1, rank - below)
    lower = upper = _least_with_weight(distances, codes, areas, count, wanted - touching)
    if share > 0:
        within, upper = touching, np.inf
        for i in range(count):
            within += distances[i] <= lower
            upper = min(upper, distances[i] if distances[i] > lower else np.inf)
        upper = lower if within > wanted else upper
    return float(lower + share * (upper - lower))


@helper
def _least_with_weight(distances: Any, codes: Any, areas: Any, count: int, weight: float) -> float:
    """The least of some distances up to which they have this weight, or 0.

        for distance, code in sorted(zip(distances, codes)):
            if (weight := weight - areas[code]) <= 0:
                return distance

    It reorders them, as quickselect does.
    """
    pivot, seed = 0.0, 1
    while count and weight > 0:
        seed = seed * 48271 % 2147483647
        pivot = distances[seed % count]
        lighter = equal = 0.0
        for i in range(count):
            lighter += areas[codes[i]] * (distances[i] < pivot)
            equal += areas[codes[i]] * (distances[i] == pivot)
        is_less = weight <= lighter
        weight -= 0.0 if is_less else lighter + equal
        kept = 0
        for i in range(count if weight > 0 else 0):
            distance, code = distances[i], codes[i]
            distances[i], codes[i] = distances[kept], codes[kept]
            distances[kept], codes[kept] = distance, code
            kept += (distance < pivot) if is_less else (distance > pivot)
        count = kept
    return pivot
