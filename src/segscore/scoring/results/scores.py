"""The scores of one confusion matrix, pooled over all its samples."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from array_api_compat import is_array_api_obj, is_jax_array
from numpy.typing import ArrayLike

from segscore.backends.sample import SampleCounts
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels, check_absent
from segscore.report.text import Shown, stated
from segscore.scoring import means
from segscore.scoring.availability import (
    ignored_values,
    measured_scores,
    require_measured,
    require_one_class_per_pixel,
    settings_of,
)
from segscore.scoring.catalogue import (
    PER_CLASS,
    OverallAttributes,
    PerClassAttributes,
    Score,
    class_mean,
)
from segscore.scoring.counts import group_hits, group_totals, margins, normalized, total
from segscore.scoring.hints import misreading
from segscore.scoring.names import add_scores, shown
from segscore.scoring.results.class_scores import ClassScores
from segscore.storage.columns import COUNTS
from segscore.storage.measured import Measured
from segscore.storage.provenance import Coverage, require_decided
from segscore.storage.sample_log import Samples
from segscore.storage.state import NOTHING_SCORED, State
from segscore.support.arrays import AnyArray, Array, copy_of, namespace, on_host, plain
from segscore.support.errors import PYTHON, Spelling, abridge
from segscore.support.threads import LOCK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@add_scores(OverallAttributes)
class Scores(ClassScores, OverallAttributes):
    """Every score of a confusion matrix. `ConfusionMatrix.scores`, `score` and `from_matrix` give one.

    For each class, TP is its pixels in both inputs, FP those only in the prediction, FN those only in the
    truth, and TN the other scored pixels. Headline scores are floats. Per-class scores are arrays of shape
    (classes,), in the library and on the device of the counts. `print` shows a table.

    Attributes
    ----------
    labels : Labels
        The label scheme.
    names : tuple of str
        The classes, in the order of the arrays.
    absent : str
        How a class that is in neither input enters the means.

    Examples
    --------
    >>> s = Scores.from_matrix([[3, 1], [0, 4]], classes=["road", "car"])
    >>> s.pixel_accuracy, s.iou
    (0.875, array([0.75, 0.8 ]))
    """

    def __init__(
        self,
        labels: Labels,
        matrix: AnyArray,
        missed: AnyArray,
        absent: Absent | None,
        mean_over: ClassRefs | None,
        coverage: Coverage | None = None,
        measured: Measured | None = None,
        row: AnyArray | None = None,
        channels: tuple[tuple[int, ...], ...] = (),
    ) -> None:
        # `missed` is in the user's library. `matrix` is NumPy on the host, and nobody else may change it.
        # Subsets and channels have no matrix, but a `row` of `SampleCounts`. `channels` has the ignored
        # values of each channel, and there `missed` only shows which library is the user's.
        self.labels, self._matrix, self._coverage, self._row = labels, matrix, coverage, row
        self._missed = on_host(missed) if isinstance(matrix, np.ndarray) else missed
        sums: tuple[AnyArray, ...]
        if row is None:
            sums = margins(matrix, self._missed)
        else:  # Only channels have scored pixels of their own, in the last field.
            sums = SampleCounts.split(row, len(labels))[: 4 if channels else 3]
        self._channels = channels
        self._mean_classes = means.mean_classes(labels, mean_over)
        policy = labels.absent if absent is None else check_absent(absent)
        chosen = means.selection(self._mean_classes, sums[0])
        self._measured = measured
        totals = measured and {name: each[: len(labels)] for name, each in measured.totals.items()}
        like = row if missed is None else missed
        measures = measured.measures if measured else ()
        super().__init__(labels.names, sums, policy, chosen, like, totals or None, measures)
        if not (self._counts.scored[0] > 0 or (channels and total(self._counts.scored) > 0)):
            raise ValueError(NOTHING_SCORED)

    @classmethod
    def from_matrix(
        cls,
        matrix: Array | ArrayLike,
        *,
        classes: int | Iterable[str] | Labels | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
    ) -> Scores:
        """The scores of a confusion matrix from elsewhere.

        Parameters
        ----------
        matrix : array or nested list
            Counts of shape (classes, classes), whose rows are the truth.
        classes : int, list of str or Labels, optional
            The classes. By default they are named by their indices.
        absent, mean_over : optional
            As in `ConfusionMatrix.scores`.

        Returns
        -------
        Scores

        Raises
        ------
        ValueError
            If the matrix is not square, has another size than `classes`, is all zeros, or holds a negative,
            infinite or NaN entry.
        TypeError
            If it holds neither integers nor floats.

        Examples
        --------
        >>> Scores.from_matrix([[3, 1], [1, 3]]).kappa
        0.5
        """
        counts = _checked_matrix(matrix)
        labels = as_labels(counts.shape[0] if classes is None else classes)
        if len(labels) != counts.shape[0]:
            raise ValueError(
                f"there are {len(labels)} classes, but the matrix has shape {tuple(counts.shape)}"
            )
        xp = namespace(counts)
        if labels.ignored_classes:
            kept = means.selection(set(range(len(labels))) - labels.ignored_classes, counts)
            counts = xp.where(xp.expand_dims(kept, axis=1), counts, xp.zeros_like(counts))
        return cls(labels, counts, xp.zeros_like(counts[0, :]), absent, mean_over)

    @cached_property
    def matrix(self) -> Array:
        """The counts, of shape (classes, classes). Rows are the truth."""
        return self._export(copy_of(self._table()[0]))

    @cached_property
    def missed(self) -> Array:
        """Per true class, the pixels that were predicted as no class."""
        return self._export(copy_of(self._table()[1]))

    @cached_property
    def groups(self) -> ClassScores:
        """The scores of the labels' groups. A pixel is right if its two classes both lie in the group.

        Raises `ValueError` if the labels have no groups.
        """
        groups, chosen = self.labels.groups, means.mean_groups(self.labels)
        truth, pred = (group_totals(each, groups) for each in self._sums[1:])
        hits = group_hits(self._matrix, groups) if self._row is None else self._row[-len(groups) :]
        sums = hits, truth, pred, self._counts.scored
        pooled = self._measured.totals if self._measured else {}
        totals = {name: each[len(self.labels) :] for name, each in pooled.items()}
        in_means = means.selection(chosen, truth)
        return ClassScores(tuple(groups), sums, self.absent, in_means, self._like, totals, self._measures)

    def normalized(self, by: Literal["row", "column", "total"] = "row") -> Array:
        """The matrix as shares. Missed pixels count in a row's total, so the diagonal by row is the recall.

        Parameters
        ----------
        by : {"row", "column", "total"}
            Shares of each true class, of each predicted class, or of all scored pixels.

        Returns
        -------
        Array
            Of shape (classes, classes), with NaN in an empty row or column.

        Raises
        ------
        ValueError
            If `by` is none of the three.

        Examples
        --------
        >>> Scores.from_matrix([[3, 1], [0, 4]]).normalized("row").tolist()
        [[0.75, 0.25], [0.0, 1.0]]
        """
        return self._export(normalized(*self._table(), by)[:, :-1])

    def plot(
        self,
        what: str = "matrix",
        *,
        normalize: Literal["row", "column", "total"] | None = "row",
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the matrix as a heat map, or a per-class score as bars.

        Parameters
        ----------
        what : str
            "matrix", or the name of a per-class score such as "iou".
        normalize : {"row", "column", "total", None}
            For the matrix: as in `normalized`, or None for counts.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is sized to the classes.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        ValueError
            If `what` or `normalize` is unknown.
        ModuleNotFoundError
            If matplotlib is not installed.

        Examples
        --------
        >>> Scores.from_matrix([[3, 1], [0, 4]]).plot("iou").axes[0].get_xlabel()
        'IoU'
        """
        from segscore.report import plots

        if what in (per_class := PerClassAttributes.__annotations__):
            score = PER_CLASS[what]
            self._require(class_mean(score))
            note = f"over {self._classes_behind(score)} classes; absent: {self.absent}"
            note = "; ".join([note, *stated(settings_of([what], self._measured))])
            mean = float(means.mean(self._in_mean(score)))
            return plots.bars(
                self.names, on_host(score.formula(self._counts)), score.title, None, mean, note, ax
            )
        if what != "matrix":
            raise ValueError(f"plot one of {abridge(['matrix', *per_class], 20)}, not {what!r}")
        matrix, missed = map(on_host, self._table())
        cells = normalized(matrix, missed, normalize) if normalize else np.column_stack([matrix, missed])
        return plots.heat_map(self.names, cells if missed.any() else cells[:, :-1], normalize or None, ax)

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data for JSON.

        Returns
        -------
        dict
            Each score under its name, with None for what is undefined; the counts; and the conventions.

        Examples
        --------
        >>> Scores.from_matrix([[4, 0], [0, 0]]).to_dict()["iou"]
        [1.0, None]
        """
        return {**summary(self), "matrix": plain(self._matrix) if self._row is None else None}

    def __getstate__(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "matrix": self._matrix,
            "missed": self._like,
            "absent": self.absent,
            "mean_over": sorted(self._mean_classes),
            "coverage": self._coverage and tuple(self._coverage),
            "measured": self._measured and tuple(self._measured),
            "row": self._row,
            "channels": self._channels,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        records = {"coverage": Coverage, "measured": Measured}
        super().__setstate__(
            state | {name: kind(*state[name]) for name, kind in records.items() if state[name]}
        )

    def _table(self) -> tuple[AnyArray, AnyArray]:
        """The matrix and the missed pixels."""
        if self._channels:
            raise ValueError(
                "channels may overlap, and have no confusion matrix; `MultiLabel.matrix` has one for each"
            )
        if self._row is not None:
            raise ValueError(
                "the scores of a subset have no confusion matrix, since samples keep only their counts per "
                "class; count that subset alone"
            )
        return self._matrix, self._missed

    def _require(self, score: Score) -> None:
        require_one_class_per_pixel(score, bool(self._channels))
        if score.measure:
            classes = self._mean_classes if score.kind == "class mean" else ()
            require_measured(score, self.labels, self._measured, classes)

    def _shown(self) -> Shown:
        measured = measured_scores(self._measured, self._mean_classes, headlines=True)
        return shown(measured=measured, of_channels=bool(self._channels))

    def __str__(self) -> str:
        from segscore.report.terminal import scores_text

        data = summary(self)
        return scores_text(data, self._shown()) + (f"\nNote: {data['hint']}" if data["hint"] else "")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from segscore.report.html.markup import notebook_html

        return notebook_html(summary(self), self._shown())


def scores_of(state: State, absent: Absent | None, mean_over: ClassRefs | None) -> Scores:
    """The scores of everything that a state has counted so far."""
    table = state.table
    table.wait()
    with LOCK:
        labels, known = state.labels, state.provenance
        if channels := state.form.ignored:
            row = SampleCounts.of_channels(table.counts()).joined()
        else:
            matrix, missed = table.read()
    require_decided(known.undecided - {"sample_absent"}, absent, mean_over, len(labels))
    if channels:
        return Scores(
            labels, None, table.export(row), absent, mean_over, known.coverage, known.measured, row, channels
        )
    return Scores(labels, matrix, table.export(missed), absent, mean_over, known.coverage, known.measured)


def scores_of_subset(samples: Samples, absent: Absent | None, mean_over: ClassRefs | None) -> Scores:
    """The pooled scores of some samples on the host."""
    row = sum(block[COUNTS].sum(axis=0) for block in samples.blocks)
    return Scores(
        samples.labels, None, None, absent, mean_over, None, samples.measured, row, samples.channels
    )


def summary(scores: Scores, spelling: Spelling = PYTHON) -> dict[str, Any]:
    """`to_dict` without the matrix, as reports take it. `spelling` is that of the hint."""
    labels, coverage = scores.labels, scores._coverage
    has_matrix = scores._row is None
    hint = misreading(labels, scores._matrix, scores._counts, coverage) if has_matrix else None
    result = {
        "classes": list(labels.names),
        "absent": scores.absent,
        "encodings": encodings(labels),
        "ignore": ignored_values(labels, scores._channels),
        "mean_over": [labels.names[index] for index in sorted(scores._mean_classes)],
        **scores._plain(),
        "missed": plain(scores._missed) if has_matrix else None,
        "coverage": coverage and coverage.to_dict(),
        "hint": hint and spelling.message(hint),
    }
    if pooled := [name for name in measured_scores(scores._measured) if PER_CLASS[name].is_pooled]:
        result["measures"] = settings_of(pooled, scores._measured)
    if labels.groups:
        result["groups"] = {"names": list(labels.groups), **scores.groups._plain()}
    return result


def encodings(labels: Labels) -> dict[str, Any]:
    """How the two sides were read, as outputs state it."""
    return {"preset": labels.preset, "truth": labels.truth_ids, "pred": labels.pred_ids}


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
