"""A `compute_metrics` for the Hugging Face `Trainer`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable
from typing import Any

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.options import LINEAR, UpdateOptions
from segscore.backends.inputs.views import countable, view
from segscore.confusion import ConfusionMatrix
from segscore.labels.presets import dataset_of
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels
from segscore.scoring.means import mean_classes

__all__ = ["ComputeMetrics"]

_ENDED = "ended"  # A pass that ran to its end without a result being asked for goes on in the next.
_WORDS = Vocabulary(classes="classes", ignore="ignore", threshold="threshold", resize="resize")


class ComputeMetrics:
    """A `compute_metrics` for the `Trainer`: it scores logits under the keys of Hugging Face's `mean_iou`.

    With `batch_eval_metrics=True` in the `TrainingArguments`, each batch is counted on its own device.

    Parameters
    ----------
    classes : int, iterable of str, or Labels
        The number of classes, their names, or a label scheme.
    ignore : int or iterable of int, optional
        Values of the truth whose pixels are dropped.
    absent : str, optional
        How a class that is in neither input enters a mean, as in `ConfusionMatrix.scores`. By default it is
        skipped under every preset, as in `mean_iou`, and other labels keep their own rule.
    mean_over : iterable of int or str, optional
        The classes that enter a mean. By default, those that the labels name.
    threshold : float, optional
        For logits of one channel: a pixel is class 1 where they exceed it.
    resize : str or None
        How logits are scaled to the truth, as in `ConfusionMatrix.update`. Predicted labels are scaled only
        by the nearest-neighbour modes.
    align_corners : bool
        For bilinear resizing, as in `torch.nn.functional.interpolate`.
    by_name : bool
        Whether to give each class its own keys, such as "iou_road" and "accuracy_road", in place of the two
        lists. Every value is then a float, which any logger and `metric_for_best_model` take.

    Attributes
    ----------
    counts : ConfusionMatrix
        The counts of the last finished evaluation.

    Raises
    ------
    ValueError
        If an option has no such value, or does not suit the classes.

    Examples
    --------
    >>> import numpy as np
    >>> compute_metrics = ComputeMetrics(2, ignore=255)
    >>> logits, labels = np.array([[[[6.0, 0.0]], [[0.0, 1.0]]]]), np.array([[[0, 0, 1, 1]]])
    >>> compute_metrics((logits, labels))["per_category_accuracy"]
    [1.0, 0.5]
    >>> ComputeMetrics(["road", "car"], by_name=True)((logits, labels))["accuracy_car"]
    0.5
    """

    _by_name = False  # For the pickles of 0.1.0.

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
        by_name: bool = False,
    ) -> None:
        labels = as_labels(classes, ignore)
        dataset = dataset_of(labels)
        labels = labels.replace(
            absent=absent or ("skip" if dataset and dataset.raw.absent == labels.absent else labels.absent),
            mean_over=labels.mean_over if mean_over is None else mean_over,
        )
        mean_classes(labels, None)
        self.counts, self._by_name = ConfusionMatrix(labels), by_name
        self._reading = dict[str, Any](threshold=threshold, resize=resize, align_corners=align_corners)
        UpdateOptions(logits=True, **self._reading).check(len(self.counts.labels))
        self._unfinished: tuple[object, ConfusionMatrix] | None = None

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, Any]:
        """Count an `EvalPrediction`. With `compute_result`, return the scores and start afresh.

        An evaluation that was cut short, here or in the model, leaves nothing in the next one.

        Parameters
        ----------
        prediction : transformers.EvalPrediction or tuple
            The model's outputs, then the true labels, of shape (samples, height, width). The outputs are
            floating-point logits, of shape (samples, classes, any height, any width), or integer labels.
            With `eval_do_concat_batches=False`, both are lists of batches.
        compute_result : bool
            False for each batch but the last, under `batch_eval_metrics`.

        Returns
        -------
        dict
            The floats "mean_iou", "mean_accuracy" and "overall_accuracy", and the lists "per_category_iou"
            and "per_category_accuracy", or with `by_name` their items. Empty without `compute_result`.

        Raises
        ------
        ValueError
            If the shapes do not fit, a label is no class, the `Trainer` passes several kinds of labels, or
            no pixel was scored.

        Examples
        --------
        >>> import numpy as np
        >>> compute_metrics = ComputeMetrics(2)
        >>> compute_metrics((np.array([0]), np.array([0])), compute_result=False)
        {}
        >>> compute_metrics((np.array([0]), np.array([1])))["overall_accuracy"]
        0.5
        """
        this_pass, is_last_batch = _current_pass()
        earlier_pass, counts = self._unfinished or (None, None)
        if counts is None or earlier_pass not in (this_pass, _ENDED):
            counts = ConfusionMatrix(self.counts.labels)
        self._unfinished = None
        outputs, truth = prediction[0], prediction[1]
        batches = zip(outputs, truth, strict=True) if isinstance(truth, list) else [(outputs, truth)]
        with _WORDS:
            for batch in batches:
                self._count(counts, *batch)
            if not compute_result:
                self._unfinished = (_ENDED if is_last_batch else this_pass, counts)
                return {}
            scores, self.counts = counts.scores(), counts
        results: dict[str, Any] = {
            "mean_iou": scores.miou,
            "mean_accuracy": scores.mean_accuracy,
            "overall_accuracy": scores.pixel_accuracy,
        }
        for key, values in (("iou", scores.iou.tolist()), ("accuracy", scores.recall.tolist())):
            if self._by_name:
                results |= {f"{key}_{name}": value for name, value in zip(scores.names, values, strict=True)}
            else:
                results[f"per_category_{key}"] = values
        return results

    def __getstate__(self) -> dict[str, Any]:
        """What is pickled: all but the counts of a pass that is under way, which cannot go on elsewhere."""
        is_under_way = self._unfinished and isinstance(self._unfinished[0], tuple)
        return vars(self) | {"_unfinished": None if is_under_way else self._unfinished}

    def _count(self, counts: ConfusionMatrix, outputs: Any, truth: Any) -> None:
        """Add one batch to `counts`. Of several outputs the logits come first, before any hidden states."""
        if isinstance(truth, tuple):
            raise ValueError(f"the Trainer passed {len(truth)} kinds of labels, not one class mask per image")
        predicted = countable(outputs[0] if isinstance(outputs, tuple | list) else outputs)
        if "float" in view("logits", predicted).layout[0]:
            counts.update(truth=countable(truth), logits=predicted, **self._reading)
        else:
            resize = None if self._reading["resize"] in LINEAR else self._reading["resize"]
            counts.update(truth=countable(truth), pred=predicted, resize=resize)


def _current_pass() -> tuple[object, bool]:
    """What tells one pass over a data loader from the next, and whether this is its last batch.

    The `Trainer` does not say when an evaluation begins, so Accelerate is asked for its active loader. That
    cannot show that the same loader has started again, as one with persistent workers does after Ctrl-C.
    `dataloader_references` can: it lists a loader whenever a pass begins, until one runs to its end. That
    list is no promised interface, so without it all passes over one loader are taken for the same.
    """
    accelerate = sys.modules.get("accelerate.state")
    if accelerate is None or (state := accelerate.GradientState()).active_dataloader is None:
        return None, False
    passes_begun = getattr(state, "dataloader_references", []).count(state.active_dataloader)
    return (weakref.ref(state.active_dataloader), passes_begun), state.end_of_dataloader
