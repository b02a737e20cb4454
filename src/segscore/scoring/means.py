"""Means over classes and samples: which values enter them, and as what."""

from __future__ import annotations

from collections.abc import Collection
from math import inf, nan
from typing import Any

import numpy as np
from array_api_compat import device
from numpy.typing import NDArray

from segscore.labels.scheme import Absent, ClassRefs, Labels
from segscore.scoring.catalogue import Score
from segscore.scoring.counts import Counts, as_floats, ratio, total
from segscore.support.arrays import AnyArray, namespace


def value_of(score: Score, counts: Counts, absent: Absent, chosen: AnyArray | None = None) -> AnyArray:
    """Any score of the catalogue. `absent` and `chosen`, a mask of classes, change only the averages."""
    if score.kind == "class mean":
        return mean(under_policy(score, counts, absent, chosen))
    return score.formula(counts.pooled(chosen) if score.kind == "micro average" else counts)


def under_policy(score: Score, counts: Counts, absent: Absent, chosen: AnyArray | None = None) -> AnyArray:
    """Per-class scores as they enter a mean: NaN for each class that the mean skips.

    Where an error makes a score 0/0, it enters as the worst value. Otherwise a wrong pixel could take a class
    that scores low out of the mean, and so raise it. The policies "zero" and "one" give an absent class the
    worst and the best value, unless that is infinite.
    """
    values = score.formula(counts)
    xp, (worst, best) = namespace(values), score.worst_and_best
    if score.totals:
        # A class is absent if it has none of what the score counts, and NaN if it can have none.
        counts = counts._replace(truth=counts.columns[score.totals[1]], pred=counts.columns[score.totals[2]])
        has_score = counts.truth == counts.truth
        chosen = has_score if chosen is None else chosen & has_score
    if score.needs == "pred" or (score.needs == "truth" and absent in ("zero", "one")):
        values = xp.where(getattr(counts, score.needs) > 0, values, worst)
    if absent == "skip-empty-truth":
        values = xp.where(counts.truth > 0, values, nan)
    else:
        if not score.keeps_absent:
            fill = {"skip": nan, "zero": worst, "one": best}[absent]
            values = xp.where(counts.truth + counts.pred > 0, values, fill if fill < inf else nan)
            if absent == "one" and counts.class_pred is not None:
                # A missing prediction has no class at any pixel, and has not found that this one is absent.
                is_earned = (counts.truth + counts.pred > 0) | (total(counts.class_pred)[..., None] > 0)
                values = xp.where(is_earned, values, worst if worst < inf else nan)
        if absent != "skip" or score.keeps_absent:
            values = xp.where(counts.scored > 0, values, nan)
    return values if chosen is None else xp.where(chosen, values, nan)


def mean_classes(labels: Labels, mean_over: ClassRefs | None) -> frozenset[int] | range:
    """The classes that may enter a mean: those that are given, or else those that the labels name."""
    mean_over = labels.mean_over if mean_over is None else mean_over
    if mean_over is None and not labels.ignored_classes:
        return range(len(labels))
    asked = range(len(labels)) if mean_over is None else labels.indices(mean_over)
    if not (chosen := frozenset(asked) - labels.ignored_classes) and mean_over is not None:
        raise ValueError(f"the means are over {mean_over!r}, which names no class that is scored")
    return chosen


def mean_groups(labels: Labels) -> list[int]:
    """The groups that may enter a mean: those with a class that is scored."""
    if not labels.groups:
        raise ValueError("these labels have no groups; name some with Labels(..., groups={name: classes})")
    return [k for k, members in enumerate(labels.groups.values()) if set(members) - labels.ignored_classes]


def selection(chosen: Collection[int], like: AnyArray) -> AnyArray | None:
    """A mask over the last axis of `like`, on its device; None if it would hold every class."""
    if len(chosen) == like.shape[-1]:
        return None
    flags = [index in chosen for index in range(like.shape[-1])]
    return namespace(like).asarray(flags, device=device(like))


def sum_defined(values: AnyArray, axis: int = -1) -> tuple[AnyArray, AnyArray]:
    """The sum of the values that are not NaN, and how many they are, as a float."""
    defined = values == values
    return total(namespace(values).where(defined, values, 0.0), axis), total(as_floats(defined), axis)


def mean(values: AnyArray, axis: int = -1, undefined: float = nan) -> AnyArray:
    """The mean of the values that are not NaN, and `undefined` if there are none."""
    return ratio(*sum_defined(values, axis), undefined)


def mean_of_lowest(values: AnyArray, percent: float) -> AnyArray:
    """Of the n values in a vector that are not NaN, the mean of the lowest max(1, floor(percent n / 100))."""
    xp, defined = namespace(values), sum_defined(values)[1]
    # The nudge keeps 0.7 * 1000 / 100 from rounding down to 6.
    kept = xp.floor(defined * (percent / 100 * (1 + 1e-14)))
    ranked = xp.sort(xp.where(xp.isnan(values), inf, values))
    rank = xp.arange(values.shape[0], dtype=xp.float64, device=device(values))
    return mean(xp.where(((rank < kept) | (rank == 0)) & (rank < defined), ranked, nan))


def deviation(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The SD, with n - 1, of each column's values that are not NaN. It is NaN if one is infinite."""
    added, cases = sum_defined(values, axis=0)
    centre = ratio(added, cases)
    with np.errstate(invalid="ignore"):
        squares = sum(np.nansum((rows - centre) ** 2, axis=0) for rows in np.array_split(values, 16))
    return np.where(np.isfinite(centre), np.sqrt(ratio(squares, cases - 1)), nan)


def statistics(values: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """What `SampleScores.statistics` lists, of each column's values that are not NaN. It sorts `values`."""
    values.sort(axis=0)
    added, cases = sum_defined(values, axis=0)
    found = {"cases": cases.astype(np.int64), "mean": ratio(added, cases), "sd": deviation(values)}
    with np.errstate(invalid="ignore"):
        for name, share in {"min": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1}.items():
            rank = share * np.maximum(cases - 1, 0)
            low, high = (values[end(rank).astype(np.intp), range(len(cases))] for end in (np.floor, np.ceil))
            found[name] = np.where(low == high, low, low + (high - low) * (rank % 1))
    return found | {"infinite": np.count_nonzero(values == inf, axis=0)}
