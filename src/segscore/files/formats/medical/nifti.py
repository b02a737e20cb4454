"""NIfTI volumes: nibabel reads the header, and zlib-ng inflates the voxels."""

from __future__ import annotations

import io
import logging
import math
import os
from contextlib import suppress
from typing import Any, BinaryIO

from numpy.typing import NDArray
from zlib_ng import gzip_ng

from segscore.files.formats.image import (
    BEST_DEFLATE_RATIO,
    STRIP,
    Buffer,
    Grid,
    StoredImage,
    at_least_3d,
    check_claim,
    check_dtype,
    check_size,
)
from segscore.files.formats.medical.voxels import TOLERANCE, read_voxels
from segscore.support.optional import require

# nibabel's class for a header of each size.
_HEADERS = {348: "Nifti1Header", 540: "Nifti2Header"}
# nibabel's remarks on the small faults of a header that it mends.
_UNHEARD = logging.Logger("nibabel", logging.CRITICAL + 1)
# By the header's code for metres, millimetres and micrometres.
_MILLIMETRES = {1: 1000.0, 2: 1.0, 3: 0.001}


def read(file: BinaryIO, buffer: Buffer) -> StoredImage:
    """The scaled voxels, as (x, y, z) and then any later axes, such as time. They may live in `buffer`."""
    return Volumes(file).read_all(buffer)


class Volumes:
    """An open file, of which only the header has been read. `shape` has at least three axes."""

    def __init__(self, file: BinaryIO) -> None:
        zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        self._stream: Any = gzip_ng.open(file) if zipped else file  # type: ignore[no-untyped-call]
        self._header = header = _header(self._stream)
        self._claimed, self._dtype = header.get_data_shape(), header.get_data_dtype()
        if min(self._claimed) < 1:
            raise ValueError(f"its header claims the shape {self._claimed}")
        self.shape = at_least_3d(self._claimed)
        # Four bytes say whether extensions follow.
        self._start = max(header.get_data_offset(), self._stream.tell() + 4)
        self._file_size = os.fstat(file.fileno()).st_size
        self._best_ratio = BEST_DEFLATE_RATIO if zipped else 1

    def read_all(self, buffer: Buffer) -> StoredImage:
        """All voxels, of `shape`."""
        self._check(self._claimed)
        self._stream.seek(self._start)
        return self._image(read_voxels(self._stream, self.shape, self._dtype, buffer))

    def read(self, index: int, buffer: Buffer) -> StoredImage:
        """One volume of those along the later axes. Reading them in order inflates the file once."""
        self._check(shape := self.shape[:3])
        size = math.prod(shape) * self._dtype.itemsize
        self._stream.seek(self._start + index * size)
        if index == math.prod(self.shape[3:]) - 1:  # This goes on to the checksum.
            return self._image(read_voxels(self._stream, shape, self._dtype, buffer))
        return self._image(buffer.fill(self._stream, size, STRIP).view(self._dtype).reshape(shape, order="F"))

    def _check(self, held: tuple[int, ...]) -> None:
        """Refuse a header that claims too much, where voxels of this shape are held at once."""
        check_size(held)
        check_dtype(self._dtype)
        size = math.prod(self.shape) * self._dtype.itemsize
        check_claim(self._claimed, (self._start + size) / self._best_ratio, self._file_size)

    def _image(self, values: NDArray[Any]) -> StoredImage:
        header = self._header
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            values = values * slope + intercept
        unit = _MILLIMETRES.get(int(header["xyzt_units"]) % 8)
        pixdim = tuple(float(step) * (unit or 1) for step in header.get_zooms()[:3])
        grid = _grid(header, values.shape[:3], unit)
        return StoredImage(values, grid=grid, tolerance=TOLERANCE, axes="xyz", pixdim=pixdim)


def _grid(header: Any, shape: tuple[int, ...], unit: float | None) -> Grid | None:
    """The header's affines, if it has any. nibabel goes by the sform and ITK often by the qform."""
    affines = {"sform": header.get_sform()} if header["sform_code"] else {}
    if header["qform_code"]:
        with suppress(ValueError):  # The quaternion is too long.
            affines["qform"] = header.get_qform()
    for affine in affines.values():  # NIfTI places a voxel's centre, and a grid its corner.
        affine[:3, 3] -= affine[:3, :3].sum(axis=1) / 2
    return Grid(shape, tuple(affines.values()), None, unit, tuple(affines)) if affines else None


def _header(stream: BinaryIO) -> Any:
    """The header at the start of the stream, as nibabel's object."""
    start = stream.read(4)
    size = min(int.from_bytes(start, "little"), int.from_bytes(start, "big"))  # In either byte order.
    if size not in _HEADERS:
        raise ValueError("it is a gzip file, but holds no NIfTI volume")
    kind = getattr(require("nibabel", "reading NIfTI"), _HEADERS[size])
    header = kind.from_fileobj(io.BytesIO(start + stream.read(size - 4)), check=False)
    header.check_fix(_UNHEARD)  # As nibabel does when it loads a file.
    if header["magic"].item() not in (b"n+1", b"n+2"):
        raise ValueError("it is only the header of a volume; save it as one .nii file")
    return header
