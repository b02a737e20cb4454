"""The `segscore` command."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import segscore
from segscore.cli import evaluate, presets, runs
from segscore.report.text import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("eval")(evaluate.evaluate)
app.command()(evaluate.demo)
app.command()(runs.report)
app.command()(runs.compare)
app.command()(presets.presets)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"segscore {segscore.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Exact, fast scores for semantic segmentation."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Bad input ends with a message and status 1, Ctrl-C with status 130."""
    if arguments is None:
        # The process is ours. Collecting while Numba loads, and again at exit, is a tenth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="segscore")
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        text = str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename and error.strerror:
            text = f"{error.filename}: {error.strerror}"
        print("Error:", "\n  ".join(map(printable, text.split("\n  "))), file=sys.stderr)
        sys.exit(1)
