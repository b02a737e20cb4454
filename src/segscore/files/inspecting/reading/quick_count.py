"""Pixels by value at the speed of `eval`, through its own kernels, for the files that most masks are."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from segscore.backends.count_table import CountTable
from segscore.backends.dispatcher import locate
from segscore.backends.errors.bad_values import LabelError
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.sample import SampleCounts
from segscore.files.decoding.colors import ColorTable
from segscore.files.formats.image import Buffer, StoredImage
from segscore.labels.arguments import Color
from segscore.labels.scheme import Labels

# Classes that leave every byte as it is.
ANY_BYTE = Labels(256)


class QuickCounter:
    """Counts the images of one side that hold 0 to 255, or colours that it was told of.

    Each thread has its own.
    """

    def __init__(self) -> None:
        self._table: CountTable | None = CountTable(lookup_of(ANY_BYTE))
        self._colors: list[Color] = []
        self._color_table: ColorTable | None = None
        self._buffer = Buffer()
        self._has_seen_bytes = False

    def count(self, image: StoredImage) -> dict[Any, int] | None:
        """Pixels by value, or None for an image that needs a `tally`."""
        if self._table is None or image.valid is not None:
            return None
        values = image.values
        if image.colors:
            if self._color_table is None or values.dtype != np.uint8:
                return None
            values, all_known = self._color_table.apply(values, self._buffer)
            if not all_known:
                return None
        elif values.itemsize > 1 and not self._has_seen_bytes and values.max(initial=0) >= len(ANY_BYTE):
            # The counter would refuse ids too, but takes a second to name thousands of them.
            self._table = None
            return None
        try:
            update = locate(values[None], values[None], None, UpdateOptions(samples=1, is_window=True))
            _, rows, _ = self._table.count(*update)
        except LabelError:
            self._table = None  # The side's other files will be like this one.
            return None
        assert rows is not None
        counts = SampleCounts.split(rows[0], len(ANY_BYTE)).truth
        used = np.flatnonzero(counts).tolist()
        self._has_seen_bytes |= len(used) > 1
        found = [self._colors[code] for code in used] if image.colors else used
        return dict(zip(found, counts[used].tolist(), strict=True))

    def learn(self, colors: Iterable[Color | None]) -> None:
        """Know these colours from now on, if a byte can number them all."""
        known = list(dict.fromkeys([*self._colors, *(each for each in colors if each and max(each) < 256)]))
        if len(self._colors) < len(known) <= len(ANY_BYTE):
            self._colors = known
            self._color_table = ColorTable({color: code for code, color in enumerate(known)}, 0)
