"""One thread's private counts, and moving them elsewhere.

A private table has a flag for each `SEGMENT` cells that says they were touched, so the cost of emptying it
follows what an update touched and not the square of the number of classes. Where the table is larger than
the input, even that is too much, and additions go to a *journal* that is replayed into the accumulator.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.simd.jit import helper
from segscore.simd.memory import at, atomic_add, lowest_bit, prefetch
from segscore.simd.vectors import bits, convert, load, splat, store

_SHIFT = 4
SEGMENT = 1 << _SHIFT
# From this many cells on, a table outgrows the cache (bench sweep, classes).
LARGE_TABLE = 1 << 18
_TOUCHED, _HAS_ERRORS = 1, 2


def table_bytes(cells: int, fractional: bool) -> int:
    """The size of a private table of `Scheme.cells` cells, which fill whole vectors of flags."""
    return cells // SEGMENT + cells * (16 if fractional else 8)


def journal_bytes(entries: int) -> int:
    """`entries` is a multiple of 64, so a vector may be read across the last one written."""
    return 64 + 12 * entries


class Table(NamedTuple):
    """`errors` holds what rounding took from float cells. `written[0]` is the length of the journal."""

    flags: Any
    cells: Any
    errors: Any
    size: int
    journaled: bool
    written: Any
    entry_cells: Any
    entry_amounts: Any


class Samples(NamedTuple):
    """What it takes to make a sample's row. `sums` is a zeroed row and a segment more."""

    width: int
    groups: int
    membership: Any
    sums: Any


@helper
def table_at(address: int, size: int, dtype: Any, journaled: bool, journal: int, entries: int) -> Table:
    cells = address + size // SEGMENT
    flags, errors = at(address, np.uint8), at(cells + 8 * size, dtype)
    entry_cells, entry_amounts = at(journal + 64 + 8 * entries, np.int32), at(journal + 64, dtype)
    return Table(
        flags, at(cells, dtype), errors, size, journaled, at(journal, np.int64), entry_cells, entry_amounts
    )


@helper
def add(table: Table, cell: Any, amount: Any) -> None:
    add_as(table, reserve(table, 1), cell, amount)


@helper
def reserve(table: Table, additions: int) -> int:
    """The first of as many journal entries. A loop that takes them at once need not wait for each."""
    if not table.journaled:
        return 0
    table.written[0] += additions
    return int(table.written[0] - additions)


@helper
def add_as(table: Table, entry: int, cell: Any, amount: Any) -> None:
    if table.journaled:
        table.entry_cells[entry], table.entry_amounts[entry] = cell, amount
        return
    if isinstance(table.cells[0], np.float64):
        table.flags[cell >> _SHIFT] |= _TOUCHED
    else:
        table.flags[cell >> _SHIFT] = _TOUCHED
    _accumulate(table, table.cells, cell, amount)


@helper
def _accumulate(table: Table, cells: Any, cell: Any, amount: Any) -> bool:
    """Returns whether a rounding error was recorded.

    A plain sum of a million equal weights is off by 1e-11. This keeps what each addition loses. In a large
    table, that costs a cache miss, and is left out for amounts that can together lose only 1e-13 of the sum.
    """
    before = cells[cell]
    cells[cell] = after = before + amount
    if isinstance(before, np.float64) and (table.size < LARGE_TABLE or before > 1024 * amount):
        table.errors[cell] += amount - (after - before)
        table.flags[cell >> _SHIFT] |= _HAS_ERRORS
        return True
    return False


@helper
def _take(table: Table, segment: int) -> Any:
    """Empty one segment and return what it held."""
    first = segment * SEGMENT
    counts, zeros = load(table.cells, first, SEGMENT), splat(0, np.int64, SEGMENT)
    store(table.cells, first, zeros)
    if table.flags[segment] & _HAS_ERRORS:
        counts = counts + load(table.errors, first, SEGMENT)
        store(table.errors, first, zeros)
    table.flags[segment] = 0
    return counts


@helper
def _entries_within(table: Table, first: int, low: int, high: int) -> int:
    """Bit k is set if journal entry `first + k` exists and its cell is in the range."""
    left = table.written[0] - first
    if left <= 0:
        return 0
    cells = load(table.entry_cells, first, 64)
    return int(bits((cells >= low) & (cells < high)) & (-1 if left >= 64 else (1 << left) - 1))


