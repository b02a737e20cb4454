"""`ConfusionMatrix`, the accumulator for one class per pixel, and `score`, which uses one once."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence

import numpy as np

from segscore.backends.inputs.instances import Instances, refuse_a_bare_image
from segscore.backends.inputs.options import PLAIN, UpdateOptions
from segscore.class_accumulator import ClassAccumulator
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels
from segscore.measures import InstanceIoU
from segscore.scoring.results.scores import Scores, scores_of
from segscore.storage.columns import Measure, checked_measures
from segscore.storage.state import State
from segscore.storage.update import update
from segscore.support.arrays import Array, ArrayInput


class ConfusionMatrix(ClassAccumulator):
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
        >>> import numpy as np
        >>> images = [np.zeros((2, 2)), np.zeros((1, 3))]
        >>> cm.update(truth=images, pred=images)
        >>> cm.matrix.tolist()
        [[8, 0], [4, 1]]
        """
        if (pred is None) == (logits is None):
            given = "neither" if pred is None else "both"
            raise ValueError(f"pass either pred= (labels) or logits= (scores); got {given}")
        state, options = self._state, PLAIN
        is_bare = ids is None and spacing is None and not state.measures
        names = None if is_bare else self._sample_ids(ids, truth, spacing)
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
        has_objects = not is_bare and any(each._USES_IDS for each in state.measures)
        if truth_instances is not None or pred_instances is not None:
            if not has_objects:
                raise ValueError("the ids of objects are for a measure such as Objects(), and there is none")
            is_raw = state.labels.pred_ids == "raw" and resize is None
            keeps_raw = is_raw and InstanceIoU in map(type, state.measures)
            instances = Instances(truth_instances, pred_instances, pred if keeps_raw else None)
        if has_objects and ids is None and not one_hot_truth:
            refuse_a_bare_image(truth, instances)
        update(state, truth, pred if logits is None else logits, weights, options, names, spacing, instances)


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
