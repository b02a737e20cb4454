"""What one update has to do, worked out from layouts alone, for either back end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from segscore.backends.form import MATRIX
from segscore.backends.inputs.layers import Lined, line_up
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.one_hot import suspect_axes
from segscore.backends.inputs.options import LINEAR, UpdateOptions
from segscore.backends.inputs.shapes import Axes, resized_rank
from segscore.backends.inputs.sort_keys import INFINITY, floor_key, key_range
from segscore.backends.inputs.views import ITEMSIZE, PRED, TRUTH, WEIGHTS, Layout, View


class ResizedAxis(NamedTuple):
    """One axis along which the prediction is resized."""

    length: int  # As it is stored.
    stride: int  # In bytes.
    scale: float  # Stored steps per step of the result.


class Resize(NamedTuple):
    """How the prediction's last two or three pixel axes are brought to the truth's size."""

    mode: str  # One of `LINEAR` or `NEAREST`, as in torch.
    align_corners: bool  # As in torch.
    axes: tuple[ResizedAxis, ...]  # The last axes of the walk: (y, x), or (z, y, x).

    @property
    def interpolates(self) -> bool:
        return self.mode in LINEAR

    @property
    def x(self) -> ResizedAxis:
        """The innermost axis."""
        return self.axes[-1]


class ArgmaxRule(NamedTuple):
    """How a pixel's scores become a label; argmax, threshold and one-hot are all this.

    The first greatest score wins, if it is above the floor. A pixel with a NaN is a stray.
    """

    scores: int  # The number of scores per pixel.
    stride: int  # The bytes from one of them to the next.
    floor: int  # The sort key that a score must exceed.
    first: int = 0  # Score k gives the label `first + k`.
    fallback: int = 0  # The label if no score exceeds the floor.
    threshold: float = -math.inf  # The floor as a number, for scores that are interpolated first.
    unique: bool = False  # Whether a pixel whose greatest score occurs twice is a stray.
    axis: int = 1  # The caller's class axis, for messages.


class Operand(NamedTuple):
    """One input. Its pixel at an index lies `offset + sum(index * strides)` bytes from its address."""

    name: str  # "truth", "pred", "logits" or "weights".
    dtype: str  # A name in `ITEMSIZE`.
    swapped: bool  # Whether its bytes are in the other order than this machine's.
    offset: int  # The bytes from its address to the first pixel of the walk.
    strides: tuple[int, ...]  # In bytes, for each axis of `Plan.shape`; 0 along broadcast and resized axes.
    argmax_rule: ArgmaxRule | None = None  # None unless it holds scores.
    resize: Resize | None = None  # None unless it is a prediction of another size than the truth.

    @property
    def itemsize(self) -> int:
        return ITEMSIZE[self.dtype]

    def all_strides(self) -> tuple[int, ...]:
        """The strides along the pixels, the resized axes and the classes."""
        resized = [axis.stride for axis in self.resize.axes] if self.resize else []
        return *self.strides, *resized, self.argmax_rule.stride if self.argmax_rule else 0

    @property
    def pixel_bytes(self) -> int:
        """The bytes that it stores for one pixel."""
        return self.itemsize * (self.argmax_rule.scores if self.argmax_rule else 1)


@dataclass(frozen=True, eq=False)
class Plan:
    """What one update has to do: its inputs, and the *walk*, which is the order to visit their pixels in.

    The walk follows memory, but keeps a sample's pixels consecutive. A plan holds no address, so updates with
    the same layouts share one, and it is compared by identity.
    """

    lookup: Lookup  # From values to rows and columns.
    shape: tuple[int, ...]  # The pixel axes in the order of the walk, outermost first.
    pixels: int  # The product of `shape`.
    samples: int | None  # The number of samples, if each is to get a row.
    sample_pixels: int  # The pixels in one sample. Without samples, the whole input is one.
    truth: Operand  # Labels, or one-hot scores.
    pred: Operand  # Labels, or scores.
    weights: Operand | None  # Weights or a mask, if there are any.
    masked: bool  # Whether the weights are bools, which only drop pixels.
    fractional: bool  # Whether the weights are floats, and so the counts too.
    one_hot_axes: tuple[int, ...]  # The axes along which inputs that were given as labels could be one-hot.
    order: tuple[int, ...]  # For each axis of `shape`, which of the caller's pixel axes it is.
    flipped: tuple[int, ...]  # The caller's pixel axes that are walked backwards.
    # A *span* is the pixels of one sample in one layer. This many of the first axes count the spans.
    span_axes: int
    # The spans of a sample. If `is_interleaved` it is one, and the layers take turns from pixel to pixel.
    spans: int
    is_interleaved: bool

    @property
    def span_pixels(self) -> int:
        return self.sample_pixels // self.spans

    @property
    def operands(self) -> list[Operand]:
        """The truth, the prediction and any weights, in the order of their views."""
        return [each for each in (self.truth, self.pred, self.weights) if each]

    @cached_property
    def has_dense_labels(self) -> bool:
        """Whether there are only a truth and a prediction, both labels that lie in the order of the walk."""
        return self.weights is None and all(
            not (each.argmax_rule or each.resize)
            and merge_axes(self.shape, each.strides) == [(self.pixels, each.itemsize)]
            for each in self.operands
        )

    def addresses(self, views: Sequence[View]) -> tuple[int, int, int]:
        """Where the walk begins in the truth, the prediction and the weights, which are at 0 if absent."""
        weights = views[WEIGHTS].address + self.weights.offset if self.weights else 0
        return views[TRUTH].address + self.truth.offset, views[PRED].address + self.pred.offset, weights

    @cached_property
    def given_shape(self) -> tuple[int, ...]:
        """The lengths of the pixel axes in the caller's order."""
        return tuple(length for _, length in sorted(zip(self.order, self.shape, strict=True)))


