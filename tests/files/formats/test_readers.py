"""Images, arrays and point labels are read as the values that they store."""

import struct

import numpy as np
import pytest
from PIL import Image

import segscore
from tests.helpers.masks import save, stored

LABELS = np.array([[0, 1, 1, 0, 1], [1, 1, 0, 0, 0]], np.uint8)
PALETTES = {
    "black and white": [0, 0, 0, 255, 255, 255],
    "white and black": [255, 255, 255, 0, 0, 0],
    "greys": [value for value in range(256) for _ in range(3)],
    "one colour": [9, 8, 7] * 4,
}


@pytest.mark.parametrize("palette", PALETTES)
@pytest.mark.parametrize(
    ("ext", "options"),
    [
        *((".png", {"bits": bits, "transparency": 0}) for bits in (1, 2, 4, 8)),
        (".gif", {"optimize": False, "transparency": 1}),
        (".gif", {"optimize": False, "interlace": False}),
        (".bmp", {}),
    ],
)
def test_a_palette_image_gives_its_indices(tmp_path, palette, ext, options):
    image = Image.fromarray(LABELS)
    image.putpalette(PALETTES[palette])
    image.save(tmp_path / f"a{ext}", **options)
    assert stored(tmp_path / f"a{ext}").tolist() == LABELS.tolist()


@pytest.mark.parametrize("ext", [".png", ".bmp", ".tif"])
def test_one_bit_images_hold_0_and_1(tmp_path, ext):
    Image.fromarray(LABELS.astype(bool)).save(tmp_path / f"a{ext}")
    counts = segscore.evaluate(truth=tmp_path / f"a{ext}", pred=save(tmp_path / "b.npy", LABELS), classes=2)
    assert counts.matrix.tolist() == [[5, 0], [0, 5]]


def test_sixteen_bits(count):
    truth, pred = np.array([[300, 44, 65535], [44, 44, 7]], np.uint16)
    assert count(truth, pred, classes=301, ignore=65535).scores().pixel_accuracy == 0.5


@pytest.mark.parametrize("ext", [".png", ".bmp", ".webp", ".tif"])
@pytest.mark.parametrize("channels", [3, 4])
def test_equal_channels_are_grey(tmp_path, ext, channels):
    pixels = np.dstack([LABELS * 2] * 3 + [np.full_like(LABELS, 200)])[..., :channels]
    options = {".webp": {"lossless": True}, ".tif": {"photometric": "RGB", "alpha": "YES"}}.get(ext, {})
    pred = save(tmp_path / f"a{ext}", pixels, **options)
    counts = segscore.evaluate(truth=save(tmp_path / "b.png", LABELS * 2), pred=pred, classes=3)
    assert counts.matrix.tolist() == np.diag([5, 0, 5]).tolist()


def test_grey_with_alpha(count):
    assert count(np.dstack([LABELS, 255 - LABELS]), LABELS, classes=2).scores().miou == 1


def test_a_file_is_read_by_its_content(tmp_path):
    save(tmp_path / "a.gif", LABELS).rename(tmp_path / "a.png")
    assert stored(tmp_path / "a.png").tolist() == LABELS.tolist()


@pytest.mark.parametrize(("ext", "options"), [(".jpg", {}), (".webp", {}), (".tif", {"compress": "jpeg"})])
def test_lossy_files_need_a_threshold(tmp_path, ext, options):
    mask = np.repeat([[0] * 16 + [255] * 16], 16, 0).astype(np.uint8)
    lossy, exact = save(tmp_path / f"a{ext}", mask, **options), save(tmp_path / "b.png", mask)
    with pytest.raises(ValueError, match=rf"truth .*a\{ext} is .* lossy compression .* truth_threshold="):
        segscore.evaluate(truth=lossy, pred=exact, binary=True, threshold=127)
    assert segscore.evaluate(truth=exact, pred=lossy, binary=True, threshold=127).scores().miou == 1


