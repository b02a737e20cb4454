"""`SegmentationScore`: its options, what it counts and what it gives."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
import torchmetrics
from torch import Tensor

from segscore.integrations.torchmetrics.base import CountingMetric, uncompiled
from segscore.integrations.torchmetrics.named_score import NamedScore, default_measures, find_score
from segscore.integrations.torchmetrics.parts import Part, require_new, require_same_unit
from segscore.integrations.torchmetrics.reader import Batch, Reader, require_options
from segscore.labels.channels import Ignored, channel_labels
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels
from segscore.storage.columns import Measure, checked_measures
from segscore.storage.sample_ids import nameless_ids, sample_ids

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class SegmentationScore(CountingMetric):
    """A `torchmetrics.Metric` that gives one score of all batches so far, as a float64 tensor.

    The prediction comes first, as in torchmetrics. Floating-point predictions are logits, and integer ones
    are labels.

    Parameters
    ----------
    classes : int, iterable of str, or Labels
        The number of classes, their names, or a label scheme.
    score : str
        Any name that `ConfusionMatrix.interval` takes, such as "miou", "sample_mean_dice", "group_iou" or
        "hd95"; a score of `Curves`, such as "mean_auroc"; or "ece".
    ignore : int or iterable of int, optional
        Values of the target whose pixels are dropped. With `multilabel`, as for `MultiLabel`.
    absent : str, optional
        How a class that is in neither input enters a mean, as in `ConfusionMatrix.scores`.
    mean_over : iterable of int or str, optional
        The classes that enter a mean, and that are measured. By default, this and `absent` are as the labels
        say, but a score per sample skips absent classes.
    measures : list, optional
        Objects of `segscore.measures`. By default, the one that the score needs, with its default settings.
    multilabel : bool
        Whether the target has a mask of 0 and 1 for each class, along `axis`.
    by_name : bool
        For a score per class or group: whether to give a dict of scalars, with keys such as "iou_road".
    axis : int
        The class axis of logits, and of masks.
    threshold : float, optional
        For logits of one channel: a pixel is class 1 where they exceed it. With `multilabel`, as in
        `MultiLabel.update`.
    resize : str, optional
        How predictions are scaled to the target, such as "bilinear", as in `ConfusionMatrix.update`.
    align_corners : bool
        For linear resizing, as in `torch.nn.functional.interpolate`.
    bins : int, optional
        For "ece", as for `Calibration`.
    probabilities : bool
        For "ece": whether the predictions have been through their softmax or sigmoid.
    **kwargs
        The options of `torchmetrics.Metric`, such as `sync_on_compute` and `process_group`.

    Raises
    ------
    ValueError
        If an option is unknown, has no such value, or does not suit the classes or the score.

    Examples
    --------
    >>> metric = SegmentationScore(2, "pixel_accuracy", ignore=255)
    >>> metric.update(torch.tensor([0, 1, 1, 0]), torch.tensor([0, 0, 1, 255]))
    >>> metric.compute()
    tensor(0.6667, dtype=torch.float64)
    >>> metric = SegmentationScore(["organ", "tumour"], "recall", multilabel=True, threshold=0, by_name=True)
    >>> scores = metric(torch.tensor([[[2.0, 1.0], [3.0, -1.0]]]), torch.tensor([[[1, 1], [1, 1]]]))
    >>> {name: value.item() for name, value in scores.items()}
    {'recall_organ': 1.0, 'recall_tumour': 0.5}
    """

    plot_legend_name = "Class"
    _by_name = False  # For the pickles of 0.1.0.

    def __init__(
        self,
        classes: int | Iterable[str] | Labels,
        score: str = "miou",
        *,
        ignore: Ignored = (),
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
        measures: Measure | Iterable[Measure] | None = None,
        multilabel: bool = False,
        by_name: bool = False,
        axis: int = 1,
        threshold: float | Sequence[float] | Mapping[Any, float] | None = None,
        resize: str | None = None,
        align_corners: bool = False,
        bins: int | None = None,
        probabilities: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        row, source = find_score(score)
        optional = {
            "absent": absent,
            "mean_over": mean_over,
            "measures": measures,
            "threshold": threshold,
            "resize": resize,
            "bins": bins,
        }
        flags = {"multilabel": multilabel, "align_corners": align_corners, "probabilities": probabilities}
        are_given = flags | {name: value is not None for name, value in optional.items()}
        require_options(score, source, **are_given)
        if by_name and row.kind != "per class":
            raise ValueError(f"by_name=True is for a score per class, and {score} is one number")

        self._reading: dict[str, Any] = {"axis": axis, "threshold": threshold, "align_corners": align_corners}
        self._reading |= {"bins": bins, "probabilities": probabilities}
        labels = as_labels(classes)
        if multilabel or (source == "Curves" and len(labels) == 1):
            labels, ignored = channel_labels(labels, ignore)
            self._reading["channel_ignore"] = dict(enumerate(ignored))
        elif isinstance(ignore, Mapping):
            raise ValueError("a dict of ignored values is for channels, which need multilabel=True")
        else:
            labels = as_labels(labels, ignore)
        self._mean_over = None if mean_over is None else labels.indices(mean_over)
        measures = default_measures(row) if measures is None else measures
        if measures:
            labels = labels if mean_over is None else labels.replace(mean_over=self._mean_over)
            self._reading["measures"] = checked_measures(measures, labels)
        self.labels, self.score, self._by_name = labels, score, by_name
        self._absent, self._resize = absent, resize
        _ = self._named  # Bad options are refused now, and not after an epoch.

    @property
    def higher_is_better(self) -> bool | None:
        """Which way the score improves, for `MetricTracker` and `plot`. None if it is neither."""
        return {"higher": True, "lower": False}.get(self._named.row.better)

    @property
    def plot_lower_bound(self) -> float | None:
        """The least value that the score can have, if there is one."""
        return low if math.isfinite(low := self._named.row.bounds[0]) else None

    @property
    def plot_upper_bound(self) -> float | None:
        """The greatest value that the score can have, if there is one."""
        return high if math.isfinite(high := self._named.row.bounds[1]) else None

    @uncompiled
    def update(
        self,
        preds: Tensor | Sequence[Tensor],
        target: Tensor | Sequence[Tensor],
        weights: Tensor | Sequence[Tensor | float | None] | float | None = None,
        *,
        ids: Iterable[str | int] | None = None,
        spacing: Sequence[float] | Tensor | None = None,
        truth_instances: Tensor | Sequence[Tensor] | None = None,
        pred_instances: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Count one batch where it lies, or on the host if that device has no back end.

        For samples of different sizes, any tensor may be a list with one per sample. With `ids`, measures or
        a score per sample, axis 0 is the samples.

        Parameters
        ----------
        preds : torch.Tensor
            Integer labels in the shape of `target`, or floating-point logits, which also have a class axis.
            Under `resize`, their size may differ from the target's. With `multilabel`, integer masks or
            floating-point scores in the shape of `target`.
        target : torch.Tensor
            The true labels, of any shape, such as (samples, height, width); or with `multilabel`, masks.
        weights : torch.Tensor or float, optional
            What each pixel counts for, as in `ConfusionMatrix.update`. A bool tensor is a mask.
        ids : list of str or int, optional
            A name for each sample. One that a `DistributedSampler` repeats to fill a rank then counts once.
        spacing : list of float, optional
            The size of a pixel, as in `ConfusionMatrix.update`.
        truth_instances, pred_instances : torch.Tensor, optional
            Whole numbers that tell apart the objects of a class. These and `spacing` are read only by the
            measures that depend on them, so one call suits all members of a `MetricCollection`.

        Raises
        ------
        TypeError
            If `preds` or `target` is no tensor.
        ValueError
            If the shapes do not fit, an id was counted before, or a label is no class. On a GPU, `compute`
            reports such a label.

        Examples
        --------
        >>> metric = SegmentationScore(2)
        >>> metric.update(torch.tensor([[2.0, 1.0], [0.0, 3.0]]), torch.tensor([0, 0]))
        >>> metric.counts().matrix.tolist()
        [[1, 1], [0, 0]]
        """
        batch = Batch(preds, target, weights, truth_instances, pred_instances, spacing).countable()
        if ids is not None and (names := sample_ids(ids)):
            self._count_named(batch._replace(ids=names))
            return
        if ids is not None or self._named.is_per_sample:
            batch = batch._replace(ids=nameless_ids(target) if ids is None else [])
        self._reader.count(self._on(batch.device).counts, batch)

    def compute(self) -> Tensor | dict[str, Tensor]:
        """The score of all ranks' batches since the last `reset`. Every rank must call it.

        Returns
        -------
        torch.Tensor or dict
            A float64 scalar; or for a score per class, shape (classes,), or with `by_name` a dict of scalars.
            It is on the metric's GPU, if any.

        Raises
        ------
        ValueError
            If no pixel was scored, an id repeats but that of a rank's last sample, or a GPU has met a label
            that is no class.

        Examples
        --------
        >>> metric = SegmentationScore(2, "recall")
        >>> metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]))
        >>> metric.compute().tolist()
        [0.5, 1.0]
        """
        with self._reader.words:
            return self._result(self._named.of(self._local()))

    def plot(self, val: Any = None, ax: Any = None) -> tuple[Figure | None, Axes]:
        """Plot the score, or a list of earlier ones, as other metrics do.

        Parameters
        ----------
        val : torch.Tensor, dict or a list of those, optional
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
        bounds = self.plot_lower_bound, self.plot_upper_bound
        figure, axes = draw(val, ax, self.higher_is_better, *bounds, self.plot_legend_name, name)
        return figure, axes

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the options, and names no private class."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in ("_reader", "_named")}

    @cached_property
    def _reader(self) -> Reader:
        return Reader(find_score(self.score)[1], self.labels, resize=self._resize, **self._reading)

    @cached_property
    def _named(self) -> NamedScore:
        return NamedScore(self.score, self._blank(), self._absent, self._mean_over)

    def _blank(self) -> Any:
        return self._reader.blank()

    def _count_named(self, batch: Batch) -> None:
        """Count a batch that has ids, and keep its last sample apart in place of the one before."""
        require_new(batch.ids or (), self.pixel_counts)
        head, last = self._reader.split_off_last(batch)
        newest = Part(self._blank(), batch.device, last.ids or (), is_last=True)
        self._reader.count(newest.counts, last)
        require_same_unit(newest, self.pixel_counts)
        self._settle_last_samples()
        if head:
            own = self._on(batch.device)
            self._reader.count(own.counts, head)
            own.ids |= set(head.ids or ())
        self.pixel_counts = [*self.pixel_counts, newest]

    def _step_score(self) -> Tensor | dict[str, Tensor]:
        parts = [part.counts for part in self.pixel_counts]
        with self._reader.words:
            return self._result(self._named.of_batch(parts, self._local))

    def _result(self, score: Any) -> Tensor | dict[str, Tensor]:
        """A score as tensors on the metric's GPU, if it has one. Other accelerators may lack float64."""
        tensor = score if isinstance(score, Tensor) else torch.tensor(score, dtype=torch.float64)
        tensor = tensor.to(self.device) if self.device.type == "cuda" else tensor
        if not self._by_name:
            return tensor
        return {f"{self.score}_{self._named.names[k]}": tensor[k] for k in self._named.defined}
