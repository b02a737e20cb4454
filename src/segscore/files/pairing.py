"""Matching the files of the truth, the prediction and the mask by name."""

from __future__ import annotations

import os
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from segscore.atomic import StrPath
from segscore.files.listing import EXTENSIONS, Found, Listing, comparable, less_suffix, list_side, stem
from segscore.files.rules import Rules
from segscore.labels import abridge
from segscore.presets.dataset import Naming, read_text

NOUNS = {"truth": "truth", "pred": "prediction", "mask": "mask"}


class Pair(NamedTuple):
    """The files of one sample."""

    key: str
    truth: str
    pred: str
    mask: str | None


class Place(NamedTuple):
    """Where one side's files are, the suffix that the user gave, and the dataset's own naming."""

    root: str
    suffix: str | None
    naming: Naming


def find_pairs(
    rules: Rules,
    roots: Sequence[StrPath | None],
    suffixes: Sequence[str | None],
    listed: StrPath | Iterable[str] | None,
) -> list[Pair]:
    """The pairs in the order of their keys, or one error with everything that is wrong.

    `roots` and `suffixes` are those of the truth, the prediction and the mask.
    """
    if roots[2] is None and suffixes[2] is not None:
        raise ValueError("--mask-suffix needs --mask")
    places = {
        side: Place(os.fspath(root or ""), suffix, rules.naming(side))
        for side, root, suffix in zip(NOUNS, roots, suffixes, strict=True)
        if root is not None or side != "mask"
    }
    return _pair(places, None if listed is None else _read_list(listed))


def _read_list(given: StrPath | Iterable[str]) -> list[str]:
    """The names in a text file, one per line, or in an iterable."""
    lines = read_text(given).splitlines() if isinstance(given, str | os.PathLike) else given
    names = [comparable(name).replace("\\", "/") for line in lines if (name := str(line).strip())]
    if not names:
        raise ValueError("--list holds no names")
    if any("\0" in name for name in names):
        raise ValueError(f"{given} is not UTF-8 text; save it as UTF-8")
    return names


def _pair(places: Mapping[str, Place], listed: Sequence[str] | None) -> list[Pair]:
    for side, place in places.items():
        if not (place.root and Path(place.root).exists()):
            raise FileNotFoundError(f"the {NOUNS[side]} {place.root} does not exist")
    folders = {side: place for side, place in places.items() if Path(place.root).is_dir()}
    truth, pred = places["truth"].root, places["pred"].root
    one_mask = places["mask"].root if "mask" in places and "mask" not in folders else None
    if ("truth" in folders) != ("pred" in folders):
        raise ValueError(f"pass two folders or two files, not one of each: {truth} and {pred}")
    found = _list_all(folders)
    if "truth" not in folders:
        name, place = comparable(Path(truth).name), places["truth"]
        suffixes = [place.suffix] if place.suffix else place.naming.suffixes
        name = less_suffix(name, suffixes) or stem(name)
        found = {"truth": [Found(truth, "", name)], "pred": [Found(pred, "", name)], **found}
    keyed = _by_key(found)
    wanted = keyed["truth"] if listed is None else _listed_keys(listed, found["truth"], keyed["truth"])
    keys = sorted(wanted)
    if problems := _problems(keys, keyed, listed is not None):
        raise ValueError("\n  ".join([f"the files of {truth} and {pred} do not pair up:", *problems]))
    masks = keyed.get("mask")
    return [
        Pair(k, keyed["truth"][k][0], keyed["pred"][k][0], masks[k][0] if masks else one_mask) for k in keys
    ]


def _list_all(folders: Mapping[str, Place]) -> dict[str, list[Found]]:
    found: dict[str, list[Found]] = {}
    roots = [place.root for place in folders.values()]
    listings = {side: list_side(*place, roots) for side, place in folders.items()}
    for side, (_, _, open_ended) in listings.items():
        place, files = folders[side], _own_files(side, folders, listings)
        if not files:
            wanted = f"ends in {place.suffix!r} (--{side}-suffix)" if place.suffix else "is a mask"
            raise ValueError(f"no file in {place.root} {wanted}; the formats are {' '.join(EXTENSIONS)}")
        if open_ended and side != "truth" and "truth" in found:
            names = {each.name for each in found["truth"]}
            files = [each._replace(name=_known_start(each.name, names)) for each in files]
        found[side] = files
    return found


def _own_files(side: str, folders: Mapping[str, Place], listings: Mapping[str, Listing]) -> list[Found]:
    """In a shared folder, a side with no rule of its own takes what the others leave."""
    (root, suffix, naming), (files, selected, _) = folders[side], listings[side]
    beside = [other for other in folders if other != side and Path(folders[other].root).samefile(root)]
    if selected or not beside:
        return files
    if naming.folder and any(listings[other].selected for other in beside):
        raise ValueError(f"{root} has no {naming.folder} folder with masks in it")
    taken = {each.path for other in beside if listings[other].selected for each in listings[other].files}
    left = [each for each in files if each.path not in taken]
    # A folder of nothing but truth, given twice with no suffix, is a check that it scores 1.
    return left if left or suffix or any(folders[other].suffix for other in beside) else files


