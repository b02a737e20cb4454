"""`table` for curves and calibrations. They keep no counts per sample, so no difference is tested."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from segscore.labels.scheme import ClassRefs
from segscore.scoring.catalogue import OF_BINS, Score
from segscore.scoring.resampling.contest import Columns, best_first
from segscore.scoring.resampling.paired_runs import require_same_pixels, undecided_defaults
from segscore.scoring.results.binned import binned_scores, values_of
from segscore.scoring.results.curve_scores import CurveScores
from segscore.scoring.results.table import Table
from segscore.storage.provenance import require_decided
from segscore.storage.state import State


def binned_table(
    states: Mapping[str, State],
    scores: Sequence[Score],
    per_class: bool,
    percent: bool,
    level: float,
    mean_over: ClassRefs | None,
    notes: Sequence[str],
) -> Table:
    """The runs by their `scores`, which must be of their kind. `notes` follow the table's own."""
    classes = len(next(iter(states.values())).labels)
    require_decided(undecided_defaults(states) & {"mean_over"}, None, mean_over, classes)
    results = [binned_scores(state, mean_over) for state in states.values()]
    require_same_pixels(dict(zip(states, map(_true_pixels, results), strict=True)))
    wanted = (each for score in scores for each in _columns(score, results[0], per_class))
    labelled, values, merits = [], [], []
    for own, place, part in dict.fromkeys(wanted):
        key, title = (f"{own.name}/{part}", f"{own.title}: {part}") if part else (own.name, own.title)
        unit = "%" if percent and own.bounds == (0, 1) else None
        labelled.append((key, title, own.title, unit))
        values.append(np.array([values_of(each, own.name)[place] for each in results]))
        merits.append(own.merit(values[-1]))
    untested = np.full((len(states), len(values)), np.nan)
    columns = Columns(np.column_stack(values), np.column_stack(merits), untested, untested)
    note = "pooled over all pixels, with no counts per sample" + "; fractions in percent" * percent
    return best_first(list(states), labelled, columns, level, [note, *notes])


def _columns(score: Score, first: Any, per_class: bool) -> Iterator[tuple[Score, int, str | None]]:
    """For each column of a score: the score that fills it, the place among its values, and any class."""
    if not isinstance(first, CurveScores) or len(first.names) == 1:
        yield score, 0, None
        return
    bare = score.name.removeprefix("mean_")
    mean = OF_BINS["Curves"].get(f"mean_{bare}")  # Thresholds have none.
    if mean:
        yield mean, 0, None
    if per_class or not mean:
        yield from ((OF_BINS["Curves"][bare], k, first.names[k]) for k in first._in_means)


def _true_pixels(result: Any) -> list[float]:
    """What shows of the truth: each class's positives and negatives, or else the number of pixels."""
    if isinstance(result, CurveScores):
        return [pixels for each in result._rankings for pixels in (each.positives, each.negatives)]
    return [result.support.sum()]
