"""The hidden list of the error maps in a folder, which tells them from a user's masks of the same names.

It goes by content as well as by name, since it outlives `rm *`, after which anything may take a map's place.
"""

from __future__ import annotations

import hashlib
import os
import threading
from pathlib import Path

from segscore.support.atomic_write import StrPath

LEDGER = ".segscore-error-maps"


class Ledger:
    """The maps that were written into one folder, by this run or by earlier ones."""

    def __init__(self, folder: StrPath) -> None:
        self._folder, self._path, self._lock = Path(folder), Path(folder, LEDGER), threading.Lock()
        self._lines = set(self._path.read_bytes().split(b"\n")) if self._path.is_file() else set()

    def is_foreign(self, target: Path) -> bool:
        """Whether something lies at this path, and is not a map as it was written."""
        if not target.exists():
            return False
        return not (self._lines and target.is_file() and self._line(target, target) in self._lines)

    def add(self, draft: Path, target: Path) -> None:
        """List a map before its draft takes the place of `target`, so that Ctrl-C leaves none unlisted."""
        if (line := self._line(draft, target)) not in self._lines:
            with self._lock, self._path.open("ab") as file:
                file.write(line + b"\n")

    def _line(self, content: Path, target: Path) -> bytes:
        with content.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return os.fsencode(f"{digest}  {target.relative_to(self._folder).as_posix()}")
