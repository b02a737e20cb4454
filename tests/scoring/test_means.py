"""Class means: errors never raise them, and their defaults travel with the counts."""

import itertools
import json
import pickle

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix, Labels
from tests.helpers.runs import POLICIES, PRED, TRUTH, counted

MEANS = {"miou": "iou", "mean_dice": "dice", "mean_accuracy": "recall", "mean_precision": "precision"}


def all_means(labels, truth, pred, absent):
    counts = counted(labels, truth, pred, range(len(truth)), ignore=())
    scores, samples = counts.scores(absent), counts.sample_scores(absent)
    values = [getattr(each, name) for each in (scores, scores.groups) for name in MEANS]
    values.append(scores.mean_fbeta(2))
    for score, first in itertools.product(MEANS.values(), ("classes", "samples", None)):
        values += samples.mean(score, first=first), samples.worst_mean(score, first=first, percent=50)
    return np.array(values)


@pytest.mark.parametrize("absent", POLICIES)
@pytest.mark.parametrize("mean_over", [None, [1, 2, 4]])
def test_making_a_right_pixel_wrong_never_raises_a_class_mean(absent, mean_over):
    rng = np.random.default_rng(0)
    labels = Labels(5, ignore=9, mean_over=mean_over, groups={"low": [0, 1], "high": [3, 4], "odd": [1, 3]})
    lowered = 0
    for _ in range(60):
        truth = rng.choice(rng.choice(5, 3), (3, 4))
        pred = np.where(rng.random(truth.shape) < 0.6, truth, rng.choice([*range(5), 9], truth.shape))
        before = all_means(labels, truth, pred, absent)
        for place in map(tuple, rng.permutation(np.argwhere(truth == pred))[:3]):
            pred[place] = rng.choice([value for value in (*range(5), 9) if value != truth[place]])
            after = all_means(labels, truth, pred, absent)
            assert not (after > before + 1e-12).any()
            assert not (np.isnan(after) & ~np.isnan(before)).any()
            lowered, before = lowered + (after < before).any(), after
    assert lowered > 100


def test_a_class_that_is_only_predicted_has_recall_0_where_absent_classes_count():
    inputs = {"truth": [0] * 99 + [1], "pred": [2] + [0] * 98 + [1], "classes": 3}
    for absent, classes in (("zero", 3), ("one", 3), ("skip", 2), ("skip-empty-truth", 2)):
        scores = segscore.score(**inputs, absent=absent)
        assert scores.mean_accuracy == pytest.approx((98 / 99 + 1) / classes)
        assert scores.classes_in_means["mean_accuracy"] == classes
        assert np.isnan(scores.recall[2])


def test_a_class_that_is_never_predicted_has_precision_0():
    scores = segscore.score(truth=[0] * 98 + [1, 2], pred=[0] * 100, classes=3)
    assert scores.mean_precision == pytest.approx(0.98 / 3)


def test_each_mean_says_its_own_number_of_classes():
    scores = counted().scores()
    assert scores.to_dict()["classes_in_means"] == {
        **dict.fromkeys([*MEANS, "mean_specificity", "mean_npv", "mean_fpr"], 4),
        **dict.fromkeys(["mean_accuracy", "mean_balanced_accuracy"], 3),
    }
    assert "means over 4 of 5 classes;" in str(scores)
    assert "; mean accuracy is over 3 classes" in str(scores)


def test_the_labels_give_every_mean_its_classes(tmp_path):
    plain, counts = counted(), counted(Labels(5, mean_over=["1", 2]))
    counts.save(tmp_path / "run")
    for run in (counts, segscore.load(tmp_path / "run"), pickle.loads(pickle.dumps(counts))):
        assert run.scores().to_dict() == plain.scores(mean_over=[1, 2]).to_dict()
        assert str(run.sample_scores()) == str(plain.sample_scores(mean_over=[1, 2]))
        assert run.interval() == plain.interval(mean_over=[1, 2])
        assert run.scores(mean_over=range(5)).miou == plain.scores().miou
    matrix = segscore.Scores.from_matrix(plain.matrix, classes=Labels(5, ignore=3, mean_over=[1]))
    assert (matrix.pixel_accuracy, matrix.miou) == (plain.scores().pixel_accuracy, plain.scores().iou[1])


@pytest.mark.parametrize(
    ("name", "default", "named"), [("absent", "zero", "one"), ("mean_over", [1], [0, 2])]
)
def test_runs_whose_defaults_differ_add_and_compare_once_the_caller_names_one(tmp_path, name, default, named):
    own = Labels(5, **{name: default})
    (counted(own) + counted(ids="def")).save(tmp_path / "sum")
    total, both = segscore.load(tmp_path / "sum"), counted() + counted(ids="def")
    for call in (
        lambda run, **given: run.scores(**given).miou,
        lambda run, **given: run.interval(**given),
        lambda run, **given: (
            segscore.compare(counted(own) if run is total else counted(), counted(pred=TRUTH), **given).a
        ),
    ):
        with pytest.raises(ValueError, match=f"different defaults for {name}"):
            call(total)
        assert call(total, **{name: named}) == call(both, **{name: named})


def test_a_new_accumulator_takes_the_defaults_of_its_first_run():
    total = ConfusionMatrix(5, ignore=255)
    total += counted(Labels(5, absent="zero", mean_over=[1, 4]))
    assert total.scores().miou == counted().scores("zero", [1, 4]).miou
    total.reset()
    assert total.labels == Labels(5, ignore=255)


def test_the_command_keeps_its_conventions_with_the_counts(cli):
    counted().save("plain")
    counted(pred=np.where(TRUTH == 2, 2, PRED)).save("better")
    conventions = "--absent", "zero", "--mean-over", "1,2", "--mean-over", "4"
    shown = cli("report", "plain", *conventions, "--save", "a").out
    cli("report", "better", *conventions, "--save", "b")
    assert cli("report", "a").out == shown != cli("report", "plain").out
    assert segscore.load("a").scores().miou == counted().scores("zero", [1, 2, 4]).miou
    for score in ("miou", "sample_miou"):
        kept, given = (
            json.loads(cli("compare", *arguments, "--score", score, "--json", "-").out)
            for arguments in (("a", "b"), ("plain", "better", *conventions))
        )
        assert kept == given
        assert "different defaults" in cli("compare", "a", "better", "--score", score).err
