"""Finding out which values a failed update held. Only that path runs this, so it is plain NumPy."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends import faults
from segscore.backends.cpu.program import Program
from segscore.backends.cpu.resize import nearest_indices
from segscore.backends.plan import Operand, Plan

_Source = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)

# Once a fault is found, this many more pixels are searched for other values of the same kind.
_LOOK_FURTHER = 1 << 22


def diagnose(plan: Plan, program: Program, bases: Sequence[int]) -> ValueError:
    """The error for an update in which the counter met a stray."""
    job, ignored, stray = program.job, plan.scheme.width - 2, plan.scheme.width - 1
    scratch = np.empty(program.scratch_bytes, np.uint8)
    found: dict[int, list[NDArray[Any]]] = {}
    stop = plan.pixels
    operands = [plan.truth, plan.pred, *([plan.weights] if plan.weights else [])]

    def read(spec: int, base: int, start: int, dtype: str) -> NDArray[Any]:
        count = min(program.tile, plan.pixels - start)
        function = _Source(ctypes.c_int64.from_address(spec).value)
        address = function(spec, base, start, count, scratch.ctypes.data)
        return _memory(address, count * np.dtype(dtype).itemsize).view(dtype)

    for start in range(0, plan.pixels, program.tile):
        if start >= stop:
            break
        truth = program.codes[0][read(job.truth, bases[0], start, program.key_dtype)]
        pred = program.codes[1][read(job.pred, bases[1], start, program.key_dtype)]
        weights: Any = 1
        if plan.weights:
            weights = read(job.weights, bases[2], start, program.weight_dtype or "uint8")
        scored = (truth != ignored) & (weights != 0)
        for which, wrong in enumerate(
            (truth == stray, pred == stray, ~(np.isfinite(weights) & (weights >= 0)))
        ):
            if (pixels := start + np.flatnonzero(scored & wrong)).size:
                found.setdefault(which, []).append(
                    np.unique(_values(plan, operands[which], bases[which], pixels))
                )
                stop = min(stop, start + _LOOK_FURTHER)
    if not found:
        return ValueError("an input was changed while it was being counted")
    which = min(found)
    values = np.unique(np.concatenate(found[which]))[:256].tolist()
    return faults.describe(plan.scheme.labels, which, None if operands[which].contest else values)


def _values(plan: Plan, operand: Operand, base: int, pixels: NDArray[np.intp]) -> NDArray[Any]:
    index: list[NDArray[Any]] = list(np.unravel_index(pixels, plan.shape or (1,)))
    strides = list(operand.strides or (0,))
    if operand.resize:
        for axis, stretch in ((-2, operand.resize.y), (-1, operand.resize.x)):
            index[axis] = nearest_indices(operand.resize, stretch, plan.shape[axis])[index[axis]]
            strides[axis] = stretch.stride
    offsets = np.array(strides) @ np.array(index, np.int64)
    span = _memory(base + int(offsets.min()), int(np.ptp(offsets)) + operand.itemsize)
    raw: NDArray[np.uint8] = span[
        (offsets - offsets.min())[:, None] + np.arange(operand.itemsize)[:: -1 if operand.swapped else 1]
    ]
    if operand.dtype == "bfloat16":
        return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return raw.view(operand.dtype)


def _memory(address: int, size: int) -> NDArray[np.uint8]:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), (size,))
