"""The sources for binned tables, which give each pixel its bin and the amounts that score_bins.py defines.

Their result is four arrays of int32, each `step` bytes after the last: the bins, the first amounts, the
second amounts, and for a calibration the labels. A pixel that cannot be counted gets the stray bin.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.backends import score_bins
from segscore.backends.cpu.sources.elements import step_back, storage
from segscore.backends.inputs.views import ITEMSIZE
from segscore.backends.score_bins import HALF, HUGE, INFINITE, ONE, TINY, WHOLE
from segscore.simd.jit import callback, helper
from segscore.simd.memory import at, prefetch, read, unpack
from segscore.simd.vectors import convert, load, multiply_add, reinterpret, splat, store, where

_LANES, _LN_2 = 16, math.log(2)
_HALF_64, _ONE_64, _INFINITE_64 = (exponent << 52 for exponent in (1022, 1023, 2047))


class Binned(NamedTuple):
    """The spec of `ranked` and of `confident`."""

    function: int  # The address of the source.
    inner: int  # The spec of the source of the scores as floats. It has room for a result per class.
    out: int  # The offset in scratch memory of the result.
    step: int  # The bytes from one array of the result to the next.
    bins: int  # The number of bins, which is also the stray one.
    scores: int  # The number of scores per pixel.
    stride: int  # The bytes from one of them to the next.
    inner_step: int  # The bytes from one result of `inner` to the next.
    planes: int  # The offset in scratch memory of int64 (scores,), and then of two results like those.


@helper
def _float32_parts(scores: Any) -> tuple[Any, Any, Any, Any]:
    """As int32: the sign, the bits of the magnitude, those after the mirror, and what they leave out."""
    raw = reinterpret(scores, np.int32)
    size = raw & 0x7FFFFFFF
    mirrored = reinterpret(splat(1, np.float32, _LANES) - reinterpret(size, np.float32), np.int32)
    return raw, size, where((size > HALF) & (size <= ONE), mirrored, size), size & 0


@helper
def _float64_parts(scores: Any) -> tuple[Any, Any, Any, Any]:
    """The same. Bits are cut down to those of a float32, and those cut off are hashed."""
    raw = reinterpret(scores, np.int64)
    size = raw & 0x7FFFFFFFFFFFFFFF
    is_mirrored = (size > _HALF_64) & (size <= _ONE_64)
    mirrored = reinterpret(splat(1, np.float64, _LANES) - reinterpret(size, np.float64), np.int64)
    wide = where(is_mirrored, mirrored, size)
    narrow = (wide >> 29) - (896 << 23)
    fits = (narrow >= 1 << 23) & (narrow < INFINITE)
    cut_off = where(fits, wide & (1 << 29) - 1, where(wide == _INFINITE_64, 0, wide))
    narrow = where(fits, narrow, where(narrow >= INFINITE, INFINITE - 1, narrow & 0))
    narrow = where(wide == _INFINITE_64, INFINITE, narrow)
    side = where(
        size > _INFINITE_64, INFINITE + 1, where(is_mirrored, ONE, where(size > _ONE_64, ONE + 1, size & 0))
    )
    more = where(cut_off != 0, cut_off * 0x5851F42D4C957F2D >> 52 & 0xFFF | 0x1000, 0)
    return (
        convert(raw >> 32, np.int32),
        convert(side, np.int32),
        convert(narrow, np.int32),
        convert(more, np.int32),
    )


@cache
def ranked(dtype: str) -> Any:
    """The source for curves.

        for i, score in enumerate(inner[:count]):
            bins[i] = stray if isnan(score) else searchsorted(upper_edges, score)
            first[i], second[i] = rest(score), rest(score) ** 2

    `dtype` is that of the scores: float32 or float64.
    """
    real, is_float64 = storage(dtype), dtype == "float64"

    def rank(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Binned)
        scores, out = at(read(s.inner, base, start, count, scratch), real), scratch + s.out
        for index in range(0, count, _LANES):
            i = step_back(index, count, _LANES)
            prefetch(scores, i + count)
            vector = load(scores, i, _LANES)
            sign, size, bits, more = _float64_parts(vector) if is_float64 else _float32_parts(vector)
            is_tiny, is_whole, is_huge, one = (
                bits < TINY,
                bits >= WHOLE,
                bits >= HUGE,
                splat(1, np.int32, _LANES),
            )
            shift = where(is_tiny | is_huge, 16, where(is_whole, one * 150 - (bits >> 23), 12))
            edge = where(is_tiny, bits >> 16, (bits >> 12) + score_bins.FINE_START)
            edge = where(is_whole, ((bits & 0x7FFFFF | 0x800000) >> shift) + score_bins.WHOLE_START, edge)
            edge = where(is_huge, (bits >> 16) + score_bins.HUGE_START, edge)
            rest = bits & (one << shift) - 1
            is_between = where((rest | more) != 0, one, 0)
            below_one = where(size > HALF, one * score_bins.MIRROR - edge - is_between, edge)
            edge = where(size > ONE, edge + score_bins.ABOVE_MIRROR, below_one)
            place = where(sign < 0, edge * -1, edge + is_between) + score_bins.ZERO_BIN
            place = where(size > INFINITE, s.bins, where(place < s.bins, place, s.bins - 1))
            rest = (rest ^ rest >> 12 ^ more) & 0xFFF
            store(at(out, np.int32), i, place)
            store(at(out + s.step, np.int32), i, rest)
            store(at(out + 2 * s.step, np.int32), i, rest * rest)
        return int(out)

    return callback(rank, dtype)


@helper
def _exponential(x: Any, terms: Any, digits: int, bias: int, real: Any, whole: Any) -> Any:
    """exp(x) where x <= 0, as a power of two times a Taylor polynomial of the remainder, which has `terms`.

    The floats are of the type `real`, whose bits as a `whole` number have so many `digits` and this `bias`.
    """
    x = where(x < -80, -80, x)
    rounder = 1.5 * (1 << digits)  # Adding this leaves the nearest whole number in a float's lowest bits.
    rounded = multiply_add(x, 1 / _LN_2, rounder)
    remainder = multiply_add(rounded - rounder, -_LN_2, x)
    total = splat(terms[0], real, _LANES)
    for term in terms[1:]:
        total = multiply_add(total, remainder, term)
    return total * reinterpret(reinterpret(rounded, whole) + bias << digits, real)


@cache
def confident(dtype: str, softmax: bool) -> Any:
    """The source for a calibration, from logits or else probabilities, in float32 or float64.

        for i in range(count):
            p = softmax(score[i]) if softmax else score[i]
            labels[i], bins[i] = argmax(score[i]), min(floor(max(p) * bins), bins - 1)
            first[i], second[i] = divmod(floor(max(p) * DIGIT**2), DIGIT)

    A single score is that of class 1, beside a logit of 0 or the rest of the probability. One pass over the
    classes finds the maxima, and a second, which reads from the cache, sums the exponentials. The last vector
    steps back in the scores but not in the sums, so that no pixel is added twice.
    """
    real, whole, line = storage(dtype), storage(dtype.replace("float", "int")), 64 // ITEMSIZE[dtype]
    digits, bias, degree = (52, 1023, 12) if dtype == "float64" else (23, 127, 7)
    terms = tuple(1 / math.factorial(power) for power in range(degree, -1, -1))

    def confidence(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Binned)
        out, planes, padded = (
            scratch + s.out,
            at(scratch + s.planes, np.int64),
            (count + _LANES - 1) // _LANES * _LANES,
        )
        bests, totals = (
            at(scratch + s.planes + 8 * s.scores, real),
            at(scratch + s.planes + 8 * s.scores + s.inner_step, real),
        )
        labels, single, zeros = (
            at(out + 3 * s.step, np.int32),
            np.int64(s.scores == 1),
            splat(0, real, _LANES),
        )
        for k in range(s.scores):
            planes[k] = read(s.inner, base + k * s.stride, start, count, scratch + k * s.inner_step)
            scores = at(planes[k], real)
            for index in range(0, padded, _LANES):
                i = step_back(index, count, _LANES)
                values = load(scores, i, _LANES)
                if k:
                    best, label, total = (
                        load(bests, index, _LANES),
                        load(labels, index, _LANES),
                        load(totals, index, _LANES),
                    )
                else:
                    best = (zeros if softmax else zeros + 1 - values) if single else values
                    label, total = splat(0, np.int32, _LANES), zeros
                if not softmax:
                    prefetch(scores, i + count)
                    total = where((values >= 0) & (values <= score_bins.MOST_PROBABILITY), total, math.nan)
                wins = values > best
                store(bests, index, where(wins, values, best))
                store(labels, index, where(wins, k + single, label))
                store(totals, index, total)
        for k in range(s.scores if softmax else 0):
            scores = at(planes[k], real)
            for index in range(0, padded, _LANES):
                i = step_back(index, count, _LANES)
                for ahead in range(0, _LANES, line):
                    prefetch(scores, i + count + ahead)
                values, best = load(scores, i, _LANES), load(bests, index, _LANES)
                if single:
                    below, total = where(values > 0, zeros - values, values), zeros + 1
                else:
                    below, total = values - best, load(totals, index, _LANES)
                store(totals, index, _exponential(below, terms, digits, bias, real, whole) + total)
        for index in range(0, padded, _LANES):
            i, ones = step_back(index, count, _LANES), splat(1, np.float64, _LANES)
            sums = convert(load(totals, index, _LANES), np.float64)
            top = ones / sums if softmax else convert(load(bests, index, _LANES), np.float64)
            top = where(top <= 1, where(top >= 0, top, 0), 1)
            place, first = convert(top * s.bins, np.int32), convert(top * score_bins.DIGIT, np.int32)
            second = (top * score_bins.DIGIT - convert(first, np.float64)) * score_bins.DIGIT
            store(labels, i, load(labels, index, _LANES))
            store(at(out, np.int32), i, where(sums != sums, s.bins, where(place < s.bins, place, s.bins - 1)))
            store(at(out + s.step, np.int32), i, first)
            store(at(out + 2 * s.step, np.int32), i, second)
        return int(out)

    return callback(confidence, dtype, softmax)
