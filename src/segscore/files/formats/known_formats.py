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
    layered: bool = False  # Whether `read` takes a `Choice` too, and chooses among the layers itself.
    # Where a sample has files in several formats, pairing takes that of the lowest rank. Those above 0 often
    # lie beside the masks as something else: a scan, the scores of nnU-Net, or the points of a scan.
    rank: int = 0


# A NIfTI file is zipped, or starts with the size of its header: 348 or 540, in either byte order.
_NIFTI = (b"\x1f\x8b", b"\x5c\x01\0\0", b"\0\0\x01\x5c", b"\x1c\x02\0\0", b"\0\0\x02\x1c")

FORMATS = {
    "PNG": Format((".png",), (b"\x89PNG\r\n\x1a\n",), "png", layered=True),
    "GIF": Format((".gif",), (b"GIF8",), "pillow", layered=True),
    "BMP": Format((".bmp",), (b"BM",), "pillow", layered=True),
    "WebP": Format((".webp",), (b"RIFF",), "pillow", layered=True),
    "JPEG": Format((".jpg", ".jpeg"), (b"\xff\xd8\xff",), "pillow", layered=True),
    "TIFF": Format((".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "tiff"),
    "NIfTI": Format((".nii", ".nii.gz"), _NIFTI, "medical.nifti", streamed=True),
    ".npy": Format((".npy",), (b"\x93NUMPY",), "npy", streamed=True),
    "SemanticKITTI": Format((".label",), (), "points.semantic_kitti", streamed=True),
    "PGM": Format((".pgm",), (b"P2", b"P5"), "netpbm", streamed=True, rank=1),
    "PBM": Format((".pbm",), (b"P1", b"P4"), "netpbm", streamed=True, rank=1),
    "NRRD": Format((".nrrd", ".nhdr"), (b"NRRD000",), "medical.nrrd", streamed=True, layered=True, rank=1),
    "MetaImage": Format((".mha", ".mhd"), (), "medical.metaimage", streamed=True, layered=True, rank=1),
    ".npz": Format((".npz",), (b"PK\3\4", b"PK\5\6"), "npz", streamed=True, layered=True, rank=2),
    "nuScenes": Format((".bin",), (), "points.nuscenes", streamed=True, rank=3),
}
# By rank. Those of rank 0 are masks wherever they lie.
EXTENSIONS, *RANKED_EXTENSIONS = (
    tuple(extension for row in FORMATS.values() if row.rank == rank for extension in row.extensions)
    for rank in sorted({row.rank for row in FORMATS.values()})
)
READ_EXTENSIONS = tuple(extension for row in FORMATS.values() for extension in row.extensions)
# Formats that masks come in, and that are not read. Passing over such a file would drop a sample.
UNREAD_EXTENSIONS = (
    *(".ppm", ".pnm", ".pam", ".tga", ".pcx", ".dib", ".apng", ".jfif", ".jpe"),
    *(".jp2", ".j2k", ".jxl", ".avif", ".heic", ".qoi", ".exr", ".psd", ".btf", ".tf8", ".gtiff", ".asc"),
    *(".mgz", ".mgh", ".mnc", ".mrc", ".gipl", ".img", ".img.gz"),
    *(".dcm", ".vtk", ".vti", ".npy.gz", ".mat", ".h5", ".hdf5", ".zarr", ".n5", ".b2nd"),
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
    if b"<VRTDataset" in start:
        raise ValueError(
            "it is a VRT, which may name any file or URL; make it a GeoTIFF with `gdal_translate`"
        )
    *others, last = (name for name, row in FORMATS.items() if row.signatures)
    raise ValueError(f"it is not {', '.join(others)} or {last}" if start else "it is empty")
