"""TIFF and GeoTIFF through rasterio, a window at a time."""

from __future__ import annotations

import copy
import itertools
import math
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import FITTED, Grid, StoredImage, both, check_size
from segscore.files.formats.layers import EVERYTHING, Choice, argmax_remedy
from segscore.files.formats.tiff.lookalikes import Lookalikes
from segscore.files.formats.tiff.pages import check_whole, read_layout
from segscore.files.formats.tiff.pixels import TiffWindow, read_pixels
from segscore.support.errors import InputError
from segscore.support.optional import require

# Large enough to outweigh opening the files again, which is what empties GDAL's cache (bench/test_files.py).
_WINDOW_BYTES = 1 << 22
# Python's warning filters are shared by all threads.
_WARNING_FILTERS = threading.Lock()


@contextmanager
def allowing_no_grid(rasterio: Any) -> Iterator[None]:
    """Keep rasterio from warning that a dataset which it opens is not georeferenced."""
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield


class Session(ExitStack):
    """One thread's GDAL settings, which start with its first TIFF and take as long as opening one."""

    def __init__(self) -> None:
        super().__init__()
        self._started = False
        # By side, the window whose bands are being read one by one, and its open file.
        self._held: dict[str, tuple[object, Any]] = {}

    @cached_property
    def lookalikes(self) -> Lookalikes | None:
        """None without imagecodecs, and then GDAL reads every file."""
        return Lookalikes(self.open, _WINDOW_BYTES) if find_spec("imagecodecs") else None

    def rasterio(self) -> Any:
        """The library, with the settings in force."""
        rasterio = require("rasterio", "reading TIFF")
        if not self._started:
            # GDAL would otherwise list the whole folder for each file. It still finds sidecars by name.
            # Checking a file's own keys against the EPSG registry would double the time to open it.
            settings = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "GTIFF_SRS_SOURCE": "GEOKEYS"}
            self.enter_context(rasterio.Env(**settings))
            self.callback(self._close_held)
            self._started = True
        return rasterio

    def open(self, path: str, directory: int | None = None) -> Any:
        """The dataset of a file, or of its directory at this offset."""
        rasterio = self.rasterio()
        path = path if os.path.isabs(path) else str(Path(path).absolute())  # noqa: PTH117 - a Path is slow
        with allowing_no_grid(rasterio):
            # Unlike `rasterio.open`, this does not set GDAL up once more, which is a tenth of a small file.
            name = path if directory is None else f"GTIFF_DIR:off:{directory}:{path}"
            return rasterio.io.DatasetReader(name, driver="GTiff")

    def held(self, path: str, window: TiffWindow) -> Any:
        """The dataset of a first page, which stays open until its side reads another window.

        Bands are mostly compressed together. GDAL keeps all that it decoded for one until the file closes.
        """
        side, key = window.choice.side, (path, window.place())
        if side in self._held and self._held[side][0] != key:
            self._held.pop(side)[1].close()
        if side not in self._held:
            self._held[side] = key, self.open(path)
        return self._held[side][1]

    def _close_held(self) -> None:
        while self._held:
            self._held.popitem()[1][1].close()


