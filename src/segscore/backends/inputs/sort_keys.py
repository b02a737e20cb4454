"""Sort keys: scores as signed integers that sort the way the numbers do. Here, "key" means only these.

A float is a sign and a magnitude. Its key is the key of 0 plus or minus the magnitude, which is exact and
makes the two zeros equal. Minus infinity gets the least key, so a NaN of either sign lands above plus
infinity, wins every comparison, and can be noticed at the end. This serves half precision, and subnormals
on a GPU, with no float unit. An integer's key is the key of 0 plus its value.
"""

from __future__ import annotations

import math

import numpy as np

from segscore.backends.inputs.views import ITEMSIZE

# The magnitude bits of infinity. Anything larger is NaN.
INFINITY = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F800000, "float64": 0x7FF << 52}


def sort_key_size(dtype: str) -> int:
    """The bytes in a key for scores of this dtype."""
    return max(2, ITEMSIZE[dtype])


def key_range(dtype: str) -> tuple[int, int]:
    """The least and the greatest key of the width that this dtype uses."""
    half = 2 ** (8 * sort_key_size(dtype) - 1)
    return -half, half - 1


def key_bias(dtype: str) -> int:
    """The key of 0."""
    if dtype in INFINITY:
        return key_range(dtype)[0] + INFINITY[dtype]
    return key_range(dtype)[0] if dtype.startswith("uint") and ITEMSIZE[dtype] > 1 else 0


def floor_key(threshold: float, dtype: str, inclusive: bool = False) -> int:
    """The greatest key that does not pass the threshold. It may lie outside `key_range`.

    The threshold is rounded to a float dtype first, as in NumPy's and torch's `scores > threshold`.
    """
    if dtype not in INFINITY:
        bounded = min(max(threshold, -(2**65)), 2**65)
        return key_bias(dtype) + (math.ceil(bounded) - 1 if inclusive else math.floor(bounded))
    with np.errstate(over="ignore"):
        rounded = np.array(abs(threshold), np.float32 if dtype == "bfloat16" else dtype)
    magnitude = int(rounded.view(f"u{rounded.itemsize}"))
    if dtype == "bfloat16":
        magnitude = (magnitude + 0x7FFF + (magnitude >> 16 & 1)) >> 16  # Rounds to the nearest even.
    return key_bias(dtype) + (-magnitude if threshold < 0 else magnitude) - inclusive
