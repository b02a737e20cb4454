"""A pair of files as class indices, window by window."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.inputs.spacing import checked_spacings
from segscore.backends.sample import samples_of
from segscore.files.aligning.windows import AlignedWindow, Task, WindowReader
from segscore.files.decoding.decoder import WindowDecoder
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair


class ClassMaps(NamedTuple):
    """One window of a sample, as `Sample.maps` has it."""

    window: AlignedWindow
    # The index of its first pixel in the sample, along each axis of `window.shape`.
    start: tuple[int, ...]
    truth: NDArray[Any]
    pred: NDArray[Any]


def class_maps(options: FileOptions, pair: Pair) -> Iterator[ClassMaps]:
    """The windows of a sample, each with as many axes as the whole. They hold what was counted."""
    decoder, page = WindowDecoder(options), -1
    with WindowReader(options) as reader:
        for window in reader.read(Task(0, pair)):
            decoded = decoder.decode(pair, window)
            table, (device, views, reading) = CountTable(decoded.lookup), decoded.as_update()
            plan, rows, _ = table.count(device, views, reading)
            truth, pred = samples_of(table, plan, views, rows, checked_spacings(None, (), 1))[0].maps
            start = (0,) * len(window.shape)
            if part := window.window:
                page += part.top == part.left == 0
                start = (page, part.top, part.left)[-len(start) :]
            lifted = (None,) * (len(start) - truth.ndim)
            yield ClassMaps(window, start, truth[lifted], pred[lifted])
