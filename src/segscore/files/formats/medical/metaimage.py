"""MetaImage volumes: .mha, or an .mhd header with its voxels in a file beside it."""

from __future__ import annotations

import os
import re
from typing import BinaryIO

from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.layers import Choice, one_layer, one_volume
from segscore.files.formats.medical.itk import Storage, check_sizes, header_of, read_volume

IMAGE_IO = "MetaImageIO"
_LAST_LINE = re.compile(rb"ElementDataFile[^\n]*\n?")
_FIELD = re.compile(r"\s*(\w+)\s*[=:]\s*(.*?)\s*")
# The format has three names for the origin, and three for the directions.
_PLACE = ("Offset", "Position", "Origin", "TransformMatrix", "Rotation", "Orientation")


def read(file: BinaryIO, buffer: Buffer, choice: Choice) -> StoredImage:
    """The voxels, as (x, y, z) and then any later axes. Of several components, one is chosen."""
    header = header_of(file, _LAST_LINE)
    lines = map(_FIELD.fullmatch, os.fsdecode(header).split("\n"))
    fields = {line[1]: line[2] for line in lines if line}
    image, components = read_volume(file, _storage(fields, len(header)), buffer)
    if choice.scores or choice.whole:
        return image
    return one_volume(image, choice) if components > 1 else one_layer(image, choice)


def _storage(fields: dict[str, str], start: int) -> Storage:
    def is_set(name: str, default: str = "False") -> bool:
        return fields.get(name, default).startswith(("T", "t", "1"))

    sizes = fields.get("DimSize", "").split()
    is_sound = fields.get("NDims") == str(len(sizes)) and all(map(str.isdecimal, sizes))
    if not (is_sound and 2 <= len(sizes) <= 5 and "ElementDataFile" in fields):
        raise ValueError("its MetaImage header is damaged: it needs NDims of 2 to 5, and a DimSize for each")
    check_sizes(sizes)
    data_file = fields["ElementDataFile"]
    return Storage(
        image_io=IMAGE_IO,
        start=start,
        data_file=None if data_file in ("LOCAL", "Local", "local") else data_file,
        is_deflated=is_set("CompressedData"),
        is_plain=is_set("BinaryData", "True") and fields.get("HeaderSize", "0") == "0",
        is_big_endian=is_set("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB", "False")),
        has_place=any(name in fields for name in _PLACE),
        has_spacing=any(name in fields for name in (*_PLACE, "ElementSpacing", "ElementSize")),
    )
