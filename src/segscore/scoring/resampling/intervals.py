"""Confidence intervals: how much a score would move with other samples. All of it runs on the host."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from segscore.scoring.counts import ratio
from segscore.scoring.means import mean
from segscore.scoring.resampling.summed_score import Floats, SummedScore
from segscore.scoring.subsets import keys_of
from segscore.storage.columns import COUNTS
from segscore.storage.sample_ids import SampleId
from segscore.storage.sample_log import Samples

Clusters: TypeAlias = Mapping[Any, Hashable] | Callable[[Any], Hashable]
Method: TypeAlias = Literal["jackknife", "percentile"]
Weights: TypeAlias = NDArray[np.uint8]

# The jackknife leaves out one unit at a time, or beyond this many units one of this many parts.
_PARTS = 200
# The tails of the bootstrap that show how a score leans, whatever the level.
_TAIL = 0.025
# Bytes of weights, and cells of sums, held at once. Set by the memory rows of bench/test_samples.py.
_WEIGHT_BYTES, _SUM_CELLS = 2**24, 2**20


class Resampler:
    """Seeded weights for the units, which are the samples or their clusters.

    Units are numbered in the order of their ids, so the order of the updates does not change a result.
    """

    def __init__(
        self,
        ids: Sequence[SampleId],
        clusters: Clusters | None,
        level: float,
        resamples: int,
        seed: int,
        method: Method = "jackknife",
    ) -> None:
        if method not in get_args(Method):
            raise ValueError(f"the method must be 'jackknife' or 'percentile', not {method!r}")
        check_level(level)
        if operator.index(resamples) < 1 / _TAIL:
            raise ValueError(f"an interval needs at least {1 / _TAIL:.0f} resamples, not {resamples}")
        if operator.index(seed) < 0:
            raise ValueError(f"seed must not be negative, but is {seed}")
        self.level, self.resamples, self._seed, self.method = level, operator.index(resamples), seed, method
        if clusters is not None and None in ids:
            raise ValueError("clusters go by the samples' ids, and some have none; pass ids= to every update")
        ordered = sorted(_keys(ids), key=lambda each: (isinstance(each, tuple), isinstance(each, str), each))
        numbers: dict[Hashable, int] = {}
        keys = ordered if clusters is None else keys_of(ordered, clusters, "cluster")
        pairs = zip(ordered, keys, strict=True)
        self._unit_of = {each: numbers.setdefault(key, len(numbers)) for each, key in pairs}
        self.units = len(numbers)
        if self.units < 2:
            what = "sample" if clusters is None else "cluster"
            raise ValueError(f"resampling needs at least two {what}s, and there is only one")
        self._parts = min(self.units, _PARTS)

    def bootstrap(self, samples: Samples, score: SummedScore) -> Iterator[Floats]:
        """Rows of sums, a batch at a time: all units, then each part left out, then each resample."""
        rng = np.random.default_rng([self._seed, 0])
        part = rng.permutation(self.units) % self._parts

        def weights(row: int) -> NDArray[Any]:
            if row <= self._parts:
                return np.not_equal(part, row - 1)
            return np.bincount(rng.integers(self.units, size=self.units), minlength=self.units)

        return self._sums(samples, score, weights, 1 + self._parts + self.resamples)

    @property
    def tries_all_halves(self) -> bool:
        """Whether the units are so few that `halves` has each choice of them once."""
        return self.units < self.resamples.bit_length()

    def halves(self, samples: Samples, score: SummedScore) -> Iterator[Floats]:
        """Rows of sums, a batch at a time, each over the units whose coin fell heads."""
        if self.tries_all_halves:
            return self._sums(samples, score, lambda row: row >> np.arange(self.units) & 1, 2**self.units)
        rng = np.random.default_rng([self._seed, 1])
        return self._sums(
            samples, score, lambda _: rng.integers(2, size=self.units, dtype=bool), self.resamples
        )

    def interval(self, values: Floats, lowest: float, highest: float) -> tuple[Floats, Floats]:
        """The ends, from a score of each row of `bootstrap`. NaN if one part holds all the evidence.

        The width is the jackknife's t interval, and the bootstrap's quantiles say how much of it lies on
        each side. Those quantiles alone are far too narrow when some classes occur in only a few samples.
        """
        estimate, left_out, resampled = values[0], values[1 : 1 + self._parts], values[1 + self._parts :]
        if self.method == "percentile":
            return self.percentiles(values)
        if (infinite := np.isinf(estimate)).any():  # Only resamples without the infinite cases are finite.
            low, high = self.interval(np.where(infinite, 0, values), lowest, highest)
            return np.where(infinite, self.percentiles(values)[0], low), np.where(infinite, np.inf, high)
        error = np.sqrt((self._parts - 1) * np.var(left_out, axis=0))
        width = 2 * t_quantile(self.level, self._parts - 1) * error
        low, high = _quantile(resampled, _TAIL), _quantile(resampled, 1 - _TAIL)
        below = np.clip(ratio(mean(resampled, axis=0) - low, high - low, 0.5), 0, 1)
        ends = estimate - below * width, estimate + (1 - below) * width
        return np.clip(ends[0], lowest, highest), np.clip(ends[1], lowest, highest)

    def percentiles(self, values: Floats) -> tuple[Floats, Floats]:
        """The plain bootstrap's ends, from a score of each row of `bootstrap`."""
        resampled, tail = values[1 + self._parts :], (1 - self.level) / 2
        return _quantile(resampled, tail), _quantile(resampled, 1 - tail)

    def unseen_weights(self) -> Floats:
        """For each row of `bootstrap`, the weights of two units that were not seen: a failure and a success.

        Each counts as half a unit on average, as in Jeffreys' interval for a proportion.
        """
        return np.random.default_rng([self._seed, 2]).gamma(0.5, size=(1 + self._parts + self.resamples, 2))

    def _sums(
        self, samples: Samples, score: SummedScore, weights: Callable[[int], NDArray[Any]], rows: int
    ) -> Iterator[Floats]:
        units = np.fromiter(map(self._unit_of.__getitem__, _keys(samples.ids)), np.intp)
        step = max(1, min(_WEIGHT_BYTES // self.units, _SUM_CELLS // samples.blocks[0][COUNTS].shape[1]))
        for first in range(0, rows, step):
            # A byte holds a weight: the chance that a unit is drawn 256 times is below 1e-500.
            batch = np.empty((min(step, rows - first), self.units), np.uint8)
            for row in range(len(batch)):
                batch[row] = weights(first + row)
            yield _weighted_sums(batch, units, samples, score)


def check_level(level: float) -> None:
    """Raise unless this is a confidence level."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")


def intervals(
    samples: Samples, scores: Sequence[SummedScore], resampler: Resampler
) -> list[tuple[Floats, Floats]]:
    """The interval of each score. They must have the same terms, as all pooled ones do.

    No resampling of the samples alone shows a failure that they happen not to hold. So the default method
    also resamples them with an unseen failure and success, and takes whichever ends lie further out.
    """
    allows_unseen = resampler.method != "percentile"
    holders: Any = sum(np.count_nonzero(truth, axis=0) for truth in samples.truth_counts())
    weights = resampler.unseen_weights()
    extremes: list[Floats] = []
    seen: list[list[Floats]] = [[] for _ in scores]
    widened: list[list[Floats]] = [[] for _ in scores]
    for sums in resampler.bootstrap(samples, scores[0]):
        extremes = extremes or [each.extremes(sums[0], resampler.units, holders) for each in scores]
        for k, score in enumerate(scores):
            seen[k].append(score.value(sums))
            if allows_unseen:
                widened[k].append(score.value(sums + weights[: len(sums)] @ extremes[k]))
        weights = weights[len(sums) :]
    ends = [resampler.interval(np.concatenate(seen[k]), *each.score.bounds) for k, each in enumerate(scores)]
    if not allows_unseen:
        return ends
    wider = (
        resampler.percentiles(np.concatenate(values).clip(*each.score.bounds))
        for each, values in zip(scores, widened, strict=True)
    )
    return [
        (np.minimum(low, lower), np.maximum(high, higher))
        for (low, high), (lower, higher) in zip(ends, wider, strict=True)
    ]


def t_quantile(level: float, freedom: int) -> float:
    """Student's two-sided t. With t = sqrt(freedom) tan(angle), the density is cos(angle)^(freedom - 1)."""
    angles = np.linspace(0, np.pi / 2, 2**14)
    density = np.cos(angles) ** (freedom - 1)
    mass = np.append(0.0, np.cumsum(density[1:] + density[:-1]))
    return float(np.sqrt(freedom) * np.tan(np.interp(level * mass[-1], mass, angles)))


def _weighted_sums(weights: Weights, units: NDArray[np.intp], samples: Samples, score: SummedScore) -> Floats:
    """Exact for whole counts, whose sums stay below 2^53."""
    sums: Any = 0.0
    start, step = 0, max(1, _SUM_CELLS // len(weights))
    for block in samples.blocks:
        for first in range(0, len(block[COUNTS]), step):
            terms = score.terms({name: column[first : first + step] for name, column in block.items()})
            sums += weights.take(units[start : start + len(terms)], axis=1).astype(np.float64) @ terms
            start += len(terms)
    return np.asarray(sums)


def _quantile(values: Floats, share: float) -> Any:
    """Along axis 0, of the values that are not NaN. `np.nanquantile` loops over columns, and warns."""
    last = np.maximum(np.sum(~np.isnan(values), axis=0, keepdims=True) - 1, 0)
    return np.take_along_axis(np.sort(values, axis=0), np.rint(share * last).astype(np.intp), axis=0)[0]


def _keys(ids: Sequence[SampleId]) -> list[Any]:
    """What tells each sample from the others: its id, or if it is nameless, its place."""
    return [(place,) if each is None else each for place, each in enumerate(ids)]
