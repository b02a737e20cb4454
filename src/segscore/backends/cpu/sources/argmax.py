"""The sources that turn each pixel's scores into a label by an `ArgmaxRule`. All equal:

    for i in range(count):
        best, label = floor, fallback
        for k in range(scores):
            if score[i, k] > best:
                best, label = score[i, k], first + k
        is_tied = unique and sum(score[i] == best) > 1
        out[i] = stray if is_tied or isnan(score[i]).any() else label

They compare the integers of sort_keys.py, and never floats.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.sources.elements import Walk, locate, step_back, storage
from segscore.backends.inputs.sort_keys import INFINITY, key_bias, key_range, sort_key_size
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import callback, helper
from segscore.simd.memory import at, choose, lowest_bit, prefetch, read, unpack
from segscore.simd.vectors import (
    bits,
    convert,
    deinterleave,
    greatest,
    lane_numbers,
    load,
    reinterpret,
    splat,
    store,
    where,
)
from segscore.support.rounding import ceil_div

PLANES = 4  # The most classes that `across_planes` reads in one pass.
# How many bytes ahead to fetch, in one stream and in each of several (bench logits).
_AHEAD, _PLANE_AHEAD = 8192, 2048
_ROUND = 32  # The pixels whose finalists `tournament` lists before it compares them.
_ceil_div = helper(ceil_div)


class Argmax(NamedTuple):
    """The spec of each source here."""

    function: int  # The address of the source.
    inner: int  # The `Walk` of the first class. Its result has room for `PLANES` buffers.
    out: int  # The offset in scratch memory of the result.
    scores: int  # The number of scores per pixel.
    stride: int  # The bytes from one of them to the next.
    floor: int  # The sort key that a score must exceed.
    first: int  # The label of score 0.
    fallback: int  # The label if no score exceeds the floor.
    stray: int  # The label for NaN, or for a forbidden tie.
    step: int  # The bytes from one buffer to the next.
    maxima: int  # The offset in scratch memory of two buffers: the running maxima, and their labels.


def _types(dtype: str) -> tuple[Any, Any, tuple[int, int, bool], int]:
    """What to load, the type of its sort keys, their `form`, and the greatest of them that is no NaN."""
    sortable, bias = storage(f"int{8 * sort_key_size(dtype)}"), key_bias(dtype)
    form = INFINITY.get(dtype, 0), bias, dtype == "bool"
    top = bias + INFINITY[dtype] if dtype in INFINITY else key_range(dtype)[1]
    return storage(dtype) if ITEMSIZE[dtype] == 1 else sortable, sortable, form, top


@helper
def _sort_keys(raw: Any, sortable: Any, form: tuple[int, int, bool]) -> Any:
    """The sort keys of some scores. As an integer, a negative float is the least plus its magnitude."""
    infinity, bias, is_bool = form
    wide = convert(raw, sortable)
    if infinity:
        return where(wide < 0, (wide ^ -1) + (infinity + 1), wide + bias)
    return where(wide != 0, 1, wide) if is_bool else wide + bias


@helper
def _greater(first: Any, second: Any) -> Any:
    return where(first > second, first, second)


@helper
def _challenge(best: Any, label: Any, values: Any, own: int, stray: int, unique: bool) -> tuple[Any, Any]:
    """The running maxima and their labels, after the sort keys of one more class, whose label is `own`."""
    if unique:
        label = where((values == best) & (label != own), stray, label)
    wins = values > best
    return where(wins, values, best), where(wins, own, label)


@cache
def across_planes(dtype: str, key_dtype: str, planes: int, unique: bool) -> Any:
    """The argmax source for any layout: vectors run along the pixels.

    Each pass takes `planes` classes, and keeps a running maximum per pixel for the next.
    """
    raw, sortable, form, top = _types(dtype)
    key, size, lanes = storage(key_dtype), ITEMSIZE[dtype], 64 // sort_key_size(dtype)

    def argmax_planes(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Argmax)
        bests, labels = at(scratch + s.maxima, sortable), at(scratch + s.maxima + s.step, sortable)
        for done in range(0, s.scores, planes):
            k = min(done, s.scores - planes)  # A class that is seen twice cannot win twice.
            a = b = c = d = read(s.inner, base + k * s.stride, start, count, scratch)
            if planes > 1:
                b = read(s.inner, base + (k + 1) * s.stride, start, count, scratch + s.step)
            if planes > 2:
                c = read(s.inner, base + (k + 2) * s.stride, start, count, scratch + 2 * s.step)
            if planes > 3:
                d = read(s.inner, base + (k + 3) * s.stride, start, count, scratch + 3 * s.step)
            for index in range(0, count, lanes):
                i = step_back(index, count, lanes)
                best = load(bests, i, lanes) if done else splat(s.floor, sortable, lanes)
                label = load(labels, i, lanes) if done else splat(s.fallback, sortable, lanes)
                for plane in range(planes):
                    scores = at((a, b, c, d)[plane], raw)
                    prefetch(scores, i + _PLANE_AHEAD // size)
                    values = _sort_keys(load(scores, i, lanes), sortable, form)
                    best, label = _challenge(best, label, values, s.first + k + plane, s.stray, unique)
                if done + planes < s.scores:
                    store(bests, i, best)
                    store(labels, i, label)
                else:
                    store(at(scratch + s.out, key), i, where(best > top, s.stray, label))
        return int(scratch + s.out)

    return callback(argmax_planes, dtype, key_dtype, planes, unique)


@cache
def interleaved(dtype: str, key_dtype: str, scores: int, unique: bool) -> Any:
    """The argmax source for a few channels last: it sorts the scores of several pixels into planes.

    Its `inner` walks all scores of all pixels, in the order of memory.
    """
    raw, sortable, form, top = _types(dtype)
    key, size, lanes = storage(key_dtype), ITEMSIZE[dtype], 64 // sort_key_size(dtype)
    width = lanes * scores

    def argmax_interleaved(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Argmax)
        given = at(read(s.inner, base, start * scores, count * scores, scratch), raw)
        if count < lanes:  # The loads would pass the end of the user's array.
            copy = at(scratch + s.maxima, raw)
            for k in range(count * scores):
                copy[k] = given[k]
            given = copy
        for index in range(0, count, lanes):
            i = step_back(index, count, lanes)
            for line in range(0, width, 64 // size):
                prefetch(given, i * scores + line + _AHEAD // size)
            planes = deinterleave(load(given, i * scores, width), scores)
            best, label = splat(s.floor, sortable, lanes), splat(s.fallback, sortable, lanes)
            for k in range(scores):
                values = _sort_keys(planes[k], sortable, form)
                best, label = _challenge(best, label, values, s.first + k, s.stray, unique)
            store(at(scratch + s.out, key), i, where(best > top, s.stray, label))
        return int(scratch + s.out)

    return callback(argmax_interleaved, dtype, key_dtype, scores, unique)


@cache
def along_pixel(dtype: str, key_dtype: str, lanes: int, unrolled: int, unique: bool) -> Any:
    """The argmax source for channels last: vectors run along one pixel's scores, at least `lanes` of them.

    One pass finds the maximum, and a second its first place. `unrolled` is the number of vectors in a pixel
    if they are few, and otherwise 0.
    """
    raw, sortable, form, top = _types(dtype)
    key, size = storage(key_dtype), ITEMSIZE[dtype]

    def argmax_pixels(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Argmax)
        walk, out = unpack(s.inner, Walk), at(scratch + s.out, key)
        stride = at(walk.axes, np.int64)[1]
        vectors, last = unrolled if unrolled else _ceil_div(s.scores, lanes), s.scores - lanes
        done = 0
        while done < count:
            offset, left = locate(walk, start + done)
            for pixel in range(min(left, count - done)):
                scores = at(base + offset + pixel * stride, raw)
                prefetch(scores, last + _AHEAD // size)
                best = final = _sort_keys(load(scores, last, lanes), sortable, form)
                for k in range(vectors - 1):
                    prefetch(scores, k * lanes + _AHEAD // size)
                    values = _sort_keys(load(scores, k * lanes, lanes), sortable, form)
                    best = _greater(values, best)
                most = greatest(best)
                first, equal = last, bits(final == most)
                for k in range(vectors - 2, -1, -1):
                    if not unrolled:  # Keep memory busy during this pass too.
                        prefetch(scores, s.scores + (last - k * lanes) // 2 + _AHEAD // size)
                    found = bits(_sort_keys(load(scores, k * lanes, lanes), sortable, form) == most)
                    first, equal = choose(found != 0, k * lanes, first), choose(found != 0, found, equal)
                winner = first + lowest_bit(equal | (1 << (lanes - 1)))
                if unique:
                    for k in range(vectors):
                        begin = min(k * lanes, last)
                        found = bits(_sort_keys(load(scores, begin, lanes), sortable, form) == most)
                        if found and (found & (found - 1) or begin + lowest_bit(found) != winner):
                            winner = s.stray
                out[done + pixel] = s.stray if most > top else winner if most > s.floor else s.fallback
            done += left
        return int(scratch + s.out)

    return callback(argmax_pixels, dtype, key_dtype, lanes, unrolled, unique)


@helper
def _greater_of_pairs(values: Any) -> Any:
    """`maximum(values[::2], values[1::2])`."""
    even, odd = deinterleave(values, 2)
    return _greater(even, odd)


@cache
def tournament(dtype: str, key_dtype: str, unrolled: int) -> Any:
    """`along_pixel` in one pass, for at least 16 scores whose sort keys have 16 bits, and which may tie.

    An int32 holds a sort key above its place, inverted, so that the greatest one tells both the maximum and
    its first place. One loop leaves eight such finalists for each pixel, and one compares those.
    """
    raw, sortable, form, top = _types(dtype)
    key, size = storage(key_dtype), ITEMSIZE[dtype]

    def argmax_tournament(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Argmax)
        walk, finalists = unpack(s.inner, Walk), at(scratch + s.maxima, np.int32)
        stride, vectors = at(walk.axes, np.int64)[1], unrolled if unrolled else _ceil_div(s.scores, 16)
        done = 0
        while done < count:
            offset, left = locate(walk, start + done)
            pixels = min(left, count - done, _ROUND)
            for pixel in range(pixels):
                scores = at(base + offset + pixel * stride, raw)
                prefetch(scores, _AHEAD // size)
                best = _sort_keys(load(scores, 0, 16), sortable, form)
                places = lane_numbers(np.int16, 16) ^ -1
                for k in range(1, vectors):
                    first = min(16 * k, s.scores - 16)
                    if k % 2 == 0:
                        prefetch(scores, first + _AHEAD // size)
                    values = _sort_keys(load(scores, first, 16), sortable, form)
                    places = where(values > best, (lane_numbers(np.int16, 16) + first) ^ -1, places)
                    best = _greater(values, best)
                high, low = reinterpret(best, np.int32), reinterpret(places, np.int32)
                even, odd = high << 16 | low & 0xFFFF, high & -65536 | low >> 16 & 0xFFFF
                store(finalists, 8 * pixel, _greater(even, odd))
            for pixel in range(0, pixels, 8):
                fours = _greater_of_pairs(load(finalists, 8 * pixel, 64))
                winners = _greater_of_pairs(_greater_of_pairs(fours))
                most, label = winners >> 16, (winners ^ -1) & 0xFFFF
                label = where(most > top, s.stray, where(most > s.floor, label, s.fallback))
                store(at(scratch + s.out, key), done + pixel, label)
            done += pixels
        return int(scratch + s.out)

    return callback(argmax_tournament, dtype, key_dtype, unrolled)
