"""Writing masks in each format, as other tools would."""

import gzip
import shutil
import struct
import subprocess
import warnings
import zlib

import numpy as np
from PIL import Image

from segscore.files.formats.image import Buffer
from segscore.files.formats.readers import open_file
from segscore.files.formats.tiff.rasters import Session
from tests.helpers.needs import missing, need

UTM = {"crs": "EPSG:32633", "transform": (10, 0, 300000, 0, -10, 5000000)}


def save(path, values, dtype=np.uint8, **options):
    """One mask, in the format of its extension. A flat list is one row."""
    path.parent.mkdir(parents=True, exist_ok=True)
    values = values if isinstance(values, np.ndarray) else np.array(values, dtype)
    name = path.name.lower()
    if name.endswith(".label"):
        values.astype("<u4").tofile(path)
    elif name.endswith((".nii", ".nii.gz")):
        nibabel = need("nibabel")
        volume = values.reshape((*values.shape, 1, 1)[: max(3, values.ndim)])
        nibabel.save(nibabel.Nifti1Image(volume, options.get("affine", np.eye(4))), path)
    elif name.endswith(".bin"):
        values.tofile(path)
    elif name.endswith((".nrrd", ".nhdr", ".mha", ".mhd")):
        _save_by_itk(path, values, **options)
    elif name.endswith(".npz"):
        np.savez_compressed(path, values)
    elif name.endswith(".npy"):
        np.save(path, np.atleast_2d(values))
    elif name.endswith((".tif", ".tiff")):
        _save_tiff(path, np.atleast_2d(values), **options)
    else:
        Image.fromarray(np.atleast_2d(values)).save(path, **options)
    return path


def _save_by_itk(path, values, affine=None, compress=True):
    """Values of (x, y, z) and perhaps components, at the place that the same affine gives a NIfTI volume."""
    itk = need("SimpleITK")
    volume = values.reshape((*values.shape, 1, 1)[: max(3, values.ndim)])
    image = itk.GetImageFromArray(volume.swapaxes(0, 2), isVector=volume.ndim == 4)
    lps = np.diag([-1.0, -1, 1, 1]) @ (np.eye(4) if affine is None else affine)
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps[:3, 3].tolist())
    itk.WriteImage(image, path, compress)


def slicer_segmentation(path, layers, segments):
    """A .seg.nrrd of (x, y, z) layers, as 3D Slicer lays it out. A segment is a name, a layer and a value."""
    voxels = np.stack(layers).astype(np.uint8)
    lines = [
        *("NRRD0004", "type: unsigned char", "dimension: 4", "space: right-anterior-superior"),
        f"sizes: {' '.join(map(str, voxels.shape))}",
        *("space directions: none (1,0,0) (0,1,0) (0,0,1)", "kinds: list domain domain domain"),
        *("encoding: gzip", "space origin: (0,0,0)"),
    ]
    for number, segment in enumerate(segments):
        lines += [
            f"Segment{number}_{k}:={v}" for k, v in zip(("Name", "Layer", "LabelValue"), segment, strict=True)
        ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join([*lines, "", ""]).encode() + gzip.compress(voxels.tobytes("F")))
    return path


def _save_tiff(path, values, valid=None, transform=None, **options):
    rasterio = need("rasterio")
    bands = values[None] if values.ndim == 2 else values.transpose(2, 0, 1)
    options["transform"] = transform and rasterio.Affine(*transform)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype=values.dtype, **options) as file:
            file.write(bands)
            if valid is not None:
                file.write_mask(np.atleast_2d(valid).astype(bool))


def stored(path):
    """What segscore reads from a file that is not a TIFF."""
    with Session() as session:
        return open_file(str(path), Buffer(), session).values


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_of(shape, kind, stream, depth=8, split=1 << 30):
    """A PNG with right checksums around any deflated stream."""
    parts = [chunk(b"IHDR", struct.pack(">IIBBBBB", shape[1], shape[0], depth, kind, 0, 0, 0))]
    parts += [chunk(b"PLTE", bytes(range(256)) * 3)] if kind == 3 else []
    parts += [chunk(b"IDAT", stream[i : i + split]) for i in range(0, len(stream), split)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts) + chunk(b"IEND", b"")


def filtered(pixels, filters):
    """The rows of 8-bit pixels, each behind its filter's number, by the formulas of the PNG standard."""
    step = pixels.shape[2] if pixels.ndim == 3 else 1
    padded = np.pad(pixels.reshape(len(pixels), -1).astype(int), ((1, 0), (step, 0)))
    here, left, up, corner = padded[1:, step:], padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]
    near = [abs(left + up - corner - each) for each in (left, up, corner)]
    paeth = np.choose(np.argmin(near, axis=0), [left, up, corner])
    guesses = np.choose(np.array(filters)[:, None], [0 * here, left, up, (left + up) // 2, paeth])
    return np.column_stack([filters, here - guesses]).astype(np.uint8).tobytes()


def with_palette(path, indices, palette, **options):
    """A palette image. An entry is a colour, or a grey."""
    image = Image.fromarray(np.atleast_2d(np.array(indices, np.uint8)))
    image.putpalette([part for entry in palette for part in np.broadcast_to(entry, 3).tolist()])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **({"optimize": False} if path.suffix == ".gif" else {}), **options)
    return path


def optimised(path):
    """The PNG after optipng, which packs a mask into a palette or into fewer bits."""
    if not shutil.which("optipng"):
        missing("optipng is not installed")
    subprocess.run(["optipng", "-quiet", "-force", "-o1", path], check=True)
    return path
