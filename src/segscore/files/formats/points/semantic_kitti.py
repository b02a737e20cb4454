"""SemanticKITTI's .label files: for each point, 16 bits of class and then 16 bits of instance."""

from __future__ import annotations

import os
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer, StoredImage, check_size

# SemanticKITTI's scene completion stores this many voxels of 16 bits under the same extension.
_VOXELS = 256 * 256 * 32


def read(file: BinaryIO, buffer: Buffer) -> StoredImage:
    """The class of each point, as (points,), in `buffer`."""
    size = os.fstat(file.fileno()).st_size
    if size % 4:
        raise ValueError(
            "it is truncated, or holds labels of 16 bits: a .label file has four bytes per point"
        )
    check_size((size // 4,))
    words = buffer.fill(file, size).view("<u2")
    if _holds_16_bits(words):
        raise ValueError(
            "it holds labels of 16 bits, as the voxels of scene completion do, but a .label file is read as "
            "points of 32 bits; save the valid voxels as .npy"
        )
    return StoredImage(words[::2], axes="any", objects=words.view("<u4"))


def _holds_16_bits(words: NDArray[Any]) -> bool:
    """Whether the odd ones of a file's 16-bit words, which should be instances, are more labels."""
    if len(words) == _VOXELS:
        odd, even = (set(np.flatnonzero(np.bincount(words[k::2])).tolist()) for k in (1, 0))
        if odd != {0} and odd <= even | {0}:
            return True
    # Neighbouring voxels mostly have the same label, whereas an instance equals its class only by chance.
    classes, instances = words.reshape(-1, 2)[:: len(words) // 8192 + 1].T
    used = np.count_nonzero(classes | instances)
    return bool(used >= 64 and 2 * np.count_nonzero((classes == instances) & (classes > 0)) > used)
