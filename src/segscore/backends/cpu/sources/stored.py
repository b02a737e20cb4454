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
from segscore.simd.jit import callback, helper
from segscore.simd.memory import at, lowest_bit, prefetch, read, unpack
from segscore.simd.vectors import bits, convert, load, reinterpret, store, union, where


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


@helper
def _keys(own: Any, near: Any, first: Any, second: Any, s: Stored) -> Any:
    """Each lane's key: its `own` if it is near, that of the first or the second far value, or `otherwise`."""
    return where(near, own, where(first, s.key0, where(second, s.key1, own * 0 + s.otherwise)))


@helper
def _as_short(value: int) -> int:
    """A far value for comparing in 16 bits. If it does not fit, then 0, which stands for no far value."""
    return value if -32768 <= value < 32768 else 0


@cache
def stored(dtype: str, key_dtype: str) -> Any:
    """The source of keys for labels of this dtype, which is not half precision or bool.

        for i, value in enumerate(inner[:count]):
            out[i] = value if value in range(last_near + 1) else far.get(value, otherwise)

    A fraction or a NaN is in neither, and so gets `otherwise`. Wide values are compared in 16 bits where a
    whole vector of them fits, which halves the work without AVX-512 (bench labels, wide dtypes).
    """
    number, key, size = storage(dtype), storage(key_dtype), ITEMSIZE[dtype]
    is_float, is_uint64, is_wide = dtype.startswith("float"), dtype == "uint64", size > 2
    lanes = 64 if size == 1 else 32
    integer = (
        storage(f"int{8 * size}") if is_wide else number
    )  # A byte keeps its sign, since a key may be wider.
    lowest = 0 if dtype.startswith("uint") else -256  # Values from here on, in 15 bits, fit.
    # Adding this to a float rounds it to a whole number, and leaves that number in the low bits of the sum.
    rounder = number(1.5 * 2 ** np.finfo(number).nmant if is_float else 0)
    rounder_bits = rounder.view(integer)

    def translate(spec: int, base: int, start: int, count: int, scratch: int) -> int:
        s = unpack(spec, Stored)
        values, out = at(read(s.inner, base, start, count, scratch), number), at(scratch + s.out, key)
        last_short, short0, short1 = min(s.last_near, 32767), _as_short(s.far0), _as_short(s.far1)
        for index in range(0, count, lanes):
            i = step_back(index, count, lanes)
            for line in range(0, lanes, 64 // size):
                prefetch(values, i + line + min(count, 1024))
            vector = load(values, i, lanes)
            if is_float:
                whole = reinterpret(vector + rounder, integer) - rounder_bits
                lost = reinterpret(vector + rounder - rounder, integer) ^ reinterpret(vector, integer)
                fits = union(lost | (whole - lowest) & -32768) == 0
            else:
                whole = reinterpret(vector, integer)
                fits = is_wide and union(whole - lowest) >> 15 == 0
            if fits:
                short = convert(whole, np.uint16)
                store(out, i, _keys(short, short <= last_short, short == short0, short == short1, s))
            else:
                near = (vector >= 0) & (vector <= s.last_near)
                if is_float:
                    near = near & (vector + rounder - rounder == vector)
                store(out, i, _keys(convert(whole, key), near, vector == s.far0, vector == s.far1, s))
            unknown = bits(load(out, i, lanes) == s.otherwise) if s.slots else 0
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
