"""`align="truth"`, against `rio warp` and ITK's resampler, and what it says of truth that is not covered."""

import csv
import json
import pickle

import numpy as np
import pytest

import segscore
from segscore.files.aligning import warping
from segscore.files.aligning.windows import plan_tasks
from segscore.files.formats.tiff import rasters
from segscore.files.options import check_options
from segscore.files.pairing.pairs import Pair
from segscore.files.running.counting import count_portions
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need
from tests.helpers.warping import after_rio_warp

rasterio, itk = need("rasterio"), need("SimpleITK")
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64}


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(3, size=shape).astype(dtype)


def at(east=0, south=0, size=10):
    return {**UTM, "transform": (size, 0, 300000 + east, 0, -size, 5000000 - south)}


def aligned(truth, pred, **options):
    return segscore.evaluate(truth=truth, pred=pred, **{"classes": 3, "align": "truth", **options})


def table(counts):
    return np.column_stack([counts.matrix, counts.missed])


def coverage(counts):
    return counts.scores().to_dict()["coverage"]


GRIDS = {
    "a crop": (noise(100, 150), at(300, 200)),
    "twice as fine": (noise(500, 500, dtype=np.int16), at(-100, 50, 5)),
    "coarser": (noise(70, 90, dtype=np.float32), at(-13, 7, 27)),
    "south up": (noise(200, 200), {**UTM, "transform": (10, 0, 300000, 0, 10, 4998000)}),
    "turned": (noise(200, 200), {**UTM, "transform": (9.1234, 3.3, 300000.03, 3.3, -9.1234, 4999900.01)}),
    "in degrees": (noise(300, 300), {"crs": "EPSG:4326", "transform": (1e-4, 0, 12.46, 0, -1e-4, 45.13)}),
    "the next zone": (
        noise(90, 90, dtype=np.int32),
        {"crs": "EPSG:32632", "transform": (25, 0, 772000, 0, -25, 5002500)},
    ),
}


@pytest.mark.parametrize("name", GRIDS)
def test_rasters_equal_rio_warp_in_any_windows(tmp_path, monkeypatch, name):
    values, grid = GRIDS[name]
    truth = save(tmp_path / "a.tif", noise(220, 260), **at(), **TILED, nodata=9)
    pred = save(tmp_path / "b.tif", values, **grid, nodata=9)
    right = after_rio_warp(truth, pred, tmp_path)
    assert 0 < right[:, 3].sum() < 0.9 * right.sum()
    assert np.array_equal(table(aligned(truth, pred)), right)
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 1 << 14)
    monkeypatch.setattr(warping, "_SOURCE_BYTES", 1 << 14)
    assert np.array_equal(table(aligned(truth, pred)), right)
    assert np.array_equal(table(aligned(truth, pred, scores="hd")), right)  # In one piece.


def test_a_raster_so_wide_that_gdal_interpolates_and_cuts_it(tmp_path):
    truth = save(tmp_path / "a.tif", noise(300, 900), **at(size=500), **TILED, nodata=9)
    degrees = {"crs": "EPSG:4326", "transform": (0.005, 0, 16, 0, -0.005, 45)}
    pred = save(tmp_path / "b.tif", noise(200, 700), **degrees, **TILED, nodata=9)
    assert np.array_equal(table(aligned(truth, pred)), after_rio_warp(truth, pred, tmp_path))


