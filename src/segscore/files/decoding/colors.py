"""Turning colours into codes, with one look-up per run of equal pixels."""

from __future__ import annotations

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
    """Codes for some colours, and the code `otherwise` for all the rest."""

    def __init__(self, codes: Mapping[Color, int], otherwise: int) -> None:
        self._slots = hash_table({r | g << 8 | b << 16: code for (r, g, b), code in codes.items()})
        self._otherwise = otherwise
        self._dtype = np.dtype(np.uint8 if max(otherwise, *codes.values()) < 256 else np.uint16)

    def apply(self, pixels: NDArray[np.uint8], buffer: Buffer) -> tuple[NDArray[Any], bool]:
        """The codes, which live in `buffer`, and whether every colour was in the table."""
        pixels, step = np.ascontiguousarray(pixels), pixels.shape[-1]
        count = pixels.size // step
        codes = buffer.take((count + 64) * self._dtype.itemsize)[: count * self._dtype.itemsize]
        table = self._slots.ctypes.data, len(self._slots), self._otherwise
        unknown = _kernel(step, self._dtype.name)(pixels.ctypes.data, buffer.address, count, *table)
        return codes.view(self._dtype).reshape(pixels.shape[:-1]), not unknown


GREYS = ColorTable({(value, value, value): value for value in range(256)}, 0)


def grey_values(pixels: NDArray[Any], buffer: Buffer) -> NDArray[Any] | None:
    """The value of each pixel, if its colour channels are equal everywhere."""
    if pixels.dtype == np.uint8:
        values, grey = GREYS.apply(pixels, buffer)
        return values if grey else None
    return None if is_colored(pixels).any() else pixels[..., 0]


def is_colored(pixels: NDArray[Any]) -> NDArray[np.bool_]:
    colored: NDArray[np.bool_] = (pixels[..., 0] != pixels[..., 1]) | (pixels[..., 0] != pixels[..., 2])
    return colored


@cache
def _kernel(step: int, name: str) -> Callable[..., int]:
    dtype = getattr(np, name)

    def color_codes(source: int, target: int, count: int, table: int, slots: int, otherwise: int) -> int:
        """Writes up to 64 codes past the last. Returns 1 if a colour was not in the table."""
        pixels, codes = at(source, np.uint8), at(target, dtype)
        i = unknown = 0
        while i < count:
            first = i * step
            color = np.int64(pixels[first]) | np.int64(pixels[first + 1]) << 8
            color |= np.int64(pixels[first + 2]) << 16
            code = look_up(table, slots, color, -1)
            if code < 0:
                code, unknown = otherwise, 1
            codes[i] = code
            i += 1
            while (i * step + 64) <= count * step:
                store(codes, i, splat(code, dtype, 32))
                changes = bits(load(pixels, i * step, 64) != load(pixels, (i - 1) * step, 64))
                if changes:
                    i += lowest_bit(changes) // step
                    break
                i += 64 // step
        return unknown

    return entry(color_codes, step, name, HASH)
