"""The counter: the kernel that fills a thread's private table, and the kernels that commit such tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

from segscore.backends.cpu import blocks, layered
from segscore.backends.cpu.blocks import BLOCK, Bins, Keys, bin_dtype
from segscore.backends.cpu.job import Job
from segscore.backends.cpu.private_table import close_sample, flush, has_strays, layer_of, table_at
from segscore.backends.cpu.sources.elements import step_back, storage
from segscore.backends.cpu.wide_runs import count_wide_runs
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, atomic_add, read, unpack, variable
from segscore.simd.vectors import load, store, where

MET_STRAY = -1
# What the kernel does with a tile: count it in blocks, into the one layer or into that of its span; count it
# into the channels in turn; or add its bins, with hits by a class or by each pixel's label.
Way: TypeAlias = Literal["matrix", "spans", "interleaved", "curves", "calibration"]


@helper
def _drop_masked(keys: Any, mask: Any, count: int, dropped_key: int) -> None:
    """`keys[mask == 0] = dropped_key`. With a mask, the truth's keys are always in scratch memory."""
    for index in range(0, count, 64):
        i = step_back(index, count, 64)
        store(keys, i, where(load(mask, i, 64) != 0, load(keys, i, 64), dropped_key))


@helper
def _take_pieces(cursor: Any, job: Job) -> tuple[int, int]:
    """The first of some consecutive pieces that are now this thread's, and one past their last.

    `cursor` holds the next free piece, and the number of threads. Long stretches of memory are read a tenth
    faster (bench labels), so a thread takes many pieces at first, and single ones towards the end.
    """
    left = job.samples * job.spans * job.span_pieces - atomic_add(cursor, 0, 0)
    count = max(1, left // (2 * cursor[1]))
    first = atomic_add(cursor, 0, count)
    return first, first + count


@cache
def count_kernel(
    key_dtype: str, weight_dtype: str | None, row_dtype: str | None, journaled: bool, way: Way
) -> Callable[..., int]:
    """The kernel that one thread counts with. Over all threads, it equals:

        for sample in range(samples):
            for i in pixels_of(sample):
                table[layer_of(i)][row_of(truth[i]), column_of(pred[i])] += weights[i]
            sample_rows[sample] = the row of what this sample added  # See `close_sample`.

    It takes addresses: of a `Job`, of the three inputs, of the rows (samples, sample_width) of `row_dtype`,
    of the cursor of `_take_pieces` (0 if there is one thread), and of the thread's two areas of memory.
    It returns `MET_STRAY`, or else the sum of the large weights as overflow.py counts it.
    """
    key, size = storage(key_dtype), ITEMSIZE[key_dtype]
    amount, weighted = storage(weight_dtype or "int64"), weight_dtype is not None
    is_layered, is_interleaved = way in ("spans", "curves"), way == "interleaved"
    is_binned, by_label = way in ("curves", "calibration"), way == "calibration"
    per_sample, has_bins = row_dtype is not None, not (weighted or journaled or is_binned)
    has_finder = way == "matrix" and not weighted
    row_type, row_size = storage(row_dtype or "int64"), ITEMSIZE[row_dtype or "int64"]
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
        table = layer = table_at(job, zeroed + job.sample_table, scratch, amount, journaled)
        result = table_at(job, zeroed, scratch, amount, journaled)  # The same table, without samples.
        bins = Bins(at(zeroed + job.bins, bin_type), job.bin_pitch, job.bin_way, job.bin_size, carries)
        row_of, column_of = at(job.row_offsets, np.int32), at(job.column_offsets, np.int32)
        piece = current_span = current_sample = -1
        binned = large = end_of_taken = first_entry = table.written[0] = 0
        while current_sample < job.samples:  # A piece past the end has no pixels, and closes the last sample.
            piece += 1
            if cursor and piece == end_of_taken:
                piece, end_of_taken = _take_pieces(at(cursor, np.int64), job)
            span, piece_in_span = divmod(piece, job.span_pieces)
            sample, layer_number = divmod(span, job.spans) if is_layered else (span, 0)
            if has_bins and binned and (span != current_span or binned >= 2**31):
                if is_interleaved:
                    layered.flush_interleaved(
                        Keys(at(0, key), at(0, key), row_of, column_of), table, bins, job
                    )
                else:
                    blocks.flush_bins(Keys(at(0, key), at(0, key), row_of, column_of), layer, bins)
                binned = 0
            if per_sample and sample != current_sample and current_sample >= 0:
                row = at(sample_rows + row_size * current_sample * job.sample_width, row_type)
                close_sample(job, table, result, first_entry, at(zeroed + job.sums, amount), row)
                first_entry = table.written[0]
            current_span, current_sample = span, sample
            if is_layered:
                layer = layer_of(job, table, layer_number)
            first = span * job.span_pixels + piece_in_span * job.piece_pixels
            stop = min(first + job.piece_pixels, min(span + 1, job.samples * job.spans) * job.span_pixels)
            if has_finder and job.finder:
                first = count_wide_runs(job, truth, pred, first, stop, layer, scratch, key)
            for start in range(first, stop, job.tile_pixels):
                left = min(job.tile_pixels, stop - start)
                truth_at = read(job.truth, truth, start, left, scratch)
                pred_at = read(job.pred, pred, start, left, scratch)
                weights_at = read(job.weights, weights, start, left, scratch) if job.weights else 0
                if weighted:
                    keys = Keys(at(truth_at, key), at(pred_at, key), row_of, column_of)
                    more = blocks.count_weighted(keys, at(weights_at, amount), left, layer, job)
                    large = min(large + more, 2**62)
                    continue
                if weights_at:
                    _drop_masked(at(truth_at, key), at(weights_at, np.uint8), left, job.dropped_key)
                if is_binned:
                    wanted = -1 if by_label else layer_number if job.positive < 0 else job.positive
                    layered.count_binned(at(truth_at, key), row_of, pred_at, left, layer, job, wanted)
                    continue
                if is_interleaved:
                    keys = Keys(at(truth_at, key), at(pred_at, key), row_of, column_of)
                    layered.count_interleaved(keys, left, table, bins, job)
                    binned += left
                    continue
                while left:
                    n = min(BLOCK - truth_at % 64 // size, left)  # The next block then begins a cache line.
                    keys = Keys(at(truth_at, key), at(pred_at, key), row_of, column_of)
                    done = blocks.count_binary(keys, n, layer) if job.classes == 2 else variable(0)
                    if done:
                        n = done  # It costs the same for any runs. What it leaves is the next block.
                    elif not blocks.count_runs(keys, n, layer, scratch + job.block_scratch):
                        if has_bins and job.bin_size and n >= 64:
                            done = blocks.count_noise(keys, n, layer, bins, scratch + job.block_scratch)
                            binned += n
                        blocks.count_each(keys, done, n, layer)
                    truth_at, pred_at, left = truth_at + n * size, pred_at + n * size, left - n
        return MET_STRAY if has_strays(job, result) else large

    return entry(count, key_dtype, weight_dtype, row_dtype, journaled, way)


@cache
def commit_kernel(fractional: bool) -> Callable[..., int]:
    """The kernel that moves a thread's counts into the accumulator: `target += table; table[:] = 0`."""
    amount = np.float64 if fractional else np.int64

    def commit(spec: int, zeroed: int, scratch: int, target: int) -> int:
        job = unpack(spec, Job)
        flush(table_at(job, zeroed, scratch, amount, job.entries > 0), at(target, amount), 0, job.cells)
        return 0

    return entry(commit, fractional)


@cache
def shared_commit_kernel(fractional: bool) -> Callable[..., int]:
    """The kernel that commits all threads' counts, and that any number of threads may call at once.

        for table in private_tables:
            target += table
            table[:] = 0

    Each caller takes ranges of cells while some are left, and returns only when all are done. `state` is
    int64 (2 + 2 * threads,): the ranges taken, the ranges done, and each thread's zeroed and scratch memory.
    """
    amount = np.float64 if fractional else np.int64

    def commit_together(spec: int, state: int, threads: int, target: int) -> int:
        words, cells = at(state, np.int64), at(target, amount)
        for _ in range(threads):
            taken = atomic_add(words, 0, 1)
            if taken >= threads:
                break
            job = unpack(spec, Job)  # Not sooner: a worker that comes late may find it freed.
            units = job.cells // 1024
            low, high = units * taken // threads * 1024, units * (taken + 1) // threads * 1024
            for thread in range(threads):
                zeroed, scratch = words[2 + 2 * thread], words[3 + 2 * thread]
                flush(table_at(job, zeroed, scratch, amount, job.entries > 0), cells, low, high)
            atomic_add(words, 1, 1)
        done = 0
        while done < threads:  # A wait on a lock could be interrupted.
            done = atomic_add(words, 1, 0)
        return 0

    return entry(commit_together, fractional)
