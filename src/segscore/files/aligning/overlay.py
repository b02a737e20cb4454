"""Laying a prediction or a mask over the truth, pixel for pixel, or saying why that cannot be done."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from segscore.backends.inputs.shapes import looks_transposed
from segscore.files.aligning.grids import (
    BY_INDEX,
    Turn,
    grids_differ,
    looks_made_up,
    matching_turns,
    placement,
)
from segscore.files.aligning.nearest import resampled
from segscore.files.aligning.ties import cells_as_in_itk
from segscore.files.formats.image import Grid, Shape, StoredImage
from segscore.files.formats.layers import argmax_remedy, class_axes
from segscore.files.options import NIFTI_AXES, FileOptions
from segscore.support.errors import InputError, Remedy

# Two readings are compared on at most this many pixels along each axis.
_COMPARED = 64


def are_alike(truth: StoredImage, other: StoredImage) -> bool:
    """Whether two files line up as they are, which is all that most pairs need."""
    return truth.grid is None and truth.axes == other.axes and truth.shape == other.shape


def laid_over(
    truth: StoredImage, other: StoredImage, noun: str, options: FileOptions
) -> tuple[StoredImage, StoredImage]:
    """Both files with the same axes, which are the truth's. Only resampling copies.

    `noun` is "prediction" or "mask". A prediction that is to be resized keeps its size, and both then have
    just two or three axes if they can.
    """
    if are_alike(truth, other):
        return truth, other
    if noun == "prediction":
        _check_segments(truth, other)
    stored = truth.shape, other.shape
    if truth.grid and other.grid and len(truth.grid.shape) == len(other.grid.shape) and not options.by_index:
        other = _onto_grid(truth, other, truth.grid, other.grid, noun, options)
    elif [truth.axes, other.axes].count("xyz") == 1:
        other = _in_the_same_order(truth, other, noun, options)
    if len(other.shape) != len(truth.shape):
        other = reshaped(other, _with_axes_of(truth.shape, other.shape))
    mine, theirs = _long_axes(truth.shape), _long_axes(other.shape)
    can_resize = len(mine) == 2 or (len(mine) == 3 and options.resize)
    if mine != theirs and len(mine) == len(theirs) and can_resize:
        truth, other = reshaped(truth, mine), reshaped(other, theirs)
    check_shapes(truth.shape, other.shape, noun, options, stored)
    return truth, other


def check_grids(truth: Grid | None, other: Grid | None, nouns: tuple[str, str], options: FileOptions) -> None:
    """Refuse grids that differ as they are stored. A prediction's needs only the same extent."""
    if truth and other and len(truth.shape) == len(other.shape) and not options.by_index:
        turns = matching_turns(truth, other, "prediction" in nouns)
        if not any(turn.is_none for turn in turns):
            raise grids_differ(truth, other, nouns)


def check_shapes(
    truth: Shape, other: Shape, noun: str, options: FileOptions, stored: Sequence[Shape] = ()
) -> None:
    """Refuse shapes that differ, unless the prediction is to be resized. `stored` has those of the files."""
    scalable = _is_scalable(truth, other, noun)
    if truth == other or (scalable and options.resize):
        return
    cause = f"the shapes differ, {' against '.join(map(str, stored or (truth, other)))}"
    if looks_transposed(truth, other):
        cause += f", so the {noun} looks transposed"
        raise InputError(cause, [Remedy("save it with the truth's axes")])
    if scalable:
        raise InputError(cause, [Remedy("to scale the prediction to the truth", {"resize": "nearest-exact"})])
    if (
        noun == "prediction"
        and len(_long_axes(other)) > len(_long_axes(truth))
        and not options.choices["pred"].scores
    ):
        shape = stored[1] if stored else other
        axes = class_axes(shape, len(options.labels))
        fitting = [k for k in axes if math.prod(shape) == shape[k] * math.prod(truth)]
        if axes:
            raise InputError(cause, map(argmax_remedy, fitting or axes))
    if len(other) > len(truth):
        words = f"if it holds scores, it needs an axis with one for each of the {len(options.labels)} classes"
        raise InputError(cause, [Remedy(f"{words}, or else save the argmax")])
    if options.resize:
        cause += ", and only an image or a volume can be resized, to another of its kind"
    raise InputError(cause)


