"""PGM, PBM, .npz and .bin, and damage to any format that has a header of text or an archive."""

import io
import zipfile

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save, stored

VALUES = np.random.default_rng(0).integers(3, size=(9, 11), dtype=np.uint8)


def refusal(path):
    with pytest.raises(ValueError, match=f"cannot read the truth .*{path.name}: ") as error:
        segscore.evaluate(truth=path, pred=path, classes=3)
    return str(error.value)


def test_greys_are_not_scaled_by_the_maximum(tmp_path):
    path = tmp_path / "a.pgm"
    for data in (
        b"P5\n# made by hand\n3 1\n20\n\x0a\x00\x14",
        b"P2 3 1 20\n10 0 # two\n20\n",
        b"P5 3 1 999\n\0\x0a\0\0\0\x14",
    ):
        path.write_bytes(data)
        assert stored(path).tolist() == [[10, 0, 20]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"P5 99999 99999 255\n\0", "above the limit"),
        (b"P4 40000 40000\n\0", "cut short"),
        (b"P5 1 1 255\n\0P5 1 1 255\n\0", "does not hold just"),
        (b"P1 2 1\n0 2", "other pixels"),
        (b"P5 1 1 0\n\0", "greys up to 0"),
    ],
)
def test_bad_netpbm(tmp_path, data, cause):
    (path := tmp_path / "a.pgm").write_bytes(data)
    assert cause in refusal(path)


@pytest.mark.parametrize("name", ["a.pgm", "a.pbm", "a.npz", "a.nrrd", "a.mha", "raw.nrrd", "raw.mha"])
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, name):
    options = {"compress": False} if "raw" in name else {}
    path = save(tmp_path / name, VALUES > 0 if "pbm" in name else VALUES, **options)
    data = path.read_bytes()
    for length in [*range(0, len(data), 7), len(data) - 1]:
        path.write_bytes(data[:length])
        assert "\n" not in refusal(path)


@pytest.mark.parametrize(("name", "place"), [("a.npz", 150), ("a.nrrd", -20), ("a.mha", -20)])
def test_a_changed_bit_fails_the_checksum(tmp_path, name, place):
    data = bytearray((path := save(tmp_path / name, VALUES)).read_bytes())
    data[place] ^= 4
    path.write_bytes(data)
    assert refusal(path)


def test_archives_that_claim_too_much_or_hold_objects(tmp_path):
    for shape, cause in (((10**6, 10**6), "above the limit"), ((40_000, 40_000), "truncated")):
        np.lib.format.write_array_header_1_0(
            header := io.BytesIO(), {"descr": "<i8", "fortran_order": False, "shape": shape}
        )
        with zipfile.ZipFile(path := tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.npy", header.getvalue())
        assert cause in refusal(path)
    np.savez(path, a=np.array([{}]))
    assert "never unpickled" in refusal(path)
    np.savez(path, a=np.array([{}]), b=VALUES)
    assert (
        segscore.evaluate(truth=path, pred=path, truth_layer="b", pred_layer="b", classes=3).scores().miou
        == 1
    )


def test_bin_files_of_wider_numbers(tmp_path):
    scan = np.random.default_rng(0).normal(0, 20, (500, 4)).astype(np.float32)
    assert "floats" in refusal(save(tmp_path / "a.bin", scan))
    for dtype in (np.uint16, np.int32, np.int64):
        assert "integers of 16 bits or more" in refusal(save(tmp_path / "a.bin", VALUES.astype(dtype)))
    for labels in (np.zeros(400, np.uint8), np.repeat(np.arange(56, 72, dtype=np.uint8), 25)):
        assert np.array_equal(stored(save(tmp_path / "a.bin", labels)), labels)
