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


class Stored(NamedTuple):
    """The spec of `stored`. Two far values are compared in vectors, and any others are hashed."""

    function: int  # The address of the source.
    inner: int  # The spec of the source of the values.
    out: int  # The offset in scratch memory of the result.
    last_near: int  # Values from 0 to this are their own keys.
    far0: int  # The first far value; 0 if there is none.
    key0: int  # Its key.
    far1: int  # The second far value; 0 if there is none.
    key1: int  # Its key.
    otherwise: int  # The key of a value that is not listed.
    hash_table: int  # The address of the hash table from far values to keys.
    slots: int  # Its length; 0 if there are at most two far values.


@cache
def stored(dtype: str, key_dtype: str) -> Any:
    """The source of keys for labels of this dtype, which is not half precision or bool.

        for i, value in enumerate(inner[:count]):
            out[i] = value if value in range(last_near + 1) else far.get(value, otherwise)

    A fraction or a NaN is in neither, and so gets `otherwise`.
    """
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
            unknown = bits((near | first | second) == 0) if s.slots else 0
            while unknown:
                lane = i + lowest_bit(unknown)
                unknown &= unknown - 1
                value = values[lane]
                if is_float and not (-(2.0**63) <= value < 2.0**63 and value == np.int64(value)):
                    continue
                if not (is_uint64 and np.int64(value) < 0):
                    out[lane] = look_up(s.hash_table, s.slots, np.int64(value), s.otherwise)
        return int(scratch + s.out)

    return callback(translate, dtype, key_dtype)
