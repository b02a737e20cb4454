"""Refusing a run whose values were all valid, but which nobody can have meant.

Each doubt needs the whole run to settle it: one mask may lack a foreground, but hardly all of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from segscore.backends.inputs import one_hot
from segscore.backends.inputs.options import PLAIN
from segscore.backends.sample import SampleCounts
from segscore.files.aligning.windows import Task, WindowReader
from segscore.files.decoding import errors, thresholds
from segscore.files.decoding.values import Decoded, SideDecoder
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import SIDES, WHITES
from segscore.scoring.counts import Counts
from segscore.scoring.hints import indices_read_as_raw, read_as_raw
from segscore.storage.columns import COUNTS
from segscore.storage.state import Snapshot
from segscore.support.errors import InputError, Remedy

# At most this many samples whose counts look one-hot are read again.
_CONFIRMED = 8


@dataclass
class Doubts:
    """What a worker notes of one side. Each error is about the first sample that gave cause for it."""

    # If the side turns out to have no foreground.
    void_foreground: tuple[int, InputError] | None = None
    # If all of its files of floats turn out to be faint, or all of its files of whole numbers; and which of
    # those two kinds have a bright file.
    faint: dict[str, tuple[int, InputError]] = field(default_factory=dict)
    bright: set[str] = field(default_factory=set)
    _has_foreground: bool = field(default=False, repr=False)

    def needs_a_look(self, decoded: Decoded) -> bool:
        """Whether `note` could learn anything from one side of a window."""
        is_news = decoded.faint or (decoded.top and _kind(decoded) not in self.bright)
        return bool(is_news or not self._has_foreground)

    def note(
        self, side: SideDecoder, task: Task, decoded: Decoded, truth: Decoded, counts: SampleCounts
    ) -> None:
        """Look at one side of a window of two classes."""
        if not self.needs_a_look(decoded):
            return
        sample, path = task.sample, task.pair.path(side.name)
        true_foreground, predicted_foreground = counts.truth[1], counts.pred[1]
        if decoded.scores is not None:  # Nothing has cut them into a foreground.
            predicted_foreground = (decoded.scores > 0).any()
        if decoded.faint:
            error = thresholds.too_high_error(side.name, side.threshold or 0, decoded.top, decoded.faint)
            if side.name == "truth" or (
                true_foreground and _outlines(decoded, decoded.faint.threshold, truth)
            ):
                raise errors.about(side.name, path, error)
            self.faint.setdefault(_kind(decoded), (sample, errors.about(side.name, path, error)))
        elif decoded.top:
            self.bright.add(_kind(decoded))
        self._has_foreground |= bool(true_foreground if side.name == "truth" else predicted_foreground)
        may_hide = side.name == "truth" or counts.truth.sum() > counts.pred.sum()
        settled = self._has_foreground or self.void_foreground
        if may_hide and not settled and (found := _void_that_may_be_foreground(side, decoded)):
            self.void_foreground = sample, errors.about(side.name, path, found)

    def add(self, other: Doubts) -> None:
        self.bright |= other.bright
        self.void_foreground = _earlier(self.void_foreground, other.void_foreground)
        for kind, noted in other.faint.items():
            self.faint[kind] = _earlier(self.faint.get(kind), noted) or noted


def _kind(decoded: Decoded) -> str:
    return "floats" if decoded.image.values.dtype.kind == "f" else "whole numbers"


def _outlines(pred: Decoded, threshold: float, truth: Decoded) -> bool:
    """Whether faint scores find the truth at a lower threshold. In the right unit, they would miss it."""
    scores = pred.image.first_channel
    if scores.shape != truth.values.shape:
        return True
    found, wanted = scores > threshold, truth.values != 0
    return bool(
        2 * np.count_nonzero(found & wanted) > 0.6 * (np.count_nonzero(found) + np.count_nonzero(wanted))
    )


def _earlier(*noted: tuple[int, InputError] | None) -> tuple[int, InputError] | None:
    return min(filter(None, noted), key=lambda each: each[0], default=None)


def _void_that_may_be_foreground(side: SideDecoder, decoded: Decoded) -> InputError | None:
    options, image = side.options, decoded.image
    if decoded.kind == "colors" or getattr(options.labels, f"{side.name}_map") is not None:
        return None
    # Under "binary" any value could be the foreground. Otherwise only white is taken for it by mistake.
    tag = image.nodata or 0
    could_be = tag > 0 if options.binary and not options.holds_scores(side.name) else tag in WHITES
    if (
        could_be
        and options.nodata is None
        and tag not in options.labels.ignore
        and (image.values == tag).any()
    ):
        return errors.foreground_is_nodata(side.name, options, tag)
    if options.is_meant(side.name) or (side.name == "pred" and options.holds_scores("pred")):
        return None
    for value in options.labels.ignore:
        could_be = value > 0 if options.binary and side.name == "pred" else value in WHITES
        if could_be and value != options.nodata and (image.values == value).any():
            return errors.foreground_is_ignored(side.name, options, value)
    return None


def settle(options: FileOptions, pairs: Sequence[Pair], doubts: dict[str, Doubts], run: Snapshot) -> None:
    """Raise the first doubt that the counts of the whole run bear out."""
    assert run.counts is not None
    classes = len(run.labels)
    counts = Counts.of_matrix(run.counts[:classes, :classes], run.counts[:classes, classes])
    for side, found in zip(SIDES, (counts.truth, counts.pred), strict=True):
        noted = doubts[side]
        if noted.void_foreground and counts.scored[0] and not found[1]:
            raise noted.void_foreground[1]
        if faint := _earlier(*(noted.faint[kind] for kind in noted.faint.keys() - noted.bright)):
            raise faint[1]
        coverage = run.provenance.coverage
        if side not in options.stated and indices_read_as_raw(run.labels, side, counts, coverage):
            error = read_as_raw(run.labels, side, coverage)
            raise InputError(error.cause, [*error.remedies, Remedy("if not", {f"{side}_ids": "raw"})])
    said_index = any(getattr(options.labels, f"{side}_ids") == "index" for side in options.stated)
    if classes > 1 and not said_index and not options.channels:
        _refuse_one_hot(options, pairs, [SampleCounts.split(block[COUNTS], classes) for block in run.blocks])


def _refuse_one_hot(options: FileOptions, pairs: Sequence[Pair], blocks: Sequence[SampleCounts]) -> None:
    classes = len(options.labels)
    suspects = np.concatenate([one_hot.counts_look_one_hot(each.truth, each.pred) for each in blocks])
    # Where 0 is void or the ones are 255, all that the counts show is how few classes there are.
    suspects[:1] |= classes > 2 and np.any([each.truth.any(0) for each in blocks], axis=0).sum() <= 2
    with WindowReader(options) as reader:
        for pair in (pairs[sample] for sample in np.flatnonzero(suspects)[:_CONFIRMED]):
            files = reader.open(pair)
            if not any(classes in (*file.shape, *getattr(file, "depth", ())) for file in files[:2]):
                continue
            first, second = reader.whole(pair, files).images[:2]
            axes = one_hot.suspect_axes(first.shape, second.shape, PLAIN, classes)
            axis = one_hot.confirmed_axis(first.values, second.values, axes, options.thresholds.get("pred"))
            if axis is not None and not (first.colors or second.colors):
                raise errors.one_hot(pair.truth, pair.pred, axis)
