"""PGM and PBM, as binary or as text. Pillow would scale the greys of a PGM by the maximum in its header."""

from __future__ import annotations

import os
import re
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer, StoredImage, check_claim, check_size, grey_ramp

_LONGEST_HEADER = 1 << 16
_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
# The width and the height, and in a PGM the greatest grey. One blank ends the header.
_BITMAP, _GREYMAP = (re.compile(rb"P\d" + _NUMBER * count + rb"\s") for count in (2, 3))


def read(file: BinaryIO, buffer: Buffer) -> StoredImage:
    """The stored greys, as (height, width), perhaps in `buffer`. White is 1, as in any image of one bit."""
    data = file.read(_LONGEST_HEADER)
    is_bitmap, is_text = data[1:2] in b"14", data[1:2] in b"12"
    if not (header := (_BITMAP if is_bitmap else _GREYMAP).match(data)):
        raise ValueError("its PGM or PBM header is cut short or damaged")
    width, height, greatest = (*map(int, header.groups()), 1)[:3]
    if not (width and height and 0 < greatest < 2**16):
        raise ValueError(f"its header claims {height} x {width} pixels with greys up to {greatest}")
    check_size((height, width))
    dtype = np.dtype("u1" if greatest < 256 else ">u2")
    row = (width + 7) // 8 if is_bitmap and not is_text else width
    size = height * row * (1 if is_text else dtype.itemsize)
    check_claim((height, width), size, os.fstat(file.fileno()).st_size - file.seek(header.end()))
    values = _from_text(file.read(), is_bitmap) if is_text else buffer.fill(file, size).view(dtype)
    if values.size != height * row or file.read(_LONGEST_HEADER).strip():
        raise ValueError(f"it does not hold just the {height} x {width} pixels that its header claims")
    values = values.reshape(height, row)
    if is_bitmap and not is_text:
        values = np.unpackbits(values, axis=1, count=width)
    if is_bitmap:
        if values.max() > 1:
            raise ValueError("it is a PBM, but holds other pixels than 0 and 1")
        return StoredImage(values ^ np.uint8(1), palette=grey_ramp(1), implied=True)
    return StoredImage(values)


def _from_text(body: bytes, is_bitmap: bool) -> NDArray[Any]:
    """The numbers, in one row. Those of a PBM need no blanks between them."""
    words = re.sub(rb"#[^\r\n]*", b"", body).split()
    if is_bitmap:
        return np.frombuffer(b"".join(words), np.uint8) - np.uint8(ord("0"))
    return np.fromiter(map(int, words), np.uint16, len(words))
