"""What ImageJ, OME, MetaMorph and tifffile say of the stack in a TIFF, which GDAL does not read."""

from __future__ import annotations

import math
import os
import re
from contextvars import ContextVar
from typing import Any

import tifffile

from segscore.files.formats.tiff.pages import Layout

# tifffile logs what it makes of an odd description. That is no news while it is only being asked about one.
_asking = ContextVar("asking", default=False)
tifffile.logger().addFilter(lambda _: not _asking.get())


def as_described(layout: Layout, path: str) -> Layout:
    """The layout with its axes, and with the slices that have no directory of their own."""
    token = _asking.set(True)
    try:
        with tifffile.TiffFile(path) as file:
            if file.is_ome:
                return _with_ome_axes(layout, file.ome_metadata)
            return _by_series(layout, file, path)
    finally:
        _asking.reset(token)


def _with_ome_axes(layout: Layout, description: str | None) -> Layout:
    """The layout by an OME description's first image. tifffile would open the other files that it names."""
    pixels = re.search(r"<(?:\w+:)?Pixels\s[^>]*>", description or "")
    found = dict(re.findall(r"""(\w+)=["']([^"']*)["']""", pixels[0] if pixels else ""))
    axes = found.get("DimensionOrder", "")[:1:-1]  # Such as XYZCT, whose pages run as T, C, Z.
    return _arranged(layout, [int(found.get(f"Size{axis}", 1)) for axis in axes], axes)


def _by_series(layout: Layout, file: Any, path: str) -> Layout:
    """The layout by the first series that tifffile finds in an ImageJ, MetaMorph or tifffile description."""
    first = file.pages.first
    described = (file.shaped_metadata or [{}])[0]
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
        dtype = file.byteorder + series.dtype.str[1:]
        offsets = range(series.dataoffset, series.dataoffset + series.nbytes, first.nbytes)
        pages = [layout.pages[0]._replace(raw=(offset, dtype)) for offset in offsets]
        layout = layout._replace(pages=pages, depth=(len(pages),))
    leading = series.axes.find(first.axes)
    return _arranged(layout, series.shape[:leading], series.axes[:leading])


def _arranged(layout: Layout, depth: Any, axes: str) -> Layout:
    """The layout with these axes, less those of length 1. If they do not fit the pages, it stays as it is."""
    long = [(length, axis) for length, axis in zip(depth, axes, strict=True) if length > 1]
    if len(long) < 2 or math.prod(depth) != len(layout.pages):
        return layout
    return layout._replace(depth=tuple(length for length, _ in long), axes="".join(axis for _, axis in long))
