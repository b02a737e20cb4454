"""The progress bar, which only a terminal gets."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# Is told how many tasks are done, and of how many.
Progress: TypeAlias = Callable[[int, int], None]


@contextmanager
def progress_bar(title: str = "scoring") -> Iterator[Progress]:
    """A function that moves a bar on stderr, or does nothing if that is no terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    screen = console.Console(stderr=True)
    # Refreshing by itself would take a thread, beside which no worker is forked.
    with progress.Progress(
        title, *columns, console=screen, auto_refresh=False, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
