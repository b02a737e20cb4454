"""The sums that formulas read: of a confusion matrix, or of each sample.

Like all of `scoring`, this is written against the array API, and reads no value back to the host. Classes
lie along the last axis. Leading axes, such as samples or resamples, pass through.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import nan
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from array_api_compat import device

from segscore.backends.sample import SampleCounts
from segscore.labels.scheme import Labels
from segscore.storage.columns import COUNTS, Block
from segscore.support.arrays import AnyArray, namespace

# Both from the scores() races of bench/test_samples.py.
_MANY_CLASSES, _STRIP_CELLS = 200, 2**18


class Counts(NamedTuple):
    """What a formula knows of each class, or of each group, in float64."""

    # The pixels in both inputs (TP), in the truth (TP + FN), and in the prediction (TP + FP).
    hits: AnyArray
    truth: AnyArray
    pred: AnyArray
    # All scored pixels, on a last axis of length 1. For groups it is not the sum of `truth`. For channels,
    # that axis has an entry for each.
    scored: AnyArray
    # What the measures gave, by name.
    columns: Mapping[str, AnyArray] = MappingProxyType({})
    # For samples, the predicted pixels of each class, even where `pred` is that of the groups.
    # Channels may all be empty in a prediction that is whole, and have None.
    class_pred: AnyArray | None = None

    @classmethod
    def of(cls, hits: AnyArray, truth: AnyArray, pred: AnyArray, scored: AnyArray | None = None) -> Counts:
        """Cast sums that were taken in integers. Products of those would overflow."""
        truth = as_floats(truth)
        scored = total(truth)[..., None] if scored is None else as_floats(scored)
        return cls(as_floats(hits), truth, as_floats(pred), scored)

    @classmethod
    def of_matrix(cls, matrix: AnyArray, missed: AnyArray) -> Counts:
        """From a confusion matrix, and the missed pixels per class."""
        return cls.of(*margins(matrix, missed))

    @classmethod
    def of_samples(cls, block: Block, labels: Labels, of_groups: bool = False) -> Counts:
        """From the columns of some samples, or from sums of those: for the classes, or for the groups."""
        rows = block[COUNTS]
        own = SampleCounts.split(rows, len(labels))
        of_channels = own.group_hits.shape[-1] > len(labels.groups)
        counts = cls.of(own.hits, own.truth, own.pred, own.group_hits if of_channels else None)
        class_pred = None if of_channels else counts.pred
        if of_groups:
            truth, pred = (group_totals(each, labels.groups) for each in (counts.truth, counts.pred))
            counts = cls.of(own.group_hits, truth, pred, counts.scored)
        entries = slice(len(labels), None) if of_groups else slice(len(labels))
        columns = {
            name: namespace(rows).asarray(column[..., entries], device=device(rows))
            for name, column in block.items()
            if name != COUNTS
        }
        return counts._replace(columns=columns, class_pred=class_pred)

    @property
    def false_alarms(self) -> AnyArray:
        """FP: the pixels that were predicted as the class, but are another."""
        return self.pred - self.hits

    @property
    def rejections(self) -> AnyArray:
        """TN: the pixels that have the class in neither input."""
        return self.scored - self.truth - self.false_alarms

    def pooled(self, chosen: AnyArray | None = None) -> Counts:
        """The counts of the chosen classes added up. Their scores are the micro averages."""
        xp = namespace(self.hits)
        hits, truth, pred = (
            total(each if chosen is None else xp.where(chosen, each, 0.0))
            for each in (self.hits, self.truth, self.pred)
        )
        return Counts(hits, truth, pred, self.scored[..., 0])


def total(array: AnyArray, axis: int = -1) -> AnyArray:
    """The sum along an axis. On a few classes, `np.sum` and `np.astype` cost more than their work."""
    return np.add.reduce(array, axis) if type(array) is np.ndarray else namespace(array).sum(array, axis=axis)


def as_floats(array: AnyArray) -> AnyArray:
    """The array in float64, which may be no copy."""
    if type(array) is np.ndarray:
        return array.astype(np.float64, copy=False)
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def ratio(top: AnyArray, bottom: AnyArray, undefined: float = nan) -> AnyArray:
    """`top / bottom` for a `bottom` that is never negative, and `undefined` where it is 0."""
    xp = namespace(bottom)
    quotient = top / xp.where(bottom > 0, bottom, nan)
    return quotient if undefined is nan else xp.where(bottom > 0, quotient, undefined)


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


def normalized(matrix: AnyArray, missed: AnyArray, by: str) -> AnyArray:
    """The matrix, with the missed pixels as a last column, as shares by row, column or total."""
    xp = namespace(matrix)
    cells = xp.concat([as_floats(matrix), as_floats(missed)[:, None]], axis=1)
    axes = {"row": 1, "column": 0, "total": None}
    if by not in axes:
        raise ValueError(f"normalise by 'row', 'column' or 'total', not {by!r}")
    return ratio(cells, xp.sum(cells, axis=axes[by], keepdims=True))


def _indices(values: Sequence[int], like: AnyArray) -> AnyArray:
    xp = namespace(like)
    return xp.asarray(values, dtype=xp.int64, device=device(like))
