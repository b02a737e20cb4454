"""What NRRD and MetaImage share. SimpleITK reads the size, the type and the grid from the header.

It gets a file only once that is known to point nowhere else. It reads the voxels only of rare layouts, since
it inflates them more slowly (bench/test_files.py), and cannot tell all damaged streams from sound ones.
"""

from __future__ import annotations

import math
import os
import re
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import (
    BEST_DEFLATE_RATIO,
    Buffer,
    Grid,
    StoredImage,
    at_least_3d,
    check_claim,
    check_dtype,
    check_size,
    version_of,
)
from segscore.files.formats.inflating import Inflated
from segscore.files.formats.medical.voxels import TOLERANCE, read_voxels
from segscore.support.optional import require

# Slicer takes about 1 KB of a header for each segment.
_LONGEST_HEADER = 1 << 22
# The libraries under ITK keep their errors and their settings in global variables.
ONE_AT_A_TIME = threading.Lock()
# ITK's x runs to the patient's left and its y to the back, and NIfTI's the other way.
_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


class Storage(NamedTuple):
    """What a header says of its voxels, and SimpleITK does not pass on."""

    image_io: str  # The name of ITK's reader.
    start: int  # Where the header ends.
    data_file: str | None  # The name of the file with the voxels, if they do not follow the header.
    is_deflated: bool
    is_plain: bool  # Whether they are binary, start at once, and have any components side by side.
    is_big_endian: bool
    has_place: bool  # Whether there is a grid, in place of which ITK would make one up.
    has_spacing: bool
    unit: float | None = None  # Of length, in millimetres.


def header_of(file: BinaryIO, end: re.Pattern[bytes], is_all_header: bool = False) -> bytes:
    """The start of a file up to the first match of `end`. With `is_all_header`, it may end without one."""
    for most in (1 << 12, _LONGEST_HEADER):
        file.seek(0)
        data = file.read(most)
        if (found := end.search(data)) and found.end() < most:
            return data[: found.end()]
        if len(data) < most and is_all_header:
            return data
    raise ValueError("its header has no end, so it is cut short or damaged")


def check_sizes(sizes: Sequence[str]) -> None:
    """Refuse the sizes in a header's text before ITK reads them, since its integers would wrap around."""
    if not (sizes and all(size.isdecimal() and int(size) for size in sizes)):
        raise ValueError(f"its header is cut short or damaged: it gives the sizes {' '.join(sizes)!r}")
    check_size(list(map(int, sizes)))


def read_volume(file: BinaryIO, storage: Storage, buffer: Buffer) -> tuple[StoredImage, int]:
    """The voxels as (x, y, z), any later axes, and their components if those are several; and how many."""
    path = str(file.name)
    data_path = _beside(path, storage.data_file) if storage.data_file is not None else path
    start = storage.start if storage.data_file is None else 0
    reader = information(path, storage.image_io)
    size, components, dtype = reader.GetSize(), reader.GetNumberOfComponents(), _dtype(reader.GetPixelID())
    shape = (components, *size)
    if components < 1:
        raise ValueError("its header claims voxels of no components")
    check_size(claimed := size if components == 1 else (*size, components))
    check_dtype(dtype)
    before = version_of(data_path)
    best_ratio = BEST_DEFLATE_RATIO if storage.is_deflated else 1 if storage.is_plain else dtype.itemsize
    check_claim(claimed, math.prod(shape) * dtype.itemsize / best_ratio, max(before[0] - start, 0))
    if storage.is_plain:
        with Path(data_path).open("rb", buffering=0) as data:
            data.seek(start)
            stored = dtype.newbyteorder(">" if storage.is_big_endian else "<")
            values = read_voxels(Inflated(data) if storage.is_deflated else data, shape, stored, buffer)
    else:
        values = simple_itk().GetArrayFromImage(_call(reader.Execute)).reshape(shape[::-1]).T
    if version_of(data_path) != before:
        raise ValueError("it was changed while it was being read")
    values = np.moveaxis(values, 0, -1).reshape(at_least_3d(size) + (components,) * (components > 1))
    pixdim = tuple(step * (storage.unit or 1) for step in reader.GetSpacing()[:3]) * storage.has_spacing
    grid = Grid(values.shape[:3], (_affine(reader),), None, storage.unit) if storage.has_place else None
    return StoredImage(values, grid=grid, tolerance=TOLERANCE, axes="xyz", pixdim=pixdim), components


def simple_itk() -> Any:
    """The library."""
    return require("SimpleITK", "reading NRRD and MetaImage", "simpleitk")


def information(path: str, image_io: str) -> Any:
    """SimpleITK's reader of a file, which has read the header."""
    reader = simple_itk().ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(Path(path).absolute()))
    _call(reader.ReadImageInformation)
    return reader


def _call(step: Callable[[], Any]) -> Any:
    """Call SimpleITK. Of its errors, only the last line is about the file."""
    try:
        with ONE_AT_A_TIME:
            return step()
    except RuntimeError as error:
        *_, reason = (line for line in str(error).strip().splitlines() if not line.startswith("Reason:"))
        reason = re.sub(r"^(ITK ERROR: \S+: |\[nrrd\] \w+: |sitk::ERROR: )", "", reason)
        raise ValueError(f"it is damaged, or of a kind that SimpleITK does not read ({reason})") from None


def _beside(header: str, name: str) -> str:
    """The path of the file that a header names, which must be a plain file in the header's folder."""
    name = name.removeprefix("./")
    if re.search(r"[/\\:%\0]|^LIST|^[-~]?$", name):
        raise ValueError(f"its header names {name!r} for its voxels, but only one file beside it is read")
    path = Path(header).with_name(name)
    if not path.is_file():
        raise ValueError(f"its voxels should be in {path}, which is missing, or is no plain file")
    # Where the header is a link too, both lead into a store such as git-annex's.
    is_beside = Path(os.path.realpath(path)).parent == Path(os.path.realpath(path.parent))
    if not (is_beside or Path(header).is_symlink()):
        raise ValueError(f"its voxels should be in {path}, which is a link to another folder")
    return str(path)


@cache
def _dtype(pixel_id: int) -> np.dtype[Any]:
    dtype: np.dtype[Any] = simple_itk().GetArrayFromImage(simple_itk().Image([1, 1], pixel_id)).dtype
    return dtype


def _affine(reader: Any) -> NDArray[np.float64]:
    """From the indices of a voxel's corner to RAS."""
    axes, affine = reader.GetDimension(), np.eye(4)
    steps, space = np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing(), min(axes, 3)
    affine[:space, :space], affine[:space, 3] = steps[:space, :space], reader.GetOrigin()[:space]
    affine[:3, 3] -= affine[:3, :3].sum(axis=1) / 2
    return _LPS_TO_RAS @ affine
