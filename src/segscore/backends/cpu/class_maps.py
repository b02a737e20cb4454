"""The inputs of one update as class indices, for code that needs the pixels and not their counts.

The counter's own sources make them, so the two agree on every pixel. Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.program import program_for
from segscore.backends.cpu.sources.elements import storage
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import ITEMSIZE, PRED, TRUTH, WEIGHTS, View
from segscore.simd.jit import entry
from segscore.simd.memory import at, read
from segscore.simd.vectors import bits, load, splat, store


class Decoder:
    """One thread's reader of an update's pixels, which are numbered in the order of the plan's walk."""

    def __init__(self, plan: Plan, views: Sequence[View]) -> None:
        program = program_for(plan)
        self.addresses = plan.addresses(views)
        self.dtype = plan.lookup.index_dtype
        self._plan = plan
        self.tile_pixels = program.job.tile_pixels
        self._job, self._sources = program.job, program.sources
        self._scratch = np.empty(program.scratch_bytes, np.uint8)
        self._scratch_address = self._scratch.ctypes.data

    def fill(self, start: int, truth: NDArray[Any], pred: NDArray[Any]) -> None:
        """Write each side's class indices, from pixel `start` on, into dense arrays (pixels,) of `dtype`."""
        kernel = _decode_kernel(self._sources.key_dtype, self.dtype)
        self._run(kernel, self._job.truth, TRUTH, start, truth, self._sources.truth_keys.codes_address)
        if stray_bin := self._job.stray_bin:  # Scores that are binned have no class, but may be strays.
            bins = np.empty(len(pred), np.int32)
            self._run(_decode_kernel("int32", None), self._job.pred, PRED, start, bins, 0)
            pred[:] = np.where(bins == stray_bin, self._plan.lookup.stray, 0)
        else:
            self._run(kernel, self._job.pred, PRED, start, pred, self._sources.pred_keys.codes_address)

    def read(self, start: int, truth: NDArray[Any], pred: NDArray[Any]) -> None:
        """As `fill`, but truth whose weight is 0 becomes ignored. This is the CPU's `engine.Read`."""
        self.fill(start, truth, pred)
        if self._plan.weights:  # `truth[dropped] = ignored` as arithmetic, which NumPy does in vectors.
            dropped = self.weights(start, len(truth)) == 0
            truth += (self._plan.lookup.ignored - truth) * dropped.view(np.uint8)

    def weights(self, start: int, count: int) -> NDArray[Any]:
        """The weights (count,) from pixel `start` on. The plan must have some."""
        dtype = self._sources.weight_dtype or "uint8"
        weights = np.empty(count, dtype)
        self._run(_decode_kernel(dtype, None), self._job.weights, WEIGHTS, start, weights, 0)
        return weights

    def _run(
        self, kernel: Callable[..., int], source: int, which: int, start: int, out: NDArray[Any], codes: int
    ) -> None:
        base, scratch = self.addresses[which], self._scratch_address
        kernel(source, base, start, len(out), self.tile_pixels, scratch, codes, out.ctypes.data)


@cache
def _decode_kernel(dtype: str, index_dtype: str | None) -> Callable[..., int]:
    """The kernel that stores what a source yields.

        for i in range(count):
            out[i] = codes[source[start + i]] if index_dtype else source[start + i]

    So keys become class indices of `index_dtype`, and without that, numbers stay as they are.
    """
    given, are_keys = storage(dtype), index_dtype is not None
    result, size = storage(index_dtype or dtype), ITEMSIZE[index_dtype or dtype]

    def decode(
        source: int, base: int, start: int, count: int, tile: int, scratch: int, codes: int, target: int
    ) -> int:
        code_of, last_plain = at(codes, np.int32), -1  # Up to that key, each is its own code.
        while are_keys and last_plain < 255 and code_of[last_plain + 1] == last_plain + 1:
            last_plain += 1
        for done in range(0, count, tile):
            length = min(tile, count - done)
            values = at(read(source, base, start + done, length, scratch), given)
            out = at(target + done * size, result)
            if not are_keys:
                for i in range(length):
                    out[i] = values[i]
                continue
            for first in range(0, length, 32):
                is_whole = first + 32 <= length
                if is_whole and not bits(load(values, first, 32) > last_plain) and last_plain >= 0:
                    store(out, first, load(values, first, 32))
                elif is_whole and not bits(load(values, first, 32) != values[first]):
                    store(out, first, splat(code_of[values[first]], result, 32))
                else:
                    for i in range(first, min(first + 32, length)):
                        out[i] = code_of[values[i]]
        return 0

    return entry(decode, dtype, index_dtype)
