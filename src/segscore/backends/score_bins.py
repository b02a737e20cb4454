"""The bins of a score, which need no range; and how a confidence is added up.

A bin is an interval (low, high] of the number line, so `score > high` selects exactly the bins above it. The
*edges* are the same for both signs, and lie as follows:

| magnitudes        | edges                                                                   |
|-------------------|-------------------------------------------------------------------------|
| below 2^-24       | 128 per power of two, which is each bfloat16                            |
| 2^-24 to 0.5      | 2,048 per power of two                                                  |
| 0.5 to 1          | 1 minus each edge below 0.5, since probabilities crowd near 1 too       |
| 1 to 2,048        | 2,048 per power of two                                                  |
| 2,048 to 65,536   | each whole number                                                       |
| above             | 128 per power of two                                                    |

So every value of 8 or 16 bits is an edge, and has a bin to itself. Kernels find a bin from the bits of a
float32. The bits that are left over are folded into a *rest* of 12 bits, which is 0 on an edge. A bin sums
the rests of its pixels and their squares. Those show whether it holds several values, and add in any order.

A confidence is summed in fixed point, as two *digits* of 24 bits, for the same reason.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The float32 bits of 2^-24, 0.5, 1, 2,048, 65,536 and infinity.
TINY, HALF, ONE, WHOLE, HUGE, INFINITE = (exponent << 23 for exponent in (103, 126, 127, 138, 143, 255))
# Without the mirror, an edge's number is `bits >> 16` below TINY, and otherwise one of these plus, in turn,
# `bits >> 12`, the whole number, and `bits >> 16`.
FINE_START = (TINY >> 16) - (TINY >> 12)
WHOLE_START = FINE_START + (WHOLE >> 12) - 2048
HUGE_START = WHOLE_START + 65536 - (HUGE >> 16)
# With it: the number of the edge 1, what the edges above that move by, and the bin of 0.
MIRROR = 2 * (FINE_START + (HALF >> 12))
ABOVE_MIRROR = MIRROR - (FINE_START + (ONE >> 12))
ZERO_BIN = HUGE_START + (INFINITE >> 16) + ABOVE_MIRROR
SCORE_BINS = 2 * ZERO_BIN + 1

DIGIT = 2**24
# A probability may exceed 1 by rounding, as after resizing.
MOST_PROBABILITY = 1.001


def real_dtype(dtype: str) -> str:
    """The floats that kernels take scores of a dtype in."""
    return "float64" if dtype == "float64" or dtype.endswith(("int32", "int64")) else "float32"


@cache
def _edges() -> NDArray[np.float64]:
    """The edges from 0 to infinity."""

    def between(start: int, stop: int, shift: int) -> NDArray[Any]:
        return np.arange(start, stop, 1 << shift, dtype=np.int32).view(np.float32)

    low = np.concatenate([between(0, TINY, 16), between(TINY, HALF, 12)], dtype=np.float64)
    high = between(ONE, WHOLE, 12), np.arange(2048, 65536), between(HUGE, INFINITE + 1, 16)
    return np.concatenate([low, [0.5], 1 - low[:0:-1], *high], dtype=np.float64)


def upper_edges(bins: Any) -> NDArray[np.float64]:
    """The greatest score that each of some bins may hold."""
    steps = np.asarray(bins) - ZERO_BIN
    return np.asarray(np.sign(steps) * _edges()[abs(steps)])


def holds_one_value(rows: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For the (bins, 4) rows of filled bins: whether all rests are equal, so that they have no variance."""
    pixels = rows[:, 0] + rows[:, 1]
    rest = rows[:, 2] // pixels
    return np.asarray((rest * pixels == rows[:, 2]) & (rest * rows[:, 2] == rows[:, 3]))


def confidence_sums(rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """For the (bins, 4) rows of a calibration: the sum of each bin's confidences."""
    return np.asarray((rows[:, 2] + rows[:, 3] / DIGIT) / DIGIT)
