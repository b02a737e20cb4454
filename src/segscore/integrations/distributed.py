"""Scoring one dataset on the ranks of a `torch.distributed` job."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

from segscore.storage.accumulator import Accumulator, Subclass
from segscore.support.optional import require
from segscore.support.ranks import announce, exchange, gather_in, place, summed

__all__ = ["ShardSampler", "merge", "raise_together"]

torch = require("torch", "segscore.integrations.distributed")


def merge(counts: Subclass, *, group: Any = None) -> Subclass:
    """The sum of all ranks' counts, as a new accumulator of NumPy arrays. Every rank must call it.

    Parameters
    ----------
    counts : ConfusionMatrix, MultiLabel, Curves or Calibration
        This rank's counts, which stay as they are.
    group : torch.distributed.ProcessGroup, optional
        The ranks that take part. By default, all. A program with no process group is one rank.

    Returns
    -------
    accumulator
        The same on every rank, with the samples in the ranks' order.

    Raises
    ------
    ValueError
        On every rank, if their labels differ, a sample id repeats, or a GPU has met a label that is no
        class. Also if this rank is not in `group`.
    TypeError
        If `counts` is no accumulator. The other ranks then raise a RuntimeError.

    Examples
    --------
    >>> from segscore import ConfusionMatrix
    >>> cm = ConfusionMatrix(2)
    >>> cm.update(truth=[0, 1, 1], pred=[0, 1, 0])
    >>> merge(cm).matrix.tolist()
    [[1, 0], [1, 1]]
    """

    def local() -> Subclass:
        if not isinstance(counts, Accumulator):
            raise TypeError(
                f"merge takes a ConfusionMatrix or another accumulator, not a {type(counts).__name__}"
            )
        return counts

    return summed(local, partial(gather_in, group))


@contextmanager
def raise_together(*, group: Any = None) -> Iterator[None]:
    """A `with` block that raises on all ranks, when they leave it, if it raised on one.

    On the CPU a bad label raises inside `update`, so that rank would never reach `merge`. Every rank must
    enter the block, and nothing in it may wait for another rank.

    Parameters
    ----------
    group : torch.distributed.ProcessGroup, optional
        The ranks that take part. By default, all. A program with no process group is one rank.

    Returns
    -------
    context manager
        It gives no value.

    Raises
    ------
    ValueError, RuntimeError
        With the number and the message of the rank that failed: a ValueError for a ValueError, and otherwise
        a RuntimeError. That rank raises its own error.

    Examples
    --------
    >>> from segscore import ConfusionMatrix
    >>> cm = ConfusionMatrix(2)
    >>> with raise_together():
    ...     cm.update(truth=[0, 1], pred=[0, 1])
    """
    gather = partial(gather_in, group)
    try:
        yield
    except Exception as error:
        announce(error, gather)
        raise
    list(exchange(lambda: None, gather))


class ShardSampler(torch.utils.data.DistributedSampler):  # type: ignore[misc,name-defined]
    """A sampler that gives each rank one stretch of a dataset, in order: every sample occurs once.

    Lengths differ by at most one, and may be 0. It is for evaluation, since training needs equal steps.
    It is a `DistributedSampler` because Lightning wraps any other sampler in one, which would pad it.
    The rank is looked up on use, so a loader may be built before the process group.

    Parameters
    ----------
    dataset : sized
        Anything with a length.
    group : torch.distributed.ProcessGroup, optional
        The ranks that take part. By default, all. A program with no process group is one rank.

    Raises
    ------
    ValueError
        On use, if this rank is not in `group`.

    Examples
    --------
    >>> list(ShardSampler(["a", "b", "c"]))
    [0, 1, 2]
    """

    shuffle = drop_last = False
    seed = epoch = 0

    def __init__(self, dataset: Sized, *, group: Any = None) -> None:
        self.dataset, self._group = dataset, group

    @property
    def rank(self) -> int:
        """This process's number in the group.

        Returns
        -------
        int
            From 0, which it is with no process group.

        Raises
        ------
        ValueError
            If this rank is not in the group.

        Examples
        --------
        >>> ShardSampler("abc").rank
        0
        """
        return place(self._group)[0]

    @property
    def num_replicas(self) -> int:
        """The number of ranks that share the dataset.

        Returns
        -------
        int
            1 with no process group.

        Raises
        ------
        ValueError
            If this rank is not in the group.

        Examples
        --------
        >>> ShardSampler("abc").num_replicas
        1
        """
        return place(self._group)[1]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices())

    def __len__(self) -> int:
        return len(self._indices())

    def _indices(self) -> range:
        """This rank's stretch of the dataset. The first ranks take one more of what does not divide."""
        rank, ranks = place(self._group)
        each, extra = divmod(len(self.dataset), ranks)
        return range(rank * each + min(rank, extra), (rank + 1) * each + min(rank + 1, extra))
