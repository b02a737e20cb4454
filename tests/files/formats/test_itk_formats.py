"""NRRD and MetaImage: their voxels and grids against SimpleITK's, and headers that point elsewhere."""

import bz2
import gzip
import os
import socket

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save, stored
from tests.helpers.needs import need

itk = need("SimpleITK")
VOLUME = np.random.default_rng(0).integers(3, size=(4, 5, 6), dtype=np.uint8)
RAW = VOLUME.tobytes("F")
NAMES = ["a.nrrd", "a.nhdr", "a.mha", "a.mhd"]
# Turned about z, with its axes swapped, and of three spacings.
OBLIQUE = np.array([[0, 0.4, -1.2, 11], [0, 0.3, 1.6, -40], [3, 0, 0, 7], [0, 0, 0, 1]])


def nrrd(path, fields, data=b"", sizes="4 5 6", kind="uint8", end="\n"):
    lines = ["NRRD0004", f"type: {kind}", f"dimension: {len(sizes.split())}", f"sizes: {sizes}", *fields]
    path.write_bytes(end.join([*lines, "", ""]).encode() + data)
    return path


def meta(path, fields, data=b"", sizes="4 5 6", kind="MET_UCHAR", data_file="LOCAL"):
    lines = ["ObjectType = Image", "NDims = 3", f"DimSize = {sizes}", f"ElementType = {kind}", *fields]
    path.write_bytes("\n".join([*lines, f"ElementDataFile = {data_file}", ""]).encode() + data)
    return path


