"""The ways to read an image that has a palette. `palettes` chooses among them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import StoredImage

# Takes an image of indices. What it returns has a palette only if its values are still those indices.
Reading: TypeAlias = Callable[[StoredImage], StoredImage]


def indices(image: StoredImage) -> StoredImage:
    """The indices, as they are stored."""
    return image


def bits(image: StoredImage) -> StoredImage:
    """Bools, true for every index but 0."""
    return image._replace(values=image.values != 0, palette=b"")


def not_black(image: StoredImage) -> StoredImage:
    """Bools, true where any colour but black is shown."""
    return _looked_up(image, _padded(image).max(axis=1) > 0)


def lightest(image: StoredImage) -> StoredImage:
    """Bools, true where the lightest grey of the palette is shown."""
    levels = _padded(image)[:, 0]
    return _looked_up(image, levels == levels.max())


def greys(image: StoredImage) -> StoredImage:
    """The grey that each pixel shows."""
    return _looked_up(image, _padded(image)[:, 0])._replace(from_palette=True)


def colors(image: StoredImage) -> StoredImage:
    """The colour that each pixel shows, as (*shape, 3)."""
    return _looked_up(image, _padded(image))._replace(colors=True)


def _padded(image: StoredImage) -> NDArray[np.uint8]:
    """The palette as (256, 3), padded with black."""
    return np.frombuffer(image.palette[:768].ljust(768, b"\0"), np.uint8).reshape(256, 3)


def _looked_up(image: StoredImage, by_index: NDArray[Any]) -> StoredImage:
    return image._replace(values=by_index.take(image.values, axis=0), palette=b"")
