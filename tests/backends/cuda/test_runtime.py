"""The real runtime.py, on stand-ins for CuPy and torch. It cannot show what a real driver would do."""

import gc
import shutil
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix
from segscore.support.threads import LOCK
from tests.helpers.emulation import stand_ins
from tests.helpers.emulation.stand_ins import ForeignArray, Stream, Tensor, cupy, on_gpu, torch
from tests.helpers.needs import missing, need
from tests.helpers.oracle import assert_same, expected, table_of

runtime = need("segscore.backends.cuda.runtime")
TRUTH, PRED = np.random.default_rng(0).integers(3, size=(2, 2, 40))
TABLE = expected(segscore.Labels(3), TRUTH, PRED)
PUT = {
    "cupy": on_gpu,
    "torch": lambda values: torch.tensor(values).as_subclass(Tensor),
    "dlpack": lambda values: ForeignArray(np.array(values)),
}


@pytest.fixture
def gpus(monkeypatch):
    if not shutil.which("g++"):
        missing("the CUDA emulation needs g++")
    caches = [each for each in vars(runtime).values() if hasattr(each, "cache_clear")]
    monkeypatch.setattr(runtime, "_in_flight", {})
    monkeypatch.setattr(runtime, "_spare_events", {})
    for each in caches:
        each.cache_clear()
    yield stand_ins.install(monkeypatch, runtime)
    for each in caches:
        each.cache_clear()


def update(library, counts=None, **more):
    counts = ConfusionMatrix(3) if counts is None else counts
    counts.update(truth=PUT[library](TRUTH), pred=PUT[library](PRED), **more)
    return counts


def switch_stream(gpus, library, handle):
    if library == "torch":
        gpus.torch_stream = handle
    else:
        gpus.cupy_streams.append(Stream._of(handle))


def lock_is_free():
    found = []
    other = threading.Thread(target=lambda: found.append(LOCK.acquire(blocking=False) and not LOCK.release()))
    other.start()
    other.join()
    return found == [True]


def test_the_stand_ins_refuse_what_the_libraries_would(gpus):
    with pytest.raises(AssertionError, match="has no wait_for"):
        stand_ins.specced(cupy.cuda.Stream)(type("Stream", (), {"wait_for": lambda self: None}))
    with pytest.raises(TypeError, match="flags"):
        stand_ins.RawKernel("", "count", flags=())
    with pytest.raises(TypeError, match="too many"):
        stand_ins.checked(cupy.cuda.runtime.setDevice, print)(0, 1)
    # A torch without CUDA lacks these two, but its type stubs are those of every build.
    stubs = (Path(torch.__file__).parent / "_C/__init__.pyi").read_text(encoding="utf-8")
    assert "def _cuda_getCurrentRawStream(device: _int) -> _int" in stubs
    assert "cuda_stream: _int" in stubs


@pytest.mark.parametrize("library", PUT)
def test_a_whole_update_is_one_launch(gpus, library):
    counts = update(library, update(library))
    assert (counts.backend, gpus.logged("launch"), len(gpus.kernels)) == ("cuda", [(0, 0)] * 2, 1)
    assert_same(table_of(counts), 2 * TABLE)
    assert isinstance(counts.matrix, torch.Tensor) == (library == "torch")
    assert lock_is_free()


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_float_weights_from_the_host_and_samples(gpus, library):
    counts = update(library, weights=0.5, ids=["a", "b"])
    assert_same(table_of(counts), TABLE / 2)
    wanted = ConfusionMatrix(3)
    wanted.update(truth=TRUTH, pred=PRED, ids=["a", "b"])
    np.testing.assert_allclose(counts.to_host().sample_scores().iou, wanted.sample_scores().iou)


def test_a_launch_may_take_more_shared_memory_than_the_default(gpus):
    assert_same(table_of(update("cupy", ConfusionMatrix(150)))[:3, :3], TABLE[:, :3])


def test_a_stray_is_raised_by_the_next_read(gpus):
    counts = update("cupy", ConfusionMatrix(2))
    with pytest.raises(ValueError, match="holds the value 2"):
        counts.scores()


def test_the_look_up_is_uploaded_once_and_apart_from_other_work(gpus):
    update("cupy"), update("cupy")
    assert gpus.logged("upload") == [(True, False)]


def test_work_goes_to_the_device_of_the_inputs_and_the_outer_one_comes_back(gpus):
    update("cupy")
    counts = ConfusionMatrix(3)
    counts.update(truth=on_gpu(TRUTH, device=1), pred=on_gpu(PRED, device=1))
    assert (gpus.logged("launch"), gpus.device) == ([(0, 0), (1, 0)], 0)
    assert_same(table_of(counts), TABLE)


def test_the_device_is_set_even_if_it_is_current(gpus):
    counts = update("cupy")
    gpus.log.clear()
    update("cupy", counts)
    assert gpus.logged("device") == [(0,)]


