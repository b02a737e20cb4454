"""NRRD volumes, with the header attached or apart, and 3D Slicer's segmentations."""

from __future__ import annotations

import os
import re
from typing import BinaryIO

from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.layers import Choice, one_layer, one_volume
from segscore.files.formats.medical.itk import Storage, check_sizes, header_of, read_volume

IMAGE_IO = "NrrdImageIO"
_EMPTY_LINE = re.compile(rb"(?>\r\n|\n|\r){2}")
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "mm": 1.0, "nm": 1e-6} | dict.fromkeys(
    ["um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "microns"], 0.001
)


def read(file: BinaryIO, buffer: Buffer, choice: Choice) -> StoredImage:
    """The voxels, as (x, y, z) and then any later axes. Of several components or layers, one is chosen.

    The name of one of Slicer's segments chooses that segment, as bools.
    """
    header = header_of(file, _EMPTY_LINE, is_all_header=True)
    fields, notes = _parsed(header)
    image, components = read_volume(file, _storage(fields, len(header)), buffer)
    if choice.scores:
        return image
    segments = _segments(notes)
    if choice.whole:
        return image._replace(segments=tuple((name, value) for name, _, value in segments))
    if len(named := [each for each in segments if each[0] == choice.layer]) == 1:
        _, layer, value = named[0]
        volume = one_volume(image, choice._replace(layer=str(layer + 1), is_default=False))
        return volume._replace(values=volume.values == value)
    if components > 1 or segments:
        names = [" + ".join(name for name, layer, _ in segments if layer == k) for k in range(components)]
        chosen = choice.place_among(names, "layer")
        own = tuple((name, value) for name, layer, value in segments if layer == chosen)
        return one_volume(image, choice, names)._replace(segments=own)
    return one_layer(image, choice)


def _parsed(header: bytes) -> tuple[dict[str, str], dict[str, str]]:
    """The format's own fields, by their names in lower case and without blanks; and other tools' notes."""
    fields: dict[str, str] = {}
    notes: dict[str, str] = {}
    for line in map(os.fsdecode, header.splitlines()[1:]):
        name, _, value = line.partition(":")
        if value.startswith("="):
            notes[name] = value[1:]
        elif line and not line.startswith("#"):
            if (name := name.lower().replace(" ", "")) in fields:
                raise ValueError(f"its header has the field {name!r} twice")
            fields[name] = value.strip()
    return fields, notes


def _storage(fields: dict[str, str], start: int) -> Storage:
    check_sizes(fields.get("sizes", "").split())
    encoding, kinds = fields.get("encoding", "").lower(), fields.get("kinds", "").lower().split()
    if encoding in ("bzip2", "bz2"):
        raise ValueError("it is compressed with bzip2, which SimpleITK does not read; save it with gzip")
    skips = any(fields.get(name, "0") != "0" for name in ("lineskip", "byteskip"))
    # ITK moves an axis that is not in space or time to the front.
    is_in_order = set(kinds[1:]) <= {"domain", "space", "time"}
    is_in_order &= "none" not in fields.get("spacedirections", "").lower()[1:]
    units = set(re.findall(r'"([^"]+)"', fields.get("spaceunits") or fields.get("units", "")))
    return Storage(
        image_io=IMAGE_IO,
        start=start,
        data_file=fields.get("datafile"),
        is_deflated=encoding in ("gzip", "gz"),
        is_plain=encoding in ("raw", "gzip", "gz") and is_in_order and not skips,
        is_big_endian=fields.get("endian", "").lower() == "big",
        has_place="spacedirections" in fields,
        has_spacing="spacedirections" in fields or "spacings" in fields,
        unit=_MILLIMETRES.get(units.pop()) if len(units) == 1 else None,
    )


def _segments(notes: dict[str, str]) -> list[tuple[str, int, int]]:
    """The name, the layer from 0, and the value of each segment. Older files give each a layer of its own."""
    segments: list[tuple[str, int, int]] = []
    while (name := notes.get((prefix := f"Segment{len(segments)}_") + "Name")) is not None:
        layer, value = notes.get(f"{prefix}Layer", len(segments)), notes.get(f"{prefix}LabelValue", 1)
        segments.append((name, int(layer), int(value)))
    return segments
