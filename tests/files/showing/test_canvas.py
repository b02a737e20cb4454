"""Samples as the report's pictures get them, and their photographs."""

import numpy as np
import pytest
from PIL import Image

import segscore
from segscore.files.formats.tiff import rasters
from segscore.files.synthetic import scene
from segscore.storage.accumulator import state_of
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need


def canvas(truth, pred, sample=None, **options):
    counts = segscore.evaluate(truth=truth, pred=pred, **options)
    [read] = state_of(counts).provenance.origin.readers
    return read(sample or counts.sample_scores().ids[0])


@pytest.mark.parametrize("ext", [".png", ".tif"])
def test_an_image_is_thinned(tmp_path, monkeypatch, ext):
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 30_000)
    truth, pred = scene((301, 2200), 5)
    tiles = {"tiled": True, "blockxsize": 80, "blockysize": 80} if ext == ".tif" else {}
    files = save(tmp_path / f"a{ext}", truth, **tiles), save(tmp_path / f"b{ext}", pred, **tiles)
    assert np.array_equal(
        canvas(*files, classes=5, ignore=255)[:2], [np.minimum(truth, 5)[::3, ::3], pred[::3, ::3]]
    )


def test_it_follows_the_options(tmp_path):
    truth, pred = save(tmp_path / "a.png", [0, 255, 9, 255]), save(tmp_path / "b.png", [10, 200])
    mask = save(tmp_path / "c.png", [1, 1, 1, 0])
    shown = canvas(truth, pred, mask=mask, binary=True, ignore=9, threshold=127, resize="nearest")
    assert np.array_equal(shown[:2], [[[0, 1, 2, 2]], [[0, 0, 1, 1]]])


def test_stacks_points_and_series(tmp_path):
    volume = np.random.default_rng(0).integers(3, size=(11, 6, 7), dtype=np.uint8)
    need("tifffile").imwrite(stack := tmp_path / "a.tif", volume)
    assert np.array_equal(canvas(stack, stack, classes=3).truth, volume)
    for name, other in (("a.label", volume.ravel()), ("a.npy", np.stack([volume] * 2))):
        assert canvas(*[save(tmp_path / name, other)] * 2, classes=3) is None


def test_a_volume_and_its_scan_stand_upright_however_they_are_stored(tmp_path):
    nibabel, rng = need("nibabel"), np.random.default_rng(0)
    mask, scan = (
        rng.integers(3, size=(5, 6, 7), dtype=np.uint8),
        rng.integers(256, size=(5, 6, 7), dtype=np.uint8),
    )
    turns = [[0, 1], [1, 1], [2, 1]], [[2, -1], [0, 1], [1, -1]]
    for mask_turn, scan_turn in (turns, turns[::-1]):
        for name, values, turn in (("a", mask, mask_turn), ("scan", scan, scan_turn)):
            image = nibabel.Nifti1Image(values, np.diag([1, 2, 3, 1])).as_reoriented(np.array(turn))
            nibabel.save(image, tmp_path / f"{name}.nii")
        shown = canvas(tmp_path / "a.nii", tmp_path / "a.nii", classes=3, images=tmp_path / "scan.nii")
        assert np.array_equal([shown.truth, shown.photograph], [np.flip(mask.T), np.flip(scan.T)])
        assert shown.sizes == [3, 2, 1]


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("orientation", ["LPS", "AIL"])
def test_itks_volumes_stand_as_nifti_does(tmp_path, extension, orientation):
    itk, mask = need("SimpleITK"), np.random.default_rng(0).integers(3, size=(5, 6, 7), dtype=np.uint8)
    nifti, path = save(tmp_path / "a.nii", mask, affine=np.diag([1, 2, 3, 1])), tmp_path / f"a{extension}"
    itk.WriteImage(itk.DICOMOrient(itk.ReadImage(nifti), orientation), path)
    scores = save(tmp_path / f"b{extension}", np.eye(3)[mask], affine=np.diag([1, 2, 3, 1]))
    shown = canvas(path, scores, classes=3, pred_axis=3, images=nifti)
    assert np.array_equal([shown.truth, shown.pred, shown.photograph], [np.flip(mask.T)] * 3)
    assert shown.sizes == [3, 2, 1]


@pytest.mark.parametrize(
    ("mask", "photograph"),
    [
        ("a1.png", "a1.jpg"),
        ("a1.png", "city/a1_leftImg8bit.png"),
        ("a1_mask.png", "a1.png"),
        ("a1/seg.png", "a1/imaging.png"),
        ("a1.tif", "a1.tif"),
    ],
)
def test_a_photograph_is_found_by_its_name(tmp_path, sides, mask, photograph):
    for name, grey in (("a1", 200), ("a12", 20)):
        for folder in sides.values():
            save(folder / mask.replace("a1", name), np.eye(8, dtype=np.uint8))
        save(tmp_path / "images" / photograph.replace("a1", name), np.full((8, 8, 3), grey, np.uint8))
    sample = mask.partition(".")[0]
    assert (canvas(*sides.values(), sample, classes=2, images=tmp_path / "images").photograph == 200).all()


def test_deep_rasters_turned_photographs_and_misfits(tmp_path):
    mask, ramp = save(tmp_path / "a.png", np.eye(20, 40, dtype=np.uint8)), np.arange(800).reshape(20, 40)
    bands = save(tmp_path / "bands.tif", np.dstack([ramp * 9] * 5).astype(np.uint16), **UTM)
    assert np.abs(canvas(mask, mask, classes=2, images=bands).photograph[..., 1] - ramp * 255 / 800).max() < 5
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(ramp // 4).astype(np.uint8)).save(phone := tmp_path / "phone.png", exif=exif)
    assert np.array_equal(canvas(mask, mask, classes=2, images=phone).photograph[..., 0], ramp // 4)
    shown = canvas(mask, mask, classes=2, images=save(tmp_path / "square.png", np.eye(9, dtype=np.uint8)))
    assert (shown.photograph, shown.remark) == (
        None,
        "its photograph is not shown: it has the shape (9, 9), and the truth (20, 40)",
    )
    save(tmp_path / "others/b.png", [0])
    with pytest.raises(ValueError, match="has the name of a sample, such as 'a'"):
        canvas(mask, mask, classes=2, images=tmp_path / "others")
