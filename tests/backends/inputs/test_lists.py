"""A list of images counts as its items do one by one, and commits as one update."""

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix
from segscore.measures import Objects, Surface, Volume
from tests.helpers.backends import host
from tests.helpers.emulation import CopyableArray, DeviceArray, EmulatedRuntime
from tests.helpers.needs import need

Z, RNG, IDS = np.zeros, np.random.default_rng(0), ["a", "b", "c"]
SIZES = [(8, 12), (5, 7), (16, 9)]
TRUTH, PRED, AMOUNTS = ([RNG.integers(3, size=size) for size in SIZES] for _ in range(3))
LOGITS = [RNG.normal(size=(3, *size)).astype(np.float32) for size in SIZES]
SMALL = RNG.normal(size=(3, 3, 4, 4)).astype(np.float32)


def placed(backend, arguments):
    """The arguments with each array on the back end, also within lists."""

    def put(name, given):
        if isinstance(given, list | tuple):
            return type(given)(put(name, item) for item in given)
        array = backend.put(given) if isinstance(given, np.ndarray) else given
        return CopyableArray(given) if backend.name == "emulated" and "instances" in name else array

    return {name: put(name, given) for name, given in arguments.items()}


def one_by_one(counts, **arguments):
    for k, name in enumerate(IDS):
        items = {
            key: each[k] for key, each in arguments.items() if isinstance(each, list | tuple | np.ndarray)
        }
        batch = {key: item[None] if isinstance(item, np.ndarray) else item for key, item in items.items()}
        counts.update(**arguments | batch, ids=[name])
    return counts


CASES = {
    "labels": {"truth": TRUTH, "pred": tuple(PRED)},
    "logits": {"truth": TRUTH, "logits": LOGITS, "weights": 2},
    "channels last": {"truth": TRUTH, "logits": [np.moveaxis(z, 0, -1) for z in LOGITS], "axis": -1},
    "a batch of logits": {"truth": TRUTH, "logits": SMALL, "resize": "bilinear"},
    "a batch of truths": {"truth": SMALL.argmax(1), "pred": PRED, "resize": "nearest"},
    "volumes": {
        "truth": [z.argsort(0) for z in LOGITS],
        "logits": np.stack([SMALL] * 2, 2),
        "resize": "trilinear",
    },
    "masks": {"truth": TRUTH, "pred": PRED, "weights": [each > 0 for each in AMOUNTS]},
    "mixed weights": {"truth": TRUTH, "pred": PRED, "weights": [None, 3, AMOUNTS[2] / 4]},
    "one size, a weight each": {"truth": list(SMALL.argmin(1)), "logits": SMALL, "weights": [1, 2, None]},
    "one size": {"truth": list(SMALL.argmin(1)), "logits": list(SMALL)},
}


@pytest.mark.parametrize("case", CASES)
def test_a_list_equals_its_items(backend, case):
    ours, wanted = ConfusionMatrix(3), one_by_one(ConfusionMatrix(3), **CASES[case])
    ours.update(**placed(backend, CASES[case]), ids=IDS)
    np.testing.assert_array_equal(host(ours.matrix), wanted.matrix)
    np.testing.assert_allclose(host(ours.sample_scores().iou), wanted.sample_scores().iou)
    assert list(ours.sample_scores().ids) == IDS
    assert ours.backend == backend.kind
    ours.update(**placed(backend, CASES[case]))
    np.testing.assert_array_equal(host(ours.matrix), 2 * wanted.matrix)


@pytest.mark.parametrize("ids", [IDS, None])
def test_measures_take_a_spacing_and_instances_per_item(kernels, ids):
    arguments = CASES["a batch of logits"] | {"spacing": [(1, 2), (3, 1), (0.5, 0.5)]}
    arguments |= {"truth_instances": AMOUNTS, "pred_instances": PRED}
    ours, wanted = (ConfusionMatrix(3, measures=[Surface(), Volume(), Objects(iou=0.1)]) for _ in range(2))
    ours.update(**placed(kernels, arguments), ids=ids)
    one_by_one(wanted, **arguments)
    for name in ("hd95", "pred_volume", "object_f1"):
        np.testing.assert_allclose(*(host(getattr(each.sample_scores(), name)) for each in (ours, wanted)))
    assert ours.scores().mean_pq == wanted.scores().mean_pq > 0


