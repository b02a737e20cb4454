"""Piles: small windows of one kind, copied end to end, so that they are counted and measured in one go.

Each update has a fixed cost, which for a measure is several times that of reading a small file.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import Instances
from segscore.files.aligning.windows import AlignedWindow, Task
from segscore.files.decoding.decoder import DecodedWindow

# A pile has at most so many windows and pixels, and room for at least four (bench/test_files.py).
_MOST_WINDOWS, _MOST_PIXELS, _FEWEST_WINDOWS = 64, 1 << 20, 4


class Entry(NamedTuple):
    """One window on its way to be counted. In a pile, its own pixels may have been written over."""

    task: Task
    window: AlignedWindow
    decoded: DecodedWindow


def can_pile(window: DecodedWindow) -> bool:
    """Whether a window is small and plain. A copy must keep the order of memory, which breaks some ties."""
    truth, pred = window.truth, window.pred
    return (
        0 < _FEWEST_WINDOWS * truth.values.size <= _MOST_PIXELS
        and truth.values.flags.c_contiguous
        and pred.values.flags.c_contiguous
        and window.kept is None
        and not (window.resize or truth.unknown or pred.unknown)
    )


def kind_of(entry: Entry, is_measured: bool) -> tuple[Any, ...]:
    """All that must be equal for two windows to lie in one pile."""
    window, spacing = entry.decoded, entry.window.spacing
    measuring = is_measured and (entry.task.pair.channel, spacing and (spacing.unit, len(spacing.lengths)))
    layouts = [each if each is None else (each.shape, each.dtype) for each in _arrays(window)]
    return window.lookup, measuring, window.instances and window.instances[3:], layouts


def _arrays(window: DecodedWindow) -> tuple[NDArray[Any] | None, ...]:
    return window.truth.values, window.pred.values, *(window.instances[:3] if window.instances else ())


class Pile:
    """Windows of one `kind`. Its memory is used again once it has been emptied."""

    def __init__(self, first: Entry, kind: tuple[Any, ...]) -> None:
        self.kind, self.entries = kind, list[Entry]()
        self._room = min(_MOST_WINDOWS, _MOST_PIXELS // first.decoded.truth.values.size)
        self._arrays: list[Any] = [
            each if each is None else np.empty((self._room, *each.shape), each.dtype)
            for each in _arrays(first.decoded)
        ]

    @property
    def is_full(self) -> bool:
        return len(self.entries) == self._room

    def add(self, entry: Entry) -> None:
        for piled, own in zip(self._arrays, _arrays(entry.decoded), strict=True):
            if piled is not None:
                piled[len(self.entries)] = own
        self.entries.append(entry)

    def window(self, start: int, stop: int) -> DecodedWindow:
        """Some of its windows as one, whose axis 0 tells them apart."""
        first = self.entries[start].decoded
        truth, pred = (each[start:stop] for each in self._arrays[:2])
        ids = [each if each is None else each[start:stop] for each in self._arrays[2:]]
        return first._replace(
            truth=first.truth._replace(values=truth),
            pred=first.pred._replace(values=pred),
            instances=first.instances and Instances._make([*ids, *first.instances[3:]]),
        )
