"""Searching a table of `support.hash_table` inside a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from segscore.simd.jit import helper
from segscore.simd.memory import at
from segscore.support.hash_table import HASH

_MULTIPLIER = HASH - 2**64  # The same bits as an int64.


@helper
def look_up(address: int, slots: int, value: Any, otherwise: int) -> int:
    """Search a table that `hash_table` made."""
    table, slot = at(address, np.int64), (value * _MULTIPLIER >> 32 & 0xFFFFFFFF) * slots >> 32
    while table[2 * slot + 1] >= 0:
        if table[2 * slot] == value:
            return int(table[2 * slot + 1])
        slot = slot + 1 & slots - 1
    return otherwise
