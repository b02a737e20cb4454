"""Finding and reading the photograph or the scan that a sample's masks belong to."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.known_formats import FORMATS
from segscore.files.formats.layers import EVERYTHING
from segscore.files.options import FileOptions
from segscore.files.pairing.listing import Found, Tree
from segscore.files.pairing.names import stem
from segscore.files.pairing.pairs import Pair
from segscore.files.pairing.patterns import known_start
from segscore.support.atomic_write import StrPath, real_path

_BY_PILLOW = tuple(
    end for row in FORMATS.values() if row.module in ("png", "pillow") for end in row.extensions
)


def find_photographs(root: StrPath, pairs: Sequence[Pair], paths: Mapping[str, str]) -> dict[str, str]:
    """The path of each sample's photograph, by its id. `paths` are those of the truth below its folder.

    Its name is the sample's, or starts with that, as in `case_0000`, or is the start of it, as for `a_mask`.
    Failing that, it is the one file in the sample's own folder. Raises if no sample has any.
    """
    if not Path(root).exists():
        raise FileNotFoundError(f"the images {root} do not exist")
    if not Path(root).is_dir():
        if len(pairs) > 1:
            raise ValueError(f"{root} is one image, and there are {len(pairs):,} samples; give their folder")
        return {pairs[0].key: os.fspath(root)}
    masks = {real_path(Path(path)) for pair in pairs for path in pair.paths}
    names = {pair.key: pair.key.rpartition("/")[2] for pair in pairs}
    known = set(names.values())
    by_name: dict[str, list[Found]] = defaultdict(list)
    by_folder: dict[str, list[Found]] = defaultdict(list)
    for file in sorted(Tree(os.fspath(root), ()).masks, key=lambda file: (len(stem(file.name)), file.path)):
        if file.is_readable and real_path(Path(file.path)) not in masks:
            by_name[known_start(stem(file.name), known)].append(file)
            by_folder[file.folder].append(file)
    found = {}
    for key, name in names.items():
        folder = paths[key].removesuffix(paths[key].rpartition("/")[2])
        files = by_name.get(known_start(name, by_name), [])
        beside = [file for file in files if file.folder == folder]
        if not files and folder and len(by_folder[folder]) == 1:
            beside = by_folder[folder]
        if beside or ("/" not in key and len({file.folder for file in files}) == 1):
            found[key] = (beside or files)[0].path
    if not found:
        raise ValueError(
            f"no file in {root} has the name of a sample, such as {pairs[0].key!r}, or starts with it"
        )
    return found


def read_photograph(
    options: FileOptions, pair: Pair, path: str, shape: Sequence[int], steps: Sequence[int]
) -> NDArray[np.uint8]:
    """Every nth pixel along each axis of the truth's `shape`, as greys, or with a last axis of R, G and B."""
    from segscore.files.aligning.windows import WindowReader
    from segscore.files.formats.tiff.rasters import Session

    size = tuple(math.ceil(length / step) for length, step in zip(shape, steps, strict=True))
    if len(shape) == 2 and path.lower().endswith(_BY_PILLOW):
        from PIL import Image, ImageOps

        with Image.open(path) as stored:
            image = stored if stored.size[::-1] == tuple(shape) else ImageOps.exif_transpose(stored)
            _require_proportions(image.size[::-1], shape)
            is_deep = image.mode.startswith(("I", "F"))
            return _as_bytes(np.asarray(image.convert("F" if is_deep else "RGB").resize(list(size[::-1]))))
    if len(shape) == 2 and path.lower().endswith(FORMATS["TIFF"].extensions):
        with Session() as session, session.open(path) as raster:
            _require_proportions(raster.shape, shape)
            bands = raster.read([1, 2, 3] if raster.count >= 3 else 1, out_shape=size)
            return _as_bytes(np.moveaxis(bands, 0, -1) if bands.ndim == 3 else bands)
    choices = options.choices | {"pred": EVERYTHING}
    with WindowReader(options._replace(resize=None, choices=choices)) as reader:
        beside = Pair(pair.key, pair.truth, path, None)
        scan = reader.whole(beside, reader.open(beside)).images[1].first_channel
        return _as_bytes(scan.reshape(shape)[tuple(slice(None, None, step) for step in steps)])


def _require_proportions(own: Sequence[int], shape: Sequence[int]) -> None:
    if not math.isclose(own[0] / own[1], shape[0] / shape[1], rel_tol=0.01):
        raise ValueError(f"it has the shape {tuple(own)}, and the truth {tuple(shape)}")


def _as_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Values of another type are stretched between their 1st and 99th percentiles."""
    if values.dtype == np.uint8:
        return values.copy()
    some = values[tuple(slice(None, None, math.ceil(length / 64)) for length in values.shape)]
    finite = some[np.isfinite(some)].astype(np.float64)
    low, high = np.percentile(finite, [1, 99]).tolist() if finite.size else (0, 1)
    result = np.empty(values.shape, np.uint8)
    for k, plane in enumerate(values):  # One at a time, since a volume in floats would be large.
        result[k] = np.nan_to_num((plane.astype(np.float32) - low) * (255 / (high - low or 1))).clip(0, 255)
    return result