def _check_segments(truth: StoredImage, pred: StoredImage) -> None:
    """Refuse segments that would be scored against others, since Slicer numbers them anew in each file."""
    values = dict(truth.segments)
    for name, value in pred.segments:
        if name in values and (name, value) not in truth.segments:
            cause = f"the segment {name!r} has the value {values[name]} in one and {value} in the other"
            words = "export both with one colour table, or choose a segment's name as the layer of each side"
            raise InputError(cause, [Remedy(words)])


def instead_of_resampling(options: FileOptions, align: str | None) -> dict[str, str | None]:
    """The options of a remedy that aligns in another way, under which no truth is uncovered."""
    return {"align": align, "uncovered": None} if options.uncovered else {"align": align}


def _is_scalable(truth: Shape, other: Shape, noun: str) -> bool:
    """Whether `resize` would apply: to a prediction, where both shapes are those of one image or volume."""
    if noun != "prediction" or len(other) != len(truth):
        return False
    if len(truth) == len(_long_axes(truth)) == len(_long_axes(other)) == 3:
        return not looks_transposed(truth, other)
    return len(truth) >= 2 and {*other[:-2], *truth[:-2]} <= {1}


def _onto_grid(
    truth: StoredImage, other: StoredImage, mine: Grid, theirs: Grid, noun: str, options: FileOptions
) -> StoredImage:
    """The other image, turned or resampled so that its grid, `theirs`, lies on the truth's, `mine`."""
    is_image = len(_long_axes(mine.shape)) < 3
    may_resize = noun == "prediction" and (is_image or bool(options.resize)) and not options.resamples
    turns = matching_turns(mine, theirs, may_resize)
    if not turns and options.resamples and len(mine.shape) == 3:  # Rasters were resampled as they were read.
        if looks_made_up(theirs, mine):
            raise InputError(
                f"the {noun} has the truth's shape but an identity affine, "
                "so it looks saved without its place",
                [
                    Remedy("if the voxels lie in the same order", instead_of_resampling(options, "index")),
                    Remedy(f"otherwise resample the {noun} onto the truth's grid first"),
                ],
            )
        to_other = placement(mine, theirs)
        image = resampled(other, to_other, mine.shape, cells_as_in_itk(mine, theirs, to_other))
        return image._replace(grid=mine, pixdim=truth.pixdim, spacing=None)
    if not turns and options.resamples:
        raise InputError("a raster with a page per class cannot be resampled; save its scores as bands")
    if not turns:
        raise grids_differ(mine, theirs, ("truth", noun))
    first, *rest = (_turned(other, turn) for turn in turns)
    if rest and (not turns[0].is_none or any(_fits_far_better(truth, each, first) for each in rest)):
        by_index = [Remedy("if their voxels lie in the same order", BY_INDEX)] if turns[0].is_none else []
        raise InputError(
            "a qform and an sform differ, and each turns the volume another way",
            [*by_index, Remedy("otherwise save it with both forms set to the right one")],
        )
    return first


def _in_the_same_order(
    truth: StoredImage, other: StoredImage, noun: str, options: FileOptions
) -> StoredImage:
    """The other image in the truth's order of axes, where just one of the two is a medical volume.

    Each order of `NIFTI_AXES` is tried. Raises if several fit the shape and give different pixels.
    """
    wanted = _long_axes(truth.shape)
    flat = reshaped(other, _long_axes(other.shape))
    if len(flat.shape) != len(wanted) or len(wanted) < 2:
        return other
    volume = truth if truth.axes == "xyz" else other
    is_array = "any" in (truth.axes, other.axes)
    orders = _orders(volume.shape, options, is_array)
    # Each order leads from the volume to the other file, so it is undone where the truth is the volume.
    readings = {
        name: _turned(flat, Turn(tuple(np.argsort(order).tolist()) if truth.axes == "xyz" else order))
        for name, order in orders.items()
    }
    fitting = {name: each for name, each in readings.items() if each.shape == wanted}
    resize = {}
    if not fitting and _is_scalable(wanted, flat.shape, noun):
        fitting = {name: each for name, each in readings.items() if not looks_transposed(wanted, each.shape)}
        resize = {} if options.resize else {"resize": "nearest-exact"}
    if not fitting:
        return next(iter(readings.values()))
    (name, first), *rest = fitting.items()
    if name == "xyz" and is_array and not resize:
        rest = [each for each in rest if _rivals_nibabel(*each, first, reshaped(truth, wanted))]
    if any(not np.array_equal(each.values, first.values) for _, each in rest):
        raise InputError(
            "a medical volume's axes run x, y, z, "
            f"and the shapes {truth.shape} and {other.shape} do not tell "
            "in which order the other file has them",
            [Remedy(f"for {name}, {NIFTI_AXES[name]}", {"nifti_axes": name, **resize}) for name in fitting],
        )
    return reshaped(first, truth.shape) if first.shape == wanted else first


