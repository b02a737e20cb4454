"""NumPy values with the `.numpy()` that scripts written for Paddle or TensorFlow call on results."""

from __future__ import annotations

from typing import Any

import numpy as np


class Tensor(np.ndarray[Any, Any]):
    def numpy(self) -> np.ndarray[Any, Any]:
        return np.asarray(self)


class Scalar(np.float64):
    def numpy(self) -> np.float64:
        return np.float64(self)
