"""GIF, BMP, WebP, JPEG and the rarer kinds of PNG, through Pillow: what a file stores, not what it shows."""

from __future__ import annotations

import importlib
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import Buffer, StoredImage, check_alpha, check_claim, check_size, grey_ramp
from segscore.files.formats.known_formats import format_of
from segscore.files.formats.layers import EVERYTHING, Choice, one_layer

# The bits of greys that Pillow stretches to 0..255.
_STRETCHED = {"L;2": 2, "L;4": 4}
# No image of these formats has more pixels per byte than this, but for small ones and lossless WebP.
_MOST_PIXELS_PER_BYTE = 4096
_SMALL_PIXELS = 1 << 24


def read(data: bytes, buffer: Buffer, choice: Choice = EVERYTHING) -> StoredImage:
    """The chosen pixels, as (height, width) or (height, width, channels). Pillow has no use for `buffer`."""
    image = _pixels(data, keeps_alpha=choice.layer is not None)
    if image.values.shape[2:] == (2,):
        return image._replace(values=image.values[..., choice.place_among(("grey", "alpha"), "channel")])
    return one_layer(image, choice)


def _pixels(data: bytes, keeps_alpha: bool) -> StoredImage:
    """All that the file stores. An alpha beside greys is left out, unless it `keeps_alpha`."""
    kind = format_of(data)
    palette = b""
    if kind == "BMP":
        data, palette = _split_bmp_palette(data)
    image = _open(data, kind)
    stored_as = _png_arguments(image)[0] if kind == "PNG" else ""
    if stored_as in ("RGB;16B", "RGBA;16B"):
        # Pillow keeps one byte of each 16-bit sample, so take each in turn.
        low = _decode_as(data, stored_as.replace("16B", "16L"))
        return StoredImage(np.asarray(image).astype(np.uint16) << 8 | low, colors=True)
    if stored_as == "LA;16B":
        values = _decode_as(data, "RGBA").view(">u2")
        return StoredImage(values if keeps_alpha else values[..., 0])
    values = np.asarray(image)
    if image.mode == "LA" and keeps_alpha:
        return StoredImage(values)
    if image.mode in ("LA", "RGBA") and not keeps_alpha:
        check_alpha(values)
    if image.mode == "1":
        return StoredImage((values.view(np.uint8) != 0).view(np.uint8), palette=grey_ramp(1), implied=True)
    if bits := _STRETCHED.get(stored_as):
        return StoredImage(values // (255 // (2**bits - 1)), palette=grey_ramp(bits), implied=True)
    if image.mode in ("LA", "PA"):
        values = values[..., 0]
    elif values.ndim == 3 and image.mode not in ("RGB", "RGBA", "RGBX"):
        raise ValueError(f"its pixels are {image.mode}, which is neither grey nor RGB")
    lossy = "JPEG" if kind == "JPEG" else "lossy WebP" if kind == "WebP" and _is_lossy_webp(data) else None
    if image.mode == "P" and kind != "BMP":
        palette = bytes(image.getpalette() or ())
    return StoredImage(values, values.ndim == 3, lossy=lossy, palette=palette)


class _WholeFile(io.BytesIO):
    """A file that raises at its end, where Pillow under LOAD_TRUNCATED_IMAGES would make up the rest."""

    decoding = False

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        # Pillow 13.1 asks for no bytes if none are left, but so does an empty chunk in the middle of a file.
        if self.decoding and not data and self.tell() >= len(self.getvalue()):
            raise ValueError("the image is truncated")
        return data


def _open(data: bytes, kind: str) -> Any:
    """Pillow's image, not yet decoded. `Image.open` has a global limit on pixels that is far below ours."""
    file = _WholeFile(data)
    plugin = "WebP" if kind == "WebP" else kind.capitalize()
    image = getattr(importlib.import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)
    shape = image.height, image.width
    check_size(shape)
    if kind in ("GIF", "BMP", "JPEG") and image.height * image.width > _SMALL_PIXELS:
        check_claim(shape, image.height * image.width / _MOST_PIXELS_PER_BYTE, len(data))
    if kind != "JPEG" and getattr(image, "is_animated", False):
        raise ValueError("it is an animation, not one mask")
    file.decoding = True
    return image


def _png_arguments(image: Any) -> tuple[Any, ...]:
    """The raw mode of a PNG's samples. From Pillow 13.1, a flag follows if the file is interlaced."""
    arguments = image.tile[0].args
    return arguments if isinstance(arguments, tuple) else (arguments,)


def _decode_as(data: bytes, layout: str) -> NDArray[np.uint8]:
    """A PNG's pixels as (height, width, channels), with its samples unpacked by another raw mode."""
    image = _open(data, "PNG")
    image.tile = [image.tile[0]._replace(args=(layout, *_png_arguments(image)[1:]))]
    return np.array(image)


def _split_bmp_palette(data: bytes) -> tuple[bytes, bytes]:
    """The file with a colour put in its palette, and the palette as it was.

    Pillow drops a palette that is all grey, and then decodes the indices at the wrong depth.
    """
    header = int.from_bytes(data[14:18], "little")
    is_os2 = header == 12  # The oldest kind, whose fields are shorter.
    depth = int.from_bytes(data[24:25] if is_os2 else data[28:29])
    if not 0 < depth <= 8:
        return data, b""
    start = 14 + header
    step = 3 if is_os2 else 4
    listed = int.from_bytes(data[46:50], "little") if header > 12 else 0
    entries = data[start : start + step * min(listed or 2**depth, 256)]
    palette = b"".join(entries[k : k + 3][::-1] for k in range(0, len(entries) - 2, step))
    return data[:start] + b"\1\2\3" + data[start + 3 :], palette


def _is_lossy_webp(data: bytes) -> bool:
    """Whether the first chunk of pixels is anything but VP8L, the lossless kind."""
    position = 12
    while (name := data[position : position + 4]) not in (b"VP8 ", b"VP8L", b""):
        size = int.from_bytes(data[position + 4 : position + 8], "little")
        position += 24 if name == b"ANMF" else 8 + size + size % 2
    return name != b"VP8L"
