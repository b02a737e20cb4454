"""The recipes for one process, in the real libraries' loops."""

import csv
import json
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import segscore
from segscore.integrations.huggingface import ComputeMetrics
from tests.helpers.needs import need
from tests.integrations import recipes
from tests.integrations.recipes import plain_iou, plain_logits_matrix, plain_matrix, plain_model_matrix

torch = need("torch")

# The trainers advise on workers, pinned memory and their own deprecations.
pytestmark = pytest.mark.filterwarnings("ignore:::(lightning|transformers|accelerate|torch).*")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_importing_segscore_loads_no_engine():
    script = "import sys, segscore, segscore.integrations.huggingface; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "segscore" in loaded
    engines = {
        "torch",
        "torchmetrics",
        "lightning",
        "transformers",
        "accelerate",
        "dask",
        "distributed",
        "jax",
    }
    assert not engines & set(loaded)


def test_the_recipe_from_a_loop_to_a_logged_table():
    page = recipes.run("From a loop to a logged table")
    matrix, (first, second) = plain_model_matrix(page), page["history"]
    assert first == second == json.loads(json.dumps(first))
    assert first["miou"] == pytest.approx(plain_iou(matrix)[1:].mean(), rel=1e-12)
    assert first["dice_tumour"] == pytest.approx(recipes.plain_dice(matrix)[4], rel=1e-12)
    assert segscore.load("val.counts").sample_scores().ids == [f"case{k}" for k in range(7)]


def test_the_pytorch_recipe():
    page = recipes.run("PyTorch", without="cm.reset()")
    assert page["cm"].matrix.tolist() == plain_model_matrix(page).tolist()


def test_the_jax_recipe():
    need("jax")
    page = recipes.run("JAX")
    pred = page["predict"](page["images"].permute(0, 2, 3, 1).numpy()).argmax(-1)
    assert page["cm"].matrix.tolist() == plain_matrix(page["masks"], pred).tolist()


class Counted(torch.utils.data.Dataset):
    """Images large enough to be counted on several threads."""

    truth, pred = torch.randint(5, (2, 4, 1024, 1024), generator=torch.Generator().manual_seed(0))

    def __len__(self):
        return len(self.truth)

    def __getitem__(self, k):
        cm = segscore.ConfusionMatrix(5)
        cm.update(truth=self.truth[k], pred=self.pred[k])
        return cm


@pytest.mark.skipif(sys.platform != "linux", reason="the workers are forked")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_updating_in_forked_dataloader_workers_after_the_parent():
    data = Counted()
    assert data[0].matrix.sum() == 1024**2
    loader = torch.utils.data.DataLoader(
        data, batch_size=2, num_workers=2, collate_fn=sum, multiprocessing_context="fork", timeout=120
    )
    assert sum(loader).matrix.tolist() == plain_matrix(data.truth, data.pred).tolist()


@pytest.fixture
def lightning_page():
    need("lightning")
    return recipes.run("Several ranks", "torchmetrics and Lightning")


def test_the_torchmetrics_and_lightning_recipes(lightning_page):
    page, matrix = lightning_page, plain_model_matrix(lightning_page)
    results = page["collection"].compute()
    assert results["iou"].tolist() == pytest.approx(plain_iou(matrix), rel=1e-12)
    assert float(results["pixel_accuracy"]) == pytest.approx(matrix.trace() / matrix.sum(), rel=1e-12)
    assert page["logged"] == [{"val_miou": pytest.approx(plain_iou(matrix).mean(), rel=1e-6)}]


def test_lightning_fit_with_a_sanity_check_and_scores_per_step(lightning_page):
    page, steps, epochs = lightning_page, [], []

    class Trained(page["Segmenter"]):
        def __init__(self):
            super().__init__(page["model"].train())
            self.train_scores = page["MetricCollection"]({"miou": self.miou.clone()}, prefix="train_")

        def training_step(self, batch):
            logits = self.model(batch[0])
            self.train_scores(logits, batch[1])
            self.log_dict(self.train_scores, on_step=True, on_epoch=True)
            steps.append(plain_logits_matrix(batch[1], logits))
            return logits.square().mean()

        def on_validation_end(self):
            epochs.append((float(self.trainer.callback_metrics["val_miou"]), plain_model_matrix(page)))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    trainer = page["lightning"].Trainer(accelerator="cpu", max_epochs=2, logger=False)
    trainer.fit(Trained(), page["DataLoader"](page["dataset"], batch_size=2))
    _sanity_check, *epochs = epochs
    assert len(epochs) == 2
    for logged, matrix in epochs:
        assert logged == pytest.approx(plain_iou(matrix).mean(), rel=1e-6)
    logged = {name: float(value) for name, value in trainer.callback_metrics.items()}
    assert logged["train_miou_step"] == pytest.approx(plain_iou(steps[-1]).mean(), rel=1e-6)
    assert logged["train_miou_epoch"] == pytest.approx(plain_iou(sum(steps[4:])).mean(), rel=1e-6)


