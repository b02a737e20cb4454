"""PNG, GIF, BMP, WebP and JPEG through Pillow, as the values that a file stores, not as it shows them."""

from __future__ import annotations

import importlib
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.layer import Layer, check_alpha, check_size

# Pillow stretches small greys to 0..255.
_STRETCHED = {"L;2": 85, "L;4": 17}


def read_image(data: bytes, kind: str) -> Layer:
    """`kind` is the name of a Pillow plug-in: Png, Gif, Bmp, WebP or Jpeg."""
    if kind == "Bmp":
        data = _with_colored_palette(data)
    image = _open(data, kind)
    if kind != "Jpeg" and getattr(image, "is_animated", False):
        raise ValueError("it is an animation, not one mask")
    stored_as = image.tile[0].args if kind == "Png" else ""
    if stored_as in ("RGB;16B", "RGBA;16B"):
        # Pillow keeps one byte of each 16-bit sample, so take each in turn.
        low = _decode_as(data, stored_as.replace("16B", "16L"))
        return Layer(np.asarray(image).astype(np.uint16) << 8 | low, colors=True)
    if stored_as == "LA;16B":
        return Layer(_decode_as(data, "RGBA").view(">u2")[..., 0])
    values = np.asarray(image)
    if image.mode in ("LA", "RGBA"):
        check_alpha(values)
    if image.mode == "1":
        values = values.view(np.uint8) != 0
    elif image.mode in ("LA", "PA"):
        values = values[..., 0]
    elif stored_as in _STRETCHED:
        values = values // _STRETCHED[stored_as]
    elif values.ndim == 3 and image.mode not in ("RGB", "RGBA", "RGBX"):
        raise ValueError(f"its pixels are {image.mode}, which is neither grey nor RGB")
    lossy = "JPEG" if kind == "Jpeg" else "lossy WebP" if kind == "WebP" and _is_lossy_webp(data) else None
    palette = bytes(image.getpalette() or ()) if image.mode == "P" and kind != "Bmp" else b""
    return Layer(values, values.ndim == 3, lossy=lossy, palette=palette, renumbered=kind == "Gif")


def _open(data: bytes, kind: str) -> Any:
    """Not `Image.open`, whose limit on pixels is a global that is far below ours."""
    image = getattr(importlib.import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(io.BytesIO(data))
    check_size((image.height, image.width))
    return image


def _decode_as(data: bytes, layout: str) -> NDArray[np.uint8]:
    image = _open(data, "Png")
    image.tile = [image.tile[0]._replace(args=layout)]
    return np.array(image)


def _with_colored_palette(data: bytes) -> bytes:
    """Pillow drops a palette that is all grey, and then decodes the indices at the wrong depth."""
    header = int.from_bytes(data[14:18], "little")
    depth = data[24 if header == 12 else 28 :][:1]
    return data[: 14 + header] + b"\1\2\3" + data[17 + header :] if depth <= b"\x08" else data


def _is_lossy_webp(data: bytes) -> bool:
    position = 12
    while (name := data[position : position + 4]) not in (b"VP8 ", b"VP8L", b""):
        size = int.from_bytes(data[position + 4 : position + 8], "little")
        position += 24 if name == b"ANMF" else 8 + size + size % 2
    return name != b"VP8L"
