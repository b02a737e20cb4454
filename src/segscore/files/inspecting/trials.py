"""Scoring the pixels that a census kept by one guess, with the decoders and the checks of `eval`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.errors.readings import likely_void, whole_numbers
from segscore.files.aligning.windows import Task
from segscore.files.inspecting.agreement import Agreement, Overlaps
from segscore.files.inspecting.auto import found_classes, reading_options
from segscore.files.inspecting.guess import Guess, ways_out
from segscore.files.inspecting.reading.census import Census
from segscore.files.options import AUTO, FileOptions, check_options
from segscore.files.pairing.pairs import Pairing
from segscore.files.running.counting import StrayError, count_windows
from segscore.files.running.merging import merge
from segscore.files.running.survey import explained_by
from segscore.labels.scheme import SIDES
from segscore.scoring.means import mean_classes
from segscore.support.errors import Remedy

# The options of remedies that are followed, and how many in a row. Others are among the guesses already.
_FOLLOWED = "nodata", "ignore", "binary", "classes", "truth_palette", "pred_palette", "truth_ids", "pred_ids"
_MOST_STEPS = 3


class Trial(NamedTuple):
    """A guess under which `eval` would run."""

    guess: Guess
    agreement: Agreement
    pixels: int  # How many of the kept pixels it scores.
    outcome: Hashable  # Equal for two guesses that give the same means.
    confusions: dict[Any, Any]  # Those of `agreement`, with each class as the user knows it.


def trials(
    guess: Guess, census: Census, pairing: Pairing, steps: int = _MOST_STEPS
) -> Iterator[Trial | ValueError]:
    """The trial of a guess. If that is refused: those of each way out, or else the error."""
    try:
        yield _trial(guess, census, pairing)
    except StrayError as error:
        failed = error.task.pair.truth
        first = sorted(census.excerpts, key=lambda each: each.pair.truth != failed)
        yield explained_by(_options(guess, census), first, error)
    except ValueError as error:
        remedies = ways_out(error, _FOLLOWED) if steps else []
        for remedy in sorted(remedies, key=lambda each: each.options.get("nodata") == "none"):  # Tags first.
            if further := _following(guess, remedy, error, census):
                yield from trials(further, census, pairing, steps - 1)
        yield error


def _following(guess: Guess, remedy: Remedy, error: ValueError, census: Census) -> Guess | None:
    """The guess after a remedy. That speaks of one file, and other files may have other no-data tags."""
    further = guess.following(remedy, error)
    tags = {tag for side in census.sides.values() for tag in side.tags}
    ignored = set(remedy.options.get("ignore") or ()).difference(guess.options.get("ignore", ()))
    if dropped := tags & ignored:
        is_untagged_too = not dropped.isdisjoint(census.sides["truth"].values)
        return None if is_untagged_too else further._replace(needs_company=True)
    if remedy.options.get("nodata") == "none" and len(tags) > 1:
        # Those that are no class would be scored too, unless they are named.
        void = likely_void({*tags, *(value for side in census.sides.values() for value in side.numbers)})
        kept = tags.intersection(void) if tags.difference(void) else set()
        return None if len(kept) > 1 else further.then("", {"nodata": whole_numbers(kept)[0]} if kept else {})
    return further


def _options(guess: Guess, census: Census) -> FileOptions:
    if guess.options.get("classes") == AUTO:
        classes = found_classes(reading_options(guess.options), census)
        return check_options(**{**guess.options, "classes": classes})
    return check_options(**guess.options)


def _trial(guess: Guess, census: Census, pairing: Pairing) -> Trial:
    options = _options(guess, census)
    # An excerpt may lie outside a prediction that does reach its sample.
    options = options._replace(uncovered=options.uncovered or "miss", measures=())
    # Each excerpt is a sample, though several may be of one pair.
    pairs = [each.pair._replace(key=str(number)) for number, each in enumerate(census.excerpts)]
    windows = ((Task(number, pairs[number]), each.window) for number, each in enumerate(census.excerpts))
    run = merge(options, pairing._replace(pairs=pairs), [count_windows(options, [windows])])
    counts = run.snapshot().counts
    labels, classes = options.labels, len(options.labels)
    assert counts is not None
    matrix, truth = counts[:classes, :classes], counts[:classes, : classes + 1].sum(axis=1)
    if not truth.any():
        raise ValueError("no pixel of the truth is of any class")
    cells = {(t, p): int(matrix[t, p]) for t, p in np.argwhere(matrix).tolist()}
    agreement = Agreement.of(Overlaps(cells, len(pairs)))
    columns = np.column_stack([matrix.diagonal(), truth, matrix.sum(axis=0)])
    in_means = [tuple(row) for row in columns[sorted(mean_classes(labels, None))].tolist()]
    scored = tuple(sorted(row for row in in_means if any(row) or labels.absent != "skip"))
    # With no prediction to go by, its numbering shows only in the options.
    unseen = None if census.sides["pred"].values else (labels.pred_ids, labels.truth_ids)
    outcome = scored, labels.absent, unseen, options.uncovered, guess.options.get("no_background")
    confusions = {
        _spelled(options, "truth", t): _spelled(options, "pred", p) for t, p in agreement.confusions.items()
    }
    return Trial(guess, agreement, int(truth.sum()), outcome, confusions)


def _spelled(options: FileOptions, side: str, index: int) -> str:
    """A class by its name if it has one, and otherwise by the value that a side stores."""
    if options.source != "classes":
        return repr(options.labels.names[index])
    stored = getattr(options.labels, f"{side}_map") or {}
    return str(next((value for value, each in stored.items() if each == index), index))


def best(found: Sequence[Trial]) -> list[Trial]:
    """The trials that the pixels do not speak against, and of those with the same outcome, the first."""
    usual = [each for each in found if not each.guess.needs_proof]
    standing = [
        each for each in found if not each.agreement.is_refuted and (each in usual or _is_proved(each, usual))
    ]
    # With two classes, what an unusual guess puts right may be just one confusion of the model's.
    rivals = [each for each in standing if each in usual or each.agreement.found > 2]
    rivals = [each for each in rivals if not each.guess.needs_company]
    kept: dict[Hashable, Trial] = {}
    for trial in standing:
        if not any(_outdoes(each, trial) for each in rivals):
            kept.setdefault(trial.outcome, trial)
    return [] if all(each.guess.needs_company for each in kept.values()) else list(kept.values())


def _outdoes(trial: Trial, other: Trial) -> bool:
    """A layer that has no error at all may be a copy of the other side, and so rules out no other layer."""
    layers = [[each.guess.options.get(f"{side}_layer") for side in SIDES] for each in (trial, other)]
    return trial.agreement.outdoes(other.agreement) and (trial.agreement.recall < 1 or layers[0] == layers[1])


def _is_proved(trial: Trial, usual: Sequence[Trial]) -> bool:
    """Whether an unusual guess fits clearly better than the usual ones."""
    own = trial.agreement
    if own.kept > max(2, own.classes / 2) and all(each.agreement.is_refuted for each in usual):
        return own.is_consistent
    # One that takes a class for void has lost the errors there, so it is no rival if another keeps them.
    rivals = [each for each in usual if each.pixels >= trial.pixels]
    rivals = rivals or [each for each in usual if not each.guess.needs_company]
    is_better = (
        all(own.is_far_above(each.agreement) or own.mends(each.agreement) for each in rivals)
        if rivals
        else own.found >= 2
    )
    return is_better and own.is_consistent
