"""Counting tasks: the one function that local threads and the workers of a cluster both run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.dispatcher import Tally
from segscore.backends.errors.bad_values import LabelError
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.files.aligning.windows import AlignedWindow, Task, WindowReader
from segscore.files.decoding import errors
from segscore.files.decoding.doubts import Doubts
from segscore.files.decoding.values import Decoded, MaskDecoder, SideDecoder
from segscore.files.formats.image import StoredImage, both
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import SIDES, Color, Labels
from segscore.support.arrays import AnyArray
from segscore.support.errors import InputError
from segscore.support.threads import single_threaded

Result = TypeVar("Result")


class Counted(NamedTuple):
    """The counts of some tasks. `samples`, `rows` and `dropped` have an entry for each piece.

    `table` is the matrix with the missed pixels as a last column, and `dropped` follows `DROP_REASONS`.
    """

    table: NDArray[np.int64]
    samples: list[int]
    rows: list[NDArray[Any]]
    dropped: list[tuple[int, int, int, int]]
    kinds: dict[str, set[str]]
    learnt: dict[str, dict[int, str]]
    doubts: dict[str, Doubts]
    palettes: dict[str, dict[Color, int]]


class StrayError(InputError):
    """A file holds values that are no class. Its remedies need a look at other files, and come later."""

    def __init__(self, task: Task, side: str, values: Sequence[float], from_palette: bool) -> None:
        super().__init__(f"a file of {task.pair.key} holds a value that is no class")
        self.task, self.side, self.values, self.from_palette = task, side, values, from_palette


def count_tasks(options: FileOptions, tasks: Iterable[Task]) -> Counted:
    """Read and count, on this thread alone."""
    counter = _Counter(options)
    with single_threaded(), WindowReader(options) as reader:
        for task in tasks:
            for piece in reader.read(task):
                counter.count(task, piece)
    return counter.result()


def learn(options: FileOptions, side: str, learnt: dict[int, str], values: Iterable[Any], path: str) -> None:
    """For a binary side, note values other than 0. Only one of them may be scored."""
    ignored = options.labels.ignore
    known = {value: first for value, first in learnt.items() if value not in ignored}
    new = [value for value in values if value not in ignored and value not in known]
    if len(known) + len(new) > 1 or any(isinstance(value, float) or not 0 < value < 2**63 for value in new):
        raise errors.about(side, path, errors.not_binary(side, options, new, known))
    for value in values:
        learnt.setdefault(value, path)


class DecodedWindow(NamedTuple):
    """Both sides, where the mask keeps pixels, and where the truth has data too. None is everywhere."""

    truth: Decoded
    pred: Decoded
    inside: NDArray[np.bool_] | None
    kept: NDArray[np.bool_] | None


class WindowDecoder:
    """One thread's two sides and mask."""

    def __init__(self, options: FileOptions) -> None:
        self.sides, self._mask = {name: SideDecoder(name, options) for name in SIDES}, MaskDecoder(options)

    def code(self, pair: Pair, piece: AlignedWindow) -> DecodedWindow:
        truth = _about("truth", pair.truth, self.sides["truth"].code, piece.images[0])
        pred = _about("pred", pair.pred, self.sides["pred"].code, piece.images[1])
        inside = _about("mask", pair.mask, self._mask.inside, piece.images[2]) if pair.mask else None
        return DecodedWindow(truth, pred, inside, both(truth.valid, inside))


