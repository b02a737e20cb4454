"""The names of samples: what may be one, and what to say when one occurs twice."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from segscore.backends.inputs.views import view
from segscore.support.errors import InputError, Remedy, abridge

# None is a nameless sample. Any number of those may lie in one accumulator.
SampleId: TypeAlias = str | int | None

PADDED = Remedy(
    "a DistributedSampler pads the ranks by repeating samples, which would count them twice, and "
    "segscore.integrations.distributed.ShardSampler does not"
)
# For runs that cannot be added. The command has its own words for both.
DROP_SAMPLES = Remedy("if they are different samples, add the runs' without_samples()")
COMPARE = Remedy("the runs have the same truth, so to set two models side by side, use segscore.compare")


class RepeatedIdsError(InputError):
    """Some sample ids would occur twice."""

    def __init__(self, ids: Sequence[SampleId], remedies: Iterable[Remedy]) -> None:
        super().__init__(f"these sample ids occur twice: {abridge(ids)}", remedies)
        self.ids = ids


class _Nameless(list[SampleId]):
    """What `nameless_ids` returns. The package may pass it as `ids=`, where users may not pass None."""


def shown_ids(ids: Iterable[SampleId]) -> list[str | int]:
    """The ids as outputs show them. A nameless sample goes by its place, from #0."""
    return [f"#{place}" if each is None else each for place, each in enumerate(ids)]


def sample_ids(given: Iterable[Any]) -> list[SampleId]:
    """Ids as plain `str` and `int`, so that they compare by value."""
    if type(given) is _Nameless:
        return given
    listed = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if not listed or isinstance(given, str | bytes | set | frozenset):
        raise TypeError(f"ids must be a list with one id per sample, not {given!r}")
    if hasattr(given, "tolist"):
        if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
            _require_on_host(given)
        given = given.tolist()
    return [each if type(each) in (str, int) else _sample_id(each) for each in given]


def nameless_ids(truth: Any) -> list[SampleId]:
    """The ids of an update that has measures but no `ids`: one for each entry of axis 0."""
    try:
        return _Nameless([None] * (truth.shape[0] if hasattr(truth, "shape") else len(truth)))
    except (IndexError, TypeError):
        raise ValueError("with measures, axis 0 of the truth holds the samples, but it has no axis") from None


def _require_on_host(ids: Any) -> None:
    if (device := view("ids", ids).device) != "cpu":
        raise ValueError(f"ids are on {device}, and reading them would stall it; keep them on the CPU")


def _sample_id(given: Any) -> SampleId:
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return str(os.fsdecode(given))
    if hasattr(given, "__dlpack__"):
        _require_on_host(given)
    try:
        return operator.index(given)
    except TypeError:
        raise TypeError(f"a sample id must be a string or an integer, not {given!r}") from None
