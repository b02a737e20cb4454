"""The commands that work on saved counts: `report`, `compare` and `table`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import click

from segscore.cli.command import command, flag, option, repeated
from segscore.cli.options import BY, JSON, MEANS, OUTPUT, RESAMPLING, SCORES
from segscore.cli.outputs import CHECK_FAILED, Outputs, show, tell
from segscore.labels.scheme import Absent
from segscore.loading import load
from segscore.report.text import printable
from segscore.scoring.names import ScoreName
from segscore.scoring.resampling import paired_test
from segscore.scoring.resampling.intervals import Method
from segscore.scoring.resampling.ranking import Test, ranked
from segscore.scoring.results.table import Table
from segscore.scoring.subsets import matcher
from segscore.storage.accumulator import Accumulator, state_of
from segscore.storage.provenance import require_decided
from segscore.storage.sample_ids import COMPARE, DROP_SAMPLES
from segscore.support.atomic_write import real_path
from segscore.support.errors import InputError, Remedy, in_context


@command(
    "report",
    {
        "Options": [
            flag("--drop-samples", "Keep the pooled counts only, to merge datasets that share file names.")
        ],
        "Scores": SCORES,
        "Output": OUTPUT,
    },
    click.Argument(["counts"], nargs=-1, required=True, type=Path),
)
def report(counts: Sequence[Path], drop_samples: bool, **arguments: Any) -> None:
    """Merge saved counts and score them again.

    COUNTS are files that --save wrote.
    """
    outputs = Outputs.among(arguments)
    save = outputs.save
    outputs.spare(counts, but="--save")
    if drop_samples:
        for name in outputs.needed_scores():
            if ScoreName.parse_any(name).per_sample:
                raise ValueError(f"{name} is a score of the samples, which --drop-samples drops")
    total = _merged(counts, drop_samples)
    outputs = _suited(outputs, total)
    outputs.check({state_of(total).form: total.labels})
    if save is not None and save.exists() and not state_of(total).sample_count:
        for path in counts:
            if path.samefile(save) and state_of(load(path)).sample_count:
                raise ValueError(
                    f"--save would overwrite {path} without its samples; save under another name"
                )
    outputs.write(total)


@command(
    "compare",
    {
        "Options": [
            option(
                "--score",
                "NAME",
                "A headline score, such as mean_dice, or sample_mean_dice per case. Default: miou.",
                default="miou",
            ),
            flag("--fail-if-worse", "Exit with status 3 if B is significantly worse than A."),
        ],
        "Test": [
            *RESAMPLING,
            option(
                "--method",
                "NAME",
                "Of the interval: jackknife (default), or percentile for the plain bootstrap.",
                default="jackknife",
            ),
        ],
        "Output": [*MEANS, JSON],
    },
    click.Argument(["a"], type=Path),
    click.Argument(["b"], type=Path),
)
def compare(a: Path, b: Path, score: str, fail_if_worse: bool, method: str, **arguments: Any) -> None:
    """Test whether two saved runs on the same samples really differ.

    A has the baseline's saved counts, and B the other run's.
    """
    outputs, name = Outputs.among(arguments), ScoreName.parse_any(score)
    outputs.spare([a, b])
    if fail_if_worse and name.score.better not in ("higher", "lower"):
        raise ValueError(
            f"neither a rise nor a fall of {score} is always worse, so --fail-if-worse cannot judge it"
        )
    first, second = _with_samples(a), _with_samples(b)
    outputs = _suited(outputs, first)
    outputs.check({state_of(first).form: first.labels})
    policy, classes = outputs.conventions(first.labels)
    result = paired_test.compare(
        first,
        second,
        score,
        **_test_of(arguments)._asdict(),
        absent=policy or (_sample_policy([first, second]) if name.per_sample else None),
        mean_over=None if name.of_groups and not outputs.mean_over else classes,
        method=cast(Method, method),
    )
    if outputs.json is not None:
        outputs.write_json(result.to_dict())
    if outputs.json != "-":
        show(f"A: {printable(a)}\nB: {printable(b)}", str(result))
    if fail_if_worse and result.significant and (result.difference < 0) == (name.score.better == "higher"):
        tell(f"Not met: B is significantly worse than A in {score}")
        sys.exit(CHECK_FAILED)


@command(
    "table",
    {
        "Options": [
            repeated(
                "--scores",
                "a,b",
                "The columns, such as miou,hd95. The first ranks the runs. Default: miou, auroc or ece.",
            ),
            flag("--per-class", "Add a column for each class."),
            BY,
            flag("--percent", "Multiply fractions by 100."),
            option("--format", "text|markdown|latex|csv", "How to print it. Default: text.", default="text"),
            *MEANS,
        ],
        "Test": RESAMPLING,
    },
    click.Argument(["runs"], nargs=-1, required=True, type=Path),
)
def table(runs: Sequence[Path], per_class: bool, percent: bool, **arguments: Any) -> None:
    """Rank saved runs on the same samples, and mark those that differ from the best.

    RUNS are files that --save wrote.
    """
    outputs, style = Outputs.among(arguments), arguments["format"]
    writers = {
        "text": Table.__str__,
        "markdown": Table.to_markdown,
        "latex": Table.to_latex,
        "csv": Table.to_csv,
    }
    if style not in writers:
        raise ValueError(f"--format is one of {', '.join(writers)}, not {style!r}")
    _require_distinct(runs)
    names, counts = outputs.score_names(), list(map(load, runs))
    outputs = _suited(outputs, counts[0])
    policy, classes = outputs.conventions(counts[0].labels)
    per_sample = not policy and any(ScoreName.parse_any(name).per_sample for name in names)
    states = dict(zip(_run_names(runs, counts), map(state_of, counts), strict=True))
    test = _test_of(arguments)
    sample_policy = _sample_policy(counts) if per_sample else None
    if names and not outputs.mean_over and all(ScoreName.parse_any(name).of_groups for name in names):
        classes = None
    result = ranked(
        states, names or None, per_class, outputs.by, percent, test, policy, classes, sample_policy
    )
    show(writers[style](result).removesuffix("\n"))


def _test_of(arguments: Mapping[str, Any]) -> Test:
    """From the options `RESAMPLING`."""
    clusters = None if arguments["clusters"] is None else matcher(arguments["clusters"])
    return Test(arguments["level"], arguments["seed"], arguments["resamples"], clusters)


def _suited(outputs: Outputs, run: Accumulator) -> Outputs:
    """The outputs `for_masks`, if the run has a mask for each class."""
    return outputs.for_masks(run.labels) if state_of(run).form.ignored else outputs


def _run_names(paths: Sequence[Path], runs: Sequence[Accumulator]) -> list[str]:
    """Each run's title, or else its file's name, or else as much of its path as tells it from the others."""
    ways = (
        [run.title or path.stem for path, run in zip(paths, runs, strict=True)],
        [path.stem for path in paths],
        [run.title or path.absolute().parent.name for path, run in zip(paths, runs, strict=True)],
    )
    return next((names for names in ways if len(set(names)) == len(paths)), list(map(str, paths)))


def _sample_policy(runs: Sequence[Accumulator]) -> Absent:
    """The policy for per-sample means that the runs were saved with. Raises if they disagree."""
    known = [state_of(run).provenance for run in runs]
    is_undecided = any("sample_absent" in each.undecided for each in known)
    if is_undecided or len({each.sample_absent for each in known}) > 1:
        require_decided(frozenset({"sample_absent"}), None, (), len(runs[0].labels))
    return known[0].sample_absent


def _with_samples(path: Path) -> Accumulator:
    run: Accumulator = load(path)
    if (form := state_of(run).form).bins:
        raise ValueError(
            f"{path} holds {form.description}, which pool all pixels and so have no samples for a paired "
            "test; `segscore table` sets such runs side by side"
        )
    if not state_of(run).sample_count:
        raise ValueError(f"{path} has no counts per sample: they were dropped, or some updates had no ids")
    return run


def _require_distinct(paths: Sequence[Path]) -> None:
    places = [real_path(path) for path in paths]
    if twice := [path for k, path in enumerate(paths) if places[k] in places[:k]]:
        raise ValueError(f"{twice[0]} is given twice, and would be counted twice")


def _merged(paths: Sequence[Path], drop_samples: bool) -> Accumulator:
    _require_distinct(paths)
    runs = (load(path).without_samples() if drop_samples else load(path) for path in paths)
    total: Accumulator = next(runs)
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
