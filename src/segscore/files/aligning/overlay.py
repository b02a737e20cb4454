"""Laying a prediction or a mask over the truth, pixel for pixel, or saying why that cannot be done."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from segscore.backends.inputs.shapes import looks_transposed
from segscore.files.aligning.grids import BY_INDEX, Turn, grids_differ, matching_turns
from segscore.files.formats.image import Grid, StoredImage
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
    """Both files with the same axes, which are the truth's. Nothing is copied.

    A prediction that is to be resized keeps its size, and both then have just two axes if they can.
    """
    if are_alike(truth, other):
        return truth, other
    stored = truth.shape, other.shape
    if truth.grid and other.grid and len(truth.grid.shape) == len(other.grid.shape) and not options.by_index:
        other = _onto_grid(truth, other, truth.grid, other.grid, noun)
    elif [truth.axes, other.axes].count("xyz") == 1:
        other = _in_the_same_order(truth, other, noun, options)
    if len(other.shape) != len(truth.shape):
        other = reshaped(other, _with_axes_of(truth.shape, other.shape))
    long = _long_axes(truth.shape), _long_axes(other.shape)
    if long[0] != long[1] and len(long[0]) == len(long[1]) == 2:
        truth, other = reshaped(truth, long[0]), reshaped(other, long[1])
    check_shapes(truth.shape, other.shape, noun, options, stored)
    return truth, other


def check_grids(truth: Grid | None, other: Grid | None, nouns: tuple[str, str], options: FileOptions) -> None:
    """Refuse grids that differ as they are stored. A prediction's needs only the same extent."""
    if truth and other and len(truth.shape) == len(other.shape) and not options.by_index:
        turns = matching_turns(truth, other, "prediction" in nouns)
        if not any(turn.is_none for turn in turns):
            raise grids_differ(truth, other, nouns)


def check_shapes(
    truth: tuple[int, ...],
    other: tuple[int, ...],
    noun: str,
    options: FileOptions,
    stored: Sequence[object] = (),
) -> None:
    """Refuse shapes that differ, unless the prediction is to be resized. `stored` has those of the files."""
    scalable = _is_scalable(truth, other, noun)
    if truth == other or (scalable and options.resize):
        return
    cause = f"the shapes differ, {' against '.join(map(str, stored or (truth, other)))}"
    if looks_transposed(truth, other):
        raise InputError(
            f"{cause}, so the {noun} looks transposed", [Remedy("save it with the truth's axes")]
        )
    if scalable:
        raise InputError(cause, [Remedy("to scale the prediction to the truth", {"resize": "nearest-exact"})])
    if len(other) > len(truth):
        raise InputError(cause, [Remedy("if it holds a score per class, save the argmax")])
    raise InputError(cause + ", and only predictions of two dimensions can be resized" * bool(options.resize))


def _is_scalable(truth: Sequence[int], other: Sequence[int], noun: str) -> bool:
    return noun == "prediction" and len(other) == len(truth) >= 2 and {*other[:-2], *truth[:-2]} <= {1}


def _onto_grid(truth: StoredImage, other: StoredImage, mine: Grid, theirs: Grid, noun: str) -> StoredImage:
    turns = matching_turns(mine, theirs, resized=noun == "prediction" and len(_long_axes(mine.shape)) < 3)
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
    """For a NIfTI volume, whose first axis is x, against a format that may hold its axes in another order."""
    wanted, flat = _long_axes(truth.shape), reshaped(other, _long_axes(other.shape))
    if len(flat.shape) != len(wanted) or len(wanted) < 2:
        return other
    orders = _orders(
        (truth if truth.axes == "xyz" else other).shape, options, "any" in (truth.axes, other.axes)
    )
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
    if name == "xyz" and "any" in (truth.axes, other.axes) and not resize:
        rest = [each for each in rest if _rivals_nibabel(*each, first, reshaped(truth, wanted))]
    if any(not np.array_equal(each.values, first.values) for _, each in rest):
        raise InputError(
            f"a NIfTI volume's axes run x, y, z, and the shapes {truth.shape} and {other.shape} do not tell "
            "in which order the other file has them",
            [Remedy(f"for {name}, {NIFTI_AXES[name]}", {"nifti_axes": name, **resize}) for name in fitting],
        )
    return reshaped(first, truth.shape) if first.shape == wanted else first


def _rivals_nibabel(order: str, reading: StoredImage, as_saved: StoredImage, truth: StoredImage) -> bool:
    """For an array in the volume's own shape. ITK's order must be ruled out, and a rarer one proved."""
    if order == "zyx":
        return not _fits_far_better(truth, as_saved, reading)
    return _fits_far_better(truth, reading, as_saved)


def _orders(volume: tuple[int, ...], options: FileOptions, is_array: bool) -> dict[str, tuple[int, ...]]:
    """By name, the distinct orders of a volume's axes that are longer than 1. Time is last, or else first."""
    long = [axis for axis, length in enumerate(volume) if length != 1]
    orders: dict[tuple[int, ...], str] = {}
    for name in [options.nifti_axes] if options.nifti_axes else NIFTI_AXES:
        space, later = ["xyz".index(letter) for letter in name], range(3, len(volume))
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
    if turn.is_none:
        return image
    valid = None if image.valid is None else turn.apply(image.valid)
    spacing = image.spacing
    if spacing:
        steps = (*(spacing.steps[axis] for axis in turn.order), *spacing.steps[len(turn.order) :])
        spacing = spacing._replace(steps=steps)
    return image._replace(values=turn.apply(image.values), valid=valid, spacing=spacing)


def reshaped(image: StoredImage, shape: tuple[int, ...]) -> StoredImage:
    """The image with another shape for the same pixels."""
    channels = image.values.shape[-1:] if image.colors else ()
    valid = None if image.valid is None else image.valid.reshape(shape)
    spacing = image.spacing
    if spacing and shape != image.shape:  # Only axes of length 1 come and go.
        long = (step for step, length in zip(spacing.steps, image.shape, strict=True) if length != 1)
        spacing = spacing._replace(steps=tuple(math.nan if length == 1 else next(long) for length in shape))
    return image._replace(values=image.values.reshape(shape + channels), valid=valid, spacing=spacing)


def _long_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def _with_axes_of(wanted: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Formats differ in the axes of length 1 that they keep."""
    long = _long_axes(shape)
    if long == _long_axes(wanted):
        return wanted
    return long if len(long) == len(wanted) and 1 not in wanted else shape
