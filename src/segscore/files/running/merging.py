"""Joining what all workers found into the state of one accumulator."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import SampleCounts
from segscore.files.decoding.binary import same_foreground
from segscore.files.decoding.doubts import Doubts, settle
from segscore.files.decoding.palettes import add_places
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair, Pairing
from segscore.files.running.counting import DROPPED, Counted, SideNotes
from segscore.labels.scheme import NOUNS, SIDES, Labels
from segscore.storage.columns import COUNTS
from segscore.storage.provenance import DROP_REASONS, Coverage, Provenance
from segscore.storage.state import State
from segscore.storage.windows import Windows, merge_windows
from segscore.support.errors import InputError, Remedy, in_context


def merge(options: FileOptions, pairing: Pairing, results: Iterable[Counted]) -> State:
    """The whole run. It depends on the files alone, and not on how they were shared out."""
    notes = {side: SideNotes(set(), None, {}, Doubts()) for side in SIDES}

    def windows() -> Iterator[Windows]:
        for result in results:
            for side in SIDES:
                notes[side] = _joined(side, options, notes[side], result.notes[side])
            yield result.windows

    total = merge_windows(windows()).state.snapshot()
    blocks = [dict(block) for block in total.blocks]
    dropped, uncovered = np.hsplit(np.concatenate([b.pop(DROPPED) for b in blocks]), [len(DROP_REASONS)])
    coverage = Coverage(pairing.files, pairing.passed_over, dropped, uncovered if options.resamples else None)
    coverage = coverage._replace(skipped=pairing.skipped, empty=sum(p.is_missing for p in pairing.pairs))
    if uncovered.any():
        scored = [
            SampleCounts.split(block[COUNTS], len(options.labels)).truth.sum(axis=1) for block in blocks
        ]
        _require_overlap(
            options, pairing.pairs, np.concatenate(scored) - uncovered[:, 0], uncovered.sum(axis=1) > 0
        )
    measured = total.provenance.measured and total.provenance.measured.summed(blocks)
    run = total._replace(
        labels=_labels(options, {side: notes[side].kinds for side in SIDES}),
        ids=[pair.key for pair in pairing.pairs],
        blocks=blocks,
        provenance=Provenance(coverage, measured=measured, origin=total.provenance.origin),
    )
    settle(options, pairing.pairs, {side: notes[side].doubts for side in SIDES}, run)
    return State.restore(run)


def _require_overlap(
    options: FileOptions, pairs: Sequence[Pair], covered: NDArray[Any], has_gaps: NDArray[Any]
) -> None:
    """Refuse samples of which nothing is `covered`, unless the user has provided for that and others are."""
    bare = [pairs[sample] for sample in np.flatnonzero(has_gaps & (covered == 0)).tolist()]
    if not bare or (options.uncovered and covered.any()):
        return
    cause = f"the prediction {bare[0].pred} does not overlap the truth {bare[0].truth}, or has no data there"
    if len(bare) > 1:
        cause += f", and it is so for {len(bare):,} of the {len(pairs):,} samples"
    remedies = [Remedy("check that they belong together, and their headers")]
    if covered.any():
        remedies.append(Remedy("to score such truth as missed", {"uncovered": "miss"}))
        remedies.append(Remedy("to leave out all truth that is not covered", {"uncovered": "drop"}))
    raise InputError(cause, remedies)


def _joined(side: str, options: FileOptions, notes: SideNotes, more: SideNotes) -> SideNotes:
    """The notes of a side with those of one more worker. Raises if they contradict each other."""
    notes.kinds.update(more.kinds)
    notes.doubts.add(more.doubts)
    try:
        add_places(side, options, notes.palettes, more.palettes)
    except InputError as error:
        raise in_context(f"a {NOUNS[side]} ", error) from None
    return notes._replace(foreground=same_foreground(side, options, notes.foreground, more.foreground))


def _labels(options: FileOptions, kinds: Mapping[str, set[str]]) -> Labels:
    """The scheme, with the encodings that the files turned out to have."""
    labels = options.labels
    changes: dict[str, Any] = {}
    for side in SIDES:
        if "argmax" in kinds[side]:
            changes[f"{side}_ids"] = "argmax"
        elif side in options.thresholds:
            changes[f"{side}_ids"] = f"> {options.thresholds[side]:.12g}"
        elif options.binary:
            changes[f"{side}_ids"] = "binary"
        elif "colors" in kinds[side]:
            ids = getattr(labels, f"{side}_ids")
            changes[f"{side}_ids"] = f"{ids} and colors" if "ids" in kinds[side] else "colors"
    if labels.ignored_classes and (options.binary or "truth" in options.thresholds):
        # Stored values are not class indices here, so ignoring 1 need not ignore the foreground.
        kept = (value for value in itertools.count(1) if value not in labels.ignore)
        background = next(kept) if options.thresholds.get("truth", 0) > 0 else 0
        changes["truth_map"] = {background: 0, next(kept): 1}
    return labels.replace(**changes) if changes else labels
