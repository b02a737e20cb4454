"""A TIFF that is like an earlier one is read without GDAL, and must give just what GDAL would."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from segscore.files.formats.image import Buffer
from segscore.files.formats.readers import open_file
from segscore.files.formats.tiff.lookalikes import Lookalike
from segscore.files.formats.tiff.rasters import Session
from tests.helpers.needs import need


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    need("imagecodecs"), need("rasterio")
    monkeypatch.chdir(tmp_path)


def values(seed, dtype="uint8"):
    shape = 70 + seed, 90 - seed
    return np.random.default_rng(seed).integers(-3, 9, size=shape).repeat(2, 1).astype(dtype)


def by_gdal(seed, dtype="uint8", tags=None, colors=None, overviews=False, pixels=None, **options):
    rasterio, pixels = need("rasterio"), values(seed, dtype) if pixels is None else pixels
    grid = {
        "crs": "EPSG:32633",
        "transform": rasterio.Affine(0.3, 0, 300_000.1 * seed, 0, -0.3, 5e6 - seed / 7),
    }
    with rasterio.open(
        f"{seed}.tif", "w", "GTiff", *pixels.shape[::-1], 1, dtype=dtype, **grid | options
    ) as file:
        file.update_tags(**tags or {})
        if colors:
            file.write_colormap(1, colors)
        file.write(pixels, 1)
        if overviews:
            file.build_overviews([2])
    return f"{seed}.tif"


def read(path, session):
    """All that a run uses of a file, and whether it was a lookalike."""
    tiff = open_file(str(path), Buffer(), session)
    image = tiff.whole()
    grid = image.grid and (image.grid.shape, np.array(image.grid.affines).tolist(), image.grid.crs)
    arrays = [
        None if each is None else (each.dtype, each.shape, each.tobytes())
        for each in (image.values, image.valid)
    ]
    rest = image._replace(values=None, valid=None, grid=None, nodata=str(image.nodata))
    return (arrays, grid, rest), isinstance(tiff._first, Lookalike)


def lookalikes_among(paths):
    """Which files are lookalikes when they are read in turn. Each must be as when it is read alone."""
    with Session() as shared:
        found = [read(path, shared) for path in paths]
    for path, (image, _) in zip(paths, found, strict=True):
        with Session() as own:
            assert read(path, own) == (image, False)
    return [is_lookalike for _, is_lookalike in found]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compress": "lzw", "predictor": 2, "dtype": "int16", "nodata": -3},
        {"compress": "deflate", "tiled": True, "blockxsize": 48, "blockysize": 32, "nodata": 255},
        {"compress": "zstd", "dtype": "float32", "predictor": 3, "nodata": np.nan},
        {"compress": "packbits", "dtype": "int8"},
        {"dtype": "uint32", "endianness": "big", "bigtiff": "yes"},
        {"dtype": "float64", "overviews": True},
        {"colors": {0: (9, 8, 7), 1: (200, 0, 0)}},
    ],
    ids=str,
)
def test_tiles_of_other_sizes_and_origins(options):
    assert lookalikes_among([by_gdal(seed, **options) for seed in (1, 2, 3)]) == [False, True, True]


def test_files_with_no_place():
    for seed in (1, 2):
        tifffile.imwrite(f"array{seed}.tif", values(seed, "uint16"), compression="zlib")
        Image.fromarray(values(seed)).save(f"image{seed}.tif", compression="tiff_lzw")
    assert lookalikes_among(sorted(Path().iterdir())) == [False, True, False, True]


@pytest.mark.parametrize(
    "other",
    [
        {"nodata": 3},
        {"crs": "EPSG:32634"},
        {"dtype": "int8"},
        {"colors": {1: (1, 2, 3)}},
        {"nbits": 4},
        {"compress": "jpeg"},
    ],
    ids=str,
)
def test_other_tags_are_not_alike(other):
    pixels = values(2) % 8
    assert lookalikes_among([by_gdal(1), by_gdal(2, pixels=pixels, **other), by_gdal(3)]) == [
        False,
        False,
        True,
    ]


def test_a_tie_point_at_the_centre_of_a_pixel_is_not_moved():
    paths = [by_gdal(seed, tags={"AREA_OR_POINT": "Point"}) for seed in (1, 2)]
    assert lookalikes_among([*paths, paths[1]]) == [False, False, True]


def test_files_beside_a_tiff_count():
    for seed in (1, 2, 3, 4):
        Image.fromarray(values(seed)).save(f"{seed}.tif")
    Path("1.tfw").write_text("2\n0\n0\n-2\n100\n200\n")
    band = '<PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
    Path("3.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert lookalikes_among([f"{seed}.tif" for seed in (1, 2, 3, 4)]) == [False, False, False, True]


def test_blocks_that_are_left_out_have_no_data():
    options = {"tiled": True, "blockxsize": 32, "blockysize": 32, "nodata": 7, "sparse_ok": True}
    pixels = values(2)
    pixels[:32] = 7
    assert lookalikes_among([by_gdal(1, **options), by_gdal(2, pixels=pixels, **options)]) == [False, False]


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("compress", ["deflate", "lzw", "packbits", "zstd", "none"])
def test_what_gdal_refuses_is_refused(compress, tiled):
    def is_refused(*paths):
        with Session() as session:
            try:
                return not [read(path, session) for path in paths]
            except (OSError, ValueError):
                return True

    first, second = (by_gdal(seed, compress=compress, tiled=tiled) for seed in (1, 2))
    whole, rng, outcomes = Path(second).read_bytes(), np.random.default_rng(0), []
    for place in rng.integers(len(whole), size=30).tolist():
        for damaged in (whole[:place], whole[:place] + bytes(9) + whole[place + 9 :]):
            Path(second).write_bytes(damaged)
            outcomes.append(is_refused(second))
            assert is_refused(first, second) == outcomes[-1], place
    assert any(outcomes)
