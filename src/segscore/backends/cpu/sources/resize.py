"""Resizing on the fly, with torch's coordinate rules. Nothing of full size is made.

Here is the source that takes the nearest pixel; interpolate.py has the one that blends scores. To both, an
image is a volume of one plane.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.sources.elements import storage
from segscore.backends.inputs.plan import ResizedAxis
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import callback
from segscore.simd.memory import at, read, unpack


class Resized(NamedTuple):
    """The spec of `nearest`, and the first part of that of `interpolate.linear`.

    A *tap* is a stored index that a resized one is made from. `nearest` has one, and `linear` two.
    """

    function: int  # The address of the source.
    inner: int  # The spec of the source, at the stored size, of keys or of one class's scores.
    out: int  # The offset in scratch memory of the result.
    strip: int  # The columns to work on at a time, so that their stored columns fit in a tile of `inner`.
    depth: int  # The depth of the result, which is the truth's.
    height: int  # Its height.
    width: int  # Its width.
    source_depth: int  # The depth of the prediction as it is stored.
    source_height: int  # Its height.
    source_width: int  # Its width.
    zs: int  # The address of int32 (taps, depth): the stored planes of each plane.
    ys: int  # The address of int32 (taps, height): the stored rows of each row.
    xs: int  # The address of int32 (taps, width): the stored columns of each column.
    blend: int = 0  # For `linear`, the address of the rest of its spec.


def nearest_indices(mode: str, axis: ResizedAxis, count: int) -> NDArray[np.int32]:
    """The stored index of each of `count` resized indices, (count,)."""
    centres = np.arange(count, dtype=np.float32) + np.float32(0.5 * (mode == "nearest-exact"))
    return np.minimum(centres * np.float32(axis.scale), axis.length - 1).astype(np.int32)


@cache
def nearest(key_dtype: str) -> Any:
    """The source that repeats or skips another one's keys.

        for volume, z, y, x in the tile:
            out[volume, z, y, x] = inner[volume, zs[z], ys[y], xs[x]]

    A row that comes from the same stored row as the one above it, or the one in front, is copied from that.
    """
    key, size = storage(key_dtype), ITEMSIZE[key_dtype]

    def resize_nearest(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Resized)
        zs, ys, xs = at(s.zs, np.int32), at(s.ys, np.int32), at(s.xs, np.int32)
        row, x = divmod(start, s.width)
        plane, y = divmod(row, s.height)
        volume, z = divmod(plane, s.depth)
        done = 0
        while done < count:
            out, length = at(scratch + s.out + done * size, key), min(s.width - x, count - done)
            back = 0  # The pixels from an equal row to this one.
            if y and ys[y] == ys[y - 1]:
                back = s.width
            elif z and zs[z] == zs[z - 1]:
                back = s.height * s.width
            if 0 < back <= done:
                equal = at(scratch + s.out + (done - back) * size, key)
                for k in range(length):
                    out[k] = equal[k]
            else:
                length = min(length, s.strip)
                left, right = np.int64(xs[x]), np.int64(xs[x + length - 1])
                first = ((volume * s.source_depth + zs[z]) * s.source_height + ys[y]) * s.source_width + left
                keys = at(read(s.inner, base, first, right - left + 1, scratch), key)
                for k in range(length):
                    out[k] = keys[xs[x + k] - left]
            done, x = done + length, x + length
            if x == s.width:
                x, y = 0, y + 1
            if y == s.height:
                y, z = 0, z + 1
            if z == s.depth:
                z, volume = 0, volume + 1
        return int(scratch + s.out)

    return callback(resize_nearest, key_dtype)
