"""The rows that say which formats there are."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from segscore.files.formats.image import StoredImage
from segscore.files.formats.known_formats import FORMATS, Format, format_of
from tests.helpers.masks import stored


@pytest.mark.parametrize("name", FORMATS)
def test_no_earlier_row_hides_a_signature(name):
    signatures = FORMATS[name].signatures
    assert [format_of(signature) for signature in signatures] == [name] * len(signatures)


def test_a_module_and_a_row_make_a_reader(tmp_path, monkeypatch):
    module = SimpleNamespace(read=lambda data, buffer: StoredImage(np.frombuffer(data[4:], np.uint8)))
    monkeypatch.setitem(sys.modules, "segscore.files.formats.bare", module)
    monkeypatch.setitem(FORMATS, "bare", Format((".bare",), (b"BARE",), "bare"))
    (path := tmp_path / "a.bare").write_bytes(b"BARE\1\2")
    assert stored(path).tolist() == [1, 2]


def test_pairing_loads_no_decoder():
    script = "import sys, segscore.files.pairing.pairs; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "segscore.files.formats.known_formats" in loaded
    assert not {"numba", "PIL", "zlib_ng", "rasterio", "nibabel", "tifffile"} & set(loaded)
