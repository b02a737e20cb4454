"""Counting labels wider than a byte run by run, so that only the last value of each run becomes a key.

That takes half the arithmetic of turning every value into a key, which without AVX-512 is slower than memory
(bench labels, wide dtypes).
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.blocks import Keys, cell_of
from segscore.backends.cpu.job import Job
from segscore.backends.cpu.private_table import PrivateTable, add
from segscore.backends.cpu.sources.elements import storage
from segscore.simd.jit import callback, helper
from segscore.simd.memory import at, prefetch, read, unpack, variable
from segscore.simd.vectors import bits, list_bits, load

# One call of the finder lists at most so many runs, for which every tile has room.
MOST_RUNS = 512
_SHORTEST_RUN = 12  # Shorter runs are counted sooner by their keys.
_AHEAD = 4096  # How many bytes ahead to fetch.


class Finder(NamedTuple):
    """The spec of `finder`. The last three are offsets in scratch memory, of room for `MOST_RUNS` int64."""

    function: int  # The address of the kernel.
    truth_size: int  # The bytes of a true label.
    pred_size: int  # Those of a predicted one.
    truth: int  # Each run's true label, as it is stored.
    pred: int  # Its predicted one.
    ends: int  # Its last pixel, as int32.


@cache
def finder(truth_size: int, pred_size: int) -> Any:
    """The kernel that lists the runs among the first of more than 64 pixels, and returns their number.

        for i in range(stop):
            if i == stop - 1 or (truth[i], pred[i]) != (truth[i + 1], pred[i + 1]):
                true_labels.append(truth[i]), pred_labels.append(pred[i]), ends.append(i)

    It compares bits, and chooses `stop` itself. It is called as a source is, but with both addresses.
    """
    first_word, second_word = storage(f"int{8 * truth_size}"), storage(f"int{8 * pred_size}")
    wide = max(truth_size, pred_size)
    ahead, lanes = _AHEAD // wide, 128 // wide

    def find_runs(spec: int, truth_at: int, pred_at: int, count: int, scratch: int) -> int:
        s, truth, pred = unpack(spec, Finder), at(truth_at, first_word), at(pred_at, second_word)
        ends, found, stop = at(scratch + s.ends, np.int32), variable(0), 0
        # The first step ends on a cache line, since loads across two of them cost a sixth of the speed.
        step = 64 - (truth_at if truth_size == wide else pred_at) % 64 // wide
        while stop < count - 64 and found < MOST_RUNS - 64:
            marks = 0
            for lane in range(0, 64, lanes):
                i = stop + lane
                for line in range(0, lanes, 64 // truth_size):
                    prefetch(truth, i + line + ahead)
                for line in range(0, lanes, 64 // pred_size):
                    prefetch(pred, i + line + ahead)
                differs = load(truth, i, lanes) != load(truth, i + 1, lanes)
                marks |= bits(differs | (load(pred, i, lanes) != load(pred, i + 1, lanes))) << lane
            found = list_bits(marks & (2 << step - 1) - 1, stop, ends, found)
            stop, step = stop + step, 64
        ends[found] = stop - 1  # If a run ends there anyway, this one is empty.
        for k in range(found + 1):
            at(scratch + s.truth, first_word)[k] = truth[ends[k]]
            at(scratch + s.pred, second_word)[k] = pred[ends[k]]
        return int(found + 1)

    return callback(find_runs, truth_size, pred_size)


@helper
def count_wide_runs(
    job: Job, truth: int, pred: int, start: int, stop: int, table: PrivateTable, scratch: int, key: Any
) -> int:
    """Count pixels from `start` on, for as long as runs are long. Returns the first that is left.

    The sources make keys of the runs' labels as if those were the inputs, which therefore must be dense.
    """
    s = unpack(job.finder, Finder)
    ends, is_worth_it = at(scratch + s.ends, np.int32), True
    while is_worth_it and stop - start > 64:
        runs = read(
            job.finder, truth + start * s.truth_size, pred + start * s.pred_size, stop - start, scratch
        )
        keys = Keys(
            at(read(job.truth, scratch + s.truth, 0, runs, scratch), key),
            at(read(job.pred, scratch + s.pred, 0, runs, scratch), key),
            at(job.row_offsets, np.int32),
            at(job.column_offsets, np.int32),
        )
        pixels = 0
        for k in range(runs):
            if ends[k] >= pixels:
                add(table, cell_of(keys, k), ends[k] + 1 - pixels)
                pixels = ends[k] + 1
        start, is_worth_it = start + pixels, pixels >= _SHORTEST_RUN * runs
    return start
