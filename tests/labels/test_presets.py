"""The presets, the datasets as downloaded, and the user's own TOML files."""

import numpy as np
import pytest

import segscore
from segscore.files.synthetic import scene
from segscore.labels.presets import preset_names
from tests.helpers.masks import save
from tests.helpers.needs import need

OWN = """\
absent = "zero"
classes = [
  { name = "forêt", ids = [10, 11], colors = [0, 100, 0] },
  { name = "water", ids = 80, colors = [[0, 0, 255], [0, 0, 200]] },
]

[void]
ids = [-9999]

[groups]
all = ["forêt", "water"]
"""


def test_the_presets():
    found = {name: segscore.preset(name, truth="raw") for name in preset_names()}
    assert {name: (len(labels), labels.absent) for name, labels in found.items()} == {
        "ade20k": (150, "zero"),
        "brats2021": (4, "one"),
        "brats2023": (4, "one"),
        "camvid": (11, "skip"),
        "cityscapes": (19, "skip"),
        "isprs": (6, "skip"),
        "loveda": (7, "skip"),
        "nuscenes": (16, "skip"),
        "occ3d": (18, "skip"),
        "semantickitti": (19, "zero"),
        "voc": (21, "skip"),
    }
    assert found["voc"].colors[192, 128, 128] == found["voc"].index("person")
    assert found["camvid"].colors[64, 192, 0] == found["camvid"].index("Building")
    assert found["semantickitti"].truth_map[255] == found["semantickitti"].index("motorcyclist")
    assert found["semantickitti"].pred_map[255] is None
    with pytest.raises(TypeError, match="truth"):
        segscore.preset("voc")


def test_cityscapes_equals_the_official_table():
    official = need("cityscapesscripts.helpers.labels").labels
    labels = segscore.preset("cityscapes", truth="raw")
    assert dict(labels.truth_map) == {row.id: None if row.ignoreInEval else row.trainId for row in official}
    assert set(labels.colors) == {row.color for row in official}
    for row in official:
        if not row.ignoreInEval:
            assert (labels.names[row.trainId], labels.colors[row.color]) == (row.name, row.trainId)
            assert row.trainId in labels.groups[row.category]


def test_cityscapes_equals_the_official_scores(sides):
    tool = need("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling")
    truths, preds = [], []
    for seed in range(3):
        truth, pred = scene((96, 2048), 34, seed=seed, dtype=np.uint8)
        name = f"ulm_00000{seed}_000019"
        truths.append(str(save(sides["truth"] / f"ulm/{name}_gtFine_labelIds.png", truth % 255)))
        preds.append(str(save(sides["pred"] / f"{name}_leftImg8bit.png", pred)))
    tool.args.evalInstLevelScore, tool.args.JSONOutput, tool.args.quiet = False, False, True
    theirs = tool.evaluateImgLists(preds, truths, tool.args)
    ours = segscore.evaluate(**sides, preset="cityscapes", pred_ids="raw").scores().to_dict()
    for names, iou, key in (
        (ours["classes"], ours["iou"], "classScores"),
        (ours["groups"]["names"], ours["groups"]["iou"], "categoryScores"),
    ):
        np.testing.assert_allclose(np.array(iou, float), [theirs[key][n] for n in names], rtol=0, atol=1e-12)
    assert ours["miou"] == pytest.approx(theirs["averageScoreClasses"], abs=1e-12)


@pytest.mark.parametrize("ending", ["", "_leftImg8bit", "_gtFine_labelIds", "pred"])
def test_cityscapes_as_downloaded(sides, ending):
    name = "ulm_000001_000019"
    for kind, mask in (("labelIds", [7, 26, 24, 0]), ("labelTrainIds", [0, 13, 13, 255]), ("color", [1])):
        save(sides["truth"] / f"val/ulm/{name}_gtFine_{kind}.png", mask)
    save(sides["pred"] / f"any/{name}{ending}.png", [0, 13, 11, 5])
    counts = segscore.evaluate(**sides, preset="cityscapes")
    assert (counts.scores().miou, counts.matrix.sum(), list(counts.sample_scores().ids)) == (1, 3, [name])
    assert segscore.evaluate(**sides, classes=counts.labels).scores().miou == 1
    assert segscore.evaluate(**sides, preset="cityscapes", truth_ids="index").matrix[13, 11] == 1


def test_ade20k(count):
    assert count([0, 1, 2, 3], [2, 0, 1, 2], preset="ade20k", pred_ids="index").scores().pixel_accuracy == 1


