"""The voxels that follow a header in a stream."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import STRIP, Buffer, Shape

# Labels that went through scaling or float32 come back slightly off a whole number.
TOLERANCE = 0.05


def read_voxels(stream: Any, shape: Shape, dtype: np.dtype[Any], buffer: Buffer) -> NDArray[Any]:
    """The rest of a binary stream as an array of `shape` in `buffer`, whose first axis runs fastest."""
    size = math.prod(shape) * dtype.itemsize
    memory = buffer.fill(stream, size, STRIP)
    surplus = 0
    while surplus < max(size, STRIP) and (more := stream.read(STRIP)):  # A checksum comes last.
        surplus += len(more)
    if surplus >= max(size, 64):
        raise ValueError(f"it holds at least twice the bytes of the {dtype} voxels that its header describes")
    return memory.view(dtype).reshape(shape, order="F")
