"""What only a real GPU can show: streams, lifetimes, graphs, and that nothing goes to the host."""

import threading

import numpy as np
import pytest

import segscore
from segscore.files.synthetic import scene
from tests.helpers.backends import GPU, host
from tests.helpers.needs import need
from tests.helpers.oracle import expected

pytestmark = pytest.mark.gpu

TRUTH, PRED = scene((512, 1024), 19)
LABELS = segscore.Labels(19, ignore=255)
MATRIX = expected(LABELS, TRUTH, PRED)[:, :-1]
CYCLES = 400_000_000  # About a fifth of a second.
SPIN = 'extern "C" __global__ void spin(long long n) { for (long long t = clock64(); clock64() - t < n;) {} }'


@pytest.fixture
def torch():
    return need("torch", GPU)


@pytest.fixture
def cupy():
    return need("cupy", GPU)


def warmed(**inputs):
    counts = segscore.ConfusionMatrix(LABELS)
    counts.update(**inputs)
    counts.reset()
    return counts


def test_torch_side_stream_with_the_input_freed_at_once(torch):
    truth, pred = torch.tensor(TRUTH).cuda(), torch.tensor(PRED).cuda()
    counts, side = warmed(truth=truth, pred=pred), torch.cuda.Stream()
    torch.full(TRUTH.shape, 77, dtype=torch.uint8, device="cuda")  # Loading a kernel would synchronise.
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(CYCLES)
        counts.update(truth=truth, pred=pred)
    del truth, pred
    rubbish = [torch.full(TRUTH.shape, 77, dtype=torch.uint8, device="cuda") for _ in range(8)]
    assert not side.query(), "update waited for the stream"
    np.testing.assert_array_equal(host(counts.matrix), MATRIX)  # Read on another stream.
    del rubbish


def test_cupy_side_stream_with_the_input_freed_at_once(cupy):
    truth, pred = cupy.asarray(TRUTH), cupy.asarray(PRED)
    counts, side = warmed(truth=truth, pred=pred), cupy.cuda.Stream(non_blocking=True)
    cupy.full(TRUTH.shape, 77, cupy.uint8)
    cupy.cuda.Device().synchronize()
    with side:
        cupy.RawKernel(SPIN, "spin")((1,), (1,), (CYCLES,))
        counts.update(truth=truth, pred=pred)
    del truth, pred
    rubbish = [cupy.full(TRUTH.shape, 77, cupy.uint8) for _ in range(8)]
    assert not side.done, "update waited for the stream"
    np.testing.assert_array_equal(host(counts.matrix), MATRIX)
    del rubbish


def test_a_new_accumulator_and_ids_do_not_wait_either(torch):
    truth, pred = torch.tensor(TRUTH[None]).cuda(), torch.tensor(PRED[None]).cuda()
    warmed(truth=truth, pred=pred, ids=["a"])
    torch.cuda.synchronize()
    torch.cuda._sleep(CYCLES)
    counts = segscore.ConfusionMatrix(19, ignore=[255, -7])
    counts.update(truth=truth, pred=pred, ids=["a"])
    counts.update(truth=truth, pred=pred, ids=["b"])
    assert not torch.cuda.current_stream().query()
    np.testing.assert_array_equal(host(counts.matrix), 2 * MATRIX)


