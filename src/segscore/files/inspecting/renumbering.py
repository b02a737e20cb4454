"""Signs in the stored values, before any reading of them, that each side has numbers of its own."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.errors.readings import count_value_pairs, likely_void
from segscore.files.inspecting.agreement import Agreement, Overlaps, examples
from segscore.files.inspecting.reading.census import Census
from segscore.files.inspecting.reading.tally import has_data, numbers_of
from segscore.labels.scheme import SIDES


class Renumbering(NamedTuple):
    """How the sides number their classes differently."""

    pairs: dict[Any, Any]  # From some values of the truth to those of the prediction.
    is_certain: bool = True  # If not, a poor model could explain it too.
    step: int = 0  # What the prediction adds to each value, if that is all.

    @property
    def cause(self) -> str:
        verb = "number" if self.is_certain else "seem to number"
        return f"the sides {verb} their classes differently: {examples(self.pairs)}"


def stored_overlaps(census: Census, void: Collection[Any] = ()) -> Overlaps:
    """Of the values in the excerpts, where both sides have data and neither is void."""
    images = [window.images[:2] for pair, window in census.excerpts if not pair.is_missing]
    # The census has the greys of such a palette, and the excerpts have its indices.
    if not images or any("palette greys" in side.traits for side in census.sides.values()):
        return Overlaps({}, 0)
    kept = [[numbers_of(each)[has_data(both[0]) & has_data(both[1])] for each in both] for both in images]
    truth, pred = map(np.concatenate, zip(*kept, strict=True))
    cells = count_value_pairs(truth, pred, void)
    return Overlaps({cell: count for cell, count in cells.items() if cell[1] not in void}, len(images))


class StoredNumbers:
    """What the values of a census show, if both sides hold whole numbers. `void` are those to leave out."""

    def __init__(self, census: Census, void: Collection[Any] | None = None) -> None:
        sides = [census.sides[side] for side in SIDES]
        are_ids = all(
            side.is_complete and all(isinstance(value, int) for value in side.values) for side in sides
        )
        if void is None:
            void = likely_void({*sides[0].numbers, *sides[1].numbers})
        self._truth, self._pred = ([v for v in side.numbers if v not in void] for side in sides)
        self._overlaps = stored_overlaps(census, void) if are_ids else Overlaps({}, 0)
        self._commonest = max(self._truth, key=sides[0].values.__getitem__, default=None)
        self.is_mostly_zero = self._commonest == 0

    @property
    def share_a_background(self) -> bool:
        """Whether 0 is the same class on both sides, and so neither can number its classes from 1.

        A model may well give void its first class, but then it gives that to the truth's 1 too.
        """
        overlaps = self._overlaps
        if self.is_mostly_zero and overlaps.share(0, 0) > 0.5:
            return True
        is_first_class = max(overlaps.correlation(1, 0), overlaps.correlation(0, 1)) > overlaps.chance
        return overlaps.partners.get(0) == 0 and (self.is_mostly_zero or not is_first_class)

    def renumbering(self) -> Renumbering | None:
        """The numbers that differ, if that is a likelier cause than a poor model."""
        overlaps, truth, pred = self._overlaps, self._truth, self._pred
        agreement = Agreement.of(overlaps)
        moved = agreement.moved
        for step in (-1, 1):
            if shifted := self._shifted(step):
                return Renumbering(shifted, step=step)
        # Among a few pixels, any two values may lie on each other by chance.
        are_nested = set(truth) <= set(pred) or set(pred) <= set(truth)
        if agreement.is_refuted and (moved or not are_nested):
            return Renumbering(agreement.confusions)
        # Tools that want 0 to N-1 close the gaps between a dataset's ids, or that of a class they leave out.
        closes_a_gap = (
            (_is_a_row(pred) and t not in pred and overlaps.correlation(p, p) < overlaps.chance / 2)
            or (_is_a_row(truth) and p not in truth and overlaps.correlation(t, t) < overlaps.chance / 2)
            for t, p in moved.items()
        )
        if any(closes_a_gap):
            return Renumbering(moved)
        if overlaps.cells and len(truth) == len(pred) and _is_a_row(truth) != _is_a_row(pred):
            ranked = {t: p for t, p in zip(truth, pred, strict=True) if t != p}
            # A model that finds other classes would find these too, if they were the same.
            lie_alike = all(overlaps.correlation(*each) > overlaps.chance / 2 for each in ranked.items())
            if agreement.kept < 2 or lie_alike:
                return Renumbering(ranked, is_certain=False)
        # Hardly any model gives most of the truth a class that no truth has.
        lies_on = agreement.confusions.get(self._commonest)
        if lies_on is not None and lies_on not in truth and self._commonest not in pred:
            return Renumbering({self._commonest: lies_on}, is_certain=False)
        return None

    def _shifted(self, step: int) -> dict[Any, Any]:
        """The values that the prediction has with this added, if it has most of them so."""
        overlaps, truth, pred = self._overlaps, self._truth, self._pred
        shifted = {t: p for t, p in sorted(overlaps.partners.items()) if p == t + step}
        if len(shifted.keys() & overlaps.moved()) > 1 and 3 * len(shifted) >= 2 * len(overlaps.partners):
            return shifted
        # Where the ranges speak for it too, all classes together may show what none does alone.
        is_contradicted = len(overlaps.partners) >= max(2 * len(shifted), 2) or overlaps.partners.get(0) == 0
        shifted = {value: value + step for value in truth if value + step in pred}
        if is_contradicted or len(shifted) < 3 or truth[-1] + step != pred[-1]:
            return {}
        together = sum(overlaps.correlation(*each) for each in shifted.items())
        as_stored = sum(overlaps.correlation(value, value) for value in truth)
        return shifted if together > max(overlaps.chance * math.sqrt(len(shifted)), 2 * as_stored) else {}


def _is_a_row(values: list[Any]) -> bool:
    """Whether values are 0 to N-1, and more than a background and a foreground."""
    return len(values) > 2 and values == list(range(len(values)))
