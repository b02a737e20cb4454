"""Jobs of 1, 2 and 3 gloo ranks: `python -m tests.integrations.ranks FOLDER`.

Each rank runs every scenario, and pickles what it returned or raised for test_distributed.py. The ranks are
forked, so that torch and Lightning are imported once.
"""

import multiprocessing
import os
import pickle
import sys
from datetime import timedelta
from pathlib import Path

import lightning
import torch
import torch.distributed as dist
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader, DistributedSampler
from torchmetrics import MetricCollection

from segscore import ConfusionMatrix
from segscore.compat.monai import DiceMetric, HausdorffDistanceMetric
from segscore.integrations.distributed import ShardSampler, merge, raise_together
from segscore.integrations.torchmetrics import SegmentationScore
from segscore.measures import Boundary, Surface, Volume
from tests.integrations import recipes

PAGE = recipes.run_logging_by_name()
TRUTH, PRED = PAGE["masks"], PAGE["images"].argmax(1)
EARLY_SAMPLER = ShardSampler(TRUTH)


def count(samples, truth=TRUTH, ids=False, weights=None):
    cm = ConfusionMatrix(5, ignore=255)
    for k in samples:
        cm.update(truth=truth[k, None], pred=PRED[k, None], ids=[k] if ids else None, weights=weights)
    return cm


def last():
    return dist.get_rank() == dist.get_world_size() - 1


def spoiled():
    truth = TRUTH.clone()
    truth[6, -1, -1] = 9
    return truth


class Unreadable(ConfusionMatrix):
    """Counts that raise when they are read, as those on a GPU do after a bad label."""

    def __reduce__(self):
        raise ValueError("truth holds the value 9")

    def to_host(self):
        raise ValueError("truth holds the value 9")


def twice():
    cm = count(EARLY_SAMPLER)
    with torch.inference_mode():
        first = merge(cm)
    return list(EARLY_SAMPLER), first, merge(cm), cm


def no_data():
    return merge(count(range(7) if last() else [], ids=True))


def ids_everywhere():
    return merge(count(ShardSampler(TRUTH), ids=True))


def measured(samples):
    cm = ConfusionMatrix(5, ignore=255, measures=[Volume(), Surface(1), Boundary()])
    for k in samples:
        cm.update(truth=TRUTH[k, None], pred=PRED[k, None], ids=[k] if k % 2 else None, spacing=(k + 1, 0.5))
    return cm


def volumes():
    return merge(measured(ShardSampler(TRUTH)))


def ids_and_weights_on_one():
    options = {"ids": True, "weights": 0.1} if dist.get_rank() == 0 else {}
    return merge(count(ShardSampler(TRUTH), **options))


def padded():
    return merge(count(DistributedSampler(TRUTH), ids=True))


def other_labels():
    return merge(ConfusionMatrix(5, ignore=255 if last() else 254))


def bad_label():
    return PAGE["validate"](PAGE["model"], torch.utils.data.TensorDataset(PAGE["images"], spoiled()))


def other_error():
    with raise_together():
        if last():
            raise OSError(lambda: "cannot be pickled")


def unreadable():
    return merge(Unreadable(5) if last() else ConfusionMatrix(5))


def subgroup():
    group = dist.new_group(range(min(2, dist.get_world_size())))
    with raise_together(group=group):
        cm = count(ShardSampler(TRUTH, group=group))
    return merge(cm, group=group)


def batch_norm():
    """Train, so that the ranks' statistics differ; then validate with uneven steps, and with none."""
    model = pickle.loads(pickle.dumps(PAGE["model"]))
    wrapped, results = torch.nn.parallel.DistributedDataParallel(model), []
    for size in (7, 5, 1):
        wrapped.train()(PAGE["images"][:2] * (1 + 9 * dist.get_rank())).sum().backward()
        alone = recipes.plain_logits_matrix(TRUTH[:size], model.eval()(PAGE["images"][:size]))
        results.append(
            (PAGE["validate"](wrapped, torch.utils.data.Subset(PAGE["dataset"], range(size))), alone)
        )
    return results


def adapter():
    pair = {name: SegmentationScore(5, name, ignore=255) for name in ("miou", "iou")}
    collection = MetricCollection(pair, compute_groups=[["miou", "iou"]])
    results = []
    for _ in range(2):
        for k in ShardSampler(TRUTH):
            collection.update(PRED[k], TRUTH[k])
        with torch.inference_mode():
            results.append(({k: v.numpy() for k, v in collection.compute().items()}, pair["iou"].counts()))
    return results


def adapter_options():
    idle, local, stepwise = (
        SegmentationScore(5, ignore=255, **options)
        for options in ({}, {"sync_on_compute": False}, {"dist_sync_on_step": True})
    )
    if last():
        idle.update(PRED, TRUTH)
    mine = list(ShardSampler(TRUTH))
    local.update(PRED[mine], TRUTH[mine])
    return float(idle.compute()), local.counts(), float(stepwise(PRED[mine], TRUTH[mine])), stepwise.counts()


