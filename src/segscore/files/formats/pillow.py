"""PNG, GIF, BMP, WebP and JPEG through Pillow, as the values that a file stores, not as it shows them."""

from __future__ import annotations

import importlib
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.image import StoredImage, check_alpha, check_claim, check_size, grey_ramp

# The bits of greys that Pillow stretches to 0..255.
_STRETCHED = {"L;2": 2, "L;4": 4}
# No image of these formats has more pixels per byte than this, but for small ones and lossless WebP.
_MOST_PIXELS_PER_BYTE, _SMALL = 4096, 1 << 24


def read_image(data: bytes, kind: str) -> StoredImage:
    """`kind` is the name of a Pillow plug-in: Png, Gif, Bmp, WebP or Jpeg."""
    palette = b""
    if kind == "Bmp":
        data, palette = _split_bmp_palette(data)
    image = _open(data, kind)
    stored_as = image.tile[0].args if kind == "Png" else ""
    if stored_as in ("RGB;16B", "RGBA;16B"):
        # Pillow keeps one byte of each 16-bit sample, so take each in turn.
        low = _decode_as(data, stored_as.replace("16B", "16L"))
        return StoredImage(np.asarray(image).astype(np.uint16) << 8 | low, colors=True)
    if stored_as == "LA;16B":
        return StoredImage(_decode_as(data, "RGBA").view(">u2")[..., 0])
    values = np.asarray(image)
    if image.mode in ("LA", "RGBA"):
        check_alpha(values)
    if image.mode == "1":
        return StoredImage((values.view(np.uint8) != 0).view(np.uint8), palette=grey_ramp(1), implied=True)
    if bits := _STRETCHED.get(stored_as):
        return StoredImage(values // (255 // (2**bits - 1)), palette=grey_ramp(bits), implied=True)
    if image.mode in ("LA", "PA"):
        values = values[..., 0]
    elif values.ndim == 3 and image.mode not in ("RGB", "RGBA", "RGBX"):
        raise ValueError(f"its pixels are {image.mode}, which is neither grey nor RGB")
    lossy = "JPEG" if kind == "Jpeg" else "lossy WebP" if kind == "WebP" and _is_lossy_webp(data) else None
    if image.mode == "P" and kind != "Bmp":
        palette = bytes(image.getpalette() or ())
    return StoredImage(values, values.ndim == 3, lossy=lossy, palette=palette)


class _WholeFile(io.BytesIO):
    """Raises where Pillow, if a caller has set its LOAD_TRUNCATED_IMAGES, would make up the rest."""

    decoding = False

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if self.decoding and size and not data:
            raise ValueError("the image is truncated")
        return data


def _open(data: bytes, kind: str) -> Any:
    """Not `Image.open`, whose limit on pixels is a global that is far below ours."""
    file = _WholeFile(data)
    image = getattr(importlib.import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(file)
    check_size(shape := (image.height, image.width))
    if kind in ("Gif", "Bmp", "Jpeg") and image.height * image.width > _SMALL:
        check_claim(shape, image.height * image.width / _MOST_PIXELS_PER_BYTE, len(data))
    if kind != "Jpeg" and getattr(image, "is_animated", False):
        raise ValueError("it is an animation, not one mask")
    file.decoding = True
    return image


def _decode_as(data: bytes, layout: str) -> NDArray[np.uint8]:
    image = _open(data, "Png")
    image.tile = [image.tile[0]._replace(args=layout)]
    return np.array(image)


def _split_bmp_palette(data: bytes) -> tuple[bytes, bytes]:
    """The file with a colour put in its palette, and the palette as it was.

    Pillow drops a palette that is all grey, and then decodes the indices at the wrong depth.
    """
    header = int.from_bytes(data[14:18], "little")
    depth, start, step = data[24 if header == 12 else 28 :][:1], 14 + header, 3 if header == 12 else 4
    if not b"\0" < depth <= b"\x08":
        return data, b""
    entries = (header > 12 and int.from_bytes(data[46:50], "little")) or 2 ** depth[0]
    table = data[start : start + step * min(entries, 256)]
    palette = b"".join(table[k : k + 3][::-1] for k in range(0, len(table) - 2, step))
    return data[:start] + b"\1\2\3" + data[start + 3 :], palette


def _is_lossy_webp(data: bytes) -> bool:
    position = 12
    while (name := data[position : position + 4]) not in (b"VP8 ", b"VP8L", b""):
        size = int.from_bytes(data[position + 4 : position + 8], "little")
        position += 24 if name == b"ANMF" else 8 + size + size % 2
    return name != b"VP8L"
