"""Small files that are counted together give what each gives alone, and an error names the right one."""

import numpy as np
import pytest

import segscore
from segscore.files.running import counting, local, piles
from segscore.measures import Boundary, Surface, Volume
from segscore.storage.accumulator import state_of
from segscore.storage.columns import joined
from tests.helpers.masks import UTM, save
from tests.helpers.objects import instances

SAMPLES = 300


@pytest.fixture(autouse=True)
def sizes(monkeypatch):
    """The sizes of the piles that were counted. Each test must have had a large one."""
    counted, window = [], piles.Pile.window
    monkeypatch.setattr(local, "_PORTION_SECONDS", 0.5)
    monkeypatch.setattr(piles.Pile, "window", lambda pile, a, b: counted.append(b - a) or window(pile, a, b))
    yield counted
    assert max(counted) > 10


def written(root, kind, extension=".png"):
    """Mostly of one shape and dtype, with some others in between."""
    rng = np.random.default_rng(0)
    for k in range(SAMPLES):
        found = instances(rng, (12, 17) if k % 50 < 45 else (17, 12), 3, void=kind == "classes")
        masks = {"classes": found[:2], "ids": found[2:], "binary": [255 * (side == 1) for side in found[:2]]}
        for side, mask in zip(("truth", "pred"), masks[kind], strict=True):
            save(root / f"{side}/{k:03}{extension}", mask.astype("u2" if kind == "ids" and k > 200 else "u1"))
    return {"truth": root / "truth", "pred": root / "pred", "threads": 1}


@pytest.mark.parametrize(
    ("kind", "extension", "options"),
    [
        ("classes", ".png", {"classes": 3, "ignore": 255, "measures": [Boundary(), Surface(1), Volume()]}),
        ("classes", ".npy", {"classes": 3, "nodata": 255, "components": True}),
        ("ids", ".png", {"instances": True, "iou": [0.3, 0.5]}),
        ("binary", ".png", {"binary": True, "threshold": 127}),
    ],
)
def test_the_same_as_one_by_one(tmp_path, monkeypatch, kind, extension, options):
    arguments = written(tmp_path, kind, extension) | options
    together = segscore.evaluate(**arguments)
    monkeypatch.setattr(counting, "can_pile", lambda _: False)
    alone = segscore.evaluate(**arguments)
    assert together.scores().to_dict() == alone.scores().to_dict()  # To the last bit.
    np.testing.assert_array_equal(together.matrix, alone.matrix)
    ours, theirs = (joined(state_of(each).snapshot().blocks) for each in (together, alone))
    for column in theirs:
        np.testing.assert_allclose(ours[column], theirs[column], rtol=1e-12, err_msg=column)


def test_the_first_file_at_fault_is_named(tmp_path):
    arguments = written(tmp_path, "classes")
    for name in ("120", "122"):
        save(tmp_path / f"truth/{name}.png", np.full((12, 17), 7, np.uint8))
    (tmp_path / "pred/124.png").write_bytes(b"")
    with pytest.raises(segscore.InputError, match=r"120\.png"):
        segscore.evaluate(**arguments, classes=3, ignore=255)


def test_the_file_that_cannot_be_measured_is_named(tmp_path):
    for k in range(SAMPLES):
        save(tmp_path / f"{k:03}.tif", np.ones((4, 5), np.uint8), **(UTM if k != 120 else {}))
    with pytest.raises(ValueError, match=r"120\.tif.*measured in"):
        segscore.evaluate(truth=tmp_path, pred=tmp_path, classes=3, measures=Volume(), threads=1)
