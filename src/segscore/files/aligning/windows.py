"""Reading the files of a sample as windows that line up pixel for pixel.

Most samples are one window. A pair of TIFFs has one for each rectangle of each page, so that it need not fit
in memory.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from segscore.backends.inputs.spacing import Spacing
from segscore.files.aligning.overlay import (
    are_alike,
    check_grids,
    check_shapes,
    instead_of_resampling,
    laid_over,
    reshaped,
)
from segscore.files.aligning.spacing import needs_spacing, raster_spacing, sample_spacing, with_spacing
from segscore.files.aligning.warping import on_grid_of, read_part
from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.known_formats import FORMATS
from segscore.files.formats.readers import guarded, open_file
from segscore.files.formats.tiff.pixels import TiffWindow
from segscore.files.formats.tiff.rasters import Session, Tiff, windows
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.errors import InputError, Remedy, in_context

# A pair's open files, in the order of `Pair.paths`. A TIFF is not read yet, and any other file is.
Files: TypeAlias = Sequence[StoredImage | Tiff]

# Finding a raster's windows means opening it once more, which many small files would not repay.
_FEW_PAIRS = 64
_MANY_BYTES = 1 << 20


class Task(NamedTuple):
    """What one worker reads and counts: a sample, or one window of it."""

    sample: int  # The number of the pair in the run.
    pair: Pair  # Its files.
    part: tuple[TiffWindow, ...] | None = None  # The window in each file, or None for the whole sample.
    spacing: Spacing | None = None  # That of the part, whose files' headers are not read again.
    following: tuple[Task, ...] = ()  # More channels of the same files, which the same worker takes next.

    @property
    def place(self) -> Hashable:
        """What tells its window from the sample's others, or None for the whole sample."""
        return self.part and (self.part[0].page, self.part[0].place())


class AlignedWindow(NamedTuple):
    """The same pixels of each file of a pair, on the truth's axes."""

    images: Sequence[StoredImage]  # The truth, the prediction and perhaps the mask.
    shape: tuple[int, ...]  # Of the whole truth. For a planned part of a stack, of one page.
    window: TiffWindow | None = None  # Where in the truth's file it lies, if the sample comes in windows.
    resize: str | None = None  # How to scale the prediction, if it has another size.
    spacing: Spacing | None = None  # A step per axis of the truth's image, if a measure needs it.

    @property
    def is_of_a_volume(self) -> bool:
        """Whether the sample has three long axes. Of a stack, the first page may not show it."""
        is_later_page = self.window is not None and not (self.window.is_first and not self.window.page.band)
        return is_later_page or len(self.shape) - self.shape.count(1) > 2


def plan_tasks(
    pairs: Sequence[Pair], options: FileOptions, kind: type[WindowReader] | None = None
) -> list[Task]:
    """One task per pair, and one per window of a large pair of TIFFs. `kind` is what will read them."""
    tasks = []
    with (kind or WindowReader)(options) as reader:
        for sample, pair in enumerate(pairs):
            if _worth_splitting(pair, len(pairs)) and (rasters := reader.rasters(pair, reader.open(pair))):
                spacing = raster_spacing(pair, rasters, options)
                tasks += [Task(sample, pair, part, spacing) for part in windows(rasters)]
            else:
                tasks.append(Task(sample, pair))
    return tasks


def _worth_splitting(pair: Pair, pairs: int) -> bool:
    tiff = FORMATS["TIFF"].extensions
    if not (pair.truth.lower().endswith(tiff) and pair.pred.lower().endswith(tiff)):
        return False
    # A prediction of channels may hold scores, which take far more room than the truth.
    paths = ((NOUNS[side], pair.path(side)) for side in (SIDES[:1] if pair.channel is None else SIDES))
    sizes = (guarded(noun, path, Path(path).stat).st_size for noun, path in paths)
    return pairs <= _FEW_PAIRS or any(size > _MANY_BYTES for size in sizes)


