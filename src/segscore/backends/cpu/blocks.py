"""The ways to count one block of pixels, from their keys. Each suits one kind of data, and all equal:

    for i in range(count):
        table[row_of[truth[i]] + column_of[pred[i]]] += 1

The counter tries `count_binary` for two classes, then `count_runs` and `count_noise`, and gives the rest to
`count_each`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.job import Job
from segscore.backends.cpu.private_table import PrivateTable, add, add_reserved, add_whole, reserve
from segscore.backends.errors.overflow import LARGE_WEIGHT
from segscore.simd.jit import helper
from segscore.simd.memory import at, count_bits, lowest_bit, prefetch, rarely, variable
from segscore.simd.vectors import bits, convert, lane_numbers, list_bits, load, splat, store, total

# Longer blocks ask for memory in bursts that stall; shorter ones mispredict more (bench labels, scenes).
BLOCK = 2048
_AHEAD = 6144  # How many keys ahead to fetch.
BLOCK_SCRATCH = 4 * BLOCK  # The bytes of scratch memory that one block needs.
WAYS = 4  # The copies of the bins with few classes, so that neighbours do not wait for the same bin.
_SHORTEST_RUN = 6  # Where runs and bins take equally long (bench sweep, run lengths).


def bin_dtype(key_dtype: str) -> str:
    """The dtype of a bin. With hundreds of classes, only bins of one byte stay in the cache."""
    return "uint32" if key_dtype == "uint8" else "uint8"


class Keys(NamedTuple):
    """A block's keys on both sides, and the offset that each key adds to a cell's number."""

    truth: Any  # uint8 or uint16 (count,): the truth's keys.
    pred: Any  # The same for the prediction.
    row_of: Any  # int32 (truth keys,): the first cell of each key's row.
    column_of: Any  # int32 (pred keys,): each key's column.


class Bins(NamedTuple):
    """Narrow counters for pairs of keys, at `truth * pitch + pred`.

    They stay in the cache where the table would not, and need no look-up per pixel.
    """

    counts: Any  # The bins, of `bin_dtype`.
    pitch: int  # The bins from one key of the truth to the next.
    way: int  # The bins from one of the `WAYS` copies to the next; 0 if there is one copy.
    size: int  # The bins in one copy.
    carries: bool  # Whether a bin that wraps around carries into the table. Others are flushed in time.


@helper
def cell_of(keys: Keys, i: Any) -> Any:
    """The cell of pixel i in the flat table."""
    return np.int64(keys.row_of[keys.truth[i]] + keys.column_of[keys.pred[i]])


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
def count_runs(keys: Keys, count: int, table: PrivateTable, scratch: int) -> bool:
    """Count by visiting only the pixels where a run ends. Declines, and returns False, if runs are short.

        previous = -1
        for i in range(count):
            if i == count - 1 or (truth[i], pred[i]) != (truth[i + 1], pred[i + 1]):
                table[cell(i)] += i - previous
                previous = i

    One loop marks the ends, one lists them and one adds, so that almost no branch depends on where they are.
    """
    if count <= 64 or min(count_bits(_changes(keys, 0)), count_bits(_changes(keys, count - 65))) > 20:
        return False
    masks, starts = at(scratch, np.int64), at(scratch + BLOCK // 8, np.int64)
    ends = at(scratch + BLOCK // 4, np.int32)
    last = (count - 2) // 64 * 64
    busy, found = 0, variable(0)
    for i in range(0, last, 64):
        _fetch_ahead(keys, i)
        masks[busy] = mask = _changes(keys, i)
        starts[busy] = i
        busy += mask != 0
    _fetch_ahead(keys, last)
    seen = last - (count - 65)  # The last vector steps back over this many pixels.
    masks[busy], starts[busy] = _changes(keys, count - 65) >> seen << seen, count - 65
    for k in range(busy + 1):
        if (found + count_bits(masks[k])) * _SHORTEST_RUN > starts[k] + 1024:
            return False
        found = list_bits(masks[k], starts[k], ends, found)
    ends[found] = count - 1
    previous = -1
    for k in range(found + 1):
        end = int(ends[k])
        add(table, cell_of(keys, end), end - previous)
        previous = end
    return True


@helper
def count_binary(keys: Keys, count: int, table: PrivateTable) -> int:
    """Count whole vectors for as long as every key is 0 or 1. Returns how many pixels that was.

        truths, preds, both = sum(truth[:done]), sum(pred[:done]), sum(truth[:done] & pred[:done])

    These three sums and `done` give the four cells.
    """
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
            add(table, np.int64(keys.row_of[k >> 1] + keys.column_of[k & 1]), amount)
    return done


@helper
def count_noise(keys: Keys, count: int, table: PrivateTable, bins: Bins, scratch: int) -> int:
    """Count whole vectors into the bins. Returns the first pixel left over.

        for i in range(stop):
            bins[i % WAYS * way + truth[i] * pitch + pred[i]] += 1

    One loop works out the places in vectors, and one increments.
    """
    stop = count - count % 64
    places = at(scratch, np.uint32)
    for i in range(0, stop, 64):
        truth, pred = convert(load(keys.truth, i, 64), np.uint32), convert(load(keys.pred, i, 64), np.uint32)
        store(places, i, truth * bins.pitch + pred + (lane_numbers(np.uint32, 64) & (WAYS - 1)) * bins.way)
    for i in range(0, stop, 16):
        _fetch_ahead(keys, i)
        for k in range(16):
            place = np.int64(places[i + k])
            bins.counts[place] += 1
            if bins.carries and rarely(bins.counts[place] == 0):
                add(table, cell_of(keys, i + k), 256)
    return stop


@helper
def flush_bins(keys: Keys, table: PrivateTable, bins: Bins) -> None:
    """Move the bins' counts into the table.

        for truth, pred in all pairs of keys:
            table[row_of[truth] + column_of[pred]] += bins[:, truth, pred].sum()
        bins[:] = 0

    Vectors skip the empty ones, and move at once those whose cells lie side by side.
    """
    for first in range(0, bins.size, 64):
        filled = 0
        for way in range(WAYS if bins.way else 1):
            filled |= bits(load(bins.counts, first + way * bins.way, 64) != 0)
        if bins.carries and not bins.way and count_bits(filled) > 8:
            truth, pred = divmod(first, bins.pitch)
            if pred + 64 <= bins.pitch:
                shifts = load(keys.column_of, pred, 64) - lane_numbers(np.int32, 64)
                if not bits(shifts != keys.column_of[pred]):
                    add_whole(table, keys.row_of[truth] + keys.column_of[pred], load(bins.counts, first, 64))
                    store(bins.counts, first, splat(0, np.uint8, 64))
                    continue
        while filled:
            place, amount = first + lowest_bit(filled), 0
            filled &= filled - 1
            for way in range(WAYS if bins.way else 1):
                amount += bins.counts[place + way * bins.way]
                bins.counts[place + way * bins.way] = 0
            truth, pred = divmod(place, bins.pitch)
            add(table, np.int64(keys.row_of[truth] + keys.column_of[pred]), amount)


@helper
def count_each(keys: Keys, start: int, count: int, table: PrivateTable) -> None:
    """Count the pixels from `start` on, one by one."""
    entry = reserve(table, count - start)
    for i in range(start, count):
        add_reserved(table, entry + i - start, cell_of(keys, i), 1)


@helper
def count_weighted(keys: Keys, weights: Any, count: int, table: PrivateTable, job: Job) -> int:
    """Add up weights, a vector at a time inside a run.

        for i in range(count):
            if 0 <= weights[i] < inf:
                table[cell(i)] += weights[i]
            elif the truth of pixel i is not ignored:
                table[stray, stray] += 1

    Returns the sum of the whole weights of scored pixels in units of `LARGE_WEIGHT`, each rounded down.
    """
    is_whole = not isinstance(weights[0], np.float64)
    ignored_row, stray_cell = job.classes * job.width, job.width * job.width - 1
    large = 0
    for start in range(0, count, 16):
        if start + 16 <= count:
            vector = load(weights, start, 16)
            ordinary = bits(vector < LARGE_WEIGHT) if is_whole else bits(vector - vector == 0)
            if bits(vector >= 0) & ordinary == 0xFFFF:
                same_truth = load(keys.truth, start, 16) == keys.truth[start]
                if bits(same_truth & (load(keys.pred, start, 16) == keys.pred[start])) == 0xFFFF:
                    add(table, cell_of(keys, start), total(vector))
                else:
                    entry = reserve(table, 16)
                    for k in range(16):
                        add_reserved(table, entry + k, cell_of(keys, start + k), weights[start + k])
                continue
        for i in range(start, min(start + 16, count)):
            weight, scored = weights[i], keys.row_of[keys.truth[i]] != ignored_row
            if weight >= 0 and weight - weight == 0:
                add(table, cell_of(keys, i), weight)
                if is_whole and scored:
                    large += int(weight) // LARGE_WEIGHT
            elif scored:
                add(table, stray_cell, 1)
    return large
