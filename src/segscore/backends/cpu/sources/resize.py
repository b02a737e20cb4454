"""Sources that resize on the fly, with torch's coordinate rules. Nothing of full size is made."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.sources.elements import storage
from segscore.backends.inputs.plan import Resize, ResizedAxis
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import callback
from segscore.simd.memory import at, read, unpack
from segscore.simd.vectors import bits, load, permute, splat, store, where

# Columns per step of the blend. Vectors run past the end of a strip, so its `pitch` is a multiple of this.
BLEND = 32


class Resized(NamedTuple):
    """The spec of `nearest` and of `bilinear`. Only the second uses the fields that have a default.

    There is one *tap* per row or column for `nearest`, and two for `bilinear`, whose rows of `xs` and
    `x_weights` are `BLEND` longer than the width.
    """

    function: int  # The address of the source.
    inner: int  # The spec of the source, at the stored size, of keys or of one class's scores.
    out: int  # The offset in scratch memory of the result.
    height: int  # The height of the result, which is the truth's.
    width: int  # Its width.
    source_height: int  # The height of the prediction as it is stored.
    source_width: int  # Its width.
    ys: int  # The address of int32 (taps, height): the stored rows of each row.
    xs: int  # The address of int32 (taps, width): the stored columns of each column.
    strip: int  # The columns to work on at a time, so that their stored columns fit in a tile of `inner`.
    y_weights: int = 0  # The address of the weights of `ys`.
    x_weights: int = 0  # The address of the weights of `xs`.
    pitch: int = 0  # The room for one strip, a multiple of `BLEND`.
    across: int = 0  # The offset in scratch memory of (2, scores, pitch): two rows, interpolated along x.
    line: int = 0  # The offset in scratch memory of the keys of one row of a strip.
    scores: int = 0  # The number of scores per pixel.
    stride: int = 0  # The bytes from one of them to the next.
    floor: int = 0  # The address of the float that a score must exceed.
    first: int = 0  # The label of score 0.
    stray: int = 0  # The label for NaN.


def nearest_indices(resize: Resize, axis: ResizedAxis, count: int) -> NDArray[np.int32]:
    """The stored index of each of `count` resized indices, (count,)."""
    centres = np.arange(count, dtype=np.float32) + np.float32(0.5 * (resize.mode == "nearest-exact"))
    return np.minimum(centres * np.float32(axis.scale), axis.length - 1).astype(np.int32)


def bilinear_taps(
    resize: Resize, axis: ResizedAxis, count: int, dtype: str, spare: int = 0
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The two stored indices around each resized index, and their weights: both (2, count + spare).

    A tap of weight 0 is replaced by half of the other, so that an infinite logit does not turn into NaN.
    """
    steps = np.minimum(np.arange(count + spare, dtype=dtype), count - 1)
    position = steps * axis.scale if resize.align_corners else np.maximum((steps + 0.5) * axis.scale - 0.5, 0)
    lower = np.minimum(np.floor(position), axis.length - 1)
    between = (position > lower) & (lower < axis.length - 1)
    weight = np.where(between, position - lower, 0.5)
    return np.array([lower, lower + between], np.int32), np.array([1 - weight, weight], dtype)


@cache
def nearest(key_dtype: str) -> Any:
    """The source that repeats or skips another one's keys.

        for image, y, x in the tile:
            out[image, y, x] = inner[image, ys[y], xs[x]]

    A row that comes from the same stored row as the one above is copied from that.
    """
    key, size = storage(key_dtype), ITEMSIZE[key_dtype]

    def resize_nearest(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Resized)
        ys, xs = at(s.ys, np.int32), at(s.xs, np.int32)
        done = 0
        while done < count:
            row, x = divmod(start + done, s.width)
            image, y = divmod(row, s.height)
            out, length = at(scratch + s.out + done * size, key), min(s.width - x, count - done)
            if y and done >= s.width and ys[y] == ys[y - 1]:
                above = at(scratch + s.out + (done - s.width) * size, key)
                for k in range(length):
                    out[k] = above[k]
            else:
                length = min(length, s.strip)
                left, right = np.int64(xs[x]), np.int64(xs[x + length - 1])
                first = (image * s.source_height + ys[y]) * s.source_width + left
                keys = at(read(s.inner, base, first, right - left + 1, scratch), key)
                for k in range(length):
                    out[k] = keys[xs[x + k] - left]
            done += length
        return int(scratch + s.out)

    return callback(resize_nearest, key_dtype)


