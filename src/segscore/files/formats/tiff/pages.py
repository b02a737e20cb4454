"""Which pages a TIFF has, and whether all of it is there.

GDAL decodes the pixels, but passes over a directory or a tag that is cut off.
"""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Container, Iterator
from enum import IntEnum
from typing import Any, BinaryIO, Literal, NamedTuple

from segscore.files.formats.image import BEST_DEFLATE_RATIO, check_claim
from segscore.files.formats.known_formats import FORMATS

# The values of the tag PHOTOMETRIC that are told apart.
ZERO_IS_WHITE, ZERO_IS_BLACK, PALETTE = 0, 1, 3
# The types of tag whose values have 1, 2, 4 and 8 bytes, and the other way round.
_TYPES = {1: (1, 2, 6, 7), 2: (3, 8), 4: (4, 9, 11, 13), 8: (5, 10, 12, 16, 17, 18)}
_SIZES = {kind: size for size, kinds in _TYPES.items() for kind in kinds}
# The bits of the tag KIND that mark a directory as no page.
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
    """The codes of the tags that are looked at."""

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
    STRIP_BYTES = 279
    PLANAR = 284
    SOFTWARE = 305
    DATE = 306
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_BYTES = 325
    DEPTH = 32997
    PIXEL_SCALE = 33550
    METAMORPH = 33628
    TIE_POINTS = 33922


class Page(NamedTuple):
    """One 2-D image of a file: a raster, or a slice of a stack."""

    directory: int  # The offset of its directory, which holds its tags.
    mask: int | None = None  # The offset of its mask's directory.
    photometric: int = ZERO_IS_BLACK  # TIFF's code for how its values are shown.
    bits: int = 8  # Of one value.
    band: int | None = None  # Where bands are the slices of a volume, which of them this is, from 1.
    raw: tuple[int, str] | None = None  # Where slices have no directories, its pixels' offset and dtype.


class Layout(NamedTuple):
    """The pages of a file, and how they are stacked."""

    pages: list[Page]  # In the order of an array of the shape `depth`.
    depth: tuple[int, ...]  # The shape of the stack, without the rows and columns.
    from_array: bool  # Whether tifffile wrote its bands as planes, so that they may be slices.
    is_described: bool  # Whether it has a description that may tell of a stack.
    axes: str = ""  # A letter for each axis of `depth`, if the file names them.
    first: Directory | None = None  # The first directory, which can be read while the file is open.


