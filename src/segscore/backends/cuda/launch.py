"""How to launch `count.cu` for a plan. Pure: it touches no device."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cuda.variant import Limits, Tuning, bin_size, macros_for, tune, walk_axes
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.plan import Operand, Plan
from segscore.support.hash_table import hash_table
from segscore.support.rounding import ceil_div, floor_power_of_two, round_up

_HASHED_BYTES = 1 << 14  # The room for bins where they are hashed.


def _int64(*names: str) -> list[Any]:
    return [(name, np.int64) for name in names]


# The structs of job.cuh, which explains their fields. A job ends with as many axes as its plan walks.
_CODING = "near", "near_size", "far", "far_mask", "otherwise"
_SIDE = np.dtype(_int64(*_CODING, "common", "common_code", "class_stride", "floor", "first", "fallback"))
_RESIZED_AXIS = np.dtype([*_int64("length", "stride"), ("scale", np.float64)])
_AXIS = np.dtype([("length", np.int64), ("stride", np.int64, 3)])
_JOB = [
    *_int64("width", "groups", "membership", "pieces", "sample_pieces"),
    *_int64("piece_packs", "sample_packs", "row_packs", "slots", "copies"),
    *[("side", _SIDE, 2), *((name, _RESIZED_AXIS) for name in "zyx"), ("threshold", np.float64)],
]


class Launch(NamedTuple):
    """One launch of the kernel, apart from the addresses that it is given."""

    macros: str  # The lines that pick the variant.
    grid: int  # The number of blocks.
    threads: int  # Per block.
    shared_bytes: int  # Of shared memory per block.
    job: NDArray[np.void]  # The kernel's `Job`, as the one element of an array, which CuPy passes by value.


class DeviceLookup(NamedTuple):
    """A `Lookup` as one array for the device."""

    words: NDArray[np.int64]  # All its arrays, end to end.
    codings: dict[str, dict[str, int]]  # For "truth", "pred" and "one-hot": the first fields of `Side`.
    membership: int  # The offset of `Lookup.membership`.


@lru_cache(maxsize=64)
def device_lookup(lookup: Lookup) -> DeviceLookup:
    """Lay out a look-up for the device."""
    arrays: list[NDArray[Any]] = []

    def place(words: Any) -> int:
        arrays.append(np.asarray(words, np.int64).ravel())
        return sum(map(len, arrays[:-1]))

    codings = {"one-hot": {"near": place(lookup.class_codes("truth")), "near_size": lookup.width}}
    for side, coding in (("truth", lookup.truth), ("pred", lookup.pred)):
        far = hash_table(coding.far)
        near = {"near": place(coding.near), "near_size": len(coding.near)}
        codings[side] = {**near, "far": place(far), "far_mask": len(far) - 1, "otherwise": coding.otherwise}
    flags = lookup.membership.ravel()
    membership = place(np.pad(flags, (0, -len(flags) % 8)).view(np.int64))
    return DeviceLookup(np.concatenate(arrays), codings, membership)


@lru_cache(maxsize=1024)
def plan_launch(plan: Plan, limits: Limits, constant: bool = False, tuning: Tuning | None = None) -> Launch:
    """The launch that runs a plan on a device with these limits.

    `constant` says that the weight is a scalar from the host. `tuning` is for benchmarks.
    """
    for operand in (plan.truth, plan.pred) if constant else plan.operands:
        if operand.swapped:
            raise TypeError(f"{operand.name} has swapped bytes, which only the CPU back end reads")
        if any(stride % operand.itemsize for stride in operand.all_strides()):
            raise ValueError(f"the strides of {operand.name} must be multiples of its item size on a GPU")
    tuning = tuning or tune(plan, limits, constant)
    width, size = plan.lookup.width, bin_size(plan, constant)
    if tuning.dense:
        near, slots = 256, width**2
        # Wide atomics on shared memory retry when lanes meet, so with few classes there are several copies.
        copies = floor_power_of_two(min(32, 4096 // slots)) if size == 8 else 1
        shared_bytes = 2 * near + 16 + slots * copies * size
    else:
        near, slots, copies = round_up(width + 1, 256), _HASHED_BYTES // size, 1
        shared_bytes = 4 * near + 16 + slots * (size + 4)
    by_memory = limits.shared_per_multiprocessor // (shared_bytes + 1024)
    blocks = max(1, min(tuning.blocks, by_memory, limits.threads_per_multiprocessor // tuning.threads))
    resident = blocks * limits.multiprocessors
    job = _job(plan)
    _set(job, slots=slots, copies=copies)
    # Bins of four bytes must not overflow, and short sums of floats stay accurate.
    pieces = _cut_into_pieces(job, plan, tuning, resident, copies << 15 if plan.fractional else 1 << 31)
    macros = macros_for(plan, tuning._replace(blocks=blocks), constant, near)
    return Launch(macros, min(pieces, resident), tuning.threads, shared_bytes, job)


def _set(struct: Any, **fields: Any) -> None:
    for name, value in fields.items():
        struct[name] = value


def _cut_into_pieces(job: Any, plan: Plan, tuning: Tuning, resident: int, most_pixels: int) -> int:
    """Set the job's sizes for `resident` blocks that run at once, and return the number of pieces."""
    samples, row_pixels = plan.samples or 1, walk_axes(plan)[0][0]
    row_packs = ceil_div(row_pixels, tuning.pack)
    sample_packs = plan.pixels // row_pixels * row_packs // samples

    def duration(cuts: int) -> float:
        """Blocks run in waves, the last of them partly idle, and each piece costs a little to flush."""
        return ceil_div(samples * cuts, resident) / cuts * (1 + 0.02 * samples * cuts / resident)

    cuts = min((max(1, waves * resident // samples) for waves in (1, 2, 3, 4)), key=duration)
    even_share = round_up(ceil_div(sample_packs, cuts), 32)
    piece_packs = max(min(even_share, most_pixels // tuning.pack), tuning.threads * tuning.depth)
    sample_pieces = ceil_div(sample_packs, piece_packs)
    _set(job, pieces=samples * sample_pieces, sample_pieces=sample_pieces)
    _set(job, piece_packs=piece_packs, sample_packs=sample_packs, row_packs=row_packs)
    return samples * sample_pieces


def _job(plan: Plan) -> NDArray[np.void]:
    """A `Job` with the fields that do not depend on the device, and 0 in the others."""
    lookup, on_device, axes = plan.lookup, device_lookup(plan.lookup), walk_axes(plan)
    job: NDArray[Any] = np.zeros(1, [*_JOB, ("axis", _AXIS, (len(axes),))])
    _set(job, width=lookup.width, groups=len(lookup.labels.groups), membership=on_device.membership)
    _set(job["axis"], length=[axis[0] for axis in axes], stride=[axis[1:] for axis in axes])
    codings = "one-hot" if plan.truth.argmax_rule else "truth", "pred"
    for side, operand, coding in zip(job["side"][0], (plan.truth, plan.pred), codings, strict=True):
        side["common"], side["common_code"] = _common(lookup, operand)
        _set(side, **on_device.codings[coding])
        if rule := operand.argmax_rule:
            _set(side, class_stride=rule.stride, floor=rule.floor, first=rule.first, fallback=rule.fallback)
    if plan.pred.argmax_rule:
        _set(job, threshold=float(plan.pred.argmax_rule.threshold))
    if resize := plan.pred.resize:
        for name, axis in zip("xyz", reversed(resize.axes), strict=False):
            _set(job[name], **axis._asdict())
    return job


def _common(lookup: Lookup, operand: Operand) -> tuple[int, int]:
    """The bits and the code of the far value that an input most likely holds. The bits of 0 mean none."""
    coding = lookup.truth if operand.name == "truth" else lookup.pred
    if "int" in operand.dtype:
        limits = np.iinfo(operand.dtype)
        for value in (*lookup.labels.ignore, *coding.far):
            if value in coding.far and limits.min <= value <= limits.max:
                return value % 2**limits.bits if limits.bits < 64 else value, coding.far[value]
    return 0, 0
