"""Reading a deflated stream with zlib-ng, which is several times as fast as zlib on labels."""

from __future__ import annotations

import io
from typing import Any, BinaryIO

from zlib_ng import zlib_ng

# Each call to the inflater copies what is left of its input, so that comes in small reads.
_READ = 1 << 15
# A stream with zlib's header or gzip's, and one with none.
_WITH_HEADER, _BARE = zlib_ng.MAX_WBITS + 32, -zlib_ng.MAX_WBITS


class Inflated(io.RawIOBase):
    """What a zlib or gzip stream holds, from the file's position on. It raises if the stream is damaged.

    With a `checksum`, the stream is a member of a ZIP archive, which keeps that CRC-32 apart.
    """

    def __init__(self, file: BinaryIO, checksum: int | None = None) -> None:
        self._inflater = zlib_ng.decompressobj(_WITH_HEADER if checksum is None else _BARE)
        self._file, self._checksum, self._crc, self._position = file, checksum, 0, 0

    def tell(self) -> int:
        return self._position

    def readinto(self, target: Any) -> int:
        while len(target) and (not self._inflater.eof or self._next_member()):
            deflated = self._inflater.unconsumed_tail or self._file.read(_READ)
            if data := self._inflater.decompress(deflated, len(target)):
                memoryview(target)[: len(data)] = data
                self._position += len(data)
                if self._checksum is not None:
                    self._crc = zlib_ng.crc32(data, self._crc)
                return len(data)
            if not (deflated or self._inflater.eof):
                raise ValueError("it is truncated")
        if self._inflater.eof and self._checksum not in (None, self._crc):
            raise ValueError("it is damaged: it fails its checksum")
        return 0

    def _next_member(self) -> bool:
        """Start on the gzip stream that follows this one, if any does. bgzip writes many."""
        if self._checksum is not None:
            return False
        unused = len(self._inflater.unused_data)
        end = self._file.seek(-unused, io.SEEK_CUR)
        has_more = self._file.read(2) == b"\x1f\x8b"
        self._file.seek(end if has_more else end + unused)
        if has_more:
            self._inflater = zlib_ng.decompressobj(_WITH_HEADER)
        return has_more
