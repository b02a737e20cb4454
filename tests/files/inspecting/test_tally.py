"""The tally of an image, against NumPy's."""

from collections import Counter

import numpy as np
import pytest

from segscore.files.formats.image import StoredImage
from segscore.files.inspecting.reading import tally

VALUES = np.random.default_rng(0).integers(5, size=(6, 4, 5)).repeat(3, 2)
LAYOUTS = {"C": np.array, "Fortran": np.asfortranarray, "turned": lambda each: each.transpose(1, 2, 0)[::-1]}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", ">u2", "int64", "float16", "float64"])
def test_counts_and_places(monkeypatch, layout, dtype):
    monkeypatch.setattr(tally, "_AT_A_TIME", 50)
    values = LAYOUTS[layout]((VALUES - 1).astype(dtype))
    valid = np.random.default_rng(1).random(values.shape) < 0.9
    found = tally.tally(StoredImage(values, valid=valid))
    assert found.pixels == Counter(values[valid].tolist()) + Counter({None: (~valid).sum()})
    assert set(np.where(valid, values.astype(float), 99)[found.each_value]) == {*values[valid].tolist(), 99}


def test_colours_without_their_alpha():
    pixels = np.uint8([[(1, 2, 3, 0), (1, 2, 3, 9), (1, 2, 4, 9), (2, 3, 1, 9)]])
    assert tally.tally(StoredImage(pixels, colors=True)).pixels == {(1, 2, 3): 2, (1, 2, 4): 1, (2, 3, 1): 1}


def test_scores_keep_their_range():
    scores = np.random.default_rng(0).normal(size=(100, 100))
    found = tally.tally(StoredImage(scores))
    assert (found.is_complete, min(found.pixels), max(found.pixels)) == (False, scores.min(), scores.max())
