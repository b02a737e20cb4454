"""The label lists of nnU-Net, Hugging Face and CVAT."""

import json

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save
from tests.helpers.needs import need

LABELMAP = """\
# label:color_rgb:parts:actions
background:0,0,0::
traffic light:250,50,83::
person:51,221,255:head,hand:walking
"""


@pytest.fixture
def write(tmp_path):
    """Saves a text, or anything else as JSON."""

    def run(content, name="labels.json"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return run


def read(path):
    return segscore.preset(path, truth="raw", pred="raw")


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "liver": 1, "tumour": 2, "ignore": 3},
        {"ignore": 3, "tumour": "2", "liver": [1], "background": "0"},
        {"0": "background", "1": "liver", "2": "tumour", "3": "ignore"},
        {"liver": 1, "tumour": 2, "ignore": 3},
    ],
)
def test_nnunet_labels(write, count, labels):
    counts = count([0, 0, 1, 1, 2, 3], [0, 1, 1, 1, 2, 1], labels=write({"labels": labels}))
    assert counts.labels.names == ("background", "liver", "tumour")
    assert counts.scores().miou == pytest.approx((2 / 3 + 1) / 2)


def test_nnunet_scores_every_label_but_ignore(write):
    labels = read(write({"labels": {"background": 0, "void": 1, "unknown": 2, "4": 4}}))
    assert (dict(labels.truth_map), labels.mean_over) == ({0: 0, 1: 1, 2: 2, 4: 3}, (1, 2, 3))


@pytest.mark.parametrize("order", [list, sorted])
def test_nnunet_regions_are_groups(write, order):
    regions = {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumor": 2}
    labels = read(write({"labels": dict(order(regions.items())), "regions_class_order": [1, 3, 2]}))
    assert labels.names == ("background", "rest of kidney", "tumor", "rest of masses")
    assert dict(labels.groups) == {"kidney": (1, 2, 3), "masses": (2, 3), "tumor": (2,)}


def test_nnunet_folders(write, tmp_path):
    path = write({"labels": {"background": 0, "a": 1, "b": 2}, "file_ending": ".png"}, "dataset.json")
    for name in ("raw/labelsTr/case_1.png", "fold_0/case_1.png"):
        save(tmp_path / name, [0, 1, 2])
    save(tmp_path / "raw/imagesTr/case_1_0000.png", [90, 80, 70])
    np.savez(tmp_path / "fold_0/case_1.npz", probabilities=np.eye(3))
    counts = segscore.evaluate(truth=tmp_path / "raw", pred=tmp_path / "fold_0", labels=path)
    assert (counts.scores().miou, list(counts.sample_scores().ids)) == (1, ["case_1"])


@pytest.mark.parametrize("kind", ["SegformerConfig", "UperNetConfig", "Mask2FormerConfig"])
def test_a_config_as_transformers_saves_it(tmp_path, kind):
    names = [f"class {k}" for k in range(12)]
    getattr(need("transformers"), kind)(id2label=dict(enumerate(names))).save_pretrained(tmp_path)
    labels = read(str(tmp_path / "config.json"))
    assert (list(labels.names), labels.truth_map[10], labels.truth_map[255]) == (names, 10, None)


def test_names_that_repeat_or_say_nothing(write):
    names = {"0": "bed ", "1": "screen", "10": "N/A", "2": "screen", "3": "LABEL_3", "4": None, "5": "N/A"}
    labels = read(write(names, "id2label.json"))
    assert labels.names == ("bed", "screen (1)", "screen (2)", "LABEL_3", "4", "N/A (5)", "N/A (10)")
    assert 255 not in labels.truth_map


def test_an_ignored_class_keeps_its_channel(write):
    path = write({"id2label": {0: "unlabeled", 1: "road", 2: "car"}, "semantic_loss_ignore_index": 0})
    for ids, truth in (("raw", [0, 1, 2, 2]), ("index", [0, 1, 2, 2]), ("one-based", [1, 2, 3, 3])):
        counts = segscore.ConfusionMatrix(segscore.preset(path, truth=ids))
        counts.update(truth=[truth], logits=np.eye(3)[[2, 1, 2, 0]].T[None])
        assert counts.scores().miou == 0.75


def test_unlabeled_is_a_class_unless_it_is_ignored(write, count):
    path = write({0: "unlabeled", 1: "road", 2: "car", 255: "unlabeled"})
    assert count([0, 1, 2, 255], [1, 1, 2, 0], labels=path).scores().miou == 0.5
    assert count([0, 1, 2, 255], [1, 1, 2, 0], labels=path, ignore=0).scores().miou == 1


def test_a_config_does_not_drop_a_white_foreground(write, count):
    path = write({"id2label": {0: "background", 1: "crack"}, "semantic_loss_ignore_index": 255})
    with pytest.raises(segscore.InputError, match="if 255 is the foreground"):
        count([0, 0, 255], [0, 0, 1], labels=path)
    assert count([0, 1, 255], [0, 1, 1], labels=path).matrix.tolist() == [[1, 0], [0, 1]]


def test_truth_that_the_image_processor_would_reduce(write, count):
    path = write({"id2label": {0: "wall", 1: "sky", 2: "bed"}, "semantic_loss_ignore_index": 255})
    counts = count([0, 1, 2, 3, 255], [2, 0, 1, 2, 0], labels=path, truth_ids="one-based")
    assert counts.matrix.tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    "text",
    [
        LABELMAP,
        "\ufeff" + LABELMAP.replace("\n", "\r\n\r\n"),
        LABELMAP.replace(":", " : ").replace(",", ", "),
        LABELMAP.partition("\n")[2].replace("::", "").replace("person", "# people\nperson"),
    ],
)
def test_a_cvat_export(write, cli, tmp_path, text):
    colors = np.array([[(0, 0, 0), (250, 50, 83), (51, 221, 255)]], np.uint8)
    save(tmp_path / "task/SegmentationClass/a.png", colors)
    save(tmp_path / "task/SegmentationObject/a.png", colors[:, ::-1])
    save(tmp_path / "pred/a.png", [0, 1, 2])
    result = json.loads(
        cli("eval", "task", "pred", "--labels", write(text, "labelmap.txt"), "--json", "-").out
    )
    assert (result["classes"], result["miou"]) == (["background", "traffic light", "person"], 1)


