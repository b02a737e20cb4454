"""What ImageJ, OME, MetaMorph and tifffile say of the stack in a TIFF, which GDAL does not read."""

from __future__ import annotations

import math
import os
import re
from contextvars import ContextVar
from typing import Any

import tifffile

from segscore.files.formats.tiff_pages import Layout

# tifffile logs what it makes of an odd description. That is no news while it is only being asked about one.
_asking = ContextVar("asking", default=False)
tifffile.logger().addFilter(lambda _: not _asking.get())


def as_described(layout: Layout, path: str) -> Layout:
    """The layout with its axes, and with the slices that have no directory of their own."""
    token = _asking.set(True)
    try:
        with tifffile.TiffFile(path) as file:
            return (
                _with_ome_axes(layout, file.ome_metadata) if file.is_ome else _by_series(layout, file, path)
            )
    finally:
        _asking.reset(token)


def _with_ome_axes(layout: Layout, description: str | None) -> Layout:
    """From the first image's own attributes. tifffile's series would open the other files that it names."""
    pixels = re.search(r"<(?:\w+:)?Pixels\s[^>]*>", description or "")
    found = dict(re.findall(r"""(\w+)=["']([^"']*)["']""", pixels[0] if pixels else ""))
    axes = found.get("DimensionOrder", "")[:1:-1]
    return _arranged(layout, [int(found.get(f"Size{axis}", 1)) for axis in axes], axes)


def _by_series(layout: Layout, file: Any, path: str) -> Layout:
    first, described = file.pages.first, (file.shaped_metadata or [{}])[0]
    images = (file.imagej_metadata or {}).get("images") or math.prod(described.get("shape", ())) // first.size
    if images <= 1 and not file.is_stk:
        return layout
    if len(layout.pages) == 1:
        # Other tools copy the description along with a single slice, and then no more pixels follow.
        end = first.dataoffsets[0] + first.nbytes
        following = os.path.getsize(path) - end if first.offset < end else 0  # noqa: PTH202
        if not (first.is_contiguous and (following or file.is_stk)):
            return layout
        if following < (images - 1) * first.nbytes:
            raise ValueError(
                f"the TIFF is truncated: it does not hold the {images:,} slices that it describes"
            )
    series = file.series[0]
    if series.is_truncated and series.dataoffset is not None:
        if len(layout.pages) > 1 or first.samplesperpixel > 1:
            raise ValueError("it is a stack without a directory per slice, and holds colours or other stacks")
        dtype, slices = file.byteorder + series.dtype.str[1:], series.size // first.size
        pages = [
            layout.pages[0]._replace(raw=(series.dataoffset + k * first.nbytes, dtype)) for k in range(slices)
        ]
        layout = layout._replace(pages=pages, depth=(slices,))
    leading = series.axes.find(first.axes)
    return _arranged(layout, series.shape[:leading], series.axes[:leading])


def _arranged(layout: Layout, depth: Any, axes: str) -> Layout:
    """Without the axes of length 1. A description that does not fit the pages is passed over."""
    long = [(length, axis) for length, axis in zip(depth, axes, strict=True) if length > 1]
    if len(long) < 2 or math.prod(depth) != len(layout.pages):
        return layout
    return layout._replace(depth=tuple(length for length, _ in long), axes="".join(axis for _, axis in long))
