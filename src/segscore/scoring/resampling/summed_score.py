"""A score as a function of sums over samples, which is what makes resampling a matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import SampleCounts
from segscore.labels.scheme import Absent, ClassRefs, Labels, check_absent
from segscore.scoring import means
from segscore.scoring.availability import require_measured, require_one_class_per_pixel
from segscore.scoring.counts import Counts, group_totals, ratio
from segscore.scoring.names import ScoreName
from segscore.storage.columns import COUNTS, Block, Measure, kinds_of
from segscore.storage.provenance import require_decided
from segscore.storage.sample_log import Samples

Floats: TypeAlias = NDArray[np.float64]


class SummedScore:
    """A score by name, with its conventions, ready to be resampled.

    `terms` turns each sample into a row of numbers. `value` and `by_class` turn sums of such rows, whose last
    axis is the terms, into scores. A row holds, end to end:

    - for a pooled score, the sample's counts, and then any columns of totals that the formula reads;
    - for a per-sample score, three parts with an entry for each class and one for their mean: the finite
      values, whether each value is defined, and whether it is infinite.
    """

    def __init__(
        self,
        name: str,
        labels: Labels,
        measures: Sequence[Measure],
        absent: Absent | None,
        mean_over: ClassRefs | None,
    ) -> None:
        self.name, self._labels = ScoreName.parse(name), labels
        self.score, self._of_groups, self._per_sample = self.name[:3]
        giver = self.score.giver(measures) if self.score.totals else None
        kinds = kinds_of([giver] if giver else [])
        # The columns of totals that the formula may read.
        self._totals = tuple(column for column, kind in kinds.items() if kind == "total")
        self._parts = 2 if self.score.is_bounded else 3  # A bounded score is never infinite.
        self.is_headline = self.score.kind != "per class"
        default: Absent = "skip" if self._per_sample else labels.absent
        self.absent = default if absent is None else check_absent(absent)
        if self._of_groups and mean_over is not None:
            raise ValueError(f"mean_over names classes, and does not apply to {name}")
        self.names = tuple(labels.groups) if self._of_groups else labels.names
        members = means.mean_groups(labels) if self._of_groups else means.mean_classes(labels, mean_over)
        self.members = self.score.narrowed(members, measures)
        self._chosen = means.selection(self.members, np.empty(len(self.names)))
        # What the caller named, or what does not rest on a run's defaults.
        self._named = "skip" if self._per_sample else absent, () if self._of_groups else mean_over

    @property
    def terms_key(self) -> tuple[object, ...]:
        """Equal for scores that have the same terms, and so can share a pass over the samples."""
        if self._per_sample:
            return self.score.formula, self.score.among, self._of_groups, self.absent
        return self._totals

    def require_decided(self, undecided: frozenset[str]) -> None:
        """Raise if the score rests on a default on which runs disagree."""
        require_decided(undecided - {"sample_absent"}, *self._named, len(self._labels))

    def require_measured(self, samples: Samples) -> None:
        """Raise if the samples lack a column that the score reads."""
        require_one_class_per_pixel(self.score, bool(samples.channels))
        require_measured(self.score, self._labels, samples.measured, () if self._of_groups else self.members)

    def terms(self, block: Block) -> Floats:
        """The row of each sample."""
        if not self._per_sample:
            counts = np.asarray(block[COUNTS], np.float64)
            return np.hstack([counts, *(block[name] for name in self._totals)]) if self._totals else counts
        values = self._entering(Counts.of_samples(block, self._labels, self._of_groups))
        values = np.column_stack([values, means.mean(values)])
        parts = np.where(np.isfinite(values), values, 0.0), values == values, values == np.inf
        return np.hstack(parts[: self._parts])

    def value(self, sums: Floats) -> Any:
        """The score: one per row of `sums`, and per class if it is not a headline."""
        if not self.is_headline:
            return self.by_class(sums)
        if self.name.samples_first:
            return means.mean(self.by_class(sums))
        if self._per_sample:
            return _averages(*np.split(sums, self._parts, axis=-1))[..., -1]
        return means.value_of(self.score, self._counts(sums), self.absent, self._chosen)

    def by_class(self, sums: Floats) -> Any:
        """The per-class score behind the headline."""
        return self.of_class_terms(self.class_terms(sums))

    def class_terms(self, sums: Floats) -> list[Floats]:
        """The sums that `by_class` reads, each with a last axis of the classes. They add as `sums` do."""
        if self._per_sample:
            return [part[..., :-1] for part in np.split(sums, self._parts, axis=-1)]
        counts = self._counts(sums)
        scored = np.broadcast_to(counts.scored, counts.hits.shape)
        return [counts.hits, counts.truth, counts.pred, scored, *counts.columns.values()]

    def of_class_terms(self, terms: Sequence[Floats]) -> Any:
        """`by_class` from `class_terms`."""
        if self._per_sample:
            return _averages(*terms)
        columns = dict(zip(self._totals, terms[4:], strict=True))
        return self.name.per_class.formula(Counts(terms[0], terms[1], terms[2], terms[3], columns))

    def total(self, samples: Samples) -> Floats:
        """The sum of the terms of all samples."""
        return np.asarray(sum(self.terms(block).sum(axis=0) for block in samples.blocks))

    def deviations(self, samples: Samples) -> Floats:
        """The SD of the cases behind a per-sample mean, and then behind each class's; or else NaN."""
        if not self._per_sample:
            return np.full(1 + len(self.names), np.nan)
        blocks = (
            self._entering(Counts.of_samples(each, self._labels, self._of_groups)) for each in samples.blocks
        )
        values = np.concatenate(list(blocks))
        own = np.full(len(values), np.nan) if self.name.samples_first else means.mean(values)
        return means.deviation(np.column_stack([own, values]))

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
            defined = np.split(sums, self._parts)[1]
            size = np.maximum(defined / units, defined > 0)
            return np.array([[*(end * size), *size] for end in self.score.worst_and_best])
        per_class = np.broadcast_to(units if self.is_headline else np.clip(holders, 1, units), holders.shape)
        own = SampleCounts.split(self._columns(sums)[COUNTS], len(self._labels))
        truth, of_channels = own.truth / per_class, len(own.group_hits) > len(self._labels.groups)
        scored = np.maximum(own.group_hits / units, truth) if of_channels else truth.sum()
        groups = group_totals(truth, self._labels.groups) if self._labels.groups else np.empty(0)
        hits, pred, largest = np.zeros_like(truth), np.zeros_like(truth), truth.argmax()
        if self.score.failure == "false alarms":
            pred = truth
        elif self.score.failure == "negatives as positives":
            pred = np.minimum(truth, scored - truth)
        elif self.score.failure == "one class":
            hits[largest], pred[largest] = truth[largest], truth.sum()
        wrong, right = SampleCounts(hits, truth, pred, 0 * groups), SampleCounts(truth, truth, truth, groups)
        if of_channels:
            wrong, right = wrong._replace(group_hits=scored), right._replace(group_hits=scored)
        rows = [list(wrong), list(right)]
        if self.score.totals:  # These fail by misses.
            size = self._columns(sums)[self.score.totals[1]] / np.append(per_class, [units] * len(groups))
            missed = (size * (name == self.score.totals[1]) for name in self._totals)
            rows = [[*wrong, *missed], [*right, *[size] * len(self._totals)]]
        return np.array([np.concatenate(row) for row in rows])

    def _counts(self, sums: Floats) -> Counts:
        return Counts.of_samples(self._columns(sums), self._labels, self._of_groups)

    def _columns(self, sums: Floats) -> dict[str, Floats]:
        """The terms of a pooled score by name."""
        names = self._totals
        width = sums.shape[-1] - len(names) * (len(self._labels) + len(self._labels.groups))
        totals = np.split(sums[..., width:], len(names), axis=-1) if names else []
        return {COUNTS: sums[..., :width], **dict(zip(names, totals, strict=True))}

    def _entering(self, counts: Counts) -> Any:
        return means.under_policy(self.score, counts, self.absent, self._chosen)


def _averages(added: Floats, defined: Floats, infinite: Floats | None = None) -> Any:
    """The means over the samples, from the sums of the parts of a per-sample score."""
    finite = ratio(added, defined)
    return finite if infinite is None else np.where(infinite > 0, np.inf, finite)
