"""Opening the pickles of release 0.1.0, which name the private modules and classes that it had.

Each of those names is given something that turns the old fields into today's object. Newer pickles hold only
public names and the saved format, and need none of this.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from segscore.confusion import ConfusionMatrix
from segscore.labels.scheme import Labels
from segscore.scoring.counts import Counts
from segscore.scoring.results.class_scores import ClassScores
from segscore.scoring.results.comparison import ClassChange, Comparison
from segscore.scoring.results.sample_scores import SampleScores
from segscore.scoring.results.scores import Scores
from segscore.storage.accumulator import holding
from segscore.storage.columns import COUNTS
from segscore.storage.provenance import Coverage, Provenance
from segscore.storage.sample_log import Samples
from segscore.storage.state import Snapshot, State


class _Fields(tuple[Any, ...]):
    """Any named tuple, as a plain one."""

    def __new__(cls, *fields: Any) -> Any:
        return fields


class _Attributes:
    """Any object, with what it was pickled with as `state`."""

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Scores(Scores):
    def __setstate__(self, old: dict[str, Any]) -> None:
        self.__class__ = Scores  # type: ignore[assignment]
        conventions = old["absent"], old["_mean_classes"], old.get("_coverage")
        Scores.__init__(self, old["labels"], old["_loan"].state["array"], old["_like"], *conventions)


class _ClassScores(ClassScores):
    def __setstate__(self, old: dict[str, Any]) -> None:
        self.__class__ = ClassScores  # type: ignore[assignment]
        ClassScores.__init__(self, old["names"], old["_margins"], old["absent"], old["_chosen"], old["_like"])


class _SampleScores(SampleScores):
    def __setstate__(self, old: dict[str, Any]) -> None:
        self.__class__ = SampleScores  # type: ignore[assignment]
        (labels, ids, blocks), chosen = old["_table"], old["_chosen"]
        samples = Samples(labels, ids, [{COUNTS: rows} for rows in blocks])
        mean_over = range(len(labels)) if chosen is None else np.flatnonzero(chosen.tolist())
        SampleScores.__init__(self, samples, old["absent"], mean_over, old["_of_groups"])


def _from_blocks(saved: tuple[Any, ...], blocks: list[Any]) -> ConfusionMatrix:
    labels, matrix, missed, ids, _, complete, *provenance = saved
    columns = [{COUNTS: rows} for rows in blocks]
    snapshot = Snapshot(labels, np.column_stack([matrix, missed]), complete, ids, columns, (), *provenance)
    return holding(ConfusionMatrix, State.restore(snapshot))


def _scheme_of(labels: Labels, drop_stray_truth: bool) -> Labels:
    return labels


_NAMES: dict[str, dict[str, Any]] = {
    "backends.scheme": {"scheme_of": _scheme_of},
    "backends.tally": {"Tally": _Attributes},
    "comparison": {"Comparison": Comparison, "ClassChange": ClassChange},
    "confusion": {"_from_blocks": _from_blocks},
    "loan": {"Loan": _Attributes},
    "metrics": {"Counts": Counts},
    "provenance": {"Coverage": Coverage, "Provenance": Provenance},
    "sample_log": {"SampleTable": _Fields},
    "samples": {"SampleScores": _SampleScores},
    "scores": {"Scores": _Scores, "ClassScores": _ClassScores},
    "storage": {"Snapshot": _Fields},
}


def restore_names() -> None:
    """Put the old names where `pickle` looks for them, which is `sys.modules`."""
    for name, members in _NAMES.items():
        vars(sys.modules.setdefault(f"segscore.{name}", ModuleType(f"segscore.{name}"))).update(members)
