"""Masks in which each object has a value or a colour of its own, and 0 is the background."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.decoding import errors, palette_readings
from segscore.files.decoding.colors import grey_values
from segscore.files.decoding.values import Decoded, SideDecoder
from segscore.files.formats.image import Buffer, StoredImage, both, rounded
from segscore.support.errors import InputError, Remedy

# The code of an ignored pixel, after those of the background and the objects.
_IGNORED = 2


def decode(side: SideDecoder, image: StoredImage, ignored: Sequence[int], buffer: Buffer) -> Decoded:
    """The two classes, with the ids. The text of an error follows the name of the file."""
    if image.lossy:
        raise ValueError(f"is stored as {image.lossy}, which changes the ids of objects")
    tag = image.nodata if side.options.nodata is None else side.options.nodata
    ids, valid = _ids(side, image, buffer), image.valid
    if isinstance(tag, float) and tag != 0:  # Where 0 is the tag, it is still the background.
        valid = both(valid, ids == ids if math.isnan(tag) else ids != tag)
    classes = (ids != 0).view(np.uint8)
    for value in ignored:
        if side.name == "truth" or value < 0:  # A model numbers its objects itself, and may reach 255.
            classes[ids == value] = _IGNORED
    if ids.dtype.kind in "if" and not ids.min(initial=0) >= 0:
        held = ids[classes == 1 if valid is None else valid & (classes == 1)]
        if (held == -1).any():
            remedy = Remedy("if it marks what is not scored", {"ignore": [*ignored, -1]})
            raise InputError("holds -1, which is more likely a mark than the id of an object", [remedy])
        if (held != held).any():
            raise errors.not_a_number()
    if ids.dtype.kind == "f" and valid is not None:
        ids = np.where(valid, ids, 0)
    decoded = Decoded(classes, "objects", StoredImage(classes), valid=valid, ids=ids)
    return side.with_gaps(decoded) if side.name == "pred" else decoded


def _ids(side: SideDecoder, image: StoredImage, buffer: Buffer) -> NDArray[Any]:
    if image.palette:
        image = _by_palette(side, image)
    if image.objects is not None:  # A point of SemanticKITTI is in an object if it has an instance.
        return np.where(image.objects >> 16, image.objects, 0)
    if not image.colors:
        return rounded(image.values, image.tolerance)
    if (greys := grey_values(image.values, buffer)) is not None:
        return greys
    if image.values.dtype.kind != "u" or image.values.itemsize > 2:
        raise ValueError(
            f"has three bands of {image.values.dtype} that differ; choose the layer with the ids"
        )
    bits = 8 * image.values.itemsize
    red, green, blue = (image.values[..., k].astype(f"u{bits // 2}") for k in range(3))
    return np.asarray(red | green << bits | blue << 2 * bits)


def _by_palette(side: SideDecoder, image: StoredImage) -> StoredImage:
    """The indices are the ids, unless a tool has packed greys or colours into the palette."""
    last_used = int(image.values.max(initial=0))
    entries = np.frombuffer(image.palette[:768], np.uint8).reshape(-1, 3)[: last_used + 1]
    choice, is_black = side.options.palettes.get(side.name), np.asarray(~entries.any(axis=1))
    if choice is None and not is_black[0] and is_black.any():
        option = f"{side.name}_palette"
        ways = [Remedy("if it is index 0", {option: "index"}), Remedy("if it is black", {option: "shown"})]
        raise InputError(
            "has a palette whose first entry is not black, so the background may be either", ways
        )
    are_distinct_greys = (
        is_black[0] and len(np.unique(entries)) == len(entries) and not np.ptp(entries, axis=1).any()
    )
    if choice == "shown" or (choice is None and are_distinct_greys):
        return palette_readings.colors(image)
    return image
