"""The one counter. Each thread takes pieces of the job, reads tiles from the sources and fills a table."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from segscore.backends.arrays import ITEMSIZE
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
from segscore.backends.cpu.elements import step_back, storage
from segscore.backends.cpu.jit import entry
from segscore.backends.cpu.memory import at, atomic_add, read, unpack
from segscore.backends.cpu.table import close_sample, has_strays, pour, table_at
from segscore.backends.cpu.vectors import load, store, where


class Job(NamedTuple):
    """One plan, as the counter reads it. Each sample, or the whole input, is cut into `parts` pieces."""

    # Addresses of sources' specs (0 for none) and of look-up tables.
    truth: int
    pred: int
    mask: int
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
    # An offset into its scratch memory.
    block_scratch: int


@cache
def counter(key_dtype: str, weight_dtype: str | None, per_sample: bool) -> Callable[..., int]:
    """The kernel for one thread. It returns 1 if it met a stray value, and 0 otherwise."""
    key, size, weighted = storage(key_dtype), ITEMSIZE[key_dtype], weight_dtype is not None
    amount = storage(weight_dtype or "int64")
    bin_type, carries = storage(bin_dtype(key_dtype)), bin_dtype(key_dtype) == "uint8"

    def count(
        spec: int,
        truth: int,
        pred: int,
        weights: int,
        sample_rows: int,
        cursor: int,
        zeroed: int,
        scratch: int,
    ) -> int:
        job = unpack(spec, Job)
        table, result = table_at(zeroed + job.table, job.cells, amount), table_at(zeroed, job.cells, amount)
        bins = Bins(at(zeroed + job.bins, bin_type), job.bin_pitch, job.bin_way, job.bin_size, carries)
        keys = Keys(at(0, key), at(0, key), at(job.rows, np.int32), at(job.columns, np.int32))
        work, item, current, binned = scratch + job.block_scratch, -1, -1, 0
        while current < job.samples:
            item = atomic_add(at(cursor, np.int64), 0, 1) if cursor else item + 1
            sample, part = divmod(item, job.parts)
            if not weighted and binned and (sample != current or binned >= 2**31):
                empty_bins(keys, table, bins)
                binned = 0
            if per_sample and sample != current and current >= 0:
                row = at(sample_rows + 8 * current * (3 * (job.width - 2) + job.groups), amount)
                membership, sums = at(job.membership, np.uint8), at(zeroed + job.sums, amount)
                close_sample(table, result, job.width, membership, job.groups, sums, row)
            current = sample
            first = sample * job.sample_pixels + part * job.piece
            stop = min(first + job.piece, min(sample + 1, job.samples) * job.sample_pixels)
            for start in range(first, stop, job.tile):
                length = min(job.tile, stop - start)
                t = read(job.truth, truth, start, length, scratch)
                p = read(job.pred, pred, start, length, scratch)
                if weighted:
                    w = at(read(job.weights, weights, start, length, scratch), amount)
                    count_weighted(
                        Keys(at(t, key), at(p, key), keys.rows, keys.columns), w, length, table, job.width
                    )
                    continue
                if job.mask:  # With a mask, the truth's keys are always in scratch memory.
                    mask = at(read(job.mask, weights, start, length, scratch), np.uint8)
                    for index in range(0, length, 64):
                        i = step_back(index, length, 64)
                        store(
                            at(t, key),
                            i,
                            where(load(mask, i, 64) != 0, load(at(t, key), i, 64), job.dropped_key),
                        )
                offset = 0
                while offset < length:
                    a, b = t + offset * size, p + offset * size
                    # A short first block lets the others begin on a cache line.
                    n, block = (
                        min(BLOCK - a % 64 // size, length - offset),
                        Keys(at(a, key), at(b, key), keys.rows, keys.columns),
                    )
                    offset += n
                    if not count_runs(block, n, table, work):
                        done = count_binary(block, n, table)
                        if job.bin_size and n - done >= 64:
                            done = count_noise(block, done, n, table, bins, work)
                            binned += n
                        count_each(block, done, n, table)
        return int(has_strays(result, job.width))

    return entry(count, key_dtype, weight_dtype, per_sample)


@cache
def pourer(fractional: bool) -> Callable[[int, int, int], int]:
    """The kernel that empties a thread's table into the accumulator's."""
    amount = np.float64 if fractional else np.int64

    def hand_in(zeroed: int, cells: int, target: int) -> int:
        pour(table_at(zeroed, cells, amount), at(target, amount))
        return 0

    return entry(hand_in, fractional)
