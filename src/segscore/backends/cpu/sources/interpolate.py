"""The source that interpolates the scores of images or volumes as torch does, and takes their argmax.

It works on a *strip* of columns and a *band* of rows at a time, and takes those through all planes of its
tile. The stored scores under them are a *slab*, which is read once and then serves several planes.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.sources.elements import step_back, storage
from segscore.backends.cpu.sources.resize import Resized
from segscore.backends.inputs.plan import Resize, ResizedAxis
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import callback, helper
from segscore.simd.memory import at, read, shifted, unpack
from segscore.simd.vectors import bits, load, permute, splat, store, where
from segscore.support.rounding import round_up

# Columns per step of the argmax. Vectors run past the end of a row, so taps and buffers have this many spare.
BLEND = 32
# The bytes that two rows of a strip aim at, and two slabs (bench logits and trilinear).
_STRIP_BYTES, _SLAB_BYTES = 1 << 17, 1 << 18
# The fewest stored rows in a slab, since the next band reads two of them again.
_SLAB_ROWS = 8


class Blend(NamedTuple):
    """The part of the spec of `linear` that `Resized` lacks."""

    z_weights: int  # The address of the weights of `Resized.zs`.
    y_weights: int  # Of those of `ys`.
    x_weights: int  # Of those of `xs`.
    band: int  # The rows to work on at a time.
    slabs: int  # The offset in scratch memory of (2, scores, slab): those of an even and an odd stored plane.
    slab: int  # The room for one score of a slab.
    across: int  # The offset of (2, scores, pitch): an even and an odd stored row, blended along z and x.
    pitch: int  # The room for one score of such a row.
    line: int  # The offset of room for `BLEND` keys.
    floor: int  # The address of the float that a score must exceed.
    scores: int  # The number of scores per pixel.
    stride: int  # The bytes from one of them to the next.
    first: int  # The label of score 0.
    stray: int  # The label for NaN.


class Taps(NamedTuple):
    """The two stored indices around each resized index, and their weights: both (2, count + BLEND)."""

    indices: NDArray[np.int32]
    weights: NDArray[Any]


class Cut(NamedTuple):
    """The size of the parts that `linear` works on, and the room for them, as in `Resized` and `Blend`."""

    strip: int
    band: int
    slab: int
    pitch: int


def linear_taps(resize: Resize, axis: ResizedAxis, count: int, dtype: str) -> Taps:
    """The taps of `count` resized indices.

    A tap of weight 0 is replaced by half of the other, so that an infinite logit does not turn into NaN.
    """
    steps = np.minimum(np.arange(count + BLEND, dtype=dtype), count - 1)
    position = steps * axis.scale if resize.align_corners else np.maximum((steps + 0.5) * axis.scale - 0.5, 0)
    lower = np.minimum(np.floor(position), axis.length - 1)
    between = (position > lower) & (lower < axis.length - 1)
    weight = np.where(between, position - lower, 0.5)
    return Taps(np.array([lower, lower + between], np.int32), np.array([1 - weight, weight], dtype))


def most_outputs(stored: int, axis: ResizedAxis) -> int:
    """How many consecutive resized indices are sure to have all their taps among this many stored ones."""
    return max(1, int((stored - 4) / max(axis.scale * 1.01, 1)))


def cut_up(resize: Resize, ys: Taps, xs: Taps, column_bytes: int, tile_pixels: int) -> Cut:
    """Choose strips and bands that stay in the cache. `column_bytes` are those of two pixels' scores."""
    columns = min(max(_STRIP_BYTES // column_bytes // BLEND * BLEND, 256), xs.indices.shape[1] - BLEND)
    strip = min(columns, most_outputs(min(tile_pixels, 8 * columns + 8), resize.x))
    reach = _most_stored(xs, strip)
    rows = min(max(_SLAB_BYTES // (column_bytes * reach), _SLAB_ROWS), tile_pixels // reach)
    scale = resize.axes[-2].scale
    # Where stored rows are skipped, a band of several would read those too.
    band = 1 if scale > 2 else max(1, int((rows - 2) / max(scale, 1 / 64)))
    # The odd 16 keep the scores from sharing cache sets.
    slab, pitch = (round_up(n, BLEND) + 16 for n in (_most_stored(ys, band) * reach, strip))
    return Cut(strip, band, slab, pitch)


def _most_stored(taps: Taps, count: int) -> int:
    """The most stored indices that lie under `count` consecutive resized ones."""
    lower, upper = taps.indices
    return int((upper[np.minimum(np.arange(len(upper)) + count - 1, len(upper) - 1)] - lower).max()) + 1


@helper
def _read_slab(
    s: Resized, b: Blend, slab: Any, real: Any, base: int, first: int, rows: int, reach: int, scratch: int
) -> None:
    """`slab[:] = inner[:, top : top + rows, left : left + reach]`, where `first` is pixel (top, left)."""
    if reach == s.source_width:  # Whole rows follow each other, and come in one call.
        rows, reach = 1, rows * reach
    for row in range(rows):
        for k in range(b.scores):
            address = read(s.inner, base + k * b.stride, first + row * s.source_width, reach, scratch)
            for index in range(0, reach, 16):
                i = step_back(index, reach, 16)
                store(slab, k * b.slab + row * reach + i, load(at(address, real), i, 16))


@helper
def _stretch_row(
    s: Resized, b: Blend, slabs: Any, x: int, length: int, out: Any, real: Any, lanes: int, is_volume: bool
) -> None:
    """`out[:, :length]` = a stored row of two slabs, blended with their weights and resized from `x` on."""
    front, back, weights = slabs
    xs, x_weights, upper_x = at(s.xs, np.int32), at(b.x_weights, real), s.width + BLEND
    for i in range(0, length, lanes):
        window = xs[x + i]
        if not bits(load(xs, upper_x + x + i, lanes) - window >= lanes):
            to_lower, to_upper = load(x_weights, x + i, lanes), load(x_weights, upper_x + x + i, lanes)
            for k in range(b.scores):
                # Outside this loop, LLVM would take the indices apart, and `permute` be no shuffle.
                lower, upper = load(xs, x + i, lanes) - window, load(xs, upper_x + x + i, lanes) - window
                taps = load(front, k * b.slab + window, lanes)
                if is_volume:
                    taps = taps * weights[0] + load(back, k * b.slab + window, lanes) * weights[1]
                store(
                    out,
                    k * b.pitch + i,
                    permute(taps, lower) * to_lower + permute(taps, upper) * to_upper,
                )
            continue
        for j in range(x + i, x + min(i + lanes, length)):  # Shrinking: the taps do not fit in a vector.
            for k in range(b.scores):
                left, right = k * b.slab + xs[j], k * b.slab + xs[upper_x + j]
                low, high = front[left], front[right]
                if is_volume:
                    low = low * weights[0] + back[left] * weights[1]
                    high = high * weights[0] + back[right] * weights[1]
                out[k * b.pitch + j - x] = low * x_weights[j] + high * x_weights[upper_x + j]


@helper
def _label_row(
    b: Blend, above: Any, below: Any, weights: Any, real: Any, begin: int, end: int, out: Any, line: Any
) -> None:
    """`out[begin:end]` = the labels of `(above * weights[0] + below * weights[1])[:, begin:end]`."""
    for index in range(begin, end, BLEND):
        i = max(min(index, end - BLEND), begin)
        best, label = splat(at(b.floor, real)[0], real, BLEND), splat(0, np.int32, BLEND)
        broken = label != 0
        for k in range(b.scores):
            j = k * b.pitch + i
            value = load(above, j, BLEND) * weights[0] + load(below, j, BLEND) * weights[1]
            wins, broken = value > best, broken | (value != value)
            best, label = where(wins, value, best), where(wins, b.first + k, label)
        store(out if end - begin >= BLEND else shifted(line, -i), i, where(broken, b.stray, label))
    if end - begin < BLEND:  # A whole vector would have overwritten other pixels.
        for i in range(begin, end):
            out[i] = line[i - begin]


@cache
def linear(dtype: str, key_dtype: str, is_volume: bool) -> Any:
    """The source that interpolates scores in `dtype` and takes their argmax.

        for volume, z, y, x in the tile:
            corners = inner[volume][:, zs[:, z]][:, :, ys[:, y]][:, :, :, xs[:, x]]  # (scores, 2, 2, 2)
            score = corners @ x_weights[:, x] @ y_weights[:, y] @ z_weights[:, z]
            label = first + score.argmax() if score.max() > floor else 0
            out[volume, z, y, x] = stray if isnan(score).any() else label

    Each stored row is blended along z and x once per plane, and the blend along y is fused with the argmax.
    Without `is_volume`, there is no blend along z.
    """
    real, key, size = storage(dtype), storage(key_dtype), ITEMSIZE[dtype]
    lanes = 32 // size

    def resize_linear(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Resized)
        b = unpack(s.blend, Blend)
        zs, ys, xs = at(s.zs, np.int32), at(s.ys, np.int32), at(s.xs, np.int32)
        upper_z, upper_y, upper_x = s.depth + BLEND, s.height + BLEND, s.width + BLEND
        slabs, across = at(scratch + b.slabs, real), at(scratch + b.across, real)
        slab_size, row_size = b.scores * b.slab, b.scores * b.pitch
        first_plane, first_y = divmod(start // s.width, s.height)
        last_plane, last_y = divmod((start + count - 1) // s.width, s.height)
        for x in range(0, s.width, s.strip):
            length, left = min(s.strip, s.width - x), np.int64(xs[x])
            reach = xs[upper_x + x + length - 1] - left + 1  # The stored columns under this strip.
            even_row = odd_row = -1  # The stored rows that `across` holds, numbered through resized planes.
            y_begin, y_end = (first_y, last_y + 1) if first_plane == last_plane else (0, s.height)
            for band in range(y_begin, y_end, b.band):
                band_end, top = min(band + b.band, y_end), np.int64(ys[band])
                rows = ys[upper_y + band_end - 1] - top + 1  # The stored rows under this band.
                even_plane = odd_plane = -1  # The stored planes that `slabs` holds.
                for plane in range(first_plane + (band_end <= first_y), last_plane + (band <= last_y)):
                    volume, z = divmod(plane, s.depth)
                    near, far = volume * s.source_depth + zs[z], volume * s.source_depth + zs[upper_z + z]
                    for stored in range(near, far + 1):
                        if stored != (odd_plane if stored & 1 else even_plane):
                            even_plane, odd_plane = (
                                (even_plane, stored) if stored & 1 else (stored, odd_plane)
                            )
                            first = (stored * s.source_height + top) * s.source_width + left
                            slab = shifted(slabs, (stored & 1) * slab_size)
                            _read_slab(s, b, slab, real, base, first, rows, reach, scratch)
                    z_weights = at(b.z_weights, real)[z], at(b.z_weights, real)[upper_z + z]
                    for y in range(band, band_end):
                        position = (plane * s.height + y) * s.width + x - start
                        begin, end = max(-position, 0), min(count - position, length)
                        if begin >= end:
                            continue
                        for row in range(ys[y], ys[upper_y + y] + 1):
                            number = plane * s.source_height + row
                            if number != (odd_row if row & 1 else even_row):
                                even_row, odd_row = (even_row, number) if row & 1 else (number, odd_row)
                                origin = (row - top) * reach - left
                                front = shifted(slabs, (near & 1) * slab_size + origin)
                                back = shifted(slabs, (far & 1) * slab_size + origin)
                                stretched = shifted(across, (row & 1) * row_size)
                                both = front, back, z_weights
                                _stretch_row(s, b, both, x, length, stretched, real, lanes, is_volume)
                        above = shifted(across, (ys[y] & 1) * row_size)
                        below = shifted(across, (ys[upper_y + y] & 1) * row_size)
                        y_weights = at(b.y_weights, real)[y], at(b.y_weights, real)[upper_y + y]
                        out, line = shifted(at(scratch + s.out, key), position), at(scratch + b.line, key)
                        _label_row(b, above, below, y_weights, real, begin, end, out, line)
        return int(scratch + s.out)

    return callback(resize_linear, dtype, key_dtype, is_volume)
