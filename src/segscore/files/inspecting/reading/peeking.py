"""Quick looks at single files, which choose between ways to pair and read them before all are read."""

from __future__ import annotations

import zipfile
from contextlib import suppress
from pathlib import Path

from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.known_formats import FORMATS
from segscore.files.formats.layers import EVERYTHING, Choice, ClassAxis
from segscore.files.formats.medical import metaimage, nrrd
from segscore.files.formats.readers import guarded, open_file
from segscore.files.formats.tiff.rasters import Session, Tiff
from segscore.files.inspecting.reading.tally import looks_like_a_photograph
from segscore.files.pairing.names import extension
from segscore.files.pairing.pairs import Pair

_PEEKED = 1024  # The side of the square of a raster that is looked at.
_OF_VECTORS = {
    end: module.read
    for name, module in (("NRRD", nrrd), ("MetaImage", metaimage))
    for end in FORMATS[name].extensions
}


def has_photographs(pair: Pair) -> bool:
    """Whether the truth is a photograph or a scan, or the prediction is one in colour."""
    with Session() as session:
        for path in dict.fromkeys([pair.truth, pair.pred]):
            with suppress(ValueError):  # The census will say what is wrong.
                file = opened(path, session)
                if isinstance(file, Tiff):
                    size = [min(length, _PEEKED) for length in file.page_shape]
                    top, left = ((n - part) // 2 for n, part in zip(file.page_shape, size, strict=True))
                    file = guarded(
                        "file", path, file.read, file.window(len(file.pages) // 2, top, left, *size)
                    )
                if (path == pair.truth or file.colors) and looks_like_a_photograph(file):
                    return True
    return False


def layers_of(path: str) -> list[str]:
    """What the option for a side's layer could be: the names of an archive's arrays, or a raster's bands."""
    with Session() as session, suppress(ValueError, zipfile.BadZipFile):
        if path.lower().endswith(".npz"):
            with zipfile.ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if isinstance(file := opened(path, session), Tiff):
            return [str(band) for band in range(1, file.bands + 1)]
    return []


def with_components(path: str) -> StoredImage | None:
    """All of an NRRD or MetaImage file, if it may hold scores as the components of its voxels."""
    if not (read := _OF_VECTORS.get(extension(path))):
        return None
    with suppress(ValueError), Path(path).open("rb", buffering=0) as file:
        # Asked for scores, these readers leave the argmax to their caller.
        image = guarded("file", path, read, file, Buffer(), Choice(scores=ClassAxis(-1, None)))
        # Layers of 3D Slicer hold labels, of which a voxel may have none.
        return image if image.values.dtype.kind == "f" or image.values.any(axis=-1).all() else None
    return None


def opened(path: str, session: Session, choice: Choice = EVERYTHING) -> StoredImage | Tiff:
    """The file as `eval` would open it."""
    return guarded("file", path, open_file, path, Buffer(), session, choice)
