"""The scores and the curves of soft predictions, over all thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from segscore.backends.score_bins import upper_edges
from segscore.labels.scheme import ClassRefs, Labels
from segscore.report.text import amount, number
from segscore.scoring import means
from segscore.scoring.binned_formulas import Ranking, auroc_error
from segscore.scoring.catalogue import OF_BINS, PER_CURVE
from segscore.storage.state import NOTHING_SCORED
from segscore.support.arrays import plain
from segscore.support.errors import Code, InputError, Remedy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SCORES = OF_BINS["Curves"]
# Scores are refused if AUROC could be wrong by more than this.
MOST_ERROR = 0.01
# A float for one class, and otherwise of shape (classes,).
ByClass = float | NDArray[np.float64]
Curve = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]


class CurveScores:
    """The scores of `Curves`, which need no threshold. `print` shows a table.

    With one class each score is a float, and otherwise a NumPy array of shape (classes,). A score is NaN for
    a class that has no positive pixel; `auroc` and `fpr95` also need a negative one.

    Attributes
    ----------
    names : tuple of str
        The classes, in the order of the arrays.

    Examples
    --------
    >>> from segscore import Curves
    >>> curves = Curves()
    >>> curves.update(truth=[0, 0, 1, 0, 1, 1], logits=[0.1, 0.4, 0.4, 0.6, 0.7, 0.9])
    >>> scores = curves.scores()
    >>> round(scores.auroc, 3), scores.best_dice
    (0.833, 0.8)
    """

    auroc: ByClass
    average_precision: ByClass
    fpr95: ByClass
    best_dice: ByClass
    best_threshold: ByClass
    mean_auroc: float
    mean_average_precision: float
    mean_fpr95: float
    mean_best_dice: float

    def __init__(
        self,
        labels: Labels,
        filled: Sequence[tuple[Any, Any]],
        mean_over: ClassRefs | None,
        in_a_loop: bool = True,
    ) -> None:
        self.names, self._labels = labels.names, labels
        self._rankings = [Ranking(*each) for each in filled]
        self._in_means = sorted(means.mean_classes(labels, mean_over))
        if not any(len(each.bins) for each in self._rankings):
            raise ValueError(NOTHING_SCORED)
        self._errors = np.array([auroc_error(each) for each in self._rankings])
        if (self._errors > MOST_ERROR).any():
            worst = int(np.nanargmax(self._errors))
            raise _too_crowded(self.names[worst], self._rankings[worst], self._errors[worst], in_a_loop)

    @property
    def auroc_error(self) -> ByClass:
        """The most by which `auroc` can differ from the exact one. It is 0 where no bin holds two values."""
        return self._shaped(self._errors)

    @property
    def support(self) -> int | NDArray[np.int64]:
        """The positive pixels."""
        pixels = [int(each.positives) for each in self._rankings]
        return np.array(pixels) if len(pixels) > 1 else pixels[0]

    def roc(self, name: str | int | None = None) -> Curve:
        """The ROC curve of a class, with a point for each filled bin, from the highest scores down.

        Parameters
        ----------
        name : str or int, optional
            The class, if there are several.

        Returns
        -------
        (fpr, recall, thresholds)
            NumPy arrays. Each point is that of `scores > threshold`, and the first is (0, 0).

        Raises
        ------
        ValueError
            If the class is unknown, or one of several is not named.

        Examples
        --------
        >>> from segscore import Curves
        >>> curves = Curves()
        >>> curves.update(truth=[0, 1, 0, 1], logits=[1, 2, 3, 4])
        >>> [each.tolist() for each in curves.scores().roc()]
        [[0.0, 0.0, 0.5, 0.5, 1.0], [0.0, 0.5, 0.5, 1.0, 1.0], [4.0, 3.0, 2.0, 1.0, -1.0]]
        """
        own = self._ranking(name)
        false, hits = np.append(0, own.fp), np.append(0, own.tp)
        thresholds = own.thresholds(np.arange(-1, len(own.bins))) if len(own.bins) else np.full(1, np.nan)
        return false / (own.negatives or np.nan), hits / (own.positives or np.nan), thresholds

    def precision_recall(self, name: str | int | None = None) -> Curve:
        """The precision-recall curve of a class, with a point for each filled bin, from the highest down.

        Parameters
        ----------
        name : str or int, optional
            The class, if there are several.

        Returns
        -------
        (precision, recall, thresholds)
            NumPy arrays. Each point is that of `scores > threshold`.

        Raises
        ------
        ValueError
            If the class is unknown, or one of several is not named.

        Examples
        --------
        >>> from segscore import Curves
        >>> curves = Curves()
        >>> curves.update(truth=[0, 1, 0, 1], logits=[1, 2, 3, 4])
        >>> curves.scores().precision_recall()[0].round(2).tolist()
        [1.0, 0.5, 0.67, 0.5]
        """
        own, (_, recall, thresholds) = self._ranking(name), self.roc(name)
        return own.tp / (own.tp + own.fp), recall[1:], thresholds[1:]

    def plot(self, what: Literal["roc", "precision-recall"] = "roc", *, ax: Axes | None = None) -> Figure:
        """Draw a curve for each class in the means.

        Parameters
        ----------
        what : {"roc", "precision-recall"}
            Which curve.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        ValueError
            If `what` is neither.
        ModuleNotFoundError
            If matplotlib is not installed.

        Examples
        --------
        >>> from segscore import Curves
        >>> curves = Curves()
        >>> curves.update(truth=[0, 1, 0, 1], logits=[1, 2, 3, 4])
        >>> curves.scores().plot("precision-recall").axes[0].get_ylabel()
        'precision'
        """
        from segscore.report import plots

        return plots.curves(*self._lines(what), ax)

    def to_dict(self) -> dict[str, Any]:
        """All scores as plain data for JSON.

        Returns
        -------
        dict
            Each score under its name, with None for what is undefined; `auroc_error`, `support` and
            `classes`.

        Examples
        --------
        >>> from segscore import Curves
        >>> curves = Curves()
        >>> curves.update(truth=[0, 1, 0, 1], logits=[1, 2, 3, 4])
        >>> curves.scores().to_dict()["auroc"]
        0.75
        """
        scores = {name: plain(getattr(self, name)) for name in (*_SCORES, "auroc_error", "support")}
        return {"classes": list(self.names), "mean_over": [self.names[k] for k in self._in_means], **scores}

    def __str__(self) -> str:
        from segscore.report.terminal import columns

        return f"Pooled over all pixels, at all thresholds\n{columns(self._rows())}\n\n{self._error_bound()}"

    __repr__ = __str__

    def __getstate__(self) -> dict[str, Any]:
        filled = [(each.bins, each.rows) for each in self._rankings]
        return {"labels": self._labels, "filled": filled, "mean_over": self._in_means}

    def __setstate__(self, state: dict[str, Any]) -> None:
        CurveScores.__init__(self, **state)

    def _error_bound(self) -> str:
        return f"AUROC is within {np.nanmax(np.append(self._errors, 0)):.1g} of that of the exact scores"

    def _rows(self) -> list[Sequence[str]]:
        """The table that outputs show. A threshold has all its digits, so that it can be passed back."""
        rows: list[Sequence[str]] = [["class", *(score.title for score in PER_CURVE), "support"]]
        for k, name in enumerate(self.names):
            *values, threshold = (plain(self._by_class[score.name][k]) for score in PER_CURVE)
            cells = [*map(number, values), "-" if threshold is None else repr(threshold).removesuffix(".0")]
            support = amount(int(self._rankings[k].positives))
            rows.append([name + " *" * (k not in self._in_means), *cells, support])
        if len(self.names) > 1:
            title = "mean" + ", but for *" * (len(self._in_means) < len(self.names))
            class_means = (name for name, score in _SCORES.items() if score.kind == "class mean")
            rows.append([title, *(number(plain(getattr(self, name))) for name in class_means), "", ""])
        return rows

    def _lines(self, what: str) -> tuple[dict[str, tuple[Any, Any]], tuple[str, str]]:
        """The x and y of each class that has the curve, by its legend; and the titles of the axes."""
        if what not in ("roc", "precision-recall"):
            raise ValueError(f"plot 'roc' or 'precision-recall', not {what!r}")
        score, lines = _SCORES["auroc" if what == "roc" else "average_precision"], {}
        for k in self._in_means:
            if not np.isnan(value := self._by_class[score.name][k]):
                points = self.roc(k)[:2] if what == "roc" else self.precision_recall(k)[1::-1]
                lines[f"{self.names[k]}: {score.title} {value:.3f}"] = points
        return lines, ("false-positive rate", "recall") if what == "roc" else ("recall", "precision")

    @cached_property
    def _by_class(self) -> dict[str, NDArray[np.float64]]:
        return {score.name: np.array([score.formula(each) for each in self._rankings]) for score in PER_CURVE}

    def _shaped(self, by_class: Any) -> ByClass:
        return np.array(by_class) if len(self.names) > 1 else float(by_class[0])

    def _ranking(self, name: str | int | None) -> Ranking:
        if name is None and len(self.names) > 1:
            raise ValueError(f"there is a curve for each of the {len(self.names)} classes; name one")
        return self._rankings[0 if name is None else self._labels.index(name)]


def _attribute(name: str) -> property:
    score = _SCORES[name]

    def get(scores: CurveScores) -> ByClass:
        values = scores._by_class[name.removeprefix("mean_")]
        if score.kind == "per class":
            return scores._shaped(values)
        return float(means.mean(values[scores._in_means]))

    over = "" if score.kind == "per class" else "the mean over the classes that have it of "
    return property(get, doc=f"{score.title}: {over}{score.definition}.")


for _name in _SCORES:
    setattr(CurveScores, _name, _attribute(_name))


def _too_crowded(name: str, ranking: Ranking, error: float, in_a_loop: bool) -> InputError:
    """Bins are finest around 0, so scores that are moved there come apart."""
    crowded = np.argmax(ranking.p * ranking.n * ranking.is_mixed)
    centre = float(upper_edges(ranking.bins[::-1][crowded]))
    cause = (
        f"the scores of {name!r} are too crowded near {centre:.6g} to be ranked: "
        f"AUROC could be wrong by {error:.2g}, which is above the limit of {MOST_ERROR}"
    )
    if abs(centre) < 1e-30 or abs(centre) > 1e38:
        return InputError(cause, [Remedy("count again with their logarithms")])
    if not in_a_loop:
        return InputError(cause, [Remedy(f"to spread them, subtract {centre!r} from all, and count again")])
    return InputError(cause, [Remedy("to spread them, count again", {"logits": Code(f"{{}} - {centre!r}")})])
