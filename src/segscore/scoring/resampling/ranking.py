"""`table`: several runs side by side, each tested against the best."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from segscore.labels.scheme import Absent, ClassRefs
from segscore.report.text import stated, titled
from segscore.scoring.availability import unit_of
from segscore.scoring.names import ScoreName
from segscore.scoring.resampling.intervals import Clusters, Resampler
from segscore.scoring.resampling.paired_runs import (
    common_settings,
    empty_cases,
    milder_swaps,
    p_value,
    require_same_samples,
    undecided_defaults,
)
from segscore.scoring.resampling.summed_score import Floats, SummedScore
from segscore.scoring.results.table import Table
from segscore.scoring.subsets import By, keys_of, subsets_of
from segscore.storage.accumulator import Accumulator, state_of
from segscore.storage.sample_log import Samples
from segscore.storage.state import State


def table(
    runs: Mapping[str, Accumulator] | Iterable[Accumulator],
    scores: str | Iterable[str] = "miou",
    *,
    per_class: bool = False,
    by: By | None = None,
    percent: bool = False,
    level: float = 0.95,
    seed: int = 0,
    resamples: int = 1000,
    clusters: Clusters | None = None,
    absent: Absent | None = None,
    mean_over: ClassRefs | None = None,
) -> Table:
    """Rank runs on the same samples, and mark the best in each column and those that differ from it.

    Each run is tested against the column's best as in `compare`, with Holm's correction for the number of
    runs.

    Parameters
    ----------
    runs : dict or list of ConfusionMatrix
        By name. Those in a list go by their titles. Runs without `ids` are ranked, but not tested.
    scores : str or list of str
        Names as for `ConfusionMatrix.interval`. A per-class score stands for the mean of its classes. The
        first ranks the runs.
    per_class : bool
        Whether each score also has a column for each class in its mean.
    by : str, dict or function, optional
        Gives each score a column for each subset too, as in `ConfusionMatrix.scores_by`.
    percent : bool
        Whether fractions are multiplied by 100.
    level, seed, resamples, clusters, absent, mean_over : optional
        As in `compare`. With many runs there are as many more resamples as the correction needs.

    Returns
    -------
    Table

    Raises
    ------
    ValueError
        If there is no run, or the runs differ in their labels, samples, truth, or in how a score was
        measured.
    TypeError
        If a run is no `ConfusionMatrix`.

    Examples
    --------
    >>> from segscore import ConfusionMatrix
    >>> a, b = ConfusionMatrix(2), ConfusionMatrix(2)
    >>> a.update(truth=[[0, 1]] * 10, pred=[[0, 0]] * 10, ids=range(10))
    >>> b.update(truth=[[0, 1]] * 10, pred=[[0, 1]] * 10, ids=range(10))
    >>> result = table({"theirs": a, "ours": b})
    >>> result.runs, result.values.tolist(), result.differs.tolist()
    (('ours', 'theirs'), [[1.0], [0.25]], [[False], [True]])
    """
    return ranked(
        _named(runs),
        scores,
        per_class,
        by,
        percent,
        Test(level, seed, resamples, clusters),
        absent,
        mean_over,
    )


class Test(NamedTuple):
    """The settings of the paired test."""

    level: float
    seed: int
    resamples: int
    clusters: Clusters | None

    def resampler(self, runs: Sequence[Samples]) -> Resampler | None:
        """None if there is nothing to test, or too little to test it on."""
        ids = runs[0].ids
        if not 0 < self.level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {self.level!r}")
        if (
            len(runs) < 2
            or len(set(ids if self.clusters is None else keys_of(ids, self.clusters, "cluster"))) < 2
        ):
            return None
        resamples = max(self.resamples, round(2 * (len(runs) - 1) / (1 - self.level)))
        return Resampler(ids, self.clusters, self.level, resamples, self.seed)


class _Columns(NamedTuple):
    """One score's columns for one subset, as runs by columns: the mean, and then perhaps each class."""

    values: Floats
    merits: Floats  # Highest for the best run, and NaN for one that cannot be best.
    p_values: Floats


