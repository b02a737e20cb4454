"""Small pictures of a sample: its truth, its prediction, and where one class is wrong."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segscore.labels.arguments import Color
from segscore.report import colors

# A picture of more pixels that has no palette is a JPEG.
_LOSSLESS_PIXELS = 10_000
# The errors of a volume are counted in cubes of these sizes, and at most this many of them.
_CUBES, _MOST_ERRORS = (3, 6, 12, 24), 200_000
# How much of a photograph shows through a class's colour, and through that of each verdict.
_THROUGH_A_CLASS, _THROUGH_A_VERDICT = 0.35, (1.0, 0.6, 0.15, 0.15, 0.6, 0.4)
_VERDICTS = colors.RIGHT, colors.HIT, colors.MISS, colors.FALSE_POSITIVE, colors.OTHER_ERROR, colors.NO_CLASS
_RIGHT, _HIT, _MISS, _FALSE_POSITIVE, _OTHER_ERROR, _NOT_SCORED = range(len(_VERDICTS))


class Canvas(NamedTuple):
    """An image or a volume, with its rows from the top down. The number of classes stands for no class."""

    truth: NDArray[Any]
    pred: NDArray[Any]
    # For each axis: the size of a pixel; and its name, with the index of each pixel in the file.
    sizes: Sequence[float]
    axes: Sequence[tuple[str, Sequence[int]]]
    # Bytes of the same shape, perhaps with a last axis of R, G and B; or a remark on why there are none.
    photograph: NDArray[np.uint8] | None = None
    remark: str = ""
    # If objects were matched: each one's number times `len(colors.FATES)`, plus the place of its fate there.
    fates: NDArray[Any] | None = None

    def part(self, index: tuple[int | slice, ...]) -> Canvas:
        """A slice or a crop."""
        sizes = [size for size, taken in zip(self.sizes, index, strict=True) if isinstance(taken, slice)]
        photograph = None if self.photograph is None else self.photograph[index]
        fates = None if self.fates is None else self.fates[index]
        return Canvas(self.truth[index], self.pred[index], sizes, (), photograph, "", fates)


class Painter:
    """Draws one sample.

    `no_class` is the number of classes. A `background` class hardly covers the photograph.
    """

    def __init__(self, canvas: Canvas, no_class: int, background: int | None) -> None:
        self.canvas, self._no_class = canvas, no_class
        self._through = np.where(np.arange(no_class + 1) == background, 0.9, _THROUGH_A_CLASS)
        if canvas.truth.ndim == 3:
            self._errors = _places((canvas.truth != canvas.pred) & (canvas.truth != no_class))
            self._confused = canvas.truth[self._errors], canvas.pred[self._errors]

    def views(self, classes: Sequence[int]) -> Iterator[tuple[str, Canvas]]:
        """The image itself; or with captions, the three slices through the classes' largest error."""
        canvas = self.canvas
        if canvas.truth.ndim == 2:
            yield "", canvas
            return
        own = np.isin(self._confused[0], classes) != np.isin(self._confused[1], classes)
        points = np.array([axis[own] for axis in self._errors])
        centre = _densest(points) if own.any() else [length // 2 for length in canvas.truth.shape]
        for axis, (name, indices) in enumerate(canvas.axes):
            index = tuple(centre[axis] if each == axis else slice(None) for each in range(3))
            yield f"{name} = {indices[centre[axis]]}", canvas.part(index)

    def around(self, view: Canvas, classes: Sequence[int]) -> Canvas:
        """The part of an image that holds the classes in either input, with a margin."""
        inside = (np.isin(view.truth, classes) | np.isin(view.pred, classes)) & (view.truth != self._no_class)
        index = []
        for axis, length in enumerate(inside.shape):
            first, last = np.flatnonzero(inside.any(axis=1 - axis))[[0, -1]] if inside.any() else (0, length)
            margin = max(length // 8, (length // 3 - (last - first)) // 2)
            index.append(slice(max(first - margin, 0), last + 1 + margin))
        return view.part(tuple(index))

    def of_classes(self, view: Canvas, codes: NDArray[Any], palette: NDArray[np.uint8], longest: int) -> str:
        """One input of an image as a data URL, at most `longest` pixels long."""
        return _data_url(view, codes, palette, self._through, longest)

    def of_photograph(self, view: Canvas, longest: int) -> str:
        """The photograph of an image by itself."""
        assert view.photograph is not None
        return _encoded(Image.fromarray(view.photograph[_resampled(view, longest)]))

    def of_errors(self, view: Canvas, classes: Sequence[int], longest: int) -> str:
        """The hits, misses and false positives of some classes in an image, and any other errors."""
        true, predicted = np.isin(view.truth, classes), np.isin(view.pred, classes)
        verdicts = np.select(
            [view.truth == self._no_class, true & predicted, true, predicted, view.truth != view.pred],
            [_NOT_SCORED, _HIT, _MISS, _FALSE_POSITIVE, _OTHER_ERROR],
            _RIGHT,
        )
        return _data_url(view, verdicts, np.array(_VERDICTS, np.uint8), np.array(_THROUGH_A_VERDICT), longest)

    def of_objects(self, view: Canvas, longest: int) -> str:
        """Each object in the colour of its fate, with a line between those that touch."""
        assert view.fates is not None
        taken, edge = _resampled(view, longest), len(colors.FATES)
        marks = view.fates[taken]
        codes = np.where(view.truth[taken] == self._no_class, edge, marks % edge)
        for first, second, own in (
            (marks[1:], marks[:-1], codes[1:]),
            (marks[:, 1:], marks[:, :-1], codes[:, 1:]),
        ):
            own[(first != second) & (first > 0) & (second > 0)] = edge
        palette = np.array([*colors.FATES.values(), colors.NO_CLASS], np.uint8)
        return _colored(view, taken, codes, palette, np.array([1.0, 0.6, *[0.2] * (edge - 1)]))


def palette_of(views: Sequence[Canvas], wanted: Sequence[Color]) -> tuple[NDArray[np.uint8], list[int]]:
    """A colour for each class and for none; and the classes in the views, whose colours differ, by size."""
    maps = (each.ravel() for view in views for each in (view.truth, view.pred))
    pixels = sum(np.bincount(each, minlength=len(wanted) + 1) for each in maps)
    present = [k for k in np.argsort(-np.asarray(pixels), kind="stable").tolist() if k < len(wanted)]
    present = present[: np.count_nonzero(np.asarray(pixels)[:-1])]
    palette = np.array([*wanted, colors.NO_CLASS], np.uint8)
    palette[present] = np.reshape(colors.told_apart(wanted[k] for k in present), (-1, 3))
    return palette, present


def _places(mask: NDArray[np.bool_]) -> tuple[NDArray[Any], ...]:
    """`np.nonzero`, in the order of memory, which is far quicker, and thinned to what memory allows."""
    order = np.argsort(np.abs(mask.strides))[::-1]
    walked = mask.transpose(order)
    step = max(1, np.count_nonzero(walked) // (20 * _MOST_ERRORS))
    found = [np.flatnonzero(plane)[::step] + k * plane.size for k, plane in enumerate(walked)]
    indices = np.unravel_index(np.concatenate(found), walked.shape)
    return tuple(indices[k].astype(np.int16) for k in np.argsort(order))


def _densest(points: NDArray[Any]) -> list[int]:
    """Of some points (3, n), the one in the middle of the thickest lump.

    A thin rim fills little of any cube.
    """
    points = points[:, :: math.ceil(points.shape[1] / _MOST_ERRORS)].astype(np.intp)
    density = np.zeros(points.shape[1])
    for size in _CUBES:
        for shift in (0, size // 2):
            cubes = (points + shift) // size
            cube = np.ravel_multi_index(tuple(cubes), cubes.max(axis=1) + 1)
            _, which, counts = np.unique(cube, return_inverse=True, return_counts=True)
            density += counts[which] / size**3
    densest = points[:, [np.argmax(density)]]
    lump = points[:, (abs(points - densest).max(axis=0) <= _CUBES[-1]) & (density >= density.max() * 0.75)]
    middle: list[int] = lump[:, abs(lump - lump.mean(axis=1, keepdims=True)).sum(axis=0).argmin()].tolist()
    return middle


def _data_url(
    view: Canvas, codes: NDArray[Any], palette: NDArray[np.uint8], through: NDArray[Any], longest: int
) -> str:
    taken = _resampled(view, longest)
    return _colored(view, taken, codes[taken], palette, through)


def _colored(
    view: Canvas, taken: Any, codes: NDArray[Any], palette: NDArray[np.uint8], through: NDArray[Any]
) -> str:
    """The codes of the `taken` pixels in their colours, over any photograph.

    The photograph is turned grey, so that its own colours pass for no code's.
    """
    if view.photograph is not None:
        share = through.astype(np.float32)[codes][..., None]
        greys = np.asarray(Image.fromarray(view.photograph[taken]).convert("L"))[..., None]
        return _encoded(Image.fromarray((greys * share + palette[codes] * (1 - share)).astype(np.uint8)))
    used = np.flatnonzero(np.bincount(codes.ravel()))
    if len(used) > 256:
        return _encoded(Image.fromarray(palette[codes]))
    image = Image.fromarray(np.searchsorted(used, np.arange(len(palette))).astype(np.uint8)[codes])
    image.putpalette(palette[used].tobytes())
    return _encoded(image)


def _resampled(view: Canvas, longest: int) -> tuple[NDArray[Any], ...]:
    """The index that gives an image square pixels, and at most `longest` of them each way."""
    lengths = np.multiply(view.truth.shape, view.sizes)
    shape = np.ceil(lengths / max(min(view.sizes), lengths.max() / longest) - 1e-6).astype(int)
    axes = zip(view.truth.shape, shape, strict=True)
    return np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in axes))


def _encoded(image: Image.Image) -> str:
    kind = "png" if image.mode == "P" or image.width * image.height <= _LOSSLESS_PIXELS else "jpeg"
    image.save(file := io.BytesIO(), kind, quality=80, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
