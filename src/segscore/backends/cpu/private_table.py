"""One thread's private counts, and moving them elsewhere.

A private table has a flag for each `SEGMENT` cells that says they were touched, so the cost of emptying it
follows what an update touched and not the square of the number of classes. Where the table is larger than
the input, even that is too much, and additions go to a *journal* that is replayed into the accumulator.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.job import Job
from segscore.simd.jit import helper
from segscore.simd.memory import at, atomic_add, lowest_bit, prefetch, shifted
from segscore.simd.vectors import bits, convert, load, splat, store

_SHIFT = 4
SEGMENT = 1 << _SHIFT
# From this many cells on, a table outgrows the cache (bench sweep, classes).
LARGE_TABLE = 1 << 18
_TOUCHED, _HAS_ERRORS = 1, 2


def table_bytes(cells: int, fractional: bool) -> int:
    """The size of a private table of `Lookup.cells` cells, which fill whole vectors of flags."""
    return cells // SEGMENT + cells * (16 if fractional else 8)


def journal_bytes(entries: int) -> int:
    """The size of a journal: its length, the amounts, and the cells.

    `entries` is a multiple of 64, so a vector may be read across the last one written.
    """
    return 64 + 12 * entries


class PrivateTable(NamedTuple):
    """One thread's counts, as pointers into its memory."""

    flags: Any  # uint8 (size / SEGMENT,): `_TOUCHED` and `_HAS_ERRORS` for each segment.
    cells: Any  # int64 or float64 (size,): the flat table.
    errors: Any  # float64 (size,): what rounding took from each cell. Only float tables have it.
    size: int  # The number of cells.
    journaled: bool  # Whether additions go to the journal, and not to `cells`.
    written: Any  # int64 (1,): the length of the journal.
    entry_cells: Any  # int32 (entries,): the cell of each addition in the journal.
    entry_amounts: Any  # int64 or float64 (entries,): its amount.


@helper
def table_at(job: Job, address: int, scratch: int, dtype: Any, journaled: bool) -> PrivateTable:
    """The private table at an address in zeroed memory, with the journal in this scratch memory."""
    first_cell, journal = address + job.cells // SEGMENT, scratch + job.journal
    flags, cells, errors = at(address, np.uint8), at(first_cell, dtype), at(first_cell + 8 * job.cells, dtype)
    written, entry_amounts = at(journal, np.int64), at(journal + 64, dtype)
    entry_cells = at(journal + 64 + 8 * job.entries, np.int32)
    return PrivateTable(flags, cells, errors, job.cells, journaled, written, entry_cells, entry_amounts)


@helper
def layer_of(job: Job, table: PrivateTable, layer: int) -> PrivateTable:
    """One layer of a table that has no journal, as a table of its own. A layer is whole segments."""
    first = layer * job.layer_cells
    cells, errors = shifted(table.cells, first), shifted(table.errors, first)
    flags, journal = shifted(table.flags, first >> _SHIFT), table[-3:]
    return PrivateTable(flags, cells, errors, table.size, table.journaled, journal[0], journal[1], journal[2])


@helper
def add(table: PrivateTable, cell: Any, amount: Any) -> None:
    """`table[cell] += amount`."""
    add_reserved(table, reserve(table, 1), cell, amount)


@helper
def reserve(table: PrivateTable, additions: int) -> int:
    """Take so many journal entries, and return the first. A loop then need not wait for each."""
    if not table.journaled:
        return 0
    table.written[0] += additions
    return int(table.written[0] - additions)


@helper
def add_reserved(table: PrivateTable, entry: int, cell: Any, amount: Any) -> None:
    """`add`, with a journal entry that `reserve` gave."""
    if table.journaled:
        table.entry_cells[entry], table.entry_amounts[entry] = cell, amount
        return
    if isinstance(table.cells[0], np.float64):
        table.flags[cell >> _SHIFT] |= _TOUCHED
    else:
        table.flags[cell >> _SHIFT] = _TOUCHED
    _accumulate(table, table.cells, cell, amount)


@helper
def add_whole(table: PrivateTable, first: int, amounts: Any) -> None:
    """`table[first : first + 64] += amounts`, for a table of integers that has no journal."""
    store(table.cells, first, load(table.cells, first, 64) + convert(amounts, np.int64))
    store(table.flags, first >> _SHIFT, splat(_TOUCHED, np.uint8, 4))  # 64 cells lie in 4 or 5 segments.
    table.flags[(first + 63) >> _SHIFT] = _TOUCHED


@helper
def _accumulate(table: PrivateTable, cells: Any, cell: Any, amount: Any) -> bool:
    """`cells[cell] += amount`, keeping what a float sum loses. Returns whether a loss was recorded.

    A plain sum of a million equal weights is off by 1e-11. In a large table, keeping the loss costs a cache
    miss, and is left out for amounts that can together lose only 1e-13 of the sum.
    """
    before = cells[cell]
    cells[cell] = after = before + amount
    if isinstance(before, np.float64) and (table.size < LARGE_TABLE or before > 1024 * amount):
        table.errors[cell] += amount - (after - before)
        table.flags[cell >> _SHIFT] |= _HAS_ERRORS
        return True
    return False


