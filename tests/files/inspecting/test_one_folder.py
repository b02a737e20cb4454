"""The truth and the prediction in one folder, or in one archive."""

from pathlib import Path

import numpy as np
import pytest

from tests.files.inspecting.following import commands, masks, miou, mious, photograph, scores, write
from tests.helpers.masks import save
from tests.helpers.needs import link

TRUTH, PRED = masks(4)
MATRIX = np.bincount((TRUTH * 4 + PRED).ravel()).reshape(4, 4)


def matrices(cli, *roots):
    return [each["matrix"] for each in scores(cli, *roots)]


@pytest.mark.parametrize(
    "names",
    [
        ("im{}_gt.png", "im{}_pred.png"),
        ("im{}.png", "im{}_pred.png"),
        ("im{}_gt.png", "im{}.png"),
        ("gt_{}.png", "pred_{}.png"),
        ("{}_mask.png", "{}_pred_mask.npy", "{}.png"),
        ("case_{}/label.nii.gz", "case_{}/prediction.nii.gz"),
        ("truth/im{}.png", "predictions/im{}.png", "images/im{}.png"),
    ],
)
def test_names_that_say_which_is_which(cli, names):
    for k in range(4):
        for name, values in zip(names, (TRUTH[k], PRED[k], photograph(24, 32, 3)), strict=False):
            save(Path("all", name.format(k)), values)
    assert matrices(cli, "all", "all") == [MATRIX.tolist()]


@pytest.mark.parametrize("names", [("{}_anna.png", "{}_ben.png"), ("{}.npy", "{}.png")])
def test_other_names_have_both_orders(cli, names):
    for k in range(4):
        save(Path("all", names[0].format(k)), TRUTH[k])
        save(Path("all", names[1].format(k)), PRED[k])
    assert sorted(matrices(cli, "all", "all/")) == sorted([MATRIX.tolist(), MATRIX.T.tolist()])


def test_some_predictions_are_missing(cli):
    for k in range(4):
        save(Path(f"all/{k}_gt.png"), TRUTH[k])
    for k in range(3):
        save(Path(f"all/{k}_pred.png"), PRED[k])
    assert mious(cli, "all", "all")[0] == pytest.approx(miou(TRUTH[:3], PRED[:3]))


def test_nothing_is_scored_against_itself(cli):
    write(TRUTH, PRED)
    link(Path("link"), "gt")
    for roots in (("gt", "gt"), ("gt", "link"), ("gt/0.png", "gt/0.png")):
        assert commands(cli, *roots) == []
        assert "the truth and the prediction are the same files" in cli("inspect", *roots).out


@pytest.mark.parametrize(("names", "orders"), [(("gt", "pred"), 1), (("y", "output"), 1), (("a", "b"), 2)])
def test_two_arrays_of_an_archive(cli, names, orders):
    Path("all").mkdir()
    for k in range(4):
        np.savez(f"all/{k}.npz", **dict(zip(names, (TRUTH[k], PRED[k]), strict=True)))
    assert matrices(cli, "all", "all") == [MATRIX.tolist(), MATRIX.T.tolist()][:orders]
    assert mious(cli, "all/0.npz", "all/0.npz") == pytest.approx([miou(TRUTH[0], PRED[0])] * orders)


@pytest.mark.parametrize(("names", "copies"), [(("label", "pred"), []), (("a", "b"), [1])])
def test_a_copy_of_the_truth_beside_a_weak_prediction(cli, names, copies):
    truth, pred = masks(4, right=0.3)
    Path("out").mkdir()
    for k in range(4):
        save(Path(f"gt/{k}.png"), truth[k])
        np.savez(f"out/{k}.npz", **dict(zip(names, (truth[k], pred[k]), strict=True)))
    assert mious(cli, "gt", "out") == pytest.approx([*copies, miou(truth, pred)])