def adapter_unreadable():
    metric = SegmentationScore(5, ignore=255)
    metric.update(PRED, TRUTH)
    if last():
        metric.pixel_counts[0].counts = Unreadable(5)
    return metric.compute()


def every_kind():
    """Under a `DistributedSampler`, which pads 7 samples to 8 or 9, and 1 sample to one for each rank."""
    logits, masks = PAGE["images"], torch.stack([TRUTH.eq(k) for k in range(3)], 1)
    results = {}
    for score, classes, target, options in (
        ("miou", 5, TRUTH, {}),
        ("hd95", 5, TRUTH, {}),
        ("sample_dice", 3, masks, {"multilabel": True, "threshold": 0}),
        ("auroc", 1, masks[:, 0], {}),
        ("ece", 3, masks.byte().argmax(1), {}),
    ):
        preds = PRED if classes == 5 else logits[:, 0] if classes == 1 else logits
        for size in (7, 1):
            metric = SegmentationScore(classes, score, ignore=255, **options)
            for ids in DataLoader(range(size), batch_size=2, sampler=DistributedSampler(range(size))):
                metric(preds[ids], target[ids], ids=ids)
            results[score, size] = metric.compute().numpy()
    return results


def repeats_that_are_no_padding():
    metric = SegmentationScore(5, ignore=255)
    metric.update(PRED[:2], TRUTH[:2], ids=["same", dist.get_rank()])
    return metric.compute().item()


def monai_drop_ins():
    """With uneven shards; and then with cases on the last rank alone."""
    y_pred, y = (torch.stack([side == k for k in range(3)], 1) for side in (PRED, TRUTH))
    results = []
    for metric in (DiceMetric(reduction="mean_batch"), HausdorffDistanceMetric(percentile=95)):
        for cases in (ShardSampler(TRUTH), range(7) if last() else []):
            metric.reset()
            for k in cases:
                metric(y_pred=[y_pred[k]], y=[y[k]])
            with torch.inference_mode():
                results.append((metric.aggregate().numpy(), metric.get_buffer().numpy()))
    return results


def ddp_trainer():
    return lightning.Trainer(
        accelerator="cpu",
        devices=dist.get_world_size(),
        strategy="ddp",
        plugins=[LightningEnvironment()],
        max_epochs=2,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )


def lightning_by_name():
    """With the `DistributedSampler` that Lightning adds."""
    model = pickle.loads(pickle.dumps(PAGE["model"]))
    (logged,) = ddp_trainer().validate(
        PAGE["CaseSegmenter"](model), DataLoader(PAGE["cases"], 2), verbose=False
    )
    return logged, recipes.logged_by_name(PAGE, model)


def lightning_fit():
    class Trained(PAGE["Segmenter"]):
        def training_step(self, batch):
            return self.model(batch[0]).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    module = Trained(pickle.loads(pickle.dumps(PAGE["model"])).train())
    trainer = ddp_trainer()
    trainer.fit(module, DataLoader(PAGE["dataset"], batch_size=2))
    return float(trainer.callback_metrics["val_miou"]), recipes.plain_model_matrix(
        PAGE | {"model": module.model}
    )


def uncaught():
    """Without `raise_together`, the rank with the bad label ends. It comes last: the job is then over."""
    return merge(count(ShardSampler(TRUTH), spoiled()))


SCENARIOS = (
    *(
        twice,
        no_data,
        ids_everywhere,
        volumes,
        ids_and_weights_on_one,
        padded,
        other_labels,
        bad_label,
        other_error,
    ),
    *(
        unreadable,
        subgroup,
        batch_norm,
        adapter,
        adapter_options,
        adapter_unreadable,
        every_kind,
        repeats_that_are_no_padding,
        monai_drop_ins,
        lightning_by_name,
        lightning_fit,
        uncaught,
    ),
)


def one_rank(folder, rank, ranks):
    # The group meets through a file. Lightning only wants to be told that its processes exist.
    os.environ.update(LOCAL_RANK=str(rank), MASTER_PORT="0")
    dist.init_process_group(
        "gloo", (folder / f"store-{ranks}").as_uri(), timedelta(seconds=60), world_size=ranks, rank=rank
    )
    outcomes = {}
    for scenario in SCENARIOS:
        try:
            outcomes[scenario.__name__] = scenario()
        except Exception as error:
            outcomes[scenario.__name__] = f"{type(error).__name__}: {error}"
    (folder / f"{ranks}-{rank}.pickle").write_bytes(pickle.dumps(outcomes))


if __name__ == "__main__":
    for ranks in (1, 2, 3):
        job = [
            multiprocessing.get_context("fork").Process(
                target=one_rank, args=(Path(sys.argv[1]), rank, ranks)
            )
            for rank in range(ranks)
        ]
        for process in job:
            process.start()
        for process in job:
            process.join()