def test_lightning_logs_each_class_by_name_and_resumes_from_a_checkpoint():
    lightning, page = need("lightning"), recipes.run_logging_by_name()

    class Trained(page["CaseSegmenter"]):
        def __init__(self):
            super().__init__(page["model"].train())
            self.train_dice = page["SegmentationScore"](page["labels"], "sample_mean_dice", resize="bilinear")
            self.scores.persistent(True)

        def training_step(self, batch):
            logits = self.model(batch["image"])
            self.train_dice(logits, batch["mask"], ids=batch["id"])
            self.log("train_dice", self.train_dice, on_epoch=True)
            return logits.square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    loader, checkpoint = page["DataLoader"](page["cases"], batch_size=2), None
    for epochs in (2, 3):
        best = lightning.pytorch.callbacks.ModelCheckpoint(
            monitor="val_sample_dice_liver", save_top_k=-1, save_last=True
        )
        logger = lightning.pytorch.loggers.CSVLogger(".", version=epochs)
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=epochs, logger=logger, callbacks=[best])
        trainer.fit(Trained(), loader, loader, ckpt_path=checkpoint)
        checkpoint, expected = best.last_model_path, recipes.logged_by_name(page, page["model"])
        with Path(logger.log_dir, "metrics.csv").open() as file:
            row = [each for each in csv.DictReader(file) if each["val_hd95"]][-1]
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-6)
        assert 0 < trainer.callback_metrics["train_dice_epoch"] < 1


@pytest.fixture
def hf_page():
    need("transformers"), need("accelerate")
    page = recipes.run("Hugging Face Trainer")
    model = page["trainer"].model.eval()
    logits = torch.cat([model(batch.to(model.device)).logits for batch in page["images"].split(2)])
    return page | {"expected": plain_logits_matrix(page["masks"], logits)}


def test_the_hugging_face_recipe(hf_page):
    matrix, results = hf_page["expected"], hf_page["results"]
    assert np.count_nonzero(matrix) > 5
    assert hf_page["trainer"].compute_metrics.counts.matrix.tolist() == matrix.tolist()
    accuracy = matrix.diagonal() / matrix.sum(1)
    for key, expected in {
        "mean_iou": plain_iou(matrix).mean(),
        "mean_accuracy": accuracy.mean(),
        "overall_accuracy": matrix.trace() / matrix.sum(),
        "per_category_iou": plain_iou(matrix),
        "per_category_accuracy": accuracy,
    }.items():
        assert json.loads(json.dumps(results))[f"eval_{key}"] == pytest.approx(expected, rel=1e-12)


def test_flat_keys_by_name_in_the_trainer(hf_page):
    trainer, matrix = hf_page["trainer"], hf_page["expected"]
    trainer.compute_metrics = ComputeMetrics(list("abcde"), ignore=255, by_name=True)
    results = trainer.evaluate()
    trainer.log_metrics("eval", results)
    assert {type(value) for value in results.values()} <= {float, int}
    assert [results[f"eval_iou_{name}"] for name in "abcde"] == pytest.approx(plain_iou(matrix), rel=1e-12)
    assert results["eval_accuracy_e"] == pytest.approx(matrix[4, 4] / matrix[4].sum(), rel=1e-12)
    assert results["eval_mean_iou"] == hf_page["results"]["eval_mean_iou"]


def test_the_trainers_other_ways_to_hand_over_outputs(hf_page):
    trainer = hf_page["trainer"]
    trainer.model.config.output_hidden_states = True
    for by_batch, concatenated in [(True, True), (False, True), (False, False)]:
        trainer.args.batch_eval_metrics, trainer.args.eval_do_concat_batches = by_batch, concatenated
        trainer.compute_metrics.counts.reset()
        trainer.evaluate()
        assert trainer.compute_metrics.counts.matrix.tolist() == hf_page["expected"].tolist()


