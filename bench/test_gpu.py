"""The CUDA back end against the copy bandwidth and against what people run today."""

import itertools
import timeit

import pytest

import segscore
from bench.cuda import ceiling, device_logits, device_masks, torch, wait
from bench.rivals import entrants, torchmetrics_matrix
from bench.workloads import updater
from segscore.files.synthetic import void_for

cupy = pytest.importorskip("cupy")
interpolate = torch.nn.functional.interpolate


def same(ours, theirs):
    return torch.equal(ours.ravel(), torch.as_tensor(theirs).ravel()[: ours.numel()].long())


def cells(truth, pred, classes):
    """Each pixel's cell, with void ones in a cell after the last, so that nothing has to be masked out."""
    return torch.where(truth < classes, truth.long() * classes + pred, classes * classes).ravel()


def index_add(truth, pred, classes):
    """In int32, whose atomics are far faster here than those of int64."""
    where = cells(truth, pred, classes)
    table = torch.zeros(classes * classes + 1, dtype=torch.int32, device="cuda")
    return table.index_add_(0, where, torch.ones_like(where, dtype=torch.int32))


def label_rivals(truth, pred, classes):
    compiled, size = torch.compile(index_add, dynamic=False), classes * classes + 1
    return {
        "torch.bincount": lambda: torch.bincount(cells(truth, pred, classes), minlength=size),
        "cupy.bincount": lambda: cupy.bincount(cupy.asarray(cells(truth, pred, classes)), minlength=size),
        "compiled index_add_": lambda: compiled(truth, pred, classes),
        "torchmetrics": lambda: torchmetrics_matrix(truth, pred, classes),
        **entrants(truth, pred, classes),
    }


@pytest.mark.parametrize("wide", [False, True], ids=["narrow", "int64"])
@pytest.mark.parametrize("kind", ["scenes", "constant", "noise"])
@pytest.mark.parametrize("classes", [2, 19, 150, 847])
def test_bandwidth(race, classes, kind, wide):
    truth, pred = (each.long() if wide else each for each in device_masks(kind, classes, 128))
    ours, once = updater(classes, truth=truth, pred=pred)
    assert same(once(), torch.bincount(cells(truth, pred, classes), minlength=classes**2))
    wanted = 0.5 if (kind == "noise") != (classes == 847) else 0.8 if kind != "noise" else None
    race(
        f"{kind}, {classes} classes, {str(truth.dtype)[6:]}, 268 Mpx",
        ours,
        {"ceiling": ceiling(truth, pred)},
        targets={"ceiling": wanted} if wanted else {},
        wait=wait,
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64], ids=str)
def test_batch(race, dtype):
    truth, pred = (each.to(dtype) for each in device_masks("scenes", 19, 8))
    ours, once = updater(19, truth=truth, pred=pred)
    name, targets = f"scenes 8x1024x2048, {str(dtype)[6:]}", {"fastest": 2, "torchmetrics": 10}
    race(name, ours, label_rivals(truth, pred, 19), targets=targets, expected=once, agree=same, wait=wait)


