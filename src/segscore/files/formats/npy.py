"""NumPy's .npy files. They are not mapped, since a mapped file that is cut short kills the process."""

from __future__ import annotations

import io
import math
import os
import threading
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from segscore.files.formats.image import STRIP, Buffer, StoredImage, check_dtype, check_size

# NumPy parses a header with `ast`, which is not safe under threads in some versions of Python.
_NPY_HEADER = threading.Lock()


def read(file: BinaryIO, buffer: Buffer) -> StoredImage:
    """The array, of any shape, in `buffer`."""
    return read_array(file, os.fstat(file.fileno()).st_size, buffer)


def read_array(file: Any, length: int, buffer: Buffer) -> StoredImage:
    """The array in a binary stream of at most `length` bytes, which may be a member of an archive."""
    with _NPY_HEADER:
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
    check_size(shape)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which are never unpickled")
    check_dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    left = length - file.tell()
    if left < size:
        raise ValueError("the array is truncated")
    memory = buffer.fill(file, size, size if isinstance(file, io.FileIO) else STRIP)
    if left > size and file.read(6) == npy.MAGIC_PREFIX:
        raise ValueError(
            "it holds several arrays, one after another; save them as one, or each in its own file"
        )
    return StoredImage(np.ndarray(shape, dtype, memory, order="F" if fortran else "C"), axes="any")