def test_a_cvat_label_without_a_colour_keeps_its_place(write):
    labels = read(write("a:::\nb:1,2,3::\nignored:224,224,192::", "labelmap.txt"))
    assert (labels.names, dict(labels.colors)) == (("a", "b"), {(1, 2, 3): 1, (224, 224, 192): None})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"labels": {"background": 0,}}', "not valid JSON.*line 1"),
        ('{"labels": {"background": 0, "rib": 1, "rib": 2}}', "'rib' is there twice, as 1 and 2"),
        ({"labels": {"background": 0, "a": 1, "b": 1}}, "id 1 is given to both 'a' and 'b'"),
        ({"labels": {"background": 0, "a": 1, "ignore": 1}}, "id 1 is given to both 'a' and 'void'"),
        ({"labels": {"background": 0, "a": True}}, "'a' must be an id or a list of ids"),
        ({"labels": {"background": 0, "a": [1, 2]}, "regions_class_order": [1, 2]}, "2 ids for 1 regions"),
        ({"labels": ["background", "a"]}, "from names to ids"),
        ({"id2label": {"road": 0}}, "from ids to names"),
        ({"id2label": {"0": "LABEL_0"}}, "only the class 'LABEL_0'"),
        ({"model_type": "segformer"}, 'neither "labels".*nor "id2label"'),
        (LABELMAP.replace("250,50,83", "250,50"), "line 3: a colour is three"),
        (LABELMAP + "tree\n", "line 5: a label is written as name:r,g,b"),
        (LABELMAP + "person:1,2,3::\n", "'person' is listed twice"),
        (LABELMAP + "tree:0,0,0::\n", "'background' and 'tree' have the same colour"),
    ],
)
def test_a_mistake_in_a_list(write, content, message):
    with pytest.raises(ValueError, match=rf"list\.txt: .*{message}"):
        read(write(content, "list.txt"))


@pytest.mark.parametrize("text", ['classes = ["a", "b"]', '[[classes]]\nname="a"\n[[classes]]\nname="b"'])
@pytest.mark.parametrize("name", ["scheme", "scheme.txt"])
def test_a_toml_scheme_may_have_any_name(write, text, name):
    assert read(str(write(text, name))).names == ("a", "b")
