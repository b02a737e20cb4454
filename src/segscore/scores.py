"""The scores of one confusion matrix."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Generic, Literal, Self, TypeVar, overload

import numpy as np
from array_api_compat import is_array_api_obj, is_jax_array

from segscore import metrics
from segscore.labels import Absent, ClassRefs, Labels, as_labels, check_absent
from segscore.metrics import Array, Counts

Value = TypeVar("Value")


def mean_classes(labels: Labels, mean_over: ClassRefs | None) -> frozenset[int] | range:
    """The classes that may enter a mean."""
    if mean_over is None and not labels.ignored_classes:
        return range(len(labels))
    asked = range(len(labels)) if mean_over is None else labels.indices(mean_over)
    if not (chosen := frozenset(asked) - labels.ignored_classes) and mean_over is not None:
        raise ValueError(f"mean_over={mean_over!r} names no class that is scored")
    return chosen


class _Score(Generic[Value]):
    """An attribute that `metrics` computes under the same name, on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, scores: None, owner: type) -> Self: ...
    @overload
    def __get__(self, scores: ClassScores, owner: type) -> Value: ...
    def __get__(self, scores: ClassScores | None, owner: type) -> Any:
        if scores is None:
            return self
        if self._name in metrics.PER_CLASS:
            value = metrics.PER_CLASS[self._name](scores._counts)
        else:
            value = float(metrics.headline(self._name, scores._counts, scores.absent, scores._chosen))
        return vars(scores).setdefault(self._name, value)


class ClassScores:
    """Scores per class or per group, and their means. `support` is each one's pixels in the truth."""

    iou, dice = _Score[Array](), _Score[Array]()
    precision, recall, specificity = _Score[Array](), _Score[Array](), _Score[Array]()
    miou, mean_dice, mean_accuracy = _Score[float](), _Score[float](), _Score[float]()
    mean_precision, mean_specificity = _Score[float](), _Score[float]()

    def __init__(
        self, names: tuple[str, ...], margins: tuple[Array, ...], absent: Absent, chosen: Array | None
    ) -> None:
        self.names, self.absent, self.support = names, absent, margins[1]
        self._counts, self._chosen = Counts.of(*margins), chosen

    def fbeta(self, beta: float) -> Array:
        """The F-score of each class, with recall `beta` times as important as precision."""
        if not 0 < beta < math.inf:
            raise ValueError(f"beta must be a positive number, not {beta!r}")
        return metrics.fbeta(self._counts, beta)

    def mean_fbeta(self, beta: float) -> float:
        """The class mean of `fbeta`."""
        return float(metrics.mean(self._in_mean(self.fbeta(beta))))

    @property
    def classes_in_mean(self) -> int:
        """How many classes stand behind `miou`."""
        return int(metrics.count_defined(self._in_mean(self.iou)))

    def _in_mean(self, values: Array) -> Array:
        return metrics.under_policy(values, self._counts, self.absent, self._chosen)

    def _plain(self, *names: str) -> dict[str, Any]:
        return {name: plain(getattr(self, name)) for name in names}


