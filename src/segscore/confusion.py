"""`ConfusionMatrix`, the accumulator, and the two other ways to its scores: `score` and `load`."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import Instances
from segscore.backends.inputs.options import PLAIN, UpdateOptions
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels
from segscore.measures import MEASURES, InstanceIoU
from segscore.scoring.hints import ignored_foreground
from segscore.scoring.resampling.intervals import Clusters, Method, Resampler, intervals
from segscore.scoring.resampling.summed_score import SummedScore
from segscore.scoring.results.sample_scores import SampleScores
from segscore.scoring.results.scores import Scores, scores_of, scores_of_subset
from segscore.scoring.subsets import By, subsets_of
from segscore.storage.accumulator import Accumulator, holding
from segscore.storage.columns import Measure, checked_measures
from segscore.storage.provenance import require_decided
from segscore.storage.sample_ids import nameless_ids, sample_ids
from segscore.storage.state import State
from segscore.storage.update import update
from segscore.support.arrays import Array, ArrayInput
from segscore.support.atomic_write import StrPath, replacing
from segscore.support.errors import PYTHON
from segscore.support.threads import LOCK


class ConfusionMatrix(Accumulator):
    """Counts pixels by true and predicted class, batch after batch. `a + b` merges two runs.

    Parameters
    ----------
    classes : int, list of str or Labels
        The number of classes, their names in order, or a label scheme.
    ignore : int or list of int, optional
        Pixels whose truth has one of these values are dropped. They add to those of a `Labels`.
    measures : list, optional
        Objects of `segscore.measures`, such as `Volume()`, which give more scores per sample. They cover
        the classes in the labels' `mean_over`, and the groups.

    Raises
    ------
    ValueError, TypeError
        If the arguments make no label scheme, or a measure is none.

    Examples
    --------
    >>> cm = ConfusionMatrix(["road", "car"], ignore=255)
    >>> cm.update(truth=[0, 0, 1, 255], pred=[0, 1, 1, 0])
    >>> cm.matrix
    array([[1, 1],
           [0, 1]])
    >>> cm.scores().miou
    0.5
    """

    _MEASURES = MEASURES

    def __init__(
        self,
        classes: int | Iterable[str] | Labels,
        *,
        ignore: int | Iterable[int] | None = (),
        measures: Measure | Iterable[Measure] = (),
    ) -> None:
        labels = as_labels(classes, ignore)
        self._state = State(labels, checked_measures(measures, labels) if measures else ())

    @property
    def matrix(self) -> Array:
        """A copy of the counts, of shape (classes, classes). Rows are the truth."""
        matrix: Array = self._state.table.export(self._state.table.read()[0])
        return matrix

    @property
    def missed(self) -> Array:
        """Per true class, the pixels that were predicted as no class."""
        missed: Array = self._state.table.export(self._state.table.read()[1])
        return missed

    def update(
        self,
        *,
        truth: ArrayInput,
        pred: ArrayInput | None = None,
        logits: ArrayInput | None = None,
        axis: int = 1,
        threshold: float | None = None,
        resize: str | None = None,
        align_corners: bool = False,
        input_size: Sequence[int] | None = None,
        one_hot_truth: bool = False,
        weights: ArrayInput | None = None,
        ids: Iterable[str | int] | None = None,
        spacing: Sequence[float] | ArrayInput | None = None,
        truth_instances: ArrayInput | None = None,
        pred_instances: ArrayInput | None = None,
    ) -> None:
        """Count one batch, whole or not at all, on the device where it lies.

        For samples of different sizes, any array may be a list or a tuple of arrays, one per sample. The list
        stands for axis 0, so the default `axis` fits items of shape (classes, height, width).

        Parameters
        ----------
        truth : array
            Labels of any shape, or with `one_hot_truth`, an entry per class along `axis`.
        pred : array, optional
            Predicted labels, of the truth's shape. Either side may have one more axis of length 1.
        logits : array, optional
            In place of `pred`: a score per class along `axis`, or with `threshold`, one score per pixel.
        axis : int
            The class axis of `logits`, and of one-hot truth.
        threshold : float, optional
            For two classes: a pixel is class 1 where its score exceeds this.
        resize : {"bilinear", "trilinear", "nearest", "nearest-exact"}, optional
            Scales the prediction's last two pixel axes to the truth's, or for a batch of volumes, its last
            three. "bilinear" is for the `logits` of images, and "trilinear" for those of volumes.
        align_corners : bool
            As in torch, for "bilinear" and "trilinear".
        input_size : tuple of int, optional
            For a padded input: resize to this (height, width) or (depth, height, width), then crop to the
            truth from the first corner.
        one_hot_truth : bool
            Whether the truth has a class axis.
        weights : float or array, optional
            Each pixel's weight, with as many axes as the truth. Bools are a mask.
        ids : list of str or int, optional
            One name per entry of axis 0, to keep counts per sample. With measures, axis 0 is the samples
            even without them.
        spacing : list of float, optional
            For measures: the size of a pixel in millimetres along each axis of a sample; or one such list
            per sample. Without it, the unit is pixels.
        truth_instances, pred_instances : array, optional
            For the measures of objects: whole numbers, of the truth's shape, that tell apart the objects of a
            class.

        Raises
        ------
        InputError
            If a scored pixel holds a value that is no class, or the shapes do not fit. It names the remedies.
            On a GPU, a bad value raises at the next read instead.
        ValueError
            If the options contradict each other, the inputs lie on different devices, or an id occurs twice.
        TypeError
            If an input does not hold numbers.

        Examples
        --------
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[0, 1, 1], logits=[[2.0, 1.0], [0.0, 3.0], [1.0, 0.5]], weights=[1, 1, 4])
        >>> cm.matrix.tolist()
        [[1, 0], [4, 1]]
        >>> images = [np.zeros((2, 2)), np.zeros((1, 3))]
        >>> cm.update(truth=images, pred=images)
        >>> cm.matrix.tolist()
        [[8, 0], [4, 1]]
        """
        if (pred is None) == (logits is None):
            given = "neither" if pred is None else "both"
            raise ValueError(f"pass either pred= (labels) or logits= (scores); got {given}")
        state, options = self._state, PLAIN
        names = sample_ids(ids) if ids is not None else nameless_ids(truth) if state.measures else None
        if spacing is not None and not state.measures:
            raise ValueError(
                "spacing= is for measures, and there are none; pass measures= to ConfusionMatrix"
            )
        is_plain = logits is None and threshold is None and resize is None and input_size is None
        if not is_plain or names is not None or align_corners or one_hot_truth:
            options = UpdateOptions(
                logits=logits is not None,
                axis=operator.index(axis),
                threshold=None if threshold is None else float(threshold),
                resize=resize,
                align_corners=bool(align_corners),
                input_size=None if input_size is None else tuple(map(operator.index, np.ravel(input_size))),
                truth="one-hot" if one_hot_truth else "labels",
                samples=None if names is None else len(names),
            )
        instances = None
        if truth_instances is not None or pred_instances is not None:
            if not any(each._USES_IDS for each in state.measures):
                raise ValueError("the ids of objects are for a measure such as Objects(), and there is none")
            is_raw = (
                state.labels.pred_ids == "raw" and resize is None and InstanceIoU in map(type, state.measures)
            )
            instances = Instances(truth_instances, pred_instances, pred if is_raw else None)
        update(state, truth, pred if logits is None else logits, weights, options, names, spacing, instances)

    def scores(self, absent: Absent | None = None, mean_over: ClassRefs | None = None) -> Scores:
        """The scores of everything counted so far, pooled over the samples.

        Parameters
        ----------
        absent : {"skip", "zero", "one", "skip-empty-truth"}, optional
            How a class that is in neither input enters a mean. By default, as the labels say.
        mean_over : list of str or int, optional
            The classes that enter the means, by name or index. By default, as the labels say.

        Returns
        -------
        Scores

        Raises
        ------
        ValueError
            If no pixel was scored; if merged runs disagree on a default that is not named here; or if an
            earlier update on a GPU met a value that cannot be counted.

        Examples
        --------
        >>> cm = ConfusionMatrix(3)
        >>> cm.update(truth=[0, 1], pred=[0, 1])
        >>> cm.scores().miou, cm.scores("zero", mean_over=[1, 2]).miou
        (1.0, 0.5)
        """
        scores = scores_of(self._state, absent, mean_over)
        self._warn_of_ignored_foreground()
        return scores

    def sample_scores(self, absent: Absent = "skip", mean_over: ClassRefs | None = None) -> SampleScores:
        """The scores of each sample, including those of the measures.

        Parameters
        ----------
        absent : {"skip", "zero", "one", "skip-empty-truth"}
            As in `scores`, but it does not follow the labels: a benchmark's policy is meant for the whole
            set, and not for one image.
        mean_over : list of str or int, optional
            As in `scores`.

        Returns
        -------
        SampleScores

        Raises
        ------
        ValueError
            As `scores`; and if there are no measures and some update had no `ids`.

        Examples
        --------
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1], [1, 1]], pred=[[0, 1], [0, 0]], ids=["a", "b"])
        >>> cm.sample_scores().mean("dice", first="classes")
        0.5
        """
        require_decided(self._state.provenance.undecided, absent, mean_over, len(self.labels))
        self._warn_of_ignored_foreground()
        return SampleScores(self._state.scored_samples(), absent, mean_over)

    def scores_by(
        self, by: By, absent: Absent | None = None, mean_over: ClassRefs | None = None
    ) -> dict[Hashable, Scores]:
        """The pooled scores of each subset of the samples, such as each city or site.

        Parameters
        ----------
        by : function, dict or str
            From a sample's id to its subset. A string is a regular expression: its match, or its first group,
            in the path of the sample's truth below its folder, or else in its id.
        absent, mean_over : optional
            As in `scores`.

        Returns
        -------
        dict
            `Scores` by subset, in NumPy. They equal those of a run on that subset alone, but have no matrix.
            A subset in which no pixel was scored is left out.

        Raises
        ------
        ValueError
            As `sample_scores`; and if a sample has no id, or is in no subset.

        Examples
        --------
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1], [0, 1]], pred=[[0, 1], [0, 0]], ids=["day_1", "night_1"])
        >>> {name: scores.miou for name, scores in cm.scores_by("^[a-z]+").items()}
        {'day': 1.0, 'night': 0.25}
        """
        undecided = self._state.provenance.undecided - {"sample_absent"}
        require_decided(undecided, absent, mean_over, len(self.labels))
        subsets = subsets_of(self._state.scored_samples(on_host=True), by)
        self._warn_of_ignored_foreground()
        return {key: scores_of_subset(samples, absent, mean_over) for key, samples in subsets.items()}

    def interval(
        self,
        score: str = "miou",
        *,
        level: float = 0.95,
        seed: int = 0,
        resamples: int = 1000,
        clusters: Clusters | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
        method: Method = "jackknife",
    ) -> tuple[float, float] | tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The confidence interval of a score, from resampling the samples.

        Parameters
        ----------
        score : str
            The name of a score. A class mean or a per-class score may follow "sample_", "group_" or both,
            as in "sample_mean_dice".
        level : float
            The confidence level.
        seed : int
            The same seed gives the same result, in whatever order named samples were counted.
        resamples : int
            How many draws to make.
        clusters : dict or function, optional
            From a sample's id to its patient, video or site. Such samples are resampled together.
        absent, mean_over : optional
            As in `scores`, or as in `sample_scores` for a "sample_" name.
        method : {"jackknife", "percentile"}
            The default allows for rare classes, and for a failure that the samples happen not to hold.
            "percentile" is the plain bootstrap, which does neither.

        Returns
        -------
        (low, high)
            Floats for a headline score, and NumPy arrays of shape (classes,) for a per-class one.

        Raises
        ------
        ValueError
            As `sample_scores`; and if there are fewer than two samples or clusters, or the score is unknown
            or was not measured.

        Examples
        --------
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1]] * 100, pred=[[0, 1], [0, 0]] * 50, ids=range(100))
        >>> [round(end, 1) for end in cm.interval("pixel_accuracy")]
        [0.7, 0.8]
        """
        summed = SummedScore(score, self.labels, self.measures, absent, mean_over)
        summed.require_decided(self._state.provenance.undecided)
        samples = self._state.scored_samples(on_host=True)
        summed.require_measured(samples)
        [(low, high)] = intervals(
            samples, [summed], Resampler(samples.ids, clusters, level, resamples, seed, method)
        )
        return (float(low), float(high)) if summed.is_headline else (low, high)

    def report(
        self,
        path: StrPath,
        *,
        scores: str | Iterable[str] = (),
        by: By | None = None,
        title: str | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
    ) -> None:
        """Write the HTML report: one page that loads nothing. Counts from `evaluate` get pictures too.

        Parameters
        ----------
        path : str or path
            The file appears whole or not at all.
        scores : str or list of str, optional
            The scores to show, by the names of `interval`, in place of the usual ones.
        by : function, dict or str, optional
            Adds a table of subsets, as in `scores_by`.
        title : str, optional
            The page's heading, in place of the run's own title.
        absent, mean_over : optional
            As in `scores`. `absent` holds for the per-sample means too.

        Raises
        ------
        ValueError
            As `scores`; and if a score is unknown or was not measured.
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[0, 1, 1], pred=[0, 1, 0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cm.report(f"{folder}/report.html")
        ...     "mIoU" in pathlib.Path(folder, "report.html").read_text("utf-8")
        True
        """
        from segscore.scoring.outputs.run_outputs import RunOutputs

        asked = [scores] if isinstance(scores, str) else list(scores)
        page = RunOutputs(self._state.with_defaults(absent, mean_over, title), asked, PYTHON, by).html()
        self._warn_of_ignored_foreground()
        with replacing(path) as file:
            file.write(page.encode())

    def __repr__(self) -> str:
        measures = f", measures={list(self.measures)}" if self.measures else ""
        return f"<ConfusionMatrix: {len(self.labels)} classes, backend={self.backend}{measures}>"

    def _warn_of_ignored_foreground(self) -> None:
        """The warning points at whoever called the caller. Files were judged as they were read."""
        state = self._state
        if state.may_ignore_foreground and not state.provenance.coverage:
            with LOCK:
                doubt = ignored_foreground(self.labels, state.table.counts()[:2, :3], state.provenance.pixels)
            if doubt:
                warnings.warn(str(doubt), stacklevel=3)


