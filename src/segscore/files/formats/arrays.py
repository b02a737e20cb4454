"""Formats that hold bare numbers: NumPy's .npy, and SemanticKITTI's .label."""

from __future__ import annotations

import math
import os
import threading
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer, StoredImage, check_dtype, check_size

# NumPy parses a header with `ast`, which is not safe under threads in some versions of Python.
_NPY_HEADER = threading.Lock()
# SemanticKITTI's scene completion stores this many voxels of 16 bits under the same extension.
_VOXELS = 256 * 256 * 32


def read_array(file: BinaryIO, buffer: Buffer) -> StoredImage:
    """A .npy file. It is not mapped, since a mapped file that is rewritten kills the process."""
    with _NPY_HEADER:
        first = npy.read_magic(file) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    check_size(shape)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which are never unpickled")
    check_dtype(dtype)
    size, left = math.prod(shape) * dtype.itemsize, os.fstat(file.fileno()).st_size - file.tell()
    if left < size:
        raise ValueError("the array is truncated")
    memory = read_exactly(file, buffer, size)
    if left > size and file.read(6) == npy.MAGIC_PREFIX:
        raise ValueError(
            "it holds several arrays, one after another; save them as one, or each in its own file"
        )
    return StoredImage(np.ndarray(shape, dtype, memory, order="F" if fortran else "C"), axes="any")


def read_points(file: BinaryIO, buffer: Buffer) -> StoredImage:
    """A .label file: 32 bits a point, of which the low 16 are the class and the rest the instance."""
    size = os.fstat(file.fileno()).st_size
    if size % 4:
        raise ValueError(
            "it is truncated, or holds labels of 16 bits: a .label file has four bytes per point"
        )
    check_size((size // 4,))
    words = read_exactly(file, buffer, size).view("<u2")
    if _holds_16_bits(words):
        raise ValueError(
            "it holds labels of 16 bits, as the voxels of scene completion do, but a .label file is read as "
            "points of 32 bits; save the valid voxels as .npy"
        )
    return StoredImage(words[::2], axes="any")


def read_exactly(stream: Any, buffer: Buffer, size: int, strip: int = 1 << 30) -> NDArray[np.uint8]:
    """The next `size` bytes, which live in `buffer`."""
    memory, filled = buffer.take(size)[:size], 0
    while filled < size:
        if not (more := stream.readinto(memory[filled : filled + strip])):
            raise ValueError("it is truncated, or was changed while it was being read")
        filled += more
    return memory


def _holds_16_bits(words: NDArray[Any]) -> bool:
    """Whether what would be the instances are more labels."""
    if len(words) == _VOXELS:
        odd, even = (set(np.flatnonzero(np.bincount(words[k::2])).tolist()) for k in (1, 0))
        if odd != {0} and odd <= even | {0}:
            return True
    # Neighbouring voxels mostly have the same label, whereas an instance equals its class only by chance.
    classes, instances = words.reshape(-1, 2)[:: len(words) // 8192 + 1].T
    used = np.count_nonzero(classes | instances)
    return bool(used >= 64 and 2 * np.count_nonzero((classes == instances) & (classes > 0)) > used)
