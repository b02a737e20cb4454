"""The cell that ITK or GDAL takes for a centre that lies exactly between two.

Both mean to take the later one, but the last bits of their world coordinates decide: with steps such as
0.7 mm, some ties go each way. The same sums in the same order give the same cells. For oblique grids those
sums include the library's inverse of a matrix, so there are none here, and the later cell is taken.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.aligning.projecting import Box
from segscore.files.formats.image import Grid

# ITK's position of a centre differs from the exact one by less than this share of a voxel.
_ROUNDING = 1e-6
_GDAL_NUDGE = 1e-10  # What GDAL's warper adds before it rounds down.


def cells_as_in_gdal(truth: Grid, other: Grid, target: Box, source: Box) -> list[NDArray[Any]] | None:
    """For the rows and the columns of a box of the truth, their indices in a box of the other raster."""
    mine, theirs = truth.affines[0], other.affines[0]
    if any(each[0, 0] or each[1, 1] for each in (mine, theirs)):
        return None

    def places(axis: int, indices: NDArray[Any]) -> NDArray[Any]:
        world = 1 - axis  # Rows run along the north, and columns along the east.
        points = mine[world, 2] + (indices + 0.5) * mine[world, axis]
        return np.asarray(-theirs[world, 2] / theirs[world, axis] + points * (1 / theirs[world, axis]))

    rows = places(0, target.top + np.arange(target.height))
    # Along a row, it interpolates between the ends.
    first, last = places(1, np.array([0, truth.shape[1] - 1]))
    columns = first + (last - first) / max(truth.shape[1] - 1, 1) * (target.left + np.arange(target.width))
    return [
        np.where(each < 0, -1, np.floor(each + _GDAL_NUDGE)) - start
        for each, start in ((rows, source.top), (columns, source.left))
    ]


def cells_as_in_itk(truth: Grid, other: Grid, to_other: NDArray[Any]) -> list[NDArray[Any]] | None:
    """For each axis of the truth, the other's index at each voxel, which may lie outside it.

    `to_other` is the affine between their indices. There are none if it does not come from the headers' first
    affines as they stand, as where their units differ.
    """
    mine, theirs = truth.affines[0], other.affines[0]
    if any(np.count_nonzero(each[:3, :3]) != 3 for each in (mine, theirs)):
        return None
    cells = []
    for axis, length in enumerate(truth.shape):
        world = np.abs(mine[:3, axis]).argmax()
        source = np.abs(theirs[world, :3]).argmax()
        indices = np.arange(length + 1.0)
        points = _first_centre(mine, world) + mine[world, axis] * indices
        places = (points - _first_centre(theirs, world)) * (1 / theirs[world, source])
        if axis == 0:  # Along a row, it interpolates between the ends.
            places = places[0] + indices / length * (places[-1] - places[0])
        exact = to_other[source, 3] + to_other[source, axis] * (indices + 0.5) - 0.5
        if np.abs(places - exact).max() > _ROUNDING:
            return None
        places, size = places[:-1], other.shape[source]
        nearest = (np.rint(2 * places + 0.5) // 2).clip(0, size - 1)
        cells.append(np.where((places >= -0.5) & (places < size - 0.5), nearest, -1))
    return cells


def _first_centre(affine: NDArray[Any], world: np.intp) -> float:
    """A header's origin along one axis of the world. Going to the corner may have cost its last bits."""
    corner, half = affine[world, 3], affine[world, :3].sum() / 2
    typed = round(corner + half, 12)
    return float(typed if typed - half == corner and abs(typed) < abs(corner) else corner + half)
