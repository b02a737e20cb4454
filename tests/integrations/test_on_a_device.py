"""The integrations with counts on a CUDA device."""

import contextlib
import pickle
from datetime import timedelta

import pytest

from segscore import ConfusionMatrix
from tests.helpers.needs import need
from tests.integrations import recipes
from tests.integrations.recipes import plain_iou, plain_matrix

torch = need("torch")
distributed = need("segscore.integrations.distributed")
SegmentationScore = need("segscore.integrations.torchmetrics").SegmentationScore

# The trainers advise on workers, pinned memory and their own deprecations.
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore:::(lightning|transformers|accelerate|torch).*"),
]

_random = torch.Generator().manual_seed(0)
LOGITS = torch.randn(2, 5, 32, 32, generator=_random)
TRUTH = torch.randint(5, (2, 32, 32), generator=_random)
MATRIX = plain_matrix(TRUTH, LOGITS.argmax(1))


@pytest.fixture
def nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    torch.cuda.set_device(0)
    store = (tmp_path / "store").as_uri()
    torch.distributed.init_process_group("nccl", store, timedelta(seconds=60), world_size=1, rank=0)
    yield
    torch.distributed.destroy_process_group()


@contextlib.contextmanager
def no_sync():
    """torch raises at any synchronisation of its own, which includes copies to and from the host."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.usefixtures("nccl")
def test_merge_and_the_adapters_sync_under_nccl():
    cm, metric = ConfusionMatrix(5), SegmentationScore(5).cuda()
    with distributed.raise_together(), torch.inference_mode():
        cm.update(truth=TRUTH.cuda(), logits=LOGITS.cuda(), ids=["a", "b"])
        metric.update(LOGITS.cuda(), TRUTH.cuda())
    merged = distributed.merge(cm)
    assert (merged.backend, cm.backend) == ("cpu", "cuda")
    assert merged.matrix.tolist() == metric.counts().matrix.tolist() == MATRIX.tolist()

    cm.update(truth=TRUTH.cuda() + 1, logits=LOGITS.cuda())
    metric(LOGITS.cuda(), TRUTH.cuda() + 1)
    with pytest.raises(ValueError, match="truth holds the value 5"):
        distributed.merge(cm)
    with pytest.raises(ValueError, match="truth holds the value 5"):
        metric.compute()


@pytest.mark.parametrize("mean_over", [None, [1, 2]])
def test_the_adapters_update_and_forward_do_not_synchronise(mean_over):
    metric, logits, truth = SegmentationScore(5, mean_over=mean_over).cuda(), LOGITS.cuda(), TRUTH.cuda()
    metric(logits, truth)
    with no_sync():
        metric.update(logits, truth)
        step = metric(logits, truth)
    for value in (step, metric.compute()):
        assert value.is_cuda
        assert float(value) == pytest.approx(plain_iou(MATRIX)[mean_over or ...].mean(), rel=1e-12)
    assert metric.counts().matrix.tolist() == (3 * MATRIX).tolist()


def test_the_adapter_keeps_its_counts_through_moves_and_copies():
    metric = SegmentationScore(5)
    metric.update(LOGITS, TRUTH)
    with torch.inference_mode():
        metric.cuda().update(LOGITS.cuda(), TRUTH.cuda())
    for twin in (metric.clone(), pickle.loads(pickle.dumps(metric)), metric):
        twin(LOGITS.cuda(), TRUTH.cuda())
        twin.cpu().update(LOGITS, TRUTH)
        assert twin.counts().matrix.tolist() == (4 * MATRIX).tolist()
        assert not twin.compute().is_cuda


@pytest.mark.parametrize("score", ["miou", "sample_dice", "hd95", "auroc", "ece"])
def test_the_adapter_with_ids_gives_the_scores_of_the_host(score):
    on_host, on_gpu = SegmentationScore(5, score), SegmentationScore(5, score).cuda()
    for ids in ("ab", "cd"):
        step = on_gpu(LOGITS.cuda(), TRUTH.cuda(), ids=list(ids))
        torch.testing.assert_close(step, on_host(LOGITS, TRUTH, ids=list(ids)).cuda(), rtol=1e-5, atol=0)
    torch.testing.assert_close(on_gpu.compute(), on_host.compute().cuda(), rtol=1e-5, atol=0)


@pytest.mark.parametrize("name", ["DiceMetric", "MeanIoU", "HausdorffDistanceMetric"])
def test_the_drop_ins_for_monai_give_the_scores_of_the_host(name):
    kind, y_pred = getattr(need("segscore.compat.monai"), name), (LOGITS > 0).float()
    on_host, on_gpu, y = kind(), kind(), y_pred.roll(1, -1)
    torch.testing.assert_close(on_gpu(y_pred.cuda(), y.cuda()), on_host(y_pred, y).cuda())
    torch.testing.assert_close(on_gpu.aggregate(), on_host.aggregate().cuda())

    def score_a_bad_mask():
        on_gpu(y_pred.cuda(), 2 * y.cuda())
        on_gpu.aggregate()

    with pytest.raises(ValueError, match="y must hold only 0 and 1"):
        score_a_bad_mask()


def test_the_lightning_and_hugging_face_recipes(tmp_path, monkeypatch):
    need("lightning"), need("transformers"), need("accelerate")
    monkeypatch.chdir(tmp_path)
    page = recipes.run("Several ranks", "torchmetrics and Lightning", without="Trainer(")
    trainer = page["lightning"].Trainer(accelerator="gpu", devices=1, logger=False)
    (logged,) = trainer.validate(page["Segmenter"](page["model"]))
    # A GPU's convolution rounds otherwise, which may turn a few near ties.
    assert logged["val_miou"] == pytest.approx(plain_iou(recipes.plain_model_matrix(page)).mean(), abs=2e-3)

    page = recipes.run("Hugging Face Trainer")
    logits = page["trainer"].model.eval()(page["images"].cuda()).logits
    expected = plain_iou(recipes.plain_logits_matrix(page["masks"], logits)).mean()
    assert page["trainer"].compute_metrics.counts.backend == "cuda"
    assert page["results"]["eval_mean_iou"] == pytest.approx(expected, abs=2e-3)
