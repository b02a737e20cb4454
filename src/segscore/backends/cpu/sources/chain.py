"""Chaining sources for each input of a plan."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.sources import argmax, resize
from segscore.backends.cpu.sources.elements import PADDING, Walk, Widen, elements, widened
from segscore.backends.cpu.sources.stored import Stored, stored
from segscore.backends.inputs.lookup import Coding, Lookup
from segscore.backends.inputs.plan import ArgmaxRule, Operand, Plan, Resize, merge
from segscore.backends.inputs.views import ITEMSIZE
from segscore.support.hash_table import hash_table

# With fewer channels than this, gathering planes beats reducing each pixel.
_FEW_CHANNELS = 8
# The bytes of x-interpolated scores that one strip of the bilinear resize aims at.
_STRIP_BYTES = 1 << 17
# Room for three inputs of 64 axes, and all else.
_Specs = ctypes.c_int64 * 512


class Keying:
    """How one side's values become keys. `codes` has each key's row or column.

    `dtype` is that of stored labels, or None for an argmax. With `raw_bytes`, each byte is its own key.
    """

    def __init__(self, lookup: Lookup, side: str, dtype: str | None, raw_bytes: bool = False) -> None:
        coding: Coding = getattr(lookup, side)
        if dtype is None:
            codes = lookup.class_codes(side)
        elif raw_bytes:
            codes = coding.byte_codes(dtype)
        else:
            codes = self._translate(coding, np.dtype(_label_dtype(dtype)), ignored=lookup.width - 2)
        self.codes, self.raw_bytes = np.array(codes, np.int32), raw_bytes
        self._offsets = self.codes * np.int32(lookup.width if side == "truth" else 1)
        self.offsets_address = self._offsets.ctypes.data

    def _translate(self, coding: Coding, number: np.dtype[Any], ignored: int) -> list[int]:
        """Work out the `settings` of a `Stored` source. Far values share one key per code."""
        far = {value: code for value, code in coding.far.items() if _holds(number, value)}
        extra = sorted({*far.values(), coding.otherwise, ignored})
        key = {code: len(coding.near) + rank for rank, code in enumerate(extra)}
        keys = {value: key[code] for value, code in far.items()}
        self._table = hash_table(keys)
        first, second, *_ = *keys.items(), (0, 0), (0, 0)
        last = len(coding.near) - 1 if number.kind == "f" else min(len(coding.near) - 1, np.iinfo(number).max)
        slots = len(self._table) if len(keys) > 2 else 0
        self.settings = last, *first, *second, key[coding.otherwise], self._table.ctypes.data, slots
        return coding.near + extra


@lru_cache(maxsize=256)
def keyings(lookup: Lookup, truth: str | None, pred: str | None, masked: bool) -> list[Keying]:
    """One-byte labels are counted in place unless the other side needs wider keys or there is a mask."""
    sides = {"truth": truth, "pred": pred}
    in_place = [
        Keying(lookup, side, dtype, bool(dtype and ITEMSIZE[dtype] == 1 and not (masked and side == "truth")))
        for side, dtype in sides.items()
    ]
    if all(len(keys.codes) <= 256 for keys in in_place):
        return in_place
    return [Keying(lookup, side, dtype) for side, dtype in sides.items()]


def _label_dtype(dtype: str) -> str:
    return {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}.get(dtype, dtype)


def _holds(dtype: np.dtype[Any], value: int) -> bool:
    if dtype.kind == "f":
        return int(dtype.type(value)) == value
    return bool(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)


class Sources:
    """Writes the specs of sources, keeps them alive, and hands out offsets into scratch memory."""

    def __init__(self, plan: Plan, key_dtype: str, tile: int) -> None:
        self._plan, self._key, self._tile = plan, key_dtype, tile
        self._kept: list[Any] = []
        self._specs = _Specs()
        self._address, self._used = ctypes.addressof(self._specs), 0
        self.scratch_bytes = 0

    def place(self, words: Sequence[int]) -> int:
        """Store a spec and return its address."""
        start, self._used = self._used, self._used + 8 * len(words)
        struct.pack_into(f"{len(words)}q", self._specs, start, *words)
        return self._address + start

    def keep(self, array: NDArray[Any]) -> int:
        """Keep an array alive and return its address."""
        self._kept.append(array)
        return array.ctypes.data

    def reserve(self, size: int) -> int:
        """The offset of `size` more bytes of scratch memory."""
        offset, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes - -size // 64 * 64
        return offset

    def numbers(self, operand: Operand, dtype: str) -> int:
        """The source of an input's elements, as `dtype`."""
        source = self._walk(operand)
        if dtype == operand.dtype:
            return source
        return self.place(Widen(widened(operand.dtype, dtype).address, source, self._buffer(ITEMSIZE[dtype])))

    def keys(self, operand: Operand, keys: Keying) -> int:
        """The source of an input's keys."""
        self._kept.append(keys)
        if operand.resize and operand.argmax_rule and operand.resize.mode == "bilinear":
            return self._bilinear(operand, operand.resize, operand.argmax_rule)
        if operand.argmax_rule:
            source = self._argmax(operand, operand.argmax_rule)
        elif keys.raw_bytes:
            source = self._walk(operand)
        else:
            dtype = _label_dtype(operand.dtype)
            function, inner = stored(dtype, self._key).address, self.numbers(operand, dtype)
            source = self.place(Stored(function, inner, self._key_buffer(), *keys.settings))
        return self._nearest(source, operand.resize) if operand.resize else source

    def _buffer(self, itemsize: int, copies: int = 1) -> int:
        return self.reserve(copies * self._step(itemsize))

    def _step(self, itemsize: int) -> int:
        # The padding also keeps buffers from sharing cache sets.
        return (self._tile + PADDING) * itemsize

    def _key_buffer(self) -> int:
        return self._buffer(ITEMSIZE[self._key])

    def _walk(self, operand: Operand, out: int | None = None) -> int:
        shape, strides = self._plan.shape, operand.strides
        if operand.resize:
            y, x = operand.resize.y, operand.resize.x
            shape, strides = (*shape[:-2], y.length, x.length), (*strides[:-2], y.stride, x.stride)
        axes = merge(shape, strides)
        axes += [(1, 0)] * (len(axes) == 1)
        function, words = (
            elements(operand.itemsize, operand.swapped).address,
            [w for axis in axes for w in axis],
        )
        return self.place(
            Walk(
                function, len(axes), self.place(words), self._buffer(operand.itemsize) if out is None else out
            )
        )

    def _argmax(self, operand: Operand, argmax_rule: ArgmaxRule) -> int:
        size = argmax.key_size(operand.dtype)
        if (
            argmax_rule.stride == operand.itemsize
            and argmax_rule.scores >= _FEW_CHANNELS
            and not operand.swapped
        ):
            lanes = min(1 << argmax_rule.scores.bit_length() - 1, 64 // size)
            vectors = -(-argmax_rule.scores // lanes)
            unrolled = vectors if vectors <= 4 else 0
            function = argmax.along_pixel(operand.dtype, self._key, lanes, unrolled, argmax_rule.unique)
        else:
            planes = min(argmax_rule.scores, argmax.PLANES)
            function = argmax.across_planes(operand.dtype, self._key, planes, argmax_rule.unique)
        inner = self._walk(operand, self._buffer(size, argmax.PLANES))
        rest = self._plan.lookup.width - 1, self._step(size), self._buffer(size, 2)
        return self.place(
            argmax.Argmax(
                function.address, inner, self._key_buffer(), argmax_rule.scores, *argmax_rule.words(), *rest
            )
        )

    def _span(self, how: Resize) -> int:
        """The most output columns whose source columns fit in a tile."""
        return max(1, int((self._tile - 4) / max(how.x.scale * 1.01, 1)))

    def _nearest(self, inner: int, how: Resize) -> int:
        height, width = self._plan.shape[-2:]
        ys, xs = resize.nearest_indices(how, how.y, height), resize.nearest_indices(how, how.x, width)
        head = resize.nearest(self._key).address, inner, self._key_buffer()
        sizes = height, width, how.y.length, how.x.length
        return self.place(resize.Nearest(*head, *sizes, self.keep(ys), self.keep(xs), self._span(how)))

    def _bilinear(self, operand: Operand, how: Resize, argmax_rule: ArgmaxRule) -> int:
        dtype = "float64" if operand.dtype == "float64" else "float32"
        (height, width), size = self._plan.shape[-2:], ITEMSIZE[dtype]
        ys, y_weights = resize.bilinear_taps(how, how.y, height, dtype)
        xs, x_weights = resize.bilinear_taps(how, how.x, width, dtype, resize.BLEND)
        pitch = max(_STRIP_BYTES // (2 * size * argmax_rule.scores) // resize.BLEND * resize.BLEND, 256)
        with np.errstate(over="ignore"):
            floor = np.array(argmax_rule.threshold, dtype)
        spec = resize.Bilinear(
            function=resize.bilinear(dtype, self._key).address,
            inner=self.numbers(operand, dtype),
            out=self._key_buffer(),
            height=height,
            width=width,
            source_height=how.y.length,
            source_width=how.x.length,
            ys=self.keep(ys),
            y_weights=self.keep(y_weights),
            xs=self.keep(xs),
            x_weights=self.keep(x_weights),
            strip=min(pitch, self._span(how)),
            pitch=pitch,
            rows=self.reserve(2 * argmax_rule.scores * pitch * size),
            line=self._key_buffer(),
            scores=argmax_rule.scores,
            stride=argmax_rule.stride,
            floor=self.keep(floor),
            first=argmax_rule.first,
            stray=self._plan.lookup.width - 1,
        )
        return self.place(spec)
