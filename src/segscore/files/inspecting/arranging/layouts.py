"""The options that pair the masks of two folders, and leave out the photographs among them."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from segscore.files.inspecting.arranging.one_folder import namings as namings_in_one_folder
from segscore.files.inspecting.guess import FOR_MISSING, Guess
from segscore.files.inspecting.reading.peeking import has_photographs, layers_of
from segscore.files.options import check_options
from segscore.files.pairing.listing import Found, Tree
from segscore.files.pairing.names import extension, stem
from segscore.files.pairing.pairs import Pair, Pairing, find_pairs
from segscore.files.pairing.patterns import ID
from segscore.labels.dataset import Naming, read_text
from segscore.labels.presets import built_in
from segscore.support.errors import InputError

_MOST_FAMILIES = 12


class Layout(NamedTuple):
    """One way to pair the files."""

    guess: Guess
    pairing: Pairing
    # If the data cannot tell what to do about missing predictions, each way. `pairing` then has all samples.
    ways: Sequence[Guess] = ()


def paired(roots: Mapping[str, str], guess: Guess) -> Pairing:
    """The pairs under a guess, as `eval` finds them. Without a prediction, each truth is one."""
    return find_pairs(check_options(**guess.options), {**roots, **guess.options}, "pred" not in roots)


def find_layouts(roots: Mapping[str, str], base: Guess, truth: Tree | None) -> list[Layout]:
    """Each way to pair masks with masks. Raises the error of `eval` if there is none."""
    layouts, remedies, failure = [], [], None
    try:
        layouts = [Layout(base, paired(roots, base))]
    except InputError as error:
        failure = error
        remedies = [each for each in error.remedies if each.options and "list" not in each.options]
    if truth and _share_a_folder(roots) and (failure or is_self_paired(layouts[0].pairing)):
        has_layers = not failure and len(layers_of(layouts[0].pairing.pairs[0].truth)) > 1
        if apart := _in_one_folder(roots, base, truth):
            layouts, remedies = (layouts + apart if has_layers else apart), []
    # A dataset's own suffix tells the ids too, and its files go before any others beside them.
    remedies = [each for each in remedies if "truth_ids" in each.options] or remedies
    # By the options that name the files: the ways with missing predictions, if some are.
    namings: dict[tuple[tuple[str, Any], ...], list[Guess]] = {}
    for remedy in remedies:
        ways = namings.setdefault(tuple(each for each in remedy.options.items() if each[0] != "missing"), [])
        if "missing" in remedy.options:
            ways.append(Guess({"missing": remedy.options["missing"]}, (remedy.words,)))
    if "pred" not in roots and truth and (failure or not layouts[0].pairing.passed_over["naming"]):
        namings = {(family,): [] for family in _families(truth.masks)}
        layouts = [] if namings else layouts
    for naming, ways in namings.items():
        guess = base.then("", dict(naming))
        with suppress(ValueError):
            layouts.append(_with_missing(roots, guess, ways) if ways else Layout(guess, paired(roots, guess)))
    if not layouts:
        raise failure or ValueError(f"the files of {roots['truth']} cannot be told apart by their names")
    if len(layouts) > 1:
        layouts = [each for each in layouts if not _is_of_objects(each)] or layouts
        layouts = [each for each in layouts if not has_photographs(first_pair(each.pairing))] or layouts[:1]
    return [_named(each) for each in layouts] if len(layouts) > 1 else layouts


def with_same_pairs(
    roots: Mapping[str, str], guess: Guess, lost: Mapping[str, Naming], pairing: Pairing
) -> Guess | None:
    """The guess, with any options that it needs to give these pairs.

    Under other ids, a dataset has other names for a side's files, or none. `lost` has the earlier ones.
    """
    choices = []
    for side, naming in lost.items():
        own = [{f"{side}_suffix": suffix} for suffix in naming.suffixes if suffix]
        own += [{f"{side}_pattern": f"{naming.folder}/{ID}"}] if naming.folder else []
        choices.append([{}, *own])
    for options in itertools.product(*choices):
        named = guess.then("", {name: value for each in options for name, value in each.items()})
        with suppress(ValueError):
            if paired(roots, named).pairs == pairing.pairs:
                return named
    return None


def is_self_paired(pairing: Pairing) -> bool:
    """Whether each prediction is the very file of its truth."""
    predicted = pairing.predicted
    return bool(predicted) and all(
        os.path.realpath(pair.truth) == os.path.realpath(pair.pred) for pair in predicted
    )


def _share_a_folder(roots: Mapping[str, str]) -> bool:
    return "pred" in roots and os.path.realpath(roots["truth"]) == os.path.realpath(roots["pred"])


def _in_one_folder(roots: Mapping[str, str], base: Guess, tree: Tree) -> list[Layout]:
    """Each way to take two kinds of a folder's files for the two sides."""
    layouts = []
    for choices in namings_in_one_folder(tree.masks):
        found = []
        for guess in (base.then("", naming) for naming in choices):
            with suppress(ValueError):
                found.append(Layout(guess, paired(roots, guess.then("", {"missing": "empty"}))))
        # A choice that takes the predictions for truths too has more samples.
        if apart := [each for each in found if not is_self_paired(each.pairing)]:
            layout = min(apart, key=lambda each: len(each.pairing.pairs))
            lacks_some = any(pair.is_missing for pair in layout.pairing.pairs)
            layouts.append(_with_missing(roots, layout.guess, FOR_MISSING) if lacks_some else layout)
    return layouts


