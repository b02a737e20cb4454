"""The scores of one confusion matrix."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Generic, Literal, Self, TypeVar, overload

import numpy as np
from array_api_compat import device, is_array_api_obj, is_jax_array

from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels, check_absent
from segscore.scoring import formulas
from segscore.scoring.formulas import Counts
from segscore.scoring.hints import misreading
from segscore.storage.loan import Loan
from segscore.storage.provenance import Coverage
from segscore.support.arrays import AnyArray, namespace, on_host
from segscore.support.errors import PYTHON, Spelling, abridge

Value = TypeVar("Value")

NOTHING_SCORED = "no pixel was scored: nothing was counted, or all of it was ignored or had weight 0"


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


def encodings(labels: Labels) -> dict[str, Any]:
    """How the two sides were read, as outputs state it."""
    return {"preset": labels.preset, "truth": labels.truth_ids, "pred": labels.pred_ids}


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
        value = scores._compute(self._name)
        return vars(scores).setdefault(
            self._name, value if isinstance(value, float) else scores._export(value)
        )


class ClassScores:
    """Scores per class or per group, and their means. `support` is each one's pixels in the truth."""

    iou, dice = _Score[AnyArray](), _Score[AnyArray]()
    precision, recall, specificity = _Score[AnyArray](), _Score[AnyArray](), _Score[AnyArray]()
    miou, mean_dice, mean_accuracy = _Score[float](), _Score[float](), _Score[float]()
    mean_precision, mean_specificity = _Score[float](), _Score[float]()

    def __init__(
        self,
        names: tuple[str, ...],
        margins: tuple[AnyArray, ...],
        absent: Absent,
        chosen: AnyArray | None,
        like: AnyArray,
    ) -> None:
        self.names, self.absent, self._like = names, absent, like
        self._margins, self._counts, self._chosen = margins, Counts.of(*margins), chosen

    @cached_property
    def support(self) -> AnyArray:
        return self._export(_copy(self._margins[1]))

    def fbeta(self, beta: float) -> AnyArray:
        """The F-score of each class, with recall `beta` times as important as precision.

        >>> Scores.from_matrix([[1, 3], [0, 0]]).fbeta(3).round(2)
        array([0.27, 0.  ])
        """
        return self._export(self._fbeta(beta))

    def mean_fbeta(self, beta: float) -> float:
        """The class mean of `fbeta`."""
        return float(formulas.mean(self._in_mean(lambda _: self._fbeta(beta))))

    @property
    def classes_in_mean(self) -> int:
        """How many classes stand behind `miou`."""
        return self._classes_behind(formulas.iou)

    @property
    def classes_in_means(self) -> dict[str, int]:
        """How many classes stand behind each class mean. Recall skips one that is only predicted.

        >>> Scores.from_matrix([[1, 1], [0, 0]]).classes_in_means["mean_accuracy"]
        1
        """
        return {name: self._classes_behind(formula) for name, formula in formulas.CLASS_MEANS.items()}

    def _classes_behind(self, formula: formulas.Formula) -> int:
        return int(formulas.sum_defined(self._in_mean(formula))[1])

    def _fbeta(self, beta: float) -> AnyArray:
        if not 0 < beta < math.inf:
            raise ValueError(f"beta must be a positive number, not {beta!r}")
        return formulas.fbeta(self._counts, beta)

    def _export(self, array: AnyArray) -> AnyArray:
        """A result in the user's library. Counts on the host are scored in NumPy, whose calls cost least."""
        if type(array) is type(self._like):
            return array
        return namespace(self._like).asarray(array, device=device(self._like))

    def _in_mean(self, formula: formulas.Formula) -> AnyArray:
        return formulas.under_policy(formula, self._counts, self.absent, self._chosen)

    def _compute(self, name: str) -> Any:
        value = formulas.by_name(name, self._counts, self.absent, self._chosen)
        return value if name in formulas.PER_CLASS else float(value)

    def _plain(self, headlines: Iterable[str]) -> dict[str, Any]:
        """Computed afresh, since the user may have changed the arrays that were handed out."""
        scores = {name: plain(self._compute(name)) for name in (*headlines, *formulas.PER_CLASS)}
        sizes = {"classes_in_mean": self.classes_in_mean, "classes_in_means": self.classes_in_means}
        return {**scores, "support": plain(self._margins[1]), **sizes}


