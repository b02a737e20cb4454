"""Reading one class of a sample as a pair of binary masks, or as a mask and its scores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from segscore.backends.count_table import CountTable
from segscore.backends.dispatcher import locate
from segscore.backends.errors.bad_values import LabelError
from segscore.backends.errors.readings import looks_void, stray_cause
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.spacing import checked_spacings
from segscore.backends.sample import batch_of
from segscore.files.aligning.windows import Task, WindowReader, plan_tasks
from segscore.files.channels.layout import VOID
from segscore.files.channels.stacks import Stack, open_stack
from segscore.files.decoding import errors
from segscore.files.decoding.values import SideDecoder
from segscore.files.formats.image import Buffer, StoredImage, both
from segscore.files.formats.readers import guarded
from segscore.files.formats.tiff.rasters import Tiff
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, Labels
from segscore.support.errors import InputError, Remedy, abridge

Held = TypeVar("Held")

# Beside a file for each class, a label map or a mask is read once for this many (bench/test_soft_files.py).
_CHANNELS_PER_TASK = 16


def channel_tasks(pairs: Sequence[Pair], options: FileOptions) -> list[Task]:
    """The tasks for one pair per channel. Channels that are cut from the same file go to one worker."""
    assert options.channels
    holdings, per_sample = options.channels.holdings.values(), len(options.channels.counted)
    if "map" in holdings:  # It is decoded whole.
        tasks = [Task(number, pair) for number, pair in enumerate(pairs)]
    else:
        tasks = plan_tasks(pairs, options, ChannelReader)
    together = 1
    if "stack" in holdings or options.channels.form.kind == "calibration":
        together = per_sample
    elif "map" in holdings or pairs[0].mask:
        together = _CHANNELS_PER_TASK

    groups: dict[object, list[Task]] = {}
    for task in tasks:
        sample, channel = divmod(task.sample, per_sample)
        groups.setdefault((sample, channel // together, task.place), []).append(task)
    return [first._replace(following=tuple(rest)) for first, *rest in groups.values()]


class ChannelReader(WindowReader):
    """Reads the channel that each pair names. It keeps a file that holds several until the next such."""

    def __init__(self, options: FileOptions) -> None:
        super().__init__(options)
        assert options.channels
        self._channels, self._scheme = options.channels, options.channels.scheme
        self._decoders = {side: SideDecoder(side, self._scheme) for side in SIDES}
        self._held: dict[str, tuple[str, Any]] = {}
        self._opened = {side: self._session.enter_context(ExitStack()) for side in SIDES}

    def _open_file(self, pair: Pair, side: str, buffer: Buffer) -> StoredImage | Tiff:
        path, holding = pair.path(side), self._channels.holdings.get(side)
        if side in pair.empty:
            return _blank(self._whole(super()._open_file(pair, side, buffer), side, path))
        if holding == "stack":
            return guarded(NOUNS[side], path, self._channel_of_stack, pair, side, buffer)
        if holding == "map":
            return self._channel_of_map(pair, side, buffer)
        if side == "mask" and self._held.get(side, [None])[0] == path:
            mask: StoredImage = self._held[side][1]
            return mask
        file = super()._open_file(pair, side, buffer)
        if side == "mask" and len(self._channels.counted) > 1 and isinstance(file, StoredImage):
            self._held[side] = path, file
        elif side == "mask":
            self._held.pop(side, None)
        return file

    def _kept(self, side: str, path: str, read: Callable[[], Held]) -> Held:
        """What `read` gives for a side's file, which is read only if it is not the last one."""
        if self._held.get(side, [None])[0] != path:
            self._held.pop(side, None)
            self._opened[side].close()
            self._held[side] = path, read()
        held: Held = self._held[side][1]
        return held

    def _channel_of_stack(self, pair: Pair, side: str, buffer: Buffer) -> StoredImage | Tiff:
        path, choice, names = pair.path(side), self._options.choices[side], self._scheme.labels.names
        stack: Stack = self._kept(
            side, path, lambda: open_stack(path, buffer, self._session, choice, self._opened[side])
        )
        axis = 3 if stack.has_segments else stack.axis_of(side, len(names), self._channels.axes.get(side))
        is_open_ended = side == "truth" and stack.has_segments and self._channels.are_found
        if is_open_ended and (others := [name for name in stack.names if name not in names]):
            raise ValueError(
                f"it has the segments {abridge(others)}, which the first truth lacks; name the classes"
            )
        assert pair.channel is not None
        has_stacks = side == "pred" and self._channels.holdings["truth"] == "stack"
        truth = self._held["truth"][1] if has_stacks else None
        if (index := stack.index_of(pair.channel, names, truth)) is not None:
            return stack.take(axis, index)
        if not self._channels.allows_missing:
            raise InputError(
                f"it has no segment {names[pair.channel]!r}, but {abridge(stack.names)}",
                [Remedy("if a segment that a file lacks is empty", {"missing": "empty"})],
            )
        return _blank(self._whole(stack.take(axis, 0), side, path))

    def _channel_of_map(self, pair: Pair, side: str, buffer: Buffer) -> StoredImage:
        def read() -> tuple[StoredImage, Any]:
            image = self._whole(WindowReader._open_file(self, pair, side, buffer), side, pair.path(side))
            try:
                return self._as_classes(image, side)
            except ValueError as error:
                raise errors.about(side, pair.path(side), error) from None

        classes, void = self._kept(side, pair.path(side), read)
        values = (classes.values == pair.channel).view(np.int8)
        if void is not None:
            values[void] = VOID
        return classes._replace(values=values)

    def _as_classes(self, image: StoredImage, side: str) -> tuple[StoredImage, Any]:
        """A label map as class indices, and where a truth is ignored, or None if it is nowhere."""
        decoder, labels = self._decoders[side], self._scheme.labels
        decoded, no_class = decoder.decode(image), len(labels)
        classes = decoder.classes(decoded.kind, decoded.void)
        is_one_based = getattr(labels, f"{side}_ids") == ONE_BASED
        if is_one_based and "files" in self._channels.holdings.values() and 0 not in labels.ignore:
            classes[0] = no_class  # Around the structures lies the background, which is scored.
        # The counter's own sources look the values up, and find any that is no class.
        table = CountTable(lookup_of(Labels(no_class + 1, (), classes, classes)))
        values, valid = decoded.values[None], None if decoded.valid is None else decoded.valid[None]
        device, views, reading = locate(values, values, valid, UpdateOptions(samples=1, is_window=True))
        try:
            plan, rows, _ = table.count(device, views, reading)
        except LabelError as error:
            if decoded.kind == "colors":
                raise decoder.unknown_colors(decoded) from None
            raise self._stray_error(side, error.values) from None
        assert rows is not None
        [sample] = batch_of(table, plan, views, rows, checked_spacings(None, decoded.values.shape, 1))
        indices = sample.maps[0]
        has_data = both(decoded.valid, decoded.covered)
        if decoded.void is not None:
            has_data = both(has_data, decoded.values != decoded.void)
        is_ignored = side == "truth" and sample.counts.truth.sum() < indices.size
        plain = image._replace(values=indices, valid=has_data, colors=False, palette=b"", nodata=None)
        return plain._replace(segments=()), indices == sample.ignored if is_ignored else None

    def _stray_error(self, side: str, values: Sequence[float]) -> InputError:
        labels = self._scheme.labels
        void = [value for value in values if side == "truth" and looks_void(labels, value)]
        remedies = [errors.as_void(labels, void)] if void else []
        return InputError(stray_cause(labels, self._scheme.dataset, side, values), remedies)

    def _whole(self, file: StoredImage | Tiff, side: str, path: str) -> StoredImage:
        return guarded(NOUNS[side], path, file.whole) if isinstance(file, Tiff) else file


def _blank(image: StoredImage) -> StoredImage:
    """An empty mask on the grid of another."""
    zeros = np.zeros_like(image.first_channel, bool)
    return StoredImage(zeros, valid=image.valid, grid=image.grid, axes=image.axes, pixdim=image.pixdim)
