"""Dask, Zarr and xarray inputs give what their NumPy values give."""

import numpy as np
import pytest

from segscore import ConfusionMatrix, Labels
from tests.helpers.contents import snapshot
from tests.helpers.needs import need

da = need("dask.array")

LABELS = Labels(4, ignore=9, groups={"some": [1, 2]})
RNG = np.random.default_rng(0)
TRUTH, PRED = RNG.choice([0, 1, 2, 3, 9], (2, 5, 12, 14))
LOGITS, IDS = RNG.normal(size=(5, 4, 12, 14)), list("abcde")


def counted(**arguments):
    counts = ConfusionMatrix(LABELS)
    counts.update(**arguments)
    return snapshot(counts)[1:]


@pytest.mark.parametrize(
    "arguments",
    [
        {"truth": TRUTH, "pred": PRED},
        {"truth": TRUTH[:, None], "pred": PRED, "ids": IDS},
        {"truth": TRUTH[:1], "pred": PRED[0], "ids": IDS[:1]},
        {"truth": TRUTH, "pred": PRED, "weights": RNG.integers(3, size=(5, 1, 14)), "ids": IDS},
        {"truth": TRUTH, "pred": PRED, "weights": 0.5},
        {"truth": TRUTH, "logits": LOGITS, "ids": IDS},
        {"truth": TRUTH, "logits": LOGITS[..., :6, :5], "resize": "bilinear", "ids": IDS},
        {"truth": np.eye(4)[TRUTH % 4], "pred": PRED, "one_hot_truth": True, "axis": -1},
    ],
)
@pytest.mark.parametrize("lazy", [{"truth"}, {"pred", "logits"}, {"truth", "pred", "logits", "weights"}])
def test_chunks_need_not_line_up(arguments, lazy):
    sizes = {"truth": 4, "pred": 3, "logits": 2, "weights": 5}
    chunked = {
        name: da.from_array(np.asarray(arguments[name]), chunks=sizes[name]) for name in lazy & set(arguments)
    }
    np.testing.assert_equal(counted(**{**arguments, **chunked}), counted(**arguments))


def test_a_bad_chunk_leaves_the_counts_alone():
    counts, pred = ConfusionMatrix(LABELS), PRED.copy()
    pred[-1, TRUTH[-1] == 0] = 7
    with pytest.raises(ValueError, match="pred holds the value 7"):
        counts.update(truth=da.from_array(TRUTH, chunks=5), pred=pred)
    assert not counts.matrix.any()


def test_zarr_and_xarray(tmp_path):
    zarr, xarray = need("zarr"), need("xarray")
    zarr.create_array(tmp_path / "truth", data=TRUTH, chunks=(2, 5, 5))
    wanted = counted(truth=TRUTH, pred=PRED)
    np.testing.assert_equal(counted(truth=zarr.open_array(tmp_path / "truth"), pred=PRED), wanted)
    truth, pred = (xarray.DataArray(each, dims=("t", "y", "x")) for each in (TRUTH, PRED))
    np.testing.assert_equal(counted(truth=truth, pred=pred.chunk(5)), wanted)
    np.testing.assert_equal(counted(truth=truth, pred=pred), wanted)
    with pytest.raises(ValueError, match="transpose"):
        counted(truth=truth[..., :12], pred=pred[..., :12].transpose("t", "x", "y"))


def test_one_sample_of_more_than_2_to_the_31_pixels():
    zeros = da.from_array(np.broadcast_to(np.uint8(0), (1, 3 * 2**15, 2**15)), (1, 2**14, 2**15), name=False)
    counts = ConfusionMatrix(2)
    counts.update(truth=zeros, pred=zeros, ids=["a"])
    assert counts.sample_scores().support.tolist() == [[3 * 2**30, 0]]


def test_xarray_coordinates_must_agree():
    xarray = need("xarray")
    truth = xarray.DataArray(TRUTH[0], {"y": np.arange(12.0), "x": list("abcdefghijklmn")})
    np.testing.assert_equal(
        counted(truth=truth.chunk(5).variable, pred=truth),
        counted(truth=truth, pred=truth.assign_coords(y=truth.y + 1e-3)),
    )
    for name in "yx":
        with pytest.raises(ValueError, match=f"different coordinates along '{name}'"):
            counted(truth=truth, pred=truth.sortby(name, ascending=False))


def test_empty_chunks_and_tensors_that_require_grad():
    truth, logits = (
        da.from_array(TRUTH[:1], ((0, 1), 12, 14)),
        need("torch").tensor(LOGITS[:1], requires_grad=True),
    )
    np.testing.assert_equal(
        counted(truth=truth, logits=logits, ids=[0]), counted(truth=TRUTH[:1], logits=LOGITS[:1], ids=[0])
    )