class Scores(ClassScores):
    """Every score of a confusion matrix. Headline scores are floats; the rest are arrays on its device.

    >>> s = Scores.from_matrix([[3, 1], [0, 4]], classes=["road", "car"])
    >>> s.pixel_accuracy, s.iou
    (0.875, array([0.75, 0.8 ]))
    """

    pixel_accuracy, fw_iou, kappa, mcc = _Score[float](), _Score[float](), _Score[float](), _Score[float]()
    micro_iou, micro_dice = _Score[float](), _Score[float]()
    micro_precision, micro_recall = _Score[float](), _Score[float]()

    _coverage: Coverage | None = None

    def __init__(
        self,
        labels: Labels,
        matrix: Loan,
        missed: AnyArray,
        absent: Absent | None,
        mean_over: ClassRefs | None,
        coverage: Coverage | None = None,
    ) -> None:
        self.labels, self._loan, self._coverage = labels, matrix, coverage
        self._missed = on_host(missed) if isinstance(matrix.array, np.ndarray) else missed
        self._mean_classes = mean_classes(labels, mean_over)
        policy = labels.absent if absent is None else check_absent(absent)
        chosen = formulas.selection(self._mean_classes, self._missed)
        super().__init__(labels.names, formulas.margins(matrix.array, self._missed), policy, chosen, missed)
        if not self._counts.scored[0] > 0:
            raise ValueError(NOTHING_SCORED)

    @cached_property
    def matrix(self) -> AnyArray:
        """The counts, classes by classes. Rows are the truth."""
        return self._export(_copy(self._loan.settle()))

    @cached_property
    def missed(self) -> AnyArray:
        """Per true class, the pixels that were predicted as no class."""
        return self._export(_copy(self._missed))

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        classes: int | Iterable[str] | Labels | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
    ) -> Scores:
        """The scores of a square matrix from elsewhere, whose rows are the truth.

        >>> Scores.from_matrix([[3, 1], [1, 3]]).kappa
        0.5
        """
        matrix = _checked_matrix(matrix)
        labels = as_labels(matrix.shape[0] if classes is None else classes)
        if len(labels) != matrix.shape[0]:
            raise ValueError(
                f"there are {len(labels)} classes, but the matrix has shape {tuple(matrix.shape)}"
            )
        xp = namespace(matrix)
        if labels.ignored_classes:
            kept = formulas.selection(set(range(len(labels))) - labels.ignored_classes, matrix)
            matrix = xp.where(xp.expand_dims(kept, axis=1), matrix, xp.zeros_like(matrix))
        return cls(labels, Loan(matrix), xp.zeros_like(matrix[0, :]), absent, mean_over)

    @cached_property
    def groups(self) -> ClassScores:
        """The scores of the labels' groups. A pixel is right if its two classes both lie in the group.

        >>> labels = Labels(3, groups={"vehicle": [1, 2]})
        >>> Scores.from_matrix([[1, 0, 0], [0, 0, 1], [0, 1, 0]], classes=labels).groups.iou
        array([1.])
        """
        groups, chosen = self.labels.groups, mean_groups(self.labels)
        truth, pred = (formulas.group_totals(each, groups) for each in self._margins[1:])
        margins = formulas.group_hits(self._loan.settle(), groups), truth, pred, self._counts.scored
        return ClassScores(tuple(groups), margins, self.absent, formulas.selection(chosen, truth), self._like)

    def normalized(self, by: Literal["row", "column", "total"] = "row") -> AnyArray:
        """The matrix as shares of each true class, of each predicted class, or of all scored pixels.

        Missed pixels count in a row's total, so the diagonal by row is the recall.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).normalized("row").tolist()
        [[0.75, 0.25], [0.0, 1.0]]
        """
        return self._export(formulas.normalized(self._loan.settle(), self._missed, by)[:, :-1])

    def plot(
        self,
        what: str = "matrix",
        *,
        normalize: Literal["row", "column", "total"] | None = "row",
        ax: Any = None,
    ) -> Any:
        """A matplotlib figure: the "matrix" as a heat map, or bars of a per-class score such as "iou".

        `normalize` is as in `normalized`, or None for counts. It draws on `ax` if that is given.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).plot("iou").axes[0].get_xlabel()
        'IoU'
        """
        from segscore.report import plots, text

        if what in formulas.PER_CLASS:
            values = formulas.PER_CLASS[what](self._counts)
            entering = self._in_mean(formulas.PER_CLASS[what])
            note = f"over {int(formulas.sum_defined(entering)[1])} classes; absent: {self.absent}"
            mean = float(formulas.mean(entering))
            return plots.bars(self.names, on_host(values), text.score_title(what), mean, note, ax)
        if what != "matrix":
            raise ValueError(f"plot one of {abridge(['matrix', *formulas.PER_CLASS])}, not {what!r}")
        matrix, missed = on_host(self._loan.settle()), on_host(self._missed)
        cells = (
            formulas.normalized(matrix, missed, normalize) if normalize else np.column_stack([matrix, missed])
        )
        return plots.heat_map(self.names, cells if missed.any() else cells[:, :-1], normalize or None, ax)

    def to_dict(self, spelling: Spelling = PYTHON) -> dict[str, Any]:
        """Everything as plain data for JSON, with None for what is undefined. `spelling` is that of the hint.

        >>> Scores.from_matrix([[4, 0], [0, 0]]).to_dict()["iou"]
        [1.0, None]
        """
        return {**self.summary(spelling), "matrix": plain(self._loan.settle())}

    def summary(self, spelling: Spelling = PYTHON) -> dict[str, Any]:
        """`to_dict` without the matrix."""
        labels = self.labels
        hint = misreading(labels, self._loan.settle(), self._counts, self._coverage)
        result = {
            "classes": list(labels.names),
            "absent": self.absent,
            "encodings": encodings(labels),
            "ignore": list(labels.ignore),
            "mean_over": [labels.names[index] for index in sorted(self._mean_classes)],
            **self._plain(formulas.HEADLINES),
            "missed": plain(self._missed),
            "coverage": self._coverage and self._coverage.to_dict(),
            "hint": hint and hint.text(spelling),
        }
        if labels.groups:
            result["groups"] = {"names": list(labels.groups), **self.groups._plain(formulas.CLASS_MEANS)}
        return result

    def __str__(self) -> str:
        from segscore.report.terminal import scores_text

        summary = self.summary()
        return scores_text(summary) + (f"\nNote: {summary['hint']}" if summary["hint"] else "")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from segscore.report.html.markup import notebook_html

        return notebook_html(self.summary())


def _copy(array: AnyArray) -> AnyArray:
    return namespace(array).asarray(array, copy=True)


def plain(value: Any) -> Any:
    """A number, or an array or a list of them, as Python values with None for NaN."""
    array = on_host(value)
    undefined = np.isnan(array)
    return (np.where(undefined, np.array(None), array) if undefined.any() else array).tolist()


def _checked_matrix(given: Any) -> AnyArray:
    """A copy in int64 or float64. JAX arrays become NumPy ones, since JAX may lack both dtypes."""
    matrix = given if is_array_api_obj(given) and not is_jax_array(given) else np.asarray(given)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a confusion matrix is square, but this has shape {tuple(matrix.shape)}")
    xp = namespace(matrix)
    if not xp.isdtype(matrix.dtype, ("integral", "real floating")):
        raise TypeError(f"a confusion matrix holds integers or floats, not {matrix.dtype}")
    matrix = xp.astype(matrix, xp.int64 if xp.isdtype(matrix.dtype, "integral") else xp.float64)
    if not xp.all(xp.isfinite(matrix) & (matrix >= 0)):
        raise ValueError("a confusion matrix holds counts, but this has a negative, infinite or NaN entry")
    return np.asarray(matrix) if xp is np else matrix