def _rivals_nibabel(order: str, reading: StoredImage, as_saved: StoredImage, truth: StoredImage) -> bool:
    """Whether an array of the volume's own shape may yet be in another order than nibabel's.

    ITK's order is a rival until it is ruled out, and a rarer one only once it is proved.
    """
    if order == "zyx":
        return not _fits_far_better(truth, as_saved, reading)
    return _fits_far_better(truth, reading, as_saved)


def _orders(volume: Shape, options: FileOptions, is_array: bool) -> dict[str, tuple[int, ...]]:
    """By name, the distinct orders of a volume's axes that are longer than 1. Time is last, or else first."""
    long = [axis for axis, length in enumerate(volume) if length != 1]
    orders: dict[tuple[int, ...], str] = {}
    for name in [options.nifti_axes] if options.nifti_axes else NIFTI_AXES:
        space = ["xyz".index(letter) for letter in name]
        later = range(3, len(volume))
        axes = [*space, *later] if name.endswith("z") else [*later[::-1], *space]
        if name != "yxz" or is_array or options.nifti_axes:  # No stack has its pages last.
            orders.setdefault(tuple(long.index(axis) for axis in axes if axis in long), name)
    return {name: order for order, name in orders.items()}


def _fits_far_better(truth: StoredImage, reading: StoredImage, usual: StoredImage) -> bool:
    """Whether another reading has under half the errors of the usual one, in whatever encoding."""
    if not truth.shape == reading.shape == usual.shape:
        return False
    some = tuple(slice(None, None, math.ceil(length / _COMPARED)) for length in truth.shape)

    def errors(image: StoredImage) -> int:
        mine, theirs = (each.first_channel[some] for each in (truth, image))
        foregrounds = (mine > mine.mean()) != (theirs > theirs.mean())
        same_values = np.array_equal(np.unique(mine), np.unique(theirs))
        return int(np.count_nonzero(mine != theirs if same_values else foregrounds))

    return 2 * errors(reading) < errors(usual)


def _turned(image: StoredImage, turn: Turn) -> StoredImage:
    """The image with its axes swapped and flipped."""
    valid = None if image.valid is None else turn.apply(image.valid)
    if spacing := image.spacing:
        steps = (*(spacing.steps[axis] for axis in turn.order), *spacing.steps[len(turn.order) :])
        spacing = spacing._replace(steps=steps)
    return image._replace(values=turn.apply(image.values), valid=valid, spacing=spacing)


def reshaped(image: StoredImage, shape: Shape) -> StoredImage:
    """The image with another shape for the same pixels."""
    channels = image.values.shape[-1:] if image.colors else ()
    valid = None if image.valid is None else image.valid.reshape(shape)
    spacing = image.spacing
    if spacing and shape != image.shape:  # Only axes of length 1 come and go.
        long = (step for step, length in zip(spacing.steps, image.shape, strict=True) if length != 1)
        spacing = spacing._replace(steps=tuple(math.nan if length == 1 else next(long) for length in shape))
    return image._replace(values=image.values.reshape(shape + channels), valid=valid, spacing=spacing)


def _long_axes(shape: Shape) -> Shape:
    """The shape without its axes of length 1."""
    return tuple(length for length in shape if length != 1)


def _with_axes_of(wanted: Shape, shape: Shape) -> Shape:
    """The shape with the axes of length 1 that `wanted` has, since formats differ in which they keep."""
    long = _long_axes(shape)
    if long == _long_axes(wanted):
        return wanted
    return long if len(long) == len(wanted) and 1 not in wanted else shape
