"""Ways to count one block of key pairs. `cells` turns a pair of keys into a cell of the table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.jit import helper
from segscore.backends.cpu.memory import at, count_bits, lowest_bit, prefetch
from segscore.backends.cpu.table import Table, add
from segscore.backends.cpu.vectors import bits, convert, load, store, total

BLOCK = 4096
# The scratch memory that one block needs.
BLOCK_SCRATCH = 4 * BLOCK
WAYS = 4
_SHORTEST_RUN = 6


class Keys(NamedTuple):
    """A block's keys on both sides, and the offset that each key adds to a cell's number."""

    truth: Any
    pred: Any
    rows: Any
    columns: Any


class Bins(NamedTuple):
    """One-byte counters for pairs of keys, at `truth * pitch + pred`, in `WAYS` copies `way` bytes apart.

    They stay in the cache where the table would not, and need no look-up per pixel.
    """

    counts: Any
    pitch: int
    way: int
    size: int


@helper
def _cell(keys: Keys, i: int) -> Any:
    return np.int64(keys.rows[keys.truth[i]] + keys.columns[keys.pred[i]])


@helper
def count_runs(keys: Keys, count: int, table: Table, scratch: int, truth_ahead: int, pred_ahead: int) -> bool:
    """Count by visiting only the pixels where a run ends. Declines, and returns False, if runs are short.

    A run from a to b adds b - a, so each end adds its position to the cell before it and takes it from
    the cell after it. Ends can then be visited in any order, and no branch depends on where they are.
    """
    if count <= 64:
        return False
    ends, starts = at(scratch, np.int64), at(scratch + BLOCK // 8 + 64, np.int64)
    pending = found = 0
    for index in range(0, count - 1, 64):
        prefetch(truth_ahead + index)
        prefetch(pred_ahead + index)
        i = min(index, count - 65)
        changes = load(keys.truth, i, 64) != load(keys.truth, i + 1, 64)
        mask = bits(changes | (load(keys.pred, i, 64) != load(keys.pred, i + 1, 64))) & -1 << index - i
        ends[pending], starts[pending] = mask, i + 1
        pending += mask != 0
        found += count_bits(mask)
        if found * _SHORTEST_RUN > index + 1024:
            return False
    while pending:
        masks, pending = pending, 0
        for k in range(masks):
            mask, start = ends[k], starts[k]
            position = start + lowest_bit(mask)
            add(table, _cell(keys, position - 1), position)
            table.cells[_cell(keys, position)] -= position
            mask &= mask - 1
            ends[pending], starts[pending] = mask, start
            pending += mask != 0
    add(table, _cell(keys, count - 1), count)
    return True


@helper
def count_binary(keys: Keys, count: int, table: Table, truth_ahead: int, pred_ahead: int) -> int:
    """Count whole vectors for as long as every key is 0 or 1. Returns how many pixels that was."""
    done = truths = preds = both = 0
    while done + 64 <= count:
        truth, pred = load(keys.truth, done, 64), load(keys.pred, done, 64)
        if bits((truth | pred) > 1):
            break
        prefetch(truth_ahead + done)
        prefetch(pred_ahead + done)
        t, p = bits(truth != 0), bits(pred != 0)
        truths, preds, both = truths + count_bits(t), preds + count_bits(p), both + count_bits(t & p)
        done += 64
    if done:
        for k, amount in enumerate((done - truths - preds + both, preds - both, truths - both, both)):
            add(table, np.int64(keys.rows[k >> 1] + keys.columns[k & 1]), amount)
    return done


@helper
def count_noise(
    keys: Keys,
    start: int,
    count: int,
    table: Table,
    bins: Bins,
    scratch: int,
    truth_ahead: int,
    pred_ahead: int,
) -> int:
    """Count whole vectors into the bins, carrying into the table. Returns the first pixel left over."""
    stop, places = count - (count - start) % 64, at(scratch, np.uint32)
    for i in range(start, stop, 64):
        prefetch(truth_ahead + i)
        prefetch(pred_ahead + i)
        truth, pred = convert(load(keys.truth, i, 64), np.uint32), convert(load(keys.pred, i, 64), np.uint32)
        store(places, i, truth * bins.pitch + pred)
    for i in range(start, stop, 2 * WAYS):
        for k in range(2 * WAYS):
            place = np.int64(places[i + k]) + k % WAYS * bins.way
            bins.counts[place] = after = np.uint8(bins.counts[place] + 1)
            if not after:
                add(table, _cell(keys, i + k), 256)
    return stop


@helper
def empty_bins(keys: Keys, table: Table, bins: Bins) -> None:
    for first in range(0, bins.size, 64):
        filled = 0
        for way in range(WAYS if bins.way else 1):
            filled |= bits(load(bins.counts, first + way * bins.way, 64) != 0)
        while filled:
            place, amount = first + lowest_bit(filled), 0
            filled &= filled - 1
            for way in range(WAYS if bins.way else 1):
                amount += bins.counts[place + way * bins.way]
                bins.counts[place + way * bins.way] = 0
            truth, pred = divmod(place, bins.pitch)
            add(table, np.int64(keys.rows[truth] + keys.columns[pred]), amount)


@helper
def count_each(keys: Keys, start: int, count: int, table: Table) -> None:
    for i in range(start, count):
        add(table, _cell(keys, i), 1)


@helper
def count_weighted(keys: Keys, weights: Any, count: int, table: Table, width: int) -> None:
    """Add up weights, a vector at a time inside a run. A bad one counts as a stray unless it is dropped."""
    for start in range(0, count, 16):
        if start + 16 <= count:
            vector = load(weights, start, 16)
            same = (load(keys.truth, start, 16) == keys.truth[start]) & (
                load(keys.pred, start, 16) == keys.pred[start]
            )
            if bits(same & (vector >= 0) & (vector - vector == 0)) == 0xFFFF:
                add(table, _cell(keys, start), total(vector))
                continue
        for i in range(start, min(start + 16, count)):
            weight = weights[i]
            if weight >= 0 and weight - weight == 0:
                add(table, _cell(keys, i), weight)
            elif keys.rows[keys.truth[i]] != (width - 2) * width:
                add(table, width * width - 1, 1)
