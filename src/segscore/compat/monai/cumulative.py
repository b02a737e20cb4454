"""What the five metrics share: a buffer of scores, cases by classes, which is gathered and reduced."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.compat.monai.batches import batches_of
from segscore.scoring import means
from segscore.scoring.counts import ratio
from segscore.support.arrays import on_host
from segscore.support.errors import abridge
from segscore.support.ranks import exchange, gather_in, in_job

_REDUCTIONS = "none", "mean", "sum", "mean_batch", "sum_batch", "mean_channel", "sum_channel"
_WORDS = Vocabulary()  # MONAI has none of the options that our remedies name.


class CumulativeMetric(ABC):
    """A metric that keeps the scores of each case until they are reduced. A subclass adds `_score`."""

    # As in MONAI, it is kept until the next batch, so that one rank alone may read the buffer again.
    _gathered: list[Tensor] | None

    def __init__(
        self, include_background: bool, reduction: Any, get_not_nans: bool, ignore_index: int | None
    ) -> None:
        _checked_reduction(reduction)
        self.include_background, self.reduction = include_background, reduction
        self.get_not_nans, self.ignore_index = get_not_nans, ignore_index
        self.reset()

    def __call__(
        self, y_pred: Tensor | Sequence[Tensor], y: Tensor | Sequence[Tensor], *, spacing: Any = None
    ) -> Tensor:
        """Score one batch, and keep its scores for `aggregate`.

        Parameters
        ----------
        y_pred, y : torch.Tensor or list of torch.Tensor
            The prediction and the truth: masks of 0 and 1, of shape (cases, channels, *space). In a list, as
            from `decollate_batch`, each case has the shape (channels, *space), and sizes may differ.
        spacing : float or list, optional
            For the surface metrics: the length of a voxel. One number, one per axis, or such a list per case.
            As in MONAI, that of a `MetaTensor` is not read.

        Returns
        -------
        torch.Tensor
            In float32, of shape (cases, classes), on the device of `y_pred`.

        Raises
        ------
        ValueError
            If the inputs are no tensors, their shapes do not fit, or a mask holds other values. On a GPU,
            `DiceMetric` and `MeanIoU` report such values when the buffer is read.
        TypeError
            If `DiceMetric` or `MeanIoU` is given a spacing.

        Examples
        --------
        >>> from segscore.compat.monai import DiceMetric
        >>> metric = DiceMetric()
        >>> metric(y_pred=torch.tensor([[[1, 0, 0]]]), y=torch.tensor([[[1, 1, 1]]]))
        tensor([[0.5000]])
        """
        batches, device = batches_of(y_pred, y, spacing)
        with _WORDS:
            found = [_as_tensor(self._score(*batch), device) for batch in batches]
        scores = found[0] if len(found) == 1 else torch.cat(found)
        self._batches.append(scores)
        self._gathered = None
        return scores

    def aggregate(
        self, reduction: Any = None
    ) -> Tensor | dict[str, float] | tuple[Tensor | dict[str, float], Tensor]:
        """Reduce the scores of all ranks' cases since the last `reset`. Every rank must call it.

        Parameters
        ----------
        reduction : str or monai.utils.MetricReduction, optional
            In place of the metric's own. "mean_batch" and "sum_batch" give a value per class, and
            "mean_channel" and "sum_channel" one per case. "mean" averages each case's classes first, "sum"
            adds everything, and "none" keeps it. NaN is left out, and the mean of nothing is 0.

        Returns
        -------
        torch.Tensor or tuple
            The scores; with `get_not_nans`, also how many values are behind each. Under `return_with_label`,
            the scores are a dict.

        Raises
        ------
        ValueError
            If no case was scored, there is no such reduction, or a GPU has met a value that is no class.

        Examples
        --------
        >>> from segscore.compat.monai import DiceMetric
        >>> metric = DiceMetric()
        >>> _ = metric(y_pred=torch.tensor([[[1, 0, 0]], [[1, 1, 1]]]), y=torch.ones(2, 1, 3))
        >>> metric.aggregate().item()
        0.75
        """
        reduction, buffer = _checked_reduction(reduction or self.reduction), self._of_all_ranks()
        if buffer is None:
            raise ValueError("there is nothing to aggregate; call the metric on a batch first")
        reduced = _reduced(on_host(buffer).astype(np.float64), reduction)
        values, counts = (_as_tensor(each, buffer.device) for each in reduced)
        scores = self._labelled(values, reduction)
        return (scores, counts) if self.get_not_nans else scores

    def get_buffer(self) -> Tensor | None:
        """The scores of all ranks' cases, in the order of the ranks. Every rank must call it, or `aggregate`.

        Returns
        -------
        torch.Tensor or None
            A copy, of shape (cases, classes). None if no case was scored.

        Raises
        ------
        ValueError
            If the batches differ in their classes, or a GPU has met a value that is no class.

        Examples
        --------
        >>> from segscore.compat.monai import DiceMetric
        >>> metric = DiceMetric()
        >>> _ = metric(y_pred=torch.ones(2, 1, 3), y=torch.ones(2, 1, 3))
        >>> metric.get_buffer().tolist()
        [[1.0], [1.0]]
        """
        buffer = self._of_all_ranks()
        return None if buffer is None else buffer.clone()

    def extend(self, scores: Any) -> None:
        """Add the scores of some cases to the buffer.

        Parameters
        ----------
        scores : array
            Of shape (cases, classes).

        Raises
        ------
        TypeError
            If it has another number of axes.

        Examples
        --------
        >>> from segscore.compat.monai import DiceMetric
        >>> metric = DiceMetric()
        >>> metric.extend([[0.5], [1.0]])
        >>> len(metric)
        2
        """
        tensor = torch.as_tensor(scores, dtype=torch.float32)
        if tensor.ndim != 2:
            raise TypeError(f"the buffer holds cases by classes, and not the shape {tuple(tensor.shape)}")
        self._batches.append(tensor)
        self._gathered = None

    def append(self, scores: Any) -> None:
        """Add the scores of one case to the buffer.

        Parameters
        ----------
        scores : array
            Of shape (classes,).

        Raises
        ------
        TypeError
            If it has another number of axes.

        Examples
        --------
        >>> from segscore.compat.monai import DiceMetric
        >>> metric = DiceMetric()
        >>> metric.append([0.5, 1.0])
        >>> metric.aggregate().item()
        0.75
        """
        self.extend(torch.as_tensor(scores)[None])

    def reset(self) -> None:
        """Forget all cases.

        Examples
        --------
        >>> from segscore.compat.monai import DiceMetric
        >>> metric = DiceMetric()
        >>> metric.append([1.0])
        >>> metric.reset()
        >>> len(metric)
        0
        """
        self._forget()

    def _forget(self) -> None:
        self._batches: list[Tensor] = []
        self._gathered = None

    def __len__(self) -> int:
        buffer = self._of_all_ranks()
        return 0 if buffer is None else len(buffer)

    def __str__(self) -> str:
        return type(self).__name__

    @abstractmethod
    def _score(self, y_pred: Tensor, y: Tensor, spacing: Any) -> Any:
        """The scores of a batch of plain tensors, cases by classes, in NumPy or on their device."""

    def _labelled(self, values: Tensor, reduction: str) -> Tensor | dict[str, float]:
        """The reduced scores as `aggregate` returns them."""
        return values

    def _local(self) -> list[Tensor]:
        """This rank's batches of scores."""
        return self._batches

    def _of_all_ranks(self) -> Tensor | None:
        if self._gathered is None:
            if in_job():
                ranks = exchange(lambda: [on_host(each) for each in self._local()], partial(gather_in, None))
                batches = [torch.from_numpy(each) for sent in ranks for each in sent]
            else:
                batches = self._local()
            if len(widths := sorted({each.shape[1] for each in batches})) > 1:
                raise ValueError(f"the batches have different numbers of classes: {abridge(widths)}")
            device = self._batches[0].device if self._batches else "cpu"
            self._gathered = [torch.cat([each.to(device) for each in batches])] if batches else []
        return self._gathered[0] if self._gathered else None


