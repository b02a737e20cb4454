"""Worker processes, for runs of so many small files that threads would only queue for the GIL.

Where no fork is safe they are plain subprocesses, since `multiprocessing`'s other ways of starting import the
user's script again. loky does not, but it is about 10% slower on the folders of small files in
bench/test_files.py, prints tracebacks at Ctrl-C, and leaves its processes running if the parent is killed.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any, TypeAlias

from segscore.files.running.forking import Fork, can_fork

# A function of all the portions that one worker gets. For a process, it must be picklable.
Work: TypeAlias = Callable[[Iterable[Any]], Any]

_START = "import sys; sys.path[:] = sys.argv[1:]; from segscore.files.running.processes import serve; serve()"
_DIED = "a worker process died, perhaps for lack of memory; with --threads 1 or threads=1, none is started"
# What a process sends: a request for a portion, any number of times, and then its result or its error.
_MORE, _RESULT, _ERROR = "more", "result", "error"


@contextmanager
def in_processes(work: Work, count: int) -> Iterator[list[Work]]:
    """Up to `count` functions like `work`. The first runs here, and each other in a process of its own.

    If no process can be started, there is just the first. None outlives the `with` block.
    """
    processes: list[WorkerProcess] = []

    def here(portions: Iterable[Any]) -> Any:
        try:
            return work(portions)
        finally:
            for process in processes:
                process.dismiss()

    with ExitStack() as stack:
        with suppress(OSError):
            for _ in range(count - 1):
                processes.append(stack.enter_context(closing(WorkerProcess(work))))
        yield [here, *processes]


class WorkerProcess:
    """A process that runs `work` once, on the portions that it asks for."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._busy = False  # Whether it has taken a portion.
        # In a session of its own, so that Ctrl-C reaches only this process, which then ends it.
        self._process: Any = Fork(_serve) if can_fork() else _subprocess()

    def __call__(self, portions: Iterable[Any]) -> Any:
        """The result of `work`, or None if the process ended before it took a portion."""
        pending = iter(portions)
        try:
            _send(self._process.stdin, self._work)
            while (message := pickle.load(self._process.stdout))[0] == _MORE:
                portion = next(pending, None)
                self._busy |= portion is not None
                _send(self._process.stdin, portion)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            if self._busy:
                raise ChildProcessError(_DIED) from None
            return None
        if message[0] == _ERROR:
            raise message[1]
        return message[1]

    def dismiss(self) -> None:
        """End the process if it is still starting, since the portions have run out."""
        if not self._busy:
            self._process.kill()

    def close(self) -> None:
        """End the process, whatever it is doing."""
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()


def _subprocess() -> Popen[bytes]:
    if not Path(sys.executable or "").name.lower().startswith("python"):
        raise FileNotFoundError("Python is embedded in another program")
    command = [sys.executable, "-c", _START, *map(str, sys.path)]
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)


def serve() -> None:
    """The main function of a subprocess."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the answers.
    _serve(sys.stdin.buffer, answers)


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    """Do the work that is sent. It stops by itself when the pipe closes."""

    def portions() -> Iterator[Any]:
        _send(answers, (_MORE,))
        while (portion := pickle.load(requests)) is not None:
            yield portion
            _send(answers, (_MORE,))

    work = pickle.load(requests)
    try:
        _send(answers, (_RESULT, work(portions())))
    except Exception as error:
        _send(answers, (_ERROR, error))


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
