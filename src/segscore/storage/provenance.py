"""Where the counts came from: what was left out, what was measured, and which defaults hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import Absent
from segscore.storage.measured import Measured
from segscore.storage.origin import Origin
from segscore.support.errors import InputError, Remedy

# Why a pixel of the truth is not scored. Where several reasons hold, the first of them counts.
DROP_REASONS = ("mask", "no_data", "unknown_colors", "ignored")
# What became of a pixel of the truth that an aligned prediction does not cover, and no such reason drops.
UNCOVERED = ("missed", "dropped")
# Why a file in one of the folders is not scored.
PASS_REASONS = ("not_masks", "naming", "not_listed", "links")


class Coverage(NamedTuple):
    """How much of some folders was scored, and why the rest was not."""

    # The files that were scored, and the others by `PASS_REASONS`.
    files: int
    passed_over: Mapping[str, int]
    # Pixels, as samples by `DROP_REASONS`. Once the samples are gone, only its sums mean anything.
    dropped: NDArray[np.int64]
    # The same by `UNCOVERED`, or None unless predictions were aligned to the truth.
    uncovered: NDArray[np.int64] | None = None
    # The samples that had no prediction: those that were left out, and those that count as all missed.
    skipped: int = 0
    empty: int = 0

    def plus(self, other: Coverage) -> Coverage:
        passed_over = {why: self.passed_over[why] + other.passed_over[why] for why in PASS_REASONS}
        dropped, uncovered = np.concatenate([self.dropped, other.dropped]), None
        if self.uncovered is not None or other.uncovered is not None:
            uncovered = np.concatenate([self._uncovered_or_zeros(), other._uncovered_or_zeros()])
        missing = self.skipped + other.skipped, self.empty + other.empty
        return Coverage(self.files + other.files, passed_over, dropped, uncovered, *missing)

    def _uncovered_or_zeros(self) -> NDArray[np.int64]:
        if self.uncovered is None:
            return np.zeros((len(self.dropped), len(UNCOVERED)), np.int64)
        return self.uncovered

    def missing(self) -> dict[str, dict[str, int]]:
        """The JSON's entry for the samples that had no prediction, if there were any."""
        counts = {"skipped": self.skipped, "empty": self.empty}
        return {"missing_predictions": counts} if any(counts.values()) else {}

    def pooled(self) -> Coverage:
        """The same for counts whose samples were dropped."""
        uncovered = None if self.uncovered is None else self.uncovered.sum(axis=0, keepdims=True)
        return self._replace(dropped=self.dropped.sum(axis=0, keepdims=True), uncovered=uncovered)

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "files_scored": self.files,
            "files_passed_over": dict(self.passed_over),
            "pixels_dropped": dict(zip(DROP_REASONS, self.dropped.sum(axis=0).tolist(), strict=True)),
            **self.missing(),
        }
        if self.uncovered is not None:
            data["pixels_uncovered"] = dict(zip(UNCOVERED, self.uncovered.sum(axis=0).tolist(), strict=True))
            data["pixels_dropped"]["uncovered"] = data["pixels_uncovered"]["dropped"]
        return data


class Provenance(NamedTuple):
    """What an accumulator knows of its run besides the counts. It is merged and saved with them."""

    # None unless all counts came from files.
    coverage: Coverage | None = None
    # The command's policy for per-sample means, which in Python never follows the labels.
    sample_absent: Absent = "skip"
    # Of "absent", "mean_over" and "sample_absent", those on which merged runs disagree.
    undecided: frozenset[str] = frozenset()
    # The pixels that `update` was given, if their number could show that a foreground was ignored.
    pixels: float = 0
    # None until a sample has been measured.
    measured: Measured | None = None
    origin: Origin = Origin()

    def plus(self, other: Provenance) -> Provenance:
        """For the sum of two runs that both hold counts."""
        coverage = self.coverage.plus(other.coverage) if self.coverage and other.coverage else None
        undecided = self.undecided | other.undecided
        if self.sample_absent != other.sample_absent:
            undecided |= {"sample_absent"}
        measured = other.measured.plus(self.measured) if other.measured else self.measured
        pixels, origin = self.pixels + other.pixels, self.origin.plus(other.origin)
        return Provenance(coverage, self.sample_absent, undecided, pixels, measured, origin)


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
