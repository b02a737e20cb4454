"""Small pictures of a sample, for the HTML report."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.inputs.spacing import checked_spacings
from segscore.backends.sample import samples_of
from segscore.files.aligning.windows import Task, WindowReader
from segscore.files.decoding.decoder import DecodedWindow, WindowDecoder
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair

_SIDE = 512


def pictures(options: FileOptions, pair: Pair) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Every nth pixel of a 2-D sample's two sides, as class indices. The number of classes means none."""
    decoder, canvas = WindowDecoder(options), None
    with WindowReader(options) as reader:
        for window in reader.read(Task(0, pair)):
            if len(window.shape) != 2 or not all(window.shape):
                return None
            step = math.ceil(max(window.shape) / _SIDE)
            if canvas is None:
                canvas = np.empty((2, *(math.ceil(length / step) for length in window.shape)), np.int16)
            top, left = (window.window.top, window.window.left) if window.window else (0, 0)
            for side, indices in zip(canvas, _class_maps(decoder.decode(pair, window)), strict=True):
                thinned = indices[-top % step :: step, -left % step :: step]
                place = side[math.ceil(top / step) :, math.ceil(left / step) :]
                place[: thinned.shape[0], : thinned.shape[1]] = np.minimum(thinned, len(options.labels))
    return None if canvas is None else (canvas[0], canvas[1])


def _class_maps(window: DecodedWindow) -> tuple[NDArray[Any], NDArray[Any]]:
    table, (device, views, options) = CountTable(window.lookup), window.as_update()
    plan, rows, _ = table.count(device, views, options)
    return samples_of(table, plan, views, rows, checked_spacings(None, (), 1))[0].maps
