"""Scoring one dataset on the ranks of a `torch.distributed` job."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

from segscore.confusion import ConfusionMatrix
from segscore.integrations.exchange import announce, exchange, summed
from segscore.support.optional import require

torch = require("torch", "segscore.integrations.distributed")


def merge(counts: ConfusionMatrix, *, group: Any = None) -> ConfusionMatrix:
    """The sum of all ranks' counts, as a new accumulator of NumPy arrays. Every rank must call it.

    `counts` stays as it is. If it cannot be read on one rank, as after a bad label on a GPU, all ranks raise.
    A program with no process group is one rank.

    >>> cm = ConfusionMatrix(2)
    >>> cm.update(truth=[0, 1, 1], pred=[0, 1, 0])
    >>> merge(cm).matrix.tolist()
    [[1, 0], [1, 1]]
    """

    def local() -> ConfusionMatrix:
        if not isinstance(counts, ConfusionMatrix):
            raise TypeError(f"merge takes a ConfusionMatrix, not a {type(counts).__name__}")
        return counts

    return summed(local, partial(_gather, group))


@contextmanager
def raise_together(*, group: Any = None) -> Iterator[None]:
    """If the block raises on one rank, raise on all when they leave it. Every rank must enter it.

    On the CPU a bad label raises inside `update`, so that rank would never reach `merge`. The block itself
    must not wait for other ranks.

    >>> cm = ConfusionMatrix(2)
    >>> with raise_together():
    ...     cm.update(truth=[0, 1], pred=[0, 1])
    """
    gather = partial(_gather, group)
    try:
        yield
    except Exception as error:
        announce(error, gather)
        raise
    list(exchange(lambda: None, gather))


# Lightning wraps any sampler that is not a DistributedSampler in one, which would pad it again.
class ShardSampler(torch.utils.data.DistributedSampler):  # type: ignore[misc,name-defined]
    """Gives each rank one stretch of a dataset, in order and with no padding: every sample occurs once.

    Lengths differ by at most one, and may be 0. It is for evaluation, since training needs equal steps.

    >>> list(ShardSampler(["a", "b", "c"]))
    [0, 1, 2]
    """

    shuffle = drop_last = False
    seed = epoch = 0

    def __init__(self, dataset: Sized, *, group: Any = None) -> None:
        # The rank is looked up on use: a loader is often built before the process group.
        self.dataset, self._group = dataset, group

    @property
    def rank(self) -> int:
        return _place(self._group)[0]

    @property
    def num_replicas(self) -> int:
        return _place(self._group)[1]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices())

    def __len__(self) -> int:
        return len(self._indices())

    def _indices(self) -> range:
        rank, ranks = _place(self._group)
        each, extra = divmod(len(self.dataset), ranks)
        return range(rank * each + min(rank, extra), (rank + 1) * each + min(rank + 1, extra))


def _place(group: Any) -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if not _in_job():
        return 0, 1
    rank = torch.distributed.get_rank(group)
    if rank < 0:
        raise ValueError(f"rank {torch.distributed.get_rank()} is not a member of the given process group")
    return rank, torch.distributed.get_world_size(group)


def _in_job() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def _gather(group: Any, message: bytes) -> list[bytes]:
    messages = [message] * _place(group)[1]
    if _in_job():
        # Gloo fills its buffers on a thread of its own, which may not write to inference tensors.
        with torch.inference_mode(False):
            torch.distributed.all_gather_object(messages, message, group)
    return messages
