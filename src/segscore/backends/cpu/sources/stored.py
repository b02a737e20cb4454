"""The source for stored labels: values of any dtype become the counter's one- or two-byte keys.

A near value is its own key, so maps and most ignored values cost nothing here.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.cpu.sources.elements import step_back, storage
from segscore.backends.inputs.views import ITEMSIZE
from segscore.simd.hash_table import look_up
from segscore.simd.jit import callback
from segscore.simd.memory import at, lowest_bit, prefetch, read, unpack
from segscore.simd.vectors import bits, convert, load, store, where
from segscore.support.hash_table import HASH


class Stored(NamedTuple):
    """Two far values are compared in vectors. If `slots` is not 0, the rest are in the hash table."""

    function: int
    inner: int
    out: int
    last_near: int
    far0: int
    key0: int
    far1: int
    key1: int
    otherwise: int
    table: int
    slots: int


@cache
def stored(dtype: str, key_dtype: str) -> Any:
    """The source of keys for labels of this dtype, which is not half precision or bool."""
    number, key, size = storage(dtype), storage(key_dtype), ITEMSIZE[dtype]
    lanes = max(16, 64 // max(size, ITEMSIZE[key_dtype]))
    is_float, is_uint64 = dtype.startswith("float"), dtype == "uint64"

    def translate(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Stored)
        values, out = at(read(s.inner, base, start, count, scratch), number), at(scratch + s.out, key)
        for index in range(0, count, lanes):
            i = step_back(index, count, lanes)
            for line in range(0, lanes, 64 // size):
                prefetch(values, i + line + min(count, 1024))
            vector = load(values, i, lanes)
            near = (vector >= 0) & (vector <= s.last_near)
            if is_float:
                whole = convert(where(near, vector, 0), np.int32)
                near = convert(whole, number) == vector
                keys = convert(whole, key)
            else:
                keys = convert(vector, key)
            first, second = vector == s.far0, vector == s.far1
            keys = where(near, keys, where(first, s.key0, where(second, s.key1, keys * 0 + s.otherwise)))
            store(out, i, keys)
            unknown = ~bits(near | first | second) & (1 << lanes - 1 << 1) - 1 if s.slots else 0
            while unknown:
                lane = i + lowest_bit(unknown)
                unknown &= unknown - 1
                value = values[lane]
                if is_float and not (-(2.0**63) <= value < 2.0**63 and value == np.int64(value)):
                    continue
                if not (is_uint64 and np.int64(value) < 0):
                    out[lane] = look_up(s.table, s.slots, np.int64(value), s.otherwise)
        return int(scratch + s.out)

    return callback(translate, dtype, key_dtype, HASH)
