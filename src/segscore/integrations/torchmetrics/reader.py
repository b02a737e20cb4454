"""A batch as torchmetrics passes it, into the accumulator that a score needs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from torch import Tensor

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.lists import LISTS, split_spacing
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.views import countable
from segscore.calibration import Calibration
from segscore.confusion import ConfusionMatrix
from segscore.curves import Curves
from segscore.labels.scheme import Labels
from segscore.multilabel import MultiLabel
from segscore.storage.accumulator import holding, state_of
from segscore.storage.columns import Measure
from segscore.storage.sample_ids import SampleId
from segscore.storage.state import State
from segscore.support.errors import Code

# The options that only some accumulators have. Each of the others refuses them.
_OF_CLASSES = {"absent", "mean_over", "measures", "threshold", "resize", "align_corners", "multilabel"}
_OPTIONS = {
    None: _OF_CLASSES,
    "Curves": {"mean_over", "multilabel"},
    "Calibration": {"bins", "probabilities"},
}


def require_options(score: str, source: str | None, **given: bool) -> None:
    """Raise if an option is given that means nothing for a score, which is one of `source`."""
    if unknown := [name for name, is_given in given.items() if is_given and name not in _OPTIONS[source]]:
        hint = "; for one score per pixel, pass classes=1" * (source == "Curves" and "threshold" in unknown)
        raise ValueError(f"{score} takes no {' and no '.join(unknown)}{hint}")


class Batch(NamedTuple):
    """The arguments of one update. Each tensor may be a list with one per sample."""

    preds: Any
    target: Any
    weights: Any = None
    truth_instances: Any = None
    pred_instances: Any = None
    spacing: Any = None
    ids: Sequence[SampleId] | None = None

    def countable(self) -> Batch:
        """The batch on a device that has a back end. Raises unless `preds` and `target` are tensors."""
        for name, given in (("preds", self.preds), ("target", self.target)):
            for item in given if isinstance(given, LISTS) and given else [given]:
                if not isinstance(item, Tensor):
                    article = "a" if item is given else "a list of"
                    raise TypeError(f"{name} must be a torch tensor, not {article} {type(item).__name__}")
        tensors = [each if each is None else _countable(each) for each in self[:5]]
        return Batch._make([*tensors, self.spacing, self.ids])

    @property
    def device(self) -> Any:
        return _first(self.target).device


class Reader:
    """Makes accumulators of one kind, and counts batches into them. Making one checks the options."""

    def __init__(
        self,
        source: str | None,
        labels: Labels,
        *,
        axis: int,
        threshold: Any,
        resize: str | None,
        align_corners: bool,
        measures: tuple[Measure, ...] = (),
        channel_ignore: Any = None,
        bins: int | None = None,
        probabilities: bool = False,
    ) -> None:
        """`channel_ignore` is None unless the target has a mask for each class."""
        self._source, self._axis, self._resize, self._probabilities = source, axis, resize, probabilities
        self._of_logits = {"threshold": threshold, "align_corners": align_corners}
        self._has_masks = channel_ignore is not None
        self._reads_instances = not self._has_masks and any(each._USES_IDS for each in measures)
        self.words = _words(axis, self._has_masks, source)
        self._template: Any
        if source == "Curves":
            self._template = Curves(labels, ignore=channel_ignore, multilabel=self._has_masks)
        elif source == "Calibration":
            self._template = Calibration(labels) if bins is None else Calibration(labels, bins)
        elif self._has_masks:
            self._template = MultiLabel(labels, ignore=channel_ignore, measures=measures)
            self._template._thresholds(threshold)
        else:
            self._template = ConfusionMatrix(labels, measures=measures)
        own_threshold = None if self._has_masks else threshold
        options = UpdateOptions(True, axis, own_threshold, resize, align_corners)
        options.check(len(labels))

    def blank(self) -> Any:
        """A new accumulator."""
        like = state_of(self._template)
        return holding(type(self._template), State(like.labels, like.measures, form=like.form))

    def split_off_last(self, batch: Batch) -> tuple[Batch | None, Batch]:
        """Of a batch with ids: views of all samples but the last, if it has several, and of the last."""
        count, preds = len(batch.ids or ()), batch.preds
        if self._axis == 0 and (self._has_masks or _are_floats(preds)):
            raise ValueError("with ids, axis 0 holds the samples, and so cannot be the class axis")
        for name, given in zip(batch._fields[:5], batch, strict=False):
            length = _length(given)
            if length != count and given is not None and not (name == "weights" and length in (None, 1)):
                raise ValueError(
                    f"there are {count} ids, but {name} has {length or 'no'} samples along axis 0"
                )
        if count == 1:
            return None, batch
        is_spaced = batch.spacing is not None and self._template.measures
        spacings = split_spacing(batch.spacing, count) if is_spaced else None
        whole: Sequence[Any] = batch._replace(spacing=spacings)
        head, last = (
            Batch._make(each[samples] if _length(each) == count else each for each in whole)
            for samples in (slice(-1), slice(-1, None))
        )
        return head, last

    def count(self, counts: Any, batch: Batch) -> None:
        """Add a batch to an accumulator, whole or not at all."""
        arguments = {"truth": batch.target, "weights": batch.weights}
        arguments |= self._of_bins(batch) if self._source else self._of_classes(batch)
        if self._reads_instances:
            arguments |= {"truth_instances": batch.truth_instances, "pred_instances": batch.pred_instances}
        with self.words:
            counts.update(**arguments)

    def _of_classes(self, batch: Batch) -> dict[str, Any]:
        """The arguments that `ConfusionMatrix.update` and `MultiLabel.update` share."""
        spacing = batch.spacing if self._template.measures else None
        shared = {"ids": batch.ids, "spacing": spacing, "resize": self._resize}
        if _are_floats(batch.preds):
            return {**shared, "logits": batch.preds, "axis": self._axis, **self._of_logits}
        return {**shared, "pred": batch.preds, "axis": self._axis if self._has_masks else 1}

    def _of_bins(self, batch: Batch) -> dict[str, Any]:
        """Those of `Curves.update` and `Calibration.update`."""
        if self._source == "Calibration" and not _are_floats(batch.preds):
            raise ValueError(
                "a calibration needs floating-point logits or probabilities, and preds holds labels"
            )
        return {"probabilities" if self._probabilities else "logits": batch.preds, "axis": self._axis}


def _countable(given: Any) -> Any:
    return [countable(item) for item in given] if isinstance(given, LISTS) else countable(given)


def _first(given: Any) -> Any:
    return given[0] if isinstance(given, LISTS) else given


def _are_floats(preds: Any) -> bool:
    kinds = {item.is_floating_point() for item in (preds if isinstance(preds, LISTS) else [preds])}
    if len(kinds) > 1:
        raise ValueError("preds mixes floating-point logits and integer labels")
    return True in kinds


def _length(given: Any) -> int | None:
    """That of a list or of an array's axis 0, and None for anything else."""
    return len(given) if isinstance(given, LISTS) or getattr(given, "ndim", None) else None


@lru_cache(maxsize=8)
def _words(axis: int, has_masks: bool, source: str | None) -> Vocabulary:
    """The adapter's names for the options of an accumulator's `update`, for the remedies in errors."""
    words: dict[str, Any] = {name: name for name in ("classes", "ignore", "axis", *_OPTIONS[source])}
    words["logits"] = "preds" if source else {"preds": Code("{}.float()")}
    if not (has_masks or source):
        words["one_hot_truth"] = {"target": Code(f"{{}}.argmax({axis})")}
    return Vocabulary(truth="target", pred="preds", **words)
