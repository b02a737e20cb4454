"""Finding the masks of one side, and the name under which each is paired."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from segscore.files.formats.known_formats import DOUBTFUL_EXTENSIONS, EXTENSIONS, UNREAD_EXTENSIONS
from segscore.labels.dataset import Naming

ANY_SUFFIX = "*"  # Pairs a prediction with the truth whose name its own starts with.

_ALL_EXTENSIONS = (*EXTENSIONS, *UNREAD_EXTENSIONS, *DOUBTFUL_EXTENSIONS)
# Links can make the ways to a folder grow without bound, with no circle among them.
_MOST_WAYS = 256


class Found(NamedTuple):
    """A file in a format of masks, which may or may not be a sample."""

    path: str  # As it is opened.
    folder: str  # Where it lies below its side's root: empty, or ending in /.
    name: str  # The file's name at first, and after `select` the name that it is paired by.
    is_readable: bool = True  # Whether its format is one that is read.


def comparable(name: str) -> str:
    """The name with its accented letters composed, since macOS stores them decomposed."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def stem(name: str) -> str:
    """The name less the format's extension, if it has one."""
    lower = name.lower()
    if not lower.endswith(_ALL_EXTENSIONS):
        return name
    return name.rsplit(".", 2 if lower.endswith((".gz", ".bz2", ".zst")) else 1)[0]


def less_suffix(name: str, suffixes: Collection[str]) -> str | None:
    """A file's name less its extension and the first suffix that fits. A suffix may include the extension."""
    bare = stem(name)
    for suffix in suffixes:
        ending = stem(suffix)
        if bare.endswith(ending) and name.lower().endswith(suffix[len(ending) :].lower()):
            return bare.removesuffix(ending)
    return None


def known_start(name: str, known: Collection[str]) -> str:
    """The longest known name that this one starts with, or else the name itself."""
    ends = (end for end in range(len(name), 0, -1) if name[:end] in known and not splits_a_word(name, end))
    return name[: next(ends, None)]


def splits_a_word(name: str, place: int) -> bool:
    """Whether a cut would fall inside a word or a number."""
    around = name[place - 1 : place + 1]
    return place < len(name) and (around.isdigit() or around.isalpha())


class Tree:
    """All that lies under a folder, apart from hidden files and the folders in `others`.

    Links are followed, since datasets are often put together from them. `aliases` leads from each further
    path of one file to its first path. `masks` are in the formats of masks, read or not, with whole names.
    """

    def __init__(self, root: str, others: Collection[str]) -> None:
        self.masks: list[Found] = []
        self.other_files: list[str] = []
        self._others = {os.path.realpath(other) for other in others}
        self._ways: Counter[str] = Counter()
        # Each mask's real folder, whether a link to a folder led there, and whether it is a link itself.
        self._places: list[tuple[str, bool, bool]] = []
        self._walk(root, "", [os.path.realpath(root)], False)
        self.aliases = self._aliases() if any(via or link for _, via, link in set(self._places)) else {}

    def _walk(self, path: str, folder: str, above: list[str], via_link: bool) -> None:
        """Add all under `path`. `above` has the real path of each folder from the root down to this one."""
        with os.scandir(path) as scan:
            entries = [entry for entry in scan if not entry.name.startswith(".")]
        place = above[-1], via_link, False
        for entry in entries:
            name = entry.name.lower()
            if name.endswith(EXTENSIONS) and entry.is_file(follow_symlinks=False):  # By far the most common.
                self.masks.append(Found(entry.path, folder, comparable(entry.name)))
                self._places.append(place)
            elif entry.is_dir() and not name.endswith((".zarr", ".n5")):
                if real := self._enter(entry, above):
                    below = f"{folder}{comparable(entry.name)}/"
                    self._walk(entry.path, below, [*above, real], via_link or entry.is_symlink())
            elif not name.endswith(_ALL_EXTENSIONS):
                if "." not in name and entry.is_symlink() and not Path(entry.path).exists():
                    cause = f"the link {entry.path} is broken, and may stand for a folder of masks"
                    raise FileNotFoundError(cause)
                self.other_files.append(entry.path)
            else:
                if is_readable := name.endswith(EXTENSIONS):
                    require_file(entry.path)
                self.masks.append(Found(entry.path, folder, comparable(entry.name), is_readable))
                self._places.append((above[-1], via_link, entry.is_symlink()))

    def _enter(self, entry: os.DirEntry[str], above: list[str]) -> str | None:
        """The real path of a folder, unless it is another side's, or a link leads back up to it."""
        real = os.path.realpath(entry.path)
        if real in self._others or f"{above[-1]}{os.sep}".startswith(f"{real.rstrip(os.sep)}{os.sep}"):
            return None
        self._ways[real] += 1
        if real in above or self._ways[real] > _MOST_WAYS:
            raise ValueError(f"the link {entry.path} leads to {real} again, by way of other links; remove it")
        return real

    def _aliases(self) -> dict[str, str]:
        """From each further path of a file to its first, which is one without links if there is any.

        A link to a file outside is no alias: stores such as git-annex link all equal files to one.
        """
        first: dict[str, str] = {}
        aliases = {}
        places = zip(self._places, self.masks, strict=True)
        for link, _, path, real in sorted((link, via, mask.path, real) for (real, via, link), mask in places):
            own = os.path.join(real, os.path.basename(path))  # noqa: PTH118, PTH119 - there may be many
            target = os.path.realpath(path) if link else own
            if (original := first.get(target) or first.setdefault(own, path)) != path:
                aliases[path] = original
        return aliases


