"""`segscore inspect`."""

from __future__ import annotations

from typing import Annotated

import typer

from segscore.cli.outputs import show


def inspect(
    truth: Annotated[str, typer.Argument(help="A folder of true masks, or one file.")],
    pred: Annotated[str | None, typer.Argument(help="A folder of predictions, or one file.")] = None,
    threads: Annotated[
        int | None,
        typer.Option("--threads", metavar="N", min=1, help="Default: one per core.", show_default=False),
    ] = None,
) -> None:
    """Say what some masks hold, and print the eval command that scores them."""
    from segscore.files.inspecting import inspection, text

    findings = inspection.inspect(truth, pred, threads)
    show(*text.findings_text(findings))
    if not findings.guesses:
        raise typer.Exit(1)
