"""Two COCO panoptic JSON files as the truth and the prediction."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import segscore
from tests.helpers.masks import optimised, save
from tests.helpers.needs import real_data
from tests.helpers.object_files import as_colors, save_coco

TRUTH, PRED = [11, 11, 11, 11, 12, 12, 20, 20, 20, 20], [11, 11, 11, 12, 12, 20, 20, 20, 20, 20]


@pytest.fixture
def run(tmp_path):
    def evaluate(truth=(TRUTH,), pred=(PRED,), edit=None, **options):
        sides = {"truth": save_coco(tmp_path / "gt.json", truth, [18, 19]), "pred": tmp_path / "out.json"}
        save_coco(sides["pred"], pred, edit=edit)
        return segscore.evaluate(**sides, **options)

    return evaluate


@pytest.mark.parametrize(
    ("truth", "pred", "pq"),
    [
        (TRUTH, PRED, 0.5875),
        ([11, 11, 11, 11, 20, 20, 20, 20], [11, 11, 20, 20, 20, 20, 20, 20], 1 / 3),
        ([11, 11, 0, 0, 0, 0, 0, 20, 20, 20], [11, 11, 11, 11, 11, 12, 12, 12, 20, 20], 5 / 6),
        ([11, 11, 11, 11, 20, 20], [11, 0, 0, 0, 20, 20], 0.5),
        ([11, 11, 19, 19, 19, 19, 20, 20], [11, 11, 12, 12, 13, 13, 20, 20], 1),
        ([11, 11, 18, 18, 19, 19, 20, 20], [11, 11, 12, 12, 13, 13, 20, 20], 1),
        ([20, 20, 20, 20], [20, 20, 20, 21], 0.5),
        ([0, 0, 20, 20], [0, 0, 0, 0], 0),
    ],
)
def test_worked_examples(run, truth, pred, pq):
    assert run([truth], [pred]).scores().mean_pq == pytest.approx(pq)


def test_the_examples_of_coco(cli, tmp_path):
    truth = real_data("coco_panoptic") / "panoptic_examples.json"
    shutil.copy(truth, tmp_path / "moved.json")
    for path in truth.with_suffix("").iterdir():
        save(tmp_path / "moved" / path.name, np.roll(np.asarray(Image.open(path)), (4, 7), (0, 1)))
    found = json.loads(cli("eval", truth, "moved.json", "--json", "-", "--html", "page.html").out)
    names = "mean_pq", "mean_sq", "mean_rq", "things_pq", "stuff_pq"
    assert [found[name] for name in names] == pytest.approx(
        [0.508223, 0.588833, 0.738199, 0.285664, 0.730782], abs=1e-6
    )
    assert 'alt="objects"' in (tmp_path / "page.html").read_text("utf-8")
    assert "0.5082" in cli("eval", truth, "moved.json").out


def test_options(run, tmp_path):
    counts = run([TRUTH, TRUTH], [PRED], missing="empty")
    assert counts.sample_scores().ids == ["000000000001", "000000000002"]
    assert counts.scores().objects["fn"].tolist() == [[3, 1]]
    assert run([TRUTH, TRUTH], [PRED], missing="skip").scores().mean_pq == pytest.approx(0.5875)
    assert run([TRUTH, TRUTH], [TRUTH, PRED], list=["000000000001"]).scores().mean_pq == 1
    for ignored in (2, "road"):
        assert run(ignore=ignored).matrix.tolist() == [[5, 1], [0, 0]]
    assert run(pred=[np.repeat(PRED, 2)], resize="nearest").scores().mean_pq == pytest.approx(0.5875)
    np.testing.assert_equal(run(instances=True, iou=0.3).scores().objects["tp"], [[2, np.nan]])
    run(errors=tmp_path / "errors")
    assert np.count_nonzero(Image.open(tmp_path / "errors/000000000001.png")) == 1


def test_optimised_pngs_and_a_byte_order_mark(run, tmp_path):
    run(
        [np.tile(TRUTH, (40, 40)), np.tile(TRUTH, (40, 40))],
        [np.tile(PRED, (40, 40)), np.zeros((40, 400), int)],
    )
    sides = {"truth": tmp_path / "gt.json", "pred": tmp_path / "out.json"}
    before = segscore.evaluate(**sides).scores().to_dict()
    assert {optimised(path).read_bytes()[25] for path in tmp_path.glob("*/*.png")} == {3}  # Palettes.
    sides["pred"].write_text(sides["pred"].read_text(), "utf-8-sig")
    assert segscore.evaluate(**sides).scores().to_dict() == before


def segments(data):
    return data["annotations"][0]["segments_info"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda data: segments(data).pop(1), "000001.png holds a segment that is not in its JSON: 12"),
        (
            lambda data: segments(data).append({"id": 15, "category_id": 1}),
            "lacks a segment that its JSON lists: 15",
        ),
        (
            lambda data: segments(data).append({"id": 11, "category_id": 2}),
            "segment 11 of .* has two classes",
        ),
        (
            lambda data: segments(data).append({"id": 11, "category_id": 1}),
            "segment 11 of .* is listed twice",
        ),
        (
            lambda data: segments(data)[0].update(category_id=0),
            "has the category 0, but the truth's are 1, 2",
        ),
        (lambda data: segments(data)[0].update(id=0), "from 1 to 16,777,215"),
        (lambda data: segments(data)[0].update(id="11"), "is a whole number"),
        (lambda data: segments(data)[0].update(iscrowd="no"), "are 0 or 1"),
        (
            lambda data: data["annotations"][0].pop("segments_info"),
            "no COCO panoptic JSON: it lacks 'segments_info'",
        ),
        (lambda data: data.update(annotations=3), "no COCO panoptic JSON"),
        (lambda data: data["annotations"].append(data["annotations"][0]), "image 1 has two annotations"),
        (lambda data: data["annotations"][0].update(image_id=7), "no prediction for 1 of 1"),
        (lambda data: data["annotations"][0].update(file_name="../gt/a.png"), "does not lie in the folder"),
    ],
)
def test_what_is_wrong_is_named(run, edit, message):
    with pytest.raises(ValueError, match=message):
        run(edit=edit)


def test_other_mistakes(run, cli, tmp_path):
    run()
    assert "pass one for each side" in cli("eval", "gt.json", "out").err
    assert "would overwrite the input" in cli("eval", "gt.json", "out.json", "--json", "out.json").err
    assert (
        "a panoptic JSON is matched by the panoptic rule, and objects with a least IoU"
        in cli("eval", "gt.json", "out.json", "--iou", 0.7).err
    )
    save(tmp_path / "out/000000000001.png", as_colors([PRED])[..., 0].astype(np.uint16))
    assert "no PNG of 8-bit colours" in cli("eval", "gt.json", "out.json").err
    shutil.rmtree("out")
    assert "must lie in the folder out," in cli("eval", "gt.json", "out.json").err


def test_on_a_cluster(run, cluster):
    counts = run([TRUTH] * 10, [PRED] * 10, scheduler=cluster.scheduler_address)
    assert counts.scores().mean_pq == pytest.approx(0.5875)
