"""Files that are refused, and the right mIoU after each remedy of the message, in its order."""

import json
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segscore import Labels
from tests.helpers.masks import UTM, png_of, save, with_palette
from tests.helpers.needs import need
from tests.remedies.following import mean_iou

_ = None
ROAD, CAR, ODD = (128, 64, 128), (0, 0, 142), (1, 2, 3)
SQUARE = np.random.default_rng(0).integers(2, size=(6, 6), dtype=np.uint8)
FLIP = np.array([[-1.0, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
ONE_HOT = np.stack([np.tile(SQUARE, (2, 2)), 1 - np.tile(SQUARE, (2, 2))])


class Case(NamedTuple):
    """Each file is values, or a function that writes it. `placeholders` are what a user would fill in."""

    truth: object
    pred: object
    options: dict
    right: list
    placeholders: dict = {}  # noqa: RUF012


def file(name, values, dtype=np.uint8, **options):
    return lambda side: save(Path(side, name), values, dtype, **options)


def palette(name, indices, entries):
    return lambda side: with_palette(Path(side, name), indices, entries)


def folder(files):
    def write(side):
        for name, values in files.items():
            save(Path(side, name), values)
        return Path(side)

    return write


def nibbles(side):
    """The greys 0, 17 and 255 in four bits."""
    Path(side).mkdir(exist_ok=True)
    Path(side, "a.png").write_bytes(png_of((1, 4), 0, zlib.compress(b"\0\x01\x1f"), depth=4))
    return Path(side, "a.png")


def renumbered(side):
    with_palette(Path(side, "a.png"), [0, 1], [0, ROAD, CAR])
    return with_palette(Path(side, "b.png"), [0, 1], [0, CAR]).parent


def two_forms(values, sform):
    def write(side):
        image = need("nibabel").Nifti1Image(np.array(values, np.uint8).reshape(4, 1, 1), sform)
        image.set_qform(np.eye(4), 1)
        Path(side).mkdir(exist_ok=True)
        image.to_filename(Path(side, "a.nii"))
        return Path(side, "a.nii")

    return write


def colors(*pixels):
    return np.array([pixels], np.uint8)


def placed(east=0, size=10):
    return {**UTM, "transform": (size, 0, 300000 + east, 0, -size, 5000000)}


SCHEME = (
    'classes = [{name="a", ids=0, colors=[0,0,0]}, {name="b", ids=128, colors=[1,2,3]}, {name="c", ids=255}]'
)
OWN = {"FILE": SCHEME.replace("classes", 'pred_ids = "index"\nclasses')}
BRATS, BRATS_PRED = [0, 0, 0, 1, 1, 2, 2, 4, 4, 4], [0, 0, 1, 1, 1, 2, 0, 4, 4, 2]
GAP = {
    "FILE": 'pred_ids = "index"\n'
    'classes = [{name="a", ids=0}, {name="b", ids=1}, {name="c", ids=2}, {name="d", ids=4}]'
}
DARK = {"FILE": 'pred_ids = "index"\nclasses = [{name="a", ids=0}, {name="b", ids=10}, {name="c", ids=20}]'}
FINE = np.arange(4000) % 9 - 1
POOR = np.where(np.arange(4000) % 10 < 3, FINE.clip(0), np.random.default_rng(0).integers(8, size=4000))
HALF = mean_iou([0, 0, 1, 1], [0, 0, 0, 1])
TWO = {"classes": 2}
BINARY = {"binary": True}
AUTO = {"classes": "auto"}
IDS = np.arange(41, dtype=np.uint8).repeat(3)[None]
OTHER_IDS = np.where(IDS == 40, 0, (41 - IDS) % 41).astype(np.uint8)
# ADE20K's files have 0 for void and 1 to 150, and a model's config has 0 to 149.
ADE = np.arange(151, dtype=np.uint8)[None]
ADE_CONFIG = json.dumps({"id2label": {k: f"c{k}" for k in range(150)}, "semantic_loss_ignore_index": 255})

CASES = {
    # Values that are no class.
    "a gap in the labels": Case(BRATS, BRATS_PRED, {"classes": 4}, [mean_iou(BRATS, BRATS_PRED)]),
    "a gap in the truth alone": Case(BRATS, np.minimum(BRATS, 3).tolist(), {"classes": 4}, [1], GAP),
    "truth from 1, with 255 and a poor prediction": Case(
        np.where(FINE < 0, 255, FINE + 1).tolist(),
        POOR.tolist(),
        {"classes": 8},
        [mean_iou(FINE[FINE >= 0], POOR[FINE >= 0])],
    ),
    "truth from 1": Case(
        [1, 1, 2, 2, 3, 3],
        [0, 0, 1, 0, 2, 2],
        {"classes": 3},
        [mean_iou([0, 0, 1, 1, 2, 2], [0, 0, 1, 0, 2, 2])],
    ),
    "truth from 1, with void": Case([0, 1, 2, 3, 3], [2, 0, 1, 2, 2], {"classes": 3}, [1]),
    "truth from 1, under a model's config": Case(
        ADE, (ADE.clip(1) - 1).astype(np.uint8), {"labels": "FILE"}, [1], {"FILE": ADE_CONFIG}
    ),
    "ids of objects": Case(IDS, OTHER_IDS, TWO, [39 / 40]),
    "ids of objects, against a foreground": Case(
        folder({f"{n}.png": IDS[:, : 3 * n] for n in (5, 7, 9)}),
        folder({f"{n}.png": IDS[:, : 3 * n].clip(max=1) for n in (5, 7, 9)}),
        TWO,
        [1],
    ),
    "predictions from 1": Case([0, 1, 2, 2], [1, 2, 3, 3], {"classes": 3}, [1]),
    "both from 1": Case([1, 2, 3, 3], [1, 2, 3, 2], {"classes": 3}, [2 / 3, 2 / 3]),
    "void, or one class more": Case([0, 1, 2, 3], [0, 1, 2, 2], {"classes": 3}, [2.5 / 4, 1]),
    "a second void": Case([0, 1, 2, 254, 255], [0, 1, 2, 2, 0], {"classes": 3, "ignore": 255}, [1]),
    "negative void": Case(file("a.npy", [0, 1, 2, -1], np.int8), [0, 1, 2, 0], {"classes": 3}, [1]),
    "the stray is in a later file": Case(
        folder({"a.png": [0, 255, 255], "b.png": [0, 1, 1]}),
        folder({"a.png": [0, 1, 1], "b.png": [0, 1, 1]}),
        TWO,
        [1],
    ),
    "sparse codes": Case([0, 128, 255, 255], [0, 128, 255, 255], {"classes": 3}, [1]),
    "sparse codes on one side": Case([0, 128, 255], [0, 1, 2], {"classes": 3}, [1], OWN),
    "sparse codes, and nothing found": Case([0, 128, 255], [0, 0, 0], {"classes": 3}, [1 / 9], OWN),
    "white foreground": Case([0, 0, 255, 255], [0, 0, 0, 1], TWO, [HALF]),
    "white, and nothing found": Case([0, 0, 255, 255], [0, 0, 0, 0], TWO, [0.25, 1]),
    "white predictions of a truth with void": Case([0, 0, 1, 1, 255], [0, 0, 0, 255, 0], TWO, [HALF]),
    "soft predictions": Case([0] * 6 + [1] * 6, [*range(0, 120, 20), *range(150, 256, 20)], TWO, [1]),
    "probabilities": Case([0, 0, 1, 1], file("a.npy", [0.1, 0.2, 0.3, 0.9], float), TWO, [HALF]),
    "NaN": Case(file("a.npy", [0, 1, np.nan], float), [0, 1, 0], TWO, [1]),
    "unknown void under a preset": Case([7, 26, 8, 200], [0, 13, 1, 0], {"preset": "cityscapes"}, [1]),
    "255 in raw ids": Case([7, 11, 8, 255], [0, 2, 1, 0], {"preset": "cityscapes"}, [1]),
    "indices as the truth": Case([0, 13, 1, 255], [0, 13, 1, 0], {"preset": "cityscapes"}, [1]),
    "indices as the truth, with no void": Case(
        [0, 0, 1, 8, 13], [0, 0, 1, 8, 13], {"preset": "cityscapes"}, [1, 0]
    ),
    "raw predictions": Case([7, 26], [7, 26], {"preset": "cityscapes"}, [1]),
    "ids that must be named": Case([1, 2], [1, 2], {"preset": "loveda"}, [0, 1]),
    "ids that can only be raw": Case([1, 7], [1, 7], {"preset": "loveda"}, [1]),
    # Two classes.
    "binary with void": Case([0, 1, 255], [0, 1, 1], BINARY, [1, 1]),
    "binary with greys": Case(
        [0, 0, 1, 1], [0, 9, 130, 200], BINARY, [1, mean_iou([0, 0, 1, 1], [0, 1, 1, 1])]
    ),
    "ignored foreground": Case([0, 0, 255, 255], [0] * 4, {**TWO, "ignore": 255}, [0.25, 1]),
    "ignored binary foreground": Case([0, 0, 255, 255], [0] * 4, {**BINARY, "ignore": [9, 255]}, [0.25, 1]),
    "ignored predictions": Case(
        [0, 0, 1, 1], [0, 0, 0, 255], {**TWO, "ignore": 255}, [HALF, mean_iou([0, 0, 1, 1], [0, 0, 0, _])]
    ),
    "tagged foreground": Case(file("a.tif", [0, 0, 255, 255], nodata=255), [0, 0, 0, 1], TWO, [HALF, 1]),
    "tagged class": Case(file("a.tif", [0, 0, 1, 1], nodata=0), [0, 0, 0, 1], TWO, [HALF, 0.5]),
    "127 on 16 bits": Case(
        [0, 0, 1, 1],
        file("a.png", [900, 20000, 30000, 65535], np.uint16),
        {**BINARY, "threshold": 127},
        [HALF, 0.25],
    ),
    "32767 on 8 bits": Case([0, 0, 1, 1], [0, 9, 100, 255], {**BINARY, "threshold": 32767}, [HALF, 0.25]),
    "a fraction on 8 bits": Case([0, 0, 1, 1], [3, 9, 100, 255], {**BINARY, "threshold": 0.5}, [HALF, 0.25]),
    "a fraction on large floats": Case(
        [0, 0, 1, 1], file("a.npy", [3, 9, 100, 255], float), {**BINARY, "threshold": 0.5}, [HALF, 0.25]
    ),
    "127 on fractions": Case(
        [0, 0, 1, 1], file("a.npy", [0, 0.1, 0.4, 1], float), {**BINARY, "threshold": 127}, [HALF, 0.25]
    ),
    "127 on fractions after cubic resizing": Case(
        [0, 0, 1, 1], file("a.npy", [-0.1, 0.1, 0.4, 1.1], float), {**BINARY, "threshold": 127}, [HALF, 0.25]
    ),
    "127 on logits": Case(
        [0, 0, 1, 1], file("a.npy", [-9, -4, -1, 12], float), {**BINARY, "threshold": 127}, [HALF, 0.25]
    ),
    "32767 on 8 bits in a wide type": Case(
        [0, 0, 1, 1], file("a.npy", [3, 9, 100, 255], np.int32), {**BINARY, "threshold": 32767}, [HALF, 0.25]
    ),
    "127 on 0 and 1": Case([0, 0, 1, 1], [0, 0, 0, 1], {**BINARY, "truth_threshold": 127}, [HALF, 3 / 8]),
    "127 on 0 and 1, with nothing to find": Case([0, 0], [0, 1], {**BINARY, "threshold": 127}, [0.25, 1]),
    "JPEG": Case([0] * 16 + [1] * 16, file("a.jpg", [0] * 16 + [255] * 16), BINARY, [1]),
    "one-hot": Case(file("a.npy", ONE_HOT), file("a.npy", ONE_HOT), TWO, [1]),
    # Palettes and colours.
    "dark greys for display": Case(
        palette("a.png", [0, 1, 2], [0, 10, 20]), [0, 1, 2], {"classes": 3}, [1, 1], DARK
    ),
    "a ramp that is labels either way": Case(
        [1, 2, 3],
        palette("a.png", [0, 1, 2], [0, 50, 100]),
        {"preset": "ade20k", "pred_ids": "index"},
        [1, 0.2],
    ),
    "white in one bit": Case(
        file("a.png", [0, 0, 1, 1], bool), [0, 0, 0, 1], {**TWO, "ignore": 255}, [HALF, 1]
    ),
    "white in one bit, under a preset": Case(
        file("a.png", [0, 0, 1, 1], bool), [0, 0, 0, 1], {"preset": "voc"}, [HALF, 1]
    ),
    "greys in four bits": Case(nibbles, [0, 17, 17, 0], {"classes": 21, "ignore": 255}, [0.5 / 4, 1]),
    "white first": Case(palette("a.png", [1, 1, 0, 0], [255, 0]), [0, 0, 255, 255], BINARY, [0, 1]),
    "white first, in two classes": Case([0, 0, 1, 1], palette("a.bmp", [1, 1, 0, 0], [255, 0]), TWO, [0, 1]),
    "light grey first": Case([0, 1], palette("a.gif", [1, 0], [250, 40]), BINARY, [0, 1]),
    "red first": Case([0, 1], palette("a.png", [1, 0], [(200, 0, 0), 0]), BINARY, [0, 1]),
    "colours against indices": Case(
        [26, 7], palette("a.tif", [0, 1], [CAR, ROAD]), {"preset": "cityscapes"}, [0, 1]
    ),
    "renumbered colours": Case(folder({"a.png": [0, 1], "b.png": [0, 2]}), renumbered, {"classes": 3}, [0.5]),
    "a palette under a threshold": Case(
        [0, 1], palette("a.png", [0, 1], [0, (9, 200, 0)]), {**BINARY, "threshold": 127}, [1]
    ),
    "stray colours": Case(colors(ROAD, CAR, ODD), [0, 13, 0], {"preset": "cityscapes"}, [1]),
    "ids as RGB": Case([7, 26], colors((7,) * 3, (26,) * 3), {"preset": "cityscapes"}, [1]),
    "ids as RGB, with colours of one's own": Case(
        [0, 1], colors((0,) * 3, (1,) * 3), {"classes": Labels(2, colors=[(0, 0, 0), ODD])}, [1]
    ),
    "colours said to be ids": Case(
        [7, 26], colors(ROAD, CAR), {"preset": "cityscapes", "pred_ids": "raw"}, [1]
    ),
    "colours with no table": Case(colors((0, 0, 0), ODD), [0, 1], BINARY, [1], OWN),
    # Grids and shapes.
    "a lost header": Case(
        file("a.nii", SQUARE, affine=np.diag([-1.5, -1.5, 10, 1])), file("a.nii", SQUARE), TWO, [1]
    ),
    "a rounded header": Case(file("a.tif", SQUARE, **placed()), file("a.tif", SQUARE, **placed(1)), TWO, [1]),
    "a stale qform": Case(two_forms([0, 0, 0, 1], np.eye(4)), two_forms([1, 0, 0, 0], FLIP), TWO, [0.25]),
    "a finer raster": Case(
        file("a.tif", SQUARE[1::3, 1::3], **placed(size=30)), file("a.tif", SQUARE, **placed()), TWO, [1]
    ),
    "a finer image": Case(SQUARE[1::3, 1::3], SQUARE, TWO, [1]),
    "a square slice": Case(
        file("a.nii", SQUARE.T), SQUARE, TWO, [mean_iou(SQUARE.T.ravel(), SQUARE.ravel()), 1]
    ),
    "a square slice of another size": Case(
        file("a.nii", SQUARE.T),
        SQUARE.repeat(2, 0).repeat(2, 1),
        TWO,
        [mean_iou(SQUARE.T.ravel(), SQUARE.ravel()), 1],
    ),
    # Names.
    "suffixes": Case(
        folder({"a_gt.png": [0], "b_gt.png": [1]}), folder({"a-out.png": [0], "b-out.png": [1]}), TWO, [1]
    ),
    "several suffixes fit": Case(
        folder(
            {f"{case}_{kind}.png": [0, kind == "seg"] for case in "ab" for kind in ("flair", "seg", "t1")}
        ),
        folder({"a.png": [0, 1], "b.png": [0, 1]}),
        TWO,
        [0.25, 1, 0.25],
    ),
    "photographs beside the masks": Case(
        folder({"a.png": [0, 1], "a.bmp": [0, 0]}), folder({"a.png": [0, 1]}), TWO, [0.25, 1]
    ),
    "a dataset's tree as the prediction": Case(
        folder({"u_1_gtFine_labelIds.png": [7, 11]}),
        folder({"u_1_gtFine_labelIds.png": [7, 11], "u_1_gtFine_color.png": colors(ROAD, (70, 70, 70))}),
        {"preset": "cityscapes"},
        [1, 1],
    ),
    "a photograph with the prediction's name": Case(
        folder({"a.png": [1, 1], "a_mask.png": [0, 1]}),
        folder({"a.png": [0, 1]}),
        TWO,
        [1, 0.25],
        {"FILE": "a"},
    ),
    "a missing prediction": Case(
        folder({"a.png": [0, 1], "b.png": [0, 1]}), folder({"a.png": [0, 1]}), TWO, [1, 0.5, 1], {"FILE": "a"}
    ),
    "names in folders": Case(
        folder({"a/seg.png": [0], "b/seg.png": [1]}), folder({"a.png": [0], "b.png": [1]}), TWO, [1]
    ),
    "names in folders, and a missing prediction": Case(
        folder({"a/seg.png": [0], "b/seg.png": [1], "c/seg.png": [1]}),
        folder({"out_a.png": [0], "out_b.png": [1]}),
        TWO,
        [1, 0.75],
    ),
    "a pattern in place of a suffix": Case(
        folder({"a/seg.png": [0], "b/seg.png": [1]}),
        folder({"a.png": [0], "b.png": [1]}),
        {**TWO, "truth_suffix": ".png"},
        [1],
    ),
    "transposed": Case(SQUARE[:4], SQUARE[:4].T.copy(), TWO, []),
    "transposed and halved": Case(SQUARE[:4], SQUARE[:4:2, ::2].T.copy(), TWO, []),
    "BGR": Case([7, 26], colors(ROAD, CAR[::-1]), {"preset": "cityscapes"}, []),
    # Options.
    "no classes": Case(
        [0, 1], [0, 1], {}, [1, 1, 1, 1, 1], {"N": 2, "NAME": "voc", "FILE": 'classes = ["a", "b"]'}
    ),
    "classes twice": Case([0, 1], [0, 1], TWO | BINARY, [1]),
    "a threshold for many classes": Case([0, 1], [9, 200], {"classes": 3, "threshold": 127}, [1]),
    "raw ids of no dataset": Case([0, 1], [0, 1], {**TWO, "pred_ids": "raw"}, [1]),
    "a pattern and a suffix": Case(
        [0, 1], [0, 1], {**TWO, "truth_pattern": "{id}", "truth_suffix": "x"}, [1]
    ),
    # Classes that are found in the files.
    "found void": Case([0, 1, 2, 255], [0, 1, 2, 2], AUTO, [1]),
    "found ids": Case(IDS, OTHER_IDS, AUTO, [39 / 40]),
    "found ids, or many classes": Case(IDS, IDS, AUTO, [1, 1]),
    "found white": Case([0, 0, 255, 255], [0, 0, 0, 255], AUTO, [HALF, 1]),
    "found greys": Case([0, 128, 255, 255], [0, 128, 255, 128], AUTO, [1, 2 / 3]),
    "found colours": Case(colors((0, 0, 0), ODD), [0, 1], AUTO, [1], OWN),
    "found greys for display": Case(palette("a.png", [0, 1, 2], [0, 100, 200]), [0, 1, 2], AUTO, [1]),
    "a tag among what is found": Case(file("a.tif", [0, 0, 1, 1], nodata=0), [0, 0, 0, 1], AUTO, [HALF, 0.5]),
    "found, and a threshold": Case([0, 1], [9, 200], {**AUTO, "threshold": 127}, [1]),
    "found, and one-based": Case([1, 2], [0, 1], {**AUTO, "truth_ids": "one-based"}, [1], {"N": 2}),
    "a suffix for no mask": Case([0, 1], [0, 1], {**TWO, "mask_suffix": "_m"}, [1]),
}
