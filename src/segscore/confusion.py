"""The accumulator."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.dispatcher import Tally
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.options import PLAIN, UpdateOptions
from segscore.labels.scheme import Absent, ClassRefs, Labels, as_labels, ignored_whites
from segscore.scoring.hints import ignored_foreground
from segscore.scoring.intervals import Clusters, Method, Resampler, intervals
from segscore.scoring.sample_scores import SampleScores
from segscore.scoring.scores import NOTHING_SCORED, Scores
from segscore.scoring.summed_score import SummedScore
from segscore.storage.loan import Lender, Loan
from segscore.storage.provenance import Provenance, Run, decided, merged, require_decided
from segscore.storage.sample_log import (
    RepeatedIdsError,
    SampleId,
    SampleLog,
    SampleTable,
    compact,
    joined,
    sample_ids,
    shared_ids,
)
from segscore.storage.save_and_load import Snapshot, read, write
from segscore.support.arrays import AnyArray, namespace
from segscore.support.atomic_write import StrPath
from segscore.support.commit import Step, assign
from segscore.support.threads import LOCK


class ConfusionMatrix:
    """Counts pixels by true and predicted class, batch after batch.

    `classes` is a number, a list of names, or a `Labels`. Pixels whose truth is in `ignore` are dropped.

    >>> cm = ConfusionMatrix(["road", "car"], ignore=255)
    >>> cm.update(truth=[0, 0, 1, 255], pred=[0, 1, 1, 0])
    >>> cm.matrix
    array([[1, 1],
           [0, 1]])
    >>> cm.scores().miou
    0.5
    """

    def __init__(
        self, classes: int | Iterable[str] | Labels, *, ignore: int | Iterable[int] | None = ()
    ) -> None:
        self._tally = Tally(lookup_of(as_labels(classes, ignore)))
        self._labels = self._tally.lookup.labels
        self._samples, self._provenance, self._lender = SampleLog(), Provenance(), Lender()
        self._may_ignore_foreground = bool(ignored_whites(self._labels))

    @property
    def labels(self) -> Labels:
        """The label scheme."""
        return self._labels

    @property
    def backend(self) -> str | None:
        """Where the counts are: "cpu" or "cuda", and None before the first update."""
        return None if self._tally.store is None else self._tally.store.backend

    @property
    def matrix(self) -> AnyArray:
        """A copy of the counts, classes by classes. Rows are the truth."""
        return self._tally.export(self._tally.read()[0])

    @property
    def missed(self) -> AnyArray:
        """Per true class, the pixels that were predicted as no class."""
        return self._tally.export(self._tally.read()[1])

    def update(
        self,
        *,
        truth: Any,
        pred: Any = None,
        logits: Any = None,
        axis: int = 1,
        threshold: float | None = None,
        resize: str | None = None,
        align_corners: bool = False,
        input_size: Sequence[int] | None = None,
        one_hot_truth: bool = False,
        weights: Any = None,
        ids: Iterable[str | int] | None = None,
    ) -> None:
        """Count one batch, from predicted labels (`pred`) or from scores (`logits`).

        Scores become labels by an argmax along `axis`, or as class 1 where they exceed `threshold`.
        `resize` scales the prediction to the truth, or to `input_size` with a crop from the top left.
        `weights` is a scalar or an array; a bool array is a mask. `ids` names the samples along axis 0.

        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[0, 1, 1], logits=[[2.0, 1.0], [0.0, 3.0], [1.0, 0.5]], weights=[1, 1, 4])
        >>> cm.matrix.tolist()
        [[1, 0], [4, 1]]
        """
        if (pred is None) == (logits is None):
            given = "neither" if pred is None else "both"
            raise ValueError(f"pass either pred= (labels) or logits= (scores); got {given}")
        names = None if ids is None else sample_ids(ids)
        options = PLAIN
        plain = logits is None and threshold is None and resize is None and input_size is None and ids is None
        if not plain or align_corners or one_hot_truth:
            options = UpdateOptions(
                logits is not None,
                operator.index(axis),
                None if threshold is None else float(threshold),
                resize,
                bool(align_corners),
                None if input_size is None else tuple(map(operator.index, np.ravel(input_size))),
                "one-hot" if one_hot_truth else "labels",
                None if names is None else len(names),
            )
        record = self._record if names is None else partial(self._record, ids=names)
        self._tally.update(truth, pred if logits is None else logits, weights, options, record)

    def _record(self, rows: AnyArray | None, pixels: float, ids: list[SampleId] | None = None) -> list[Step]:
        """The steps that go with the counts of an update."""
        if self._lender.loans:
            self._lender.recall()
        steps, samples, known = [], self._samples, self._provenance
        if ids is not None:
            steps.append(assign(self, "_samples", samples.with_samples(ids, rows) if ids else samples))
        elif samples.complete:
            steps.append(assign(self, "_samples", samples._replace(complete=False)))
        if known.coverage or self._may_ignore_foreground:
            more = Provenance(None, known.sample_absent, known.undecided, known.pixels + pixels)
            steps.append(assign(self, "_provenance", more))
        return steps

    def scores(self, absent: Absent | None = None, mean_over: ClassRefs | None = None) -> Scores:
        """The scores of everything counted so far.

        `absent` says how a class that is in neither input enters a mean. `mean_over` limits the class means
        to some classes, by name or index. By default, both are as the labels say.

        >>> cm = ConfusionMatrix(3)
        >>> cm.update(truth=[0, 1], pred=[0, 1])
        >>> cm.scores().miou, cm.scores("zero", mean_over=[1, 2]).miou
        (1.0, 0.5)
        """
        return self._scores(absent, mean_over)

    def _scores(self, absent: Absent | None, mean_over: ClassRefs | None) -> Scores:
        """Apart from `scores`, so that a warning points at the caller of `score` too."""
        tally = self._tally
        if self.backend == "cuda":
            tally.wait()
        with LOCK:
            labels, known = self.labels, self._provenance
            require_decided(known.undecided - {"sample_absent"}, absent, mean_over, len(labels))
            if self.backend == "cpu":
                rows = tally.table()[:-2]
                loan, missed = self._lender.lend(rows[:, :-2]), tally.export(rows[:, -2].copy())
            else:  # A captured CUDA graph changes the counts unseen, so they are not lent.
                matrix, missed = map(tally.export, tally.read())
                loan = Loan(matrix)
            scores = Scores(labels, loan, missed, absent, mean_over, known.coverage)
        self._warn_of_ignored_foreground(stacklevel=4)
        return scores

    def _warn_of_ignored_foreground(self, stacklevel: int) -> None:
        if (
            self._may_ignore_foreground and not self._provenance.coverage
        ):  # Files were judged as they were read.
            with LOCK:
                doubt = ignored_foreground(self.labels, self._tally.table()[:2, :3], self._provenance.pixels)
            if doubt:
                warnings.warn(str(doubt), stacklevel=stacklevel)

    def sample_scores(self, absent: Absent = "skip", mean_over: ClassRefs | None = None) -> SampleScores:
        """The scores of each sample. Every update must have had `ids`.

        `absent` does not follow the labels: a benchmark's policy is meant for the whole set, not one image.

        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1], [1, 1]], pred=[[0, 1], [0, 0]], ids=["a", "b"])
        >>> cm.sample_scores().mean("dice", first="classes")
        0.5
        """
        require_decided(self._provenance.undecided, absent, mean_over, len(self.labels))
        self._warn_of_ignored_foreground(stacklevel=3)
        return SampleScores(sample_table(self), absent, mean_over)

    def interval(
        self,
        score: str = "miou",
        *,
        level: float = 0.95,
        seed: int = 0,
        resamples: int = 1000,
        clusters: Clusters | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
        method: Method = "jackknife",
    ) -> tuple[Any, Any]:
        """The (low, high) confidence interval of a score, by resampling the samples.

        `score` names a headline score, which gives floats, or a per-class one, which gives NumPy arrays.
        `clusters`, a dict or a function of the id, keeps samples together that are not independent.
        The default `method` allows for rare classes, and for a failure that the samples happen not to hold.
        "percentile" is the plain bootstrap, which does neither.

        >>> cm = ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1]] * 100, pred=[[0, 1], [0, 0]] * 50, ids=range(100))
        >>> [round(end, 1) for end in cm.interval("pixel_accuracy")]
        [0.7, 0.8]
        """
        statistic = SummedScore(score, self.labels, absent, mean_over)
        statistic.require_decided(self._provenance.undecided)
        table = sample_table(self, on_host=True)
        resampler = Resampler(table.ids, clusters, level, resamples, seed, method)
        [(low, high)] = intervals(table, [statistic], resampler)
        return (float(low), float(high)) if statistic.is_headline else (low, high)

    def reset(self) -> None:
        """Zero the counts in place. They stay on their device."""
        with LOCK:
            self._lender.recall()
            fresh = {
                "_labels": self._tally.lookup.labels,
                "_provenance": Provenance(),
                "_samples": SampleLog(),
            }
            self._tally.reset([assign(self, name, value) for name, value in fresh.items()])

    def to_host(self) -> ConfusionMatrix:
        """A copy whose counts are NumPy arrays."""
        return _from_blocks(*_in_blocks(self))

    def save(self, path: StrPath) -> None:
        """Write the counts and the labels to a file that `load` opens, in this release and every later one.

        The file appears whole or not at all. `load` has an example.
        """
        write(path, *_in_blocks(self))

    def without_samples(self) -> ConfusionMatrix:
        """A copy with the pooled counts only, which can be added to a run that has the same sample ids.

        >>> cm = ConfusionMatrix(1)
        >>> cm.update(truth=[0], pred=[0], ids=["a"])
        >>> (cm.without_samples() + cm.without_samples()).matrix.tolist()
        [[2]]
        """
        pooled = self.__copy__()
        pooled._samples = SampleLog(complete=pooled._is_blank())
        if coverage := pooled._provenance.coverage:
            pooled._provenance = pooled._provenance._replace(coverage=coverage.pooled())
        return pooled

    def __iadd__(self, other: ConfusionMatrix) -> ConfusionMatrix:
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        with LOCK:
            labels, known = merged(self._run(), other._run())
            self._tally.require_device_of(other._tally)
            try:
                samples = self._samples.with_log(other._samples, self._tally.adopt)
            except RepeatedIdsError as error:
                raise shared_ids(_host_table(self), _host_table(other), error.ids) from None
            self._lender.recall()
            changes = {"_labels": labels, "_provenance": known, "_samples": samples}
            self._tally.add(other._tally, [assign(self, name, value) for name, value in changes.items()])
        return self

    def _run(self) -> Run:
        return Run(self._labels, self._provenance, self._is_blank())

    def _is_blank(self) -> bool:
        return self._samples.complete and not self._samples.size

    def __add__(self, other: ConfusionMatrix) -> ConfusionMatrix:
        return self.__copy__().__iadd__(other)

    def __radd__(self, other: int) -> ConfusionMatrix:
        """Lets `sum` start from 0."""
        return self.__copy__() if isinstance(other, int) and other == 0 else NotImplemented

    def __copy__(self) -> ConfusionMatrix:
        return ConfusionMatrix(self.labels).__iadd__(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> ConfusionMatrix:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return (_from_blocks, _in_blocks(self)) if self.backend else (ConfusionMatrix, (self.labels,))

    def __repr__(self) -> str:
        return f"<ConfusionMatrix: {len(self.labels)} classes, backend={self.backend}>"


def sample_count(counts: ConfusionMatrix) -> int:
    """How many samples there are to score: 0 unless every update had ids."""
    return counts._samples.size if counts._samples.complete else 0


def provenance(counts: ConfusionMatrix) -> Provenance:
    """What is known of the run besides its counts."""
    return counts._provenance


def with_defaults(
    counts: ConfusionMatrix, absent: Absent | None, mean_over: ClassRefs | None
) -> ConfusionMatrix:
    """A copy whose defaults are those that are given here, for the command's per-sample means too."""
    copy = counts.__copy__()
    copy._labels, copy._provenance = decided(counts._run(), absent, mean_over)
    return copy


