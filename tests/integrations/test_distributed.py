"""What real gloo ranks saw. The scenarios themselves are in ranks.py."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers.contents import snapshot
from tests.helpers.needs import need
from tests.integrations import recipes
from tests.integrations.recipes import plain_iou, plain_matrix

need("torch"), need("torchmetrics"), need("lightning")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked")

SHARDS = {1: [[0, 1, 2, 3, 4, 5, 6]], 2: [[0, 1, 2, 3], [4, 5, 6]], 3: [[0, 1, 2], [3, 4], [5, 6]]}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with subprocess.Popen(
        [sys.executable, "-m", "tests.integrations.ranks", folder],
        cwd=recipes.PAGE.parents[1],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        start_new_session=True,
    ) as launcher:
        try:
            assert launcher.wait(600) == 0
        finally:
            if launcher.poll() is None:
                os.killpg(launcher.pid, signal.SIGKILL)
    return {n: [pickle.loads((folder / f"{n}-{k}.pickle").read_bytes()) for k in range(n)] for n in SHARDS}


@pytest.fixture(params=SHARDS, ids="{} ranks".format)
def seen(jobs, request):
    """A scenario's outcome on each rank: its result, or its error as text."""
    return lambda scenario: [outcomes[scenario] for outcomes in jobs[request.param]]


@pytest.fixture(scope="module")
def matrix():
    """The matrix of some samples, by default all, in one process."""
    page = recipes.run()
    return lambda samples=...: plain_matrix(page["masks"][samples], page["images"].argmax(1)[samples])


def test_merge_gives_the_matrix_of_one_process_twice_and_leaves_the_local_one(seen, matrix):
    ranks = seen("twice")
    assert [shard for shard, *_ in ranks] == SHARDS[len(ranks)]
    for shard, first, second, local in ranks:
        assert first.matrix.dtype == np.int64
        assert first.matrix.tolist() == second.matrix.tolist() == matrix().tolist()
        assert local.matrix.tolist() == matrix(shard).tolist()


@pytest.mark.parametrize("scenario", ["no_data", "ids_everywhere"])
def test_samples_arrive_in_the_order_of_one_process(seen, matrix, scenario):
    for merged in map(snapshot, seen(scenario)):
        assert (merged.ids, merged.complete) == (list(range(7)), True)
        assert merged.matrix.tolist() == matrix().tolist()
        assert merged.rows[:, :5].tolist() == [matrix(k).diagonal().tolist() for k in range(7)]


def test_the_columns_of_a_measure_arrive_with_their_samples(seen, matrix):
    for merged in seen("volumes"):
        ps = merged.sample_scores()
        assert (ps.ids, ps.unit("pred_volume")) == ([None, 1, None, 3, None, 5, None], "mm^2")
        assert ps.pred_volume.tolist() == [(matrix(k).sum(0) * (k + 1) / 2).tolist() for k in range(7)]
        alone = need("tests.integrations.ranks").measured(range(7))
        np.testing.assert_equal(snapshot(merged).columns, snapshot(alone).columns)
        assert merged.scores().mean_boundary_iou == alone.scores().mean_boundary_iou


def test_ids_and_float_weights_on_one_rank(seen, matrix):
    ranks = [snapshot(merged) for merged in seen("ids_and_weights_on_one")]
    weighted = SHARDS[len(ranks)][0]
    for merged in ranks:
        np.testing.assert_allclose(merged.matrix, matrix() - 0.9 * matrix(weighted), rtol=1e-12)
        assert merged.matrix.tolist() == ranks[0].matrix.tolist()
        assert (merged.ids, merged.complete) == (weighted, len(ranks) == 1)


@pytest.mark.parametrize(
    ("scenario", "phrase"),
    [
        ("padded", "ShardSampler"),
        ("other_labels", "different labels"),
        ("repeats_that_are_no_padding", "'same'"),
    ],
)
def test_counts_that_do_not_add_up_are_refused_on_every_rank(jobs, scenario, phrase):
    for outcomes in jobs[2] + jobs[3]:
        assert outcomes[scenario].startswith(("ValueError", "RepeatedIdsError"))
        assert phrase in outcomes[scenario]


