"""The fast PNG path against Pillow and the standard, and against damage."""

import ctypes
import io
import mmap
import os
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from segscore.files.decoding.colors import ColorTable
from segscore.files.formats import png
from segscore.files.formats.image import Buffer
from segscore.files.formats.png_filters import SLACK, unfilter_kernel
from segscore.files.formats.readers import guarded
from segscore.files.synthetic import scene
from tests.helpers.masks import chunk, filtered, png_of, stored
from tests.helpers.needs import need, real_data

STEPS = {0: 1, 3: 1, 2: 3, 6: 4}
# Set SEGSCORE_FUZZ to a larger number for a long run.
ROUNDS = int(os.environ.get("SEGSCORE_FUZZ", "600"))


@pytest.fixture(params=["private", "public"])
def inflater(request, monkeypatch):
    """With zlib-ng's private decompressor, and as if a release had dropped it."""
    if request.param == "public":
        monkeypatch.delattr(png.zlib_ng, "_ZlibDecompressor")


def picture(rng, shape, step, texture):
    if texture == "noise":
        return rng.integers(256, size=(*shape, step), dtype=np.uint8).squeeze(-1 if step == 1 else ())
    labels = scene(shape, seed=int(rng.integers(1000)))[0]
    if texture == "speckled":
        labels[rng.random(shape) < 0.1] = 7
    return rng.integers(256, size=(256, step), dtype=np.uint8)[labels].squeeze(-1 if step == 1 else ())


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("texture", ["scene", "speckled", "noise"])
def test_every_filter_equals_pillow(kind, texture):
    rng, buffer = np.random.default_rng(kind), Buffer()
    for width in (1, 2, 15, 16, 17, 21, 22, 62, 63, 64, 65, 66, 127, 129, 700):
        for height in (1, 2, 37):
            pixels = picture(rng, (height, width), STEPS[kind], texture)
            for filters in (*([each] * height for each in range(5)), rng.integers(5, size=height)):
                data = png_of(pixels.shape, kind, zlib.compress(filtered(pixels, filters), 1), split=97)
                assert np.array_equal(png.read(data, buffer).values, pixels)
                assert np.array_equal(np.asarray(Image.open(io.BytesIO(data))), pixels)


@pytest.mark.parametrize("texture", ["scene", "speckled", "noise"])
def test_greys_of_16_bits_equal_pillow(texture):
    rng, buffer = np.random.default_rng(0), Buffer()
    for width in (1, 2, 31, 32, 33, 65, 700):
        pairs = picture(rng, (37, width), 2, texture)
        for filters in (*([each] * 37 for each in range(5)), rng.integers(5, size=37)):
            data = png_of(pairs.shape, 0, zlib.compress(filtered(pairs, filters), 1), depth=16)
            assert np.array_equal(png.read(data, buffer).values, np.asarray(Image.open(io.BytesIO(data))))


def test_paeth_chooses_right_for_every_three_neighbours():
    corner, up, left = np.indices((256, 256, 256), np.uint8).reshape(3, -1)
    for part in np.array_split(np.arange(len(left)), 64):
        pixels = np.zeros((2, len(part), 2), np.uint8)
        pixels[0, :, 0], pixels[0, :, 1], pixels[1, :, 0] = corner[part], up[part], left[part]
        pixels = pixels.reshape(2, -1)
        data = png_of(pixels.shape, 0, zlib.compress(filtered(pixels, [0, 4]), 0))
        assert np.array_equal(png.read(data, Buffer()).values, pixels)


@pytest.mark.parametrize("step", [1, 3, 4])
@pytest.mark.parametrize("writer", ["pillow", "opencv"])
@pytest.mark.usefixtures("inflater")
def test_files_of_several_strips(tmp_path, writer, step):
    pixels = picture(np.random.default_rng(0), (900, 1500), step, "scene")
    if writer == "pillow":
        Image.fromarray(pixels).save(tmp_path / "a.png")
    else:
        need("cv2").imwrite(str(tmp_path / "a.png"), pixels)
    assert np.array_equal(stored(tmp_path / "a.png"), np.asarray(Image.open(tmp_path / "a.png")))


def test_pngsuite_gives_the_stored_samples():
    cv2, files, fast = need("cv2"), sorted(real_data("pngsuite").glob("*.png")), 0
    for path in files:
        data, values = path.read_bytes(), stored(path)
        depth, kind = data[24:26]
        in_buffer = np.shares_memory(png.read(data, buffer := Buffer()).values, buffer.take(0))
        fast += in_buffer
        if in_buffer or kind == 3:
            assert np.array_equal(values, np.asarray(Image.open(path))), path.name
        if kind != 3:
            expected = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            if kind in (0, 4):
                expected = np.atleast_3d(expected)[..., 0] // (255 // (2**depth - 1) if depth < 8 else 1)
            else:
                values, expected = values[..., :3], expected[..., 2::-1]
            assert np.array_equal(values, expected), path.name
    assert len(files) == 161
    assert fast > 30


