"""`DiceMetric` and `MeanIoU`, which read the counts of each case."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from segscore.backends.count_table import CountTable
from segscore.backends.dispatcher import locate
from segscore.backends.form import MATRIX, form_of
from segscore.backends.inputs.lookup import Lookup, lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.sample import SampleCounts
from segscore.compat.monai.batches import (
    first_channel,
    naming_bad_values,
    require_same_channels,
    scored_pixels,
)
from segscore.compat.monai.cumulative import CumulativeMetric, refuse_per_component
from segscore.labels.scheme import Labels
from segscore.scoring import formulas
from segscore.scoring.counts import Counts, as_floats
from segscore.support.arrays import AnyArray, namespace


class _OverlapMetric(CumulativeMetric):
    """A metric of each case's counts per class. A subclass names its formula."""

    _FORMULA: ClassVar[Callable[[Counts], AnyArray]]
    ignore_empty: bool

    def _forget(self) -> None:
        super()._forget()
        # By classes, form and device. Their sums are never read, but on a GPU they note bad values.
        self._tables: dict[tuple[int, bool, str], CountTable] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_batches": self._local(), "_tables": {}}

    def _local(self) -> list[Tensor]:
        for (classes, are_masks, _), table in self._tables.items():
            with naming_bad_values(None if are_masks else classes):
                table.wait()
        return super()._local()

    def _score(self, y_pred: Tensor, y: Tensor, spacing: Any) -> Any:
        if spacing is not None:
            raise TypeError(f"{self} takes no spacing, since it counts voxels")
        counts = self._count(y_pred, y, scored_pixels(y, self.ignore_index))
        values = type(self)._FORMULA(counts)
        if self.ignore_empty:
            return namespace(values).where(counts.truth > 0, values, np.nan)
        return namespace(values).where(counts.truth + counts.pred > 0, values, 1.0)

    def _count(self, y_pred: Tensor, y: Tensor, scored: Tensor | None) -> Counts:
        """The counts of the channels that are scored, cases by classes."""
        channels = require_same_channels(y_pred, y)
        if first_channel(self.include_background, channels):
            y_pred, y, channels = y_pred[:, 1:], y[:, 1:], channels - 1
        return self._counts_per_case(y_pred, y, scored, channels, are_masks=True)

    def _counts_per_case(
        self, y_pred: Tensor, y: Tensor, scored: Tensor | None, classes: int, are_masks: bool, first: int = 0
    ) -> Counts:
        """The counts of masks or of label maps, cases by the classes from `first` on."""
        device, views, options = locate(y, y_pred, scored, _options(y.shape[0]))
        if (table := self._tables.get(key := (classes, are_masks, device))) is None:
            table = self._tables[key] = CountTable(_lookup(classes, are_masks))
        with naming_bad_values(None if are_masks else classes):
            rows: Any = table.count(device, views, options)[1]
        hits, truth, pred, _ = SampleCounts.split(as_floats(rows), classes)
        if first:
            hits, truth, pred = hits[:, first:], truth[:, first:], pred[:, first:]
        return Counts(hits, truth, pred, None)  # Neither formula reads the scored pixels.