def test_semantickitti_as_downloaded(tmp_path):
    for sequence, pred in (("00", [252, 40, 10]), ("08", [10, 0, 10])):
        folder = tmp_path / "sequences" / sequence
        save(folder / "labels/000000.label", [327690, 60, 1], np.uint32)
        save(folder / "predictions/000000.label", pred, np.uint32)
    counts = segscore.evaluate(truth=tmp_path, pred=tmp_path, preset="semantickitti")
    assert list(counts.sample_scores().ids) == ["sequences/00/000000", "sequences/08/000000"]
    assert counts.scores().miou == pytest.approx(1.5 / 19)


def test_semantickitti_without_predictions(tmp_path):
    for name in ("data/00", "data/08", "copy/00", "copy/08"):
        save(tmp_path / name / "labels/000000.label", [10], np.uint32)
    options = {"truth": tmp_path / "data", "preset": "semantickitti"}
    assert segscore.evaluate(pred=tmp_path / "copy", **options).matrix[0, 0] == 2
    with pytest.raises(ValueError, match="has no predictions folder"):
        segscore.evaluate(pred=tmp_path / "data", **options)


@pytest.mark.parametrize(
    ("preset", "truth", "beside", "pred", "color"),
    [
        ("camvid", "0001TP_006690_L.png", "0001TP_006690.png", "0001TP_006690.png", (64, 192, 0)),
        ("loveda", "Urban/masks_png/12.png", "Urban/images_png/12.png", "12.png", (255, 0, 0)),
        ("isprs", "top_2_1_label_noBoundary.tif", "top_2_1_RGB.tif", "top_2_1_RGB.png", (0, 0, 255)),
    ],
)
def test_other_datasets_as_downloaded(sides, preset, truth, beside, pred, color):
    save(sides["truth"] / truth, np.array([[color, (0, 0, 0)]], np.uint8))
    save(sides["truth"] / beside, [99])
    save(sides["pred"] / pred, [1, 3])
    counts = segscore.evaluate(**sides, preset=preset, pred_ids="index")
    assert counts.matrix[1, 1] == counts.matrix.sum() == 1


def test_nuscenes(sides):
    challenge = [
        0,
        0,
        7,
        7,
        7,
        0,
        7,
        0,
        0,
        1,
        0,
        0,
        8,
        0,
        2,
        3,
        3,
        4,
        5,
        0,
        0,
        6,
        9,
        10,
        11,
        12,
        13,
        14,
        15,
        0,
        16,
        0,
    ]
    save(sides["truth"] / "lidarseg/v1.0-mini/9d9b_lidarseg.npy", list(range(32)))
    save(sides["truth"] / "samples/LIDAR_TOP/n008.npy", [99])
    pred = save(sides["pred"] / "lidarseg/val/9d9b_lidarseg.npy", [each or 4 for each in challenge])
    counts = segscore.evaluate(**sides, preset="nuscenes")
    assert (counts.scores().miou, counts.matrix.sum(), list(counts.sample_scores().ids)) == (1, 20, ["9d9b"])
    assert counts.labels.names[counts.labels.pred_map[4]] == "car"

    save(pred, [(each or 4) - 1 for each in challenge])
    with pytest.raises(ValueError, match=r"holds the value 0.*pred_ids='index'"):
        segscore.evaluate(**sides, preset="nuscenes")
    assert segscore.evaluate(**sides, preset="nuscenes", pred_ids="index").scores().miou == 1


def test_occ3d_counts_free_voxels_but_leaves_them_out_of_the_mean():
    counts = segscore.ConfusionMatrix(segscore.preset("occ3d", truth="raw"))
    seen = np.array([1, 1, 1, 1, 1, 0], bool)
    counts.update(truth=[0, 4, 17, 17, 255, 4], pred=[0, 4, 4, 17, 0, 0], weights=seen)
    assert (counts.labels.names[4], counts.labels.names[17], counts.scores().miou) == ("car", "free", 0.75)


@pytest.mark.parametrize(
    ("year", "case", "endings", "enhancing"),
    [
        (2021, "BraTS2021_00495", ["_seg", "_flair", "_t1", "_t1ce", "_t2"], 4),
        (2023, "BraTS-GLI-00000-000", ["-seg", "-t1c", "-t1n", "-t2f", "-t2w"], 3),
    ],
)
def test_brats_as_downloaded(sides, year, case, endings, enhancing):
    for ending in endings:
        values = [0, 1, 2, enhancing, enhancing] if "seg" in ending else [99]
        save(sides["truth"] / case / f"{case}{ending}.nii.gz", values)
    save(sides["pred"] / f"{case}.nii.gz", [0, 2, 2, 1, enhancing])
    counts = segscore.evaluate(**sides, preset=f"brats{year}")
    assert list(counts.labels.groups) == ["whole tumor", "tumor core", "enhancing tumor"]
    np.testing.assert_allclose(counts.scores().groups.dice, [1, 0.8, 2 / 3])
    assert counts.scores().miou == pytest.approx(1 / 3)
    other = "brats2023" if year == 2021 else "brats2021"
    with pytest.raises(ValueError, match=f"holds the value {enhancing}"):
        segscore.evaluate(**sides, preset=other, truth_suffix=endings[0])


