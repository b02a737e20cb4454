"""What it takes to set runs side by side: the same truth, the same measures, and a paired test."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from segscore.backends.form import require_same_form
from segscore.labels.scheme import PRESENTATION
from segscore.scoring.availability import settings_of
from segscore.scoring.object_formulas import require_same_objects
from segscore.scoring.resampling.intervals import Resampler
from segscore.scoring.resampling.summed_score import SummedScore
from segscore.scoring.results.sample_scores import SampleScores
from segscore.storage.sample_log import Samples, changed_truth
from segscore.storage.state import State
from segscore.support.errors import abridge

# Two models may store their predictions differently, and still be scored on the same thing.
_MAY_DIFFER = ("pred_map", "pred_ids", *PRESENTATION)


def undecided_defaults(runs: Mapping[str, State]) -> frozenset[str]:
    """The defaults on which some runs, by name, disagree. Raises if their labels count different things."""
    first, undecided = next(iter(runs.values())), frozenset[str]()
    for run in runs.values():
        require_same_form(first.form, run.form, "compared")
        differences = first.labels.differences(run.labels)
        if blocking := [text for field, text in differences.items() if field not in _MAY_DIFFER]:
            raise ValueError(f"the runs have different labels ({'; '.join(blocking)})")
        undecided = undecided.union(run.provenance.undecided, differences)
    return undecided


def require_same_samples(runs: Mapping[str, Samples]) -> None:
    """Raise unless some runs, by name, have the same named samples with the same truth."""
    (name, first), *others = runs.items()
    if any(None in samples.ids for samples in runs.values()):
        raise ValueError(
            "runs are paired by the ids of their samples, and some have none; pass ids= to every update"
        )
    for other_name, other in others:
        ids = {name: dict.fromkeys(first.ids), other_name: dict.fromkeys(other.ids)}
        only = {
            a: [each for each in ids[a] if each not in ids[b]]
            for a, b in zip(ids, reversed(ids), strict=True)
        }
        if sides := [f"only {run} has {abridge(own)}" for run, own in only.items() if own]:
            raise ValueError(
                f"the runs have different samples: {'; '.join(sides)}. Score them all on one list"
            )
        if changed := changed_truth(first, other):
            raise ValueError(
                f"the runs have different truth in the samples {abridge(changed)}: "
                f"the pixels per class differ between {name} and {other_name}. "
                "Score both against the same masks, at the same size and with the same weights"
            )


def require_same_pixels(truth: Mapping[str, Any]) -> None:
    """Raise unless some runs, by name, have as many true pixels of each class."""
    first, pixels = next(iter(truth.items()))
    if others := [name for name, own in truth.items() if not np.allclose(own, pixels, rtol=1e-11, atol=0)]:
        raise ValueError(
            f"the runs have different truth: the pixels per class differ between {first} and {others[0]}"
        )


def common_settings(score: SummedScore, runs: Mapping[str, Samples]) -> dict[str, str]:
    """How all runs measured the score. Raises if they did so in different ways."""
    ways = []
    for samples in runs.values():
        score.require_measured(samples)
        if samples.measured and (measure := score.score.giver(samples.measured.measures)):
            unit, axes = samples.measured.unit_of(score.score.unit or "length"), samples.measured.axes
            unit += f" along {axes} axes" * (axes > 0 and score.score.unit != "volume")
            ways.append(f"{measure} in {unit}" if measure._USES_SPACING else str(measure))
    if len(set(ways)) > 1:
        raise ValueError(
            f"the runs were measured in different ways: {' against '.join(dict.fromkeys(ways))}; "
            "count them again with the same settings"
        )
    if ways and measure:
        require_same_objects(measure, runs)
    return settings_of([score.name.per_class.name], samples.measured)


def empty_cases(score: SummedScore, samples: Samples) -> dict[str, int] | None:
    """How many pairs of sample and class behind a surface score have one side empty."""
    if not score.score.counts_empty:
        return None
    cases = SampleScores(samples, "skip", range(len(samples.labels)), score.name.of_groups).empty_cases
    return {name: sum(cases[name][k] for k in score.members) for name in ("pred_empty", "truth_empty")}


def milder_swaps(value: Callable[[Any], Any], totals: tuple[Any, Any], halves: tuple[Any, Any]) -> Any:
    """How many swaps of two runs' predictions give a smaller difference in `value` than there is.

    `totals` are each run's sums over all samples. `halves` have a row for each swap: the sums over the
    samples that it swaps.
    """
    (a, b), moved = totals, halves[1] - halves[0]
    before, after = value(a), value(b)
    margin = 1e-12 * np.maximum(1, np.maximum(abs(before), abs(after)))  # Keeps rounding from breaking a tie.
    with np.errstate(invalid="ignore"):
        return np.sum(abs(value(b - moved) - value(a + moved)) < abs(after - before) - margin, axis=0)


def p_value(milder: Any, resampler: Resampler) -> Any:
    """Two-sided. The observed arrangement counts as one of the draws, which keeps the test to its level."""
    if resampler.tries_all_halves:
        return 1 - milder / 2**resampler.units
    # Swapping none and swapping all always tie, which chance draws among few units could miss.
    least = math.ldexp(2, -resampler.units)
    return np.maximum((1 + resampler.resamples - milder) / (1 + resampler.resamples), least)