def _is_of_objects(layout: Layout) -> bool:
    """Whether a side lies where VOC, and exports in its layout, keep what is no mask of classes."""
    folders = {name for path in first_pair(layout.pairing).paths for name in Path(path).parts[-3:-1]}
    return not folders.isdisjoint(built_in("voc").naming["truth", "raw"].skipped_folders)


def first_pair(pairing: Pairing) -> Pair:
    """The first that has a prediction, if any has."""
    return next((pair for pair in pairing.pairs if not pair.is_missing), pairing.pairs[0])


def _named(layout: Layout) -> Layout:
    """One of several layouts, with words that tell it from the others."""
    first = first_pair(layout.pairing)
    files = " against ".join(dict.fromkeys(first.paths))
    return layout._replace(guess=layout.guess.then(f"if the masks are such as {files}", {}))


def _with_missing(roots: Mapping[str, str], guess: Guess, ways: Sequence[Guess]) -> Layout:
    """The layout where some truth has no prediction.

    That is meant if the predictions lie in a fold's folder, or if a split's list names just those samples.
    """
    if any(re.fullmatch(r"fold_?\d+", name) for name in Path(roots["pred"]).absolute().parts[-2:]):
        guess = guess.then("", {"missing": "skip"})
        return Layout(guess, paired(roots, guess))
    pairing = paired(roots, guess.then("", {"missing": "empty"}))
    predicted = {pair.key for pair in pairing.predicted}
    truth = Path(roots["truth"])
    for folder in (truth, truth / "..", truth / "../.."):
        for path in sorted([*folder.glob("*.txt"), *folder.glob("ImageSets/Segmentation/*.txt")]):
            with suppress(ValueError, OSError):
                if path.is_file() and set(read_text(path).split()) == predicted:
                    listed = guess.then("", {"list": os.path.normpath(path)})
                    return Layout(listed, paired(roots, listed))
    return Layout(guess.then("", {"missing": "empty"}), pairing, ways)


def _families(files: list[Found]) -> list[tuple[str, str]]:
    """For a truth with no prediction to go by: an option for each kind of file, if samples have several."""
    files = [each for each in files if each.is_readable]
    names, stems = Counter(each.name for each in files), Counter(stem(each.name) for each in files)
    # A name as a sample's and the last word, as in "case_7" and "_seg".
    parts = {each.name: re.fullmatch(r"(.+?)([-_][^\W\d_][^\W_]*)?", stem(each.name)) for each in files}
    starts = Counter((each.folder, match[1]) for each in files if (match := parts[each.name]))
    families = set()
    for _, folder, name, _ in files:
        start, word = match.groups("") if (match := parts[name]) else ("", "")
        parent = f"/{folder}".split("/")[-2]
        is_in_own_folder = bool(re.search(r"\d", parent)) or names[name] > len(names)
        is_shared = names[name] > 1 and len(names) <= _MOST_FAMILIES and not re.search(r"\d\d", name)
        if is_shared and is_in_own_folder:
            families.add(("truth_pattern", f"{ID}/{name}"))
        elif starts[folder, start] > 1:
            families.add(("truth_suffix", word + extension(name)))
        elif folder and stems[stem(name)] > 1 and not is_in_own_folder:
            families.add(("truth_pattern", f"{parent}/{ID}"))
        else:
            families.add(("truth_suffix", extension(name)))
    has_siblings = max([*starts.values(), *stems.values()], default=0) > 1
    return sorted(families) if len(families) <= _MOST_FAMILIES and has_siblings else []
