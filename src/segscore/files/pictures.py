"""Small pictures of a sample, for the HTML report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cpu.sources.resize import nearest_indices
from segscore.backends.inputs.plan import Resize, ResizedAxis
from segscore.files.aligning.windows import AlignedWindow, Task, WindowReader
from segscore.files.decoding.values import Decoded, SideDecoder
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.files.running.counting import WindowDecoder

_SIDE = 512


def pictures(
    options: FileOptions, pairs: Sequence[Pair], key: object
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Every nth pixel of a 2-D sample as class indices, with the number of classes where there is none."""
    pair = next(pair for pair in pairs if pair.key == key)
    with WindowReader(options) as reader:
        return _thinned(options, pair, reader.read(Task(0, pair)))


def _thinned(
    options: FileOptions, pair: Pair, pieces: Iterable[AlignedWindow]
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    coder, void = WindowDecoder(options), len(options.labels)
    canvas = None
    for piece in pieces:
        if len(piece.shape) != 2 or not all(piece.shape):
            return None
        step = -(-max(piece.shape) // _SIDE)
        if canvas is None:
            canvas = np.full((2, *(-(-length // step) for length in piece.shape)), void, np.int16)
        truth, pred, _, kept = coder.code(pair, piece)
        corner = (piece.window.top, piece.window.left) if piece.window else (0, 0)
        lines = [np.arange(-c % step, n, step) for c, n in zip(corner, truth.values.shape, strict=True)]
        place = np.ix_(*((c + each) // step for c, each in zip(corner, lines, strict=True)))
        canvas[0][place] = _classes(coder.sides["truth"], truth._replace(valid=kept), lines)
        for axis, (source, target) in enumerate(zip(pred.values.shape, truth.values.shape, strict=True)):
            resized_axis = ResizedAxis(source, 1, float(np.float32(source) / np.float32(target)))
            if source != target:
                resize = Resize(str(piece.resize), False, resized_axis, resized_axis)
                lines[axis] = nearest_indices(resize, resized_axis, target)[lines[axis]]
        canvas[1][place] = _classes(coder.sides["pred"], pred, lines)
    return None if canvas is None else (canvas[0], canvas[1])


def _classes(side: SideDecoder, coded: Decoded, lines: Sequence[NDArray[Any]]) -> NDArray[Any]:
    void, place = len(side.labels), np.ix_(*lines)
    values, inverse = np.unique(coded.values[place], return_inverse=True)
    if side.options.binary:
        side.learnt = {value: "" for value in values.tolist() if value > 0}
    table = side.table(coded.kind, coded.void)
    indices = [table.get(value) for value in values.tolist()]
    classes = np.array([void if index is None else index for index in indices], np.int16)[inverse]
    return classes if coded.valid is None else np.where(coded.valid[place], classes, void)