class Tiff:
    """An open TIFF, of which only the header has been read.

    Attributes:
        pages, depth, axes: As in its `Layout`.
        page_shape: The height and width of a page.
        block: The height and width of a tile or a strip, which is the least that can be decoded.
        pixel_bytes: The size of a pixel, over all bands.
        colors: Whether its bands are taken for R, G and B.
        possible_slices: How many bands it has, if they may be the slices of a volume, or else 0.
        grid: Where it lies, if it is georeferenced.
        has_scores_in_pages: Whether its class axis is no band, so that its argmax needs the whole `stack`.
        bands, nodata: How many bands it has, and the value that its tag gives for no data.
    """

    def __init__(self, path: str, file: BinaryIO, session: Session, choice: Choice = EVERYTHING) -> None:
        self._path, self._session = path, session
        layout = read_layout(file)
        directory = layout.first
        if layout.is_described:
            from segscore.files.formats.tiff.stacks import as_described  # Loads tifffile.

            layout = as_described(layout, path)
        self.pages, self.depth, self.axes = layout.pages, layout.depth, layout.axes
        self._directory = self.pages[0].directory
        self._sidecar = _sidecar(path)
        takes_bands = choice.layer is None and choice.scores is None
        if len(self.pages) == 1 and takes_bands and directory and session.lookalikes:
            self._first = first = session.lookalikes.open(path, directory)
        else:
            self._first = first = session.open(path)
        self.page_shape: tuple[int, int] = first.shape
        self.block: tuple[int, int] = first.block_shapes[0]
        self.pixel_bytes: int = first.count * np.dtype(first.dtypes[0]).itemsize
        self.bands: int = first.count
        self.nodata: float | None = first.nodata
        self.colors = first.count >= 3 and takes_bands
        # tifffile takes a volume of three or four slices for the planes of a colour image.
        self.possible_slices: int = (
            first.count if layout.from_array and first.count > 1 and takes_bands else 0
        )
        self.grid = _grid(first, session)
        self.has_scores_in_pages = choice.scores is not None and first.count == 1
        self._choice = choice._replace(scores=None) if self.has_scores_in_pages else choice
        self._are_bands_planes = layout.from_array
        self._check_class_axis()

    def _check_class_axis(self) -> None:
        """Refuse a class axis that is not the bands.

        rasterio gives those before the rows, and tifffile gives them there or last.
        """
        if scores := self._choice.scores:
            classes, before_rows = self._choice.classes, len(self.depth) if len(self.pages) > 1 else 0
            if self.bands != classes:
                raise ValueError(f"it has {self.bands} bands, and not one for each of the {classes} classes")
            if scores.axis not in (before_rows, -3, before_rows + 2, -1):
                raise InputError(f"axis {scores.axis} is not that of its bands", [argmax_remedy(before_rows)])

    @property
    def shape(self) -> tuple[int, ...]:
        """(height, width), or (pages, height, width) if there are several."""
        return self.page_shape if len(self.pages) == 1 else (len(self.pages), *self.page_shape)

    @property
    def stack_shape(self) -> tuple[int, ...]:
        """(*depth, height, width), which keeps the axes of a hyperstack apart."""
        return (*self.depth, *self.page_shape)

    @property
    def band_names(self) -> list[str]:
        """The description of each band, which may be empty."""
        return [name or "" for name in self._first.descriptions]

    @property
    def band_axis(self) -> int:
        """Where the array that tifffile saved had the bands: before the rows, or last."""
        return -3 if self._are_bands_planes else -1

    def band(self, number: int) -> Tiff:
        """The same file, of which only the band with this number, from 1, is read."""
        own = copy.copy(self)
        own._choice, own.colors, own.possible_slices = self._choice._replace(band=number), False, 0
        return own

    def split_bands(self) -> None:
        """From now on, take the bands for the slices of a volume."""
        bands = range(1, self.possible_slices + 1)
        self.depth = (*self.depth, len(bands)) if len(self.pages) > 1 else (len(bands),)
        self.pages = [page._replace(band=band) for page in self.pages for band in bands]
        self.colors = False
        self.possible_slices = 0
        self.axes = ""

    def arrange_like(self, other: Tiff) -> None:
        """Put the pages of a hyperstack in another's order, if both name the same axes."""
        if len(set(self.axes)) == len(self.axes) > 1 and sorted(self.axes) == sorted(other.axes):
            order = [self.axes.index(axis) for axis in other.axes]
            numbers = np.arange(len(self.pages)).reshape(self.depth).transpose(order)
            self.pages = [self.pages[number] for number in numbers.flat]
            self.depth, self.axes = numbers.shape, other.axes

    def some_planes(self) -> NDArray[Any]:
        """A window in the middle of the first page, as (bands, height, width)."""
        rows, columns = (max(0, length // 2 - 256) for length in self.page_shape)
        planes: NDArray[Any] = self._first.read(window=((rows, rows + 512), (columns, columns + 512)))
        return planes

    def window(self, number: int, top: int, left: int, height: int, width: int) -> TiffWindow:
        """A rectangle of the page with this number."""
        page = self.pages[number]
        is_first = page.directory == self._directory
        sidecar = self._sidecar if is_first else None
        return TiffWindow(page, is_first, sidecar, self.page_shape, top, left, height, width, self._choice)

    def read(self, window: TiffWindow) -> StoredImage:
        """One window of one page."""
        reuse = window.is_first and not self._first.closed
        return read_window(self._path, window, self._session, self._first if reuse else None)

    def whole(self) -> StoredImage:
        """All pages as one image of `shape`, for a sample that cannot be read in windows."""
        check_size(self.shape)
        pages = [self.read(self.window(k, 0, 0, *self.page_shape)) for k in range(len(self.pages))]
        image = pages[0]._replace(grid=self.grid)
        if len(pages) == 1:
            return image
        if len({(page.colors, page.palette, page.lossy, str(page.nodata)) for page in pages}) > 1:
            raise ValueError("its pages differ in their palettes, colours, compression or no-data values")
        valid = None
        if any(page.valid is not None for page in pages):
            valid = np.stack([np.ones(self.page_shape, bool) if p.valid is None else p.valid for p in pages])
        return image._replace(values=np.stack([page.values for page in pages]), valid=valid)

    def stack(self) -> StoredImage:
        """The `whole` image, with the axes of a hyperstack apart."""
        image, shape = self.whole(), self.stack_shape if len(self.pages) > 1 else self.shape
        valid = None if image.valid is None else image.valid.reshape(shape)
        return image._replace(
            values=image.values.reshape(shape + image.values.shape[len(image.shape) :]), valid=valid
        )


def windows(files: Sequence[Tiff]) -> list[tuple[TiffWindow, ...]]:
    """Windows that cover files of one shape, one for each file, in whole blocks where their blocks nest."""
    height, width = files[0].page_shape
    tall, wide = (max(file.block[axis] for file in files) for axis in (0, 1))
    blocks = max(1, _WINDOW_BYTES // max(file.pixel_bytes for file in files) // (tall * wide))
    across = min(blocks, math.ceil(width / wide))
    rows, columns = blocks // across * tall, across * wide
    parts = []
    corners = itertools.product(range(0, height, rows), range(0, width, columns))
    for number, (top, left) in itertools.product(range(len(files[0].pages)), corners):
        size = min(rows, height - top), min(columns, width - left)
        parts.append(tuple(file.window(number, top, left, *size) for file in files))
    return parts


def read_window(path: str, window: TiffWindow, session: Session, dataset: Any = None) -> StoredImage:
    """The image of one window. `dataset` is its page, if that is open already, and is closed afterwards."""
    check_size((window.height, window.width))
    page, sidecar = window.page, window.sidecar
    if window.choice.band and window.is_first:
        source = nullcontext(session.held(path, window))
    else:
        source = dataset or session.open(path, None if window.is_first else page.directory)
    with source as opened:
        if opened.shape != window.page_shape:
            raise ValueError(f"its pages differ in size: {window.page_shape} and {opened.shape}")
        image = read_pixels(opened, window, path)
    if page.mask is None and sidecar is None:
        return image
    # GDAL's own way to the masks opens any file beside this one, in any format, even one that names a URL.
    with session.open(path, page.mask) if page.mask else session.open(str(sidecar)) as mask:
        if mask.shape != window.page_shape:
            raise ValueError(f"its mask has the shape {mask.shape}, not {window.page_shape}")
        return image._replace(valid=both(image.valid, mask.read(1, window=window.place()) != 0))


def _grid(dataset: Any, session: Session) -> Grid | None:
    """Where a raster lies, by its transform or else by its ground control points."""
    t, is_fitted = dataset.transform, dataset.transform.is_identity
    if not is_fitted:
        crs = dataset.crs
    else:
        points, crs = dataset.gcps
        if len(points) < 3 or (t := session.rasterio().transform.from_gcps(points)).is_identity:
            return None
    rows_first = np.array([[t.b, t.a, t.c], [t.e, t.d, t.f], [0, 0, 1]], float)
    return Grid(dataset.shape, (rows_first,), crs, forms=(FITTED,) if is_fitted else ())


def _sidecar(path: str) -> str | None:
    """The file in which GDAL keeps the mask of a raster, if there is one."""
    for sidecar in (f"{path}.msk", f"{path}.MSK"):
        if os.path.isfile(sidecar):  # noqa: PTH113 - a Path costs more than the look
            try:
                check_whole(sidecar)
            except ValueError as error:
                raise ValueError(f"its mask {sidecar} cannot be read: {error}") from None
            return sidecar
    return None
