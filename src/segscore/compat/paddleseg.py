"""`paddleseg.utils.metrics` as of PaddleSeg 2.8. A zero denominator gives 0, and no label is an error.

>>> intersect, pred, label = calculate_area([0, 1, 0], [0, 1, 1], num_classes=3)
>>> mean_iou(intersect, pred, label)
(array([0.5, 0.5, 0. ]), 0.3333333333333333)
"""

from __future__ import annotations

from typing import Any

import numpy as np

from segscore import metrics
from segscore.backends.arrays import view
from segscore.backends.scheme import scheme_of
from segscore.backends.tally import Tally
from segscore.compat.tensor import Tensor
from segscore.labels import as_labels
from segscore.metrics import Array, Counts

__all__ = ["accuracy", "calculate_area", "class_measurement", "dice", "kappa", "mean_iou"]


def calculate_area(
    pred: Any, label: Any, num_classes: int, ignore_index: int | None = 255
) -> tuple[Array, Array, Array]:
    """Per class, the pixels in both, in the prediction, and in the label. Add them up over batches.

    A label outside the classes makes a false positive, and such a prediction a miss.
    """
    # PaddleSeg masks the ignored pixels out of the first two areas only, so an ignored class is counted.
    is_class = ignore_index in range(num_classes)
    tally = Tally(scheme_of(as_labels(num_classes, None if is_class else ignore_index)), checked=False)
    tally.update(label, pred)
    table = tally.table(check=False)
    label_area = table[:-2].sum(1)
    for row in (-2, ignore_index) if is_class else (-2,):
        table[row] = 0
    areas = table.diagonal()[:-2] + 0, table[:, :-2].sum(0), label_area
    first, second, third = (
        a.view(Tensor) if isinstance(a, np.ndarray) else a for a in map(tally.export, areas)
    )
    return first, second, third


def mean_iou(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[Array, float]:
    """The IoU of each class, and the mean over all of them."""
    return _with_mean(metrics.iou(_counts(intersect_area, pred_area, label_area)))


def dice(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[Array, float]:
    """The Dice of each class, and the mean over all of them."""
    return _with_mean(metrics.dice(_counts(intersect_area, pred_area, label_area)))


def accuracy(intersect_area: Any, pred_area: Any) -> tuple[Array, float]:
    """The precision of each class, and of all pixels together."""
    counts = _counts(intersect_area, pred_area, pred_area)
    return _zeroed(metrics.precision(counts)), float(_zeroed(metrics.precision(metrics.pooled(counts))))


def class_measurement(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[float, Array, Array]:
    """The precision of all pixels together, and the precision and the recall of each class."""
    precision, overall = accuracy(intersect_area, pred_area)
    return overall, precision, _zeroed(metrics.recall(_counts(intersect_area, pred_area, label_area)))


def kappa(intersect_area: Any, pred_area: Any, label_area: Any) -> float:
    """Cohen's kappa."""
    return float(_zeroed(metrics.kappa(_counts(intersect_area, pred_area, label_area))))


def _counts(intersect: Any, pred: Any, label: Any) -> Counts:
    hits, truth, predicted = map(_area, (intersect, label, pred))
    if not hits.shape == truth.shape == predicted.shape or hits.ndim != 1:
        shapes = ", ".join(str(tuple(each.shape)) for each in (hits, predicted, truth))
        raise ValueError(f"the areas must have one entry per class, but their shapes are {shapes}")
    return Counts.of(hits, truth, predicted)


def _area(given: Any) -> Array:
    """As NumPy, which PaddleSeg gives too, unless it is on a GPU."""
    return np.asarray(given) if view("an area", given).device == "cpu" else given


def _zeroed(values: Array) -> Array:
    xp = metrics.namespace(values)
    return xp.where(xp.isnan(values), 0.0, values)


def _with_mean(values: Array) -> tuple[Array, float]:
    zeroed = _zeroed(values)
    return zeroed, float(metrics.mean(zeroed))
