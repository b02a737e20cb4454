"""Stretches: consecutive pixels in which none of several arrays changes, whatever their dtypes.

Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, prefetch, unpack, variable
from segscore.simd.vectors import changes, fill, list_bits, splat

# `list_ends` takes at most so many pixels, with a word of scratch memory for each 64 (bench/test_objects.py).
BLOCK = 4096
WORDS = BLOCK // 64


class Arrays(NamedTuple):
    """Four flat arrays as kernels see them: each one's address and item size, which is 0 if it is absent."""

    first: int
    first_size: int
    second: int
    second_size: int
    third: int
    third_size: int
    fourth: int
    fourth_size: int
    length: int


def described(arrays: Sequence[NDArray[Any] | None], length: int) -> NDArray[np.int64]:
    """The `Arrays` of up to four that are flat and dense. They must outlive it."""
    words = [0] * 8 + [length]
    for place, array in enumerate(arrays):
        if array is not None:
            words[2 * place : 2 * place + 2] = array.ctypes.data, array.itemsize
    return np.array(words, np.int64)


def ends_of_runs(image: NDArray[Any]) -> NDArray[np.int64]:
    """Flat indices that cut an image into stretches of one value: the last pixel of each."""
    flat, marks = image.ravel(), np.empty(WORDS, np.int64)
    arrays = described([flat], flat.size)
    ends = np.empty(flat.size + 4, np.int64)  # Only the pages that are written cost anything.
    return ends[: _lister()(arrays.ctypes.data, marks.ctypes.data, ends.ctypes.data)].copy()


def painted_runs(values: NDArray[Any], ends: NDArray[np.int64]) -> NDArray[Any]:
    """The reverse of `ends_of_runs`: a flat image whose stretches have these values. Both are dense."""
    pixels = int(ends[-1]) + 1 if ends.size else 0
    image = np.empty(pixels + 64, values.dtype)
    _painter(values.itemsize)(values.ctypes.data, ends.ctypes.data, len(ends), image.ctypes.data)
    return image[:pixels]


@helper
def _take(values: Any, places: Any, count: int, out: Any) -> None:
    for k in range(count):
        out[k] = values[places[k]]


@helper
def take_bits(address: int, size: int, places: Any, count: int, out: Any) -> None:
    """`out[:count] = values[places[:count]]`, for the bits of items of any size. Those of size 0 are 0."""
    if size == 1:
        _take(at(address, np.uint8), places, count, out)
    elif size == 2:
        _take(at(address, np.uint16), places, count, out)
    elif size == 4:
        _take(at(address, np.uint32), places, count, out)
    elif size == 8:
        _take(at(address, np.int64), places, count, out)
    else:
        for k in range(count):
            out[k] = 0


@helper
def _mark_ends(values: Any, size: int, first: int, words: int, length: int, marks: Any) -> None:
    for word in range(words):
        start = first + 64 * word
        for line in range(size):
            prefetch(values, start + BLOCK + line * (64 // size))
        safe = min(start, length - 65)  # The last vectors step back, to read nothing beyond the array.
        marks[word] |= changes(values, safe) >> min(start - safe, 63)


@helper
def list_ends(arrays: Arrays, first: int, count: int, marks: Any, ends: Any, found: int) -> int:
    """Write the last pixel of each stretch among `count` pixels, from `ends[found]` on.

        for i in range(first, first + count):
            if i == first + count - 1 or any(each[i] != each[i + 1] for each in arrays):
                ends.append(i)

    It returns where that list now ends. In arrays that are too short for a vector, each pixel is a stretch.
    """
    words, is_short = (count + 63) // 64, arrays.length < 65
    for word in range(words):
        marks[word] = -1 if is_short else 0
    for k in range(0 if is_short else 4):
        values, size = arrays[2 * k], arrays[2 * k + 1]
        if size == 1:
            _mark_ends(at(values, np.uint8), 1, first, words, arrays.length, marks)
        elif size == 2:
            _mark_ends(at(values, np.uint16), 2, first, words, arrays.length, marks)
        elif size == 4:
            _mark_ends(at(values, np.uint32), 4, first, words, arrays.length, marks)
        elif size == 8:
            _mark_ends(at(values, np.int64), 8, first, words, arrays.length, marks)
    last = 1 << (count - 1 & 63)
    marks[words - 1] = marks[words - 1] & last - 1 | last
    for word in range(words):
        found = list_bits(marks[word], first + 64 * word, ends, found)
    return int(found)


@cache
def _lister() -> Callable[..., int]:
    """The kernel of `ends_of_runs`, which returns their number."""

    def list_all_ends(address: int, marks: int, ends: int) -> int:
        arrays, found = unpack(address, Arrays), variable(0)
        for first in range(0, arrays.length, BLOCK):
            count = min(BLOCK, arrays.length - first)
            found = list_ends(arrays, first, count, at(marks, np.int64), at(ends, np.int64), found)
        return int(found)

    return entry(list_all_ends)


@cache
def _painter(itemsize: int) -> Callable[..., int]:
    """The kernel of `painted_runs`, which equals `np.repeat(values, np.diff(ends, prepend=-1))`."""
    word = getattr(np, f"int{8 * itemsize}")

    def paint(values: int, ends: int, count: int, image: int) -> int:
        start = 0
        for k in range(count):
            stop = at(ends, np.int64)[k] + 1
            fill(at(image, word), start, stop, splat(at(values, word)[k], word, 64))
            start = stop
        return 0

    return entry(paint, itemsize)