def test_a_longer_number_is_another_name(sides):
    save(sides["truth"] / "area1.png", [1])
    save(sides["pred"] / "area11.png", [1])
    with pytest.raises(ValueError, match="no prediction for 1 of 1: 'area1'"):
        segscore.evaluate(**sides, preset="isprs", pred_ids="raw")


@pytest.mark.parametrize("name", preset_names())
def test_a_printed_preset_is_a_template(cli, tmp_path, name):
    (tmp_path / "own.toml").write_text(cli("presets", name).out, "utf-8")
    assert segscore.preset(tmp_path / "own.toml", truth="raw") == segscore.preset(name, truth="raw").replace(
        preset=None
    )
    assert name in cli("presets").out


@pytest.mark.parametrize("text", [OWN, "\ufeff\r\n" + OWN.replace("\n", "\r\n\r\n")])
def test_a_scheme_of_ones_own(count, tmp_path, text):
    (path := tmp_path / "own.toml").write_bytes(text.encode())
    counts = count(np.array([10, 11, 80, -9999]), np.array([11, 80, 80, 10]), ".npy", labels=path)
    assert (counts.labels.names, counts.labels.absent) == (("forêt", "water"), "zero")
    assert counts.matrix.tolist() == [[1, 1], [0, 1]]
    colors = np.array([[(0, 100, 0), (0, 0, 200)]], np.uint8)
    assert count(colors, [0, 1], labels=path, pred_ids="index").scores().miou == 1


def test_each_side_with_its_own_ids(count, tmp_path):
    (path := tmp_path / "own.toml").write_text("""
        classes = [{ name = "a", ids = { truth = [10, 11], pred = 1 } }, { name = "b", ids = 0 }]
        void.ids = { truth = 1 }
    """)
    assert count([10, 11, 0, 1], [1, 0, 0, 1], labels=path).matrix.tolist() == [[1, 1], [0, 1]]
    assert count([10, 11, 0, 1], [0, 0, 1, 1], labels=path, pred_ids="index").scores().miou == 1
    with pytest.raises(ValueError, match="holds the value 10"):
        count([10, 0], [10, 0], labels=path)


def test_own_ids_that_could_be_taken_for_indices(count, tmp_path):
    (path := tmp_path / "own.toml").write_text(
        'classes = [{name="a", ids=1}, {name="b", ids=2}]\nvoid.ids = 0'
    )
    with pytest.raises(ValueError, match="pred_ids="):
        count([1, 2], [0, 1], labels=path)
    path.write_text('pred_ids = "index"\n' + path.read_text())
    assert count([1, 2], [0, 1], labels=path).scores().miou == 1
    path.write_text('classes = ["a", "b"]')
    assert count([0, 1], [0, 1], labels=path).scores().miou == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("absent", "absnet", "unknown key 'absnet'"),
        ("ids = 80", "id = 80", "class 1 has the unknown key 'id'"),
        ("ids = 80, ", "", "class 'water' has no ids"),
        ("ids = 80", "ids = 10", "id 10 is given to both 'forêt' and 'water'"),
        ("[-9999]", "[80]", "id 80 is given to both 'water' and 'void'"),
        ("ids = 80", "ids = { truth = 80 }", "class 'water' has no pred ids"),
        ("ids = 80", "ids = { truth = 80, prediction = 1 }", "unknown key 'prediction'"),
        ("ids = 80", "ids = { truth = 80, pred = 10 }", "id 10 is given to both"),
        ("ids = 80", 'ids = "80"', "must be whole numbers"),
        ("[0, 100, 0]", "[0, 0, 200]", "given to two classes"),
        ("[0, 100, 0]", '"green"', "colour"),
        ('"water"]', '"sea"]', "no class is named 'sea'"),
        ('"zero"', "zero", "not valid TOML.*line 1"),
        ('"zero"', '"nil"', "absent must be one of"),
    ],
)
def test_a_mistake_in_a_toml_file(tmp_path, old, new, message):
    (tmp_path / "own.toml").write_text(OWN.replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=rf"own\.toml.*{message}"):
        segscore.preset(tmp_path / "own.toml", truth="raw")
