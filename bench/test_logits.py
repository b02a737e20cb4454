"""Fused argmax and resize on the CPU, against the ceiling and against doing the steps one by one."""

import numpy as np
import pytest

from bench.ceiling import read_once
from bench.rivals import agree, recipe
from bench.workloads import logits as make_logits
from bench.workloads import masks, updater

torch = pytest.importorskip("torch")

# Images and rows, for about 320 MB of float32.
SIZES = {
    2: (20, 1024),
    3: (13, 1024),
    4: (10, 1024),
    7: (6, 1024),
    19: (2, 1024),
    150: (1, 256),
    847: (1, 48),
}
FASTEST = {
    ("float32", "first", 19): 10,
    ("float32", "last", 19): 6,
    ("float32", "last", 150): 2.5,
    **{(dtype, layout, 19): 10 for dtype in ("bfloat16", "float16") for layout in ("first", "last")},
}
# The share of the ceiling that logits with their classes last, as in Keras, should reach.
LAST = {
    **{("float32", classes): 0.75 for classes in (2, 3, 4, 7)},
    **{
        (dtype, classes): 0.6 if classes < 19 else 0.75
        for dtype in ("bfloat16", "float16")
        for classes in (4, 19)
    },
}


def inputs(kind, classes, images, rows, step=1):
    truth, pred = (
        each[:, 400 : 400 + rows] if rows < 1024 else each for each in masks("scenes", classes, images)
    )
    return np.ascontiguousarray(truth), torch.from_numpy(make_logits(kind, pred[:, ::step, ::step], classes))


def run(race, kind, classes, dtype, layout, rounds):
    images, rows = SIZES[classes]
    half = dtype.endswith("16")
    truth, logits = inputs(kind, classes, images * (1 + half), rows)
    memory = torch.channels_last if layout == "last" else torch.contiguous_format
    logits = logits.to(getattr(torch, dtype), memory_format=memory)
    ours, once = updater(classes, truth=truth, logits=logits)
    wanted = FASTEST.get((dtype, layout, classes))
    share = LAST.get((dtype, classes)) if layout == "last" else None
    share = share or (0.7 if wanted and not half else None)
    # The rivals only take the argmax. Counting it comes on top, and is not timed.
    rivals = {
        "ceiling": read_once(truth, (logits.view(torch.int16) if half else logits).numpy()),
        "torch.max": lambda: logits.max(1).indices,
    }
    if wanted or layout == "last":
        rivals["torch.argmax"] = lambda: logits.argmax(1)
        if dtype != "bfloat16":
            rivals["np.argmax"] = lambda: logits.numpy().argmax(1)
    race(
        f"{kind} logits {'x'.join(map(str, logits.shape))}, {dtype}, classes {layout}",
        ours,
        rivals,
        targets={"fastest": wanted or 1} | ({"ceiling": share} if share else {}),
        expected=once,
        agree=lambda ours, labels: agree(ours, recipe(truth, np.asarray(labels), classes)),
        rounds=rounds,
        warm=False,
    )


@pytest.mark.parametrize(("dtype", "layout", "classes"), FASTEST)
def test_headline_argmax(race, dtype, layout, classes):
    run(race, "noisy", classes, dtype, layout, 21)


@pytest.mark.parametrize(("dtype", "classes"), LAST)
def test_classes_last(race, dtype, classes):
    run(race, "smooth", classes, dtype, "last", 21)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["smooth", "noisy"])
@pytest.mark.parametrize("classes", [2, 19, 150, 847])
def test_grid(race, classes, kind, dtype, layout):
    run(race, kind, classes, dtype, layout, 3)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("kind", ["smooth", "noisy"])
@pytest.mark.parametrize("classes", [pytest.param(19, id="headline"), 2, 150, 847])
def test_resize(race, classes, kind, layout):
    truth, logits = inputs(kind, classes, 1, SIZES[classes][1], step=4)
    logits = logits.contiguous(
        memory_format=torch.channels_last if layout == "last" else torch.contiguous_format
    )
    ours, once = updater(classes, truth=truth, logits=logits, resize="bilinear")
    race(
        f"{kind} logits {'x'.join(map(str, logits.shape))} resized 4x, classes {layout}",
        ours,
        {
            "interpolate and max": lambda: torch.nn.functional.interpolate(
                logits, truth.shape[1:], mode="bilinear"
            ).max(1)
        },
        targets={"fastest": 15 if classes == 19 else 1},
        expected=once,
        # A few pixels have two best scores within rounding.
        agree=lambda ours, best: (
            np.abs(ours - recipe(truth, best.indices.numpy(), classes)).sum() < 2e-4 * truth.size
        ),
    )
