"""What torchmetrics does with a metric's state: steps, resets, merges, syncs and checkpoints.

It expects that state to be tensors, which it moves, copies, compares and gathers. Ours is a list of `Part`,
and this class overrides the public methods that need more than those offer. No private name of torchmetrics
is used.
"""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
import torchmetrics
from torch import Tensor

from segscore.calibration import Calibration
from segscore.confusion import ConfusionMatrix
from segscore.curves import Curves
from segscore.integrations.torchmetrics.parts import (
    Part,
    as_tensor,
    from_tensor,
    require_new,
    require_same_unit,
    total,
    without_padding,
)
from segscore.labels.scheme import Labels
from segscore.multilabel import MultiLabel
from segscore.storage.accumulator import state_of
from segscore.support.ranks import exchange

_STATE = "pixel_counts"
_ALL_RANKS = "all ranks"  # In place of a device, for the counts between `sync` and `unsync`.

_Method = TypeVar("_Method")
_Score = TypeVar("_Score")
uncompiled: Callable[[_Method], _Method] = torch.compiler.disable
"""Keeps `torch.compile`, on a whole LightningModule, out of code that passes raw addresses."""


class CountingMetric(torchmetrics.Metric):  # type: ignore[misc]
    """A metric whose state is accumulators. A subclass adds `update`, `compute` and the two methods below."""

    is_differentiable = full_state_update = False
    labels: Labels

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state(_STATE, [])

    @abstractmethod
    def _blank(self) -> Any:
        """A new accumulator."""

    @abstractmethod
    def _step_score(self) -> Any:
        """The score of a state that holds one batch."""

    @uncompiled
    def forward(self, *args: Any, **kwargs: Any) -> Tensor | dict[str, Tensor]:
        """Count one batch and return its own score. Calling the metric does this.

        Parameters
        ----------
        *args, **kwargs
            The arguments of `update`: `preds`, `target` and its options.

        Returns
        -------
        torch.Tensor or dict
            The batch's score, shaped like that of `compute`. It is NaN if the batch has no scored pixel, or
            its scores are too crowded for a curve; `compute` raises if that is so of all batches together.

        Raises
        ------
        TypeError, ValueError
            As `update` does. The metric is then as it was before.
        TorchMetricsUserError
            Between `sync` and `unsync`.

        Examples
        --------
        >>> from segscore.integrations.torchmetrics import SegmentationScore
        >>> metric = SegmentationScore(2, "pixel_accuracy")
        >>> [metric(torch.tensor([label]), torch.tensor([0])).item() for label in (0, 1)]
        [1.0, 0.0]
        >>> metric.compute().item()
        0.5
        """
        count = partial(self.update, *args, **kwargs)
        return self._step(count, partial(self._batch_score, self.dist_sync_on_step), is_same_rank=True)

    def counts(self) -> ConfusionMatrix | MultiLabel | Curves | Calibration:
        """The counts that `compute` scores, for tables, plots and `save`. Every rank must call it.

        Returns
        -------
        ConfusionMatrix, MultiLabel, Curves or Calibration
            A copy, of NumPy arrays.

        Raises
        ------
        ValueError
            If a GPU has met a label that is no class.

        Examples
        --------
        >>> from segscore.integrations.torchmetrics import SegmentationScore
        >>> metric = SegmentationScore(2)
        >>> metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]))
        >>> metric.counts().matrix.tolist()
        [[1, 1], [0, 1]]
        """
        needed = self.sync_on_compute and all(each.device != _ALL_RANKS for each in self.pixel_counts)
        with self.sync_context(self.dist_sync_fn, should_sync=needed, should_unsync=needed):
            counts: ConfusionMatrix | MultiLabel | Curves | Calibration = self._local()
            return counts

    def reset(self) -> None:
        """Forget all batches.

        Examples
        --------
        >>> from segscore.integrations.torchmetrics import SegmentationScore
        >>> metric = SegmentationScore(1)
        >>> metric.update(torch.tensor([0]), torch.tensor([0]))
        >>> metric.reset()
        >>> metric.counts().matrix.tolist()
        [[0]]
        """
        self.pixel_counts: list[Part] = []  # Wrappers may hold the old list, which `super` empties.
        super().reset()

    def merge_state(self, incoming_state: CountingMetric | dict[str, Any]) -> None:
        """Add the counts of another metric, as one update. The two share nothing afterwards.

        Parameters
        ----------
        incoming_state : SegmentationScore or dict
            The other metric, or its `metric_state`.

        Raises
        ------
        ValueError
            If it is neither, has other labels, or repeats an id but that of either one's last sample.
        TorchMetricsUserError
            Between `sync` and `unsync`.

        Examples
        --------
        >>> from segscore.integrations.torchmetrics import SegmentationScore
        >>> metric, other = SegmentationScore(1), SegmentationScore(1)
        >>> other.update(torch.tensor([0]), torch.tensor([0]))
        >>> metric.merge_state(other)
        >>> metric.counts().matrix.tolist()
        [[1]]
        """
        self._step(partial(self._copy_in, incoming_state), lambda: None, is_same_rank=False)

    def sync(
        self,
        dist_sync_fn: Callable[..., Any] | None = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Callable[[], bool] | None = None,
    ) -> None:
        """Hold the sum of all ranks' counts until `unsync`. `compute` does both by itself.

        Parameters
        ----------
        dist_sync_fn : callable, optional
            Takes a tensor and `group=`, and returns that of each rank. Their lengths differ.
        process_group : torch.distributed.ProcessGroup, optional
            The ranks to sum over, if not those that the metric was made with.
        should_sync : bool
            If false, nothing is done.
        distributed_available : callable, optional
            Says whether the program has ranks. If it has none, nothing is done.

        Raises
        ------
        ValueError
            On every rank, if their labels differ, an id repeats but that of a rank's last sample, or a GPU
            has met a label that is no class.
        TorchMetricsUserError
            If the metric is synced already.

        Examples
        --------
        >>> from segscore.integrations.torchmetrics import SegmentationScore
        >>> metric = SegmentationScore(1)
        >>> metric.update(torch.tensor([0]), torch.tensor([0]))
        >>> metric.sync(lambda tensor, group: [tensor, tensor], distributed_available=lambda: True)
        >>> metric.counts().matrix.tolist()
        [[2]]
        >>> metric.unsync()
        >>> metric.counts().matrix.tolist()
        [[1]]
        """
        if should_sync and (distributed_available or self.distributed_available_fn)():
            gather_tensors = dist_sync_fn or torchmetrics.utilities.distributed.gather_all_tensors
            ranks = exchange(self._to_send, partial(self._gather, gather_tensors, process_group))
            counts = total([Part(*each) for sent in ranks for each in sent], self._blank())
            super().sync(distributed_available=lambda: True)  # It sends no state, but keeps it for `unsync`.
            self.pixel_counts = [Part(counts, _ALL_RANKS)]

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """What a checkpoint holds of the metric: nothing, unless `persistent(True)` was called.

        Parameters
        ----------
        destination : dict, optional
            The dict to add to. By default, a new one.
        prefix : str
            What each key starts with.
        keep_vars : bool
            As for `torch.nn.Module.state_dict`. Counts have no gradient, so it changes nothing.

        Returns
        -------
        dict
            Under "pixel_counts", a tensor of shape (classes, classes + 1): the matrix, then `missed`.
            Counts that are more than such a matrix are a tensor of bytes.

        Raises
        ------
        ValueError
            If a GPU has met a label that is no class.

        Examples
        --------
        >>> from segscore.integrations.torchmetrics import SegmentationScore
        >>> metric = SegmentationScore(2)
        >>> metric.persistent(True)
        >>> metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]))
        >>> metric.state_dict()["pixel_counts"].tolist()
        [[1, 1, 0], [0, 1, 0]]
        """
        state: dict[str, Any] = super().state_dict(destination, prefix, keep_vars)
        if prefix + _STATE in state:
            state[prefix + _STATE] = as_tensor(self.pixel_counts or [Part(self._blank())])
        return state

    def __setattr__(self, name: str, value: Any) -> None:
        """Turn saved tensors back into counts: torchmetrics loads by assigning, before any hook runs."""
        if name != _STATE:
            super().__setattr__(name, value)
        elif isinstance(value, list):
            items = (self._restored(item) if torch.is_tensor(item) else [item] for item in value)
            self.__dict__[_STATE] = [part for parts in items for part in parts]
        else:  # The one tensor of `state_dict`.
            loaded = self._restored(value)
            self.reset()
            self.merge_state(self.metric_state | {_STATE: loaded})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Declare the state afresh: in pickles of 0.1.0 it has a reduction that `sync` would fail on."""
        super().__setstate__(state)
        self.add_state(_STATE, [], persistent=_STATE in super().state_dict())
        self.pixel_counts = state[_STATE]

    def _step(self, count: Callable[[], None], score: Callable[[], _Score], is_same_rank: bool) -> _Score:
        """Add what `count()` puts into an empty state, all or nothing; return its `score()`.

        The base class's `forward` runs the two as `update` and `compute`. Only that way does it count the
        update, drop its cached result, and keep the step's score where Lightning looks for it. It is not
        told of `dist_sync_on_step`, under which it would count twice.
        """
        before = self.__dict__.copy()
        stand_ins = {"update": count, "compute": score, "dist_sync_on_step": False}
        try:
            self.__dict__.update(stand_ins, pixel_counts=[])
            result: _Score = super().forward()
            # Not the other way: the members of a compute group share their counts.
            self._follow(before[_STATE], is_same_rank)
            self.__dict__.update({name: before[name] for name in stand_ins})
        except BaseException:
            self.__dict__.update(before)  # The base class, cut short, would also stop syncing in `compute`.
            raise
        return result

    def _on(self, device: Any) -> Part:
        """The part that takes the batches on a device. It starts empty on first use."""
        for part in self.pixel_counts:
            if part.device == device and not part.is_last:
                return part
        self.pixel_counts = [*self.pixel_counts, part := Part(self._blank(), device)]
        return part

    def _settle(self, part: Part) -> None:
        """Add a part to the one that takes the batches on its device. It stays as it is."""
        own = self._on(part.device)
        own.counts += part.counts
        own.ids |= part.ids

    def _settle_last_samples(self) -> None:
        """Stop keeping samples apart, since another follows them."""
        self.pixel_counts = without_padding(self.pixel_counts)
        for last in [part for part in self.pixel_counts if part.is_last]:
            self._settle(last)
            self.pixel_counts = [part for part in self.pixel_counts if part is not last]

    def _follow(self, earlier: list[Part], is_same_rank: bool) -> None:
        """Put some parts before those of the state. They stay as they are."""
        if not any(part.ids or state_of(part.counts).samples.size for part in earlier):
            for part in earlier:  # Without samples the order is of no account, and this way needs no copy.
                self._settle(part)
            return
        later, self.pixel_counts = self.pixel_counts, []
        for part in later:
            require_same_unit(part, earlier)
        if is_same_rank:
            require_new([each for part in later for each in part.ids], earlier)
            earlier = [Part(part.counts, part.device, part.ids) for part in without_padding(earlier)]
        self._take([*earlier, *later])

    def _take(self, parts: list[Part]) -> None:
        """Add copies of some parts to the state. A rank's last sample stays apart."""
        for part in parts:
            if part.is_last:
                self.pixel_counts = [*self.pixel_counts, copy.deepcopy(part)]
            else:
                if part.ids and self.pixel_counts:
                    require_new(list(part.ids), (own for own in self.pixel_counts if not own.is_last))
                self._settle(part)

    def _copy_in(self, incoming_state: CountingMetric | dict[str, Any]) -> None:
        """Fill an empty state with another metric's counts. The base class checks them, but shares them."""
        super().merge_state(incoming_state)
        shared, self.pixel_counts = self.pixel_counts, []
        self._take(shared)

    def _local(self) -> Any:
        """The sum of the state, on the host."""
        return total(self.pixel_counts, self._blank())

    def _to_send(self) -> list[tuple[Any, ...]]:
        """The arguments of each part, for other ranks. Its pickle may lack the labels, which must agree."""
        parts = self.pixel_counts or [Part(self._blank())]
        return [(part.counts.to_host(), None, part.ids, part.is_last) for part in parts]

    def _gather(self, gather_tensors: Callable[..., Any], group: Any, message: bytes) -> list[bytes]:
        """Every rank's message, sent as a tensor on the metric's device."""
        with torch.inference_mode(False):  # Gloo's own thread may not write to inference tensors.
            mine = torch.frombuffer(bytearray(message), dtype=torch.uint8).to(self.device)
            everyones = gather_tensors(mine, group=group or self.process_group)
        return [each.cpu().numpy().tobytes() for each in everyones]

    def _batch_score(self, over_ranks: bool) -> Any:
        with self.sync_context(self.dist_sync_fn, should_sync=over_ranks):
            return self._step_score()

    def _restored(self, tensor: Tensor) -> list[Part]:
        """The parts in a checkpoint's tensor. Raises if they count something else than this metric does."""
        parts = from_tensor(tensor, self.labels, _STATE)
        if parts:
            total(parts[:1], self._blank())
        return parts
