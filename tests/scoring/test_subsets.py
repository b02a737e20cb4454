"""A subset's scores equal those of a run on that subset alone."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.measures import Boundary
from segscore.storage import sample_log
from tests.helpers.masks import save
from tests.helpers.runs import random_masks

LABELS = Labels(6, ignore=255, groups={"low": [0, 1], "odd": [1, 3, 5]}, mean_over=range(1, 6))
TRUTH, PRED = (side.astype(np.uint8) for side in random_masks(3, pixels=(12, 14)))
TRUTH[:, 0], PRED[:, 1, :3] = 255, 255
WEATHER = np.array(["rain", "fog", "night"])[np.arange(len(TRUTH)) % 3]
IDS = np.array([f"{weather}_{k}" for k, weather in enumerate(WEATHER)])


def counted(kept=..., backend=None, weights=None):
    counts = ConfusionMatrix(LABELS, measures=[Boundary()])
    inputs = {"truth": TRUTH[kept], "pred": PRED[kept], "ids": IDS[kept], "weights": weights}
    backend.update(counts, **inputs) if backend else counts.update(**inputs)
    return counts


def scores_in(data):
    return {key: value for key, value in data.items() if key not in ("matrix", "missed", "hint", "coverage")}


@pytest.mark.parametrize(
    "by", [lambda sample: sample.split("_")[0], dict(zip(IDS, WEATHER, strict=True)), "^[a-z]+", r"(\w+)_"]
)
def test_functions_dicts_and_expressions(by, monkeypatch):
    monkeypatch.setattr(sample_log, "_BLOCK_CELLS", 50)
    subsets = counted().scores_by(by, "zero")
    assert list(subsets) == ["fog", "night", "rain"]
    for name, scores in subsets.items():
        alone = counted(name == WEATHER).scores("zero")
        assert scores_in(pickle.loads(pickle.dumps(scores)).to_dict()) == scores_in(alone.to_dict())
        assert f"{alone.mean_boundary_iou:.4f}" in str(scores)


def test_on_every_back_end_and_with_weights(backend):
    found = counted(backend=backend, weights=0.5).scores_by("^[a-z]+", mean_over="odd")["fog"]
    assert found.miou == pytest.approx(counted(WEATHER == "fog").scores(mean_over=[1, 3, 5]).miou)


def test_what_subsets_lack():
    with pytest.raises(ValueError, match="a subset have no confusion matrix"):
        counted().scores_by("^.")["f"].normalized()
    for by, message in (
        ("fog|rain", "in no subset.*night_2"),
        ({}, "in no subset"),
        ("(", "no regular expression"),
    ):
        with pytest.raises(ValueError, match=message):
            counted().scores_by(by)
    with pytest.raises(ValueError, match="no counts per sample"):
        counted().without_samples().scores_by(len)


def test_files_go_by_their_paths_which_are_saved_with_the_run(cli):
    for k, weather in enumerate(WEATHER):
        save(Path("truth", weather, f"{k}.png"), TRUTH[k]), save(Path("pred", f"{k}.png"), PRED[k])
    Path("fog.txt").write_text("\n".join(map(str, np.flatnonzero(WEATHER == "fog"))))
    run = "eval", "truth", "pred", "--classes", 6, "--ignore", 255
    shown = cli(
        *run, "--by", "^[^/]+", "--title", "Ours", "--save", "a", "--csv", "a.csv", "--json", "a.json"
    ).out
    alone = json.loads(cli(*run, "--list", "fog.txt", "--json", "-").out)
    data = json.loads(Path("a.json").read_text())
    assert scores_in(data["subsets"]["fog"]).items() <= alone.items()
    assert ["fog", "4", f"{alone['miou']:.4f}", f"{alone['per_sample']['sample_mean_dice']:.4f}"] in map(
        str.split, shown.splitlines()
    )
    assert shown.startswith("Ours\n")
    assert cli("report", "a", "--by", "^[^/]+").out == shown
    rows = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert {(int(row["sample"]), row["subset"]) for row in rows} == set(enumerate(WEATHER))
    loaded = pickle.loads(pickle.dumps(segscore.load("a")))
    source = {"truth": "truth", "pred": "pred", "options": {"classes": 6, "ignore": [255]}}
    assert (loaded.title, loaded.sources) == (data["title"], data["sources"]) == ("Ours", [source])
    assert loaded.sample_scores().paths[:2] == ["rain/0.png", "fog/1.png"]
    assert "in no subset" in cli(*run, "--by", "snow", "--save", "b").err
    assert not Path("b").exists()


def test_shards_with_different_titles_add_up_to_none(cli):
    for name in ("fog", "night", "rain"):
        counted(name == WEATHER).save(name)
        cli("report", name, "--title", name, "--save", name)
    cli("report", "fog", "night", "--save", "two")
    assert (segscore.load("two") + segscore.load("rain")).title is None
