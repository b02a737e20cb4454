"""The IoU metrics of `keras.metrics`, for evaluation scripts. They cannot be given to `model.compile`.

>>> metric = MeanIoU(num_classes=4)
>>> metric.update_state([0, 1, 2, 3], [0, 1, 0, 3])
>>> float(metric.result().numpy())
0.625
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.options import UpdateOptions
from segscore.compat.arguments import same_axes, unflattened
from segscore.compat.drop_in import DropIn
from segscore.compat.tensor import Scalar, as_tensor
from segscore.labels.scheme import as_labels
from segscore.scoring import formulas
from segscore.scoring.counts import Counts
from segscore.scoring.means import mean
from segscore.storage.update import update
from segscore.support.arrays import AnyArray, Array

__all__ = ["BinaryIoU", "IoU", "MeanIoU", "OneHotIoU", "OneHotMeanIoU"]

IgnoreClass = int | Iterable[int] | None

_WORDS = Vocabulary(
    truth="y_true",
    pred="y_pred",
    weights="sample_weight",
    ignore="ignore_class",
    axis="axis",
    one_hot_truth={"sparse_y_true": False},
    logits={"sparse_y_pred": False},
    classes="num_classes",
)


class IoU(DropIn):
    """The mean IoU of some classes, as `keras.metrics.IoU`.

    Parameters
    ----------
    num_classes : int
        The number of classes.
    target_class_ids : list of int
        The classes that enter the mean.
    name : str, optional
        The metric's name.
    dtype : optional
        Accepted, but counts and scores are always 64-bit.
    ignore_class : int or list of int, optional
        Pixels whose truth has one of these values are dropped.
    sparse_y_true, sparse_y_pred : bool
        Whether a side holds labels. If not, it holds a score per class, and its argmax is taken.
    axis : int
        The class axis of a side that has one.

    Raises
    ------
    ValueError
        If the classes are not from 1 to 4,096, or a target class is none of them.

    Examples
    --------
    >>> float(IoU(2, [1])([0, 1, 1], [0, 1, 0]))
    0.5
    """

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        labels = as_labels(num_classes, ignore_class)
        self.num_classes, self.ignore_class = num_classes, ignore_class
        self.target_class_ids = [labels.index(each) for each in target_class_ids]
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__.replace("IoU", "Iou")).lower()
        self.name = name or snake_case
        self.dtype, self.axis = dtype or "float32", operator.index(axis)
        self.sparse_y_true, self.sparse_y_pred = sparse_y_true, sparse_y_pred
        self._state = self._blank(labels)

    @property
    def total_cm(self) -> Array:
        """A copy of the counts. Rows are the truth."""
        return as_tensor(self._read()[0])

    def get_weights(self) -> list[Array]:
        """The metric's variables, of which there is one.

        Returns
        -------
        list
            `total_cm`.

        Raises
        ------
        ValueError
            If an earlier update on a GPU met a value that is no class.

        Examples
        --------
        >>> metric = MeanIoU(2)
        >>> metric.update_state([0, 1, 1], [0, 1, 0])
        >>> metric.get_weights()[0].tolist()
        [[1, 0], [1, 1]]
        """
        return [self.total_cm]

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Count one batch.

        Parameters
        ----------
        y_true, y_pred : array
            The truth and the prediction. Of two arrays of labels, one may be flatter than the other.
        sample_weight : float or array, optional
            A scalar, a flat array, or one with the labels' axes that broadcasts.

        Raises
        ------
        InputError
            If a label is no class, or the shapes do not fit.

        Examples
        --------
        >>> metric = MeanIoU(2)
        >>> metric.update_state([0, 1, 1], [0, 1, 0])
        >>> metric.total_cm.tolist()
        [[1, 0], [1, 1]]
        """
        options = self._options()
        with _WORDS:
            if self.sparse_y_true and self.sparse_y_pred:
                y_true, y_pred = same_axes(y_true, y_pred)
            if sample_weight is not None:
                pixels = list(np.shape(y_true))
                if not self.sparse_y_true and -len(pixels) <= self.axis < len(pixels):
                    del pixels[self.axis]
                one = np.shape(sample_weight) == (1,)
                sample_weight = unflattened(sample_weight, (1,) * len(pixels) if one else tuple(pixels))
            update(self._state, y_true, y_pred, sample_weight, options)

    def result(self) -> Scalar:
        """The mean IoU of the target classes that occur in either input, and 0 if none does.

        Returns
        -------
        float
            It has `.numpy()` too.

        Raises
        ------
        ValueError
            If an earlier update on a GPU met a value that is no class.

        Examples
        --------
        >>> metric = MeanIoU(2)
        >>> metric.update_state([0, 1, 1], [0, 1, 0])
        >>> float(metric.result())
        0.5
        """
        iou = formulas.iou(Counts.of_matrix(*self._read()))
        return Scalar(float(mean(iou[self.target_class_ids], undefined=0.0)))

    def reset_state(self) -> None:
        """Zero the counts.

        Examples
        --------
        >>> metric = MeanIoU(2)
        >>> metric.update_state([0, 1, 1], [0, 1, 0])
        >>> metric.reset_state()
        >>> float(metric.result())
        0.0
        """
        self._state.reset()

    def reset_states(self) -> None:
        """Zero the counts. It is the name of `reset_state` in older versions of TensorFlow.

        Examples
        --------
        >>> metric = MeanIoU(2)
        >>> metric.update_state([0, 1, 1], [0, 1, 0])
        >>> metric.reset_states()
        >>> float(metric.result())
        0.0
        """
        self.reset_state()

    def __call__(self, *args: Any, **kwargs: Any) -> Scalar:
        self.update_state(*args, **kwargs)
        return self.result()

    def _options(self) -> UpdateOptions:
        return UpdateOptions(
            logits=not self.sparse_y_pred, axis=self.axis, truth="labels" if self.sparse_y_true else "argmax"
        )

    def _read(self) -> tuple[AnyArray, AnyArray]:
        with _WORDS:
            return self._state.table.read()


