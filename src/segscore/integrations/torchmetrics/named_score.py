"""One score of the catalogue, by its name, out of the accumulator that has it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, reduce
from operator import add
from typing import Any

import numpy as np
import torch

from segscore.backends.sample import SampleCounts
from segscore.labels.scheme import Absent, ClassRefs, Labels
from segscore.measures import MEASURES
from segscore.scoring import means
from segscore.scoring.availability import require_one_class_per_pixel, require_settings
from segscore.scoring.catalogue import OF_BINS, Score
from segscore.scoring.counts import Counts
from segscore.scoring.names import ScoreName
from segscore.scoring.resampling.summed_score import SummedScore
from segscore.storage.accumulator import state_of
from segscore.storage.columns import Measure
from segscore.storage.state import NOTHING_SCORED
from segscore.support.errors import InputError


def find_score(name: str) -> tuple[Score, str | None]:
    """A score's row, and "Curves" or "Calibration" if it is one of theirs."""
    for source, rows in OF_BINS.items():
        if name in rows:
            return rows[name], source
    try:
        return ScoreName.parse(name).score, None
    except ValueError as error:
        binned = ", ".join(each for rows in OF_BINS.values() for each in rows)
        raise ValueError(f"{error}. Those of soft predictions are {binned}") from None


def default_measures(score: Score) -> tuple[Measure, ...]:
    """The measure that gives a score, unless it has a setting that only the user can give."""
    if score.measure is None:
        return ()
    kind = MEASURES[score.measure]
    settings = inspect.signature(kind).parameters.values()
    return () if any(each.default is each.empty for each in settings) else (kind(),)


class NamedScore:
    """How to read a score from accumulators like `blank`. Making one checks that they can give it."""

    def __init__(self, name: str, blank: Any, absent: Absent | None, mean_over: ClassRefs | None) -> None:
        labels: Labels = blank.labels
        self.name, (self.row, source) = name, find_score(name)
        self._mean_over = means.mean_classes(labels, mean_over)
        # None for the scores of curves and of a calibration.
        self._summed: SummedScore | None = None
        self.names: Sequence[str] = labels.names
        self.is_per_sample = self._needs_only_counts = False
        if source is None:
            require_settings(self.row, blank.measures)
            require_one_class_per_pixel(self.row, state_of(blank).form.has_masks)
            self._summed = SummedScore(name, labels, blank.measures, absent, mean_over)
            self.names, self.is_per_sample = self._summed.names, self._summed.name.per_sample
            needs_more = self.is_per_sample or self.row.measure or self._summed.name.of_groups
            self._needs_only_counts = not needs_more
        self.shape = (len(self.names),) if self.row.kind == "per class" else ()

    @property
    def defined(self) -> Collection[int]:
        """The classes or groups that can have a value. Measures and means over samples leave out the rest."""
        if self._summed and (self.is_per_sample or self.row.measure):
            return sorted(self._summed.members)
        return range(len(self.names))

    def of(self, counts: Any) -> Any:
        """The score of counts on the host: a float, or a NumPy array of `shape`."""
        summed = self._summed
        if summed is None:
            is_calibration = self.name in OF_BINS["Calibration"]
            scores = counts.scores() if is_calibration else counts.scores(self._mean_over)
            return np.reshape(getattr(scores, self.name), self.shape)
        if self.is_per_sample:
            counts.scores(summed.absent, self._mean_over)  # It warns if a foreground was ignored.
            samples = state_of(counts).scored_samples(on_host=True)
            summed.require_measured(samples)
            return summed.value(summed.total(samples))
        scores = counts.scores(summed.absent, self._mean_over)
        return getattr(scores.groups if summed.name.of_groups else scores, self.row.name)

    def of_batch(self, parts: Sequence[Any], on_host: Callable[[], Any]) -> Any:
        """The score of one batch, which is NaN if no pixel was scored, or its scores are too crowded to rank.

        `parts` are its accumulators, on one device, and `on_host()` is their sum.
        """
        if self._needs_only_counts:
            return self._unchecked(parts)
        counts = on_host()
        try:
            return self.of(counts)
        except ValueError as error:
            is_crowded = self.name in OF_BINS["Curves"] and isinstance(error, InputError)
            if not (is_crowded or str(error) == NOTHING_SCORED):
                raise
            return np.full(self.shape, np.nan)

    def _unchecked(self, parts: Sequence[Any]) -> Any:
        """The score without a look at any value, which would stall a GPU. `compute` reports bad labels."""
        assert self._summed
        states = [state_of(each) for each in parts]
        if states[0].form.has_masks:
            table = reduce(add, (state.table.counts(check=False) for state in states))
            counts = Counts.of(*SampleCounts.of_channels(table))
        else:
            matrices, missed = zip(*(state.table.read(check=False) for state in states), strict=True)
            counts = Counts.of_matrix(reduce(add, matrices), reduce(add, missed))
        chosen = _selection(self._mean_over, len(self.names), getattr(counts.hits, "device", "cpu"))
        return means.value_of(self.row, counts, self._summed.absent, chosen)


@lru_cache(maxsize=64)
def _selection(chosen: frozenset[int] | range, classes: int, device: Any) -> Any:
    """The mask of a mean's classes. Making it copies from the host, so it is kept."""
    like = np.empty(classes) if device == "cpu" else torch.empty(classes, device=device)
    return means.selection(chosen, like)
