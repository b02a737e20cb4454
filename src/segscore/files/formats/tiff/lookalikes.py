"""Small TIFFs that are like one which GDAL has opened, as the tiles of a dataset are.

Opening a file with GDAL takes ten times as long as decoding a tile of 256 x 256. A *lookalike* has the tags
of an earlier file, apart from its size and its origin. So what GDAL made of those tags is used again, and
libtiff decodes the pixels (the GeoTIFF folders of bench/test_files.py).
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.tiff.pages import PALETTE, ZERO_IS_BLACK, Directory, Tag

# The tags that may differ.
_OWN = {
    *(Tag.WIDTH, Tag.HEIGHT, Tag.DESCRIPTION, Tag.DATE),
    *(Tag.STRIP_OFFSETS, Tag.STRIP_BYTES, Tag.STRIP_ROWS),
    *(Tag.TILE_OFFSETS, Tag.TILE_BYTES, Tag.TILE_WIDTH, Tag.TILE_HEIGHT),
}
# None, LZW, Deflate under both its codes, PackBits and Zstandard.
_COMPRESSIONS = 1, 5, 8, 32946, 32773, 50000
_MOST_MODELS = 64
# The files that GDAL looks for beside a TIFF, which may give it another place or no-data value.
_AFTER_NAME = ".aux.xml", ".AUX.XML", ".aux", ".AUX"
_AFTER_STEM = [
    case(end)
    for end in (".aux", ".tfw", ".tifw", ".tiffw", ".wld", ".tab", ".xml")
    for case in (str, str.upper)
]


class _Model(NamedTuple):
    """What GDAL made of a file's tags. The first six are as a rasterio dataset has them."""

    dtypes: tuple[str]
    nodata: float | None
    descriptions: tuple[str | None]
    crs: Any
    transform: Any
    gcps: Any
    structure: dict[str, str]  # Its tags in the namespace IMAGE_STRUCTURE.
    colors: Any  # Its colormap, or None.
    origin: tuple[float, float] | None  # Its tie point, if that is not among the tags that must be equal.


class Lookalike:
    """The part of a rasterio dataset that reads a file's only band. `reopen` gives the real dataset."""

    count, closed = 1, False

    def __init__(
        self, path: str, shape: tuple[int, int], model: _Model, reopen: Callable[[str], Any]
    ) -> None:
        self._path, self._model, self._reopen = path, model, reopen
        self.shape, self.block_shapes = shape, [shape]
        self.dtypes, self.nodata, self.descriptions, self.crs, self.transform, self.gcps = model[:6]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True

    def tags(self, ns: str) -> dict[str, str]:
        return self._model.structure

    def colormap(self, band: int) -> Any:
        return self._model.colors

    def read(self, band: int, window: tuple[tuple[int, int], tuple[int, int]]) -> NDArray[Any]:
        """What libtiff cannot decode goes to GDAL, which names the fault."""
        import imagecodecs

        with (
            open(self._path, "rb", buffering=0) as file,  # noqa: PTH123 - a Path costs as much as the read
            suppress(imagecodecs.TiffError, IndexError, ValueError),
        ):
            values: NDArray[Any] = imagecodecs.tiff_decode(file.read(), index=0)
            if (values.shape, values.dtype) == (self.shape, np.dtype(self.dtypes[0])):
                return values[slice(*window[0]), slice(*window[1])]
        with self._reopen(self._path) as dataset:
            return np.asarray(dataset.read(band, window=window))


class Lookalikes:
    """The models that one thread has seen.

    `open_dataset` opens a file with GDAL, which reads each file that has more than `most_bytes` of pixels.
    """

    def __init__(self, open_dataset: Callable[[str], Any], most_bytes: int) -> None:
        self._open, self._most_bytes = open_dataset, most_bytes
        self._models: dict[tuple[Any, ...], _Model] = {}

    def open(self, path: str, page: Directory) -> Any:
        """A dataset, or a `Lookalike`, for a file that has this one page."""
        if not _is_plain(page, self._most_bytes) or _has_sidecar(path):
            return self._open(path)
        origin = _origin(page)
        tags = page.values_but(_OWN | {Tag.TIE_POINTS} if origin else _OWN)
        model = self._models.get(tags)
        if model and origin and (model.transform.c, model.transform.f) == model.origin:
            a, b, _, d, e, _ = model.transform[:6]
            moved = type(model.transform)(a, b, origin[0], d, e, origin[1])
            model = model._replace(transform=moved, origin=origin)
        if model and model.origin == origin:
            return Lookalike(path, (page.number(Tag.HEIGHT), page.number(Tag.WIDTH)), model, self._open)
        dataset = self._open(path)
        if len(self._models) == _MOST_MODELS:
            self._models.clear()
        shared = [getattr(dataset, name) for name in _Model._fields[:6]]
        colors = dataset.colormap(1) if page.number(Tag.PHOTOMETRIC) == PALETTE else None
        self._models[tags] = _Model._make([*shared, dataset.tags(ns="IMAGE_STRUCTURE"), colors, origin])
        return dataset


def _is_plain(page: Directory, most_bytes: int) -> bool:
    """Whether a page is small, has one band of whole bytes, and has each of its blocks in the file."""
    bits, is_tiled = page.number(Tag.BITS), page.count(Tag.TILE_OFFSETS)
    offsets = Tag.TILE_OFFSETS if is_tiled else Tag.STRIP_OFFSETS
    if not (
        page.number(Tag.BANDS, 1) == 1
        and bits in (8, 16, 32, 64)
        and page.number(Tag.COMPRESSION, 1) in _COMPRESSIONS
        and page.number(Tag.PHOTOMETRIC) in ((ZERO_IS_BLACK, PALETTE) if bits == 8 else (ZERO_IS_BLACK,))
        and 0 < page.number(Tag.HEIGHT) * page.number(Tag.WIDTH) * bits <= 8 * most_bytes
        and 0 < page.count(offsets) <= page.number(Tag.HEIGHT) * 16
    ):
        return False
    starts = page.numbers(offsets)
    lengths = page.numbers(Tag.TILE_BYTES if is_tiled else Tag.STRIP_BYTES)
    blocks = zip(starts, lengths, strict=False)
    return len(starts) == len(lengths) and all(0 < start < start + n <= page.file_size for start, n in blocks)


def _origin(page: Directory) -> tuple[float, float] | None:
    """The place on the map of the first pixel, where a page has that and the size of a pixel."""
    if page.count(Tag.TIE_POINTS) != 6 or not page.count(Tag.PIXEL_SCALE):
        return None
    column, row, _, x, y, _ = page.numbers(Tag.TIE_POINTS, real=True)
    return None if column or row else (x, y)


def _has_sidecar(path: str) -> bool:
    stem = path.rpartition(".")[0]
    names = [path + end for end in _AFTER_NAME] + [stem + end for end in _AFTER_STEM]
    return any(os.access(name, os.F_OK) for name in names)
