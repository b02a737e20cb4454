"""Every formula, written once. Each takes `Counts`, and gives NaN where it is 0/0.

A formula's docstring is its definition, which `help()` shows for its score. `catalogue` lists them all.
"""

from __future__ import annotations

from segscore.scoring.counts import Counts, ratio, total
from segscore.support.arrays import AnyArray, namespace


def iou(counts: Counts) -> AnyArray:
    """TP / (TP + FP + FN)"""
    return ratio(counts.hits, counts.truth + counts.pred - counts.hits)


def dice(counts: Counts) -> AnyArray:
    """2 TP / (2 TP + FP + FN)"""
    return fbeta(counts, 1.0)


def fbeta(counts: Counts, beta: float) -> AnyArray:
    """(1 + beta^2) TP / ((1 + beta^2) TP + FP + beta^2 FN)"""
    return ratio((1 + beta**2) * counts.hits, beta**2 * counts.truth + counts.pred)


def precision(counts: Counts) -> AnyArray:
    """TP / (TP + FP)"""
    return ratio(counts.hits, counts.pred)


def recall(counts: Counts) -> AnyArray:
    """TP / (TP + FN)"""
    return ratio(counts.hits, counts.truth)


def specificity(counts: Counts) -> AnyArray:
    """TN / (TN + FP)"""
    return ratio(counts.rejections, counts.scored - counts.truth)


def npv(counts: Counts) -> AnyArray:
    """TN / (TN + FN)"""
    return ratio(counts.rejections, counts.scored - counts.pred)


def fpr(counts: Counts) -> AnyArray:
    """FP / (FP + TN)"""
    return ratio(counts.false_alarms, counts.scored - counts.truth)


def balanced_accuracy(counts: Counts) -> AnyArray:
    """(TP / (TP + FN) + TN / (TN + FP)) / 2"""
    return (recall(counts) + specificity(counts)) / 2


def pixel_accuracy(counts: Counts) -> AnyArray:
    """sum(TP) / N, where N is all scored pixels and the sum is over all classes"""
    return recall(counts.pooled())


def fw_iou(counts: Counts) -> AnyArray:
    """sum((TP + FN) IoU) / N, where N is all scored pixels and the sum is over all classes"""
    weighted = namespace(counts.hits).where(counts.truth > 0, counts.truth * iou(counts), 0.0)
    return ratio(total(weighted), counts.scored[..., 0])


def kappa(counts: Counts) -> AnyArray:
    """Cohen's (p - e) / (1 - e), where p is the pixel accuracy and e = sum((TP + FN) (TP + FP)) / N^2"""
    return ratio(_covariance(counts), total(counts.truth * (counts.scored - counts.pred)))


def mcc(counts: Counts) -> AnyArray:
    """Matthews' (N sum(TP) - sum(t p)) / sqrt((N^2 - sum(t^2)) (N^2 - sum(p^2))), where t = TP + FN,
    p = TP + FP, N is all scored pixels, and the missed pixels are one more predicted category"""
    xp = namespace(counts.hits)
    scored, predicted = counts.scored, total(counts.pred)[..., None]
    # Float weights leave rounding between the two totals, which must not pass for missed pixels.
    missed = xp.where(scored - predicted > scored * 2.0**-48, scored - predicted, 0.0)
    truth_spread = total(counts.truth * (scored - counts.truth))
    pred_spread = total(counts.pred * (predicted - counts.pred + 2 * missed))
    return ratio(_covariance(counts), xp.sqrt(truth_spread * pred_spread))


def _covariance(counts: Counts) -> AnyArray:
    """The sum of TP TN - FP FN. Unlike the textbook form, it loses no digits when one class dominates."""
    return total(counts.hits * counts.rejections - counts.false_alarms * (counts.truth - counts.hits))