@lru_cache(maxsize=1024)
def make_plan(
    lookup: Lookup, truth: Layout, pred: Layout, weights: Layout | None, options: UpdateOptions
) -> Plan:
    """Check the shapes and options, and choose the order of the walk."""
    options.check(lookup.classes)
    lined, layers = line_up(truth, pred, weights, options, lookup), lookup.form.layers
    is_pred_wider = ITEMSIZE[pred[0].lstrip("~")] > ITEMSIZE[truth[0].lstrip("~")]
    which = PRED if lined.pred.scores or is_pred_wider else TRUTH  # The input whose memory the walk follows.
    channel = options.channel[0] if options.channel else 0
    starts = [stride * channel for stride in lined.layer_strides]
    span_axes = 1 if (options.samples or 0) > 1 else 0
    is_interleaved = layers > 1 and _is_innermost(lined, which, weights, options)
    if is_interleaved:
        lined = lined.with_layers(layers, len(lined.truth.shape))
    elif layers > 1:
        lined, span_axes = lined.with_layers(layers, span_axes), span_axes + 1
    t, p, w, _ = lined
    resize, heavier = _resize(t.shape, p, pred[0], options), (t, p)[which]
    # Counting does not care about pixel order, so follow memory. Samples and resized images keep theirs.
    # The axes of a resized volume stay last, in any order, since medical files hold them the other way round.
    kept = len(t.shape) - (3 if len(resize.axes) == 3 else 0) if resize else span_axes
    steps = [abs(stride) or math.inf for stride in heavier.strides]  # A broadcast axis goes outermost.
    rest = sorted(range(kept, len(t.shape)), key=lambda axis: -steps[axis])
    order = [*range(kept), *rest]
    flipped = [axis for axis in rest if heavier.strides[axis] < 0 and not resize]
    if resize:
        rank = len(resize.axes)
        resize = resize._replace(axes=tuple(resize.axes[axis - len(order)] for axis in order[-rank:]))
        p = p._replace(strides=p.strides[:-rank] + (0,) * rank)

    def operand(name: str, layout: Layout, axes: Axes, start: int) -> Operand:
        offset = start + sum((t.shape[axis] - 1) * axes.strides[axis] for axis in flipped)
        strides = tuple(-axes.strides[axis] if axis in flipped else axes.strides[axis] for axis in order)
        dtype = layout[0].lstrip("~")
        rule = _argmax_rule(name, dtype, axes, options) if axes.scores else None
        return Operand(name, dtype, dtype != layout[0], offset, strides, rule, resize if axes is p else None)

    is_matrix = lookup.form == MATRIX and options.channel is None
    weighing = operand("weights", weights, w, starts[WEIGHTS]) if weights and w else None
    return Plan(
        lookup=lookup,
        shape=tuple(t.shape[axis] for axis in order),
        pixels=math.prod(t.shape),
        samples=options.samples,
        sample_pixels=math.prod(t.shape) // (options.samples or 1),
        truth=operand("truth", truth, t, starts[TRUTH]),
        pred=operand(options.pred_name, pred, p, starts[PRED]),
        weights=weighing,
        masked=weighing is not None and weighing.dtype == "bool",
        fractional=weighing is not None and weighing.dtype in INFINITY,
        one_hot_axes=suspect_axes(truth[1], pred[1], options, lookup.classes) if is_matrix else (),
        order=tuple(order),
        flipped=tuple(flipped),
        span_axes=span_axes,
        spans=1 if is_interleaved else layers,
        is_interleaved=is_interleaved,
    )


