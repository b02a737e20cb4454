"""Remedies for files that do not pair up. A suffix is offered only once it was tried, and paired all."""

from __future__ import annotations

import os
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from segscore.files.formats.known_formats import FORMATS
from segscore.files.options import FileOptions
from segscore.files.pairing.listing import less_suffix, splits_a_word, stem
from segscore.files.pairing.matching import FilesBySide, Match, Places, choose_files, match
from segscore.labels.dataset import ENCODINGS
from segscore.labels.scheme import SIDES
from segscore.support.errors import Code, Remedy

_JPEG = FORMATS["JPEG"].extensions
_NAMES = 3  # Suffixes are guessed from this many names of a side,
_NEIGHBOURS = 8  # and from this many names before and after each on the other side.
_TRIED = 48  # This many guesses are tried.


def pairing_remedies(
    options: FileOptions, places: Places, masks: FilesBySide, listed: Sequence[str] | None, failed: Match
) -> list[Remedy]:
    """The ways out of a `failed` match. `masks` has all the files in each side's folder."""
    if failed.unread:
        return [Remedy("save them in a format that is read, or move them away if they are no masks")]
    tried = list(_tried(options, places, masks, listed, failed))
    most = max((each.paired for _, each in tried), default=0)
    remedies, seen = [], []
    for suffixes, attempt in tried:
        files = _files(attempt)
        if attempt.paired == most and not attempt.problems and files not in seen:
            seen.append(files)
            remedies.append(_remedy(options, suffixes))
    if not remedies and 2 * most > len(failed.keys):
        ends = next(suffixes for suffixes, attempt in tried if attempt.paired == most).values()
        words = f"with the suffix {' and '.join(map(repr, ends))}, {most:,} would pair, but not all"
        remedies.append(Remedy(words))
    if not remedies and _differ_in_folders(failed):
        words = "a name that occurs in several folders is paired by its path, so use the same folders"
        remedies.append(Remedy(words))
    if failed.paired and listed is None:
        remedies.append(Remedy("to score only the names in a file, one per line", {"list": Code("FILE")}))
    return remedies


def _tried(
    options: FileOptions, places: Places, masks: FilesBySide, listed: Sequence[str] | None, failed: Match
) -> Iterator[tuple[dict[str, str], Match]]:
    """The guesses that pair more keys than pair now, those with the fewest suffixes first."""
    possible = (guess for guess in _guesses(places, masks, failed.keys) if _could_be(guess, places, masks))
    guesses = {tuple(guess.items()) for guess in possible}
    simplest = sorted(guesses, key=lambda each: (len(each), sum(len(end) for _, end in each), each))
    for guess in simplest[:_TRIED]:
        # JPEG files can be masks only on a side with a threshold. Elsewhere they are photographs.
        if any(end.lower().endswith(_JPEG) and side not in options.thresholds for side, end in guess):
            continue
        changed = {side: places[side]._replace(suffix=end) for side, end in guess}
        with suppress(ValueError):
            attempt = match(choose_files({**places, **changed}, masks), listed)
            is_datasets = all(end in places[side].naming.suffixes for side, end in guess)
            # One pair could be made of any two names.
            uses_a_side = any(len(masks[side]) == attempt.paired for side in masks) or len(failed.keys) == 1
            takes_others = len(guess) == 1 and _files(attempt) != _files(failed)
            gains = attempt.paired + (is_datasets or takes_others) > failed.paired
            if gains and not _scores_itself(attempt) and (attempt.paired > 1 or uses_a_side or is_datasets):
                yield dict(guess), attempt


def _could_be(guess: Mapping[str, str], places: Places, masks: FilesBySide) -> bool:
    """Whether a guess agrees with the user's suffixes, and with what the dataset knows of its files."""
    naming = places["truth"].naming
    owners = {stem(place.suffix): side for side, place in places.items() if place.suffix}
    if any(owners.get(stem(end), side) != side and stem(end) for side, end in guess.items()):
        return False  # The user has said whose suffix that is.
    if any(stem(end).endswith(naming.skipped_suffixes) for end in guess.values()):
        return False
    own = [end for end in naming.suffixes if end]
    has_own = any(less_suffix(each.name, own) is not None for each in masks["truth"])
    return bool(guess) and not (has_own and "truth" in guess and stem(guess["truth"]) not in own)


def _files(attempt: Match) -> list[list[list[str]]]:
    """Each side's files that have a partner."""
    shared = [key for key in attempt.keys if all(key in paths for paths in attempt.paths.values())]
    return [sorted(paths[key] for key in shared) for paths in attempt.paths.values()]


def _scores_itself(attempt: Match) -> bool:
    """Whether some truth was paired with itself."""
    truth, pred = attempt.paths["truth"], attempt.paths["pred"]
    shared = truth.keys() & pred.keys()
    return any(os.path.normpath(truth[key][0]) == os.path.normpath(pred[key][0]) for key in shared)


def _guesses(places: Places, masks: FilesBySide, keys: Sequence[str]) -> Iterator[dict[str, str]]:
    """Suffixes by side: the dataset's, what follows a key in a name, and where similar names part."""
    if "truth" not in places:
        return
    yield from ({"truth": end} for end in places["truth"].naming.suffixes if end)
    names = {side: sorted({each.name for each in files if each.is_readable}) for side, files in masks.items()}
    for side in places.keys() - {"truth"}:
        for key in (key.rpartition("/")[2] for key in keys[:_NAMES]):
            for name in names[side]:
                if name.startswith(key) and stem(name)[len(key) :] and not splits_a_word(name, len(key)):
                    yield {side: stem(name)[len(key) :]}
        for first, second in (("truth", side), (side, "truth")):
            for name in names[first][:: len(names[first]) // _NAMES + 1]:
                place = bisect(names[second], name)
                for other in names[second][max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]:
                    for mine, theirs in _ends(name, other):
                        ends = dict(sorted({first: mine, second: theirs}.items(), reverse=True))
                        yield {each: end for each, end in ends.items() if end}
                        yield from ({each: end} for each, end in ends.items() if end)


def _ends(first: str, second: str) -> Iterator[tuple[str, str]]:
    """What follows the words that two file names start with, without their extensions and with."""
    stems = stem(first), stem(second)
    shared = len(os.path.commonprefix(stems))  # noqa: RUF071 - these are names
    while shared and any(splits_a_word(each, shared) for each in stems):
        shared -= 1
    if shared := len(first[:shared].rstrip("_-. ")):
        yield stems[0][shared:], stems[1][shared:]
        yield first[shared:], second[shared:]


def _remedy(options: FileOptions, suffixes: Mapping[str, str]) -> Remedy:
    """The remedy that passes these suffixes. A dataset's own, such as _labelIds, tells the ids too."""
    changes = {f"{side}_suffix": end for side, end in suffixes.items()}
    if dataset := options.dataset:
        for side in suffixes.keys() & set(SIDES):
            told = [ids for ids in ENCODINGS if suffixes[side] in dataset.naming["truth", ids].suffixes]
            if len(told) == 1 and told[0] != getattr(options.labels, f"{side}_ids"):
                changes[f"{side}_ids"] = told[0]
    return Remedy("if the masks are the files that end so", changes)


def _differ_in_folders(failed: Match) -> bool:
    """Whether an unpaired truth and an unpaired prediction have the same name."""
    truth, pred = failed.paths["truth"].keys(), failed.paths["pred"].keys()
    names = [{key.rpartition("/")[2] for key in keys} for keys in (truth - pred, pred - truth)]
    return not names[0].isdisjoint(names[1])
