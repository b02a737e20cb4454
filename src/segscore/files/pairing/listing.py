"""Finding the masks of one side, and the name under which each is paired."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from segscore.files.formats.known_formats import EXTENSIONS, RANKED_EXTENSIONS
from segscore.files.pairing.names import ALL_EXTENSIONS, comparable, extension, stem
from segscore.files.pairing.patterns import ANY, Pattern, first_id, has_suffix, known_start, suffix_pattern
from segscore.labels.dataset import Naming

# Links can make the ways to a folder grow without bound, with no circle among them.
_MOST_WAYS = 256


class Found(NamedTuple):
    """A file in a format of masks, which may or may not be a sample."""

    path: str  # As it is opened.
    folder: str  # Where it lies below its side's root: empty, or ending in /.
    name: str  # The file's name at first, and after `select` the name that it is paired by.
    is_readable: bool = True  # Whether it is read. One of `RANKED_EXTENSIONS` is, once it is `promoted`.


def promoted(files: list[Found], wanted: Collection[str] | None = None) -> list[Found]:
    """The files, with those of the lowest rank among the `wanted` paths as masks.

    By default all are wanted, unless some file is a mask already.
    """
    if wanted is None and any(each.is_readable for each in files):
        return files
    paths = [each.path for each in files if not each.is_readable and (wanted is None or each.path in wanted)]
    for extensions in RANKED_EXTENSIONS:
        if chosen := {path for path in paths if path.lower().endswith(extensions)}:
            for path in chosen:
                require_file(path)
            return [Found(*each[:3]) if each.path in chosen else each for each in files]
    return files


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
        self.masks = promoted(self.masks)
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
            elif not name.endswith(ALL_EXTENSIONS):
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
    if not os.path.isfile(path) and os.path.exists(path):  # noqa: PTH110, PTH113
        raise ValueError(f"{path} is a pipe or a device, and not a file")


class Listing(NamedTuple):
    """The files that `select` leaves to one side."""

    files: list[Found]  # Named for pairing.
    selected: bool  # Whether a pattern or a dataset's folder chose them.
    open_ended: bool  # Whether their ids depend on those of the truth.


def select(
    files: list[Found], pattern: Pattern | None, naming: Naming, known: Collection[str] = ()
) -> Listing:
    """A side's own files, named for pairing.

    `pattern` is the user's, `naming` is the dataset's, and `known` has the ids of the truth.
    """
    selected = False
    if pattern and pattern.is_only_an_extension:
        # It chooses among formats, and leaves the dataset's own naming in force.
        files = [each for each in files if each.name.lower().endswith(pattern.extension)]
        selected, pattern = True, None
    if naming.skipped_folders:
        files = [each for each in files if set(naming.skipped_folders).isdisjoint(each.folder.split("/"))]
    if naming.skipped_suffixes and (pattern is None or pattern.ends_in_any):
        files = [each for each in files if not has_suffix(each.name, naming.skipped_suffixes)]
    if naming.shared_name and (pattern is None or pattern.takes_all):
        files = [_named_by_folder(each) if each.name == naming.shared_name else each for each in files]
    if not (pattern and pattern.has_folders):
        if own := _within(files, naming.folder):
            files, selected = own, True
        elif (copied := _within(files, naming.other_folder)) and _readable(copied) == _readable(files):
            files = copied
    if pattern is None and ANY in naming.suffixes:
        pattern = suffix_pattern(ANY)
    if pattern:
        named = (_named(each, pattern.id_of(each.folder, each.name, known)) for each in files)
        return Listing(list(filter(None, named)), selected or not pattern.takes_all, pattern.is_open)
    if patterns := [suffix_pattern(each) for each in naming.suffixes if each]:
        fitted = [_named(each, first_id(patterns, each.folder, each.name)) for each in files]
        if chosen := list(filter(None, fitted)):
            rest = [each for each, found in zip(files, fitted, strict=True) if not found]
            return Listing(chosen + _orphans(rest, chosen, "" in naming.suffixes), True, False)
    stems = [Found(path, folder, stem(name), is_readable) for path, folder, name, is_readable in files]
    return Listing(stems, selected, False)


def _named(file: Found, found: tuple[str, str] | None) -> Found | None:
    """The file with the folder and the id that a pattern found."""
    return found and Found(file.path, *found, file.is_readable)


def _named_by_folder(file: Found) -> Found:
    """A file such as `a/b/labels.npz` as if it were `a/b.npz`."""
    above, slash, name = file.folder[:-1].rpartition("/")
    return file._replace(folder=above + slash, name=name + extension(file.name)) if name else file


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
