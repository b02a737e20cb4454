"""The .bin files of nuScenes-lidarseg: one byte for each point, and no header."""

from __future__ import annotations

import os
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer, StoredImage, check_size

# About this many groups of four bytes are looked at, and fewer than the second number prove nothing.
_SAMPLED, _FEWEST = 256, 16
# The last bytes of a float32 between 0.0001 and 100,000, of either sign.
_EXPONENTS = bytes([*range(0x38, 0x48), *range(0xB8, 0xC8)])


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
    step = 4 * (len(data) // 4 // _SAMPLED | 1)
    # The last byte of some groups of four. As bytes, they are looked at in a fraction of NumPy's time.
    last = data[3::step].tobytes().replace(b"\0", b"")
    if not last and not data[1::2].any() and np.count_nonzero(data) >= _FEWEST:
        return "integers of 16 bits or more"
    are_exponents = len(last) >= _FEWEST and len(last.translate(None, _EXPONENTS)) < len(last) / 10
    # Neighbouring points mostly have the same label, whereas the bytes of a float differ.
    if (
        are_exponents
        and len(data) % 4 == 0
        and np.count_nonzero(data[2::step] != data[3::step]) > 0.9 * len(last)
    ):
        return "floats, such as the points of a scan"
    return None
