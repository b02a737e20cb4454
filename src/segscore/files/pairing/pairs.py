"""Finding the samples of a run: the files of the truth, the prediction and the mask that belong together."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from segscore.files.options import FileOptions
from segscore.files.pairing.listing import Found, Tree, comparable, less_suffix, require_file, stem
from segscore.files.pairing.matching import FilesBySide, Match, Place, Places, choose_files, match
from segscore.files.pairing.suffixes import pairing_remedies
from segscore.labels.dataset import read_text
from segscore.labels.scheme import NOUNS
from segscore.storage.provenance import PASS_REASONS
from segscore.support.atomic_write import StrPath, real_path
from segscore.support.errors import InputError, Remedy


class Pair(NamedTuple):
    """The files of one sample."""

    key: str  # The name that they share, which is the sample's id.
    truth: str  # The path of the truth.
    pred: str  # The path of the prediction.
    mask: str | None  # The path of the file that says which pixels to score, if there is one.

    @property
    def paths(self) -> tuple[str, ...]:
        """The truth, the prediction, and the mask if there is one."""
        return (self.truth, self.pred, self.mask) if self.mask else (self.truth, self.pred)

    def path(self, side: str) -> str:
        """The file of "truth", "pred" or "mask"."""
        return str(getattr(self, side))


class Pairing(NamedTuple):
    """The samples of a run, and an account of the files that were found."""

    pairs: list[Pair]  # In the order of their keys.
    files: int  # How many distinct files they have.
    passed_over: dict[str, int]  # How many others there are, for each of `PASS_REASONS`.


def find_pairs(
    options: FileOptions,
    roots: Sequence[StrPath | None],
    suffixes: Sequence[str | None],
    listed: StrPath | Iterable[str] | None,
) -> Pairing:
    """The pairs, or one error with everything that is wrong.

    `roots` and `suffixes` are those of the truth, the prediction and the mask.
    """
    if roots[2] is None and suffixes[2] is not None:
        raise InputError("there is a suffix for masks, but no mask", [Remedy("", {"mask_suffix": None})])
    places = {
        side: Place(os.fspath(root or ""), suffix, options.naming(side))
        for side, root, suffix in zip(NOUNS, roots, suffixes, strict=True)
        if root is not None or side != "mask"
    }
    names = None if listed is None else _read_list(listed)
    folders = _folders(places)
    folder_roots = [place.root for place in folders.values()]
    trees = {side: Tree(place.root, folder_roots) for side, place in folders.items()}
    aliases = {path: first for tree in trees.values() for path, first in tree.aliases.items()}
    one_mask = places["mask"].root if "mask" in places and "mask" not in folders else None
    if one_mask:
        for tree in trees.values():
            tree.masks = _without(tree.masks, one_mask)
    masks = {side: tree.masks for side, tree in trees.items()}
    distinct = {side: [each for each in files if each.path not in aliases] for side, files in masks.items()}
    found = _attempt(places, folders, distinct, names)
    if found.problems and aliases:  # One truth may serve several predictions through links.
        found = _attempt(places, folders, masks, names)
    if found.problems:
        title = f"the files of {places['truth'].root} and {places['pred'].root} do not pair up:"
        remedies = pairing_remedies(options, folders, masks, names, found)
        raise InputError("\n  ".join([title, *found.problems]), remedies)
    truth, pred, mask = found.paths["truth"], found.paths["pred"], found.paths.get("mask")
    pairs = [Pair(key, truth[key][0], pred[key][0], mask[key][0] if mask else one_mask) for key in found.keys]
    return _accounted(_once(pairs, aliases) if aliases else pairs, [*trees.values()], aliases, found)


def _without(files: list[Found], path: str) -> list[Found]:
    """The files less the one mask for all samples, which may lie among them, unless it is the only one."""
    name = comparable(Path(path).name)
    return [each for each in files if each.name != name or not Path(each.path).samefile(path)] or files


def _read_list(given: StrPath | Iterable[str]) -> list[str]:
    """The names in a text file, one per line, or in an iterable."""
    lines = read_text(given).splitlines() if isinstance(given, str | os.PathLike) else given
    names = [comparable(name).replace("\\", "/") for line in lines if (name := str(line).strip())]
    if not names:
        raise ValueError("the list holds no names")
    if any("\0" in name for name in names):
        raise ValueError(f"{given} is not UTF-8 text; save it as UTF-8")
    return names


def _folders(places: Places) -> dict[str, Place]:
    """The sides that are folders, once all are known to be usable."""
    folders = {}
    for side, place in places.items():
        path = Path(place.root)
        if not (place.root and path.exists()):
            raise FileNotFoundError(f"the {NOUNS[side]} {place.root} does not exist")
        if path.is_dir():
            folders[side] = place
        else:
            require_file(place.root)
        # Datasets put their splits, such as val, right below such a folder.
        last = real_path(path if path.is_dir() else path.parent).parts[-2:]
        is_skipped = not path.is_dir() and less_suffix(path.name, place.naming.skipped_suffixes) is not None
        if not set(last).isdisjoint(place.naming.skipped_folders) or (is_skipped and place.suffix is None):
            raise ValueError(f"the {NOUNS[side]} {place.root} is a part of the dataset that holds no classes")
    if ("truth" in folders) != ("pred" in folders):
        truth, pred = places["truth"].root, places["pred"].root
        raise ValueError(f"pass two folders or two files, not one of each: {truth} and {pred}")
    return folders


def _attempt(places: Places, folders: Places, masks: FilesBySide, listed: Sequence[str] | None) -> Match:
    """Match the files of two folders, or two single files, which are named after the truth."""
    found = choose_files(folders, masks)
    if "truth" in folders:
        return match(found, listed)
    place = places["truth"]
    name = comparable(Path(place.root).name)
    name = less_suffix(name, [place.suffix] if place.suffix else place.naming.suffixes) or stem(name)
    files = {side: [Found(places[side].root, "", name)] for side in ("truth", "pred")}
    return match({**files, **found}, listed)


def _once(pairs: list[Pair], aliases: Mapping[str, str]) -> list[Pair]:
    """The pairs, less those that are only other paths to the files of another."""
    kept: dict[tuple[str, ...], Pair] = {}
    for pair in sorted(pairs, key=lambda pair: sum(path in aliases for path in pair.paths)):
        kept.setdefault(tuple(aliases.get(path, path) for path in pair.paths), pair)
    return sorted(kept.values())


def _accounted(pairs: list[Pair], trees: list[Tree], aliases: Mapping[str, str], found: Match) -> Pairing:
    """The pairs, with a count of why each other file under the roots was passed over."""
    scored = {path for pair in pairs for path in pair.paths}
    reasons: dict[str, str] = {}
    for tree in trees:
        reasons |= dict.fromkeys(tree.other_files, "not_masks")
    if others := [each for tree in trees for each in tree.masks if each.path not in scored]:
        chosen = {path for by_key in found.paths.values() for paths in by_key.values() for path in paths}
        for each in others:
            reason = "not_listed" if each.path in chosen else "naming" if each.is_readable else "not_masks"
            reasons[each.path] = "links" if each.path in aliases else reason
    counted = Counter(reasons.values())
    return Pairing(pairs, len(scored), {reason: counted[reason] for reason in PASS_REASONS})