def ranked(
    states: Mapping[str, State],
    names: str | Iterable[str],
    per_class: bool,
    by: By | None,
    percent: bool,
    test: Test,
    absent: Absent | None,
    mean_over: ClassRefs | None,
    sample_absent: Absent | None = None,
) -> Table:
    """`table`. `sample_absent` is the command's policy for per-sample scores, where `absent` is not given."""
    parsed = dict.fromkeys(
        ScoreName.parse(name).headline for name in ([names] if isinstance(names, str) else names)
    )
    if not (states and parsed):
        raise ValueError("a table needs at least one run and one score")
    labels, undecided = next(iter(states.values())).labels, undecided_defaults(states)
    scores = [
        SummedScore(
            name.name,
            labels,
            absent or (sample_absent if name.per_sample else None),
            None if name.of_groups else mean_over,
        )
        for name in parsed
    ]
    for score in scores:
        score.require_decided(undecided)
    runs = _samples(states, needs_samples=by is not None or any(name.per_sample for name in parsed))
    settings = {key: text for score in scores for key, text in common_settings(score, runs).items()}
    first = next(iter(runs.values()))
    subsets = {None: list(runs.values())} | _subsets(runs, by)
    found = {key: _scored(scores, own, per_class, test.resampler(own)) for key, own in subsets.items()}
    keys, titles, units, kept = [], [], [], []
    for k, score in enumerate(scores):
        unit, is_mixed = unit_of(score.score, first.measured), len({name.per_sample for name in parsed}) > 1
        title = titled("pooled " * (is_mixed and not score.name.per_sample) + score.name.title, unit)
        for subset, own in found.items():
            classes = score.names if len(own[k].values.T) > 1 else ()
            for place, name in enumerate([None, *classes]):
                if name is None or (
                    place - 1 in score.members and not np.isnan(own[k].values[:, place]).all()
                ):
                    parts = [str(part) for part in (subset, name) if part is not None]
                    is_named = len(scores) > 1 or not parts
                    keys.append("/".join([score.name.name] * is_named + parts))
                    titles.append(": ".join([title] * is_named + parts))
                    units.append(unit or ("%" if percent else None))
                    kept.append([each[:, place] for each in own[k]])
    values, merits, p_values = np.moveaxis(np.array(kept), 0, -1)
    order = np.argsort(-merits[:, 0], kind="stable")
    best = merits == np.fmax.reduce(merits, axis=0)
    return Table(
        runs=tuple(list(runs)[k] for k in order),
        columns=tuple(keys),
        titles=tuple(titles),
        units=tuple(units),
        values=(values * [100 if unit == "%" else 1 for unit in units])[order],
        best=best[order] & (len(runs) > 1),
        p_values=p_values[order],
        level=test.level,
        notes=_notes(scores, runs, settings, percent),
    )


def _named(runs: Mapping[str, Accumulator] | Iterable[Accumulator]) -> dict[str, State]:
    listed = (
        [runs]
        if isinstance(runs, Accumulator)
        else list(runs.values() if isinstance(runs, Mapping) else runs)
    )
    if wrong := [run for run in listed if not isinstance(run, Accumulator)]:
        raise TypeError(f"a table takes ConfusionMatrix objects, not a {type(wrong[0]).__name__}")
    names = (
        runs if isinstance(runs, Mapping) else (run.title or f"run {k}" for k, run in enumerate(listed, 1))
    )
    named = dict(zip(map(str, names), map(state_of, listed), strict=True))
    if len(named) < len(listed):
        raise ValueError("two runs have the same name; pass a dict that gives each its own")
    return named


def _samples(states: Mapping[str, State], needs_samples: bool) -> dict[str, Samples]:
    """Each run's samples; or if some have no ids, each run as one sample.

    Raises unless they have one truth.
    """
    if needs_samples or all(each.sample_count and None not in each.samples.ids() for each in states.values()):
        runs = {name: state.scored_samples(on_host=True) for name, state in states.items()}
        if not any(None in samples.ids for samples in runs.values()):
            require_same_samples(runs)
            return runs
    else:
        runs = {name: state.as_one_sample() for name, state in states.items()}
    truth = {
        name: sum(block.sum(axis=0) for block in samples.truth_counts()) for name, samples in runs.items()
    }
    first, pixels = next(iter(truth.items()))
    if others := [name for name, own in truth.items() if not np.allclose(own, pixels, rtol=1e-11, atol=0)]:
        raise ValueError(
            f"the runs have different truth: the pixels per class differ between {first} and {others[0]}"
        )
    return {name: samples._replace(ids=[None] * len(samples.ids)) for name, samples in runs.items()}


