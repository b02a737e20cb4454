"""Opening a file with the reader for its format, and naming the file in any error."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO, TypeVar

from segscore.files.formats.image import Buffer, StoredImage, version_of
from segscore.files.formats.known_formats import FORMATS, format_of
from segscore.files.formats.layers import EVERYTHING, Choice, by_argmax, one_layer
from segscore.files.formats.tiff.rasters import Session, Tiff
from segscore.support.errors import InputError, in_context

Result = TypeVar("Result")

# By extension, the formats that have no signature.
_UNSIGNED = {end: name for name, row in FORMATS.items() if not row.signatures for end in row.extensions}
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


def open_file(path: str, buffer: Buffer, session: Session, choice: Choice = EVERYTHING) -> StoredImage | Tiff:
    """The file's image, which lasts until `buffer` is used again; or a `Tiff`, which is read in windows."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as the read
        if name := _UNSIGNED.get(path[path.rfind(".") :].lower()):
            return _read_stream(name, file, buffer, choice)
        data = file.read(_FIRST_READ)
        name = format_of(data)
        if name == "TIFF":
            tiff = Tiff(path, file, session, choice)
            return by_argmax(tiff.stack(), choice, gaps=True) if tiff.has_scores_in_pages else tiff
        if FORMATS[name].streamed:
            return _read_stream(name, file, buffer, choice)
        if len(data) == _FIRST_READ:
            data += file.read()
        return _read(name, data, buffer, choice)


@cache
def _reader(name: str) -> Callable[..., StoredImage]:
    return importlib.import_module(f"{__package__}.{FORMATS[name].module}").read  # type: ignore[no-any-return]


def _read(name: str, content: bytes | BinaryIO, buffer: Buffer, choice: Choice) -> StoredImage:
    """What is chosen of a file in the format with this name."""
    if FORMATS[name].layered:
        image = _reader(name)(content, buffer, choice)
    else:
        image = one_layer(_reader(name)(content, buffer), choice)
    return by_argmax(image, choice) if choice.scores else image


def _read_stream(name: str, file: BinaryIO, buffer: Buffer, choice: Choice) -> StoredImage:
    """Read a file bit by bit. It may have no checksum to show that half of it is old and half new."""
    before = version_of(file.fileno())
    file.seek(0)
    image = _read(name, file, buffer, choice)
    if version_of(file.fileno()) != before:
        raise ValueError("it was changed while it was being read")
    return image
