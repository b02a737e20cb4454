"""Reading the files of a sample as pieces that line up pixel for pixel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from segscore.files.grids import check_grids, reoriented
from segscore.files.layer import Buffer, Layer
from segscore.files.listing import TIFF_EXTENSIONS
from segscore.files.pairing import NOUNS, Pair
from segscore.files.reading import guarded, open_file
from segscore.files.tiff import Session, Tiff, Window, windows

_NOUNS = tuple(NOUNS.values())
# Finding a raster's windows means opening it once more, which many small files would not repay.
_FEW_PAIRS, _LARGE_FILE = 64, 1 << 20


class Task(NamedTuple):
    """Sample number `sample`, or one part of it: a window in each of its files."""

    sample: int
    pair: Pair
    part: tuple[Window, ...] | None = None


class Piece(NamedTuple):
    """The truth, the prediction and perhaps the mask. `shape` is that of the truth, or of its page."""

    layers: Sequence[Layer]
    shape: tuple[int, ...]
    window: Window | None = None


def plan_tasks(pairs: Sequence[Pair], resize: bool) -> list[Task]:
    """One task per pair, and one per window of a large pair of TIFFs."""
    tasks = []
    with PieceReader(resize) as reader:
        for sample, pair in enumerate(pairs):
            rasters = reader.rasters(pair, reader.open(pair)) if _worth_splitting(pair, len(pairs)) else []
            parts: Sequence[tuple[Window, ...] | None] = windows(rasters) if rasters else [None]
            tasks += [Task(sample, pair, part) for part in parts]
    return tasks


def _worth_splitting(pair: Pair, pairs: int) -> bool:
    if not (pair.truth.lower().endswith(TIFF_EXTENSIONS) and pair.pred.lower().endswith(TIFF_EXTENSIONS)):
        return False
    return pairs <= _FEW_PAIRS or guarded("truth", pair.truth, Path(pair.truth).stat).st_size > _LARGE_FILE


class PieceReader:
    """One thread's buffers. A piece lasts until the next is read."""

    def __init__(self, resize: bool) -> None:
        self._resize, self._buffers, self._session = resize, [Buffer() for _ in _NOUNS], Session()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._session.close()

    def read(self, task: Task) -> Iterator[Piece]:
        pair = task.pair
        files = self.open(pair)
        # A task's part comes from files that `plan_tasks` has checked.
        rasters = (
            [file for file in files if isinstance(file, Tiff)] if task.part else self.rasters(pair, files)
        )
        if rasters:
            shape = rasters[0].page_shape if task.part else rasters[0].shape
            for part in [task.part] if task.part else windows(rasters):
                named = zip(_NOUNS, pair[1:], rasters, part, strict=False)
                layers = [guarded(noun, str(path), file.read, window) for noun, path, file, window in named]
                yield Piece(layers, shape, part[0])
            return
        truth, *others = (
            guarded(noun, str(path), file.whole) if isinstance(file, Tiff) else file
            for noun, path, file in zip(_NOUNS, pair[1:], files, strict=False)
        )
        layers = [truth, *(self._fitted(pair, which, truth, other) for which, other in enumerate(others, 1))]
        _check_mask(pair, layers)
        yield Piece(layers, _shape(truth))

    def open(self, pair: Pair) -> list[Layer | Tiff]:
        named = zip(_NOUNS, pair[1:], self._buffers, strict=True)
        return [
            guarded(noun, path, open_file, path, buffer, self._session)
            for noun, path, buffer in named
            if path
        ]

    def rasters(self, pair: Pair, files: Sequence[Layer | Tiff]) -> list[Tiff]:
        """The files, if they can be read in the same windows."""
        rasters = [file for file in files if isinstance(file, Tiff)]
        if len(rasters) < len(files):
            return []
        for which, other in enumerate(rasters[1:], 1):
            self._check(pair, which, rasters[0], other, rasters[0].shape, other.shape)
        _check_mask(pair, rasters)
        return rasters if rasters[0].shape == rasters[1].shape else []

    def _fitted(self, pair: Pair, which: int, truth: Layer, other: Layer) -> Layer:
        if truth.grid is None and truth.values.shape == other.values.shape and truth.colors == other.colors:
            return other
        other = reoriented(other, truth.grid)
        wanted, shape = _shape(truth), _shape(other)
        if len(shape) != len(wanted):
            shape = _with_axes_of(wanted, shape)
            other = other._replace(
                values=other.values.reshape(shape + other.values.shape[-1:] * other.colors),
                valid=None if other.valid is None else other.valid.reshape(shape),
            )
        self._check(pair, which, truth, other, wanted, shape)
        return other

    def _check(
        self,
        pair: Pair,
        which: int,
        truth: Layer | Tiff,
        other: Layer | Tiff,
        wanted: tuple[int, ...],
        shape: tuple[int, ...],
    ) -> None:
        scalable = which == 1 and len(shape) == len(wanted) >= 2 and {*shape[:-2], *wanted[:-2]} <= {1}
        try:
            check_grids(truth.grid, other.grid, _NOUNS[which], scalable)
            if shape != wanted and not (scalable and self._resize):
                hint = "; to scale the prediction to the truth, pass --resize nearest" * scalable
                if len(shape) > len(wanted):
                    hint = "; if it holds a score per class, save the argmax"
                elif self._resize and not scalable:
                    hint = "; --resize scales 2-D predictions only"
                raise ValueError(f"the shapes differ, {wanted} against {shape}{hint}")
        except ValueError as error:
            files = f"the truth {pair.truth} and the {_NOUNS[which]} {pair[1 + which]}"
            raise ValueError(f"{files} do not line up: {error}") from None


def _check_mask(pair: Pair, files: Sequence[Layer | Tiff]) -> None:
    """Where the truth has no grid, the prediction's and the mask's must still agree."""
    if len(files) > 2 and files[0].grid is None:
        try:
            check_grids(files[1].grid, files[2].grid, "mask", resized=True, first="prediction")
        except ValueError as error:
            raise ValueError(
                f"the prediction {pair.pred} and the mask {pair.mask} do not line up: {error}"
            ) from None


def _shape(layer: Layer) -> tuple[int, ...]:
    return layer.values.shape[:-1] if layer.colors else layer.values.shape


def _with_axes_of(wanted: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Formats differ in the axes of length 1 that they keep."""
    long = tuple(length for length in shape if length != 1)
    if long == tuple(length for length in wanted if length != 1):
        return wanted
    return long if len(long) == len(wanted) and 1 not in wanted else shape
