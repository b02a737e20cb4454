"""Counting tasks: the one function that local threads and the workers of a cluster both run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.faults import LabelError
from segscore.backends.threads import alone
from segscore.confusion import ConfusionMatrix, snapshot
from segscore.files import remedies
from segscore.files.colors import is_colored
from segscore.files.layer import Layer, both
from segscore.files.pairing import NOUNS, Pair
from segscore.files.pieces import Piece, PieceReader, Task
from segscore.files.rules import SIDES, Rules
from segscore.files.sides import Coded, Side, inside
from segscore.labels import Labels
from segscore.storage import Snapshot

Result = TypeVar("Result")


class Counted(NamedTuple):
    """The counts of some tasks. A snapshot's ids are places in `samples`, which holds sample numbers.

    Under --binary, `tagged` has a side's nodata value, if that may be its foreground, and a file with it.
    """

    parts: list[Snapshot]
    samples: list[int]
    kinds: dict[str, set[str]]
    learnt: dict[str, dict[int, str]]
    tagged: dict[str, tuple[float, str]]


def count_tasks(rules: Rules, tasks: Iterable[Task]) -> Counted:
    """Read and count, on this thread alone."""
    counter = _Counter(rules)
    with alone(), PieceReader(rules.resize is not None) as reader:
        for task in tasks:
            for piece in reader.read(task):
                counter.count(task, piece)
    return counter.result()


def file_error(side: str, path: str | None, text: object) -> ValueError:
    return ValueError(f"the {NOUNS[side]} {path} {text}")


def learn(rules: Rules, side: str, learnt: dict[int, str], values: Iterable[Any], path: str) -> None:
    """Under --binary, note values other than 0. Only one of them may be scored."""
    ignored = rules.labels.ignore
    known = {value: first for value, first in learnt.items() if value not in ignored}
    new = [value for value in values if value not in ignored and value not in known]
    if len(known) + len(new) > 1 or any(isinstance(value, float) or not 0 < value < 2**63 for value in new):
        raise file_error(side, path, remedies.not_binary(side, new, known))
    for value in values:
        learnt.setdefault(value, path)


class PieceCoder:
    """One thread's two sides."""

    def __init__(self, rules: Rules) -> None:
        self._inside = partial(inside, obey_tag=rules.nodata != "none")
        self.sides = {name: Side(name, rules) for name in SIDES}

    def code(self, pair: Pair, piece: Piece) -> tuple[Coded, Coded]:
        """Both sides, with the mask joined to the truth's `valid`."""
        truth = _about("truth", pair.truth, self.sides["truth"].code, piece.layers[0])
        pred = _about("pred", pair.pred, self.sides["pred"].code, piece.layers[1])
        if pair.mask:
            truth = truth._replace(
                valid=both(truth.valid, _about("mask", pair.mask, self._inside, piece.layers[2]))
            )
        return truth, pred


class _Counter:
    """Files may differ in how they are read, so there is an accumulator for each way that is met."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._coder = rules, PieceCoder(rules)
        self._sides = self._coder.sides
        self._counts: dict[tuple[Any, ...], ConfusionMatrix] = {}
        self._samples: list[int] = []
        self._tagged: dict[str, tuple[float, str]] = {}

    def count(self, task: Task, piece: Piece) -> None:
        truth, pred = self._coder.code(task.pair, piece)
        while True:
            try:
                self._accumulator(truth, pred).update(
                    truth=truth.values[None],
                    pred=pred.values[None],
                    weights=None if truth.valid is None else truth.valid[None],
                    resize=self._rules.resize if truth.values.shape != pred.values.shape else None,
                    ids=[len(self._samples)],
                )
                break
            except LabelError as error:
                fault = error
            # Learning a foreground from the counter's error is free later on, and skips dropped pixels.
            which = SIDES.index(fault.side)
            self._explain(fault, task.pair[1 + which], piece.layers[which], (truth, pred)[which])
        self._samples.append(task.sample)
        if self._rules.binary and self._rules.nodata is None:
            for side, path, layer in zip(self._sides.values(), task.pair[1:3], piece.layers, strict=False):
                self._note_tag(side, path, layer)

    def result(self) -> Counted:
        parts = [snapshot(counts) for counts in self._counts.values() if counts.backend]
        kinds = {name: side.kinds for name, side in self._sides.items()}
        learnt = {name: side.learnt for name, side in self._sides.items()}
        return Counted(parts, self._samples, kinds, learnt, self._tagged)

    def _note_tag(self, side: Side, path: str, layer: Layer) -> None:
        """Until a side shows a foreground, a positive nodata value that it holds may be that foreground."""
        if side.learnt or side.threshold is not None or side.name in self._tagged:
            return
        tag = layer.nodata or 0
        if tag > 0 and tag not in self._rules.labels.ignore and (layer.values == tag).any():
            self._tagged[side.name] = tag, path

    def _accumulator(self, truth: Coded, pred: Coded) -> ConfusionMatrix:
        first, second = self._sides.values()
        way = truth.kind, truth.void, len(first.learnt), pred.kind, pred.void, len(second.learnt)
        if way not in self._counts:
            tables = first.table(truth.kind, truth.void), second.table(pred.kind, pred.void)
            labels = self._rules.labels
            self._counts[way] = ConfusionMatrix(Labels(labels.names, (), *tables, labels.groups))
        return self._counts[way]

    def _explain(self, fault: LabelError, path: Any, layer: Layer, coded: Coded) -> None:
        """Raise the error for a file, unless it only showed which value is its foreground."""
        side, values = fault.side, fault.values
        if coded.kind == "colors":
            unknown = layer.values[coded.values > len(self._rules.labels)][:, :3]
            colors = [tuple(color) for color in np.unique(_spread(unknown), axis=0).tolist()]
            text = remedies.unknown_colors(side, colors, not is_colored(layer.values).any())
        elif coded.kind == "threshold" or any(value != value for value in values):
            text = remedies.stray_values(side, self._rules, [np.nan])
        elif self._rules.binary:
            learn(self._rules, side, self._sides[side].learnt, values, path)
            return
        else:
            text = remedies.stray_values(side, self._rules, values)
        raise file_error(side, path, text)


def _spread(rows: NDArray[Any]) -> NDArray[Any]:
    """Few enough rows to sort at once."""
    return rows[:: len(rows) // 100_000 + 1]


def _about(side: str, path: str, step: Callable[[Layer], Result], layer: Layer) -> Result:
    try:
        return step(layer)
    except ValueError as error:
        raise file_error(side, path, error) from None
