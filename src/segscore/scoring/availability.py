"""Which scores of the catalogue a run has, and what outputs say of how they were measured."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from segscore.backends.form import Form
from segscore.labels.scheme import Labels
from segscore.scoring.catalogue import CATALOGUE, PER_CLASS, Score
from segscore.storage.columns import Measure
from segscore.storage.measured import Measured
from segscore.support.errors import InputError, Remedy, abridge


def require_settings(score: Score, measures: Iterable[Measure]) -> None:
    """Raise unless some measures give a score."""
    measure = score.giver(measures)
    if score.measure and measure is None:
        raise InputError(
            f"{score.name} comes from the measure {score.measure}, and these counts were made without it",
            [Remedy(f"count again with measures=[{score.measure}()], or eval --scores {score.name}")],
        )
    if _lacks_setting(score, measure):
        raise InputError(
            f"{score.name} needs a {score.setting}, which has no default",
            [Remedy(f"count with {score.measure}({score.setting}=...), or eval --{score.setting}")],
        )


def require_one_class_per_pixel(score: Score, of_channels: bool) -> None:
    """Raise for a score of a whole confusion matrix, which channels do not have."""
    if of_channels and score.kind == "overall":
        raise InputError(
            f"{score.name} needs one class per pixel, and channels may overlap",
            [Remedy("take a score per channel, a mean of those, or micro_dice")],
        )


def refuse_for_bins(form: Form, absent: str | None, **of_samples: object) -> None:
    """Raise for options that mean nothing to curves or a calibration. `of_samples` need samples."""
    if given := [name for name, value in of_samples.items() if value is not None]:
        cause = f"{form.description} pool all pixels, and have no samples to divide up"
        raise InputError(cause, [Remedy("for the whole run", dict.fromkeys(given))])
    if absent not in (None, "skip"):
        cause = f"{form.description} have no policy for absent classes: a mean skips what is undefined"
        raise InputError(cause, [Remedy("", {"absent": None})])


def require_measured(
    score: Score, labels: Labels, measured: Measured | None, classes: Collection[int] = ()
) -> None:
    """Raise unless a run has a score, for each of the `classes`."""
    require_settings(score, measured.measures if measured else ())
    if score.measure and measured and (left_out := sorted(set(classes) - measured.classes)):
        covered = [labels.names[index] for index in sorted(measured.classes)]
        raise InputError(
            f"{score.name} was not measured for {abridge(labels.names[index] for index in left_out)} in "
            "every sample, since measures cover only the classes that were in the means while counting",
            [Remedy("for the classes that were", {"mean_over": covered})] if covered else [],
        )


def measured_scores(
    measured: Measured | None, classes: Collection[int] = (), headlines: bool = False
) -> list[str]:
    """The per-class scores, and perhaps headlines, that a run's measures give, if they cover the classes."""
    if measured is None or not measured.classes.issuperset(classes):
        return []
    names = []
    for score in CATALOGUE.values():
        if score.kind == "per class" or (headlines and score.among):
            measure = score.giver(measured.measures)
            if measure and not _lacks_setting(score, measure):
                names.append(score.name)
    return names


def _lacks_setting(score: Score, measure: Measure | None) -> bool:
    """Whether the measure that gives a score was left without a setting that the score needs."""
    return score.setting is not None and getattr(measure, score.setting) is None


def ignored_values(labels: Labels, channels: Collection[Iterable[int]]) -> list[int]:
    """The ignored values as outputs list them: those of all `channels` if there are any, or the labels'."""
    return sorted(set[int]().union(*channels)) if channels else list(labels.ignore)


def unit_of(score: Score, measured: Measured | None) -> str | None:
    """The unit of a score as outputs name it, or None for a fraction."""
    return measured.unit_of(score.unit) if score.unit and measured else None


def settings_of(names: Iterable[str], measured: Measured | None) -> dict[str, str]:
    """How the measures behind some per-class scores were taken, as outputs state it."""
    settings: dict[str, str] = {}
    for score in map(PER_CLASS.__getitem__, names):
        if measured and (measure := score.giver(measured.measures)):
            settings |= measured.stated(measure)
            settings |= {"unit": measured.unit_of("length")} if score.counts_empty else {}
    return settings
