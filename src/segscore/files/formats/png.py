"""PNG files: checksums for all of them, and a fast path for the kinds that masks are saved as."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator

from zlib_ng import zlib_ng

from segscore.files.formats import pillow
from segscore.files.formats.image import BEST_DEFLATE_RATIO, Buffer, StoredImage, check_alpha, check_size
from segscore.files.formats.layers import EVERYTHING, Choice, one_layer
from segscore.files.formats.png_filters import SLACK, unfilter_kernel

# Bytes per pixel at 8 bits, by colour type: grey, RGB, palette, RGBA.
_STEPS = {0: 1, 2: 3, 3: 1, 6: 4}
# Inflating in strips keeps the residuals in the cache and out of fresh pages (bench/test_files.py).
_STRIP = 1 << 19
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyBytes_AsString", ctypes.pythonapi))


def read(data: bytes, buffer: Buffer, choice: Choice = EVERYTHING) -> StoredImage:
    """The chosen pixels, as (height, width) or (height, width, channels). They may live in `buffer`."""
    if data[8:16] != b"\0\0\0\rIHDR" or len(data) < 33:
        raise ValueError("the PNG has no header")
    width, height, depth, kind, *methods = struct.unpack_from(">IIBBBBB", data, 16)
    check_size((height, width))
    stream, palette = _image_data(data)
    if not 0 < width * height * depth * _STEPS.get(kind, 1) <= 8 * len(stream) * BEST_DEFLATE_RATIO:
        raise ValueError(f"the PNG does not hold the {height} x {width} pixels that its header claims")
    if (depth != 8 and (depth, kind) != (16, 0)) or kind not in _STEPS or any(methods):
        return pillow.read(data, buffer, choice)
    step = _STEPS[kind] * depth // 8
    size = width * step  # Of a row, in bytes.
    memory = buffer.take((height + 1) * size + 64 + SLACK)
    start = size + (-buffer.address - size) % 64  # After one spare row, at the next cache line.
    memory[:start] = 0  # The row above the first.
    target = buffer.address + start
    for strip in _strips(stream, height, size + 1):
        rows = len(strip) // (size + 1)
        if unfilter_kernel(step)(_address_of(strip), target, rows, size):
            raise ValueError("the PNG has a row with an unknown filter")
        target += rows * size
    pixels = memory[start : start + height * size]
    if step <= 2:
        values = pixels.view(f">u{step}").reshape(height, width)
        return one_layer(StoredImage(values, palette=palette if kind == 3 else b""), choice)
    if step == 4 and choice.layer is None:
        check_alpha(pixels.reshape(height, width, step))
    return one_layer(StoredImage(pixels.reshape(height, width, step), colors=True), choice)


def _image_data(data: bytes) -> tuple[bytes, bytes]:
    """The deflated pixels and the palette, once every chunk has passed its checksum."""
    view = memoryview(data)
    parts, palette = [], b""
    position = 8
    while position + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        if end + 4 > len(data):
            break
        if zlib_ng.crc32(view[position + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise ValueError(f"the PNG is damaged: the chunk at byte {position:,} fails its checksum")
        if name == b"IDAT":
            parts.append(view[position + 8 : end])
        elif name == b"PLTE":
            palette = data[position + 8 : end]
        elif name == b"IEND":
            return b"".join(parts), palette
        elif name == b"acTL" and int.from_bytes(view[position + 8 : position + 12]) > 1:
            raise ValueError("it is an animation, not one mask")
        position = end + 4
    raise ValueError("the PNG is truncated")


def _strips(stream: bytes, height: int, line: int) -> Iterator[bytes]:
    """The inflated rows, of `line` bytes each, some at a time. There must be exactly `height` of them.

    zlib-ng's private class makes a strip in one step and keeps the unread input, which takes 8% off the
    Pillow and RGB folders of bench/test_files.py. The public one serves if that is gone.
    """
    inflater = getattr(zlib_ng, "_ZlibDecompressor", zlib_ng.decompressobj)()
    rows = max(1, _STRIP // line)
    for top in range(0, height, rows):
        size = min(rows, height - top) * line
        strip = b"" if inflater.eof else inflater.decompress(stream, size)
        stream = getattr(inflater, "unconsumed_tail", b"")
        if len(strip) < size:
            raise ValueError("the PNG is damaged: it has too few pixels")
        yield strip
    # Reaching the end of the stream checks its own checksum.
    if not inflater.eof and (inflater.decompress(stream, 1) or not inflater.eof):
        raise ValueError("the PNG is damaged: its pixels do not end where its header says")
