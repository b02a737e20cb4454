"""Adding up amounts by key in a hash table, whose size follows the keys and not their values.

A *key* is three int64. Keys are numbered as they first occur. Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segscore.backends.sample import Sample
from segscore.measures.runs import PADDING
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, prefetch, unpack, variable
from segscore.simd.vectors import changes, list_bits
from segscore.support.hash_table import HASH
from segscore.support.rounding import ceil_div
from segscore.support.threads import get_num_threads, run_on_pool

# A thread reads about this many pixels at a time, and lists the ends of their runs in blocks of 64 times 64.
_SLAB_PIXELS, _WORDS = 1 << 18, 64
# A table begins with room for so many keys, grows by this factor, and has this many slots for each row.
_FIRST_ROOM, _GROWTH, _SLOTS = 1 << 13, 4, 4
# Pixels with more keys than this, and more than one in eight, are noise (all from bench/test_objects.py).
_MANY_KEYS = 1 << 17
# With more keys than this, a table leaves the cache, and is fetched so many keys ahead.
_CACHED, _AHEAD = 1 << 14, 12
# Odd numbers with well-mixed bits, as int64.
_MULTIPLIERS = HASH - 2**64, 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D


class _Table(NamedTuple):
    """A hash table as kernels see it."""

    rows: int  # The address of (room, 4) int64: each key, and its amount.
    slots: int  # The address of `_SLOTS` x room int32: the number of a row plus 1, or 0 if the slot is free.
    room: int  # A power of 2.
    used: int


class _Arrays(NamedTuple):
    """The address and the item size of each array of `Tally.add_pixels`."""

    truth: int
    truth_size: int
    pred: int
    pred_size: int
    true_codes: int
    true_code_size: int
    pred_codes: int
    pred_code_size: int


class Tally:
    """Amounts by key."""

    def __init__(self, room: int = _FIRST_ROOM) -> None:
        self._allocate(room)

    @property
    def rows(self) -> NDArray[np.int64]:
        """(keys, 4): each key, and its amount."""
        return self._rows[: self._table[-1]]

    def add(
        self, first: ArrayLike, second: ArrayLike, third: ArrayLike, amounts: ArrayLike
    ) -> NDArray[np.int64]:
        """Add amounts under keys, and return the number of each key. Any but `first` may be one integer."""
        columns = [np.asarray(each, np.int64) for each in (first, second, third, amounts)]
        places = np.array([(each.ctypes.data, each.strides[0] // 8 if each.ndim else 0) for each in columns])
        numbers, done = np.empty(len(columns[0]), np.int64), 0
        while done < len(numbers):
            done = _adder()(
                self._table.ctypes.data, places.ctypes.data, done, len(numbers), numbers.ctypes.data
            )
            if done < len(numbers):
                self._grow()
        return numbers

    def add_pixels(self, arrays: NDArray[np.int64], count: int) -> None:
        """Add 1 for each of `count` pixels. `arrays` has the address and the item size of four dense arrays.

        Those are the true and the predicted ids, of size 0 if there are none, and then both sides' codes.
        Each has `PADDING` more items. A pixel's key is the bits of each of its two ids, and then
        `true_code << 16 | pred_code`.
        """
        done, scratch = 0, np.empty(_WORDS * (1 + 32) + 2, np.int64)
        while done < count:
            done = _pixel_adder()(
                self._table.ctypes.data, arrays.ctypes.data, done, count, scratch.ctypes.data
            )
            if done < count:
                self._grow()

    def _allocate(self, keys: int) -> None:
        room = 1 << max(keys - 1, 1).bit_length()
        self._rows, self._slots = np.empty((room, 4), np.int64), np.zeros(_SLOTS * room, np.int32)
        self._table = np.array(_Table(self._rows.ctypes.data, self._slots.ctypes.data, room, 0))

    def _grow(self) -> None:
        rows = self.rows
        self._allocate(_GROWTH * len(self._rows))
        self.add(*rows.T)


def tally_pixels(sample: Sample, ids: Sequence[NDArray[Any] | None]) -> NDArray[np.int64] | None:
    """The rows of `Tally.add_pixels` for a sample, in the order of memory, with each thread's apart.

    Both sides' `ids` are dense and in the order of memory. It gives None for noise, where a sort is faster.
    """
    pixels = sample.pixels
    ids = [each if each is None else each.view(f"u{each.itemsize}") for each in ids]  # In any byte order.
    threads = max(1, min(get_num_threads(), pixels // _SLAB_PIXELS))
    share, pending = ceil_div(pixels, threads), iter(range(threads))
    tallies = [Tally() for _ in range(threads)]
    noisy: list[int] = []

    def work() -> None:
        read, maps = sample.reader(), np.empty((2, min(share, _SLAB_PIXELS) + PADDING), sample.dtype)
        for part in pending:
            tally, start, stop = tallies[part], part * share, min((part + 1) * share, pixels)
            for first in range(start, stop, _SLAB_PIXELS):
                count = min(_SLAB_PIXELS, stop - first)
                read(first, maps[0, :count], maps[1, :count])
                _add_slab(tally, [each if each is None else each[first:] for each in ids], maps, count)
                if noisy or len(tally.rows) > max(_MANY_KEYS, (first + count - start) // 8):
                    noisy.append(part)
                    return

    run_on_pool(work, threads)
    return None if noisy else np.concatenate([each.rows for each in tallies])


def _add_slab(tally: Tally, ids: Sequence[NDArray[Any] | None], maps: NDArray[Any], count: int) -> None:
    """Add `count` pixels to a tally. The last of the user's ids have no padding after them, so are copied."""
    safe = max(0, min([count, *(len(each) - PADDING for each in ids if each is not None)]))
    parts = [(safe, [*ids, *maps])]
    if safe < count:
        copies = (each if each is None else np.resize(each[safe:count], 2 * PADDING) for each in ids)
        parts.append((count - safe, [*copies, *maps[:, safe:]]))
    for length, arrays in parts:
        places = [
            (maps.ctypes.data, 0) if each is None else (each.ctypes.data, each.itemsize) for each in arrays
        ]
        tally.add_pixels(np.array(places), length)


