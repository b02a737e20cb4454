"""The label lists and presets that some files may belong to, and the ids that each side would then hold."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from segscore.files.inspecting.guess import Guess
from segscore.files.inspecting.reading.census import Census, SideCensus
from segscore.files.pairing.listing import Tree
from segscore.labels.dataset import ENCODINGS, INDEX_VOID, Dataset, read_dataset
from segscore.labels.presets import built_in, preset_names
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, Labels

# What the tools that write label lists call them.
_LIST_NAMES = (
    "dataset.json",
    "_classes.csv",
    "labelmap.txt",
    "class_dict.csv",
    "id2label.json",
    "config.json",
)
# nnU-Net keeps its list two folders above a fold's predictions.
_FOLDERS_ABOVE = 2
# What only a dataset's own paths have.
SIGNS = {
    "ade20k": r"\bADE_(val|train)_\d+",
    "brats2021": r"BraTS(20|1)\w*_\d|_t1ce\.nii",
    "brats2023": r"BraTS-[A-Z]+-\d|-t1c\.nii",
    "camvid": r"\b(0001TP_|0006R0_f|0016E5_|Seq05VD_f)\d",
    "cityscapes": r"_gtFine_",
    "isprs": r"\btop_(potsdam|mosaic_09cm)_",
    "loveda": r"\bmasks_png/",
    "nuscenes": r"_lidarseg\.bin$",
    "occ3d": r"/labels\.npz$",
    "semantickitti": r"\.label$",
    "voc": r"\bSegmentationClass/|\b20(0[7-9]|1[0-2])_\d{6}\.",
}
# The ids of these are not their classes, so plain numbers would run, and give another score.
NEVER_PLAIN = ("ade20k", "cityscapes", "nuscenes", "semantickitti")
# Colours that no class has are taken for strays up to this share of the pixels.
_STRAY_COLORS = 0.01


def lists_nearby(roots: Mapping[str, str], truth: Tree | None) -> list[str]:
    """The paths of label lists in the sides' folders, just above them, and just below the truth's."""
    found = []
    for root in roots.values():
        folder = root if Path(root).is_dir() else str(Path(root).parent)
        for steps, name in itertools.product(range(_FOLDERS_ABOVE + 1), _LIST_NAMES):
            found.append(os.path.normpath(Path(folder, *[".."] * steps, name)))
    for path in truth.other_files if truth else ():
        if path.endswith(_LIST_NAMES) and len(Path(path).relative_to(roots["truth"]).parts) == 2:
            found.append(path)
    lists: list[tuple[str, Dataset]] = []
    for path in filter(os.path.isfile, dict.fromkeys(found)):
        with suppress(ValueError, OSError):  # Many things are called config.json.
            if (dataset := read_dataset(path)) not in (each for _, each in lists):
                lists.append((path, dataset))
    return [path for path, _ in lists]


def presets_by_name(root: str, truth: Tree | None) -> list[str]:
    """The presets whose signs are in the paths of the truth."""
    above = "/".join(Path(root).absolute().parts[-3:])
    paths = "\n".join(f"{above}/{each.folder}{each.name}" for each in truth.masks) if truth else above
    return [name for name, sign in SIGNS.items() if re.search(sign, paths, re.MULTILINE)]


def encodings(base: Guess, dataset: Dataset, census: Census) -> Iterator[Guess]:
    """The guesses at each side's ids under which the dataset knows all their values."""
    usual = {"truth": "raw", "pred": dataset.pred_ids}
    known = (*ENCODINGS, ONE_BASED)
    # For each side, the arguments of `Guess.then` for each encoding that it may have.
    choices: list[list[tuple[str, dict[str, str], bool]]] = []
    for side in SIDES:
        found, given = census.sides[side], base.options.get(f"{side}_ids")
        if found.colors and dataset.raw.colors:
            if (unknown := _unknown_share(dataset.raw, found)) > _STRAY_COLORS:
                return
            if unknown:
                base = base.then(
                    "if the few colours that no class has are strays", {"unknown_colors": "void"}
                )
            choices.append([("", {}, False)])
            continue
        # A palette's colours may be what counts, which only scoring shows.
        fitting = [
            ids for ids in ([given] if given else known) if _knows(dataset.labels(ids, ids), side, found)
        ]
        if (
            dataset.raw.preset
            and {"raw", ONE_BASED} <= set(fitting)
            and _are_one_based(dataset.raw, side, found)
        ):
            fitting.remove(ONE_BASED)
        fitting = fitting or [given or usual[side] or "index"]
        if not found.values:  # There is no prediction to tell by.
            fitting = [usual[side]] if usual[side] else list(ENCODINGS)
        own = []
        for ids in fitting:
            # Greys that were saved as RGB go through the colour table unless the ids are named.
            is_silent = ids == usual[side] and "colors" not in found.traits
            is_unusual = ids != usual[side] and usual[side] in fitting
            if ids == ONE_BASED and not given:
                has_rivals = len(fitting) > 1 or bool(dataset.raw.preset)
                is_unusual = has_rivals and not _ends_at_last_class(dataset.raw, side, found)
            words = "" if is_silent or given else f"if the {NOUNS[side]} holds {ids} ids"
            own.append((words, {} if is_silent else {f"{side}_ids": ids}, is_unusual))
        choices.append(own)
    for truth, pred in itertools.product(*choices):
        yield base.then(*truth).then(*pred)