class MeanIoU(IoU):
    """The mean IoU of all classes, as `keras.metrics.MeanIoU`.

    Parameters
    ----------
    num_classes : int
        The number of classes.
    name : str, optional
        The metric's name.
    dtype : optional
        Accepted, but counts and scores are always 64-bit.
    ignore_class : int or list of int, optional
        Pixels whose truth has one of these values are dropped.
    sparse_y_true, sparse_y_pred : bool
        Whether a side holds labels. If not, it holds a score per class, and its argmax is taken.
    axis : int
        The class axis of a side that has one.

    Raises
    ------
    ValueError
        If the classes are not from 1 to 4,096.

    Examples
    --------
    >>> float(MeanIoU(2)([0, 1, 1], [0, 1, 0]))
    0.5
    """

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        every = range(num_classes)
        super().__init__(num_classes, every, name, dtype, ignore_class, sparse_y_true, sparse_y_pred, axis)


class BinaryIoU(IoU):
    """The IoU of two classes from one score per pixel, as `keras.metrics.BinaryIoU`.

    Parameters
    ----------
    target_class_ids : list of int
        The classes that enter the mean.
    threshold : float
        A pixel is class 1 where its score is at least this.
    name : str, optional
        The metric's name.
    dtype : optional
        Accepted, but counts and scores are always 64-bit.

    Raises
    ------
    ValueError
        If a target class is not 0 or 1.

    Examples
    --------
    >>> float(BinaryIoU([1])([0, 1, 1], [0.1, 0.5, 0.4]))
    0.5
    """

    def __init__(
        self,
        target_class_ids: Sequence[int] = (0, 1),
        threshold: float = 0.5,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(2, target_class_ids, name, dtype)
        self.threshold = threshold

    def _options(self) -> UpdateOptions:
        return UpdateOptions(logits=True, axis=-1, threshold=float(self.threshold), inclusive=True)


class OneHotIoU(IoU):
    """`IoU` for one-hot truth, as `keras.metrics.OneHotIoU`.

    Parameters
    ----------
    num_classes : int
        The number of classes.
    target_class_ids : list of int
        The classes that enter the mean.
    name : str, optional
        The metric's name.
    dtype : optional
        Accepted, but counts and scores are always 64-bit.
    ignore_class : int or list of int, optional
        Pixels whose truth has one of these values are dropped.
    sparse_y_pred : bool
        Whether the prediction holds labels, and not a score per class.
    axis : int
        The class axis of a side that has one.

    Raises
    ------
    ValueError
        If the classes are not from 1 to 4,096, or a target class is none of them.

    Examples
    --------
    >>> float(OneHotIoU(2, [1])([[0, 1], [0, 1]], [[0.2, 0.8], [0.7, 0.3]]))
    0.5
    """

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(num_classes, target_class_ids, name, dtype, ignore_class, False, sparse_y_pred, axis)


class OneHotMeanIoU(MeanIoU):
    """`MeanIoU` for one-hot truth, as `keras.metrics.OneHotMeanIoU`.

    Parameters
    ----------
    num_classes : int
        The number of classes.
    name : str, optional
        The metric's name.
    dtype : optional
        Accepted, but counts and scores are always 64-bit.
    ignore_class : int or list of int, optional
        Pixels whose truth has one of these values are dropped.
    sparse_y_pred : bool
        Whether the prediction holds labels, and not a score per class.
    axis : int
        The class axis of a side that has one.

    Raises
    ------
    ValueError
        If the classes are not from 1 to 4,096.

    Examples
    --------
    >>> float(OneHotMeanIoU(2)([[0, 1], [0, 1]], [[0.2, 0.8], [0.7, 0.3]]))
    0.25
    """

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(num_classes, name, dtype, ignore_class, False, sparse_y_pred, axis)
