"""Running portions on a real cluster, and what goes wrong with one."""

import asyncio
import os
import socket
import threading
import time

import pytest

from segscore.support.threads import get_num_threads
from tests.helpers.clusters import distributed, killing_a_worker, local_cluster, watching

from segscore.files.running.cluster import run_on_cluster  # isort: skip


def describe(portion):
    time.sleep(0.005)
    return portion, os.getpid(), get_num_threads()


def run(cluster, work=describe, portions=range(200), paths=()):
    return list(run_on_cluster(cluster.scheduler_address, work, lambda _: portions, paths))


def test_portions_come_back_in_order_from_both_workers_on_one_thread_each(cluster):
    portions, processes, threads = zip(*run(cluster), strict=True)
    assert list(portions) == list(range(200))
    assert set(processes) == {worker.pid for worker in cluster.scheduler.workers.values()}
    assert set(threads) == {1}
    assert run(cluster, portions=[]) == []


def test_each_portion_comes_back_once_when_a_worker_is_killed(cluster):
    with killing_a_worker(cluster, after=100):
        assert [portion for portion, *_ in run(cluster)] == list(range(200))


def test_the_callers_client_and_event_loop_are_left_alone(cluster):
    async def in_a_notebook():
        return [
            distributed.default_client()
            for _ in run_on_cluster(cluster.scheduler_address, abs, lambda _: [1], [])
        ]

    with distributed.Client(cluster) as client:
        assert asyncio.run(in_a_notebook()) == [client]
        assert client.submit(abs, -2).result() == 2


def test_an_error_arrives_as_it_is_and_ends_the_run(cluster):
    with pytest.raises(ValueError, match=r"invalid literal for int.*'x'"):
        run(cluster, int, ["1", "x", *["2"] * 500])
    deadline = time.monotonic() + 60
    while cluster.scheduler.tasks:
        assert time.monotonic() < deadline, "the scheduler still holds tasks"
        time.sleep(0.01)


def test_a_path_that_a_worker_cannot_see(cluster, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"a Dask worker on .* cannot see {tmp_path}/gone;"):
        run(cluster, paths=[tmp_path, tmp_path / "gone"])


def test_a_worker_with_another_version(cluster, monkeypatch):
    monkeypatch.setattr("segscore.files.running.cluster.VERSION", "0.0.1")
    with pytest.raises(ValueError, match=r"has segscore .*, but this is 0\.0\.1"):
        run(cluster)


def test_a_worker_without_segscore(cluster):
    name = "segscore.files.running.cluster"
    with distributed.Client(cluster) as client:
        client.run(exec, f"import sys; sys.modules[{name!r}] = None", {})
        try:
            with pytest.raises(ModuleNotFoundError, match=r"worker at .* cannot import segscore"):
                run(cluster)
        finally:
            client.run(exec, f"import sys; del sys.modules[{name!r}]", {})


def test_a_task_that_kills_every_worker(cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with pytest.raises(ChildProcessError, match="one task killed each worker that ran it"):
        run(cluster, os._exit, [1])


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
def test_a_port_with_no_scheduler(listening, monkeypatch):
    monkeypatch.setattr("segscore.files.running.cluster._PATIENCE_SECONDS", 0.5)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"no Dask scheduler answered at {address} within"):
            next(run_on_cluster(address, abs, lambda _: [1], []))


def test_the_clusters_other_addresses(cluster, monkeypatch):
    monkeypatch.setattr("segscore.files.running.cluster._PATIENCE_SECONDS", 2)
    dashboard = f"127.0.0.1:{cluster.scheduler.http_server.port}"
    for address in (dashboard, f"http://{dashboard}/status", next(iter(cluster.scheduler.workers))):
        with pytest.raises(ConnectionError, match="give the address"):
            next(run_on_cluster(address, abs, lambda _: [1], []))


def test_a_run_waits_for_the_first_worker_and_checks_it(caplog, tmp_path):
    with local_cluster(0) as empty, watching(empty, update_graph=lambda *args, **kwargs: scaling.start()):
        scaling = threading.Timer(0.5, empty.scale, [1])
        with pytest.raises(FileNotFoundError, match="cannot see"):
            run(empty, portions=[1], paths=[tmp_path / "gone"])
    assert caplog.text.count("waiting for the Dask cluster to get a worker") == 1


def test_a_scheduler_that_goes_away():
    with local_cluster(0) as empty, watching(empty, update_graph=lambda *args, **kwargs: closing.start()):
        closing = threading.Timer(0.2, empty.close)
        with pytest.raises(ConnectionError, match="dropped the run"):
            run(empty, portions=[1])
        closing.join()