class WindowReader:
    """Reads tasks for one thread. It uses its memory again, so a window lasts only until the next is read."""

    def __init__(self, options: FileOptions) -> None:
        self._options = options
        self._buffers = [Buffer() for _ in NOUNS]
        self._session = Session()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._session.close()

    def read(self, task: Task) -> Iterator[AlignedWindow]:
        """The windows of a task. Raises if a file cannot be read, or the files do not line up."""
        pair = task.pair
        if task.part:  # It comes from files that `plan_tasks` has checked.
            named = zip(NOUNS.values(), pair.paths, task.part, strict=False)
            images = [guarded(noun, path, read_part, path, at, self._session) for noun, path, at in named]
            yield AlignedWindow(images, task.part[0].page_shape, task.part[0], spacing=task.spacing)
        elif rasters := self.rasters(pair, files := self.open(pair)):
            spacing = raster_spacing(pair, rasters, self._options)
            for part in windows(rasters):
                opened = zip(NOUNS.values(), pair.paths, rasters, part, strict=False)
                images = [guarded(noun, path, raster.read, at) for noun, path, raster, at in opened]
                yield AlignedWindow(images, rasters[0].shape, part[0], spacing=spacing)
        else:
            yield self.whole(pair, files)

    def open(self, pair: Pair) -> Files:
        """The pair's files, with each TIFF arranged to suit the others, and perhaps resampled."""
        files: list[StoredImage | Tiff] = []
        for side, _, buffer in zip(NOUNS, pair.paths, self._buffers, strict=False):
            is_missing = pair.is_missing and side == "pred"  # The truth then stands in for the prediction.
            files.append(files[0] if is_missing else self._open_file(pair, side, buffer))
        truth = files[0]
        for side, file in zip(NOUNS, files, strict=False):
            if isinstance(file, Tiff):
                partner = files[1] if file is truth else truth
                if file.possible_slices and self._holds_slices(pair, side, file, partner):
                    file.split_bands()
                if file is not truth and isinstance(truth, Tiff):
                    file.arrange_like(truth)
        return self._aligned(pair, files) if self._options.resamples else files

    def _open_file(self, pair: Pair, side: str, buffer: Buffer) -> StoredImage | Tiff:
        path = pair.path(side)
        return guarded(NOUNS[side], path, open_file, path, buffer, self._session, self._options.choices[side])

    def _aligned(self, pair: Pair, files: Files) -> Files:
        """The files, with each raster as it lies on the truth's grid. Volumes are resampled later."""
        truth, aligned = files[0], [files[0]]
        for side, file in zip(("pred", "mask"), files[1:], strict=False):
            with _lining_up(pair, "truth", side):
                if truth.grid and file.grid and len(truth.grid.shape) == len(file.grid.shape):
                    file = on_grid_of(file, truth.grid) if isinstance(file, Tiff) else file
                elif side == "pred" and not pair.is_missing:
                    cause = "only two georeferenced rasters, or two volumes with an affine, can be aligned"
                    as_stored = instead_of_resampling(self._options, None)
                    raise InputError(cause, [Remedy("to compare them pixel by pixel", as_stored)])
            aligned.append(file)
        return aligned

    def rasters(self, pair: Pair, files: Files) -> list[Tiff]:
        """The files, if they are all TIFFs and are to be read in the same windows, or else nothing."""
        if not isinstance(files[0], Tiff):
            return []
        rasters = [file for file in files if isinstance(file, Tiff)]
        if len(rasters) < len(files):
            return []
        truth, *others = rasters
        for side, other in zip(("pred", "mask"), others, strict=False):
            with _lining_up(pair, "truth", side):
                check_grids(truth.grid, other.grid, ("truth", NOUNS[side]), self._options)
                if len(truth.depth) > 1 and len(other.depth) > 1:
                    check_shapes(truth.stack_shape, other.stack_shape, NOUNS[side], self._options)
                check_shapes(truth.shape, other.shape, NOUNS[side], self._options)
        self._check_mask(pair, rasters)
        return [] if self._options.needs_whole_samples or truth.shape != others[0].shape else rasters

    def whole(self, pair: Pair, files: Files) -> AlignedWindow:
        """The sample as one window."""
        truth, pred = files[0], files[1]
        is_plain = not (pair.mask or needs_spacing(self._options))
        if not (isinstance(truth, Tiff) or isinstance(pred, Tiff)) and is_plain and are_alike(truth, pred):
            return AlignedWindow((truth, pred), truth.shape)
        named = zip(NOUNS.values(), pair.paths, files, strict=False)
        stored = [guarded(noun, path, self._image_of, file, files) for noun, path, file in named]
        with _lining_up(pair, "truth", "pred"):
            truth, pred = laid_over(stored[0], stored[1], "prediction", self._options)
        images = [truth, pred]
        if pair.mask:
            with _lining_up(pair, "truth", "mask"):
                _, mask = laid_over(stored[0], stored[2], "mask", self._options)
            images.append(reshaped(mask, truth.shape))
        self._check_mask(pair, images)
        resize = None
        if truth.shape != pred.shape:  # Cells that have a place are sampled at their centres.
            resize = "nearest-exact" if truth.grid and pred.grid else self._options.resize
        spacing = None
        if needs_spacing(self._options):
            spacing = sample_spacing(pair, stored, images, self._options.by_index)
        return AlignedWindow(images, truth.shape, resize=resize, spacing=spacing)

    def _image_of(self, file: StoredImage | Tiff, files: Files) -> StoredImage:
        """All pixels of one of the files. A hyperstack keeps its own axes if another file has as many."""
        if isinstance(file, Tiff):
            is_hyperstack = any(len(each.shape) == len(file.stack_shape) > 3 for each in files)
            file = file.stack() if is_hyperstack else file.whole()
        return with_spacing(file) if needs_spacing(self._options) else file

    def _holds_slices(self, pair: Pair, side: str, file: Tiff, partner: StoredImage | Tiff) -> bool:
        """Whether the bands of a TIFF from tifffile are slices and not colours, as its partner shows."""
        if not (isinstance(partner, Tiff) and partner.possible_slices):
            voxels = math.prod(file.shape) * file.possible_slices
            return not partner.colors and math.prod(partner.shape) == voxels
        if not file.colors:
            return True
        # Both are in doubt. Colours are those of the colour table, or are grey with an opaque alpha.
        planes = guarded(NOUNS[side], pair.path(side), file.some_planes)
        pixels = planes[:3].reshape(3, -1).T
        if all(map(self._options.reads_colors, SIDES)):
            found = set(map(tuple, np.unique(pixels, axis=0).tolist())) - {(0, 0, 0)}
            return bool(found) and found.isdisjoint(self._options.labels.colors)
        return not (len(planes) == 4 and (planes[3] == 255).all() and (pixels == pixels[:, :1]).all())

    def _check_mask(self, pair: Pair, files: Files) -> None:
        """Refuse a mask on another grid than the prediction's, where the truth has none to check both by."""
        if pair.mask and files[0].grid is None:
            with _lining_up(pair, "pred", "mask"):
                check_grids(files[1].grid, files[2].grid, ("prediction", "mask"), self._options)


@contextmanager
def _lining_up(pair: Pair, *sides: str) -> Iterator[None]:
    """Name the files of these sides in any error."""
    try:
        yield
    except InputError as error:
        files = " and ".join(f"the {NOUNS[side]} {pair.path(side)}" for side in sides)
        raise in_context(f"{files} do not line up: ", error) from None
