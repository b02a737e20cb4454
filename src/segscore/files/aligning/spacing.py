"""The size of a pixel, from the headers of a pair's files, for measures such as volumes and distances."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from segscore.backends.inputs.spacing import Spacing
from segscore.files.formats.image import Grid, StoredImage
from segscore.files.formats.tiff.rasters import Tiff
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.support.errors import InputError

# Two steps agree if they differ by no more than this share.
_TOLERANCE = 1e-3
# Axes are at right angles if shearing takes less than this share of a pixel's volume, as at 0.1 degrees.
_SQUARE = 2e-6
_GIVE_SPACING = "give the spacing with --spacing or spacing="
_MILLIMETRES = {"mm": 1, "m": 1000}


def needs_spacing(options: FileOptions) -> bool:
    """Whether a run has measures, and was not given the spacing for them."""
    return bool(options.measures) and options.spacing is None


def with_spacing(image: StoredImage) -> StoredImage:
    """The image with its `spacing` filled in, which then follows its axes as it is turned and reshaped."""
    return image._replace(spacing=stated_spacing(image.shape, image.grid, image.pixdim))


def sample_spacing(
    pair: Pair, stored: Sequence[StoredImage], aligned: Sequence[StoredImage], by_index: bool
) -> Spacing | None:
    """The spacing of a whole sample, from its images `with_spacing`, before and after they were aligned."""
    shape = aligned[0].shape
    spacings = [_resized(image, shape) for image in aligned]
    if by_index and spacings[0] and spacings[1] and set(spacings[1].lengths) == {1}:
        spacings[1] = None  # The prediction was saved without its header.
    spacing = _agreed(pair, spacings)
    return spacing and _with_thickness(spacing, shape, stored)


def raster_spacing(pair: Pair, rasters: Sequence[Tiff], options: FileOptions) -> Spacing | None:
    """The spacing of the rows and columns of rasters that are read in windows, if it is needed."""
    if not needs_spacing(options):
        return None
    return _agreed(pair, [stated_spacing(raster.page_shape, raster.grid) for raster in rasters])


def stated_spacing(shape: Sequence[int], grid: Grid | None, pixdim: Sequence[float] = ()) -> Spacing | None:
    """What one file's header says, with a step for each axis of `shape` as the file stores it.

    A NIfTI volume has a `pixdim` and an affine, in millimetres. If they disagree, one must have been left
    at 1. A raster goes by its affine if its coordinate system is projected, unless that is Mercator's,
    whose metres are no lengths on the ground.
    """
    columns = grid.affines[0][:-1, :-1][:, : len(pixdim) or None] if grid else np.empty((0, 0))
    lengths = np.linalg.norm(columns, axis=0).tolist()
    squareness = 1.0
    if _are_lengths(lengths):
        squareness = math.sqrt(abs(np.linalg.det(columns.T @ columns))) / math.prod(lengths)
        squareness = 1.0 if squareness > 1 - _SQUARE else squareness
    if pixdim:
        by_affine = [length * (grid.unit or 1) for length in lengths] if grid else []
        steps = pixdim
        if grid and _are_lengths(by_affine) and not np.allclose(by_affine, pixdim, _TOLERANCE, 0):
            if not _are_lengths(pixdim) or np.allclose(pixdim, grid.unit or 1):
                steps = by_affine
            elif not np.allclose(lengths, 1):
                own = " and ".join(
                    describe_spacing(Spacing(tuple(each), "mm")) for each in (pixdim, by_affine)
                )
                raise ValueError(
                    f"its pixdim and its affine give the spacings {own}; mend it, or {_GIVE_SPACING}"
                )
        later_axes = [math.nan] * (len(shape) - len(steps))
        return Spacing((*steps, *later_axes), "mm", squareness) if _are_lengths(steps) else None
    is_projected = grid and grid.crs and grid.crs.is_projected and _are_lengths(lengths)
    if grid and is_projected and grid.crs.to_dict().get("proj") not in ("merc", "webmerc"):
        _, metres = grid.crs.linear_units_factor
        page_axes = [math.nan] * (len(shape) - 2)
        return Spacing((*page_axes, *(length * metres for length in lengths)), "m", squareness)
    return None


def _agreed(pair: Pair, spacings: Sequence[Spacing | None]) -> Spacing | None:
    """The first of the files' spacings, all on the truth's axes. Raises if the two sides disagree.

    A mask's counts only if neither side has one, since one mask may serve samples of any spacing.
    """
    truth, pred = spacings[:2]
    if truth and pred:
        mine, theirs = (np.multiply(each.steps, _MILLIMETRES[each.unit]) for each in (truth, pred))
        if (np.abs(mine - theirs) > _TOLERANCE * mine).any():
            raise InputError(
                f"the spacings differ: {describe_spacing(truth)} in the truth {pair.truth}, "
                f"and {describe_spacing(pred)} in the prediction {pair.pred}; "
                f"mend the wrong header, or {_GIVE_SPACING}"
            )
    return next(filter(None, spacings), None)


def _resized(image: StoredImage, shape: Sequence[int]) -> Spacing | None:
    """The spacing of an aligned image, once it is resized to the truth's `shape`."""
    if image.spacing is None:
        return None
    steps = []
    for step, own, wanted in zip(image.spacing.steps, image.shape, shape, strict=True):
        steps.append(step if own == wanted else step * own / wanted)
    return image.spacing._replace(steps=tuple(steps))


def _with_thickness(spacing: Spacing, shape: Sequence[int], stored: Sequence[StoredImage]) -> Spacing:
    """The spacing with the thickness of a `stored` volume of one slice, which aligning may have dropped."""
    thicknesses = [
        step
        for image in (stored[:1] if stored[0].spacing else stored)
        if image.spacing and image.spacing.unit == spacing.unit
        for step, length in zip(image.spacing.steps, image.shape, strict=True)
        if length == 1 and not math.isnan(step)
    ]
    steps = list(spacing.steps)
    lost = [axis for axis, length in enumerate(shape) if length == 1 and math.isnan(steps[axis])]
    if lost and thicknesses and len(spacing.lengths) < 3:
        steps[lost[0]] = thicknesses[0]
    return spacing._replace(steps=tuple(steps))


def describe_spacing(spacing: Spacing) -> str:
    return f"{' x '.join(f'{step:.7g}' for step in spacing.lengths)} {spacing.unit}"


def _are_lengths(steps: Sequence[float]) -> bool:
    return bool(steps) and all(0 < step < math.inf for step in steps)
