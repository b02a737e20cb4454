"""The files that a run was made of, and what the user calls it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

# The key in a source that says in which unit its soft predictions were stored.
SCORE_UNIT = "score_unit"


class Origin(NamedTuple):
    """What is known of a run's files. Counts of arrays have none of it."""

    # It is empty once runs with different titles were added.
    title: str | None = None
    # For each call of `evaluate` behind the run, as plain data: "truth" and "pred" as typed, and "options".
    sources: tuple[Mapping[str, Any], ...] = ()
    # By sample id, the path of its truth below the truth's folder.
    paths: Mapping[Any, str] = {}
    has_volumes: bool = False
    # Functions that read a sample again by its id, for pictures, or give None. They are not saved.
    readers: tuple[Callable[[Any], Any], ...] = ()

    def plus(self, other: Origin) -> Origin:
        """For the sum of two runs. It has a title unless theirs differ. Raises if their scores' units do."""
        units = {each[SCORE_UNIT] for each in (*self.sources, *other.sources) if SCORE_UNIT in each}
        if len(units) > 1:
            raise ValueError(
                f"the runs' scores were stored as {' and '.join(sorted(units))}, and cannot be ranked "
                "together; save all predictions alike"
            )
        titles = {self.title, other.title} - {None}
        return Origin(
            title="" if len(titles) > 1 else next(iter(titles), None),
            sources=(*self.sources, *(each for each in other.sources if each not in self.sources)),
            paths={**self.paths, **other.paths},
            has_volumes=self.has_volumes or other.has_volumes,
            readers=self.readers + other.readers,
        )

    def pooled(self) -> Origin:
        """The same for counts whose samples were dropped."""
        return Origin(self.title, self.sources)