def load(path: StrPath) -> ConfusionMatrix:
    """Read the counts that `ConfusionMatrix.save` or `--save` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or path
        The file. Loading it runs no code.

    Returns
    -------
    ConfusionMatrix
        With its labels, measures and samples, as NumPy arrays. It can go on counting.

    Raises
    ------
    ValueError
        If the file is damaged, is no file of counts, or is from a later release.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ConfusionMatrix(["road", "car"]).save(f"{folder}/run.counts")
    ...     load(f"{folder}/run.counts").labels.names
    ('road', 'car')
    """
    from segscore.storage.save_and_load import read

    if Path(path).is_fifo():  # Opening it would wait for a writer.
        raise ValueError(f"{path} is a pipe; saved counts are read from a file")
    with Path(path).open("rb") as file:
        return holding(ConfusionMatrix, State.restore(read(file, path, MEASURES)))


def score(
    *,
    classes: int | Iterable[str] | Labels,
    truth: ArrayInput,
    pred: ArrayInput | None = None,
    logits: ArrayInput | None = None,
    axis: int = 1,
    threshold: float | None = None,
    resize: str | None = None,
    align_corners: bool = False,
    input_size: Sequence[int] | None = None,
    one_hot_truth: bool = False,
    weights: ArrayInput | None = None,
    ids: Iterable[str | int] | None = None,
    ignore: int | Iterable[int] | None = (),
    absent: Absent | None = None,
    mean_over: ClassRefs | None = None,
) -> Scores:
    """Count one batch and score it, in one call.

    Parameters
    ----------
    classes : int, list of str or Labels
        The number of classes, their names in order, or a label scheme.
    ignore : int or list of int, optional
        Pixels whose truth has one of these values are dropped. They add to those of a `Labels`.
    truth : array
        Labels of any shape, or with `one_hot_truth`, an entry per class along `axis`.
    pred : array, optional
        Predicted labels, of the truth's shape. Either side may have one more axis of length 1.
    logits : array, optional
        In place of `pred`: a score per class along `axis`, or with `threshold`, one score per pixel.
    axis : int
        The class axis of `logits`, and of one-hot truth.
    threshold : float, optional
        For two classes: a pixel is class 1 where its score exceeds this.
    resize : {"bilinear", "trilinear", "nearest", "nearest-exact"}, optional
        Scales the prediction's last two pixel axes to the truth's, or for a batch of volumes, its last
        three. "bilinear" is for the `logits` of images, and "trilinear" for those of volumes.
    align_corners : bool
        As in torch, for "bilinear" and "trilinear".
    input_size : tuple of int, optional
        For a padded input: resize to this (height, width) or (depth, height, width), then crop to the
        truth from the first corner.
    one_hot_truth : bool
        Whether the truth has a class axis.
    weights : float or array, optional
        Each pixel's weight, with as many axes as the truth. Bools are a mask.
    ids : list of str or int, optional
        One name per entry of axis 0. They are checked, and change no pooled score.
    absent, mean_over : optional
        As in `ConfusionMatrix.scores`.

    Returns
    -------
    Scores

    Raises
    ------
    ValueError, TypeError
        As `ConfusionMatrix.update` and `ConfusionMatrix.scores`.

    Examples
    --------
    >>> score(truth=[0, 0, 1], pred=[0, 1, 0], classes=2).dice
    array([0.5, 0. ])
    """
    counts = ConfusionMatrix(classes, ignore=ignore)
    counts.update(
        truth=truth,
        pred=pred,
        logits=logits,
        axis=axis,
        threshold=threshold,
        resize=resize,
        align_corners=align_corners,
        input_size=input_size,
        one_hot_truth=one_hot_truth,
        weights=weights,
        ids=ids,
    )
    scores = scores_of(counts._state, absent, mean_over)
    counts._warn_of_ignored_foreground()
    return scores