def test_longitudes_from_0_to_360_and_truth_beyond_a_projection(tmp_path):
    world = {"crs": "EPSG:4326", "transform": (1, 0, 0, 0, -1, 90)}
    pred = save(tmp_path / "b.tif", np.tile(np.arange(360) // 120, (180, 1)).astype(np.uint8), **world)
    truth = save(tmp_path / "a.tif", np.full((6, 6), 2, np.uint8), **{**at(), "crs": "EPSG:32615"})
    assert aligned(truth, pred).matrix[2, 2] == 36
    globe = {"crs": "+proj=ortho +lon_0=60 +datum=WGS84", "transform": (1e5, 0, -1e6, 0, -1e5, 1e6)}
    counts = aligned(pred, save(tmp_path / "c.tif", np.zeros((20, 20), np.uint8), **globe), uncovered="drop")
    assert counts.matrix.sum() == counts.matrix[0, 0] == 18 * 18


def test_colours_scores_and_masks_are_resampled_too(tmp_path):
    labels, colors = noise(40, 40), np.array([(9, 0, 0), (0, 9, 0), (0, 0, 9)], np.uint8)
    truth = save(tmp_path / "a.tif", noise(50, 60), **at())
    for grid in (at(30, 50, 12), GRIDS["the next zone"][1]):
        pred = save(tmp_path / "b.tif", labels, **grid)
        right = table(aligned(truth, pred))
        scores = save(tmp_path / "c.tif", np.eye(3, dtype=np.float32)[labels], **grid)
        assert np.array_equal(table(aligned(truth, scores, pred_axis=0)), right)
        scheme = segscore.Labels(3, colors=colors.tolist())
        assert np.array_equal(
            table(aligned(truth, save(scores, colors[labels], **grid), classes=scheme)), right
        )
        assert (
            aligned(truth, truth, mask=pred).matrix.diagonal().tolist() == right[:, 1:3].sum(axis=1).tolist()
        )


@pytest.fixture
def partly(tmp_path):
    """Of eight pixels, two lie beyond the prediction, one has no data in it, and one more is ignored."""
    truth = save(tmp_path / "truth/a.tif", [0, 1, 1, 2, 2, 0, 1, 255], **at())
    return truth, save(tmp_path / "pred/a.tif", [0, 1, 9, 2, 1], **at(), nodata=9)


@pytest.mark.parametrize(
    ("way", "missed", "words"),
    [
        ("miss", 3, "3 not covered by the prediction and scored as missed"),
        ("drop", 0, "4 dropped (1 ignored, 3 not covered"),
    ],
)
def test_uncovered_truth_is_reported_everywhere(partly, tmp_path, cli, way, missed, words):
    outputs = {name: tmp_path / f"run.{name}" for name in ("json", "csv", "html", "save")}
    flags = [word for name, path in outputs.items() for word in (f"--{name}", path)]
    result = cli(
        "eval", *partly, "--classes", 3, "--ignore", 255, "--align", "truth", "--uncovered", way, *flags
    )
    assert words in " ".join(result.out.split())
    assert words in outputs["html"].read_text(encoding="utf-8")
    reported = json.loads(outputs["json"].read_text())["coverage"]
    assert reported["pixels_uncovered"] == {"missed": missed, "dropped": 3 - missed}
    assert reported["pixels_dropped"] == {
        "mask": 0,
        "no_data": 0,
        "unknown_colors": 0,
        "ignored": 1,
        "uncovered": 3 - missed,
    }
    row = next(csv.DictReader(outputs["csv"].read_text().splitlines()))
    assert list(row.items())[-3:] == [
        ("uncovered_missed", str(missed)),
        ("uncovered_dropped", str(3 - missed)),
        ("kind", "class"),
    ]
    saved = segscore.load(outputs["save"])
    assert (saved.missed.sum(), saved.matrix.sum(), coverage(saved)) == (missed, 4, reported)
    assert pickle.loads(pickle.dumps(saved.scores())).to_dict()["coverage"] == reported
    with np.load(outputs["save"]) as file:  # What a reader of the first format expects.
        assert (json.loads(file["segscore.json"])["version"], file["dropped"].shape) == (1, (1, 4))


def test_uncovered_truth_adds_up_over_runs(partly):
    runs = [aligned(*partly, ignore=255, uncovered=way) for way in (None, "drop", "miss")]
    plain = aligned(partly[0], partly[0], ignore=255, align="check")
    assert "pixels_uncovered" not in coverage(plain)
    total = sum((run.without_samples() for run in runs), plain.without_samples())
    assert coverage(total)["pixels_uncovered"] == {"missed": 6, "dropped": 3}


def test_a_pixel_counts_under_its_first_reason(partly, tmp_path):
    mask = save(tmp_path / "m.png", [0, 1, 1, 1, 1, 0, 1, 1])
    dropped = coverage(aligned(*partly, mask=mask, nodata=255, ignore=9, uncovered="drop"))["pixels_dropped"]
    assert dropped == {"mask": 2, "no_data": 1, "unknown_colors": 0, "ignored": 0, "uncovered": 1}


@pytest.mark.parametrize("way", [None, "miss", "drop"])
def test_files_that_do_not_overlap_are_refused(tmp_path, way):
    far = np.eye(4) + np.eye(4, k=3) * 50
    for truth, pred in (
        (save(tmp_path / "a.tif", noise(4, 5), **at()), save(tmp_path / "b.tif", noise(4, 5), **at(50))),
        (tmp_path / "a.tif", save(tmp_path / "c.tif", noise(4, 5), **{**UTM, "crs": "EPSG:32610"})),
        (save(tmp_path / "a.nii", noise(4, 5, 6)), save(tmp_path / "b.mha", noise(4, 5, 6), affine=far)),
    ):
        with pytest.raises(ValueError, match=f"{pred.name} does not overlap the truth .*{truth.name}"):
            aligned(truth, pred, uncovered=way)


AFFINES = {
    "coarser": np.array([[1.7, 0, 0, 1.1], [0, 1.3, 0, -2], [0, 0, 2.9, 0.4], [0, 0, 0, 1]]),
    "twice as fine": np.array([[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 0.5, 0.75], [0, 0, 0, 1]]),
    "a swapped crop": np.array([[0, 0, -1.0, 9], [1, 0, 0, 2], [0, 1, 0, 1], [0, 0, 0, 1]]),
    "oblique": np.array([[0.8, -0.6, 0, 4.03], [0.6, 0.8, 0, -3.01], [0, 0, 1.5, 0.1], [0, 0, 0, 1]]),
}


@pytest.mark.parametrize("name", AFFINES)
@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd"])
def test_volumes_equal_itks_resampler(tmp_path, name, extension):
    values = noise(12, 13, 14)
    truth, pred = (
        save(tmp_path / "a.nii", values),
        save(tmp_path / f"b{extension}", noise(20, 18, 16), affine=AFFINES[name]),
    )
    by_itk = itk.Resample(
        itk.ReadImage(pred), itk.ReadImage(truth), itk.Transform(), itk.sitkNearestNeighbor, 3
    )
    right = np.bincount((values * 4 + itk.GetArrayFromImage(by_itk).T).ravel(), minlength=12).reshape(3, 4)
    counts = aligned(truth, pred, scores="pred_volume")
    assert np.array_equal(table(counts), right)
    assert counts.sample_scores().pred_volume[0].tolist() == right.sum(axis=0)[:3].tolist()
    assert coverage(counts)["pixels_uncovered"]["missed"] == right[:, 3].sum() > 0


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize(("factor", "shift"), [(2, 0), (2, 2), (0.5, -0.25)])
@pytest.mark.parametrize("origin", [(10, 20, 30), (-101.3, 57.7, 0.1)])
def test_centres_between_two_voxels_go_as_in_itk(tmp_path, extension, factor, shift, origin):
    values, affine, scaled = noise(24, 20, 16), np.diag([-0.7, 0.9, 1.2, 1]), np.diag([*[factor] * 3, 1.0])
    affine[:3, 3], scaled[:3, 3] = origin, shift
    truth = save(tmp_path / f"a{extension}", values, affine=affine)
    shape = [int(length / factor) for length in values.shape]
    pred = save(tmp_path / f"b{extension}", noise(*shape), affine=affine @ scaled)
    by_itk = itk.Resample(
        itk.ReadImage(pred), itk.ReadImage(truth), itk.Transform(), itk.sitkNearestNeighbor, 3
    )
    right = np.bincount((values * 4 + itk.GetArrayFromImage(by_itk).T).ravel(), minlength=12).reshape(3, 4)
    assert np.array_equal(table(aligned(truth, pred)), right)


@pytest.mark.parametrize(
    ("crs", "west", "north", "size", "factor", "shift"),
    [("EPSG:32633", 300000, 5000000, 0.1, 2, 0.5), ("EPSG:4326", 12.46, 45.13, 1e-4, 0.5, 0)],
)
def test_centres_between_two_cells_go_as_in_gdal(
    tmp_path, monkeypatch, crs, west, north, size, factor, shift
):
    truth = save(
        tmp_path / "a.tif",
        noise(140, 150),
        crs=crs,
        transform=(size, 0, west, 0, -size, north),
        **TILED,
        nodata=9,
    )
    scaled = size * factor, 0, west - shift * size, 0, -size * factor, north + shift * size
    pred = save(
        tmp_path / "b.tif", noise(int(140 / factor), int(150 / factor)), crs=crs, transform=scaled, nodata=9
    )
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 1 << 14)
    assert np.array_equal(table(aligned(truth, pred)), after_rio_warp(truth, pred, tmp_path))


def test_the_refusal_is_short_and_names_the_option(tmp_path):
    truth = save(tmp_path / "a.tif", noise(4, 5), **at())
    pred = save(
        tmp_path / "b.tif", noise(4, 5), **{**UTM, "crs": "+proj=laea +lat_0=45 +lon_0=12 +datum=WGS84"}
    )
    with pytest.raises(ValueError, match=r"(?s)grids differ.*laea.*pass align='truth'") as error:
        aligned(truth, pred, align="check")
    assert max(map(len, str(error.value).splitlines()[1:])) < 200


def test_places_that_are_in_doubt_are_not_resampled(tmp_path):
    nibabel = need("nibabel")
    image = nibabel.Nifti1Image(noise(4, 5, 6), AFFINES["coarser"])
    image.set_qform(AFFINES["twice as fine"], 1)
    image.to_filename(tmp_path / "b.nii")
    with pytest.raises(ValueError, match="a qform and an sform differ"):
        aligned(save(tmp_path / "a.nii", noise(4, 5, 6)), tmp_path / "b.nii")
    points = [
        rasterio.control.GroundControlPoint(y, x, 300000 + 7 * x, 5e6 - 7 * y) for x in (0, 5) for y in (0, 4)
    ]
    with pytest.raises(ValueError, match="ground control points"):
        aligned(
            save(tmp_path / "a.tif", noise(4, 5), **at()),
            save(tmp_path / "b.tif", noise(4, 5), gcps=points, crs=UTM["crs"]),
        )


def test_error_maps_and_pictures_lie_on_the_truths_grid(partly, tmp_path):
    for way, gap in (("miss", 1), ("drop", 255)):
        counts = aligned(*partly, ignore=255, uncovered=way, errors=tmp_path / way)
        with rasterio.open(tmp_path / way / "a.tif") as errors:
            assert errors.read(1).tolist() == [[0, 0, gap, 0, 3, gap, gap, 255]]
        counts.report(tmp_path / "page.html")
        assert "data:image/png" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_windows_of_a_warp_travel_to_workers(tmp_path):
    values, grid = GRIDS["in degrees"]
    files = save(tmp_path / "a.tif", noise(220, 260), **at()), save(tmp_path / "b.tif", values, **grid)
    options = check_options(classes=3, align="truth")
    tasks = plan_tasks([Pair("a", *map(str, files), None)], options)
    counted = count_portions(*pickle.loads(pickle.dumps((options, [tasks]))))
    assert np.array_equal(counted.windows.state.snapshot().counts[:3, :4], table(aligned(*files)))
