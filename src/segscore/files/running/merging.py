"""Joining the counts of all workers into one accumulator, with a row per sample."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.lookup import lookup_of
from segscore.confusion import ConfusionMatrix, from_snapshot
from segscore.files.decoding.doubts import Doubts, settle
from segscore.files.decoding.palettes import add_places
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pairing
from segscore.files.running.counting import Counted, learn
from segscore.labels.scheme import NOUNS, SIDES, Color, Labels
from segscore.storage.provenance import DROP_REASONS, Coverage, Provenance
from segscore.storage.sample_log import compact
from segscore.storage.save_and_load import Snapshot
from segscore.support.errors import InputError, in_context


def merge(options: FileOptions, pairing: Pairing, results: Iterable[Counted]) -> ConfusionMatrix:
    """The result depends on the files alone, not on how they were shared out."""
    classes, keys = len(options.labels), [pair.key for pair in pairing.pairs]
    table = np.zeros((classes, classes + 1), np.int64)
    rows: NDArray[Any] = np.zeros((len(keys), lookup_of(options.labels).sample_width), np.int32)
    dropped = np.zeros((len(keys), len(DROP_REASONS)), np.int64)
    kinds: dict[str, set[str]] = {side: set() for side in SIDES}
    learnt: dict[str, dict[int, str]] = {side: {} for side in SIDES}
    doubts = {side: Doubts() for side in SIDES}
    palettes: dict[str, dict[Color, int]] = {side: {} for side in SIDES}
    pieces = np.zeros(len(keys), np.int64)
    for result in results:
        for side in SIDES:
            kinds[side] |= result.kinds[side]
            doubts[side].add(result.doubts[side])
            try:
                add_places(side, options, palettes[side], result.palettes[side])
            except InputError as error:
                raise in_context(f"a {NOUNS[side]} ", error) from None
            for value, path in result.learnt[side].items():
                learn(options, side, learnt[side], [value], path)
        table += result.table
        np.add.at(pieces, result.samples, 1)
        np.add.at(dropped, result.samples, np.array(result.dropped, np.int64).reshape(-1, len(DROP_REASONS)))
        # The windows of one raster may add up to more than fits.
        if table.sum() >= 2**31 and (pieces.max() > 1 or any(row.dtype != np.int32 for row in result.rows)):
            rows = rows.astype(np.int64, copy=False)
        if pieces.max() > 1:
            for sample, row in zip(result.samples, result.rows, strict=True):
                rows[sample] += row
        elif result.rows:
            rows[result.samples] = result.rows
    known = Provenance(Coverage(pairing.files, pairing.passed_over, dropped))
    run = Snapshot(_labels(options, kinds), table[:, :-1], table[:, -1], [*keys], compact(rows), True, known)
    settle(options, pairing.pairs, doubts, run)
    return from_snapshot(run)


def _labels(options: FileOptions, kinds: dict[str, set[str]]) -> Labels:
    """The scheme, with the encodings that the files turned out to have."""
    labels = options.labels
    changes: dict[str, Any] = {}
    for side in SIDES:
        if side in options.thresholds:
            changes[f"{side}_ids"] = f"> {options.thresholds[side]:.12g}"
        elif options.binary:
            changes[f"{side}_ids"] = "binary"
        elif "colors" in kinds[side]:
            ids = getattr(labels, f"{side}_ids")
            changes[f"{side}_ids"] = f"{ids} and colors" if "ids" in kinds[side] else "colors"
    if labels.ignored_classes and (options.binary or "truth" in options.thresholds):
        # Stored values are not class indices here, so ignoring 1 need not ignore the foreground.
        kept = (value for value in itertools.count(1) if value not in labels.ignore)
        background = next(kept) if options.thresholds.get("truth", 0) > 0 else 0
        changes["truth_map"] = {background: 0, next(kept): 1}
    return labels.replace(**changes) if changes else labels
