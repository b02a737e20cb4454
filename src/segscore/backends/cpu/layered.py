"""The counter's two ways that only tables of other forms than a matrix need."""

from __future__ import annotations

from typing import Any

import numpy as np

from segscore.backends.cpu.blocks import Bins, Keys
from segscore.backends.cpu.job import Job
from segscore.backends.cpu.private_table import PrivateTable, add
from segscore.backends.cpu.sources.elements import PADDING
from segscore.simd.jit import helper
from segscore.simd.memory import at, lowest_bit, prefetch
from segscore.simd.vectors import bits, convert, lane_numbers, load, splat, store, where


@helper
def count_binned(
    truth: Any, row_of: Any, source: int, count: int, layer: PrivateTable, job: Job, wanted: int
) -> None:
    """Add what a source of binned.py yields.

        for i in scored_pixels:
            layer[bins[i], truth[i] == (labels[i] if wanted < 0 else wanted)] += 1
            layer[bins[i], 2:] += first[i], second[i]

    `wanted` is the true class of a hit, or -1 for each pixel's label.
    """
    step, ignored_row = 4 * (job.tile_pixels + PADDING), job.classes * job.width
    bins, labels = at(source, np.int32), at(source + 3 * step, np.int32)
    first, second = at(source + step, np.int32), at(source + 2 * step, np.int32)
    for i in range(count):
        row = row_of[truth[i]]
        if row != ignored_row:
            cell = 4 * np.int64(bins[i] if row < ignored_row else job.stray_bin)
            add(layer, cell + (row == (labels[i] if wanted < 0 else wanted) * job.width), 1)
            layer.cells[cell + 2] += first[i]
            layer.cells[cell + 3] += second[i]


@helper
def count_interleaved(keys: Keys, count: int, table: PrivateTable, bins: Bins, job: Job) -> None:
    """Count a tile whose pixels are the channels in turn, from the first.

        for i in range(count):
            table[i % channels][row_of[truth[i]] + column_of[pred[i]]] += 1

    Pixels that lie a multiple of `bins.pitch` apart have the same channel. So the tile is read as at most 255
    rows of that length, and vectors add up its columns. The bins are four such rows: the pixels whose keys
    are both 0 or 1, and of those, the true ones, the predicted ones, and the ones that are both.
    """
    pitch, rows = bins.pitch, count // bins.pitch
    for column in range(0, pitch if rows else 0, 64):
        first = min(column, pitch - 64)
        is_new = lane_numbers(np.uint8, 64) >= column - first
        plain = truths = preds = both = splat(0, np.uint8, 64)
        for i in range(first, rows * pitch, pitch):
            prefetch(keys.truth, i + count)
            truth, pred = load(keys.truth, i, 64), load(keys.pred, i, 64)
            is_plain = ((truth | pred) <= 1) & is_new
            true, predicted = where(is_plain, truth, 0), where(is_plain, pred, 0)
            plain, both = where(is_plain, plain + 1, plain), both + (true & predicted)
            truths, preds = truths + true, preds + predicted
            others = bits(is_new) & ~bits(is_plain)
            if others and job.dropped_key >= 0:
                others &= bits(truth != job.dropped_key)
            while others:
                _count_one(keys, i + lowest_bit(others), table, job)
                others &= others - 1
        for k, sums in enumerate((plain, truths, preds, both)):
            store(
                bins.counts,
                k * pitch + first,
                load(bins.counts, k * pitch + first, 64) + convert(sums, np.uint32),
            )
    for i in range(rows * pitch, count):
        _count_one(keys, i, table, job)


@helper
def _count_one(keys: Keys, i: int, table: PrivateTable, job: Job) -> None:
    add(
        table,
        i % job.channels * job.layer_cells + keys.row_of[keys.truth[i]] + keys.column_of[keys.pred[i]],
        1,
    )


@helper
def flush_interleaved(keys: Keys, table: PrivateTable, bins: Bins, job: Job) -> None:
    """Move the sums of `count_interleaved` into the table."""
    for channel in range(job.channels):
        plain = truths = preds = both = 0
        for i in range(channel, bins.pitch, job.channels):
            plain, truths = plain + bins.counts[i], truths + bins.counts[bins.pitch + i]
            preds, both = preds + bins.counts[2 * bins.pitch + i], both + bins.counts[3 * bins.pitch + i]
        for k, amount in enumerate((plain - truths - preds + both, preds - both, truths - both, both)):
            add(table, channel * job.layer_cells + keys.row_of[k >> 1] + keys.column_of[k & 1], amount)
    for i in range(4 * bins.pitch):
        bins.counts[i] = 0
