"""One attempt to match the files of the sides by name, and all that is wrong with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from segscore.files.formats.known_formats import DOUBTFUL_EXTENSIONS, READ_EXTENSIONS
from segscore.files.pairing.listing import Found, Listing, promoted, select
from segscore.files.pairing.names import comparable, extension, stem
from segscore.files.pairing.patterns import Pattern
from segscore.labels.dataset import Naming
from segscore.labels.scheme import NOUNS
from segscore.support.errors import abridge


class Place(NamedTuple):
    """Where one side's files are, and how to tell them from others there."""

    root: str  # A folder, or a single file.
    pattern: Pattern | None  # The user's, which may have been given as a suffix.
    naming: Naming  # The dataset's own.


# Both have the keys "truth", "pred" and perhaps "mask".
Places: TypeAlias = Mapping[str, Place]
FilesBySide: TypeAlias = Mapping[str, list[Found]]


class Match(NamedTuple):
    """The outcome of one attempt, which has succeeded if it has no `problems`."""

    keys: list[str]  # The samples to score, in order.
    paths: dict[str, dict[str, list[str]]]  # By side and key, the files, of which there should be one.
    unread: list[str]  # The masks that would be samples, but are in formats that are not read.
    problems: list[str]  # A line for each kind of fault.
    paired: int  # How many keys have exactly one file on each side.
    missing: list[str]  # The keys that have no prediction, whatever becomes of them.

    @property
    def lacks_only_predictions(self) -> bool:
        """Whether some keys pair, and the one problem is that others have no prediction."""
        return bool(self.paired and self.missing) and len(self.problems) == 1


class Wanted(NamedTuple):
    """Which of the truth's files are samples."""

    listed: Sequence[str] | None = None  # Only these, if there is a list.
    missing: str = "error"  # For one that has no prediction: "error", "skip" or "empty".


def choose_files(places: Places, masks: FilesBySide) -> dict[str, list[Found]]:
    """Each side's own files of those in its folder, named for pairing."""
    listings = {side: select(masks[side], place.pattern, place.naming) for side, place in places.items()}
    found: dict[str, list[Found]] = {}
    for side, place in places.items():
        files = promoted(_own_files(side, places, listings))
        if not any(each.is_readable for each in files):
            others = f" (and not {_extensions([each.path for each in files])})" if files else ""
            formats = " ".join(READ_EXTENSIONS) + others
            raise ValueError(
                f"no file in {place.root} {_rule(side, place.pattern)}; the formats are {formats}"
            )
        if listings[side].open_ended and side != "truth" and "truth" in found:
            names = {each.name for each in found["truth"]}
            own = {each.path for each in files}
            renamed = select(masks[side], place.pattern, place.naming, names).files
            files = promoted([each for each in renamed if each.path in own])
        found[side] = files
    return found


def _rule(side: str, pattern: Pattern | None) -> str:
    """What it takes to be one of a side's files, for a message."""
    if pattern and pattern.suffix is None:
        return f"fits {pattern.text!r}, the {NOUNS[side]}'s pattern"
    if pattern and pattern.suffix:
        return f"ends in {pattern.suffix!r}, the {NOUNS[side]}'s suffix"
    return "is a mask"


def match(found: FilesBySide, wanted: Wanted) -> Match:
    """Pair the files that `choose_files` gave."""
    listed = wanted.listed
    readable = {side: [each for each in files if each.is_readable] for side, files in found.items()}
    paths = _by_key(readable)
    truth = paths["truth"]
    keys = sorted(truth if listed is None else _listed_keys(listed, readable["truth"], truth))
    unread = _unread(found, keys, paths, listed is not None)
    if unread and (more := {side: promoted(files, set(unread)) for side, files in found.items()}) != found:
        return match(more, wanted)
    problems = [f"{_extensions(unread)} files cannot be read: {abridge(unread, 3)}"] if unread else []
    predicted = paths.get("pred", truth)
    unpredicted = [key for key in keys if key not in predicted and key in truth]
    # If nothing is predicted, the names are wrong.
    is_allowed = wanted.missing != "error" and len(unpredicted) < len(keys)
    if is_allowed and wanted.missing == "skip":
        keys = sorted(set(keys).difference(unpredicted))
    for side, by_key in paths.items():
        noun = NOUNS[side]
        missing = [key for key in keys if key not in by_key]
        if missing and not (side == "pred" and is_allowed):
            have = "listed, but no" if side == "truth" else "no"
            problems.append(f"{have} {noun} for {len(missing):,} of {len(keys):,}: {abridge(missing)}")
        if side == "pred" and listed is None and (extra := sorted(by_key.keys() - truth.keys())):
            problems.append(f"no truth for {len(extra):,} of the predictions: {abridge(extra)}")
        if twice := [sorted(by_key[key]) for key in keys if len(by_key.get(key, ())) > 1]:
            shown = "; ".join(" and ".join(each[:3]) for each in twice[:3])
            problems.append(f"more than one {noun} for {len(twice):,} of {len(keys):,}: {shown}")
    paired = len(keys)
    if problems or unpredicted:
        paired = sum(all(len(by_key.get(key, ())) == 1 for by_key in paths.values()) for key in keys)
    return Match(keys, paths, unread, problems, paired, unpredicted)


