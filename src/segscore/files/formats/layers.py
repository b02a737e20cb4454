"""Choosing what to read of a file that holds several things: one layer, or the argmax of scores per class.

A layer is an array of an archive, a band of a raster, a colour channel, or one volume of several.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Shape, StoredImage, at_least_3d, both
from segscore.support.errors import Code, InputError, Remedy, abridge

CHANNELS = ("red", "green", "blue", "alpha")
_MOST_LISTED = 24


class ClassAxis(NamedTuple):
    """Where a prediction has a score for each class."""

    axis: int  # As NumPy counts.
    nodata: float | Literal["none"] | None  # The user's, which applies to the scores and not to their argmax.
    names: tuple[str, ...] = ()  # Those of the classes, by which a raster may name its bands.


class Choice(NamedTuple):
    """What to read of the files of one side."""

    side: str = "truth"  # Or "pred" or "mask". Remedies name its options.
    classes: int = 0  # How many there are.
    layer: str | None = None  # A name, or a number from 1.
    is_default: bool = False  # Whether the layer is a scheme's, which a file of one layer need not have.
    scores: ClassAxis | None = None
    # For a file of channels: whether to read all its components, or else the one band of a raster, from 1.
    whole: bool = False
    band: int | None = None

    @property
    def required_layer(self) -> str | None:
        """The layer that even a file of one layer must have."""
        return None if self.is_default else self.layer

    def place_among(self, names: Sequence[str], noun: str, numbered: bool = True) -> int:
        """The index of the chosen one of a file's layers. A name is empty if that layer has none.

        Numbers start at 1, as GDAL's do, so that whoever counts from 0 meets an error with the first layer.
        """
        layer = self.required_layer if len(names) == 1 else self.layer
        if layer is None and len(names) == 1:
            return 0
        found = [k for k, name in enumerate(names) if layer and layer in (name, numbered and str(k + 1))]
        if len(found) == 1:
            return found[0]
        listed = abridge(names, _MOST_LISTED)
        if numbered:
            entries = [f"{number} {name!r}" if name else str(number) for number, name in enumerate(names, 1)]
            listed = ", ".join(entries[:_MOST_LISTED]) + " and more" * (len(names) > _MOST_LISTED)
        cause = f"it has {len(names)} {noun}{'s' * (len(names) != 1)}, {listed}"
        if layer is not None:
            cause += f", and {'several are' if found else 'none is'} {layer!r}"
            cause += " (they are numbered from 1)" if numbered and layer == "0" else ""
        remedies = [Remedy("to read one", {f"{self.side}_layer": Code("N" if numbered else "NAME")})]
        if self.side == "mask":
            remedies.append(Remedy("to take no layer as the mask", {"mask_layer": "none"}))
        if numbered and layer is None and self.side == "pred" and len(names) == self.classes:
            remedies.append(argmax_remedy(-1))
        raise InputError(cause, remedies)


EVERYTHING = Choice()
SEE_MULTILABEL = Remedy("files with a mask for each class are scored with --multilabel, or multilabel=True")


def band_order(names: Sequence[str | None], classes: Sequence[str]) -> list[int] | None:
    """The place of each class among bands that are named for the classes, in any case; or None.

    Raises if only some are named so, and those lie elsewhere than their classes. Numbers are no names.
    """
    own, wanted = ([(name or "").casefold() for name in each] for each in (names, classes))
    if sorted(own) == sorted(wanted) and len(set(own)) == len(own):
        return [own.index(name) for name in wanted]
    for place, name in enumerate(own):
        if name in wanted and name not in wanted[place : place + 1] and not name.isdecimal():
            raise ValueError(
                f"its bands are named {abridge([each or '' for each in names])}, so {names[place]!r} has "
                "another place among the classes; give the classes those names, or that order"
            )
    return None


def argmax_remedy(axis: int) -> Remedy:
    """For a prediction that has as many entries along an axis as there are classes."""
    return Remedy(f"if it holds a score per class along axis {axis}", {"pred_axis": axis})


def one_layer(image: StoredImage, choice: Choice) -> StoredImage:
    """The chosen colour channel, or the chosen volume along a fourth axis. Without a choice, the image."""
    if choice.layer is None:
        return image
    if image.colors:
        channel = choice.place_among(CHANNELS[: image.values.shape[-1]], "channel")
        return image._replace(values=image.values[..., channel], colors=False)
    later = [length for length in image.shape[3:] if length > 1]
    if image.axes == "xyz" and len(later) == 1:
        return one_volume(image, choice)
    if choice.is_default or (choice.layer == "1" and image.axes != "any" and not later):
        return image
    raise InputError(
        f"it has no arrays, bands or channels to take {choice.layer!r} from",
        [Remedy("to read all of it", {f"{choice.side}_layer": None})],
    )


def one_volume(image: StoredImage, choice: Choice, names: Sequence[str] = ()) -> StoredImage:
    """The chosen volume of an image of (x, y, z, volumes), which may have more axes of length 1."""
    volumes = image.values.reshape(*image.shape[:3], -1)
    return image._replace(values=volumes[..., choice.place_among(names or [""] * volumes.shape[3], "layer")])


def by_argmax(image: StoredImage, choice: Choice, gaps: bool = False) -> StoredImage:
    """The index of each pixel's greatest score, the first one if they tie.

    A pixel whose scores all equal the no-data value has no data. With `gaps`, NaN marks that too, as in TIFF.
    """
    assert choice.scores is not None
    axis, nodata = _class_axis(image, choice), choice.scores.nodata
    planes = np.moveaxis(image.values, axis, 0)
    indices, best = _argmax(planes)
    if nodata is None:
        nodata = image.nodata
    elif nodata == "none":
        nodata = None
    valid = image.valid
    if valid is not None and valid.ndim > indices.ndim:
        valid = np.asarray(valid.all(axis))
    if best.dtype.kind == "f" and (is_nan := np.isnan(best)).any():
        if not (gaps or nodata != nodata):
            raise InputError("its scores hold NaN", [Remedy("if that marks no data", {"nodata": "nan"})])
        valid = both(valid, ~is_nan)
    if nodata is not None:
        with np.errstate(over="ignore"):
            if (best == nodata).any():
                valid = both(valid, (planes != nodata).any(axis=0))
    if image.axes == "xyz":
        shape = at_least_3d(indices.shape)
        indices, valid = indices.reshape(shape), None if valid is None else valid.reshape(shape)
    return image._replace(values=indices, colors=False, valid=valid, nodata=None, palette=b"", tolerance=0)


def class_axes(shape: Shape, classes: int) -> list[int]:
    """The axes that are long enough for a score per class, and no longer."""
    return [axis for axis, length in enumerate(shape) if length == classes]


def _class_axis(image: StoredImage, choice: Choice) -> int:
    """The user's axis, counted from the first.

    Raises unless it has an entry per class, and is not in space.
    """
    assert choice.scores is not None
    shape, axis = image.values.shape, choice.scores.axis
    fitting = class_axes(shape, choice.classes) if len(shape) > 1 else []
    if image.grid:
        in_space = range(3) if image.axes == "xyz" else range(len(image.shape) - 2, len(image.shape))
        fitting = [each for each in fitting if each not in in_space]
    if -len(shape) <= axis < len(shape) and axis % len(shape) in fitting:
        return axis % len(shape)
    raise InputError(
        f"it has the shape {shape}, so axis {axis} does not hold scores of the {choice.classes} classes",
        list(map(argmax_remedy, fitting)) or [Remedy("if it holds labels", {"pred_axis": None})],
    )


def _argmax(planes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """`planes.argmax(0)` and `planes.max(0)`. NumPy would first copy the scores, to put that axis last."""
    best = planes[0].copy("K")
    indices = np.zeros_like(best, np.min_scalar_type(len(planes)))
    for index in range(1, len(planes)):
        np.copyto(indices, index, where=planes[index] > best)
        np.maximum(best, planes[index], out=best)
    return indices, best
