"""Reading the files of a sample as pieces that line up pixel for pixel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.spacing import Spacing
from segscore.files.aligning.overlay import are_alike, check_grids, check_shapes, laid_over, reshaped
from segscore.files.aligning.spacing import raster_spacing, sample_spacing, with_spacing
from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.readers import guarded, open_file
from segscore.files.formats.tiff import Session, Tiff, TiffWindow, read_window, windows
from segscore.files.options import FileOptions
from segscore.files.pairing.listing import TIFF_EXTENSIONS
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.errors import InputError, in_context

Result = TypeVar("Result")

_NOUNS = tuple(NOUNS.values())
# Finding a raster's windows means opening it once more, which many small files would not repay.
_FEW_PAIRS, _LARGE_FILE = 64, 1 << 20


class Task(NamedTuple):
    """Sample number `sample`, or one part of it: a window in each of its files."""

    sample: int
    pair: Pair
    part: tuple[TiffWindow, ...] | None = None
    # That of the part, whose files' headers are not read again.
    spacing: Spacing | None = None


class AlignedWindow(NamedTuple):
    """The truth, the prediction and perhaps the mask. `shape` is that of the truth, or of its page.

    `resize` is the way to scale the prediction, if it has another size.
    """

    layers: Sequence[StoredImage]
    shape: tuple[int, ...]
    window: TiffWindow | None = None
    resize: str | None = None
    # One step for each axis of the truth's image, if a measure needs it and a header says.
    spacing: Spacing | None = None


def plan_tasks(pairs: Sequence[Pair], options: FileOptions) -> list[Task]:
    """One task per pair, and one per window of a large pair of TIFFs."""
    tasks = []
    with WindowReader(options) as reader:
        for sample, pair in enumerate(pairs):
            rasters = reader.rasters(pair, reader.open(pair)) if _worth_splitting(pair, len(pairs)) else []
            parts: Sequence[tuple[TiffWindow, ...] | None] = windows(rasters) if rasters else [None]
            spacing = raster_spacing(pair, rasters) if rasters and _needs_spacing(options) else None
            tasks += [Task(sample, pair, part, spacing) for part in parts]
    return tasks


def _needs_spacing(options: FileOptions) -> bool:
    return bool(options.measures) and options.spacing is None


def _worth_splitting(pair: Pair, pairs: int) -> bool:
    if not (pair.truth.lower().endswith(TIFF_EXTENSIONS) and pair.pred.lower().endswith(TIFF_EXTENSIONS)):
        return False
    return pairs <= _FEW_PAIRS or guarded("truth", pair.truth, Path(pair.truth).stat).st_size > _LARGE_FILE


class WindowReader:
    """One thread's buffers. A piece lasts until the next is read."""

    def __init__(self, options: FileOptions) -> None:
        self._options, self._buffers, self._session = options, [Buffer() for _ in _NOUNS], Session()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._session.close()

    def read(self, task: Task) -> Iterator[AlignedWindow]:
        pair = task.pair
        if task.part:  # It comes from files that `plan_tasks` has checked.
            named = zip(_NOUNS, pair[1:], task.part, strict=False)
            layers = [
                guarded(noun, str(path), read_window, path, w, self._session) for noun, path, w in named
            ]
            yield AlignedWindow(layers, task.part[0].page_shape, task.part[0], spacing=task.spacing)
            return
        files = self.open(pair)
        if not (rasters := self.rasters(pair, files)):
            yield self.whole(pair, files)
            return
        spacing = raster_spacing(pair, rasters) if _needs_spacing(self._options) else None
        for part in windows(rasters):
            opened = zip(_NOUNS, pair[1:], rasters, part, strict=False)
            layers = [guarded(noun, str(path), file.read, window) for noun, path, file, window in opened]
            yield AlignedWindow(layers, rasters[0].shape, part[0], spacing=spacing)

    def open(self, pair: Pair) -> list[StoredImage | Tiff]:
        named = zip(_NOUNS, pair[1:], self._buffers, strict=True)
        files = [
            guarded(noun, path, open_file, path, buffer, self._session)
            for noun, path, buffer in named
            if path
        ]
        for which, file in enumerate(files):
            if (
                isinstance(file, Tiff)
                and file.possible_slices
                and self._holds_slices(pair, file, which, files)
            ):
                file.split_bands()
            if which and isinstance(file, Tiff) and isinstance(files[0], Tiff):
                file.arrange_like(files[0])
        return files

    def rasters(self, pair: Pair, files: Sequence[StoredImage | Tiff]) -> list[Tiff]:
        """The files, if they can be read in the same windows."""
        if not isinstance(files[0], Tiff):
            return []
        rasters = [file for file in files if isinstance(file, Tiff)]
        if len(rasters) < len(files):
            return []
        for which, other in enumerate(rasters[1:], 1):
            _lining_up(pair, 0, which, self._check_rasters, rasters[0], other, _NOUNS[which])
        self._check_mask(pair, rasters)
        return (
            rasters if rasters[0].shape == rasters[1].shape and not self._options.needs_whole_samples else []
        )

    def whole(self, pair: Pair, files: Sequence[StoredImage | Tiff]) -> AlignedWindow:
        """The sample in one piece."""
        first, second, *more = files
        needs_spacing = _needs_spacing(self._options)
        if (
            isinstance(first, StoredImage)
            and isinstance(second, StoredImage)
            and not more
            and not needs_spacing
            and are_alike(first, second)
        ):
            return AlignedWindow((first, second), first.shape)
        stored = [
            guarded(noun, str(path), _whole, file, files) if isinstance(file, Tiff) else file
            for noun, path, file in zip(_NOUNS, pair[1:], files, strict=False)
        ]
        if needs_spacing:
            stored = [with_spacing(image) for image in stored]
        truth, *others = stored
        fitted = [
            _lining_up(pair, 0, which, laid_over, truth, other, _NOUNS[which], self._options)
            for which, other in enumerate(others, 1)
        ]
        (truth, pred), masks = fitted[0], [reshaped(mask, fitted[0][0].shape) for _, mask in fitted[1:]]
        self._check_mask(pair, [truth, pred, *masks])
        resize = None
        if truth.shape != pred.shape:  # Cells that have a place are sampled at their centres.
            resize = "nearest-exact" if truth.grid and pred.grid else self._options.resize
        spacing = sample_spacing(pair, stored, [truth, pred, *masks]) if needs_spacing else None
        return AlignedWindow([truth, pred, *masks], truth.shape, None, resize, spacing)

    def _holds_slices(self, pair: Pair, file: Tiff, which: int, files: Sequence[StoredImage | Tiff]) -> bool:
        """Whether the planes of a TIFF from tifffile are slices, as the file beside it shows."""
        partner = files[0 if which else 1]
        if isinstance(partner, Tiff) and partner.possible_slices:
            path = pair[1 + which]
            return not (
                file.colors and self._look_like_colors(guarded(_NOUNS[which], str(path), file.some_planes))
            )
        return not partner.colors and math.prod(partner.shape) == math.prod(file.shape) * file.possible_slices

    def _look_like_colors(self, planes: NDArray[Any]) -> bool:
        """Whether planes have a colour of the table, other than black, or are grey with an opaque alpha."""
        pixels = planes[:3].reshape(3, -1).T
        if all(map(self._options.reads_colors, SIDES)):
            found = set(map(tuple, np.unique(pixels, axis=0).tolist())) - {(0, 0, 0)}
            return not found or not found.isdisjoint(self._options.labels.colors)
        return len(planes) == 4 and bool((planes[3] == 255).all() and (pixels == pixels[:, :1]).all())

    def _check_rasters(self, truth: Tiff, other: Tiff, noun: str) -> None:
        check_grids(truth.grid, other.grid, ("truth", noun), self._options)
        if len(truth.depth) > 1 and len(other.depth) > 1:
            check_shapes(
                (*truth.depth, *truth.page_shape), (*other.depth, *other.page_shape), noun, self._options
            )
        check_shapes(truth.shape, other.shape, noun, self._options)

    def _check_mask(self, pair: Pair, files: Sequence[StoredImage | Tiff]) -> None:
        """Where the truth has no grid, the prediction's and the mask's must still agree."""
        if len(files) > 2 and files[0].grid is None:
            _lining_up(pair, 1, 2, check_grids, files[1].grid, files[2].grid, _NOUNS[1:], self._options)


def _whole(file: Tiff, files: Sequence[StoredImage | Tiff]) -> StoredImage:
    """A hyperstack keeps its own axes if another file has as many."""
    layer, shape = file.whole(), (*file.depth, *file.page_shape)
    as_many = any(len(other.shape) == len(shape) > 3 for other in files)
    return reshaped(layer, shape) if as_many else layer


def _lining_up(pair: Pair, first: int, second: int, step: Callable[..., Result], *arguments: Any) -> Result:
    """Run a step on two of a pair's files, and name them if it fails."""
    try:
        return step(*arguments)
    except InputError as error:
        files = " and ".join(f"the {_NOUNS[which]} {pair[1 + which]}" for which in (first, second))
        raise in_context(f"{files} do not line up: ", error) from None