class Scores(ClassScores):
    """Every score of a confusion matrix. Headline scores are floats; the rest are arrays on its device.

    >>> s = Scores.from_matrix([[3, 1], [0, 4]], classes=["road", "car"])
    >>> s.pixel_accuracy, s.iou
    (0.875, array([0.75, 0.8 ]))
    """

    pixel_accuracy, fw_iou, kappa, mcc = _Score[float](), _Score[float](), _Score[float](), _Score[float]()
    micro_iou, micro_dice = _Score[float](), _Score[float]()
    micro_precision, micro_recall = _Score[float](), _Score[float]()

    def __init__(
        self, labels: Labels, matrix: Array, missed: Array, absent: Absent | None, mean_over: ClassRefs | None
    ) -> None:
        self.labels, self.matrix, self.missed = labels, matrix, missed
        self._margins = metrics.margins(matrix, missed)
        self._mean_classes = mean_classes(labels, mean_over)
        policy = labels.absent if absent is None else check_absent(absent)
        super().__init__(labels.names, self._margins, policy, metrics.selection(self._mean_classes, missed))
        if not self._counts.scored[0] > 0:
            raise ValueError(
                "no pixel was scored: nothing was counted, or all of it was ignored or had weight 0"
            )

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        classes: int | Iterable[str] | Labels | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
    ) -> Scores:
        """The scores of a square matrix from elsewhere, whose rows are the truth."""
        matrix = _checked_matrix(matrix)
        labels = as_labels(matrix.shape[0] if classes is None else classes)
        if len(labels) != matrix.shape[0]:
            raise ValueError(
                f"there are {len(labels)} classes, but the matrix has shape {tuple(matrix.shape)}"
            )
        xp = metrics.namespace(matrix)
        if labels.ignored_classes:
            kept = metrics.selection(mean_classes(labels, None), matrix)
            matrix = xp.where(xp.expand_dims(kept, axis=1), matrix, xp.zeros_like(matrix))
        return cls(labels, matrix, xp.zeros_like(matrix[0, :]), absent, mean_over)

    @cached_property
    def groups(self) -> ClassScores:
        """The scores of the labels' groups. A pixel is right if its two classes both lie in the group.

        >>> labels = Labels(3, groups={"vehicle": [1, 2]})
        >>> Scores.from_matrix([[1, 0, 0], [0, 0, 1], [0, 1, 0]], classes=labels).groups.iou
        array([1.])
        """
        groups = self.labels.groups
        if not groups:
            raise ValueError(
                "these labels have no groups; name some with Labels(..., groups={name: classes})"
            )
        truth, pred = (metrics.group_totals(each, groups) for each in self._margins[1:])
        scored = [
            k for k, members in enumerate(groups.values()) if set(members) - self.labels.ignored_classes
        ]
        margins = metrics.group_hits(self.matrix, groups), truth, pred, self._counts.scored
        return ClassScores(tuple(groups), margins, self.absent, metrics.selection(scored, truth))

    def normalized(self, by: Literal["row", "column", "total"] = "row") -> Array:
        """The matrix as shares of each true class, of each predicted class, or of all scored pixels.

        Missed pixels count in a row's total, so the diagonal by row is the recall.
        """
        xp = metrics.namespace(self.matrix)
        _, truth, pred, scored = self._counts
        totals = {"row": xp.expand_dims(truth, axis=1), "column": pred, "total": scored}
        if by not in totals:
            raise ValueError(f"normalise by 'row', 'column' or 'total', not {by!r}")
        return metrics.ratio(xp.astype(self.matrix, xp.float64), totals[by])

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data for JSON, with None for what is undefined."""
        return {**self.summary(), **self._plain("matrix")}

    def summary(self) -> dict[str, Any]:
        """`to_dict` without the matrix."""
        labels, per_class = self.labels, (*metrics.PER_CLASS, "support", "classes_in_mean")
        result = {
            "classes": list(labels.names),
            "absent": self.absent,
            "encodings": {"preset": labels.preset, "truth": labels.truth_ids, "pred": labels.pred_ids},
            "ignore": list(labels.ignore),
            "mean_over": [labels.names[index] for index in sorted(self._mean_classes)],
            **self._plain(*metrics.HEADLINES, *per_class, "missed"),
            "hint": self._hint(),
        }
        if labels.groups:
            result["groups"] = {
                "names": list(labels.groups),
                **self.groups._plain(*metrics.CLASS_MEANS, *per_class),
            }
        return result

    def __str__(self) -> str:
        from segscore.report.table import scores_text

        summary = self.summary()
        return scores_text(summary) + (f"\nNote: {summary['hint']}" if summary["hint"] else "")

    __repr__ = __str__

    def _hint(self) -> str | None:
        for step, side in ((1, "above"), (-1, "below")):
            if metrics.shifted(self.matrix, self._counts, step):
                return (
                    f"the labels look shifted by one: most predictions are one class {side} the truth. "
                    "Does one side count from 0 and the other from 1?"
                )
        return None


def plain(value: Any) -> Any:
    """A number or an array as Python values, with None for NaN."""
    if not isinstance(value, float | int | list):
        value = value.tolist() if hasattr(value, "tolist") else np.from_dlpack(value).tolist()
        if isinstance(value, list) and value and isinstance(value[0], list) and isinstance(value[0][0], int):
            return value
    if isinstance(value, list):
        return [plain(each) for each in value]
    return None if math.isnan(value) else value


def _checked_matrix(given: Any) -> Array:
    """A copy in int64 or float64. JAX arrays become NumPy ones, since JAX may lack both dtypes."""
    matrix = given if is_array_api_obj(given) and not is_jax_array(given) else np.asarray(given)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a confusion matrix is square, but this has shape {tuple(matrix.shape)}")
    xp = metrics.namespace(matrix)
    if not xp.isdtype(matrix.dtype, ("integral", "real floating")):
        raise TypeError(f"a confusion matrix holds integers or floats, not {matrix.dtype}")
    matrix = xp.astype(matrix, xp.int64 if xp.isdtype(matrix.dtype, "integral") else xp.float64)
    if not xp.all(xp.isfinite(matrix) & (matrix >= 0)):
        raise ValueError("a confusion matrix holds counts, but this has a negative, infinite or NaN entry")
    return np.asarray(matrix) if xp is np else matrix
