"""Adding up amounts by key in a hash table, whose size follows the keys and not their values.

A *key* is three int64. Keys are numbered as they first occur. Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segscore.backends.sample import Batch
from segscore.measures.stretches import BLOCK, WORDS, Arrays, dense, described, item, list_ends
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, prefetch, unpack, variable
from segscore.support.hash_table import HASH
from segscore.support.rounding import ceil_div
from segscore.support.threads import get_num_threads, run_on_pool

# A thread reads about this many pixels at a time.
_SLAB_PIXELS = 1 << 18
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
        given = places.ctypes.data, len(numbers), numbers.ctypes.data
        while (done := _adder()(self._address, done, *given)) < len(numbers):
            self._grow()
        return numbers

    def add_pixels(
        self, arrays: Sequence[NDArray[Any] | None], count: int, first: int, per_sample: int
    ) -> None:
        """Add 1 for each of `count` pixels of some `dense` arrays, which begin at pixel `first` of a batch.

        They are the true and the predicted ids, and then both sides' codes. One that is absent counts as 0.
        A pixel's key is the bits of each id, and then `sample << 32 | true_code << 16 | pred_code`.
        """
        done, words, scratch = 0, described(arrays, count), np.empty(WORDS + BLOCK + 4, np.int64)
        given = words.ctypes.data, first, per_sample, scratch.ctypes.data
        while (done := _pixel_adder()(self._address, done, *given)) < count:
            self._grow()

    def _allocate(self, keys: int) -> None:
        room = 1 << max(keys - 1, 1).bit_length()
        self._rows, self._slots = np.empty((room, 4), np.int64), np.zeros(_SLOTS * room, np.int32)
        self._table = np.array(_Table(self._rows.ctypes.data, self._slots.ctypes.data, room, 0))
        self._address = self._table.ctypes.data

    def _grow(self) -> None:
        rows = self.rows
        self._allocate(_GROWTH * len(self._rows))
        self.add(*rows.T)


def from_bits(bits: NDArray[np.int64], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The ids whose bits are in the keys of `Tally.add_pixels`."""
    return bits.astype(f"u{dtype.itemsize}").view(dtype)


def tally_pixels(batch: Batch, ids: Sequence[NDArray[Any] | None]) -> NDArray[np.int64] | None:
    """The rows of `Tally.add_pixels` for a batch, in the reader's order, with each thread's apart.

    Both sides' `ids` are in that order too. It gives None for noise, where a sort is faster.
    """
    pixels, ids = batch.pixels, [each if each is None else dense(each) for each in ids]
    threads = max(1, min(get_num_threads(), pixels // _SLAB_PIXELS))
    share, pending = ceil_div(pixels, threads), iter(range(threads))
    tallies = [Tally() for _ in range(threads)]
    noisy: list[int] = []

    def work() -> None:
        read, (truth, pred) = batch.reader(), np.empty((2, min(share, _SLAB_PIXELS)), batch.dtype)
        for part in pending:
            tally, start, stop = tallies[part], part * share, min((part + 1) * share, pixels)
            for first in range(start, stop, _SLAB_PIXELS):
                count = min(_SLAB_PIXELS, stop - first)
                read(first, truth[:count], pred[:count])
                own = [each if each is None else each[first:] for each in ids]
                tally.add_pixels([*own, truth, pred], count, first, batch.sample_pixels)
                if noisy or len(tally.rows) > max(_MANY_KEYS, (first + count - start) // 8):
                    noisy.append(part)
                    return

    run_on_pool(work, threads)
    return None if noisy else np.concatenate([each.rows for each in tallies])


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

    def add_keys(address: int, done: int, columns: int, count: int, numbers: int) -> int:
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
def _key(a: Arrays, pixel: int, sample: int) -> tuple[int, int, int]:
    """A pixel's key."""
    codes = item(a.third, a.third_size, pixel) << 16 | item(a.fourth, a.fourth_size, pixel)
    return item(a.first, a.first_size, pixel), item(a.second, a.second_size, pixel), sample << 32 | codes


@cache
def _pixel_adder() -> Callable[..., int]:
    """The kernel of `Tally.add_pixels`.

        for i in range(done, count):
            sample = (first + i) // per_sample
            amounts[truth_ids[i], pred_ids[i], sample << 32 | truth_codes[i] << 16 | pred_codes[i]] += 1

    It stops when the table may get full, and returns how far it came.
    """

    def add_pixels(address: int, done: int, arrays: int, first: int, per_sample: int, scratch: int) -> int:
        table, given = unpack(address, _Table), unpack(arrays, Arrays)
        marks, ends, used = at(scratch, np.int64), at(scratch + 8 * WORDS, np.int64), table.used
        while done < given.length and used + BLOCK <= table.room:
            sample, place = divmod(first + done, per_sample)
            count = min(BLOCK, given.length - done, per_sample - place)
            runs = list_ends(given, done, count, marks, ends, variable(0))
            for k in range(runs):
                if used > _CACHED and k + 2 * _AHEAD < runs:
                    far, near = (
                        _key(given, ends[k + 2 * _AHEAD], sample),
                        _key(given, ends[k + _AHEAD], sample),
                    )
                    _fetch(
                        table, _slot(table, far[0], far[1], far[2]), _slot(table, near[0], near[1], near[2])
                    )
                true_id, pred_id, codes = _key(given, ends[k], sample)
                used += _add(table, used, true_id, pred_id, codes, ends[k] + 1 - done) == used
                done = ends[k] + 1
        at(address, np.int64)[3] = used
        return done

    return entry(add_pixels)
