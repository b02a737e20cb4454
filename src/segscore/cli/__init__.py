"""The `segscore` command."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence

import click

import segscore
from segscore.cli import evaluate, inspect, presets, runs
from segscore.cli.outputs import tell
from segscore.files.running.forking import allow_forks
from segscore.report.text import printable
from segscore.support.errors import COMMAND, InputError

# The exit status after Ctrl-C, as shells have it.
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were given, and not the alphabet's."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[
        evaluate.evaluate,
        inspect.inspect,
        evaluate.demo,
        runs.report,
        runs.compare,
        runs.table,
        presets.presets,
    ],
    context_settings={"max_content_width": 120, "help_option_names": ["-h", "--help"]},
)
@click.version_option(segscore.__version__, message="segscore %(version)s", help="Print the version.")
def app() -> None:
    """Exact, fast scores for semantic segmentation."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Bad input ends with a message and status 1, Ctrl-C with status 130."""
    if arguments is None:
        # The process is ours. Collecting while Numba loads, and again at exit, is a tenth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        allow_forks()
    try:
        app(arguments, prog_name="segscore")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        text = COMMAND.message(error) if isinstance(error, InputError) else str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename and error.strerror:
            text = f"{error.filename}: {error.strerror}"
        tell("Error: " + "\n  ".join(map(printable, text.split("\n  "))))
        sys.exit(1)
