"""The files that are scored are the files that are meant, and every output says what was left out."""

import csv
import json
import os
import sys

import numpy as np
import pytest

import segscore
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"P5")


def both(sides, name, truth=(0, 1), pred=(0, 1)):
    save(sides["truth"] / name, list(truth))
    save(sides["pred"] / name, list(pred))


def coverage(counts):
    return counts.scores().to_dict()["coverage"]


@posix
@pytest.mark.parametrize("linked", [["truth", "pred"], ["truth"], ["pred"]])
@pytest.mark.parametrize(("link", "target"), [("latest", "v1"), ("again.png", "v1/a.png")])
def test_a_link_to_what_lies_beside_it_counts_once(sides, linked, link, target):
    both(sides, "v1/a.png")
    both(sides, "v2/b.png", pred=(1, 0))
    for side in linked:
        (sides[side] / link).symlink_to(target)
    counts = segscore.evaluate(**sides, classes=2)
    assert (counts.matrix.tolist(), counts.sample_scores().ids) == ([[1, 1], [1, 1]], ["a", "b"])
    assert coverage(counts)["files_passed_over"]["links"] == len(linked)


@posix
def test_one_truth_may_serve_several_predictions(sides):
    both(sides, "clear/a.png")
    save(sides["pred"] / "fog/a.png", [1, 0])
    (sides["truth"] / "fog").symlink_to("clear")
    for side in sides.values():
        (side / "latest").symlink_to("fog")
    assert segscore.evaluate(**sides, classes=2).sample_scores().ids == ["clear/a", "fog/a"]


@posix
def test_links_into_a_store_of_contents_are_files_of_their_own(sides, tmp_path):
    blob = save(tmp_path / "store/blob.png", [0, 1])
    for side in sides.values():
        side.mkdir()
        for name in "ab":
            (side / f"{name}.png").symlink_to(blob)
    assert segscore.evaluate(**sides, classes=2).matrix.sum() == 4


@posix
@pytest.mark.parametrize("kind", ["circle", "ladder"])
def test_links_without_end(sides, kind):
    for number in range(30):
        both(sides, f"{number}/{number}.png")
    for number in range(29):
        for name, target in (("a", number + 1), ("b", number + 1 if kind == "ladder" else 0)):
            (sides["truth"] / f"{number}/{name}").symlink_to(f"../{target}")
    with pytest.raises(ValueError, match="again, by way of other links"):
        segscore.evaluate(**sides, classes=2)


@posix
def test_a_pipe(sides):
    both(sides, "a.png")
    os.mkfifo(pipe := sides["truth"] / "b.png")
    for call in (
        lambda: segscore.evaluate(**sides, classes=2),
        lambda: segscore.evaluate(truth=pipe, pred=sides["pred"] / "a.png", classes=2),
        lambda: segscore.load(pipe),
    ):
        with pytest.raises(ValueError, match=r"b\.png is a pipe"):
            call()


@pytest.mark.parametrize("name", ["b.tga", "b.MGZ", "b.h5", "b.zarr/0.0", "u/a.mnc"])
@pytest.mark.parametrize("where", [["truth", "pred"], ["truth"]])
def test_masks_in_a_format_that_is_not_read(sides, name, where):
    both(sides, "a.png")
    if name == "u/a.mnc":
        both(sides, "v/a.png")
    for side in where:
        touch(sides[side] / name)
    with pytest.raises(
        ValueError, match=rf"\.{name.split('.')[1].split('/')[0].lower()} files cannot be read"
    ):
        segscore.evaluate(**sides, classes=2)
    assert segscore.evaluate(**sides, classes=2, list=["a"]).matrix.sum() == 2


def test_a_prediction_in_a_format_that_is_not_read(sides):
    both(sides, "a.png")
    save(sides["truth"] / "b.png", [0])
    touch(sides["pred"] / "b.pt")
    with pytest.raises(ValueError, match=r"(?s)\.pt files cannot be read.*no prediction for 1 of 2"):
        segscore.evaluate(**sides, classes=2)


def test_files_that_are_no_masks_or_only_other_copies(sides):
    both(sides, "a.png")
    for name in ("a.npz", "a.pkl", "scores/a.npz", "plans.json", "confusion.npz", "a.png.hdr"):
        touch(sides["pred"] / name)
    touch(sides["truth"] / "model.pth")
    assert coverage(segscore.evaluate(**sides, classes=2))["files_passed_over"]["not_masks"] == 7


