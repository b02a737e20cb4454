"""Running the portions of a folder evaluation on a `dask.distributed` cluster."""

from __future__ import annotations

import asyncio
import logging
import operator
import os
import pickle
import socket
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

from segscore.support.optional import require
from segscore.support.threads import single_threaded
from segscore.support.version import VERSION

Portion = TypeVar("Portion")
Result = TypeVar("Result")

distributed = require("distributed", "A scheduler address", '".[dask]"')

# Calls a pickled function. Dask unpickles a task while it reads its own messages, so one that named segscore
# would bring down any worker that lacks it. This way that is an error of the task.
_call_pickled = require("toolz", "A scheduler address").compose(operator.call, pickle.loads)

_HINT = "give the address that `dask scheduler` prints, such as tcp://HOST:8786"
_PATIENCE_SECONDS = 5
# Enough to keep each thread busy behind a slow task (the folder row of bench/test_integrations.py).
_TASKS_PER_THREAD = 4


def run_on_cluster(
    scheduler: str,
    work: Callable[[Portion], Result],
    portions: Callable[[int], Iterable[Portion]],
    paths: Iterable[str | os.PathLike[str]],
) -> Generator[Result, None, None]:
    """Yield `work(portion)` for each portion, in order and once each, however often Dask has to run it.

    `portions` is told how many threads the cluster has, which may be 0 for now.
    `work` must be picklable and pure. Every worker must be able to see the absolute `paths`.
    """
    # On a thread of its own, since a notebook already runs an event loop on this one.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _require_scheduler(scheduler)).result()
    check = partial(_require_setup, VERSION, [os.fspath(path) for path in paths])
    # A plain `with` would make it the current client of the caller's code too.
    with closing(distributed.Client(scheduler, set_as_default=False, name="segscore")) as client:
        _check_workers(client, check)
        try:
            waiting = deque(portions(sum(client.nthreads().values())))
            yield from _in_order(client, partial(_run_task, work, check), waiting)
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                f"one task killed each worker that ran it, the last being {error.last_worker.address}; "
                "their logs say why, and too little memory is the usual cause"
            ) from None
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise ConnectionError(f"the Dask scheduler at {scheduler} dropped the run: {error}") from None


async def _require_scheduler(address: str) -> None:
    """Raise unless a scheduler answers. A `Client` would wait for ever on a port that stays silent."""
    try:
        credentials = distributed.Security().get_connection_args("client")
        async with distributed.rpc(address, connection_args=credentials) as peer:
            kind = (await asyncio.wait_for(peer.identity(), _PATIENCE_SECONDS))["type"]
    except TimeoutError:
        raise ConnectionError(
            f"no Dask scheduler answered at {address} within {_PATIENCE_SECONDS} seconds; {_HINT}"
        ) from None
    except Exception as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {address!r} ({error}); {_HINT}") from error
    if kind != "Scheduler":
        raise ConnectionError(f"{address} is a Dask {kind.lower()}; give the address of its scheduler")


def _check_workers(client: Any, check: Callable[[], None]) -> None:
    """Run `check` on each worker before any work is done. One that has just died is Dask's to deal with."""
    for address, outcome in client.run(_call_pickled, pickle.dumps(check), on_error="return").items():
        if isinstance(outcome, ImportError):
            raise ModuleNotFoundError(f"the Dask worker at {address} cannot import segscore: {outcome}")
        if isinstance(outcome, FileNotFoundError | ValueError):
            raise outcome


def _in_order(client: Any, task: Callable[[Portion], Result], portions: deque[Portion]) -> Iterator[Result]:
    """The result of each portion. Only a few are submitted ahead, so that results do not pile up."""
    pending: deque[Any] = deque()
    noticed = False
    while pending or portions:
        threads = sum(client.nthreads().values())  # Asked each time, since a cluster may grow.
        if not threads and not noticed:
            logging.getLogger("segscore").warning("waiting for the Dask cluster to get a worker")
            noticed = True
        # An adaptive cluster grows with its queue, so a small one is given more than it can start on.
        while portions and len(pending) < _TASKS_PER_THREAD * max(threads, 8):
            call = pickle.dumps(partial(task, portions.popleft()))
            pending.append(client.submit(_call_pickled, call, key=f"segscore-{uuid.uuid4()}"))
        try:
            pending[0].exception(timeout=1)  # Waits for it to end, well or badly.
        except TimeoutError:
            continue
        yield pending.popleft().result()


def _run_task(work: Callable[[Portion], Result], check: Callable[[], None], portion: Portion) -> Result:
    """What a Dask worker does with one portion."""
    check()  # This worker may have joined after the others were checked.
    try:
        with single_threaded(), _room_on_the_heap():
            return work(portion)
    except (OSError, ValueError) as error:
        # Dask pickles the whole chain, and sends a bare Exception if one link fails, as GDAL's errors do.
        error.__cause__ = error.__context__ = None
        raise


@contextmanager
def _room_on_the_heap() -> Iterator[None]:
    """Keep 2 MB free below a block that is in use, where malloc cannot hand it back to the system.

    Dask starts workers with MALLOC_TRIM_THRESHOLD_ at 64 KB, so each strip or tile would be decoded into
    fresh pages. The folder row of bench/test_integrations.py would take 1.6 times the CPU time, NIfTI files
    twice, and small GeoTIFFs 1.5 times. Smaller strips would mend only the first two: GDAL allocates its own.
    """
    blocks = [bytearray(1 << 15) for _ in range(64)]
    del blocks[:-1]
    yield


def _require_setup(version: str, paths: Sequence[str]) -> None:
    """Raise unless the worker that runs this has the same version of segscore, and can read the paths."""
    worker = f"a Dask worker on {socket.gethostname()}"
    if version != VERSION:
        raise ValueError(f"{worker} has segscore {VERSION}, but this is {version}")
    for path in paths:
        if not os.access(path, os.R_OK):
            raise FileNotFoundError(
                f"{worker} cannot see {path}; every worker needs to read the files under the same paths"
            )
