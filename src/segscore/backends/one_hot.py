"""Noticing one-hot arrays that were given as labels. Their 0 and 1 would pass for the first two classes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from segscore.backends.options import Options
from segscore.errors import Code, InputError, Remedy

# Smaller arrays can look one-hot by chance.
FEWEST_ELEMENTS = 256
_PROBES = 16


def suspect_axes(
    truth: Sequence[int], pred: Sequence[int], options: Options, classes: int
) -> tuple[int, ...]:
    """The axes that are as long as the classes in two inputs that have no class axis of their own."""
    per_class = options.truth != "labels" or (options.logits and options.threshold is None)
    if (
        per_class
        or classes < 2
        or len(truth) != len(pred)
        or math.prod(truth) < max(FEWEST_ELEMENTS, 2 * classes)
    ):
        return ()
    first = 0 if options.samples is None else 1
    return tuple(axis for axis in range(first, len(truth)) if truth[axis] == pred[axis] == classes)


def confirmed_axis(truth: Any, pred: Any, axes: Iterable[int], threshold: float | None = None) -> int | None:
    """The axis along which every pixel of both arrays, of NumPy or Dask, has one entry that is not 0."""
    for axis in axes:
        # A few pixels along the diagonal settle it for nearly all labels.
        pixels = (_pixel(truth.shape, axis, step / _PROBES) for step in range(_PROBES))
        if all(np.count_nonzero(truth[each]) == 1 for each in pixels) and ((truth != 0).sum(axis) == 1).all():
            predicted = pred != 0 if threshold is None else pred > threshold
            if (predicted.sum(axis) == 1).all():
                return axis
    return None


def _pixel(shape: Sequence[int], axis: int, share: float) -> tuple[int | slice, ...]:
    return tuple([slice(None) if k == axis else int(share * length) for k, length in enumerate(shape)])


def counts_look_one_hot(truth: Any, pred: Any) -> Any:
    """From the pixels per class (the last axis): whether all are 0 or 1, with a 1 on one pixel in C."""
    classes, pixels = truth.shape[-1], truth.sum(-1)
    fits = [
        (each[..., 0] + each[..., 1] == pixels) & (each[..., 1] == pixels / classes) for each in (truth, pred)
    ]
    return np.logical_and(*fits) & (pixels > 0)


def one_hot_error(axis: int) -> InputError:
    """Raised by reads, since on a GPU only the counts show it."""
    labels = Code(f"{{}}.argmax({axis})")
    error = InputError(
        f"the truth and the prediction were given as labels, but are one-hot along axis {axis}",
        [Remedy("to score their classes", {"truth": labels, "pred": labels})],
    )
    error.add_note("The counts cannot be read until they are reset.")
    return error
