"""Remedies for files that do not pair up. A suffix or a pattern is offered only once it was tried."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from segscore.files.formats.known_formats import FORMATS
from segscore.files.options import FileOptions
from segscore.files.pairing.guesses import pattern_guesses, suffix_guesses
from segscore.files.pairing.matching import FilesBySide, Match, Places, Wanted, choose_files, match
from segscore.files.pairing.names import stem
from segscore.files.pairing.patterns import (
    CLASS,
    ID,
    Pattern,
    has_suffix,
    known_start,
    parse_pattern,
    suffix_pattern,
)
from segscore.labels.dataset import ENCODINGS
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.errors import SEE_INSPECT, Changes, Code, Remedy

_JPEG = FORMATS["JPEG"].extensions
_TRIED = 48  # This many suffixes are tried, and as many patterns.
MISSING_WAYS = {
    "skip": "to score only what was predicted, as for one fold",
    "empty": "to count the others as all wrong, as for a challenge",
}

# The patterns to change, by side.
Patterns: TypeAlias = Mapping[str, Pattern]


class _Failure(NamedTuple):
    """An attempt that failed, and all that it takes to make another."""

    options: FileOptions
    places: Places
    masks: FilesBySide
    wanted: Wanted
    outcome: Match


def pairing_remedies(
    options: FileOptions, places: Places, masks: FilesBySide, wanted: Wanted, failed: Match
) -> list[Remedy]:
    """The ways out of a `failed` match. `masks` has all the files in each side's folder."""
    if failed.unread:
        return [Remedy("save them in a format that is read, or move them away if they are no masks")]
    failure = _Failure(options, places, masks, wanted, failed)
    tried = _attempts(failure) if set(SIDES) <= places.keys() else []
    most = max((each.paired for _, each in tried), default=0)
    best = [(guess, attempt) for guess, attempt in tried if attempt.paired == most]
    remedies = [_remedy(failure, guess) for guess in _distinct(each for each in best if not each[1].problems)]
    if not remedies:
        partial = (each for each in [*best, ({}, failed)] if each[1].lacks_only_predictions)
        for guess in _distinct(each for each in partial if each[1].paired >= most):
            remedies += for_missing(_remedy(failure, guess).options)
    if not remedies and 2 * most > len(failed.keys):
        named = (f"the {each.kind} {each.suffix or each.text!r}" for each in best[0][0].values())
        remedies.append(Remedy(f"with {' and '.join(named)}, {most:,} would pair, but not all"))
    if not remedies and _differ_in_folders(failed):
        words = "a name that occurs in several folders is paired by its path, so use the same folders"
        remedies.append(Remedy(words))
    if failed.paired and wanted.listed is None:
        remedies.append(Remedy("to score only the names in a file, one per line", {"list": Code("FILE")}))
    return [*remedies, SEE_INSPECT]


def _attempts(failure: _Failure) -> list[tuple[Patterns, Match]]:
    """The guesses that help, the simplest first. Patterns are tried unless a suffix is enough."""
    suffixes = _simplest(suffix_guesses(failure.places, failure.masks, failure.outcome.keys))
    possible = (guess for guess in suffixes if _could_be(guess, failure.places, failure.masks))
    tried = list(
        _tried(failure, ({side: suffix_pattern(end) for side, end in each.items()} for each in possible))
    )
    if all(attempt.problems for _, attempt in tried):
        tried += _tried(failure, _parsed(_simplest(pattern_guesses(failure.masks))))
    return tried


def _simplest(guesses: Iterable[Mapping[str, str]]) -> list[dict[str, str]]:
    """Each guess once: those for fewer sides first, and then the shorter."""
    distinct = {tuple(guess.items()) for guess in guesses if guess}
    return list(map(dict, sorted(distinct, key=lambda each: (len(each), sum(len(t) for _, t in each), each))))


def _parsed(guesses: Iterable[Mapping[str, str]]) -> Iterator[Patterns]:
    for guess in guesses:
        with suppress(ValueError):  # The files' own names may have braces.
            yield {side: parse_pattern(text) for side, text in guess.items()}


def _tried(failure: _Failure, guesses: Iterable[Patterns]) -> Iterator[tuple[Patterns, Match]]:
    """The guesses that pair more keys than pair now."""
    options, places, masks, wanted, failed = failure
    for guess in itertools.islice(guesses, _TRIED):
        # JPEG files can be masks only on a side with a threshold. Elsewhere they are photographs.
        if any(each.extension in _JPEG and side not in options.thresholds for side, each in guess.items()):
            continue
        changed = {side: places[side]._replace(pattern=each) for side, each in guess.items()}
        with suppress(ValueError):
            attempt = match(choose_files({**places, **changed}, masks), wanted)
            is_datasets = all(each.suffix in places[side].naming.suffixes for side, each in guess.items())
            # One pair could be made of any two names.
            uses_a_side = any(len(masks[side]) == attempt.paired for side in masks) or len(failed.keys) == 1
            takes_others = len(guess) == 1 and _files(attempt) != _files(failed)
            wins_a_tie = is_datasets or takes_others or _drops_companions(attempt, failed)
            gains = attempt.paired > failed.paired or (attempt.paired == failed.paired and wins_a_tie)
            if gains and not _scores_itself(attempt) and (attempt.paired > 1 or uses_a_side or is_datasets):
                yield guess, attempt


