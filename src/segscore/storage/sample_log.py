"""Counts per sample, as an accumulator keeps them."""

from __future__ import annotations

import math
import operator
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from segscore.backends.inputs.views import view
from segscore.labels.scheme import Labels
from segscore.support.arrays import AnyArray, namespace
from segscore.support.errors import InputError, Remedy, abridge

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


def compact(rows: AnyArray) -> AnyArray:
    """Whole counts on the host in four bytes, where they fit. That halves the memory of a large run."""
    if isinstance(rows, np.ndarray) and rows.dtype == np.int64 and rows.max(initial=0) < 2**31:
        return rows.astype(np.int32)
    return rows


def joined(blocks: Sequence[AnyArray]) -> AnyArray:
    """Blocks as one array, of floats if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    return namespace(blocks[0]).concat(blocks)


class SampleTable(NamedTuple):
    """The samples of an accumulator at one moment: at least one, in blocks of a size that suits the cache."""

    labels: Labels
    ids: list[SampleId]
    blocks: list[AnyArray]


def _truth_marks(table: SampleTable) -> dict[SampleId, float]:
    """Per id of a table on the host, one number that changes when the sample's truth counts do."""
    classes = len(table.labels)
    mix = np.random.default_rng(0).uniform(1, 2, classes)
    marks = np.concatenate([block[:, classes : 2 * classes] @ mix for block in table.blocks])
    return dict(zip(table.ids, marks.tolist(), strict=True))


def changed_truth(first: SampleTable, second: SampleTable) -> list[SampleId]:
    """The ids that both tables have, but with other pixels per class in the truth."""
    mine, theirs = _truth_marks(first), _truth_marks(second)
    return [
        each for each in mine if each in theirs and not math.isclose(mine[each], theirs[each], rel_tol=1e-11)
    ]


class RepeatedIdsError(InputError):
    """Some sample ids would occur twice."""

    def __init__(self, ids: Sequence[SampleId], remedies: Iterable[Remedy]) -> None:
        super().__init__(f"these sample ids occur twice: {abridge(ids)}", remedies)
        self.ids = ids


_PADDED = Remedy(
    "a DistributedSampler pads the ranks by repeating samples, which would count them twice, and "
    "segscore.integrations.distributed.ShardSampler does not"
)
# For runs that cannot be added. The command has its own words for both.
DROP_SAMPLES = Remedy("if they are different samples, add the runs' without_samples()")
COMPARE = Remedy("the runs have the same truth, so to set two models side by side, use segscore.compare")


def shared_ids(first: SampleTable, second: SampleTable, ids: Sequence[SampleId]) -> RepeatedIdsError:
    """The error for two runs that share ids. Their truth tells other samples from another model."""
    if changed_truth(first, second):
        return RepeatedIdsError(ids, [DROP_SAMPLES])
    if first.ids == second.ids and np.array_equal(joined(first.blocks), joined(second.blocks)):
        return RepeatedIdsError(ids, [Remedy("the runs look like copies of one"), DROP_SAMPLES])
    if len(ids) == len(first.ids) == len(second.ids):
        return RepeatedIdsError(ids, [COMPARE])
    return RepeatedIdsError(ids, [Remedy("they have the same truth in both runs"), _PADDED])


# The newest entry, and before it the chain of the earlier ones; or None for no entry.
_Chain: TypeAlias = tuple[Any, Any] | None


def _entries(chain: _Chain) -> list[Any]:
    """Oldest first."""
    entries = []
    while chain is not None:
        chain, entry = chain
        entries.append(entry)
    return entries[::-1]


class SampleLog(NamedTuple):
    """Ids, and blocks of rows in the same order: hits, truth and predicted per class, then hits per group.

    A log never changes. Adding to it gives a new one that shares its memory, so an accumulator records an
    update in one assignment, and is copied at no cost. `complete` is false if some pixels are in no sample.
    """

    complete: bool = True
    size: int = 0
    id_lists: _Chain = None
    packed: tuple[AnyArray, ...] = ()
    loose: _Chain = None
    loose_cells: int = 0
    # The set of the ids, which is handed on to the next log and then grows. It is ours while it has our size.
    taken: set[SampleId] | None = None

    def ids(self) -> list[SampleId]:
        return [each for ids in _entries(self.id_lists) for each in ids]

    def blocks(self) -> list[AnyArray]:
        """All rows, in blocks of about `_BLOCK_CELLS` cells."""
        return list(self.pack().packed)

    def with_samples(self, ids: Sequence[SampleId], rows: AnyArray) -> SampleLog:
        """The log with more samples, whose rows must never be changed. Hold `LOCK`."""
        return self._with_ids(ids)._with_rows(rows)

    def with_log(self, other: SampleLog, convert: Callable[[AnyArray], AnyArray]) -> SampleLog:
        """The log with the samples of another. Hold `LOCK`."""
        if not self.size and all(convert(rows) is rows for rows in other._some_rows()):
            return other._replace(complete=self.complete and other.complete)
        log = self._with_ids(other.ids())._replace(complete=self.complete and other.complete)
        if other.packed:  # Whole blocks are shared, not copied.
            log = log.pack()
            log = log._replace(packed=(*log.packed, *map(convert, other.packed)))
        for rows in _entries(other.loose):
            log = log._with_rows(convert(rows))
        return log

    def pack(self) -> SampleLog:
        """The same log, with all its rows in blocks."""
        if not self.loose_cells:
            return self
        rows = compact(joined(_entries(self.loose)))
        count = rows.shape[0]
        step = -(-count // max(1, self.loose_cells // _BLOCK_CELLS))
        blocks = (rows[start : min(start + step, count), :] for start in range(0, count, step))
        return self._replace(packed=(*self.packed, *blocks), loose=None, loose_cells=0)

    def _some_rows(self) -> list[AnyArray]:
        return [*self.packed[:1], *([self.loose[1]] if self.loose else [])]

    def _with_ids(self, ids: Sequence[SampleId]) -> SampleLog:
        taken = self.taken if self.taken is not None and len(self.taken) == self.size else set(self.ids())
        fresh = set(ids)
        if len(fresh) < len(ids) or not taken.isdisjoint(fresh):
            repeated = [each for each, times in Counter(ids).items() if times > 1 or each in taken]
            raise RepeatedIdsError(repeated, [Remedy("give each sample an id of its own"), _PADDED])
        taken |= fresh
        return SampleLog(self.complete, len(taken), (self.id_lists, ids), *self[3:6], taken)

    def _with_rows(self, rows: AnyArray) -> SampleLog:
        if not rows.shape[0]:
            return self
        # On a device, packing waits for a read: only then are the rows sure to be written.
        cells = self.loose_cells + rows.shape[0] * rows.shape[1]
        log = SampleLog(*self[:4], (self.loose, rows), cells, self.taken)
        return log.pack() if cells >= _BLOCK_CELLS and isinstance(rows, np.ndarray) else log