@helper
def pour(table: Table, target: Any, low: int, high: int) -> None:
    """Move the counts of a range of cells, in whole vectors of flags, into a flat array of the table's size.

    Threads may pour different ranges at once.
    """
    flagged, following = not table.journaled, _entries_within(table, 0, low, high)
    for first in range(0, table.written[0], 64):
        mine, following = following, _entries_within(table, first + 64, low, high)
        ahead = following
        while ahead:
            prefetch(target, table.entry_cells[first + 64 + lowest_bit(ahead)])
            ahead &= ahead - 1
        while mine:
            entry = first + lowest_bit(mine)
            flagged |= _accumulate(table, target, table.entry_cells[entry], table.entry_amounts[entry])
            mine &= mine - 1
    for group in range(low // SEGMENT, high // SEGMENT if flagged else 0, 64):
        touched = bits(load(table.flags, group, 64) != 0)
        while touched:
            segment = group + lowest_bit(touched)
            touched &= touched - 1
            store(target, segment * SEGMENT, load(target, segment * SEGMENT, SEGMENT) + _take(table, segment))


@helper
def has_strays(table: Table, width: int) -> bool:
    """Whether the stray row, or the stray column of a class, holds anything."""
    found, ignored_row = False, (width - 2) * width
    if table.journaled:
        entries = table.written[0]
        for first in range(0, entries, 16):
            cells = load(table.entry_cells, first, 16)
            next_row = convert((convert(cells, np.float64) + 1.5) * (1 / width), np.int32)
            suspects = bits(
                (cells < ignored_row) & (next_row * width == cells + 1) | (cells >= ignored_row + width)
            )
            while suspects:
                entry = first + lowest_bit(suspects)
                found |= entry < entries and table.entry_amounts[entry] != 0
                suspects &= suspects - 1
        return found
    for k in range(width):
        for cell in (ignored_row + width + k, min(k, width - 3) * width + width - 1):
            if table.flags[cell >> _SHIFT]:
                found |= table.cells[cell] != 0
    return found


@helper
def _add_to_row(samples: Samples, cell: Any, amount: Any) -> None:
    classes, groups, sums = samples.width - 2, samples.groups, samples.sums
    truth = int((cell + 0.5) * (1 / samples.width))  # Exact for any table, and faster than dividing.
    pred = cell - truth * samples.width
    if truth < classes:
        sums[truth] += amount * (truth == pred)
        sums[classes + truth] += amount
        if pred < classes:
            sums[2 * classes + pred] += amount
        for k in range(groups):
            sums[3 * classes + k] += amount * (
                samples.membership[truth * groups + k] & samples.membership[pred * groups + k]
            )


@helper
def close_sample(
    table: Table, staged: Table, first_entry: int, samples: Samples, row: Any, shared: bool
) -> None:
    """Add to a sample's row the journal from `first_entry`, or else the table, which moves to `staged`."""
    length, sums = 3 * (samples.width - 2) + samples.groups, samples.sums
    for entry in range(first_entry, table.written[0]):
        _add_to_row(samples, table.entry_cells[entry], table.entry_amounts[entry])
    for group in range(0, 0 if table.journaled else table.size // SEGMENT, 64):
        touched = bits(load(table.flags, group, 64) != 0)
        while touched:
            segment = group + lowest_bit(touched)
            touched &= touched - 1
            counts = _take(table, segment)
            store(sums, length, counts)
            filled = bits(counts != 0)
            while filled:
                lane = lowest_bit(filled)
                filled &= filled - 1
                add(staged, segment * SEGMENT + lane, sums[length + lane])
                _add_to_row(samples, segment * SEGMENT + lane, sums[length + lane])
    store(sums, length, splat(0, np.int64, SEGMENT))
    for first in range(0, length, SEGMENT):  # Only what is not zero, since fresh pages are dear.
        filled = bits(load(sums, first, SEGMENT) != 0)
        while filled:
            k = first + lowest_bit(filled)
            filled &= filled - 1
            if shared:
                atomic_add(row, k, sums[k])
            else:
                row[k] = sums[k]
            sums[k] = 0
