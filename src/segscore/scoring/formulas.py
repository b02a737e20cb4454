"""Counts to scores. Every formula is written here, once, against the array API.

Classes lie along the last axis. Leading axes, such as samples or resamples, pass through. Nothing here
reads a value back to the host.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf, nan
from typing import NamedTuple, TypeAlias

import array_api_compat
import numpy as np

from segscore.labels.scheme import Absent, Labels
from segscore.support.arrays import AnyArray, namespace

# Both from the scores() races of bench/test_samples.py.
_MANY_CLASSES, _STRIP_CELLS = 200, 2**18


def total(array: AnyArray, axis: int = -1) -> AnyArray:
    """The sum along an axis. On a few classes, `np.sum` and `np.astype` cost more than their work."""
    return np.add.reduce(array, axis) if type(array) is np.ndarray else namespace(array).sum(array, axis=axis)


def _cast(array: AnyArray) -> AnyArray:
    if type(array) is np.ndarray:
        return array.astype(np.float64, copy=False)
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


class Counts(NamedTuple):
    """Per class or group, in float64: the pixels in both inputs, in the truth, and in the prediction.

    `scored` is all scored pixels, on a last axis of length 1. For groups it is not the sum of `truth`.
    """

    hits: AnyArray
    truth: AnyArray
    pred: AnyArray
    scored: AnyArray

    @classmethod
    def of(cls, hits: AnyArray, truth: AnyArray, pred: AnyArray, scored: AnyArray | None = None) -> Counts:
        """Cast sums that were taken in integers. Products of those would overflow."""
        truth = _cast(truth)
        return cls(_cast(hits), truth, _cast(pred), total(truth)[..., None] if scored is None else scored)


def margins(matrix: AnyArray, missed: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Hits, truth and predicted pixels per class, in the matrix's own dtype."""
    xp = namespace(matrix)
    if xp is not np or matrix.ndim > 2 or len(matrix) < _MANY_CLASSES:
        hits = matrix.diagonal(0, -2, -1).copy() if xp is np else xp.linalg.diagonal(matrix)
        return hits, total(matrix) + missed, total(matrix, -2)
    # The same sums, strip by strip, so that the second one reads from the cache.
    step = max(1, _STRIP_CELLS // len(matrix))
    truth, pred = missed.astype(np.result_type(matrix, missed)), 0
    for top in range(0, len(matrix), step):
        strip = matrix[top : top + step]
        truth[top : top + step] += np.einsum("ij->i", strip)
        pred = pred + total(strip, 0)
    return matrix.diagonal().copy(), truth, pred


def group_hits(matrix: AnyArray, groups: Mapping[str, Sequence[int]]) -> AnyArray:
    """Per group, the pixels whose truth and prediction both lie in it."""
    xp = namespace(matrix)
    members = [_indices(group, matrix) for group in groups.values()]
    return xp.stack([xp.sum(xp.take(xp.take(matrix, m, axis=0), m, axis=1)) for m in members])


def group_totals(per_class: AnyArray, groups: Mapping[str, Sequence[int]]) -> AnyArray:
    """Per group, the sum over its classes."""
    xp = namespace(per_class)
    parts = (xp.take(per_class, _indices(group, per_class), axis=-1) for group in groups.values())
    return xp.stack([xp.sum(part, axis=-1) for part in parts], axis=-1)


def row_counts(rows: AnyArray, labels: Labels, of_groups: bool = False) -> Counts:
    """The counts of the classes, or of the groups, in rows laid out as `SampleLog` keeps them."""
    n = len(labels)
    counts = Counts.of(rows[..., :n], rows[..., n : 2 * n], rows[..., 2 * n : 3 * n])
    if not of_groups:
        return counts
    truth, pred = (group_totals(each, labels.groups) for each in (counts.truth, counts.pred))
    return Counts.of(rows[..., 3 * n :], truth, pred, counts.scored)


def _indices(values: Sequence[int], like: AnyArray) -> AnyArray:
    xp = namespace(like)
    return xp.asarray(values, dtype=xp.int64, device=array_api_compat.device(like))


def selection(chosen: Collection[int], like: AnyArray) -> AnyArray | None:
    """A mask over the last axis of `like`, on its device; None if it would hold every class."""
    if len(chosen) == like.shape[-1]:
        return None
    flags = [index in chosen for index in range(like.shape[-1])]
    return namespace(like).asarray(flags, device=array_api_compat.device(like))


def ratio(top: AnyArray, bottom: AnyArray, undefined: float = nan) -> AnyArray:
    """`top / bottom` for a `bottom` that is never negative, and `undefined` where it is 0."""
    xp = namespace(bottom)
    quotient = top / xp.where(bottom > 0, bottom, nan)
    return quotient if undefined is nan else xp.where(bottom > 0, quotient, undefined)


def iou(counts: Counts) -> AnyArray:
    """TP / (TP + FP + FN)."""
    return ratio(counts.hits, counts.truth + counts.pred - counts.hits)


def dice(counts: Counts) -> AnyArray:
    """2 TP / (2 TP + FP + FN)."""
    return fbeta(counts, 1.0)


def fbeta(counts: Counts, beta: float) -> AnyArray:
    """The harmonic mean of precision and recall, with recall weighted by beta squared."""
    return ratio((1 + beta**2) * counts.hits, beta**2 * counts.truth + counts.pred)


def precision(counts: Counts) -> AnyArray:
    """TP / (TP + FP)."""
    return ratio(counts.hits, counts.pred)


def recall(counts: Counts) -> AnyArray:
    """TP / (TP + FN)."""
    return ratio(counts.hits, counts.truth)


def specificity(counts: Counts) -> AnyArray:
    """TN / (TN + FP)."""
    negatives = counts.scored - counts.truth
    return ratio(negatives - (counts.pred - counts.hits), negatives)


def pooled(counts: Counts, chosen: AnyArray | None = None) -> Counts:
    """The counts of the chosen classes added up. Their scores are the micro averages."""
    xp = namespace(counts.hits)
    hits, truth, pred = (
        xp.sum(c if chosen is None else xp.where(chosen, c, 0.0), axis=-1) for c in counts[:3]
    )
    return Counts(hits, truth, pred, counts.scored[..., 0])


def pixel_accuracy(counts: Counts) -> AnyArray:
    """The share of scored pixels that are right."""
    return recall(pooled(counts))


def fw_iou(counts: Counts) -> AnyArray:
    """IoU weighted by each class's share of the truth."""
    xp = namespace(counts.hits)
    weighted = xp.where(counts.truth > 0, counts.truth * iou(counts), 0.0)
    return ratio(xp.sum(weighted, axis=-1), counts.scored[..., 0])


def kappa(counts: Counts) -> AnyArray:
    """Cohen's kappa."""
    chance_errors = counts.truth * (counts.scored - counts.pred)
    return ratio(_covariance(counts), namespace(counts.hits).sum(chance_errors, axis=-1))


def mcc(counts: Counts) -> AnyArray:
    """The Matthews correlation, with the missed pixels as one more predicted category."""
    xp = namespace(counts.hits)
    scored, predicted = counts.scored, total(counts.pred)[..., None]
    # Float weights leave rounding between the two totals, which must not pass for missed pixels.
    missed = xp.where(scored - predicted > scored * 2.0**-48, scored - predicted, 0.0)
    truth_spread = xp.sum(counts.truth * (scored - counts.truth), axis=-1)
    pred_spread = xp.sum(counts.pred * (predicted - counts.pred + 2 * missed), axis=-1)
    return ratio(_covariance(counts), xp.sqrt(truth_spread * pred_spread))


def _covariance(counts: Counts) -> AnyArray:
    """The sum of TP TN - FP FN. Unlike the textbook form, it loses no digits when one class dominates."""
    false_alarms, misses = counts.pred - counts.hits, counts.truth - counts.hits
    rejections = counts.scored - counts.truth - false_alarms
    return namespace(counts.hits).sum(counts.hits * rejections - false_alarms * misses, axis=-1)


def normalized(matrix: AnyArray, missed: AnyArray, by: str) -> AnyArray:
    """The matrix, with the missed pixels as a last column, as shares by row, column or total."""
    xp = namespace(matrix)
    cells = xp.concat([_cast(matrix), _cast(missed)[:, None]], axis=1)
    axes = {"row": 1, "column": 0, "total": None}
    if by not in axes:
        raise ValueError(f"normalise by 'row', 'column' or 'total', not {by!r}")
    return ratio(cells, xp.sum(cells, axis=axes[by], keepdims=True))


def shifted(matrix: AnyArray, counts: Counts, step: int) -> AnyArray:
    """Whether the counts lie in the diagonal `step` (1 or -1) columns to the right of the true one.

    That takes most pixels or most classes, and at least two classes, so that one confusion cannot do it.
    """
    xp = namespace(matrix)
    beside = _cast(xp.linalg.diagonal(matrix, offset=step))
    truth = counts.truth[:-1] if step > 0 else counts.truth[1:]
    moved, present = (xp.sum(xp.astype(each, xp.int64)) for each in (2 * beside > truth, truth > 0))
    return (moved >= 2) & ((2 * moved > present) | (2 * xp.sum(beside) > counts.scored[0]))


def under_policy(
    formula: Formula, counts: Counts, absent: Absent, chosen: AnyArray | None = None
) -> AnyArray:
    """Per-class scores as they enter a mean: NaN for each class that the mean skips.

    Where an error makes a score 0/0, it enters as 0. Otherwise a wrong pixel could take a class that scores
    low out of the mean, and so raise it.
    """
    values = formula(counts)
    xp = namespace(values)
    if formula is precision or (formula is recall and absent in ("zero", "one")):
        values = xp.where(xp.isnan(values), 0.0, values)
    if absent == "skip-empty-truth":
        values = xp.where(counts.truth > 0, values, nan)
    else:
        fill = {"skip": nan, "zero": 0.0, "one": 1.0}[absent]
        values = xp.where(counts.truth + counts.pred > 0, values, fill)
        if absent != "skip":
            values = xp.where(counts.scored > 0, values, nan)
    return values if chosen is None else xp.where(chosen, values, nan)


def sum_defined(values: AnyArray, axis: int = -1) -> tuple[AnyArray, AnyArray]:
    """The sum of the values that are not NaN, and how many they are, as a float."""
    xp = namespace(values)
    defined = values == values
    return total(xp.where(defined, values, 0.0), axis), total(_cast(defined), axis)


def mean(values: AnyArray, axis: int = -1, undefined: float = nan) -> AnyArray:
    """The mean of the values that are not NaN, and `undefined` if there are none."""
    return ratio(*sum_defined(values, axis), undefined)


def mean_of_lowest(values: AnyArray, percent: float) -> AnyArray:
    """Of the n values in a vector that are not NaN, the mean of the lowest max(1, floor(percent n / 100))."""
    xp = namespace(values)
    # The nudge keeps 0.7 * 1000 / 100 from rounding down to 6.
    kept = xp.floor(sum_defined(values)[1] * (percent / 100 * (1 + 1e-14)))
    ranked = xp.sort(xp.where(xp.isnan(values), inf, values))
    rank = xp.arange(values.shape[0], dtype=xp.float64, device=array_api_compat.device(values))
    return mean(xp.where(((rank < kept) | (rank == 0)) & (ranked < inf), ranked, nan))


Formula: TypeAlias = Callable[[Counts], AnyArray]

PER_CLASS: dict[str, Formula] = {f.__name__: f for f in (iou, dice, precision, recall, specificity)}
CLASS_MEANS: dict[str, Formula] = {
    "miou": iou,
    "mean_dice": dice,
    "mean_accuracy": recall,
    "mean_precision": precision,
    "mean_specificity": specificity,
}
OVERALL: dict[str, Formula] = {f.__name__: f for f in (pixel_accuracy, fw_iou, kappa, mcc)}
MICRO: dict[str, Formula] = {f"micro_{f.__name__}": f for f in (iou, dice, precision, recall)}
HEADLINES = (*CLASS_MEANS, *OVERALL, *MICRO)


def by_name(name: str, counts: Counts, absent: Absent, chosen: AnyArray | None = None) -> AnyArray:
    """One of `HEADLINES`, or of `PER_CLASS`, which `absent` and `chosen` do not change."""
    if name in PER_CLASS:
        return PER_CLASS[name](counts)
    if name in CLASS_MEANS:
        return mean(under_policy(CLASS_MEANS[name], counts, absent, chosen))
    if name in MICRO:
        return MICRO[name](pooled(counts, chosen))
    return OVERALL[name](counts)