def sample_table(counts: ConfusionMatrix, on_host: bool = False) -> SampleTable:
    """The counts per sample, in the user's array library or in NumPy."""
    tally = counts._tally
    with LOCK:
        table = tally.table()  # On a GPU this waits for the updates, and raises for a bad label.
        samples = counts._samples = counts._samples.pack()
        if not samples.complete:
            raise ValueError(
                f"there are no counts per sample, because {'some' if samples.size else 'the'} pixels were "
                "counted without ids or their samples were dropped; pass ids= to every update"
            )
        blocks = samples.blocks()
        if not any(namespace(table).any(block > 0) for block in blocks):
            raise ValueError(NOTHING_SCORED)
        convert = tally.to_host if on_host else tally.export
        return SampleTable(counts.labels, samples.ids(), [convert(block) for block in blocks])


def _host_table(counts: ConfusionMatrix) -> SampleTable:
    """The samples that there are, even if some pixels belong to none."""
    saved, blocks = _in_blocks(counts)
    return SampleTable(counts.labels, saved.ids, blocks)


def snapshot(counts: ConfusionMatrix) -> Snapshot:
    """Everything that an accumulator holds, on the host."""
    saved, blocks = _in_blocks(counts)
    return saved._replace(rows=joined(blocks))


def _in_blocks(counts: ConfusionMatrix) -> tuple[Snapshot, list[AnyArray]]:
    """A snapshot without its rows, and the rows in blocks. Joining those doubles their memory."""
    tally = counts._tally
    none = np.zeros((0, tally.lookup.sample_width), np.int32)
    with LOCK:
        matrix, missed = map(tally.to_host, tally.read())
        samples = counts._samples = counts._samples.pack()
        blocks = [compact(tally.to_host(block)) for block in samples.blocks()]
        saved = Snapshot(
            counts.labels, matrix, missed, samples.ids(), none, samples.complete, counts._provenance
        )
    return saved, blocks or [none]


