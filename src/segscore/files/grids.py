"""Checking that two files cover the same ground or the same anatomy."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.layer import Grid, Layer

# How far apart two corners may be, in pixels or voxels.
TOLERANCE = 0.01


def check_grids(
    truth: Grid | None, other: Grid | None, noun: str, resized: bool = False, first: str = "truth"
) -> None:
    """Refuse grids that differ. Under `resized` they need only the same extent."""
    if truth is None or other is None or len(truth.shape) != len(other.shape):
        return
    same_crs = not truth.crs or not other.crs or _same_crs(truth.crs, other.crs)
    if same_crs and truth.shape == other.shape and np.array_equal(truth.affine, other.affine):
        return
    if same_crs and (resized or truth.shape == other.shape):
        corners = np.array(list(itertools.product((0, 1), repeat=len(truth.shape))))
        to_truth = _to_truth(truth, other)
        places = corners * other.shape @ to_truth[:-1, :-1].T + to_truth[:-1, -1]
        if np.abs(places - corners * truth.shape).max() <= TOLERANCE:
            return
    raise ValueError(
        f"the grids differ, so resample the {noun} onto the {first}'s with nearest neighbours:"
        f"\n  {first}: {_describe(truth)}\n  {noun}: {_describe(other)}"
    )


def reoriented(layer: Layer, truth: Grid | None) -> Layer:
    """A volume with its axes swapped and flipped to run like the truth's. Nothing is copied."""
    grid = layer.grid
    if truth is None or grid is None or not len(truth.shape) == len(grid.shape) == 3:
        return layer
    steps = _to_truth(truth, grid)[:3, :3]
    order = np.abs(steps).argmax(axis=1).tolist()
    if sorted(order) != [0, 1, 2]:
        return layer
    values = layer.values.transpose(*order, *range(3, layer.values.ndim))
    affine = grid.affine[:, [*order, 3]]
    for axis in range(3):
        if steps[axis, order[axis]] < 0:
            values = np.flip(values, axis)
            affine[:, 3] += affine[:, axis] * values.shape[axis]
            affine[:, axis] *= -1
    return layer._replace(values=values, grid=Grid(values.shape[:3], affine))


def _same_crs(first: Any, second: Any) -> bool:
    """Writers spell one system in different ways. Finding its code is slow, and so comes second."""
    return bool(first == second or ((code := first.to_epsg()) is not None and code == second.to_epsg()))


def _to_truth(truth: Grid, other: Grid) -> NDArray[Any]:
    """From the other's indices to the truth's; NaN if the truth's affine has no inverse."""
    try:
        return np.linalg.solve(truth.affine, other.affine)
    except np.linalg.LinAlgError:
        return np.full_like(truth.affine, np.nan)


def _describe(grid: Grid) -> str:
    def point(column: NDArray[Any]) -> str:
        return f"({', '.join(f'{value + 0.0:.12g}' for value in column)})"

    *steps, corner = map(point, grid.affine[:-1].T)
    crs = f" in {grid.crs}" if grid.crs else ""
    return f"{' x '.join(map(str, grid.shape))} from corner {corner} in steps of {', '.join(steps)}{crs}"
