"""Finding the channels in a file that holds them all, which is a *stack*.

The format says where they are, or else the number of classes leaves one axis. Nothing is guessed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer, Shape, StoredImage, at_least_3d
from segscore.files.formats.known_formats import FORMATS
from segscore.files.formats.layers import Choice, band_order
from segscore.files.formats.readers import open_file
from segscore.files.formats.tiff.rasters import Session, Tiff
from segscore.support.errors import InputError, Remedy, abridge


class Stack(NamedTuple):
    """An open file, of which no channel has been chosen yet."""

    shape: Shape  # With the channels.
    axes: Sequence[int]  # Those that may hold them.
    # From such an axis and an index along it, that channel. It lasts until the next is taken.
    take: Callable[[int, int], StoredImage | Tiff]
    names: Sequence[str] = ()  # The file's own for its channels, if it has any.
    # Whether they are Slicer's segments, whose order means nothing; or else an image's colours.
    has_segments: bool = False
    has_colors: bool = False

    def axis_of(self, side: str, classes: int | None, asked: int | None, sides: Sequence[str] = ()) -> int:
        """The axis of the channels. `asked` is the user's, and a remedy gives one for all of `sides`."""
        fitting = [axis for axis in self.axes if classes in (None, self.shape[axis])]
        if len(self.axes) == len(fitting) == 1 and (asked is None or self._are_bands):
            return fitting[0]
        if asked is not None and -len(self.shape) <= asked < len(self.shape):
            if asked % len(self.shape) in fitting:
                return asked % len(self.shape)
        elif asked is None and len(fitting) == 1:
            return fitting[0]
        wanted = "a channel for each class" if classes is None else f"the {classes} classes"
        if not fitting:
            where = (
                "" if len(self.axes) == len(self.shape) else " as bands, colours or volumes on a fourth axis"
            )
            cause = f"it has the shape {self.shape}, which does not hold {wanted}{where}"
            raise InputError(
                cause, [Remedy("give one class for each channel, or score label maps as they are")]
            )
        which = "several axes could" if asked is None else f"axis {asked} does not"
        remedies = [
            Remedy(f"if they lie along axis {axis}", {f"{each}_axis": axis for each in sides or [side]})
            for axis in fitting
        ]
        raise InputError(f"it has the shape {self.shape}, so {which} hold {wanted}", remedies)

    def index_of(self, channel: int, classes: Sequence[str], truth: Stack | None = None) -> int | None:
        """Where a class is: by its name if the file names all classes, and else by its place.

        It is None for a segment that the file lacks. A prediction also goes by the `truth`'s names for bands.
        """
        if self.has_segments:
            if self.names.count(classes[channel]) > 1:
                raise ValueError(f"it has several segments named {classes[channel]!r}")
            return self.names.index(classes[channel]) if classes[channel] in self.names else None
        order, places = band_order(self.names, classes), list(range(len(classes)))
        if truth and not truth.has_segments:
            true_order = band_order(truth.names, classes)
            if not (order or true_order) and all(truth.names):
                order = band_order(self.names, truth.names)
            elif not (order and true_order) and (order or true_order or places) != places:
                raise ValueError(
                    f"only one side names its bands, as {abridge((self if order else truth).names)}, and the "
                    "classes have another order; give them in that of the bands, or name those of both sides"
                )
        return (order or places)[channel]

    @property
    def _are_bands(self) -> bool:
        """A raster's bands are its first axis to rasterio, and its last to tifffile."""
        return bool(self.names) or self.has_colors


def open_stack(path: str, buffer: Buffer, session: Session, choice: Choice, opened: ExitStack) -> Stack:
    """The file, which may stay open until `opened` is closed."""
    if path.lower().endswith(FORMATS["NIfTI"].extensions) and choice.layer is None:
        from segscore.files.formats.medical.nifti import Volumes

        # A hundred volumes of a scan would not fit in memory together.
        volumes = Volumes(opened.enter_context(Path(path).open("rb", buffering=0)))  # noqa: SIM115
        return Stack(volumes.shape, _later_axis(volumes.shape), lambda _, k: volumes.read(k, buffer))
    file = open_file(path, buffer, session, choice._replace(whole=choice.layer is None))
    if isinstance(file, Tiff):
        return _of_tiff(file, choice)
    if file.segments:
        names = [name for name, _ in file.segments]

        def segment(_: int, index: int) -> StoredImage | Tiff:
            return open_file(path, buffer, session, choice._replace(layer=names[index]))

        return Stack((*file.shape[:3], len(names)), [3], segment, names, has_segments=True)
    if file.colors:  # Alpha is not read.
        return Stack((*file.shape, 3), [len(file.shape)], partial(_along, file), has_colors=True)
    axes: Sequence[int] = range(len(file.shape)) if file.axes == "any" else ()
    if file.axes == "xyz":
        axes = _later_axis(file.shape)
    return Stack(file.shape, axes, partial(_along, file))


def _of_tiff(file: Tiff, choice: Choice) -> Stack:
    """Bands can be read one by one, and in windows. Pages may hold any array, and are read together."""
    if file.bands > 1 and len(file.pages) == 1 and choice.layer is None:
        return Stack(
            (file.bands, *file.page_shape), [0], lambda _, index: file.band(index + 1), file.band_names
        )
    if file.bands > 1 and choice.layer is None:
        parts = [file.band(index + 1).stack() for index in range(file.bands)]
        image = parts[0]._replace(
            values=np.stack([each.values for each in parts], file.band_axis),
            valid=np.stack([np.broadcast_to(_valid(each), each.shape) for each in parts], file.band_axis),
        )
    else:
        image = file.stack()
    axes = range(len(image.shape)) if len(image.shape) > 2 else ()
    return Stack(image.shape, axes, partial(_along, image))


def _valid(image: StoredImage) -> NDArray[np.bool_]:
    return np.array(True) if image.valid is None else image.valid


def _later_axis(shape: Shape) -> list[int]:
    """The axis of a volume that follows those in space, if it has just one."""
    later = [axis for axis in range(3, len(shape)) if shape[axis] > 1]
    return later if len(later) == 1 else []


def _along(image: StoredImage, axis: int, index: int) -> StoredImage:
    """One channel of an image, as a view."""
    place: Any = (*[slice(None)] * axis, index)
    values, valid = image.values[place], image.valid
    if valid is not None and not image.colors:
        valid = valid[place]
    if image.axes == "xyz":
        values = values.reshape(at_least_3d(values.shape))
    return image._replace(values=values, valid=valid, colors=False)
