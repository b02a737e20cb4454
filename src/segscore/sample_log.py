"""Counts per sample, as an accumulator keeps them."""

from __future__ import annotations

import operator
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from segscore.backends.arrays import view
from segscore.labels import Labels, abridge
from segscore.metrics import Array, namespace

SampleId: TypeAlias = str | int

# Work on a large table goes block by block, which bounds its memory (bench/test_samples.py).
_BLOCK_CELLS = 2**18


def sample_ids(given: Iterable[Any]) -> list[SampleId]:
    """Ids as plain `str` and `int`, so that they compare by value."""
    listed = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if not listed or isinstance(given, str | bytes | set | frozenset):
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
        return str(os.fsdecode(given))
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


def joined(blocks: Sequence[Array]) -> Array:
    """Blocks as one array, of floats if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    return namespace(blocks[0]).concat(blocks)


class SampleTable(NamedTuple):
    """The samples of an accumulator at one moment: at least one, in blocks of a size that suits the cache."""

    labels: Labels
    ids: list[SampleId]
    blocks: list[Array]


class SampleLog:
    """Ids, and blocks of rows in the same order: hits, truth and predicted per class, then hits per group.

    `complete` turns false when pixels are counted that belong to no sample.
    """

    def __init__(self) -> None:
        self.ids: list[SampleId] = []
        self.complete = True
        self._packed: list[Array] = []
        self._loose: list[Array] = []
        self._loose_cells = 0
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
        self._loose.append(rows)
        self._loose_cells += rows.shape[0] * rows.shape[1]
        # On a device, packing waits for a read: only then are the rows sure to be written.
        if self._loose_cells >= _BLOCK_CELLS and isinstance(rows, np.ndarray):
            self._pack()

    def extend(self, other: SampleLog, convert: Callable[[Array], Array]) -> None:
        """Record another log, whose ids are reserved."""
        if other._packed:  # Whole blocks are shared, not copied.
            self._pack()
            self._packed += map(convert, other._packed)
        for block in list(other._loose):
            self.append((), convert(block))
        self.ids.extend(other.ids)
        self.complete &= other.complete

    def blocks(self) -> list[Array]:
        """All rows, in blocks of about `_BLOCK_CELLS` cells."""
        self._pack()
        return list(self._packed)

    def _pack(self) -> None:
        if self._loose_cells:
            rows = compact(joined(self._loose))
            count = rows.shape[0]
            step = -(-count // max(1, self._loose_cells // _BLOCK_CELLS))
            self._packed += [rows[start : min(start + step, count), :] for start in range(0, count, step)]
        self._loose, self._loose_cells = [], 0