@pytest.mark.parametrize("ext", [".png", ".gif", ".webp"])
def test_an_animation_is_refused(tmp_path, ext):
    frames = [Image.fromarray(LABELS * 200), Image.fromarray(LABELS * 100)]
    frames[0].save(path := tmp_path / f"a{ext}", save_all=True, append_images=frames[1:], lossless=True)
    with pytest.raises(ValueError, match="is an animation"):
        segscore.evaluate(truth=path, pred=path, binary=True)


@pytest.mark.parametrize("dtype", ["?", "i1", ">i4", "u8", "f2", "f8"])
def test_arrays_of_any_dtype_and_order(count, dtype):
    counts = count(np.asfortranarray(LABELS.astype(dtype)), LABELS[None, ..., None], ".npy", classes=2)
    assert counts.matrix.tolist() == [[5, 0], [0, 5]]


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_an_array_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([Planted(tmp_path / "ran")]))
    with pytest.raises(ValueError, match=r"a\.npy.*Python objects"):
        segscore.evaluate(truth=tmp_path / "a.npy", pred=tmp_path / "a.npy", classes=2)
    assert not (tmp_path / "ran").exists()


def test_point_labels_keep_their_low_sixteen_bits(tmp_path):
    assert stored(save(tmp_path / "a.label", [327690, 40], np.uint32)).tolist() == [10, 40]


@pytest.mark.parametrize(
    "ext", [".png", ".gif", ".bmp", ".webp", ".npy", ".tif", ".nii", ".nii.gz", ".label"]
)
@pytest.mark.parametrize("kept", [0.02, 0.6])
def test_a_truncated_file_is_named(tmp_path, ext, kept):
    mask = np.random.default_rng(0).integers(2, size=(99, 99), dtype=np.uint8)
    options = {"lossless": True} if ext == ".webp" else {}
    whole, cut = save(tmp_path / f"whole{ext}", mask, **options), tmp_path / f"cut{ext}"
    cut.write_bytes(whole.read_bytes()[: int(whole.stat().st_size * kept) | 1])
    with pytest.raises(ValueError, match=r"cannot read the prediction .*cut\."):
        segscore.evaluate(truth=whole, pred=cut, classes=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>", "not PNG"), (b"version https://git-lfs.github.com/spec/v1", "git lfs pull")],
)
def test_a_file_that_is_no_mask(tmp_path, content, cause):
    (path := tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        segscore.evaluate(truth=path, pred=path, classes=2)


@pytest.mark.parametrize(
    ("ext", "place", "claim"),
    [
        (".bmp", 18, struct.pack("<ii", 60_000, 60_000)),
        (".gif", 6, struct.pack("<HH", 60_000, 60_000)),
        (".nii", 40, struct.pack("<4h", 3, 2000, 2000, 2000)),
    ],
)
def test_a_header_past_the_limit_is_refused(tmp_path, ext, place, claim):
    path = save(tmp_path / f"a{ext}", LABELS)
    path.write_bytes(path.read_bytes()[:place] + claim + path.read_bytes()[place + len(claim) :])
    with pytest.raises(ValueError, match="above the limit of 2,147,483,648"):
        segscore.evaluate(truth=path, pred=path, classes=2)


def test_large_arrays_and_arrays_past_the_limit(tmp_path):
    values = np.random.default_rng(0).integers(9, size=(300, 301)).T
    assert np.array_equal(stored(save(tmp_path / "a.npy", values)), values)
    with (tmp_path / "b.npy").open("wb") as file:
        np.lib.format.write_array_header_2_0(file, {"descr": "u1", "fortran_order": False, "shape": (2**32,)})
    with pytest.raises(ValueError, match="above the limit"):
        stored(tmp_path / "b.npy")


def test_pillows_own_limit_does_not_apply(tmp_path, monkeypatch):
    path = save(tmp_path / "a.png", LABELS.astype(np.uint16))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2)
    assert stored(path).tolist() == LABELS.tolist()
