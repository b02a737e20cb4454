"""What measures share without loading Numba: a limit, and regions as arrays."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from segscore.storage.columns import Region

# The most pixels along an axis, since kernels pack a position into fields of 16 bits.
MAX_LENGTH = 65_000


@lru_cache(maxsize=16)
def places_of_codes(regions: tuple[Region, ...], codes: int) -> list[NDArray[np.int64]]:
    """Tables from a code to the place of its region, or to -1. Regions that overlap get different tables."""
    tables: list[NDArray[np.int64]] = []
    for place, region in enumerate(regions):
        classes = list(region.classes)
        free = next((table for table in tables if table[classes].max() < 0), None)
        if free is None:
            tables.append(free := np.full(codes, -1))
        free[classes] = place
    return tables


@lru_cache(maxsize=16)
def members_of(regions: tuple[Region, ...]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The classes of all regions end to end, and where those of each begin, with the end as a last entry."""
    members = np.array([index for region in regions for index in region.classes], np.int64)
    return members, np.cumsum([0, *(len(region.classes) for region in regions)], dtype=np.int64)
