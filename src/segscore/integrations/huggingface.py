"""A `compute_metrics` for the Hugging Face `Trainer`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable
from typing import Any

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.views import countable, view
from segscore.confusion import ConfusionMatrix
from segscore.labels.presets import dataset_of
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels
from segscore.scoring.means import mean_classes

# A pass that ran to its end without a result being asked for goes on in the next.
_ENDED = object()
_WORDS = Vocabulary(classes="classes", ignore="ignore", threshold="threshold", resize="resize")


class ComputeMetrics:
    """Scores a `Trainer`'s logits, resized to the labels, under the keys of Hugging Face's `mean_iou`.

    With `batch_eval_metrics=True` in the `TrainingArguments`, each batch is counted on its own device.
    Integer predictions are labels. `counts` is the `ConfusionMatrix` of the last finished evaluation.
    As in `mean_iou`, absent classes are skipped under every preset, unless `absent` says otherwise.

    >>> import numpy as np
    >>> compute_metrics = ComputeMetrics(2, ignore=255)
    >>> logits, labels = np.array([[[[6.0, 0.0]], [[0.0, 1.0]]]]), np.array([[[0, 0, 1, 1]]])
    >>> compute_metrics((logits, labels))["per_category_accuracy"]
    [1.0, 0.5]
    """

    def __init__(
        self,
        classes: int | Iterable[str] | Labels,
        *,
        ignore: int | Iterable[int] | None = (),
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
        threshold: float | None = None,
        resize: str | None = "bilinear",
        align_corners: bool = False,
    ) -> None:
        labels = as_labels(classes, ignore)
        dataset = dataset_of(labels)
        labels = labels.replace(
            absent=absent or ("skip" if dataset and dataset.raw.absent == labels.absent else labels.absent),
            mean_over=labels.mean_over if mean_over is None else mean_over,
        )
        mean_classes(labels, None)
        self.counts = ConfusionMatrix(labels)
        self._reading: dict[str, Any] = {
            "threshold": threshold,
            "resize": resize,
            "align_corners": align_corners,
        }
        UpdateOptions(logits=True, **self._reading).check(len(self.counts.labels))
        self._unfinished: tuple[object, ConfusionMatrix] | None = None

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, Any]:
        """Count an `EvalPrediction`. With `compute_result`, return the scores and start afresh."""
        # An evaluation that was cut short, here or in the model, must leave nothing in the next one.
        (this_pass, ending), unfinished, self._unfinished = _current_pass(), self._unfinished, None
        counts = unfinished[1] if unfinished and unfinished[0] in (this_pass, _ENDED) else self._fresh()
        outputs, truth = prediction[0], prediction[1]
        # With eval_do_concat_batches=False, both are lists of batches.
        for batch in zip(outputs, truth, strict=True) if isinstance(truth, list) else [(outputs, truth)]:
            with _WORDS:
                self._count(counts, *batch)
        if not compute_result:
            self._unfinished = _ENDED if ending else this_pass, counts
            return {}
        with _WORDS:
            scores, self.counts = counts.scores(), counts
        return {
            "mean_iou": scores.miou,
            "mean_accuracy": scores.mean_accuracy,
            "overall_accuracy": scores.pixel_accuracy,
            "per_category_iou": scores.iou.tolist(),
            "per_category_accuracy": scores.recall.tolist(),
        }

    def _fresh(self) -> ConfusionMatrix:
        return ConfusionMatrix(self.counts.labels)

    def _count(self, counts: ConfusionMatrix, outputs: Any, truth: Any) -> None:
        if isinstance(truth, tuple):
            raise ValueError(
                f"the Trainer passed {len(truth)} kinds of labels, but one class mask per image is needed"
            )
        # Hidden states and attentions come after the logits.
        predicted = countable(outputs[0] if isinstance(outputs, tuple | list) else outputs)
        truth = countable(truth)
        if "float" in view("logits", predicted).layout[0]:
            counts.update(truth=truth, logits=predicted, **self._reading)
        else:
            resize = self._reading["resize"]
            counts.update(truth=truth, pred=predicted, resize=None if resize == "bilinear" else resize)


def _current_pass() -> tuple[object, bool]:
    """What tells one pass over a data loader from the next, and whether this is its last batch."""
    state = sys.modules.get("accelerate.state")
    # Accelerate lists a loader when a pass begins, and strikes it out only when the pass runs to its end.
    loaders = state.GradientState().dataloader_references if state else [None]
    if loaders[-1] is None:
        return None, False
    return (weakref.ref(loaders[-1]), loaders.count(loaders[-1])), loaders[-1].end_of_dataloader
