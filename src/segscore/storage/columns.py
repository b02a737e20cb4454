"""Named columns per sample, and the measures that fill them.

Every sample has the column `COUNTS`, which the kernels write. Each measure of an accumulator adds its own.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from segscore.backends.sample import Sample
from segscore.support.arrays import AnyArray, namespace

# The columns of some samples by name. Axis 0 of each is the samples. `COUNTS` lies on the accumulator's
# device, and `SampleCounts` names its fields. The others are NumPy floats: samples by classes, then groups.
Block: TypeAlias = Mapping[str, AnyArray]
COUNTS = "counts"

# A sum adds over the windows of a sample. A value needs the whole sample, and may be NaN or infinite.
Kind: TypeAlias = Literal["sum", "value"]


@dataclass(frozen=True)
class Measure(ABC):
    """A function of one sample that returns named columns. Distances, bands and objects are measures.

    A subclass is a frozen dataclass. Its fields are its settings, which are saved as JSON, and must be equal
    for two runs to be added.
    """

    columns: ClassVar[Mapping[str, Kind]]

    @property
    def name(self) -> str:
        """What the catalogue and saved counts call it."""
        return type(self).__name__

    @abstractmethod
    def __call__(self, sample: Sample, regions: Sequence[tuple[int, ...]]) -> Mapping[str, Sequence[float]]:
        """Each column's entry for each of the `regions`. A region is a class, or the classes of a group."""


def checked_measures(given: Measure | Iterable[Measure]) -> tuple[Measure, ...]:
    """The user's `measures=` in a fixed order, so that two lists of the same measures are equal."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if wrong := [each for each in listed if not isinstance(each, Measure)]:
        raise TypeError(f"measures must be objects of segscore.measures, such as Volume(), not {wrong[0]!r}")
    measures = sorted(dict.fromkeys(listed), key=repr)
    if len(kinds_of(measures)) < sum(len(each.columns) for each in measures):
        raise ValueError(f"the measures {measures} give the same scores; keep one of each")
    return tuple(measures)


def kinds_of(measures: Iterable[Measure]) -> dict[str, Kind]:
    """The columns of some measures."""
    return {name: kind for measure in measures for name, kind in measure.columns.items()}


def needs_whole_samples(measures: Iterable[Measure]) -> bool:
    """Whether a sample may not be cut into windows or chunks."""
    return "value" in kinds_of(measures).values()


def with_counts(block: Block, convert: Callable[[AnyArray], AnyArray]) -> Block:
    """The block with its counts in another library, or on another device."""
    return {**block, COUNTS: convert(block[COUNTS])}


def compact(counts: AnyArray) -> AnyArray:
    """Whole counts on the host in four bytes, where they fit. That halves the memory of a large run."""
    if isinstance(counts, np.ndarray) and counts.dtype == np.int64 and counts.max(initial=0) < 2**31:
        return counts.astype(np.int32)
    return counts


def joined(blocks: Sequence[Block]) -> Block:
    """At least one block, as one. The counts are floats if any of them are."""
    if len(blocks) == 1:
        return blocks[0]
    return {
        name: namespace(first).concat([each[name] for each in blocks]) for name, first in blocks[0].items()
    }
