"""Checking that two files cover the same ground or the same anatomy."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.shapes import looks_transposed
from segscore.files.formats.image import Grid
from segscore.support.errors import InputError, Remedy

# How far apart two corners may be, in pixels or voxels.
TOLERANCE = 0.01
# The same for resampling by either form of a NIfTI header. A qform is coarse near a turn of 180 degrees.
_SAME_FORM = 0.25
BY_INDEX = {"align": "index"}


class Turn(NamedTuple):
    """A way to turn a volume by right angles, or to mirror it."""

    order: tuple[int, ...]  # First the axes are swapped, as `transpose` does it.
    flips: tuple[int, ...] = ()  # Then these are reversed.

    @property
    def is_none(self) -> bool:
        """Whether it changes nothing."""
        return not self.flips and self.order == tuple(sorted(self.order))

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        """A turned view of an array. Axes after those in `order`, such as time or colours, stay."""
        return np.flip(array.transpose(*self.order, *range(len(self.order), array.ndim)), self.flips)


def matching_turns(truth: Grid, other: Grid, resized: bool) -> list[Turn]:
    """The ways to lay the other grid on the truth's, the one that changes nothing first.

    With `resized` they need only the same extent. Volumes may be flipped and swapped, and rasters may not.
    """
    none = Turn(tuple(range(len(truth.shape))))
    if not same_crs(truth.crs, other.crs):
        return []
    alike = truth.shape == other.shape and truth.unit == other.unit
    if alike and np.array_equal(truth.affines, other.affines):
        return [none]
    matches = {}
    for forms, to_truth in _placements(truth, other):
        turn = _turn_of(to_truth) if len(truth.shape) == 3 else none
        fits = turn and (resized or truth.shape == tuple(other.shape[k] for k in turn.order))
        if turn and fits and _distance(truth, other, to_truth, turn) <= TOLERANCE:
            matches[forms] = turn
    # A copy that has one form was made by a tool that goes by that form.
    shared = [(form, form) for form in truth.forms if form in other.forms]
    if len(shared) == 1 and shared[0] in matches:
        return [matches[shared[0]]]
    return sorted(dict.fromkeys(matches.values()), key=lambda turn: not turn.is_none)


def grids_differ(truth: Grid, other: Grid, nouns: tuple[str, str]) -> InputError:
    """The error for grids that no turn matches. Resampling is advised only where it can help."""
    cause = f"the grids differ:\n  {nouns[0]}: {describe_grid(truth)}\n  {nouns[1]}: {describe_grid(other)}"
    return InputError(cause, _remedies(truth, other, nouns))


def placement(truth: Grid, other: Grid) -> NDArray[Any]:
    """The affine from the truth's indices to the other's, in one coordinate system.

    Raises if it is in doubt.
    """
    by_forms: dict[tuple[str, str], NDArray[Any]] = {}
    for forms, to_truth in _placements(truth, other):
        if truth.forms != other.forms or forms[0] == forms[1]:
            by_forms.setdefault(forms, to_truth)  # The first takes an unknown unit for millimetres.
    first, *rest = by_forms.values()
    if not (np.isfinite(first).all() and np.linalg.matrix_rank(first[:-1, :-1]) == len(first) - 1):
        raise InputError("a header's affine has a step of zero, or is not a number")
    corners = np.column_stack([_corners(other), np.ones(2 ** len(other.shape))])
    if not all(np.abs(corners @ (each - first).T).max() <= _SAME_FORM for each in rest):
        raise InputError(
            "a qform and an sform differ, so it is not clear where the voxels lie",
            [Remedy("save it with both forms set to the right one")],
        )
    return np.linalg.inv(first)


def _remedies(truth: Grid, other: Grid, nouns: tuple[str, str]) -> list[Remedy]:
    """The ways out that fit how two grids differ. `nouns` names their files."""
    same_shape = truth.shape == other.shape
    same_affine = _are_equal(truth.affines[0], other.affines[0])
    same_origin = _are_equal(_origin(truth), _origin(other))
    if same_shape and not same_affine and (same_origin or _is_blank(truth) or _is_blank(other)):
        words = "a file looks saved without all or part of its place; if the pixels lie in the same order"
        return [Remedy(words, BY_INDEX)]
    if (same_affine or _is_blank(other)) and looks_transposed(truth.shape, other.shape):
        return [Remedy(f"the {nouns[1]} looks transposed, so save it with the {nouns[0]}'s axes")]
    resample = Remedy(f"resample the {nouns[1]} onto the {nouns[0]}'s grid with nearest neighbours")
    if nouns[0] == "truth":
        resample = Remedy(f"to resample the {nouns[1]} onto the truth's grid", {"align": "truth"})
    by_index = [Remedy("if only a header is wrong", BY_INDEX)] if same_shape else []
    if not same_crs(truth.crs, other.crs):
        return [resample, *(by_index if same_affine else [])]
    if same_affine:
        words = (
            "only the sizes differ, so one was scaled and kept the other's header, or is a crop. For a crop"
        )
        return [Remedy(words, resample.options)] if resample.options else [resample]
    _, to_truth = next(_placements(truth, other))
    places = _corners(other) @ to_truth[:-1, :-1].T + to_truth[:-1, -1]
    if not ((places.max(axis=0) > 0) & (places.min(axis=0) < truth.shape)).all():
        return [Remedy("they do not overlap, so check that they belong together"), *by_index]
    # Resampling would give the same pixels, or else a centre was taken for a corner.
    is_near = np.abs(places - _corners(truth)).max() <= 0.5 + TOLERANCE
    return by_index if same_shape and is_near else [resample]


def _placements(truth: Grid, other: Grid) -> Iterator[tuple[tuple[str, str], NDArray[Any]]]:
    """For each way to read the headers: their forms, and the affine from the other's indices to the truth's.

    A header that names no unit is in millimetres, or else was copied from one that did.
    """
    scale = (other.unit or 1) / (truth.unit or 1)
    scales = dict.fromkeys([scale] if truth.unit and other.unit else [scale, 1])
    named = [list(zip(grid.forms or [""], grid.affines, strict=True)) for grid in (truth, other)]
    for (my_form, mine), (their_form, theirs), factor in itertools.product(named[0], named[1], scales):
        try:
            to_truth = np.linalg.solve(mine, np.vstack([theirs[:-1] * factor, theirs[-1]]))
        except np.linalg.LinAlgError:
            to_truth = np.full_like(mine, np.nan)
        yield (my_form, their_form), to_truth


def _turn_of(to_truth: NDArray[Any]) -> Turn | None:
    """The turn that is nearest to an affine between indices, if each axis has a partner of its own."""
    steps = to_truth[:-1, :-1]
    order = tuple(np.abs(steps).argmax(axis=1).tolist())
    if len(set(order)) < len(order):
        return None
    return Turn(order, tuple(axis for axis, source in enumerate(order) if steps[axis, source] < 0))


def _corners(grid: Grid) -> NDArray[Any]:
    """The indices of a grid's outer corners, as (corners, axes)."""
    return np.array(list(itertools.product(*((0, length) for length in grid.shape))))


