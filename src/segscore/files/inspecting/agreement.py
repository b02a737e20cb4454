"""Whether the two sides mean the same by their classes, as far as a prediction can show it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

# Chance makes two classes correlate by up to so much, over the root of the number of pixels or of samples.
_BY_PIXELS, _BY_SAMPLES = 4, 0.35
_LEAST_CORRELATION = 0.05


class Overlaps:
    """How the classes, or the stored values, of the two sides lie on each other.

    `cells` has the pixels of each pair of a true and a predicted one, in so many `samples`.
    """

    def __init__(self, cells: Mapping[tuple[Any, Any], int], samples: int) -> None:
        self.cells = cells
        self.rows: Counter[Any] = Counter()
        self.columns: Counter[Any] = Counter()
        for (truth, pred), count in cells.items():
            self.rows[truth] += count
            self.columns[pred] += count
        self._total = max(self.rows.total(), 1)
        self.chance = max(
            _BY_PIXELS / math.sqrt(self._total), _BY_SAMPLES / math.sqrt(max(samples, 1)), _LEAST_CORRELATION
        )
        # From a true class to the predicted one that marks it best. Even a weak model has these.
        self.partners: dict[Any, Any] = {}
        taken = set()
        for truth, pred in sorted(cells, key=lambda cell: -self.correlation(*cell)):
            if self.correlation(truth, pred) <= self.chance:
                break
            if truth not in self.partners and pred not in taken:
                self.partners[truth] = pred
                taken.add(pred)

    def correlation(self, truth: Any, pred: Any) -> float:
        """Matthews's, of the two masks. Unlike their IoU, it is 0 by chance whatever their sizes."""
        row, column, total = self.rows[truth], self.columns[pred], self._total
        spread = math.sqrt(row * (total - row) * column * (total - column))
        return (self.cells.get((truth, pred), 0) * total - row * column) / spread if spread else 0.0

    def share(self, truth: Any, pred: Any) -> float:
        """How much of a true class is predicted as this one."""
        return self.cells.get((truth, pred), 0) / max(self.rows[truth], 1)

    def finds(self, each: Any) -> bool:
        """Whether a class is mostly predicted as itself, and more than by chance."""
        return self.share(each, each) > min(0.5 + self.columns[each] / self._total, 0.75)

    def renumbered(self) -> dict[Any, Any]:
        """From each class whose IoU with another one is above one half, to that one."""
        cells = sorted(self.cells.items())
        return {t: p for (t, p), count in cells if t != p and 3 * count > self.rows[t] + self.columns[p]}

    def moved(self) -> dict[Any, Any]:
        """The partners that differ, where neither class lies nearly as well on itself."""
        return {
            truth: pred
            for truth, pred in sorted(self.partners.items())
            if self.correlation(truth, pred) > 2 * max(self.correlation(k, k) for k in (truth, pred))
            and not (self.finds(truth) or self.finds(pred))
        }


class Agreement(NamedTuple):
    """What some `Overlaps` say of one reading. A prediction that is no better than chance says nothing."""

    found: int  # How many classes are mostly predicted as themselves, and more than by chance.
    recall: float  # The mean over the truth's classes.
    renumbered: dict[Any, Any]  # From each class that is nearly the same pixels as another one, to that one.
    # The same two things as a weak model shows them, and how many classes the truth has.
    kept: int
    moved: dict[Any, Any]
    classes: int

    @classmethod
    def of(cls, overlaps: Overlaps) -> Agreement:
        classes = list(overlaps.rows)
        return cls(
            sum(map(overlaps.finds, classes)),
            sum(overlaps.share(k, k) for k in classes) / max(len(classes), 1),
            overlaps.renumbered(),
            sum(truth == pred for truth, pred in overlaps.partners.items()),
            overlaps.moved(),
            len(classes),
        )

    @property
    def swapped(self) -> dict[Any, Any]:
        """The classes that have changed places among themselves."""
        rest = self.moved
        while (closed := {t: p for t, p in rest.items() if p in rest}) != rest:
            rest = closed
        return rest

    @property
    def is_refuted(self) -> bool:
        """One confusion may be the model's, but not as many as the classes that it gets right.

        Nor a swap, except among many classes, where a model may well mistake left for right.
        """
        return (
            len(self.renumbered) >= max(2, self.found)
            or len(self.moved) >= max(3, self.kept, 0.75 * self.classes)
            or (bool(self.swapped) and not self.is_consistent)
        )

    @property
    def is_consistent(self) -> bool:
        """Whether hardly any class is taken for another."""
        return 8 * len(self.renumbered | self.moved) <= max(self.found, self.kept)

    @property
    def confusions(self) -> dict[Any, Any]:
        """From each class that lies on another one, to that one, the most telling first."""
        return self.swapped or self.renumbered | self.moved

    def is_far_above(self, other: Agreement) -> bool:
        """Whether its recall is higher by more than chance, or one class of three, could make it."""
        return self.recall > max(1.6 * other.recall, other.recall + 0.15)

    def mends(self, other: Agreement) -> bool:
        """Whether it gains by putting right a confusion, which could also be the model's."""
        return bool(other.renumbered) and not other.is_refuted and self.recall > other.recall + 0.15

    def outdoes(self, other: Agreement) -> bool:
        """Whether this reading is clearly the better one.

        A constant prediction finds one class. Scoring or dropping one more class must not be enough.
        """
        return self.found >= max(2, 2 * other.found) and self.is_far_above(other)


def examples(confusions: Mapping[Any, Any]) -> str:
    """Words for the first few of some classes that lie on others."""
    pairs = [f"the truth's {truth} is the prediction's {pred}" for truth, pred in confusions.items()]
    return ", and ".join(pairs[:3])
