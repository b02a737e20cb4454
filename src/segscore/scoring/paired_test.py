"""Whether two runs on the same samples really differ."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from segscore.labels.scheme import PRESENTATION, Absent, ClassRefs
from segscore.scoring.availability import settings_of, unit_of
from segscore.scoring.catalogue import class_mean
from segscore.scoring.intervals import Clusters, Method, Resampler
from segscore.scoring.results.comparison import ClassChange, Comparison
from segscore.scoring.results.sample_scores import SampleScores
from segscore.scoring.results.scores import encodings
from segscore.scoring.summed_score import Floats, SummedScore
from segscore.storage.accumulator import Accumulator, state_of
from segscore.storage.sample_log import Samples, changed_truth
from segscore.storage.state import State
from segscore.support.errors import abridge

# Two models may store their predictions differently, and still be scored on the same thing.
_MAY_DIFFER = ("pred_map", "pred_ids", *PRESENTATION)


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
    a, b : ConfusionMatrix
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
        If a run is no `ConfusionMatrix`.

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
    paired = _paired(first, second)
    summed = SummedScore(score, first.labels, absent, mean_over)
    differing = first.labels.differences(second.labels)
    summed.require_decided(first.provenance.undecided.union(second.provenance.undecided, differing))
    if not summed.is_headline:
        mean = summed.name._replace(score=class_mean(summed.score)).name
        raise ValueError(
            f"compare takes a headline score such as {mean!r}, not {score!r}; it lists the classes too"
        )
    settings = _common_settings(summed, paired)
    empty = _empty_cases(summed, paired[0]), _empty_cases(summed, paired[1])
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
    p_value = _p_value(differences[0], runs, summed, resampler)
    return Comparison(
        score=score,
        a=float(runs[0].values[0]),
        b=float(runs[1].values[0]),
        difference=float(differences[0]),
        interval=(float(low), float(high)),
        p_value=p_value,
        significant=bool(p_value <= 1 - level),
        level=level,
        classes=_class_changes(runs, summed, resampler),
        class_score=summed.name._replace(score=summed.name.per_class, of_groups=False).name,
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


def _p_value(observed: float, runs: list[_Run], score: SummedScore, resampler: Resampler) -> float:
    """Two-sided. The observed arrangement counts as one of the draws, which keeps the test to its level."""
    milder = 0
    margin = 1e-12 * max(1, *(abs(run.values[0]) for run in runs))  # Keeps rounding from breaking a tie.
    for of_a, of_b in zip(*(resampler.halves(run.samples, score) for run in runs), strict=True):
        a, b = runs[0].sums - of_a + of_b, runs[1].sums - of_b + of_a
        milder += int(np.sum(abs(score.value(b) - score.value(a)) < abs(observed) - margin))
    # Swapping none and swapping all always tie, which chance draws among few units could miss.
    return max(
        (1 + resampler.resamples - milder) / (1 + resampler.resamples), math.ldexp(2, -resampler.units)
    )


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


def _common_settings(score: SummedScore, paired: tuple[Samples, Samples]) -> dict[str, str]:
    """How both runs measured the score. Raises if they did so in different ways."""
    ways = []
    for samples in paired:
        score.require_measured(samples)
        if samples.measured and (measure := samples.measured.named(score.score.measure)):
            unit = f" in {samples.measured.unit_of('volume')}" if measure._USES_SPACING else ""
            ways.append(f"{measure}{unit}")
    if len(set(ways)) > 1:
        raise ValueError(f"the runs were measured in different ways: {' against '.join(ways)}")
    return settings_of([score.name.per_class.name], paired[0].measured)


def _empty_cases(score: SummedScore, samples: Samples) -> dict[str, int] | None:
    """How many pairs of sample and class behind a surface score have one side empty."""
    if not score.score.counts_empty:
        return None
    cases = SampleScores(samples, "skip", range(len(samples.labels)), score.name.of_groups).empty_cases
    return {name: sum(cases[name][k] for k in score.members) for name in ("pred_empty", "truth_empty")}


def _paired(a: State, b: State) -> tuple[Samples, Samples]:
    """Both runs' samples, if they scored the same truth in the same way."""
    if differing := [
        text for field, text in a.labels.differences(b.labels).items() if field not in _MAY_DIFFER
    ]:
        raise ValueError(f"the runs have different labels ({'; '.join(differing)})")
    first, second = a.scored_samples(on_host=True), b.scored_samples(on_host=True)
    ids = dict.fromkeys(first.ids), dict.fromkeys(second.ids)
    if None in ids[0] or None in ids[1]:
        raise ValueError("compare pairs the samples by id, and some have none; pass ids= to every update")
    only = [[each for each in ids[k] if each not in ids[1 - k]] for k in (0, 1)]
    if any(only):
        sides = [f"only {run} has {abridge(ids)}" for run, ids in zip("AB", only, strict=True) if ids]
        raise ValueError(f"the runs have different samples: {'; '.join(sides)}")
    if changed := changed_truth(first, second):
        raise ValueError(
            f"the runs have different truth in the samples {abridge(changed)}: the pixels per class differ. "
            "Score both against the same masks, at the same size and with the same weights"
        )
    return first, second
