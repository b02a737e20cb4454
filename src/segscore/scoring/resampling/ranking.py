"""`table`: several runs side by side, each tested against the best."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from segscore.labels.scheme import Absent, ClassRefs
from segscore.report.text import left_out, stated, titled
from segscore.scoring.availability import refuse_for_bins, unit_of
from segscore.scoring.names import ScoreName, form_with
from segscore.scoring.resampling.binned_ranking import binned_table
from segscore.scoring.resampling.contest import Columns, best_first, columns_of
from segscore.scoring.resampling.intervals import Clusters, Resampler, check_level
from segscore.scoring.resampling.paired_runs import (
    common_settings,
    empty_cases,
    require_same_pixels,
    require_same_samples,
    undecided_defaults,
)
from segscore.scoring.resampling.summed_score import Floats, SummedScore
from segscore.scoring.results.table import Table
from segscore.scoring.subsets import By, keys_of, subsets_of
from segscore.storage.accumulator import Accumulator, state_of
from segscore.storage.sample_log import Samples
from segscore.storage.state import State
from segscore.support.errors import abridge

_USUAL = {"curves": "auroc", "calibration": "ece"}


def table(
    runs: Mapping[str, Accumulator] | Iterable[Accumulator],
    scores: str | Iterable[str] | None = None,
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

    Each run is tested against the column's best as in `compare`, with Holm's correction within the column.

    Parameters
    ----------
    runs : dict or list of accumulators
        By name. Those in a list go by their titles. Runs without `ids` are ranked, but not tested, and so are
        `Curves` and `Calibration`.
    scores : str or list of str, optional
        Names as for `ConfusionMatrix.interval`. A per-class score stands for the mean of its classes. The
        first ranks the runs. The default is "miou", or else "auroc" or "ece".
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
        If there is no run, or the runs differ in their labels, samples or truth, or measured a score in
        different ways.
    TypeError
        If a run is no accumulator.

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
    test = Test(level, seed, resamples, clusters)
    return ranked(_named(runs), scores, per_class, by, percent, test, absent, mean_over)


class Test(NamedTuple):
    """The settings of the paired test."""

    level: float
    seed: int
    resamples: int
    clusters: Clusters | None

    def resampler(self, runs: Sequence[Samples]) -> Resampler | None:
        """None if there is nothing to test, or too little to test it on."""
        check_level(self.level)
        if len(runs) < 2:
            return None
        ids = runs[0].ids
        units = ids if self.clusters is None else keys_of(ids, self.clusters, "cluster")
        if len(set(units)) < 2:
            return None
        resamples = max(self.resamples, round(2 * (len(runs) - 1) / (1 - self.level)))
        return Resampler(ids, self.clusters, self.level, resamples, self.seed)

    def doubts(self, subsets: Mapping[Any, Sequence[Samples]]) -> list[str]:
        """A note on the subsets whose samples are too few for any difference to be significant."""
        tested = ((key, runs, self.resampler(runs)) for key, runs in subsets.items())
        few = [
            key
            for key, runs, own in tested
            if own and math.ldexp(2 * (len(runs) - 1), -own.units) > 1 - self.level
        ]
        if not few:
            return []
        where = "" if None in few else f" in {abridge(few)}"
        return [f"there are too few samples or clusters{where} for any difference to be significant"]


def ranked(
    states: Mapping[str, State],
    names: str | Iterable[str] | None,
    per_class: bool,
    by: By | None,
    percent: bool,
    test: Test,
    absent: Absent | None,
    mean_over: ClassRefs | None,
    sample_absent: Absent | None = None,
) -> Table:
    """`table`. `sample_absent` is the command's policy for per-sample scores, where `absent` is not given."""
    forms = [state.form for state in states.values()]
    if names is None:
        names = _USUAL.get(forms[0].kind, "miou") if forms else ()
    asked = [ScoreName.parse_any(name) for name in ([names] if isinstance(names, str) else names)]
    if not (states and asked):
        raise ValueError("a table needs at least one run and one score")
    for wanted in asked:
        form_with(wanted.name, forms[:1])
    if forms[0].bins:
        refuse_for_bins(forms[0], absent, by=by, clusters=test.clusters)
        binned = [name.score for name in asked]
        return binned_table(states, binned, per_class, percent, test.level, mean_over, _missing(states))
    parsed = dict.fromkeys(name.headline for name in asked)
    if mean_over is not None and all(name.of_groups for name in parsed):
        raise ValueError("the means of groups are over all groups; only those of classes can be narrowed")
    labels, undecided = next(iter(states.values())).labels, undecided_defaults(states)
    scores = [
        SummedScore(
            name.name,
            labels,
            next(iter(states.values())).measures,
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
    found = {key: columns_of(scores, own, per_class, test.resampler(own)) for key, own in subsets.items()}
    is_mixed, labelled, numbers = len({name.per_sample for name in parsed}) > 1, [], []
    for k, score in enumerate(scores):
        unit = unit_of(score.score, first.measured)
        pooled = "pooled " * (is_mixed and not score.name.per_sample)
        heading, of_a_class = (
            titled(pooled + each, unit) for each in (score.name.title, score.name.class_title)
        )
        for subset, own in found.items():
            for place, name in _columns_shown(score, own[k].values).items():
                part = "all" if subset is None and by is not None and name is not None else subset
                parts = [str(each) for each in (part, name) if each is not None]
                is_named = len(scores) > 1 or not parts
                key = "/".join([score.name.name] * is_named + parts)
                title = ": ".join([heading if name is None else of_a_class] * is_named + parts)
                labelled.append((key, title, heading, unit or ("%" if percent else None)))
                numbers.append([each[:, place] for each in own[k]])
    columns = Columns(*np.moveaxis(np.array(numbers), 0, -1))
    notes = *test.doubts(subsets), *_notes(scores, runs, settings, percent), *_missing(states)
    return best_first(list(runs), labelled, columns, test.level, notes)


def _columns_shown(score: SummedScore, values: Floats) -> dict[int, str | None]:
    """By their places in `Columns`: the mean, and each class in the means that some run has a score for."""
    classes = (
        k for k in sorted(score.members) if k + 1 < len(values.T) and not np.isnan(values[:, k + 1]).all()
    )
    return {0: None, **{k + 1: score.names[k] for k in classes}}


def _named(runs: Mapping[str, Accumulator] | Iterable[Accumulator]) -> dict[str, State]:
    if isinstance(runs, Accumulator):
        runs = [runs]
    listed = list(runs.values() if isinstance(runs, Mapping) else runs)
    if wrong := [run for run in listed if not isinstance(run, Accumulator)]:
        raise TypeError(f"a table takes ConfusionMatrix objects, not a {type(wrong[0]).__name__}")
    titles = (run.title or f"run {k}" for k, run in enumerate(listed, 1))
    names = runs if isinstance(runs, Mapping) else titles
    named = dict(zip(map(str, names), map(state_of, listed), strict=True))
    if len(named) < len(listed):
        raise ValueError("two runs have the same name; pass a dict that gives each its own")
    return named


def _samples(states: Mapping[str, State], needs_samples: bool) -> dict[str, Samples]:
    """Each run's samples, or if some have no ids, each run as one sample. Raises if their truth differs."""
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
    require_same_pixels(truth)
    return {name: samples._replace(ids=[None] * len(samples.ids)) for name, samples in runs.items()}


def _subsets(runs: Mapping[str, Samples], by: By | None) -> dict[Any, list[Samples]]:
    """Each subset's samples in each run. One run's paths serve all, so that they agree."""
    if by is None:
        return {}
    paths = next((samples.paths for samples in runs.values() if samples.paths), {})
    split = [subsets_of(samples._replace(paths=paths), by) for samples in runs.values()]
    return {key: [own[key] for own in split] for key in split[0]}


def _missing(states: Mapping[str, State]) -> list[str]:
    """What was left out of each run that lacked predictions."""
    covered = {name: state.provenance.coverage for name, state in states.items()}
    return [
        f"{name}: {left_out(each.to_dict())[0]}" for name, each in covered.items() if each and each.missing()
    ]


def _notes(
    scores: Sequence[SummedScore], runs: Mapping[str, Samples], settings: Mapping[str, str], percent: bool
) -> tuple[str, ...]:
    """What a reader must know to compare the numbers with others."""
    notes = []
    for kind, words in (
        (False, "pooled over all pixels"),
        (True, "per case, and any ± is the SD of the cases"),
    ):
        if own := [score for score in scores if score.name.per_sample == kind]:
            notes.append(f"{', '.join(score.name.title for score in own)}: {words}; absent: {own[0].absent}")
    first = next(iter(runs.values()))
    parts = [f"{len(first.ids):,} samples"] if len(first.ids) > 1 else []
    of_classes = next((score for score in scores if not score.name.of_groups), None)
    if of_classes and len(of_classes.members) < len(of_classes.names):
        parts.append(f"means over at most {len(of_classes.members)} of {len(of_classes.names)} classes")
    notes += filter(None, ["; ".join([*parts, *["fractions in percent"] * percent, *stated(settings)])])
    if surface := next((score for score in scores if score.score.counts_empty), None):
        for name, samples in runs.items():
            if (cases := empty_cases(surface, samples)) and any(cases.values()):
                notes.append(
                    f"{name}: cases with no prediction: {cases['pred_empty']:,}; with no truth: "
                    f"{cases['truth_empty']:,}"
                )
    return tuple(notes)