@pytest.mark.parametrize("same_loader", [False, True])
def test_an_interrupted_evaluation_leaves_nothing_in_the_next(hf_page, same_loader, monkeypatch):
    trainer, stops = hf_page["trainer"], iter([False, False, True])

    def interrupt(logits, labels):
        if next(stops, False):
            raise KeyboardInterrupt
        return logits

    if same_loader:  # As with persistent workers.
        loader = trainer.get_eval_dataloader()
        monkeypatch.setattr(trainer, "get_eval_dataloader", lambda dataset: loader)
    trainer.preprocess_logits_for_metrics = interrupt
    with pytest.raises(KeyboardInterrupt):
        trainer.evaluate()
    trainer.evaluate()
    assert trainer.compute_metrics.counts.matrix.tolist() == hf_page["expected"].tolist()


def test_compute_metrics_on_labels_one_channel_and_bad_input():
    truth, compute = np.array([[[0, 1], [1, 255]]]), ComputeMetrics(3, ignore=255)
    compute((np.zeros_like(truth), truth), compute_result=False)
    with pytest.raises(ValueError, match="pred holds the value 7"):
        compute((np.full_like(truth, 7), truth), compute_result=False)
    np.testing.assert_equal(compute((np.ones_like(truth), truth))["per_category_iou"], [0, 2 / 3, np.nan])
    with pytest.raises(ValueError, match="pass resize='nearest-exact'"):
        compute((np.ones((1, 1, 1), int), truth))
    with pytest.raises(ValueError, match="2 kinds of labels"):
        compute((truth, (truth, truth)))
    with pytest.raises(ValueError, match="resize must be"):
        ComputeMetrics(3, resize="cubic")
    binary = ComputeMetrics(2, ignore=255, threshold=0)
    assert binary((np.ones((1, 1, 1, 1), "float32"), truth))["per_category_accuracy"] == [0, 1]


def test_compute_metrics_over_two_whole_loaders():
    accelerator, compute_metrics = need("accelerate").Accelerator(cpu=True), ComputeMetrics(2)
    masks = torch.ones(3, 2, 2, dtype=torch.long)
    for _ in range(2):
        for batch in accelerator.prepare(torch.utils.data.DataLoader(masks, batch_size=2)):
            compute_metrics((batch, batch), compute_result=False)
    compute_metrics((masks[:0], masks[:0]))
    assert compute_metrics.counts.matrix[1, 1] == 2 * masks.numel()


def test_compute_metrics_without_accelerates_list_of_loaders(monkeypatch):
    state = SimpleNamespace(active_dataloader=None, end_of_dataloader=False)
    monkeypatch.setitem(sys.modules, "accelerate.state", SimpleNamespace(GradientState=lambda: state))
    compute_metrics, mask = ComputeMetrics(2), np.ones((1, 1, 1), int)
    interrupted, first, second = (torch.utils.data.DataLoader([]) for _ in range(3))
    for loader, is_last in [(interrupted, False), (first, False), (first, True), (second, False)]:
        state.active_dataloader, state.end_of_dataloader = loader, is_last
        compute_metrics((mask, mask), compute_result=False)
    compute_metrics((mask, mask))
    assert compute_metrics.counts.matrix[1, 1] == 4


@pytest.mark.parametrize(("steps", "carried_over"), [(1, 0), (2, 2)], ids=["under way", "ended"])
def test_a_pickle_of_compute_metrics_keeps_whole_passes_only(steps, carried_over):
    accelerator, compute_metrics = need("accelerate").Accelerator(cpu=True), ComputeMetrics(2)
    masks, pickles = torch.ones(2, 1, 1, dtype=torch.long), []
    for batch in accelerator.prepare(torch.utils.data.DataLoader(masks)):
        compute_metrics((batch, batch), compute_result=False)
        pickles.append(pickle.dumps(compute_metrics))
    twin = pickle.loads(pickles[steps - 1])
    twin((masks[:1], masks[:1]))
    assert twin.counts.matrix[1, 1] == carried_over + 1
    beyond_counts = recipes.names_in_pickle(compute_metrics) - recipes.names_in_pickle(twin.counts)
    assert {name for name in beyond_counts if "ConfusionMatrix" not in name} == {
        "segscore.integrations.huggingface.ComputeMetrics"
    }
