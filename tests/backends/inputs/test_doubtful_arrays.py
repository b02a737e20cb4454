"""Arrays that would give a believable wrong number, or a crash, if they were taken at face value."""

import copy
import importlib.util
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix
from segscore.compat import StreamSegMetrics, keras, paddleseg
from segscore.integrations.huggingface import ComputeMetrics
from tests.helpers.backends import host
from tests.helpers.needs import missing, need
from tests.test_confusion import python

TRUTH, PRED = np.random.default_rng(0).integers(5, size=(2, 2, 8, 8))


def one_hot(labels, classes=5, axis=1, dtype=np.int64):
    return np.moveaxis(np.eye(classes, dtype=dtype)[labels], -1, axis).copy()


@pytest.mark.parametrize(
    ("classes", "axis", "dtype"), [(5, 1, "int64"), (5, 3, "bool"), (2, 1, "float32"), (5, 0, "uint8")]
)
def test_one_hot_labels_are_refused_at_the_read(backend, classes, axis, dtype):
    truth, pred = (one_hot(each % classes, classes, axis, dtype) for each in (TRUTH, PRED))
    counts = backend.count(classes, truth=truth, pred=pred)
    for read in (counts.scores, counts.to_host, (counts + counts).scores, lambda: counts.matrix):
        with pytest.raises(ValueError, match="one-hot along axis"):
            read()
    counts.reset()
    assert backend.update(counts, truth=[0, 1], pred=[0, 1]).scores().miou == 1


def test_one_hot_labels_through_every_interface():
    torch, lazy = need("torch"), need("dask.array").from_array
    truth, pred = one_hot(TRUTH), one_hot(PRED)
    adapter = need("segscore.integrations.torchmetrics").SegmentationScore(5)
    stream = StreamSegMetrics(5)
    for call in (
        lambda: segscore.score(truth=lazy(truth, chunks=2), pred=lazy(pred, chunks=3), classes=5),
        lambda: segscore.score(truth=truth, pred=pred, classes=5, weights=truth, ids=["a", "b"]),
        lambda: segscore.score(
            truth=one_hot(TRUTH % 2, 2), logits=one_hot(PRED % 2, 2) * 0.9, classes=2, threshold=0.5
        ),
        lambda: adapter(torch.from_numpy(pred), torch.from_numpy(truth)),
        lambda: (adapter.update(torch.from_numpy(pred), torch.from_numpy(truth)), adapter.compute()),
        lambda: ComputeMetrics(5)((pred, truth)),
        lambda: keras.MeanIoU(5)(truth, pred),
        lambda: (stream.update(truth, pred), stream.get_results()),
        lambda: paddleseg.calculate_area(pred, truth, 5),
    ):
        with pytest.raises(ValueError, match="one-hot along axis 1"):
            call()


def test_labels_that_only_look_one_hot_still_score(backend):
    small = one_hot(TRUTH[:1, :6], 5)
    assert backend.scores(5, truth=small, pred=small).miou == 1
    shuffled = np.random.default_rng(0).permuted(one_hot(TRUTH), axis=2)
    shuffled[0, 0, 0, 0] ^= 1
    assert backend.scores(5, truth=shuffled, pred=shuffled).miou == 1
    if backend.kind == "cpu":  # Half of each image is foreground, and there are as many images as classes.
        halves = np.tile([0, 1], (2, 16, 8))
        tiles = np.stack([np.zeros((32, 32)), np.ones((32, 32))])
        for labels in (halves, tiles):
            assert backend.scores(2, truth=labels, pred=labels).miou == 1


