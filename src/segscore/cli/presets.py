"""`segscore presets`."""

from __future__ import annotations

from typing import Annotated

import typer

from segscore.labels.presets import built_in, preset_file, preset_names


def presets(
    name: Annotated[
        str | None, typer.Argument(help="Print this preset's TOML file.", show_default=False)
    ] = None,
) -> None:
    """List the presets, or print one as a template for --labels."""
    if name is not None:
        print(preset_file(name).read_text(encoding="utf-8"), end="")
        return
    for each in preset_names():
        dataset = built_in(each)
        print(f"{each:<14}{len(dataset.raw):>4} classes  {dataset.description}")
