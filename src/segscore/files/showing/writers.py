"""Writing an error map in the format, and on the grid, of its truth."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.medical import itk, metaimage, nrrd
from segscore.files.formats.tiff.rasters import Session, allowing_no_grid
from segscore.report.colors import ERROR_MAP
from segscore.support.optional import require

NOT_SCORED = 255


class Part(NamedTuple):
    """One window of a map."""

    shape: tuple[int, ...]  # Of the whole map.
    start: tuple[int, ...]  # The index of the window's first pixel.
    codes: NDArray[np.uint8]


def _whole(parts: Iterator[Part]) -> NDArray[np.uint8]:
    first = next(parts)
    if first.codes.shape == first.shape:
        return first.codes
    whole = np.empty(first.shape, np.uint8)
    for _, start, codes in itertools.chain([first], parts):
        whole[tuple(slice(at, at + length) for at, length in zip(start, codes.shape, strict=True))] = codes
    return whole


def _with_palette(path: Path, truth: str, parts: Iterator[Part]) -> None:
    from PIL import Image

    image = Image.fromarray(_whole(parts))
    image.putpalette([part for code in range(256) for part in ERROR_MAP.get(code, (0, 0, 0))])
    image.save(path, optimize=False, compress_level=1)


def _greys(path: Path, truth: str, parts: Iterator[Part]) -> None:
    from PIL import Image

    Image.fromarray(_whole(parts)).save(path, lossless=True)  # Only WebP has a use for that.


def _npy(path: Path, truth: str, parts: Iterator[Part]) -> None:
    with path.open("wb") as file:
        np.save(file, _whole(parts).reshape(np.load(truth, mmap_mode="r").shape))


def _npz(path: Path, truth: str, parts: Iterator[Part]) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, errors=_whole(parts))


def _points(dtype: str, path: Path, truth: str, parts: Iterator[Part]) -> None:
    _whole(parts).astype(dtype).tofile(path)


def _nifti(path: Path, truth: str, parts: Iterator[Part]) -> None:
    nibabel = require("nibabel", "writing NIfTI")
    stored = nibabel.load(truth)
    header = stored.header.copy()  # With both of its affines, and their codes.
    header.set_data_dtype(np.uint8)
    header.extensions.clear()
    header["cal_min"], header["cal_max"] = 0, 0
    nibabel.save(type(stored)(_shaped_like(stored.shape, _whole(parts)), None, header), path)


def _shaped_like(truth: tuple[int, ...], codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A map with the axes of its truth's file, or of one volume if that was a layer of it."""
    return codes.reshape(truth if math.prod(truth) == codes.size else truth[:3])


def _by_itk(image_io: str, path: Path, truth: str, parts: Iterator[Part]) -> None:
    library, codes = itk.simple_itk(), _whole(parts)
    stored = itk.information(truth, image_io)
    image = library.GetImageFromArray(_shaped_like(stored.GetSize(), codes).T, isVector=False)
    axes, direction = image.GetDimension(), np.reshape(stored.GetDirection(), (stored.GetDimension(), -1))
    image.SetOrigin(stored.GetOrigin()[:axes])
    image.SetSpacing(stored.GetSpacing()[:axes])
    image.SetDirection(direction[:axes, :axes].ravel().tolist())
    path.touch()  # This says why a folder cannot be written to, which ITK does not.
    with itk.ONE_AT_A_TIME:
        library.WriteImage(image, str(path), useCompression=True, compressionLevel=1)


def _tiff(path: Path, truth: str, parts: Iterator[Part]) -> None:
    with Session() as session:
        rasterio = session.rasterio()  # GDAL's settings nest, so these must begin before the reader's do.
        first = next(parts)
        parts = itertools.chain([first], parts)
        if len(first.shape) > 2:
            _stack(path, truth, _whole(parts))
            return
        with session.open(truth) as stored:
            points, their_crs = stored.gcps
            place = {"gcps": points, "crs": their_crs} if points else {"crs": stored.crs}
            place |= {} if stored.transform.is_identity else {"transform": stored.transform}
            rows, columns = stored.block_shapes[0]
            # With the truth's own blocks, each window fills whole ones, and nothing waits in GDAL's cache.
            blocks = {"blockysize": rows}
            if columns < stored.width:
                blocks |= {"tiled": True, "blockxsize": columns}
        storage = {
            "dtype": "uint8",
            "nodata": NOT_SCORED,
            "compress": "deflate",
            "zlevel": 1,
            "bigtiff": "if_safer",
        }
        with allowing_no_grid(rasterio):
            raster = rasterio.open(path, "w", "GTiff", *first.shape[::-1], 1, **place, **blocks, **storage)
        with raster:
            raster.write_colormap(1, ERROR_MAP)
            for _, (top, left), codes in parts:
                raster.write(codes, 1, window=((top, top + len(codes)), (left, left + codes.shape[1])))


def _stack(path: Path, truth: str, codes: NDArray[np.uint8]) -> None:
    """With the truth's resolution, and from ImageJ, its axes and the distance between its slices."""
    import tifffile

    with tifffile.TiffFile(truth) as stored:
        page, series, described = stored.pages.first, stored.series[0], stored.imagej_metadata or {}
        metadata: dict[str, Any] = {
            name: described[name] for name in ("spacing", "unit") if name in described
        }
        if series.size == codes.size:
            codes = codes.reshape(series.shape)
            metadata |= {"axes": series.axes} if described else {}
        scale = {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    options = {"photometric": "minisblack", "compression": "zlib", "imagej": "axes" in metadata}
    tifffile.imwrite(path, codes, metadata=metadata, **scale, **options)  # type: ignore[arg-type]


# By the name of a format in `FORMATS`: a function of the new file's path, the truth's, and the windows.
WRITERS: dict[str, Callable[[Path, str, Iterator[Part]], None]] = {
    **dict.fromkeys(["PNG", "GIF", "BMP"], _with_palette),
    "WebP": _greys,
    "TIFF": _tiff,
    "NIfTI": _nifti,
    ".npy": _npy,
    ".npz": _npz,
    "SemanticKITTI": partial(_points, "<u4"),
    "nuScenes": partial(_points, "u1"),
    "PGM": _greys,
    "NRRD": partial(_by_itk, nrrd.IMAGE_IO),
    "MetaImage": partial(_by_itk, metaimage.IMAGE_IO),
}