class DiceMetric(_OverlapMetric):
    """MONAI's `DiceMetric`: the Dice of each case and class.

    Parameters
    ----------
    include_background : bool
        Whether channel 0 is scored. A single channel always is.
    reduction : str or monai.utils.MetricReduction
        What `aggregate` does by default.
    get_not_nans : bool
        Whether `aggregate` also gives the number of values behind each score.
    ignore_empty : bool
        Whether a class that the truth lacks scores NaN. Otherwise it scores 1, or 0 if it is predicted.
    num_classes : int, optional
        With it, `y_pred` may be a map of labels, in one channel. `y` may always be one.
    return_with_label : bool or list of str
        Whether "mean_batch", as the metric's own reduction, gives a dict of floats, rounded to four places.
        Its keys are these names, or "label_" and each class's index.
    per_component : bool
        Must be false.
    ignore_index : int, optional
        Drops pixels: where a `y` of one channel has this value; or where a `y` of several has this channel,
        or, if there is no such channel, none.

    Raises
    ------
    ValueError
        If an option has no such value, or one that is not supported.

    Examples
    --------
    >>> metric = DiceMetric(False, "mean_batch", num_classes=3, return_with_label=["liver", "tumour"])
    >>> _ = metric(y_pred=torch.tensor([[[0, 1, 1, 2]]]), y=torch.tensor([[[0, 0, 1, 2]]]))
    >>> metric.aggregate()
    {'liver': 0.6667, 'tumour': 1.0}
    """

    _FORMULA = formulas.dice

    def __init__(
        self,
        include_background: bool = True,
        reduction: Any = "mean",
        get_not_nans: bool = False,
        ignore_empty: bool = True,
        num_classes: int | None = None,
        return_with_label: bool | Sequence[str] = False,
        per_component: bool = False,
        ignore_index: int | None = None,
    ) -> None:
        refuse_per_component(per_component)
        super().__init__(include_background, reduction, get_not_nans, ignore_index)
        self.ignore_empty, self.num_classes = ignore_empty, num_classes
        self.return_with_label, self.per_component = return_with_label, per_component

    def _count(self, y_pred: Tensor, y: Tensor, scored: Tensor | None) -> Counts:
        channels = y_pred.shape[1], y.shape[1]
        classes = channels[0] if self.num_classes is None else self.num_classes
        if channels == (classes, classes):
            return super()._count(y_pred, y, scored)
        if classes < 2 or any(1 < each < classes for each in channels):
            raise ValueError(
                f"y_pred has {channels[0]} channels and y has {channels[1]}, with "
                f"num_classes={self.num_classes}; each needs a channel for every class, or one channel of "
                "labels and num_classes"
            )
        first = first_channel(self.include_background, classes)
        if channels == (1, 1):
            return self._counts_per_case(y_pred, y, scored, classes, are_masks=False, first=first)
        if 1 in channels:  # A label that is no class would be in no mask, and go unnoticed.
            pred, truth = (each if each.shape[1] == 1 else _background(each) for each in (y_pred, y))
            self._counts_per_case(pred, truth, scored, max(classes, *channels), are_masks=False)
        y_pred, y = _masks(y_pred, first, classes), _masks(y, first, classes)
        return self._counts_per_case(y_pred, y, scored, classes - first, are_masks=True)

    def _labelled(self, values: Tensor, reduction: str) -> Tensor | dict[str, float]:
        if not (self.return_with_label and self.reduction == "mean_batch" and reduction.endswith("batch")):
            return values
        names = self.return_with_label
        if isinstance(names, bool):
            names = [f"label_{k + (not self.include_background)}" for k in range(len(values))]
        if len(names) != len(values):
            raise ValueError(
                f"return_with_label has {len(names)} names, but {len(values)} classes are scored"
            )
        return {name: round(value, 4) for name, value in zip(names, values.tolist(), strict=True)}


class MeanIoU(_OverlapMetric):
    """MONAI's `MeanIoU`: the IoU of each case and class.

    Parameters
    ----------
    include_background : bool
        Whether channel 0 is scored. A single channel always is.
    reduction : str or monai.utils.MetricReduction
        What `aggregate` does by default.
    get_not_nans : bool
        Whether `aggregate` also gives the number of values behind each score.
    ignore_empty : bool
        Whether a class that the truth lacks scores NaN. Otherwise it scores 1, or 0 if it is predicted.
    ignore_index : int, optional
        Drops pixels: where a `y` of one channel has this value; or where a `y` of several has this channel,
        or, if there is no such channel, none.

    Raises
    ------
    ValueError
        If an option has no such value, or one that is not supported.

    Examples
    --------
    >>> MeanIoU()(y_pred=torch.tensor([[[1, 0], [0, 1]]]), y=torch.tensor([[[1, 1], [0, 0]]]))
    tensor([[0.5000,    nan]])
    """

    _FORMULA = formulas.iou

    def __init__(
        self,
        include_background: bool = True,
        reduction: Any = "mean",
        get_not_nans: bool = False,
        ignore_empty: bool = True,
        ignore_index: int | None = None,
    ) -> None:
        super().__init__(include_background, reduction, get_not_nans, ignore_index)
        self.ignore_empty = ignore_empty


def _masks(given: Tensor, first: int, classes: int) -> Tensor:
    """The masks of the classes from `first` on, out of a map of labels or out of more masks."""
    if given.shape[1] > 1:
        return given[:, first:classes]
    indices = torch.arange(first, classes, device=given.device)
    return given == indices.reshape(-1, *[1] * (given.ndim - 2))


def _background(like: Tensor) -> Tensor:
    """A map of labels that are all 0, which takes no memory."""
    return like.new_zeros((), dtype=torch.uint8).expand_as(like[:, :1])


@lru_cache(maxsize=64)
def _lookup(classes: int, are_masks: bool) -> Lookup:
    if not are_masks:
        return lookup_of(Labels(classes), form=MATRIX)
    return lookup_of(Labels(2), form=form_of("channels", classes, ignored=((),) * classes))


@lru_cache(maxsize=64)
def _options(cases: int) -> UpdateOptions:
    """The shapes say what is a mask, so there is no need to check whether labels look one-hot."""
    return UpdateOptions(samples=cases, is_window=True)