def refuse_per_component(per_component: bool) -> None:
    """Raise if scores per Voronoi region are asked for."""
    if per_component:
        raise ValueError(
            "per_component=True is not supported; for scores per lesion, see segscore.measures.Lesions"
        )


def _checked_reduction(given: Any) -> str:
    """A reduction's name, from that or from a member of MONAI's enum."""
    name = str(getattr(given, "value", given)).strip()
    if name not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {abridge(_REDUCTIONS)}, not {given!r}")
    return name


def _reduced(scores: NDArray[np.float64], reduction: str) -> tuple[Any, Any]:
    """The reduction of cases by classes, and the number of values behind each result, in MONAI's shapes."""
    if reduction == "none":
        return scores, scores == scores
    if reduction == "sum":
        return means.sum_defined(scores.ravel())
    if reduction == "mean":
        added, cases = means.sum_defined(means.mean(scores))
        return ratio(added, cases, 0.0)[None], cases
    added, counts = means.sum_defined(scores, axis=0 if reduction.endswith("batch") else 1)
    return (ratio(added, counts, 0.0) if reduction.startswith("mean") else added), counts


def _as_tensor(values: Any, device: Any) -> Tensor:
    if not isinstance(values, Tensor):
        values = torch.from_numpy(np.asarray(values, np.float32))
        if device.type == "cpu":
            return values
    return values.to(device, torch.float32)
