"""The table of docs/migrating.md against the tools. Keras and PaddleSeg have modules of their own."""

import importlib.util
import json
import multiprocessing.dummy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import segscore
from tests.helpers.needs import missing, need
from tests.peers.cases import (
    ABSENT,
    CLASSES,
    EVERY,
    FOREGROUND,
    NEVER_PREDICTED,
    NEVER_RIGHT,
    ONLY_PREDICTED,
    VOID,
    counted,
    documented,
    masks,
    near,
    one_hot,
    seeds,
    table,
)

backgrounds = pytest.mark.parametrize("kept", [EVERY, FOREGROUND], ids=["all", "foreground"])


def tensors(*arrays):
    return [need("torch").from_numpy(each) for each in arrays]


def png(path, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(labels.astype(np.uint8)).save(path)
    return str(path)


def test_every_row_is_tested_or_marked():
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    rows = table()
    assert {title for title in rows if f'"{title}"' in tests} == {title for title in rows if rows[title].runs}


def test_the_marked_expressions_run():
    cm = counted(*masks(0))
    marked = [title for title, row in table().items() if not row.runs and "segscore eval" not in row.code]
    assert marked
    assert all(0 < documented(title, cm) < 1 for title in marked)


@seeds
@pytest.mark.parametrize("ignore", [None, VOID, 0])
def test_the_masks_hold_every_kind_of_class(seed, ignore):
    scores = counted(*masks(seed, ignore), ignore).scores()
    kinds = np.column_stack([scores.support > 0, scores.matrix.sum(0) > 0, scores.iou > 0]).tolist()
    assert kinds[:4] == [[ignore != 0, True, ignore != 0]] + [[True] * 3] * 3
    assert kinds[ABSENT] == [False, False, False]
    assert kinds[ONLY_PREDICTED] == [False, True, False]
    assert kinds[NEVER_PREDICTED] == [True, False, False]
    assert kinds[NEVER_RIGHT] == [True, True, False]


@seeds
@pytest.mark.parametrize("ignore", [None, VOID, 0])
def test_torchmetrics_multiclass(seed, ignore):
    truth, pred = masks(seed, ignore)
    metric = need("torchmetrics.classification").MulticlassJaccardIndex(CLASSES, ignore_index=ignore)
    ours = documented("torchmetrics MulticlassJaccardIndex", counted(truth, pred, ignore))
    assert ours == near(metric(*tensors(pred, truth)))


@seeds
@pytest.mark.parametrize("kind", ["logits", "probabilities", "small logits", "no foreground"])
@pytest.mark.filterwarnings("ignore:the truth holds no pixel of class 1")
def test_torchmetrics_binary(seed, kind):
    labels = masks(seed, VOID)[0]
    truth = np.where(labels == VOID, VOID, labels > 0)
    logits = np.random.default_rng(seed).normal((truth == 1) - 0.5).round(1)  # Some lie on the threshold.
    truth, scores, threshold = {
        "logits": (truth, logits, 0),
        "probabilities": (truth, 1 / (1 + np.exp(-logits)), 0.5),
        "small logits": (truth, logits.clip(0, 1), 0.5),
        "no foreground": (truth * (truth == VOID), -1 - abs(logits), 0),
    }[kind]
    metric = need("torchmetrics.classification").BinaryJaccardIndex(ignore_index=VOID)
    cm = counted(truth, None, VOID, 2, logits=scores, threshold=threshold)
    assert documented("torchmetrics BinaryJaccardIndex", cm) == near(metric(*tensors(scores, truth)))


@seeds
@backgrounds
@pytest.mark.parametrize("form", ["index", "one-hot"])
def test_torchmetrics_segmentation(seed, kept, form):
    tool = need("torchmetrics.segmentation")
    truth, pred = masks(seed)
    if form == "index":
        cm = counted(truth, pred)
    else:
        truth, pred = one_hot(truth), one_hot(pred)
        cm = counted(truth, logits=pred, one_hot_truth=True)
    options = {"include_background": 0 in kept, "input_format": form}
    for title, metric in (
        ("torchmetrics segmentation.MeanIoU", tool.MeanIoU(CLASSES, **options)),
        ("torchmetrics DiceScore, macro", tool.DiceScore(CLASSES, average="macro", **options)),
    ):
        assert documented(title, cm, kept=kept) == near(metric(*tensors(pred, truth)))


@seeds
@pytest.mark.parametrize(("ignore", "missed"), [(VOID, False), (VOID, True), (0, False)])
@pytest.mark.parametrize("beta", [1, 2])
def test_mmsegmentation(seed, ignore, missed, beta):
    truth, pred = masks(seed, ignore, missed)
    metric = need("mmseg.evaluation").IoUMetric(ignore, ["mIoU", "mDice", "mFscore"], beta=beta)
    metric.dataset_meta = {"classes": list(map(str, EVERY))}
    pairs = zip(*tensors(truth, pred), strict=True)
    metric.process({}, [{"gt_sem_seg": {"data": t}, "pred_sem_seg": {"data": p}} for t, p in pairs])
    # It gives percentages with two decimals.
    theirs = {key: near(value / 100, 5.1e-5) for key, value in metric.evaluate(len(truth)).items()}
    cm = counted(truth, pred, ignore)
    for title in (
        "mmsegmentation mIoU",
        "mmsegmentation mDice",
        "mmsegmentation mAcc",
        "mmsegmentation mPrecision",
        "mmsegmentation mFscore",
    ):
        assert documented(title, cm, beta=beta) == theirs[title.split()[1]], title
    scores = cm.scores()
    assert scores.pixel_accuracy == theirs["aAcc"]
    assert (scores.miou == theirs["mIoU"]) == (ignore == VOID)
    assert scores.mean_fbeta(beta) != theirs["mFscore"]


@seeds
@backgrounds
@pytest.mark.parametrize("ignore", [None, VOID])
def test_ignite(seed, kept, ignore):
    tool = need("ignite.metrics")
    truth, pred = masks(seed, ignore)
    matrix = tool.ConfusionMatrix(CLASSES)
    metric = tool.mIoU(matrix, ignore_index=None if 0 in kept else 0)
    matrix.update(tensors(one_hot(pred), truth))
    assert documented("ignite mIoU", counted(truth, pred, ignore), kept=kept) == near(metric.compute(), 1e-12)


@seeds
@backgrounds
@pytest.mark.parametrize(("ignore", "missed"), [(None, False), (VOID, False), (VOID, True), (0, False)])
def test_scikit_learn(seed, kept, ignore, missed):
    tool = need("sklearn.metrics")
    truth, pred = masks(seed, ignore, missed)
    cm, kept = counted(truth, pred, ignore), [each for each in kept if each != ignore]
    scored = truth[truth != ignore], pred[truth != ignore]
    theirs = tool.jaccard_score(*scored, labels=kept, average="macro", zero_division=0)
    assert documented("scikit-learn jaccard_score, macro", cm, kept=kept) == near(theirs, 1e-12)
    assert cm.scores().kappa == near(tool.cohen_kappa_score(*scored), 1e-12)
    assert cm.scores().mcc == near(tool.matthews_corrcoef(*scored), 1e-12)


@pytest.fixture(scope="module")
def smp():
    """Only the installed package's module of metrics, since its models import torchvision."""
    need("torch")
    package = importlib.util.find_spec("segmentation_models_pytorch")
    if package is None:
        missing("segmentation_models_pytorch is not installed")
    path = Path(package.origin).parent / "metrics" / "functional.py"
    spec = importlib.util.spec_from_file_location("smp_metrics", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@seeds
@pytest.mark.parametrize(("ignore", "missed"), [(None, False), (VOID, False), (VOID, True)])
def test_segmentation_models(smp, seed, ignore, missed):
    truth, pred = masks(seed, ignore, missed)
    counts = smp.get_stats(*tensors(pred, truth), "multiclass", ignore_index=ignore, num_classes=CLASSES)
    for title in (
        "segmentation_models.pytorch iou_score, macro",
        "segmentation_models.pytorch iou_score, micro",
    ):
        theirs = smp.iou_score(*counts, reduction=title.split()[-1])
        assert documented(title, counted(truth, pred, ignore)) == near(theirs), title


@seeds
@backgrounds
def test_monai(seed, kept):
    tool = need("monai.metrics")
    truth, pred = map(one_hot, masks(seed))
    cm = counted(truth, logits=pred, one_hot_truth=True)
    for title, kind in (("MONAI DiceMetric", tool.DiceMetric), ("MONAI MeanIoU", tool.MeanIoU)):
        metric = kind(include_background=0 in kept)
        metric(*tensors(pred, truth))
        assert documented(title, cm, kept=kept) == near(metric.aggregate()), title


@pytest.fixture
def nnunet(tmp_path, monkeypatch):
    """nnU-Net's mean Dice of two folders. Its workers are threads here, since each process imports torch."""
    tool = need("nnunetv2.evaluation.evaluate_predictions")
    reader = need("nnunetv2.imageio.natural_image_reader_writer").NaturalImage2DIO()
    monkeypatch.setattr(tool, "multiprocessing", SimpleNamespace(get_context=lambda _: multiprocessing.dummy))

    def mean_dice(truth, pred, regions, ignore):
        folders = tmp_path / "truth", tmp_path / "pred"
        for folder, side in zip(folders, (truth, pred), strict=True):
            for number, image in enumerate(side):
                png(folder / f"{number}.png", image)
        found = tool.compute_metrics_on_folder(*map(str, folders), None, reader, ".png", regions, ignore, 1)
        return found["foreground_mean"]["Dice"]

    return mean_dice


@seeds
@pytest.mark.parametrize("ignore", [None, CLASSES])  # Its ignore label follows the classes.
def test_nnunet(nnunet, seed, ignore):
    truth, pred = masks(seed, ignore)
    regions = {"whole": (1, 2, 3), "core": (2, 3), "inner": (3,), "rare": (ABSENT, ONLY_PREDICTED)}
    cm = counted(truth, pred, classes=segscore.Labels(CLASSES, ignore=ignore, groups=regions))
    theirs = nnunet(truth, pred, [each for each in FOREGROUND if each != ABSENT], ignore)
    assert documented("nnU-Net, labels", cm, kept=FOREGROUND) == near(theirs, 1e-12)
    theirs = nnunet(truth, pred, list(regions.values()), ignore)
    assert documented("nnU-Net, regions", cm) == near(theirs, 1e-12)


@seeds
def test_per_case_means_on_the_command_line(nnunet, cli, seed):
    truth, pred = masks(seed)
    theirs = nnunet(truth, pred, [each for each in FOREGROUND if each != ABSENT], None)
    run = "eval", "truth", "pred", "--classes", CLASSES, "--no-background"
    assert json.loads(cli(*run, "--json", "-").out)["per_sample"]["mean_sample_dice"] == near(theirs, 1e-12)
    shown = cli(*run, "--scores", "sample_dice").out.splitlines()
    assert ["mean", "over", "classes", f"{theirs:.4f}"] in map(str.split, shown)
    metric = need("monai.metrics").DiceMetric(include_background=False)
    metric(*tensors(one_hot(pred), one_hot(truth)))
    ours = json.loads(cli(*run, "--absent", "skip-empty-truth", "--json", "-").out)["per_sample"]
    assert ours["sample_mean_dice"] == near(metric.aggregate())
    assert ours["sample_dice"][1:4] == list(map(near, metric.aggregate("mean_batch")[:3]))


def test_nnunet_has_no_mean_with_a_class_that_is_in_no_case(nnunet):
    with pytest.warns(RuntimeWarning, match="empty slice"):
        assert np.isnan(nnunet(*masks(0), list(FOREGROUND), None))


def test_cityscapes_scripts(tmp_path, monkeypatch):
    tool = need("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling")
    for option, value in (("evalInstLevelScore", False), ("JSONOutput", False), ("quiet", True)):
        monkeypatch.setattr(tool.args, option, value)
    raw = np.array([0, 7, 8, 26, 24, 25, 31, 33])  # The first is void, and is predicted too.
    truths, preds = [], []
    for number, (truth, pred) in enumerate(zip(*masks(0), strict=True)):
        name = f"ulm_00000{number}_000019"
        truths.append(png(tmp_path / f"gtFine/val/ulm/{name}_gtFine_labelIds.png", raw[truth]))
        preds.append(png(tmp_path / f"results/{name}_leftImg8bit.png", raw[pred]))
    theirs = tool.evaluateImgLists(preds, truths, tool.args)
    command = [sys.executable, "-m", *shlex.split(table()["cityscapesScripts"].code), "--json", "-"]
    ours = json.loads(subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout)
    assert ours["miou"] == near(theirs["averageScoreClasses"], 1e-12)
    assert ours["groups"]["miou"] == near(theirs["averageScoreCategories"], 1e-12)
