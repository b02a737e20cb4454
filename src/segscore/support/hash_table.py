"""A hash table of integers as a plain array, which kernels on either back end can search."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

# Fibonacci hashing. Both back ends look for a value at the top bits of `value * HASH`, then upwards.
HASH = 0x9E3779B97F4A7C15


def hash_table(entries: Mapping[int, int]) -> NDArray[np.int64]:
    """The hash table (slots, 2): each slot is a value and its result, which is -1 if it is empty.

    The number of slots is a power of two. Results must not be negative.
    """
    slots = np.full((4 << len(entries).bit_length(), 2), -1, np.int64)
    for value, result in entries.items():
        slot = (((value * HASH % 2**64) >> 32) * len(slots)) >> 32
        while slots[slot % len(slots), 1] >= 0:
            slot += 1
        slots[slot % len(slots)] = value, result
    return slots