def test_camvid_truth_with_and_without_its_suffix(sides):
    for name in ("a_L.png", "b.png"):
        save(sides["truth"] / name, [0, 1])
    save(sides["pred"] / "a.png", [0, 1])
    with pytest.raises(ValueError, match="no prediction for 1 of 2: 'b'"):
        segscore.evaluate(**sides, preset="camvid")
    save(sides["pred"] / "b.png", [1, 0])
    assert segscore.evaluate(**sides, preset="camvid").scores().miou == pytest.approx(1 / 3)


PHOTO = np.array([[(9, 80, 7), (1, 2, 200)]], np.uint8)
# Per preset: the options, a right prediction's name and values, and the dataset's tree with the truth first.
TREES = {
    "voc": (
        {},
        ("x.png", [0, 15]),
        {
            "V/SegmentationClass/x.png": [0, 15],
            "V/SegmentationObject/x.png": [0, 1],
            "V/JPEGImages/x.jpg": PHOTO,
        },
    ),
    "cityscapes": (
        {},
        ("u_1_leftImg8bit.png", [0, 2]),
        {
            "gtFine/val/u/u_1_gtFine_labelIds.png": [7, 11],
            "gtFine/val/u/u_1_gtFine_instanceIds.png": np.array([[7, 11]], np.uint16),
            "gtFine/val/u/u_1_gtFine_color.png": np.array([[(128, 64, 128), (70, 70, 70)]], np.uint8),
            "leftImg8bit/val/u/u_1_leftImg8bit.png": PHOTO,
            "leftImg8bit/test/v/v_1_leftImg8bit.png": PHOTO,
        },
    ),
    "ade20k": (
        {"pred_ids": "raw"},
        ("x.png", [1, 9]),
        {
            "annotations/val/x.png": [1, 9],
            "images/val/x.jpg": PHOTO,
            "annotations_instance/val/x.png": [1, 2],
        },
    ),
    "camvid": (
        {},
        ("x.png", [0, 1]),
        {"Labeled/x_L.png": np.array([[(128, 128, 128), (128, 0, 0)]], np.uint8), "Stills/x.png": PHOTO},
    ),
    "loveda": (
        {"pred_ids": "raw"},
        ("7.png", [1, 2]),
        {"U/masks_png/7.png": [1, 2], "U/images_png/7.png": PHOTO},
    ),
    "isprs": (
        {},
        ("top_2_10.png", np.array([[(255, 255, 0), (0, 0, 255)]], np.uint8)),
        {
            "5_Labels/top_2_10_label.tif": np.array([[(252, 255, 0), (0, 0, 255)]], np.uint8),
            "2_Ortho_RGB/top_2_10_RGB.tif": PHOTO,
            "1_DSM/dsm_02_10.tif": np.array([[31.5, 2]], np.float32),
        },
    ),
    "semantickitti": (
        {},
        ("sequences/08/predictions/0.label", [10, 40]),
        {"sequences/08/labels/0.label": [10, 40], "sequences/08/voxels/0.label": [40, 40]},
    ),
}


@pytest.mark.parametrize("preset", TREES)
def test_a_whole_dataset_as_either_side_scores_1_or_is_refused(tmp_path, preset):
    options, (name, values), tree = TREES[preset]
    save(tmp_path / "out" / name, values)
    for root in ("tree", "copy"):
        for path, stored in tree.items():
            save(tmp_path / root / path, stored)

    def accuracy(pred):
        counts = segscore.evaluate(truth=tmp_path / "tree", pred=tmp_path / pred, preset=preset, **options)
        return counts.scores().pixel_accuracy

    assert accuracy("out") == 1
    for pred in ("tree", "copy"):
        try:
            assert accuracy(pred) == 1
        except ValueError as error:
            assert "unknown_colors" not in str(error)  # noqa: PT017


def test_a_part_of_a_dataset_that_holds_no_classes(tmp_path):
    objects = save(tmp_path / "SegmentationObject/a.png", [0, 1])
    for truth in (objects, objects.parent):
        with pytest.raises(ValueError, match="holds no classes"):
            segscore.evaluate(truth=truth, pred=truth, preset="voc")


@pytest.fixture
def run(sides, tmp_path):
    """The arguments of a run with each reason to leave something out, and what it should say."""
    need("rasterio")
    road, odd = (128, 64, 128), (1, 2, 3)
    save(sides["truth"] / "a_gt.tif", [7, 7, 0, 0, 0, 99, 99, 7], nodata=99, **UTM)
    save(sides["truth"] / "b_gt.png", np.array([[road] * 2 + [odd] * 4 + [(0, 0, 0), odd]], np.uint8))
    for name in ("c_gt.png", "a_photo.png", "b_photo.png"):
        save(sides["truth"] / name, [0])
    touch(sides["truth"] / "notes.txt")
    for name in "ab":
        save(sides["pred"] / f"{name}.png", [0] * 8)
    (tmp_path / "list.txt").write_text("a\nb")
    files = "--mask", save(tmp_path / "mask.png", [1] * 7 + [0]), "--list", tmp_path / "list.txt"
    return (
        "eval",
        *sides.values(),
        "--preset",
        "cityscapes",
        "--truth-suffix=_gt",
        "--unknown-colors=void",
        *files,
    )


