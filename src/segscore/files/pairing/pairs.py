"""Finding the samples of a run: the files of the truth, the prediction and the mask that belong together."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from segscore.files.options import FileOptions
from segscore.files.pairing.listing import Found, Tree, require_file
from segscore.files.pairing.matching import FilesBySide, Match, Place, Places, Wanted, choose_files, match
from segscore.files.pairing.names import comparable, stem
from segscore.files.pairing.patterns import Pattern, first_id, has_suffix, parse_pattern, suffix_pattern
from segscore.labels.dataset import read_text
from segscore.labels.scheme import NOUNS, SIDES
from segscore.storage.provenance import PASS_REASONS
from segscore.support.atomic_write import StrPath, real_path
from segscore.support.errors import InputError, Remedy, abridge

MISSING = ("error", "skip", "empty")


class Pair(NamedTuple):
    """The files of one sample."""

    key: str  # The name that they share, which is the sample's id.
    truth: str  # The path of the truth.
    pred: str  # The path of the prediction.
    mask: str | None  # The path of the file that says which pixels to score, if there is one.
    # Whether there is no prediction. `pred` is then the truth's path, which gives the empty one its shape.
    is_missing: bool = False
    # For each side, what else the ids of its objects need; see `files/objects/pairs.py`.
    objects: tuple[Any, ...] = (None, None)
    # In a run of channels, the class to read; and the sides that have no file for it, whose paths are then
    # those of another class, and give an empty mask its grid.
    channel: int | None = None
    empty: tuple[str, ...] = ()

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
    skipped: int = 0  # How many samples were left out because they have no prediction.

    @property
    def predicted(self) -> list[Pair]:
        """The pairs that have a prediction."""
        return [pair for pair in self.pairs if not pair.is_missing]


def find_pairs(
    options: FileOptions,
    given: Mapping[str, Any],
    truth_alone: bool = False,
    chosen: FilesBySide | None = None,
) -> Pairing:
    """The pairs, or one error with everything that is wrong.

    `given` has keywords of `evaluate`, and one that is left out has its default. With `truth_alone`, no
    prediction is looked for. `chosen` has the files of any side whose samples are known already.
    """
    places = _places(options, given, ["truth"] if truth_alone else SIDES)
    wanted = wanted_samples(given)
    folders = _folders(places)
    is_mosaic = "truth" in folders and "pred" in places and "pred" not in folders
    if is_mosaic and not options.resamples:
        raise InputError(_one_of_each(places), [Remedy("if the prediction is a mosaic", {"align": "truth"})])
    folder_roots = [place.root for place in folders.values()]
    trees = {side: Tree(place.root, folder_roots) for side, place in folders.items()}
    aliases = {path: first for tree in trees.values() for path, first in tree.aliases.items()}
    if is_mosaic:
        trees["truth"].masks = _without(trees["truth"].masks, places["pred"].root)
    one_mask = places["mask"].root if "mask" in places and "mask" not in folders else None
    if one_mask:
        for tree in trees.values():
            tree.masks = _without(tree.masks, one_mask)
    masks = {side: tree.masks for side, tree in trees.items()} | dict(chosen or {})
    distinct = {side: [each for each in files if each.path not in aliases] for side, files in masks.items()}
    found = _attempt(places, folders, distinct, wanted)
    # One truth may serve several predictions through links.
    if aliases and (found.problems or found.missing):
        linked = _attempt(places, folders, masks, wanted)
        found = linked if found.problems or (not linked.problems and linked.paired > found.paired) else found
    if found.problems:
        from segscore.files.pairing.remedies import for_structures, pairing_remedies

        roots = " and ".join(places[side].root for side in SIDES if side in places)
        cause = "\n  ".join([f"the files of {roots} do not pair up:", *found.problems])
        remedies = [] if is_mosaic else pairing_remedies(options, folders, masks, wanted, found)
        raise InputError(cause, remedies if chosen else [*for_structures(masks), *remedies])
    truth, pred, mask = found.paths["truth"], found.paths.get("pred", {}), found.paths.get("mask")
    pairs = [
        Pair(
            key,
            truth[key][0],
            pred.get(key, truth[key])[0],
            mask[key][0] if mask else one_mask,
            key not in pred,
        )
        for key in found.keys
    ]
    pairing = _accounted(_once(pairs, aliases) if aliases else pairs, [*trees.values()], aliases, found)
    if "mask" in places or options.choices["mask"].layer is None:
        return pairing
    is_asked = given.get("mask_layer") is not None
    return pairing._replace(pairs=[_with_own_mask(pair, is_asked) for pair in pairing.pairs])


def wanted_samples(given: Mapping[str, Any]) -> Wanted:
    """What the keywords `list` and `missing` say."""
    if (missing := given.get("missing") or "error") not in MISSING:
        raise ValueError(f"for a missing prediction, the choices are {abridge(MISSING)}, not {missing!r}")
    return Wanted(None if given.get("list") is None else _read_list(given["list"]), missing)


def _with_own_mask(pair: Pair, is_asked: bool) -> Pair:
    """The pair with its truth's file as the mask. A scheme's layer for that is only sought in archives."""
    return pair._replace(mask=pair.truth) if is_asked or pair.truth.lower().endswith(".npz") else pair


def _places(options: FileOptions, given: Mapping[str, Any], needed: Sequence[str]) -> dict[str, Place]:
    """The `needed` sides, and the mask if there is one."""
    places = {}
    for side in (*needed, "mask"):
        pattern = _pattern(side, given.get(f"{side}_pattern"), given.get(f"{side}_suffix"))
        if side in needed or given.get(side) is not None:
            places[side] = Place(os.fspath(given[side] or ""), pattern, options.naming(side))
        elif pattern:
            remedy = Remedy("", {f"mask_{pattern.kind}": None})
            raise InputError(f"there is a {pattern.kind} for masks, but no mask", [remedy])
    return places


def _pattern(side: str, text: str | None, suffix: str | None) -> Pattern | None:
    if text is not None and suffix is not None:
        cause = f"the {NOUNS[side]} has both a pattern and a suffix, which is shorthand for one"
        raise InputError(cause, [Remedy("to go by the pattern", {f"{side}_suffix": None})])
    if text is not None:
        return parse_pattern(text)
    return None if suffix is None else suffix_pattern(suffix)


def _without(files: list[Found], path: str) -> list[Found]:
    """The files less the one mask or mosaic for all samples, unless it is the only one among them."""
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
        is_skipped = not path.is_dir() and has_suffix(path.name, place.naming.skipped_suffixes)
        if not set(last).isdisjoint(place.naming.skipped_folders) or (is_skipped and place.pattern is None):
            raise ValueError(f"the {NOUNS[side]} {place.root} is a part of the dataset that holds no classes")
    if "pred" in folders and "truth" not in folders:
        raise ValueError(_one_of_each(places))
    return folders


def _one_of_each(places: Places) -> str:
    return f"give two folders or two files, not one of each: {places['truth'].root} and {places['pred'].root}"


def _attempt(places: Places, folders: Places, masks: FilesBySide, wanted: Wanted) -> Match:
    """Match the files of two folders, or two single files, which are named after the truth."""
    found = choose_files(folders, masks)
    if "truth" in folders:
        if "pred" in places and "pred" not in folders:  # One mosaic serves every truth.
            mosaic = places["pred"].root
            found["pred"] = [each._replace(path=mosaic) for each in found["truth"] if each.is_readable]
        return match(found, wanted)
    root, pattern, naming = places["truth"]
    folder, _, name = comparable(Path(root).absolute().as_posix()).rpartition("/")
    patterns = [pattern] if pattern and pattern.suffix != "" else map(suffix_pattern, naming.suffixes)
    _, key = first_id(patterns, f"{folder}/", name) or ("", "")
    files = {side: [Found(places[side].root, "", key or stem(name))] for side in SIDES if side in places}
    return match({**files, **found}, wanted)


def _once(pairs: list[Pair], aliases: Mapping[str, str]) -> list[Pair]:
    """The pairs, less those that are only other paths to the files of another."""
    kept: dict[tuple[str, ...], Pair] = {}
    for pair in sorted(pairs, key=lambda pair: sum(path in aliases for path in pair.paths)):
        kept.setdefault(tuple(aliases.get(path, path) for path in pair.paths), pair)
    predicted = {paths[0] for paths, pair in kept.items() if not pair.is_missing}
    return sorted(pair for paths, pair in kept.items() if not (pair.is_missing and paths[0] in predicted))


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
    skipped = {found.paths["truth"][key][0] for key in set(found.missing).difference(found.keys)}
    passed_over = {reason: counted[reason] for reason in PASS_REASONS}
    return Pairing(
        pairs, len(scored), passed_over, len({aliases.get(path, path) for path in skipped} - scored)
    )
