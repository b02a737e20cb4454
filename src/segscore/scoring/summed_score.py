"""A score by name, as a function of sums over samples, which is what makes resampling a matrix product."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import Absent, ClassRefs, Labels, check_absent
from segscore.scoring import formulas
from segscore.scoring.scores import mean_classes, mean_groups
from segscore.storage.provenance import require_decided

Floats: TypeAlias = NDArray[np.float64]


class SummedScore:
    """`name` is an attribute of `Scores`, after an optional "group_" and then an optional "sample_".

    `terms` turns samples' rows into what is summed. `value` and `by_class` turn sums into scores.
    """

    def __init__(self, name: str, labels: Labels, absent: Absent | None, mean_over: ClassRefs | None) -> None:
        self.name, self._labels = name, labels
        rest = str(name).removeprefix("group_")
        self._score = rest.removeprefix("sample_")
        self._of_groups, self.per_sample = rest != name, self._score != rest
        means = [*formulas.CLASS_MEANS, *formulas.PER_CLASS]
        if self._score not in (means if self._score != name else [*means, *formulas.HEADLINES]):
            raise ValueError(
                f"there is no score named {name!r}. The scores are {', '.join(means)}, each of which may "
                "follow sample_, group_ or group_sample_; and "
                + ", ".join([*formulas.OVERALL, *formulas.MICRO])
            )
        self.is_headline = self._score not in formulas.PER_CLASS
        self.formula = (formulas.PER_CLASS | formulas.CLASS_MEANS).get(self._score, formulas.iou)
        self.lowest = -1.0 if name in ("kappa", "mcc") else 0.0
        self.absent = check_absent(
            ("skip" if self.per_sample else labels.absent) if absent is None else absent
        )
        if self._of_groups and mean_over is not None:
            raise ValueError(f"mean_over names classes, and does not apply to {name}")
        self.names = tuple(labels.groups) if self._of_groups else labels.names
        self.members = mean_groups(labels) if self._of_groups else mean_classes(labels, mean_over)
        self._chosen = formulas.selection(self.members, np.empty(len(self.names)))
        self._given = "skip" if self.per_sample else absent, () if self._of_groups else mean_over

    def require_decided(self, undecided: frozenset[str]) -> None:
        """Raise if the score rests on a default on which runs disagree."""
        require_decided(undecided - {"sample_absent"}, *self._given, len(self._labels))

    def extremes(self, sums: Floats, units: int, holders: Floats) -> Floats:
        """Two rows of terms: of a typical unit that is all wrong, and of one that is all right.

        `sums` is over all `units`. `holders` says, per class, how many of them have it in their truth. A
        class's own score meets a unit that has the class, and a headline score an average one.
        """
        if self.per_sample:
            defined = np.split(sums, 2)[1]
            size = np.maximum(defined / units, defined > 0)
            return np.array([[*(0 * size), *size], [*size, *size]])
        classes = len(self._labels)
        truth = sums[classes : 2 * classes] / (units if self.is_headline else np.clip(holders, 1, units))
        groups = formulas.group_totals(truth, self._labels.groups) if self._labels.groups else ()
        hits, pred, background = 0 * truth, 0 * truth, truth.argmax()
        if self._score.endswith(("precision", "specificity")):  # Only false alarms cost these.
            pred = np.minimum(truth, truth.sum() - truth) if self._score.endswith("specificity") else truth
        elif self.lowest < 0:  # Kappa and MCC fail by chance agreement: all is taken for the largest class.
            hits[background], pred[background] = truth[background], truth.sum()
        wrong = [*hits, *truth, *pred, *(0 for _ in groups)]
        return np.array([wrong, [*truth, *truth, *truth, *groups]])

    def terms(self, rows: NDArray[Any]) -> Floats:
        """The counts themselves, or each class's score and their mean, then whether each is defined."""
        if not self.per_sample:
            return rows.astype(np.float64, copy=False)
        values = self._entering(formulas.row_counts(rows, self._labels, self._of_groups))
        values = np.column_stack([values, formulas.mean(values)])
        return np.hstack(formulas.sum_defined(values[None], axis=0))

    def value(self, sums: Floats) -> Any:
        """The score: one per row of `sums`, and per class if it is not a headline."""
        if not self.is_headline:
            return self.by_class(sums)
        if self.per_sample:
            return _averages(sums)[..., -1]
        return formulas.by_name(self._score, self._counts(sums), self.absent, self._chosen)

    def by_class(self, sums: Floats) -> Any:
        """The per-class score behind the headline; IoU where it has none of its own."""
        if self.per_sample:
            return _averages(sums)[..., :-1]
        return self.formula(self._counts(sums))

    def classes_in_mean(self, sums: Floats) -> int | None:
        """How many classes stand behind the score, if it is a class mean."""
        if self._score not in formulas.CLASS_MEANS:
            return None
        values = self.by_class(sums) if self.per_sample else self._entering(self._counts(sums))
        return int(formulas.sum_defined(values)[1])

    def _counts(self, sums: Floats) -> formulas.Counts:
        return formulas.row_counts(sums, self._labels, self._of_groups)

    def _entering(self, counts: formulas.Counts) -> Any:
        return formulas.under_policy(self.formula, counts, self.absent, self._chosen)


def _averages(sums: Floats) -> Any:
    totals, numbers = np.split(sums, 2, axis=-1)
    return formulas.ratio(totals, numbers)