class Directory:
    """The tags of one image. Making it checks that all their values lie within the file's `size`.

    `order` is the byte order as `struct` spells it, and `word` the bytes of an offset: 4, or 8 in a BigTIFF.
    """

    def __init__(self, file: BinaryIO, offset: int, order: str, word: int, size: int) -> None:
        self.offset, self.file_size, self._file, self._word = offset, size, file, word
        self._order: Literal["little", "big"] = "little" if order == "<" else "big"
        head = 8 if word == 8 else 2
        entries = int.from_bytes(_read(file, offset, head, size), self._order)
        entry = struct.Struct(f"{order}HH{'Q8s' if word == 8 else 'I4s'}")
        data = _read(file, offset + head, entries * entry.size + word, size)
        self.next = int.from_bytes(data[-word:], self._order)
        self.end = offset + head + len(data)
        self._tags: dict[int, tuple[int, int, bytes]] = {}  # Bytes per value, count, and values or offset.
        for code, kind, count, value in entry.iter_unpack(data[:-word]):
            step = _SIZES.get(kind, 0)
            if step * count > word:
                self.end = max(self.end, int.from_bytes(value, self._order) + step * count)
            self._tags[code] = step, count, value
        if self.end > size:
            raise ValueError(_CUT)

    def count(self, tag: Tag) -> int:
        """How many values a tag has."""
        return self._tags[tag][1] if tag in self._tags else 0

    def number(self, tag: Tag, default: int = 0) -> int:
        """A tag's first value."""
        step, count, value = self._tags.get(tag, (0, 0, b""))
        if not count:
            return default
        return int.from_bytes(
            value[:step] if step * count <= self._word else self.start(tag, step), self._order
        )

    def numbers(self, tag: Tag, real: bool = False) -> tuple[Any, ...]:
        """All of a tag's values, as unsigned integers, or as floats if they are `real` and of eight bytes."""
        step, count, _ = self._tags.get(tag, (0, 0, b""))
        code = {1: "B", 2: "H", 4: "I", 8: "d" if real else "Q"}.get(step)
        order = "<" if self._order == "little" else ">"
        return struct.unpack(f"{order}{count}{code}", self.start(tag, step * count)) if code else ()

    def values_but(self, left_out: Container[int]) -> tuple[Any, ...]:
        """The byte order, and the code and the bytes of each tag but these."""
        kept = [(code, step * count) for code, (step, count, _) in self._tags.items() if code not in left_out]
        return self._order, *((code, self.start(code, length)) for code, length in kept)

    def has_no_blocks(self) -> bool:
        """Whether the offset of every strip or tile is 0, which stands for an empty one."""
        tag = Tag.TILE_OFFSETS if self.count(Tag.TILE_OFFSETS) else Tag.STRIP_OFFSETS
        step, count, _ = self._tags.get(tag, (0, 0, b""))
        return not self.number(tag) and not any(self.start(tag, step * count))

    def start(self, tag: int, length: int) -> bytes:
        """The first bytes of a tag's values."""
        step, count, value = self._tags.get(tag, (0, 0, b""))
        if step * count <= self._word:
            return value[:length]
        self._file.seek(int.from_bytes(value, self._order))
        return self._file.read(length)


def read_layout(file: BinaryIO) -> Layout:
    """The layout that the directories alone give. Overviews and masks are not pages."""
    size = os.fstat(file.fileno()).st_size
    directories = list(_directories(file, size))
    first = directories[0]
    pages = []
    by_tifffile = first.start(Tag.SOFTWARE, 8) == b"tifffile"
    for each in directories:
        kind = 0 if each is first else each.number(Tag.KIND)
        if not kind & (_OVERVIEW | _MASK):
            _check_claim(each, size)
            photometric, bits = each.number(Tag.PHOTOMETRIC, ZERO_IS_BLACK), each.number(Tag.BITS, 1)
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
    from_array = by_tifffile and first.number(Tag.PLANAR) == 2
    return Layout(pages, (len(pages),), from_array, is_described, first=first)


def check_whole(path: str) -> None:
    """Raise unless a file is a TIFF whose directories are all there."""
    with open(path, "rb") as file:  # noqa: PTH123
        if not file.read(4).startswith(FORMATS["TIFF"].signatures):
            raise ValueError("it is not a TIFF")
        list(_directories(file, os.fstat(file.fileno()).st_size))


def _read(file: BinaryIO, offset: int, length: int, size: int) -> bytes:
    if offset + length > size:
        raise ValueError(_CUT)
    file.seek(offset)
    return file.read(length)


def _directories(file: BinaryIO, size: int) -> Iterator[Directory]:
    """Each directory of a file of `size` bytes, along the chain of their offsets."""
    header = _read(file, 0, 8, size)
    order = "<" if header.startswith(b"II") else ">"
    word = 8 if b"+" in header[2:4] else 4
    (offset,) = struct.unpack(f"{order}{'Q' if word == 8 else 'I'}", _read(file, word, word, size))
    seen: set[int] = set()
    while offset or not seen:
        if not offset or offset in seen:
            raise ValueError("the TIFF is damaged: it has no directory, or its directories run in a circle")
        seen.add(offset)
        yield (directory := Directory(file, offset, order, word, size))
        offset = directory.next


def _check_claim(page: Directory, size: int) -> None:
    """Refuse a page that lacks an offset for each block, or room for one block and for a share of all."""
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