@pytest.mark.parametrize("void", [0, 255])
def test_one_hot_labels_with_void_pixels(void):
    truth, pred = one_hot(TRUTH), one_hot(PRED)
    truth[:, :, 0], pred[0, :, 3, 3] = void, 1
    with pytest.raises(ValueError, match="one-hot along axis 1"):
        segscore.score(truth=truth, pred=pred, classes=5, ignore=255)


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize(
    ("classes", "dtype"), [(2, "uint8"), (5, "float32"), (9, "bool"), (19, "float16"), (70, "int64")]
)
def test_channels_that_overlap_are_no_one_hot_truth(kernels, classes, dtype, axis):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=(2, 45))
    logits = one_hot(labels, classes, axis, np.float32)
    options = {"logits": logits, "axis": axis, "one_hot_truth": True}
    smoothed = logits * 0.9 + 0.1 / classes if "float" in dtype else logits
    assert kernels.scores(classes, truth=smoothed.astype(dtype), **options).pixel_accuracy == 1
    for first, second in {
        (0, 1),
        (0, classes - 1),
        (classes - 2, classes - 1),
        (classes // 2 - 1, classes - 1),
    }:
        truth = np.eye(classes, dtype=dtype)[labels]
        truth[1, 40] = 0
        truth[1, 40, [first, second]] = 1
        truth = np.moveaxis(truth, -1, axis).copy()
        kernels.refuses(ConfusionMatrix(classes), "overlap", truth=truth, **options)
        kept = np.arange(90).reshape(2, 45) != 85
        assert kernels.scores(classes, truth=truth, weights=kept, **options).pixel_accuracy == 1


def test_the_keras_drop_in_keeps_its_argmax():
    assert keras.OneHotMeanIoU(2)([[1, 1], [0, 1]], [[0.9, 0.1], [0.2, 0.8]]) == 1


def test_an_ignored_foreground_is_warned_of(backend):
    counts = backend.count(2, ignore=255, truth=[0, 0, 255, 255], pred=[0, 0, 0, 0])
    for run in (counts, pickle.loads(pickle.dumps(counts)), ConfusionMatrix(2, ignore=255) + counts):
        with pytest.warns(UserWarning, match="if 255 is the foreground") as caught:
            run.scores()
        assert caught[0].filename == __file__
    assert backend.update(counts, truth=[1], pred=[1]).scores().miou == 1
    counts.reset()
    assert backend.update(counts, truth=[0], pred=[0]).scores().miou == 1


def test_the_warning_through_other_ways(tmp_path):
    counts, mask = ConfusionMatrix(2, ignore=255), np.ones((1, 4), bool)
    counts.update(truth=[[0, 0, 0, 0]], pred=[[0, 0, 0, 0]], weights=mask, ids=["a"])
    assert counts.scores().miou == 1
    counts.update(truth=[[0, 0, 255, 255]], pred=[[0, 0, 0, 0]], weights=mask, ids=["b"])
    counts.save(tmp_path / "run")
    for read in (counts.scores, counts.sample_scores, segscore.load(tmp_path / "run").scores):
        with pytest.warns(UserWarning, match="if 255 is the foreground"):
            read()


@pytest.mark.parametrize("weights", [[2**62] * 2, [2**62] * 4, [2**62] * 64, [2**63 - 1, 5]])
def test_whole_weights_that_overflow(kernels, weights):
    for labels in ([0] * len(weights), [0, 1] * (len(weights) // 2)):
        counts = ConfusionMatrix(2)
        with pytest.raises(ValueError, match="overflows"):
            kernels.update(counts, truth=labels, pred=labels, weights=weights).scores()


def test_large_weights_up_to_the_limit(kernels):
    counts = kernels.count(
        2, ignore=9, truth=[0, 1, 9, 9], pred=[0, 1, 0, 0], weights=[2**62, 1, 2**62, 2**62]
    )
    assert host(counts.scores().support).tolist() == [2**62, 1]
    with pytest.raises(ValueError, match="overflows"):
        (counts + counts).scores()
    with pytest.raises(ValueError, match="overflows"):
        counts.to_host() + counts.to_host()
    kernels.refuses(counts, "overflows", truth=[0], pred=[0], weights=2**62)


def grid(values, step):
    xarray, centres = need("xarray"), [step * (np.arange(length) + 0.5) for length in values.shape]
    return xarray.DataArray(values, dims=("y", "x"), coords={"y": 900 - centres[0], "x": centres[1]})


@pytest.mark.parametrize("resize", ["nearest", "nearest-exact"])
def test_xarray_cells_are_resized_by_their_centres(resize):
    fine = np.random.default_rng(0).integers(3, size=(30, 30))
    truth, pred = grid(fine[1::3, 1::3], 30), grid(fine, 10)
    assert segscore.score(truth=truth, pred=pred, classes=3, resize=resize).miou == 1
    for wrong in (pred.sortby("y"), pred[:, ::-1], pred[:15], pred.assign_coords(x=pred.x + 10)):
        with pytest.raises(ValueError, match="different coordinates"):
            segscore.score(truth=truth, pred=wrong, classes=3, resize=resize)


@pytest.mark.parametrize(
    "places", [np.arange, lambda length: np.linspace(0, 1, length)], ids=["numbers", "ends"]
)
def test_xarray_coordinates_that_are_no_centres_are_resized_as_asked(places):
    fine = np.random.default_rng(0).integers(3, size=(30, 30))
    truth, pred = (
        grid(each, 1).assign_coords(y=places(len(each)), x=places(len(each)))
        for each in (fine[::3, ::3], fine)
    )
    assert segscore.score(truth=truth, pred=pred, classes=3, resize="nearest").miou == 1


def test_xarray_inputs_that_are_mirrored():
    labels = grid(np.tri(4, dtype=int), 10)
    for inputs in (
        {"truth": labels, "pred": labels.sortby("y").rename(y="lat", x="lon")},
        {"truth": labels, "pred": labels.sortby("y").rename(y="lat", x="lon").expand_dims(band=[1])},
        {"truth": labels, "pred": labels[::2, ::2].rename(y="lat", x="lon"), "resize": "nearest"},
        {"truth": labels.data, "pred": labels, "weights": labels.sortby("y")},
    ):
        with pytest.raises(ValueError, match="different coordinates"):
            segscore.score(**inputs, classes=2)


def test_slices_of_tensors_that_wrap_others(tmp_path):
    need("torch")
    code = f"""if True:
        import torch, segscore
        from torch.distributed._functional_collectives import all_reduce
        from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
        store = "{(tmp_path / "store").as_uri()}"
        torch.distributed.init_process_group("gloo", init_method=store, rank=0, world_size=1)
        labels = torch.arange(256).reshape(4, 8, 8) % 3
        wrapped = DTensor.from_local(labels, init_device_mesh("cpu", (1,)), [Replicate()])[1:]
        freed = labels.clone()[1:]
        freed.untyped_storage().resize_(0)
        for pred in (wrapped, freed, wrapped.full_tensor(), all_reduce(labels, "sum", [0])[1:]):
            try:
                print(segscore.score(truth=labels[1:], pred=pred, classes=3).miou)
            except TypeError as error:
                print(error)"""
    first, second, *scores = python(code).splitlines()
    assert "DTensor whose memory does not hold its values; pass pred.full_tensor()" in first
    assert ("does not hold its values" in second, scores) == (True, ["1.0", "1.0"])


def on_device(tensor, kind):
    """A tensor that says it lies on another device, until `.cpu()`."""
    torch = sys.modules["torch"]

    class Elsewhere(torch.Tensor):
        device = torch.device(kind)

        def cpu(self):
            return tensor

    return tensor.as_subclass(Elsewhere)


@pytest.mark.parametrize(
    ("kind", "words"), [("mps", "the device 'mps'"), ("cuda:7", "the ROCm device 'cuda:7'")]
)
def test_adapters_count_on_the_host_where_there_is_no_back_end(monkeypatch, kind, words):
    torch, adapter = need("torch"), need("segscore.integrations.torchmetrics")
    monkeypatch.setattr(torch.version, "hip", "6.4")
    truth, logits = (
        on_device(torch.from_numpy(each), kind) for each in (TRUTH, one_hot(PRED, dtype=np.float32))
    )
    right = segscore.score(truth=TRUTH, pred=PRED, classes=5).miou
    assert (
        adapter.SegmentationScore(5)(logits, truth) == ComputeMetrics(5)((logits, truth))["mean_iou"] == right
    )
    with pytest.raises(ValueError, match=rf"{words}.*call \.cpu\(\)"):
        segscore.score(truth=truth, logits=logits, classes=5)


@pytest.mark.parametrize("move", ["to", "cpu", "double", "share_memory", "set_dtype"])
def test_a_wrapped_metric_can_be_moved(move):
    torch, wrappers = need("torch"), need("torchmetrics.wrappers")
    inner = need("segscore.integrations.torchmetrics").SegmentationScore(2, "iou")
    metric = wrappers.ClasswiseWrapper(inner, labels=["a", "b"])
    metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 0, 1]))
    getattr(metric, move)(*{"to": ["cpu"], "set_dtype": [torch.float16]}.get(move, []))
    for each in (metric, copy.deepcopy(metric)):
        assert [float(value) for value in each.compute().values()] == [0.5, 0.5]