def from_snapshot(saved: Snapshot) -> ConfusionMatrix:
    """The accumulator that a snapshot was taken of."""
    return _from_blocks(saved, [saved.rows])


def _from_blocks(saved: Snapshot, blocks: list[AnyArray]) -> ConfusionMatrix:
    counts = ConfusionMatrix(saved.labels)
    counts._tally.add_host(saved.matrix, saved.missed)
    samples = SampleLog(saved.complete)
    for number, block in enumerate(blocks):
        samples = samples.with_samples(() if number else saved.ids, block)
    counts._samples, counts._provenance = samples, saved.provenance
    return counts


def load(path: StrPath) -> ConfusionMatrix:
    """The counts that `ConfusionMatrix.save` wrote, as NumPy arrays.

    >>> import pathlib, tempfile
    >>> cm = ConfusionMatrix(2)
    >>> cm.update(truth=[0, 1, 1], pred=[0, 1, 0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cm.save(pathlib.Path(folder, "run.counts"))
    ...     load(pathlib.Path(folder, "run.counts")).matrix.tolist()
    [[1, 0], [1, 1]]
    """
    return from_snapshot(read(path))


def score(
    *,
    classes: int | Iterable[str] | Labels,
    ignore: int | Iterable[int] | None = (),
    absent: Absent | None = None,
    mean_over: ClassRefs | None = None,
    **inputs: Any,
) -> Scores:
    """Count and score in one call. `inputs` are the arguments of `ConfusionMatrix.update`.

    >>> score(truth=[0, 0, 1], pred=[0, 1, 0], classes=2).dice
    array([0.5, 0. ])
    """
    counts = ConfusionMatrix(classes, ignore=ignore)
    counts.update(**inputs)
    return counts._scores(absent, mean_over)
