"""Trees as the datasets lay them out. The printed command is run, and its score checked by NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest

import segscore
from tests.files.inspecting.following import commands, masks, miou, mious, photograph, scores, with_void
from tests.helpers.masks import save, with_palette
from tests.helpers.needs import need, real_data

VOLUME = 12, 10, 8
AFFINE = np.diag([0.8, 0.8, 3, 1])


def scan():
    return photograph(*VOLUME).astype(np.int16) * 7 - 1000


def colors_of(preset):
    labels = segscore.preset(preset, truth="raw")
    first = {index: color for color, index in reversed(labels.colors.items())}
    return np.array([first[index] for index in range(len(labels))], np.uint8)


def kits(predicted=4, name="{}.nii.gz"):
    truth, pred = masks(3, shape=VOLUME)
    for k in range(4):
        case = f"case_{k:05}"
        save(Path("kits", case, "segmentation.nii.gz"), truth[k], affine=AFFINE)
        save(Path("kits", case, "imaging.nii.gz"), scan(), affine=AFFINE)
        if k < predicted:
            save(Path("out", name.format(case)), pred[k], affine=AFFINE)
    return truth, pred


@pytest.mark.parametrize(
    "name", ["{}.nii.gz", "prediction_{}.nii.gz", "{}/pred.nii.gz", "{}/segmentation.nii.gz"]
)
def test_kits(cli, name):
    truth, pred = kits(name=name)
    assert mious(cli, "kits", "out") == pytest.approx([miou(truth, pred)])
    text = cli("inspect", "kits", "out").out
    assert all(words in text for words in ("4 .nii.gz", "12 x 10 x 8", "0.8 x 0.8 x 3 mm", "'case_00000'"))


def test_kits_with_some_predictions(cli):
    truth, pred = kits(predicted=3)
    empty = np.concatenate([pred[:3].astype(int), np.full((1, *VOLUME), -1)])
    assert mious(cli, "kits", "out") == pytest.approx([miou(truth[:3], pred[:3]), miou(truth, empty)])


def test_kits_alone(cli):
    truth, pred = kits()
    assert mious(cli, "kits", pred="out") == pytest.approx([miou(truth, pred)])


@pytest.mark.parametrize(
    ("case", "kinds", "ids"),
    [
        ("BraTS2021_{:05}", ["_seg", "_flair", "_t1", "_t1ce", "_t2"], [0, 1, 2, 4]),
        ("BraTS-GLI-{:05}-000", ["-seg", "-t1c", "-t1n", "-t2f", "-t2w"], [0, 1, 2, 3]),
    ],
)
def test_brats(cli, case, kinds, ids):
    truth, pred = masks(4, shape=VOLUME)
    for k, name in enumerate(map(case.format, range(4))):
        for kind in kinds:
            save(
                Path("gt", name, f"{name}{kind}.nii.gz"), np.uint8(ids)[truth[k]] if "seg" in kind else scan()
            )
        save(Path("out", f"{name}.nii.gz"), np.uint8(ids)[pred[k]])
    [result] = scores(cli, "gt", "out")
    assert result["miou"] == pytest.approx(miou(truth, pred, [1, 2, 3]))
    assert result["groups"]["iou"][0] == pytest.approx(miou(truth > 0, pred > 0, [True]))


@pytest.mark.parametrize("root", ["raw/Dataset001/labelsTr", "raw/Dataset001"])
def test_a_fold_of_nnunet(cli, root):
    truth, pred = masks(3, samples=5, shape=VOLUME)
    fold = Path("results/Dataset001/trainer__3d/fold_0/validation")
    for k in range(5):
        save(Path(f"raw/Dataset001/labelsTr/liver_{k}.nii.gz"), truth[k])
        save(Path(f"raw/Dataset001/imagesTr/liver_{k}_0000.nii.gz"), scan())
    for k in (1, 3):
        save(fold / f"liver_{k}.nii.gz", pred[k])
        np.savez(fold / f"liver_{k}.npz", probabilities=np.zeros((3, *VOLUME)))
    (fold / "summary.json").write_text("{}")
    dataset = {"labels": {"background": 0, "liver": 1, "tumour": 2}, "file_ending": ".nii.gz"}
    for folder in (Path("raw/Dataset001"), fold.parent.parent):
        (folder / "dataset.json").write_text(json.dumps(dataset))
    [result] = scores(cli, root, fold)
    assert result["classes"] == ["background", "liver", "tumour"]
    assert result["miou"] == pytest.approx(miou(truth[1::2], pred[1::2], [1, 2]))


LABEL_IDS = np.uint8([7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33])


@pytest.mark.parametrize("stored", ["labelIds", "labelTrainIds"])
@pytest.mark.parametrize("predicted", ["index", "raw", "colors"])
def test_cityscapes(cli, stored, predicted):
    truth, pred = masks(19)
    ids, scored = with_void(LABEL_IDS[truth], 4) if stored == "labelIds" else with_void(truth)
    codes = {"index": np.arange(19, dtype=np.uint8), "raw": LABEL_IDS, "colors": colors_of("cityscapes")}
    for k, city in enumerate(["lindau", "lindau", "munster", "munster"]):
        name = f"{city}_{k:06}_000019"
        save(Path("gtFine/val", city, f"{name}_gtFine_{stored}.png"), ids[k])
        save(Path("gtFine/val", city, f"{name}_gtFine_color.png"), codes["colors"][truth[k]])
        save(Path("gtFine/val", city, f"{name}_gtFine_instanceIds.png"), ids[k].astype(np.uint16) * 100)
        save(Path("out", f"{name}_leftImg8bit.png"), codes[predicted][pred[k]])
    [result] = scores(cli, "gtFine/val", "out")
    assert (result["miou"], result["classes"][0]) == (
        pytest.approx(miou(truth[scored], pred[scored])),
        "road",
    )


def test_cityscapes_ids_under_other_names(cli):
    truth, pred = masks(19)
    ids, scored = with_void(LABEL_IDS[truth], 4)
    for k in range(4):
        save(Path(f"gt/{k}.png"), ids[k])
        save(Path(f"out/{k}.png"), pred[k])
        save(Path(f"raw/{k}.png"), LABEL_IDS[pred[k]])
    right = miou(truth[scored], pred[scored])
    assert mious(cli, "gt", "out") == pytest.approx([right])
    assert mious(cli, "gt", "raw") == pytest.approx([miou(ids, LABEL_IDS[pred]), right])


@pytest.mark.parametrize("right", [0.85, 0.3])
@pytest.mark.parametrize("side", ["truth", "pred"])
def test_cityscapes_from_one(cli, side, right):
    truth, pred = masks(19, right=right)
    ids, scored = with_void(truth + 1, 0) if side == "truth" else with_void(LABEL_IDS[truth], 4)
    for k in range(4):
        save(Path(f"gt/ulm_{k}_gtFine_labelIds.png"), ids[k])
        save(Path(f"gt/ulm_{k}_gtFine_color.png"), colors_of("cityscapes")[truth[k]])
        save(Path(f"out/ulm_{k}_leftImg8bit.png"), pred[k] + (side == "pred"))
    found = mious(cli, "gt", "out")
    assert found[-1] == pytest.approx(miou(truth[scored], pred[scored]))
    assert len(found) == 1 or right < 0.5


@pytest.mark.parametrize("first", [0, 1])
def test_nuscenes_with_truth_that_was_mapped(cli, first):
    truth, pred = masks(16)
    stored, scored = with_void(truth + 1, 0)
    for k in range(4):
        save(Path(f"lidarseg/v1.0-mini/{k}ab_lidarseg.bin"), stored[k].ravel())
        save(Path(f"out/{k}ab_lidarseg.bin"), pred[k].ravel() + first)
    assert mious(cli, "lidarseg", "out") == pytest.approx([miou(truth[scored], pred[scored])])


def test_cityscapes_with_a_stray_is_never_scored_as_plain_numbers(cli):
    truth, _ = masks(19)
    save(Path("gt/u_1_gtFine_labelIds.png"), with_void(LABEL_IDS[truth[0]], 77)[0])
    save(Path("out/u_1.png"), LABEL_IDS[truth[0]])
    assert commands(cli, "gt", "out") == []
    assert "holds the value 77" in cli("inspect", "gt", "out").out


@pytest.mark.parametrize("root", ["VOC2012", "VOC2012/SegmentationClass"])
def test_voc(cli, root):
    truth, pred = masks(21, samples=5)
    stored, scored = with_void(truth)
    palette = [*map(tuple, colors_of("voc")), *[(0, 0, 1)] * 234, (224, 224, 192)]
    names = [f"2007_{k:06}" for k in range(5)]
    for k, name in enumerate(names):
        with_palette(Path(f"VOC2012/SegmentationClass/{name}.png"), stored[k], palette)
        with_palette(Path(f"VOC2012/SegmentationObject/{name}.png"), stored[k] % 3, palette)
        save(Path(f"VOC2012/JPEGImages/{name}.jpg"), photograph(24, 32, 3))
        if k < 3:
            save(Path(f"out/{name}.png"), pred[k])
    Path("VOC2012/ImageSets/Segmentation").mkdir(parents=True)
    for split, own in (("val", names[:3]), ("train", names[3:]), ("trainval", names)):
        Path(f"VOC2012/ImageSets/Segmentation/{split}.txt").write_text("\n".join(own))
    [result] = scores(cli, root, "out")
    assert result["miou"] == pytest.approx(miou(truth[:3][scored[:3]], pred[:3][scored[:3]]))
    assert result["classes"][1] == "aeroplane"


@pytest.mark.parametrize("has_list", [True, False])
@pytest.mark.parametrize("ending", [".png", "_mask.png"])
def test_roboflow(cli, has_list, ending):
    truth, pred = masks(3)
    for k in range(4):
        name = f"leaf{k}_JPG.rf.{k}b1e33a6e"
        save(Path(f"export/valid/{name}.jpg"), photograph(24, 32, 3))
        save(Path(f"export/valid/{name}_mask.png"), truth[k])
        save(Path(f"out/{name}{ending}"), pred[k])
    if has_list:
        Path("export/valid/_classes.csv").write_text("Pixel Value, Class\n0, background\n1, leaf\n2, rot\n")
    [result] = scores(cli, "export/valid", "out")
    assert (result["miou"], result["classes"][2]) == (
        pytest.approx(miou(truth, pred)),
        "rot" if has_list else "2",
    )
    assert len(commands(cli, "export/valid")) == 1


def test_cvat(cli):
    truth, pred = masks(3)
    colors = np.uint8([(0, 0, 0), (250, 50, 83), (51, 221, 255)])
    for k in range(4):
        save(Path(f"task/SegmentationClass/{k}.png"), colors[truth[k]])
        save(Path(f"task/SegmentationObject/{k}.png"), colors[truth[k] % 2])
        save(Path(f"out/{k}.png"), pred[k])
    lines = [
        f"{name}:{','.join(map(str, color))}::"
        for name, color in zip(["background", "a", "b"], colors, strict=True)
    ]
    Path("task/labelmap.txt").write_text("\n".join(["# label:color_rgb:parts:actions", *lines]))
    [result] = scores(cli, "task", "out")
    assert (result["miou"], result["classes"]) == (pytest.approx(miou(truth, pred)), ["background", "a", "b"])


@pytest.mark.parametrize("pred", [["out"], []])
def test_an_export_without_its_list_is_described_by_its_classes(cli, pred):
    truth, predicted = masks(3)
    colors = np.uint8([(0, 0, 0), (250, 50, 83), (51, 221, 255)])
    for k in range(4):
        save(Path(f"task/SegmentationClass/{k}.png"), colors[truth[k]])
        save(Path(f"task/SegmentationObject/{k}.png"), colors_of("voc")[truth[k]])
        save(Path(f"out/{k}.png"), predicted[k])
    result = cli("inspect", "task", *pred)
    assert (result.code, "(250, 50, 83)" in result.out, "SegmentationObject" in result.out) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize("right", [0.85, 0])
@pytest.mark.parametrize("first", [0, 1])
def test_ade20k_tells_the_predictions_ids_only_if_they_agree(cli, first, right):
    truth, pred = masks(20, right=right)
    stored, scored = with_void(truth + 1, 0)
    for k in range(4):
        save(Path(f"annotations/validation/ADE_val_{k:08}.png"), stored[k])
        save(Path(f"out/ADE_val_{k:08}.png"), pred[k] + first)
    found = mious(cli, "annotations/validation", "out")
    assert len(found) == (1 if right else 2)
    assert pytest.approx(miou(truth[scored], pred[scored]) * 20 / 150) in found


def test_a_list_that_does_not_fit_is_named_and_passed_over(cli):
    truth, pred = masks(5)
    save(Path("gt/a.png"), truth[0])
    save(Path("out/a.png"), pred[0])
    Path("dataset.json").write_text('{"labels": {"background": 0, "x": 1}}')
    assert mious(cli, "gt", "out") == pytest.approx([miou(truth[0], pred[0])])
    assert "dataset.json lies nearby, but does not fit" in cli("inspect", "gt", "out").out


def test_each_preset_has_a_sign():
    from segscore.files.inspecting.datasets import SIGNS
    from segscore.labels.presets import preset_names

    assert sorted(SIGNS) == preset_names()


@pytest.mark.parametrize(
    ("name", "truth", "pred", "right"),
    [
        ("grapeleaf", "truth", "pred", 0.909835),
        ("ade20k", "truth", "pred", 0.1),
        ("landcover", "landcover2001.tif", "landcover2015.tif", 0.839285),
        ("landcover", "landcover2001s.tif", "landcover2015s.tif", 0.816623),
        ("totalseg", "example_seg.nii.gz", "example_seg_fast.nii.gz", 0.844659),
    ],
)
def test_real_masks(cli, name, truth, pred, right):
    need("rasterio"), need("nibabel")
    assert mious(cli, real_data(name) / truth, real_data(name) / pred) == pytest.approx([right], abs=1e-6)


def test_real_floods_whose_tag_may_be_a_class(cli):
    need("rasterio")
    files = (
        real_data("flood") / "truth/benchmark_categorical_0.tif",
        real_data("flood") / "pred/candidate_categorical_0.tif",
    )
    dropped, kept = (np.array(each["matrix"]) for each in scores(cli, *files))
    assert dropped[1:, 1:].tolist() == kept[1:, 1:].tolist() == [[5939, 844], [844, 1977]]
    assert (dropped[0].sum(), kept[0].sum()) == (0, 396)
