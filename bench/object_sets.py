"""Masks of objects for the benchmarks."""

import numpy as np
from scipy import ndimage

from segscore.files.synthetic import scene

THINGS = range(11, 19)


def cells(shape=(2048, 2048), count=5000, seed=0):
    """True and predicted ids of round cells.

    The predicted ones are a little off, and a twentieth are elsewhere.
    """
    rng = np.random.default_rng(seed)
    centres, radius = (
        rng.integers(shape, size=(count, len(shape))),
        (np.prod(shape) / count / 8) ** (1 / len(shape)),
    )
    moved = np.clip(centres + rng.integers(-2, 3, centres.shape), 0, np.subtract(shape, 1))
    moved[::20] = rng.integers(shape, size=moved[::20].shape)
    sides = []
    for own in (centres, moved):
        seeds = np.zeros(shape, np.int32)
        seeds[tuple(own.T)] = rng.permutation(count) + 1
        distances, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
        sides.append(np.where(distances < radius, seeds[tuple(nearest)], 0))
    return sides


def street(seed=0, shape=(1024, 2048)):
    """Both sides' classes, and then their segments, with 0 for void."""
    classes, segments = scene(shape, 19, seed=seed), []
    for side in classes:
        ids = np.where(side < 19, side + 1, 0).astype(np.int32)
        for thing in THINGS:
            parts = ndimage.label(side == thing)[0]
            ids = np.where(parts > 0, (thing + 1) * 1000 + parts, ids)
        segments.append(ids)
    return *classes, *segments


def lesions(shape=(240, 240, 155), count=12):
    """Balls of many sizes in a volume of BraTS's size, and a prediction that is a little off."""
    rng, grid = np.random.default_rng(0), np.ogrid[tuple(map(slice, shape))]
    sides = np.zeros((2, *shape), bool)
    for k in range(count):
        centre, radius = rng.integers(20, np.subtract(shape, 20)), 30 / (1 + k / 2)
        for side, shift in zip(sides, (0, 2 if k % 5 < 4 else 19), strict=True):
            side |= sum((axis - at - shift) ** 2 for axis, at in zip(grid, centre, strict=True)) < radius**2
    return sides
