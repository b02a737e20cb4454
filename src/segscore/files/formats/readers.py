"""Opening a file with the reader for its format, and naming the file in any error."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO, TypeVar

from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.known_formats import FORMATS, format_of
from segscore.files.formats.tiff.rasters import Session, Tiff
from segscore.support.errors import InputError, in_context

Result = TypeVar("Result")

_BY_EXTENSION = {name: row.extensions for name, row in FORMATS.items() if not row.signatures}
# Most masks are smaller than this, and so take one read.
_FIRST_READ = 1 << 16


def guarded(what: str, path: str, step: Callable[..., Result], *arguments: Any) -> Result:
    """Run a step of reading, and name the file if it fails. `what` is the file's role, such as "truth".

    Bad data makes decoders raise all kinds of errors, and each becomes a `ValueError`.
    """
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
    """The file's image, which lasts until `buffer` is used again; or a `Tiff`, which is read in windows."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as the read
        for name, extensions in _BY_EXTENSION.items():
            if path.lower().endswith(extensions):
                return _read_stream(name, file, buffer)
        data = file.read(_FIRST_READ)
        name = format_of(data)
        if name == "TIFF":
            return Tiff(path, file, session)
        if FORMATS[name].streamed:
            return _read_stream(name, file, buffer)
        if len(data) == _FIRST_READ:
            data += file.read()
        return _reader(name)(data, buffer)


def version_of(file: int | str) -> tuple[int, int]:
    """What changes when a file, given by its descriptor or its path, is written to."""
    status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
    return status.st_size, status.st_mtime_ns


@cache
def _reader(name: str) -> Callable[[Any, Buffer], StoredImage]:
    return importlib.import_module(f"{__package__}.{FORMATS[name].module}").read  # type: ignore[no-any-return]


def _read_stream(name: str, file: BinaryIO, buffer: Buffer) -> StoredImage:
    """Read a file bit by bit. It may have no checksum to show that half of it is old and half new."""
    before = version_of(file.fileno())
    file.seek(0)
    image = _reader(name)(file, buffer)
    if version_of(file.fileno()) != before:
        raise ValueError("it was changed while it was being read")
    return image
