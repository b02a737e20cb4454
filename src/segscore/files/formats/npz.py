"""NumPy's .npz archives, of which one array is read."""

from __future__ import annotations

import os
import zipfile
from typing import BinaryIO

from segscore.files.formats import npy
from segscore.files.formats.image import BEST_DEFLATE_RATIO, Buffer, StoredImage
from segscore.files.formats.inflating import Inflated
from segscore.files.formats.layers import Choice


def read(file: BinaryIO, buffer: Buffer, choice: Choice) -> StoredImage:
    """The chosen array, or the only one, in `buffer`. Arrays have no numbers, since `arr_0` would be 1."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            if not members:
                raise ValueError("it is a ZIP archive, but holds no NumPy array")
            names = [each.filename.removesuffix(".npy") for each in members]
            return _array(file, archive, members[choice.place_among(names, "array", numbered=False)], buffer)
    except (zipfile.BadZipFile, EOFError) as error:
        raise ValueError(f"the archive is cut short or damaged ({str(error) or 'it ends early'})") from None


def _array(file: BinaryIO, archive: zipfile.ZipFile, member: zipfile.ZipInfo, buffer: Buffer) -> StoredImage:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in another way than NumPy's")
    is_deflated = member.compress_type == zipfile.ZIP_DEFLATED
    room = os.fstat(file.fileno()).st_size * (BEST_DEFLATE_RATIO if is_deflated else 1)
    with archive.open(member) as opened:  # This checks the member's own header.
        stream = Inflated(_at_data(file, member), member.CRC) if is_deflated else opened
        image = npy.read_array(stream, min(member.file_size, room), buffer)
        if stream.read(1) or stream.tell() != member.file_size:  # The checksum is verified at the end.
            raise ValueError(f"{member.filename} has another length than its header says")
        return image


def _at_data(file: BinaryIO, member: zipfile.ZipInfo) -> BinaryIO:
    """The file, moved past a member's header, which ends in the lengths of two fields that follow it."""
    file.seek(member.header_offset + 26)
    name, extra = (int.from_bytes(file.read(2), "little") for _ in range(2))
    file.seek(name + extra, os.SEEK_CUR)
    return file
