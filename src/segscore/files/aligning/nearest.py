"""Resampling within one coordinate system: each pixel takes the value of the cell that its centre lies in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Shape, StoredImage, both

# A centre on the edge between two cells takes the later one, unless `ties` knows better. This share of a cell
# is far above the rounding of world coordinates, which would otherwise decide.
_ON_THE_EDGE = 1e-7
# How many pixels' indices are held at once, where the grids are turned against each other.
_AT_ONCE = 1 << 16


def resampled(
    image: StoredImage, to_image: NDArray[Any], shape: Shape, cells: Sequence[NDArray[Any]] | None = None
) -> StoredImage:
    """The image on a grid of `shape`, and not `valid` where it does not reach. Later axes stay.

    `to_image` is the affine from the indices of that grid's corners to those of the image. Where their
    axes are parallel, `cells` may give the image's index for each index along each axis of the grid.
    """
    steps = to_image[:-1, :-1]
    centre = to_image[:-1, -1] + steps.sum(axis=1) / 2 + _ON_THE_EDGE  # Of the first pixel.
    drifts = np.abs(steps) * shape > _ON_THE_EDGE / 10
    is_parallel = (drifts.sum(axis=0) == 1).all() and (drifts.sum(axis=1) == 1).all()
    look_up = partial(_along_axes, given=cells) if is_parallel else _obliquely
    values, inside = look_up(image.values, steps, centre, shape)
    valid = None if image.valid is None else look_up(image.valid, steps, centre, shape)[0]
    if inside is not None and (later := image.shape[len(shape) :]):
        inside = np.broadcast_to(inside.reshape(shape + (1,) * len(later)), shape + later)
    return image._replace(values=values, valid=both(valid, inside))


def _along_axes(
    array: NDArray[Any],
    steps: NDArray[Any],
    centre: NDArray[Any],
    shape: Shape,
    given: Sequence[NDArray[Any]] | None,
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """For parallel axes: the values, and where they lie inside the array, or None for everywhere."""
    order = np.abs(steps).argmax(axis=0).tolist()
    array = array.transpose(*order, *range(len(order), array.ndim))
    outside = []
    for axis, source in enumerate(order):
        cells = (
            given[axis] if given else np.floor(centre[source] + steps[source, axis] * np.arange(shape[axis]))
        )
        taken = cells.clip(0, array.shape[axis] - 1).astype(np.intp)
        outside.append(cells != taken)
        if (np.diff(taken) == 1).all():
            array = array[(slice(None),) * axis + (slice(taken[0], taken[-1] + 1),)]
        elif abs(array.strides[0]) < abs(array.strides[len(order) - 1]):  # `take` would turn a volume round.
            array = array.T.take(taken, array.ndim - 1 - axis).T
        else:
            array = array.take(taken, axis)
    if not any(each.any() for each in outside):
        return array, None
    inside = np.ones(shape, bool, "F" if array.flags.f_contiguous else "C")
    for axis, each in enumerate(outside):
        inside[(slice(None),) * axis + (each,)] = False
    return array, inside


def _obliquely(
    array: NDArray[Any], steps: NDArray[Any], centre: NDArray[Any], shape: Shape
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The same for any affine, some slices or rows at a time."""
    values, inside = np.empty(shape + array.shape[len(shape) :], array.dtype), np.ones(shape, bool)
    rows = max(1, _AT_ONCE * shape[0] // inside.size)
    for top in range(0, shape[0], rows):
        slab = slice(top, min(top + rows, shape[0]))
        indices, taken = np.ogrid[(slab, *map(slice, shape[1:]))], []
        for axis, start in enumerate(centre):
            offsets = (step * index for step, index in zip(steps[axis], indices, strict=True))
            cells = np.floor(sum(offsets, start))
            taken.append(cells.clip(0, array.shape[axis] - 1).astype(np.intp))
            inside[slab] &= cells == taken[-1]
        values[slab] = array[tuple(taken)]
    return values, inside
