"""A hash table of integers as a plain array, which kernels on either back end can search."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

# Fibonacci hashing. Both back ends look for a value at the top bits of `value * HASH`, then upwards.
HASH = 0x9E3779B97F4A7C15


def hash_table(entries: Mapping[int, int]) -> NDArray[np.int64]:
    """Rows of (value, result), a power of two of them, with -1 as the result of an empty one."""
    table = np.full((4 << len(entries).bit_length(), 2), -1, np.int64)
    for value, result in entries.items():
        slot = (value * HASH % 2**64 >> 32) * len(table) >> 32
        while table[slot % len(table), 1] >= 0:
            slot += 1
        table[slot % len(table)] = value, result
    return table
