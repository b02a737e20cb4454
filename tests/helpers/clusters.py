"""Real Dask clusters on loopback, for the tests and the benchmark."""

import os
import signal
from contextlib import contextmanager

from tests.helpers.needs import need

distributed = need("distributed")


def local_cluster(workers=2, **options):
    """Worker processes with one thread each."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )


@contextmanager
def watching(cluster, **hooks):
    """Call functions at the scheduler's events, which are named as the methods of `SchedulerPlugin`."""
    plugin = distributed.SchedulerPlugin()
    vars(plugin).update(hooks)
    cluster.scheduler.add_plugin(plugin, name="watching")
    try:
        yield
    finally:
        cluster.scheduler.remove_plugin("watching")


@contextmanager
def killing_a_worker(cluster, after):
    """Kill the worker that finishes task number `after`, so its results and its running task are lost."""
    finished, lost = [], []

    def transition(key, start, finish, *args, worker=None, **kwargs):
        if (start, finish) == ("processing", "memory"):
            finished.append(key)
            if len(finished) == after:
                os.kill(cluster.scheduler.workers[worker].pid, signal.SIGKILL)

    with watching(cluster, transition=transition, remove_worker=lambda worker, **_: lost.append(worker)):
        yield
    assert len(lost) == 1
    assert len(finished) > after
