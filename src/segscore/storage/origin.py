"""The files that a run was made of, and what the user calls it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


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
        """For the sum of two runs. It has a title unless theirs differ."""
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