@cache
def bilinear(dtype: str, key_dtype: str) -> Any:
    """The source that interpolates scores in `dtype` and takes their argmax.

        for image, y, x in the tile:
            corners = inner[image][:, ys[:, y]][:, :, xs[:, x]]  # (scores, 2, 2)
            score = corners @ x_weights[:, x] @ y_weights[:, y]
            label = first + score.argmax() if score.max() > floor else 0
            out[image, y, x] = stray if isnan(score).any() else label

    It goes down strips of columns. Each stored row is interpolated along x once per strip, and the blend
    along y is fused with the argmax.
    """
    real, key, size = storage(dtype), storage(key_dtype), ITEMSIZE[dtype]
    lanes = 32 // size

    def resize_bilinear(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Resized)
        ys, y_weights = at(s.ys, np.int32), at(s.y_weights, real)
        xs, x_weights = at(s.xs, np.int32), at(s.x_weights, real)
        line, labels = at(scratch + s.line, key), at(scratch + s.out, key)
        upper_x = s.width + BLEND
        first_row, last_row = start // s.width, (start + count - 1) // s.width
        for x in range(0, s.width, s.strip):
            length = min(s.strip, s.width - x)
            left = np.int64(xs[x])
            reach = xs[upper_x + x + length - 1] - left + 1  # The stored columns under this strip.
            even = odd = -1  # The stored rows that `across` holds.
            for row in range(first_row, last_row + 1):
                position = row * s.width + x - start
                begin, end = max(-position, 0), min(count - position, length)
                if begin >= end:
                    continue
                image, y = divmod(row, s.height)
                top, bottom = image * s.source_height + ys[y], image * s.source_height + ys[s.height + y]
                for source in range(top, bottom + 1):
                    if source == (odd if source & 1 else even):
                        continue
                    even, odd = (even, source) if source & 1 else (source, odd)
                    first = source * s.source_width + left
                    for k in range(s.scores):
                        scores = at(read(s.inner, base + k * s.stride, first, reach, scratch), real)
                        out = at(scratch + s.across + ((source & 1) * s.scores + k) * s.pitch * size, real)
                        for i in range(0, length, lanes):
                            window = max(min(xs[x + i] - left, reach - lanes), 0)
                            lower = load(xs, x + i, lanes) - (left + window)
                            upper = load(xs, upper_x + x + i, lanes) - (left + window)
                            if bits(upper >= lanes):  # Shrinking: the taps do not fit in one vector.
                                for j in range(x + i, x + min(i + lanes, length)):
                                    a, b = scores[xs[j] - left], scores[xs[upper_x + j] - left]
                                    out[j - x] = a * x_weights[j] + b * x_weights[upper_x + j]
                            else:
                                taps = load(scores, window, lanes)
                                low = permute(taps, lower) * load(x_weights, x + i, lanes)
                                high = permute(taps, upper) * load(x_weights, upper_x + x + i, lanes)
                                store(out, i, low + high)
                above = at(scratch + s.across + (top & 1) * s.scores * s.pitch * size, real)
                below = at(scratch + s.across + (bottom & 1) * s.scores * s.pitch * size, real)
                weight_above, weight_below = y_weights[y], y_weights[s.height + y]
                for i in range(begin // BLEND * BLEND, end, BLEND):
                    best, label = splat(at(s.floor, real)[0], real, BLEND), splat(0, np.int32, BLEND)
                    broken = label != 0
                    for k in range(s.scores):
                        j = k * s.pitch + i
                        value = load(above, j, BLEND) * weight_above + load(below, j, BLEND) * weight_below
                        wins, broken = value > best, broken | (value != value)
                        best, label = where(wins, value, best), where(wins, s.first + k, label)
                    store(line, i, where(broken, s.stray, label))
                for i in range(begin, end):
                    labels[position + i] = line[i]
        return int(scratch + s.out)

    return callback(resize_bilinear, dtype, key_dtype)
