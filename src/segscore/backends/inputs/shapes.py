"""Lining up the axes of the truth, the prediction and the weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from segscore.backends.inputs.options import LINEAR, UpdateOptions
from segscore.backends.inputs.views import Layout
from segscore.support.errors import Changes, Code, InputError, Remedy


class Axes(NamedTuple):
    """The pixel axes of one input, and the length and stride of its class axis if it has one."""

    shape: tuple[int, ...]  # The lengths of the pixel axes.
    strides: tuple[int, ...]  # Their strides in bytes.
    scores: int = 0  # The number of scores per pixel; 0 for labels and weights.
    score_stride: int = 0  # The bytes from one of them to the next.

    def without(self, axis: int) -> Axes:
        """The same with one pixel axis left out."""
        shape, strides = (each[:axis] + each[axis + 1 :] for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)


def align(
    truth: Layout, pred: Layout, weights: Layout | None, options: UpdateOptions, classes: int
) -> tuple[Axes, Axes, Axes | None]:
    """The pixel axes of the truth, the prediction and the weights, made to correspond one to one.

    Under `resize`, the prediction keeps its own last two or three lengths. Shapes that do not fit raise an
    error that names the options under which they would.
    """
    try:
        return _aligned(truth, pred, weights, options, classes)
    except _ShapeError as error:
        raise InputError(str(error), _remedies(truth, pred, options, classes)) from None


def resized_rank(truth: Sequence[int], pred: Sequence[int], options: UpdateOptions) -> int:
    """How many of the last pixel axes `resize` applies to, from the shapes that `align` gives: 0, 2 or 3."""
    return next(rank for rank in options.ranks if truth[: len(truth) - rank] == pred[: len(pred) - rank])


def looks_transposed(truth: Sequence[int], pred: Sequence[int]) -> bool:
    """Whether two shapes have their axes in another order, or are images of reciprocal proportions."""
    if len(truth) != len(pred) or tuple(truth) == tuple(pred) or 0 in (*truth, *pred):
        return False
    if sorted(truth) == sorted(pred):
        return True
    if len(truth) < 2 or truth[:-2] != pred[:-2]:
        return False
    mine, theirs = math.log(truth[-2] / truth[-1]), math.log(pred[-2] / pred[-1])
    return abs(mine + theirs) < abs(mine) / 10


class _ShapeError(ValueError):
    """The truth and the prediction do not fit under these options, though they may under others."""


def _aligned(
    truth: Layout, pred: Layout, weights: Layout | None, options: UpdateOptions, classes: int
) -> tuple[Axes, Axes, Axes | None]:
    t, p = Axes(tuple(truth[1]), truth[2]), Axes(tuple(pred[1]), pred[2])
    given = t.shape, p.shape
    if options.truth != "labels":
        t = _split("one-hot truth", t, options.axis, classes)
    if options.threshold is not None:
        p = p._replace(scores=1)
    elif options.logits:
        p = _split("logits", p, options.axis, classes)
    if options.samples is not None:
        _check_samples(given[0], options)
    w = None if weights is None else _broadcast(Axes(tuple(weights[1]), weights[2]), t, options)
    for rank in options.ranks:
        for drop_truth, drop_pred in _channel_axes(t.shape, p.shape, options, rank):
            a = t if drop_truth is None else t.without(drop_truth)
            b = p if drop_pred is None else p.without(drop_pred)
            fixed = len(a.shape) - rank
            fits = fixed >= 0 and a.shape[:fixed] == b.shape[:fixed]
            if fits and (rank < 3 or _are_volumes(a, b, options, classes)):
                return a, b, w if w is None or drop_truth is None else w.without(drop_truth)
    cause = f"truth is {given[0]} and {options.pred_name} is {given[1]}"
    raise _ShapeError(_mismatch(cause, t.shape, p.shape, options))


def _mismatch(shapes: str, truth: tuple[int, ...], pred: tuple[int, ...], options: UpdateOptions) -> str:
    """Why pixel axes do not fit. `shapes` says in words what was given."""
    if options.ranks == (3,):
        return f"{shapes}, which are not as many volumes, each with a depth, a height and a width to resize"
    cause = f"the shapes differ: {shapes}"
    if looks_transposed(truth, pred):
        return f"{cause}, so one of them looks transposed"
    if options.resize and len(truth) == len(pred) > 2:
        cause += ", and only the height and width of images, which are the last two pixel axes, are resized"
        if len(truth) == 3 and options.resize not in LINEAR:
            cause += ". A single volume needs a leading axis, as in truth[None]"
    return cause


def _are_volumes(truth: Axes, pred: Axes, options: UpdateOptions, classes: int) -> bool:
    """Whether the third axis from the end is a depth. Resizing samples or channels would give nonsense."""
    is_stated = options.ranks == (3,)
    if len(truth.shape) == 3:
        has_batch_axis = options.samples is not None or (pred.scores > 1 and options.axis % 4 == 1)
        return is_stated and not has_batch_axis
    return is_stated or options.is_window or not _may_hold_classes(truth, pred, classes)


def _may_hold_classes(truth: Axes, pred: Axes, classes: int) -> bool:
    """Whether images have one channel on one side, and on the other one for each class."""
    lengths = ({truth.shape[axis], pred.shape[axis]} for axis in (-3, -1))
    return pred.scores < 2 and classes > 1 and {1, classes} in lengths


def _split(name: str, axes: Axes, axis: int, classes: int) -> Axes:
    """Take the class axis out."""
    shape = axes.shape
    if not -len(shape) <= axis < len(shape):
        raise _ShapeError(f"axis={axis} is not an axis of {name} with shape {shape}")
    if shape[axis] != classes:
        raise _ShapeError(
            f"the class axis ({axis}) of {name} with shape {shape} has length {shape[axis]}, "
            f"but there are {classes} classes"
        )
    return axes.without(axis % len(shape))._replace(scores=classes, score_stride=axes.strides[axis])


def _check_samples(shape: tuple[int, ...], options: UpdateOptions) -> None:
    if options.truth != "labels" and options.axis % len(shape) == 0:
        raise ValueError("with ids, axis 0 of the truth holds the samples, so it cannot hold the classes")
    if shape[:1] != (options.samples,):
        raise ValueError(
            f"got {options.samples} ids for truth of shape {shape}; axis 0 holds the samples, "
            "so a single image needs a leading axis, as in truth[None]"
        )


def _ones(shape: tuple[int, ...], axis: int) -> list[int]:
    """The axes of length 1, the likeliest channel axis first."""
    order = (axis % len(shape), len(shape) - 1, *range(len(shape))) if shape else ()
    return [each for each in order if shape[each] == 1]


def _channel_axes(
    truth: tuple[int, ...], pred: tuple[int, ...], options: UpdateOptions, rank: int
) -> list[tuple[int | None, int | None]]:
    """The ways to give both sides the same number of axes by dropping one of length 1.

    `rank` is the number of axes that are resized.
    """
    if len(truth) == len(pred) + 1:
        return [(axis, None) for axis in _ones(truth, options.axis)]
    if len(pred) == len(truth) + 1:
        return [(None, axis) for axis in _ones(pred, options.axis)]
    if len(truth) != len(pred):
        return []
    last = len(truth) - 1
    if not options.resize or not truth[-1:] == pred[-1:] == (1,):
        return [(None, None)]
    # With one axis to spare, this may be a batch that is one pixel wide. With more, the last is a channel.
    return [(last, last)] if last > rank else [(None, None), (last, last)]


def _broadcast(weights: Axes, truth: Axes, options: UpdateOptions) -> Axes:
    """The weights' axes, broadcast to the truth's shape."""
    shape, given = truth.shape, weights.shape
    if not given:
        return Axes(shape, (0,) * len(shape))
    if len(given) == len(shape) + 1:
        for axis in _ones(given, options.axis):
            class_axis = truth.scores and axis == options.axis % len(given)
            if class_axis or weights.without(axis).shape == shape:
                weights = weights.without(axis)
                break
    for axis in _ones(shape, options.axis):
        if weights.shape == truth.without(axis).shape:
            weights = Axes(shape, (*weights.strides[:axis], 0, *weights.strides[axis:]))
    lengths = zip(weights.shape, shape, strict=True)
    if len(weights.shape) != len(shape) or any(n not in (1, m) for n, m in lengths):
        raise ValueError(
            f"weights of shape {given} do not fit truth of shape {shape}: they must be a scalar, "
            "or have as many axes as the truth, each of the same length or of length 1"
        )
    return Axes(shape, tuple(0 if n == 1 else s for n, s in zip(weights.shape, weights.strides, strict=True)))


class _Change(NamedTuple):
    """One change of the options that could make the shapes fit."""

    condition: str  # When it applies, in words that follow "if".
    arguments: Changes  # What the caller passes to `update`.
    fields: Changes  # The same, as fields of `UpdateOptions`.


def _remedies(truth: Layout, pred: Layout, options: UpdateOptions, classes: int) -> list[Remedy]:
    """The fewest changes of the options under which the shapes do fit."""
    fitting = []
    for chosen in itertools.product(*([None, *each] for each in _changes(truth, pred, options, classes))):
        changes = list(filter(None, chosen))
        changed = options._replace(**{name: value for each in changes for name, value in each.fields.items()})
        try:
            changed.check(classes)
            t, p, _ = _aligned(truth, pred, None, changed, classes)
        except ValueError:
            continue
        is_apt = changed.resize == options.resize or _suits(changed, t, p, options, classes)
        if is_apt and not looks_transposed(t.shape, p.shape):
            fitting.append(changes)
    return [_remedy(changes) for changes in fitting if len(changes) == min(map(len, fitting))]


def _suits(changed: UpdateOptions, truth: Axes, pred: Axes, given: UpdateOptions, classes: int) -> bool:
    """Whether a new way to resize, under which the shapes fit, is the one to advise."""
    if changed.resize != "trilinear":
        return changed.resize == "bilinear" or not changed.logits
    may_be_batch = len(truth.shape) == 3 and given.resize is None and changed.axis != 0
    return truth.shape[-3] != pred.shape[-3] and not (may_be_batch or _may_hold_classes(truth, pred, classes))


def _remedy(changes: list[_Change]) -> Remedy:
    arguments = {name: value for each in changes for name, value in each.arguments.items()}
    return Remedy(f"if {' and '.join(each.condition for each in changes)}", arguments)


def _changes(truth: Layout, pred: Layout, options: UpdateOptions, classes: int) -> Iterator[list[_Change]]:
    """Lists of changes, of which at most one each can be made."""
    if options.truth == "labels":
        yield [_Change("the truth is one-hot", {"one_hot_truth": True}, {"truth": "one-hot"})]
    if not options.logits:
        as_logits = {"logits": Code("pred"), "pred": None}
        yield [_Change("pred holds a score per class", as_logits, {"logits": True})]
    elif options.threshold is not None:
        yield [_Change("there is a score per class", {"threshold": None}, {"threshold": None})]
    else:
        yield [
            _Change(f"there is one {kind} per pixel", {"threshold": cut}, {"threshold": cut})
            for kind, cut in (("logit", 0), ("probability", 0.5))
        ]
    axes = sorted({axis for layout in (truth, pred) for axis, n in enumerate(layout[1]) if n == classes})
    yield [_Change(f"the classes lie along axis {axis}", {"axis": axis}, {"axis": axis}) for axis in axes]
    if options.resize is None:
        scaled = "the prediction is to be scaled to the truth"
        yield [_Change(scaled, {"resize": mode}, {"resize": mode}) for mode in (*LINEAR, "nearest-exact")]
    elif options.resize in LINEAR:
        kind, mode = ("volumes", "trilinear") if options.resize == "bilinear" else ("images", "bilinear")
        yield [_Change(f"they are {kind}", {"resize": mode}, {"resize": mode})]
