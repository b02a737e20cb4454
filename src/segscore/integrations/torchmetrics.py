"""One segscore score as a `torchmetrics.Metric`.

torchmetrics expects a metric's state to be tensors, which it moves, copies, compares and gathers. Ours are
`ConfusionMatrix` objects, one for each device that batches came on, since only those can count on a GPU
without waiting for it. `_DeviceCounts` lets each pass as an item of a list state, and `SegmentationScore`
overrides the public methods that need more than that. No private name of torchmetrics is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.views import countable
from segscore.confusion import ConfusionMatrix
from segscore.integrations.exchange import summed
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels, check_absent
from segscore.scoring import means
from segscore.scoring.catalogue import OF_MATRIX
from segscore.scoring.counts import Counts
from segscore.storage.accumulator import holding, state_of
from segscore.storage.state import Snapshot, State
from segscore.support.errors import Code, abridge
from segscore.support.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

torchmetrics = require("torchmetrics", "segscore.integrations.torchmetrics")
torch = require("torch", "segscore.integrations.torchmetrics")
from torch import Tensor  # noqa: E402  After `require`, whose error says what to install.

__all__ = ["SegmentationScore"]

_STATE = "pixel_counts"
_ALL_RANKS = "all ranks"  # In place of a device, for the counts between `sync` and `unsync`.

_Method = TypeVar("_Method")
_uncompiled: Callable[[_Method], _Method] = torch.compiler.disable
"""Keeps `torch.compile`, on a whole LightningModule, out of code that passes raw addresses."""


class _DeviceCounts:
    """The counts of the batches on one device, with as much of a tensor's interface as torchmetrics calls.

    Moves and casts, of the metric or of a wrapper around it, leave the counts where and what they are.
    Counts that were loaded have no `device`. Like those of `_ALL_RANKS`, they lie on the host and take no
    more batches.
    """

    shape, dtype = (), None

    def __init__(self, counts: ConfusionMatrix, device: Any = None) -> None:
        self.counts, self.device = counts, device

    def __deepcopy__(self, memo: dict[int, Any]) -> _DeviceCounts:
        """A copy on the same device, which does not wait for it. The adapter keeps no samples."""
        return _DeviceCounts(self.counts.without_samples(), self.device)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a plain tensor, which names no class of ours, and which `weights_only` can load."""
        return _as_tensor(self.counts.to_host()).__reduce_ex__(protocol)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        """The answers to `torch.allclose`, from `MetricCollection`, and `torch.empty_like`, from `to_empty`.

        A collection updates only one of the metrics whose states are close after the first batch. Metrics
        with other options can agree on that batch and differ on the next, so the answer is always no.
        """
        return {torch.allclose: False, torch.empty_like: args[0]}.get(function, NotImplemented)

    def to(self, *args: Any, **kwargs: Any) -> _DeviceCounts:
        """These very counts, whatever the device or the dtype."""
        return self

    cpu = cuda = xpu = ipu = mtia = type = share_memory_ = to

    def is_floating_point(self) -> bool:
        """What `Module.to` asks before it casts."""
        return False

    is_complex = is_floating_point

    def dim(self) -> int:
        """What `Module.to` asks before it changes a memory format."""
        return 0


_Part = _DeviceCounts  # Its name in the pickles of 0.1.0.