def _known_start(name: str, known: set[str]) -> str:
    """The longest known name that this one starts with."""
    ends = (end for end in range(len(name), 0, -1) if name[:end] in known and not _splits_a_word(name, end))
    return name[: next(ends, None)]


def _splits_a_word(name: str, place: int) -> bool:
    """Whether a cut would fall inside a word or a number."""
    around = name[place - 1 : place + 1]
    return place < len(name) and (around.isdigit() or around.isalpha())


def _by_key(found: Mapping[str, list[Found]]) -> dict[str, dict[str, list[str]]]:
    """Each side's paths by key. A name that occurs in several folders of a side gets its folder in front."""
    repeated = set()
    for files in found.values():
        first: dict[str, str] = {}
        repeated |= {name for _, folder, name in files if first.setdefault(name, folder) != folder}
    keyed: dict[str, dict[str, list[str]]] = {side: {} for side in found}
    for side, files in found.items():
        for path, folder, name in files:
            keyed[side].setdefault(folder + name if name in repeated else name, []).append(path)
    return keyed


def _listed_keys(listed: Sequence[str], files: list[Found], keyed: Mapping[str, list[str]]) -> set[str]:
    """A line may also be a truth file's name or relative path, with or without its extension."""
    if all(line in keyed for line in listed):
        return set(listed)
    key_of = {path: key for key, paths in keyed.items() for path in paths}
    spellings: dict[str, set[str]] = {}
    for path, folder, name in files:
        for short in (name, stem(comparable(Path(path).name))):
            for spelling in (short, folder + short):
                spellings.setdefault(spelling, set()).add(key_of[path])
    wanted = set()
    for line in listed:
        keys = {line} if line in keyed else spellings.get(stem(line.removeprefix("./")), {line})
        if len(keys) > 1:
            raise ValueError(f"{line!r} in --list could be {abridge(sorted(keys))}; list it with its folder")
        wanted |= keys
    return wanted


def _problems(keys: list[str], keyed: Mapping[str, Mapping[str, list[str]]], listed: bool) -> list[str]:
    problems, remedies = [], []
    for side, paths in keyed.items():
        noun = NOUNS[side]
        missing = [key for key in keys if key not in paths]
        extra = [] if listed else sorted(paths.keys() - keyed["truth"].keys())
        if missing:
            have = "listed, but no" if side == "truth" else "no"
            problems.append(f"{have} {noun} for {len(missing):,} of {len(keys):,}: {abridge(missing)}")
        if extra and side == "pred":
            problems.append(f"no truth for {len(extra):,} of the predictions: {abridge(extra)}")
        if twice := [sorted(paths[key]) for key in keys if len(paths.get(key, ())) > 1]:
            shown = "; ".join(" and ".join(each[:3]) for each in twice[:3])
            problems.append(f"more than one {noun} for {len(twice):,} of {len(keys):,}: {shown}")
            remedies.append(f"--{side}-suffix chooses among them, by the end of the name or by the extension")
        if side != "truth" and missing:
            remedies += _remedies(side, missing, set(paths), keys)
    if problems and not listed:
        remedies.append("--list FILE scores only the names in FILE, and passes over the other files")
    return problems and problems + [f"hint: {each}" for each in dict.fromkeys(remedies)]


def _remedies(side: str, missing: list[str], names: set[str], keys: list[str]) -> list[str]:
    """The suffixes that would pair more keys than pair now, from the names that sort beside the first few."""
    spare = sorted(names.difference(keys))
    if not set(map(_last, missing)).isdisjoint(map(_last, spare)):
        return ["a name that occurs in several folders is paired by its path, so use the same folders"]
    guesses = set()
    for key in missing[:5]:
        place = bisect(spare, key)
        for other in spare[max(place - 1, 0) : place + 1]:
            shared = len(os.path.commonprefix([key, other]))  # noqa: RUF071 - these are names
            while shared and (_splits_a_word(key, shared) or _splits_a_word(other, shared)):
                shared -= 1
            if shared := len(key[:shared].rstrip("_-. ")):
                guesses.add((key[shared:], other[shared:]))

    def paired(ends: tuple[str, str]) -> int:
        return sum(key.endswith(ends[0]) and key.removesuffix(ends[0]) + ends[1] in names for key in keys)

    best = max(sorted(guesses), key=paired, default=None)
    if best is None or paired(best) <= len(keys) - len(missing):
        return []
    options = [f"--{each}-suffix={end}" for each, end in zip(("truth", side), best, strict=True) if end]
    return [f"if the names differ only in their ends, pass {' '.join(options)}"]


def _last(key: str) -> str:
    return key.rpartition("/")[2]
