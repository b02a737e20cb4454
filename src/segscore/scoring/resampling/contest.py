"""The columns of a table of runs: each run's score, which is best, and the test of the others against it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segscore.scoring.resampling.intervals import Resampler
from segscore.scoring.resampling.paired_runs import milder_swaps, p_value
from segscore.scoring.resampling.summed_score import Floats, SummedScore
from segscore.scoring.results.table import Table
from segscore.storage.sample_log import Samples


class Columns(NamedTuple):
    """Some columns of a table, as runs by columns. A score has one for its mean, then perhaps its classes."""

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
        if resampler:
            for halves in zip(*(resampler.halves(each, alike[0]) for each in runs), strict=True):
                for contest in contests:
                    contest.add_swaps(halves)
        for score, contest in zip(alike, contests, strict=True):
            found[score] = contest.columns(resampler, runs)
    return [found[score] for score in scores]


def best_first(
    runs: Sequence[str],
    labelled: Sequence[tuple[str, str, str, str | None]],
    columns: Columns,
    level: float,
    notes: Sequence[str],
) -> Table:
    """The table of some runs, in the order of their merits in the first column.

    `labelled` has each column's name, title, heading and unit. Those whose unit is "%" are multiplied by 100.
    """
    keys, titles, headings, units = zip(*labelled, strict=True)
    merits, scale = columns.merits, [100 if unit == "%" else 1 for unit in units]
    order = np.argsort(-merits[:, 0], kind="stable")
    return Table(
        runs=tuple(runs[k] for k in order),
        columns=keys,
        titles=titles,
        headings=headings,
        units=units,
        values=(columns.values * scale)[order],
        deviations=(columns.deviations * scale)[order],
        best=(merits == np.fmax.reduce(merits, axis=0))[order] & (len(runs) > 1),
        p_values=columns.p_values[order],
        level=level,
        notes=tuple(notes),
    )


class _Contest:
    """One score of several runs, and the test of each against the best. Arrays are runs by columns."""

    def __init__(self, score: SummedScore, totals: Floats, per_class: bool) -> None:
        self._score, self._totals = score, totals
        self._per_class = per_class and score.score.kind == "class mean"
        self._values = np.column_stack([score.value(totals), *([score.by_class(totals)] * self._per_class)])
        is_undefined = np.isnan(self._values).any(axis=0)  # For some run, as for a class that no truth has.
        self._merits = np.where(is_undefined, math.nan, score.score.merit(self._values))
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
        """The columns, with Holm's p-values. Those are NaN for the best, and where a score is not finite."""
        merits, columns = np.where(np.isinf(self._merits), math.nan, self._merits), range(len(self._best))
        is_tested = np.isfinite(merits) & np.isfinite(merits[self._best, columns]) & (resampler is not None)
        is_tested[self._best, columns] = False
        raw = np.where(is_tested, p_value(self._milder, resampler) if resampler else math.nan, math.nan)
        order = np.argsort(raw, axis=0)  # The smallest of m is multiplied by m, the next by m - 1, and so on.
        factors = is_tested.sum(axis=0) - np.arange(len(raw))[:, None]
        corrected = np.maximum.accumulate(np.take_along_axis(raw, order, 0) * factors).clip(max=1)
        deviations = np.array([self._score.deviations(samples)[: len(columns)] for samples in runs])
        p_values = np.take_along_axis(corrected, np.argsort(order, axis=0), 0)
        return Columns(self._values, merits, p_values, deviations)

    def _of_the_best(self, terms: Sequence[Floats]) -> Floats:
        """From each run's terms by class, those of each class's best run."""
        chosen = np.empty_like(terms[0])
        for run, own in enumerate(terms):
            chosen[..., self._best[1:] == run] = own[..., self._best[1:] == run]
        return chosen
