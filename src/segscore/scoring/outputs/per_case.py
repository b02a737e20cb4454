"""The per-case table, the per-sample means and the worst samples, as plain data."""

from __future__ import annotations

from typing import Any

from segscore.report.text import Shown
from segscore.scoring.availability import settings_of
from segscore.scoring.catalogue import PER_CLASS
from segscore.scoring.means import mean
from segscore.scoring.names import ScoreName
from segscore.scoring.outputs.diagnosis import Shortfalls
from segscore.scoring.results.sample_scores import SampleScores
from segscore.support.arrays import plain


def sample_summary(scores: SampleScores, chosen: Shown, worst: int = 5) -> dict[str, Any]:
    """All that reports show of the samples. Scores go by the names of `interval`."""
    behind = {name: ScoreName.parse(name).per_class.name for name in chosen.sample_means}
    units = {f"sample_{name}": scores.unit(name) for name in chosen.sample_columns}
    result = {
        "samples": len(scores.ids),
        "absent": scores.absent,
        **_averages(scores, chosen, behind),
        "units": units | {name: scores.unit(score) for name, score in behind.items()},
        "measures": settings_of(chosen.sample_columns, scores._samples.measured),
        "worst": {"weighted_iou": Shortfalls(scores).worst(worst)},
    }
    # IoU says little of how far off a prediction is, so the first measure with a direction ranks them too.
    columns = (PER_CLASS[name] for name in chosen.sample_columns)
    ranking = (score.name for score in columns if score.measure and score.better in ("higher", "lower"))
    if name := next(ranking, None):
        result["worst"][name] = scores.worst(worst, score=name)
    if scores._samples.labels.groups and chosen.sample_columns and not scores._of_groups:
        result["groups"] = _averages(scores.groups, chosen, behind)
    return result


def _averages(scores: SampleScores, chosen: Shown, behind: dict[str, str]) -> dict[str, Any]:
    """The means and the statistics of the classes, or of the groups."""
    found: dict[str, Any] = {
        "names": list(scores.names),
        "mean_over": [scores.names[index] for index in sorted(scores._members)],
        **{name: plain(scores.mean(score, first="classes")) for name, score in behind.items()},
        "statistics": {},
    }
    for name in chosen.sample_columns:
        statistics = scores.statistics(name)
        found[f"sample_{name}"] = plain(statistics["mean"])
        found[f"mean_sample_{name}"] = plain(float(mean(statistics["mean"])))
        found["statistics"][name] = {key: plain(values) for key, values in statistics.items()}
    return found | (scores.empty_cases if chosen.sample_columns else {})