def _subsets(runs: Mapping[str, Samples], by: By | None) -> dict[Any, list[Samples]]:
    """Each subset's samples in each run. One run's paths serve all, so that they agree."""
    if by is None:
        return {}
    paths = next((samples.paths for samples in runs.values() if samples.paths), {})
    split = [subsets_of(samples._replace(paths=paths), by) for samples in runs.values()]
    return {key: [own[key] for own in split] for key in split[0]}


def _scored(
    scores: Sequence[SummedScore], runs: Sequence[Samples], per_class: bool, resampler: Resampler | None
) -> list[_Columns]:
    """The columns of each score. Scores with the same terms share their sums."""
    found: dict[SummedScore, _Columns] = {}
    for key in dict.fromkeys(score.terms_key for score in scores):
        alike = [score for score in scores if score.terms_key == key]
        totals = np.array([alike[0].total(samples) for samples in runs])
        contests = [_Contest(score, totals, per_class) for score in alike]
        for halves in (
            zip(*(resampler.halves(each, alike[0]) for each in runs), strict=True) if resampler else ()
        ):
            for contest in contests:
                contest.add_swaps(halves)
        found |= {score: contest.columns(resampler) for score, contest in zip(alike, contests, strict=True)}
    return [found[score] for score in scores]


class _Contest:
    """One score of several runs, and the test of each against the best. Arrays are runs by columns."""

    def __init__(self, score: SummedScore, totals: Floats, per_class: bool) -> None:
        self._score, self._totals = score, totals
        self._per_class = per_class and score.score.kind == "class mean"
        self._values = np.column_stack([score.value(totals), *([score.by_class(totals)] * self._per_class)])
        merits = {"higher": self._values, "lower": -self._values, "nearer zero": -abs(self._values)}
        self._merits = merits.get(score.score.better, self._values * math.nan)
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

    def columns(self, resampler: Resampler | None) -> _Columns:
        """With Holm's p-values, which are NaN for the best run, and where a score is not finite."""
        merits, columns = np.where(np.isinf(self._merits), math.nan, self._merits), range(len(self._best))
        is_tested = np.isfinite(merits) & np.isfinite(merits[self._best, columns]) & (resampler is not None)
        is_tested[self._best, columns] = False
        raw = np.where(is_tested, p_value(self._milder, resampler) if resampler else math.nan, math.nan)
        order = np.argsort(raw, axis=0)  # The smallest of m is multiplied by m, the next by m - 1, and so on.
        factors = is_tested.sum(axis=0) - np.arange(len(raw))[:, None]
        corrected = np.maximum.accumulate(np.take_along_axis(raw, order, 0) * factors).clip(max=1)
        return _Columns(self._values, merits, np.take_along_axis(corrected, np.argsort(order, axis=0), 0))

    def _of_the_best(self, terms: Sequence[Floats]) -> Floats:
        """From each run's terms by class, those of each class's best run."""
        chosen = np.empty_like(terms[0])
        for run, own in enumerate(terms):
            chosen[..., self._best[1:] == run] = own[..., self._best[1:] == run]
        return chosen


def _notes(
    scores: Sequence[SummedScore], runs: Mapping[str, Samples], settings: Mapping[str, str], percent: bool
) -> tuple[str, ...]:
    """What a reader must know to compare the numbers with others."""
    notes = []
    for kind, words in ((False, "pooled over all pixels"), (True, "per case")):
        if own := [score for score in scores if score.name.per_sample == kind]:
            notes.append(f"{', '.join(score.name.title for score in own)}: {words}; absent: {own[0].absent}")
    first = next(iter(runs.values()))
    parts = [f"{len(first.ids):,} samples"] if first.ids != [None] else []
    if (score := next((s for s in scores if not s.name.of_groups), None)) and len(score.members) < len(
        score.names
    ):
        parts.append(f"means over at most {len(score.members)} of {len(score.names)} classes")
    notes += filter(None, ["; ".join([*parts, *["fractions in percent"] * percent, *stated(settings)])])
    if surface := next((score for score in scores if score.score.counts_empty), None):
        for name, samples in runs.items():
            if (cases := empty_cases(surface, samples)) and any(cases.values()):
                notes.append(
                    f"{name}: cases with no prediction: {cases['pred_empty']:,}; with no truth: "
                    f"{cases['truth_empty']:,}"
                )
    return tuple(notes)
