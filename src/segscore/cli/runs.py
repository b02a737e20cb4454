"""The commands that work on saved counts: `report` and `compare`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from segscore.cli.outputs import (
    AbsentOption,
    CsvOption,
    HtmlOption,
    JsonOption,
    MeanOverOption,
    Outputs,
    SaveOption,
)
from segscore.confusion import ConfusionMatrix, load


def report(
    counts: Annotated[list[Path], typer.Argument(help="Files written by --save.", show_default=False)],
    drop_samples: Annotated[
        bool,
        typer.Option(
            "--drop-samples", help="Keep the pooled counts only, to merge datasets that share file names."
        ),
    ] = False,
    absent: AbsentOption = None,
    mean_over: MeanOverOption = None,
    json: JsonOption = None,
    csv: CsvOption = None,
    html: HtmlOption = None,
    save: SaveOption = None,
) -> None:
    """Merge saved counts and score them again."""
    outputs = Outputs(absent, mean_over, json, csv, html, save)
    _spare_inputs(counts, outputs)
    total = _merged(counts, drop_samples)
    outputs.check(total.labels)
    outputs.write(total)


def _merged(paths: Sequence[Path], drop_samples: bool) -> ConfusionMatrix:
    places = [path.resolve() for path in paths]
    if twice := [path for k, path in enumerate(paths) if places[k] in places[:k]]:
        raise ValueError(f"{twice[0]} is given twice, and would be counted twice")
    runs = (load(path).without_samples() if drop_samples else load(path) for path in paths)
    total = next(runs)
    for path, run in zip(paths[1:], runs, strict=True):
        try:
            total += run
        except ValueError as error:
            earlier = paths[0] if path is paths[1] else "the files before it"
            raise ValueError(f"cannot merge {path} with {earlier}: {error}") from None
    return total


def _spare_inputs(paths: Sequence[Path], outputs: Outputs) -> None:
    """Only `--save` may take the place of saved counts."""
    places = {path.resolve() for path in paths}
    for flag, path in outputs.files().items():
        if flag != "--save" and path.resolve() in places:
            raise ValueError(f"{flag} would overwrite the counts in {path}")
