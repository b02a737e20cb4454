"""Finding the axis along which a prediction has a score for each class."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Shape
from segscore.files.formats.tiff.rasters import Session, Tiff
from segscore.files.inspecting.reading.peeking import opened, with_components
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair

_LOOKED_AT = 4096  # Pixels.


def class_axes_of(pair: Pair, options: FileOptions) -> dict[int, int]:
    """The axes that may have a score for each class, with their lengths. Raises if they are of regions."""
    axes, values = {}, None
    with Session() as session, suppress(ValueError):
        truth = opened(pair.truth, session, options.choices["truth"])
        choice = options.choices["pred"]._replace(scores=None)
        pred = (not choice.layer and with_components(pair.pred)) or opened(pair.pred, session, choice)
        if isinstance(pred, Tiff) and pred.bands > 1:
            is_rgb = pred.bands in (3, 4) and pred.pixel_bytes == pred.bands and not pred.possible_slices
            return {} if is_rgb or choice.layer else {-1: pred.bands}
        values = None if isinstance(pred, Tiff) else pred.values
        shape = pred.stack_shape if isinstance(pred, Tiff) else pred.shape
        axes = _extra_axes(truth.shape, shape, values is not None and values.dtype.kind == "f")
    if values is None or not axes:
        return axes
    if exclusive := {axis: n for axis, n in axes.items() if not _are_of_regions(values, axis)}:
        return exclusive
    axis = min(axes, key=axes.__getitem__)
    raise ValueError(
        f"the prediction {pair.pred} has {axes[axis]} probabilities along axis {axis} that overlap or leave "
        "out the background, as those of nnU-Net's regions do, so their argmax is no class; "
        "score the masks that were made from them"
    )


def _extra_axes(truth: Shape, pred: Shape, may_be_scaled: bool) -> dict[int, int]:
    """The axes of which one is more than the truth has. Tools put the classes first or last."""
    wanted = [length for length in truth if length > 1]
    long = {axis: length for axis, length in enumerate(pred) if length > 1}
    if len(long) != len(wanted) + 1:
        return {}
    ends = {axis: long[axis] for axis in (min(long), max(long))}
    if fitting := {axis: n for axis, n in long.items() if math.prod(pred) == n * math.prod(truth)}:
        return {axis: n for axis, n in fitting.items() if axis in ends} or fitting

    def is_to_scale(axis: int) -> bool:
        """Whether the rest has the truth's proportions, or is the square that the model was given."""
        rest = sorted(length for other, length in long.items() if other != axis)
        scales = [length / whole for length, whole in zip(rest, sorted(wanted), strict=True)]
        return max(scales) < 1.1 * min(scales) or rest[0] == rest[-1]

    return ({axis: n for axis, n in ends.items() if is_to_scale(axis)} or ends) if may_be_scaled else {}


def _are_of_regions(values: NDArray[Any], axis: int) -> bool:
    """Whether scores are probabilities of their own each, so that a pixel may have several or none."""
    planes = np.moveaxis(values, axis, 0)
    pixels = math.prod(planes.shape[1:])
    some = np.random.default_rng(0).integers(pixels, size=_LOOKED_AT)
    scores = np.array([plane[np.unravel_index(some, plane.shape)] for plane in planes], float)
    scores = scores[:, np.isfinite(scores).all(axis=0)]
    if not scores.size or scores.min() < 0 or scores.max() > 1:
        return False
    likely = (scores > 0.5).sum(axis=0)
    has_no_background = (likely == 0).mean() > 0.3
    if (likely > 1).mean() > 0.02:  # Never after a softmax, but also in noise.
        return bool(has_no_background or np.abs(scores - 0.5).mean() > 0.35)
    return bool((scores.sum(axis=0) < 0.5).mean() > 0.3)
