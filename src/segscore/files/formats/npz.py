"""NumPy's .npz archives, of which one array is read."""

from __future__ import annotations

import os
import zipfile
from typing import BinaryIO

from segscore.files.formats import npy
from segscore.files.formats.image import BEST_DEFLATE_RATIO, Buffer, StoredImage
from segscore.files.formats.layers import Choice

# The most that each of NumPy's two methods can shrink an array by.
_BEST_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: BEST_DEFLATE_RATIO}


def read(file: BinaryIO, buffer: Buffer, choice: Choice) -> StoredImage:
    """The chosen array, or the only one, in `buffer`. Arrays have no numbers, since `arr_0` would be 1."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            if not members:
                raise ValueError("it is a ZIP archive, but holds no NumPy array")
            names = [each.filename.removesuffix(".npy") for each in members]
            member = members[choice.place_among(names, "array", numbered=False)]
            if member.compress_type not in _BEST_RATIOS:
                raise ValueError("it is compressed in another way than NumPy's")
            room = os.fstat(file.fileno()).st_size * _BEST_RATIOS[member.compress_type]
            with archive.open(member) as stream:
                image = npy.read_array(stream, min(member.file_size, room), buffer)
                if stream.tell() < member.file_size:  # Only at the end does zipfile verify the checksum.
                    raise ValueError(f"{member.filename} is longer than its header says")
                return image
    except (zipfile.BadZipFile, EOFError) as error:
        raise ValueError(f"the archive is cut short or damaged ({error or 'it ends early'})") from None
