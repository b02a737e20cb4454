"""A file is read whole and in order, or refused. None makes us use the network, or all the memory."""

import gzip
import http.server
import multiprocessing
import os
import struct
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile

import segscore
from segscore.files.formats.image import Buffer
from segscore.files.running import counting, run
from tests.helpers.masks import UTM, save, stored
from tests.helpers.needs import need

rasterio = need("rasterio")
MASK = np.random.default_rng(0).integers(2, size=(24, 40), dtype=np.uint8)
STACK = np.random.default_rng(1).integers(2, size=(12, 6, 8), dtype=np.uint8)


def matrix(truth, pred, **options):
    return segscore.evaluate(truth=truth, pred=pred, classes=2, threads=1, **options).matrix.tolist()


def masked(path, internal=True):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        return save(path, MASK, valid=MASK[::-1], **UTM)


def tagged_later(path):
    with rasterio.open(save(path, MASK * 9, **UTM), "r+") as file:
        file.nodata = 9


WRITERS = {
    "mask.tif": masked,
    "tagged.tif": tagged_later,
    "pages.tif": lambda path: tifffile.imwrite(path, STACK),
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True),
    "one-directory.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True),
    "a.bmp": lambda path: save(path, MASK),
    "a.gif": lambda path: save(path, MASK),
    "deep.png": lambda path: save(path, MASK.astype(np.uint16)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_anywhere_is_refused_or_has_lost_nothing(tmp_path, monkeypatch, name):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    WRITERS[name](whole := tmp_path / name)
    right, data, cut = matrix(whole, whole), whole.read_bytes(), tmp_path / f"cut-{name}"
    # A stack that ends exactly with its first slice cannot be told from one slice with a copied description.
    first_slice = len(data) - STACK[1:].size if name == "one-directory.tif" else None
    for length in set(range(1, len(data), 1 + len(data) // 700)) - {first_slice}:
        cut.write_bytes(data[:length])
        try:
            assert matrix(cut, cut) == right, length
        except ValueError as error:
            assert cut.name in str(error)  # noqa: PT017


def test_the_mask_of_a_raster_inside_it_or_beside_it(tmp_path):
    for name, internal in (("a.tif", True), ("b.tif", False)):
        assert np.sum(matrix(masked(tmp_path / name, internal), tmp_path / name)) == MASK.sum()
    sidecar = tmp_path / "b.tif.msk"
    sidecar.write_bytes(sidecar.read_bytes()[:40])
    with pytest.raises(ValueError, match=r"b\.tif\.msk cannot be read"):
        matrix(tmp_path / "b.tif", tmp_path / "a.tif")


def test_a_slice_with_the_description_of_its_stack(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", STACK, imagej=True)
    with Image.open(tmp_path / "stack.tif") as stack:
        stack.save(tmp_path / "slice.tif", description=stack.tag_v2[270])
    assert np.trace(matrix(tmp_path / "slice.tif", save(tmp_path / "a.png", STACK[0]))) == STACK[0].size


def test_hyperstacks(tmp_path, caplog):
    values = STACK.reshape(2, 6, 6, 8)
    turned = values.swapaxes(0, 1)
    tifffile.imwrite(truth := tmp_path / "a.ome.tif", values, metadata={"axes": "CZYX"})
    for name, each, options in (
        ("b.tif", turned, {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        ("c.ome.tif", turned, {"metadata": {"axes": "ZCYX"}}),
        ("flat.tif", STACK, {"imagej": True}),
        ("ones.tif", values[None, :, None], {}),
        ("last.tif", STACK[..., None], {"truncate": True}),
        ("stale.tif", STACK, {"description": "ImageJ=1.53t\nimages=24\nslices=24\n", "metadata": None}),
    ):
        tifffile.imwrite(tmp_path / name, each, **options)
        assert (
            np.trace(matrix(truth, tmp_path / name)) == np.trace(matrix(tmp_path / name, truth)) == STACK.size
        )
    for other in (save(tmp_path / "a.npy", values), save(tmp_path / "flat.npy", STACK)):
        assert np.trace(matrix(truth, other)) == STACK.size
    tifffile.imwrite(tmp_path / "unnamed.tif", turned)
    with pytest.raises(ValueError, match="looks transposed"):
        matrix(truth, tmp_path / "unnamed.tif")
    assert caplog.records == []


def test_what_the_planes_of_two_files_are(tmp_path):
    def pixels(planes, **options):
        tifffile.imwrite(
            path := tmp_path / "a.tif", np.array(planes, np.uint8), photometric="rgb", planarconfig=2
        )
        return segscore.evaluate(truth=path, pred=path, **options).matrix.sum() // MASK.size

    assert pixels([MASK * 255] * 3 + [MASK * 0 + 255], binary=True) == 1
    assert pixels([MASK, 1 - MASK, MASK, MASK], binary=True) == 4
    assert pixels([MASK + 1, 2 - MASK, MASK + 2], preset="isprs", pred_ids="raw") == 3
    assert pixels([MASK + 1, 2 - MASK, MASK + 2], preset="voc") == 3


def test_a_raster_whose_writer_was_stopped(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.tile(MASK, (4, 4)), rowsperstrip=8, metadata=None)
    with tifffile.TiffFile(path, mode="r+b") as file:
        for tag in ("StripOffsets", "StripByteCounts"):
            file.pages.first.tags[tag].overwrite([0] * 12)
    with pytest.raises(ValueError, match="its writer was stopped"):
        matrix(path, path)


def test_a_mask_keeps_its_own_tag(tmp_path):
    truth, mask = (
        save(tmp_path / "a.tif", [0, 1, 1], nodata=0),
        save(tmp_path / "m.tif", [1, 1, 255], nodata=255),
    )
    assert matrix(truth, truth, mask=mask, nodata="none") == [[1, 0], [0, 1]]


def test_planes_of_colours_from_tifffile(tmp_path):
    colors = np.array([[[255, 255, 255], [0, 0, 255], [0, 0, 255]]] * 2, np.uint8)
    tifffile.imwrite(
        planes := tmp_path / "a.tif", colors.transpose(2, 0, 1), photometric="rgb", planarconfig=2
    )
    for other in (planes, save(tmp_path / "b.png", colors)):
        assert segscore.evaluate(truth=planes, pred=other, preset="isprs").matrix.diagonal()[:2].tolist() == [
            2,
            4,
        ]


class Counting(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with self.server.requests.get_lock():
            self.server.requests.value += 1
        self.send_error(404)

    do_HEAD = do_GET


def serve(requests, ports):
    with http.server.HTTPServer(("127.0.0.1", 0), Counting) as server:
        server.requests = requests
        ports.put(server.server_port)
        server.serve_forever()


@pytest.fixture(scope="module")
def server():
    """In a process of its own, since GDAL may hold the GIL while it waits."""
    context = multiprocessing.get_context("spawn")
    requests, ports = context.Value("i"), context.Queue()
    process = context.Process(target=serve, args=(requests, ports), daemon=True)
    process.start()
    yield f"/vsicurl/http://127.0.0.1:{ports.get(timeout=60)}", requests
    process.kill()


@pytest.mark.parametrize("sidecar", [".msk", ".MSK", ".ovr", ".aux.xml"])
def test_no_sidecar_makes_us_use_the_network(tmp_path, monkeypatch, server, sidecar):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    address, requests = server
    url, path = f"{address}/{sidecar}.tif", save(tmp_path / "a.tif", MASK, **UTM)
    source = f"<SimpleSource><SourceFilename>{url}</SourceFilename></SimpleSource>"
    text = (
        '<VRTDataset rasterXSize="40" rasterYSize="24"><Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI>'
        f'</Metadata><VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand></VRTDataset>'
    )
    if sidecar == ".aux.xml":
        item = f'<MDI key="OVERVIEW_FILE">{url}</MDI>'
        text = f'<PAMDataset><Metadata domain="OVERVIEWS">{item}</Metadata></PAMDataset>'
    (tmp_path / f"a.tif{sidecar}").write_text(text)
    before = requests.value
    if sidecar.lower() == ".msk":
        with pytest.raises(ValueError, match="is not a TIFF"):
            matrix(path, path)
    else:
        assert np.trace(matrix(path, path)) == MASK.size
    assert requests.value == before
    with pytest.raises(rasterio.RasterioIOError):  # The server would have noticed.
        rasterio.open(url)
    assert requests.value > before


def claiming_tiff(path, side, **options):
    tifffile.imwrite(path, np.zeros((16, 16), np.float64), metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+b") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            if tag in file.pages.first.tags:
                file.pages.first.tags[tag].overwrite(side, dtype=4)


def claiming(path, place, claim):
    data = save(path.with_name(path.name.removesuffix(".gz")), MASK).read_bytes()
    data = data[:place] + claim + data[place + len(claim) :]
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


CLAIMS = {
    "strip.tif": lambda path: claiming_tiff(path, 46_000),
    "deflated.tif": lambda path: claiming_tiff(path, 46_000, compression="zlib"),
    "tiles.tif": lambda path: claiming_tiff(path, 2**31 - 1, tile=(16, 16)),
    "a.gif": lambda path: claiming(path, 6, struct.pack("<HH", 46_000, 46_000)),
    "a.bmp": lambda path: claiming(path, 18, struct.pack("<ii", 46_000, 46_000)),
    "a.nii": lambda path: claiming(path, 40, struct.pack("<4h", 3, 1200, 1200, 1200)),
    "a.nii.gz": lambda path: claiming(path, 40, struct.pack("<4h", 3, 1200, 1200, 1200)),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_tiny_file_that_claims_gigabytes(tmp_path, name):
    CLAIMS[name](path := tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"cannot hold the .* pixels that its header claims"):
            matrix(path, path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_an_array_does_not_depend_on_its_file_once_it_is_read(tmp_path):
    large = np.tile(MASK, (20, 20))
    values = stored(path := save(tmp_path / "a.npy", large))
    path.write_bytes(b"")
    assert np.array_equal(values, large)


@pytest.mark.parametrize("rewritten", [MASK, 1 - np.tile(MASK, (20, 20))], ids=["shorter", "as long"])
def test_an_array_that_is_rewritten_while_it_is_read(tmp_path, monkeypatch, rewritten):
    path, read = save(tmp_path / "a.npy", np.tile(MASK, (20, 20))), Buffer.fill
    os.utime(path, (0, 0))
    monkeypatch.setattr(Buffer, "fill", lambda *given: (np.save(path, rewritten), read(*given))[1])
    with pytest.raises(ValueError, match="changed while it was being read"):
        matrix(path, path)


def test_a_raster_that_is_rewritten_between_its_windows(tmp_path, monkeypatch):
    os.utime(path := save(tmp_path / "a.tif", MASK), (0, 0))
    monkeypatch.setattr(
        run,
        "count_locally",
        lambda options, tasks, *_: [counting.count_portions(options, [tasks]), save(path, 1 - MASK)][:1],
    )
    with pytest.raises(ValueError, match="changed while it was being read"):
        matrix(path, path)


def test_several_arrays_in_one_file(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        for each in STACK:
            np.save(file, each)
    with pytest.raises(ValueError, match="several arrays"):
        matrix(tmp_path / "a.npy", tmp_path / "a.npy")


@pytest.mark.parametrize(
    "voxels", [np.tile([40, 10], 2**20), np.repeat([0, 40, 10, 0], 2**14)], ids=["whole", "coarse"]
)
def test_labels_of_16_bits(tmp_path, voxels):
    voxels[2:4] = 10, 40
    voxels.astype("<u2").tofile(path := tmp_path / "a.label")
    with pytest.raises(ValueError, match="labels of 16 bits"):
        stored(path)
    points = np.resize([40, 10 | 7 << 16, 10 | 10 << 16, 40], len(voxels) // 2)
    assert np.array_equal(stored(save(path, points, np.uint32)), points % 2**16)
