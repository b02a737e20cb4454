"""Scoring the pixels that a census kept by one guess, with the decoders and the checks of `eval`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from segscore.files.aligning.windows import Task
from segscore.files.inspecting.agreement import Agreement
from segscore.files.inspecting.auto import found_classes, reading_options
from segscore.files.inspecting.guess import Guess, ways_out
from segscore.files.inspecting.reading.census import Census
from segscore.files.options import AUTO, FileOptions, check_options
from segscore.files.pairing.pairs import Pairing
from segscore.files.running.counting import StrayError, count_windows
from segscore.files.running.merging import merge
from segscore.files.running.survey import explained_by
from segscore.scoring.means import mean_classes

# The options of remedies that are followed, and how many in a row. Others are among the guesses already.
_FOLLOWED = (
    "nodata",
    "ignore",
    "binary",
    "classes",
    "truth_palette",
    "pred_palette",
    "truth_ids",
    "pred_ids",
)
_MOST_STEPS = 3


class Trial(NamedTuple):
    """A guess under which `eval` would run."""

    guess: Guess
    agreement: Agreement
    pixels: int  # How many of the kept pixels it scores.
    outcome: Hashable  # Equal for two guesses that give the same means.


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
            yield from trials(guess.following(remedy, error), census, pairing, steps - 1)
        yield error


def _options(guess: Guess, census: Census) -> FileOptions:
    if guess.options.get("classes") == AUTO:
        return check_options(
            **{**guess.options, "classes": found_classes(reading_options(guess.options), census)}
        )
    return check_options(**guess.options)


def _trial(guess: Guess, census: Census, pairing: Pairing) -> Trial:
    # An excerpt may lie outside a prediction that does reach its sample.
    options = _options(guess, census)
    options = options._replace(uncovered=options.uncovered or "miss", measures=())
    # Each excerpt is a sample, though several may be of one pair.
    pairs = [each.pair._replace(key=str(number)) for number, each in enumerate(census.excerpts)]
    windows = ((Task(number, pairs[number]), each.window) for number, each in enumerate(census.excerpts))
    counts = (
        merge(options, pairing._replace(pairs=pairs), [count_windows(options, windows)]).snapshot().counts
    )
    labels, classes = options.labels, len(options.labels)
    assert counts is not None
    matrix, truth = counts[:classes, :classes], counts[:classes, : classes + 1].sum(axis=1)
    if not truth.any():
        raise ValueError("no pixel of the truth is of any class")
    names = labels.names
    cells = {(names[t], names[p]): int(matrix[t, p]) for t, p in np.argwhere(matrix).tolist()}
    columns = np.column_stack([matrix.diagonal(), truth, matrix.sum(axis=0)])
    in_means = [tuple(row) for row in columns[sorted(mean_classes(labels, None))].tolist()]
    scored = tuple(sorted(row for row in in_means if any(row) or labels.absent != "skip"))
    # With no prediction to go by, its numbering shows only in the options.
    unseen = None if census.sides["pred"].values else (labels.pred_ids, labels.truth_ids)
    return Trial(
        guess, Agreement.of(cells), int(truth.sum()), (scored, labels.absent, unseen, options.uncovered)
    )


def best(found: Sequence[Trial]) -> list[Trial]:
    """The trials that the pixels do not speak against, and of those with the same outcome, the first."""
    usual = [each for each in found if not each.guess.needs_proof]
    standing = [
        each for each in found if not each.agreement.is_refuted and (each in usual or _is_proved(each, usual))
    ]
    # With two classes, what an unusual guess puts right may be just one confusion of the model's.
    rivals = [each for each in standing if each in usual or each.agreement.found > 2]
    kept: dict[Hashable, Trial] = {}
    for trial in standing:
        if not any(each.agreement.outdoes(trial.agreement) for each in rivals):
            kept.setdefault(trial.outcome, trial)
    return list(kept.values())


def _is_proved(trial: Trial, usual: Sequence[Trial]) -> bool:
    """Whether an unusual guess fits clearly better than the usual ones."""
    # One that takes a class for void has lost the errors there, so it is no rival if another keeps them.
    rivals = [each for each in usual if each.pixels >= trial.pixels] or usual
    own = trial.agreement
    is_better = all(own.is_far_above(each.agreement) for each in rivals) if rivals else own.found >= 2
    return is_better and own.is_consistent
