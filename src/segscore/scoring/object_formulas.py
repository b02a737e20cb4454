"""The formulas that count objects. With several IoU thresholds, each gives its mean over them.

TP is the matched objects, FN the other true ones, and FP the other predicted ones.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from math import nan
from typing import Any

import numpy as np

from segscore.scoring import formulas
from segscore.scoring.counts import Counts, ratio
from segscore.storage.columns import Measure
from segscore.storage.sample_log import Samples
from segscore.support.arrays import AnyArray, namespace
from segscore.support.errors import abridge

OBJECTS = "matches", "true_objects", "pred_objects"


def f1(counts: Counts) -> AnyArray:
    """2 TP / (2 TP + FP + FN), of objects"""
    return _mean(formulas.dice, counts)


def rq(counts: Counts) -> AnyArray:
    """TP / (TP + FP/2 + FN/2), of segments"""
    return f1(counts)


def precision(counts: Counts) -> AnyArray:
    """TP / (TP + FP), of objects"""
    return _mean(formulas.precision, counts)


def recall(counts: Counts) -> AnyArray:
    """TP / (TP + FN), of objects"""
    return _mean(formulas.recall, counts)


def accuracy(counts: Counts) -> AnyArray:
    """TP / (TP + FP + FN), of objects, which Cellpose calls the average precision"""
    return _mean(formulas.iou, counts)


def pq(counts: Counts) -> AnyArray:
    """the sum of the IoUs of the matches / (TP + FP/2 + FN/2)"""
    return _mean(formulas.dice, counts, "matched_iou")


def sq(counts: Counts) -> AnyArray:
    """the mean IoU of the matches, or 0 if there are objects but no match"""
    columns = counts.columns
    each = [
        ratio(columns[f"matched_iou@{iou}"], columns[f"matches@{iou}"], 0.0) for iou in thresholds(columns)
    ]
    has_objects = columns["true_objects"] + columns["pred_objects"] > 0
    return namespace(has_objects).where(has_objects, sum(each[1:], each[0]) / len(each), nan)


def thresholds(columns: Mapping[str, Any]) -> list[float]:
    """The IoU thresholds that some columns were matched at, from the least."""
    return sorted(float(name.partition("@")[2]) for name in columns if name.startswith("matches@"))


def object_counts(columns: Mapping[str, AnyArray]) -> dict[str, Any]:
    """The "iou" thresholds; "tp", "fp" and "fn", with a first axis of those; and the "split" and "merged"."""
    levels = thresholds(columns)
    hits = namespace(columns["true_objects"]).stack([columns[f"matches@{iou}"] for iou in levels])
    errors = {"fp": columns["pred_objects"] - hits, "fn": columns["true_objects"] - hits}
    return {
        "iou": levels,
        "tp": hits,
        **errors,
        "split": columns["split_objects"],
        "merged": columns["merged_objects"],
    }


def lesion_counts(columns: Mapping[str, AnyArray]) -> dict[str, AnyArray]:
    """The true lesions that are touched, the false ones, and the missed ones."""
    found = columns["found_lesions"]
    return {"tp": found, "fp": columns["false_lesions"], "fn": columns["true_lesions"] - found}


def require_same_objects(measure: Measure, runs: Mapping[str, Samples]) -> None:
    """Raise unless runs of the same samples, by name, gave a measure the same true objects."""
    for column in (name for name, kind in measure._COLUMNS.items() if kind == "mark"):
        marks = {name: _by_id(samples, column) for name, samples in runs.items() if None not in samples.ids}
        for (name, first), (other_name, other) in itertools.pairwise(marks.items()):
            # NaN is a class that was not measured. Sums of squares are exact up to 2^53.
            if changed := [key for key in first if (abs(first[key] - other[key]) > 1e-14 * first[key]).any()]:
                raise ValueError(
                    f"the runs have different true objects in the samples {abridge(changed)}: their sizes "
                    f"differ between {name} and {other_name}. Score both against the same ids"
                )


def _by_id(samples: Samples, column: str) -> dict[Any, Any]:
    """Each sample's row of a column."""
    return dict(zip(samples.ids, np.concatenate([each[column] for each in samples.blocks]), strict=True))


def _mean(formula: Callable[[Counts], AnyArray], counts: Counts, hits: str = "matches") -> AnyArray:
    """A formula of pixels on the counts of objects, as the mean over the thresholds."""
    columns = counts.columns
    truth, pred = columns["true_objects"], columns["pred_objects"]
    matches = (columns[f"{hits}@{iou}"] for iou in thresholds(columns))
    each = [formula(Counts(own, truth, pred, counts.scored)) for own in matches]
    return sum(each[1:], each[0]) / len(each)