def test_torch_graph_capture_survives_reset(torch):
    truth, logits = torch.tensor(TRUTH[None]).cuda(), torch.zeros(1, 19, 128, 256, device="cuda")
    counts, graph = warmed(truth=truth, logits=logits, resize="bilinear"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counts.update(truth=truth, logits=logits, resize="bilinear")
    logits[:, 3] = 1
    for replays in (3, 2):
        counts.reset()
        for _ in range(replays):
            graph.replay()
        np.testing.assert_array_equal(host(counts.matrix)[:, 3], replays * MATRIX.sum(1))


def test_cupy_graph_capture(cupy):
    truth, pred = cupy.asarray(TRUTH), cupy.asarray(PRED)
    counts = warmed(truth=truth, pred=pred, weights=0.5)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        counts.update(truth=truth, pred=pred, weights=0.5)
        with pytest.raises(RuntimeError, match="before the capture"):
            segscore.ConfusionMatrix(LABELS).update(truth=truth, pred=pred)
        graph = stream.end_capture()
        for _ in range(4):
            graph.launch()
        np.testing.assert_array_equal(host(counts.matrix), 2 * MATRIX)


def test_jax_allocator_churn(cupy):
    jax = need("jax", GPU)
    truth, pred = jax.numpy.asarray(TRUTH), jax.numpy.asarray(PRED)
    counts = warmed(truth=truth + 0, pred=pred + 0)
    with cupy.cuda.Stream(non_blocking=True):
        cupy.RawKernel(SPIN, "spin")((1,), (1,), (CYCLES,))
        for _ in range(50):
            counts.update(truth=truth + 0, pred=pred + 0)
            (truth * 0 + 77).block_until_ready()
    assert isinstance(counts.matrix, cupy.ndarray)
    np.testing.assert_array_equal(host(counts.matrix), 50 * MATRIX)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_profile_shows_one_kernel_and_no_copy_or_wait(torch):
    truth, pred = torch.tensor(TRUTH).cuda(), torch.tensor(PRED).cuda()
    counts = warmed(truth=truth, pred=pred)
    torch.cuda.synchronize()
    with torch.profiler.profile() as profile:
        for _ in range(5):
            counts.update(truth=truth, pred=pred)
    names = [event.name for event in profile.events()]
    assert [e.name for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA] == [
        "count"
    ] * 5
    assert [name for name in names if "Memcpy" in name or "StreamSynchronize" in name] == []


def test_resizing_allocates_nothing(torch, cupy):
    truth, logits = torch.zeros(1, 1024, 2048, dtype=torch.uint8).cuda(), torch.randn(1, 19, 256, 512).cuda()
    counts = warmed(truth=truth, logits=logits, resize="bilinear")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated(), cupy.get_default_memory_pool().total_bytes()
    counts.update(truth=truth, logits=logits, resize="bilinear")
    assert (torch.cuda.max_memory_allocated(), cupy.get_default_memory_pool().total_bytes()) == before


def test_libraries_mix_on_one_device(torch, cupy):
    a, b = segscore.ConfusionMatrix(LABELS), segscore.ConfusionMatrix(LABELS)
    a.update(truth=cupy.asarray(TRUTH[None]), pred=torch.tensor(PRED[None]).cuda(), ids=[0])
    b.update(truth=cupy.asarray(TRUTH[None]), pred=cupy.asarray(PRED[None]), ids=[1])
    b.update(truth=torch.tensor(TRUTH[None]).cuda(), pred=torch.tensor(PRED[None]).cuda(), ids=[2])
    for total, kind in ((a + b, torch.Tensor), (b + a, cupy.ndarray)):
        assert isinstance(total.scores().iou, kind)
        np.testing.assert_array_equal(host(total.matrix), 3 * MATRIX)


def test_threads_inference_mode_and_pinned_memory(torch):
    truth, pred, counts = (
        torch.tensor(TRUTH).cuda(),
        torch.tensor(PRED).cuda(),
        segscore.ConfusionMatrix(LABELS),
    )
    update = torch.inference_mode()(lambda: counts.update(truth=truth, pred=pred))
    threads = [threading.Thread(target=update) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(host(counts.matrix), 8 * MATRIX)
    counts.reset()
    assert not counts.matrix.any()
    pinned = warmed(truth=torch.tensor(TRUTH).pin_memory(), pred=PRED)
    assert pinned.backend == "cpu"


def test_more_than_2_to_the_32_real_pixels(torch):
    truth = torch.ones(2**32 + 2**30 + 5, dtype=torch.uint8, device="cuda")
    truth[-1] = 0
    counts = segscore.ConfusionMatrix(2)
    counts.update(truth=truth, pred=truth)
    assert counts.matrix.tolist() == [[1, 0], [0, 2**32 + 2**30 + 4]]


def test_a_cupy_input_is_ordered_before_a_torch_accumulator(torch, cupy):
    truth, pred, late = torch.tensor(TRUTH).cuda(), cupy.asarray(PRED), cupy.full(PRED.shape, 77, cupy.uint8)
    counts = warmed(truth=truth, pred=pred)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        cupy.RawKernel(SPIN, "spin")((1,), (1,), (CYCLES,))
        late[...] = pred
        counts.update(truth=truth, pred=late)
    np.testing.assert_array_equal(host(counts.matrix), MATRIX)