def damaged(rng, pixels, kind):
    """A file with one fault. Most keep their chunks' checksums right, so that they reach the decoder."""
    rows = bytearray(filtered(pixels, rng.integers(5, size=len(pixels))))
    stream, shape = bytearray(zlib.compress(rows)), list(pixels.shape[:2])
    data = bytearray(png_of(shape, kind, stream))

    def flip(where):
        where[rng.integers(len(where))] ^= int(rng.integers(1, 256))

    fault = rng.integers(8)
    if fault == 0:
        flip(data)
        return data
    if fault == 1:
        return data[: rng.integers(len(data))]
    if fault == 2:
        flip(stream)
    elif fault == 3:
        stream = stream[: rng.integers(len(stream))]
    elif fault == 4:
        stream = zlib.compress(rows[: rng.integers(len(rows))])
    elif fault == 5:
        stream = zlib.compress(rows + bytes(int(rng.integers(1, 5000))))
    elif fault == 6:
        rows[rng.integers(len(pixels)) * len(rows) // len(pixels)] = int(rng.integers(5, 256))
        stream = zlib.compress(rows)
    else:
        axis = rng.integers(2)
        shape[axis] = int(rng.choice([0, shape[axis] - 1, shape[axis] + 1, 2**16, 2**31 - 1, 2**32 - 1]))
    return png_of(shape, kind, bytes(stream))


@pytest.mark.usefixtures("inflater")
def test_a_damaged_file_is_an_error_that_names_it(tmp_path):
    rng, path = np.random.default_rng(5), tmp_path / "broken.png"
    refused = harmless = 0
    for round_ in range(ROUNDS):
        if round_ % 10 == 0:
            kind, shape = rng.choice(list(STEPS)), tuple(rng.integers(1, 150, 2))
            pixels = picture(rng, shape, STEPS[kind], rng.choice(["scene", "speckled", "noise"]))
        path.write_bytes(damaged(rng, pixels, kind))
        try:
            values = guarded("truth", str(path), stored, path)
        except ValueError as error:
            refused += "broken.png" in str(error)
        else:  # Deflate has bits that mean nothing, and Adler-32 has collisions: the file is then valid.
            data = path.read_bytes()
            stream = data[data.index(b"IDAT") + 4 : -16]
            assert len(zlib.decompress(stream)) == pixels.size + len(pixels)
            assert data == png_of(shape, kind, stream)
            assert np.array_equal(values, np.asarray(Image.open(io.BytesIO(data))))
            harmless += 1
    assert refused == ROUNDS - harmless > 0.98 * ROUNDS


class Fenced:
    """Memory between two pages that kill the process if touched."""

    def __init__(self, pages=64):
        self.size = pages * mmap.PAGESIZE
        whole = np.frombuffer(mmap.mmap(-1, self.size + 2 * mmap.PAGESIZE), np.uint8)
        for fence in (whole, whole[-mmap.PAGESIZE :]):
            assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), mmap.PAGESIZE, 0)
        self.memory = whole[mmap.PAGESIZE : -mmap.PAGESIZE]

    def against_a_fence(self, size, last):
        return self.memory[-size:] if last else self.memory[:size]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("step", [1, 2, 3, 4])
def test_the_kernels_stay_inside_their_memory(step):
    rng, sources, targets = np.random.default_rng(step), Fenced(), Fenced()
    table = ColorTable({(0, 0, 0): 1}, 2)
    for round_ in range(ROUNDS):
        rows, size = int(rng.integers(1, 9)), int(rng.integers(1, 200)) * step
        source = sources.against_a_fence(rows * (size + 1), round_ & 1)
        target = targets.against_a_fence((rows + 1) * size + SLACK, round_ & 2)
        source[:] = rng.integers(256, size=len(source)) * (rng.random(len(source)) < rng.random() ** 4)
        source[:: size + 1] = rng.integers(6, size=rows)
        bad = unfilter_kernel(step)(source.ctypes.data, target.ctypes.data + size, rows, size)
        assert bad == (source[:: size + 1] > 4).any()
        if step > 2:
            pixels = sources.against_a_fence(rows * size, round_ & 1).reshape(-1, step)
            assert np.array_equal(table.apply(pixels, Buffer())[0], 1 + pixels[:, :3].any(axis=1))


def test_a_huge_header_is_refused_without_the_memory():
    buffer = Buffer()
    with pytest.raises(ValueError, match=r"100000 x 100000 pixels, above the limit of 2,147,483,648"):
        png.read(png_of((100_000, 100_000), 0, zlib.compress(bytes(99))), buffer)
    with pytest.raises(ValueError, match="does not hold the 40000 x 40000 pixels"):
        png.read(png_of((40_000, 40_000), 6, zlib.compress(bytes(99))), buffer)
    assert not len(buffer.take(0))


def test_other_chunks_and_trailing_bytes_do_not_matter():
    data = png_of((1, 2), 0, zlib.compress(b"\0\1\2"))
    data = data[:33] + chunk(b"tEXt", b"a\0b") + chunk(b"gAMA", b"\0\0\1\0") + data[33:] + b"\n"
    assert png.read(data, Buffer()).values.tolist() == [[1, 2]]
