"""The rule for palettes, in every format that has them. tests/remedies follows its refusals."""

import numpy as np
import pytest

import segscore
from tests.helpers.masks import optimised, save, with_palette

ROAD, CAR, SKY = (128, 64, 128), (0, 0, 142), (70, 130, 180)


@pytest.fixture(params=[".png", ".gif", ".bmp", ".tif"])
def read(request, tmp_path):
    """The class of each of the first indices of a prediction with a palette."""

    def run(palette, indices=None, **options):
        indices = range(len(palette)) if indices is None else indices
        pred = with_palette(tmp_path / f"p{request.param}", list(indices), palette)
        first = 7 if options.get("preset") == "cityscapes" else int("preset" in options)
        classes = []
        for kept in np.eye(len(indices), dtype=np.uint8):
            files = {
                "truth": save(tmp_path / "t.png", kept * 0 + first),
                "mask": save(tmp_path / "m.png", kept),
            }
            found = segscore.evaluate(**files, pred=pred, **options).matrix.sum(0)
            classes.append(int(found.argmax()) if found.any() else None)
        return classes

    return run


@pytest.mark.parametrize(
    ("palette", "options", "classes"),
    [
        ([0, 3, 7], {"classes": 8}, [0, 3, 7]),
        ([7, 3, 0], {"classes": 8}, [7, 3, 0]),
        ([5], {"classes": 8}, [5]),
        ([0, 100, 255], {"classes": 150, "ignore": 255}, [0, 100, None]),
        ([0, 100, 200], {"classes": 3}, [0, 1, 2]),
        ([0, 3, 7], {"classes": 8, "pred_ids": "index"}, [0, 1, 2]),
        ([0, 100, 200], {"classes": 201, "pred_palette": "index"}, [0, 1, 2]),
        ([0, 0, 0], {"classes": 3}, [0, 1, 2]),
        ([0, 255, 255], {"classes": 3, "ignore": 255}, [0, 1, 2]),
        ([0, 255], {"classes": 2, "ignore": 255}, [0, 1]),
        ([200, 9, 130], {"binary": True, "threshold": 127}, [1, 0, 1]),
        ([0, 128], {"binary": True}, [0, 1]),
        ([128, 255], {"binary": True, "threshold": 0.5}, [0, 1]),
        ([0, 5, 13], {"preset": "cityscapes"}, [0, 5, 13]),
        ([0, 5, 13], {"preset": "cityscapes", "pred_ids": "index"}, [0, 5, 13]),
        ([200, 9, 130], {"binary": True, "threshold": 127, "pred_ids": "index"}, [1, 0, 1]),
        ([(255, 0, 0), 0, 255], {"binary": True, "pred_palette": "shown"}, [1, 0, 1]),
        ([7, 26, 0], {"preset": "cityscapes", "pred_ids": "raw"}, [0, 13, None]),
        ([4, 9, 150], {"preset": "ade20k", "pred_ids": "raw"}, [3, 8, 149]),
        ([(0, 0, 255), (255, 0, 0)], {"preset": "isprs"}, [1, 5]),
        ([(9, 9, 0), (1, 2, 3), CAR], {"preset": "cityscapes"}, [0, 1, 2]),
        ([CAR, ROAD], {"preset": "cityscapes", "pred_palette": "shown"}, [13, 0]),
        ([CAR, ROAD], {"preset": "cityscapes", "pred_ids": "index"}, [0, 1]),
    ],
    ids=str,
)
def test_what_a_palette_means(read, palette, options, classes):
    assert read(palette, **options) == classes


