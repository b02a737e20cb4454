"""Which pages a TIFF has, and whether all of it is there.

GDAL decodes the pixels, but passes over a directory or a tag that is cut off.
"""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO, Literal, NamedTuple

from segscore.files.formats.image import BEST_DEFLATE_RATIO, check_claim

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# The bytes of one value, by the type of a tag.
_SIZES = {
    1: 1,
    2: 1,
    3: 2,
    4: 4,
    5: 8,
    6: 1,
    7: 1,
    8: 2,
    9: 4,
    10: 8,
    11: 4,
    12: 8,
    13: 4,
    16: 8,
    17: 8,
    18: 8,
}
_OVERVIEW, _MASK = 1, 4
# The most that each compression can shrink a block by, and that a file of mostly empty tiles shrinks by.
_BEST_RATIOS = {1: 1, 8: BEST_DEFLATE_RATIO, 32946: BEST_DEFLATE_RATIO}
_OTHER_RATIO, _SPARSE_RATIO = 1 << 16, 1 << 20
# Up to this many bytes of pixels, finding out by decoding is quick enough.
_SMALL = 1 << 26
# Bytes that may follow the last tag of a file whose blocks are all empty.
_SLACK = 1024
_CUT = "the TIFF is truncated"


class Tag(IntEnum):
    KIND = 254
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    DESCRIPTION = 270
    STRIP_OFFSETS = 273
    BANDS = 277
    STRIP_ROWS = 278
    PLANAR = 284
    SOFTWARE = 305
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    DEPTH = 32997
    METAMORPH = 33628


class Page(NamedTuple):
    """One image of a file, by the offset of its directory and of its mask's, if it has one."""

    directory: int
    mask: int | None = None
    # Its colours: the TIFF's photometric interpretation, and the bits of a sample.
    photometric: int = 1
    bits: int = 8
    # Where bands are the slices of a volume, which of them this is, from 1.
    band: int | None = None
    # Where slices have no directories, the offset and the dtype of this one's bare pixels.
    raw: tuple[int, str] | None = None


class Layout(NamedTuple):
    """`depth` arranges the pages, and `axes` has a letter for each of its axes if the file names them.

    `from_array` says that the bands may be slices, and `is_described` that the file may describe a stack.
    """

    pages: list[Page]
    depth: tuple[int, ...]
    from_array: bool
    is_described: bool
    axes: str = ""


class _Directory:
    """The tags of one image. Making it checks that all their values lie within the file."""

    def __init__(self, file: BinaryIO, offset: int, order: str, word: int, size: int) -> None:
        self.offset, self._file, self._word = offset, file, word
        self._order: Literal["little", "big"] = "little" if order == "<" else "big"
        head = 8 if word == 8 else 2
        entries = int.from_bytes(_read(file, offset, head, size), self._order)
        entry = struct.Struct(f"{order}HH{'Q8s' if word == 8 else 'I4s'}")
        data = _read(file, offset + head, entries * entry.size + word, size)
        self.next = int.from_bytes(data[-word:], self._order)
        self._tags, self.end = {}, offset + head + len(data)
        for code, kind, count, value in entry.iter_unpack(data[:-word]):
            step = _SIZES.get(kind, 0)
            if step * count > word:
                self.end = max(self.end, int.from_bytes(value, self._order) + step * count)
            self._tags[code] = step, count, value
        if self.end > size:
            raise ValueError(_CUT)

    def count(self, tag: Tag) -> int:
        """How many values a tag has."""
        return int(self._tags[tag][1]) if tag in self._tags else 0

    def number(self, tag: Tag, default: int = 0) -> int:
        """A tag's first value."""
        return (
            int.from_bytes(self.start(tag, self._tags[tag][0]), self._order) if self.count(tag) else default
        )

    def has_no_blocks(self) -> bool:
        """Whether the offset of every strip or tile is 0, which stands for an empty one."""
        tag = Tag.TILE_OFFSETS if self.count(Tag.TILE_OFFSETS) else Tag.STRIP_OFFSETS
        step, count, _ = self._tags.get(tag, (0, 0, b""))
        return not self.number(tag) and not any(self.start(tag, step * count))

    def start(self, tag: Tag, length: int) -> bytes:
        """The first bytes of a tag's values."""
        step, count, value = self._tags.get(tag, (0, 0, b""))
        if step * count <= self._word:
            return bytes(value[:length])
        self._file.seek(int.from_bytes(value, self._order))
        return self._file.read(length)