def _own_files(side: str, places: Places, listings: Mapping[str, Listing]) -> list[Found]:
    """One side's files. In a shared folder, a side with no rule of its own takes what the others leave."""
    root, _, naming = places[side]
    files, selected, _ = listings[side]
    beside = [other for other in places if other != side and Path(places[other].root).samefile(root)]
    if selected or not beside:
        return files
    if naming.folder and any(listings[other].selected for other in beside):
        raise ValueError(f"{root} has no {naming.folder} folder with masks in it")
    taken = {each.path for other in beside if listings[other].selected for each in listings[other].files}
    left = [each for each in files if each.path not in taken]
    # A folder of nothing but truth, given twice with no suffix, is a check that it scores 1.
    has_own = any(each.is_readable for each in left)
    patterns = (places[each].pattern for each in (side, *beside))
    return left if has_own or any(each and each.suffix != "" for each in patterns) else files


def _by_key(found: FilesBySide) -> dict[str, dict[str, list[str]]]:
    """Each side's paths by key. A name that occurs in several folders of a side gets its folder in front."""
    repeated = set()
    for files in found.values():
        first: dict[str, str] = {}
        repeated |= {name for _, folder, name, _ in files if first.setdefault(name, folder) != folder}
    keyed: dict[str, dict[str, list[str]]] = {side: {} for side in found}
    for side, files in found.items():
        for path, folder, name, _ in files:
            keyed[side].setdefault(folder + name if name in repeated else name, []).append(path)
    return keyed


def _listed_keys(listed: Sequence[str], files: list[Found], keyed: Mapping[str, list[str]]) -> set[str]:
    """The keys that a list names. A line may also be a truth's name or relative path, with any extension."""
    if all(line in keyed for line in listed):
        return set(listed)
    key_of = {path: key for key, paths in keyed.items() for path in paths}
    spellings: dict[str, set[str]] = {}
    for path, folder, name, _ in files:
        for short in (name, stem(comparable(Path(path).name))):
            for spelling in (short, folder + short):
                spellings.setdefault(spelling, set()).add(key_of[path])
    wanted = set()
    for line in listed:
        keys = {line} if line in keyed else spellings.get(stem(line.removeprefix("./")), {line})
        if len(keys) > 1:
            choices = abridge(sorted(keys))
            raise ValueError(f"{line!r} in the list could be {choices}; list it with its folder")
        wanted |= keys
    return wanted


def _unread(
    found: FilesBySide, keys: Sequence[str], paths: Mapping[str, Collection[str]], listed: bool
) -> list[str]:
    """The files in other formats that would be samples, and are not just another copy of one."""
    unread = []
    for side, files in found.items():
        readable = [each for each in files if each.is_readable]
        if len(files) == len(readable):
            continue
        missing = {stem(key) for key in keys if key not in paths[side]}
        here = {(each.folder, each.name) for each in readable}
        names = Counter(each.name for each in readable)
        theirs = {(each.folder, each.name) for other in found if other != side for each in found[other]}
        their_names = {name for _, name in theirs}
        for path, folder, name, _ in (each for each in files if not each.is_readable):
            if (folder, stem(name)) in here or (names[name] == 1 and (folder, name) not in theirs):
                continue
            is_mask = name in their_names or not path.lower().endswith(DOUBTFUL_EXTENSIONS)
            if not missing.isdisjoint((name, folder + name)) or (side == "truth" and is_mask and not listed):
                unread.append(path)
    return sorted(unread)


def _extensions(paths: Sequence[str]) -> str:
    """The distinct extensions of some files, for a message."""
    return ", ".join(sorted(set(map(extension, paths))))
