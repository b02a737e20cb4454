"""A plan made ready to run on the CPU: compiled kernels, their settings, and the memory they need."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from segscore.backends.cpu.blocks import BLOCK_SCRATCH, WAYS, bin_dtype
from segscore.backends.cpu.counter import Way, commit_kernel, count_kernel
from segscore.backends.cpu.job import Job
from segscore.backends.cpu.private_table import LARGE_TABLE, SEGMENT, journal_bytes, table_bytes
from segscore.backends.cpu.sources.chain import Sources
from segscore.backends.cpu.wide_runs import MOST_RUNS, Finder, finder
from segscore.backends.form import MATRIX
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import ITEMSIZE
from segscore.support.rounding import ceil_div, floor_power_of_two, round_up

# Waking a worker costs about as much as reading this many bytes, so each thread must get that many.
_BYTES_PER_THREAD = 1 << 20
# Threads take pieces of about this many bytes, so one that starts late or runs slowly holds nobody up.
_PIECE_BYTES = 1 << 20
# All threads' private tables together stay under this, unless one alone is larger.
_TABLES_BYTES = 1 << 30
# Samples of fewer pixels would not repay compiling a finder of runs.
_FEWEST_FOR_RUNS = 1 << 14


class Program:
    """All that the CPU needs to run one plan. It never changes, so threads and updates share it."""

    def __init__(self, plan: Plan) -> None:
        self.sources = sources = Sources(plan, _tile_pixels(plan))  # Owns what the job points at.
        self.job = job = _job(plan, sources)
        self.job_address = sources.place(job)
        self.scratch_bytes = sources.scratch_bytes
        self.zeroed_bytes = job.sums + 8 * (plan.lookup.sample_width + SEGMENT)
        self.threads = _most_threads(plan, job, self.zeroed_bytes)
        unweighted = "int32" if plan.sample_pixels < 2**31 else "int64"
        self.row_dtype = (sources.weight_dtype or unweighted) if plan.samples else None
        self.count = count_kernel(
            sources.key_dtype, sources.weight_dtype, self.row_dtype, job.entries > 0, _way(plan)
        )
        self.commit = commit_kernel(plan.fractional)


program_for = lru_cache(maxsize=256)(Program)


def _way(plan: Plan) -> Way:
    kind = plan.lookup.form.kind
    if kind == "channels":
        return "interleaved" if plan.is_interleaved else "spans"
    return kind


def _job(plan: Plan, sources: Sources) -> Job:
    """Cut the pixels into pieces, and lay out a thread's memory.

    Zeroed memory holds the table to commit, the current sample's table if that is another, the bins, and
    the current sample's row.
    """
    lookup, truth_keys, pred_keys = plan.lookup, sources.truth_keys, sources.pred_keys
    piece_pixels = round_up(ceil_div(_PIECE_BYTES, _pixel_bytes(plan)), sources.tile_pixels)
    form, entries, is_dropped = lookup.form, _journal_entries(plan), truth_keys.codes == lookup.ignored
    pitch, way, size = _bin_layout(plan, sources)
    table_size = table_bytes(lookup.cells, plan.fractional)
    sample_table = table_size if plan.samples and not entries else 0
    bins = sample_table + table_size
    return Job(
        truth=sources.keys(plan.truth, truth_keys),
        pred=sources.bins(plan.pred) if form.bins else sources.keys(plan.pred, pred_keys),
        weights=sources.numbers(plan.weights, sources.weight_dtype or "bool") if plan.weights else 0,
        finder=_finder(plan, sources),
        row_offsets=truth_keys.offsets_address,
        column_offsets=pred_keys.offsets_address,
        membership=sources.keep(lookup.membership) if plan.samples else 0,
        classes=lookup.classes,
        width=lookup.width,
        cells=lookup.cells,
        layers=form.layers,
        layer_cells=lookup.layer_cells,
        stray_bin=form.bins,
        positive=1 if form.has_masks else -1,
        channels=form.layers if form.kind == "channels" else 0,
        groups=len(lookup.labels.groups),
        samples=plan.samples or 1,
        sample_width=lookup.sample_width,
        spans=plan.spans,
        span_pixels=plan.span_pixels,
        span_pieces=ceil_div(plan.span_pixels, piece_pixels),
        piece_pixels=piece_pixels,
        tile_pixels=sources.tile_pixels,
        dropped_key=int(np.argmax(is_dropped)) if is_dropped.any() else -1,
        bin_pitch=pitch,
        bin_way=way,
        bin_size=size,
        sample_table=sample_table,
        bins=bins,
        sums=bins + (size + (WAYS - 1) * way) * ITEMSIZE[bin_dtype(sources.key_dtype)],
        block_scratch=sources.reserve(BLOCK_SCRATCH),
        journal=sources.reserve(journal_bytes(entries)),
        entries=entries,
    )


def _finder(plan: Plan, sources: Sources) -> int:
    """The spec of a `Finder`, if both sides are stored labels that lie dense, and are wide; else 0."""
    sizes = plan.truth.itemsize, plan.pred.itemsize
    if plan.lookup.form != MATRIX or not plan.has_dense_labels or min(sizes) == 1:
        return 0
    if plan.sample_pixels < _FEWEST_FOR_RUNS:
        return 0
    buffers = [sources.reserve(8 * (MOST_RUNS + 8)) for _ in range(3)]
    return sources.place(Finder(finder(*sizes).address, *sizes, *buffers))


def _least_pixels_per_cell(plan: Plan) -> int:
    """With fewer pixels, bins do not pay, and a large table has a journal (bench labels, many classes)."""
    return 1 if plan.lookup.cells >= LARGE_TABLE and not (plan.samples or plan.weights) else 2


def _journal_entries(plan: Plan) -> int:
    """The room for a journal, where the table is large and the input is not; else 0.

    A sample's float row is summed from a journal without care for rounding, so such samples must be short.
    """
    room = _least_pixels_per_cell(plan) * plan.lookup.cells
    long_float_samples = plan.fractional and plan.samples and plan.sample_pixels > 1 << 14
    is_large = plan.lookup.form == MATRIX and plan.lookup.cells >= LARGE_TABLE
    return room if is_large and plan.pixels <= room and not long_float_samples else 0


def _bin_layout(plan: Plan, sources: Sources) -> tuple[int, int, int]:
    """The `pitch`, `way` and `size` of `Bins`. The size is 0 where flushing them costs more than they save.

    The paddings keep rows and copies from sharing cache sets.
    """
    if plan.is_interleaved:
        return _interleaved_row(plan), 0, 4 * _interleaved_row(plan)
    pitch = 256 + 16 if sources.key_dtype == "uint8" else len(sources.pred_keys.codes)
    size = round_up(len(sources.truth_keys.codes) * pitch, 64)
    way = size + 256 + 64 if plan.lookup.width <= 16 else 0
    cells = round_up(plan.lookup.layer_cells, 1024)
    least = max((size + WAYS * way) // 4, _least_pixels_per_cell(plan) * cells)
    if sources.weight_dtype or plan.lookup.form.bins or plan.span_pixels <= least:
        return pitch, 0, 0
    return pitch, way, size


def _interleaved_row(plan: Plan) -> int:
    """The pixels that `count_interleaved` takes as a row: whole turns of the channels, in several vectors."""
    return round_up(512, plan.lookup.form.layers)


def _most_threads(plan: Plan, job: Job, zeroed_bytes: int) -> int:
    """As many as have enough to read, a piece to take, and room for their private tables."""
    pieces = job.samples * job.spans * job.span_pieces
    useful = min(plan.pixels * _pixel_bytes(plan) // _BYTES_PER_THREAD, pieces)
    touched_bytes = journal_bytes(plan.pixels) if job.entries else zeroed_bytes
    return max(1, min(useful, _TABLES_BYTES // touched_bytes))


def _pixel_bytes(plan: Plan) -> int:
    """The work for one pixel, in bytes read. A weight counts double, and a bin as a miss of the cache."""
    more = (2 * plan.weights.itemsize if plan.weights else 0) + (16 if plan.lookup.form.bins else 0)
    return plan.truth.pixel_bytes + plan.pred.pixel_bytes + more


def _tile_pixels(plan: Plan) -> int:
    """Pixels per call of a source (bench labels and logits)."""
    share = plan.pixels // (8 * 4096) * 4096  # Few pixels of many classes must still keep the threads busy.
    if plan.is_interleaved:
        return _interleaved_row(plan) * max(4, (1 << 13) // _interleaved_row(plan))
    if plan.lookup.form.bins:  # All scores of a tile are read twice, and stay in the cache.
        return min(max(floor_power_of_two((1 << 18) // plan.pred.pixel_bytes), 64), 1 << 11)
    if plan.pred.resize and len(plan.pred.resize.axes) == 3:
        # Many planes, since each tile reads its first two again. Tiles are few, so they are made equal.
        most = min(max(share, 1 << 15), 1 << 19)
        return max(round_up(ceil_div(plan.sample_pixels, ceil_div(plan.sample_pixels, most)), 64), 1 << 12)
    if plan.pred.resize:
        return min(max(share, 1 << 14), 1 << 17)  # Many rows, since each tile interpolates its first again.
    if plan.pred.argmax_rule and plan.pred.argmax_rule.scores == 1 and not plan.truth.argmax_rule:
        return 1 << 11  # A threshold keeps no maxima, and both inputs stream at once.
    if plan.pred.argmax_rule or plan.truth.argmax_rule:
        return min(max(share, 1 << 12), 1 << 16)  # Long streams, while the running maxima fit in the cache.
    if plan.truth.itemsize == plan.pred.itemsize == 1:
        return 1 << 12 if plan.weights else 1 << 16
    # Short, so that both inputs stream at once: each fetches its next tile while it reads this one.
    return 1 << 9 if plan.truth.itemsize == plan.pred.itemsize == 8 else 1 << 10