@helper
def _slot(table: _Table, first: int, second: int, third: int) -> int:
    """Where the search for a key begins."""
    mixed = first * _MULTIPLIERS[0] + second * _MULTIPLIERS[1] + third * _MULTIPLIERS[2]
    return (mixed >> 32 & 0xFFFFFFFF) * table.room * _SLOTS >> 32


@helper
def _fetch(table: _Table, far: int, near: int) -> None:
    """Start loading the slot of a key that is far ahead, and the row in the slot of a nearer one."""
    slots = at(table.slots, np.int32)
    prefetch(slots, far)
    prefetch(at(table.rows, np.int64), 4 * (slots[near] - 1))


@helper
def _add(table: _Table, used: int, first: int, second: int, third: int, amount: int) -> int:
    """Add an amount, and return its key's number, which is `used` if the key is new."""
    rows, slots = at(table.rows, np.int64), at(table.slots, np.int32)
    slot = _slot(table, first, second, third)
    while slots[slot]:
        row = 4 * (slots[slot] - 1)
        if not (rows[row] ^ first | rows[row + 1] ^ second | rows[row + 2] ^ third):
            rows[row + 3] += amount
            return int(slots[slot] - 1)
        slot = (slot + 1) & (_SLOTS * table.room - 1)
    slots[slot], row = used + 1, 4 * used
    rows[row], rows[row + 1], rows[row + 2], rows[row + 3] = first, second, third, amount
    return used


