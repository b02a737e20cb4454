"""Putting samples together again that workers counted out of order, or in several windows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.storage.columns import Block
from segscore.storage.sample_log import SampleLog
from segscore.storage.state import State


class Windows(NamedTuple):
    """Some windows that were counted on the host. A window is a part of one sample, or all of it."""

    # It holds each window as a nameless sample.
    state: State
    # For each of those, the number of the sample that it belongs to.
    numbers: Sequence[int]


def merge_windows(parts: Iterable[Windows]) -> Windows:
    """The sum of at least one part, with one window per sample, in the order of their numbers."""
    remaining = iter(parts)
    first = next(remaining)
    total, numbers = first.state.copy(), list(first.numbers)
    for part in remaining:
        total.add(part.state)
        numbers += part.numbers
    if not numbers:
        return Windows(total, [])
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(np.take(numbers, order), return_index=True)
    blocks, places = total.samples.pack().packed, np.argsort(order)
    columns = {name: _added(_sorted(blocks, name, places), starts) for name in blocks[0]}
    total.samples = SampleLog().with_samples([None] * len(distinct), columns)
    return Windows(total, distinct.tolist())


def _sorted(blocks: Sequence[Block], name: str, places: NDArray[np.intp]) -> NDArray[Any]:
    """One column of all blocks, with each row at its place."""
    parts = [block[name] for block in blocks]
    column = np.empty((len(places), parts[0].shape[1]), np.result_type(*{part.dtype for part in parts}))
    for part, own_places in zip(parts, np.split(places, np.cumsum(list(map(len, parts)))), strict=False):
        column[own_places] = part
    return column


def _added(column: NDArray[Any], starts: NDArray[np.intp]) -> NDArray[Any]:
    """The sum of the rows from each start to the next. Sorting makes floats add alike in any order."""
    if len(starts) == len(column):
        return column
    return np.stack([np.sort(rows, axis=0).sum(axis=0) for rows in np.split(column, starts[1:])])
