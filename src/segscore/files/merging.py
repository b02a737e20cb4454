"""Joining the counts of all workers into one accumulator, with a row per sample."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.scheme import scheme_of
from segscore.confusion import ConfusionMatrix, from_snapshot
from segscore.files import remedies
from segscore.files.counting import Counted, file_error, learn
from segscore.files.rules import SIDES, Rules
from segscore.labels import Labels
from segscore.sample_log import compact
from segscore.storage import Snapshot


def merge(rules: Rules, keys: Sequence[str], results: Iterable[Counted]) -> ConfusionMatrix:
    """The result depends on the files alone, not on how they were shared out."""
    classes = len(rules.labels)
    matrix, missed = np.zeros((classes, classes), np.int64), np.zeros(classes, np.int64)
    rows: NDArray[Any] = np.zeros((len(keys), scheme_of(rules.labels).sample_width), np.int32)
    pixels = np.zeros(len(keys), np.int64)
    kinds: dict[str, set[str]] = {side: set() for side in SIDES}
    learnt: dict[str, dict[int, str]] = {side: {} for side in SIDES}
    tagged: dict[str, tuple[float, str]] = {}
    for result in results:
        tagged |= result.tagged
        for side in SIDES:
            kinds[side] |= result.kinds[side]
            for value, path in result.learnt[side].items():
                learn(rules, side, learnt[side], [value], path)
        for part in result.parts:
            matrix += part.matrix
            missed += part.missed
            samples = [result.samples[int(place)] for place in part.ids]
            np.add.at(pixels, samples, part.rows.max(axis=1))
            if pixels.max() >= 2**31:  # The windows of one raster may add up to more than fits.
                rows = rows.astype(np.int64, copy=False)
            for sample, row in zip(samples, part.rows, strict=True):
                rows[sample] += row
    for side, (tag, path) in tagged.items():
        if set(learnt[side]) <= set(rules.labels.ignore):
            raise file_error(side, path, remedies.foreground_is_nodata(tag))
    if learnt["pred"] and set(learnt["pred"]) <= set(rules.labels.ignore):
        value, path = max(learnt["pred"].items())
        if value > 0:
            raise file_error("pred", path, remedies.foreground_is_ignored(value))
    return from_snapshot(Snapshot(_labels(rules, kinds), matrix, missed, list(keys), compact(rows), True))


def _labels(rules: Rules, kinds: dict[str, set[str]]) -> Labels:
    """The scheme, with the encodings that the files turned out to have."""
    labels = rules.labels
    changes: dict[str, Any] = {}
    for side in SIDES:
        if side in rules.thresholds:
            changes[f"{side}_ids"] = f"> {rules.thresholds[side]:.12g}"
        elif rules.binary:
            changes[f"{side}_ids"] = "binary"
        elif "colors" in kinds[side]:
            ids = getattr(labels, f"{side}_ids")
            changes[f"{side}_ids"] = f"{ids} and colors" if "ids" in kinds[side] else "colors"
    if labels.ignored_classes and (rules.binary or "truth" in rules.thresholds):
        # Stored values are not class indices here, so ignoring 1 need not ignore the foreground.
        kept = (value for value in itertools.count(1) if value not in labels.ignore)
        background = next(kept) if rules.thresholds.get("truth", 0) > 0 else 0
        changes["truth_map"] = {background: 0, next(kept): 1}
    return labels.replace(**changes) if changes else labels
