"""What the drop-ins that keep counts have in common."""

from __future__ import annotations

from typing import Any

from segscore.backends.inputs.lookup import Strays
from segscore.labels.scheme import Labels
from segscore.storage.state import Snapshot, State


class DropIn:
    """Another tool's interface around a `State`. Its pickle holds the labels and the table as plain data."""

    _state: State
    # What the original does with values that are no class.
    _STRAYS: Strays = "refuse"

    def _blank(self, labels: Labels) -> State:
        return State(labels, strays=self._STRAYS)

    def __getstate__(self) -> dict[str, Any]:
        saved = self._state.snapshot()
        return {**vars(self), "_state": (saved.labels, saved.counts)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        old = vars(self).pop("_tally", None)  # As `old_pickles` opens it.
        labels, *_, counts = old.state if old else state["_state"]
        self._state = State.restore(Snapshot(labels, counts), self._STRAYS)
