"""Finding the masks of one side, and the name under which each is paired."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple

from segscore.presets.dataset import Naming

TIFF_EXTENSIONS = (".tif", ".tiff")
EXTENSIONS = (
    ".png",
    ".gif",
    ".bmp",
    ".webp",
    ".jpg",
    ".jpeg",
    ".npy",
    ".nii",
    ".nii.gz",
    ".label",
    *TIFF_EXTENSIONS,
)
ANY_SUFFIX = "*"


class Found(NamedTuple):
    """A file, the folder it lies in below its root (empty, or ending in /), and its name for pairing."""

    path: str
    folder: str
    name: str


def comparable(name: str) -> str:
    """macOS stores accented letters decomposed, and other systems do not."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def stem(name: str) -> str:
    """The name less the format's extension, if it has one."""
    lower = name.lower()
    if not lower.endswith(EXTENSIONS):
        return name
    return name[: -len(".nii.gz")] if lower.endswith(".nii.gz") else name.rpartition(".")[0]


def less_suffix(name: str, suffixes: Collection[str]) -> str | None:
    """A file's name less its extension and the first suffix that fits. A suffix may include the extension."""
    bare = stem(name)
    for suffix in suffixes:
        ending = stem(suffix)
        if bare.endswith(ending) and name.lower().endswith(suffix[len(ending) :].lower()):
            return bare.removesuffix(ending)
    return None


class Listing(NamedTuple):
    """`selected` says that a rule chose the files, and `open_ended` that their names may end in anything."""

    files: list[Found]
    selected: bool
    open_ended: bool


def list_side(root: str, suffix: str | None, naming: Naming, others: Collection[str]) -> Listing:
    """The files under `root` but not under `others`."""
    files = list(_walk(root, "", {os.path.realpath(root)}, {os.path.realpath(other) for other in others}))
    selected, suffixes = False, naming.suffixes
    if suffix is not None and stem(suffix) != suffix and not stem(suffix):
        # A bare extension chooses among formats, and leaves the dataset's own naming in force.
        files, selected, suffix = (
            [each for each in files if each.name.lower().endswith(suffix.lower())],
            True,
            None,
        )
    elif suffix is not None:
        suffixes = (comparable(suffix),)
    if own := _within(files, naming.folder):
        files, selected = own, True
    elif len(copied := _within(files, naming.other_folder)) == len(files):
        files = copied
    if suffixes and ANY_SUFFIX not in suffixes:
        named = ((each, less_suffix(each.name, suffixes)) for each in files)
        chosen = [Found(each.path, each.folder, name) for each, name in named if name is not None]
        if chosen or suffix is not None:
            return Listing(chosen, True, False)
    return Listing(
        [Found(path, folder, stem(name)) for path, folder, name in files], selected, ANY_SUFFIX in suffixes
    )


def _within(files: list[Found], folder: str | None) -> list[Found]:
    """The files that lie in a folder of this name, with the name taken out of their paths."""
    marker = f"/{folder}/"
    inside = (each for each in files if folder and marker in f"/{each.folder}")
    return [each._replace(folder=f"/{each.folder}".replace(marker, "/")[1:]) for each in inside]


def _walk(path: str, folder: str, above: set[str], others: set[str]) -> Iterator[Found]:
    """Links to folders are followed, since datasets are often put together from them, but not in a circle."""
    with os.scandir(path) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(".")]
    for entry in entries:
        if entry.is_dir():
            if (real := os.path.realpath(entry.path)) not in above and real not in others:
                yield from _walk(entry.path, f"{folder}{comparable(entry.name)}/", above | {real}, others)
        elif entry.name.lower().endswith(EXTENSIONS):
            yield Found(entry.path, folder, comparable(entry.name))
