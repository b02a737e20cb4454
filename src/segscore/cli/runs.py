"""The commands that work on saved counts: `report` and `compare`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, cast

import typer

from segscore.cli.outputs import (
    AbsentOption,
    CsvOption,
    HtmlOption,
    JsonOption,
    MeanOverOption,
    Outputs,
    SaveOption,
    ScoresOption,
    show,
)
from segscore.confusion import ConfusionMatrix, load
from segscore.report.text import printable
from segscore.scoring import paired_test
from segscore.scoring.intervals import Method
from segscore.scoring.names import ScoreName
from segscore.storage.accumulator import state_of
from segscore.storage.provenance import require_decided
from segscore.storage.sample_ids import COMPARE, DROP_SAMPLES
from segscore.support.atomic_write import real_path
from segscore.support.errors import InputError, Remedy, in_context


def report(
    counts: Annotated[list[Path], typer.Argument(help="Files written by --save.", show_default=False)],
    drop_samples: Annotated[
        bool,
        typer.Option(
            "--drop-samples", help="Keep the pooled counts only, to merge datasets that share file names."
        ),
    ] = False,
    scores: ScoresOption = None,
    absent: AbsentOption = None,
    mean_over: MeanOverOption = None,
    json: JsonOption = None,
    csv: CsvOption = None,
    html: HtmlOption = None,
    save: SaveOption = None,
) -> None:
    """Merge saved counts and score them again."""
    outputs = Outputs.among(locals())
    outputs.spare(counts, but="--save")
    total = _merged(counts, drop_samples)
    outputs.check(total.labels)
    if save is not None and save.exists() and not state_of(total).sample_count:
        for path in counts:
            if path.samefile(save) and state_of(load(path)).sample_count:
                raise ValueError(
                    f"--save would overwrite {path} without its samples; save under another name"
                )
    outputs.write(total)


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="The baseline's saved counts.", show_default=False)],
    b: Annotated[Path, typer.Argument(metavar="B", help="The other run's.", show_default=False)],
    score: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="A headline score, such as mean_dice, or sample_mean_dice per case."
        ),
    ] = "miou",
    clusters: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help="Samples whose ids give the same match (or first group) are one patient, video or site. "
            "'^[^_]+' takes all before the first underscore.",
            show_default=False,
        ),
    ] = None,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    resamples: Annotated[int, typer.Option(help="Draws for the interval, and for the test.")] = 1000,
    seed: Annotated[int, typer.Option(help="Seeds the draws.")] = 0,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="Of the interval: jackknife, or percentile for the plain bootstrap."
        ),
    ] = "jackknife",
    absent: AbsentOption = None,
    mean_over: MeanOverOption = None,
    json: JsonOption = None,
) -> None:
    """Test whether two saved runs on the same samples really differ."""
    outputs = Outputs.among(locals())
    outputs.spare([a, b])
    first, second = _with_samples(a), _with_samples(b)
    outputs.check(first.labels)
    policy, classes = outputs.conventions(first.labels)
    if policy is None and ScoreName.parse(score).per_sample:
        known = state_of(first).provenance._replace(measured=None).plus(state_of(second).provenance)
        require_decided(known.undecided & {"sample_absent"}, None, (), len(first.labels))
        policy = known.sample_absent
    result = paired_test.compare(
        first,
        second,
        score,
        level=level,
        seed=seed,
        resamples=resamples,
        clusters=None if clusters is None else _cluster_by(clusters),
        absent=policy,
        mean_over=classes,
        method=cast(Method, method),
    )
    if json is not None:
        outputs.write_json(result.to_dict())
    if json != "-":
        show(f"A: {printable(a)}\nB: {printable(b)}", str(result))


def _with_samples(path: Path) -> ConfusionMatrix:
    if not state_of(run := load(path)).sample_count:
        raise ValueError(f"{path} has no counts per sample: they were dropped, or some updates had no ids")
    return run


def _cluster_by(expression: str) -> Callable[[object], str | None]:
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise ValueError(
            f"--clusters takes a regular expression, and {expression!r} is none: {error}"
        ) from None

    def cluster(sample: object) -> str | None:
        match = pattern.search(str(sample))
        return None if match is None else match[min(pattern.groups, 1)]

    return cluster


def _merged(paths: Sequence[Path], drop_samples: bool) -> ConfusionMatrix:
    places = [real_path(path) for path in paths]
    if twice := [path for k, path in enumerate(paths) if places[k] in places[:k]]:
        raise ValueError(f"{twice[0]} is given twice, and would be counted twice")
    runs = (load(path).without_samples() if drop_samples else load(path) for path in paths)
    total = next(runs)
    for path, run in zip(paths[1:], runs, strict=True):
        try:
            total += run
        except ValueError as error:
            earlier = paths[0] if path is paths[1] else "the files before it"
            failure = in_context(f"cannot merge {path} with {earlier}: ", error)
            compared = shlex.join(["segscore", "compare", str(paths[0]), str(path)])
            words = {
                DROP_SAMPLES: Remedy("if they are different samples", {"drop_samples": True}),
                COMPARE: Remedy(
                    f"they have the same truth, so to set two models side by side, run {compared}"
                ),
            }
            raise InputError(failure.cause, [words.get(each, each) for each in failure.remedies]) from None
    return total
