"""Searching a hash table of `support.hash_table` inside a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from segscore.simd.jit import helper
from segscore.simd.memory import at
from segscore.support.hash_table import HASH

_MULTIPLIER = HASH - 2**64  # The same bits as an int64.


@helper
def look_up(address: int, slots: int, value: Any, otherwise: int) -> int:
    """`entries.get(value, otherwise)`, for the `hash_table(entries)` of so many slots at this address."""
    words = at(address, np.int64)
    slot = ((((value * _MULTIPLIER) >> 32) & 0xFFFFFFFF) * slots) >> 32
    while words[2 * slot + 1] >= 0:
        if words[2 * slot] == value:
            return int(words[2 * slot + 1])
        slot = (slot + 1) & (slots - 1)
    return otherwise
