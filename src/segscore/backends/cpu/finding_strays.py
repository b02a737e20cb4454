"""The stray finder: it reads a failed update again, to say which values could not be counted.

The counter only knows that it met one. Only failures run this, so it is plain NumPy. `which` is the number
of an input, as in `Plan.operands`, and a pixel is a place in the plan's walk.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.class_maps import Decoder
from segscore.backends.cpu.sources.resize import nearest_indices
from segscore.backends.errors import bad_values
from segscore.backends.errors.readings import Survey, count_value_pairs, surveyed_pixels
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import PRED, TRUTH, WEIGHTS, View, from_bfloat16
from segscore.labels.scheme import SIDES
from segscore.support.errors import InputError

# Once a fault is found, this many more pixels are searched for other values of the same kind.
_LOOK_FURTHER = 1 << 22
# The remedies rest on pixels from all over the inputs, and on this many of the faulty ones per tile.
_FAULTY_PER_TILE = 16


def stray_error(plan: Plan, views: Sequence[View]) -> ValueError:
    """The error for an update in which the counter met a stray."""
    error = bad_values.for_form(_StrayFinder(plan, views).error(), plan.lookup.form)
    return bad_values.keeping_weights(error) if plan.weights else error


class _StrayFinder:
    """A second reading of one update's inputs, both as class indices and as stored."""

    def __init__(self, plan: Plan, views: Sequence[View]) -> None:
        self._plan = plan
        self._decoder = Decoder(plan, views)

    def error(self) -> InputError:
        """The error for the first input that holds a fault at a scored pixel."""
        plan, ignored = self._plan, self._plan.lookup.ignored
        found: dict[int, list[NDArray[Any]]] = {}
        faulty: list[NDArray[np.intp]] = []
        stop = plan.pixels
        for start in range(0, plan.pixels, self._decoder.tile_pixels):
            if start >= stop:
                break
            truth, pred = self._indices(start)
            weights = self._decoder.weights(start, len(truth)) if plan.weights else np.ones(1)
            scored = (truth != ignored) & (weights != 0)
            bad_weights = ~(np.isfinite(weights) & (weights >= 0))
            for which, wrong in enumerate((truth > ignored, pred > ignored, bad_weights)):
                if (pixels := start + np.flatnonzero(scored & wrong)).size:
                    if which == TRUTH and plan.truth.argmax_rule and self._channels_overlap(pixels):
                        return bad_values.not_one_hot(overlapping=True)
                    values, first = np.unique(self._stored(which, pixels), return_index=True)
                    found.setdefault(which, []).append(values)
                    faulty.append(pixels[first[:_FAULTY_PER_TILE]])
                    stop = min(stop, start + _LOOK_FURTHER)
        if not found:
            return InputError("an input was changed while it was being counted")
        which = min(found)
        if which == TRUTH and plan.truth.argmax_rule:
            return bad_values.not_one_hot(overlapping=False, axis=plan.truth.argmax_rule.axis)
        if plan.operands[which].argmax_rule:
            return bad_values.describe(plan.lookup.labels, which, None)
        strays = np.unique(np.concatenate(found[which]))[:256].tolist()
        return bad_values.describe(plan.lookup.labels, which, strays, self._survey(np.concatenate(faulty)))

    def _indices(self, start: int) -> NDArray[Any]:
        """Both sides' class indices (2, pixels) in the tile from `start` on."""
        pixels = min(self._decoder.tile_pixels, self._plan.pixels - start)
        indices = np.empty((2, pixels), self._decoder.dtype)
        self._decoder.fill(start, indices[TRUTH], indices[PRED])
        return indices

    def _channels_overlap(self, pixels: NDArray[np.intp]) -> bool:
        """Whether one of these faulty pixels of one-hot truth has a positive entry, and so a tie."""
        channels = range(self._plan.lookup.classes)
        return bool((np.max([self._stored(TRUTH, pixels, k) for k in channels], axis=0) > 0).any())

    def _survey(self, faulty: NDArray[np.intp]) -> Survey:
        """Both sides at some pixels that have weight, the `faulty` ones among them."""
        plan, tile = self._plan, self._decoder.tile_pixels
        decoded = [side for side, operand in zip(SIDES, plan.operands, strict=False) if operand.argmax_rule]
        pixels = np.union1d(surveyed_pixels(plan.pixels), faulty)
        if plan.weights:
            pixels = pixels[self._stored(WEIGHTS, pixels) != 0]
        sides = [self._stored(which, pixels) for which in (TRUTH, PRED)]
        if decoded and pixels.size:
            by_tile = np.split(pixels, np.flatnonzero(np.diff(pixels // tile)) + 1)
            indices = np.hstack([self._indices(int(g[0]) // tile * tile)[:, g % tile] for g in by_tile])
            for which in map(SIDES.index, decoded):
                sides[which] = indices[which].clip(max=plan.lookup.ignored)
        void = () if "truth" in decoded else plan.lookup.labels.ignore
        return Survey.of(count_value_pairs(sides[TRUTH], sides[PRED], void), decoded)

    def _stored(self, which: int, pixels: NDArray[np.intp], channel: int = 0) -> NDArray[Any]:
        """What an input stores at some pixels, (pixels,). For scores, that is in one channel."""
        plan, operand = self._plan, self._plan.operands[which]
        index: list[NDArray[Any]] = list(np.unravel_index(pixels, plan.shape or (1,)))
        strides = list(operand.strides or (0,))
        if operand.resize:  # For interpolated logits this is a neighbour, which is in bounds and never shown.
            for axis, resized_axis in enumerate(operand.resize.axes, -len(operand.resize.axes)):
                stored = nearest_indices(operand.resize.mode, resized_axis, plan.shape[axis])
                index[axis] = stored[index[axis]]
                strides[axis] = resized_axis.stride
        offsets = np.array(strides) @ np.array(index, np.int64)
        if operand.argmax_rule:
            offsets += channel * operand.argmax_rule.stride
        lowest = ctypes.cast(
            self._decoder.addresses[which] + int(offsets.min()), ctypes.POINTER(ctypes.c_uint8)
        )
        memory = np.ctypeslib.as_array(lowest, (int(np.ptp(offsets)) + operand.itemsize,))
        byte_order = np.arange(operand.itemsize)[:: -1 if operand.swapped else 1]
        raw: NDArray[np.uint8] = memory[(offsets - offsets.min())[:, None] + byte_order]
        if operand.dtype == "bfloat16":
            return from_bfloat16(raw.view(np.uint16))[:, 0]
        return raw.view(operand.dtype)[:, 0]
