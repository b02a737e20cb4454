"""The PaddleSeg drop-in against PaddleSeg, and Paddle's tensors as inputs."""

import contextlib
import io
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segscore
from segscore.compat import paddleseg as drop_in
from tests.helpers.needs import need
from tests.peers.apart import process
from tests.peers.cases import CLASSES, VOID, counted, documented, masks, near, one_hot, seeds


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    with process("paddle", "paddleseg", SEG_HOME=str(tmp_path_factory.mktemp("paddleseg"))) as call:
        yield call


def _original():
    """PaddleSeg 2.8 concatenates sums, which had the shape [1] in the Paddle of its day and have none now."""
    import paddle
    from paddleseg.utils import metrics

    older = mock.Mock(wraps=paddle, sum=lambda tensor: paddle.sum(tensor).reshape([1]))
    return mock.patch.object(metrics, "paddle", older)


def _evaluate(swapped, truth, logits, ignore, auc_roc=False):
    """What `val.evaluate` returns and logs, for a model whose inputs are its logits."""
    import paddle
    from paddleseg.core import val

    class Model(paddle.nn.Layer):
        def forward(self, image):
            return [image]

    class Images(paddle.io.Dataset):
        num_classes, ignore_index = logits.shape[1], ignore

        def __len__(self):
            return len(truth)

        def __getitem__(self, index):
            return {"img": logits[index], "label": truth[index][None], "trans_info": []}

    metrics = mock.patch.object(val, "metrics", drop_in) if swapped else _original()
    with metrics, contextlib.redirect_stdout(io.StringIO()) as printed:
        results = val.evaluate(Model(), Images(), auc_roc=auc_roc)
    lines = printed.getvalue().partition("[EVAL]")[2].splitlines()
    return results, [line.rpartition("[EVAL]")[2] for line in lines]


def assert_same(ours, theirs):
    for mine, original in zip(ours, theirs, strict=True):
        assert isinstance(mine, np.ndarray if np.ndim(original) else float)
        assert_allclose(mine, original, rtol=0, atol=1e-12)


@seeds
@pytest.mark.parametrize("ignore", [VOID, 0])
def test_in_its_own_evaluation(call, seed, ignore):
    truth, pred = masks(seed, ignore)
    inputs = truth, one_hot(pred).astype(np.float32), ignore
    (ours, our_log), (theirs, their_log) = (call(_evaluate, swapped, *inputs) for swapped in (True, False))
    assert_same(ours, theirs)
    assert "Dice" in our_log[0]
    assert our_log == their_log
    cm = counted(truth, pred, ignore)
    assert documented("PaddleSeg to 2.8", cm) == near(theirs[0], 1e-12)
    assert (cm.scores("zero").miou == near(theirs[0])) == (ignore == VOID)


def free_endpoints(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def test_in_its_own_evaluation_on_two_ranks(call, tmp_path):
    truth, pred = masks(0, VOID)
    inputs, endpoints = (truth, one_hot(pred).astype(np.float32), VOID), free_endpoints(2)
    common = {
        "SEG_HOME": str(tmp_path),
        "GLOO_SOCKET_IFNAME": "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": endpoints[0].partition(":")[2],
        "PADDLE_MASTER": endpoints[0],
        "PADDLE_DISTRI_BACKEND": "gloo",
        "PADDLE_TRAINERS_NUM": "2",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(2) as threads:
        ranks = [
            stack.enter_context(process(**common, PADDLE_TRAINER_ID=str(k), PADDLE_CURRENT_ENDPOINT=endpoint))
            for k, endpoint in enumerate(endpoints)
        ]
        gathered = list(threads.map(lambda rank: rank(_evaluate, True, *inputs), ranks))
    assert [log != [] for _, log in gathered] == [True, False]  # Only rank 0 logs.
    for ours, _ in gathered:
        assert_same(ours, call(_evaluate, False, *inputs)[0])


@pytest.mark.parametrize("classes", [2, 3])
def test_auc_roc_in_its_own_evaluation(call, classes):
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=(3, 8, 9))
    logits = rng.normal(one_hot(truth)[:, :classes]).astype(np.float32)
    ours, theirs = (call(_evaluate, swapped, truth, logits, VOID, True)[1] for swapped in (True, False))
    assert "Auc_roc: 0.8" in ours[0]
    assert ours == theirs


def test_auc_roc_refuses_what_it_cannot_score():
    need("sklearn")
    scores, truth = np.array([[[[0.9, 0.2]], [[0.1, 0.8]]]]), np.array([[[[0, 1]]]])
    assert drop_in.auc_roc(scores, truth, 2) == drop_in.auc_roc(scores, truth[:, 0], 2) == 1
    for arguments in ((truth * VOID, 2), (truth, 2, VOID)):
        with pytest.raises(RuntimeError, match="cannot ignore pixels"):
            drop_in.auc_roc(scores, *arguments)
    for arguments in ((scores, truth, 3), (scores, truth.reshape(1, 1, 2, 1), 2), (0.5, truth, 2)):
        with pytest.raises(ValueError, match="must have the shape"):
            drop_in.auc_roc(*arguments)


def _functions(swapped, truth, pred, ignore):
    """The areas, how they present themselves, and all that the other functions make of them."""
    import paddle
    from paddleseg.utils import metrics

    module = drop_in if swapped else metrics
    with _original():
        areas = module.calculate_area(*map(paddle.to_tensor, (pred[:, None], truth)), CLASSES, ignore)
    kinds = [(type(area) is paddle.Tensor, str(area.dtype), str(area.place)) for area in areas]
    scores = [*module.mean_iou(*areas), *module.dice(*areas), *module.class_measurement(*areas)]
    return [a.numpy() for a in areas], kinds, [*scores, *module.accuracy(*areas[:2]), module.kappa(*areas)]


@seeds
@pytest.mark.parametrize("ignore", [VOID, 0])
def test_each_function_with_labels_outside_the_classes(call, seed, ignore):
    truth, pred = masks(seed, ignore, missed=True)
    truth[0, 6, :3], pred[1, 6, :4] = 40, -1
    ours, theirs = (call(_functions, swapped, truth, pred, ignore) for swapped in (True, False))
    assert_array_equal(ours[0], theirs[0])
    assert ours[1] == theirs[1] == [(True, "paddle.int64", "Place(cpu)")] * 3
    assert_same(ours[2], theirs[2])


def test_what_is_undefined_is_zero_and_not_nan(call):
    void = np.full((1, 2, 2), VOID)
    ours, theirs = (call(_functions, swapped, void, 0 * void, VOID)[2] for swapped in (True, False))
    assert np.isnan([theirs[4], *theirs[-2:]]).all()
    assert_same(ours, map(np.nan_to_num, theirs))


def _accuracy_against_the_argmax(dtype, as_list):
    import paddle

    values = np.random.default_rng(0).normal(size=(2, 19, 16, 16)).astype(np.float32)
    logits = paddle.to_tensor(values).astype(dtype)
    truth = logits.astype("float32").argmax(1)
    counts = segscore.ConfusionMatrix(19)
    counts.update(truth=truth, logits=list(logits) if as_list else logits)
    return counts.scores().pixel_accuracy


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("as_list", [False, True], ids=["alone", "list"])
def test_logits_agree_with_their_own_argmax(call, dtype, as_list):
    assert call(_accuracy_against_the_argmax, dtype, as_list) == 1