def _drops_companions(attempt: Match, failed: Match) -> bool:
    """Whether the truths that an attempt drops are named after those that it keeps, like photographs."""
    before, now = (
        {path for paths in each.paths["truth"].values() for path in paths} for each in (failed, attempt)
    )
    ids = {key.rpartition("/")[2] for key in attempt.paths["truth"]}
    dropped = [Path(path) for path in before - now]
    others = {stem(path.name) for path in dropped}
    starts = {known_start(each, others) for each in ids}

    def is_companion(path: Path) -> bool:
        return (
            path.parent.name in ids or known_start(stem(path.name), ids) in ids or stem(path.name) in starts
        )

    return bool(dropped) and attempt.paired == failed.paired and all(map(is_companion, dropped))


def _could_be(guess: Mapping[str, str], places: Places, masks: FilesBySide) -> bool:
    """Whether some suffixes agree with the user's, and with what the dataset knows of its files."""
    naming = places["truth"].naming
    owners = {stem(p.pattern.suffix): side for side, p in places.items() if p.pattern and p.pattern.suffix}
    if any(owners.get(stem(end), side) != side and stem(end) for side, end in guess.items()):
        return False  # The user has said whose suffix that is.
    if any(stem(end).endswith(naming.skipped_suffixes) for end in guess.values()):
        return False
    own = [end for end in naming.suffixes if end]
    has_own = any(has_suffix(each.name, own) for each in masks["truth"])
    return not (has_own and "truth" in guess and stem(guess["truth"]) not in own)


def _distinct(attempts: Iterable[tuple[Patterns, Match]]) -> Iterator[Patterns]:
    """Of the guesses that pair the same files, the first."""
    seen = []
    for guess, attempt in attempts:
        if (files := _files(attempt)) not in seen:
            seen.append(files)
            yield guess


def _files(attempt: Match) -> list[list[list[str]]]:
    """Each side's files that have a partner."""
    shared = [key for key in attempt.keys if all(key in paths for paths in attempt.paths.values())]
    return [sorted(paths[key] for key in shared) for paths in attempt.paths.values()]


def _scores_itself(attempt: Match) -> bool:
    """Whether some truth was paired with itself."""
    truth, pred = attempt.paths["truth"], attempt.paths["pred"]
    shared = truth.keys() & pred.keys()
    return any(os.path.normpath(truth[key][0]) == os.path.normpath(pred[key][0]) for key in shared)


def _remedy(failure: _Failure, guess: Patterns) -> Remedy:
    """The remedy that passes a guess. A dataset's own suffix, such as _labelIds, tells the ids too."""
    options = failure.options
    changes: dict[str, Any] = {
        f"{side}_{each.kind}": each.suffix or each.text for side, each in guess.items()
    }
    for side, pattern in guess.items():
        if (before := failure.places[side].pattern) and before.kind != pattern.kind:
            changes[f"{side}_{before.kind}"] = None
        if options.dataset and side in SIDES:
            told = [
                ids for ids in ENCODINGS if pattern.suffix in options.dataset.naming["truth", ids].suffixes
            ]
            if len(told) == 1 and told[0] != getattr(options.labels, f"{side}_ids"):
                changes[f"{side}_ids"] = told[0]
    how = "end" if all(each.suffix for each in guess.values()) else "are named"
    return Remedy(f"if the masks are the files that {how} so" if guess else "", changes)


def for_missing(naming: Changes) -> list[Remedy]:
    """Both ways with a truth that has no prediction, each on top of the options that pair the others."""
    return [Remedy(words, {**naming, "missing": way}) for way, words in MISSING_WAYS.items()]


def _differ_in_folders(failed: Match) -> bool:
    """Whether an unpaired truth and an unpaired prediction have the same name."""
    truth = failed.paths["truth"].keys()
    pred = failed.paths.get("pred", failed.paths["truth"]).keys()
    names = [{key.rpartition("/")[2] for key in keys} for keys in (truth - pred, pred - truth)]
    return not names[0].isdisjoint(names[1])


def for_structures(masks: FilesBySide) -> list[Remedy]:
    """Words on `{class}`, if one side has a folder of several files for each file of the other."""
    for side, other in itertools.permutations(SIDES):
        names = {stem(each.name) for each in masks.get(other, ())}
        folders = [each.folder.rstrip("/").rpartition("/")[2] for each in masks.get(side, ())]
        if names and names <= set(folders) and len(folders) > len(set(folders)):
            words = f"if the {NOUNS[side]} has a file for each class, give it the pattern '{ID}/{CLASS}'"
            return [Remedy(words)]
    return []
