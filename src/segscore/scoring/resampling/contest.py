"""The columns of a table of runs: each run's score, which is best, and the test of the others against it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segscore.scoring.resampling.intervals import Resampler
from segscore.scoring.resampling.paired_runs import milder_swaps, p_value
from segscore.scoring.resampling.summed_score import Floats, SummedScore
from segscore.storage.sample_log import Samples


class Columns(NamedTuple):
    """One score's columns for one subset, as runs by columns: the mean, and then perhaps each class."""

    values: Floats
    merits: Floats  # Highest for the best run, and NaN for one that cannot be best.
    p_values: Floats
    deviations: Floats  # Of the cases behind a per-sample score, or NaN.


def columns_of(
    scores: Sequence[SummedScore], runs: Sequence[Samples], per_class: bool, resampler: Resampler | None
) -> list[Columns]:
    """The columns of each score. Scores with the same terms share their sums."""
    found: dict[SummedScore, Columns] = {}
    for key in dict.fromkeys(score.terms_key for score in scores):
        alike = [score for score in scores if score.terms_key == key]
        totals = np.array([alike[0].total(samples) for samples in runs])
        contests = [_Contest(score, totals, per_class) for score in alike]
        for halves in (
            zip(*(resampler.halves(each, alike[0]) for each in runs), strict=True) if resampler else ()
        ):
            for contest in contests:
                contest.add_swaps(halves)
        found |= {
            score: contest.columns(resampler, runs) for score, contest in zip(alike, contests, strict=True)
        }
    return [found[score] for score in scores]


class _Contest:
    """One score of several runs, and the test of each against the best. Arrays are runs by columns."""

    def __init__(self, score: SummedScore, totals: Floats, per_class: bool) -> None:
        self._score, self._totals = score, totals
        self._per_class = per_class and score.score.kind == "class mean"
        self._values = np.column_stack([score.value(totals), *([score.by_class(totals)] * self._per_class)])
        merits = {"higher": self._values, "lower": -self._values, "nearer zero": -abs(self._values)}
        self._merits = merits.get(score.score.better, self._values * math.nan)
        self._merits = np.where(
            np.isnan(self._values).any(axis=0), math.nan, self._merits
        )  # As for a class that no truth has.
        self._best = np.nan_to_num(self._merits, nan=-np.inf).argmax(axis=0)
        self._milder = np.zeros(self._values.shape)

    def add_swaps(self, halves: Sequence[Floats]) -> None:
        """`halves` has a batch of `Resampler.halves` for each run."""
        score, totals, best = self._score, self._totals, self._best[0]
        for run in range(len(totals)):
            self._milder[run, 0] += milder_swaps(
                score.value, (totals[best], totals[run]), (halves[best], halves[run])
            )
        if self._per_class:
            sums, swapped = (
                [np.stack(score.class_terms(each), axis=-2) for each in rows] for rows in (totals, halves)
            )
            best_sums, best_swapped = self._of_the_best(sums), self._of_the_best(swapped)

            def value(terms: Floats) -> Any:
                return score.of_class_terms(list(np.moveaxis(terms, -2, 0)))

            for run in range(len(totals)):
                self._milder[run, 1:] += milder_swaps(
                    value, (best_sums, sums[run]), (best_swapped, swapped[run])
                )

    def columns(self, resampler: Resampler | None, runs: Sequence[Samples]) -> Columns:
        """With Holm's p-values, which are NaN for the best run, and where a score is not finite."""
        merits, columns = np.where(np.isinf(self._merits), math.nan, self._merits), range(len(self._best))
        is_tested = np.isfinite(merits) & np.isfinite(merits[self._best, columns]) & (resampler is not None)
        is_tested[self._best, columns] = False
        raw = np.where(is_tested, p_value(self._milder, resampler) if resampler else math.nan, math.nan)
        order = np.argsort(raw, axis=0)  # The smallest of m is multiplied by m, the next by m - 1, and so on.
        factors = is_tested.sum(axis=0) - np.arange(len(raw))[:, None]
        corrected = np.maximum.accumulate(np.take_along_axis(raw, order, 0) * factors).clip(max=1)
        deviations = np.array([self._score.deviations(samples)[: len(columns)] for samples in runs])
        return Columns(
            self._values, merits, np.take_along_axis(corrected, np.argsort(order, axis=0), 0), deviations
        )

    def _of_the_best(self, terms: Sequence[Floats]) -> Floats:
        """From each run's terms by class, those of each class's best run."""
        chosen = np.empty_like(terms[0])
        for run, own in enumerate(terms):
            chosen[..., self._best[1:] == run] = own[..., self._best[1:] == run]
        return chosen
