"""What an accumulator knows of its run besides the counts: what was left out, and which defaults hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import PRESENTATION, Absent, ClassRefs, Labels
from segscore.support.errors import InputError, Remedy

# Why a pixel of the truth is not scored. Where several reasons hold, the first of them counts.
DROP_REASONS = ("mask", "no_data", "unknown_colors", "ignored")
# Why a file in one of the folders is not scored.
PASS_REASONS = ("not_masks", "naming", "not_listed", "links")


class Coverage(NamedTuple):
    """How much of some folders was scored.

    `passed_over` counts files by reason. `dropped` is samples by `DROP_REASONS`, in pixels; once the samples
    are gone, only its sums mean anything.
    """

    files: int
    passed_over: Mapping[str, int]
    dropped: NDArray[np.int64]

    def plus(self, other: Coverage) -> Coverage:
        passed_over = {why: self.passed_over[why] + other.passed_over[why] for why in PASS_REASONS}
        return Coverage(self.files + other.files, passed_over, np.concatenate([self.dropped, other.dropped]))

    def pooled(self) -> Coverage:
        """The same for counts whose samples were dropped."""
        return self._replace(dropped=self.dropped.sum(axis=0, keepdims=True))

    def to_dict(self) -> dict[str, Any]:
        return {
            "files_scored": self.files,
            "files_passed_over": dict(self.passed_over),
            "pixels_dropped": dict(zip(DROP_REASONS, self.dropped.sum(axis=0).tolist(), strict=True)),
        }


class Provenance(NamedTuple):
    """Kept beside the counts, and merged and saved with them."""

    # None unless all counts came from files.
    coverage: Coverage | None = None
    # The command's policy for per-sample means, which in Python never follows the labels.
    sample_absent: Absent = "skip"
    # Of "absent", "mean_over" and "sample_absent", those on which merged runs disagree.
    undecided: frozenset[str] = frozenset()
    # The pixels that `update` was given, if their number could show that a foreground was ignored.
    pixels: float = 0

    def plus(self, other: Provenance) -> Provenance:
        """For the sum of two runs that both hold counts."""
        coverage = self.coverage.plus(other.coverage) if self.coverage and other.coverage else None
        undecided = self.undecided | other.undecided
        if self.sample_absent != other.sample_absent:
            undecided |= {"sample_absent"}
        return Provenance(coverage, self.sample_absent, undecided, self.pixels + other.pixels)


class Run(NamedTuple):
    """What decides an accumulator's defaults. It `is_blank` until it has counted something."""

    labels: Labels
    provenance: Provenance
    is_blank: bool


def merged(first: Run, second: Run) -> tuple[Labels, Provenance]:
    """The labels and the provenance of the sum of two runs. Raises if they count different things."""
    labels, differences = first.labels, first.labels.differences(second.labels)
    if blocking := [text for field, text in differences.items() if field not in PRESENTATION]:
        raise ValueError(f"counts with different labels cannot be added ({'; '.join(blocking)})")
    if first.is_blank and labels.absent == "skip" and labels.mean_over is None:
        # A new accumulator with no defaults of its own takes those of its first run.
        if differences:
            labels = labels.replace(absent=second.labels.absent, mean_over=second.labels.mean_over)
        return labels, second.provenance
    if second.is_blank and not first.is_blank:
        return labels, first.provenance
    known = second.provenance if first.is_blank else first.provenance.plus(second.provenance)
    return labels, known._replace(undecided=known.undecided.union(differences) - {"colors"})


def decided(run: Run, absent: Absent | None, mean_over: ClassRefs | None) -> tuple[Labels, Provenance]:
    """The labels and the provenance of a run whose defaults become those that are given."""
    labels, known = run.labels, run.provenance
    require_decided(known.undecided, absent, mean_over, len(labels))
    labels = labels.replace(absent=absent or labels.absent, mean_over=mean_over or labels.mean_over)
    return labels, known._replace(sample_absent=absent or known.sample_absent, undecided=frozenset())


def require_decided(undecided: frozenset[str], absent: object, mean_over: object, classes: int) -> None:
    """Raise unless the caller has named each convention on which the runs disagree."""
    options: dict[str, Any] = {}
    if absent is None and not undecided.isdisjoint({"absent", "sample_absent"}):
        options["absent"] = "skip"
    if mean_over is None and "mean_over" in undecided:
        options["mean_over"] = range(classes)
    if options:
        raise InputError(
            f"the runs have different defaults for {' and '.join(options)}",
            [Remedy("name your own, or for the plain mean", options)],
        )