def test_one_spacing_and_one_array_of_weights_serve_all_items():
    counts = ConfusionMatrix(3, measures=[Volume()])
    counts.update(truth=TRUTH, pred=PRED, spacing=(2, 3), weights=np.ones((1, 1, 1), bool))
    assert counts.sample_scores().truth_volume.sum(1).tolist() == [6 * each.size for each in TRUTH]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pred": [*PRED[:2], PRED[2] + 7]}, "in item 2, .*pred holds"),
        ({"pred": PRED[::-1]}, r"in item 0, .*\(1, 8, 12\).*\(1, 16, 9\)"),
        ({"pred": PRED[:2]}, "list of 3 samples, but pred has 2"),
        ({"pred": Z((2, 4, 4))}, r"list of 3 samples, but pred has the shape \(2, 4, 4\)"),
        ({"weights": AMOUNTS[:1]}, "weights has 1"),
        ({"ids": ["x", "y"]}, "there are 2 ids"),
        ({"ids": ["x", "y", "x"]}, "twice: 'x'"),
        ({"ids": ["x", "y", "a"]}, "twice: 'a'"),
        ({"spacing": [(1, 1)] * 2}, "2 spacings for 3 samples"),
        ({"resize": "cubic"}, "^resize must be"),
        ({"pred": [*PRED[:2], DeviceArray(PRED[2])]}, "in item 2, .*one device"),
        ({"pred": None, "logits": LOGITS, "axis": 0}, "axis=1"),
    ],
)
def test_a_list_that_fails_changes_nothing(changes, message):
    counts = one_by_one(ConfusionMatrix(3, measures=[Volume()]), truth=TRUTH, pred=PRED)
    before, arguments = counts.matrix, {"truth": TRUTH, "pred": PRED, "ids": ["x", "y", "z"]}
    with pytest.raises(ValueError, match=message):
        counts.update(**arguments | changes)
    np.testing.assert_array_equal(counts.matrix, before)
    counts.update(**arguments)
    assert list(counts.sample_scores().ids) == [*IDS, "x", "y", "z"]


def test_remedies_can_be_followed_on_a_list():
    with pytest.raises(segscore.InputError, match="in item 0") as raised:
        segscore.score(classes=3, truth=TRUTH, logits=SMALL)
    [remedy] = raised.value.remedies
    followed = segscore.score(classes=3, truth=TRUTH, logits=SMALL, **remedy.options)
    assert followed.miou == one_by_one(ConfusionMatrix(3), **CASES["a batch of logits"]).scores().miou


@pytest.mark.parametrize("kernels", ["emulated"], indirect=True)
def test_a_gpu_is_not_waited_for_and_reports_a_bad_value_at_the_next_read(kernels, monkeypatch):
    counts = ConfusionMatrix(3)
    with monkeypatch.context() as patch:
        patch.delattr(EmulatedRuntime, "to_host")
        counts.update(**placed(kernels, {"truth": TRUTH, "pred": [*PRED[:2], PRED[2] * 0 + 7]}), ids=IDS)
    with pytest.raises(ValueError, match="pred holds the value 7"):
        counts.scores()


def test_lists_that_make_one_array_keep_their_meaning():
    per_class = [np.array([1.0, 0, 0]), np.array([0.0, 1, 1])]
    assert segscore.score(classes=2, truth=[0, 1, 1], logits=per_class, axis=0).miou == 1
    assert segscore.score(classes=2, truth=[[0, 0], [1, 1]], pred=[[0], [1]], resize="nearest").miou == 1


def test_tensors_that_numpy_refuses():
    torch = need("torch")
    for logits in (torch.from_numpy(SMALL).requires_grad_(), torch.from_numpy(SMALL).bfloat16()):
        assert segscore.score(classes=3, truth=logits.argmax(1), logits=list(logits)).miou == 1


def test_images_of_pillow():
    images = [need("PIL.Image").fromarray(each.astype(np.uint8)) for each in TRUTH]
    assert segscore.score(classes=3, truth=images, pred=TRUTH).miou == 1


def test_items_of_xarray_keep_their_coordinates():
    make = need("xarray").DataArray
    truth = [make(each, dims=("y", "x"), coords={"y": np.arange(len(each)) / 2}) for each in TRUTH]
    assert segscore.score(classes=3, truth=truth, pred=truth).miou == 1
    with pytest.raises(ValueError, match=r"in item 2, .*different coordinates"):
        segscore.score(classes=3, truth=truth, pred=[*truth[:2], truth[2][::-1]])


def test_chunked_arrays_go_one_by_one():
    with pytest.raises(ValueError, match=r"pred is in chunks.*one by one"):
        segscore.score(classes=3, truth=TRUTH, pred=[need("dask.array").from_array(each) for each in PRED])