class _Counter:
    """Files may differ in how they are read, so there is a tally for each way that is met."""

    def __init__(self, options: FileOptions) -> None:
        self._options, self._coder, self._classes = options, WindowDecoder(options), len(options.labels)
        self._sides = self._coder.sides
        self._tallies: dict[tuple[Any, ...], Tally] = {}
        self._samples: list[int] = []
        self._rows: list[AnyArray] = []
        self._dropped: list[tuple[int, int, int, int]] = []
        self._doubts = {side: Doubts() for side in SIDES}

    def count(self, task: Task, piece: AlignedWindow) -> None:
        coded = self._coder.code(task.pair, piece)
        truth, pred, _, kept = coded
        inputs = truth.values[None], pred.values[None], None if kept is None else kept[None]
        if self._options.binary and kept is None and truth.void is None and not self._options.labels.ignore:
            self._guess_foregrounds(task.pair, truth, pred)
        while True:
            try:
                rows: AnyArray = self._tally(truth, pred).update(
                    *inputs, UpdateOptions(resize=piece.resize, samples=1)
                )
                break
            except LabelError as error:
                fault = error
            # Learning a foreground from the counter's error is free later on, and skips dropped pixels.
            self._explain(fault, task, coded[SIDES.index(fault.side)])
        row = rows[0].tolist()
        self._samples.append(task.sample)
        self._rows.append(rows[0])
        self._dropped.append(self._dropped_pixels(coded, sum(row[self._classes : 2 * self._classes])))
        if self._classes == 2:
            for side, path, each in zip(SIDES, task.pair[1:3], (truth, pred), strict=True):
                self._doubts[side].note(self._sides[side], task.sample, path, each, truth, row)

    def result(self) -> Counted:
        table = np.zeros((self._classes, self._classes + 1), np.int64)
        for tally in self._tallies.values():
            table += tally.table()[:-2, :-1]
        kinds = {name: side.kinds for name, side in self._sides.items()}
        learnt = {name: side.learnt for name, side in self._sides.items()}
        palettes = {name: side.palettes.places for name, side in self._sides.items()}
        return Counted(table, self._samples, self._rows, self._dropped, kinds, learnt, self._doubts, palettes)

    def _guess_foregrounds(self, pair: Pair, *coded: Decoded) -> None:
        """Where no pixel is dropped, the greatest value is the foreground, which spares a failed count."""
        for side, path, each in zip(self._sides.values(), pair[1:3], coded, strict=True):
            if not side.learnt and each.kind == "ids" and each.void is None and each.values.dtype == np.uint8:
                top = int(each.values.max(initial=0))
                if top and not ((each.values > 0) & (each.values < top)).any():
                    side.learnt[top] = str(path)

    def _dropped_pixels(self, coded: DecodedWindow, scored: int) -> tuple[int, int, int, int]:
        """By `DROP_REASONS`. The last is what is left, so that most pieces need no second look."""
        truth, _, inside, kept = coded
        pixels = truth.values.size
        if kept is None and truth.void is None and not truth.unknown:
            return 0, 0, 0, pixels - scored
        masked = 0 if inside is None else pixels - np.count_nonzero(inside)
        gaps = 0 if truth.valid is None or kept is None else pixels - np.count_nonzero(kept) - masked
        left, unknown = pixels - scored - masked - gaps, 0
        if left and truth.void is not None and truth.void not in self._options.labels.ignore:
            only_void = not self._options.labels.ignore and self._options.labels.truth_map is None
            void = left if only_void else _occurrences(truth.values, truth.void, kept)
            gaps, left = gaps + void, left - void
        if left and truth.unknown:
            unknown = _occurrences(truth.values, self._classes + 1, kept)
        return int(masked), int(gaps), unknown, int(left - unknown)

    def _tally(self, truth: Decoded, pred: Decoded) -> Tally:
        first, second = self._sides.values()
        way = truth.kind, truth.void, len(first.learnt), pred.kind, pred.void, len(second.learnt)
        if way not in self._tallies:
            tables = first.table(truth.kind, truth.void), second.table(pred.kind, pred.void)
            labels = Labels(self._options.labels.names, (), *tables, self._options.labels.groups)
            # A piece may be one page of a stack, so one-hot files are looked for at the end.
            self._tallies[way] = Tally(lookup_of(labels), refuses_one_hot=False)
        return self._tallies[way]

    def _explain(self, fault: LabelError, task: Task, coded: Any) -> None:
        """Raise the error for a file, unless it only showed which value is its foreground."""
        side, values, path = fault.side, fault.values, getattr(task.pair, fault.side)
        if coded.kind == "colors":
            raise errors.about(side, path, self._sides[side].unknown_colors(coded))
        if coded.kind == "threshold" or any(value != value for value in values):
            raise errors.about(side, path, errors.not_a_number())
        if not self._options.binary:
            raise StrayError(task, side, values, coded.layer.from_palette)
        learn(self._options, side, self._sides[side].learnt, values, path)


def _occurrences(values: NDArray[Any], value: int, where: NDArray[np.bool_] | None) -> int:
    equal = values == value
    return int(np.count_nonzero(equal if where is None else equal & where))


def _about(side: str, path: str, step: Callable[[StoredImage], Result], layer: StoredImage) -> Result:
    try:
        return step(layer)
    except ValueError as error:
        raise errors.about(side, path, error) from None
