"""`Objects`: how many true objects are found, as cells and nuclei are scored."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Batch
from segscore.labels.scheme import NOUNS, SIDES
from segscore.measures.objects.matching import Matches, count_columns, counted, one_to_one
from segscore.measures.regions import MAX_LENGTH, places_of_codes
from segscore.storage.columns import ColumnKind, Measure, Region
from segscore.support.errors import InputError, Remedy

if TYPE_CHECKING:
    from segscore.measures.objects.overlaps import Integers, Overlaps


@dataclass(frozen=True)
class Objects(Measure):
    """Matches the objects of each class and group one to one, by their IoU, as StarDist and Cellpose do.

    It gives `object_f1`, `object_precision`, `object_recall`, `object_accuracy`, `pq` and `sq`, pooled and
    per sample, and `aji` per sample. An object is a class and an id, from `update`'s `truth_instances` and
    `pred_instances`. Id 0 is no object. Pixels that are not scored are erased from both inputs.

    Parameters
    ----------
    iou : float or list of float
        The least IoU of a match. With several, each score is the mean over them.
    components : bool
        Whether the objects of a side that has no ids are its connected components, through all 8 or 26
        neighbours. Class 0 has none, and no scores.
    min_size : int
        Objects of fewer pixels are left out on both sides.

    Raises
    ------
    ValueError
        If a threshold is not above 0 and at most 1, or `min_size` is negative.

    Examples
    --------
    >>> import numpy as np, segscore
    >>> true_ids, pred_ids = np.array([[[1, 1, 0, 2, 2]]]), np.array([[[7, 7, 0, 0, 0]]])
    >>> cm = segscore.ConfusionMatrix(["background", "cell"], measures=[Objects()])
    >>> cm.update(truth=true_ids > 0, pred=pred_ids > 0, truth_instances=true_ids, pred_instances=pred_ids)
    >>> cm.scores().mean_object_recall, cm.scores().mean_object_precision
    (0.5, 1.0)
    """

    iou: float | Sequence[float] = 0.5
    components: bool = False
    min_size: int = 0

    _USES_SPACING: ClassVar[bool] = False
    _USES_IDS: ClassVar[bool] = True
    _OPTIONS: ClassVar[Mapping[str, str]] = {"iou": "iou", "components": "components", "min_size": "min_size"}

    def __post_init__(self) -> None:
        given = np.ravel(np.array(self.iou, object)).tolist()
        if not (given and all(isinstance(each, Real) and 1e-6 <= float(each) <= 1 + 1e-7 for each in given)):
            raise ValueError(f"an IoU threshold is above 0 and at most 1, such as 0.5, not {self.iou!r}")
        # `np.arange(0.5, 1, 0.05)` gives 0.6000000000000001, which an IoU of 3/5 would miss.
        thresholds = sorted({round(float(each), 6) for each in given})
        object.__setattr__(self, "iou", thresholds[0] if len(thresholds) == 1 else tuple(thresholds))
        object.__setattr__(self, "components", bool(self.components))
        object.__setattr__(self, "min_size", checked_size(self.min_size))

    @property
    def _COLUMNS(self) -> Mapping[str, ColumnKind]:  # type: ignore[override]
        return {**count_columns(self._thresholds), "aji": "value", "true_squares": "mark"}

    @property
    def _thresholds(self) -> Sequence[float]:
        return self.iou if isinstance(self.iou, Sequence) else [self.iou]

    def __call__(self, batch: Batch, regions: Sequence[Region]) -> dict[str, NDArray[Any]]:
        passes, places = list(self._matches(batch, regions)), len(batch) * len(regions)
        shared, joint, squares = sum(_sums_of_sizes(found, places) for found in passes)  # type: ignore[misc]
        aji = shared / np.where(joint > 0, joint, np.nan)
        columns = np.concatenate([counted(passes, places), [aji, squares]]).reshape(
            -1, len(batch), len(regions)
        )
        # A region that cannot have objects is not absent, and must enter no mean under any policy.
        columns[..., [not _can_have_objects(batch, region) for region in regions]] = np.nan
        return dict(zip(self._COLUMNS, columns, strict=True))

    def _most_samples(self, batch: Batch) -> int:
        """The runs of components number the planes of all samples in 16 bits."""
        most = super()._most_samples(batch)
        return max(1, min(most, MAX_LENGTH // max((1, *batch.shape)))) if self.components else most

    def _matches(self, batch: Batch, regions: Sequence[Region]) -> Iterator[Matches]:
        for table, place_of in self._tables(batch, regions):
            truth, pred = table.truth, table.pred
            true_places, pred_places = (
                np.where(
                    (side.ids != 0) & (side.sizes >= self.min_size), side.places(place_of, len(regions)), -1
                )
                for side in (truth, pred)
            )
            alike = true_places[table.rows] == np.where(pred_places < 0, -2, pred_places)[table.columns]
            rows, columns, pixels = table.rows[alike], table.columns[alike], table.pixels[alike]
            iou = pixels / (truth.sizes[rows] + pred.sizes[columns] - pixels)
            matched = [one_to_one(rows, columns, iou, threshold) for threshold in self._thresholds]
            yield Matches(truth, pred, true_places, pred_places, rows, columns, pixels, iou, matched)

    def _tables(self, batch: Batch, regions: Sequence[Region]) -> Iterator[tuple[Overlaps, Integers]]:
        """Overlaps, each with a table from its codes to the places of their regions."""
        from segscore.measures.objects import components, overlaps  # Loads Numba.

        ids = [batch.walked(each) for each in batch.instances[:2]]
        if not self.components:
            remedy = Remedy("if its objects are its connected components, use Objects(components=True)")
            require_ids(batch, remedy)
        tables, table = places_of_codes(tuple(regions), batch.ignored + 2), None
        if any(each is None for each in ids):
            shape = components.shape_in_memory(batch)
            sides = components.components_of(components.runs_by_region(batch, shape, regions), shape[0])
            if all(each is None for each in ids):
                yield overlaps.overlaps_of_components(*sides), np.arange(len(regions))
                return
        for place_of in tables:
            own, codes = list(ids), None
            for k in (k for k in (0, 1) if ids[k] is None):  # Its components become its ids.
                own[k] = components.painted(sides[k], batch, np.isin(range(len(regions)), place_of))
                table = None  # These ids hold for this pass alone.
                codes = "truth_codes" if k == 0 else "pred_codes"
            if table is None:
                cells = overlaps.cells_of(batch, *own)
                cells = cells.where(cells.truth_codes != batch.ignored)
                if codes:  # A group's component may hold several of its classes, so each gets the first.
                    firsts = np.array([*(region.classes[0] for region in regions), batch.ignored])
                    cells = cells._replace(**{codes: firsts[place_of[getattr(cells, codes)]]})
                table = overlaps.overlaps_of_cells(cells)
            yield table, place_of

    def _stated(self) -> dict[str, str]:
        stated = {"objects": "components" if self.components else "ids"}
        stated["match_iou"] = ", ".join(f"{each:g}" for each in self._thresholds)
        return stated | ({"min_size": str(self.min_size)} if self.min_size else {})


def checked_size(given: Any) -> int:
    """The setting `min_size`."""
    if not hasattr(given, "__index__") or given < 0:
        raise ValueError(f"the least size of an object is a whole number of pixels, not {given!r}")
    return operator.index(given)


def require_ids(batch: Batch, *remedies: Remedy, sides: int = 2) -> None:
    """Raise unless the truth has ids, and with two `sides` the prediction too."""
    for side in SIDES[:sides]:
        if getattr(batch.instances, side) is None:
            raise InputError(
                f"the {NOUNS[side]} has no ids for its objects",
                [Remedy(f"pass them as {side}_instances="), *remedies],
            )


def squared_sizes(places: Integers, sizes: Integers, count: int) -> NDArray[Any]:
    """For each of `count` places, the sum of the squares of its objects' sizes. -1 is no place."""
    return np.bincount(places + 1, sizes.astype(float) ** 2, count + 1)[1:]


