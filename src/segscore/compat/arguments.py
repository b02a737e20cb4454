"""What the originals accept beyond `update`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def unflattened(array: Any, shape: tuple[int, ...]) -> Any:
    """The originals flatten their inputs, so one may come with fewer axes than the pixels' `shape`."""
    given = np.shape(array)
    if len(given) >= len(shape) or math.prod(given) != math.prod(shape):
        return array
    return (array if hasattr(array, "reshape") else np.asarray(array)).reshape(shape)


def same_axes(truth: Any, pred: Any) -> tuple[Any, Any]:
    """Two arrays of labels, the flatter one in the other's shape."""
    if getattr(truth, "ndim", -1) == getattr(pred, "ndim", -2):
        return truth, pred
    return unflattened(truth, tuple(np.shape(pred))), unflattened(pred, tuple(np.shape(truth)))