def require_file(path: str) -> None:
    """Refuse a pipe or a device, which could keep a reader waiting for ever. A broken link fails later."""
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
        raise ValueError(f"{path} is a pipe or a device, and not a file")


class Listing(NamedTuple):
    """The files that `select` leaves to one side."""

    files: list[Found]  # Named for pairing.
    selected: bool  # Whether a suffix or a dataset's folder chose them.
    open_ended: bool  # Whether their names may go on after the truth's.


def select(files: list[Found], suffix: str | None, naming: Naming) -> Listing:
    """A side's own files, named for pairing. `suffix` is the user's, and `naming` the dataset's."""
    selected = False
    suffixes = naming.suffixes
    if suffix is not None and stem(suffix) != suffix and not stem(suffix):
        # A bare extension chooses among formats, and leaves the dataset's own naming in force.
        files = [each for each in files if each.name.lower().endswith(suffix.lower())]
        selected, suffix = True, None
    elif suffix is not None:
        suffixes = (comparable(suffix),)
    if naming.skipped_folders:
        files = [each for each in files if set(naming.skipped_folders).isdisjoint(each.folder.split("/"))]
    if naming.skipped_suffixes and suffix in (None, ANY_SUFFIX):
        files = [each for each in files if less_suffix(each.name, naming.skipped_suffixes) is None]
    if own := _within(files, naming.folder):
        files, selected = own, True
    elif (copied := _within(files, naming.other_folder)) and _readable(copied) == _readable(files):
        files = copied
    if suffixes and ANY_SUFFIX not in suffixes:
        endings = suffixes if suffix is not None else [each for each in suffixes if each]
        chosen, rest = [], []
        for each in files:
            if (name := less_suffix(each.name, endings)) is None:
                rest.append(each)
            else:
                chosen.append(each._replace(name=name))
        if suffix is not None:
            return Listing(chosen, selected=True, open_ended=False)
        if chosen:
            return Listing(chosen + _orphans(rest, chosen, "" in suffixes), selected=True, open_ended=False)
    named = [Found(path, folder, stem(name), is_readable) for path, folder, name, is_readable in files]
    return Listing(named, selected, ANY_SUFFIX in suffixes)


def _orphans(rest: list[Found], chosen: list[Found], anywhere: bool) -> list[Found]:
    """Files that lack the dataset's suffix, and belong to none that have it: beside those, or `anywhere`."""
    names, folders = {each.name for each in chosen}, {each.folder for each in chosen}
    beside = (each._replace(name=stem(each.name)) for each in rest if anywhere or each.folder in folders)
    return [each for each in beside if known_start(each.name, names) not in names]


def _readable(files: list[Found]) -> int:
    """How many of the files are in a format that is read."""
    return sum(each.is_readable for each in files)


def _within(files: list[Found], folder: str | None) -> list[Found]:
    """The files that lie in a folder of this name, with the name taken out of their paths."""
    marker = f"/{folder}/"
    inside = (each for each in files if folder and marker in f"/{each.folder}")
    return [each._replace(folder=f"/{each.folder}".replace(marker, "/")[1:]) for each in inside]
