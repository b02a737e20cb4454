"""The sources that turn any strided memory into consecutive numbers, and convert their dtype."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import callback, helper
from segscore.simd.memory import at, read, swap_bytes, unpack
from segscore.simd.vectors import convert, load, reinterpret, store, where

PADDING = 64  # So many values may be read from any source's result, however short it is.


class Walk(NamedTuple):
    """The spec of `elements`: the axes of one input."""

    function: int  # The address of the source.
    rank: int  # The number of axes, which is at least 2.
    axes: int  # The address of int64 (rank, 2): each axis's length and stride in bytes, innermost first.
    out: int  # The offset in scratch memory of the result.


class Widen(NamedTuple):
    """The spec of `widened`."""

    function: int  # The address of the source.
    inner: int  # The spec of the source of the elements as they are stored.
    out: int  # The offset in scratch memory of the result.


def storage(dtype: str) -> Any:
    """The NumPy type that kernels load a dtype as. Numba has no half precision."""
    return np.dtype({"bool": "uint8", "float16": "int16", "bfloat16": "int16"}.get(dtype, dtype)).type


@helper
def step_back(index: int, count: int, lanes: int) -> int:
    """Where to load so that the last vector ends with the data."""
    return max(min(index, count - lanes), 0)


@helper
def locate(walk: Walk, index: int) -> tuple[int, int]:
    """The byte offset of a pixel, and the number of pixels from it to the end of its row."""
    axes = at(walk.axes, np.int64)
    rest, column = divmod(index, axes[0])
    offset = column * axes[1]
    for axis in range(1, walk.rank):
        rest, position = divmod(rest, axes[2 * axis])
        offset += position * axes[2 * axis + 1]
    return offset, axes[0] - column


@cache
def elements(size: int, swapped: bool) -> Any:
    """The source of consecutive, native-order elements of `size` bytes.

        for i in range(count):
            out[i] = array[unravel_index(start + i, array.shape)]

    Where they lie like that already, it copies nothing.
    """
    word = storage(f"int{8 * size}")

    def gather(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        walk = unpack(spec, Walk)
        axes = at(walk.axes, np.int64)
        length, stride, height, pitch = axes[0], axes[1], axes[2], axes[3]
        dense = stride == size and not swapped
        if dense and height == 1 and count >= PADDING:
            return base + start * size
        done = 0
        while done < count:
            offset, left = locate(walk, start + done)
            if dense and not done and PADDING <= count <= left:
                return base + offset
            width, rows = min(left, count - done), 1
            if width == length:
                rows = min((count - done) // length, height - (start + done) // length % height)
            # Where rows lie closer than columns, as in a transposed view, a narrow band stays in the cache.
            band = 16 if rows > 1 and abs(pitch) < abs(stride) else width
            for column in range(0, width, band):
                for row in range(rows):
                    first = base + offset + row * pitch + column * stride
                    out = at(scratch + walk.out + (done + row * width + column) * size, word)
                    if dense:
                        for k in range(min(band, width - column)):
                            out[k] = at(first, word)[k]
                    else:
                        for k in range(min(band, width - column)):
                            value = at(first + k * stride, word)[0]
                            out[k] = swap_bytes(value) >> (64 - 8 * size) if swapped else value
            done += rows * width
        return int(scratch + walk.out)

    return callback(gather, size, swapped)


@helper
def _from_float16(halves: Any) -> Any:
    """The float32 values of a vector that holds the bits of float16."""
    wide = convert(halves, np.int32)
    magnitude = wide & 0x7FFF
    normal = where(magnitude >= 0x7C00, magnitude << 13 | 0x7F800000, (magnitude << 13) + (112 << 23))
    subnormal = reinterpret(convert(magnitude, np.float32) * 2.0**-24, np.int32)
    return reinterpret(where(magnitude < 0x400, subnormal, normal) | wide & -(2**31), np.float32)


@cache
def widened(dtype: str, target: str) -> Any:
    """The source that converts another one's elements: `out[:count] = inner[:count].astype(target)`."""
    old, new = storage(dtype), storage(target)
    lanes = 128 // ITEMSIZE[target]
    is_bool, is_float16, is_bfloat16 = (dtype == name for name in ("bool", "float16", "bfloat16"))

    def widen(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Widen)
        values, out = at(read(s.inner, base, start, count, scratch), old), at(scratch + s.out, new)
        for index in range(0, count, lanes):
            i = step_back(index, count, lanes)
            vector = load(values, i, lanes)
            if is_bool:
                store(out, i, vector != 0)
            elif is_float16:
                store(out, i, _from_float16(vector))
            elif is_bfloat16:
                store(out, i, reinterpret(convert(vector, np.int32) << 16, np.float32))
            else:
                store(out, i, vector)
        return int(scratch + s.out)

    return callback(widen, dtype, target)
