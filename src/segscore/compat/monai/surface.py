"""MONAI's three surface metrics, which read the columns of `Surface`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import torch  # noqa: F401  The examples use it.
from numpy.typing import NDArray
from torch import Tensor

from segscore.compat.monai.batches import (
    first_channel,
    naming_bad_values,
    require_same_channels,
    scored_pixels,
)
from segscore.compat.monai.cumulative import CumulativeMetric, refuse_per_component
from segscore.labels.scheme import Labels
from segscore.measures.surface.variant import SurfaceVariant
from segscore.multilabel import MultiLabel
from segscore.storage.accumulator import state_of
from segscore.storage.columns import joined


class _SurfaceMetric(CumulativeMetric):
    """A metric of each case's surfaces. A subclass says how to measure them, and which column to read."""

    def __init__(
        self,
        include_background: bool,
        distance_metric: str,
        reduction: Any,
        get_not_nans: bool,
        ignore_index: int | None,
    ) -> None:
        if distance_metric != "euclidean":
            raise ValueError(f"distance_metric={distance_metric!r} is not supported; only 'euclidean' is")
        super().__init__(include_background, reduction, get_not_nans, ignore_index)
        self.distance_metric = distance_metric

    def _measured(
        self, measure: SurfaceVariant, column: str, y_pred: Tensor, y: Tensor, spacing: Any
    ) -> NDArray[np.float64]:
        """One column of a measure for the channels that are scored, cases by classes."""
        channels, scored = require_same_channels(y_pred, y), scored_pixels(y, self.ignore_index)
        first = first_channel(self.include_background, channels)
        if isinstance(measure.tolerance, tuple) and len(measure.tolerance) != channels - first:
            raise ValueError(
                f"there are {len(measure.tolerance)} class_thresholds, "
                f"but {channels - first} classes are scored"
            )
        if spacing is None or isinstance(spacing, Real):  # A step for each axis makes (1, H, W) a volume.
            spacing = [1.0 if spacing is None else spacing] * (y.ndim - 2)
        elif np.shape(spacing)[-1:] != (y.ndim - 2,):
            raise ValueError(f"spacing needs a step for each of the {y.ndim - 2} axes, but is {spacing!r}")
        if not y.shape[0]:
            return np.zeros((0, channels - first))
        counts = MultiLabel(_labels(channels - first), measures=[measure])
        with naming_bad_values():
            counts.update(truth=y[:, first:], pred=y_pred[:, first:], weights=scored, spacing=spacing)
        return np.array(joined(state_of(counts).snapshot().blocks)[column])


class HausdorffDistanceMetric(_SurfaceMetric):
    """MONAI's `HausdorffDistanceMetric`: how far the surfaces of each case and class lie apart at most.

    A class that is in only one input is infinitely far, and one in neither scores NaN.

    Parameters
    ----------
    include_background : bool
        Whether channel 0 is scored. A single channel always is.
    distance_metric : str
        Must be "euclidean".
    percentile : float, optional
        From 0 to 100: that percentile of each direction's distances, in place of the largest.
    directed : bool
        Whether to take only the distances from the prediction to the truth.
    reduction : str or monai.utils.MetricReduction
        What `aggregate` does by default.
    get_not_nans : bool
        Whether `aggregate` also gives the number of values behind each score.
    ignore_index : int, optional
        Drops pixels: where a `y` of one channel has this value; or where a `y` of several has this channel,
        or, if there is no such channel, none.

    Raises
    ------
    ValueError
        If an option has no such value, or one that is not supported.

    Examples
    --------
    >>> y_pred, y = torch.zeros(2, 1, 1, 8, 8)
    >>> y_pred[..., 2:6, 1:5], y[..., 2:6, 3:7] = 1, 1
    >>> HausdorffDistanceMetric(percentile=95)(y_pred=y_pred, y=y, spacing=(1.0, 0.5))
    tensor([[1.]])
    """

    def __init__(
        self,
        include_background: bool = False,
        distance_metric: str = "euclidean",
        percentile: float | None = None,
        directed: bool = False,
        reduction: Any = "mean",
        get_not_nans: bool = False,
        ignore_index: int | None = None,
    ) -> None:
        super().__init__(include_background, distance_metric, reduction, get_not_nans, ignore_index)
        self.percentile, self.directed = percentile, directed
        self._measure()

    def _measure(self) -> SurfaceVariant:
        percentile = 100 if self.percentile is None else self.percentile
        return SurfaceVariant(convention="monai", percentile=percentile, directed=self.directed)

    def _score(self, y_pred: Tensor, y: Tensor, spacing: Any) -> Any:
        column = "hd" if self.percentile is None else "hd95"
        scores = self._measured(self._measure(), column, y_pred, y, spacing)
        if self.ignore_index is not None:
            place = self.ignore_index - (not self.include_background)
            if 0 <= place < scores.shape[1]:
                scores[:, place] = math.nan
        return scores


