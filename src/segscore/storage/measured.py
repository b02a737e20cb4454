"""Applying measures to samples, and the record of what that covered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.spacing import PIXEL
from segscore.backends.sample import Batch
from segscore.labels.scheme import Labels
from segscore.storage.columns import Block, Measure, Region, kinds_of, regions_of


class Measured(NamedTuple):
    """What is known of the columns of a run's measures as a whole."""

    measures: tuple[Measure, ...]
    # The unit of length, and the number of axes that have one; 0 for pixels, which have no dimension.
    unit: str
    axes: int
    # The classes that were measured in every sample.
    classes: frozenset[int]
    # For each column of totals, its sum over the samples: classes, then groups.
    totals: Mapping[str, NDArray[np.float64]]
    # For each column of a setting, its least and its greatest entry.
    ranges: Mapping[str, tuple[float, float]]

    def unit_of(self, quantity: str) -> str:
        """The unit of a "length" or of a "volume", which may be an area, as outputs name it."""
        if self.unit == PIXEL:
            return "pixels"
        return self.unit if quantity == "length" else f"{self.unit}^{self.axes}"

    def stated(self, measure: Measure) -> dict[str, str]:
        """What every output must say of how one of the measures was taken."""
        ends = {name: self.ranges[name] for name in measure._COLUMNS if name in self.ranges}
        spans = {
            name: f"{low:g}" if low == high else f"{low:g} to {high:g}" for name, (low, high) in ends.items()
        }
        return measure._stated() | spans

    def plus(self, other: Measured | None) -> Measured:
        """For the samples of two runs with the same measures. Raises if their units differ."""
        if other is None:
            return self
        if (self.unit, self.axes) != (other.unit, other.axes):
            raise ValueError(
                f"some samples are measured in {other.unit_of('volume')} and others in "
                f"{self.unit_of('volume')}; give all of them a spacing with as many axes, or none"
            )
        totals = {name: total + other.totals[name] for name, total in self.totals.items()}
        ends = {name: (*own, *other.ranges[name]) for name, own in self.ranges.items()}
        ranges = {name: (min(four), max(four)) for name, four in ends.items()}
        return self._replace(classes=self.classes & other.classes, totals=totals, ranges=ranges)

    def summed(self, blocks: Sequence[Block]) -> Measured:
        """With the totals of the samples in these blocks. Their order alone decides how the sums round."""
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in self.totals}
        return self._replace(totals={name: each.sum(axis=0, dtype=float) for name, each in columns.items()})

    def pooled(self) -> Measured | None:
        """What is left without the samples: the measures that have totals."""
        kept = tuple(each for each in self.measures if "total" in each._COLUMNS.values())
        return self._replace(measures=kept, unit=PIXEL, axes=0) if kept else None


def measure_samples(
    measures: tuple[Measure, ...],
    labels: Labels,
    batch: Batch,
    regions: dict[int, Region] | None = None,
) -> tuple[dict[str, NDArray[Any]], Measured | None]:
    """The columns of some measures for some samples, with NaN for the classes that they do not cover."""
    regions = regions_of(labels) if regions is None else regions
    return _measure(measures, labels, len(batch), [(regions, batch)])


def measure_channels(
    measures: tuple[Measure, ...], labels: Labels, count: int, batch_of: Callable[[int], Batch]
) -> tuple[dict[str, NDArray[Any]], Measured | None]:
    """The same for `count` samples of channels. `batch_of` gives those of one channel, as two classes."""
    parts = (({k: Region(region.name, (1,))}, batch_of(k)) for k, region in regions_of(labels).items())
    return _measure(measures, labels, count, parts)


def _measure(
    measures: tuple[Measure, ...],
    labels: Labels,
    count: int,
    parts: Iterable[tuple[dict[int, Region], Batch]],
) -> tuple[dict[str, NDArray[Any]], Measured | None]:
    """Each part has some regions by their places, and the samples in which to measure them."""
    kinds, covered = kinds_of(measures), list[int]()
    blank = np.full((count, len(labels) + len(labels.groups)), np.nan)
    columns = {name: blank.copy() for name in kinds}
    for by_place, batch in parts:
        places, regions = np.array(list(by_place), np.intp), list(by_place.values())
        covered += by_place
        for measure in measures if regions and count else ():
            first = 0
            for some in batch.parts(measure._most_samples(batch)):
                for name, found in measure(some, regions).items():
                    columns[name][first : first + len(some), places] = found
                first += len(some)
    if not (count and covered):
        return columns, None
    spacing = batch.spacings[0]
    has_unit = spacing.unit != PIXEL and any(each._USES_SPACING for each in measures)
    settings = {name: columns[name][:, covered[0]] for name in kinds if kinds[name] == "setting"}
    return columns, Measured(
        measures=measures,
        unit=spacing.unit if has_unit else PIXEL,
        axes=len(spacing.lengths) if has_unit else 0,
        classes=frozenset(place for place in covered if place < len(labels)),
        totals={name: columns[name].sum(axis=0) for name in kinds if kinds[name] == "total"},
        ranges={name: (float(each.min()), float(each.max())) for name, each in settings.items()},
    )
