"""One segscore score as a `torchmetrics.Metric`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from segscore.backends.errors.vocabulary import Vocabulary
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.views import countable
from segscore.confusion import ConfusionMatrix
from segscore.integrations.exchange import summed
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels, check_absent
from segscore.scoring import means
from segscore.scoring.catalogue import POOLED
from segscore.scoring.counts import Counts
from segscore.scoring.means import mean_classes
from segscore.storage.accumulator import holding, state_of
from segscore.storage.state import Snapshot, State
from segscore.support.errors import Code, abridge
from segscore.support.optional import require

torchmetrics = require("torchmetrics", "segscore.integrations.torchmetrics")
torch = require("torch", "segscore.integrations.torchmetrics")

_STATE = "pixel_counts"

# torch.compile on a whole LightningModule would otherwise trace into code that passes raw addresses.
_uncompiled: Callable[[Callable[..., Any]], Callable[..., Any]] = torch.compiler.disable


class _Part:
    """The counts of the batches on one device. A part with no device takes no more batches."""

    # A MetricCollection updates only one of the metrics whose states are equal after the first batch. Equal
    # counts prove nothing about the next batch, so parts have a shape that equals none.
    shape = math.nan

    def __init__(self, counts: ConfusionMatrix, device: Any = None) -> None:
        self.counts, self.device = counts, device

    def __reduce__(self) -> tuple[Any, ...]:
        return _Part, (self.counts,)  # Pickled counts come back on the host.

    # A metric that is moved or cast calls these on each state, and so does a wrapper around it, behind the
    # metric's back. Counts stay where and what they are.

    def to(self, *args: Any, **kwargs: Any) -> _Part:
        return self

    cpu = cuda = xpu = ipu = mtia = type = share_memory_ = to

    def is_floating_point(self) -> bool:
        return False

    is_complex = is_floating_point

    def dim(self) -> int:
        return 0


class SegmentationScore(torchmetrics.Metric):  # type: ignore[misc,name-defined]
    """One score of all batches so far, as a float64 tensor. The prediction comes first, as in torchmetrics.

    `score` names an attribute of `Scores`, such as "miou", "mean_dice" or, per class, "iou". Floating-point
    predictions are logits, which `axis`, `threshold`, `resize` and `align_corners` apply to as in
    `ConfusionMatrix.update`; integer ones are labels. Other keywords go to `torchmetrics.Metric`.

    >>> metric = SegmentationScore(2, "pixel_accuracy", ignore=255)
    >>> metric.update(torch.tensor([0, 1, 1, 0]), torch.tensor([0, 0, 1, 255]))
    >>> metric.compute()
    tensor(0.6667, dtype=torch.float64)
    """

    is_differentiable = full_state_update = False
    higher_is_better = True
    plot_legend_name = "Class"

    pixel_counts: list[_Part]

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
        if score not in POOLED:
            raise ValueError(f"score must be one of {abridge(POOLED, len(POOLED))}, not {score!r}")
        self.labels, self.score = as_labels(classes, ignore), score
        self._absent = self.labels.absent if absent is None else check_absent(absent)
        self._mean_over = None if mean_over is None else self.labels.indices(mean_over)
        self._in_mean = mean_classes(self.labels, self._mean_over)
        self._reading: dict[str, Any] = {"axis": axis, "threshold": threshold, "align_corners": align_corners}
        self._resize = resize
        UpdateOptions(logits=True, resize=resize, **self._reading).check(len(self.labels))
        self.add_state(_STATE, [], dist_reduce_fx="cat")

    @_uncompiled
    def update(self, preds: Any, target: Any, weights: Any = None) -> None:
        """Count one batch where it lies, or on the host if that device has no back end."""
        for name, given in (("preds", preds), ("target", target)):
            if not isinstance(given, torch.Tensor):
                raise TypeError(f"{name} must be a torch tensor, not a {type(given).__name__}")
        preds, target, weights = map(countable, (preds, target, weights))
        inputs = {"logits": preds, **self._reading} if preds.is_floating_point() else {"pred": preds}
        found = [part for part in self.pixel_counts if part.device == target.device]
        counts = found[0].counts if found else ConfusionMatrix(self.labels)
        with _words(self._reading["axis"]):
            counts.update(truth=target, weights=weights, resize=self._resize, **inputs)
        if not found:
            self.pixel_counts = [*self.pixel_counts, _Part(counts, target.device)]

    @_uncompiled
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Count one batch and return its own score, which is NaN if it has no scored pixel."""
        if self._is_synced:
            raise torchmetrics.utilities.exceptions.TorchMetricsUserError(
                "call unsync() before counting more"
            )
        earlier = self.pixel_counts
        try:
            self.pixel_counts = []
            self.update(*args, **kwargs)
            with (
                _words(self._reading["axis"]),
                self.sync_context(self.dist_sync_fn, should_sync=self.dist_sync_on_step),
            ):
                self._forward_cache = self._unchecked_score(self.pixel_counts[0].counts)
            self._reduce_states({_STATE: earlier})
        except BaseException:
            self.pixel_counts = earlier
            raise
        return self._forward_cache

    def compute(self) -> Any:
        """The score of all ranks' batches since the last `reset`."""
        with _words(self._reading["axis"]):
            scores = self._local().scores(self._absent, self._mean_over)
        return self._placed(getattr(scores, self.score))

    def counts(self) -> ConfusionMatrix:
        """A NumPy copy of the counts that `compute` scores. Like it, this is a call for all ranks."""
        with self.sync_context(
            self.dist_sync_fn,
            should_sync=self.sync_on_compute and not self._is_synced,
            should_unsync=not self._is_synced,
        ):
            return self._local()

    def reset(self) -> None:
        """Forget all batches."""
        self.pixel_counts = []  # The base class empties the list in place, and wrappers may still hold it.
        super().reset()

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot the score, or a list of earlier ones, as other metrics do."""
        return self._plot(val, ax)

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """Empty unless `persistent(True)` was called; then one tensor, which `weights_only` can load."""
        state = torch.nn.Module.state_dict(self, destination=destination, prefix=prefix, keep_vars=keep_vars)
        if self._persistent[_STATE]:
            counts = self._local()
            state[prefix + _STATE] = torch.from_numpy(np.column_stack([counts.matrix, counts.missed]))
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + _STATE in state_dict:
            table, classes = state_dict.pop(prefix + _STATE).cpu().numpy(), len(self.labels)
            if table.shape != (classes, classes + 1):
                raise ValueError(f"{prefix}{_STATE} holds counts of {len(table)} classes, not of {classes}")
            self.reset()
            self.pixel_counts, self._update_count = (
                [_Part(holding(ConfusionMatrix, State.restore(Snapshot(self.labels, table))))],
                int(table.any()),
            )
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _local(self) -> ConfusionMatrix:
        return sum((part.counts.to_host() for part in self.pixel_counts), ConfusionMatrix(self.labels))

    def _unchecked_score(self, counts: ConfusionMatrix) -> Any:
        """The score without a look at any value, which would stall a GPU. `compute` reports bad labels."""
        matrix, missed = state_of(counts).table.read(
            check=False
        )  # NumPy on the host, where it is the quicker.
        margins = Counts.of_matrix(matrix, missed)
        chosen = _selection(self._in_mean, len(missed), missed.device)
        return self._placed(means.value_of(POOLED[self.score], margins, self._absent, chosen))

    def _placed(self, score: Any) -> Any:
        """A score as a tensor on the metric's GPU, if it has one. Other accelerators may lack float64."""
        tensor = score if isinstance(score, torch.Tensor) else torch.tensor(score, dtype=torch.float64)
        return tensor.to(self.device) if self.device.type == "cuda" else tensor

    # The rest are the base class's steps that take each state for a tensor.

    def _apply(self, fn: Callable[[Any], Any], exclude_state: Any = "") -> Any:
        return super()._apply(fn, exclude_state=(_STATE, *exclude_state))

    def _move_list_states_to_cpu(self) -> None:
        """`compute_on_cpu` is for states that grow, and these do not."""

    def _copy_state_dict(self) -> dict[str, Any]:
        return {_STATE: self.pixel_counts}

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        # New sums, since the members of a compute group share their parts.
        sums: dict[Any, ConfusionMatrix] = defaultdict(partial(ConfusionMatrix, self.labels))
        for part in (*incoming_state[_STATE], *self.pixel_counts):
            sums[part.device] += part.counts if part.device else part.counts.to_host()
        self.pixel_counts = [_Part(counts, device) for device, counts in sums.items()]
        self._computed = None

    def _sync_dist(self, dist_sync_fn: Callable[..., Any], process_group: Any = None) -> None:
        def gather(message: bytes) -> list[bytes]:
            # Gloo fills its buffers on a thread of its own, which may not write to inference tensors.
            with torch.inference_mode(False):
                mine = torch.frombuffer(bytearray(message), dtype=torch.uint8).to(self.device)
                everyones = dist_sync_fn(mine, group=process_group or self.process_group)
            return [each.cpu().numpy().tobytes() for each in everyones]

        self.pixel_counts = [_Part(summed(self._local, gather))]


@lru_cache(maxsize=64)
def _selection(chosen: frozenset[int] | range, classes: int, device: Any) -> Any:
    """The mask of a mean's classes. Making it copies from the host, so it is kept."""
    return means.selection(
        chosen, np.empty(classes) if device == "cpu" else torch.empty(classes, device=device)
    )


@lru_cache(maxsize=8)
def _words(axis: int) -> Vocabulary:
    return Vocabulary(
        truth="target",
        pred="preds",
        logits={"preds": Code("{}.float()")},
        one_hot_truth={"target": Code(f"{{}}.argmax({axis})")},
        **{name: name for name in ("classes", "ignore", "axis", "threshold", "resize", "align_corners")},
    )
