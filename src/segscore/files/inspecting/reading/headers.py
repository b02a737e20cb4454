"""What the files of one side say about themselves, apart from their values."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from segscore.files.aligning.grids import describe_grid
from segscore.files.aligning.spacing import describe_spacing, stated_spacing
from segscore.files.formats.image import StoredImage
from segscore.files.formats.tiff.rasters import Tiff
from segscore.files.pairing.names import extension

# Describing a grid takes longer than reading a small file, so a worker describes only so many.
_DESCRIBED = 16


@dataclass
class Headers:
    """Each counter has the number of files."""

    extensions: Counter[str] = field(default_factory=Counter)
    shapes: Counter[tuple[int, ...]] = field(default_factory=Counter)
    pixel_types: set[str] = field(default_factory=set)
    grids: set[Any] = field(default_factory=set)  # Something that tells each from the others.
    # Words for the grid and for the spacing of some files, by path.
    described: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    def note_file(self, path: str, file: StoredImage | Tiff) -> None:
        self.extensions[extension(path)] += 1
        self.shapes[file.shape] += 1
        if (grid := file.grid) and (key := (grid.shape, grid.affines[0].tobytes())) not in self.grids:
            self.grids.add(key)
            if len(self.described) < _DESCRIBED:
                try:
                    spacing = stated_spacing(grid.shape, grid, getattr(file, "pixdim", ()))
                    steps = spacing and describe_spacing(spacing)
                except ValueError as error:  # Only measures need a spacing.
                    steps = str(error)
                self.described[path] = describe_grid(grid), steps

    def note_pixels(self, image: StoredImage) -> None:
        """Add the type of an image, which for a TIFF is known only once it is read."""
        kind = " RGB" if image.colors else " with a palette" if image.palette and not image.implied else ""
        self.pixel_types.add(f"{image.values.dtype.name}{kind}{', lossy' if image.lossy else ''}")

    def add(self, other: Headers) -> None:
        self.extensions.update(other.extensions)
        self.shapes.update(other.shapes)
        self.pixel_types |= other.pixel_types
        self.grids |= other.grids
        self.described |= other.described
