"""Forking a worker, which then has the kernels and the libraries at once, where that is safe.

A fork copies locks, but not the threads that hold them. So only the command forks, since nothing else runs in
its process; and only on Linux, which can tell that no library has started a thread since the command began.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

_first_threads: set[Path] = set()


def allow_forks() -> None:
    """Say that the process is ours. Its threads so far are those of NumPy's BLAS, which expects forks."""
    global _first_threads
    _first_threads = _threads() if sys.platform == "linux" else set()


def can_fork() -> bool:
    """Whether a `Fork` is safe now."""
    return bool(_first_threads) and _threads() <= _first_threads


def _threads() -> set[Path]:
    """This process's threads, or none if the system does not list them."""
    with suppress(OSError):
        return set(Path("/proc/self/task").iterdir())
    return set()


class Fork:
    """A copy of this process that calls `serve` with two pipes and ends. It is used like a `Popen`."""

    def __init__(self, serve: Callable[[IO[bytes], IO[bytes]], None]) -> None:
        (requests, stdin), (stdout, answers), parent = os.pipe(), os.pipe(), os.getpid()
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        with os.fdopen(requests, "rb") as own_input, os.fdopen(answers, "wb") as own_output:
            try:
                self._pid = os.fork()
                if not self._pid:
                    os.setsid()
                    self.stdin.close()  # So that it stops when the parent is gone.
                    self.stdout.close()
                    for stream in (1, 2):
                        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                    serve(own_input, own_output)
            finally:
                if os.getpid() != parent:
                    os._exit(0)

    def kill(self) -> None:
        with suppress(ProcessLookupError):  # If SIGCHLD is ignored, one that has ended leaves no trace.
            os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> None:
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
