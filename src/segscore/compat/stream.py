"""`StreamSegMetrics` of VainF/DeepLabV3Plus-Pytorch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from segscore.backends.dispatcher import Tally
from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.lookup import lookup_of
from segscore.compat.arguments import same_axes
from segscore.labels.scheme import as_labels
from segscore.scoring import formulas
from segscore.scoring.formulas import Counts
from segscore.support.arrays import AnyArray, namespace
from segscore.support.commit import assign, increase
from segscore.support.threads import LOCK

_HEADLINES = {
    "Overall Acc": "pixel_accuracy",
    "Mean Acc": "mean_accuracy",
    "FreqW Acc": "fw_iou",
    "Mean IoU": "miou",
}
_WORDS = Vocabulary(truth="label_trues", pred="label_preds", classes="n_classes")


class StreamSegMetrics:
    """Truth outside the classes is dropped. A prediction outside them is an error.

    >>> metric = StreamSegMetrics(2)
    >>> metric.update([[0, 1, 1, 255]], [[0, 1, 0, 1]])
    >>> metric.get_results()["Class IoU"]
    {0: 0.5, 1: 0.5}
    """

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self._tally = self._new_tally()
        self._matrix: AnyArray | None = None

    @property
    def confusion_matrix(self) -> AnyArray:
        """The counts in float64, rows being the truth. As in the original, it may be changed or replaced."""
        with LOCK, _WORDS:
            fresh = self._tally.read()[0]
            xp = namespace(fresh)
            if self._matrix is None or (type(self._matrix) is not type(fresh) and not self._matrix.any()):
                self._tally.reset([assign(self, "_matrix", xp.astype(fresh, xp.float64))])
            elif fresh.any():
                self._tally.reset([increase(self._matrix, fresh)])
            return self._matrix

    @confusion_matrix.setter
    def confusion_matrix(self, matrix: AnyArray) -> None:
        self._tally.reset([assign(self, "_matrix", matrix)])

    def update(self, label_trues: Any, label_preds: Any) -> None:
        """Count a batch, or two lists of images whose sizes may vary."""
        with _WORDS:
            if not (_holds_images(label_trues) or _holds_images(label_preds)):
                self._tally.update(*same_axes(label_trues, label_preds))
                return
            if len(label_trues) != len(label_preds):
                raise ValueError(f"got {len(label_trues)} truths and {len(label_preds)} predictions")
            batch = self._new_tally()  # So that a bad image leaves the counts as they were.
            for truth, pred in zip(label_trues, label_preds, strict=True):
                batch.update(*same_axes(truth, pred))
            self._tally.add(batch)

    def get_results(self) -> dict[str, Any]:
        """The four headline scores, and the IoU by class index."""
        matrix = self.confusion_matrix
        counts = Counts.of(*formulas.margins(matrix, 0 * matrix[0]))
        results = {title: float(formulas.by_name(name, counts, "skip")) for title, name in _HEADLINES.items()}
        return {**results, "Class IoU": dict(enumerate(formulas.iou(counts).tolist()))}

    def reset(self) -> None:
        self.confusion_matrix = None

    @staticmethod
    def to_str(results: Mapping[str, Any]) -> str:
        """The headline scores, one per line."""
        return "\n" + "".join(
            f"{title}: {value:f}\n" for title, value in results.items() if title != "Class IoU"
        )

    def _new_tally(self) -> Tally:
        return Tally(lookup_of(as_labels(self.n_classes), "drop-truth"))


def _holds_images(given: Any) -> bool:
    if getattr(given, "dtype", None) is not None:
        return getattr(given.dtype, "kind", "") == "O"
    return isinstance(given, list | tuple) and any(np.ndim(each) for each in given[:1])
