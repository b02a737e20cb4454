"""Choosing the reader for a file, by its content."""

from __future__ import annotations

import math
import mmap
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.lib import format as npy

from segscore.files.layer import Buffer, Layer, check_dtype, check_size
from segscore.files.nifti import is_nifti, read_nifti
from segscore.files.pillow import read_image
from segscore.files.png import read_png
from segscore.files.tiff import Session, Tiff

Result = TypeVar("Result")

_IMAGES = {
    b"\x89PNG\r\n\x1a\n": "Png",
    b"GIF8": "Gif",
    b"BM": "Bmp",
    b"RIFF": "WebP",
    b"\xff\xd8\xff": "Jpeg",
}
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Most masks are smaller than this, and so take one read.
_FIRST_READ = 1 << 16
# NumPy parses a header with `ast`, which is not safe under threads in some versions of Python.
_NPY_HEADER = threading.Lock()


def guarded(what: str, path: str, step: Callable[..., Result], *arguments: Any) -> Result:
    """Run a step of reading, and name the file if it fails. Bad data raises all kinds of errors."""
    try:
        return step(*arguments)
    except ImportError:
        raise
    except OSError as error:
        if error.errno and error.strerror:
            raise type(error)(f"cannot read the {what} {path}: {error.strerror}") from None
        raise ValueError(f"cannot read the {what} {path}: {error.__cause__ or error}") from None
    except Exception as error:
        raise ValueError(f"cannot read the {what} {path}: {str(error) or type(error).__name__}") from error


def open_file(path: str, buffer: Buffer, session: Session) -> Layer | Tiff:
    """The stored values, which last until `buffer` is used again; or a TIFF, which is read in windows."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as the read
        if path.lower().endswith(".label"):
            return _read_points(path)
        data = file.read(_FIRST_READ)
        for signature, kind in _IMAGES.items():
            if data.startswith(signature):
                if len(data) == _FIRST_READ:
                    data += file.read()
                return (read_png(data, buffer) if kind == "Png" else None) or read_image(data, kind)
        if data.startswith(_TIFF):
            return Tiff(path, session)
        if data.startswith(b"\x93NUMPY"):
            return _read_array(file, data)
        if (zipped := data.startswith(b"\x1f\x8b")) or is_nifti(data):
            file.seek(0)
            return read_nifti(file, zipped, buffer)
    if data.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    raise ValueError("it is not PNG, GIF, BMP, WebP, JPEG, TIFF, NIfTI or .npy" if data else "it is empty")


def _read_points(path: str) -> Layer:
    """SemanticKITTI: 32 bits a point, of which the low 16 are the class and the rest the instance."""
    points, rest = divmod(Path(path).stat().st_size, 4)
    if rest:
        raise ValueError("it is truncated: a .label file has four bytes per point")
    check_size((points,))
    return Layer(np.fromfile(path, "<u2")[::2])


def _read_array(file: BinaryIO, start: bytes) -> Layer:
    """A large array is mapped, not copied."""
    file.seek(0)
    with _NPY_HEADER:
        first = npy.read_magic(file) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    check_size(shape)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which are never unpickled")
    check_dtype(dtype)
    data = start if len(start) < _FIRST_READ else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if len(data) < file.tell() + math.prod(shape) * dtype.itemsize:
        raise ValueError("the array is truncated")
    return Layer(np.ndarray(shape, dtype, data, file.tell(), order="F" if fortran else "C"))
