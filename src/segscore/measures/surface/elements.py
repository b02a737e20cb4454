"""Listing the elements of one region's surface: its border voxels, or the corners that its surface passes.

The region is painted from its runs, a plane at a time, with one bit per voxel, so each test takes 64 voxels.
An *element* is four fields of 16 bits, from the top: its code (see `areas`), plane, row and column.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from segscore.measures.runs import field
from segscore.simd.jit import helper
from segscore.simd.memory import at, lowest_bit

_NOWHERE = 1 << 20


class Planes(NamedTuple):
    """Three planes of bits, which are all 0 between uses. Voxel (y, x) is bit x + 1 of row y + 1."""

    address: int
    words: int  # In one plane.
    pitch: int  # The words in one row.
    up: int  # The words from a row to its neighbour. It is 0 in an image, whose one row is its own neighbour.


def plane_words(height: int, width: int) -> tuple[int, int]:
    """`Planes.words` and `Planes.pitch`. There is an empty row, and an empty bit, on each side."""
    pitch = (width + 2 + 63) // 64
    return (height + 2) * pitch + 2, pitch


@helper
def _left(words: Any, i: int) -> int:
    """The left neighbours of the voxels of word i."""
    return int(words[i] << 1 | words[i - 1] >> 63 & 1)


@helper
def _right(words: Any, i: int) -> int:
    return int(words[i] >> 1 & 0x7FFFFFFFFFFFFFFF | words[i + 1] << 63)


@helper
def _paint(words: Any, row: int, first: int, last: int) -> None:
    """Set the bits from `first` to `last` of the row that begins at word `row`."""
    fill = -1 << (first & 63)
    for i in range(row + (first >> 6), row + (last >> 6)):
        words[i] |= fill
        fill = -1
    words[row + (last >> 6)] |= fill & ~(-2 << (last & 63))


@helper
def list_elements(
    runs: Any, cursors: Any, ends: Any, members: int, planes: Planes, of_corners: bool, out: Any, room: int
) -> int:
    """List a region's elements in the order of memory. Returns their number, even if it exceeds the `room`.

    Its runs are `runs[cursors[m] : ends[m]]` for each of its `members`. With False outside the sample:

        for z, y, x in all voxels:
            if inside[z, y, x] and not all(inside[neighbour] for its six neighbours):
                out.append((0, z, y, x))

        for z, y, x in all corners:  # if of_corners
            cube = inside[z - 1 : z + 1, y - 1 : y + 1, x - 1 : x + 1]
            if cube.any() and not cube.all():
                out.append((the bits of cube, z, y, x))
    """
    z, last_plane = _NOWHERE, 0
    for m in range(members):
        if cursors[m] < ends[m]:
            z, last_plane = min(z, field(runs[cursors[m]], 3)), max(last_plane, field(runs[ends[m] - 1], 3))
    pitch, up, count = planes.pitch, planes.up, 0
    # Planes z - 2, z - 1 and z, each with the first and the last row that it has painted.
    below = planes.address + 8 * (pitch + 1)
    here, above = below + 8 * planes.words, below + 16 * planes.words
    below_rows = here_rows = above_rows = (_NOWHERE, -1)
    while z <= last_plane + 3:
        below, here, above = here, above, below
        below_rows, here_rows, above_rows = here_rows, above_rows, below_rows
        a, b, c = at(below, np.int64), at(here, np.int64), at(above, np.int64)
        for i in range(above_rows[0] * pitch, (above_rows[1] + 1) * pitch):
            c[i] = 0
        top, bottom = _NOWHERE, -1
        for m in range(members):
            k = cursors[m]
            while k < ends[m] and field(runs[k], 3) == z:
                y = field(runs[k], 2)
                _paint(c, y * pitch, field(runs[k], 1) + 1, field(runs[k], 0))
                top, bottom, k = min(top, y), max(bottom, y), k + 1
            cursors[m] = k
        above_rows = (top, bottom)
        if of_corners:
            top, bottom = min(top, here_rows[0]), max(bottom, here_rows[1]) + (up > 0)
        else:
            top, bottom = here_rows
        for y in range(top, bottom + 1):
            for i in range(y * pitch, (y + 1) * pitch):
                place = (y << 16) + 64 * (i - y * pitch) - 1
                if of_corners:
                    j = i - up
                    cube = _left(b, j), b[j], _left(b, i), b[i], _left(c, j), c[j], _left(c, i), c[i]
                    some, every = 0, -1
                    for vertex in range(8):
                        some, every = some | cube[vertex], every & cube[vertex]
                    found = some & ~every
                    while found:
                        bit, code = lowest_bit(found), 0
                        found &= found - 1
                        for vertex in range(8):
                            code |= (cube[vertex] >> bit & 1) << vertex
                        out[min(count, room)] = (code << 48 | z << 32) + place + bit
                        count += 1
                elif b[i]:
                    found = b[i] & ~(_left(b, i) & _right(b, i) & b[i - up] & b[i + up] & a[i] & c[i])
                    while found:
                        out[min(count, room)] = (z - 1 << 32) + place + lowest_bit(found)
                        found &= found - 1
                        count += 1
        z += 1
    return count
