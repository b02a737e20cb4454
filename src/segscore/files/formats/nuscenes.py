"""The .bin files of nuScenes-lidarseg: one byte for each point, and no header."""

from __future__ import annotations

import os
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer, StoredImage, check_size

# About this many groups of four bytes are looked at, and fewer than the second number prove nothing.
_SAMPLED, _FEWEST = 1024, 16


def read(file: BinaryIO, buffer: Buffer) -> StoredImage:
    """The class of each point, as (points,), in `buffer`."""
    if not (size := os.fstat(file.fileno()).st_size):
        raise ValueError("it is empty")
    check_size((size,))
    labels = buffer.fill(file, size)
    if other := _other_content(labels):
        raise ValueError(
            f"it seems to hold {other}, but a .bin file is read as a label of one byte per point; "
            "save other labels as .npy"
        )
    return StoredImage(labels, axes="any")


def _other_content(data: NDArray[np.uint8]) -> str | None:
    """Words for the wider numbers that the bytes look like, since all kinds of files have this extension."""
    if len(data) % 2:
        return None
    fours = data[: len(data) // 4 * 4].reshape(-1, 4)[:: (len(data) // 4 // _SAMPLED) | 1]
    if not fours[:, 1].any() and not data[1::2].any() and np.count_nonzero(data) >= _FEWEST:
        return "integers of 16 bits or more"
    if len(data) % 4 == 0 and len(numbers := fours[fours[:, 3] > 0]) >= _FEWEST:
        # The last byte of a float32 between 0.0001 and 100,000, whose neighbour is no repeat of it.
        exponents = numbers[:, 3] & 0x7F
        if np.mean((exponents >= 0x38) & (exponents <= 0x47) & (numbers[:, 2] != numbers[:, 3])) > 0.9:
            return "floats, such as the points of a scan"
    return None