def _is_innermost(lined: Lined, which: int, weights: Layout | None, options: UpdateOptions) -> bool:
    """Whether the layers can be counted as they lie, which is innermost in `which`: `TRUTH` or `PRED`."""
    axes, step = lined[:2][which], lined.layer_strides[which]
    others = [abs(stride) for length, stride in zip(axes.shape, axes.strides, strict=True) if length > 1]
    is_plain = options.resize is None and (weights is None or weights[0] == "bool")
    return options.interleaves and is_plain and 0 < step < min(others, default=0)


def merge_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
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
    plain = ArgmaxRule(axes.scores, axes.score_stride, floor=least)
    if name == "truth" and options.truth == "one-hot":
        stray = axes.scores + 1
        return plain._replace(floor=floor_key(0, dtype), fallback=stray, unique=True, axis=options.axis)
    if name == "truth" or options.threshold is None:
        return plain
    floor = floor_key(options.threshold, dtype, options.inclusive)
    cut = ArgmaxRule(scores=1, stride=0, floor=min(max(floor, least), greatest), threshold=options.threshold)
    return cut._replace(first=1, fallback=int(floor < least))  # Below the least key, every score passes.


def _resize(truth: tuple[int, ...], pred: Axes, dtype: str, options: UpdateOptions) -> Resize | None:
    """How to bring the prediction to the shape `truth`; None if it has that already."""
    if options.resize is None or 0 in truth:
        return None
    rank = resized_rank(truth, pred.shape, options)
    source, target = pred.shape[-rank:], options.input_size or truth[-rank:]
    if any(padded < length for padded, length in zip(target, truth[-rank:], strict=True)):
        raise ValueError(f"input_size {target} is smaller than the truth, which is {truth[-rank:]}")
    if 0 in source:
        raise ValueError(f"a prediction of size {source} cannot be resized")
    if source == target:
        return None
    # torch works out coordinates in float32, except when it interpolates float64.
    real = np.float64 if options.resize in LINEAR and dtype.endswith("float64") else np.float32
    inset = int(options.align_corners)
    axes = tuple(
        ResizedAxis(n, stride, float(real(n - inset) / real(m - inset)) if m > inset else 0.0)
        for n, m, stride in zip(source, target, pred.strides[-rank:], strict=True)
    )
    is_stack = rank == 3 and source[0] == target[0]  # Of images, which are resized one by one.
    return Resize(options.resize, options.align_corners, axes[1:] if is_stack else axes)
