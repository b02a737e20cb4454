"""`--errors`: each map has its truth's name, format and grid."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import segscore
from segscore.files.formats.tiff import rasters
from segscore.files.showing.ledger import LEDGER
from tests.helpers.masks import UTM, save, stored
from tests.helpers.needs import link, need

TRUTH, PRED = np.random.default_rng(0).choice(np.array([0, 1, 2, 255], np.uint8), (2, 12, 40, 48))


def codes(truth, pred, has_background=True):
    missed = (pred == 255) | ((pred == 0) & has_background)
    return np.select([truth == 255, truth == pred, missed, (truth == 0) & has_background], [255, 0, 1, 2], 3)


def write(tmp_path, sides, classes=3, **options):
    segscore.evaluate(**sides, classes=classes, ignore=255, errors=tmp_path / "maps", **options)
    return tmp_path / "maps"


@pytest.mark.parametrize("ext", [".png", ".bmp", ".gif", ".webp", ".npy", ".label"])
def test_images_and_arrays(tmp_path, sides, ext):
    options = {".webp": {"lossless": True}, ".gif": {"optimize": False}}.get(ext, {})
    for folder, side in zip(sides.values(), (TRUTH, PRED), strict=True):
        for k, mask in enumerate(side):
            save(folder / f"part{k % 2}/{k}{ext}", mask[None] if ext == ".npy" else mask, **options)
    maps = write(tmp_path, sides)
    assert len([path for path in maps.rglob("*") if path.is_file() and path.name != LEDGER]) == 12
    for k in range(12):
        path, expected = maps / f"part{k % 2}/{k}{ext}", codes(TRUTH[k], PRED[k])
        if ext == ".npy":
            assert np.array_equal(np.load(path), expected[None])
        elif ext == ".label":
            assert np.array_equal(np.fromfile(path, "<u4"), expected.ravel())
        else:
            with Image.open(path) as image:
                assert np.array_equal(np.atleast_3d(image)[..., 0], expected)
                assert image.format.lower() == ext[1:]


def test_named_classes_may_have_no_background(tmp_path):
    files = {"truth": save(tmp_path / "a.npy", TRUTH), "pred": save(tmp_path / "b.npy", PRED)}
    assert np.array_equal(
        np.load(write(tmp_path, files, ["road", "car", "sky"]) / "a.npy"), codes(TRUTH, PRED, False)
    )
    assert np.array_equal(
        np.load(write(tmp_path, files, ["Background", "a", "b"]) / "a.npy"), codes(TRUTH, PRED)
    )


def test_a_lossy_truth_gets_a_png(tmp_path):
    mask = np.repeat([[0, 255]], 16, axis=1).repeat(16, axis=0).astype(np.uint8)
    files = {"truth": save(tmp_path / "a.jpg", mask), "pred": save(tmp_path / "b.png", 255 - mask)}
    segscore.evaluate(**files, binary=True, truth_threshold=127, errors=tmp_path / "maps")
    assert np.array_equal(Image.open(tmp_path / "maps/a.png"), np.where(mask, 1, 2))


@pytest.mark.parametrize("blocks", [{"tiled": True, "blockxsize": 16, "blockysize": 16}, {"blockysize": 7}])
@pytest.mark.parametrize("place", [UTM, {}])
@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_a_raster_in_many_windows(tmp_path, monkeypatch, blocks, place):
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 512)
    truth, pred = (side.reshape(-1, 48) for side in (TRUTH, PRED))
    files = {
        "truth": save(tmp_path / "a.tif", truth, **place, **blocks),
        "pred": save(tmp_path / "b.tif", pred, **place, **blocks),
    }
    with (
        need("rasterio").open(write(tmp_path, files) / "a.tif") as ours,
        need("rasterio").open(files["truth"]) as theirs,
    ):
        assert np.array_equal(ours.read(1), codes(truth, pred))
        assert (ours.crs, ours.transform, ours.nodata) == (theirs.crs, theirs.transform, 255)
        assert ours.colormap(1)[1] != ours.colormap(1)[2]


def test_a_stack_keeps_its_calibration(tmp_path):
    files = {"truth": tmp_path / "a.tif", "pred": tmp_path / "b.tif"}
    for path, side in zip(files.values(), (TRUTH, PRED), strict=True):
        tifffile.imwrite(
            path, side, imagej=True, resolution=(4, 4), metadata={"axes": "ZYX", "spacing": 2.5, "unit": "um"}
        )
    with tifffile.TiffFile(write(tmp_path, files) / "a.tif") as ours:
        assert np.array_equal(ours.asarray(), codes(TRUTH, PRED))
        assert (ours.series[0].axes, ours.pages[0].resolution, ours.imagej_metadata["spacing"]) == (
            "ZYX",
            (4, 4),
            2.5,
        )


def test_a_volume_lies_on_its_truth_however_the_prediction_is_turned(tmp_path):
    itk, files = need("SimpleITK"), {"truth": tmp_path / "a.nii.gz", "pred": tmp_path / "b.nii.gz"}
    for path, side, turn in zip(files.values(), (TRUTH, PRED), (None, "SAR"), strict=True):
        image = itk.GetImageFromArray(side.astype(np.float32))
        image.SetSpacing((0.5, 0.75, 3)), image.SetOrigin((10, -20, 30))
        image.SetDirection(itk.Euler3DTransform((0, 0, 0), 0.3, 0.2, 0.1).GetMatrix())
        itk.WriteImage(itk.DICOMOrient(image, turn) if turn else image, path)
    ours, theirs = (
        itk.ReadImage(write(tmp_path, files, scores="hd") / "a.nii.gz"),
        itk.ReadImage(files["truth"]),
    )
    assert np.array_equal(itk.GetArrayFromImage(ours), codes(TRUTH, PRED))
    assert ours.GetPixelID() == itk.sitkUInt8
    assert (ours.GetOrigin(), ours.GetSpacing(), ours.GetDirection()) == (
        theirs.GetOrigin(),
        theirs.GetSpacing(),
        theirs.GetDirection(),
    )


@pytest.mark.parametrize("folder", ["truth", "pred/maps", "link"])
def test_maps_never_go_among_the_inputs(cli, tmp_path, sides, folder):
    before = [save(side / "a.png", TRUTH[0]).read_bytes() for side in sides.values()]
    if folder == "link":
        link(tmp_path / "link", "pred")
    result = cli("eval", "truth", "pred", "--classes", 3, "--ignore", 255, "--errors", folder)
    assert (result.code, "would be written into the input" in result.err) == (1, True)
    assert [path.read_bytes() for side in sides.values() for path in side.rglob("*")] == before


@pytest.mark.parametrize(
    ("name", "written"),
    [("a.nrrd", "a.nrrd"), ("a.nhdr", "a.nrrd"), ("a.mha", "a.mha"), ("a.mhd", "a.mha"), ("a.nii", "a.nii")],
)
@pytest.mark.parametrize("layer", [None, 2])
def test_maps_of_medical_volumes_lie_where_their_truth_does(tmp_path, name, written, layer):
    itk, values = need("SimpleITK"), np.random.default_rng(0).integers(3, size=(4, 5, 6, 2), dtype=np.uint8)
    affine = np.array([[0, 0.5, 0, 11], [0, 0, 2, -40], [3, 0, 0, 7], [0, 0, 0, 1]])
    truth = save(tmp_path / name, values if layer else values[..., 1], affine=affine)
    pred = save(tmp_path / "b.nii", values[..., 0], affine=affine)
    segscore.evaluate(truth=truth, pred=pred, classes=3, truth_layer=layer, errors=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {written, LEDGER}
    wrong = itk.ReadImage(tmp_path / "out" / written) + itk.ReadImage(pred) * 0  # ITK checks their grids.
    assert np.array_equal(itk.GetArrayFromImage(wrong).T > 0, values[..., 0] != values[..., 1])


@pytest.mark.parametrize(
    ("name", "written", "shape"),
    [
        ("a.pgm", "a.pgm", (4, 6)),
        ("a.pbm", "a.png", (4, 6)),
        ("a.npz", "a.npz", (2, 3, 4)),
        ("a.bin", "a.bin", (24,)),
        ("a.dat", "a.npz", (2, 3, 4)),
    ],
)
def test_maps_of_other_formats_and_of_those_that_have_no_writer(tmp_path, name, written, shape):
    true, predicted = np.random.default_rng(0).integers(2, size=(2, *shape), dtype=np.uint8)
    truth = save(tmp_path / name.replace(".dat", ".npy"), true > 0 if name == "a.pbm" else true)
    files = {"truth": truth.replace(tmp_path / name), "pred": save(tmp_path / "b.npz", predicted)}
    segscore.evaluate(**files, classes=2, errors=tmp_path / "out")
    assert np.array_equal(stored(tmp_path / "out" / written) > 0, true != predicted)