@pytest.mark.parametrize("scenario", ["bad_label", "unreadable", "adapter_unreadable"])
def test_a_bad_label_on_one_rank_raises_on_all(seen, scenario):
    *others, culprit = seen(scenario)
    assert "truth holds the value 9" in culprit
    assert others == [f"ValueError: rank {len(others)} failed with {culprit}"] * len(others)


def test_merge_brings_counts_and_noted_faults_from_any_back_end(backend):
    from segscore.integrations.distributed import merge

    cm = backend.count(2, truth=[[0, 1, 1]], pred=[[0, 1, 0]], ids=["a"])
    merged = merge(cm)
    assert (type(merged.matrix), merged.matrix.tolist(), cm.backend) == (
        np.ndarray,
        [[1, 0], [1, 1]],
        backend.kind,
    )
    with pytest.raises(ValueError, match="truth holds the value 9"):
        merge(backend.update(cm, truth=[9], pred=[0]))


def test_any_error_raises_on_all(seen):
    *others, culprit = seen("other_error")
    assert culprit.startswith("OSError")
    assert others == [f"RuntimeError: rank {len(others)} failed with {culprit}"] * len(others)


def test_a_rank_that_ends_on_a_bad_label_leaves_none_waiting(seen):
    *others, culprit = seen("uncaught")
    assert "truth holds the value 9" in culprit
    assert all("Error" in each and "Timed out" not in each for each in others)


def test_a_subgroup(seen, matrix):
    ranks = seen("subgroup")
    assert all(merged.matrix.tolist() == matrix().tolist() for merged in ranks[:2])
    assert all("rank 2 is not a member" in outsider for outsider in ranks[2:])


def test_the_recipe_scores_the_model_of_rank_0_with_uneven_steps(seen):
    ranks = seen("batch_norm")
    expected = [alone.tolist() for _, alone in ranks[0]]
    for results in ranks:
        assert [merged.matrix.tolist() for merged, _ in results] == expected


def test_the_adapter_syncs_and_goes_on_counting(seen, matrix):
    for results in seen("adapter"):
        for passes, (scores, counts) in enumerate(results, start=1):
            assert counts.matrix.tolist() == (passes * matrix()).tolist()
            np.testing.assert_allclose(scores["iou"], plain_iou(matrix()), rtol=1e-12)
            np.testing.assert_allclose(scores["miou"], plain_iou(matrix()).mean(), rtol=1e-12)


def test_the_adapter_with_idle_ranks_and_other_sync_settings(seen, matrix):
    ranks = seen("adapter_options")
    for shard, (idle, local, step, stepwise) in zip(SHARDS[len(ranks)], ranks, strict=True):
        assert [idle, step] == pytest.approx([plain_iou(matrix()).mean()] * 2, rel=1e-12)
        assert local.matrix.tolist() == matrix(shard).tolist()
        assert stepwise.matrix.tolist() == matrix().tolist()


@pytest.mark.parametrize("scenario", ["every_kind", "monai_drop_ins"])
def test_several_ranks_give_the_scores_of_one(jobs, scenario):
    alone, *others = (outcomes[scenario] for ranks in jobs.values() for outcomes in ranks)
    assert not isinstance(alone, str), alone
    for found in others:
        need("torch").testing.assert_close(found, alone, rtol=1e-12, atol=0, equal_nan=True)


def test_lightning_logs_by_name_with_its_own_sampler(seen):
    for logged, expected in seen("lightning_by_name"):
        assert logged == pytest.approx(expected, rel=1e-6)


def test_lightning_counts_each_sample_once_under_ddp(seen):
    ranks = seen("lightning_fit")
    for logged, _ in ranks:
        assert logged == pytest.approx(plain_iou(ranks[0][1]).mean(), rel=1e-6)
