"""Channels, curves and calibration, from a new accumulator to the scores."""

from functools import partial

import numpy as np
import pytest

import segscore
from bench.ceiling import read_once
from bench.workloads import logits as make_logits
from bench.workloads import masks

torch = pytest.importorskip("torch")
functional = pytest.importorskip("torchmetrics.functional.classification")


def scores_of(make, **batch):
    counts = make()
    counts.update(**batch)
    return counts.scores()


def channels(shape, kind):
    """Masks as bytes, and logits that mostly agree with them. "blobs" has runs of 32 pixels."""
    generator, run = torch.Generator().manual_seed(0), 32 if kind == "blobs" else 1
    coarse = (*shape[:-1], shape[-1] // run)
    truth = torch.rand(coarse, generator=generator) < 0.2
    logits = torch.randn(coarse, generator=generator) + 3 * truth - 1.5
    return truth.to(torch.uint8).repeat_interleave(run, -1), logits.repeat_interleave(run, -1)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("kind", ["blobs", "noise"])
@pytest.mark.parametrize("shape", [(4, 4, 1024, 2048), (2, 100, 256, 1024)], ids=["4", "100"])
def test_channels(race, shape, kind, layout):
    monai = pytest.importorskip("monai.metrics")
    memory = torch.channels_last if layout == "last" else torch.contiguous_format
    truth, logits = (each.contiguous(memory_format=memory) for each in channels(shape, kind))

    def by_torchmetrics():
        return functional.multilabel_f1_score(
            (logits > 0).to(torch.uint8), truth, shape[1], average=None, validate_args=False
        )

    def by_monai():
        metric = monai.DiceMetric(reduction="mean_batch")
        metric(logits > 0, truth)
        return metric.aggregate()

    race(
        f"multi-label, {'x'.join(map(str, shape))} of {kind}, channels {layout}",
        lambda: (
            scores_of(partial(segscore.MultiLabel, shape[1]), truth=truth, logits=logits, threshold=0).dice
        ),
        {
            "ceiling": read_once(truth.numpy(), logits.numpy()),
            "torchmetrics": by_torchmetrics,
            "MONAI": by_monai,
        },
        targets={"ceiling": 0.7, "fastest": 10},
        agree=partial(np.allclose, atol=1e-3),  # MONAI takes the mean of the samples.
        rounds=7,
    )


@pytest.mark.parametrize("kind", ["logits", "probabilities"])
@pytest.mark.parametrize("pixels", [2_000_000, 7_000_000])
def test_curves(race, pixels, kind):
    metrics, (truth, logits) = pytest.importorskip("sklearn.metrics"), channels((pixels,), "noise")
    given = logits if kind == "logits" else torch.sigmoid(2 * logits)

    def ours():
        scores = scores_of(segscore.Curves, truth=truth, logits=given)
        return scores.auroc, scores.average_precision

    arrays, wide = (truth.numpy(), given.numpy()), truth.long()
    rivals = {
        "scikit-learn": lambda: [metrics.roc_auc_score(*arrays), metrics.average_precision_score(*arrays)],
        "torchmetrics": lambda: [
            each(given, wide, validate_args=False).item()
            for each in (functional.binary_auroc, functional.binary_average_precision)
        ],
    }
    race(
        f"AUROC and average precision of {pixels:,} {kind}",
        ours,
        rivals,
        targets={"scikit-learn": 40, "torchmetrics": 15},
        agree=partial(np.allclose, rtol=0, atol=2e-4),
        rounds=7,
        warm=False,
    )


@pytest.mark.parametrize(
    ("classes", "rows", "layout"),
    [(19, 1024, "first"), (19, 1024, "last"), (2, 1024, "first"), (150, 128, "first")],
)
def test_calibration(race, classes, rows, layout):
    pred = masks("scenes", classes, 1)[1][:, :rows]
    truth = torch.from_numpy(np.roll(pred, 5, -1).astype(np.int64))
    memory = torch.channels_last if layout == "last" else torch.contiguous_format
    logits = torch.from_numpy(make_logits("smooth", pred, classes)).contiguous(memory_format=memory)

    def by_hand():
        scores = logits.numpy()
        top = 1 / np.exp(scores - scores.max(1, keepdims=True)).sum(1)
        gaps = (scores.argmax(1) == truth.numpy()) - top
        return abs(np.bincount(np.minimum(top * 15, 14).astype(int).ravel(), gaps.ravel())).sum() / top.size

    def ours():
        return scores_of(partial(segscore.Calibration, classes), truth=truth, logits=logits).ece

    assert ours() == pytest.approx(by_hand(), abs=1e-5)
    rivals = {
        "torchmetrics": lambda: functional.multiclass_calibration_error(
            logits, truth, classes, validate_args=False
        ).item(),
        "NumPy by hand": by_hand,
    }
    is_headline = (classes, layout) == (19, "first")
    race(
        f"ECE of {classes}x{rows}x2048 logits, classes {layout}",
        ours,
        rivals,
        targets={"torchmetrics": 20, "NumPy by hand": 5} if is_headline else {"fastest": 2},
        agree=partial(np.isclose, atol=0.03),  # torchmetrics sums in float32.
        rounds=7,
    )
