"""`InstanceIoU`: the IoU in which each true object weighs the same, as in Cityscapes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import CROWD
from segscore.backends.inputs.lists import LISTS
from segscore.backends.sample import Sample
from segscore.labels.scheme import Labels
from segscore.measures.objects import datasets
from segscore.measures.objects.detection import require_ids
from segscore.storage.columns import ColumnKind, Measure, Region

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

    def __call__(self, sample: Sample, regions: Sequence[Region]) -> dict[str, NDArray[Any]]:
        from segscore.measures.objects.overlaps import cells_of  # Loads Numba.
        from segscore.measures.objects.tally import Tally

        require_ids(sample, sides=1)
        is_cityscapes, sizes = self.rule == "cityscapes", dict(self.sizes or {})
        raw = sample.walked(sample.instances.raw_pred) if is_cityscapes else None
        cells = cells_of(sample, sample.walked(sample.instances.truth), raw)
        truth_ids, raw_ids, truth, pred, pixels = cells.where(cells.truth_codes != sample.ignored)
        is_crowd = datasets.is_cityscapes_crowd(truth_ids) if is_cityscapes else truth_ids == CROWD
        if is_cityscapes:
            datasets.require_cityscapes_ids(truth_ids, truth, regions)
        objects, average = Tally(), np.zeros(sample.ignored)
        average[list(sizes)] = list(sizes.values())
        numbers = objects.add(truth, truth_ids, 0, pixels)
        object_sizes = objects.rows[numbers, 3]
        weighed = pixels * ~is_crowd * average[truth] / object_sizes
        squares = pixels * ~is_crowd * object_sizes.astype(float)
        sums = np.full((len(regions), len(self._COLUMNS)), np.nan)
        for place, region in enumerate(regions):
            if sizes.keys() >= set(region.classes):
                inside = np.zeros(sample.ignored + 2, bool)
                inside[list(region.classes)] = True
                is_true, is_predicted = inside[truth], inside[pred]
                if raw is not None and region.name in datasets.ALSO_PREDICTED:
                    raw_classes = datasets.cityscapes_classes(raw_ids)
                    is_predicted |= np.isin(raw_classes, datasets.ALSO_PREDICTED[region.name])
                hits = weighed @ (is_true & is_predicted)
                false = pixels @ (is_predicted & ~is_true)
                sums[place] = hits, weighed @ is_true, hits + false, squares @ is_true
        return dict(zip(self._COLUMNS, sums.T, strict=True))

    def _for_labels(self, labels: Labels) -> Measure:
        rule = self.rule or ("cityscapes" if datasets.rule_of(labels) == "cityscapes" else "coco")
        sizes = self.sizes or datasets.benchmark_of(labels, "sizes", "InstanceIoU").sizes
        by_index = {labels.index(name): size for name, size in dict(sizes or {}).items()}
        return replace(self, sizes=sorted(by_index.items()), rule=rule)
