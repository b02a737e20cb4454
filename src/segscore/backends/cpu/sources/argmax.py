"""Sources that turn each pixel's scores into a label, as a `Contest` describes."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.sources.elements import Walk, locate, step_back, storage
from segscore.backends.inputs.sort_keys import INFINITY, key_bias, key_range
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.jit import callback, helper
from segscore.simd.memory import at, choose, lowest_bit, prefetch, read, unpack
from segscore.simd.vectors import bits, convert, greatest, load, splat, store, where

PLANES = 4
# How many bytes ahead to fetch, in one stream and in each of several (bench logits).
_AHEAD, _PLANE_AHEAD = 8192, 2048


class Argmax(NamedTuple):
    """`inner` is a `Walk` with `PLANES` buffers, `step` bytes apart. `state` has room for two more."""

    function: int
    inner: int
    out: int
    scores: int
    stride: int
    floor: int
    first: int
    fallback: int
    stray: int
    step: int
    state: int


def key_size(dtype: str) -> int:
    """The bytes in a key of `order.py`."""
    return max(2, ITEMSIZE[dtype])


def _types(dtype: str) -> tuple[Any, Any, tuple[int, int, bool], int]:
    """What to load, the type of its keys, the constants of `_keys`, and the greatest key that is no NaN."""
    key, bias = storage(f"int{8 * key_size(dtype)}"), key_bias(dtype)
    rule = INFINITY.get(dtype, 0), bias, dtype == "bool"
    top = bias + INFINITY[dtype] if dtype in INFINITY else key_range(dtype)[1]
    return storage(dtype) if ITEMSIZE[dtype] == 1 else key, key, rule, top


@helper
def _keys(raw: Any, rule: tuple[int, int, bool]) -> Any:
    """The keys of `order.py`. As an integer, a negative float is the least key plus its magnitude."""
    infinity, bias, is_bool = rule
    if infinity:
        return where(raw < 0, (raw ^ -1) + (infinity + 1), raw + bias)
    return where(raw != 0, 1, raw) if is_bool else raw + bias


@helper
def _challenge(best: Any, label: Any, keys: Any, candidate: Any) -> tuple[Any, Any]:
    wins = keys > best
    return where(wins, keys, best), where(wins, candidate, label)


@cache
def across_planes(dtype: str, key_dtype: str, planes: int, unique: bool) -> Any:
    """For any layout: vectors run along the pixels, and each pass takes `planes` classes."""
    (raw, key, rule, top), out_type = _types(dtype), storage(key_dtype)
    lanes, size = 64 // key_size(dtype), ITEMSIZE[dtype]

    def argmax_planes(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Argmax)
        bests, labels = at(scratch + s.state, key), at(scratch + s.state + s.step, key)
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
                best = load(bests, i, lanes) if done else splat(s.floor, key, lanes)
                label = load(labels, i, lanes) if done else splat(s.fallback, key, lanes)
                for plane in range(planes):
                    scores = at((a, b, c, d)[plane], raw)
                    prefetch(scores, i + _PLANE_AHEAD // size)
                    keys = _keys(convert(load(scores, i, lanes), key), rule)
                    if unique:
                        label = where((keys == best) & (label != s.first + k + plane), s.stray, label)
                    best, label = _challenge(best, label, keys, s.first + k + plane)
                if done + planes < s.scores:
                    store(bests, i, best)
                    store(labels, i, label)
                else:
                    store(
                        at(scratch + s.out, out_type),
                        i,
                        where(best > top, s.stray, label),
                    )
        return int(scratch + s.out)

    return callback(argmax_planes, dtype, key_dtype, planes, unique)


@cache
def along_pixel(dtype: str, key_dtype: str, lanes: int, unrolled: int, unique: bool) -> Any:
    """For channels last: vectors run along one pixel's scores, of which there are at least `lanes`.

    `unrolled` is the number of vectors in a pixel if they are few, and otherwise 0.
    """
    (raw, key, rule, top), out_type = _types(dtype), storage(key_dtype)
    size = ITEMSIZE[dtype]

    def argmax_pixels(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Argmax)
        walk, vectors, done = unpack(s.inner, Walk), unrolled if unrolled else -(-s.scores // lanes), 0
        stride, out, last = at(walk.axes, np.int64)[1], at(scratch + s.out, out_type), s.scores - lanes
        while done < count:
            offset, left = locate(walk, start + done)
            for pixel in range(min(left, count - done)):
                scores = at(base + offset + pixel * stride, raw)
                prefetch(scores, last + _AHEAD // size)
                best = final = _keys(convert(load(scores, last, lanes), key), rule)
                for k in range(vectors - 1):
                    prefetch(scores, k * lanes + _AHEAD // size)
                    keys = _keys(convert(load(scores, k * lanes, lanes), key), rule)
                    best = where(keys > best, keys, best)
                most = greatest(best)
                first, equal = last, bits(final == most)
                for k in range(vectors - 2, -1, -1):
                    if not unrolled:  # Keep memory busy during this pass too.
                        prefetch(scores, s.scores + (last - k * lanes) // 2 + _AHEAD // size)
                    found = bits(_keys(convert(load(scores, k * lanes, lanes), key), rule) == most)
                    first, equal = choose(found != 0, k * lanes, first), choose(found != 0, found, equal)
                winner = first + lowest_bit(equal | 1 << lanes - 1)
                if unique:
                    for k in range(vectors):
                        begin = min(k * lanes, last)
                        found = bits(_keys(convert(load(scores, begin, lanes), key), rule) == most)
                        if found and (found & found - 1 or begin + lowest_bit(found) != winner):
                            winner = s.stray
                out[done + pixel] = s.stray if most > top else winner if most > s.floor else s.fallback
            done += left
        return int(scratch + s.out)

    return callback(argmax_pixels, dtype, key_dtype, lanes, unrolled, unique)
