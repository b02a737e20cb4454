"""What the originals accept beyond `update`, and errors in their words."""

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


class Reworded:
    """Inside it, an error keeps its cause, and this remedy replaces one about `update`'s arguments."""

    def __init__(self, remedy: str) -> None:
        self._remedy = remedy

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            cause, _, remedy = str(error).partition("; ")
            if "=" in remedy:
                error.args = (f"{cause}; {self._remedy}",)
