"""The samples of an accumulator: their ids and their columns, in the order in which they were counted."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from segscore.backends.sample import SampleCounts
from segscore.labels.scheme import Labels
from segscore.storage.columns import COUNTS, Block, compact, joined, with_counts
from segscore.storage.measured import Measured
from segscore.storage.sample_ids import COMPARE, DROP_SAMPLES, PADDED, RepeatedIdsError, SampleId
from segscore.support.arrays import AnyArray
from segscore.support.errors import Remedy

# Work on many samples goes block by block, which bounds its memory (bench/test_samples.py).
_BLOCK_CELLS = 2**18

# A list that shares its beginning with shorter ones: the chain of the earlier entries, and the newest.
_Chain: TypeAlias = tuple[Any, Any] | None


def _entries(chain: _Chain) -> list[Any]:
    """The entries of a chain, oldest first."""
    entries = []
    while chain is not None:
        chain, entry = chain
        entries.append(entry)
    return entries[::-1]


class _Ids(NamedTuple):
    """The ids of a log."""

    lists: _Chain = None
    size: int = 0
    # How many are not nameless, and the set of those. The set is handed on to the next log and grows there,
    # so it is ours only while it has this size.
    named: int = 0
    taken: set[SampleId] | None = None

    def listed(self) -> list[SampleId]:
        return [each for ids in _entries(self.lists) for each in ids]

    def plus(self, ids: Sequence[SampleId]) -> _Ids:
        taken = self.taken
        if taken is None or len(taken) != self.named:
            taken = set(self.listed()) - {None}
        fresh = set(ids)
        fresh.discard(None)
        if len(fresh) + ids.count(None) < len(ids) or not taken.isdisjoint(fresh):
            times = Counter(each for each in ids if each is not None)
            repeated = [each for each in times if times[each] > 1 or each in taken]
            raise RepeatedIdsError(repeated, [Remedy("give each sample an id of its own"), PADDED])
        taken |= fresh
        return _Ids((self.lists, ids), self.size + len(ids), len(taken), taken)


class SampleLog(NamedTuple):
    """An accumulator's samples, as a value that never changes.

    Adding to a log gives a new one that shares its memory, so an accumulator records an update in one
    assignment, and is copied at no cost.
    """

    # False if some pixels are in no sample.
    complete: bool = True
    names: _Ids = _Ids()
    # The columns: blocks of about `_BLOCK_CELLS` counts, then the small blocks of the latest updates.
    packed: tuple[Block, ...] = ()
    loose: _Chain = None
    loose_cells: int = 0

    @property
    def size(self) -> int:
        """The number of samples."""
        return self.names.size

    def ids(self) -> list[SampleId]:
        return self.names.listed()

    def with_samples(self, ids: Sequence[SampleId], block: Block) -> SampleLog:
        """The log with more samples, whose columns must never be changed. Hold `LOCK`."""
        return self._with_block(self.names.plus(ids), block)

    def with_log(self, other: SampleLog, adopt: Callable[[AnyArray], AnyArray]) -> SampleLog:
        """The log with the samples of another, whose counts `adopt` makes its own. Hold `LOCK`."""
        complete = self.complete and other.complete
        # An empty log can become the other, unless that holds another library's arrays.
        some_blocks = [*other.packed[:1], *([other.loose[1]] if other.loose else [])]
        if not self.size and all(adopt(block[COUNTS]) is block[COUNTS] for block in some_blocks):
            return other._replace(complete=complete)
        log = self._replace(complete=complete, names=self.names.plus(other.ids()))
        if other.packed:  # Whole blocks are shared, not copied.
            log = log.pack()
            log = log._replace(packed=(*log.packed, *(with_counts(block, adopt) for block in other.packed)))
        for block in _entries(other.loose):
            log = log._with_block(log.names, with_counts(block, adopt))
        return log

    def pack(self) -> SampleLog:
        """The same log, with all its samples in `packed`."""
        if not self.loose_cells:
            return self
        columns = with_counts(joined(_entries(self.loose)), compact)
        count = columns[COUNTS].shape[0]
        step = math.ceil(count / max(1, self.loose_cells // _BLOCK_CELLS))
        blocks = (
            {name: column[start : min(start + step, count), :] for name, column in columns.items()}
            for start in range(0, count, step)
        )
        return SampleLog(self.complete, self.names, (*self.packed, *blocks))

    def _with_block(self, names: _Ids, block: Block) -> SampleLog:
        counts = block[COUNTS]
        if not counts.shape[0]:
            return self._replace(names=names)
        cells = self.loose_cells + counts.shape[0] * counts.shape[1]
        log = SampleLog(self.complete, names, self.packed, (self.loose, block), cells)
        # On a device, packing waits for a read: only then are the counts sure to be written.
        return log.pack() if cells >= _BLOCK_CELLS and isinstance(counts, np.ndarray) else log


class Samples(NamedTuple):
    """The samples of an accumulator at one moment, ready to be scored. `blocks` follow the order of `ids`."""

    labels: Labels
    ids: list[SampleId]
    blocks: list[Block]
    measured: Measured | None = None
    paths: Mapping[Any, str] = {}  # As `Origin` has them.
    channels: tuple[tuple[int, ...], ...] = ()  # If the classes are channels, the ignored values of each.

    def chosen(self, places: Sequence[int]) -> Samples:
        """Some of the samples, by their ascending places. They must be on the host."""
        blocks: list[Block] = []
        start, wanted = 0, np.asarray(places)
        for block in self.blocks:
            stop = start + len(block[COUNTS])
            if len(rows := wanted[slice(*np.searchsorted(wanted, [start, stop]))] - start):
                blocks.append({name: column[rows] for name, column in block.items()})
            start = stop
        measured = self.measured
        if measured and measured.totals:
            totals = {
                name: np.sum([block[name].sum(axis=0) for block in blocks], axis=0)
                for name in measured.totals
            }
            measured = measured._replace(totals=totals)
        return self._replace(ids=[self.ids[place] for place in places], blocks=blocks, measured=measured)

    def truth_counts(self) -> list[AnyArray]:
        """For each block, the true pixels as samples by classes."""
        return [SampleCounts.split(block[COUNTS], len(self.labels)).truth for block in self.blocks]


def changed_truth(first: Samples, second: Samples) -> list[SampleId]:
    """The ids that two runs on the host both have, but with other pixels per class in the truth."""
    mine, theirs = _truth_marks(first), _truth_marks(second)
    shared = (each for each in mine if each in theirs and each is not None)
    return [each for each in shared if not math.isclose(mine[each], theirs[each], rel_tol=1e-11)]


def _truth_marks(samples: Samples) -> dict[SampleId, float]:
    """Per id, one number that changes when the sample's truth counts do."""
    mix = np.random.default_rng(0).uniform(1, 2, len(samples.labels))
    marks = np.concatenate([truth @ mix for truth in samples.truth_counts()])
    return dict(zip(samples.ids, marks.tolist(), strict=True))


def shared_ids(first: Samples, second: Samples, ids: Sequence[SampleId]) -> RepeatedIdsError:
    """The error for two runs that share ids. Their truth tells whether the samples or the models differ."""
    if changed_truth(first, second):
        return RepeatedIdsError(ids, [DROP_SAMPLES])
    counts = (joined(each.blocks)[COUNTS] for each in (first, second))
    if first.ids == second.ids and np.array_equal(*counts):
        return RepeatedIdsError(ids, [Remedy("the runs look like copies of one"), DROP_SAMPLES])
    if len(ids) == len(first.ids) == len(second.ids):
        return RepeatedIdsError(ids, [COMPARE])
    return RepeatedIdsError(ids, [Remedy("they have the same truth in both runs"), PADDED])
