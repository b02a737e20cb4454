"""TIFF and GeoTIFF through rasterio, a window at a time."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segscore.extras import require
from segscore.files.layer import Grid, Layer, both, check_dtype, check_size

# Large enough to outweigh opening the files again, which is what empties GDAL's cache (bench/test_files.py).
_WINDOW_BYTES = 1 << 22
_LOSSY = ("JPEG", "YCbCr JPEG", "WEBP", "JXL")
# Python's warning filters are shared by all threads.
_FILTERS = threading.Lock()


class Window(NamedTuple):
    """`directory` is GDAL's number of the page. Overviews and masks have numbers too."""

    directory: int
    top: int
    left: int
    height: int
    width: int


class Session(ExitStack):
    """One thread's GDAL settings, which start with its first TIFF and take as long as opening one."""

    _started = False

    def rasterio(self) -> Any:
        rasterio = require("rasterio", "reading TIFF")
        if not self._started:
            # GDAL would otherwise list the whole folder for each file. It still finds sidecars by name.
            # Checking a file's own keys against the EPSG registry would double the time to open it.
            settings = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "GTIFF_SRS_SOURCE": "GEOKEYS"}
            self.enter_context(rasterio.Env(**settings))
            self._started = True
        return rasterio


class Tiff:
    """One file's header. Its pages make a leading axis; overviews and masks are not pages."""

    def __init__(self, path: str, session: Session) -> None:
        self._path, self._rasterio = str(Path(path).absolute()), session.rasterio()
        self._first: Any = self._open(1)
        first = self._first
        self.page_shape: tuple[int, int] = first.shape
        self.block: tuple[int, int] = first.block_shapes[0]
        self.pixel_bytes: int = first.count * np.dtype(first.dtypes[0]).itemsize
        self.grid = None
        transform, crs = first.transform, None
        if not transform.is_identity:
            crs = first.crs
        elif len(first.gcps[0]) >= 3:
            transform, crs = self._rasterio.transform.from_gcps(first.gcps[0]), first.gcps[1]
        if not transform.is_identity:
            self.grid = Grid(self.page_shape, np.array(transform).reshape(3, 3)[:, [1, 0, 2]], crs)

    @cached_property
    def directories(self) -> list[int]:
        """Of the pages. Listing them reads the header of each, so a task that has its window does not."""
        return [int(name.split(":")[1]) for name in self._first.subdatasets] or [1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.page_shape if len(self.directories) == 1 else (len(self.directories), *self.page_shape)

    def read(self, window: Window) -> Layer:
        """One window of one page."""
        check_size((window.height, window.width))
        reuse = window.directory == 1 and not self._first.closed
        dataset = self._first if reuse else self._open(window.directory)
        with dataset:
            if dataset.shape != self.page_shape:
                raise ValueError(f"its pages differ in size: {self.page_shape} and {dataset.shape}")
            return _read(dataset, window)

    def whole(self) -> Layer:
        """Every page, for pairing with a format that has no windows."""
        check_size(self.shape)
        pages = [self.read(Window(each, 0, 0, *self.page_shape)) for each in self.directories]
        layer = pages[0]._replace(grid=self.grid)
        if len(pages) == 1:
            return layer
        valid = [np.ones(self.page_shape, bool) if page.valid is None else page.valid for page in pages]
        return layer._replace(values=np.stack([page.values for page in pages]), valid=np.stack(valid))

    def _open(self, directory: int) -> Any:
        name = f"GTIFF_DIR:{directory}:{self._path}" if directory > 1 else self._path
        with _FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", self._rasterio.errors.NotGeoreferencedWarning)
            return self._rasterio.open(name, driver="GTiff")


def windows(files: Sequence[Tiff]) -> list[tuple[Window, ...]]:
    """Windows that cover files of one shape, one for each file, in whole blocks where their blocks nest."""
    height, width = files[0].page_shape
    tall, wide = (max(file.block[axis] for file in files) for axis in (0, 1))
    blocks = max(1, _WINDOW_BYTES // max(file.pixel_bytes for file in files) // (tall * wide))
    across = min(blocks, math.ceil(width / wide))
    rows, columns = blocks // across * tall, across * wide
    return [
        tuple(Window(each, top, left, min(rows, height - top), min(columns, width - left)) for each in page)
        for page in zip(*(file.directories for file in files), strict=True)
        for top in range(0, height, rows)
        for left in range(0, width, columns)
    ]


def _read(dataset: Any, window: Window) -> Layer:
    place = (window.top, window.top + window.height), (window.left, window.left + window.width)
    bands, alpha = dataset.count, False
    if bands > 1:
        meanings = [meaning.name for meaning in dataset.colorinterp]
        alpha = meanings[-1] == "alpha"
        bands -= alpha or meanings == ["red", "green", "blue", "undefined"]  # As OpenCV writes RGBA.
        if bands not in (1, 3):
            raise ValueError(f"it has {bands} bands, but a mask has one, or three for colours")
    if bands == 1:
        values = dataset.read(1, window=place)
    else:
        values = np.empty((window.height, window.width, 3), dataset.dtypes[0])
        dataset.read([1, 2, 3], window=place, out=values.transpose(2, 0, 1))
    check_dtype(values.dtype)
    # GDAL's own mask leaves the alpha band out if there is also a nodata tag, or the dtype is wide.
    valid = dataset.read(dataset.count, window=place) != 0 if alpha else None
    if {flag.name for flag in dataset.mask_flag_enums[0]} == {"per_dataset"}:
        valid = both(valid, dataset.read_masks(1, window=place) != 0)
    if values.dtype.kind == "f" and bands == 1:
        valid = both(valid, values == values)
    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    reversible = "LOSSLESS" in structure.get("COMPRESSION_REVERSIBILITY", "")
    lossy = (structure.get("COMPRESSION") in _LOSSY and not reversible) or float(
        structure.get("MAX_Z_ERROR", 0)
    ) > 0.5
    name = f"a TIFF compressed as {structure['COMPRESSION']}" if lossy else None
    return Layer(values, bands == 3, valid, dataset.nodata, lossy=name)