@cache
def _adder() -> Callable[..., int]:
    """The kernel of `Tally.add`. It stops when the table is full, and returns how far it came."""

    def add_keys(address: int, columns: int, done: int, count: int, numbers: int) -> int:
        table, places = unpack(address, _Table), at(columns, np.int64)
        a, b, c, amounts = (
            at(places[0], np.int64),
            at(places[2], np.int64),
            at(places[4], np.int64),
            at(places[6], np.int64),
        )
        used, (i, j, k, n) = table.used, (places[1], places[3], places[5], places[7])
        while done < count and used < table.room:
            if used > _CACHED and done + 2 * _AHEAD < count:
                far, near = done + 2 * _AHEAD, done + _AHEAD
                _fetch(
                    table,
                    _slot(table, a[far * i], b[far * j], c[far * k]),
                    _slot(table, a[near * i], b[near * j], c[near * k]),
                )
            number = _add(table, used, a[done * i], b[done * j], c[done * k], amounts[done * n])
            at(numbers, np.int64)[done] = number
            used, done = used + (number == used), done + 1
        at(address, np.int64)[3] = used
        return done

    return entry(add_keys)


@helper
def _item(address: int, size: int, index: int) -> int:
    """The bits of an item of any size, or 0 for size 0. It reads eight bytes."""
    return int(at(address + size * index, np.int64)[0] & ~(-1 << 4 * size << 4 * size))


@helper
def _key(a: _Arrays, pixel: int) -> tuple[int, int, int]:
    """A pixel's key."""
    codes = _item(a.true_codes, a.true_code_size, pixel) << 16 | _item(a.pred_codes, a.pred_code_size, pixel)
    return _item(a.truth, a.truth_size, pixel), _item(a.pred, a.pred_size, pixel), codes


@helper
def _mark_ends(values: Any, size: int, first: int, words: int, masks: Any) -> None:
    for word in range(words):
        for line in range(size):
            prefetch(values, first + 64 * (word + _WORDS) + line * (64 // size))
        masks[word] |= changes(values, first + 64 * word)


@helper
def _list_ends(arrays: _Arrays, first: int, count: int, masks: Any, ends: Any) -> int:
    """List the last pixel of each run among `count` pixels, and return their number."""
    words, found = (count + 63) // 64, variable(0)
    for word in range(words):
        masks[word] = 0
    for k in range(4):
        values, size = arrays[2 * k], arrays[2 * k + 1]
        if size == 1:
            _mark_ends(at(values, np.uint8), 1, first, words, masks)
        elif size == 2:
            _mark_ends(at(values, np.uint16), 2, first, words, masks)
        elif size == 4:
            _mark_ends(at(values, np.uint32), 4, first, words, masks)
        elif size == 8:
            _mark_ends(at(values, np.int64), 8, first, words, masks)
    last = 1 << (count - 1 & 63)
    masks[words - 1] = masks[words - 1] & last - 1 | last
    for word in range(words):
        found = list_bits(masks[word], first + 64 * word, ends, found)
    return int(found)


@cache
def _pixel_adder() -> Callable[..., int]:
    """The kernel of `Tally.add_pixels`.

        for i in range(done, count):
            amounts[truth_ids[i], pred_ids[i], truth_codes[i] << 16 | pred_codes[i]] += 1

    It stops when the table may get full, and returns how far it came.
    """

    def add_pixels(address: int, arrays: int, done: int, count: int, scratch: int) -> int:
        table, given = unpack(address, _Table), unpack(arrays, _Arrays)
        masks, ends = at(scratch, np.int64), at(scratch + 8 * _WORDS, np.int32)
        used = table.used
        while done < count and used + 64 * _WORDS <= table.room:
            runs = _list_ends(given, done, min(64 * _WORDS, count - done), masks, ends)
            for k in range(runs):
                if used > _CACHED and k + 2 * _AHEAD < runs:
                    far, near = _key(given, ends[k + 2 * _AHEAD]), _key(given, ends[k + _AHEAD])
                    _fetch(
                        table, _slot(table, far[0], far[1], far[2]), _slot(table, near[0], near[1], near[2])
                    )
                last: Any = np.int64(ends[k])
                true_id, pred_id, codes = _key(given, last)
                used += _add(table, used, true_id, pred_id, codes, last + 1 - done) == used
                done = last + 1
        at(address, np.int64)[3] = used
        return done

    return entry(add_pixels)