@helper
def _take(table: PrivateTable, segment: int) -> Any:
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
def _entries_within(table: PrivateTable, first: int, low: int, high: int) -> int:
    """Bit k is set if journal entry `first + k` exists and its cell is in the range."""
    left = table.written[0] - first
    if left <= 0:
        return 0
    cells = load(table.entry_cells, first, 64)
    return int(bits((cells >= low) & (cells < high)) & (-1 if left >= 64 else (1 << left) - 1))


@helper
def flush(table: PrivateTable, target: Any, low: int, high: int) -> None:
    """Move the counts of a range of cells into a flat array of the table's size.

        for cell in range(low, high):
            target[cell] += table[cell]
            table[cell] = 0

    The range holds whole vectors of flags, which is 1024 cells. Threads may flush different ranges at once.
    """
    flagged = not table.journaled
    following = _entries_within(table, 0, low, high)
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
def has_strays(job: Job, table: PrivateTable) -> bool:
    """Whether a scored pixel held a stray: `layer[stray, :].any() or layer[:classes, stray].any()`."""
    width, stray = job.width, job.classes + 1
    ignored_row, stray_row = job.classes * width, stray * width
    found = False
    if table.journaled:
        entries = table.written[0]
        for first in range(0, entries, 16):
            cells = load(table.entry_cells, first, 16)
            next_row = convert((convert(cells, np.float64) + 1.5) * (1 / width), np.int32)
            in_last_column = next_row * width == cells + 1
            suspects = bits((cells < ignored_row) & in_last_column | (cells >= stray_row))
            while suspects:
                entry = first + lowest_bit(suspects)
                found |= entry < entries and table.entry_amounts[entry] != 0
                suspects &= suspects - 1
        return found
    for first in range(0, job.layers * job.layer_cells, job.layer_cells):
        for k in range(2 if job.stray_bin else width):
            in_row = first + (4 * job.stray_bin if job.stray_bin else stray_row) + k
            for cell in (
                in_row,
                in_row if job.stray_bin else first + min(k, job.classes - 1) * width + stray,
            ):
                if table.flags[cell >> _SHIFT]:
                    found |= table.cells[cell] != 0
    return found


@helper
def _add_to_row(job: Job, sums: Any, cell: Any, amount: Any) -> None:
    """Add one cell's amount to a sample's row."""
    classes, groups, member = job.classes, job.groups, at(job.membership, np.uint8)
    if job.channels:
        channel, is_true, is_predicted, is_scored = cell >> 4, cell & 12 == 4, cell & 3 == 1, cell & 12 < 8
        for k, holds in enumerate((is_true & is_predicted, is_true, is_scored & is_predicted, is_scored)):
            sums[k * job.channels + channel] += amount * holds
        return
    truth = int((cell + 0.5) * (1 / job.width))  # Exact for any table, and faster than dividing.
    pred = cell - truth * job.width
    if truth < classes:
        sums[truth] += amount * (truth == pred)
        sums[classes + truth] += amount
        if pred < classes:
            sums[2 * classes + pred] += amount
        for k in range(groups):
            sums[3 * classes + k] += amount * (member[truth * groups + k] & member[pred * groups + k])


@helper
def close_sample(
    job: Job, table: PrivateTable, result: PrivateTable, first_entry: int, sums: Any, row: Any
) -> None:
    """Add what a thread counted of one sample to that sample's row (sample_width,), and move it to `result`.

        matrix = table[:classes, :classes]
        group_hits = [matrix[members][:, members].sum() for members in groups]
        row += [*matrix.diagonal(), *table[:classes].sum(1), *matrix.sum(0), *group_hits]
        result += table
        table[:] = 0

    With a journal the two tables are one, and the sample begins at `first_entry`. The row is made in `sums`.
    """
    length = job.sample_width
    for entry in range(first_entry, table.written[0]):
        _add_to_row(job, sums, table.entry_cells[entry], table.entry_amounts[entry])
    for group in range(0, 0 if table.journaled else table.size // SEGMENT, 64):
        touched = bits(load(table.flags, group, 64) != 0)
        while touched:
            segment = group + lowest_bit(touched)
            touched &= touched - 1
            counts = _take(table, segment)
            store(sums, length, counts)  # Into the spare segment, where its lanes can be indexed.
            filled = bits(counts != 0)
            while filled:
                lane = lowest_bit(filled)
                filled &= filled - 1
                add(result, segment * SEGMENT + lane, sums[length + lane])
                _add_to_row(job, sums, segment * SEGMENT + lane, sums[length + lane])
    store(sums, length, splat(0, np.int64, SEGMENT))
    for first in range(0, length, SEGMENT):  # Only what is not zero, since fresh pages are dear.
        filled = bits(load(sums, first, SEGMENT) != 0)
        while filled:
            k = first + lowest_bit(filled)
            filled &= filled - 1
            if job.spans * job.span_pieces > 1:  # Other threads may have pieces of this sample.
                atomic_add(row, k, sums[k])
            else:
                row[k] = sums[k]
            sums[k] = 0
