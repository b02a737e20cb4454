"""Turning the colours of an image into small numbers, with one look-up per run of equal pixels."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer
from segscore.labels.arguments import Color
from segscore.simd.hash_table import look_up
from segscore.simd.jit import entry
from segscore.simd.memory import at, lowest_bit
from segscore.simd.vectors import bits, load, splat, store
from segscore.support.hash_table import HASH, hash_table


class ColorTable:
    """A colour table: a code, such as a class, for each of some colours, and `otherwise` for the rest."""

    def __init__(self, codes: Mapping[Color, int], otherwise: int) -> None:
        self._slots = hash_table({r | g << 8 | b << 16: code for (r, g, b), code in codes.items()})
        self._otherwise = otherwise
        self._dtype = np.dtype(np.uint8 if max(otherwise, *codes.values()) < 256 else np.uint16)

    def apply(self, pixels: NDArray[np.uint8], buffer: Buffer) -> tuple[NDArray[Any], bool]:
        """The code of each pixel, and whether every colour was in the colour table.

        `pixels` is (*shape, 3), or (*shape, 4) with an alpha that is not read. The codes are of `shape`, and
        live in `buffer`.
        """
        pixels = np.ascontiguousarray(pixels)
        count = math.prod(pixels.shape[:-1])
        codes = buffer.take((count + 64) * self._dtype.itemsize)[: count * self._dtype.itemsize]
        slots = self._slots.ctypes.data, len(self._slots)
        kernel = _kernel(pixels.shape[-1], self._dtype.name)
        unknown = kernel(pixels.ctypes.data, buffer.address, count, *slots, self._otherwise)
        return codes.view(self._dtype).reshape(pixels.shape[:-1]), not unknown


_GREYS = ColorTable({(value, value, value): value for value in range(256)}, 0)


def grey_values(pixels: NDArray[Any], buffer: Buffer) -> NDArray[Any] | None:
    """The grey of each of (*shape, channels) pixels, as `shape`, or None if any pixel is coloured."""
    if pixels.dtype == np.uint8:
        values, grey = _GREYS.apply(pixels, buffer)
        return values if grey else None
    return None if is_colored(pixels).any() else pixels[..., 0]


def is_colored(pixels: NDArray[Any]) -> NDArray[np.bool_]:
    """Where R, G and B of (*shape, channels) pixels are not all equal, as `shape`."""
    colored: NDArray[np.bool_] = (pixels[..., 0] != pixels[..., 1]) | (pixels[..., 0] != pixels[..., 2])
    return colored


@cache
def _kernel(step: int, name: str) -> Callable[..., int]:
    """The kernel for pixels of `step` bytes, and codes of the dtype `name`.

    It takes the addresses of `pixels`, (count, step), of `codes`, (count + 64,), whose end it may overwrite,
    and of a hash table of `slots` rows. It equals:

        unknown = 0
        for i in range(count):
            red, green, blue = pixels[i, :3]
            color = red | green << 8 | blue << 16
            codes[i] = hashed.get(color, otherwise)
            unknown |= color not in hashed
        return unknown
    """
    dtype = getattr(np, name)

    def color_codes(source: int, target: int, count: int, hashed: int, slots: int, otherwise: int) -> int:
        pixels, codes = at(source, np.uint8), at(target, dtype)
        i = unknown = 0
        while i < count:
            first = i * step
            color = np.int64(pixels[first]) | np.int64(pixels[first + 1]) << 8
            color |= np.int64(pixels[first + 2]) << 16
            code = look_up(hashed, slots, color, -1)
            if code < 0:
                code, unknown = otherwise, 1
            codes[i] = code
            i += 1
            while i * step + 64 <= count * step:  # Repeat the code up to the next pixel that differs.
                store(codes, i, splat(code, dtype, 32))
                changes = bits(load(pixels, i * step, 64) != load(pixels, (i - 1) * step, 64))
                if changes:
                    i += lowest_bit(changes) // step
                    break
                i += 64 // step
        return unknown

    return entry(color_codes, step, name, HASH)