def _are_one_based(labels: Labels, side: str, found: SideCensus) -> bool:
    """Whether a side's raw ids are the indices plus one anyway."""
    raw = getattr(labels, f"{side}_map") or {}
    return all(raw.get(value) == (value - 1 if 0 < value <= len(labels) else None) for value in found.values)


def _ends_at_last_class(labels: Labels, side: str, found: SideCensus) -> bool:
    """Whether values end just where one-based ids would, though a preset's raw ids go on much further."""
    raw = getattr(labels, f"{side}_map") or {}
    last = max((value for value, index in raw.items() if index is not None), default=0)
    top = max(set(found.numbers) - {INDEX_VOID}, default=0)
    return bool(labels.preset) and top == len(labels) and last > 1.5 * top


def _knows(labels: Labels, side: str, found: SideCensus) -> bool:
    """Whether each of a side's values is a class or void."""
    listed = getattr(labels, f"{side}_map") or range(len(labels))
    return not found.colors and all(value in listed or value in labels.ignore for value in found.values)


def _unknown_share(labels: Labels, found: SideCensus) -> float:
    """The share of a side's pixels whose colours are not in the colour table."""
    colors = found.colors
    return sum(count for color, count in colors.items() if color not in labels.colors) / colors.total()


def by_values(base: Guess, census: Census) -> Iterator[Guess]:
    """The guesses of the presets that the values alone speak for."""
    # Colours have no order, so that of the preset must be borne out by ids on the other side.
    needs_proof = len({bool(side.colors) for side in census.sides.values() if side.values}) > 1
    for name, is_telling in presets_by_value(census).items():
        if is_telling:
            options = {"classes": None, "preset": name}
            own = base.then(f"if the classes are those of {name}", options, needs_proof)
            yield from encodings(own, built_in(name), census)


def presets_by_value(census: Census) -> dict[str, bool]:
    """The presets that know all the truth's values, and whether that could hardly be chance."""
    truth, fitting = census.sides["truth"], {}
    for name in preset_names():
        labels = built_in(name).raw
        if truth.colors and labels.colors and _unknown_share(labels, truth) <= _STRAY_COLORS:
            fitting[name] = _has_its_colors(labels, truth)
        elif truth.values and _knows(labels, "truth", truth):
            classes = {(labels.truth_map or {}).get(value) for value in truth.values} - {None}
            is_telling = 2 * len(classes) > len(labels) and _has_its_gaps(labels, truth.numbers)
            if is_telling or len(classes) > 0.8 * len(labels):
                fitting[name] = is_telling
    for name in preset_names() if census.sides["pred"].colors and not truth.colors else ():
        labels = built_in(name).raw
        if labels.colors and _unknown_share(labels, census.sides["pred"]) <= _STRAY_COLORS:
            fitting[name] = True
    return fitting


def _has_its_colors(labels: Labels, truth: SideCensus) -> bool:
    """Whether colours are a preset's.

    Anyone might paint with red and green on black, which some take for void.
    """
    classes = {labels.colors.get(color) for color in truth.colors}
    is_telling = any(set(color) - {0, 255} for color in truth.colors if color in labels.colors)
    void = sum(count for color, count in truth.colors.items() if labels.colors.get(color) is None)
    return 2 * len(classes - {None}) > len(labels) or (is_telling and 4 * void < truth.colors.total())


def _has_its_gaps(labels: Labels, values: list[int]) -> bool:
    """Whether the values are not just the first few numbers, and nor are the ids of the preset's classes."""
    ids = {value: index for value, index in (labels.truth_map or {}).items() if index is not None}
    is_a_row = len({value - index for value, index in ids.items()}) == 1
    return not is_a_row and (values != list(range(len(values))) or values[-1] == max(labels.truth_map or ()))
