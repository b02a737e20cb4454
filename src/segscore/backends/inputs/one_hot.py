"""Noticing one-hot arrays that were given as labels. Their 0 and 1 would pass for the first two classes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from segscore.backends.inputs.options import UpdateOptions
from segscore.support.errors import Code, InputError, Remedy

# Smaller arrays can look one-hot by chance.
FEWEST_ELEMENTS = 256
# Places along the diagonal, from the middle outwards, since void lies mostly at the borders.
_PROBES = (0.5, 0.3, 0.7, 0.4, 0.6, 0.2, 0.8, 0.1, 0.9, 0)


def suspect_axes(
    truth: Sequence[int], pred: Sequence[int], options: UpdateOptions, classes: int
) -> tuple[int, ...]:
    """The axes that are as long as the classes in two inputs that have no class axis of their own."""
    per_class = options.truth != "labels" or (options.logits and options.threshold is None)
    too_small = classes < 2 or math.prod(truth) < max(FEWEST_ELEMENTS, 2 * classes)
    if per_class or too_small or options.is_window or len(truth) != len(pred):
        return ()
    first = 0 if options.samples is None else 1
    return tuple(axis for axis in range(first, len(truth)) if truth[axis] == pred[axis] == classes)


def confirmed_axis(
    truth: Any, pred: Any, axes: Iterable[int], threshold: float | None = None, void: Collection[int] = ()
) -> int | None:
    """The axis along which two arrays, of NumPy or Dask, are one-hot. Entries in `void` count as 0."""
    for axis in axes:
        if _may_be_one_hot(truth, axis, void):
            predicted = _is_on(pred, void) if threshold is None else pred > threshold
            if _are_one_hot(_is_on(truth, void), predicted, axis):
                return axis
    return None


def _may_be_one_hot(truth: Any, axis: int, void: Collection[int]) -> bool:
    """Whether a few pixels of the diagonal have at most one entry each, which rules out nearly all labels."""
    seen = False
    for probe, share in enumerate(_PROBES):
        entries = np.asarray(truth[_pixel(truth.shape, axis, share)]).tolist()
        count = sum([entry != 0 and entry not in void for entry in entries])
        seen |= count == 1
        if count > 1 or (probe >= 2 and not seen):
            return False
    return True


def _is_on(values: Any, void: Collection[int]) -> Any:
    on = values != 0
    for value in void:
        on &= values != value
    return on


def _are_one_hot(truth: Any, pred: Any, axis: int) -> bool:
    """Whether two arrays of bools are one-hot along an axis, at most of their pixels.

    Real one-hot truth has void pixels with no entry, and thresholded channels have a few with several.
    Along axis 0, which is usually the batch, no such slack is allowed. Nor do images count there that are
    each of one class, such as a tile of land beside one of water.
    """
    entries = truth.sum(axis)
    if entries.max() > 1:
        return False
    shares = (entries == 1).mean(), (pred.sum(axis) == 1).mean()
    if axis:
        return bool(shares[0] > 0.5 and shares[1] > 0.5)
    pixels = tuple(range(1, truth.ndim))
    return bool(shares[0] == 1 and shares[1] == 1 and not truth.all(pixels).any())


def _pixel(shape: Sequence[int], axis: int, share: float) -> tuple[int | slice, ...]:
    """The index of all entries of the pixel that lies this share of the way along the diagonal."""
    return tuple([slice(None) if k == axis else int(share * length) for k, length in enumerate(shape)])


def counts_look_one_hot(truth: Any, pred: Any) -> Any:
    """Whether each side's pixels per class, (..., C), are all 0 or 1, with a 1 on one pixel in C."""
    classes, pixels = truth.shape[-1], truth.sum(-1)
    fits = [(n[..., 0] + n[..., 1] == pixels) & (n[..., 1] == pixels / classes) for n in (truth, pred)]
    return np.logical_and(*fits) & (pixels > 0)


def one_hot_error(axis: int) -> InputError:
    """The error for one-hot arrays given as labels. Reads raise it: on a GPU only the counts show it."""
    labels = Code(f"{{}}.argmax({axis})")
    error = InputError(
        f"the truth and the prediction were given as labels, but are one-hot along axis {axis}",
        [Remedy("to score their classes", {"truth": labels, "pred": labels})],
    )
    error.add_note("The counts cannot be read until they are reset.")
    return error