def test_named_ids_force_the_indices_of_a_grey_display(read):
    named = {"preset": "cityscapes", "pred_ids": "index"}
    assert read([0, 6, 12, 18], [0, 1, 3], **named) == [0, 1, 3]
    with pytest.raises(ValueError, match=r"ramp of greys.*pred_palette='index'"):
        read([0, 6, 12, 18], **named)
    assert read([0, 128, 255], binary=True, threshold=127, pred_ids="index") == [0, 1, 1]
    assert read([0, 5, 13, 14], [0, 2], **named) == [0, 2]
    assert read([0, 90, 200], [0, 2], binary=True, threshold=1, pred_ids="index") == [0, 1]


def test_a_fine_ramp_is_for_display(read):
    assert read(np.linspace(0, 255, 100).astype(int).tolist(), [0, 1, 30], classes=100) == [0, 1, 30]


def test_the_whole_palette_is_judged(read):
    assert read([0, 3, 200], [0, 1], classes=8) == [0, 3]
    assert read([0, 100, 200], [0, 1], classes=101) == [0, 1]
    assert read([0, 128, 255, *range(3, 256)], [0, 1, 2], classes=3) == [0, 1, 2]


@pytest.mark.parametrize(
    ("palette", "options", "message"),
    [
        ([0, 3, 9], {"classes": 8}, "holds the value 9"),
        ([0, 15, 255], {"classes": 21}, "holds the value 255"),
        ([100, 0, 255], {"binary": True}, "black is index 1"),
        ([(255, 0, 0), 0, 255], {"binary": True}, "black is index 1"),
        ([ROAD, 0], {"preset": "cityscapes"}, "other classes than its indices"),
        ([255, 0], {"classes": 2}, "starts with white"),
        ([200, 0], {"binary": True}, "lighter grey"),
        ([250, 40], {"binary": True}, "lighter grey"),
        ([(255, 0, 0), 0], {"binary": True}, "black is index 1"),
        ([0, 255], {"classes": 19, "ignore": 255}, "stored as 1 but shown as 255"),
        ([CAR, ROAD], {"preset": "cityscapes"}, "other classes than its indices"),
        ([0, (244, 35, 232)], {"preset": "cityscapes"}, "other classes than its indices"),
        ([CAR, ROAD, SKY, (1, 2, 3)], {"preset": "cityscapes"}, "other classes than its indices"),
    ],
    ids=str,
)
def test_what_is_refused(read, palette, options, message):
    with pytest.raises(ValueError, match=message):
        read(palette, **options)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([[0, 255], [0, 0], [255, 255], [0, 128, 255]], {"binary": True, "ignore": 128}),
        (
            [[0, 255], [0, 9, 200], [0, 85, 170, 255]],
            {"binary": True, "threshold": 127, "truth_threshold": 127},
        ),
        ([[7, 8, 26], [0, 33], [11, 11]], {"preset": "cityscapes", "pred_ids": "raw"}),
        ([[0, 15, 255], [0, 17, 255], [0, 0], [0, 1]], {"preset": "voc"}),
    ],
    ids=str,
)
def test_a_folder_after_optipng_scores_as_before(tmp_path, values, options):
    for number, levels in enumerate(values):
        mask = np.random.default_rng(number).choice(np.array(levels, np.uint8), (64, 64))
        save(tmp_path / "plain" / f"{number}.png", mask)
        optimised(save(tmp_path / "small" / f"{number}.png", mask))
    plain, *others = (
        segscore.evaluate(truth=tmp_path / truth, pred=tmp_path / pred, **options).scores()
        for truth, pred in (("plain", "plain"), ("small", "plain"), ("plain", "small"))
    )
    assert [each.matrix.tolist() for each in others] == [plain.matrix.tolist()] * 2
    assert plain.miou == 1


def test_a_mask_is_read_by_its_greys(tmp_path):
    files = {"truth": save(tmp_path / "t.png", [0, 1, 1]), "pred": save(tmp_path / "p.png", [0, 1, 0])}
    mask = with_palette(tmp_path / "m.png", [0, 1, 2], [200, 90, 0])
    assert segscore.evaluate(**files, mask=mask, classes=2).matrix.tolist() == [[1, 0], [0, 1]]