class SegmentationScore(torchmetrics.Metric):  # type: ignore[misc,name-defined]
    """A `torchmetrics.Metric` that gives one score of all batches so far, as a float64 tensor.

    The prediction comes first, as in torchmetrics. Floating-point predictions are logits, and integer ones
    are labels.

    Parameters
    ----------
    classes : int, iterable of str, or Labels
        The number of classes, their names, or a label scheme.
    score : str
        The name of an attribute of `Scores`, such as "miou", "mean_dice" or, per class, "iou".
    ignore : int or iterable of int, optional
        Values of the target whose pixels are dropped.
    absent : str, optional
        How a class that is in neither input enters a mean, as in `ConfusionMatrix.scores`.
    mean_over : iterable of int or str, optional
        The classes that enter a mean. By default, this and `absent` are as the labels say.
    axis : int
        The class axis of logits.
    threshold : float, optional
        For logits of one channel: a pixel is class 1 where they exceed it.
    resize : str, optional
        How predictions are scaled to the target, such as "bilinear", as in `ConfusionMatrix.update`.
    align_corners : bool
        For bilinear resizing, as in `torch.nn.functional.interpolate`.
    **kwargs
        The options of `torchmetrics.Metric`, such as `sync_on_compute` and `process_group`.

    Raises
    ------
    ValueError
        If an option is unknown, has no such value, or does not suit the classes.

    Examples
    --------
    >>> metric = SegmentationScore(2, "pixel_accuracy", ignore=255)
    >>> metric.update(torch.tensor([0, 1, 1, 0]), torch.tensor([0, 0, 1, 255]))
    >>> metric.compute()
    tensor(0.6667, dtype=torch.float64)
    """

    is_differentiable = full_state_update = False
    plot_legend_name = "Class"

    def __init__(
        self,
        classes: int | Iterable[str] | Labels,
        score: str = "miou",
        *,
        ignore: int | Iterable[int] | None = (),
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
        axis: int = 1,
        threshold: float | None = None,
        resize: str | None = None,
        align_corners: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if score not in OF_MATRIX:
            raise ValueError(f"score must be one of {abridge(OF_MATRIX, len(OF_MATRIX))}, not {score!r}")
        self.labels, self.score = as_labels(classes, ignore), score
        self._absent = self.labels.absent if absent is None else check_absent(absent)
        self._mean_over = None if mean_over is None else self.labels.indices(mean_over)
        self._in_mean = means.mean_classes(self.labels, self._mean_over)
        self._reading: dict[str, Any] = {"axis": axis, "threshold": threshold, "align_corners": align_corners}
        self._resize = resize
        UpdateOptions(logits=True, resize=resize, **self._reading).check(len(self.labels))
        self.add_state(_STATE, [])

    @property
    def higher_is_better(self) -> bool:
        """Which way the score improves, for `MetricTracker` and `plot`."""
        return OF_MATRIX[self.score].better == "higher"

    @_uncompiled
    def update(self, preds: Tensor, target: Tensor, weights: Tensor | float | None = None) -> None:
        """Count one batch where it lies, or on the host if that device has no back end.

        Parameters
        ----------
        preds : torch.Tensor
            Integer labels in the shape of `target`, or floating-point logits, which also have a class axis.
            Under `resize`, their height and width may differ from the target's.
        target : torch.Tensor
            The true labels, of any shape, such as (samples, height, width).
        weights : torch.Tensor or float, optional
            What each pixel counts for, as in `ConfusionMatrix.update`. A bool tensor is a mask.

        Raises
        ------
        TypeError
            If `preds` or `target` is no tensor.
        ValueError
            If the shapes do not fit, or a label is no class. On a GPU, `compute` reports such a label.

        Examples
        --------
        >>> metric = SegmentationScore(2)
        >>> metric.update(torch.tensor([[2.0, 1.0], [0.0, 3.0]]), torch.tensor([0, 0]))
        >>> metric.counts().matrix.tolist()
        [[1, 1], [0, 0]]
        """
        for name, given in (("preds", preds), ("target", target)):
            if not isinstance(given, Tensor):
                raise TypeError(f"{name} must be a torch tensor, not a {type(given).__name__}")
        preds, target, weights = map(countable, (preds, target, weights))
        pred = {"logits": preds, **self._reading} if preds.is_floating_point() else {"pred": preds}
        with _words(self._reading["axis"]):
            self._on(target.device).counts.update(truth=target, weights=weights, resize=self._resize, **pred)

    @_uncompiled
    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """Count one batch and return its own score. Calling the metric does this.

        Parameters
        ----------
        *args, **kwargs
            The arguments of `update`: `preds`, `target` and, optionally, `weights`.

        Returns
        -------
        torch.Tensor
            The batch's score, shaped like that of `compute`. It is NaN if the batch has no scored pixel.

        Raises
        ------
        TypeError, ValueError
            As `update` does. The metric is then as it was before.
        TorchMetricsUserError
            Between `sync` and `unsync`.

        Examples
        --------
        >>> metric = SegmentationScore(2, "pixel_accuracy")
        >>> [metric(torch.tensor([label]), torch.tensor([0])).item() for label in (0, 1)]
        [1.0, 0.0]
        >>> metric.compute().item()
        0.5
        """
        return self._step(self.update, partial(self._batch_score, self.dist_sync_on_step), *args, **kwargs)

    def compute(self) -> Tensor:
        """The score of all ranks' batches since the last `reset`. Every rank must call it.

        Returns
        -------
        torch.Tensor
            A float64 scalar, or shape (classes,) for a score per class. It is on the metric's GPU, if any.

        Raises
        ------
        ValueError
            If no pixel was scored, or a GPU has met a label that is no class.

        Examples
        --------
        >>> metric = SegmentationScore(2, "recall")
        >>> metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]))
        >>> metric.compute().tolist()
        [0.5, 1.0]
        """
        with _words(self._reading["axis"]):
            scores = self._local().scores(self._absent, self._mean_over)
        return self._placed(getattr(scores, self.score))

    def counts(self) -> ConfusionMatrix:
        """The counts that `compute` scores, for tables, plots and `save`. Every rank must call it.

        Returns
        -------
        ConfusionMatrix
            A copy, of NumPy arrays.

        Raises
        ------
        ValueError
            If a GPU has met a label that is no class.

        Examples
        --------
        >>> metric = SegmentationScore(2)
        >>> metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]))
        >>> metric.counts().matrix.tolist()
        [[1, 1], [0, 1]]
        """
        needed = self.sync_on_compute and all(each.device != _ALL_RANKS for each in self.pixel_counts)
        with self.sync_context(self.dist_sync_fn, should_sync=needed, should_unsync=needed):
            return self._local()

    def reset(self) -> None:
        """Forget all batches.

        Examples
        --------
        >>> metric = SegmentationScore(1)
        >>> metric.update(torch.tensor([0]), torch.tensor([0]))
        >>> metric.reset()
        >>> metric.counts().matrix.tolist()
        [[0]]
        """
        self.pixel_counts: list[_DeviceCounts] = []  # Wrappers may hold the old list, which `super` empties.
        super().reset()

    def merge_state(self, incoming_state: SegmentationScore | dict[str, Any]) -> None:
        """Add the counts of another metric, as one update. The two share nothing afterwards.

        Parameters
        ----------
        incoming_state : SegmentationScore or dict
            The other metric, or its `metric_state`.

        Raises
        ------
        ValueError
            If it is neither, or has other labels.
        TorchMetricsUserError
            Between `sync` and `unsync`.

        Examples
        --------
        >>> metric, other = SegmentationScore(1), SegmentationScore(1)
        >>> other.update(torch.tensor([0]), torch.tensor([0]))
        >>> metric.merge_state(other)
        >>> metric.counts().matrix.tolist()
        [[1]]
        """
        self._step(self._copy_in, lambda: None, incoming_state)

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
            On every rank, if their labels differ, or a GPU has met a label that is no class.
        TorchMetricsUserError
            If the metric is synced already.

        Examples
        --------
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
            total = summed(self._local, partial(self._gather, gather_tensors, process_group))
            super().sync(distributed_available=lambda: True)  # It sends no state, but keeps it for `unsync`.
            self.pixel_counts = [_DeviceCounts(total, _ALL_RANKS)]

    def plot(self, val: Tensor | list[Tensor] | None = None, ax: Any = None) -> tuple[Figure | None, Axes]:
        """Plot the score, or a list of earlier ones, as other metrics do.

        Parameters
        ----------
        val : torch.Tensor or list of torch.Tensor, optional
            Results of `compute` or `forward`. By default, `compute` is called.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        tuple
            The new figure, or None if `ax` was given, and the axes.

        Raises
        ------
        ModuleNotFoundError
            If Matplotlib is not installed.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> _, axes = SegmentationScore(2).plot(torch.tensor(0.5), ax=Figure().subplots())
        >>> axes.get_ylabel()
        'SegmentationScore'
        """
        val = self.compute() if val is None else val
        draw, name = torchmetrics.utilities.plot.plot_single_or_multi_val, type(self).__name__
        figure, axes = draw(val, ax, self.higher_is_better, legend_name=self.plot_legend_name, name=name)
        return figure, axes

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

        Raises
        ------
        ValueError
            If a GPU has met a label that is no class.

        Examples
        --------
        >>> metric = SegmentationScore(2)
        >>> metric.persistent(True)
        >>> metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]))
        >>> metric.state_dict()["pixel_counts"].tolist()
        [[1, 1, 0], [0, 1, 0]]
        """
        state: dict[str, Any] = super().state_dict(destination, prefix, keep_vars)
        if prefix + _STATE in state:
            state[prefix + _STATE] = _as_tensor(self._local())
        return state

    def __setattr__(self, name: str, value: Any) -> None:
        """Turn saved tensors back into counts: torchmetrics loads by assigning, before any hook runs."""
        if name != _STATE:
            super().__setattr__(name, value)
        elif isinstance(value, list):
            self.__dict__[_STATE] = [self._restored(one) if torch.is_tensor(one) else one for one in value]
        else:  # The one tensor of `state_dict`.
            loaded = self._restored(value)
            self.reset()
            self.merge_state(self.metric_state | {_STATE: [loaded]})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Declare the state afresh: in pickles of 0.1.0 it has a reduction that `sync` would fail on."""
        super().__setstate__(state)
        self.add_state(_STATE, [], persistent=_STATE in super().state_dict())
        self.pixel_counts = state[_STATE]

    def _step(self, count: Callable[..., None], score: Callable[[], Any], *args: Any, **kwargs: Any) -> Any:
        """Add what `count(*args, **kwargs)` puts into an empty state, all or nothing; return its `score()`.

        The base class's `forward` runs the two as `update` and `compute`. Only that way does it count the
        update, drop its cached result, and keep the step's score where Lightning looks for it. It is not
        told of `dist_sync_on_step`, under which it would count twice.
        """
        before = self.__dict__.copy()
        stand_ins = {"update": count, "compute": score, "dist_sync_on_step": False}
        try:
            self.__dict__.update(stand_ins, pixel_counts=[])
            result = super().forward(*args, **kwargs)
            self._add(before[_STATE])  # Not the other way: the members of a compute group share their counts.
            self.__dict__.update({name: before[name] for name in stand_ins})
        except BaseException:
            self.__dict__.update(before)  # The base class, cut short, would also stop syncing in `compute`.
            raise
        return result

    def _on(self, device: Any) -> _DeviceCounts:
        """The state's counts on a device. They start empty on first use."""
        if device not in [each.device for each in self.pixel_counts]:
            self.pixel_counts = [*self.pixel_counts, _DeviceCounts(ConfusionMatrix(self.labels), device)]
        return next(each for each in self.pixel_counts if each.device == device)

    def _add(self, more: list[_DeviceCounts]) -> None:
        """Add counts to the state in place, each on its own device. `more` stays as it is."""
        for each in more:
            self._on(each.device).counts += each.counts

    def _copy_in(self, incoming_state: SegmentationScore | dict[str, Any]) -> None:
        """Fill an empty state with another metric's counts. The base class checks them, but shares them."""
        super().merge_state(incoming_state)
        shared, self.pixel_counts = self.pixel_counts, []
        self._add(shared)

    def _local(self) -> ConfusionMatrix:
        """The sum of the state, on the host."""
        return sum((each.counts.to_host() for each in self.pixel_counts), ConfusionMatrix(self.labels))

    def _gather(self, gather_tensors: Callable[..., Any], group: Any, message: bytes) -> list[bytes]:
        """Every rank's message, sent as a tensor on the metric's device."""
        with torch.inference_mode(False):  # Gloo's own thread may not write to inference tensors.
            mine = torch.frombuffer(bytearray(message), dtype=torch.uint8).to(self.device)
            everyones = gather_tensors(mine, group=group or self.process_group)
        return [each.cpu().numpy().tobytes() for each in everyones]

    def _batch_score(self, over_ranks: bool) -> Tensor:
        """The score of a state that holds one batch."""
        with _words(self._reading["axis"]), self.sync_context(self.dist_sync_fn, should_sync=over_ranks):
            return self._unchecked_score(self.pixel_counts[0].counts)

    def _unchecked_score(self, counts: ConfusionMatrix) -> Any:
        """The score without a look at any value, which would stall a GPU. `compute` reports bad labels."""
        matrix, missed = state_of(counts).table.read(check=False)
        margins = Counts.of_matrix(matrix, missed)
        chosen = _selection(self._in_mean, len(missed), getattr(missed, "device", "cpu"))
        return self._placed(means.value_of(OF_MATRIX[self.score], margins, self._absent, chosen))

    def _placed(self, score: Any) -> Tensor:
        """A score as a tensor on the metric's GPU, if it has one. Other accelerators may lack float64."""
        tensor = score if isinstance(score, Tensor) else torch.tensor(score, dtype=torch.float64)
        return tensor.to(self.device) if self.device.type == "cuda" else tensor

    def _restored(self, tensor: Tensor) -> _DeviceCounts:
        """The counts that `_as_tensor` was given."""
        table, classes = tensor.cpu().numpy(), len(self.labels)
        if table.shape != (classes, classes + 1):
            raise ValueError(f"{_STATE} holds counts of {len(table)} classes, not of {classes}")
        return _DeviceCounts(holding(ConfusionMatrix, State.restore(Snapshot(self.labels, table))))


def _as_tensor(counts: ConfusionMatrix) -> Tensor:
    """Counts on the host as they are saved, (classes, classes + 1): the matrix, then the missed pixels."""
    return torch.from_numpy(np.column_stack([counts.matrix, counts.missed]))


@lru_cache(maxsize=64)
def _selection(chosen: frozenset[int] | range, classes: int, device: Any) -> Any:
    """The mask of a mean's classes. Making it copies from the host, so it is kept."""
    return means.selection(
        chosen, np.empty(classes) if device == "cpu" else torch.empty(classes, device=device)
    )


@lru_cache(maxsize=8)
def _words(axis: int) -> Vocabulary:
    """The adapter's names for the options of `ConfusionMatrix.update`, for the remedies in errors."""
    return Vocabulary(
        truth="target",
        pred="preds",
        logits={"preds": Code("{}.float()")},
        one_hot_truth={"target": Code(f"{{}}.argmax({axis})")},
        **{name: name for name in ("classes", "ignore", "axis", "threshold", "resize", "align_corners")},
    )
