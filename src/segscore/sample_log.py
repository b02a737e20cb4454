"""Counts per sample, as an accumulator keeps them."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from segscore.backends.arrays import view
from segscore.labels import abridge
from segscore.metrics import Array, namespace

SampleId: TypeAlias = str | int


def sample_ids(given: Iterable[Any]) -> list[SampleId]:
    """Ids as plain `str` and `int`, so that they compare by value."""
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"ids must be a list with one id per sample, not {given!r}")
    if hasattr(given, "tolist"):
        if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
            _on_host(given)
        given = given.tolist()
    return [each if type(each) in (str, int) else _sample_id(each) for each in given]


def _on_host(ids: Any) -> None:
    if (device := view("ids", ids).device) != "cpu":
        raise ValueError(f"ids are on {device}, and reading them would stall it; keep them on the CPU")


def _sample_id(given: Any) -> SampleId:
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return str(given)
    if hasattr(given, "__dlpack__"):
        _on_host(given)
    try:
        return operator.index(given)
    except TypeError:
        raise TypeError(f"a sample id must be a string or an integer, not {given!r}") from None


def compact(rows: Array) -> Array:
    """Whole counts on the host in four bytes, where they fit. That halves the memory of a large run."""
    if isinstance(rows, np.ndarray) and rows.dtype == np.int64 and rows.max(initial=0) < 2**31:
        return rows.astype(np.int32)
    return rows


class SampleLog:
    """Ids, and blocks of rows in the same order: hits, truth and predicted per class, then hits per group.

    `complete` turns false when pixels are counted that belong to no sample.
    """

    def __init__(self) -> None:
        self.ids: list[SampleId] = []
        self.blocks: list[Array] = []
        self.complete = True
        self._taken: set[SampleId] = set()

    def reserve(self, ids: Sequence[SampleId]) -> None:
        """Claim ids before counting, so that a repeat changes nothing."""
        fresh = set(ids)
        if len(fresh) < len(ids) or not self._taken.isdisjoint(fresh):
            repeated = [each for each, times in Counter(ids).items() if times > 1 or each in self._taken]
            raise ValueError(
                f"these sample ids occur twice: {abridge(repeated)}. A DistributedSampler pads the ranks by "
                "repeating samples, which would count them twice; "
                "segscore.integrations.distributed.ShardSampler does not. "
                "To merge different samples that share ids, use without_samples() (--drop-samples)."
            )
        self._taken |= fresh

    def release(self, ids: Sequence[SampleId]) -> None:
        self._taken.difference_update(ids)

    def append(self, ids: Sequence[SampleId], rows: Array) -> None:
        """Record reserved ids. The rows must never be changed, since logs share them."""
        self.ids.extend(ids)
        self.blocks.append(rows)

    def extend(self, other: SampleLog, convert: Callable[[Array], Array]) -> None:
        """Record another log, whose ids are reserved."""
        self.ids.extend(other.ids)
        self.blocks.extend([convert(block) for block in other.blocks])
        self.complete &= other.complete

    def rows(self) -> Array:
        """All rows as one array. There must be at least one block."""
        if len(self.blocks) > 1:
            xp = namespace(self.blocks[0])
            dtype = xp.result_type(*{block.dtype for block in self.blocks})
            self.blocks = [xp.concat([xp.astype(block, dtype, copy=False) for block in self.blocks])]
        return self.blocks[0]
