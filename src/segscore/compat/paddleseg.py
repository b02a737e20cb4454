"""`paddleseg.utils.metrics` as of PaddleSeg 2.8. A zero denominator gives 0.

>>> intersect, pred, label = calculate_area([0, 1, 0], [0, 1, 1], num_classes=3)
>>> mean_iou(intersect, pred, label)
(array([0.5, 0.5, 0. ]), 0.3333333333333333)
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from segscore.backends.dispatcher import Tally
from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.views import view
from segscore.compat.tensor import Tensor
from segscore.labels.scheme import as_labels
from segscore.scoring import formulas
from segscore.scoring.formulas import Counts
from segscore.support.arrays import AnyArray, is_instance, namespace
from segscore.support.optional import require

__all__ = ["accuracy", "auc_roc", "calculate_area", "class_measurement", "dice", "kappa", "mean_iou"]

_WORDS = Vocabulary(truth="label", pred="pred")


def calculate_area(
    pred: Any, label: Any, num_classes: int, ignore_index: int | None = 255
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Per class, the pixels in both, in the prediction, and in the label. Add them up over batches.

    A label outside the classes makes a false positive, and such a prediction a miss. If an input is a
    Paddle tensor, the areas are Paddle tensors in its place, so that they can be gathered from all ranks.
    """
    # PaddleSeg masks the ignored pixels out of the first two areas only, so an ignored class is counted.
    is_class = ignore_index in range(num_classes)
    tally = Tally(lookup_of(as_labels(num_classes, None if is_class else ignore_index), "count"))
    with _WORDS:
        tally.update(label, pred)
    table = tally.table(check=False)
    label_area = table[:-2].sum(1)
    for row in (-2, ignore_index) if is_class else (-2,):
        table[row] = 0
    areas = table.diagonal()[:-2] + 0, table[:, :-2].sum(0), label_area
    first, second, third = (_exported(area, tally, pred, label) for area in areas)
    return first, second, third


def auc_roc(logits: Any, label: Any, num_classes: int, ignore_index: int | None = None) -> float:
    """The area under the ROC curve of class 1 of two, or else the mean of each class against the rest.

    `logits` are probabilities on the host, with the classes on axis 1. It does not follow from counts, so
    it comes from scikit-learn, as in the original. No pixel can be ignored.
    """
    scores, truth = np.asarray(logits), np.asarray(label)
    # The original lets a stray through while there are few enough values, and scores it as a class.
    if ignore_index or not np.isin(truth, range(num_classes)).all():
        raise RuntimeError(f"auc_roc cannot ignore pixels: every label must be in 0..{num_classes - 1}")
    pixels = (*scores.shape[:1], *scores.shape[2:])
    if scores.shape[1:2] != (num_classes,) or truth.shape not in (pixels, (pixels[0], 1, *pixels[1:])):
        raise ValueError(
            f"logits must have the shape (N, {num_classes}, H, W) and label (N, 1, H, W), "
            f"but they have {scores.shape} and {truth.shape}"
        )
    score = require("sklearn.metrics", "auc_roc", "scikit-learn").roc_auc_score
    rows = np.moveaxis(scores, 1, -1).reshape(-1, num_classes)
    return float(score(truth.ravel(), rows[:, 1] if num_classes == 2 else rows, multi_class="ovr"))


def mean_iou(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[AnyArray, float]:
    """The IoU of each class, and the mean over all of them."""
    return _with_mean(formulas.iou(_counts(intersect_area, pred_area, label_area)))


def dice(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[AnyArray, float]:
    """The Dice of each class, and the mean over all of them."""
    return _with_mean(formulas.dice(_counts(intersect_area, pred_area, label_area)))


def accuracy(intersect_area: Any, pred_area: Any) -> tuple[AnyArray, float]:
    """The precision of each class, and of all pixels together."""
    counts = _counts(intersect_area, pred_area, pred_area)
    return _zeroed(formulas.precision(counts)), float(_zeroed(formulas.precision(formulas.pooled(counts))))


def class_measurement(
    intersect_area: Any, pred_area: Any, label_area: Any
) -> tuple[float, AnyArray, AnyArray]:
    """The precision of all pixels together, and the precision and the recall of each class."""
    precision, overall = accuracy(intersect_area, pred_area)
    return overall, precision, _zeroed(formulas.recall(_counts(intersect_area, pred_area, label_area)))


def kappa(intersect_area: Any, pred_area: Any, label_area: Any) -> float:
    """Cohen's kappa."""
    return float(_zeroed(formulas.kappa(_counts(intersect_area, pred_area, label_area))))


def _exported(area: AnyArray, tally: Tally, *inputs: Any) -> AnyArray:
    for given in inputs:
        if is_instance(given, "paddle", "Tensor"):
            return sys.modules["paddle"].to_tensor(tally.to_host(area), place=given.place)
    area = tally.export(area)
    return area.view(Tensor) if isinstance(area, np.ndarray) else area


def _counts(intersect: Any, pred: Any, label: Any) -> Counts:
    hits, truth, predicted = map(_area, (intersect, label, pred))
    if not hits.shape == truth.shape == predicted.shape or hits.ndim != 1:
        shapes = ", ".join(str(tuple(each.shape)) for each in (hits, predicted, truth))
        raise ValueError(f"the areas must have one entry per class, but their shapes are {shapes}")
    return Counts.of(hits, truth, predicted)


def _area(given: Any) -> AnyArray:
    """As NumPy, which PaddleSeg gives too, unless it is another library's array on a GPU."""
    if is_instance(given, "paddle", "Tensor"):
        return given.numpy()
    return np.asarray(given) if view("an area", given).device == "cpu" else given


def _zeroed(values: AnyArray) -> AnyArray:
    xp = namespace(values)
    return xp.where(xp.isnan(values), 0.0, values)


def _with_mean(values: AnyArray) -> tuple[AnyArray, float]:
    zeroed = _zeroed(values)
    return zeroed, float(formulas.mean(zeroed))
