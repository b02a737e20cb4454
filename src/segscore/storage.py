"""Counts as plain data on the host."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from segscore.labels import Labels
from segscore.sample_log import SampleId


class Snapshot(NamedTuple):
    """Everything that an accumulator holds. `rows` is laid out as in `SampleLog`, one per id."""

    labels: Labels
    matrix: NDArray[Any]
    missed: NDArray[Any]
    ids: list[SampleId]
    rows: NDArray[Any]
    complete: bool
