"""Lining up inputs that have an axis of layers: the channels of masks, or the classes of curves."""

from __future__ import annotations

import math
from typing import NamedTuple

from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.shapes import Axes, align
from segscore.backends.inputs.views import Layout
from segscore.support.errors import InputError, Remedy


class Lined(NamedTuple):
    """The pixel axes of the inputs, which correspond one to one."""

    truth: Axes
    pred: Axes
    weights: Axes | None
    # For each of the three, the bytes from one layer to the next; 0 where the layers share an input.
    layer_strides: tuple[int, int, int] = (0, 0, 0)

    def with_layers(self, layers: int, place: int) -> Lined:
        """With the layers as one more pixel axis, at this place."""

        def more(axes: Axes, stride: int) -> Axes:
            shape, strides = axes.shape, axes.strides
            return axes._replace(
                shape=(*shape[:place], layers, *shape[place:]),
                strides=(*strides[:place], stride, *strides[place:]),
            )

        first, second, third = self.layer_strides
        return Lined(
            more(self.truth, first), more(self.pred, second), self.weights and more(self.weights, third)
        )


def line_up(
    truth: Layout, pred: Layout, weights: Layout | None, options: UpdateOptions, lookup: Lookup
) -> Lined:
    """`align` for any form of table. An axis of layers is left out."""
    form = lookup.form
    if form.bins and weights and weights[0] not in ("bool", ""):
        raise TypeError(
            f"pixels are ranked and not weighed here, so weights must be bools, and not {weights[0]}"
        )
    if form.kind == "calibration" and lookup.classes == 2 and math.prod(truth[1]) == math.prod(pred[1]) != 0:
        options = options._replace(threshold=0.0)  # One score per pixel, for class 1.
    if not (form.is_layered or options.channel):
        try:
            return Lined(*align(truth, pred, weights, options, lookup.classes))
        except InputError as error:
            if form.bins:
                error.remedies = tuple(each for each in error.remedies if each.options.keys() == {"axis"})
            raise
    layers, axis, rank = options.channel[1] if options.channel else form.layers, options.axis, len(truth[1])
    has_channels = form.has_masks or options.channel is not None
    if options.samples is not None and layers > 1 and axis in (0, -rank):
        raise ValueError("with ids or measures, axis 0 holds the samples, so it cannot hold the channels")
    p, pred_stride = _without_layers(options.pred_name, pred, options, layers)
    t, truth_stride = _without_layers("truth", truth, options, layers) if has_channels else (truth, 0)
    w, weights_stride = weights, 0
    if weights and len(weights[1]) == rank > len(t[1]):
        is_shared = weights[1][axis] == 1
        w, weights_stride = _without_layers("weights", weights, options, 1 if is_shared else layers)
    one_score = options._replace(threshold=0.0) if options.logits else options
    try:
        return Lined(*align(t, p, w, one_score, 2), (truth_stride, pred_stride, weights_stride))
    except InputError as error:
        remedies = [each for each in error.remedies if each.options.keys() == {"resize"} and not form.bins]
        cause = f"the shapes differ: truth is {tuple(truth[1])} and {options.pred_name} is {tuple(pred[1])}"
        if form.bins and not has_channels and truth[1] == pred[1]:
            remedies.append(
                Remedy("if the truth has a mask for each class, use Curves(classes, multilabel=True)")
            )
        elif form.bins and layers == 1:
            remedies.append(Remedy("if there is a score for each class, use Curves(classes)"))
        raise InputError(cause, remedies) from None


def _without_layers(name: str, layout: Layout, options: UpdateOptions, layers: int) -> tuple[Layout, int]:
    """An input less its axis of layers, and the stride along that. A single layer needs no axis."""
    dtype, shape, strides = layout[0], tuple(layout[1]), layout[2]
    axis = options.axis % len(shape) if -len(shape) <= options.axis < len(shape) else None
    if axis is not None and shape[axis] == layers:
        rest = Axes(shape, strides).without(axis)
        return (dtype, rest.shape, rest.strides), strides[axis] if layers > 1 else 0
    if layers == 1:
        return layout, 0
    others = (k for k, length in enumerate(shape) if length == layers and name == options.pred_name)
    raise InputError(
        f"{name} has the shape {shape}, but needs an entry for each of the {layers} classes along axis "
        f"{options.axis}",
        [Remedy(f"if they lie along axis {k}", {"axis": k}) for k in others],
    )
