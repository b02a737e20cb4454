"""The voxels that follow a header, raw or deflated. zlib-ng inflates them straight into the buffer."""

from __future__ import annotations

import io
import math
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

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


class Inflated(io.RawIOBase):
    """What a zlib or gzip stream holds, from the file's position on. It raises if the stream is cut short."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._inflater = file, zlib_ng.decompressobj(zlib_ng.MAX_WBITS + 32)  # Either header.

    def readinto(self, target: Any) -> int:
        while not self._inflater.eof:
            # Small reads, since each call copies what is left of its input.
            deflated = self._inflater.unconsumed_tail or self._file.read(1 << 15)
            if data := self._inflater.decompress(deflated, len(target)):
                memoryview(target)[: len(data)] = data
                return len(data)
            if not deflated:
                raise ValueError("it is truncated")
        return 0
