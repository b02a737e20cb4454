"""A sample as the surface kernels see it: planes of rows of columns, in the order of memory."""

from __future__ import annotations

import math
from typing import NamedTuple

from segscore.backends.inputs.spacing import PIXEL
from segscore.backends.sample import Sample
from segscore.measures.regions import MAX_LENGTH


class Geometry(NamedTuple):
    """The three axes of a sample. An image has planes of one row each, and `is_flat` says so."""

    shape: tuple[int, int, int]
    steps: tuple[float, float, float]
    is_flat: bool
    diagonal: float


def geometry_of(sample: Sample) -> Geometry:
    """The axes of a sample. Raises unless it is an image or a volume whose axes are at right angles."""
    shape, steps, axes = sample.shape, sample.spacing.steps, _axes_in_space(sample)
    if sample.spacing.squareness < 1:
        raise ValueError(
            "a sample's axes are not at right angles, so its distances cannot be measured; "
            "resample it, or give a spacing to overlook that"
        )
    if max(shape) > MAX_LENGTH:
        raise ValueError(f"a sample has the shape {shape}; surfaces have a limit of {MAX_LENGTH:,} per axis")
    diagonal = math.hypot(*(shape[axis] * steps[axis] for axis in axes))
    walked = [(shape[axis], steps[axis]) for axis in sample.order if axis in axes]
    # An axis of length 1 may lie anywhere in memory. In the middle, it keeps the planes small.
    thin = (1, 1.0) if len(axes) == 2 else next((axis for axis in walked if axis[0] == 1), None)
    if thin is not None:
        if len(axes) == 3:
            walked.remove(thin)
        walked.insert(1, thin)
    (depth, step_z), (height, step_y), (width, step_x) = walked
    return Geometry((depth, height, width), (step_z, step_y, step_x), len(axes) == 2, diagonal)


def _axes_in_space(sample: Sample) -> list[int]:
    """The axes that have a length. Without a spacing, an axis of length 1 may be a channel."""
    shape = sample.shape
    axes = [axis for axis, step in enumerate(sample.spacing.steps) if not math.isnan(step)]
    if sample.spacing.unit == PIXEL:
        channels = [axis for axis in axes if shape[axis] == 1][: max(0, len(axes) - 3)]
        axes = [axis for axis in axes if axis not in channels]
        if len(axes) == 3 and 1 in (shape[axes[0]], shape[axes[-1]]):
            raise ValueError(
                f"a sample has the shape {shape}, and may be an image with a channel or a volume of one "
                "slice, whose surfaces differ; say which with a spacing of two steps or of three"
            )
    if len(axes) not in (2, 3) or math.prod(shape[axis] for axis in axes) != math.prod(shape):
        raise ValueError(
            f"surfaces are those of images and volumes, but a sample has the shape {shape}; "
            "axis 0 of an update holds the samples, and time is no axis of a sample"
        )
    return axes
