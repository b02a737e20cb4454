"""NIfTI volumes: nibabel reads the header, and zlib-ng inflates the voxels."""

from __future__ import annotations

import io
import math
from typing import Any, BinaryIO

from zlib_ng import gzip_ng

from segscore.extras import require
from segscore.files.layer import Buffer, Grid, Layer, check_dtype, check_size

# Labels that went through scaling or float32 come back slightly off a whole number.
TOLERANCE = 0.05
# Inflating a volume in one call would go through a second copy in fresh pages (bench/test_files.py).
_STRIP = 1 << 18
_HEADER_SIZES = {348: "Nifti1Header", 540: "Nifti2Header"}


def read_nifti(file: BinaryIO, zipped: bool, buffer: Buffer) -> Layer:
    """The scaled voxels, which may live in `buffer`."""
    stream: Any = gzip_ng.open(file) if zipped else file  # type: ignore[no-untyped-call]
    with stream:
        header, position = _header(stream)
        shape, dtype = header.get_data_shape(), header.get_data_dtype()
        if min(shape) < 1:
            raise ValueError(f"its header claims the shape {shape}")
        check_size(shape)
        check_dtype(dtype)
        stream.seek(max(header.get_data_offset(), position + 4))
        size = math.prod(shape) * dtype.itemsize
        memory = buffer.take(size)[:size]
        filled = 0
        while filled < size:
            if not (more := stream.readinto(memory[filled : filled + _STRIP])):
                raise ValueError("the NIfTI file is truncated")
            filled += more
        while zipped and stream.read(_STRIP):  # The checksum comes last.
            pass
    while len(shape) > 3 and shape[-1] == 1:
        shape = shape[:-1]
    values = memory.view(dtype).reshape((*shape, 1, 1)[: max(len(shape), 3)], order="F")
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        values = values * slope + intercept
    grid = None
    if header["sform_code"] or header["qform_code"]:
        # NIfTI places a voxel's centre, and a grid its corner.
        affine = header.get_best_affine()
        affine[:3, 3] -= affine[:3, :3].sum(axis=1) / 2
        grid = Grid(values.shape[:3], affine)
    return Layer(values, grid=grid, tolerance=TOLERANCE)


def is_nifti(start: bytes) -> bool:
    return _header_size(start) is not None


def _header_size(start: bytes) -> int | None:
    sizes = int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")
    return next((size for size in sizes if size in _HEADER_SIZES), None)


def _header(stream: BinaryIO) -> tuple[Any, int]:
    start = stream.read(4)
    if (size := _header_size(start)) is None:
        raise ValueError("it is a gzip file, but holds no NIfTI volume")
    kind = getattr(require("nibabel", "reading NIfTI"), _HEADER_SIZES[size])
    header = kind.from_fileobj(io.BytesIO(start + stream.read(size - 4)))
    if header["magic"].item() not in (b"n+1", b"n+2"):
        raise ValueError("it is only the header of a volume; save it as one .nii file")
    return header, size
