"""Named columns per sample, and the measures that fill them.

Every sample has the column `COUNTS`, which the kernels write. Each measure of an accumulator adds its own.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from segscore.backends.sample import Batch, Sample
from segscore.labels.scheme import Labels
from segscore.support.arrays import AnyArray, namespace

# The columns of some samples by name. Axis 0 of each is the samples. `COUNTS` lies on the accumulator's
# device, and `SampleCounts` names its fields. The others are NumPy floats: samples by classes, then groups.
Block: TypeAlias = Mapping[str, AnyArray]
COUNTS = "counts"

# A "sum" adds over the windows of a sample. The other kinds need the whole sample:
# - a "value" may be NaN or infinite;
# - a "total" adds over the samples, for pooled scores;
# - a "setting" is one that each sample decides, such as the width of its bands;
# - a "mark" depends on the truth alone, and must be equal in runs that are compared.
ColumnKind: TypeAlias = Literal["sum", "value", "total", "setting", "mark"]
# The most pixels of a sample that is measured whole.
MAX_WHOLE_PIXELS = 2**31
# Samples are measured together up to so many pixels, and each counts as at least so many. That bounds the
# memory, and leaves little fixed cost (bench/test_sweep_scores.py).
_PIXELS_AT_ONCE, _LEAST_PIXELS = 1 << 22, 1 << 12


class Region(NamedTuple):
    """A class or a group."""

    name: str
    classes: tuple[int, ...]


@dataclass(frozen=True)
class Measure(ABC):
    """A function of each sample that returns named columns. Distances, bands and objects are measures.

    It is given many small samples at once, to share its fixed cost, but each one's entries are its own.
    A subclass is a frozen dataclass. Its fields are its settings, which are saved as JSON, and must be equal
    for two runs to be added. Users call none of its methods, so they have private names.
    """

    _COLUMNS: ClassVar[Mapping[str, ColumnKind]]
    _USES_SPACING: ClassVar[bool] = True
    _USES_IDS: ClassVar[bool] = False
    # The keywords of `evaluate` that set its fields.
    _OPTIONS: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def __call__(self, batch: Batch, regions: Sequence[Region]) -> Mapping[str, ArrayLike]:
        """Each column as samples by regions, or one entry for all."""

    def _most_samples(self, batch: Batch) -> int:
        """How many samples of a batch it takes at once."""
        return max(1, _PIXELS_AT_ONCE // max(batch.sample_pixels, _LEAST_PIXELS))

    def _for_labels(self, labels: Labels) -> Measure:
        """The measure with settings that name classes checked, and written in one way."""
        return self

    def _stated(self) -> dict[str, str]:
        """What every output must say of how it measured."""
        return {}


@dataclass(frozen=True)
class SampleMeasure(Measure):
    """A measure that takes one sample after the other."""

    def __call__(self, batch: Batch, regions: Sequence[Region]) -> Mapping[str, ArrayLike]:
        found = [self._of_sample(sample, regions) for sample in batch]
        return {name: np.array([each[name] for each in found]) for name in found[0]}

    @abstractmethod
    def _of_sample(self, sample: Sample, regions: Sequence[Region]) -> Mapping[str, ArrayLike]:
        """Each column's entry for each of the regions."""


def name_of(measure: Measure) -> str:
    """What the catalogue and saved counts call a measure."""
    return type(measure).__name__


def regions_of(labels: Labels) -> dict[int, Region]:
    """What measures cover, by place in a column: the classes in the means, and then the groups."""
    classes = sorted(set(labels.mean_over or range(len(labels))) - labels.ignored_classes)
    groups = enumerate(labels.groups.items(), len(labels))
    return {k: Region(labels.names[k], (k,)) for k in classes} | {k: Region(*group) for k, group in groups}


def checked_measures(given: Measure | Iterable[Measure], labels: Labels) -> tuple[Measure, ...]:
    """The user's `measures=` in a fixed order, so that two lists of the same measures are equal."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if wrong := [each for each in listed if not isinstance(each, Measure)]:
        raise TypeError(f"measures must be objects of segscore.measures, such as Volume(), not {wrong[0]!r}")
    measures = sorted({each._for_labels(labels) for each in listed}, key=repr)
    if len(kinds_of(measures)) < sum(len(each._COLUMNS) for each in measures):
        raise ValueError(f"the measures {measures} give the same scores; keep one of each")
    return tuple(measures)


def kinds_of(measures: Iterable[Measure]) -> dict[str, ColumnKind]:
    """The columns of some measures."""
    return {name: kind for measure in measures for name, kind in measure._COLUMNS.items()}


def needs_whole_samples(measures: Iterable[Measure]) -> bool:
    """Whether a sample may not be cut into windows or chunks."""
    return any(kind != "sum" for kind in kinds_of(measures).values())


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
