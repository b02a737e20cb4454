"""`Lesions`: the lesion-wise scores of the BraTS challenges since 2023."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Sample
from segscore.measures.surface.geometry import geometry_of
from segscore.measures.surface.measure import Convention, Surface
from segscore.storage.columns import ColumnKind, Region, SampleMeasure

_VALUES = "lesion_dice", "lesion_hd95", "lesion_f1"
_TOTALS = "true_lesions", "found_lesions", "false_lesions"


@dataclass(frozen=True)
class Lesions(SampleMeasure):
    """Scores each lesion of each class and group by itself, as BraTS does since 2023. Class 0 has none.

    It gives `SampleScores` the scores `lesion_dice`, `lesion_hd95` and `lesion_f1`. The truth is dilated, and
    each connected part of that is one lesion's *zone*. A lesion is scored against all predicted components
    that touch its zone. A component that touches no zone is a false lesion, however small. A sample with no
    lesion on either side is perfect, unless its prediction is missing: no class at any pixel.

    Parameters
    ----------
    dilation : int
        How many times the truth is dilated with its 18 neighbours. BraTS has 3 for gliomas, and 1 for
        meningiomas and metastases.
    min_volume : float
        True lesions of at most this volume are left out, in mm^3, or without a spacing in pixels. BraTS has
        50, and 2 for metastases.
    penalty : float or "diagonal"
        The HD95 of a lesion that is missed or false: a number, or the length of the sample's diagonal.
    convention : {"deepmind", "monai", "medpy"}
        Whose HD95 to take, as for `Surface`. BraTS has "deepmind".

    Raises
    ------
    ValueError
        If a setting is negative, or the convention is unknown.

    Examples
    --------
    >>> import numpy as np, segscore
    >>> truth, pred = np.zeros((2, 1, 30, 8, 8), int)
    >>> truth[0, :4, :4, :4] = truth[0, 20:24, :4, :4] = pred[0, :4, :4, :4] = 1
    >>> cm = segscore.ConfusionMatrix(2, measures=[Lesions()])
    >>> cm.update(truth=truth, pred=pred, spacing=(1, 1, 1))
    >>> ps = cm.sample_scores()
    >>> ps.lesion_dice[0, 1].item(), ps.lesion_hd95[0, 1].item()
    (0.5, 187.0)
    """

    dilation: int = 3
    min_volume: float = 50
    penalty: float | Literal["diagonal"] = 374
    convention: Convention = "deepmind"

    _COLUMNS: ClassVar[Mapping[str, ColumnKind]] = {
        **dict.fromkeys(_VALUES, "value"),
        **dict.fromkeys(_TOTALS, "total"),
    }
    _OPTIONS: ClassVar[Mapping[str, str]] = {"dilation": "dilation", "min_volume": "min_volume"}
    # Keywords of `Surface`, which set its fields too, but do not apply it.
    _SHARED_OPTIONS: ClassVar[Mapping[str, str]] = {"penalty": "penalty", "surface": "convention"}

    def __post_init__(self) -> None:
        Surface(convention=self.convention)  # Refuses one that is unknown.
        for name, kind in (("dilation", int), ("min_volume", float), ("penalty", float)):
            if name == "penalty" and self.penalty == "diagonal":
                continue
            given: Any = getattr(self, name)
            if not (isinstance(given, Real) and 0 <= float(given) < math.inf and kind(float(given)) == given):
                words = "a whole number" if kind is int else "a number"
                raise ValueError(f"the {name} of lesions is {words} that is not negative, not {given!r}")
            object.__setattr__(self, name, kind(float(given)))

    def _of_sample(self, sample: Sample, regions: Sequence[Region]) -> dict[str, NDArray[Any]]:
        from segscore.measures.objects.zones import scored_lesions  # Loads Numba.

        geometry = geometry_of(sample)
        lesions, false = scored_lesions(sample, geometry, regions, self.dilation, self.convention)
        penalty = geometry.diagonal if self.penalty == "diagonal" else self.penalty
        kept = lesions.sizes * math.prod(sample.spacing.lengths) > self.min_volume

        def total(amounts: Any = None) -> NDArray[Any]:
            weights = None if amounts is None else amounts[kept]
            return np.bincount(lesions.regions[kept], weights, len(regions))

        is_found = lesions.hd95 < math.inf
        true, found = total(), total(is_found)
        distances = total(np.where(is_found, lesions.hd95, penalty))
        cases = true + false
        # A missing prediction has not found that a region is free of lesions.
        is_missing = sample.counts.truth.any() and not sample.counts.pred.any()
        without_cases = 0 if is_missing else 1
        values = (
            np.where(cases > 0, total(lesions.dice) / np.maximum(cases, 1), without_cases),
            np.where(cases > 0, (distances + penalty * false) / np.maximum(cases, 1), penalty * is_missing),
            np.where(cases > 0, 2 * found / np.maximum(cases + found, 1), without_cases),
        )
        has_lesions = np.array([region.classes != (0,) for region in regions], bool)
        columns = (np.where(has_lesions, each, np.nan) for each in (*values, true, found, false))
        return dict(zip(self._COLUMNS, columns, strict=True))

    def _stated(self) -> dict[str, str]:
        stated = {
            "lesion_dilation": str(self.dilation),
            "min_volume": f"{self.min_volume:g}",
            "lesion_penalty": "diagonal" if self.penalty == "diagonal" else f"{self.penalty:g}",
        }
        return stated if self.convention == "deepmind" else stated | {"lesion_surface": self.convention}
