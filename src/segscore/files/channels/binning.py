"""Counting the pixels of soft predictions by their scores, for curves or for a calibration."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.dispatcher import locate
from segscore.backends.form import form_of
from segscore.backends.inputs.lookup import Lookup, lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.sample import nearest_resized
from segscore.files.channels.layout import Channels
from segscore.files.decoding import errors
from segscore.files.decoding.decoder import DecodedWindow
from segscore.files.formats.image import Buffer
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import Labels
from segscore.support.errors import InputError, Remedy

# So many scores of a file tell their unit. A few whole ones may be those of a saturated model.
_LOOKED_AT, _FEW_VALUES = 1000, 8
_ONE_CURVE = form_of("curves", 1, ignored=((),))


class Bins(NamedTuple):
    """What one worker has counted."""

    # Some layers of the table, each as its number, the numbers of its filled rows, and those rows.
    filled: list[tuple[int, NDArray[Any], NDArray[Any]]]
    # For each unit that scores came in, the first file that had it.
    units: dict[str, str]


class Binner:
    """One thread's binned counts. It gets windows whose truth has been checked, and is binary."""

    def __init__(self, channels: Channels) -> None:
        self._channels, holdings = channels, channels.holdings
        is_exclusive = holdings["truth"] in ("map", "foreground") and holdings["pred"] == "stack"
        self._needs_probabilities = (
            is_exclusive and channels.form.kind == "curves" and not channels.scheme.is_meant("pred")
        )
        # By layer, and by the look-up of the binary pair, which says what the truth's values are.
        self._tables: dict[tuple[int, Lookup | None], CountTable] = {}
        self._units: dict[str, str] = {}
        # For a calibration, the sample in hand: its classes, and the probabilities of the channels so far.
        self._truth: Any = None
        self._probabilities: Any = None
        self._buffer = Buffer()

    def count(self, pair: Pair, window: DecodedWindow) -> None:
        """Add one window of one channel."""
        scores, truth = window.pred.scores, window.truth.values
        assert scores is not None
        assert pair.channel is not None
        if window.resize:
            scores = nearest_resized(scores, truth.shape, window.resize)
        stored = window.pred.image.values
        if (unit := _unit(stored)) and unit not in self._units and stored.any():
            self._units[unit] = pair.pred
        if self._needs_probabilities and ((some := _some(scores)) < 0).any(where=np.isfinite(some)):
            raise errors.about("pred", pair.pred, _logits())
        try:
            if self._channels.form.kind == "curves":
                self._rank(self._channels.layer_of(pair.channel), window, scores)
            else:
                self._calibrate(pair.channel, window, scores)
        except InputError:
            error = errors.not_a_number() if np.isnan(scores).any() else _no_probabilities()
            raise errors.about("pred", pair.pred, error) from None

    def result(self) -> Bins:
        """Only the filled rows, since a layer of curves has 14 MB."""
        return Bins(list(self._filled()), self._units)

    def _filled(self) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        while self._tables:
            (layer, _), table = self._tables.popitem()
            yield layer, *table.filled_rows()

    def _rank(self, layer: int, window: DecodedWindow, scores: NDArray[Any]) -> None:
        if (key := (layer, window.lookup)) not in self._tables:
            self._tables[key] = CountTable(lookup_of(window.lookup.labels, form=_ONE_CURVE))
        _add(self._tables[key], window.truth.values, scores, window.kept, UpdateOptions(logits=True))

    def _calibrate(self, channel: int, window: DecodedWindow, scores: NDArray[Any]) -> None:
        """The top probability needs all channels, which come in order."""
        channels, truth = self._channels, window.truth.values
        if scores.dtype.kind != "f":
            raise _no_probabilities()
        labels, key = window.lookup.labels, (0, window.lookup)
        if not channels.is_of_the_foreground:
            classes = len(channels.labels)
            if channel == 0:
                self._truth = np.full(truth.shape, classes, np.min_scalar_type(classes))
                size = classes * scores.nbytes
                self._probabilities = (
                    self._buffer.take(size)[:size].view(scores.dtype).reshape(classes, *truth.shape)
                )
            # `[truth == 1] = channel` as arithmetic, which NumPy does in vectors.
            self._truth += (self._truth.dtype.type(channel) - self._truth) * (truth == 1).view(np.uint8)
            self._probabilities[channel] = scores
            if channel < classes - 1:
                return
            truth, scores = self._truth, self._probabilities
            labels, key = Labels(classes, ignore=classes), (0, None)  # type: ignore[assignment]
        if key not in self._tables:
            self._tables[key] = CountTable(lookup_of(labels, form=channels.form))
        _add(self._tables[key], truth, scores, window.kept, UpdateOptions(logits=True, probabilities=True))


def _logits() -> InputError:
    """Adding one number to all logits of a pixel changes no probability, but would change every curve."""
    return InputError(
        "holds logits of classes that exclude each other, and one class's alone does not rank the pixels",
        [Remedy("save their softmax"), Remedy("to rank them as they are", {"pred_ids": "index"})],
    )


def _no_probabilities() -> InputError:
    return InputError("does not hold probabilities, which are floats from 0 to 1, and ece needs those")


def _add(table: CountTable, truth: Any, scores: Any, kept: Any, options: UpdateOptions) -> None:
    if table.lookup.form.kind == "curves":
        truth, scores, kept = (None if each is None else each[None] for each in (truth, scores, kept))
    table.count(*locate(truth[None], scores[None], None if kept is None else kept[None], options))


def _some(stored: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(stored.flat[:: stored.size // _LOOKED_AT + 1])


def _unit(stored: NDArray[Any]) -> str | None:
    """Words for the unit of some scores, or None if those are floats that could be in any."""
    if stored.dtype.kind != "f":
        return "1 bit" if stored.dtype.kind == "b" else f"{8 * stored.itemsize} bits"
    some = _some(stored)
    if (np.floor(some) < some).any():
        return "floats"
    return "whole numbers as floats" if len(np.unique(some)) > _FEW_VALUES else None
