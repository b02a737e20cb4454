"""Ways to count one block of key pairs. `cells` turns a pair of keys into a cell of the table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.private_table import Table, add, add_as, reserve
from segscore.backends.errors.overflow import LARGE_WEIGHT
from segscore.simd.jit import helper
from segscore.simd.memory import at, count_bits, lowest_bit, prefetch, rarely
from segscore.simd.vectors import bits, convert, lane_numbers, load, store, total

# Longer blocks ask for memory in bursts that stall; shorter ones mispredict more (bench labels, scenes).
BLOCK = 2048
_AHEAD = 6144
# The scratch memory that one block needs.
BLOCK_SCRATCH = 4 * BLOCK
WAYS = 4
# Where runs and bins take equally long (bench sweep, run lengths).
_SHORTEST_RUN = 6


def bin_dtype(key_dtype: str) -> str:
    """With hundreds of classes, only bins of one byte stay in the cache."""
    return "uint32" if key_dtype == "uint8" else "uint8"


class Keys(NamedTuple):
    """A block's keys on both sides, and the offset that each key adds to a cell's number."""

    truth: Any
    pred: Any
    rows: Any
    columns: Any


class Bins(NamedTuple):
    """Narrow counters for pairs of keys, at `truth * pitch + pred`, in `WAYS` copies that lie `way` apart.

    They stay in the cache where the table would not, and need no look-up per pixel. One-byte bins
    carry into the table when they wrap around; the others must be emptied before they can.
    """

    counts: Any
    pitch: int
    way: int
    size: int
    carries: bool


@helper
def _cell(keys: Keys, i: Any) -> Any:
    return np.int64(keys.rows[keys.truth[i]] + keys.columns[keys.pred[i]])


@helper
def _fetch_ahead(keys: Keys, i: int) -> None:
    prefetch(keys.truth, i + _AHEAD)
    prefetch(keys.pred, i + _AHEAD)


@helper
def _changes(keys: Keys, i: int) -> Any:
    """Bit k is set where pixel i + k differs from the next one."""
    truth = load(keys.truth, i, 64) != load(keys.truth, i + 1, 64)
    return bits(truth | (load(keys.pred, i, 64) != load(keys.pred, i + 1, 64)))


@helper
def count_runs(keys: Keys, count: int, table: Table, scratch: int) -> bool:
    """Count by visiting only the pixels where a run ends. Declines, and returns False, if runs are short.

    The three loops are apart so that almost no branch depends on where the ends are.
    """
    if count <= 64 or min(count_bits(_changes(keys, 0)), count_bits(_changes(keys, count - 65))) > 20:
        return False
    masks, starts = at(scratch, np.int64), at(scratch + BLOCK // 8, np.int64)
    ends, last = at(scratch + BLOCK // 4, np.int32), (count - 2) // 64 * 64
    busy = found = 0
    for i in range(0, last, 64):
        _fetch_ahead(keys, i)
        masks[busy] = mask = _changes(keys, i)
        starts[busy] = i
        busy += mask != 0
    _fetch_ahead(keys, last)
    masks[busy], starts[busy] = _changes(keys, count - 65) & -1 << last - (count - 65), count - 65
    for k in range(busy + 1):
        mask, start, slot = masks[k], starts[k], found
        found += count_bits(mask)
        if found * _SHORTEST_RUN > start + 1024:
            return False
        while True:
            for extra in range(4):
                ends[slot + extra] = start + lowest_bit(mask)
                mask &= mask - 1
            slot += 4
            if not mask:
                break
    ends[found], previous = count - 1, -1
    for k in range(found + 1):
        end = int(ends[k])
        add(table, _cell(keys, end), end - previous)
        previous = end
    return True


@helper
def count_binary(keys: Keys, count: int, table: Table) -> int:
    """Count whole vectors for as long as every key is 0 or 1. Returns how many pixels that was."""
    done = truths = preds = both = 0
    while done + 64 <= count:
        truth, pred = load(keys.truth, done, 64), load(keys.pred, done, 64)
        if bits((truth | pred) > 1):
            break
        _fetch_ahead(keys, done)
        t, p = bits(truth != 0), bits(pred != 0)
        truths, preds, both = truths + count_bits(t), preds + count_bits(p), both + count_bits(t & p)
        done += 64
    if done:
        for k, amount in enumerate((done - truths - preds + both, preds - both, truths - both, both)):
            add(table, np.int64(keys.rows[k >> 1] + keys.columns[k & 1]), amount)
    return done


@helper
def count_noise(keys: Keys, start: int, count: int, table: Table, bins: Bins, scratch: int) -> int:
    """Count whole vectors into the bins. Returns the first pixel left over."""
    stop, places = count - (count - start) % 64, at(scratch, np.uint32)
    for i in range(start, stop, 64):
        truth, pred = convert(load(keys.truth, i, 64), np.uint32), convert(load(keys.pred, i, 64), np.uint32)
        store(places, i, truth * bins.pitch + pred + (lane_numbers(np.uint32, 64) & WAYS - 1) * bins.way)
    for i in range(start, stop, 16):
        _fetch_ahead(keys, i)
        for k in range(16):
            place = np.int64(places[i + k])
            bins.counts[place] += 1
            if bins.carries and rarely(bins.counts[place] == 0):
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
    entry = reserve(table, count - start)
    for i in range(start, count):
        add_as(table, entry + i - start, _cell(keys, i), 1)


@helper
def count_weighted(keys: Keys, weights: Any, count: int, table: Table, width: int) -> int:
    """Add up weights, a vector at a time inside a run. A bad one counts as a stray unless it is dropped.

    Returns the sum of the whole weights of scored pixels in units of `LARGE_WEIGHT`, each rounded down.
    """
    large, is_whole = 0, not isinstance(weights[0], np.float64)
    for start in range(0, count, 16):
        if start + 16 <= count:
            vector = load(weights, start, 16)
            ordinary = bits(vector < LARGE_WEIGHT) if is_whole else bits(vector - vector == 0)
            if bits(vector >= 0) & ordinary == 0xFFFF:
                same_truth = load(keys.truth, start, 16) == keys.truth[start]
                if bits(same_truth & (load(keys.pred, start, 16) == keys.pred[start])) == 0xFFFF:
                    add(table, _cell(keys, start), total(vector))
                else:
                    entry = reserve(table, 16)
                    for k in range(16):
                        add_as(table, entry + k, _cell(keys, start + k), weights[start + k])
                continue
        for i in range(start, min(start + 16, count)):
            weight, scored = weights[i], keys.rows[keys.truth[i]] != (width - 2) * width
            if weight >= 0 and weight - weight == 0:
                add(table, _cell(keys, i), weight)
                if is_whole and scored:
                    large += int(weight) // LARGE_WEIGHT
            elif scored:
                add(table, width * width - 1, 1)
    return large
