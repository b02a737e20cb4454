"""Turning the files of one window into the inputs of an update."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.dispatcher import locate
from segscore.backends.inputs.instances import Instances
from segscore.backends.inputs.lookup import Lookup, lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.views import View
from segscore.backends.sample import nearest_resized
from segscore.files.aligning.windows import AlignedWindow
from segscore.files.decoding import errors
from segscore.files.decoding.binary import Foreground, find_foreground
from segscore.files.decoding.values import Decoded, MaskDecoder, SideDecoder
from segscore.files.formats.image import StoredImage, both
from segscore.files.objects.decoder import ObjectDecoder
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import SIDES, Labels

Result = TypeVar("Result")


class DecodedWindow(NamedTuple):
    """One window, ready to be counted as one sample."""

    truth: Decoded
    pred: Decoded
    # Where the mask keeps pixels, and where the truth has data too. None is everywhere.
    inside: NDArray[np.bool_] | None
    kept: NDArray[np.bool_] | None
    # Files may differ in how they are read, so each way that is met has a look-up of its own.
    lookup: Lookup
    resize: str | None
    # Of the pixels that would be scored but that the prediction does not cover, the missed and the dropped.
    uncovered: tuple[int, int] = (0, 0)
    instances: Instances | None = None

    def as_update(self, piled: int | None = None) -> tuple[str, list[View], UpdateOptions]:
        """What `CountTable.count` takes. It may be one page, so one-hot files are looked for at the end.

        `piled` is the number of windows, if axis 0 holds several.
        """
        options = UpdateOptions(resize=self.resize, samples=piled or 1, is_window=True)
        samples = ... if piled else None
        kept = None if self.kept is None else self.kept[samples]
        return locate(self.truth.values[samples], self.pred.values[samples], kept, options)


class WindowDecoder:
    """Turns the stored values of a truth, a prediction and a mask into labels. Each thread has its own."""

    def __init__(self, options: FileOptions) -> None:
        self.sides = {name: SideDecoder(name, options) for name in SIDES}
        self._options, self._mask = options, MaskDecoder(options)
        self._lookups: dict[tuple[Any, ...], Lookup] = {}
        self._objects = ObjectDecoder(options.object_ids) if options.object_ids else None

    def decode(self, pair: Pair, window: AlignedWindow) -> DecodedWindow:
        """The window of a pair's files. An error names the file."""
        first, second = self.sides.values()
        read_truth, read_pred = (
            [partial(self._objects.decode, pair, side) for side in (first, second)]
            if self._objects
            else (first.decode, second.decode)
        )
        truth = _about("truth", pair.truth, read_truth, window.images[0])
        if pair.is_missing:  # No class anywhere. A background would be right at most pixels.
            no_class = len(self._options.labels)
            nothing = np.full(truth.values.shape, no_class, np.min_scalar_type(no_class))
            pred = Decoded(nothing, "missing", StoredImage(nothing))
        else:
            pred = _about("pred", pair.pred, read_pred, window.images[1])
        inside = _about("mask", pair.mask, self._mask.inside, window.images[2]) if pair.mask else None
        kept, uncovered = both(truth.valid, inside), (0, 0)
        if pred.covered is not None and not pred.covered.all():
            kept, uncovered = self._uncovered(truth, pred.covered, kept)
        if self._options.binary and not (first.foreground and second.foreground):
            self._find_foregrounds(pair, truth, pred, kept, window.resize)
        way = truth.kind, truth.void, not first.foreground, pred.kind, pred.void, not second.foreground
        if way not in self._lookups:
            maps = first.classes(truth.kind, truth.void), second.classes(pred.kind, pred.void)
            labels = self._options.labels
            self._lookups[way] = lookup_of(Labels(labels.names, (), *maps, labels.groups))
        ids = self._objects.instances(pair, truth, pred, second, window.resize) if self._objects else None
        return DecodedWindow(truth, pred, inside, kept, self._lookups[way], window.resize, uncovered, ids)

    def _uncovered(
        self, truth: Decoded, covered: NDArray[np.bool_], kept: NDArray[np.bool_] | None
    ) -> tuple[NDArray[np.bool_] | None, tuple[int, int]]:
        """`DecodedWindow.kept` and `uncovered`. Truth that is left out for another reason keeps that one."""
        bare = ~covered if kept is None else kept & ~covered
        for value in self.sides["truth"].void_values(truth.kind, truth.void):
            bare &= truth.values != value
        pixels = int(np.count_nonzero(bare))
        return (both(kept, ~bare), (0, pixels)) if self._options.uncovered == "drop" else (kept, (pixels, 0))

    def _find_foregrounds(self, pair: Pair, truth: Decoded, pred: Decoded, kept: Any, resize: Any) -> None:
        inside = True if kept is None else kept
        for side, own in zip(self.sides.values(), (truth, pred), strict=True):
            if side.foreground is None and own.kind == "ids" and not own.values.max(initial=0) <= 0:
                values = nearest_resized(own.values, truth.values.shape, resize) if resize else own.values
                void = side.void_values(own.kind, own.void)
                true_void = self.sides["truth"].void_values(truth.kind, truth.void)
                if value := find_foreground(values, void, truth.values, true_void, inside):
                    side.foreground = Foreground(value, pair.path(side.name))


def _about(side: str, path: str, step: Callable[[StoredImage], Result], image: StoredImage) -> Result:
    try:
        return step(image)
    except ValueError as error:
        raise errors.about(side, path, error) from None
