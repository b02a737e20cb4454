"""A measure that reads the pixels and gives values, as distances do, takes the same ways as `Volume`."""

import pickle

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.files.formats.tiff import rasters
from segscore.measures import MEASURES, Volume
from tests.helpers.contents import snapshot
from tests.helpers.masks import save
from tests.helpers.measures import LongestRun
from tests.helpers.needs import need
from tests.helpers.runs import random_masks

LABELS = Labels(6, ignore=255, groups={"low": [0, 1]})
TRUTH, PRED = (side.astype(np.uint8) for side in random_masks(0, pixels=(32, 40), right=0.95))
TRUTH[:, 3] = 255
IDS = [f"{k:02}" for k in range(len(TRUTH))]


@pytest.fixture(autouse=True)
def _known(monkeypatch):
    monkeypatch.setitem(MEASURES, "LongestRun", LongestRun)


def measured(measure=None, **inputs):
    counts = ConfusionMatrix(LABELS, measures=[measure or LongestRun(), Volume()])
    counts.update(**{"truth": TRUTH, "pred": PRED, "ids": IDS} | inputs)
    return counts


def is_right(counts):
    regions, scored = [*range(6), [0, 1]], TRUTH != 255
    pairs = zip(TRUTH, np.where(scored, PRED, 255), strict=True)
    expected = np.array([[LongestRun().of(np.isin(t, r), np.isin(p, r)) for r in regions] for t, p in pairs])
    assert np.isinf(expected).any()
    assert np.isnan(expected).any()
    columns = snapshot(counts).columns
    np.testing.assert_equal([columns["true_run"], columns["predicted_run"]], np.moveaxis(expected, -1, 0))
    return True


def test_labels_logits_and_any_layout():
    assert is_right(measured())
    assert is_right(measured(truth=np.asfortranarray(TRUTH), pred=PRED[:, ::-1].copy()[:, ::-1].astype(int)))
    assert is_right(measured(pred=None, logits=np.eye(6)[PRED], axis=-1))


def test_values_survive_saving_and_pickling(tmp_path):
    measured().save(tmp_path / "run")
    assert is_right(segscore.load(tmp_path / "run"))
    assert is_right(pickle.loads(pickle.dumps(measured())))
    measured(LongestRun(3)).save(tmp_path / "run")
    assert segscore.load(tmp_path / "run").measures == (LongestRun(3), Volume())


def test_a_reader_that_lacks_a_measure_refuses_the_file(tmp_path, monkeypatch):
    measured().save(tmp_path / "run")
    monkeypatch.delitem(MEASURES, "LongestRun")
    with pytest.raises(
        ValueError, match="holds the measure 'LongestRun', which this segscore lacks; upgrade"
    ):
        segscore.load(tmp_path / "run")


def test_settings_must_be_equal():
    with pytest.raises(ValueError, match=r"different measures .*shortest=1.*shortest=3"):
        measured() + measured(LongestRun(3), ids=None)
    with pytest.raises(ValueError, match="give the same scores"):
        ConfusionMatrix(2, measures=[LongestRun(), LongestRun(3)])


def test_a_measure_that_fails_changes_nothing(monkeypatch):
    counts = measured()
    with monkeypatch.context() as patch:
        patch.setattr(LongestRun, "of", lambda *_: np.empty(2**60))
        with pytest.raises((MemoryError, ValueError)):
            counts.update(truth=TRUTH, pred=PRED)
    assert counts.matrix.tolist() == measured().matrix.tolist()
    assert is_right(counts)


def test_chunks_and_rasters_come_whole(tmp_path, monkeypatch):
    assert is_right(measured(truth=need("dask.array").from_array(TRUTH, (5, 7, 11))))
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 512)
    for side, masks in (("truth", TRUTH), ("pred", PRED)):
        for name, mask in zip(IDS, masks, strict=True):
            save(tmp_path / side / f"{name}.tif", mask, blockysize=8)
    folders = {"truth": tmp_path / "truth", "pred": tmp_path / "pred"}
    assert is_right(segscore.evaluate(**folders, labels=LABELS, measures=[LongestRun()]))
