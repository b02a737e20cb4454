"""The threads that count on the CPU, and the locks of the package. All survive a fork.

Numba's `parallel=True` is not used: its OpenMP layer kills forked children, and its work queue aborts
when two threads call it.
"""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue

from segscore.support.commit import Step, commit
from segscore.support.cores import usable_cores

# Guards short steps on shared state. A fork waits for it, so a child never sees half an update.
LOCK = threading.RLock()
# Guards compiling, which takes seconds. A thread may take it while it holds `LOCK`, but never the reverse.
COMPILE_LOCK = threading.RLock()

_limit: int | None = None
_single_threaded = ContextVar("single_threaded", default=False)
_tasks: SimpleQueue[_Task] = SimpleQueue()
_workers = 0


def set_num_threads(n: int | None) -> None:
    """Limit the threads that count on the CPU.

    Parameters
    ----------
    n : int or None
        The most that one call may use. None restores the default: the cores that this process may use, within
        a container's quota.

    Raises
    ------
    ValueError
        If `n` is below 1.

    Examples
    --------
    >>> set_num_threads(1)
    >>> set_num_threads(None)
    """
    global _limit
    _limit = checked_threads(n)


def checked_threads(n: int | None) -> int | None:
    """A user's number of threads, or None for the default."""
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    return None if n is None else operator.index(n)


def get_num_threads() -> int:
    """The most threads that one call may use."""
    if _single_threaded.get():
        return 1
    return usable_cores() if _limit is None else _limit


@contextmanager
def single_threaded() -> Iterator[None]:
    """Count on this thread only, for callers that already run one thread per core."""
    token = _single_threaded.set(True)
    try:
        yield
    finally:
        _single_threaded.reset(token)


def run_on_pool(work: Callable[[], None], threads: int) -> None:
    """Call `work` here and on up to `threads - 1` workers, and wait for the calls that began.

    Each call must take what is left of the common work, since a busy or slow worker may never make its own.
    `work` must also hold all memory that it touches, in case Ctrl-C strikes just before the wait.
    """
    if threads <= 1:
        work()
        return
    task = _Task(work)
    try:
        commit(_invitations(task, threads - 1))
        work()
    finally:
        task.close()


def steps_on_pool(work: Step, threads: int) -> list[Step]:
    """`run_on_pool` as the steps of a commit, for a kernel that itself waits until all the work is done."""
    return [*_invitations(_Task(work), threads - 1), work]


def _invitations(task: _Task, workers: int) -> list[Step]:
    """The steps that offer a task to so many workers, which are started if there are fewer."""
    global _workers
    with LOCK:
        while _workers < workers:
            threading.Thread(target=_serve, args=(_tasks,), name="segscore", daemon=True).start()
            _workers += 1
        return [partial(_tasks.put, task)] * workers


class _Task:
    """An invitation to call `work`, which holds until it is closed."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work: Callable[[], object] | None = work
        self._gate = threading.Lock()
        self._running: list[threading.Lock] = []
        self._error: BaseException | None = None

    def run(self) -> None:
        running = threading.Lock()
        with running:
            with self._gate:
                work = self._work
                if work is None:
                    return
                self._running.append(running)
            try:
                work()
            except BaseException as error:
                self._error = error

    def close(self) -> None:
        with self._gate:
            self._work = None
        while self._running:
            try:
                with self._running[-1]:
                    self._running.pop()
            except BaseException as interruption:  # Ctrl-C waits too: the caller may free what they read.
                self._error = interruption
        if self._error is not None:
            raise self._error


def _serve(tasks: SimpleQueue[_Task]) -> None:
    while True:
        tasks.get().run()


def _forget_workers() -> None:
    """A forked child has none of its parent's workers."""
    global _tasks, _workers
    _tasks = SimpleQueue()
    _workers = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
    for _lock in (COMPILE_LOCK, LOCK):  # Before a fork, Python takes the last one first.
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