def test_the_trainer_skips_absent_classes_under_a_preset():
    truth, labels = np.arange(1, 17).reshape(1, 4, 4), segscore.preset("ade20k", truth="raw")
    results = [
        ComputeMetrics(labels, **options)((truth - 1, truth))["mean_iou"]
        for options in ({}, {"absent": "zero"}, {"absent": "zero", "mean_over": range(32)})
    ]
    assert results == pytest.approx([1, 16 / 150, 0.5])


def test_a_tensorflow_tensor_gives_its_capsule():
    if not importlib.util.find_spec("tensorflow"):  # It is not imported here, since it clashes with torch.
        missing("tensorflow is not installed")
    code = """if True:
        import tensorflow
        from segscore.backends.cuda.dlpack import capsule_of, describe
        print(describe(capsule_of(tensorflow.zeros((2, 3), "int32"), 1))[1])"""
    assert python(code) == "('int32', (2, 3), (12, 4))\n"


def test_a_library_that_is_too_old(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(__version__="13.6.0"))
    monkeypatch.delitem(sys.modules, "segscore.backends.cuda.runtime", raising=False)
    with pytest.raises(ImportError, match=r"needs cupy 14 or later, not 13\.6\.0: pip install --upgrade"):
        importlib.import_module("segscore.backends.cuda.runtime")
