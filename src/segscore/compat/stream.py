"""`StreamSegMetrics` of VainF/DeepLabV3Plus-Pytorch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.compat.arguments import same_axes
from segscore.compat.drop_in import DropIn
from segscore.labels.scheme import as_labels
from segscore.scoring import formulas
from segscore.scoring.catalogue import OF_MATRIX
from segscore.scoring.counts import Counts
from segscore.scoring.means import value_of
from segscore.storage.update import update
from segscore.support.arrays import Array, namespace
from segscore.support.commit import assign, increase
from segscore.support.threads import LOCK

_HEADLINES = {
    "Overall Acc": "pixel_accuracy",
    "Mean Acc": "mean_accuracy",
    "FreqW Acc": "fw_iou",
    "Mean IoU": "miou",
}
_WORDS = Vocabulary(truth="label_trues", pred="label_preds", classes="n_classes")


class StreamSegMetrics(DropIn):
    """The metrics of DeepLabV3Plus-Pytorch. Truth outside the classes is dropped.

    Parameters
    ----------
    n_classes : int
        The number of classes.

    Raises
    ------
    ValueError
        If the classes are not from 1 to 4,096.

    Examples
    --------
    >>> metric = StreamSegMetrics(2)
    >>> metric.update([[0, 1, 1, 255]], [[0, 1, 0, 1]])
    >>> metric.get_results()["Class IoU"]
    {0: 0.5, 1: 0.5}
    """

    _STRAYS = "drop-truth"

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self._state = self._blank(as_labels(n_classes))
        self._matrix: Any = None

    @property
    def confusion_matrix(self) -> Array:
        """The counts in float64, rows being the truth. As in the original, it may be changed or replaced."""
        with LOCK, _WORDS:
            fresh = self._state.table.read()[0]
            xp = namespace(fresh)
            if self._matrix is None or (type(self._matrix) is not type(fresh) and not self._matrix.any()):
                self._state.table.reset([assign(self, "_matrix", xp.astype(fresh, xp.float64))])
            elif fresh.any():
                self._state.table.reset([increase(self._matrix, fresh)])
            return cast(Array, self._matrix)

    @confusion_matrix.setter
    def confusion_matrix(self, matrix: Any) -> None:
        self._state.table.reset([assign(self, "_matrix", matrix)])

    def update(self, label_trues: Any, label_preds: Any) -> None:
        """Count one batch, whole or not at all.

        Parameters
        ----------
        label_trues, label_preds : array or list
            Two arrays of labels, or two lists of images whose sizes may vary.

        Raises
        ------
        InputError
            If a prediction is no class, or the shapes do not fit.

        Examples
        --------
        >>> metric = StreamSegMetrics(2)
        >>> metric.update([[0, 1, 1, 255]], [[0, 1, 0, 1]])
        >>> metric.confusion_matrix.tolist()
        [[1.0, 0.0], [1.0, 1.0]]
        """
        with _WORDS:
            if not (_holds_images(label_trues) or _holds_images(label_preds)):
                update(self._state, *same_axes(label_trues, label_preds))
                return
            if len(label_trues) != len(label_preds):
                raise ValueError(f"got {len(label_trues)} truths and {len(label_preds)} predictions")
            batch = self._blank(self._state.labels)  # So that a bad image leaves the counts as they were.
            for truth, pred in zip(label_trues, label_preds, strict=True):
                update(batch, *same_axes(truth, pred))
            self._state.add(batch)

    def get_results(self) -> dict[str, Any]:
        """The scores of everything counted so far.

        Returns
        -------
        dict
            "Overall Acc", "Mean Acc", "FreqW Acc", "Mean IoU", and "Class IoU" by class index.

        Raises
        ------
        ValueError
            If an earlier update on a GPU met a value that is no class.

        Examples
        --------
        >>> metric = StreamSegMetrics(2)
        >>> metric.update([[0, 1, 1, 255]], [[0, 1, 0, 1]])
        >>> metric.get_results()["Mean IoU"]
        0.5
        """
        matrix = self.confusion_matrix
        counts = Counts.of_matrix(matrix, 0 * matrix[0])
        results = {
            title: float(value_of(OF_MATRIX[name], counts, "skip")) for title, name in _HEADLINES.items()
        }
        return {**results, "Class IoU": dict(enumerate(formulas.iou(counts).tolist()))}

    def reset(self) -> None:
        """Zero the counts.

        Examples
        --------
        >>> metric = StreamSegMetrics(2)
        >>> metric.update([[0, 1, 1, 255]], [[0, 1, 0, 1]])
        >>> metric.reset()
        >>> bool(metric.confusion_matrix.any())
        False
        """
        self.confusion_matrix = None

    @staticmethod
    def to_str(results: Mapping[str, Any]) -> str:
        """The headline scores as text.

        Parameters
        ----------
        results : dict
            What `get_results` gave.

        Returns
        -------
        str
            One score per line.

        Examples
        --------
        >>> StreamSegMetrics.to_str({"Mean IoU": 0.5}).strip()
        'Mean IoU: 0.500000'
        """
        return "\n" + "".join(
            f"{title}: {value:f}\n" for title, value in results.items() if title != "Class IoU"
        )


def _holds_images(given: Any) -> bool:
    if getattr(given, "dtype", None) is not None:
        return getattr(given.dtype, "kind", "") == "O"
    return isinstance(given, list | tuple) and any(np.ndim(each) for each in given[:1])