@pytest.mark.parametrize("failing", ["setDevice", "get_current_stream"])
def test_a_failure_to_enter_gives_back_the_lock_and_the_device(gpus, monkeypatch, failing):
    def fail(*_):
        raise RuntimeError("the device is lost")

    monkeypatch.setattr(runtime._cuda if failing == "setDevice" else runtime.cupy.cuda, failing, fail)
    with pytest.raises(RuntimeError, match="lost"):
        runtime.Runtime("cuda:1", "cupy").enter()
    assert (gpus.device, lock_is_free()) == (0, True)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_new_stream_waits_for_the_last_one(gpus, library):
    counts = update(library)
    switch_stream(gpus, library, 7)
    update(library, update(library, counts))
    order = [entry for entry in gpus.log if entry[0] in ("launch", "wait")]
    assert order == [("launch", 0, 0), ("wait", 7, 0), ("launch", 0, 7), ("launch", 0, 7)]


def test_torch_is_told_of_every_tensor_that_a_stream_uses(gpus):
    device, truth = runtime.Runtime("cuda:0", "torch"), PUT["torch"](TRUTH)
    device.enter()
    _, table = device.zeros((4,), False)
    device.leave()
    gpus.torch_stream = 7
    device.enter(), device.leave()
    assert gpus.logged("record_stream") == [(table, 7)]
    ConfusionMatrix(3).update(truth=truth, pred=PUT["torch"](PRED))
    assert (truth.data_ptr(), 7) in gpus.logged("record_stream")


def test_counts_made_in_inference_mode_can_be_reset_outside_it(gpus):
    with torch.inference_mode():
        counts = update("torch")
    counts.reset()
    assert not table_of(counts).any()


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_capture_holds_the_launch_alone(gpus, library):
    counts = update(library)
    switch_stream(gpus, library, 7)
    gpus.capturing.add(7)
    gpus.log.clear()
    update(library, counts)
    assert [entry for entry in gpus.log if entry[0] in ("launch", "wait", "record")] == [("launch", 0, 7)]
    with pytest.raises(RuntimeError, match="make the same update once before the capture"):
        update(library, counts, ids=["a", "b"])


@pytest.mark.parametrize(("stream", "in_dlpack"), [(0, 1), (7, 7)])
def test_dlpack_is_told_the_stream_of_the_launch(gpus, stream, in_dlpack):
    switch_stream(gpus, "cupy", stream)
    update("dlpack")
    assert (gpus.logged("dlpack"), gpus.logged("launch")) == ([(in_dlpack,)] * 2, [(0, stream)])


def test_a_tensor_that_requires_grad_comes_into_counts_of_cupy(gpus):
    counts = update("cupy")
    counts.update(truth=on_gpu(TRUTH), pred=PUT["torch"](PRED.astype(np.float32)).requires_grad_())
    assert gpus.logged("dlpack") == [(1,)]
    assert_same(table_of(counts), 2 * TABLE)


@pytest.mark.parametrize("released_by", ["read", "update"])
@pytest.mark.parametrize("library", ["cupy", "dlpack"])
def test_inputs_live_until_their_launch_has_finished(gpus, library, released_by):
    switch_stream(gpus, "cupy", 7)
    counts, truth = ConfusionMatrix(3), PUT[library](TRUTH)
    memory = weakref.ref(getattr(truth, "array", truth))
    counts.update(truth=truth, pred=PUT[library](PRED))
    assert gpus.log[-2:] == [("launch", 0, 7), ("record", 7)]
    del truth
    counts.scores()
    assert memory() is not None
    (event,) = gpus.events
    event.done = True
    if released_by == "read":
        counts.scores()
    else:
        update(library, counts)
    assert memory() is None
    assert gpus.events == [event]


def test_counts_live_until_their_launch_has_finished(gpus, monkeypatch):
    made, zeros = [], runtime.cupy.zeros

    def remembered(*arguments):
        array = zeros(*arguments)
        made.append(weakref.ref(array))
        return array

    monkeypatch.setattr(runtime.cupy, "zeros", remembered)
    update("cupy")
    gc.collect()
    assert [each() is not None for each in made] == [True, True]


@pytest.mark.parametrize(("library", "other"), [("cupy", "torch"), ("torch", "cupy")])
def test_adopting_shares_memory_and_going_to_the_host_copies(gpus, library, other):
    device, own, foreign = runtime.Runtime("cuda:0", library), PUT[library](TRUTH), PUT[other](TRUTH)
    assert device.adopt(own) is own
    adopted = device.adopt(foreign)
    assert isinstance(adopted, torch.Tensor if library == "torch" else stand_ins.Array)
    foreign[...] = 9
    assert (adopted == 9).all()
    copied = device.to_host(own)
    own[...] = 9
    assert type(copied) is np.ndarray
    np.testing.assert_array_equal(copied, TRUTH)


def test_without_the_private_call_for_torchs_stream(gpus, monkeypatch):
    monkeypatch.delattr(torch._C, "_cuda_getCurrentRawStream")
    gpus.torch_stream = 7
    assert_same(table_of(update("torch")), TABLE)
    assert gpus.logged("launch") == [(0, 7)]


def test_without_the_function_inside_a_raw_kernel(gpus, monkeypatch):
    monkeypatch.delattr(stand_ins.RawKernel, "kernel")
    gpus.torch_stream = 7
    assert_same(table_of(update("torch")), TABLE)
    assert (gpus.logged("launch"), [each.ptr for each in gpus.cupy_streams]) == ([(0, 7)], [0])
