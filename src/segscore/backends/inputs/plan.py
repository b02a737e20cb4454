"""What one update has to do, worked out from layouts alone, for either back end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.one_hot import suspect_axes
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.shapes import Axes, align
from segscore.backends.inputs.sort_keys import INFINITY, floor_key, key_range
from segscore.backends.inputs.views import ITEMSIZE, Layout, View


class ResizedAxis(NamedTuple):
    """One resized axis of the prediction: its own length and stride, and source steps per output step."""

    length: int
    stride: int
    scale: float


class Resize(NamedTuple):
    mode: str
    align_corners: bool
    y: ResizedAxis
    x: ResizedAxis


class ArgmaxRule(NamedTuple):
    """How a pixel's scores become a label; argmax, threshold and one-hot are all this.

    Score k, if it is the first greatest and its key is above `floor`, gives the label `first + k`.
    If none is above, the label is `fallback`. `threshold` is the floor as a number. With `unique`, a pixel
    whose greatest score occurs twice is a stray. `axis` is the caller's class axis, for messages.
    """

    scores: int
    stride: int
    floor: int
    first: int
    fallback: int
    threshold: float = -math.inf
    unique: bool = False
    axis: int = 1

    def words(self) -> tuple[int, int, int, int]:
        """In the order in which both back ends' kernels take them."""
        return self.stride, self.floor, self.first, self.fallback


class Operand(NamedTuple):
    """One input. Its pixel at an index lies `offset + sum(index * strides)` bytes from its address."""

    name: str
    dtype: str
    swapped: bool
    offset: int
    strides: tuple[int, ...]
    argmax_rule: ArgmaxRule | None = None
    resize: Resize | None = None

    @property
    def itemsize(self) -> int:
        return ITEMSIZE[self.dtype]

    def all_strides(self) -> tuple[int, ...]:
        resized = (self.resize.y.stride, self.resize.x.stride) if self.resize else ()
        return *self.strides, *resized, self.argmax_rule.stride if self.argmax_rule else 0

    @property
    def pixel_bytes(self) -> int:
        return self.itemsize * (self.argmax_rule.scores if self.argmax_rule else 1)


@dataclass(frozen=True, eq=False)
class Plan:
    """The pixel axes in the order to walk them, outermost first. A sample's pixels are consecutive.

    `one_hot_axes` are the axes along which inputs that were given as labels could be one-hot.
    """

    lookup: Lookup
    shape: tuple[int, ...]
    pixels: int
    samples: int | None
    truth: Operand
    pred: Operand
    weights: Operand | None
    fractional: bool
    one_hot_axes: tuple[int, ...]
    order: tuple[int, ...]  # For each axis of `shape`, which of the caller's pixel axes it is.
    flipped: tuple[int, ...]  # The caller's pixel axes that are walked backwards.

    def addresses(self, views: Sequence[View]) -> tuple[int, int, int]:
        """Where the walk begins in the truth, the prediction and the weights, which are at 0 if absent."""
        weights = views[2].address + self.weights.offset if self.weights else 0
        return views[0].address + self.truth.offset, views[1].address + self.pred.offset, weights

    @property
    def given_shape(self) -> tuple[int, ...]:
        """The lengths of the pixel axes in the caller's order."""
        return tuple(length for _, length in sorted(zip(self.order, self.shape, strict=True)))

    def as_given(self, walked: NDArray[Any]) -> NDArray[Any]:
        """A view of values in the order of the walk (pixels,), with the caller's pixel axes."""
        array = walked.reshape(self.shape).transpose(np.argsort(self.order))
        return np.flip(array, self.flipped) if self.flipped else array


