"""How to launch `count.cu` for a plan. Pure: it touches no device."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.cuda.variant import Limits, Tuning, bin_size, macros_for, power_of_two, tune, walk_axes
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.plan import Operand, Plan, ResizedAxis
from segscore.support.hash_table import hash_table

_HASHED_BYTES = 1 << 14


class Launch(NamedTuple):
    """`macros` picks the variant, and `job` is the kernel's `Job`."""

    macros: str
    grid: int
    threads: int
    shared_bytes: int
    job: NDArray[np.void]


class DeviceLookup(NamedTuple):
    """A scheme as one array for the device, and the first five fields of `Side` for each coding in it."""

    words: NDArray[np.int64]
    codings: dict[str, tuple[int, int, int, int, int]]
    membership: int


@lru_cache(maxsize=64)
def device_lookup(lookup: Lookup) -> DeviceLookup:
    parts: list[NDArray[Any]] = []

    def place(words: Any) -> int:
        parts.append(np.asarray(words, np.int64).ravel())
        return sum(map(len, parts[:-1]))

    codings = {"one-hot": (place(lookup.class_codes("truth")), lookup.width, 0, 0, 0)}
    for side, coding in (("truth", lookup.truth), ("pred", lookup.pred)):
        far = hash_table(coding.far)
        codings[side] = place(coding.near), len(coding.near), place(far), len(far) - 1, coding.otherwise
    flags = lookup.membership.ravel()
    membership = place(np.pad(flags, (0, -len(flags) % 8)).view(np.int64))
    return DeviceLookup(np.concatenate(parts), codings, membership)


@lru_cache(maxsize=1024)
def plan_launch(plan: Plan, limits: Limits, constant: bool = False, tuning: Tuning | None = None) -> Launch:
    """`constant` says that the weight is a scalar from the host. `tuning` is for benchmarks."""
    for operand in (plan.truth, plan.pred, None if constant else plan.weights):
        if operand and operand.swapped:
            raise TypeError(f"{operand.name} has swapped bytes, which only the CPU back end reads")
        if operand and any(stride % operand.itemsize for stride in operand.all_strides()):
            raise ValueError(f"the strides of {operand.name} must be multiples of its item size on a GPU")
    tuning, width, size = tuning or tune(plan, limits, constant), plan.lookup.width, bin_size(plan, constant)
    if tuning.dense:
        # Wide atomics on shared memory retry when lanes meet, so with few classes there are several copies.
        near, slots, copies = 256, width**2, power_of_two(min(32, 4096 // width**2)) if size == 8 else 1
        shared_bytes = 2 * near + 16 + slots * copies * size
    else:
        near, slots, copies = (width // 256 + 1) * 256, _HASHED_BYTES // size, 1
        shared_bytes = 4 * near + 16 + slots * (size + 4)
    by_memory = limits.shared_per_multiprocessor // (shared_bytes + 1024)
    blocks = max(1, min(tuning.blocks, by_memory, limits.threads_per_multiprocessor // tuning.threads))
    resident = blocks * limits.multiprocessors
    # Bins of four bytes must not overflow, and short sums of floats stay accurate.
    pieces = _pieces(plan, tuning, resident, copies << 15 if plan.fractional else 1 << 31)
    macros = macros_for(plan, tuning._replace(blocks=blocks), constant, near)
    return Launch(
        macros, min(pieces[0], resident), tuning.threads, shared_bytes, _job(plan, *pieces, slots, copies)
    )


def _pieces(plan: Plan, tuning: Tuning, resident: int, most_pixels: int) -> tuple[int, int, int, int, int]:
    """The number of pieces, how many of them make a sample, and the packs in a piece, a sample and a row."""
    samples, row = plan.samples or 1, walk_axes(plan)[0][0]
    row_packs = -(-row // tuning.pack)
    sample_packs = plan.pixels // row * row_packs // samples

    def duration(parts: int) -> float:
        """Blocks run in waves, the last of them partly idle, and each piece costs a little to flush."""
        return -(-samples * parts // resident) / parts * (1 + 0.02 * samples * parts / resident)

    parts = min((max(1, waves * resident // samples) for waves in (1, 2, 3, 4)), key=duration)
    piece = max(
        min(-(-sample_packs // (parts * 32)) * 32, most_pixels // tuning.pack), tuning.threads * tuning.depth
    )
    parts = -(-sample_packs // piece)
    return samples * parts, parts, piece, sample_packs, row_packs


def _job(plan: Plan, *sizes: int) -> NDArray[np.void]:
    """The fields of `Job` in job.cuh, in order, as one element that CuPy passes by value."""
    lookup, on_device, resize = plan.lookup, device_lookup(plan.lookup), plan.pred.resize
    fields: list[float] = [lookup.width, len(lookup.labels.groups), on_device.membership, *sizes]
    for operand, side in (
        (plan.truth, "one-hot" if plan.truth.argmax_rule else "truth"),
        (plan.pred, "pred"),
    ):
        fields += (
            *on_device.codings[side],
            *_common(lookup, operand),
            *(operand.argmax_rule.words() if operand.argmax_rule else (0,) * 4),
        )
    for resized_axis in (resize.y, resize.x) if resize else (ResizedAxis(0, 0, 0.0),) * 2:
        fields += resized_axis
    fields.append(float(plan.pred.argmax_rule.threshold) if plan.pred.argmax_rule else 0.0)
    fields += (word for axis in walk_axes(plan) for word in axis)
    packed = struct.pack("".join("d" if isinstance(field, float) else "q" for field in fields), *fields)
    return np.frombuffer(packed, [("words", np.int64, len(fields))])


def _common(lookup: Lookup, operand: Operand) -> tuple[int, int]:
    """The bits and the code of the far value that an input most likely holds. The bits of 0 mean none."""
    coding = lookup.truth if operand.name == "truth" else lookup.pred
    if "int" in operand.dtype:
        limits = np.iinfo(operand.dtype)
        for value in (*lookup.labels.ignore, *coding.far):
            if value in coding.far and limits.min <= value <= limits.max:
                return value % 2**limits.bits if limits.bits < 64 else value, coding.far[value]
    return 0, 0
