"""The files that `segscore demo` scores."""

from __future__ import annotations

import io
from pathlib import Path

from PIL import Image

from segscore.files.synthetic import VOID, scene
from segscore.support.atomic_write import replacing

__all__ = ["CLASSES", "VOID", "write_demo"]

CLASSES = ("road", "sidewalk", "building", "vegetation", "sky", "car", "person", "pole")
_SCENES = 12
_SHAPE = 512, 1024


def write_demo(folder: Path) -> tuple[Path, Path]:
    """Fill `folder`/truth and `folder`/pred, and return the two. Raises if they hold somebody's own files."""
    sides = folder / "truth", folder / "pred"
    files = {}
    for seed in range(_SCENES):
        for side, mask in zip(sides, scene(_SHAPE, len(CLASSES), seed=seed), strict=True):
            Image.fromarray(mask).save(encoded := io.BytesIO(), "PNG", compress_level=1)
            files[side / f"scene_{seed:02}.png"] = encoded.getvalue()
    for side in sides:
        for path in side.glob("[!.]*"):
            if path not in files or path.read_bytes() != files[path]:
                raise ValueError(f"{path} is not one of the demo's files; give --keep a new folder")
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(data)
    return sides
