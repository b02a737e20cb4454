"""What every reader returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.spacing import Spacing

# For what is read in one piece: a 46,000 x 46,000 image, or a volume of 1,024 x 1,024 x 2,048.
MAX_PIXELS = 2**31
# The most that deflate can shrink data by.
BEST_DEFLATE_RATIO = 1032


class Grid(NamedTuple):
    """Where pixels lie. An affine takes an index (row, column, or i, j, k) to its corner in the world.

    A NIfTI header may hold two affines that differ, and `forms` names them: "sform" and then "qform". `unit`
    is their unit of length in millimetres, if the header says.
    """

    shape: tuple[int, ...]
    affines: tuple[NDArray[np.float64], ...]
    crs: Any = None
    unit: float | None = None
    forms: tuple[str, ...] = ()


class StoredImage(NamedTuple):
    """Stored values. With `colors`, the last axis is R, G, B and perhaps an alpha that is not read.

    `valid` is false where the file marks a pixel as having no data, apart from its `nodata` value.
    `lossy` names a compression that changes values. Floats within `tolerance` of a whole number are that.
    If the values are indices, `palette` has their colours as RGB bytes. It is `implied` for greys of under
    8 bits. `axes` says whether the format puts rows before columns, x before y before z, or has no rule.
    `is_window` marks a part of an image, and `from_palette` values that are the greys of its palette.
    """

    values: NDArray[Any]
    colors: bool = False
    valid: NDArray[np.bool_] | None = None
    nodata: float | None = None
    grid: Grid | None = None
    lossy: str | None = None
    tolerance: float = 0.0
    palette: bytes = b""
    implied: bool = False
    axes: Literal["rows", "xyz", "any"] = "rows"
    is_window: bool = False
    from_palette: bool = False
    # What a NIfTI header gives as the size of a voxel along x, y and z, in millimetres.
    pixdim: tuple[float, ...] = ()
    # The size of a pixel. Readers leave it out, and `aligning` fills it in if a measure needs it.
    spacing: Spacing | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the pixels, without the axis of the colours."""
        return self.values.shape[:-1] if self.colors else self.values.shape

    @property
    def first_channel(self) -> NDArray[Any]:
        """One number per pixel, which for greys that were saved as RGB is the grey."""
        return self.values[..., 0] if self.colors else self.values


class Buffer:
    """Memory that is used again for each file, since fresh pages cost more than decoding a mask."""

    def __init__(self) -> None:
        self._memory, self.address = np.empty(0, np.uint8), 0

    def take(self, size: int) -> NDArray[np.uint8]:
        """At least `size` bytes at `address`, which overwrite what was taken before."""
        if size > len(self._memory):
            self._memory = np.empty(size, np.uint8)
            self.address = self._memory.ctypes.data
        return self._memory


def both(first: NDArray[np.bool_] | None, second: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
    """Where two masks hold. None holds everywhere."""
    return second if first is None else first if second is None else first & second


def check_alpha(pixels: NDArray[Any]) -> None:
    """Refuse an image whose last channel, which is not read, is all that varies."""
    for some in (pixels[::37, ::37], pixels):  # The sample settles most images.
        if (some[..., :-1] != pixels[0, 0, :-1]).any():
            return
    if (pixels[..., -1] != pixels[0, 0, -1]).any():
        raise ValueError(
            "it has one colour, and varies only in alpha, which is not read; save that channel as grey"
        )


def check_dtype(dtype: np.dtype[Any]) -> None:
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
