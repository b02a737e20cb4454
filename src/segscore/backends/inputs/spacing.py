"""The size of a pixel, which turns counts into volumes and steps into distances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segscore.support.arrays import is_instance, on_host

PIXEL, MILLIMETRE = "pixel", "mm"


class Spacing(NamedTuple):
    """The size of a pixel."""

    # Its length along each axis of a sample. NaN for an axis that has no length, such as a channel or time.
    steps: tuple[float, ...]
    # `PIXEL`, `MILLIMETRE`, or "m" for a raster.
    unit: str
    # A pixel's volume as a share of the product of its steps. It is below 1 where the axes are sheared.
    squareness: float = 1.0

    @property
    def lengths(self) -> list[float]:
        """The steps that are not NaN."""
        return [step for step in self.steps if not math.isnan(step)]


def checked_spacings(given: Any, shape: Sequence[int], samples: int) -> list[Spacing]:
    """A spacing for each of some samples of one shape, from the user's `spacing=`. None means pixels.

    An axis of length 1, such as a channel, may be left without a step.
    """
    if given is None:
        return [Spacing((1.0,) * len(shape), PIXEL)] * samples
    if isinstance(given, list) and given and isinstance(given[0], Spacing):  # Those of a chunk's samples.
        return given
    steps = checked_steps(given)
    spare_axes = [axis for axis, length in enumerate(shape) if length == 1]
    surplus = len(shape) - steps.shape[-1]
    if not 0 <= surplus <= len(spare_axes):
        may_be_one_volume = surplus == -1 and samples > 1
        hint = ". Axis 0 of an update holds the samples, so one volume is truth[None]" * may_be_one_volume
        raise ValueError(
            f"spacing has {steps.shape[-1]} step{'s' * (steps.shape[-1] > 1)}, but a sample has the shape "
            f"{tuple(shape)}; give one step per axis, in the order of the axes{hint}"
        )
    axes = [axis for axis in range(len(shape)) if axis not in spare_axes[:surplus]]
    rows = np.full((samples, len(shape)), math.nan)
    rows[:, axes] = steps_per_sample(steps, samples)
    return [Spacing(tuple(row), MILLIMETRE) for row in rows.tolist()]


def steps_per_sample(steps: Any, samples: int) -> Any:
    """What `checked_steps` gave, as samples by axes. Raises unless it is one spacing, or one per sample."""
    if steps.ndim == 2 and len(steps) != samples:
        raise ValueError(f"got {len(steps)} spacings for {samples} samples; give one, or one per sample")
    return np.broadcast_to(steps, (samples, steps.shape[-1]))


def checked_steps(given: Any) -> Any:
    """The user's `spacing=` as an array of positive numbers: axes, or samples by axes."""
    if isinstance(given, list | tuple) and any(is_instance(g, "torch", "Tensor") and g.ndim for g in given):
        raise ValueError(
            "spacing is a list of tensors; if it has one per sample, as a MetaTensor's pixdim does, pass "
            "torch.stack(spacing); if it has one per axis, as a collated tuple does, "
            "pass torch.stack(spacing, 1)"
        )
    try:
        steps = np.asarray(on_host(given), np.float64)
    except (TypeError, ValueError):
        steps = np.empty(0)
    if steps.ndim not in (1, 2) or not steps.size or not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"spacing is a positive number of millimetres for each axis, not {given!r}")
    return steps
