"""What ranks send each other: their counts, or the reason that they have none.

A rank that raised before a collective call would leave the others waiting in it. So its error travels
in place of the counts, and is raised on every rank afterwards.
"""

from __future__ import annotations

import operator
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypeVar

_Counts = TypeVar("_Counts")

Gather: TypeAlias = Callable[[bytes], Sequence[bytes]]
"""Sends one rank's message, and returns those of all ranks in their order."""


def exchange(produce: Callable[[], Any], gather: Gather) -> Iterator[Any]:
    """Yield what `produce` returned on each rank. If it raised on any, raise on all.

    Parameters
    ----------
    produce : callable
        Returns this rank's value, which must be picklable, and no exception.
    gather : callable
        Sends this rank's message, and returns those of all ranks in their order.

    Returns
    -------
    iterator
        A copy of each rank's value, in the ranks' order. Nothing is sent until it is iterated.

    Raises
    ------
    Exception
        What `produce` raised on this rank.
    ValueError, RuntimeError
        If it raised on another rank: a ValueError for a ValueError, and otherwise a RuntimeError.

    Examples
    --------
    >>> list(exchange(lambda: "mine", gather=lambda message: [message, message]))
    ['mine', 'mine']
    """
    try:
        message = _packed(produce())
    except Exception as error:
        announce(error, gather)
        raise
    for rank, received in enumerate(gather(message)):
        value = pickle.loads(zlib.decompress(received))
        if isinstance(value, Exception):
            raise type(value)(f"rank {rank} failed with {value}")
        yield value


def announce(error: Exception, gather: Gather) -> None:
    """Take this rank's part in an `exchange`, which then raises on the others.

    Parameters
    ----------
    error : Exception
        Why this rank has no value to send.
    gather : callable
        Sends this rank's message, and returns those of all ranks in their order.

    Examples
    --------
    >>> sent = []
    >>> announce(ValueError("a bad label"), gather=sent.append)
    >>> list(exchange(lambda: "mine", gather=lambda message: [message, *sent]))
    Traceback (most recent call last):
    ValueError: rank 1 failed with ValueError: a bad label
    """
    kind = ValueError if isinstance(error, ValueError) else RuntimeError
    gather(_packed(kind(f"{type(error).__name__}: {error}")))  # Not every exception survives pickling.


def summed(produce: Callable[[], _Counts], gather: Gather) -> _Counts:
    """The sum of what `produce` returned on each rank. One order of addition gives all the same floats."""
    total: _Counts = reduce(operator.iadd, exchange(produce, gather))
    return total


def place(group: Any = None) -> tuple[int, int]:
    """This process's rank in a group of `torch.distributed`, and the number of ranks."""
    if not in_job():
        return 0, 1
    distributed = sys.modules["torch"].distributed
    rank = distributed.get_rank(group)
    if rank < 0:
        raise ValueError(f"rank {distributed.get_rank()} is not a member of the given process group")
    return rank, distributed.get_world_size(group)


def in_job() -> bool:
    """Whether this process has joined a process group. The caller has imported torch."""
    distributed = sys.modules["torch"].distributed
    return bool(distributed.is_available() and distributed.is_initialized())


def gather_in(group: Any, message: bytes) -> list[bytes]:
    """With its group given, the `Gather` of `torch.distributed`."""
    torch, messages = sys.modules["torch"], [message] * place(group)[1]
    if in_job():
        with torch.inference_mode(False):  # Gloo's own thread may not write to inference tensors.
            torch.distributed.all_gather_object(messages, message, group)
    return messages


def _packed(value: Any) -> bytes:
    """A value as a message, compressed: each rank holds all of them, and a large matrix is mostly zeros."""
    return zlib.compress(pickle.dumps(value), level=1)
