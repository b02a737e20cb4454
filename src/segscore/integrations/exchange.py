"""What ranks send each other: their counts, or the reason that they have none.

A rank that raised before a collective call would leave the others waiting in it. So its error travels
in place of the counts, and is raised on every rank afterwards.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeAlias

from segscore.storage.accumulator import Accumulator, Subclass

__all__ = ["Gather", "announce", "exchange", "summed"]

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


def summed(produce: Callable[[], Subclass], gather: Gather) -> Subclass:
    """The sum of all ranks' counts, on the host. One order of addition gives each rank the same floats.

    Parameters
    ----------
    produce : callable
        Returns this rank's accumulator.
    gather : callable
        Sends this rank's message, and returns those of all ranks in their order.

    Returns
    -------
    accumulator
        New counts, of NumPy arrays.

    Raises
    ------
    ValueError
        If the ranks' labels differ, or a sample id repeats.
    Exception
        As `exchange` does, if `produce` raised on any rank.

    Examples
    --------
    >>> from segscore import ConfusionMatrix
    >>> cm = ConfusionMatrix(1)
    >>> cm.update(truth=[0], pred=[0])
    >>> summed(lambda: cm, gather=lambda message: [message, message]).matrix.tolist()
    [[2]]
    """
    return reduce(Accumulator.__iadd__, exchange(produce, gather))  # type: ignore[no-any-return]


def _packed(value: Any) -> bytes:
    """A value as a message, compressed: each rank holds all of them, and a large matrix is mostly zeros."""
    return zlib.compress(pickle.dumps(value), level=1)