def _can_have_objects(batch: Batch, region: Region) -> bool:
    """Stuff has no ids in files, and class 0 has no components."""
    given = batch.instances
    if given.things is not None:
        return any(index in given.things for index in region.classes)
    return region.classes != (0,) or (given.truth is not None and given.pred is not None)


def _sums_of_sizes(found: Matches, count: int) -> NDArray[Any]:
    """For each of `count` places, the two sums of the aggregated Jaccard index, and the `squared_sizes`.

    Each true object takes the predicted one of the highest IoU, even if that is taken. In a tie it takes the
    one that it shares more with, and then the first in memory, so that the ids do not matter.
    """
    rows, columns, pixels = found.rows, found.columns, found.pixels
    highest = np.zeros(len(found.true_places))
    np.maximum.at(highest, rows, found.iou)
    best = np.flatnonzero(found.iou == highest[rows])
    if len(best) > np.count_nonzero(highest):
        ranks = np.full(len(highest), np.iinfo(np.int64).max)
        np.minimum.at(ranks, rows[best], own := columns[best] - (pixels[best] << 31))
        best = best[own == ranks[rows[best]]]
    places, left_over = found.true_places[rows[best]], np.ones(len(found.pred_places), bool)
    left_over[columns[best]] = False
    joint = (
        np.bincount(found.true_places + 1, found.truth.sizes, count + 1)[1:]
        + np.bincount(places, found.pred.sizes[columns[best]] - pixels[best], count)
        + np.bincount(found.pred_places + 1, found.pred.sizes * left_over, count + 1)[1:]
    )
    squares = squared_sizes(found.true_places, found.truth.sizes, count)
    return np.array([np.bincount(places, pixels[best], count), joint, squares])
