"""What only the HTML page shows: intervals, costly confusions, and each class's worst samples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from segscore.labels.scheme import background_of
from segscore.report.html.page import Page
from segscore.report.html.worst import Gallery, Worst
from segscore.report.text import Shown, number, titled
from segscore.scoring.catalogue import PER_CLASS
from segscore.scoring.counts import normalized
from segscore.scoring.outputs.diagnosis import Shortfalls, costliest_confusions
from segscore.scoring.outputs.per_case import sample_summary
from segscore.scoring.resampling.intervals import Resampler, intervals
from segscore.scoring.resampling.summed_score import SummedScore
from segscore.scoring.results.sample_scores import SampleScores
from segscore.scoring.results.scores import Scores
from segscore.storage.origin import Origin
from segscore.storage.sample_ids import shown_ids
from segscore.support.arrays import on_host, plain

_CONFUSIONS, _WORST, _WORST_BY_A_MEASURE, _WORST_OF_A_CLASS = 19, 6, 3, 3


def page_of(
    scores: Scores, summary: Mapping[str, Any], samples: SampleScores | None, shown: Shown, origin: Origin
) -> Page:
    """The page of a run's pooled scores, and of its samples on the host if it has any."""
    matrix, missed = (np.zeros((0, 0)), np.zeros(0)) if scores._channels else map(on_host, scores._table())
    cases = sample_summary(samples, shown, _WORST) if samples else None
    confusions, ends = [], {}
    if matrix.size:
        confusions = costliest_confusions(matrix, missed, scores.absent, scores._mean_classes, _CONFUSIONS)
    if samples and len(samples.ids) > 1:
        ends = _intervals(scores, samples, shown, origin.has_volumes)
    return Page(
        labels=scores.labels,
        origin=origin,
        shown=shown,
        summary=summary,
        samples=cases,
        counts=np.column_stack([matrix, missed]),
        shares=normalized(matrix, missed, "row"),
        confusions=confusions,
        intervals=ends,
        galleries=_galleries(samples, cases) if samples and cases else [],
    )


def _intervals(pooled: Scores, samples: SampleScores, shown: Shown, per_case: bool) -> dict[str, Any]:
    """The default interval of each headline, of the first column, and of the per-sample means."""
    labels, first = pooled.labels, next(iter(shown.columns))
    names = [
        *shown.headlines,
        first,
        *(f"group_{name}" for name in (*shown.group_means, first) if labels.groups),
    ]
    prefixes = ["", *["group_"] * bool(labels.groups)] * per_case
    case_means = (f"{prefix}mean_sample_{name}" for prefix in prefixes for name in shown.sample_columns)
    policies = dict.fromkeys(names, pooled.absent)
    policies |= dict.fromkeys([*shown.sample_means, *case_means], samples.absent)
    measures = pooled._measured.measures if pooled._measured else ()
    passes: dict[object, dict[str, SummedScore]] = {}
    for name, absent in policies.items():
        score = SummedScore(name, labels, measures, absent, None)
        passes.setdefault(score.terms_key, {})[name] = score
    resampler = Resampler(samples.ids, None, level=0.95, resamples=1000, seed=0)
    ends: dict[str, Any] = {}
    for scores in passes.values():
        found = intervals(samples._samples, list(scores.values()), resampler)
        ends.update(zip(scores, map(plain, found), strict=True))
    return ends


def _galleries(samples: SampleScores, cases: Mapping[str, Any]) -> list[Gallery]:
    """The worst samples of all classes together, and then those of each class and group that occurs."""
    labels, shortfalls, ids = samples._samples.labels, Shortfalls(samples), shown_ids(samples.ids)
    worst: dict[object, Worst] = {}
    for name, ranked in cases["worst"].items():
        for sample, value in ranked[: _WORST if name == "weighted_iou" else _WORST_BY_A_MEASURE]:
            if name == "weighted_iou":
                text = f"weighted IoU {number(value)}"
                index = shortfalls.worst_class(sample, background_of(labels))
            else:
                score, unit = PER_CLASS[name], samples.unit(name)
                text = f"{titled(f'mean {score.title}', unit)} {number(value, unit)}"
                own = -score.merit(getattr(samples, name)[ids.index(sample)])
                index = max(sorted(samples._members), key=lambda k: np.nan_to_num(own[k], nan=-np.inf))
            shown = worst.get(sample) or Worst(sample, "", labels.names[index], (index,))
            worst[sample] = shown._replace(score=f"{shown.score}; {text}".removeprefix("; "))
    galleries = [Gallery(None, "", list(worst.values()))]
    for scores in (samples, samples.groups) if labels.groups else (samples,):
        own_shortfalls, total = Shortfalls(scores), len(ids)
        for k, ranked in enumerate(own_shortfalls.worst_of_each_class(_WORST_OF_A_CLASS)):
            name, holders = scores.names[k], int(own_shortfalls.holders[k])
            falsely = scores.empty_cases["truth_empty"][k]
            if holders or falsely:
                classes = (k,) if scores is samples else labels.groups[name]
                note = (
                    f"In the truth of {holders:,} of {total:,} samples. Missed altogether in "
                    f"{scores.empty_cases['pred_empty'][k]:,} of those, and predicted in {falsely:,} others."
                )
                own_worst = [Worst(sample, f"IoU {number(iou)}", name, classes) for sample, iou in ranked]
                galleries.append(Gallery(name if scores is samples else f"{name} (group)", note, own_worst))
    return galleries
