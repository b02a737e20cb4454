"""`paddleseg.utils.metrics` as of PaddleSeg 2.8. A zero denominator gives 0.

>>> intersect, pred, label = calculate_area([0, 1, 0], [0, 1, 1], num_classes=3)
>>> mean_iou(intersect, pred, label)
(array([0.5, 0.5, 0. ]), 0.3333333333333333)
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from segscore.backends.count_table import CountTable
from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.views import view
from segscore.compat.tensor import as_tensor
from segscore.labels.scheme import as_labels
from segscore.scoring import formulas
from segscore.scoring.counts import Counts
from segscore.scoring.means import mean
from segscore.storage.state import State
from segscore.storage.update import update
from segscore.support.arrays import AnyArray, Array, is_instance, namespace
from segscore.support.optional import require

__all__ = ["accuracy", "auc_roc", "calculate_area", "class_measurement", "dice", "kappa", "mean_iou"]

_WORDS = Vocabulary(truth="label", pred="pred")


def calculate_area(
    pred: Any, label: Any, num_classes: int, ignore_index: int | None = 255
) -> tuple[Array, Array, Array]:
    """Per class, the pixels in both inputs, in the prediction, and in the label. Add them up over batches.

    A label outside the classes makes a false positive, and such a prediction a miss.

    Parameters
    ----------
    pred, label : array
        The predicted and the true labels.
    num_classes : int
        The number of classes.
    ignore_index : int, optional
        Pixels with this label are dropped.

    Returns
    -------
    intersect_area, pred_area, label_area : Array
        Each of shape (classes,). If an input is a Paddle tensor, so are they, and can be gathered from all
        ranks.

    Raises
    ------
    InputError
        If the shapes do not fit.

    Examples
    --------
    >>> [area.tolist() for area in calculate_area([0, 1, 0], [0, 1, 1], 2)]
    [[1, 1], [2, 1], [1, 2]]
    """
    # PaddleSeg masks the ignored pixels out of the first two areas only, so an ignored class is counted.
    is_class = ignore_index in range(num_classes)
    state = State(as_labels(num_classes, None if is_class else ignore_index), strays="count")
    with _WORDS:
        update(state, label, pred)
    counts, ignored = state.table.counts(check=False), state.table.lookup.ignored
    label_area = counts[:num_classes].sum(1)
    counts[ignored] = 0
    if is_class:
        counts[ignore_index] = 0
    areas = counts.diagonal()[:num_classes] + 0, counts[:, :num_classes].sum(0), label_area
    first, second, third = (_exported(area, state.table, pred, label) for area in areas)
    return first, second, third


def auc_roc(logits: Any, label: Any, num_classes: int, ignore_index: int | None = None) -> float:
    """The area under the ROC curve of class 1 of two, or else the mean of each class against the rest.

    It does not follow from counts, so it comes from scikit-learn, as in the original.

    Parameters
    ----------
    logits : array
        Probabilities on the host, of shape (N, classes, H, W).
    label : array
        The true labels, of shape (N, 1, H, W) or (N, H, W).
    num_classes : int
        The number of classes.
    ignore_index : None
        No pixel can be ignored.

    Returns
    -------
    float

    Raises
    ------
    RuntimeError
        If `ignore_index` is given, or a label is no class.
    ValueError
        If the shapes do not fit.

    Examples
    --------
    >>> auc_roc([[[[0.9, 0.2]], [[0.1, 0.8]]]], [[[0, 1]]], 2)
    1.0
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


def mean_iou(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[Array, float]:
    """The IoU of each class, and the mean over all of them.

    Parameters
    ----------
    intersect_area, pred_area, label_area : array
        The sums of what `calculate_area` gave.

    Returns
    -------
    (Array, float)

    Raises
    ------
    ValueError
        If the areas do not have one entry per class.

    Examples
    --------
    >>> mean_iou([1, 1], [2, 1], [1, 2])
    (array([0.5, 0.5]), 0.5)
    """
    return _with_mean(formulas.iou(_counts(intersect_area, pred_area, label_area)))


def dice(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[Array, float]:
    """The Dice of each class, and the mean over all of them.

    Parameters
    ----------
    intersect_area, pred_area, label_area : array
        The sums of what `calculate_area` gave.

    Returns
    -------
    (Array, float)

    Raises
    ------
    ValueError
        If the areas do not have one entry per class.

    Examples
    --------
    >>> dice([1, 1], [2, 2], [2, 2])
    (array([0.5, 0.5]), 0.5)
    """
    return _with_mean(formulas.dice(_counts(intersect_area, pred_area, label_area)))


def accuracy(intersect_area: Any, pred_area: Any) -> tuple[Array, float]:
    """The precision of each class, and of all pixels together.

    Parameters
    ----------
    intersect_area, pred_area : array
        The sums of what `calculate_area` gave.

    Returns
    -------
    (Array, float)

    Raises
    ------
    ValueError
        If the areas do not have one entry per class.

    Examples
    --------
    >>> accuracy([1, 2], [2, 2])
    (array([0.5, 1. ]), 0.75)
    """
    counts = _counts(intersect_area, pred_area, pred_area)
    return _zeroed(formulas.precision(counts)), float(_zeroed(formulas.precision(counts.pooled())))


def class_measurement(intersect_area: Any, pred_area: Any, label_area: Any) -> tuple[float, Array, Array]:
    """The precision of all pixels together, and the precision and the recall of each class.

    Parameters
    ----------
    intersect_area, pred_area, label_area : array
        The sums of what `calculate_area` gave.

    Returns
    -------
    (float, Array, Array)

    Raises
    ------
    ValueError
        If the areas do not have one entry per class.

    Examples
    --------
    >>> class_measurement([1, 2], [2, 2], [1, 4])
    (0.75, array([0.5, 1. ]), array([1. , 0.5]))
    """
    precision, overall = accuracy(intersect_area, pred_area)
    return overall, precision, _zeroed(formulas.recall(_counts(intersect_area, pred_area, label_area)))


def kappa(intersect_area: Any, pred_area: Any, label_area: Any) -> float:
    """Cohen's kappa.

    Parameters
    ----------
    intersect_area, pred_area, label_area : array
        The sums of what `calculate_area` gave.

    Returns
    -------
    float

    Raises
    ------
    ValueError
        If the areas do not have one entry per class.

    Examples
    --------
    >>> kappa([3, 3], [4, 4], [4, 4])
    0.5
    """
    return float(_zeroed(formulas.kappa(_counts(intersect_area, pred_area, label_area))))


def _exported(area: AnyArray, table: CountTable, *inputs: Any) -> AnyArray:
    for given in inputs:
        if is_instance(given, "paddle", "Tensor"):
            return sys.modules["paddle"].to_tensor(table.to_host(area), place=given.place)
    return as_tensor(table.export(area))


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


def _with_mean(values: AnyArray) -> tuple[Array, float]:
    zeroed = _zeroed(values)
    return zeroed, float(mean(zeroed))
