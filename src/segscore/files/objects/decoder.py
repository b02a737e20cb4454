"""Decoding files that hold the ids of objects, into classes and those ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import Instances
from segscore.backends.sample import nearest_resized
from segscore.files.decoding import palette_readings
from segscore.files.decoding.colors import ColorTable
from segscore.files.decoding.values import Decoded, SideDecoder
from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.objects import instance_ids, instance_masks
from segscore.files.objects.choices import ObjectIds
from segscore.files.objects.coco import Segment
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import SIDES
from segscore.measures.objects.datasets import PER_CLASS
from segscore.measures.stretches import ends_of_runs, painted_runs
from segscore.support.errors import InputError, Remedy, abridge


class ObjectDecoder:
    """Stands in front of the decoders of both sides. Each thread has its own."""

    def __init__(self, how: ObjectIds) -> None:
        self._how, self._buffers = how, {side: Buffer() for side in SIDES}

    def decode(self, pair: Pair, side: SideDecoder, image: StoredImage) -> Decoded:
        """As `SideDecoder.decode`, with `ids` if the side has any."""
        how, buffer, extra = self._how, self._buffers[side.name], pair.objects[SIDES.index(side.name)]
        if how.source == "coco":
            return _of_segments(side, image, extra, buffer)
        if how.source == "instances" and (side.name in how.sides or side.threshold is None):
            decoded = instance_masks.decode(side, image, how.ignored, buffer)
            if side.name not in how.sides:
                _require_one_id(decoded)
            return decoded
        if how.source == "cityscapes":
            return instance_ids.decode(side, image, pair.path(side.name), extra, how, buffer)
        if side.name not in how.sides:
            return side.decode(image)
        if image.objects is None:
            raise ValueError("has no ids for its objects, which only .label files hold")
        return side.decode(image)._replace(ids=image.objects)

    def instances(
        self, pair: Pair, truth: Decoded, pred: Decoded, side: SideDecoder, resize: str | None
    ) -> Instances:
        """The ids of a window, whose prediction was decoded by `side`."""
        how, shape = self._how, truth.values.shape
        ids = [np.zeros(shape, np.uint8) if own.kind == "missing" else own.ids for own in (truth, pred)]
        ids = [own if name in how.sides else None for name, own in zip(SIDES, ids, strict=True)]
        if how.things is not None and how.source != "instances":
            ids = [
                own if own is None else np.where(_is_thing(how.source, own, segments), own, 0)
                for own, segments in zip(ids, pair.objects, strict=True)
            ]
        is_raw = how.source == "cityscapes" and pred.kind == "ids" and side.labels.pred_ids == "raw"
        arrays = [*ids, pred.values if is_raw else None]
        first, second, raw = (
            nearest_resized(each, shape, resize) if resize and each is not None else each for each in arrays
        )
        if how.source != "coco" or how.things is not None:
            return Instances(first, second, raw, things=how.things)
        crowds = [number for number, each in enumerate(pair.objects[0], 1) if each.is_crowd]
        return Instances(first, second, None, (lambda ids: np.isin(ids, crowds)) if crowds else None, True)


def _is_thing(source: str, ids: NDArray[Any], segments: Sequence[Segment] | None) -> NDArray[Any]:
    """Where the ids are those of one object, and not of stuff or a crowd."""
    if source == "coco":
        return np.take([False, *(each.is_thing and not each.is_crowd for each in segments or ())], ids)
    return np.asarray(ids >= (PER_CLASS if source == "cityscapes" else 2**16))


def _of_segments(
    side: SideDecoder, image: StoredImage, segments: Sequence[Segment], buffer: Buffer
) -> Decoded:
    """A PNG of COCO's. Its segments are numbered from 1, in the order of the JSON."""
    pixels = (palette_readings.colors(image) if image.palette else image).values
    if pixels.dtype != np.uint8 or image.lossy or len(image.shape) != 2:
        raise ValueError("is no PNG of 8-bit colours, which the ids of panoptic segments are")
    if pixels.ndim == 2:  # A tool has noticed that all its colours are greys.
        pixels = np.dstack([pixels] * 3)
    colors = [(each.id & 255, each.id >> 8 & 255, each.id >> 16) for each in segments]
    table = ColorTable(
        {color: number for number, color in enumerate([(0, 0, 0), *colors])}, len(segments) + 1
    )
    numbers, all_known = table.apply(pixels, buffer)
    if not all_known:
        unknown = np.unique(pixels[numbers > len(segments)][:, :3] @ np.array([1, 2**8, 2**16]))
        raise ValueError(f"holds a segment that is not in its JSON: {abridge(unknown.tolist())}")
    ends = ends_of_runs(numbers)
    held = numbers.take(ends).astype(np.intp)
    present = np.flatnonzero(np.bincount(held)).tolist()
    if absent := set(range(1, len(segments) + 1)).difference(present):
        raise ValueError(
            f"lacks a segment that its JSON lists: {abridge(segments[k - 1].id for k in sorted(absent))}"
        )
    no_class = len(side.labels)
    by_number = np.array([no_class, *(each.class_index for each in segments)], np.min_scalar_type(no_class))
    classes = painted_runs(by_number.take(held), ends).reshape(numbers.shape)
    return Decoded(classes, "colors", StoredImage(classes), ids=numbers)


def _require_one_id(pred: Decoded) -> None:
    """Components would join the objects that a prediction has told apart."""
    assert pred.ids is not None
    if (held := pred.ids[pred.values == 1]).size and held.min() != held.max():
        remedies = [
            Remedy("if they are ids", {"components": None}),
            Remedy("if they are scores, give a threshold"),
        ]
        raise InputError("holds several values, but components are taken of a mask with one", remedies)
