"""What all readers share: the image that they return, the memory that it lives in, and checks of headers."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.spacing import Spacing

Shape: TypeAlias = tuple[int, ...]

# For what is read whole: a 46,000 x 46,000 image, or a volume of 1,024 x 1,024 x 2,048.
MAX_PIXELS = 2**31
# The most that deflate can shrink data by.
BEST_DEFLATE_RATIO = 1032
# Inflating a volume in one call would go through a second copy in fresh pages (bench/test_files.py).
STRIP = 1 << 18
# The name of an affine that only approximates a raster's ground control points.
FITTED = "fitted"


class Grid(NamedTuple):
    """Where a file's pixels lie in the world.

    An affine takes an index to its pixel's corner. It is (3, 3) for a raster's row and column, and (4, 4) for
    a volume's i, j and k.
    """

    shape: tuple[int, ...]  # Of the two or three axes in space.
    affines: tuple[NDArray[np.float64], ...]  # One, or the two of a NIfTI header, which may differ.
    crs: Any = None  # A raster's coordinate system, as rasterio gives it.
    unit: float | None = None  # A volume's unit of length in millimetres, if its header says.
    forms: tuple[str, ...] = ()  # The name of each affine, if it has one: "sform", "qform" or `FITTED`.


class StoredImage(NamedTuple):
    """The values that a file stores, of any number of axes, and what the file says about them."""

    values: NDArray[Any]  # Of `shape`, or with `colors` of (*shape, channels).
    colors: bool = False  # Whether the last axis is R, G, B and perhaps an alpha that is not read.
    valid: NDArray[np.bool_] | None = None  # Of `shape`: false where a mask band or a NaN marks no data.
    nodata: float | None = None  # The value that the file's tag gives for no data.
    grid: Grid | None = None  # Where the pixels lie, on the axes as they are stored.
    lossy: str | None = None  # The name of a compression that has changed the values.
    tolerance: float = 0.0  # A float this close to a whole number is that number.
    palette: bytes = b""  # If the values are indices, the R, G and B of each.
    implied: bool = False  # Whether the palette is not stored, but stands for greys of under 8 bits.
    axes: Literal["rows", "xyz", "any"] = "rows"  # Rows before columns; x before y before z; or no rule.
    is_window: bool = False  # Whether this is only a part of a page.
    from_palette: bool = False  # Whether the values are the greys that a palette showed.
    pixdim: tuple[float, ...] = ()  # A volume's size of a voxel along x, y and z, in millimetres.
    segments: tuple[tuple[str, int], ...] = ()  # The name and the value of each of 3D Slicer's segments.
    objects: NDArray[Any] | None = None  # Of `shape`: the ids of objects, if it has those beside the classes.
    spacing: Spacing | None = None  # Readers leave it out; `aligning` fills it in if a measure needs it.

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the pixels, without the axis of the colours."""
        return self.values.shape[:-1] if self.colors else self.values.shape

    @property
    def first_channel(self) -> NDArray[Any]:
        """One number per pixel, which for greys that were saved as RGB is the grey."""
        return self.values[..., 0] if self.colors else self.values


class Buffer:
    """Memory that is used again for each file, since fresh pages cost more than decoding a mask."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)
        self.address = 0

    def take(self, size: int) -> NDArray[np.uint8]:
        """At least `size` bytes at `address`, which overwrite what was taken before."""
        if size > len(self._memory):
            self._memory = np.empty(size, np.uint8)
            self.address = self._memory.ctypes.data
        return self._memory

    def fill(self, stream: Any, size: int, strip: int = 1 << 30) -> NDArray[np.uint8]:
        """The next `size` bytes of a binary stream, which is asked for at most `strip` at a time."""
        memory = self.take(size)[:size]
        filled = 0
        while filled < size:
            if not (more := stream.readinto(memory[filled : filled + strip])):
                raise ValueError("it is truncated, or was changed while it was being read")
            filled += more
        return memory


def version_of(file: int | str) -> tuple[int, int]:
    """What changes when a file, given by its descriptor or its path, is written to."""
    status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
    return status.st_size, status.st_mtime_ns


def at_least_3d(shape: Shape) -> Shape:
    """A volume's shape with three axes, and after those only the axes up to the last long one."""
    while len(shape) > 3 and shape[-1] == 1:
        shape = shape[:-1]
    return shape + (1,) * (3 - len(shape))


def both(first: NDArray[np.bool_] | None, second: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
    """Where two masks hold. None holds everywhere."""
    if first is None:
        return second
    return first if second is None else first & second


def rounded(values: NDArray[Any], tolerance: float) -> NDArray[Any]:
    """The values, with each float that is within `tolerance` of a whole number as that number.

    The others stay, so that an error can name them if they count.
    """
    if not tolerance or values.dtype.kind != "f":
        return values
    whole: NDArray[Any] = np.rint(values)
    if not np.array_equal(whole, values):
        with np.errstate(invalid="ignore"):
            np.copyto(whole, values, where=np.abs(whole - values) > tolerance)
    return whole


def check_alpha(pixels: NDArray[Any]) -> None:
    """Refuse (height, width, channels) pixels whose last channel, which is not read, is all that varies."""
    for some in (pixels[::37, ::37], pixels):  # The sample settles most images.
        if (some[..., :-1] != pixels[0, 0, :-1]).any():
            return
    if (pixels[..., -1] != pixels[0, 0, -1]).any():
        raise ValueError(
            "it has one colour, and varies only in alpha, which is not read; save that channel as grey"
        )


def check_dtype(dtype: np.dtype[Any]) -> None:
    """Refuse a type that cannot hold labels, such as complex numbers or text."""
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise ValueError(f"it holds {dtype}, not numbers that could be labels")


def check_size(shape: Sequence[int]) -> None:
    """Refuse a header that claims too much, before anything is allocated."""
    if math.prod(shape) > MAX_PIXELS:
        raise ValueError(
            f"its header claims {' x '.join(map(str, shape))} pixels, above the limit of {MAX_PIXELS:,} "
            "for what is read in one piece; pairs of tiled TIFFs have no limit, "
            "unless a measure needs them whole"
        )


def check_claim(shape: Sequence[int], needed: float, size: int) -> None:
    """Refuse a header that claims more pixels than `size` bytes can hold, since they would take `needed`."""
    if needed > size:
        raise ValueError(
            f"it is cut short or damaged: {size:,} bytes cannot hold the "
            f"{' x '.join(map(str, shape))} pixels that its header claims"
        )


def grey_ramp(bits: int) -> bytes:
    """The palette that greys of under 8 bits stand for."""
    return bytes(level * 255 // (2**bits - 1) for level in range(2**bits) for _ in "rgb")
