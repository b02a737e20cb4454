"""Counting tasks: the one function that local threads, processes and the workers of a cluster all run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.errors.bad_values import LabelError
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.spacing import Spacing, checked_spacings
from segscore.backends.sample import SampleCounts, batch_of
from segscore.files.aligning.windows import AlignedWindow, Task, WindowReader
from segscore.files.channels.binning import Binner, Bins
from segscore.files.channels.reading import ChannelReader
from segscore.files.decoding import errors
from segscore.files.decoding.binary import Foreground, not_binary
from segscore.files.decoding.decoder import DecodedWindow, WindowDecoder
from segscore.files.decoding.doubts import Doubts
from segscore.files.options import FileOptions
from segscore.files.running.piles import Entry, Pile, can_pile, kind_of
from segscore.labels.arguments import Color
from segscore.labels.scheme import SIDES
from segscore.storage.columns import COUNTS, Block, Region, joined, regions_of
from segscore.storage.measured import Measured, measure_samples
from segscore.storage.origin import Origin
from segscore.storage.provenance import Provenance
from segscore.storage.state import State
from segscore.storage.windows import Windows
from segscore.support.commit import commit
from segscore.support.errors import InputError, in_context
from segscore.support.threads import single_threaded

# The tasks that a worker takes at once.
Portion: TypeAlias = Sequence[Task]

# A column that windows have until they are merged: their pixels by `DROP_REASONS`, and then by `UNCOVERED`.
DROPPED = "dropped"
# Recording each window by itself takes a tenth as long as a small file does (bench/test_files.py).
_WINDOWS_PER_BLOCK = 64


class SideNotes(NamedTuple):
    """What a worker has seen of one side, which only the whole run can settle."""

    # Each `Decoded.kind`, the foreground of a binary side, and the place of each colour in the palettes.
    kinds: set[str]
    foreground: Foreground | None
    palettes: dict[Color, int]
    doubts: Doubts


class Counted(NamedTuple):
    """The result of some tasks."""

    windows: Windows
    notes: dict[str, SideNotes]
    bins: Bins | None = None  # Of soft predictions.


class StrayError(InputError):
    """A file holds values that are no class. Its remedies need a look at other files, and come later."""

    def __init__(self, task: Task, side: str, values: Sequence[float], from_palette: bool) -> None:
        super().__init__(f"a file of {task.pair.key} holds a value that is no class")
        self.task, self.side, self.values, self.from_palette = task, side, values, from_palette


def count_portions(options: FileOptions, portions: Iterable[Portion]) -> Counted:
    """Read and count, on this thread alone."""

    def windows(portion: Portion) -> Iterator[tuple[Task, AlignedWindow]]:
        single = (each for task in portion for each in (task, *task.following))
        return ((task, window) for task in single for window in reader.read(task))

    with ChannelReader(options) if options.channels else WindowReader(options) as reader:
        return count_windows(options, map(windows, portions))


def count_windows(options: FileOptions, portions: Iterable[Iterable[tuple[Task, AlignedWindow]]]) -> Counted:
    """Count windows that were read, each with its task. The first fault is raised before the next portion."""
    counter = _Counter(options)
    with single_threaded():
        for windows in portions:
            try:
                for task, window in windows:
                    counter.add(task, window)
            except (ValueError, OSError):
                counter.count_pile()  # It may hold an earlier fault.
                raise
            counter.count_pile()
    return counter.result()


class _Counter:
    """One thread's counts: a table for each look-up that its files need, and the columns of each window."""

    def __init__(self, options: FileOptions) -> None:
        self._options, self._decoder, self._classes = options, WindowDecoder(options), len(options.labels)
        self._state = State(options.labels, options.measures)
        self._tables: dict[Lookup, CountTable] = {}
        self._numbers: list[int] = []
        self._has_volumes = False
        self._measured: Measured | None = None
        # Windows that are not yet counted; and the columns and the dropped pixels of those that are counted,
        # but not yet in the state.
        self._pile: Pile | None = None
        self._waiting: list[Block] = []
        self._dropped: list[tuple[int, ...]] = []
        self._doubts = {side: Doubts() for side in SIDES}
        self._binner = Binner(options.channels) if options.channels and options.is_soft else None
        self._measured_channels = regions_of(options.channels.labels) if options.channels else {}

    def add(self, task: Task, window: AlignedWindow) -> None:
        """Count a window, or put it on the pile."""
        entry = Entry(task, window, decoded := self._decoder.decode(task.pair, window))
        is_doubted = self._classes == 2 and any(
            self._doubts[side].needs_a_look(own) for side, own in zip(SIDES, decoded[:2], strict=True)
        )
        if can_pile(decoded) and not (is_doubted or self._binner):
            kind = kind_of(entry, bool(self._options.measures))
            if self._pile is None or self._pile.kind != kind:
                self.count_pile()
                self._pile = Pile(entry, kind)
            self._pile.add(entry)
            if self._pile.is_full:
                self.count_pile()
            return
        self.count_pile()
        rows = self._count([entry], decoded)
        if self._binner:
            self._binner.count(task.pair, decoded)
        if is_doubted:
            counts = SampleCounts.split(rows[0], self._classes)
            for side, own in zip(self._decoder.sides.values(), (decoded.truth, decoded.pred), strict=True):
                self._doubts[side.name].note(side, task, own, decoded.truth, counts)

    def count_pile(self) -> None:
        """Count the windows that wait on the pile."""
        if not ((pile := self._pile) and pile.entries):
            return
        try:
            self._count(pile.entries, pile.window(0, len(pile.entries)), len(pile.entries))
        except ValueError:  # It names the first file, so each is counted alone to find the one at fault.
            for place, entry in enumerate(pile.entries):
                self._count([entry], pile.window(place, place + 1), 1)
            raise
        finally:
            pile.entries.clear()

    def _count(
        self, entries: Sequence[Entry], decoded: DecodedWindow, piled: int | None = None
    ) -> NDArray[Any]:
        """Count one window, or some `piled` ones as `decoded` holds them, and return the counts of each."""
        task = entries[0].task
        if decoded.lookup not in self._tables:
            self._tables[decoded.lookup] = CountTable(decoded.lookup)
        table = self._tables[decoded.lookup]
        device, views, reading = decoded.as_update(piled)
        try:
            plan, rows, _ = table.count(device, views, reading)
        except LabelError as error:
            raise self._file_error(error, task, decoded) from None
        assert isinstance(rows, np.ndarray)
        columns = {COUNTS: rows}
        if self._options.measures:
            try:
                spacings = [self._spacing(each.window) for each in entries]
                batch = batch_of(table, plan, views, rows, spacings, decoded.instances)
                regions = self._regions(task.pair.channel)
                found, measured = measure_samples(self._state.measures, self._state.labels, batch, regions)
                columns |= found
                self._measured = measured.plus(self._measured) if measured else self._measured
            except ValueError as error:
                raise in_context(f"cannot measure {task.pair.truth}: ", error) from None
        scored = SampleCounts.split(rows, self._classes).truth.sum(axis=1).tolist()
        for place, (task, window, own) in enumerate(entries):
            values = decoded.truth.values[place] if piled else decoded.truth.values
            self._dropped.append(self._dropped_pixels(own, values, scored[place]) + own.uncovered)
            self._numbers.append(task.sample)
            self._has_volumes = self._has_volumes or window.is_of_a_volume
        self._waiting.append(columns)
        if len(self._dropped) >= _WINDOWS_PER_BLOCK:
            self._record()
        return rows

    def result(self) -> Counted:
        self._record()
        for table in self._tables.values():
            self._state.table.add(table)
        self._state.provenance = Provenance(
            measured=self._measured, origin=Origin(has_volumes=self._has_volumes)
        )
        notes = {
            name: SideNotes(side.kinds, side.foreground, side.palettes.places, self._doubts[name])
            for name, side in self._decoder.sides.items()
        }
        return Counted(
            Windows(self._state, self._numbers), notes, self._binner.result() if self._binner else None
        )

    def _record(self) -> None:
        if self._waiting:
            columns = {**joined(self._waiting), DROPPED: np.array(self._dropped)}
            commit(self._state.record(columns.pop(COUNTS), 0, [None] * len(self._dropped), columns))
            self._waiting, self._dropped = [], []

    def _regions(self, channel: int | None) -> dict[int, Region] | None:
        """What to measure of a channel: its foreground, under the name of its class, or nothing."""
        if channel is None or self._options.channels is None:
            return None
        region = self._measured_channels.get(self._options.channels.layer_of(channel))
        return {1: Region(region.name, (1,))} if region else {}

    def _spacing(self, window: AlignedWindow) -> Spacing:
        """The user's, or else the headers', or else pixels."""
        shape = window.window.page_shape if window.window else window.shape
        return window.spacing or checked_spacings(self._options.spacing, shape, 1)[0]

    def _dropped_pixels(
        self, decoded: DecodedWindow, values: NDArray[Any], scored: int
    ) -> tuple[int, int, int, int]:
        """The unscored pixels by `DROP_REASONS`. The last is the rest, so most need no look at `values`."""
        truth, inside, kept = decoded.truth, decoded.inside, decoded.kept
        pixels = values.size - decoded.uncovered[1]
        if kept is None and truth.void is None and not truth.unknown:
            return 0, 0, 0, pixels - scored
        masked = 0 if inside is None else inside.size - np.count_nonzero(inside)
        gaps = 0 if truth.valid is None or kept is None else pixels - np.count_nonzero(kept) - masked
        left, unknown = pixels - scored - masked - gaps, 0
        if left and truth.void is not None and truth.void not in self._options.labels.ignore:
            only_void = not self._options.labels.ignore and self._options.labels.truth_map is None
            void = left if only_void else _occurrences(values, truth.void, kept)
            gaps, left = gaps + void, left - void
        if left and truth.unknown:
            unknown = _occurrences(values, self._classes + 1, kept)
        return int(masked), int(gaps), unknown, int(left - unknown)

    def _file_error(self, error: LabelError, task: Task, window: DecodedWindow) -> InputError:
        """The counter's error, as one about a file."""
        side, path = self._decoder.sides[error.side], task.pair.path(error.side)
        decoded = window.truth if error.side == "truth" else window.pred
        if decoded.kind == "colors":
            return errors.about(side.name, path, side.unknown_colors(decoded))
        if decoded.kind == "threshold" or any(value != value for value in error.values):
            return errors.about(side.name, path, errors.not_a_number())
        if self._options.binary:
            return not_binary(side.name, self._options, path, error.values, side.foreground)
        return StrayError(task, side.name, error.values, decoded.image.from_palette)


def _occurrences(values: NDArray[Any], value: int, where: NDArray[np.bool_] | None) -> int:
    equal = values == value
    return int(np.count_nonzero(equal if where is None else equal & where))
