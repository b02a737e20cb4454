"""Worker processes, for runs of so many small files that threads would only queue for the GIL.

They are plain subprocesses: a fork is unsafe beside threads, and `multiprocessing`'s other ways of starting
import the user's script again.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_START = "import sys; sys.path[:] = sys.argv[1:]; from segscore.files.running.processes import serve; serve()"
_MORE, _RESULT, _ERROR = "more", "result", "error"


class WorkerProcess:
    """A process that runs `work` once, on the batches that it asks for."""

    def __init__(self, work: Callable[[Iterable[Any]], Any]) -> None:
        self._work, self._busy = work, False
        if not Path(sys.executable or "").name.lower().startswith("python"):
            raise FileNotFoundError("Python is embedded in another program")
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        pipes: dict[str, Any] = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        # In a session of its own, so that Ctrl-C reaches only this process, which then ends it.
        self._process: Any = subprocess.Popen(command, **pipes, start_new_session=True)

    def __call__(self, batches: Iterable[Any]) -> Any:
        """The result, or None if the process ended before it took a batch."""
        pending = iter(batches)
        try:
            _send(self._process.stdin, self._work)
            while (message := pickle.load(self._process.stdout))[0] == _MORE:
                batch = next(pending, None)
                self._busy |= batch is not None
                _send(self._process.stdin, batch)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            if self._busy:
                raise ChildProcessError("a worker process died; a run on one thread has none") from None
            return None
        if message[0] == _ERROR:
            raise message[1]
        return message[1]

    def dismiss(self) -> None:
        """The batches have run out, so do not wait for a process that is still starting."""
        if not self._busy:
            self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()


def serve() -> None:
    """The other end, which stops by itself when the pipe closes."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the answers.

    def batches() -> Iterator[Any]:
        _send(answers, (_MORE,))
        while (batch := pickle.load(requests)) is not None:
            yield batch
            _send(answers, (_MORE,))

    work = pickle.load(requests)
    try:
        _send(answers, (_RESULT, work(batches())))
    except Exception as error:
        _send(answers, (_ERROR, error))


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
