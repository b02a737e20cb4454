"""What the CPU and the CUDA back end each provide to a `CountTable`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import View
from segscore.support.arrays import AnyArray
from segscore.support.commit import Step

# Fills two dense arrays (pixels,) of `Lookup.index_dtype` with the codes of the truth and of the prediction,
# from some pixel of a plan's walk on. Truth whose weight is 0 is ignored. Each thread needs one of its own.
Read: TypeAlias = Callable[[int, NDArray[Any], NDArray[Any]], None]


class Staged(NamedTuple):
    """An update that is ready, but has changed nothing yet.

    `large_weights` is their sum as overflow.py counts it. `owner` holds the memory that the steps read.
    """

    steps: list[Step]
    rows: AnyArray | None
    large_weights: int = 0
    owner: object = None


class Engine(Protocol):
    """What a back end provides. Inside `with`, its device is current and earlier work is ordered first."""

    backend: str
    device: str
    library: str

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def resolve(self, views: list[View]) -> list[View]:
        """The inputs, made readable by this engine."""

    def zeros(self, shape: tuple[int, ...], fractional: bool) -> tuple[AnyArray, int]:
        """A new int64 or float64 array, and its address."""

    def stage(self, plan: Plan, views: Sequence[View], table: int) -> Staged:
        """Prepare to add at least one pixel to the table at this address."""

    def readers(self, plan: Plan, views: list[View]) -> Callable[[], Read]:
        """A function that gives a `Read` of these inputs. Nothing is read until it is called."""

    def raise_noted(self) -> None:
        """Raise the fault that an earlier count could not."""

    def forget_noted(self) -> list[Step]: ...

    def take_noted(self, other: Any) -> list[Step]:
        """The steps that note the fault of another engine of this kind, if this one has none."""

    def adopt(self, array: AnyArray) -> AnyArray:
        """An array of another engine on this device, as this one would hold it."""

    def export(self, array: AnyArray) -> AnyArray:
        """One of this engine's arrays in the library that results are given in."""

    def to_host(self, array: AnyArray) -> AnyArray: ...
