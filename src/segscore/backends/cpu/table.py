"""One thread's private table, and moving its counts elsewhere.

A table is three addresses: the cells, their rounding errors (used for floats only), and a flag for each
`SEGMENT` cells that says they were touched. The flags make the cost of emptying a table follow what an
update touched and not the square of the number of classes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.jit import helper
from segscore.backends.cpu.memory import at, atomic_add, lowest_bit
from segscore.backends.cpu.vectors import bits, load, splat, store

_SHIFT = 4
SEGMENT = 1 << _SHIFT


def table_bytes(cells: int, fractional: bool) -> int:
    """The size of a private table of `Scheme.cells` cells, which fill whole vectors of flags."""
    return cells // SEGMENT + cells * (16 if fractional else 8)


class Table(NamedTuple):
    flags: Any
    cells: Any
    errors: Any
    size: int


@helper
def table_at(address: int, size: int, dtype: Any) -> Table:
    cells = address + size // SEGMENT
    return Table(at(address, np.uint8), at(cells, dtype), at(cells + 8 * size, dtype), size)


@helper
def add(table: Table, cell: Any, amount: Any) -> None:
    table.flags[cell >> _SHIFT] = 1
    before = table.cells[cell]
    table.cells[cell] = after = before + amount
    if isinstance(before, np.float64):
        # Knuth's two-sum. A plain sum of a million equal weights is already off by 1e-11.
        taken = after - before
        table.errors[cell] += (before - (after - taken)) + (amount - taken)


@helper
def _take(table: Table, segment: int) -> Any:
    """Empty one segment and return what it held."""
    first = segment * SEGMENT
    counts, zeros = load(table.cells, first, SEGMENT), splat(0, np.int64, SEGMENT)
    store(table.cells, first, zeros)
    table.flags[segment] = 0
    if isinstance(table.cells[0], np.float64):
        counts = counts + load(table.errors, first, SEGMENT)
        store(table.errors, first, zeros)
    return counts


@helper
def pour(table: Table, target: Any) -> None:
    """Empty the table into a flat array of the same size."""
    for group in range(0, table.size // SEGMENT, 64):
        touched = bits(load(table.flags, group, 64) != 0)
        while touched:
            segment = group + lowest_bit(touched)
            touched &= touched - 1
            store(target, segment * SEGMENT, load(target, segment * SEGMENT, SEGMENT) + _take(table, segment))


@helper
def has_strays(table: Table, width: int) -> bool:
    """Whether the stray row, or the stray column of a class, holds anything."""
    found = False
    for k in range(width):
        for cell in ((width - 1) * width + k, min(k, width - 3) * width + width - 1):
            if table.flags[cell >> _SHIFT]:
                found |= table.cells[cell] != 0
    return found


@helper
def close_sample(
    table: Table, staged: Table, width: int, membership: Any, groups: int, sums: Any, row: Any
) -> None:
    """Empty one sample's table into `staged`, and add its margins to its row, which threads share."""
    classes = width - 2
    spare = 3 * classes + groups  # One segment after the sums, to pick lanes from.
    for group in range(0, table.size // SEGMENT, 64):
        touched = bits(load(table.flags, group, 64) != 0)
        while touched:
            segment = group + lowest_bit(touched)
            touched &= touched - 1
            counts = _take(table, segment)
            store(sums, spare, counts)
            filled = bits(counts != 0)
            while filled:
                lane = lowest_bit(filled)
                filled &= filled - 1
                amount, cell = sums[spare + lane], segment * SEGMENT + lane
                add(staged, cell, amount)
                truth, pred = divmod(cell, width)
                if truth < classes:
                    sums[truth] += amount * (truth == pred)
                    sums[classes + truth] += amount
                    if pred < classes:
                        sums[2 * classes + pred] += amount
                    for k in range(groups):
                        sums[3 * classes + k] += amount * (
                            membership[truth * groups + k] & membership[pred * groups + k]
                        )
    store(sums, spare, splat(0, np.int64, SEGMENT))
    for k in range(spare):
        if sums[k]:
            atomic_add(row, k, sums[k])
            sums[k] = 0
