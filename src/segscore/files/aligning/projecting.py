"""Resampling a raster from another coordinate system, with GDAL's warper.

The warper cuts its target into chunks, and finds the cells of each row of a chunk by interpolation, to an
eighth of a cell. So its result depends on the chunks. These are the ones that it would choose for the whole
raster, which makes any windows of the truth give the same pixels, and those of `rio warp --like`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Grid, StoredImage
from segscore.files.formats.tiff.rasters import Tiff, allowing_no_grid
from segscore.support.optional import require

# These are GDAL's, from `GDALWarpOperation::CollectChunkListInternal` and `ComputeSourceWindow`.
_CHUNK_BITS = 8 * 64 * 2**20
_POINTS_PER_SIDE = 21
_SMALLEST_CUT = 100


class Box(NamedTuple):
    """A rectangle of pixels."""

    top: int
    left: int
    height: int
    width: int

    def meet(self, other: Box) -> Box | None:
        """What two boxes share, if anything."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - top
        width = min(self.left + self.width, other.left + other.width) - left
        return Box(top, left, height, width) if height > 0 and width > 0 else None

    def halves(self, block: tuple[int, int] = (1, 1)) -> tuple[Box, Box]:
        """The box cut across its longer side, if possible between blocks of this height and width."""
        is_wide = self.width > self.height
        half, step = (self.width // 2, block[1]) if is_wide else (self.height // 2, block[0])
        half = half // step * step or half
        if is_wide:
            return self._replace(width=half), self._replace(left=self.left + half, width=self.width - half)
        return self._replace(height=half), self._replace(top=self.top + half, height=self.height - half)

    def within(self, outer: Box) -> tuple[slice, slice]:
        """Its rows and columns in an array that holds the outer box."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.height), slice(left, left + self.width)

    def points(self) -> NDArray[np.float64]:
        """A lattice from corner to corner, as (3, points) of rows, columns and ones."""
        shares = np.linspace(0, 1, _POINTS_PER_SIDE)
        rows, columns = np.meshgrid(self.top + shares * self.height, self.left + shares * self.width)
        return np.stack([rows.ravel(), columns.ravel(), np.ones(rows.size)])


def around(points: NDArray[Any], margin: int = 0) -> Box:
    """The smallest box that holds the finite ones of (2, points) rows and columns, with a margin."""
    points = points[:, np.isfinite(points).all(axis=0)]
    if not points.size:
        return Box(0, 0, 0, 0)
    top, left = (math.floor(each) - margin for each in points.min(axis=1))
    bottom, right = (math.ceil(each) + margin for each in points.max(axis=1))
    return Box(top, left, bottom - top, right - left)


def projected(box: Box, truth: Grid, other: Grid) -> NDArray[Any]:
    """Where the `points` of a box of the truth lie in the other raster, as (2, points).

    Some may lie nowhere.
    """
    east, north, _ = truth.affines[0] @ box.points()
    places = _transformed(truth.crs, other.crs, east, north)
    places = places[:, np.isfinite(places).all(axis=0)]
    if other.crs.is_geographic:  # Its longitudes may run from 0 to 360.
        middle = other.affines[0][0] @ [other.shape[0] / 2, other.shape[1] / 2, 1]
        places[0] -= 360 * np.trunc((places[0] - middle) / 180.000001).clip(-1, 1)
    return np.linalg.solve(other.affines[0], np.vstack([places, np.ones(places.shape[1])]))[:2]


def _transformed(source: Any, target: Any, east: NDArray[Any], north: NDArray[Any]) -> NDArray[Any]:
    """Points as (2, points), infinite outside a projection's domain. There rasterio may raise."""
    warp, errors = (require(f"rasterio.{name}", "aligning rasters") for name in ("warp", "_err"))
    try:
        return np.array(warp.transform(source, target, east, north))
    except errors.CPLE_NotSupportedError:
        raise ValueError(f"GDAL knows no way from {source} to {target}") from None
    except errors.CPLE_BaseError:
        if len(east) == 1:
            return np.full((2, 1), np.inf)
        halves = zip(np.array_split(east, 2), np.array_split(north, 2), strict=True)
        return np.hstack([_transformed(source, target, *half) for half in halves])


def chunks(box: Box, truth: Grid, raster: Tiff) -> Iterator[Box]:
    """The chunks into which GDAL would cut a box of the truth, to warp a raster onto it."""
    assert raster.grid is not None
    wanted = around(projected(box, truth, raster.grid))
    found = wanted.meet(Box(0, 0, *raster.page_shape)) or Box(0, 0, 0, 0)
    height, width = (
        whole if own > 0.9 * whole else own for own, whole in zip(found[2:], raster.page_shape, strict=True)
    )
    bits = 8 * raster.pixel_bytes + raster.bands * (raster.nodata is not None)
    is_large = (height * width + box.height * box.width) * bits > _CHUNK_BITS and max(box[2:]) > 2
    is_sparse = 0 < height * width < wanted.height * wanted.width / 2 and max(box[2:]) > _SMALLEST_CUT
    if not (is_large or is_sparse):
        yield box
        return
    block = raster.block
    if block[1] == raster.page_shape[1]:  # The strips of the copy would be as wide as the truth.
        block = block[0], truth.shape[1]
    long_side, short_side = (width, height) if box.width > box.height else (height, width)
    is_alike = long_side * min(box[2:]) < 6 * short_side * max(box[2:])
    by_blocks = is_alike and box.height // 2 >= block[0] and box.width // 2 >= block[1]
    for half in box.halves(block if by_blocks else (1, 1)):
        yield from chunks(half, truth, raster)


def reprojected(
    image: StoredImage, source: Box, own: Grid, target: Box, chunk: Box, truth: Grid
) -> StoredImage:
    """The image of a `source` box of a raster, on a `target` box of the truth that lies in one chunk."""
    rasterio, warp = (require(name, "aligning rasters") for name in ("rasterio", "rasterio.warp"))
    # GDAL moves the bytes of the values, whatever their type, and one more that says where there are data.
    planes = np.ascontiguousarray(image.values).view(np.uint8).reshape(*source[2:], -1).transpose(2, 0, 1)
    *of_values, of_data = bands = list(range(1, len(planes) + 2))
    rows = target._replace(left=chunk.left, width=chunk.width)
    with _in_memory(source, own, len(bands)) as given, _in_memory(rows, truth, len(bands)) as warped:
        given.write(planes, of_values)
        has_data = np.ones(source[2:], np.uint8) if image.valid is None else image.valid.view(np.uint8)
        given.write(has_data, of_data)
        # Both options keep it from cutting the rows again.
        options = {"warp_mem_limit": 2047, "SRC_FILL_RATIO_HEURISTICS": "NO"}
        warp.reproject(rasterio.band(given, bands), rasterio.band(warped, bands), **options)
        place = tuple((each.start, each.stop) for each in target.within(rows))
        stored = np.empty((*target[2:], len(planes)), np.uint8)
        warped.read(of_values, window=place, out=stored.transpose(2, 0, 1))
        valid = warped.read(of_data, window=place).view(bool)
    values = stored.view(image.values.dtype).reshape(target[2:] + image.values.shape[2:])
    # Unlike 0, this is sure to be a colour or an index that the file has.
    values[~valid] = image.values[0, 0]
    return image._replace(values=values, valid=valid)


def _in_memory(box: Box, grid: Grid, bands: int) -> Any:
    """A dataset of bytes on a box of a grid.

    Given arrays, rasterio makes its own, and warns under threads.
    """
    rasterio = require("rasterio", "aligning rasters")
    columns_first = grid.affines[0] @ [[0, 1, box.top], [1, 0, box.left], [0, 0, 1]]
    place = {"crs": grid.crs, "transform": rasterio.Affine(*columns_first[:2].ravel())}
    with allowing_no_grid(rasterio):
        return rasterio.open("part", "w+", "MEM", box.width, box.height, bands, dtype="uint8", **place)
