"""The torchmetrics adapter and MONAI's drop-ins against the originals, and Dask against local threads."""

import math
import os
from functools import partial

import numpy as np
import pytest
from PIL import Image

import segscore
from segscore.files.synthetic import scene
from tests.helpers.needs import need


@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.parametrize("shape", [(4, 1024, 2048), (8, 512, 512)], ids=str)
def test_adapter(race, shape, call):
    torch, torchmetrics = need("torch"), need("torchmetrics")
    from segscore.integrations.torchmetrics import SegmentationScore

    scenes = [scene(shape[1:], seed=seed, dtype=np.int64) for seed in range(shape[0])]
    truth, pred = torch.from_numpy(np.stack(scenes, axis=1))
    ours = SegmentationScore(19, ignore=255)
    theirs = torchmetrics.classification.MulticlassJaccardIndex(19, ignore_index=255, validate_args=False)

    def step(metric):
        getattr(metric, call)(pred, truth)
        return metric

    race(
        f"adapter `{call}`, int64 scenes {'x'.join(map(str, shape))}",
        lambda: step(ours),
        {"MulticlassJaccardIndex": lambda: step(theirs)},
        targets={"MulticlassJaccardIndex": 10},
        # Repeating a batch leaves its score as it is.
        agree=lambda a, b: math.isclose(a.compute(), b.compute(), rel_tol=1e-5),
        rounds=7,
    )


# By name: a metric's options, and how many times as fast as MONAI's it should be on large masks.
MONAI_METRICS = {
    "DiceMetric": ({}, 10),
    "MeanIoU": ({}, 1),  # On floats, MONAI too takes only a few passes over the memory.
    "HausdorffDistanceMetric": ({"percentile": 95}, 10),
    "SurfaceDistanceMetric": ({"symmetric": True}, 10),
    "SurfaceDiceMetric": ({"class_thresholds": [2.0] * 4}, 10),
}


@pytest.mark.filterwarnings("ignore:::monai.*", "ignore::FutureWarning")
@pytest.mark.parametrize("name", MONAI_METRICS)
@pytest.mark.parametrize("space", [(96, 160, 160), (32, 32)], ids=["volumes", "overhead"])
def test_monai_drop_in(race, space, name):
    """A step of a validation loop: two cases of five classes, as `AsDiscrete` leaves them."""
    torch, monai = need("torch"), need("monai")
    from segscore.compat import monai as drop_ins

    def cases(shift):
        """Nested ellipsoids, whose centre differs between the cases and the sides."""
        axes = torch.meshgrid(*(torch.linspace(-1, 1, length) for length in space), indexing="ij")
        radii = [sum((axis - shift - k / 20) ** 2 for axis in axes).sqrt() for k in range(2)]
        labels = [(5 - 6 * radius).clamp(0, 4).long()[None] for radius in radii]
        return [monai.transforms.AsDiscrete(to_onehot=5)(monai.data.MetaTensor(each)) for each in labels]

    (options, target), y_pred, y = MONAI_METRICS[name], cases(0.04), cases(0)
    ours, theirs = (
        getattr(module, name)(include_background=False, **options) for module in (drop_ins, monai.metrics)
    )
    race(
        f"`{name}`, 2 one-hot `MetaTensor`s of 5x{'x'.join(map(str, space))}",
        lambda: ours(y_pred=y_pred, y=y),
        {"MONAI": lambda: theirs(y_pred=y_pred, y=y)},
        targets={"MONAI": target if len(space) == 3 else 1},
        agree=partial(torch.allclose, rtol=1e-5),
        rounds=5,
    )


def test_folder(race, tmp_path):
    from tests.helpers.clusters import local_cluster

    pairs, distinct = 3000, 20
    for side in ("truth", "pred"):
        (tmp_path / side).mkdir()
    for first in range(distinct):
        for side, mask in zip(("truth", "pred"), scene(seed=first), strict=True):
            Image.fromarray(mask).save(original := tmp_path / side / f"{first}.png")
            for k in range(first + distinct, pairs, distinct):
                os.link(original, tmp_path / side / f"{k}.png")

    def run(**where):
        folders = {"truth": tmp_path / "truth", "pred": tmp_path / "pred"}
        return segscore.evaluate(**folders, classes=19, ignore=255, **where).matrix

    with local_cluster(2) as cluster:
        race(
            f"{pairs:,} PNG pairs 1024x2048, two running Dask workers",
            lambda: run(scheduler=cluster.scheduler_address),
            {"two local threads": lambda: run(threads=2)},
            targets={"two local threads": 0.7},
            agree=np.array_equal,
            rounds=3,
        )
