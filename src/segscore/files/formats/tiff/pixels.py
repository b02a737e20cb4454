"""From a window of an open TIFF to its image: which bands are read, and what its tags say of them."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import StoredImage, both, check_dtype, grey_ramp
from segscore.files.formats.layers import CHANNELS, EVERYTHING, Choice, band_order, by_argmax
from segscore.files.formats.tiff.pages import PALETTE, ZERO_IS_BLACK, ZERO_IS_WHITE, Page

_LOSSY = ("JPEG", "YCbCr JPEG", "WEBP", "JXL")


class TiffWindow(NamedTuple):
    """A rectangle of a page, with all that it takes to read it without parsing the file again."""

    page: Page  # The page that it lies in.
    is_first: bool  # Whether that is the file's first, which GDAL opens by the file's name alone.
    sidecar: str | None  # The path of a .msk file that masks the page.
    page_shape: tuple[int, int]  # The page's height and width.
    top: int  # Its first row.
    left: int  # Its first column.
    height: int  # Its number of rows.
    width: int  # Its number of columns.
    choice: Choice = EVERYTHING  # What to make of its bands.
    warp: Any = None  # If its rows and columns are those of another grid, the `Warp` that leads to its own.

    def place(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The range of its rows and that of its columns, as rasterio takes them."""
        return (self.top, self.top + self.height), (self.left, self.left + self.width)


def read_pixels(dataset: Any, window: TiffWindow, path: str) -> StoredImage:
    """A window as (height, width) or (height, width, 3), without the masks that lie outside its page."""
    page, place = window.page, window.place()
    if window.choice.scores:
        return _from_scores(dataset, window)
    chosen, alpha = ([page.band], False) if page.band else _bands(dataset, window.choice)
    bands = len(chosen)
    if page.raw:
        values = _bare_pixels(path, window, *page.raw)
    elif bands == 1:
        values = dataset.read(chosen[0], window=place)
    else:
        values = np.empty((window.height, window.width, 3), dataset.dtypes[0])
        dataset.read(chosen, window=place, out=values.transpose(2, 0, 1))
    check_dtype(values.dtype)
    valid = dataset.read(dataset.count, window=place) != 0 if alpha else None
    if values.dtype.kind == "f" and bands == 1:
        valid = both(valid, values == values)
    is_window = values.shape[:2] != dataset.shape
    image = StoredImage(values, bands == 3, valid, dataset.nodata, lossy=_lossy(dataset), is_window=is_window)
    return _with_palette(image, dataset, page) if bands == 1 else image


def _bands(dataset: Any, choice: Choice) -> tuple[list[int], bool]:
    """The one band or the three to read, from 1, and whether the last band says where there are data."""
    if choice.band or (dataset.count == 1 and choice.layer is None):
        return [choice.band or 1], False
    meanings = [meaning.name for meaning in dataset.colorinterp]
    alpha = meanings[-1] == "alpha"
    # OpenCV leaves the alpha of RGBA undefined.
    shown = dataset.count - (alpha or meanings == ["red", "green", "blue", "undefined"])
    if choice.layer is None and shown in (1, 3):
        return list(range(1, shown + 1)), alpha
    channels = [meaning if meaning in CHANNELS else "" for meaning in meanings]
    names = [own or channel for own, channel in zip(dataset.descriptions, channels, strict=True)]
    is_a_color = choice.layer in CHANNELS and choice.layer not in names
    band = choice.place_among(channels if is_a_color else names, "band") + 1
    # GDAL calls the last of any four bands of bytes alpha, so that counts only beside a colour.
    return [band], alpha and band < dataset.count and (dataset.count == 2 or choice.layer in CHANNELS)


def _from_scores(dataset: Any, window: TiffWindow) -> StoredImage:
    """The argmax over the bands, in the order of the classes."""
    assert window.choice.scores is not None
    order = band_order(dataset.descriptions, window.choice.scores.names)
    scores = dataset.read(order and [place + 1 for place in order], window=window.place())
    check_dtype(scores.dtype)
    is_window = scores.shape[1:] != dataset.shape
    image = StoredImage(scores, nodata=dataset.nodata, lossy=_lossy(dataset), is_window=is_window)
    return by_argmax(image, window.choice._replace(scores=window.choice.scores._replace(axis=0)), gaps=True)


def _lossy(dataset: Any) -> str | None:
    """Words for a page's compression, if that changes values."""
    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    reversible = "LOSSLESS" in structure.get("COMPRESSION_REVERSIBILITY", "")
    inexact = float(structure.get("MAX_Z_ERROR", 0)) > 0.5
    lossy = (structure.get("COMPRESSION") in _LOSSY and not reversible) or inexact
    return f"a TIFF compressed as {structure['COMPRESSION']}" if lossy else None


def _with_palette(image: StoredImage, dataset: Any, page: Page) -> StoredImage:
    """The image of one band, with the palette that its page stores or implies."""
    if page.photometric == PALETTE and page.bits <= 8:
        colors = dataset.colormap(1).values()
        return image._replace(palette=bytes(itertools.chain.from_iterable(color[:3] for color in colors)))
    if page.photometric == ZERO_IS_BLACK and page.bits < 8:
        return image._replace(palette=grey_ramp(page.bits), implied=True)
    if page.photometric == ZERO_IS_WHITE and page.bits == 1:
        return image._replace(palette=grey_ramp(1)[::-1])
    return image._replace(values=image.values.view(bool)) if page.bits == 1 else image


def _bare_pixels(path: str, window: TiffWindow, start: int, dtype: str) -> NDArray[Any]:
    """A window, as (height, width), of a slice that has no directory and lies uncompressed at `start`."""
    width = window.page_shape[1]
    offset = start + window.top * width * np.dtype(dtype).itemsize
    rows = np.fromfile(path, dtype, window.height * width, offset=offset)
    if rows.size < window.height * width:
        raise ValueError("the TIFF is truncated")
    return rows.reshape(-1, width)[:, window.left : window.left + window.width]
