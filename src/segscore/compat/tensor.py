"""NumPy values with the `.numpy()` that scripts written for Paddle or TensorFlow call on results."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from segscore.support.arrays import Array


class Tensor(np.ndarray[Any, Any]):
    def numpy(self) -> np.ndarray[Any, Any]:
        return np.asarray(self)


class Scalar(np.float64):
    def numpy(self) -> np.float64:
        return np.float64(self)


def as_tensor(array: Any) -> Array:
    """The array with `.numpy()`, if it is NumPy's."""
    tensor: Any = array.view(Tensor) if isinstance(array, np.ndarray) else array
    return cast(Array, tensor)
