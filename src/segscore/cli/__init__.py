"""The `segscore` command."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
import typer.core

import segscore
from segscore.cli import evaluate, inspect, presets, runs
from segscore.cli.outputs import tell
from segscore.report.text import printable
from segscore.support.errors import COMMAND, InputError


class _Command(typer.core.TyperCommand):
    """Refuses an option that is given twice with different values, where Typer would take the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options: Any = [each for each in self.params if each.param_type_name == "option"]
        takes_value = {name: each for each in options if not each.is_flag for name in each.opts}
        given: dict[str, str] = {}
        words = iter(args[: args.index("--")] if "--" in args else args)
        for word in words:
            name, equals, value = word.partition("=")
            if name in takes_value:
                value = value if equals else next(words, "")
                if given.setdefault(name, value) != value and not takes_value[name].multiple:
                    raise ValueError(f"{name} is given twice, as {given[name]!r} and {value!r}; give it once")
        return super().parse_args(ctx, args)


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("eval", cls=_Command)(evaluate.evaluate)
for command in (inspect.inspect, evaluate.demo, runs.report, runs.compare, runs.table, presets.presets):
    app.command(cls=_Command)(command)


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
    except (ValueError, OSError, ImportError, MemoryError) as error:
        text = COMMAND.message(error) if isinstance(error, InputError) else str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename and error.strerror:
            text = f"{error.filename}: {error.strerror}"
        tell("Error: " + "\n  ".join(map(printable, text.split("\n  "))))
        sys.exit(1)