@lru_cache(maxsize=1024)
def make_plan(
    lookup: Lookup, truth: Layout, pred: Layout, weights: Layout | None, options: UpdateOptions
) -> Plan:
    """Check the shapes and options, and choose the order of the walk."""
    classes = lookup.width - 2
    options.check(classes)
    t, p, w = align(truth, pred, weights, options, classes)
    resize = _resize(t.shape, p, pred[0], options)
    if resize:
        p = p._replace(strides=(*p.strides[:-2], 0, 0))
    heavier = p if p.scores or ITEMSIZE[pred[0].lstrip("~")] > ITEMSIZE[truth[0].lstrip("~")] else t
    # Counting does not care about pixel order, so follow memory. Samples and resized images keep theirs.
    kept = len(t.shape) if resize else 1 if (options.samples or 0) > 1 else 0
    rest = sorted(range(kept, len(t.shape)), key=lambda axis: -abs(heavier.strides[axis]) or -math.inf)
    order = [*range(kept), *rest]
    flipped = [axis for axis in rest if heavier.strides[axis] < 0]

    def operand(name: str, layout: Layout, axes: Axes) -> Operand:
        offset = sum((t.shape[axis] - 1) * axes.strides[axis] for axis in flipped)
        strides = tuple(-axes.strides[axis] if axis in flipped else axes.strides[axis] for axis in order)
        dtype = layout[0].lstrip("~")
        argmax_rule = _argmax_rule(name, dtype, axes, options) if axes.scores else None
        return Operand(
            name, dtype, dtype != layout[0], offset, strides, argmax_rule, resize if axes is p else None
        )

    weighing = operand("weights", weights, w) if weights and w else None
    return Plan(
        lookup,
        tuple(t.shape[axis] for axis in order),
        math.prod(t.shape),
        options.samples,
        operand("truth", truth, t),
        operand(options.pred_name, pred, p),
        weighing,
        weighing is not None and weighing.dtype in INFINITY,
        suspect_axes(truth[1], pred[1], options, classes),
        tuple(order),
        tuple(flipped),
    )


def merge(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """The fewest axes that make the same walk, innermost first, each as (length, *strides)."""
    axes: list[tuple[int, ...]] = []
    for length, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if axes and steps == [axes[-1][0] * step for step in axes[-1][1:]]:
            axes[-1] = (axes[-1][0] * length, *axes[-1][1:])
        elif length != 1:
            axes.append((length, *steps))
    return axes or [(1, *(0 for _ in strides))]


def _argmax_rule(name: str, dtype: str, axes: Axes, options: UpdateOptions) -> ArgmaxRule:
    least, greatest = key_range(dtype)
    if name == "truth" and options.truth == "one-hot":
        return ArgmaxRule(
            axes.scores,
            axes.score_stride,
            floor_key(0, dtype),
            0,
            axes.scores + 1,
            unique=True,
            axis=options.axis,
        )
    if name == "truth" or options.threshold is None:
        return ArgmaxRule(axes.scores, axes.score_stride, least, 0, 0)
    floor = floor_key(options.threshold, dtype, options.inclusive)
    return ArgmaxRule(1, 0, min(max(floor, least), greatest), 1, int(floor < least), options.threshold)


def _resize(truth: tuple[int, ...], pred: Axes, dtype: str, options: UpdateOptions) -> Resize | None:
    if options.resize is None or 0 in truth:
        return None
    source, target = pred.shape[-2:], options.input_size or truth[-2:]
    if any(padded < length for padded, length in zip(target, truth[-2:], strict=True)):
        raise ValueError(f"input_size {target} is smaller than the truth, which is {truth[-2:]}")
    if 0 in source:
        raise ValueError(f"a prediction of size {source} cannot be resized")
    if source == target:
        return None
    # torch works out coordinates in float32, except when it interpolates float64.
    real = np.float64 if options.resize == "bilinear" and dtype.endswith("float64") else np.float32
    inset = int(options.align_corners)
    y, x = (
        ResizedAxis(n, stride, float(real(n - inset) / real(m - inset)) if m > inset else 0.0)
        for n, m, stride in zip(source, target, pred.strides[-2:], strict=True)
    )
    return Resize(options.resize, options.align_corners, y, x)
