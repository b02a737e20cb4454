"""A score as a function of sums over samples, which is what makes resampling a matrix product."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import SampleCounts
from segscore.labels.scheme import Absent, ClassRefs, Labels, check_absent
from segscore.scoring import means
from segscore.scoring.counts import Counts, group_totals, ratio
from segscore.scoring.names import ScoreName
from segscore.storage.columns import COUNTS, Block
from segscore.storage.provenance import require_decided
from segscore.storage.sample_log import Samples

Floats: TypeAlias = NDArray[np.float64]


class SummedScore:
    """A score by name, with its conventions, ready to be resampled.

    `terms` turns each sample into a row of numbers. `value` and `by_class` turn sums of such rows, whose last
    axis is the terms, into scores.
    """

    def __init__(self, name: str, labels: Labels, absent: Absent | None, mean_over: ClassRefs | None) -> None:
        self.name, self._labels = ScoreName.parse(name), labels
        self.score, self._of_groups, self._per_sample = self.name
        self.is_headline = self.score.kind != "per class"
        default: Absent = "skip" if self._per_sample else labels.absent
        self.absent = default if absent is None else check_absent(absent)
        if self._of_groups and mean_over is not None:
            raise ValueError(f"mean_over names classes, and does not apply to {name}")
        self.names = tuple(labels.groups) if self._of_groups else labels.names
        self.members = means.mean_groups(labels) if self._of_groups else means.mean_classes(labels, mean_over)
        self._chosen = means.selection(self.members, np.empty(len(self.names)))
        # What the caller named, or what does not rest on a run's defaults.
        self._named = "skip" if self._per_sample else absent, () if self._of_groups else mean_over

    def require_decided(self, undecided: frozenset[str]) -> None:
        """Raise if the score rests on a default on which runs disagree."""
        require_decided(undecided - {"sample_absent"}, *self._named, len(self._labels))

    def require_measured(self, samples: Samples) -> None:
        """Raise if the samples lack a column that the score reads."""
        means.require_measured(self.score, samples, () if self._of_groups else self.members)

    def terms(self, block: Block) -> Floats:
        """Samples by terms: the counts, or each class's score and their mean, then which are defined."""
        if not self._per_sample:
            return np.asarray(block[COUNTS], np.float64)
        values = self._entering(Counts.of_samples(block, self._labels, self._of_groups))
        values = np.column_stack([values, means.mean(values)])
        return np.hstack(means.sum_defined(values[None], axis=0))

    def value(self, sums: Floats) -> Any:
        """The score: one per row of `sums`, and per class if it is not a headline."""
        if not self.is_headline:
            return self.by_class(sums)
        if self._per_sample:
            return _averages(sums)[..., -1]
        return means.value_of(self.score, self._counts(sums), self.absent, self._chosen)

    def by_class(self, sums: Floats) -> Any:
        """The per-class score behind the headline."""
        return (
            _averages(sums)[..., :-1] if self._per_sample else self.name.per_class.formula(self._counts(sums))
        )

    def classes_in_mean(self, sums: Floats) -> int | None:
        """How many classes stand behind the score, if it is a class mean."""
        if self.score.kind != "class mean":
            return None
        values = self.by_class(sums) if self._per_sample else self._entering(self._counts(sums))
        return int(means.sum_defined(values)[1])

    def extremes(self, sums: Floats, units: int, holders: Floats) -> Floats:
        """Two rows of terms: of a typical unit that is all wrong, and of one that is all right.

        `sums` is over all `units`. `holders` says, per class, how many of them have it in their truth. A
        class's own score meets a unit that has the class, and a headline score an average one. A score
        without bounds has no such units, and gets zeros.
        """
        if not self.score.is_bounded:
            return np.zeros((2, len(sums)))
        if self._per_sample:
            defined = np.split(sums, 2)[1]
            size = np.maximum(defined / units, defined > 0)
            return np.array([[*(end * size), *size] for end in self.score.worst_and_best])
        truth = SampleCounts.split(sums, len(self._labels)).truth
        truth = truth / (units if self.is_headline else np.clip(holders, 1, units))
        groups = group_totals(truth, self._labels.groups) if self._labels.groups else np.empty(0)
        hits, pred, largest = np.zeros_like(truth), np.zeros_like(truth), truth.argmax()
        if self.score.failure == "false alarms":
            pred = truth
        elif self.score.failure == "negatives as positives":
            pred = np.minimum(truth, truth.sum() - truth)
        elif self.score.failure == "one class":
            hits[largest], pred[largest] = truth[largest], truth.sum()
        wrong, right = SampleCounts(hits, truth, pred, 0 * groups), SampleCounts(truth, truth, truth, groups)
        return np.array([np.concatenate(wrong), np.concatenate(right)])

    def _counts(self, sums: Floats) -> Counts:
        return Counts.of_samples({COUNTS: sums}, self._labels, self._of_groups)

    def _entering(self, counts: Counts) -> Any:
        return means.under_policy(self.score, counts, self.absent, self._chosen)


def _averages(sums: Floats) -> Any:
    totals, numbers = np.split(sums, 2, axis=-1)
    return ratio(totals, numbers)
