"""The scores of each sample, and the ways to average them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from array_api_compat import device
from numpy.typing import NDArray

from segscore.labels.scheme import Absent, ClassRefs, check_absent
from segscore.report.text import stated
from segscore.scoring import means
from segscore.scoring.availability import measured_scores, require_measured, settings_of, unit_of
from segscore.scoring.catalogue import (
    OF_MATRIX,
    PER_CLASS,
    MeasureAttributes,
    PerClassAttributes,
    Score,
)
from segscore.scoring.counts import Counts, ratio, total
from segscore.scoring.names import add_scores, shown
from segscore.scoring.object_formulas import object_counts
from segscore.storage.columns import COUNTS
from segscore.storage.measured import Measured
from segscore.storage.sample_ids import shown_ids
from segscore.storage.sample_log import Samples
from segscore.support.arrays import AnyArray, Array, namespace, on_host, plain
from segscore.support.errors import abridge
from segscore.support.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

First: TypeAlias = Literal["classes", "samples"] | None


@add_scores(PerClassAttributes, MeasureAttributes, each="sample and class")
class SampleScores(PerClassAttributes, MeasureAttributes):
    """The scores of each sample. `ConfusionMatrix.sample_scores` gives one.

    For each sample and class, TP is the class's pixels in both inputs, FP those only in the prediction, FN
    those only in the truth, and TN the other scored pixels. Each score is an array of shape (samples,
    classes), in the library and on the device of the counts. `absent` and `mean_over` change the means only.

    Attributes
    ----------
    ids : list
        The samples in the order counted. A nameless one is None.
    names : tuple of str
        The classes, or the groups.
    absent : str
        How a class that is in neither input of a sample enters the means.

    Examples
    --------
    >>> from segscore import ConfusionMatrix
    >>> cm = ConfusionMatrix(2)
    >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
    >>> cm.sample_scores().iou.tolist()
    [[1.0, nan], [0.0, 0.5]]
    """

    def __init__(
        self, samples: Samples, absent: Absent, mean_over: ClassRefs | None, of_groups: bool = False
    ) -> None:
        labels = samples.labels
        self.ids, self.absent = list(samples.ids), check_absent(absent)
        self.names = tuple(labels.groups) if of_groups else labels.names
        self._samples, self._of_groups = samples, of_groups
        self._members = means.mean_groups(labels) if of_groups else means.mean_classes(labels, mean_over)
        self._chosen = means.selection(self._members, samples.blocks[0][COUNTS][0, : len(self.names)])
        self._classes = () if of_groups else self._members  # Those that a measure must have covered.
        self._values: dict[str, Any] = {}

    @property
    def paths(self) -> list[str | None]:
        """For each sample that came from files, the path of its truth below the truth's folder."""
        return [self._samples.paths.get(each) for each in self.ids]

    @cached_property
    def support(self) -> Array:
        """The pixels of each sample and class in the truth: TP + FN."""
        return self._stacked(lambda counts: counts.truth)

    @cached_property
    def empty_cases(self) -> dict[str, list[int]]:
        """For each class, in how many samples it is missing: "pred_empty", "truth_empty" and "both_empty".

        The first two are the samples whose distances are infinite, or have the penalty.
        """
        true, predicted = (
            on_host(self._stacked(operator.attrgetter(side))) > 0 for side in ("truth", "pred")
        )
        cases = {
            "pred_empty": true & ~predicted,
            "truth_empty": predicted & ~true,
            "both_empty": ~(true | predicted),
        }
        return {name: each.sum(axis=0).tolist() for name, each in cases.items()}

    @property
    def objects(self) -> dict[str, Any]:
        """The counts of `Scores.objects`, with an axis of the samples before that of the classes."""
        require_measured(PER_CLASS["pq"], self._samples.labels, self._samples.measured)

        def column(name: str) -> Array:
            return self._stacked(lambda counts: counts.columns[name])

        return object_counts({name: column(name) for name in self._samples.blocks[0] if name != COUNTS})

    @cached_property
    def groups(self) -> SampleScores:
        """The same scores for the labels' groups. Raises `ValueError` if the labels have none."""
        return SampleScores(self._samples, self.absent, None, of_groups=True)

    def unit(self, score: str) -> str | None:
        """The unit of a score.

        Parameters
        ----------
        score : str
            The name of a per-class score, such as "dice" or "truth_volume".

        Returns
        -------
        str or None
            Such as "mm^3" or "pixels". None for a fraction.

        Raises
        ------
        ValueError
            If the score is unknown, or needs a measure that the counts lack.

        Examples
        --------
        >>> import segscore
        >>> cm = segscore.ConfusionMatrix(2, measures=[segscore.measures.Volume()])
        >>> cm.update(truth=[[0, 1]], pred=[[0, 1]])
        >>> cm.sample_scores().unit("truth_volume")
        'pixels'
        """
        require_measured(_per_class(score), self._samples.labels, self._samples.measured)
        return unit_of(PER_CLASS[score], self._samples.measured)

    def per_sample(self, score: str = "iou") -> Array:
        """Each sample's mean over its classes.

        Parameters
        ----------
        score : str
            The name of a per-class score, such as "dice" or "truth_volume".

        Returns
        -------
        Array
            Of shape (samples,), in the order of `ids`.

        Raises
        ------
        ValueError
            If the score is unknown, or needs a measure that did not cover the classes in the means.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> cm.sample_scores().per_sample("iou").tolist()
        [1.0, 0.25]
        """
        entering = self._entering(score)
        return self._stacked(lambda counts: means.mean(entering(counts)))

    def per_class(self, score: str = "iou") -> Array:
        """Each class's mean over the samples.

        Parameters
        ----------
        score : str
            The name of a per-class score, such as "dice" or "truth_volume".

        Returns
        -------
        Array
            Of shape (classes,), with NaN for a class that `mean_over` leaves out.

        Raises
        ------
        ValueError
            If the score is unknown, or needs a measure that did not cover the classes in the means.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> cm.sample_scores().per_class("iou").tolist()
        [0.5, 0.5]
        """
        averages: Array = ratio(*self._class_sums(score))
        return averages

    def statistics(self, score: str = "dice") -> dict[str, NDArray[Any]]:
        """How a score is spread over each class's *cases*: the samples in which it enters the means.

        Parameters
        ----------
        score : str
            The name of a per-class score, such as "dice" or "hd95".

        Returns
        -------
        dict
            NumPy arrays of shape (classes,): "cases", "mean", "sd" (with n - 1), "min", "q1", "median", "q3",
            "max", and the number of cases that are "infinite".

        Raises
        ------
        ValueError
            If the score is unknown, or needs a measure that did not cover the classes in the means.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> found = cm.sample_scores().statistics("iou")
        >>> found["cases"].tolist(), found["median"].tolist()
        ([2, 1], [0.5, 0.5])
        """
        return means.statistics(on_host(self._stacked(self._entering(score))))

    def mean(self, score: str, *, first: First) -> float:
        """The mean of a score over all samples and classes.

        Parameters
        ----------
        score : str
            The name of a per-class score, such as "dice" or "truth_volume".
        first : {"classes", "samples", None}
            What to average over first; None takes all pairs of sample and class at once. The three differ,
            and papers use each of them, so there is no default.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If the score is unknown, or needs a measure that did not cover the classes in the means.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> cm.sample_scores().mean("iou", first="classes"), cm.sample_scores().mean("iou", first="samples")
        (0.625, 0.5)
        """
        if _checked_order(first) is None:
            return float(ratio(*map(total, self._class_sums(score))))
        return float(means.mean(self.per_sample(score) if first == "classes" else self.per_class(score)))

    def worst_mean(self, score: str, *, first: First, percent: float) -> float:
        """`mean` over the worst samples only.

        With `absent="skip-empty-truth"` these are the worst-case means of Wang et al. (2023).

        Parameters
        ----------
        score : str
            The name of a per-class score, such as "dice" or "truth_volume". One that is best near zero goes
            by its absolute value.
        first : {"classes", "samples", None}
            Whether to keep the worst samples overall, the worst within each class, or the worst pairs.
        percent : float
            The share to keep, above 0 and at most 100. At least one is kept.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            As `mean`; and if `percent` is out of range, or no value of the score is worse than another.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> cm.sample_scores().worst_mean("iou", first="classes", percent=50)
        0.25
        """
        if not 0 < percent <= 100:
            raise ValueError(f"percent must be above 0 and at most 100, not {percent!r}")
        sign, merit = self._merit(score)
        if _checked_order(first) == "classes":
            per_sample = self._stacked(lambda counts: means.mean(merit(counts)))
            return sign * float(means.mean_of_lowest(per_sample, percent))
        values = self._stacked(merit)
        xp = namespace(values)
        if first is None:
            return sign * float(means.mean_of_lowest(xp.reshape(values, (-1,)), percent))
        each = [means.mean_of_lowest(values[:, k], percent) for k in range(len(self.names))]
        return sign * float(means.mean(xp.stack(each)))

    def worst(self, count: int = 5, *, score: str = "iou") -> list[tuple[str | int, float]]:
        """The samples whose class mean is worst.

        Parameters
        ----------
        count : int
            How many to give at most.
        score : str
            The name of a per-class score, such as "dice" or "truth_volume". One that is best near zero goes
            by its absolute value.

        Returns
        -------
        list of (id, float)
            Worst first, without those whose mean is undefined. A nameless sample goes by its place, as "#0".

        Raises
        ------
        ValueError
            As `mean`; and if `count` is negative, or no value of the score is worse than another.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> cm.sample_scores().worst(1)
        [('hard', 0.25)]
        """
        if operator.index(count) < 0:
            raise ValueError(f"count must not be negative, but is {count}")
        sign, merit = self._merit(score)
        pairs = zip(shown_ids(self.ids), plain(self._stacked(lambda c: means.mean(merit(c)))), strict=True)
        ranked = sorted((pair for pair in pairs if pair[1] is not None), key=operator.itemgetter(1))
        return [(sample, sign * value + 0.0) for sample, value in ranked[:count]]

    def plot(self, score: str = "iou", *, ax: Axes | None = None) -> Figure:
        """Draw `per_class` as bars.

        Parameters
        ----------
        score : str
            The name of a per-class score, such as "dice" or "truth_volume".
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is sized to the classes.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        ValueError
            If the score is unknown, or needs a measure that did not cover the classes in the means.
        ModuleNotFoundError
            If matplotlib is not installed.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> cm.sample_scores().plot("dice").axes[0].get_xlabel()
        'per-sample Dice'
        """
        from segscore.report import plots

        values, title = on_host(self.per_class(score)), f"per-sample {PER_CLASS[score].title}"
        note = f"over samples, then classes; absent: {self.absent}"
        note = "; ".join([note, *stated(settings_of([score], self._samples.measured))])
        names = self.names
        if PER_CLASS[score].counts_empty:
            empty = map(operator.add, self.empty_cases["pred_empty"], self.empty_cases["truth_empty"])
            names = tuple(
                f"{name} ({cases} empty)" if cases else name for name, cases in zip(names, empty, strict=True)
            )
        return plots.bars(names, values, title, self.unit(score), float(means.mean(values)), note, ax)

    def to_frame(self) -> DataFrame:
        """All scores as a pandas frame, with one row for each sample and class.

        Returns
        -------
        pandas.DataFrame
            Indexed by `sample` and `class`, with a column for each score, and `support`.

        Raises
        ------
        ModuleNotFoundError
            If pandas is not installed.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(["road", "car"])
        >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
        >>> cm.sample_scores().to_frame().loc[("hard", "car"), "iou"].item()
        0.5
        """
        pandas = require("pandas", "to_frame()")
        names = [name for name in PER_CLASS if name in OF_MATRIX] + measured_scores(self._samples.measured)
        columns = {name: on_host(self._score(PER_CLASS[name])).ravel() for name in names}
        index = pandas.MultiIndex.from_product([shown_ids(self.ids), self.names], names=["sample", "class"])
        return pandas.DataFrame({**columns, "support": on_host(self.support).ravel()}, index)

    def __getstate__(self) -> dict[str, Any]:
        samples = self._samples
        return {
            "samples": {**samples._asdict(), "measured": samples.measured and tuple(samples.measured)},
            "absent": self.absent,
            "mean_over": None if self._of_groups else sorted(self._members),
            "of_groups": self._of_groups,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        measured = state["samples"]["measured"]
        samples = Samples(**{**state["samples"], "measured": measured and Measured(*measured)})
        SampleScores.__init__(self, **{**state, "samples": samples})

    def __str__(self) -> str:
        from segscore.report.terminal import samples_text
        from segscore.scoring.outputs.per_case import sample_summary

        usual = shown(measured=measured_scores(self._samples.measured, self._classes), per_case=True)
        return samples_text(sample_summary(self, usual), usual)

    __repr__ = __str__

    def _score(self, score: Score) -> Array:
        require_measured(score, self._samples.labels, self._samples.measured)
        return self._stacked(score.formula)

    def _entering(self, name: str) -> Callable[[Counts], AnyArray]:
        """The formula of a score as it enters a mean."""
        score = _per_class(name)
        require_measured(score, self._samples.labels, self._samples.measured, self._classes)
        return lambda counts: means.under_policy(score, counts, self.absent, self._chosen)

    def _merit(self, name: str) -> tuple[int, Callable[[Counts], AnyArray]]:
        """The sign that turns a merit back into a score, and the `Score.merit` of `_entering`."""
        entering, score = self._entering(name), PER_CLASS[name]
        if score.better == "neither":
            raise ValueError(f"no value of {name} is worse than another, so it cannot rank the samples")
        return 1 if score.better == "higher" else -1, lambda counts: score.merit(entering(counts))

    def _counts(self) -> Iterator[Counts]:
        samples = self._samples
        return (Counts.of_samples(block, samples.labels, self._of_groups) for block in samples.blocks)

    def _class_sums(self, score: str) -> tuple[AnyArray, AnyArray]:
        sums = [means.sum_defined(values, axis=0) for values in map(self._entering(score), self._counts())]
        return sum(added for added, _ in sums), sum(number for _, number in sums)

    def _stacked(self, function: Callable[[Counts], AnyArray]) -> Array:
        """Block by block into one array, so that no temporary is the size of all samples."""
        result: AnyArray = None
        start = 0
        for values in map(function, self._counts()):
            if result is None:
                shape = (len(self.ids), *values.shape[1:])
                result = namespace(values).empty(shape, dtype=values.dtype, device=device(values))
            result[start : start + values.shape[0], ...] = values
            start += values.shape[0]
        stacked: Array = result
        return stacked


def _per_class(name: str) -> Score:
    if name not in PER_CLASS:
        raise ValueError(f"the score must be one of {abridge(PER_CLASS, len(PER_CLASS))}, not {name!r}")
    return PER_CLASS[name]


def _checked_order(first: First) -> First:
    if first not in ("classes", "samples", None):
        raise ValueError(f"first must be 'classes', 'samples' or None (all pairs), not {first!r}")
    return first
