"""The one counter. Each thread takes pieces of the job, reads tiles from the sources and fills a table."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.blocks import (
    BLOCK,
    Bins,
    Keys,
    bin_dtype,
    count_binary,
    count_each,
    count_noise,
    count_runs,
    count_weighted,
    empty_bins,
)
from segscore.backends.cpu.private_table import Samples, close_sample, has_strays, pour, table_at
from segscore.backends.cpu.sources.elements import step_back, storage
from segscore.backends.errors.overflow import LARGE_WEIGHT
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, atomic_add, read, unpack
from segscore.simd.vectors import load, store, where


class Job(NamedTuple):
    """One plan, as the counter reads it. Each sample, or the whole input, is cut into `parts` pieces."""

    # Addresses of sources' specs and of look-up tables. `weights` is 0, a mask's or real weights'.
    truth: int
    pred: int
    weights: int
    rows: int
    columns: int
    membership: int
    # Sizes.
    width: int
    cells: int
    groups: int
    samples: int
    sample_pixels: int
    parts: int
    piece: int
    tile: int
    dropped_key: int
    bin_pitch: int
    bin_way: int
    bin_size: int
    # Offsets into the memory that a thread keeps zeroed. The table to hand in is at 0.
    table: int
    bins: int
    sums: int
    # Offsets into its scratch memory, and the room in the journal.
    block_scratch: int
    journal: int
    entries: int


@helper
def _drop_masked(keys: Any, mask: Any, count: int, dropped_key: int) -> None:
    """With a mask, the truth's keys are always in scratch memory."""
    for index in range(0, count, 64):
        i = step_back(index, count, 64)
        store(keys, i, where(load(mask, i, 64) != 0, load(keys, i, 64), dropped_key))


@cache
def counter(
    key_dtype: str, weight_dtype: str | None, row_dtype: str | None, journaled: bool
) -> Callable[..., int]:
    """The kernel for one thread. It returns -1 if it met a stray, and otherwise the sum of large weights."""
    key, size, weighted = storage(key_dtype), ITEMSIZE[key_dtype], weight_dtype is not None
    amount, has_bins = storage(weight_dtype or "int64"), not (weighted or journaled)
    per_sample, row_type, row_size = (
        row_dtype is not None,
        storage(row_dtype or "int64"),
        ITEMSIZE[row_dtype or "int64"],
    )
    bin_type, carries = storage(bin_dtype(key_dtype)), bin_dtype(key_dtype) == "uint8"

    def count(
        spec: int, truth: int, pred: int, weights: int, rows: int, cursor: int, zeroed: int, scratch: int
    ) -> int:
        job = unpack(spec, Job)
        table = table_at(zeroed + job.table, job.cells, amount, journaled, scratch + job.journal, job.entries)
        result = table_at(zeroed, job.cells, amount, journaled, scratch + job.journal, job.entries)
        bins = Bins(at(zeroed + job.bins, bin_type), job.bin_pitch, job.bin_way, job.bin_size, carries)
        samples = Samples(job.width, job.groups, at(job.membership, np.uint8), at(zeroed + job.sums, amount))
        row_of, column_of, work = (
            at(job.rows, np.int32),
            at(job.columns, np.int32),
            scratch + job.block_scratch,
        )
        item, current, binned, first_entry, table.written[0] = -1, -1, 0, 0, 0
        large = 0
        while current < job.samples:
            item = atomic_add(at(cursor, np.int64), 0, 1) if cursor else item + 1
            sample, part = divmod(item, job.parts)
            if has_bins and binned and (sample != current or binned >= 2**31):
                empty_bins(Keys(at(0, key), at(0, key), row_of, column_of), table, bins)
                binned = 0
            if per_sample and sample != current and current >= 0:
                row = at(rows + row_size * current * (3 * (job.width - 2) + job.groups), row_type)
                close_sample(table, result, first_entry, samples, row, job.parts > 1)
                first_entry = table.written[0]
            current = sample
            first = sample * job.sample_pixels + part * job.piece
            stop = min(first + job.piece, min(sample + 1, job.samples) * job.sample_pixels)
            for start in range(first, stop, job.tile):
                left = min(job.tile, stop - start)
                t, p = (
                    read(job.truth, truth, start, left, scratch),
                    read(job.pred, pred, start, left, scratch),
                )
                w = read(job.weights, weights, start, left, scratch) if job.weights else 0
                if weighted:
                    keys = Keys(at(t, key), at(p, key), row_of, column_of)
                    large = min(large + count_weighted(keys, at(w, amount), left, table, job.width), 2**62)
                    continue
                if w:
                    _drop_masked(at(t, key), at(w, np.uint8), left, job.dropped_key)
                while left:
                    n = min(BLOCK - t % 64 // size, left)  # So that the next block begins on a cache line.
                    keys = Keys(at(t, key), at(p, key), row_of, column_of)
                    t, p, left = t + n * size, p + n * size, left - n
                    if not count_runs(keys, n, table, work):
                        done = count_binary(keys, n, table)
                        if has_bins and job.bin_size and n - done >= 64:
                            done, binned = count_noise(keys, done, n, table, bins, work), binned + n
                        count_each(keys, done, n, table)
        return -1 if has_strays(result, job.width) else large

    return entry(count, key_dtype, weight_dtype, row_dtype, journaled, LARGE_WEIGHT)


@cache
def pourer(fractional: bool) -> Callable[..., int]:
    """The kernel that moves a thread's counts into the accumulator's table."""
    amount = np.float64 if fractional else np.int64

    def hand_in(spec: int, zeroed: int, scratch: int, target: int) -> int:
        job = unpack(spec, Job)
        table = table_at(zeroed, job.cells, amount, job.entries > 0, scratch + job.journal, job.entries)
        pour(table, at(target, amount), 0, job.cells)
        return 0

    return entry(hand_in, fractional)


@cache
def shared_pourer(fractional: bool) -> Callable[..., int]:
    """`pourer` for the counts of all threads, which any number of threads may call at once.

    Each takes ranges of cells while some are left, and returns only when all are done. `state` holds the
    ranges taken and the ranges done, and then each thread's zeroed and scratch addresses.
    """
    amount = np.float64 if fractional else np.int64

    def hand_in_together(spec: int, state: int, threads: int, target: int) -> int:
        words, cells = at(state, np.int64), at(target, amount)
        for _ in range(threads):
            part = atomic_add(words, 0, 1)
            if part >= threads:
                break
            job = unpack(spec, Job)  # Not sooner: a worker that comes late may find it freed.
            units = job.cells // 1024
            low, high = units * part // threads * 1024, units * (part + 1) // threads * 1024
            for thread in range(threads):
                zeroed, journal = words[2 + 2 * thread], words[3 + 2 * thread] + job.journal
                table = table_at(zeroed, job.cells, amount, job.entries > 0, journal, job.entries)
                pour(table, cells, low, high)
            atomic_add(words, 1, 1)
        done = 0
        while done < threads:  # A wait on a lock could be interrupted.
            done = atomic_add(words, 1, 0)
        return 0

    return entry(hand_in_together, fractional)
