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

from segscore.backends.dispatcher import Tally
from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.compat.arguments import same_axes, unflattened
from segscore.compat.tensor import Scalar, Tensor
from segscore.labels.scheme import as_labels
from segscore.scoring import formulas
from segscore.scoring.formulas import Counts
from segscore.support.arrays import AnyArray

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


class IoU:
    """The mean IoU of `target_class_ids`. `dtype` is accepted, but counts and scores are always 64-bit."""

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
        self.name = (
            name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__.replace("IoU", "Iou")).lower()
        )
        self.dtype, self.axis = dtype or "float32", operator.index(axis)
        self.sparse_y_true, self.sparse_y_pred = sparse_y_true, sparse_y_pred
        self._tally = Tally(lookup_of(labels))

    @property
    def total_cm(self) -> AnyArray:
        """A copy of the counts. Rows are the truth."""
        matrix = self._read()[0]
        return matrix.view(Tensor) if isinstance(matrix, np.ndarray) else matrix

    def get_weights(self) -> list[AnyArray]:
        return [self.total_cm]

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Count one batch. `sample_weight` is a scalar, is flat, or has the labels' axes and broadcasts."""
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
            self._tally.update(y_true, y_pred, sample_weight, options)

    def result(self) -> Scalar:
        """The mean over the target classes that occur in either input, and 0 if none does."""
        iou = formulas.iou(Counts.of(*formulas.margins(*self._read())))
        return Scalar(float(formulas.mean(iou[self.target_class_ids], undefined=0.0)))

    def reset_state(self) -> None:
        self._tally.reset()

    def reset_states(self) -> None:
        """The name of `reset_state` in older versions of TensorFlow."""
        self.reset_state()

    def __call__(self, *args: Any, **kwargs: Any) -> Scalar:
        self.update_state(*args, **kwargs)
        return self.result()

    def _options(self) -> UpdateOptions:
        return UpdateOptions(
            not self.sparse_y_pred, self.axis, truth="labels" if self.sparse_y_true else "argmax"
        )

    def _read(self) -> tuple[AnyArray, AnyArray]:
        with _WORDS:
            return self._tally.read()


class MeanIoU(IoU):
    """The mean IoU of all classes."""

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
    """Two classes from one score per pixel: class 1 where it is at least `threshold`."""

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
        return UpdateOptions(True, -1, float(self.threshold), inclusive=True)


class OneHotIoU(IoU):
    """`IoU` for one-hot truth."""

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
    """`MeanIoU` for one-hot truth."""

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
