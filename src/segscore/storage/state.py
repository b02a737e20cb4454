"""The state under every accumulator: its table, its samples, and where they came from.

An update commits all of it or none. `State.add` is the one merge: of runs, ranks, workers and windows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.form import MATRIX, Form, require_same_form
from segscore.backends.inputs.lookup import Strays, lookup_of
from segscore.backends.sample import SampleCounts
from segscore.labels.scheme import PRESENTATION, Absent, ClassRefs, Labels, ignored_whites
from segscore.storage.columns import COUNTS, Block, Measure, compact, with_counts
from segscore.storage.measured import Measured
from segscore.storage.provenance import Provenance, require_decided
from segscore.storage.sample_ids import RepeatedIdsError, SampleId
from segscore.storage.sample_log import SampleLog, Samples, shared_ids
from segscore.support.arrays import AnyArray, namespace
from segscore.support.commit import Step, assign
from segscore.support.threads import LOCK

NOTHING_SCORED = "no pixel was scored: nothing was counted, or all of it was ignored or had weight 0"
_NO_SAMPLES, _NO_PROVENANCE = SampleLog(), Provenance()


class Snapshot(NamedTuple):
    """A state as plain data on the host, as it is saved or sent to another process."""

    labels: Labels
    # The table, or only its rows of classes and their columns up to the missed pixels. None if unbound.
    counts: NDArray[Any] | None
    # False if some pixels are in no sample. `blocks` hold the columns of the samples, in the order of `ids`.
    complete: bool = False
    ids: Sequence[SampleId] = ()
    blocks: Sequence[Block] = ()
    measures: tuple[Measure, ...] = ()
    provenance: Provenance = _NO_PROVENANCE
    form: Form = MATRIX


class State:
    """All that an accumulator holds. Only `table` is changed in place; the other fields are replaced."""

    def __init__(
        self,
        labels: Labels,
        measures: tuple[Measure, ...] = (),
        strays: Strays = "refuse",
        form: Form = MATRIX,
    ) -> None:
        self.form = form
        counted = Labels(2, form.ignored[0]) if form.has_masks else labels  # A mask has two classes.
        self.table = CountTable(lookup_of(counted, strays, form))
        # A blank state takes the defaults and the measures of the first run that is added, until a reset.
        self.labels = self._own_labels = labels if form.has_masks else self.table.lookup.labels
        self.measures = self._own_measures = measures
        self.samples, self.provenance = _NO_SAMPLES, _NO_PROVENANCE
        self.may_ignore_foreground = form == MATRIX and bool(ignored_whites(labels))

    @classmethod
    def restore(cls, saved: Snapshot, strays: Strays = "refuse") -> State:
        """The state that a snapshot was taken of, on the host."""
        state = cls(saved.labels, saved.measures, strays, saved.form)
        if saved.counts is not None:
            state.table = CountTable.of(state.table.lookup, saved.counts)
        state.samples, state.provenance = SampleLog(saved.complete), saved.provenance
        for number, block in enumerate(saved.blocks):
            state.samples = state.samples.with_samples(() if number else saved.ids, block)
        return state

    def snapshot(self) -> Snapshot:
        """A copy on the host. On a GPU this waits for the updates, and raises for a bad label."""
        table = self.table
        table.wait()
        with LOCK:
            counts = table.to_host(table.counts()).copy() if table.backend else None
            found = self._on_host()
            complete = self.samples.complete
            return Snapshot(
                self.labels,
                counts,
                complete,
                found.ids,
                found.blocks,
                self.measures,
                self.provenance,
                self.form,
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """For workers, which run the same version. What users keep goes through the saved format."""
        return State.restore, (self.snapshot(), self.table.lookup.strays)

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been counted."""
        return self.samples.complete and not self.samples.size

    @property
    def sample_count(self) -> int:
        """How many samples there are to score: 0 unless every pixel is in one."""
        return self.samples.size if self.samples.complete else 0

    def record(
        self,
        rows: AnyArray | None,
        pixels: float,
        ids: Sequence[SampleId] | None = None,
        columns: Block | None = None,
        measured: Measured | None = None,
    ) -> list[Step]:
        """The steps to commit along with an update's counts. Hold `LOCK`.

        `ids` is None if its pixels belong to no sample. Otherwise `rows` are its counts per sample, and
        `columns` those of the measures. `pixels` is as `Provenance` has it.
        """
        steps, known = [], self.provenance
        if ids:
            block = {COUNTS: rows, **columns} if columns else {COUNTS: rows}
            steps.append(assign(self, "samples", self.samples.with_samples(ids, block)))
        elif ids is None and self.samples.complete:
            steps.append(assign(self, "samples", self.samples._replace(complete=False)))
        if known.coverage or measured or self.may_ignore_foreground:
            measured = measured.plus(known.measured) if measured else known.measured
            given = known.pixels + pixels if self.may_ignore_foreground else 0
            # There is no coverage, since not all counts come from files any more.
            more = Provenance(None, known.sample_absent, known.undecided, given, measured, known.origin)
            steps.append(assign(self, "provenance", more))
        return steps

    def add(self, other: State) -> None:
        """Add a state that lies on the same device. If it counts something else, nothing changes."""
        with LOCK:
            require_same_form(self.form, other.form, "added")
            labels, known = self._merged_defaults(other)
            measures = self._merged_measures(other)
            self.table.require_device_of(other.table)
            try:
                samples = self.samples.with_log(other.samples, self.table.adopt)
            except RepeatedIdsError as error:
                raise shared_ids(self._on_host(), other._on_host(), error.ids) from None
            self.table.add(other.table, self._replacing(labels, measures, samples, known))

    def reset(self) -> None:
        """Become blank. The table stays on its device."""
        self.table.reset(self._replacing(self._own_labels, self._own_measures, _NO_SAMPLES, _NO_PROVENANCE))

    def copy(self) -> State:
        """A copy on the same device."""
        copy = State(self.labels, self.measures, self.table.lookup.strays, self.form)
        copy.add(self)
        return copy

    def without_samples(self) -> State:
        """A copy with the pooled counts only, and the measures that have pooled scores."""
        copy = self.copy()
        coverage, measured = copy.provenance.coverage, copy.provenance.measured
        if measured:
            measured = measured.pooled()
            copy.measures = measured.measures if measured else ()
        copy.samples = SampleLog(complete=copy.is_blank)
        copy.provenance = copy.provenance._replace(
            coverage=coverage and coverage.pooled(), measured=measured, origin=copy.provenance.origin.pooled()
        )
        return copy

    def with_defaults(
        self, absent: Absent | None, mean_over: ClassRefs | None, title: str | None = None
    ) -> State:
        """A copy whose defaults are those that are given, for the command's per-sample means too."""
        labels, known = self.labels, self.provenance
        require_decided(known.undecided, absent, mean_over, len(labels))
        copy = self.copy()
        copy.labels = labels.replace(absent=absent or labels.absent, mean_over=mean_over or labels.mean_over)
        copy.provenance = known._replace(
            sample_absent=absent or known.sample_absent,
            undecided=frozenset(),
            origin=known.origin._replace(title=title or known.origin.title),
        )
        return copy

    def scored_samples(self, on_host: bool = False) -> Samples:
        """The samples, with counts in the user's library or in NumPy. Raises if they cannot be scored."""
        self._require_classes()
        with LOCK:
            xp = namespace(self.table.counts())  # On a GPU this waits, and raises for a bad label.
            if not self.samples.complete:
                raise ValueError(
                    f"there are no counts per sample, because {'some' if self.samples.size else 'the'} "
                    "pixels were counted without ids or their samples were dropped; pass ids= to every update"
                )
            self.samples = self.samples.pack()
            if not any(xp.any(block[COUNTS] > 0) for block in self.samples.packed):
                raise ValueError(NOTHING_SCORED)
            convert = self.table.to_host if on_host else self.table.export
            blocks = [with_counts(block, convert) for block in self.samples.packed]
            known = self.provenance
            return Samples(
                self.labels, self.samples.ids(), blocks, known.measured, known.origin.paths, self.form.ignored
            )

    def as_one_sample(self) -> Samples:
        """The whole run as one nameless sample on the host, which has its pooled scores."""
        self._require_classes()
        with LOCK:
            labels, measured = self.labels, self.provenance.measured
            row = self._pooled_row()
        if not row.any():
            raise ValueError(NOTHING_SCORED)
        block = {COUNTS: row, **(measured.totals if measured else {})}
        blocks: list[Block] = [{name: column[None] for name, column in block.items()}]
        return Samples(labels, [None], blocks, measured, channels=self.form.ignored)

    def _pooled_row(self) -> NDArray[Any]:
        """The counts of all pixels as those of one sample, on the host. Hold `LOCK`."""
        if self.form.has_masks:
            return np.asarray(SampleCounts.of_channels(self.table.to_host(self.table.counts())).joined())
        matrix, missed = map(self.table.to_host, self.table.read())
        groups = [matrix[np.ix_(members, members)].sum() for members in self.labels.groups.values()]
        return np.concatenate([matrix.diagonal(), matrix.sum(axis=1) + missed, matrix.sum(axis=0), groups])

    def _require_classes(self) -> None:
        if self.form.bins:
            raise ValueError(f"{self.form.description} keep no counts per class or sample to compare or rank")

    def _on_host(self) -> Samples:
        """The samples that there are, even if some pixels belong to none. Hold `LOCK`."""
        self.table.wait()
        self.samples = self.samples.pack()
        blocks = [with_counts(b, lambda rows: compact(self.table.to_host(rows))) for b in self.samples.packed]
        return Samples(self.labels, self.samples.ids(), blocks)

    def _replacing(
        self, labels: Labels, measures: tuple[Measure, ...], samples: SampleLog, provenance: Provenance
    ) -> list[Step]:
        fields = {"labels": labels, "measures": measures, "samples": samples, "provenance": provenance}
        return [assign(self, name, value) for name, value in fields.items()]

    def _merged_defaults(self, other: State) -> tuple[Labels, Provenance]:
        """The labels and the provenance of the sum. Raises if the labels count different things."""
        labels, differences = self.labels, self.labels.differences(other.labels)
        if blocking := [text for field, text in differences.items() if field not in PRESENTATION]:
            raise ValueError(f"counts with different labels cannot be added ({'; '.join(blocking)})")
        if self.is_blank and labels.absent == "skip" and labels.mean_over is None:
            if differences:
                labels = labels.replace(absent=other.labels.absent, mean_over=other.labels.mean_over)
            return labels, other.provenance
        if other.is_blank and not self.is_blank:
            return labels, self.provenance
        known = other.provenance if self.is_blank else self.provenance.plus(other.provenance)
        return labels, known._replace(undecided=known.undecided.union(differences) - {"colors"})

    def _merged_measures(self, other: State) -> tuple[Measure, ...]:
        if self.is_blank and not self.measures:
            return other.measures
        if self.measures != other.measures and (other.measures or not other.is_blank):
            raise ValueError(
                f"counts with different measures cannot be added: {list(self.measures) or 'none'} "
                f"against {list(other.measures) or 'none'}"
            )
        return self.measures
