"""The kernel that undoes PNG's row filters, and skips along the flat regions that masks consist of.

No address depends on a byte of the file, only on the sizes that the caller passes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, count_bits, lowest_bit
from segscore.simd.vectors import bits, convert, lane_numbers, load, reinterpret, splat, store

# The kernel may write this far past the end of the last row.
SLACK = 64
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
# With more residuals than this in 64 bytes, skipping loses (the noise rows of bench/test_files.py).
_DENSE = 20


@helper
def _plain(kind: Any, row: Any, above: Any, residuals: Any, start: int, stop: int, step: int) -> None:
    """Undo any filter from `start` to `stop`. One channel at a time keeps `left` in a register."""
    for first in range(start, min(start + step, stop)):
        left = np.int64(row[first - step]) if first >= step else 0
        corner = np.int64(above[first - step]) if first >= step else 0
        x = first
        while x < stop:
            up, guess = np.int64(above[x]), left
            if kind == _UP:
                guess = up
            elif kind == _AVERAGE:
                guess = (left + up) >> 1
            elif kind == _PAETH:
                # Paeth's choice, rearranged so that few steps wait for `left`.
                limit = 3 * corner - up - left
                low, high = min(left, up), max(left, up)
                guess = high if limit <= low else low if high <= limit else corner
            elif kind == _NONE:
                guess = 0
            left = (guess + np.int64(residuals[x])) & 255
            corner = up
            row[x] = left
            x += step


@helper
def _repeated(row: Any, x: int, step: int, shifts: Any) -> Any:
    """64 bytes that repeat the `step` bytes before `x`."""
    pixel = np.int64(0)
    for k in range(8):
        pixel |= np.int64(row[x - step + k % step]) << 8 * k
    return reinterpret(convert(splat(pixel, np.int64, 16) >> shifts, np.uint32), np.uint8)


@helper
def _bytewise(changes: int, step: int) -> int:
    """How many bytes to undo one by one, where a flat run has ended."""
    return 192 if count_bits(changes) > _DENSE else step


@helper
def _sub(row: Any, residuals: Any, size: int, safe: int, step: int, shifts: Any) -> int:
    """Undo Sub up to about `safe`, and return how far. Zero residuals repeat the pixel to the left."""
    x, bytewise = 0, step
    while x < safe:
        _plain(_SUB, row, row, residuals, x, min(x + bytewise, size), step)
        x += bytewise
        if x >= safe:
            break
        fill = _repeated(row, x, step, shifts)
        changes = 0
        while x < safe and not changes:
            store(row, x, fill)
            changes = bits(load(residuals, x, 64) != 0)
            x += lowest_bit(changes) if changes else 64 - 64 % step
        bytewise = _bytewise(changes, step)
    return x


@helper
def _paeth(row: Any, above: Any, residuals: Any, size: int, safe: int, step: int) -> int:
    """Undo Paeth up to about `safe`, and return how far.

    Where the left pixel equals the upper left, zero residuals copy the row above.
    """
    x, bytewise = 0, step
    while x < safe:
        _plain(_PAETH, row, above, residuals, x, min(x + bytewise, size), step)
        x += bytewise
        if x >= safe:
            break
        differs = 0
        for k in range(step):
            differs |= row[x - 1 - k] ^ above[x - 1 - k]
        if differs:
            bytewise = min(2 * bytewise, 192)
            continue
        changes = 0
        while x < safe and not changes:
            store(row, x, load(above, x, 64))
            changes = bits(load(residuals, x, 64) != 0)
            x += lowest_bit(changes) if changes else 64
        bytewise = _bytewise(changes, step)
    return x


@cache
def unfilter_kernel(step: int) -> Callable[[int, int, int, int], int]:
    """The kernel for pixels of `step` bytes: from 1 to 4.

    It takes the addresses of `source`, (rows, 1 + size) bytes, and of `target`, (rows, size) bytes, just
    before which lies the row above the first. It returns 1 if a filter does not exist, and otherwise equals:

        for y in range(rows):
            kind, *residuals = source[y]
            for x in range(size):
                up = target[y - 1, x]
                left = target[y, x - step] if x >= step else 0
                corner = target[y - 1, x - step] if x >= step else 0
                paeth = min(left, up, corner, key=lambda byte: abs(left + up - corner - byte))
                guess = [0, left, up, (left + up) // 2, paeth][kind]
                target[y, x] = (guess + residuals[x]) % 256
    """

    def unfilter(source: int, target: int, rows: int, size: int) -> int:
        lanes = lane_numbers(np.int64, 16)
        # Four bytes of a run start at byte `lane % 3` of a three-byte pixel, and at byte 0 of the others.
        thirds = lanes * 11 >> 5  # lanes // 3
        shifts = (lanes - thirds * 3) * (8 if step == 3 else 0)
        for y in range(rows):
            residuals = at(source + y * (size + 1) + 1, np.uint8)
            row, above = at(target + y * size, np.uint8), at(target + (y - 1) * size, np.uint8)
            # A vector that starts below `safe` may run into the next row, but never out of the source.
            safe = min(size, (rows - y) * (size + 1) - 64)
            kind = np.int64(residuals[-1])
            x = 0
            if kind > _PAETH:
                return 1
            if kind == _PAETH:
                x = _paeth(row, above, residuals, size, safe, step)
            elif kind == _SUB:
                x = _sub(row, residuals, size, safe, step, shifts)
            elif kind != _AVERAGE:
                keep = 255 if kind == _UP else 0
                while x < safe:
                    store(row, x, load(residuals, x, 64) + (load(above, x, 64) & keep))
                    x += 64
            _plain(kind, row, above, residuals, x, size, step)
        return 0

    return entry(unfilter, step)
