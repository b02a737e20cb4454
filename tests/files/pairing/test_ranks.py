"""Formats that hold masks in one folder and something else in the next, and one file for many samples."""

import os

import pytest

from segscore.files.options import check_options
from segscore.files.pairing.pairs import find_pairs


@pytest.fixture
def paired(sides):
    """Make empty files, and return the paths of each pair below the sides' folders, by its id."""

    def run(truth, pred, **given):
        for side, names in (("truth", truth), ("pred", pred)):
            for name in names.split():
                (sides[side] / name).parent.mkdir(parents=True, exist_ok=True)
                (sides[side] / name).touch()
        given = {**sides, **({} if "preset" in given else {"classes": 2}), **given}
        pairs = find_pairs(check_options(**given), given).pairs
        starts = [len(str(sides[side])) + 1 for side in ("truth", "pred")]
        found = {pair.key: f"{pair.truth[starts[0] :]} {pair.pred[starts[1] :]}" for pair in pairs}
        return {key: paths.replace(os.sep, "/") for key, paths in found.items()}

    return run


@pytest.mark.parametrize(
    ("truth", "pred", "expected"),
    [
        ("a.seg.nrrd", "a.mha", {"a": "a.seg.nrrd a.mha"}),
        ("a.nii.gz", "a.nrrd a.npz", {"a": "a.nii.gz a.nrrd"}),
        ("a.png a.nrrd", "a.npz a.bin", {"a": "a.png a.npz"}),
        ("a.png b.pgm", "a.bin b.png", {"a": "a.png a.bin", "b": "b.pgm b.png"}),
        (
            "a.png b.npz c.mha",
            "a.png b.png c.png",
            {"a": "a.png a.png", "b": "b.npz b.png", "c": "c.mha c.png"},
        ),
    ],
)
def test_a_sample_takes_its_file_of_the_lowest_rank(paired, truth, pred, expected):
    assert paired(truth, pred) == expected


def test_a_mask_of_a_higher_rank_is_not_passed_over(paired):
    with pytest.raises(ValueError, match="no prediction for 1 of 2: 'b'"):
        paired("a.png b.nrrd", "a.png")


@pytest.mark.parametrize("pattern", ["{id}.npz", "{id}*.npz"])
def test_a_pattern_overrules_the_ranks(paired, pattern):
    assert paired("a.png", "a.nii.gz a.npz", pred_pattern=pattern) == {"a": "a.png a.npz"}


def test_the_scan_beside_a_segmentation_of_slicer(paired):
    with pytest.raises(ValueError, match=r"(?s)more than one truth.*truth_suffix='\.seg\.nrrd'"):
        paired("a.nrrd a.seg.nrrd b.nrrd b.seg.nrrd", "a.mha b.mha")
    assert paired("", "", truth_suffix=".seg.nrrd") == {"a": "a.seg.nrrd a.mha", "b": "b.seg.nrrd b.mha"}


@pytest.mark.parametrize("pred", ["x.npz", "s1/x/labels.npz"])
@pytest.mark.parametrize("pattern", [None, "{id}/labels.npz"])
def test_occ3d_names_a_sample_by_its_folder(paired, pred, pattern):
    found = paired("gts/s1/x/labels.npz imgs/x.jpg", pred, preset="occ3d", truth_pattern=pattern)
    assert found == {"x": f"gts/s1/x/labels.npz {pred}"}


def test_a_folder_may_have_the_name_that_occ3d_gives_its_files(paired):
    found = paired("gts/s1/labels/labels.npz", "labels.npz", preset="occ3d")
    assert found == {"labels": "gts/s1/labels/labels.npz labels.npz"}


def test_one_mosaic_serves_each_tile_even_if_it_lies_among_them(sides):
    mosaic = sides["truth"] / "all.tif"
    given = {"truth": sides["truth"], "pred": mosaic, "classes": 2}
    sides["truth"].mkdir()
    for name in ("a.tif", "b.tif", "all.tif"):
        (sides["truth"] / name).touch()
    with pytest.raises(ValueError, match=r"(?s)one of each.*align='truth'"):
        find_pairs(check_options(**given), given)
    pairs = find_pairs(check_options(**given, align="truth"), given).pairs
    assert [(pair.key, pair.pred) for pair in pairs] == [("a", str(mosaic)), ("b", str(mosaic))]
