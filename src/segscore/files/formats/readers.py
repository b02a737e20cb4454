"""Choosing the reader for a file, by its content."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

from segscore.files.formats.arrays import read_array, read_points
from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.nifti import is_nifti, read_nifti
from segscore.files.formats.pillow import read_image
from segscore.files.formats.png import read_png
from segscore.files.formats.tiff import Session, Tiff
from segscore.files.formats.tiff_pages import SIGNATURES
from segscore.support.errors import InputError, in_context

Result = TypeVar("Result")

_IMAGES = {
    b"\x89PNG\r\n\x1a\n": "Png",
    b"GIF8": "Gif",
    b"BM": "Bmp",
    b"RIFF": "WebP",
    b"\xff\xd8\xff": "Jpeg",
}
# Most masks are smaller than this, and so take one read.
_FIRST_READ = 1 << 16


def guarded(what: str, path: str, step: Callable[..., Result], *arguments: Any) -> Result:
    """Run a step of reading, and name the file if it fails. Bad data raises all kinds of errors."""
    try:
        return step(*arguments)
    except (ImportError, MemoryError):
        raise
    except InputError as error:
        raise in_context(f"cannot read the {what} {path}: ", error) from None
    except OSError as error:
        if error.errno and error.strerror:
            raise type(error)(f"cannot read the {what} {path}: {error.strerror}") from None
        raise ValueError(f"cannot read the {what} {path}: {error.__cause__ or error}") from None
    except Exception as error:
        raise ValueError(f"cannot read the {what} {path}: {str(error) or type(error).__name__}") from error


def open_file(path: str, buffer: Buffer, session: Session) -> StoredImage | Tiff:
    """The stored values, which last until `buffer` is used again; or a TIFF, which is read in windows."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as the read
        if path.lower().endswith(".label"):
            return _unchanged(file, read_points, buffer)
        data = file.read(_FIRST_READ)
        for signature, kind in _IMAGES.items():
            if data.startswith(signature):
                if len(data) == _FIRST_READ:
                    data += file.read()
                return (read_png(data, buffer) if kind == "Png" else None) or read_image(data, kind)
        if data.startswith(SIGNATURES):
            return Tiff(path, file, session)
        if data.startswith(b"\x93NUMPY"):
            return _unchanged(file, read_array, buffer)
        if (zipped := data.startswith(b"\x1f\x8b")) or is_nifti(data):
            return _unchanged(file, read_nifti, zipped, buffer)
    if data.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    raise ValueError("it is not PNG, GIF, BMP, WebP, JPEG, TIFF, NIfTI or .npy" if data else "it is empty")


def version_of(file: int | str) -> tuple[int, int]:
    """What changes when a file, given by its descriptor or its path, is written to."""
    status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
    return status.st_size, status.st_mtime_ns


def _unchanged(file: BinaryIO, read: Callable[..., StoredImage], *arguments: Any) -> StoredImage:
    """Read a format that has no checksum to show that half of it is old and half new."""
    before = version_of(file.fileno())
    file.seek(0)
    layer = read(file, *arguments)
    if version_of(file.fileno()) != before:
        raise ValueError("it was changed while it was being read")
    return layer
