"""Adding up amounts by key in a hash table, whose size follows the keys and not their values.

A *key* is three int64. Keys are numbered as they first occur. Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segscore.backends.sample import Sample
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, lowest_bit, unpack
from segscore.simd.vectors import changes
from segscore.support.hash_table import HASH
from segscore.support.rounding import ceil_div
from segscore.support.threads import get_num_threads, run_on_pool

# A thread reads about this many pixels at a time, and looks for the ends of runs in blocks of 64 times 64.
# A table begins with room for so many keys, and grows by this factor (bench/test_objects.py).
_SLAB_PIXELS, _WORDS, _FIRST_ROOM, _GROWTH = 1 << 18, 64, 1 << 11, 8
_MULTIPLIER = HASH - 2**64  # The same bits as an int64.


class _Table(NamedTuple):
    """A hash table as kernels see it."""

    rows: int  # The address of (room, 4) int64: each key, and its amount.
    slots: int  # The address of 2 x room int32: the number of a row plus 1, or 0 if the slot is free.
    room: int  # A power of 2.
    used: int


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

        Those are the true and the predicted ids, of size 0 if there are none, and then both sides' codes. A
        pixel's key is the bits of its two ids, and its true code times 65,536 plus its predicted one.
        """
        done, masks = 0, np.empty(_WORDS, np.int64)
        while done < count:
            done = _pixel_adder()(self._table.ctypes.data, arrays.ctypes.data, done, count, masks.ctypes.data)
            if done < count:
                self._grow()

    def _allocate(self, keys: int) -> None:
        room = 1 << max(keys - 1, 127).bit_length()
        self._rows, self._slots = np.empty((room, 4), np.int64), np.zeros(2 * room, np.int32)
        self._table = np.array(_Table(self._rows.ctypes.data, self._slots.ctypes.data, room, 0))

    def _grow(self) -> None:
        rows = self.rows
        self._allocate(_GROWTH * len(self._rows))
        self.add(*rows.T)


def tally_pixels(
    sample: Sample, truth_ids: NDArray[Any] | None, pred_ids: NDArray[Any] | None
) -> NDArray[np.int64]:
    """The rows of `Tally.add_pixels` for a sample, in the order of memory. Each thread's are apart.

    The ids are dense and in the order of memory.
    """
    pixels, code_size = sample.pixels, np.dtype(sample.dtype).itemsize
    threads = max(1, min(get_num_threads(), pixels // _SLAB_PIXELS))
    share, pending, tallies = (
        ceil_div(pixels, threads),
        iter(range(threads)),
        [Tally() for _ in range(threads)],
    )
    ids = [(0, 0) if each is None else (each.ctypes.data, each.itemsize) for each in (truth_ids, pred_ids)]

    def work(_: object = (truth_ids, pred_ids)) -> None:
        read, maps = sample.reader(), np.empty((2, min(share, _SLAB_PIXELS)), sample.dtype)
        codes = [(side.ctypes.data, code_size) for side in maps]
        for part in pending:
            stop = min((part + 1) * share, pixels)
            for first in range(part * share, stop, _SLAB_PIXELS):
                count = min(_SLAB_PIXELS, stop - first)
                read(first, maps[0, :count], maps[1, :count])
                arrays = [*((address + first * size, size) for address, size in ids), *codes]
                tallies[part].add_pixels(np.array(arrays), count)

    run_on_pool(work, threads)
    return np.concatenate([each.rows for each in tallies])


@helper
def _add(table: _Table, used: int, first: int, second: int, third: int, amount: int) -> int:
    """Add an amount, and return its key's number, which is `used` if the key is new."""
    rows, slots = at(table.rows, np.int64), at(table.slots, np.int32)
    mixed = (first ^ first >> 32) * _MULTIPLIER + (second ^ second >> 32)
    mixed = (mixed ^ mixed >> 29) * _MULTIPLIER + third
    slot = (mixed * _MULTIPLIER >> 32 & 0xFFFFFFFF) * table.room >> 31
    while slots[slot]:
        row = 4 * (slots[slot] - 1)
        if rows[row] == first and rows[row + 1] == second and rows[row + 2] == third:
            rows[row + 3] += amount
            return int(slots[slot] - 1)
        slot = (slot + 1) & (2 * table.room - 1)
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
            number = _add(table, used, a[done * i], b[done * j], c[done * k], amounts[done * n])
            at(numbers, np.int64)[done] = number
            used, done = used + (number == used), done + 1
        at(address, np.int64)[3] = used
        return done

    return entry(add_keys)


@helper
def _value(address: int, size: int, index: int) -> int:
    """The bits of an item of any size."""
    if size <= 1:
        return int(np.int64(at(address, np.uint8)[index])) if size else 0
    if size == 2:
        return int(np.int64(at(address, np.uint16)[index]))
    return int(np.int64(at(address, np.uint32)[index]) if size == 4 else at(address, np.int64)[index])


@helper
def _mark_ends(values: Any, first: int, words: int, masks: Any) -> None:
    for word in range(words):
        masks[word] |= changes(values, first + 64 * word)


@cache
def _pixel_adder() -> Callable[..., int]:
    """The kernel of `Tally.add_pixels`. It stops when the table is nearly full, and returns how far it came.

    for i in range(done, count):
        amounts[truth_ids[i], pred_ids[i], truth_codes[i] << 16 | pred_codes[i]] += 1
    """

    def add_pixels(address: int, arrays: int, done: int, count: int, scratch: int) -> int:
        table, given, masks = unpack(address, _Table), at(arrays, np.int64), at(scratch, np.int64)
        truth, truth_size, pred, pred_size = given[0], given[1], given[2], given[3]
        true_codes, code_size, pred_codes, used = given[4], given[5], given[6], table.used
        while done < count and used + 64 <= table.room:
            first, words = done, min(_WORDS, (count - 1 - done) // 64)
            for word in range(words):
                masks[word] = 0
            for k in range(4):
                values, size = given[2 * k], given[2 * k + 1]
                if size == 1:
                    _mark_ends(at(values, np.uint8), first, words, masks)
                elif size == 2:
                    _mark_ends(at(values, np.uint16), first, words, masks)
                elif size == 4:
                    _mark_ends(at(values, np.uint32), first, words, masks)
                elif size == 8:
                    _mark_ends(at(values, np.int64), first, words, masks)
            if words:
                masks[words - 1] |= -1 << 63
            else:  # No vector may read past the end, so each of the last pixels is a run.
                words, masks[0] = 1, ~(-2 << count - 1 - done)
            for word in range(words):
                ends = masks[word] if used + 64 <= table.room else 0
                while ends:
                    last = first + 64 * word + lowest_bit(ends)
                    ends &= ends - 1
                    codes = _value(true_codes, code_size, last) << 16 | _value(pred_codes, code_size, last)
                    ids = _value(truth, truth_size, last), _value(pred, pred_size, last)
                    used += _add(table, used, ids[0], ids[1], codes, last + 1 - done) == used
                    done = last + 1
        at(address, np.int64)[3] = used
        return done

    return entry(add_pixels)
