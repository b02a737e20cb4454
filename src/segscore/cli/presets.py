"""`segscore presets`."""

from __future__ import annotations

import click

from segscore.cli.command import command
from segscore.labels.presets import built_in, preset_file, preset_names


@command("presets", {}, click.Argument(["name"], required=False))
def presets(name: str | None) -> None:
    """List the presets, or print the TOML file of one as a template for --labels."""
    if name is not None:
        print(preset_file(name).read_text(encoding="utf-8"), end="")
        return
    for each in preset_names():
        dataset = built_in(each)
        print(f"{each:<14}{len(dataset.raw):>4} classes  {dataset.description}")
