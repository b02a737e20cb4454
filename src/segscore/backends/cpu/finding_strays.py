"""Finding out which values a failed update held. Only that path runs this, so it is plain NumPy."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.class_maps import Decoder
from segscore.backends.cpu.sources.resize import nearest_indices
from segscore.backends.errors import bad_values
from segscore.backends.errors.readings import Survey, count_pairs, surveyed_pixels
from segscore.backends.inputs.plan import Operand, Plan
from segscore.backends.inputs.views import View, from_bfloat16
from segscore.labels.scheme import SIDES
from segscore.support.errors import InputError

# Once a fault is found, this many more pixels are searched for other values of the same kind.
_LOOK_FURTHER = 1 << 22
# The remedies rest on pixels from all over the inputs, and on this many of the faulty ones per tile.
_FAULTY_PER_TILE = 16


def diagnose(plan: Plan, views: Sequence[View]) -> ValueError:
    """The error for an update in which the counter met a stray."""
    error = _fault(plan, views)
    return bad_values.keeping_weights(error) if plan.weights else error


def _fault(plan: Plan, views: Sequence[View]) -> InputError:
    inputs, ignored = _Inputs(plan, views), plan.lookup.width - 2
    found: dict[int, list[NDArray[Any]]] = {}
    faulty: list[NDArray[np.intp]] = []
    stop = plan.pixels
    for start in range(0, plan.pixels, inputs.tile_pixels):
        if start >= stop:
            break
        truth, pred, weights = inputs.tile(start)
        scored = (truth != ignored) & (weights != 0)
        for which, wrong in enumerate(
            (truth > ignored, pred > ignored, ~(np.isfinite(weights) & (weights >= 0)))
        ):
            if (pixels := start + np.flatnonzero(scored & wrong)).size:
                if which == 0 and plan.truth.argmax_rule and inputs.channels_overlap(pixels):
                    return bad_values.not_one_hot(overlapping=True)
                values, first = np.unique(inputs.values(which, pixels), return_index=True)
                found.setdefault(which, []).append(values)
                faulty.append(pixels[first[:_FAULTY_PER_TILE]])
                stop = min(stop, start + _LOOK_FURTHER)
    if not found:
        return InputError("an input was changed while it was being counted")
    which, labels = min(found), plan.lookup.labels
    if argmax_rule := inputs.operands[which].argmax_rule:
        return (
            bad_values.describe(labels, which, None)
            if which
            else bad_values.not_one_hot(False, argmax_rule.axis)
        )
    strays = np.unique(np.concatenate(found[which]))[:256].tolist()
    return bad_values.describe(labels, which, strays, inputs.survey(np.concatenate(faulty)))


class _Inputs:
    """Reads the inputs of one update again. A pixel is a place in the plan's walk."""

    def __init__(self, plan: Plan, views: Sequence[View]) -> None:
        self._plan = plan
        self._decoder = Decoder(plan, views)
        self.tile_pixels = self._decoder.program.tile
        self.operands = [plan.truth, plan.pred, *([plan.weights] if plan.weights else [])]

    def tile(self, start: int) -> tuple[NDArray[Any], NDArray[Any], Any]:
        """The rows, the columns and the weights of the pixels from `start` on."""
        count = min(self.tile_pixels, self._plan.pixels - start)
        truth, pred = np.empty((2, count), self._decoder.dtype)
        self._decoder.fill(start, truth, pred)
        return truth, pred, self._decoder.weights(start, count) if self._plan.weights else 1

    def values(self, which: int, pixels: NDArray[np.intp], channel: int = 0) -> NDArray[Any]:
        """What an input stores at some pixels."""
        plan, operand = self._plan, self.operands[which]
        base = self._decoder.addresses[which] + (
            channel * operand.argmax_rule.stride if operand.argmax_rule else 0
        )
        return _values(plan, operand, base, pixels)

    def channels_overlap(self, pixels: NDArray[np.intp]) -> bool:
        """Whether one of these faulty pixels of one-hot truth has a positive entry, and so a tie."""
        channels = range(self._plan.lookup.width - 2)
        return bool((np.max([self.values(0, pixels, k) for k in channels], axis=0) > 0).any())

    def survey(self, faulty: NDArray[np.intp]) -> Survey:
        """Both sides at some pixels that have weight, the `faulty` ones among them."""
        plan, tile = self._plan, self.tile_pixels
        decoded = [side for side, operand in zip(SIDES, self.operands, strict=False) if operand.argmax_rule]
        pixels = np.union1d(surveyed_pixels(plan.pixels), faulty)
        if plan.weights:
            pixels = pixels[self.values(2, pixels) != 0]
        sides = [self.values(which, pixels) for which in (0, 1)]
        if decoded and pixels.size:
            groups = np.split(pixels, np.flatnonzero(np.diff(pixels // tile)) + 1)
            codes = [np.stack(self.tile(int(g[0]) // tile * tile)[:2])[:, g % tile] for g in groups]
            for which in map(SIDES.index, decoded):
                sides[which] = np.concatenate(codes, axis=1)[which].clip(max=plan.lookup.width - 2)
        void = () if "truth" in decoded else plan.lookup.labels.ignore
        return Survey.of(count_pairs(sides[0], sides[1], void), decoded)


def _values(plan: Plan, operand: Operand, base: int, pixels: NDArray[np.intp]) -> NDArray[Any]:
    index: list[NDArray[Any]] = list(np.unravel_index(pixels, plan.shape or (1,)))
    strides = list(operand.strides or (0,))
    if operand.resize:  # For bilinear logits this is a neighbour, which is in bounds and never shown.
        for axis, resized_axis in ((-2, operand.resize.y), (-1, operand.resize.x)):
            index[axis] = nearest_indices(operand.resize, resized_axis, plan.shape[axis])[index[axis]]
            strides[axis] = resized_axis.stride
    offsets = np.array(strides) @ np.array(index, np.int64)
    span = _memory(base + int(offsets.min()), int(np.ptp(offsets)) + operand.itemsize)
    raw: NDArray[np.uint8] = span[
        (offsets - offsets.min())[:, None] + np.arange(operand.itemsize)[:: -1 if operand.swapped else 1]
    ]
    if operand.dtype == "bfloat16":
        return from_bfloat16(raw.view(np.uint16))[:, 0]
    return raw.view(operand.dtype)[:, 0]


def _memory(address: int, size: int) -> NDArray[np.uint8]:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), (size,))
