"""A raster as it lies on the truth's grid. Each window of the truth reads only the part that it needs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.aligning.grids import matching_turns, placement, same_crs
from segscore.files.aligning.nearest import resampled
from segscore.files.aligning.projecting import Box, around, chunks, projected, reprojected
from segscore.files.aligning.ties import cells_as_in_gdal
from segscore.files.formats.image import FITTED, Grid, StoredImage
from segscore.files.formats.tiff.pixels import TiffWindow
from segscore.files.formats.tiff.rasters import Session, Tiff, read_window
from segscore.support.errors import InputError

# The most of a raster that is read at once: twice a window, which leaves room for a slight turn. It
# keeps a finer prediction within the memory that bench/test_files.py allows.
_SOURCE_BYTES = 4 << 20
# The cells that are read beyond the corners, since a projection bends the edges between them.
_MARGIN = 2


class Warp(NamedTuple):
    """How a raster lies on the truth's grid. It travels to workers with each window."""

    own: Grid
    truth: Grid
    pixel_bytes: int  # Of the raster, over all bands.
    # In one coordinate system, the affine from the truth's indices to the raster's. Otherwise None.
    to_own: NDArray[Any] | None
    chunks: tuple[Box, ...]  # The parts of the truth that are resampled apart.


class WarpedTiff(Tiff):
    """An open TIFF whose shape, grid and windows are those of the truth."""

    def __init__(self, raster: Tiff, warp: Warp) -> None:
        vars(self).update(vars(raster))
        self._warp, self.grid, self.block = warp, warp.truth, (1, 1)
        self.page_shape = warp.truth.shape[0], warp.truth.shape[1]
        self.pixel_bytes *= 2  # This halves the windows, of which resampling holds several copies.
        self._first.close()  # Each part is read from a dataset of its own, which empties GDAL's cache.

    def window(self, number: int, top: int, left: int, height: int, width: int) -> TiffWindow:
        box = Box(top, left, height, width)
        warp = self._warp._replace(chunks=tuple(filter(box.meet, self._warp.chunks)))
        return super().window(number, *box)._replace(warp=warp)

    def read(self, window: TiffWindow) -> StoredImage:
        return read_part(self._path, window, self._session)


def on_grid_of(raster: Tiff, truth: Grid) -> Tiff:
    """The georeferenced raster, resampled unless it has the truth's grid already."""
    own, whole = raster.grid, Box(0, 0, *truth.shape)
    assert own is not None
    if matching_turns(truth, own, resized=False):
        return raster
    if FITTED in (*own.forms, *truth.forms):
        raise InputError(
            "a raster is placed only by ground control points; rectify it first, as with gdalwarp"
        )
    if same_crs(truth.crs, own.crs):
        return WarpedTiff(raster, Warp(own, truth, raster.pixel_bytes, placement(truth, own), (whole,)))
    try:
        return WarpedTiff(
            raster, Warp(own, truth, raster.pixel_bytes, None, tuple(chunks(whole, truth, raster)))
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def read_part(path: str, window: TiffWindow, session: Session) -> StoredImage:
    """The image of one window of any raster. Where a warped one does not reach, it is not `valid`."""
    if window.warp is None:
        return read_window(path, window, session)
    session.rasterio()  # For GDAL's settings.
    warp: Warp = window.warp
    box, whole = Box(window.top, window.left, window.height, window.width), None
    pieces = (piece for each in warp.chunks for piece in _pieces(warp, box.meet(each), each))
    for target, source, chunk in pieces:
        # Even a window that misses the raster needs its type, its palette and its tags.
        place = (source or Box(0, 0, 1, 1))._asdict()
        image = read_window(
            path, window._replace(page_shape=(warp.own.shape[0], warp.own.shape[1]), **place), session
        )
        image = _resampled(warp, image, source, target, chunk)._replace(is_window=True)
        if target == box:
            return image
        if whole is None:
            values = np.empty(box[2:] + image.values.shape[2:], image.values.dtype)
            whole = image._replace(values=values, valid=np.ones(box[2:], bool))
        whole.values[target.within(box)] = image.values
        if whole.valid is not None and image.valid is not None:
            whole.valid[target.within(box)] = image.valid
    assert whole is not None
    return whole


def _pieces(warp: Warp, target: Box | None, chunk: Box) -> Iterator[tuple[Box, Box | None, Box]]:
    """Parts of a box of the truth, each with the box of the raster that it needs, if any, and its chunk."""
    assert target is not None
    if warp.to_own is None:
        points = projected(target, warp.truth, warp.own)
    else:
        points = warp.to_own[:2] @ target.points()
    source = around(points, _MARGIN).meet(Box(0, 0, *warp.own.shape))
    if source and source.height * source.width * warp.pixel_bytes > _SOURCE_BYTES and max(target[2:]) > 1:
        for half in target.halves():
            yield from _pieces(warp, half, chunk)
    else:
        yield target, source, chunk


def _resampled(warp: Warp, image: StoredImage, source: Box | None, target: Box, chunk: Box) -> StoredImage:
    """The image of the `source` box, on the `target` box of the truth."""
    if source is None:
        values = np.broadcast_to(image.values, target[2:] + image.values.shape[2:]).copy()
        return image._replace(values=values, valid=np.zeros(target[2:], bool))
    if warp.to_own is None:
        return reprojected(image, source, warp.own, target, chunk, warp.truth)
    to_source = warp.to_own.copy()
    to_source[:2, 2] = warp.to_own[:2] @ [target.top, target.left, 1] - source[:2]
    return resampled(image, to_source, target[2:], cells_as_in_gdal(warp.truth, warp.own, target, source))
