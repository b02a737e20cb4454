"""TIFF and GeoTIFF through rasterio, a window at a time."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segscore.extras import require
from segscore.files.layer import Grid, Layer, check_dtype, check_size

# Large enough to outweigh opening the files again, which is what empties GDAL's cache (bench/test_files.py).
_WINDOW_BYTES = 1 << 22
_LOSSY = ("JPEG", "YCbCr JPEG", "WEBP", "JXL")
# Python's warning filters are shared by all threads.
_FILTERS = threading.Lock()


class Window(NamedTuple):
    page: int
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
        self._first: Any = self._open(0)
        first = self._first
        self.pages = len(first.subdatasets) or 1
        self.page_shape: tuple[int, int] = first.shape
        self.shape = self.page_shape if self.pages == 1 else (self.pages, *self.page_shape)
        self.block: tuple[int, int] = first.block_shapes[0]
        self.pixel_bytes: int = first.count * np.dtype(first.dtypes[0]).itemsize
        self.grid = None
        if not first.transform.is_identity:
            affine = np.array(first.transform).reshape(3, 3)[:, [1, 0, 2]]
            self.grid = Grid(self.page_shape, affine, first.crs)

    def read(self, window: Window) -> Layer:
        """One window of one page."""
        check_size((window.height, window.width))
        dataset = self._first if self._first is not None and not window.page else self._open(window.page)
        self._first = None
        with dataset:
            if dataset.shape != self.page_shape:
                raise ValueError(f"its pages differ in size: {self.page_shape} and {dataset.shape}")
            return _read(dataset, window)

    def whole(self) -> Layer:
        """Every page, for pairing with a format that has no windows."""
        check_size(self.shape)
        pages = [self.read(Window(page, 0, 0, *self.page_shape)) for page in range(self.pages)]
        layer = pages[0]._replace(grid=self.grid)
        if self.pages == 1:
            return layer
        valid = [np.ones(self.page_shape, bool) if page.valid is None else page.valid for page in pages]
        return layer._replace(values=np.stack([page.values for page in pages]), valid=np.stack(valid))

    def _open(self, page: int) -> Any:
        name = f"GTIFF_DIR:{page + 1}:{self._path}" if page else self._path
        with _FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", self._rasterio.errors.NotGeoreferencedWarning)
            return self._rasterio.open(name, driver="GTiff")


def windows(files: Sequence[Tiff]) -> list[Window]:
    """Windows that cover files of one shape, in whole blocks of each where their blocks nest."""
    height, width = files[0].page_shape
    tall, wide = (max(file.block[axis] for file in files) for axis in (0, 1))
    blocks = max(1, _WINDOW_BYTES // max(file.pixel_bytes for file in files) // (tall * wide))
    across = min(blocks, math.ceil(width / wide))
    rows, columns = blocks // across * tall, across * wide
    return [
        Window(page, top, left, min(rows, height - top), min(columns, width - left))
        for page in range(files[0].pages)
        for top in range(0, height, rows)
        for left in range(0, width, columns)
    ]


def _read(dataset: Any, window: Window) -> Layer:
    place = (window.top, window.top + window.height), (window.left, window.left + window.width)
    bands = dataset.count
    if bands > 1:
        meanings = [meaning.name for meaning in dataset.colorinterp]
        bands -= meanings[-1] == "alpha"
        if bands not in (1, 3):
            raise ValueError(f"it has {bands} bands, but a mask has one, or three for colours")
    if bands == 1:
        values = dataset.read(1, window=place)
    else:
        values = np.empty((window.height, window.width, 3), dataset.dtypes[0])
        dataset.read([1, 2, 3], window=place, out=values.transpose(2, 0, 1))
    check_dtype(values.dtype)
    valid = None
    if any(flag.name == "per_dataset" for flag in dataset.mask_flag_enums[0]):
        valid = dataset.read_masks(1, window=place) != 0
    if values.dtype.kind == "f" and bands == 1:
        valid = values == values if valid is None else valid & (values == values)
    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    lossy = structure.get("COMPRESSION") in _LOSSY and "LOSSLESS" not in structure.get(
        "COMPRESSION_REVERSIBILITY", ""
    )
    name = f"a TIFF compressed as {structure['COMPRESSION']}" if lossy else None
    return Layer(values, bands == 3, valid, dataset.nodata, lossy=name)
