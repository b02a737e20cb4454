"""The formats that are read, a row each. Pairing goes by their extensions, and reading by their signatures.

A row only names its module, which is imported with the first such file, so that pairing loads no decoder.
"""

from __future__ import annotations

from typing import NamedTuple


class Format(NamedTuple):
    """How to know a file format, and what reads it.

    Its module has a function `read(content, buffer) -> StoredImage`. That must check the size which a header
    claims before it allocates, and may raise any error, since the caller adds the file's name.
    """

    extensions: tuple[str, ...]  # In lower case.
    signatures: tuple[bytes, ...]  # The ways that a file may start. With none, the extension decides.
    module: str  # In this package.
    streamed: bool = False  # Whether `content` is the open file, and not all its bytes.


# A NIfTI file is zipped, or starts with the size of its header: 348 or 540, in either byte order.
_NIFTI = (b"\x1f\x8b", b"\x5c\x01\0\0", b"\0\0\x01\x5c", b"\x1c\x02\0\0", b"\0\0\x02\x1c")

FORMATS = {
    "PNG": Format((".png",), (b"\x89PNG\r\n\x1a\n",), "png"),
    "GIF": Format((".gif",), (b"GIF8",), "pillow"),
    "BMP": Format((".bmp",), (b"BM",), "pillow"),
    "WebP": Format((".webp",), (b"RIFF",), "pillow"),
    "JPEG": Format((".jpg", ".jpeg"), (b"\xff\xd8\xff",), "pillow"),
    "TIFF": Format((".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "tiff"),
    "NIfTI": Format((".nii", ".nii.gz"), _NIFTI, "nifti", streamed=True),
    ".npy": Format((".npy",), (b"\x93NUMPY",), "npy", streamed=True),
    "SemanticKITTI": Format((".label",), (), "semantic_kitti", streamed=True),
}
EXTENSIONS = tuple(extension for row in FORMATS.values() for extension in row.extensions)
# Formats that masks come in, and that are not read. Passing over such a file would drop a sample.
UNREAD_EXTENSIONS = (
    *(".pgm", ".pbm", ".ppm", ".pnm", ".pam", ".tga", ".pcx", ".dib", ".apng", ".jfif", ".jpe"),
    *(".jp2", ".j2k", ".jxl", ".avif", ".heic", ".qoi", ".exr", ".psd", ".btf", ".tf8", ".gtiff", ".asc"),
    *(".nrrd", ".nhdr", ".mha", ".mhd", ".mgz", ".mgh", ".mnc", ".mrc", ".gipl", ".img", ".img.gz"),
    *(".dcm", ".vtk", ".vti", ".npz", ".npy.gz", ".mat", ".h5", ".hdf5", ".zarr", ".n5", ".b2nd"),
    *(".pfm", ".lsm", ".czi", ".svs", ".png.gz", ".tif.gz", ".nii.bz2", ".nii.zst"),
)
# These mostly hold other things, and are taken for masks only if the other side has their name too.
DOUBTFUL_EXTENSIONS = (".pt", ".pth", ".bin", ".raw", ".nc", ".vrt", ".safetensors")


def format_of(start: bytes) -> str:
    """The name of the format whose files start with these bytes. Raises if there is none."""
    for name, row in FORMATS.items():
        if start.startswith(row.signatures):
            return name
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    *others, last = (name for name, row in FORMATS.items() if row.signatures)
    raise ValueError(f"it is not {', '.join(others)} or {last}" if start else "it is empty")
