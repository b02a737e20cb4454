"""Merging, copying, threads and processes, and what kinds of object go in and come out."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.backends.cpu import run
from segscore.backends.cpu.engine import HostEngine
from segscore.files.synthetic import scene
from tests.helpers.backends import Backend, host
from tests.helpers.emulation import DeviceArray
from tests.helpers.needs import need
from tests.helpers.oracle import assert_same, expected, table_of

LABELS = Labels(19, ignore=255)
TRUTH, PRED = scene((1024, 2048))
TABLE = expected(LABELS, TRUTH, PRED)


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_adding_copying_and_pickling(backend):
    a, b = backend.count(3, truth=[0, 1], pred=[0, 2]), backend.count(3, truth=[1], pred=[2], weights=0.5)
    total = sum([a, ConfusionMatrix(3), b])
    assert total.backend == backend.kind
    for same in (total, copy.deepcopy(total), total.to_host(), pickle.loads(pickle.dumps(total))):
        assert host(same.matrix).tolist() == [[1, 0, 0], [0, 0, 1.5], [0, 0, 0]]
    assert isinstance(total.to_host().matrix, np.ndarray)
    total.matrix[...] = 0
    earlier = total.scores()
    total.reset()
    assert (host(total.matrix).sum(), host(earlier.matrix).sum(), host(a.matrix).sum()) == (0, 2.5, 2)


def test_results_live_in_the_library_of_the_first_update(backend):
    s = backend.scores(2, truth=[0, 1], pred=[0, 1])
    library = {"jax": "numpy", "emulated": "numpy", "jax-cuda": "cupy"}.get(backend.name, backend.library)
    assert {type(each).__module__ for each in (s.matrix, s.iou, s.support)} == {library}
    assert host(s.matrix).dtype == np.int64
    assert type(s.miou) is float


def test_a_noted_fault_survives_adding(monkeypatch):
    gpu = Backend("emulated", monkeypatch)
    total = gpu.count(2, truth=[0], pred=[0]) + gpu.count(2, truth=[0], pred=[5])
    with pytest.raises(ValueError, match="pred holds the value 5"):
        total.scores()


def test_devices_do_not_mix(monkeypatch):
    gpu = Backend("emulated", monkeypatch).count(2, truth=[0], pred=[0])
    with pytest.raises(ValueError, match=r"on cpu, but these counts are on cuda:0"):
        gpu + gpu.to_host()
    other = DeviceArray(np.zeros(1), index=1)
    with pytest.raises(ValueError, match=r"on cuda:1, but these counts are on cuda:0"):
        gpu.update(truth=other, pred=other)


def test_gpu_input_without_cupy_gives_the_install_command():
    code = """if True:
        import sys; sys.modules["cupy"] = None
        import numpy, segscore
        class OnGpu:
            def __dlpack_device__(self): return 2, 0
            def __array__(self): raise SystemExit("copied to the host")
        try: segscore.score(truth=OnGpu(), pred=OnGpu(), classes=2)
        except ImportError as error: print(error)"""
    assert 'pip install "cupy-cuda13x[ctk]"' in python(code)


@pytest.mark.parametrize(
    "other",
    [Labels(3), Labels(["a", "b"]), Labels(2, ignore=255), Labels(2, groups={"b": [1], "a": [0]})],
)
def test_different_labels_do_not_add(other):
    with pytest.raises(ValueError, match="different labels"):
        ConfusionMatrix(Labels(2, groups={"a": [0], "b": [1]})) + ConfusionMatrix(other)


def test_labels_are_values():
    labels = Labels(
        ["a", "b"], 255, {7: "a", 8: None}, None, {"g": ["b"]}, {"a": [(1, 2, 3), (4, 5, 6)], None: (0, 0, 0)}
    )
    assert dict(labels.colors) == {(1, 2, 3): 0, (4, 5, 6): 0, (0, 0, 0): None}
    assert {labels, pickle.loads(pickle.dumps(labels)), labels.replace()} == {labels}
    assert Labels(2).replace(truth_map={5: 0}) == Labels(2, truth_map={5: 0})
    assert ConfusionMatrix(labels, ignore=[9]).labels.ignore == (9, 255)
    with pytest.raises(AttributeError, match="replace"):
        labels.ignore = ()


def test_eight_threads_update_one_accumulator():
    counts = ConfusionMatrix(LABELS)
    segscore.set_num_threads(3)

    def work(_):
        for rows in (slice(None), *(slice(k, k + 64) for k in range(0, 1024, 64))):
            counts.update(truth=TRUTH[rows], pred=PRED[rows])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))
    assert_same(table_of(counts), 32 * TABLE)


def test_importing_loads_nothing_heavy():
    heavy = {
        "numba",
        "cupy",
        "torch",
        "jax",
        "dask",
        "distributed",
        "torchmetrics",
        "transformers",
        "matplotlib",
    }
    loaded = python(
        "import sys, segscore, segscore.compat.keras, segscore.compat.paddleseg; print(*sys.modules)"
    )
    assert not heavy & set(loaded.split())


def test_memory_maps_and_foreign_objects(tmp_path):
    class OnlyArray:
        def __array__(self, dtype=None, copy=None):
            return PRED

    class OnlyDlpack:
        __dlpack__, __dlpack_device__ = PRED.__dlpack__, PRED.__dlpack_device__

    np.save(tmp_path / "truth.npy", TRUTH)
    for pred in (OnlyArray(), OnlyDlpack()):
        counts = ConfusionMatrix(LABELS)
        counts.update(truth=np.load(tmp_path / "truth.npy", mmap_mode="r"), pred=pred)
        assert_same(table_of(counts), TABLE)


@pytest.mark.parametrize("name", ["torch", pytest.param("torch-cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_logits_in_channels_last_that_require_grad(name, dtype, monkeypatch):
    device, torch = Backend(name, monkeypatch).kind, need("torch")
    logits = torch.randn(2, 19, 9, 11, generator=torch.manual_seed(0)).to(device, getattr(torch, dtype))
    logits = logits.contiguous(memory_format=torch.channels_last).requires_grad_()
    assert segscore.score(truth=logits.argmax(1), logits=logits, classes=19).pixel_accuracy == 1


def test_update_inside_torch_compile():
    torch, counts = need("torch"), ConfusionMatrix(3)
    need("torch._dynamo")

    @torch.compile(backend="eager")
    def step(truth, logits):
        counts.update(truth=truth, logits=-logits)

    for _ in range(2):
        step(torch.arange(3), -torch.eye(3))
    assert counts.matrix.tolist() == (2 * np.eye(3)).tolist()


def peak_bytes(function):
    """The most that one call allocates, with its kernels compiled but no memory kept from earlier calls."""
    function()
    run._idle.clear()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_labels_are_not_copied(library, monkeypatch):
    put = Backend(library, monkeypatch).put
    truth, pred = (put(np.tile(each, (12, 1))) for each in (TRUTH, PRED.astype(np.float32)))
    segscore.set_num_threads(4)
    assert peak_bytes(lambda: ConfusionMatrix(LABELS).update(truth=truth, pred=pred, weights=pred)) < 16e6
    # tracemalloc does not see what torch and JAX allocate, so also see which memory the kernel is given.
    given, stage = [], HostEngine.stage
    monkeypatch.setattr(HostEngine, "stage", lambda *call: given.extend(call[2]) or stage(*call))
    ConfusionMatrix(LABELS).update(truth=truth, pred=pred, weights=pred)
    assert [each.address for each in given] == [host(each).ctypes.data for each in (truth, pred, pred)]


@pytest.mark.parametrize("size", [(1024, 2048), (256, 512)])
def test_logits_are_not_copied(size):
    logits = np.broadcast_to(
        np.random.default_rng(0).random((1, 150, 1, size[1]), np.float32), (1, 150, *size)
    )
    segscore.set_num_threads(4)
    counts = ConfusionMatrix(150, ignore=255)
    assert peak_bytes(lambda: counts.update(truth=TRUTH[None], logits=logits, resize="bilinear")) < 16e6


def test_scenes_are_like_real_street_scenes():
    truth, pred = np.stack([scene(seed=seed) for seed in range(16)], axis=1)
    changes = (np.diff(truth) != 0) | (np.diff(pred) != 0)
    assert 1 / changes.mean() == pytest.approx(73, rel=0.05)
    assert (truth == 255).mean() == pytest.approx(0.13, abs=0.01)
    np.testing.assert_array_equal(truth[0], TRUTH)


def test_a_models_dict_of_outputs_is_named():
    with pytest.raises(TypeError, match="logits is a dict with the keys 'out'"):
        segscore.ConfusionMatrix(2).update(truth=[[0]], logits={"out": np.zeros((1, 2, 1))})
