"""The CUDA back end's `Engine`. All that touches a device is in the runtime that it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cuda.launch import Launch, plan_launch
from segscore.backends.engine import Read, Staged
from segscore.backends.errors import bad_values
from segscore.backends.errors.overflow import LARGE_WEIGHT, check_total
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import WEIGHTS, View
from segscore.support.arrays import AnyArray
from segscore.support.commit import Step, clear, commit, increase
from segscore.support.rounding import ceil_div
from segscore.support.threads import LOCK

if TYPE_CHECKING:
    from segscore.backends.cuda.runtime import Runtime

_NOTED_TYPES = np.int64, np.uint64, np.float64


class CudaEngine:
    """The `Engine` that counts on one GPU.

    A count is one launch and waits for nothing, so a fault is noted on the device and raised by reads.
    The *note* is int64 (4,): the input at fault plus 1; the type of its value, as a place in `_NOTED_TYPES`
    or 3 for scores; the value's bits; and the sum of the large weights, as overflow.py counts it.
    """

    backend = "cuda"

    def __init__(self, lookup: Lookup, runtime: Runtime) -> None:
        self.device, self.library = runtime.device, runtime.library
        self._labels, self._form, self._runtime = lookup.labels, lookup.form, runtime
        with self:
            # The array is held only so that its address stays valid.
            self._lookup, self._lookup_address = runtime.lookup(lookup)
            self._note, address = runtime.zeros((4,), False)
        self._note_address = 0 if lookup.strays == "count" else address

    def __enter__(self) -> None:
        self._runtime.enter()

    def __exit__(self, *_: object) -> None:
        self._runtime.leave()

    def resolve(self, views: list[View]) -> list[View]:
        return self._runtime.resolve(views)

    def zeros(self, shape: tuple[int, ...], fractional: bool) -> tuple[AnyArray, int]:
        return self._runtime.zeros(shape, fractional)

    def stage(self, plan: Plan, views: Sequence[View], table: int) -> Staged:
        launch, inputs = self._launch(plan, views)
        rows, sample_rows = None, 0
        if plan.samples:
            rows, sample_rows = self.zeros((plan.samples, plan.lookup.sample_width), plan.fractional)
        addresses = *inputs, table, sample_rows, self._note_address
        return Staged(self._runtime.launch_steps(launch, addresses, views), rows)

    def readers(self, plan: Plan, views: list[View]) -> Callable[[], Read]:
        maps = cache(partial(self._class_maps, plan, views))

        def read(start: int, truth: NDArray[Any], pred: NDArray[Any]) -> None:
            with LOCK:  # So that the first thread fetches the maps for all.
                both = maps()
            truth[:], pred[:] = both[:, start : start + len(truth)]

        return lambda: read

    def _class_maps(self, plan: Plan, views: list[View]) -> NDArray[Any]:
        """The codes of both sides (2, pixels or more), which the kernel writes on the device."""
        dtype = np.dtype(plan.lookup.index_dtype)
        words = ceil_div(plan.pixels * dtype.itemsize, 8)
        with self:
            views = self.resolve(views)
            launch, inputs = self._launch(plan, views)
            launch = launch._replace(macros=f"{launch.macros}#define CLASS_MAP u{8 * dtype.itemsize}\n")
            maps, address = self.zeros((2, words), False)
            commit(self._runtime.launch_steps(launch, (*inputs, address, address + 8 * words, 0), views))
        codes: NDArray[Any] = self.to_host(maps).view(dtype)
        return codes

    def _launch(self, plan: Plan, views: Sequence[View]) -> tuple[Launch, tuple[int, ...]]:
        """The launch for some inputs, and the addresses of those and of the look-up."""
        truth, pred, weights = plan.addresses(views)
        misaligned = truth % plan.truth.itemsize or pred % plan.pred.itemsize
        constant = plan.weights is not None and views[WEIGHTS].device != self.device
        if constant:  # A scalar from the host travels in the place of the address.
            scalar = np.array(views[WEIGHTS].owner.item()).astype(np.float64 if plan.fractional else np.int64)
            weights = int(scalar.view(np.int64))
        elif plan.weights:
            misaligned |= weights % plan.weights.itemsize
        if misaligned:
            raise ValueError("a GPU array must start at a multiple of its item size; pass a copy")
        return plan_launch(plan, self._runtime.limits, constant), (truth, pred, weights, self._lookup_address)

    def raise_noted(self) -> None:
        note = self.to_host(self._note)
        if note[0]:
            values = note[2:3].view(_NOTED_TYPES[note[1]]).tolist() if note[1] < len(_NOTED_TYPES) else None
            error = bad_values.for_form(
                bad_values.describe(self._labels, int(note[0]) - 1, values), self._form
            )
            error.add_note("An earlier update on the GPU met it. The counts cannot be read until reset().")
            raise error
        check_total(float(note[3]) * LARGE_WEIGHT)

    def forget_noted(self) -> list[Step]:
        return [clear(self._note)]

    def take_noted(self, other: CudaEngine) -> list[Step]:
        theirs = self.adopt(other._note)
        return [
            increase(self._note[:3], theirs[:3] * (self._note[0] == 0)),
            increase(self._note[3:], theirs[3:]),
        ]

    def adopt(self, array: AnyArray) -> AnyArray:
        with self:
            return self._runtime.adopt(array)

    def export(self, array: AnyArray) -> AnyArray:
        return array

    def to_host(self, array: AnyArray) -> AnyArray:
        with self:
            pass  # Only orders the streams. Waiting in here would hold up every other thread.
        return self._runtime.to_host(array)
