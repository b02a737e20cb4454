"""What became of each object of a sample, pixel by pixel, for the pictures of the report."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Sample
from segscore.labels.scheme import Labels
from segscore.measures.objects import components
from segscore.measures.objects.detection import Objects
from segscore.measures.objects.overlaps import Side
from segscore.measures.objects.panoptic import Panoptic
from segscore.measures.objects.tally import Tally
from segscore.report.colors import FATES
from segscore.storage.columns import Measure, regions_of

_NO_OBJECT, _MATCHED, _MISSED, _FALSE, _SPLIT, _MERGED = range(len(FATES))


def matchers(measures: Iterable[Measure]) -> tuple[Objects | Panoptic, ...]:
    """The one measure that matches objects, or none."""
    return tuple(each for each in measures if isinstance(each, Objects | Panoptic))


def painted_fates(measures: Iterable[Measure], labels: Labels, sample: Sample) -> NDArray[np.int64] | None:
    """At each pixel, the place in `FATES` of its object's fate, plus that many times the object's number.

    True objects cover false ones. Stuff is not drawn, and of several thresholds the least counts.
    """
    classes = {k: region for k, region in regions_of(labels).items() if k < len(labels)}
    for measure in matchers(measures):
        regions = [
            region for k, region in classes.items() if isinstance(measure, Objects) or k in measure._things
        ]
        if not regions:
            break
        if any(ids is None for ids in sample.instances[:2]):
            sample = _with_components_as_ids(sample, regions)
        [found] = measure._matches(sample, regions)
        true_fates, pred_fates = (found.true_places >= 0) * _MISSED, (found.pred_places >= 0) * _FALSE
        true_fates[found.rows[found.matched[0]]] = _MATCHED
        pred_fates[found.columns[found.matched[0]]] = _NO_OBJECT
        split, merged = found.pieces()
        true_fates[merged], true_fates[split] = _MERGED, _SPLIT
        true = _painted(found.truth, true_fates, sample.maps[0], sample.instances.truth)
        false = _painted(found.pred, pred_fates, sample.maps[1], sample.instances.pred)
        return np.where(true, true, false) * sample.valid
    return None


def _with_components_as_ids(sample: Sample, regions: Any) -> Sample:
    shape = components.shape_in_memory(sample)
    sides = components.components_of(components.runs_by_region(sample, shape, regions), shape[0])
    truth, pred = (
        sample.as_given(components.painted(side, sample, np.ones(len(regions), bool)))[None]
        if own is None
        else own
        for side, own in zip(sides, sample.instances[:2], strict=True)
    )
    sample = copy.copy(sample)
    sample.instances = sample.instances._replace(truth=truth, pred=pred)
    return sample


def _painted(side: Side, fates: NDArray[Any], codes: NDArray[Any], ids: NDArray[Any]) -> NDArray[np.int64]:
    objects = Tally()
    objects.add(side.codes, side.ids, 0, 0)
    numbers = objects.add(codes.ravel(), ids.ravel(), 0, 0)
    marks = np.zeros(len(objects.rows), np.int64)
    marks[: len(fates)] = (fates > 0) * (fates + len(FATES) * np.arange(len(fates)))
    return marks[numbers].reshape(codes.shape)