class SurfaceDistanceMetric(_SurfaceMetric):
    """MONAI's `SurfaceDistanceMetric`: the mean distance from the predicted surface to the true one.

    A class that is in only one input is infinitely far, and one in neither scores NaN.

    Parameters
    ----------
    include_background : bool
        Whether channel 0 is scored. A single channel always is.
    symmetric : bool
        Whether the mean is over both surfaces together, which is `assd`.
    distance_metric : str
        Must be "euclidean".
    reduction : str or monai.utils.MetricReduction
        What `aggregate` does by default.
    get_not_nans : bool
        Whether `aggregate` also gives the number of values behind each score.
    ignore_index : int, optional
        Drops pixels: where a `y` of one channel has this value; or where a `y` of several has this channel,
        or, if there is no such channel, none.
    per_component : bool
        Must be false.

    Raises
    ------
    ValueError
        If an option has no such value, or one that is not supported.

    Examples
    --------
    >>> y_pred, y = torch.zeros(2, 1, 1, 8, 8)
    >>> y_pred[..., 2:6, 1:5], y[..., 2:6, 3:7] = 1, 1
    >>> SurfaceDistanceMetric(symmetric=True)(y_pred=y_pred, y=y)
    tensor([[1.]])
    """

    def __init__(
        self,
        include_background: bool = False,
        symmetric: bool = False,
        distance_metric: str = "euclidean",
        reduction: Any = "mean",
        get_not_nans: bool = False,
        ignore_index: int | None = None,
        per_component: bool = False,
    ) -> None:
        refuse_per_component(per_component)
        super().__init__(include_background, distance_metric, reduction, get_not_nans, ignore_index)
        self.symmetric, self.per_component = symmetric, per_component

    def _score(self, y_pred: Tensor, y: Tensor, spacing: Any) -> Any:
        measure = SurfaceVariant(convention="monai", directed=not self.symmetric)
        return self._measured(measure, "assd", y_pred, y, spacing)


class SurfaceDiceMetric(_SurfaceMetric):
    """MONAI's `SurfaceDiceMetric`: the share of both surfaces that is near the other, which is `nsd`.

    A class that is in only one input scores 0, and one in neither NaN.

    Parameters
    ----------
    class_thresholds : list of float
        For each class that is scored, the distance up to which a surface counts as right.
    include_background : bool
        Whether channel 0 is scored. A single channel always is.
    distance_metric : str
        Must be "euclidean".
    reduction : str or monai.utils.MetricReduction
        What `aggregate` does by default.
    get_not_nans : bool
        Whether `aggregate` also gives the number of values behind each score.
    use_subvoxels : bool
        Whether to weigh the corners of voxels by area, as the "deepmind" convention of `Surface` does.
    ignore_index : int, optional
        Drops pixels: where a `y` of one channel has this value; or where a `y` of several has this channel,
        or, if there is no such channel, none.

    Raises
    ------
    ValueError
        If an option has no such value, or one that is not supported.

    Examples
    --------
    >>> y_pred, y = torch.zeros(2, 1, 1, 8, 8)
    >>> y_pred[..., 2:6, 1:5], y[..., 2:6, 3:7] = 1, 1
    >>> SurfaceDiceMetric([2.0])(y_pred=y_pred, y=y)
    tensor([[1.]])
    """

    def __init__(
        self,
        class_thresholds: Sequence[float],
        include_background: bool = False,
        distance_metric: str = "euclidean",
        reduction: Any = "mean",
        get_not_nans: bool = False,
        use_subvoxels: bool = False,
        ignore_index: int | None = None,
    ) -> None:
        super().__init__(include_background, distance_metric, reduction, get_not_nans, ignore_index)
        self.class_thresholds, self.use_subvoxels = class_thresholds, use_subvoxels
        self._measure()

    def _measure(self) -> SurfaceVariant:
        thresholds = np.asarray(self.class_thresholds, np.float32)
        are_distances = (np.isfinite(thresholds) & (thresholds >= 0)).all()
        if not (thresholds.ndim == 1 and thresholds.size and are_distances):
            raise ValueError(
                "class_thresholds is a list of finite numbers that are not negative, "
                f"not {self.class_thresholds!r}"
            )
        if not self.use_subvoxels:
            return SurfaceVariant(thresholds.tolist(), "monai")
        # MONAI compares in float32, and this convention in float64. They agree if the tolerance lies where
        # distances begin to round to the next float32.
        halfway = thresholds.astype(np.float64) + np.spacing(thresholds) / 2
        return SurfaceVariant(halfway.tolist(), "deepmind")

    def _score(self, y_pred: Tensor, y: Tensor, spacing: Any) -> Any:
        return self._measured(self._measure(), "nsd", y_pred, y, spacing)


@lru_cache(maxsize=64)
def _labels(classes: int) -> Labels:
    return Labels(classes)
