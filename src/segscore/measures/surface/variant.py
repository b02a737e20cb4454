"""`Surface` with the choices that other tools offer, for their drop-ins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from segscore.backends.sample import Sample
from segscore.measures.surface.geometry import Geometry
from segscore.measures.surface.measure import Surface
from segscore.storage.columns import Region

if TYPE_CHECKING:
    from segscore.measures.surface.distances import Found


@dataclass(frozen=True)
class SurfaceVariant(Surface):
    """`Surface` with another percentile, or in one direction.

    Its columns are not the catalogue's scores of the same names, so it is never part of a saved run.
    """

    # What the column "hd95" holds, from 0 to 100.
    percentile: float = 95
    # Whether the columns cover only the distances from the prediction to the truth.
    directed: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.percentile <= 100:
            raise ValueError(f"percentile must be from 0 to 100, not {self.percentile!r}")

    def _percentile(self) -> float:
        return self.percentile

    def _sums(self, sample: Sample, geometry: Geometry, regions: Sequence[Region]) -> Found:
        sums, has_truth, has_pred = super()._sums(sample, geometry, regions)
        if self.directed:
            sums = {name: by_direction[:, 1:] for name, by_direction in sums.items()}
        return sums, has_truth, has_pred
