"""Patterns such as `{id}/seg.nii.gz`, which choose the files of a side and say where their ids are.

A suffix is shorthand for the pattern `{id}SUFFIX`, and the suffix `*` for `{id}*`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from segscore.files.pairing.names import comparable, extension, splits_a_word, stem

ID, CLASS, ANY = "{id}", "{class}", "*"


class Pattern:
    """The end of a path, in which `{id}` stands for the sample's id and `*` for any part of one name.

    Attributes:
        text: As the user gave it.
        suffix: What it is shorthand for, if it was given as a suffix.
        extension: The one that it asks for, in lower case. If it is empty, any will do.
        is_open: Whether a `*` shares a name with the id, so that the id may end in several places.
    """

    def __init__(self, text: str, names: Sequence[Sequence[str]], wanted: str, suffix: str | None) -> None:
        """`names` has the parts of each folder's name and of the file's: `ID`, `ANY`, or escaped text."""
        self.text, self.suffix, self.extension, self._names = text, suffix, wanted, names
        self._id_name = next(place for place, parts in enumerate(names) if ID in parts)
        self.is_open = ANY in names[self._id_name]
        parts = [part for name in names for part in ("/", *name)][1:]
        self._before, self._after = parts[: parts.index(ID)], parts[parts.index(ID) + 1 :]
        # A suffix may be a whole name, and the file is then known by its folder.
        own = f"(?P<id>[^/]{'+' if suffix is None else '*'})"
        self._regex = re.compile(_regex(self._before) + own + _regex(self._after, "(?P=id)"))

    @property
    def kind(self) -> str:
        """The option that it was given by, less the name of the side."""
        return "pattern" if self.suffix is None else "suffix"

    @property
    def has_folders(self) -> bool:
        return len(self._names) > 1

    @property
    def ends_in_any(self) -> bool:
        return self._names[-1][-1] == ANY

    @property
    def is_only_an_extension(self) -> bool:
        return bool(self.extension) and not (self._before or self._after)

    @property
    def takes_all(self) -> bool:
        """Whether every file fits, as with `{id}*`."""
        return not (self.extension or self._before) and self._after == [ANY]

    def id_of(self, folder: str, name: str, known: Collection[str] = ()) -> tuple[str, str] | None:
        """The folders that tell a file from others of its id, and that id; or None if it does not fit.

        `folder` is empty or ends in /. Beside a `*`, the id is the longest of those that are `known`, or else
        the longest that fits.
        """
        if self.extension and not name.lower().endswith(self.extension):
            return None
        end = ""
        if self.has_folders:
            folders = folder.split("/")[:-1]
            if (first := len(folders) - len(self._names) + 1) < 0:
                return None
            # A folder that the pattern spells out is the same for all files, and so tells none apart.
            free = [folders[first + k] for k in range(self._id_name) if ANY in self._names[k]]
            folder, end = (_joined(each) for each in ([*folders[:first], *free], folders[first:]))
        found = self.id_in(end + stem(name), known)
        if found is None and self.ends_in_any and not self.extension:  # As in {id}.nii*
            found = self.id_in(end + name, known)
        return None if found is None else (folder, found)

    def id_in(self, path: str, known: Collection[str]) -> str | None:
        """The id in the end of a path, which has as many names as the pattern, and no extension."""
        if not (found := self._regex.fullmatch(path)):
            return None
        if self.is_open and known and found["id"] not in known:
            return max(self._known_ids(path, known), key=len, default=found["id"])
        return found["id"]

    def _known_ids(self, path: str, known: Collection[str]) -> Iterator[str]:
        """Each known id that the path could have. A `*` takes no part of the id's first or last word."""
        before = re.compile(_regex(self._before))
        starts = [k for k in range(len(path) if self._before else 1) if before.fullmatch(path, 0, k)]
        for start, end in itertools.product(starts, range(1, len(path) + 1)):
            if end > start and (own := path[start:end]) in known:
                cuts = [start] * (self._before[-1:] == [ANY]) + [end] * (self._after[:1] == [ANY])
                after = _regex(self._after, re.escape(own))
                if not any(splits_a_word(path, cut) for cut in cuts) and re.fullmatch(after, path[end:]):
                    yield own


def _regex(parts: Iterable[str], own: str = "") -> str:
    """`own` stands for the id. A `*` takes as little as it can, which leaves the longest id."""
    return "".join({ID: own, ANY: "[^/]*?"}.get(part, part) for part in parts)


def _joined(folders: Iterable[str]) -> str:
    return "".join(f"{each}/" for each in folders)


def normal_form(text: str) -> str:
    """A pattern without what says nothing: folders are searched to any depth, and any extension will do."""
    return re.sub(r"^(\./|\*\*/)+|\.\*$", "", comparable(text).replace("\\", "/"))


def parse_pattern(text: str) -> Pattern:
    """The pattern that a user wrote. Raises if it cannot be one."""
    if not isinstance(text, str):
        raise TypeError(f"a pattern is text, such as '{ID}/seg.nii.gz', not {text!r}")
    path = normal_form(text)
    fields = set(re.findall(r"\{[^{}]*\}", path))
    fault = None
    if CLASS in fields:
        fault = f"has {CLASS}, but only the truth and the prediction may have a file for each class"
    elif unknown := sorted(fields - {ID}):
        fault = f"has {unknown[0]}, but only {ID}, {CLASS} and * have a meaning"
    elif not fields:
        fault = f"has no {ID}, which marks the name that the sides share, as in '{ID}/seg.nii.gz'"
    elif "**" in path:
        fault = "has **, but a * stands for a part of one name, so write */ for each folder"
    elif not {"", ".", ".."}.isdisjoint(path.split("/")):
        fault = "is not the end of a file's path below the side's folder"
    if fault:
        raise ValueError(f"the pattern {text!r} {fault}")
    names = [
        [part if part in (ID, ANY) else re.escape(part) for part in re.split(r"(\{id\}|\*)", name) if part]
        or [""]
        for name in stem(path).split("/")
    ]
    return Pattern(text, names, extension(path), None)


@lru_cache(maxsize=256)
def suffix_pattern(suffix: str) -> Pattern:
    """The pattern that a suffix stands for. Apart from a lone `*`, all of it is plain text."""
    ending = ANY if suffix == ANY else re.escape(stem(comparable(suffix)))
    return Pattern(ID + suffix, [[ID, ending] if ending else [ID]], extension(suffix), suffix)


def first_id(patterns: Iterable[Pattern], folder: str, name: str) -> tuple[str, str] | None:
    """`Pattern.id_of`, by the first pattern that fits."""
    for pattern in patterns:
        if found := pattern.id_of(folder, name):
            return found
    return None


def has_suffix(name: str, suffixes: Iterable[str]) -> bool:
    """Whether a file's name ends in one of the suffixes, with or without its extension."""
    return first_id(map(suffix_pattern, suffixes), "", name) is not None


def known_start(name: str, known: Collection[str]) -> str:
    """The longest known name that this one starts with, or else the name itself."""
    return suffix_pattern(ANY).id_in(name, known) or name
