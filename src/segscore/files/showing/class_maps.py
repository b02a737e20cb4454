"""A pair of files as class indices, window by window."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.inputs.spacing import checked_spacings
from segscore.backends.sample import Sample, batch_of
from segscore.files.aligning.windows import AlignedWindow, Task, WindowReader
from segscore.files.decoding.decoder import WindowDecoder
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.measures.objects.fates import painted_fates


class ClassMaps(NamedTuple):
    """One window of a sample, as `Sample.maps` has it."""

    window: AlignedWindow
    # The index of its first pixel in the sample, along each axis of `window.shape`.
    start: tuple[int, ...]
    truth: NDArray[Any]
    pred: NDArray[Any]
    # What became of the objects, as `painted_fates` gives it, if the options have a measure that matches any.
    fates: NDArray[Any] | None = None


def class_maps(options: FileOptions, pair: Pair) -> Iterator[ClassMaps]:
    """The windows of a sample, each with as many axes as the whole. They hold what was counted."""
    page = -1
    for window, sample in samples_in(options, pair):
        start = (0,) * len(window.shape)
        if part := window.window:
            if part.top == part.left == 0:
                page += 1
            start = (page, part.top, part.left)[-len(start) :]
        lifted = (None,) * (len(start) - len(sample.shape))
        (truth, pred), fates = sample.maps, painted_fates(options.measures, options.labels, sample)
        yield ClassMaps(window, start, truth[lifted], pred[lifted], None if fates is None else fates[lifted])


def samples_in(options: FileOptions, pair: Pair) -> Iterator[tuple[AlignedWindow, Sample]]:
    """Each window of a pair, as a measure would see it. One lasts until the next is read."""
    decoder = WindowDecoder(options)
    with WindowReader(options) as reader:
        for window in reader.read(Task(0, pair)):
            decoded = decoder.decode(pair, window)
            table = CountTable(decoded.lookup)
            device, views, reading = decoded.as_update()
            plan, rows, _ = table.count(device, views, reading)
            [sample] = batch_of(table, plan, views, rows, checked_spacings(None, (), 1), decoded.instances)
            yield window, sample
