"""The items of a metric's state: accumulators that pass for tensors.

There is a part for each device that batches came on, since only there can they be counted without waiting.
If samples have ids, the latest one has a part of its own. A `DistributedSampler` pads a rank with at most one
sample, at its end. Kept apart, that one can be left out of any kind of counts, exactly, when the ranks meet.
"""

from __future__ import annotations

import copy
import io
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segscore.confusion import ConfusionMatrix
from segscore.labels.scheme import Labels
from segscore.loading import accumulator_of
from segscore.measures import MEASURES
from segscore.storage import save_and_load
from segscore.storage.accumulator import state_of
from segscore.storage.sample_ids import RepeatedIdsError, SampleId
from segscore.storage.state import Snapshot, State
from segscore.support.errors import Remedy

_REPEATS = (
    Remedy("give each sample an id of its own, and reset the metric after each pass"),
    Remedy(
        "only the last sample of a rank may repeat that of another, as under a DistributedSampler; in place "
        "of a sampler that pads with more, use segscore.integrations.distributed.ShardSampler"
    ),
)


class Part:
    """Some of a metric's counts, with as much of a tensor's interface as torchmetrics calls.

    Moves and casts, of the metric or of a wrapper around it, leave the counts where and what they are.
    Counts that were loaded have no `device`. They lie on the host and take no more batches.
    """

    shape, dtype = (), None
    # The ids of its samples, which not every accumulator keeps; and whether it is a rank's last sample alone.
    ids: frozenset[SampleId] = frozenset()
    is_last = False

    def __init__(
        self, counts: Any, device: Any = None, ids: Iterable[SampleId] = (), is_last: bool = False
    ) -> None:
        self.counts, self.device, self.ids, self.is_last = counts, device, frozenset(ids), is_last

    def __deepcopy__(self, memo: dict[int, Any]) -> Part:
        """A copy on the same device, which does not wait for it."""
        return Part(copy.copy(self.counts), self.device, self.ids, self.is_last)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a plain tensor, which names no class of ours, and which `weights_only` can load."""
        return as_tensor([self]).__reduce_ex__(protocol)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        """The answers to `torch.allclose`, from `MetricCollection`, and `torch.empty_like`, from `to_empty`.

        A collection updates only one of the metrics whose states are close after the first batch. Metrics
        with other options can agree on that batch and differ on the next, so the answer is always no.
        """
        return {torch.allclose: False, torch.empty_like: args[0]}.get(function, NotImplemented)

    def to(self, *args: Any, **kwargs: Any) -> Part:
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


def require_new(ids: Sequence[SampleId], parts: Iterable[Part]) -> None:
    """Raise if one of some ids occurs twice among them, or is in one of the parts."""
    fresh = set(ids)
    repeated = [each for part in parts for each in fresh & part.ids]
    if len(fresh) < len(ids):
        repeated += [each for each in fresh if ids.count(each) > 1]
    if repeated:
        raise RepeatedIdsError(sorted(set(repeated), key=str), _REPEATS)


def require_same_unit(new: Part, parts: Iterable[Part]) -> None:
    """Raise now what adding a part to the others would raise later, if they are measured in another unit."""
    if measured := state_of(new.counts).provenance.measured:
        for part in parts:
            measured.plus(state_of(part.counts).provenance.measured)


def without_padding(parts: Collection[Part]) -> list[Part]:
    """The parts, less each last sample that another part has. Raises if any other sample repeats."""
    if len(parts) < 2 or not any(part.ids for part in parts):
        return list(parts)
    kept: list[Part] = []
    for part in sorted(parts, key=lambda part: part.is_last):
        if not part.is_last:
            require_new(list(part.ids), kept)
        if not (part.is_last and any(part.ids <= other.ids for other in kept)):
            kept.append(part)
    return [part for part in parts if part in kept]


def total(parts: Collection[Part], blank: Any) -> Any:
    """The sum of some parts on the host, with each sample once. They are added to `blank`."""
    for part in without_padding(parts):
        blank += part.counts.to_host()
    return blank


def as_tensor(parts: Sequence[Part]) -> Tensor:
    """At least one part, as a checkpoint holds it.

    Plain matrices are summed to shape (classes, classes + 1): the matrix, then the missed pixels. Anything
    else is bytes: a line of JSON that lists the parts, then each one's file of saved counts.
    """
    if all(_is_plain_matrix(part.counts) for part in parts):
        counts = total(parts, ConfusionMatrix(parts[0].counts.labels))
        return torch.from_numpy(np.column_stack([counts.matrix, counts.missed]))
    listed, files = [], io.BytesIO()
    for part in parts:
        save_and_load.write(file := io.BytesIO(), state_of(part.counts).snapshot())
        size = files.write(file.getvalue())
        listed.append({"bytes": size, "ids": sorted(part.ids, key=repr), "is_last": part.is_last})
    content = json.dumps(listed).encode() + b"\n" + files.getvalue()
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def from_tensor(tensor: Tensor, labels: Labels, name: str) -> list[Part]:
    """The parts that `as_tensor` was given, less those that are empty. `name` is for errors."""
    array, classes = tensor.cpu().numpy(), len(labels)
    if array.ndim != 1:
        if array.shape != (classes, classes + 1):
            raise ValueError(f"{name} holds counts of {len(array)} classes, not of {classes}")
        return [Part(accumulator_of(State.restore(Snapshot(labels, array))))] if array.any() else []
    files, parts = io.BytesIO(array.tobytes()), []
    for listed in json.loads(files.readline()):
        saved = save_and_load.read(io.BytesIO(files.read(listed["bytes"])), name, MEASURES)
        parts.append(Part(accumulator_of(State.restore(saved)), None, listed["ids"], listed["is_last"]))
    return parts


def _is_plain_matrix(counts: Any) -> bool:
    return isinstance(counts, ConfusionMatrix) and not (counts.measures or state_of(counts).samples.size)
