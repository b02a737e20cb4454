"""The memory that one thread measures surfaces in. Kernels allocate nothing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.measures.surface.elements import plane_words
from segscore.measures.surface.geometry import Geometry
from segscore.measures.surface.nearest import LANES
from segscore.support.rounding import round_up


class Room(NamedTuple):
    """One thread's memory as the kernel reads it: sizes, and then addresses."""

    elements: int  # The most that one surface may have.
    # The fields of `Planes`, and the pitch of `Columns`.
    plane_words: int
    word_pitch: int
    word_up: int
    column_pitch: int
    planes: int
    # The arguments of `list_elements`, and both of its results.
    cursors: int
    ends: int
    surfaces: int
    # The arguments of `squared_distances`, and both of its results.
    below: int
    above: int
    following: int
    distances: int
    codes: int  # One for each distance.
    # The fields of `Scratch`.
    far: int
    by_column: int
    starts: int
    across: int
    xs: int
    ys: int
    sites: int
    heights: int
    line: int


def new_room(geometry: Geometry, elements: int, members: int) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """A `Room` as an array, and the memory that it points at. Pages that are never touched cost nothing."""
    _, height, width = geometry.shape
    words, word_pitch = plane_words(height, width)
    rows, pitch = height + 1, width + 1 + 2 * LANES
    columns, line = rows * pitch, 8 * (max(rows, pitch) + 1)
    sizes = {
        # The first four must be filled.
        "planes": 3 * 8 * words,
        "starts": 4 * pitch,
        "below": 4 * columns,
        "above": 4 * columns,
        "cursors": 8 * members,
        "ends": 8 * members,
        "surfaces": 2 * 8 * (elements + 1),
        "following": 4 * elements,
        "distances": 2 * 8 * elements,
        "codes": 2 * elements,
        "far": 4 * min(columns, elements),
        "by_column": 4 * min(columns, elements),
        "across": 8 * columns,
        **dict.fromkeys(["xs", "ys", "sites", "heights", "line"], line),
    }
    offsets, total = {}, 0
    for name, size in sizes.items():
        offsets[name], total = total, total + round_up(size, 64)
    memory = np.empty(total, np.uint8)
    memory[: offsets["below"]] = 0
    memory[offsets["below"] : offsets["above"]].view(np.float32)[:] = -np.inf
    memory[offsets["above"] : offsets["cursors"]].view(np.float32)[:] = np.inf
    start, up = memory.ctypes.data, 0 if geometry.is_flat else word_pitch
    addresses = {name: start + offset for name, offset in offsets.items()}
    return np.array(Room(elements, words, word_pitch, up, pitch, **addresses)), memory
