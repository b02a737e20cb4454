"""Conditions on a run's scores, such as `miou>=0.7`, for a check in continuous integration."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from segscore.labels.scheme import Labels
from segscore.scoring.means import mean_classes
from segscore.scoring.names import ScoreName
from segscore.scoring.resampling.summed_score import SummedScore
from segscore.scoring.results.binned import binned_scores, values_of
from segscore.storage.state import State
from segscore.support.arrays import plain

_RELATIONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(r"\s*(\w+)\s*(?:\[(.+)\])?\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


class Requirement(NamedTuple):
    """A score, perhaps of some classes, and the number that it must be above or below."""

    text: str
    name: ScoreName
    classes: str | None
    relation: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Requirement:
        """Raises for a condition that is malformed, or that no run could meet or miss."""
        if not (parts := _FORM.fullmatch(text)):
            raise ValueError(
                "a requirement is like 'miou>=0.7' or 'dice[liver]>0.9', in quotes for the shell, "
                f"not {text!r}"
            )
        name, limit = ScoreName.parse_any(parts[1]), float(parts[4])
        if not name.score.bounds[0] <= limit <= name.score.bounds[1]:
            raise ValueError(
                f"{parts[1]} lies from {name.score.bounds[0]:g} to {name.score.bounds[1]:g}, unlike {text}"
            )
        if parts[2] and name.score.kind != "per class":
            raise ValueError(
                f"{parts[1]} is one number; for a class, name a score such as {name.per_class.name}"
            )
        return cls(text.strip(), name, parts[2] and parts[2].strip(), parts[3], limit)

    def target(self, labels: Labels) -> tuple[ScoreName, tuple[int, ...] | None]:
        """The score, and the places of the named classes or group. Raises if the labels lack them."""
        if self.classes in labels.groups and (self.name.of_groups or self.classes not in labels.names):
            return self.name._replace(of_groups=True), (list(labels.groups).index(str(self.classes)),)
        if self.classes and self.name.of_groups:
            raise ValueError(f"no group is named {self.classes!r}")
        return self.name, None if self.classes is None else labels.indices(self.classes)

    def checked(self, state: State) -> list[dict[str, Any]]:
        """Whether a run meets it, as plain data: once, or once for each class. An undefined score fails.

        A per-class score without a class stands for each class in the means whose score is defined.
        """
        found = self._of_bins(state) if state.form.bins else self._of_classes(state)
        holds = _RELATIONS[self.relation]
        return [
            {"requirement": self.text, "class": each, "value": plain(value), "met": holds(value, self.limit)}
            for each, value in found.items()
        ]

    def _of_classes(self, state: State) -> dict[str | None, float]:
        name, places = self.target(state.labels)
        named = None if name.of_groups else places
        absent = state.provenance.sample_absent if name.per_sample else None
        score = SummedScore(name.name, state.labels, state.measures, absent, named)
        samples = state.scored_samples(on_host=True) if name.per_sample else state.as_one_sample()
        score.require_measured(samples)
        values = score.value(score.total(samples))
        if score.is_headline:
            return {None: float(values)}
        return _by_class(values, score.names, places, score.members)

    def _of_bins(self, state: State) -> dict[str | None, float]:
        labels, (name, places) = state.labels, self.target(state.labels)
        if name.of_groups:
            raise ValueError(f"a group has no curve of its own, so {self.text} cannot be checked")
        values = values_of(binned_scores(state), name.name)
        if name.score.kind != "per class":
            return {None: float(values[0])}
        return _by_class(values, labels.names, places, mean_classes(labels, None))


def _by_class(
    values: Any, names: Sequence[str], places: Sequence[int] | None, in_means: Collection[int]
) -> dict[str | None, float]:
    """The values at some places, or else those of the classes in the means that are defined."""
    places = places or [k for k in sorted(in_means) if not math.isnan(values[k])]
    return {names[k]: float(values[k]) for k in places} or {None: math.nan}
