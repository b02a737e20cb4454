"""`Surface`: its settings, and its scores from the sums of the distances."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Sample
from segscore.labels.scheme import Labels
from segscore.measures.surface.geometry import Geometry, geometry_of
from segscore.storage.columns import ColumnKind, Measure, Region, SampleMeasure, regions_of
from segscore.support.errors import abridge

if TYPE_CHECKING:
    from segscore.measures.surface.distances import Found

Convention = Literal["deepmind", "monai", "medpy"]
_DISTANCES = "hd", "hd95", "assd", "masd"


@dataclass(frozen=True)
class Surface(SampleMeasure):
    """Measures the distances between the surfaces of each class and group, exactly, in 2-D and 3-D.

    It gives `SampleScores` `hd`, `hd95`, `assd`, `masd` and `nsd`. Distances are in the unit of the spacing,
    or in pixels. The edge of the image is surface, and pixels that are not scored are erased from both
    inputs. A class in neither input scores NaN. One in only one input is infinitely far, and has NSD 0.

    Parameters
    ----------
    tolerance : float, list or dict, optional
        For `nsd`, which has no default: the distance up to which a surface counts as right. A dict gives one
        per class or group, by name or index, and a list one per class.
    convention : {"deepmind", "monai", "medpy"}
        Whose numbers to reproduce. "deepmind" weighs the corners of voxels by the area of the surface there.
        The others take the border voxels, and differ in `hd95`: MONAI's is the larger of the two directions'
        percentiles, and MedPy's is the percentile of both together.
    penalty : float or "diagonal", optional
        The distance of a class that is in only one input, in place of infinity: a number, or the length of
        the sample's diagonal.

    Raises
    ------
    ValueError
        If a tolerance or the penalty is no distance, or the convention is unknown.

    Examples
    --------
    >>> import numpy as np, segscore
    >>> truth, pred = np.zeros((2, 1, 8, 8), int)
    >>> truth[0, 2:6, 1:5], pred[0, 2:6, 3:7] = 1, 1
    >>> cm = segscore.ConfusionMatrix(2, measures=[Surface(tolerance=1.0)])
    >>> cm.update(truth=truth, pred=pred, ids=["case"], spacing=(1.0, 0.5))
    >>> ps = cm.sample_scores()
    >>> ps.hd[0, 1].item(), ps.nsd[0, 1].item(), ps.unit("hd")
    (1.0, 1.0, 'mm')
    """

    tolerance: float | Sequence[Any] | Mapping[Any, float] | None = None
    convention: Convention = "deepmind"
    penalty: float | Literal["diagonal"] | None = None

    _COLUMNS: ClassVar[Mapping[str, ColumnKind]] = dict.fromkeys([*_DISTANCES, "nsd"], "value")
    _OPTIONS: ClassVar[Mapping[str, str]] = {
        "tolerance": "tolerance",
        "surface": "convention",
        "penalty": "penalty",
    }

    def __post_init__(self) -> None:
        if self.convention not in get_args(Convention):
            raise ValueError(
                f"the convention is one of {abridge(get_args(Convention))}, not {self.convention!r}"
            )
        if self.penalty not in (None, "diagonal"):
            object.__setattr__(self, "penalty", _distance("the penalty is 'diagonal' or", self.penalty))
        object.__setattr__(self, "tolerance", _hashable(self.tolerance))

    def _of_sample(self, sample: Sample, regions: Sequence[Region]) -> dict[str, NDArray[np.float64]]:
        geometry = geometry_of(sample)
        sums, has_truth, has_pred = self._sums(sample, geometry, regions)
        with np.errstate(invalid="ignore"):
            size = sums["size"].sum(axis=1)
            scores = {
                "hd": sums["farthest"].max(axis=1),
                "hd95": sums["percentile"].max(axis=1),
                "assd": sums["distance"].sum(axis=1) / size,
                "masd": (sums["distance"] / sums["size"]).sum(axis=1) / sums["size"].shape[1],
                "nsd": sums["near"].sum(axis=1) / size,
            }
        penalty = geometry.diagonal if self.penalty == "diagonal" else self.penalty
        one_side = {**dict.fromkeys(_DISTANCES, math.inf if penalty is None else penalty), "nsd": 0.0}
        for name, values in scores.items():
            values[has_truth != has_pred] = one_side[name]
            values[~(has_truth | has_pred)] = math.nan
        return scores if self.tolerance is not None else {name: scores[name] for name in _DISTANCES}

    def _sums(self, sample: Sample, geometry: Geometry, regions: Sequence[Region]) -> "Found":
        from segscore.measures.surface.distances import surface_sums  # Loads Numba.

        tolerances = self._tolerances(regions)
        return surface_sums(sample, geometry, regions, tolerances, self.convention, self._percentile())

    def _percentile(self) -> float:
        return 95

    def _tolerances(self, regions: Sequence[Region]) -> list[float]:
        if isinstance(self.tolerance, tuple):
            by_name = dict(self.tolerance)
            return [by_name[region.name] for region in regions]
        return [self.tolerance if isinstance(self.tolerance, float) else 0.0] * len(regions)

    def _for_labels(self, labels: Labels) -> Measure:
        """A tolerance per class becomes pairs of a name and a number, with one for each region."""
        if not isinstance(self.tolerance, tuple):
            return self
        regions = list(regions_of(labels).values())
        if isinstance(self.tolerance[0], tuple):
            named: dict[str, float] = {}
            for key, value in sorted(self.tolerance, key=lambda entry: -len(labels.indices(entry[0]))):
                named |= {labels.names[index]: value for index in labels.indices(key)}  # The narrowest wins.
            named |= {key: value for key, value in self.tolerance if key in labels.groups}
        else:
            measured = [region.name for region in regions[: len(regions) - len(labels.groups)]]
            orders = {len(names): names for names in (measured, labels.names)}
            if len(self.tolerance) not in orders:
                raise ValueError(f"there are {len(self.tolerance)} tolerances for {len(labels)} classes")
            named = dict(zip(orders[len(self.tolerance)], self.tolerance, strict=True))
        for region in regions:
            if region.name not in named:  # A group takes that of its classes, if they have the same.
                shared, *others = {named.get(labels.names[index]) for index in region.classes}
                if shared is None or others:
                    raise ValueError(
                        f"there is no tolerance for {region.name!r}; give one for each class and group"
                    )
                named[region.name] = shared
        return replace(self, tolerance=sorted(named.items()))

    def _stated(self) -> dict[str, str]:
        stated: dict[str, str] = {"surface": self.convention}
        if isinstance(self.tolerance, tuple):
            stated["tolerance"] = ", ".join(f"{name} {value:g}" for name, value in self.tolerance)
        elif self.tolerance is not None:
            stated["tolerance"] = f"{self.tolerance:g}"
        penalty = f"{self.penalty:g}" if isinstance(self.penalty, float) else self.penalty or "none"
        return {**stated, "penalty": penalty}


def _hashable(tolerance: Any) -> Any:
    """None, a float, a tuple of floats, or a tuple of pairs of a class and a float."""
    tolerance = tolerance.tolist() if hasattr(tolerance, "tolist") else tolerance
    entries = list(tolerance.items()) if isinstance(tolerance, Mapping) else tolerance
    if tolerance is None or not (isinstance(entries, list | tuple) and entries):
        return None if tolerance is None else _distance("a tolerance is", tolerance)
    if all(isinstance(each, list | tuple) and len(each) == 2 for each in entries):
        return tuple((key, _distance("a tolerance is", value)) for key, value in entries)
    return tuple(_distance("a tolerance is", value) for value in entries)


def _distance(words: str, given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < math.inf:
        raise ValueError(f"{words} a finite number that is not negative, not {given!r}")
    return float(given)