LINE = (
    "files: 5 scored, 4 passed over (1 not masks, 2 by suffix or folder, 1 not asked for); "
    "pixels: 12 dropped (2 by the mask, 2 with no data, 4 of unknown colours, 4 ignored)"
)


def test_every_output_says_what_was_left_out(run, cli, tmp_path):
    paths = {kind: tmp_path / f"out.{kind}" for kind in ("json", "csv", "html", "save")}
    result = cli(*run, *(f"--{kind}={path}" for kind, path in paths.items()))
    scores = segscore.load(paths["save"]).scores()
    compared = cli("compare", paths["save"], paths["save"]).out
    for text in (
        result.out,
        paths["html"].read_text(),
        cli("report", paths["save"]).out,
        scores._repr_html_(),
        compared,
    ):
        assert LINE in text
    assert result.code == 0
    assert (
        json.loads(paths["json"].read_text())["coverage"]
        == scores.to_dict()["coverage"]
        == {
            "files_scored": 5,
            "files_passed_over": {"not_masks": 1, "naming": 2, "not_listed": 1, "links": 0},
            "pixels_dropped": {"mask": 2, "no_data": 2, "unknown_colors": 4, "ignored": 4},
        }
    )
    header, *rows = csv.reader(paths["csv"].read_text().splitlines())
    assert header[9:] == [
        "dropped_mask",
        "dropped_no_data",
        "dropped_unknown_colors",
        "dropped_ignored",
        "files_passed_over",
        "kind",
    ]
    assert {(row[0], *row[9:-1]) for row in rows} == {("a", *"12034"), ("b", *"10414")}


def test_what_was_left_out_adds_up_until_arrays_come_in(run, cli, tmp_path):
    cli(*run, "--save", tmp_path / "run")
    counts = segscore.load(tmp_path / "run")
    twice = counts.without_samples() + counts.without_samples()
    assert (coverage(twice)["files_scored"], coverage(twice)["pixels_dropped"]["ignored"]) == (10, 8)
    counts.update(truth=[7], pred=[0])
    assert coverage(counts) is coverage(twice + counts) is None


def test_one_hot_files(tmp_path, cli):
    labels = np.random.default_rng(0).integers(5, size=(2, 12, 13))
    truth, pred = np.eye(5, dtype=np.uint8)[labels].transpose(0, 3, 1, 2)
    need("tifffile").imwrite(tmp_path / "a.tif", truth)
    for files in (
        (save(tmp_path / "a.npy", truth), save(tmp_path / "b.npy", pred)),
        [tmp_path / "a.tif"] * 2,
    ):
        assert "one-hot along axis 0" in cli("eval", *files, "--classes", 5).err


def test_no_remedy_scores_a_file_against_itself(tmp_path):
    for name in ("0_gt", "0_pred", "1_gt", "1_pred"):
        save(tmp_path / f"{name}.png", [0, 1])
    with pytest.raises(ValueError, match="do not pair up") as error:
        segscore.evaluate(truth=tmp_path, pred=tmp_path, classes=2, truth_suffix="_gt")
    assert [dict(each.options) for each in error.value.remedies if each.options] == [{"pred_suffix": "_pred"}]


def test_camvid_truth_without_its_suffix_in_another_folder(sides):
    save(sides["truth"] / "train/a_L.png", [0, 1])
    save(sides["truth"] / "val/b.png", [0, 1])
    save(sides["pred"] / "a.png", [0, 1])
    with pytest.raises(ValueError, match="no prediction for 1 of 2: 'b'"):
        segscore.evaluate(**sides, preset="camvid")


@posix
def test_a_broken_link_to_a_folder(sides):
    both(sides, "a.png")
    (sides["truth"] / "night").symlink_to("unmounted")
    with pytest.raises(FileNotFoundError, match="night is broken"):
        segscore.evaluate(**sides, classes=2)


def test_one_mask_among_the_truth(sides):
    both(sides, "a.png")
    assert (
        segscore.evaluate(**sides, classes=2, mask=save(sides["truth"] / "roi.png", [0, 1])).matrix.sum() == 1
    )
