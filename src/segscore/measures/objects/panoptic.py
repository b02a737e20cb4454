"""`Panoptic`: panoptic quality, by the rules of COCO, Cityscapes and SemanticKITTI."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import CROWD
from segscore.backends.sample import Batch
from segscore.labels.arguments import one_or_many
from segscore.labels.scheme import ClassRefs, Labels
from segscore.measures.objects import datasets
from segscore.measures.objects.detection import checked_size, require_ids, squared_sizes
from segscore.measures.objects.matching import Matches, count_columns, counted
from segscore.measures.regions import places_of_codes
from segscore.storage.columns import ColumnKind, Measure, Region
from segscore.support.errors import abridge

if TYPE_CHECKING:
    from segscore.measures.objects.overlaps import Overlaps

_KITTI_POINTS = 50


@dataclass(frozen=True)
class Panoptic(Measure):
    """Measures panoptic quality (Kirillov et al. 2019): segments of a class match at an IoU above 0.5.

    It gives `pq`, `sq` and `rq`, pooled and per sample, and the headlines `things_pq` and `stuff_pq`. A
    thing's segments are told apart by `update`'s `truth_instances` and `pred_instances`, where any id will
    do, but a true id of -1 is a crowd. Each other class is stuff, and is one segment. Ignored truth is void.

    Parameters
    ----------
    things : list of str or int, optional
        The classes that have objects. The presets "cityscapes" and "semantickitti" know theirs.
    rule : {"coco", "cityscapes", "kitti"}, optional
        By default that of the labels' preset, or else "coco". Under "coco", a prediction that lies mostly on
        void or on a crowd of its class is not false. "cityscapes" is the same, but true ids below 1000 are
        crowds, as in its instanceIds. "kitti" deletes the void points first, and tells the segments of stuff
        apart by their ids too.
    min_size : int, optional
        A segment of fewer pixels that is not matched is neither missed nor false. It is 50 under "kitti".

    Raises
    ------
    ValueError
        If the rule is unknown.

    Examples
    --------
    >>> import segscore
    >>> cm = segscore.ConfusionMatrix(["road", "car"], measures=[Panoptic(things=["car"])])
    >>> truth, pred = [[1, 1, 1, 1, 0, 0]], [[1, 1, 1, 0, 0, 0]]
    >>> true_ids, pred_ids = [[1, 1, 1, 2, 0, 0]], [[5, 5, 5, 0, 0, 0]]
    >>> cm.update(truth=truth, pred=pred, truth_instances=true_ids, pred_instances=pred_ids)
    >>> cm.scores().pq.round(3).tolist()
    [0.667, 0.667]
    """

    things: ClassRefs | None = None
    rule: datasets.Rule | None = None
    min_size: int | None = None

    _COLUMNS: ClassVar[Mapping[str, ColumnKind]] = {**count_columns([0.5]), "true_squares": "mark"}
    _USES_SPACING: ClassVar[bool] = False
    _USES_IDS: ClassVar[bool] = True
    _OPTIONS: ClassVar[Mapping[str, str]] = {"min_size": "min_size"}

    def __post_init__(self) -> None:
        if self.rule not in (None, *get_args(datasets.Rule)):
            raise ValueError(f"the rule is one of {abridge(get_args(datasets.Rule))}, not {self.rule!r}")
        if self.things is not None:
            object.__setattr__(self, "things", tuple(one_or_many(self.things)))
        if self.min_size is not None:
            object.__setattr__(self, "min_size", checked_size(self.min_size))

    def __call__(self, batch: Batch, regions: Sequence[Region]) -> Mapping[str, NDArray[Any]]:
        passes, places = list(self._matches(batch, regions)), len(batch) * len(regions)
        # Whether a small segment counts depends on the prediction, so the mark takes all but the crowds.
        truth, tables = passes[0].truth, places_of_codes(tuple(regions), batch.ignored + 2)
        sizes = truth.sizes * (truth.ids != CROWD)
        marks = sum(squared_sizes(truth.places(place_of, len(regions)), sizes, places) for place_of in tables)
        columns = np.vstack([counted(passes, places), marks]).reshape(-1, len(batch), len(regions))
        return dict(zip(self._COLUMNS, columns, strict=True))

    def _matches(self, batch: Batch, regions: Sequence[Region]) -> Iterator[Matches]:
        truth, pred, rows, columns, pixels = self._table(batch, regions)
        least = self.min_size or 0
        is_crowd, count = truth.ids == CROWD, len(pred.ids)
        on_void = np.bincount(columns, pixels * (truth.codes[rows] == batch.ignored), count)
        for place_of in places_of_codes(tuple(regions), batch.ignored + 2):
            true_places, pred_places = (side.places(place_of, len(regions)) for side in (truth, pred))
            alike = (true_places[rows] == pred_places[columns]) & (true_places[rows] >= 0)
            pairs = np.flatnonzero(alike & ~is_crowd[rows])
            own_rows, own_columns, shared = rows[pairs], columns[pairs], pixels[pairs]
            iou = shared / (truth.sizes[own_rows] + (pred.sizes - on_void)[own_columns] - shared)
            matched = np.flatnonzero(iou > 0.5)
            on_crowd = np.bincount(columns, pixels * (alike & is_crowd[rows]), count)
            excused = 2 * (on_void + on_crowd) > pred.sizes
            true_counts, pred_counts = ~is_crowd & (truth.sizes >= least), ~excused & (pred.sizes >= least)
            true_counts[own_rows[matched]] = pred_counts[own_columns[matched]] = True
            places = np.where(true_counts, true_places, -1), np.where(pred_counts, pred_places, -1)
            yield Matches(truth, pred, *places, own_rows, own_columns, shared, iou, [matched])

    def _table(self, batch: Batch, regions: Sequence[Region]) -> Overlaps:
        from segscore.measures.objects.overlaps import cells_of, overlaps_of_cells  # Loads Numba.

        require_ids(batch)
        cells = cells_of(batch, *map(batch.walked, batch.instances[:2]))
        if self.rule == "kitti":
            cells = cells.where(cells.truth_codes != batch.ignored)
        elif self.rule == "cityscapes":
            datasets.require_cityscapes_ids(cells.where(cells.truth_codes != batch.ignored), regions)
            is_crowd = datasets.is_cityscapes_crowd(cells.truth_ids)
            cells = cells._replace(truth_ids=np.where(is_crowd, CROWD, cells.truth_ids))
        has_ids = np.zeros(batch.ignored + 2, bool)
        is_as_given = self.rule == "kitti" or batch.instances.are_segments
        has_ids[slice(batch.ignored) if is_as_given else list(self._things)] = True
        truth_ids = cells.truth_ids * has_ids[cells.truth_codes]
        pred_ids = cells.pred_ids * has_ids[cells.pred_codes]
        return overlaps_of_cells(cells._replace(truth_ids=truth_ids, pred_ids=pred_ids))

    @property
    def _things(self) -> tuple[int, ...]:
        """The things, once `_for_labels` has made them indices."""
        assert isinstance(self.things, tuple)
        return self.things

    def _for_labels(self, labels: Labels) -> Measure:
        rule, things = self.rule or datasets.rule_of(labels), self.things
        if things is None:
            things = datasets.benchmark_of(labels, "things", "Panoptic").things
        least = _KITTI_POINTS * (rule == "kitti") if self.min_size is None else self.min_size
        return replace(self, things=labels.indices(things), rule=rule, min_size=least)

    def _stated(self) -> dict[str, str]:
        return {"panoptic": str(self.rule)} | ({"min_size": str(self.min_size)} if self.min_size else {})
