"""A plan made ready to run on the CPU: compiled kernels, their settings, and the memory they need."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from segscore.backends.cpu.blocks import BLOCK_SCRATCH, WAYS, bin_dtype
from segscore.backends.cpu.counter import Job, counter, pourer
from segscore.backends.cpu.private_table import LARGE_TABLE, SEGMENT, journal_bytes, table_bytes
from segscore.backends.cpu.sources.chain import Sources, keyings
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import ITEMSIZE

# Waking a worker costs about as much as reading this many bytes, so each thread must get that many.
_BYTES_PER_THREAD = 1 << 20
# Threads take pieces of about this many bytes, so one that starts late or runs slowly holds nobody up.
_PIECE_BYTES = 1 << 20
# All threads' private tables together stay under this, unless one alone is larger.
_TABLES_BYTES = 1 << 30


class Program:
    """Immutable once made, and shared between threads."""

    def __init__(self, plan: Plan) -> None:
        lookup, weights = plan.lookup, plan.weights
        mask = weights if weights and weights.dtype == "bool" else None
        self.weight_dtype = None if mask or not weights else "float64" if plan.fractional else "int64"
        truth, pred = (None if each.argmax_rule else each.dtype for each in (plan.truth, plan.pred))
        truth_keys, pred_keys = keyings(lookup, truth, pred, mask is not None)
        self.key_dtype = "uint8" if max(len(truth_keys.codes), len(pred_keys.codes)) <= 256 else "uint16"
        self.tile = _tile(plan)
        self.codes = truth_keys.codes, pred_keys.codes
        self._sources = sources = Sources(plan, self.key_dtype, self.tile)  # Owns what the job points at.

        samples = plan.samples or 1
        sample_pixels = plan.pixels // samples
        pixel_bytes = (
            plan.truth.pixel_bytes + plan.pred.pixel_bytes + (2 * weights.itemsize if weights else 0)
        )
        piece = -(-_PIECE_BYTES // (pixel_bytes * self.tile)) * self.tile
        parts = -(-sample_pixels // piece)

        # A float row is summed without care for rounding if it comes from a journal, so it must be short.
        long_float_rows = plan.fractional and plan.samples and sample_pixels > 1 << 14
        journaled = lookup.cells >= LARGE_TABLE and plan.pixels <= 2 * lookup.cells and not long_float_rows
        entries = 2 * lookup.cells if journaled else 0
        table_size = table_bytes(lookup.cells, plan.fractional)
        pitch = 256 + 16 if self.key_dtype == "uint8" else len(pred_keys.codes)
        bin_size = -(-len(truth_keys.codes) * pitch // 64) * 64
        way = bin_size + 256 + 64 if lookup.width <= 16 else 0
        if self.weight_dtype or sample_pixels <= max((bin_size + WAYS * way) // 4, 2 * lookup.cells):
            bin_size = way = 0
        table = table_size if plan.samples and not journaled else 0
        bins = table + table_size
        sums = bins + (bin_size + (WAYS - 1) * way) * ITEMSIZE[bin_dtype(self.key_dtype)]
        self.zeroed_bytes = sums + 8 * (lookup.sample_width + SEGMENT)

        self.job = Job(
            truth=sources.keys(plan.truth, truth_keys),
            pred=sources.keys(plan.pred, pred_keys),
            weights=sources.numbers(weights, self.weight_dtype or "bool") if weights else 0,
            rows=truth_keys.offsets_address,
            columns=pred_keys.offsets_address,
            membership=sources.keep(lookup.membership) if plan.samples else 0,
            width=lookup.width,
            cells=lookup.cells,
            groups=len(lookup.labels.groups),
            samples=samples,
            sample_pixels=sample_pixels,
            parts=parts,
            piece=piece,
            tile=self.tile,
            dropped_key=int(np.argmax(truth_keys.codes == lookup.width - 2)) if mask else 0,
            bin_pitch=pitch,
            bin_way=way,
            bin_size=bin_size,
            table=table,
            bins=bins,
            sums=sums,
            block_scratch=sources.reserve(BLOCK_SCRATCH),
            journal=sources.reserve(journal_bytes(entries)),
            entries=entries,
        )
        self.address, self.scratch_bytes = sources.place(self.job), sources.scratch_bytes
        narrow = "int32" if sample_pixels < 2**31 else "int64"
        self.row_dtype = (self.weight_dtype or narrow) if plan.samples else None
        self.count = counter(self.key_dtype, self.weight_dtype, self.row_dtype, journaled)
        self.hand_in = pourer(plan.fractional)
        useful = min(plan.pixels * pixel_bytes // _BYTES_PER_THREAD, samples * parts)
        self.threads = max(
            1, min(useful, _TABLES_BYTES // (journal_bytes(plan.pixels) if journaled else self.zeroed_bytes))
        )


program_for = lru_cache(maxsize=256)(Program)


def _tile(plan: Plan) -> int:
    """Pixels per call of a source (bench labels and logits)."""
    share = plan.pixels // (8 * 4096) * 4096  # Few pixels of many classes must still keep the threads busy.
    if plan.pred.resize:
        return min(max(share, 1 << 14), 1 << 17)  # Many rows, since each tile interpolates its first again.
    if plan.pred.argmax_rule or plan.truth.argmax_rule:
        return min(max(share, 1 << 12), 1 << 16)  # Long streams, while the running best fits in the cache.
    if plan.truth.itemsize == plan.pred.itemsize == 1:
        return 1 << 12 if plan.weights else 1 << 16
    # Short, so that both inputs stream at once: each fetches its next tile while it reads this one.
    return 1 << 9 if plan.truth.itemsize == plan.pred.itemsize == 8 else 1 << 10