def read_layout(file: BinaryIO) -> Layout:
    """The pages in their order. Overviews and masks are not pages."""
    size = os.fstat(file.fileno()).st_size
    directories = list(_directories(file, size))
    first, pages = directories[0], []
    by_tifffile = first.start(Tag.SOFTWARE, 8) == b"tifffile"
    for each in directories:
        kind = 0 if each is first else each.number(Tag.KIND)
        if not kind & (_OVERVIEW | _MASK):
            _check_claim(each, size)
            photometric, bits = each.number(Tag.PHOTOMETRIC, 1), each.number(Tag.BITS, 1)
            # tifffile says "0 is white" of every array of bools, and means nothing by it.
            pages.append(Page(each.offset, None, -1 if by_tifffile and bits == 1 else photometric, bits))
        elif not kind & _OVERVIEW:
            pages[-1] = pages[-1]._replace(mask=each.offset)
    if len(directories) == 1 and size > first.end + _SLACK and first.has_no_blocks():
        raise ValueError(
            "the TIFF holds pixels, but does not say where: its writer was stopped before it closed it"
        )
    if first.number(Tag.DEPTH, 1) > 1:
        raise ValueError("its tiles have three dimensions; save the volume with a page for each slice")
    start = first.start(Tag.DESCRIPTION, 7)
    is_described = start in (b"ImageJ=", b'{"shape', b"<?xml v") or bool(first.count(Tag.METAMORPH))
    return Layout(pages, (len(pages),), by_tifffile and first.number(Tag.PLANAR) == 2, is_described)


def check_whole(path: str) -> None:
    """Raise unless a file is a TIFF whose directories are all there."""
    with open(path, "rb") as file:  # noqa: PTH123
        if not file.read(4).startswith(SIGNATURES):
            raise ValueError("it is not a TIFF")
        list(_directories(file, os.fstat(file.fileno()).st_size))


def _read(file: BinaryIO, offset: int, length: int, size: int) -> bytes:
    if offset + length > size:
        raise ValueError(_CUT)
    file.seek(offset)
    return file.read(length)


def _directories(file: BinaryIO, size: int) -> Iterator[_Directory]:
    header = _read(file, 0, 8, size)
    order, word = "<" if header.startswith(b"II") else ">", 8 if b"+" in header[2:4] else 4
    (offset,) = struct.unpack(f"{order}{'Q' if word == 8 else 'I'}", _read(file, word, word, size))
    seen: set[int] = set()
    while offset or not seen:
        if not offset or offset in seen:
            raise ValueError("the TIFF is damaged: it has no directory, or its directories run in a circle")
        seen.add(offset)
        yield (directory := _Directory(file, offset, order, word, size))
        offset = directory.next


def _check_claim(page: _Directory, size: int) -> None:
    """A file needs an offset for each block, and room for one block and for a share of them all."""
    shape = height, width = page.number(Tag.HEIGHT), page.number(Tag.WIDTH)
    pixel_bytes = page.number(Tag.BANDS, 1) * page.number(Tag.BITS, 1) / 8
    if height * width * pixel_bytes <= _SMALL and not page.count(Tag.TILE_WIDTH):
        return
    tall = page.number(Tag.TILE_HEIGHT) or min(page.number(Tag.STRIP_ROWS) or height, height)
    wide = page.number(Tag.TILE_WIDTH) or width
    blocks = math.ceil(height / tall) * math.ceil(width / wide)
    if page.count(Tag.TILE_OFFSETS) + page.count(Tag.STRIP_OFFSETS) < blocks:
        check_claim(shape, math.inf, size)
    if (block := tall * wide * pixel_bytes) > _SMALL:
        check_claim(shape, block / _BEST_RATIOS.get(page.number(Tag.COMPRESSION, 1), _OTHER_RATIO), size)
    check_claim(shape, height * width * pixel_bytes / _SPARSE_RATIO, size)
