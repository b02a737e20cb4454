"""`Scores.plot`, drawn for real."""

import io
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from segscore import Scores
from tests.helpers.needs import need
from tests.helpers.runs import AWKWARD, PRED, counted


@pytest.fixture(autouse=True)
def pyplot():
    need("matplotlib").use("Agg")
    module = need("matplotlib.pyplot")
    yield module
    module.close("all")


def texts(artists):
    return [each.get_text() for each in artists]


@pytest.mark.parametrize("normalize", ["row", "column", "total", None])
def test_the_heat_map_shows_the_matrix(normalize):
    scores = counted(list("vwxyz"), weights=1500).scores()
    ax, bar = scores.plot(normalize=normalize).axes
    assert_allclose(
        ax.images[0].get_array().data, scores.normalized(normalize) if normalize else scores.matrix
    )
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("truth", "prediction")
    assert texts(ax.get_xticklabels()) == texts(ax.get_yticklabels()) == list("vwxyz")
    corner, scale = {"row": ("80", "true"), "column": ("89", "predicted"), "total": ("33", "all")}.get(
        normalize, ("12k", "pixels")
    )
    assert ax.texts[0].get_text() == corner
    assert scale in bar.get_ylabel()


def test_missed_pixels_get_a_column(backend):
    scores = backend.count(2, ignore=255, truth=[0, 0, 1], pred=[0, 255, 1]).scores()
    ax = scores.plot().axes[0]
    assert texts(ax.get_xticklabels()) == ["0", "1", "no class"]
    assert_allclose(ax.images[0].get_array(), [[0.5, 0, 0.5], [0, 1, 0]])


def test_bars_on_given_axes(pyplot):
    scores, (figure, ax) = counted().scores("one"), pyplot.subplots()
    assert scores.plot("dice", ax=ax) is figure
    assert_allclose([bar.get_width() for bar in ax.patches], np.nan_to_num(scores.dice))
    assert texts(ax.texts)[3:] == ["0.000", "undefined"]
    assert ax.get_title() == f"Dice per class; mean {scores.mean_dice:.4f} over 5 classes; absent: one"


@pytest.mark.parametrize(
    ("classes", "what"), [*itertools.product([2, 19, 31, 150], ["matrix", "iou"]), (847, "iou")]
)
def test_names_neither_overlap_nor_leave_the_figure(classes, what):
    names = [f"a rather long name of the class {k}" for k in range(classes)]
    figure = Scores.from_matrix(np.eye(classes) + 0.001, classes=names).plot(what)
    figure.draw_without_rendering()
    ax = figure.axes[0]
    assert len(set(texts(ax.get_yticklabels()))) >= min(classes, 140)
    for labels in (ax.get_yticklabels(), ax.get_xticklabels() if what == "matrix" else []):
        boxes = [label.get_window_extent() for label in labels]
        assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)
        assert all(label.get_fontsize() >= 7 for label in labels)
        if labels and labels[0].get_rotation() != 45:
            assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize("what", ["matrix", "iou"])
def test_names_are_not_read_as_formulas(what):
    figure = counted(AWKWARD, pred=PRED).scores().plot(what)
    figure.savefig(io.BytesIO())
    assert texts(figure.axes[0].get_yticklabels())[1:4] == AWKWARD[1:4]


def test_bad_requests(monkeypatch):
    with pytest.raises(ValueError, match="'matrix', 'iou'"):
        counted().scores().plot("bars")
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        counted().scores().plot()
