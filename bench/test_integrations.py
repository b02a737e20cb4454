"""The torchmetrics adapter against the library's own metric, and a Dask cluster against local threads."""

import math
import os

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
