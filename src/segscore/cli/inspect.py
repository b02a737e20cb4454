"""`segscore inspect`."""

from __future__ import annotations

import sys

import click

from segscore.cli.command import command, option
from segscore.cli.outputs import show
from segscore.support.threads import checked_threads


@command(
    "inspect",
    {"Options": [option("--threads", "N", "Default: one per core.", type=int)]},
    click.Argument(["truth"]),
    click.Argument(["pred"], required=False),
)
def inspect(truth: str, pred: str | None, threads: int | None) -> None:
    """Say what some masks hold, and print the eval command that scores them.

    TRUTH is a folder of true masks, or one file. PRED is the same for predictions.
    """
    from segscore.files.inspecting import inspection, text

    findings = inspection.inspect(truth, pred, checked_threads(threads))
    show(*text.findings_text(findings))
    if not findings.guesses:
        sys.exit(1)
