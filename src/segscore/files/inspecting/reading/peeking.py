"""Quick looks at single files, which choose between ways to pair and read them before all are read."""

from __future__ import annotations

import math
import zipfile
from contextlib import suppress

from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.layers import EVERYTHING, Choice
from segscore.files.formats.readers import guarded, open_file
from segscore.files.formats.tiff.rasters import Session, Tiff
from segscore.files.inspecting.reading.tally import looks_like_a_photograph
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair

_PEEKED = 1024  # The side of the square of a raster that is looked at.


def has_photographs(pair: Pair) -> bool:
    """Whether the truth is a photograph or a scan, or the prediction is one in colour."""
    with Session() as session:
        for path in dict.fromkeys([pair.truth, pair.pred]):
            with suppress(ValueError):  # The census will say what is wrong.
                file = _opened(path, session)
                if isinstance(file, Tiff):
                    size = [min(length, _PEEKED) for length in file.page_shape]
                    top, left = ((n - part) // 2 for n, part in zip(file.page_shape, size, strict=True))
                    file = guarded(
                        "file", path, file.read, file.window(len(file.pages) // 2, top, left, *size)
                    )
                if (path == pair.truth or file.colors) and looks_like_a_photograph(file):
                    return True
    return False


def layers_of(path: str) -> list[str]:
    """What the option for a side's layer could be: the names of an archive's arrays, or a raster's bands."""
    with Session() as session, suppress(ValueError, zipfile.BadZipFile):
        if path.lower().endswith(".npz"):
            with zipfile.ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if isinstance(file := _opened(path, session), Tiff):
            return [str(band) for band in range(1, file.bands + 1)]
    return []


def class_axes_of(pair: Pair, options: FileOptions) -> dict[int, int]:
    """The axes along which a prediction may have a score for each class, with their lengths."""
    with Session() as session, suppress(ValueError):
        truth = _opened(pair.truth, session, options.choices["truth"])
        pred = _opened(pair.pred, session, options.choices["pred"]._replace(scores=None))
        if isinstance(pred, Tiff) and pred.bands > 1:
            is_rgb = pred.bands in (3, 4) and pred.pixel_bytes == pred.bands and not pred.possible_slices
            return {} if is_rgb or options.choices["pred"].layer else {-1: pred.bands}
        shape = pred.stack_shape if isinstance(pred, Tiff) else pred.shape
        if sum(length > 1 for length in shape) == sum(length > 1 for length in truth.shape) + 1:
            # Tools put the classes first or last, and so those are meant if another axis is as long.
            fitting = {k: n for k, n in enumerate(shape) if math.prod(shape) == n * math.prod(truth.shape)}
            long = [axis for axis, length in enumerate(shape) if length > 1]
            return {k: n for k, n in fitting.items() if k in (long[0], long[-1])} or fitting
    return {}


def _opened(path: str, session: Session, choice: Choice = EVERYTHING) -> StoredImage | Tiff:
    return guarded("file", path, open_file, path, Buffer(), session, choice)
