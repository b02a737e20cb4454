"""Whether two runs on the same samples really differ."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from segscore.labels.scheme import Absent, ClassRefs
from segscore.scoring.availability import unit_of
from segscore.scoring.catalogue import class_mean
from segscore.scoring.resampling.intervals import Clusters, Method, Resampler
from segscore.scoring.resampling.paired_runs import (
    common_settings,
    empty_cases,
    milder_swaps,
    p_value,
    require_same_samples,
    undecided_defaults,
)
from segscore.scoring.resampling.summed_score import Floats, SummedScore
from segscore.scoring.results.comparison import ClassChange, Comparison
from segscore.scoring.results.scores import encodings
from segscore.storage.accumulator import Accumulator, state_of
from segscore.storage.sample_log import Samples
from segscore.storage.state import State


def compare(
    a: Accumulator,
    b: Accumulator,
    score: str = "miou",
    *,
    level: float = 0.95,
    seed: int = 0,
    resamples: int = 1000,
    clusters: Clusters | None = None,
    absent: Absent | None = None,
    mean_over: ClassRefs | None = None,
    method: Method = "jackknife",
) -> Comparison:
    """The change in a score from one run to another, with its interval and a paired test.

    Samples are paired by id. The test swaps the two runs' predictions on random samples, and asks how often
    that gives so large a difference.

    Parameters
    ----------
    a, b : ConfusionMatrix or MultiLabel
        The baseline and the other run, both counted with `ids`, on the same truth.
    score : str
        The name of a headline score, such as "miou", or "sample_mean_dice" for the mean per case.
    level, seed, resamples, clusters, absent, mean_over, method : optional
        As in `ConfusionMatrix.interval`.

    Returns
    -------
    Comparison

    Raises
    ------
    ValueError
        If the runs differ in their labels, samples, truth, or in how the score was measured; if a sample is
        nameless; or if the score is unknown, per class, undefined or infinite.
    TypeError
        If a run is no accumulator.

    Examples
    --------
    >>> from segscore import ConfusionMatrix
    >>> a, b = ConfusionMatrix(2), ConfusionMatrix(2)
    >>> a.update(truth=[[0, 1]] * 10, pred=[[0, 0]] * 10, ids=range(10))
    >>> b.update(truth=[[0, 1]] * 10, pred=[[0, 1]] * 10, ids=range(10))
    >>> result = compare(a, b)
    >>> result.difference, result.significant
    (0.75, True)
    """
    if wrong := [run for run in (a, b) if not isinstance(run, Accumulator)]:
        raise TypeError(f"compare takes two ConfusionMatrix objects, not a {type(wrong[0]).__name__}")
    first, second = state_of(a), state_of(b)
    undecided = undecided_defaults({"A": first, "B": second})
    paired = first.scored_samples(on_host=True), second.scored_samples(on_host=True)
    named = {"A": paired[0], "B": paired[1]}
    require_same_samples(named)
    summed = SummedScore(score, first.labels, first.measures, absent, mean_over)
    summed.require_decided(undecided)
    if not summed.is_headline:
        mean = summed.name._replace(score=class_mean(summed.score)).name
        raise ValueError(
            f"compare takes a headline score such as {mean!r}, not {score!r}; it lists the classes too"
        )
    settings = common_settings(summed, named)
    empty = empty_cases(summed, paired[0]), empty_cases(summed, paired[1])
    resampler = Resampler(paired[0].ids, clusters, level, resamples, seed, method)
    if resamples < (needed := round(2 / (1 - level))):
        raise ValueError(f"a test at level {level} needs at least {needed:,} resamples, not {resamples:,}")
    runs = [_Run.of(samples, summed, resampler) for samples in paired]
    if any(math.isinf(run.values[0]) for run in runs):
        a_cases, b_cases = (sum(each.values()) if each else 0 for each in empty)
        raise ValueError(
            f"{score} is infinite, since a class is in only one input in {a_cases} cases of A and "
            f"{b_cases} of B, so there is no difference to test; count both with a penalty for those, or "
            "compare the NSD"
        )
    differences = runs[1].values - runs[0].values
    if math.isnan(differences[0]):
        raise ValueError(f"{score} is undefined (0/0) for a run, so there is no difference to test")
    low, high = resampler.interval(differences, *_bounds_of_change(summed.score.bounds))
    swaps = zip(*(resampler.halves(samples, summed) for samples in paired), strict=True)
    milder = sum(milder_swaps(summed.value, (runs[0].sums, runs[1].sums), halves) for halves in swaps)
    chance = float(p_value(milder, resampler))
    class_score = summed.name._replace(score=summed.name.per_class, of_groups=False, samples_first=False)
    return Comparison(
        score=score,
        a=float(runs[0].values[0]),
        b=float(runs[1].values[0]),
        difference=float(differences[0]),
        interval=(float(low), float(high)),
        p_value=chance,
        significant=chance <= 1 - level,
        level=level,
        classes=_class_changes(runs, summed, resampler),
        class_score=class_score.name,
        classes_in_mean=(summed.classes_in_mean(runs[0].sums), summed.classes_in_mean(runs[1].sums)),
        absent=summed.absent,
        encodings=(encodings(first.labels), encodings(second.labels)),
        samples=len(paired[0].ids),
        clusters=None if clusters is None else resampler.units,
        coverage=(_coverage(first), _coverage(second)),
        unit=unit_of(summed.score, paired[0].measured),
        measures=settings,
        empty_cases=empty,
    )


class _Run(NamedTuple):
    """A run's sums over all samples, and its scores for each row of the bootstrap."""

    samples: Samples
    sums: Floats
    values: Floats
    by_class: Floats

    @classmethod
    def of(cls, samples: Samples, score: SummedScore, resampler: Resampler) -> _Run:
        batches = resampler.bootstrap(samples, score)
        scored = [(sums[0].copy(), score.value(sums), score.by_class(sums)) for sums in batches]
        sums, values, by_class = zip(*scored, strict=True)
        return cls(samples, sums[0], np.concatenate(values), np.concatenate(by_class))


def _class_changes(runs: list[_Run], score: SummedScore, resampler: Resampler) -> list[ClassChange]:
    a, b = runs[0].by_class, runs[1].by_class
    ends = resampler.interval(b - a, *_bounds_of_change(score.name.per_class.bounds))
    rows = np.column_stack([a[0], b[0], b[0] - a[0], *ends]).tolist()
    changes = [
        ClassChange(score.names[k], before, after, change, (low, high))
        for k, (before, after, change, low, high) in enumerate(rows)
        if k in score.members and not math.isnan(change)
    ]
    return sorted(changes, key=lambda each: -abs(each.difference))


def _bounds_of_change(bounds: tuple[float, float]) -> tuple[float, float]:
    return bounds[0] - bounds[1], bounds[1] - bounds[0]


def _coverage(run: State) -> dict[str, Any] | None:
    return run.provenance.coverage.to_dict() if run.provenance.coverage else None
