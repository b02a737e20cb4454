"""Choosing and chaining the sources for each input of a plan, and writing their specs."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.sources import argmax, binned, interpolate, resize
from segscore.backends.cpu.sources.elements import PADDING, Walk, Widen, elements, widened
from segscore.backends.cpu.sources.stored import Stored, stored
from segscore.backends.inputs.lookup import Coding, Lookup
from segscore.backends.inputs.plan import ArgmaxRule, Operand, Plan, Resize, ResizedAxis, merge_axes
from segscore.backends.inputs.sort_keys import sort_key_size
from segscore.backends.inputs.views import ITEMSIZE
from segscore.backends.score_bins import real_dtype
from segscore.support.hash_table import hash_table
from segscore.support.rounding import ceil_div, floor_power_of_two, round_up

_FEW_CHANNELS = 16  # With fewer channels than this, making planes beats reducing each pixel (bench logits).
# Room for three inputs of 64 axes, and all else.
_Specs = ctypes.c_int64 * 512


class Keying:
    """How one side's values become keys, and keys become rows or columns.

    `dtype` is that of stored labels, or None for an argmax. With `raw_bytes`, each byte is its own key.
    `codes` is int32 (keys,): each key's row or column. `offsets_address` points at the same as offsets into
    the flat table.
    """

    def __init__(self, lookup: Lookup, side: str, dtype: str | None, raw_bytes: bool = False) -> None:
        coding: Coding = getattr(lookup, side)
        if dtype is None:
            codes = lookup.class_codes(side)
        elif raw_bytes:
            codes = coding.byte_codes(dtype)
        else:
            codes = self._translate(coding, np.dtype(_label_dtype(dtype)), lookup.ignored)
        self.codes, self.raw_bytes = np.array(codes, np.int32), raw_bytes
        self._offsets = self.codes * np.int32(lookup.width if side == "truth" else 1)
        self.codes_address, self.offsets_address = self.codes.ctypes.data, self._offsets.ctypes.data

    def _translate(self, coding: Coding, number: np.dtype[Any], ignored: int) -> list[int]:
        """Work out the `settings` of a `Stored` source. Far values share one key per code."""
        far = {value: code for value, code in coding.far.items() if _holds(number, value)}
        extra = sorted({*far.values(), coding.otherwise, ignored})
        key = {code: len(coding.near) + rank for rank, code in enumerate(extra)}
        keys = {value: key[code] for value, code in far.items()}
        self._hash_table = hash_table(keys)
        (far0, key0), (far1, key1), *_ = *keys.items(), (0, 0), (0, 0)
        last = len(coding.near) - 1 if number.kind == "f" else min(len(coding.near) - 1, np.iinfo(number).max)
        self.settings = {"last_near": last, "otherwise": key[coding.otherwise]}
        self.settings.update(far0=far0, key0=key0, far1=far1, key1=key1)
        slots = len(self._hash_table) if len(keys) > 2 else 0
        self.settings.update(hash_table=self._hash_table.ctypes.data, slots=slots)
        return coding.near + extra


@lru_cache(maxsize=256)
def _keyings(lookup: Lookup, truth: str | None, pred: str | None, masked: bool) -> list[Keying]:
    """The keyings of both sides, from their dtypes.

    One-byte labels are counted in place unless the other side needs wider keys or there is a mask.
    """
    sides = {"truth": truth, "pred": pred}
    in_place = [
        Keying(lookup, side, dtype, bool(dtype and ITEMSIZE[dtype] == 1 and not (masked and side == "truth")))
        for side, dtype in sides.items()
    ]
    if all(len(keys.codes) <= 256 for keys in in_place):
        return in_place
    return [Keying(lookup, side, dtype) for side, dtype in sides.items()]


def _label_dtype(dtype: str) -> str:
    """The dtype that `stored` takes labels of this dtype in."""
    return {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}.get(dtype, dtype)


def _holds(dtype: np.dtype[Any], value: int) -> bool:
    """Whether a dtype can hold exactly this value."""
    if dtype.kind == "f":
        return int(dtype.type(value)) == value
    return bool(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)


class Sources:
    """The sources of one plan: it writes their specs, keeps those alive, and lays out scratch memory.

    A source is known by the address of its spec. `weight_dtype` is what the counter takes weights in; it is
    None for a mask, or if there are none.
    """

    def __init__(self, plan: Plan, tile_pixels: int) -> None:
        self._plan, self.tile_pixels = plan, tile_pixels
        truth, pred = (None if each.argmax_rule else each.dtype for each in (plan.truth, plan.pred))
        self.truth_keys, self.pred_keys = _keyings(plan.lookup, truth, pred, plan.masked)
        most_keys = max(len(self.truth_keys.codes), len(self.pred_keys.codes))
        self.key_dtype = "uint8" if most_keys <= 256 else "uint16"
        amount = "float64" if plan.fractional else "int64"
        self.weight_dtype = amount if plan.weights and not plan.masked else None
        self._kept: list[NDArray[Any]] = []
        self._specs = _Specs()
        self._used = self.scratch_bytes = 0

    def place(self, words: Sequence[int]) -> int:
        """Store a spec and return its address."""
        start, self._used = self._used, self._used + 8 * len(words)
        struct.pack_into(f"{len(words)}q", self._specs, start, *words)
        return ctypes.addressof(self._specs) + start

    def keep(self, array: NDArray[Any]) -> int:
        """Keep an array alive and return its address."""
        self._kept.append(array)
        return array.ctypes.data

    def reserve(self, size: int) -> int:
        """The offset of `size` more bytes of scratch memory."""
        offset, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + round_up(size, 64)
        return offset

    def numbers(self, operand: Operand, dtype: str, copies: int = 1) -> int:
        """The source of an input's elements, as `dtype`. Its buffers have room for so many results."""
        size = max(ITEMSIZE[dtype], operand.itemsize)
        source = self._walk(operand, self._buffer(size, copies))
        if dtype == operand.dtype:
            return source
        return self.place(Widen(widened(operand.dtype, dtype).address, source, self._buffer(size, copies)))

    def bins(self, operand: Operand) -> int:
        """The source of the prediction's bins and amounts."""
        form, rule, dtype = self._plan.lookup.form, operand.argmax_rule, real_dtype(operand.dtype)
        assert rule is not None
        is_curve, step = form.kind == "curves", self._step(ITEMSIZE[dtype])
        function = binned.ranked(dtype) if is_curve else binned.confident(dtype, operand.name == "logits")
        inner, out = self.numbers(operand, dtype, rule.scores), self._buffer(4, 4)
        spec = binned.Binned(
            function=function.address,
            inner=inner,
            out=out,
            step=self._step(4),
            bins=form.bins,
            scores=rule.scores,
            stride=rule.stride,
            inner_step=step,
            planes=self.reserve(8 * rule.scores + 2 * step),
        )
        return self.place(spec)

    def keys(self, operand: Operand, keys: Keying) -> int:
        """The source of an input's keys."""
        if operand.resize and operand.argmax_rule and operand.resize.interpolates:
            return self._linear(operand, operand.resize, operand.argmax_rule)
        if operand.argmax_rule:
            source = self._argmax(operand, operand.argmax_rule)
        elif keys.raw_bytes:
            source = self._walk(operand)
        else:
            dtype = _label_dtype(operand.dtype)
            function, inner = stored(dtype, self.key_dtype).address, self.numbers(operand, dtype)
            source = self.place(Stored(function, inner, self._key_buffer(), **keys.settings))
        return self._nearest(source, operand.resize) if operand.resize else source

    def _buffer(self, itemsize: int, copies: int = 1) -> int:
        return self.reserve(copies * self._step(itemsize))

    def _step(self, itemsize: int) -> int:
        """The bytes in a buffer for one tile. Its padding also keeps buffers from sharing cache sets."""
        return (self.tile_pixels + PADDING) * itemsize

    def _key_buffer(self) -> int:
        return self._buffer(ITEMSIZE[self.key_dtype])

    def _walk(self, operand: Operand, out: int | None = None, channels: int = 1) -> int:
        """The source of an input's elements as they are stored, with so many consecutive ones per pixel."""
        shape, strides = self._plan.shape, operand.strides
        if operand.resize:
            resized = operand.resize.axes
            shape = (*shape[: -len(resized)], *(axis.length for axis in resized))
            strides = (*strides[: -len(resized)], *(axis.stride for axis in resized))
        axes = merge_axes((*shape, channels), (*strides, operand.itemsize))
        if len(axes) == 1:
            axes.append((1, 0))
        words = self.place([word for axis in axes for word in axis])
        out = self._buffer(operand.itemsize) if out is None else out
        return self.place(Walk(elements(operand.itemsize, operand.swapped).address, len(axes), words, out))

    def _argmax(self, operand: Operand, rule: ArgmaxRule) -> int:
        size = sort_key_size(operand.dtype)
        is_last, channels = rule.stride == operand.itemsize, 1
        if is_last and 1 < rule.scores < _FEW_CHANNELS:
            function = argmax.interleaved(operand.dtype, self.key_dtype, rule.scores, rule.unique)
            channels = rule.scores
        elif is_last and rule.scores >= _FEW_CHANNELS and not operand.swapped:
            is_short = size == 2 and not rule.unique
            lanes = 16 if is_short else min(floor_power_of_two(rule.scores), 64 // size)
            vectors = ceil_div(rule.scores, lanes)
            unrolled = vectors if vectors <= 4 else 0
            if is_short:
                function = argmax.tournament(operand.dtype, self.key_dtype, unrolled)
            else:
                function = argmax.along_pixel(operand.dtype, self.key_dtype, lanes, unrolled, rule.unique)
        else:
            planes = min(rule.scores, argmax.PLANES)
            function = argmax.across_planes(operand.dtype, self.key_dtype, planes, rule.unique)
        inner = self._walk(operand, self._buffer(size, max(channels, argmax.PLANES)), channels)
        memory = {"maxima": self._buffer(size, 2), "out": self._key_buffer(), "step": self._step(size)}
        fields = {"floor": rule.floor, "fallback": rule.fallback, **self._rule_fields(rule)}
        return self.place(argmax.Argmax(function.address, inner, **memory, **fields))

    def _rule_fields(self, rule: ArgmaxRule) -> dict[str, int]:
        """The fields that the spec of every source of scores has."""
        stray = self._plan.lookup.stray
        return {"scores": rule.scores, "stride": rule.stride, "first": rule.first, "stray": stray}

    def _as_volume(self, how: Resize) -> list[tuple[ResizedAxis, int]]:
        """The resized axes z, y and x, each with the truth's length. An image has one plane."""
        axes = list(zip(how.axes, self._plan.shape[-len(how.axes) :], strict=True))
        return [(ResizedAxis(1, 0, 1.0), 1), *axes][-3:]

    def _resized(self, function: Any, inner: int, how: Resize, taps: Sequence[Any]) -> resize.Resized:
        """The spec of a resizing source, as far as all modes share it. `taps` are those of z, y and x."""
        axes = self._as_volume(how)
        strip = interpolate.most_outputs(self.tile_pixels, how.x)
        sizes = [length for _, length in axes] + [axis.length for axis, _ in axes]
        return resize.Resized(
            function.address, inner, self._key_buffer(), strip, *sizes, *map(self.keep, taps)
        )

    def _nearest(self, inner: int, how: Resize) -> int:
        taps = [resize.nearest_indices(how.mode, axis, length) for axis, length in self._as_volume(how)]
        return self.place(self._resized(resize.nearest(self.key_dtype), inner, how, taps))

    def _linear(self, operand: Operand, how: Resize, rule: ArgmaxRule) -> int:
        dtype = "float64" if operand.dtype == "float64" else "float32"
        z, y, x = (interpolate.linear_taps(how, axis, length, dtype) for axis, length in self._as_volume(how))
        function = interpolate.linear(dtype, self.key_dtype, len(how.axes) == 3)
        spec = self._resized(function, self.numbers(operand, dtype), how, (z.indices, y.indices, x.indices))
        column_bytes = 2 * rule.scores * ITEMSIZE[dtype]
        cut = interpolate.cut_up(how, y, x, column_bytes, self.tile_pixels)
        with np.errstate(over="ignore"):
            floor = np.array(rule.threshold, dtype)
        blend = interpolate.Blend(
            z_weights=self.keep(z.weights),
            y_weights=self.keep(y.weights),
            x_weights=self.keep(x.weights),
            band=cut.band,
            slabs=self.reserve(cut.slab * column_bytes),
            slab=cut.slab,
            across=self.reserve(cut.pitch * column_bytes),
            pitch=cut.pitch,
            line=self.reserve(interpolate.BLEND * ITEMSIZE[self.key_dtype]),
            floor=self.keep(floor),
            **self._rule_fields(rule),
        )
        return self.place(spec._replace(strip=cut.strip, blend=self.place(blend)))
