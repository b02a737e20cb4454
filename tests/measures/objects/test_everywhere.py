"""Objects work wherever distances do: on each back end, in chunks, merged, saved and resampled."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.measures import InstanceIoU, Lesions, Objects, Panoptic
from tests.helpers.backends import host
from tests.helpers.contents import snapshot
from tests.helpers.needs import need
from tests.helpers.objects import instances

LABELS = Labels(["sky", "car", "bus", "road"], 255, groups={"vehicle": [1, 2]})
_RNG = np.random.default_rng(0)
TRUTH, PRED, TRUE_IDS, PRED_IDS = np.stack([instances(_RNG, (20, 30), 4) for _ in range(12)], axis=1)
INPUTS = {"truth": TRUTH, "pred": PRED, "truth_instances": TRUE_IDS, "pred_instances": PRED_IDS}
IDS = [f"{'ab'[k % 2]}{k}" for k in range(12)]
MEASURES = [[Objects([0.3, 0.5]), Lesions(1, 2)], [Panoptic("vehicle"), InstanceIoU({"car": 9, "bus": 30})]]
both = pytest.mark.parametrize("measures", MEASURES, ids=["objects", "panoptic"])


def measured(measures, samples=slice(None), **changes):
    counts = ConfusionMatrix(LABELS, measures=measures)
    counts.update(**{name: each[samples] for name, each in INPUTS.items()} | changes, ids=IDS[samples])
    return counts


def same(first, second):
    for name, column in snapshot(first).columns.items():
        np.testing.assert_allclose(column, snapshot(second).columns[name], rtol=1e-12)
    assert first.scores().mean_pq == pytest.approx(second.scores().mean_pq)


@both
def test_on_every_back_end_and_from_logits(backend, measures):
    counts, logits = ConfusionMatrix(LABELS, measures=measures), np.eye(4, dtype="f4")[PRED % 4]
    backend.update(counts, **INPUTS | {"pred": None}, logits=logits, axis=-1, ids=IDS)
    expected = measured(measures, pred=PRED % 4)
    same(counts, expected)
    np.testing.assert_equal(host(counts.scores().objects["fn"]), expected.scores().objects["fn"])
    assert counts.sample_scores().mean("pq", first=None) == pytest.approx(
        expected.sample_scores().mean("pq", first=None)
    )


@both
@pytest.mark.parametrize("lazy", [["truth"], ["pred_instances"], list(INPUTS)])
def test_dask(measures, lazy):
    da = need("dask.array")
    same(
        measured(measures, **{name: da.from_array(INPUTS[name], (5, 7, 11)) for name in lazy}),
        measured(measures),
    )


@both
def test_adding_saving_and_subsets(measures, tmp_path):
    (measured(measures, slice(5)) + measured(measures, slice(5, None))).save(tmp_path / "run")
    for counts in (segscore.load(tmp_path / "run"), pickle.loads(pickle.dumps(measured(measures)))):
        same(counts, measured(measures))
        assert counts.measures == measured(measures).measures
    assert counts.without_samples().scores().mean_pq == counts.scores().mean_pq
    assert (
        pickle.loads(pickle.dumps(counts.scores().groups)).pq.tolist() == counts.scores().groups.pq.tolist()
    )
    assert counts.scores_by("^.")["b"].mean_sq == pytest.approx(
        measured(measures, slice(1, None, 2)).scores().mean_sq
    )


@pytest.mark.parametrize(
    ("measures", "score"),
    [
        *(
            (MEASURES[0], name)
            for name in (
                "mean_object_f1",
                "mean_object_precision",
                "sample_mean_aji",
                "mean_sample_lesion_hd95",
            )
        ),
        *(
            (MEASURES[1], name)
            for name in ("mean_pq", "things_pq", "stuff_pq", "group_mean_iiou", "sample_mean_rq")
        ),
    ],
)
def test_intervals_compare_and_tables(measures, score):
    poor, perfect = measured(measures), measured(measures, pred=TRUTH, pred_instances=TRUE_IDS)
    result, (low, high) = segscore.compare(poor, perfect, score), poor.interval(score)
    assert low < result.a < high
    assert (result.b, "B is better" in str(result)) == (pytest.approx(0 if "hd95" in score else 1), True)
    if hasattr(poor.scores(), score):
        assert result.a == pytest.approx(getattr(poor.scores(), score))
    assert segscore.table({"a": poor, "b": perfect}, score, per_class=True).runs == ("b", "a")


@both
def test_every_output_has_the_counts(measures, cli):
    measured(measures).save("run")
    shown = cli("report", "run", "--json", "a.json", "--csv", "a.csv", "--html", "a.html").out
    found, data = measured(measures).scores().objects, json.loads(Path("a.json").read_text())
    hits, missed, false = (int(found[name][-1, 1]) for name in ("tp", "fn", "fp"))
    row = ["car", "0.5", *map(str, (hits + missed, hits + false, hits, missed, false))]
    assert row in (line.split()[:7] for line in shown.splitlines())
    assert "".join(f"<td>{cell}</td>" for cell in row) in Path("a.html").read_text("utf-8")
    assert data["objects"]["fn"] == found["fn"].tolist()
    rows = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert sum(float(row["matches@0.5"]) for row in rows if row["class"] == "car") == hits
    assert ("PQ of things" in shown) == (measures is MEASURES[1])
    assert f"{data['mean_pq']:.4f}" in cli("report", "run", "--drop-samples").out
