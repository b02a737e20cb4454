"""`InstanceIoU`: the IoU in which each true object weighs the same, as in Cityscapes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import CROWD
from segscore.backends.inputs.lists import LISTS
from segscore.backends.sample import Batch
from segscore.labels.scheme import Labels
from segscore.measures.objects import datasets
from segscore.measures.objects.detection import require_ids
from segscore.measures.regions import places_of_codes
from segscore.storage.columns import ColumnKind, Measure, Region

if TYPE_CHECKING:
    from segscore.measures.objects.overlaps import Cells, Integers

_TOTALS = "instance_hits", "instance_truth", "instance_pred"


@dataclass(frozen=True)
class InstanceIoU(Measure):
    """Measures Cityscapes' instance-weighted IoU, `iiou`, pooled and per sample.

    Each true pixel weighs its class's average size over the size of its own object, so small objects count as
    much as large ones. False positives have no weight. It needs `update`'s `truth_instances`, where -1 is a
    crowd and weighs nothing. A group has the score if all its classes do.

    Parameters
    ----------
    sizes : dict, optional
        For each class that has objects, by name or index, their average pixels. With the labels of the preset
        "cityscapes", the default is the sizes of the official script.
    rule : {"coco", "cityscapes"}, optional
        Under "cityscapes", which is the default with that preset's labels, true ids below 1000 are crowds;
        and raw predictions of a caravan or a trailer count as vehicles, as in the official script.

    Raises
    ------
    ValueError
        If a size is not a positive number, or the rule is unknown.

    Examples
    --------
    >>> import segscore
    >>> cm = segscore.ConfusionMatrix(["road", "car"], measures=[InstanceIoU({"car": 2})])
    >>> cm.update(truth=[[1, 1, 1, 1, 0]], pred=[[1, 1, 1, 0, 0]], truth_instances=[[1, 1, 1, 2, 0]])
    >>> cm.scores().iou[1].item(), cm.scores().mean_iiou
    (0.75, 0.5)
    """

    sizes: Mapping[Any, float] | Sequence[tuple[Any, float]] | None = None
    rule: datasets.Rule | None = None

    _COLUMNS: ClassVar[Mapping[str, ColumnKind]] = {
        **dict.fromkeys(_TOTALS, "total"),
        "instance_squares": "mark",
    }
    _USES_SPACING: ClassVar[bool] = False
    _USES_IDS: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.rule not in (None, "coco", "cityscapes"):
            raise ValueError(f"the rule is 'coco' or 'cityscapes', not {self.rule!r}")
        if self.sizes is not None:
            is_listed = isinstance(self.sizes, LISTS) and all(isinstance(each, LISTS) for each in self.sizes)
            sizes = dict(self.sizes) if is_listed or isinstance(self.sizes, Mapping) else {}
            are_sizes = all(isinstance(size, Real) and 0 < float(size) < math.inf for size in sizes.values())
            if not (sizes and are_sizes):
                raise ValueError(
                    f"sizes is a dict from classes to positive numbers of pixels, not {self.sizes!r}"
                )
            object.__setattr__(self, "sizes", tuple((name, float(size)) for name, size in sizes.items()))

    def __call__(self, batch: Batch, regions: Sequence[Region]) -> dict[str, NDArray[Any]]:
        from segscore.measures.objects.overlaps import cells_of  # Loads Numba.

        require_ids(batch, sides=1)
        raw = batch.walked(batch.instances.raw_pred) if self.rule == "cityscapes" else None
        cells = cells_of(batch, batch.walked(batch.instances.truth), raw)
        cells = cells.where(cells.truth_codes != batch.ignored)
        if self.rule == "cityscapes":
            datasets.require_cityscapes_ids(cells, regions)
        weighed, squares = self._weights(cells, batch.ignored)
        sums = np.zeros((len(self._COLUMNS), len(batch), len(regions)))
        for place_of in places_of_codes(tuple(regions), batch.ignored + 2):
            true, predicted = place_of[cells.truth_codes], place_of[cells.pred_codes]
            for place, region in enumerate(regions if raw is not None else ()):
                if region.name in datasets.ALSO_PREDICTED and place in place_of:
                    raw_classes = datasets.cityscapes_classes(cells.pred_ids)
                    for raw_class in datasets.ALSO_PREDICTED[region.name]:
                        predicted[raw_classes == raw_class] = place
            hits = _by_region(cells, true, weighed * (true == predicted), sums.shape)
            false = _by_region(cells, predicted, cells.pixels * (true != predicted), sums.shape)
            truth, marks = (_by_region(cells, true, each, sums.shape) for each in (weighed, squares))
            sums += hits, truth, hits + false, marks
        sized = dict(self.sizes or {}).keys()
        sums[..., [not sized >= set(region.classes) for region in regions]] = np.nan
        return dict(zip(self._COLUMNS, sums, strict=True))

    def _weights(self, cells: Cells, classes: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each cell's weighed pixels, and its share of the square of its true object's size."""
        from segscore.measures.objects.tally import Tally

        sizes, average, ids = dict(self.sizes or {}), np.zeros(classes), cells.truth_ids
        average[list(sizes)] = list(sizes.values())
        objects = Tally(len(ids))
        numbers = objects.add(cells.truth_codes, ids, cells.samples, cells.pixels)
        object_sizes = objects.rows[numbers, 3].astype(float)
        is_crowd = datasets.is_cityscapes_crowd(ids) if self.rule == "cityscapes" else ids == CROWD
        pixels = cells.pixels * ~is_crowd
        return pixels * average[cells.truth_codes] / object_sizes, pixels * object_sizes

    def _for_labels(self, labels: Labels) -> Measure:
        rule = self.rule or ("cityscapes" if datasets.rule_of(labels) == "cityscapes" else "coco")
        sizes = self.sizes or datasets.benchmark_of(labels, "sizes", "InstanceIoU").sizes
        by_index = {labels.index(name): size for name, size in dict(sizes or {}).items()}
        return replace(self, sizes=sorted(by_index.items()), rule=rule)


def _by_region(cells: Cells, places: Integers, amounts: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Each cell's amount, added up by sample and by the place of a region. The place -1 is none."""
    samples, width = shape[-2], shape[-1] + 1
    sums = np.bincount(cells.samples * width + places + 1, amounts, samples * width)
    return sums.reshape(samples, width)[:, 1:]
