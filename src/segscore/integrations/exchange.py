"""What ranks send each other: their counts, or the reason that they have none.

A rank that raised before a collective call would leave the others waiting in it. So its error travels
in place of the counts, and is raised on every rank afterwards.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from segscore.confusion import ConfusionMatrix

# Sends one rank's message, and returns those of all ranks in their order.
Gather: TypeAlias = Callable[[bytes], Sequence[bytes]]


class _Failure(NamedTuple):
    """An error as text, since not every exception survives pickling."""

    kind: type[Exception]
    text: str


def exchange(produce: Callable[[], Any], gather: Gather) -> Iterator[Any]:
    """Yield what `produce` returned on each rank. If it raised on any, raise on all."""
    try:
        message = _packed(produce())
    except Exception as error:
        announce(error, gather)
        raise
    for rank, received in enumerate(gather(message)):
        value = pickle.loads(zlib.decompress(received))
        if isinstance(value, _Failure):
            raise value.kind(f"rank {rank} failed with {value.text}")
        yield value


def announce(error: Exception, gather: Gather) -> None:
    """Take this rank's part in an `exchange`, which then raises on the others."""
    kind = ValueError if isinstance(error, ValueError) else RuntimeError
    gather(_packed(_Failure(kind, f"{type(error).__name__}: {error}")))


def summed(produce: Callable[[], ConfusionMatrix], gather: Gather) -> ConfusionMatrix:
    """The sum of all ranks' counts, on the host. One order of addition gives each rank the same floats."""
    ranks = exchange(produce, gather)
    total: ConfusionMatrix = next(ranks)
    for counts in ranks:
        total += counts
    return total


def _packed(value: Any) -> bytes:
    # Every rank holds every message at once, and a matrix of many classes is mostly zeros.
    return zlib.compress(pickle.dumps(value), level=1)
