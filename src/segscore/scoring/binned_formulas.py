"""The formulas of curves and of calibration, from the filled bins of one layer on the host.

Going down the bins, p and n are a bin's positives and negatives, and TP and FP their running sums. A bin that
holds one value is a tie, as in scikit-learn. In one that holds several, any order is taken as equally likely.
"""

from __future__ import annotations

from functools import cached_property
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.score_bins import holds_one_value, upper_edges

_RECALL = 95  # In percent.


class Ranking:
    """One class's pixels by their scores. `bins` ascend, and `rows` are the table's (bins, 4) for them."""

    def __init__(self, bins: NDArray[Any], rows: NDArray[np.int64]) -> None:
        self.bins, self.rows = bins, rows
        self.n, self.p = (rows[::-1, column].astype(np.float64) for column in (0, 1))
        self.fp, self.tp = np.cumsum(self.n), np.cumsum(self.p)
        self.negatives = float(self.fp[-1]) if len(bins) else 0.0
        self.positives = float(self.tp[-1]) if len(bins) else 0.0

    @cached_property
    def is_mixed(self) -> NDArray[np.bool_]:
        """From the top: which bins hold several values."""
        return ~holds_one_value(self.rows)[::-1]

    @cached_property
    def best(self) -> int:
        """The place from the top of the last bin that the best Dice takes as positive."""
        return int(np.argmax(self.tp / (self.tp + self.fp + self.positives)))

    def thresholds(self, places: Any) -> NDArray[np.float64]:
        """For some places from the top: a value that exactly the scores down to those bins exceed."""
        below = len(self.bins) - 2 - np.asarray(places)
        edges = upper_edges(self.bins[np.maximum(below, 0)])
        return np.asarray(np.where(below < 0, np.minimum(edges, 0) - 1 - abs(np.minimum(edges, 0)), edges))


def auroc(ranking: Ranking) -> float:
    """the chance that a positive pixel scores above a negative one, where a tie counts half"""
    pairs = ranking.positives * ranking.negatives
    return _dot(ranking.n, ranking.tp - ranking.p / 2) / pairs if pairs else nan


def auroc_error(ranking: Ranking) -> float:
    """The most by which `auroc` can differ from that of the scores themselves."""
    pairs = ranking.positives * ranking.negatives
    return _dot(ranking.n * ranking.is_mixed, ranking.p) / (2 * pairs) if pairs else nan


def average_precision(ranking: Ranking) -> float:
    """the mean, over the positive pixels, of the precision among the pixels that score at least as high"""
    if not ranking.positives:
        return nan
    half = ranking.is_mixed / 2  # The share of a bin's other pixels that come after the average positive one.
    hits = ranking.tp - half * (ranking.p - 1)
    return _dot(ranking.p, hits / (hits + ranking.fp - half * ranking.n)) / ranking.positives


def fpr95(ranking: Ranking) -> float:
    """FP / (FP + TN) at the highest threshold whose recall is at least 0.95"""
    if not ranking.positives * ranking.negatives:
        return nan
    needed = -(-int(ranking.positives) * _RECALL // 100)
    k = np.searchsorted(ranking.tp, needed)
    later = ranking.is_mixed[k] * (ranking.tp[k] - needed + 1) / (ranking.p[k] + 1)
    return float(ranking.fp[k] - later * ranking.n[k]) / ranking.negatives


def best_dice(ranking: Ranking) -> float:
    """the highest 2 TP / (2 TP + FP + FN) that any threshold gives"""
    if not ranking.positives:
        return nan
    hits, false = ranking.tp[ranking.best], ranking.fp[ranking.best]
    return float(2 * hits / (hits + false + ranking.positives))


def best_threshold(ranking: Ranking) -> float:
    """a value to pass as `threshold=` that gives the best Dice"""
    return float(ranking.thresholds(ranking.best)) if ranking.positives else nan


class Reliability(NamedTuple):
    """For each bin of confidence: its pixels, the right ones, and the sum of their confidences."""

    pixels: NDArray[np.int64]
    right: NDArray[np.int64]
    confidence: NDArray[np.float64]


def ece(bins: Reliability) -> float:
    """the sum over the bins of |right pixels - summed confidence|, over all pixels"""
    return float(abs(bins.right - bins.confidence).sum() / bins.pixels.sum())


def _dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Not through BLAS, whose threads take longer to wake than this does."""
    return float(np.einsum("i,i", first, second))
