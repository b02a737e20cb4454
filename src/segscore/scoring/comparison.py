"""Whether two runs on the same samples really differ."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segscore.confusion import ConfusionMatrix, provenance, sample_table
from segscore.labels.scheme import PRESENTATION, Absent, ClassRefs
from segscore.scoring.intervals import Clusters, Method, Resampler
from segscore.scoring.scores import encodings, plain
from segscore.scoring.summed_score import Floats, SummedScore
from segscore.storage.sample_log import SampleTable, changed_truth
from segscore.support.errors import abridge

# Two models may store their predictions differently, and still be scored on the same thing.
_MAY_DIFFER = ("pred_map", "pred_ids", *PRESENTATION)


class ClassChange(NamedTuple):
    """One class's score in both runs. `difference` is `b - a`."""

    name: str
    a: float
    b: float
    difference: float
    interval: tuple[float, float]


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` finds. `difference` is `b - a`, and `classes` starts with those that moved most."""

    score: str
    a: float
    b: float
    difference: float
    interval: tuple[float, float]
    p_value: float
    significant: bool
    level: float
    classes: list[ClassChange]
    class_score: str
    classes_in_mean: tuple[int | None, int | None]
    absent: Absent
    encodings: tuple[dict[str, Any], dict[str, Any]]
    samples: int
    clusters: int | None
    coverage: tuple[dict[str, Any] | None, dict[str, Any] | None] = (None, None)

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data for JSON, with None for what is undefined."""
        classes = [{**each._asdict(), "interval": plain(each.interval)} for each in self.classes]
        pairs = {name: list(getattr(self, name)) for name in ("classes_in_mean", "encodings", "coverage")}
        return {**vars(self), **pairs, "interval": plain(self.interval), "classes": classes}

    def __str__(self) -> str:
        from segscore.report.terminal import comparison_text

        return comparison_text(self.to_dict())

    __repr__ = __str__


def compare(
    a: ConfusionMatrix,
    b: ConfusionMatrix,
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
    """The change in a headline score from run `a` to run `b`, with its interval and a paired test.

    Samples are paired by id. The test swaps the two runs' predictions on random samples, and asks how often
    that gives so large a difference. The arguments are those of `ConfusionMatrix.interval`.

    >>> a, b = ConfusionMatrix(2), ConfusionMatrix(2)
    >>> a.update(truth=[[0, 1]] * 10, pred=[[0, 0]] * 10, ids=range(10))
    >>> b.update(truth=[[0, 1]] * 10, pred=[[0, 1]] * 10, ids=range(10))
    >>> result = compare(a, b)
    >>> result.difference, result.significant, result.classes[0].name
    (0.75, True, '1')
    """
    tables = _paired(a, b)
    statistic = SummedScore(score, a.labels, absent, mean_over)
    known = provenance(a), provenance(b)
    statistic.require_decided(known[0].undecided.union(known[1].undecided, a.labels.differences(b.labels)))
    if not statistic.is_headline:
        raise ValueError(
            f"compare takes a headline score such as 'miou', not {score!r}; it lists the classes too"
        )
    resampler = Resampler(tables[0].ids, clusters, level, resamples, seed, method)
    if resamples < (needed := round(2 / (1 - level))):
        raise ValueError(f"a test at level {level} needs at least {needed:,} resamples, not {resamples:,}")
    runs = [_Run.of(table, statistic, resampler) for table in tables]
    differences = runs[1].values - runs[0].values
    if math.isnan(differences[0]):
        raise ValueError(f"{score} is undefined (0/0) for a run, so there is no difference to test")
    span = 1 - statistic.lowest
    low, high = resampler.interval(differences, -span, span)
    p_value = _p_value(differences[0], runs, statistic, resampler)
    return Comparison(
        score=score,
        a=float(runs[0].values[0]),
        b=float(runs[1].values[0]),
        difference=float(differences[0]),
        interval=(float(low), float(high)),
        p_value=p_value,
        significant=bool(p_value <= 1 - level),
        level=level,
        classes=_class_changes(runs, statistic, resampler),
        class_score="sample_" * statistic.per_sample + statistic.formula.__name__,
        classes_in_mean=(statistic.classes_in_mean(runs[0].sums), statistic.classes_in_mean(runs[1].sums)),
        absent=statistic.absent,
        encodings=(encodings(a.labels), encodings(b.labels)),
        samples=len(tables[0].ids),
        clusters=None if clusters is None else resampler.units,
        coverage=(_coverage(a), _coverage(b)),
    )


def _coverage(run: ConfusionMatrix) -> dict[str, Any] | None:
    coverage = provenance(run).coverage
    return coverage.to_dict() if coverage else None


class _Run(NamedTuple):
    """A run's sums over all samples, and its scores for each row of the bootstrap."""

    table: SampleTable
    sums: Floats
    values: Floats
    by_class: Floats

    @classmethod
    def of(cls, table: SampleTable, statistic: SummedScore, resampler: Resampler) -> _Run:
        batches = resampler.bootstrap(table, statistic)
        scored = [(sums[0].copy(), statistic.value(sums), statistic.by_class(sums)) for sums in batches]
        sums, values, by_class = zip(*scored, strict=True)
        return cls(table, sums[0], np.concatenate(values), np.concatenate(by_class))


def _p_value(observed: float, runs: list[_Run], statistic: SummedScore, resampler: Resampler) -> float:
    """Two-sided. The observed arrangement counts as one of the draws, which keeps the test to its level."""
    milder = 0
    for of_a, of_b in zip(*(resampler.halves(run.table, statistic) for run in runs), strict=True):
        a, b = runs[0].sums - of_a + of_b, runs[1].sums - of_b + of_a
        # The margin keeps rounding from breaking a tie.
        milder += int(np.sum(abs(statistic.value(b) - statistic.value(a)) < abs(observed) - 1e-12))
    # Swapping none and swapping all always tie, which chance draws among few units could miss.
    return max(
        (1 + resampler.resamples - milder) / (1 + resampler.resamples), math.ldexp(2, -resampler.units)
    )


def _class_changes(runs: list[_Run], statistic: SummedScore, resampler: Resampler) -> list[ClassChange]:
    a, b = runs[0].by_class, runs[1].by_class
    rows = np.column_stack([a[0], b[0], b[0] - a[0], *resampler.interval(b - a, -1, 1)]).tolist()
    changes = [
        ClassChange(statistic.names[k], before, after, change, (low, high))
        for k, (before, after, change, low, high) in enumerate(rows)
        if k in statistic.members and not math.isnan(change)
    ]
    return sorted(changes, key=lambda each: -abs(each.difference))


def _paired(a: ConfusionMatrix, b: ConfusionMatrix) -> tuple[SampleTable, SampleTable]:
    """Both runs' samples, if they scored the same truth in the same way."""
    if wrong := [run for run in (a, b) if not isinstance(run, ConfusionMatrix)]:
        raise TypeError(f"compare takes two ConfusionMatrix objects, not a {type(wrong[0]).__name__}")
    if differing := [
        text for field, text in a.labels.differences(b.labels).items() if field not in _MAY_DIFFER
    ]:
        raise ValueError(f"the runs have different labels ({'; '.join(differing)})")
    first, second = sample_table(a, on_host=True), sample_table(b, on_host=True)
    ids = dict.fromkeys(first.ids), dict.fromkeys(second.ids)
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
