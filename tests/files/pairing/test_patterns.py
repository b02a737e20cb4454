"""Patterns: which files they take, and which id they give each."""

import pytest

import segscore
from tests.helpers.masks import save


@pytest.fixture
def ids(sides):
    """Write files, and return the sample ids. Files at the same place in their lists hold the same mask."""

    def run(truth, pred, **options):
        for side, names in (("truth", truth), ("pred", pred)):
            for number, name in enumerate(names.split()):
                save(sides[side] / name, [number])
        counts = segscore.evaluate(**sides, **{"classes": 9, **options})
        assert counts.scores().miou == 1
        return " ".join(counts.sample_scores().ids)

    return run


@pytest.mark.parametrize(
    ("pattern", "truth", "pred", "found"),
    [
        (
            "{id}/seg.nii.gz",
            "a/seg.nii.gz x/b/seg.NII.GZ a/ct.nii.gz b/seg.png seg.nii.gz",
            "a.npy b.npy",
            "a b",
        ),
        ("{id}/seg", "a/seg.png b/seg.bmp a/seg2.png", "a.png b.png", "a b"),
        ("./**/{id}/seg.*", "a/seg.png b/seg.bmp", "a.png b.png", "a b"),
        ("{id}.nii*", "a.nii b.v1.nii.gz a.png", "a.npy b.v1.npy", "a b.v1"),
        ("{id}\\gt\\mask.png", "a/gt/mask.png b/gt/mask.png a/other/mask.png", "a.png b.png", "a b"),
        ("gt_{id}.png", "gt_1.png gt_12.png im_1.png", "1.png 12.png", "1 12"),
        ("{id}/{id}_seg.png", "a/a_seg.png b/b_seg.png a/b_seg.png", "a.png b.png", "a b"),
        ("{id}/*_seg.png", "a/1_seg.png b/2_seg.png a/1.png", "a.png b.png", "a b"),
        ("{id}_*.png", "a_1_x.png a_2_y.png", "a_1.png a_2.png", "a_1 a_2"),
        ("labels/{id}", "08/labels/0.png 09/labels/0.png 08/images/0.png", "08/0.png 09/0.png", "08/0 09/0"),
        ("*/labels/{id}", "08/labels/0.png 09/labels/0.png labels/1.png", "08/0.png 09/0.png", "08/0 09/0"),
        ("[a].+({id}).png", "[a].+(1).png [a].+(2).png a..(3).png", "1.png 2.png", "1 2"),
        ("é{id}", "e\u03011.png é2.png", "1.png 2.png", "1 2"),
    ],
)
def test_the_truth(ids, pattern, truth, pred, found):
    assert ids(truth, pred, truth_pattern=pattern) == found


@pytest.mark.parametrize(
    ("pattern", "pred"),
    [
        ("{id}*", "a_1_x_y.png a_12_z.png"),
        ("*_{id}.png", "net_v2_a_1.png net_a_12.png"),
        ("*{id}*", "p_a_1_fold_2.png p_a_12_fold_2.png"),
    ],
)
def test_beside_a_wildcard_the_id_is_the_truths(ids, pattern, pred):
    assert ids("a_1.png a_12.png", pred, pred_pattern=pattern) == "a_1 a_12"


@pytest.mark.parametrize("suffix", ["_gt", "_gt.png", ".png", "", "*"])
def test_a_suffix_is_shorthand(sides, suffix):
    for name in ("a_gt.png", "b_gt.png"):
        save(sides["pred"] / name, [1])
        save(sides["truth"] / (name if suffix in (".png", "") else name.replace("_gt", "")), [1])
    runs = [
        segscore.evaluate(**sides, classes=2, **each)
        for each in ({"pred_suffix": suffix}, {"pred_pattern": "{id}" + suffix})
    ]
    assert runs[0].sample_scores().ids == runs[1].sample_scores().ids
    assert runs[0].matrix[1, 1] == runs[1].matrix[1, 1] == 2


def test_all_sides_in_one_folder_per_case(cli, tmp_path):
    for case in "ab":
        for name, values in {"gt": [0, 1, 1], "out": [0, 1, 0], "roi": [1, 1, 0], "ct": [9, 8, 7]}.items():
            save(tmp_path / "cases" / case / f"{name}.png", values)
    patterns = "--truth-pattern={id}/gt", "--pred-pattern={id}/out", "--mask-pattern={id}/roi"
    result = cli(
        "eval", "cases", "cases", "--mask", "cases", *patterns, "--classes", 2, "--require", "miou>=1"
    )
    assert result.code == 0
    assert "files: 6 scored, 2 passed over (2 by suffix or folder)" in result.out


def test_a_pattern_with_folders_replaces_those_of_a_preset(ids):
    options = {"classes": None, "preset": "voc", "truth_pattern": "SegmentationClassAug/{id}.png"}
    assert ids("SegmentationClassAug/a.png SegmentationClass/a.png", "a.png", **options) == "a"


def test_a_single_file_is_named_by_the_pattern(tmp_path):
    files = {"truth": save(tmp_path / "case_7/seg.png", [1]), "pred": save(tmp_path / "out.png", [1])}
    assert [*segscore.evaluate(**files, classes=2, truth_pattern="{id}/seg").sample_scores().ids] == [
        "case_7"
    ]


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("{id}/{class}.nii.gz", "no file in .* fits .*, the truth's pattern"),
        ("{name}.png", "has {name}, but only {id}, {class} and"),
        ("*_seg.png", "has no {id}"),
        ("{id}/**/seg.png", "write \\*/ for each folder"),
        ("/data/{id}.png", "not the end of a file's path"),
        ("../{id}.png", "not the end of a file's path"),
        ("{id}/", "not the end of a file's path"),
        ("{id}/mask.png", "fits '{id}/mask.png', the truth's pattern"),
        ("{id}/*.png", "more than one truth for 1 of 1"),
    ],
)
def test_refusals(ids, pattern, words):
    with pytest.raises(ValueError, match=words):
        ids("a/seg.png a/ct.png", "a.png", truth_pattern=pattern)


@pytest.mark.parametrize(
    ("truth", "pred", "offered"),
    [
        ("c1/seg.png c2/seg.png", "c1.png c2.png", {"truth_pattern": "{id}/seg.png"}),
        ("1.png 2.png", "pred_1.png pred_2.png", {"pred_pattern": "pred_{id}.png"}),
        (
            "gt1.png gt2.png",
            "out1.png out2.png",
            {"truth_pattern": "gt{id}.png", "pred_pattern": "out{id}.png"},
        ),
        ("c1/gt/m.png c2/gt/m.png", "c1.png c2.png", {"truth_pattern": "{id}/gt/m.png"}),
        (
            "c1/seg.png c2/seg.png",
            "c1/out.png c2/out.png",
            {"truth_pattern": "{id}/seg.png", "pred_pattern": "{id}/out.png"},
        ),
    ],
)
def test_the_pattern_that_would_work_is_offered(ids, truth, pred, offered):
    with pytest.raises(segscore.InputError, match="segscore inspect") as error:
        ids(truth, pred)
    [options] = [each.options for each in error.value.remedies if each.options]
    assert options == offered
    assert len(ids(truth, pred, **options).split()) == 2