def _distance(truth: Grid, other: Grid, to_truth: NDArray[Any], turn: Turn) -> float:
    """How far, in the truth's pixels, a corner of the turned grid lies from the truth's own."""
    corners = _corners(other)
    at_end = (corners > 0)[:, turn.order] ^ np.isin(range(len(turn.order)), turn.flips)
    return float(np.abs(corners @ to_truth[:-1, :-1].T + to_truth[:-1, -1] - at_end * truth.shape).max())


def _are_equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether arrays are equal but for rounding. NumPy's usual tolerance is fifty metres in UTM."""
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-9))


def same_crs(first: Any, second: Any) -> bool:
    """Whether coordinate systems agree, however they are spelled. Finding a code is slow, and comes last."""
    if not first or not second or first == second:
        return True
    return (code := first.to_epsg()) is not None and code == second.to_epsg()


def _origin(grid: Grid) -> NDArray[Any]:
    """The origin as the file stores it: a raster's corner, or the centre of a volume's first voxel."""
    affine = grid.affines[0][:-1]
    origin: NDArray[Any] = affine[:, -1] + (affine[:, :-1].sum(axis=1) / 2 if len(grid.shape) == 3 else 0)
    return origin


def _is_blank(grid: Grid) -> bool:
    """Whether a grid is what writers make up when they are given none, or only a spacing."""
    steps = grid.affines[0][:-1, :-1]
    return bool(np.allclose(_origin(grid), 0) and np.count_nonzero(steps) == len(steps))


def looks_made_up(other: Grid, truth: Grid) -> bool:
    """Whether a volume of the truth's shape has just the affine that a writer gives to a bare array."""
    has_unit_steps = np.allclose(np.abs(other.affines[0][:-1, :-1]), np.eye(len(other.shape)))
    return sorted(other.shape) == sorted(truth.shape) and has_unit_steps and _is_blank(other)


def describe_grid(grid: Grid) -> str:
    """A grid's shape, origin and steps, for a message."""

    def point(column: NDArray[Any]) -> str:
        digits = 7 if len(column) == 3 else 12  # NIfTI has float32.
        return f"({', '.join(f'{round(value, 12) + 0.0:.{digits}g}' for value in column.tolist())})"

    steps = ", ".join(map(point, grid.affines[0][:-1, :-1].T))
    unit = {1000: " m", 1: " mm", 0.001: " µm"}.get(grid.unit or 0, "")
    crs = f" in {grid.crs}" if grid.crs else ""
    if "[" in crs:  # With no code, it is spelled as WKT, which runs to several lines.
        crs = f" in {grid.crs.to_proj4() or grid.crs}"
    return f"{' x '.join(map(str, grid.shape))} from {point(_origin(grid))} in steps of {steps}{unit}{crs}"