def scored(truth, pred, **options):
    return segscore.evaluate(truth=truth, pred=pred, classes=3, **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_by_itk_has_the_grid_and_the_spacing_of_its_nifti(tmp_path, name):
    nifti = save(tmp_path / "a.nii.gz", VOLUME, affine=OBLIQUE)
    image, copy = itk.DICOMOrient(itk.ReadImage(nifti), "LPS"), tmp_path / name
    itk.WriteImage(image, copy, True)
    for truth, pred in ((nifti, copy), (copy, nifti)):
        counts = scored(truth, pred, scores="truth_volume")
        assert counts.scores().miou == 1
        assert counts.sample_scores().truth_volume[0] == pytest.approx(3 * np.bincount(VOLUME.ravel()))
    image.SetOrigin(np.add(image.GetOrigin(), [0, 0, 3]).tolist())
    itk.WriteImage(image, copy)
    with pytest.raises(ValueError, match=r"(?s)grids differ.*align='truth'"):
        scored(nifti, copy)


def test_other_writers_layouts_are_read_as_simpleitk_reads_them(tmp_path):
    big, text = VOLUME.astype(">i2").tobytes("F"), " ".join(map(str, RAW)).encode() + b"\n"
    paths = [
        nrrd(tmp_path / "big.nrrd", ["endian: big", "encoding: gz"], gzip.compress(big), kind="short"),
        nrrd(tmp_path / "text.nrrd", ["encoding: ascii"], text),
        nrrd(tmp_path / "skip.nrrd", ["encoding: raw", "byte skip: 3"], b"abc" + RAW),
        nrrd(tmp_path / "windows.nrrd", ["encoding: raw"], RAW, end="\r\n"),
        meta(
            tmp_path / "big.mha", ["BinaryData = True", "ElementByteOrderMSB = True"], big, kind="MET_SHORT"
        ),
        meta(tmp_path / "text.mha", ["BinaryData = False"], text),
        meta(tmp_path / "bare.mha", [], RAW),
        meta(tmp_path / "long.mha", [], VOLUME.astype("<i4").tobytes("F"), kind="MET_LONG"),
        meta(tmp_path / "skip.mhd", ["HeaderSize = -1"], data_file="skip.raw"),
    ]
    (tmp_path / "skip.raw").write_bytes(b"abc" + RAW)
    for path in paths:
        assert np.array_equal(itk.GetArrayFromImage(itk.ReadImage(path)).T, VOLUME), path.name
        assert np.array_equal(stored(path), VOLUME), path.name


def test_layers_along_the_last_axis(tmp_path):
    fields = ["encoding: raw", "kinds: domain domain domain list"]
    path = nrrd(tmp_path / "a.nrrd", fields, bytes(len(RAW)) + RAW, "4 5 6 2")
    assert scored(path, save(tmp_path / "b.nii", VOLUME), truth_layer=2).scores().miou == 1


def test_a_header_without_a_place_pairs_by_index_and_units_are_converted(tmp_path):
    nifti = save(tmp_path / "a.nii", VOLUME, affine=np.diag([0.5, 0.5, 2, 1]))
    bare = nrrd(tmp_path / "bare.nrrd", ["encoding: raw"], RAW)
    place = ["space: RAS", "space directions: (500,0,0) (0,500,0) (0,0,2000)", 'space units: "um" "um" "um"']
    for path in (bare, nrrd(tmp_path / "fine.nrrd", ["encoding: raw", *place], RAW)):
        counts = scored(path, nifti, scores="truth_volume")
        assert (counts.scores().miou, counts.sample_scores().truth_volume.sum()) == pytest.approx((1, 60))


@pytest.fixture
def server():
    """The URL of a local listener, which nothing may have called by the end of the test."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/a.raw"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def headers(folder, name):
    yield nrrd(folder / "a.nhdr", ["encoding: raw", f"data file: {name}"])
    yield nrrd(folder / "b.nhdr", ["encoding: raw", "byte skip: -1", f"DataFile: {name}"])
    yield meta(folder / "a.mhd", [], data_file=name)


def test_a_header_reads_only_a_plain_file_beside_it(tmp_path, server):
    (folder := tmp_path / "masks").mkdir()
    for path in (tmp_path / "outside.raw", folder / "a.raw", folder / "s1.raw"):
        path.write_bytes(RAW)
    assert all(np.array_equal(stored(path), VOLUME) for path in headers(folder, "./a.raw"))
    names = [
        server,
        "../outside.raw",
        tmp_path / "outside.raw",
        "LIST\na.raw",
        "s%d.raw 1 1 1",
        "-",
        "gone.raw",
    ]
    if hasattr(os, "mkfifo"):
        os.mkfifo(folder / "pipe.raw")
        (folder / "link.raw").symlink_to(tmp_path / "outside.raw")
        names += ["pipe.raw", "link.raw"]
    for name in names:
        for path in headers(folder, name):
            with pytest.raises(ValueError, match=rf"{path.name}: .*(one file beside it|voxels should be in)"):
                scored(path, path)


@pytest.mark.parametrize("name", ["a.vrt", "a.tif"])
def test_a_vrt_is_never_opened(tmp_path, server, name):
    source = f"<SimpleSource><SourceFilename>/vsicurl/{server}</SourceFilename></SimpleSource>"
    band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
    (path := tmp_path / name).write_text(f'<VRTDataset rasterXSize="4" rasterYSize="5">{band}</VRTDataset>')
    with pytest.raises(ValueError, match=rf"{name}: it is a VRT.*gdal_translate"):
        scored(save(tmp_path / "t.tif", VOLUME[0]), path, align="truth")


@pytest.mark.parametrize(
    "sizes", ["99999 99999 99999", "1000 1000 1000", "4294967300 5 6", "0 5 6", "-4 5 6"]
)
def test_huge_headers_are_refused_by_name(tmp_path, sizes):
    for path in (
        nrrd(tmp_path / "a.nrrd", ["encoding: gzip"], gzip.compress(RAW), sizes),
        nrrd(tmp_path / "b.nrrd", ["encoding: ascii"], b"1 2", sizes),
        meta(tmp_path / "a.mha", [], RAW, sizes),
    ):
        with pytest.raises(ValueError, match=rf"{path.name}: .*(header claims|damaged)"):
            scored(path, path)


def test_gzip_in_several_members_and_bzip2(tmp_path):
    members = b"".join(gzip.compress(RAW[start : start + 50]) for start in range(0, len(RAW) + 50, 50))
    for end in (b"", b"\n"):
        path = nrrd(tmp_path / "a.nrrd", ["encoding: gzip"], members + end)
        assert np.array_equal(stored(path), VOLUME)
    with pytest.raises(ValueError, match=r"a\.nrrd: it is compressed with bzip2"):
        scored(nrrd(path, ["encoding: bzip2"], bz2.compress(RAW)), path)
