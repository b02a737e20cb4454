"""An update is all or nothing under Ctrl-C, a lack of memory and other threads."""

import copy
import inspect
import pickle
import signal
import sys
import threading

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix
from segscore.compat import StreamSegMetrics
from segscore.storage import sample_log
from tests.helpers.contents import snapshot
from tests.helpers.needs import need
from tests.test_confusion import python


def at_every_call(action, check):
    """Run `action` again and again, each time interrupted one call later, until it gets through.

    Python looks for signals when a function begins, and when a built-in one has returned.
    """
    for stop in range(100_000):
        left = stop

        def interrupt(frame, event, _):
            nonlocal left
            is_ours = frame.f_globals.get("__name__", "").startswith("segscore")
            if is_ours and event in ("call", "c_return") and not frame.f_code.co_flags & inspect.CO_GENERATOR:
                left -= 1
                if left < 0:
                    raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            action()
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        check()
        if left >= 0:
            return stop
    raise AssertionError("it never got through")


def whole_batches(counts, pixels):
    saved = snapshot(counts)
    classes = len(saved.labels)
    assert saved.matrix.sum() == len(saved.ids) * pixels == saved.rows[:, classes : 2 * classes].sum()
    assert len(saved.rows) == len(saved.ids)


@pytest.mark.parametrize(
    ("classes", "side"), [(3, 8), (3, 1100), (600, 1100)], ids=["small", "threads", "large table"]
)
@pytest.mark.parametrize("first", [True, False])
def test_ctrl_c_at_every_call_of_an_update(classes, side, first):
    segscore.set_num_threads(2)
    labels = np.random.default_rng(0).integers(classes, size=(1, side, side), dtype=np.int16)
    state = {"counts": ConfusionMatrix(classes), "id": 0}

    def update():
        state["counts"].update(truth=labels, pred=labels, ids=[state["id"]])

    def check():
        whole_batches(state["counts"], labels.size)
        # The id of an update that did not count is free again.
        state["id"] = len(snapshot(state["counts"]).ids)
        if first:
            state.update(counts=ConfusionMatrix(classes), id=0)

    update()
    check()
    assert at_every_call(update, check) > 25


@pytest.mark.parametrize("change", ["add", "reset", "chunks"])
def test_ctrl_c_at_every_call_of_other_changes(change):
    counts, other, labels = ConfusionMatrix(2), ConfusionMatrix(2), np.array([[0, 1, 1]])
    lazy = need("dask.array").from_array(labels)

    def check():
        whole_batches(counts, 3)
        counts.reset()
        counts.update(truth=labels, pred=labels, ids=["mine"])

    other.update(truth=labels, pred=labels, ids=["other"])
    check()
    actions = {
        "add": lambda: counts.__iadd__(other),
        "reset": counts.reset,
        "chunks": lambda: counts.update(truth=lazy, pred=lazy, ids=["other"]),
    }
    with need("dask").config.set(scheduler="threads"):
        assert at_every_call(actions[change], check) > 5


def test_ctrl_c_while_a_drop_in_is_read():
    metric, updates = StreamSegMetrics(2), []

    def check():
        assert metric.confusion_matrix.sum() == len(updates)
        updates.append(metric.update([1], [1]))

    check()
    assert at_every_call(metric.get_results, check) > 20


def test_ctrl_c_in_the_adapters_forward():
    torch = need("torch")
    metric, batch = need("segscore.integrations.torchmetrics").SegmentationScore(2), torch.tensor([0, 1, 1])
    metric(batch, batch)
    totals = [3]

    def check():
        totals.append(metric.counts().matrix.sum())
        assert totals[-1] - totals[-2] in (0, 3)

    assert at_every_call(lambda: metric(batch, batch), check) > 25


def test_a_lack_of_memory_while_samples_are_packed(monkeypatch):
    counts = ConfusionMatrix(2)
    counts.update(truth=[[0, 1]], pred=[[0, 1]], ids=["a"])
    with monkeypatch.context() as patch:
        patch.setattr(sample_log, "_BLOCK_CELLS", 1)
        patch.setattr(sample_log, "joined", lambda _: np.empty(2**60, np.uint8))
        with pytest.raises(MemoryError):
            counts.update(truth=[[0, 1]], pred=[[0, 1]], ids=["b"])
    whole_batches(counts, 2)
    counts.update(truth=[[0, 1]], pred=[[0, 1]], ids=["b"])
    assert counts.sample_scores().ids == ["a", "b"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_real_signals_while_the_batch_is_freed():
    code = """if True:
        import random, signal, time, numpy, segscore
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        segscore.set_num_threads(3)
        truth, counts, stopped = numpy.zeros((1, 256, 256), "u1"), segscore.ConfusionMatrix(150), 0
        def step(number, delay):
            logits = numpy.ones((1, 150, 256, 256), "f4")
            start = time.perf_counter()
            signal.setitimer(signal.ITIMER_REAL, delay)
            counts.update(truth=truth, logits=logits, ids=[number])
            signal.setitimer(signal.ITIMER_REAL, 0)
            return time.perf_counter() - start
        usual = sorted(step(-1 - k, 0) for k in range(5))[2]
        for number in range(400):
            try:
                step(number, random.uniform(0.01, 1.2) * usual)
            except KeyboardInterrupt:
                stopped += 1
        print(stopped > 0, counts.matrix.sum() == len(counts.sample_scores().ids) * truth.size)"""
    assert python(code) == "True True\n"


@pytest.mark.parametrize("read", ["pickle", "copy", "save", "add"])
def test_a_read_during_updates_sees_whole_ones(tmp_path, read):
    counts, labels, done = ConfusionMatrix(3), np.zeros((1, 300, 300), np.uint8), threading.Event()
    reads = {
        "pickle": lambda: pickle.loads(pickle.dumps(counts)),
        "copy": lambda: copy.copy(counts),
        "save": lambda: counts.save(tmp_path / "run") or segscore.load(tmp_path / "run"),
        "add": lambda: ConfusionMatrix(3) + counts,
    }

    def write():
        for number in range(10**9):
            counts.update(truth=labels, pred=labels, ids=[number])
            if done.is_set():
                return

    interval, writer = sys.getswitchinterval(), threading.Thread(target=write)
    sys.setswitchinterval(1e-5)
    writer.start()
    try:
        for _ in range(100):
            whole_batches(reads[read](), labels.size)
    finally:
        done.set()
        writer.join()
        sys.setswitchinterval(interval)


def test_copies_share_their_samples_but_not_their_futures():
    first = ConfusionMatrix(1)
    first.update(truth=[0], pred=[0], ids=["a"])
    second = copy.copy(first)
    for counts, ids in ((first, "bc"), (second, "cb"), (first, "d"), (second, "e")):
        counts.update(truth=[0] * len(ids), pred=[0] * len(ids), ids=list(ids))
    assert (first.sample_scores().ids, second.sample_scores().ids) == (list("abcd"), list("acbe"))
    with pytest.raises(ValueError, match="twice: 'b'"):
        second.update(truth=[0], pred=[0], ids=["b"])


def test_a_sum_of_many_runs_looks_at_each_id_a_few_times(monkeypatch):
    runs = [ConfusionMatrix(2) for _ in range(500)]
    for number, run in enumerate(runs):
        run.update(truth=[[0]], pred=[[0]], ids=[number])
    listed, ids = [], sample_log._Ids.listed
    monkeypatch.setattr(sample_log._Ids, "listed", lambda log: listed.append(log.size) or ids(log))
    total = sum(runs)
    assert sum(listed) <= 2 * len(runs)
    assert total.sample_scores().ids == list(range(500))
