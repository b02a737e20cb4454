"""Whether the two sides mean the same by their classes, as far as a prediction can show it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple


class Agreement(NamedTuple):
    """How the classes of the two sides lie on each other. A poor prediction shows neither thing."""

    found: int  # How many classes are mostly predicted as themselves, and more than by chance.
    recall: float  # The mean over the truth's classes.
    renumbered: dict[Any, Any]  # From each class that is nearly the same pixels as another one, to that one.

    @classmethod
    def of(cls, cells: Mapping[tuple[Any, Any], int]) -> Agreement:
        """`cells` has the pixels of each pair of a true and a predicted class."""
        rows: Counter[Any] = Counter()
        columns: Counter[Any] = Counter()
        for (truth, pred), count in cells.items():
            rows[truth] += count
            columns[pred] += count
        total = rows.total()
        recalls = {k: cells.get((k, k), 0) / rows[k] for k in rows}
        found = sum(recall > min(0.5 + columns[k] / total, 0.75) for k, recall in recalls.items())
        # Their IoU is above one half.
        moved = {t: p for (t, p), count in cells.items() if t != p and 3 * count > rows[t] + columns[p]}
        return cls(found, sum(recalls.values()) / max(len(recalls), 1), dict(sorted(moved.items())))

    @property
    def is_refuted(self) -> bool:
        """One confusion may be the model's, but not as many as there are classes that it gets right."""
        return len(self.renumbered) >= max(2, self.found)

    @property
    def is_consistent(self) -> bool:
        """Whether hardly any class is taken for another."""
        return 8 * len(self.renumbered) <= self.found

    def is_far_above(self, other: Agreement) -> bool:
        """Whether its recall is higher by more than chance, or one class of three, could make it."""
        return self.recall > max(1.6 * other.recall, other.recall + 0.15)

    def outdoes(self, other: Agreement) -> bool:
        """Whether this reading is clearly the better one.

        A constant prediction finds one class. Scoring or dropping one more class must not be enough.
        """
        return self.found >= max(2, 2 * other.found) and self.is_far_above(other)

    def examples(self) -> str:
        """Words for the renumbering."""
        pairs = [f"the truth's {truth} is the prediction's {pred}" for truth, pred in self.renumbered.items()]
        return ", and ".join(pairs[:2])
