"""Files that appear whole or not at all."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends well, and is removed if not."""
    given = Path(path)
    check_writable(given)
    if given.exists() and not given.is_file():  # A pipe or a device must be written to, never replaced.
        with given.open("wb") as file:
            yield file
        return
    with drafting(given) as draft, draft.open("xb") as file:
        if given.exists():
            draft.chmod(stat.S_IMODE(given.stat().st_mode))
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def drafting(given: Path, extension: str = ".tmp") -> Iterator[Path]:
    """The name of a hidden file to write, which takes the place of `given` if the block ends well."""
    target = real_path(given)
    draft = target.with_name(f".segscore-{os.urandom(8).hex()}{extension}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(given)) from None
    finally:
        draft.unlink(missing_ok=True)


def real_path(path: Path) -> Path:
    """Unlike `resolve` in some versions of Python, this does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def check_writable(path: Path) -> None:
    """Say why `replacing` would fail, without touching anything."""
    folder = real_path(path).parent
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if path.exists() and not path.is_file():
        return
    if path.exists() and _is_printed_to(path):
        raise OSError(f"cannot write {path}: this process prints to that file, and its text would be lost")
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write {path}: the folder {folder} is read-only")


def _is_printed_to(path: Path) -> bool:
    for descriptor in (1, 2):
        with suppress(OSError):  # The stream may be closed.
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return False
