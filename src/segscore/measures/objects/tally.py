"""Adding up amounts by key in a hash table, whose size follows the keys and not their values.

A *key* is three int64. Keys are numbered as they first occur. Importing this module loads Numba.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segscore.backends.sample import Batch
from segscore.measures.stretches import BLOCK, Arrays, described, list_ends, take_bits
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, prefetch, rarely, shifted, unpack, variable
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
# The room for a column of the keys of a block. The padding keeps columns from sharing cache sets.
_COLUMN = BLOCK + 72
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
        self,
        arrays: Sequence[NDArray[Any] | None],
        count: int,
        first: int = 0,
        per_sample: int = 2**62,
        gives_up: Callable[[int], bool] = lambda _: False,
    ) -> bool:
        """Add 1 for each of `count` pixels of some flat, dense arrays, from pixel `first` of a batch.

        They are the true and the predicted ids, and then both sides' labels. One that is absent counts as 0.
        A pixel's key is the bits of each id, and then `sample << 32 | true_label << 16 | pred_label`.
        `gives_up` is told now and then which pixel is next. If it says yes, this stops and returns False.
        """
        done, words, scratch = 0, described(arrays, count), np.empty((7, _COLUMN), np.int64)
        given = words.ctypes.data, first, per_sample, scratch.ctypes.data
        while not gives_up(first + (done := _pixel_adder()(self._address, done, *given))):
            if done == count:
                return True
            self._grow()
        return False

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

    Both sides' `ids` are in that order too. The labels are the batch's `stored` bytes if it has those, and
    else codes. It gives None for noise, where a sort is faster.
    """
    threads = max(1, min(get_num_threads(), batch.pixels // _SLAB_PIXELS))
    share, pending = ceil_div(batch.pixels, threads), iter(range(threads))
    found: dict[int, NDArray[np.int64]] = {}
    noisy: list[int] = []

    def add_share(start: int, stop: int) -> NDArray[np.int64]:
        tally = Tally()

        def is_noise(pixel: int) -> bool:
            return bool(noisy) or len(tally.rows) > max(_MANY_KEYS, (pixel - start) // 8)

        for first, labels in _labels(batch, start, stop):
            own = [each if each is None else each[first:] for each in ids]
            if not tally.add_pixels([*own, *labels], len(labels[0]), first, batch.sample_pixels, is_noise):
                noisy.append(start)
                break
        return tally.rows

    def work() -> None:
        for part in pending:
            found[part] = add_share(part * share, min((part + 1) * share, batch.pixels))

    run_on_pool(work, threads)
    return None if noisy else np.concatenate([found[part] for part in range(threads)])


def _labels(batch: Batch, start: int, stop: int) -> Iterator[tuple[int, Sequence[NDArray[Any]]]]:
    """Both sides' labels for some pixels, slab by slab, each with the number of its first pixel."""
    if batch.stored and start < stop:
        yield start, [side.values[start:stop] for side in batch.stored]
        return
    read, maps = batch.reader(), np.empty((2, _SLAB_PIXELS), batch.dtype)
    for first in range(start, stop, _SLAB_PIXELS):
        truth, pred = maps[:, : stop - first]
        read(first, truth, pred)
        yield first, (truth, pred)


@helper
def _add_keys(table: _Table, used: int, columns: Any, steps: Any, count: int, numbers: Any) -> int:
    """Add `count` amounts, for which there must be room, and return how many rows are then used.

        for k in range(count):
            *key, amount = (column[k * step] for column, step in zip(columns, steps))
            numbers[k] = the row of the key, which is added if it is new
            rows[numbers[k], 3] += amount

    Until then `numbers` holds the slot where each search begins, so that those can be fetched ahead.
    """
    rows, slots, size = at(table.rows, np.int64), at(table.slots, np.int32), _SLOTS * table.room
    (a, b, c, amounts), (i, j, m, n) = columns, steps
    for k in range(count):
        mixed = a[k * i] * _MULTIPLIERS[0] + b[k * j] * _MULTIPLIERS[1] + c[k * m] * _MULTIPLIERS[2]
        numbers[k] = (mixed >> 32 & 0xFFFFFFFF) * size >> 32
    fetched = count - 2 * _AHEAD if used > _CACHED else 0
    for k in range(count):
        if k < fetched:
            prefetch(slots, numbers[k + 2 * _AHEAD])
            prefetch(rows, 4 * (slots[numbers[k + _AHEAD]] - 1))
        slot, first, second, third = numbers[k], a[k * i], b[k * j], c[k * m]
        while True:
            number = slots[slot] - 1
            row = shifted(rows, 4 * number)
            if rarely(number < 0):
                number, row = used, shifted(rows, 4 * used)
                row[0], row[1], row[2], row[3] = first, second, third, 0
                slots[slot] = used = used + 1
                break
            if not (row[0] ^ first | row[1] ^ second | row[2] ^ third):
                break
            slot = (slot + 1) & (size - 1)
        row[3] += amounts[k * n]
        numbers[k] = number
    return used


@cache
def _adder() -> Callable[..., int]:
    """The kernel of `Tally.add`. It stops when the table is full, and returns how far it came."""

    def add_keys(address: int, done: int, places: int, count: int, numbers: int) -> int:
        table, words = unpack(address, _Table), at(places, np.int64)
        used, steps = table.used, (words[1], words[3], words[5], words[7])
        while done < count and used < table.room:
            columns = (
                at(words[0] + 8 * done * steps[0], np.int64),
                at(words[2] + 8 * done * steps[1], np.int64),
                at(words[4] + 8 * done * steps[2], np.int64),
                at(words[6] + 8 * done * steps[3], np.int64),
            )
            some = min(BLOCK, count - done, table.room - used)
            used = _add_keys(table, used, columns, steps, some, at(numbers + 8 * done, np.int64))
            done += some
        at(address, np.int64)[3] = used
        return done

    return entry(add_keys)


@cache
def _pixel_adder() -> Callable[..., int]:
    """The kernel of `Tally.add_pixels`.

        for i in range(done, count):
            sample = (first + i) // per_sample
            amounts[truth_ids[i], pred_ids[i], sample << 32 | true_labels[i] << 16 | pred_labels[i]] += 1

    It adds each stretch at once. It stops when the table may get full, and returns how far it came.
    """

    def add_pixels(address: int, done: int, arrays: int, first: int, per_sample: int, scratch: int) -> int:
        table, given, marks = unpack(address, _Table), unpack(arrays, Arrays), at(scratch, np.int64)
        ends, numbers, used = shifted(marks, _COLUMN), shifted(marks, 2 * _COLUMN), table.used
        true_ids, pred_ids = shifted(marks, 3 * _COLUMN), shifted(marks, 4 * _COLUMN)
        codes, amounts = shifted(marks, 5 * _COLUMN), shifted(marks, 6 * _COLUMN)
        columns, one = (true_ids, pred_ids, codes, amounts), np.int64(1)
        while done < given.length and used + BLOCK <= table.room:
            sample, place = divmod(first + done, per_sample)
            pixels = min(BLOCK, given.length - done, per_sample - place)
            count = list_ends(given, done, pixels, marks, ends, variable(0))
            for k in range(4):  # The predicted codes pass through `amounts`.
                take_bits(given[2 * k], given[2 * k + 1], ends, count, columns[k])
            ends[-1] = done - 1
            for k in range(count):
                codes[k], amounts[k] = sample << 32 | codes[k] << 16 | amounts[k], ends[k] - ends[k - 1]
            used = _add_keys(table, used, columns, (one, one, one, one), count, numbers)
            done += pixels
        at(address, np.int64)[3] = used
        return done

    return entry(add_pixels)