def test_ids(race):
    truth, pred = (each.long() for each in device_masks("scenes", 19, 8))
    counts, starts = segscore.ConfusionMatrix(19, ignore=255), itertools.count(0, 8)

    def ours():
        first = next(starts)
        counts.update(truth=truth, pred=pred, ids=range(first, first + 8))

    plain, once = updater(19, truth=truth, pred=pred)
    race("scenes 8x1024x2048, int64, with ids", ours, {"no ids": plain}, targets={"no ids": 0.8}, wait=wait)
    assert same(once() * (next(starts) // 8), counts.matrix)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64], ids=str)
@pytest.mark.parametrize("kind", ["smooth", "noisy"])
@pytest.mark.parametrize(("classes", "images"), [(2, 64), (19, 8), (150, 2), (847, 1)])
def test_logits(race, classes, images, kind, dtype, layout):
    truth, logits = device_masks("scenes", classes, images)[0], device_logits(kind, classes, images, dtype)
    if layout == "last":
        logits = logits.contiguous(memory_format=torch.channels_last)
    ours, once = updater(classes, truth=truth, logits=logits)
    rivals = {
        "ceiling": ceiling(truth, logits),
        "argmax and torchmetrics": lambda: torchmetrics_matrix(truth, logits.argmax(1), classes),
    }
    targets = {"fastest": 1} | ({"ceiling": 0.8} if dtype in (torch.float32, torch.bfloat16) else {})
    name = f"{kind} logits, {classes} classes {layout}, {str(dtype)[6:]}"
    race(name, ours, rivals, targets=targets, expected=once, agree=same, rounds=5, wait=wait)


@pytest.mark.parametrize("kind", ["smooth", "noisy"])
@pytest.mark.parametrize(("classes", "images"), [(2, 8), (19, 8), (150, 2), (847, 1)])
def test_resize(race, classes, images, kind):
    truth = device_masks("scenes", classes, images)[0]
    logits = device_logits(kind, classes, images, torch.float32, (256, 512))
    ours, once = updater(classes, truth=truth, logits=logits, resize="bilinear")

    def rival():
        return torchmetrics_matrix(
            truth, interpolate(logits, (1024, 2048), mode="bilinear").argmax(1), classes
        )

    race(
        f"{kind} logits at 1/4 size, {classes} classes",
        ours,
        {"interpolate, argmax and torchmetrics": rival},
        targets={"fastest": 10 if classes == 19 else 1},
        expected=once,
        agree=lambda ours, theirs: (
            (ours - theirs).abs().sum() < 1e-4 * truth.numel()
        ),  # Ties within rounding.
        wait=wait,
    )


@pytest.mark.parametrize(
    "case", ["crop", "step", "offset", "transposed", "mask", "weights", "runs of 4", "4096 classes"]
)
def test_other_paths(race, case):
    classes = 4096 if case == "4096 classes" else 19
    truth, pred = device_masks("scenes", classes, 8)
    weights = {"mask": pred != 3, "weights": torch.rand(truth.shape, device="cuda").double()}.get(case)
    if case == "runs of 4":
        truth, pred = (each[..., :512].repeat_interleave(4, -1) for each in device_masks("noise", 19, 8))
    elif case == "transposed":
        pred = pred.mT.contiguous().mT
    window = {"crop": slice(3, -6), "step": slice(None, None, 2)}.get(case, slice(None))
    truth, pred = (each.ravel()[1:] if case == "offset" else each[..., window] for each in (truth, pred))
    ours, once = updater(classes, truth=truth, pred=pred, weights=weights)

    def rival():
        amounts = None if weights is None else weights.ravel().double()
        return torch.bincount(cells(truth, pred, classes), amounts, classes**2)[: classes**2]

    def close(ours, theirs):
        return torch.allclose(ours.ravel().double(), theirs.double(), rtol=1e-10, atol=0)

    race(
        f"8x1024x2048, {case}",
        ours,
        {"torch.bincount": rival},
        targets={"fastest": 2},
        expected=once,
        agree=close,
        wait=wait,
    )


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_host_time(note, library):
    convert = (lambda tensor: tensor) if library == "torch" else pytest.importorskip(library)
    if library != "torch":
        convert = getattr(convert, "numpy", convert).from_dlpack
    truth, pred = (convert(each[0, :64].contiguous()) for each in device_masks("scenes", 19, 1))
    counts = segscore.ConfusionMatrix(19, ignore=void_for(19))
    seconds = sorted(
        timeit.repeat(lambda: counts.update(truth=truth, pred=pred), wait, number=200, repeat=15)
    )[7]
    assert counts.matrix.sum() == 3000 * int((truth != 255).sum())
    note(f"host time of one update, {library}", seconds / 200, "s", at_most=25e-6)
