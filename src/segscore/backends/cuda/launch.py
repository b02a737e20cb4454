"""Which variant of `count.cu` a plan needs and how to launch it. Pure: it touches no device."""

from __future__ import annotations

import math
import struct
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.plan import Contest, Operand, Plan, Stretch, merge
from segscore.backends.scheme import Scheme, hash_table

_KINDS = {"bool": "BOOL", "int": "SIGNED", "uint": "UNSIGNED", "float": "FLOAT", "bfloat": "BFLOAT"}
_HASHED_BYTES = 1 << 14


class Limits(NamedTuple):
    """What a device offers. Shared memory is in bytes."""

    multiprocessors: int
    threads_per_multiprocessor: int
    shared_per_block: int
    shared_per_multiprocessor: int


class Tuning(NamedTuple):
    """The choices that change only the speed. `blocks` is per multiprocessor."""

    pack: int
    depth: int
    threads: int
    blocks: int
    dense: bool
    merge: bool
    lanes: int


class Launch(NamedTuple):
    """`macros` picks the variant, and `job` is the kernel's `Job`."""

    macros: str
    grid: int
    threads: int
    shared_bytes: int
    job: NDArray[np.void]


class Lookup(NamedTuple):
    """A scheme as one array for the device, and the first seven fields of `Side` for each coding in it."""

    words: NDArray[np.int64]
    codings: dict[str, tuple[int, ...]]
    membership: int


@cache
def _kernel_source() -> str:
    return Path(__file__).with_name("count.cu").read_text(encoding="utf-8")


def source(macros: str) -> str:
    """The whole source of one variant."""
    return macros + _kernel_source()


@lru_cache(maxsize=64)
def lookup_of(scheme: Scheme) -> Lookup:
    parts: list[NDArray[Any]] = []

    def place(words: Any) -> int:
        parts.append(np.asarray(words, np.int64).ravel())
        return sum(map(len, parts[:-1]))

    codings = {"one-hot": (place(scheme.class_codes("truth")), scheme.width, 0, 0, 0, 0, 0)}
    for side, coding in (("truth", scheme.truth), ("pred", scheme.pred)):
        far = hash_table(coding.far)
        common = next((value for value in (*scheme.labels.ignore, *coding.far) if value in coding.far), -1)
        tables = place(coding.near), len(coding.near), place(far), len(far) - 1
        codings[side] = *tables, coding.otherwise, common, coding.code(common)
    flags = scheme.membership.ravel()
    membership = place(np.pad(flags, (0, -len(flags) % 8)).view(np.int64))
    return Lookup(np.concatenate(parts), codings, membership)


@lru_cache(maxsize=1024)
def plan_launch(plan: Plan, limits: Limits, constant: bool = False, tuning: Tuning | None = None) -> Launch:
    """`constant` says that the weight is a scalar from the host. `tuning` is for benchmarks."""
    for operand in (plan.truth, plan.pred, plan.weights):
        if operand and operand.swapped and not (constant and operand is plan.weights):
            raise TypeError(f"{operand.name} has swapped bytes, which only the CPU back end reads")
    scheme, axes, lookup = plan.scheme, _axes(plan), lookup_of(plan.scheme)
    tuning = tuning or tune(plan, limits, constant)
    bin_size = _bin_size(plan, constant)
    slots = scheme.width**2 if tuning.dense else _HASHED_BYTES // bin_size
    # Wide atomics on shared memory retry when lanes meet, so with few classes each lane gets its own bins.
    copies = _power_of_two(min(32, 4096 // slots)) if tuning.dense and bin_size == 8 else 1
    codings = lookup.codings["one-hot" if plan.truth.contest else "truth"], lookup.codings["pred"]
    near = 256 if tuning.dense else -(-max(256, scheme.width + 1) // 256) * 256
    header_bytes = 2 * near * (1 if tuning.dense else 2) + 16
    shared_bytes = header_bytes + slots * (copies * bin_size + (0 if tuning.dense else 4))

    samples, row_packs = plan.samples or 1, -(-axes[0][0] // tuning.pack)
    sample_packs = plan.pixels // axes[0][0] * row_packs // samples
    fitting = (
        limits.shared_per_multiprocessor // (shared_bytes + 1024),
        limits.threads_per_multiprocessor // tuning.threads,
    )
    blocks = max(1, min(tuning.blocks, *fitting))
    resident, step = blocks * limits.multiprocessors, tuning.threads * tuning.depth
    # Bins of four bytes must not overflow, and short sums of floats stay accurate.
    longest = (1 << 18 if plan.fractional else 1 << 31) // tuning.pack
    parts = max(_parts(samples, resident), -(-sample_packs // longest))
    piece = max(-(-sample_packs // (parts * 32)) * 32, step)
    parts = -(-sample_packs // piece)

    resize = plan.pred.resize
    fields: list[float] = [scheme.width, len(scheme.labels.groups), lookup.membership]
    fields += samples * parts, parts, piece, sample_packs, row_packs, slots, copies
    for operand, coding in zip((plan.truth, plan.pred), codings, strict=True):
        fields += *coding, *(operand.contest or Contest(0, 0, 0, 0, 0))[1:5]
    for stretch in (resize.y, resize.x) if resize else (Stretch(0, 0, 0.0),) * 2:
        fields += stretch
    fields.append(plan.pred.contest.threshold if plan.pred.contest else 0.0)
    fields += (word for axis in axes for word in axis)
    job = struct.pack(f"<32q{'2qd' * 2}d{4 * len(axes)}q", *fields)

    macros = {
        "TRUTH": _source_type(plan, plan.truth, tuning.lanes),
        "PRED": _source_type(plan, plan.pred, tuning.lanes),
        "WEIGHTS": _weights_type(plan, constant),
        "RANK": len(axes),
        "PACK": tuning.pack,
        "DEPTH_IN_FLIGHT": tuning.depth,
        "THREADS": tuning.threads,
        "BLOCKS": blocks,
        "NEAR": near,
        "DENSE": int(tuning.dense),
        "MERGE": int(tuning.merge),
    }
    text = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    by_value = np.frombuffer(job, np.dtype([("words", np.int64, len(fields))]))
    return Launch(text, min(samples * parts, resident), tuning.threads, shared_bytes, by_value)


def tune(plan: Plan, limits: Limits, constant: bool = False) -> Tuning:
    """The winners of bench/test_gpu_variants.py on an H100."""
    operands = [each for each in (plan.truth, plan.pred, plan.weights) if each]
    scored = [each for each in operands if each.contest]
    bin_size = _bin_size(plan, constant)
    dense = plan.scheme.width <= 256 and plan.scheme.width**2 * bin_size + 4096 <= limits.shared_per_block
    sizes = [8] if constant else [each.itemsize for each in scored or operands]
    pack = min(max(16 // max(sizes), min(4, 16 // min(sizes))), _power_of_two(_axes(plan)[0][0]))
    shared = [each for each in scored if _channels_last(each) and not _interleaved(plan, each)]
    lanes = max(
        (_power_of_two(min(32, each.pixel_bytes // each.itemsize // 8)) for each in shared), default=1
    )
    blocks = 1
    if shared and max(each.pixel_bytes for each in shared) <= 40:
        lanes, blocks = 1, 2  # A thread has so little to read that it takes more threads to fill the bus.
    pack = 1 if shared or plan.pred.resize else pack
    return Tuning(pack, 1 if scored else 2, 1024, blocks, dense, bin_size == 8, lanes)


def _interleaved(plan: Plan, operand: Operand) -> bool:
    """Whether an input has few channels, last, and no gaps along a row."""
    stride = _axes(plan)[0][1 if operand is plan.truth else 2]
    return _channels_last(operand) and stride == operand.pixel_bytes <= 8 * operand.itemsize


def _channels_last(operand: Operand) -> bool:
    contest = operand.contest
    return contest is not None and contest.scores > 1 and contest.stride == operand.itemsize


def _power_of_two(at_most: int) -> int:
    return 1 << max(at_most, 1).bit_length() - 1


def _parts(samples: int, resident: int) -> int:
    """Pieces per sample that leave few blocks idle in the last wave."""
    choices = {max(1, waves * resident // samples) for waves in (1, 2, 3, 4)}
    return min(
        choices,
        key=lambda parts: (
            math.ceil(samples * parts / resident) / parts * (1 + 0.02 * samples * parts / resident)
        ),
    )


def _bin_size(plan: Plan, constant: bool) -> int:
    return 8 if plan.weights and (constant or plan.weights.dtype != "bool") else 4


def _axes(plan: Plan) -> list[tuple[int, ...]]:
    """(length, three strides), innermost first. Height, width and samples are never merged with others."""
    weights = plan.weights.strides if plan.weights else (0,) * len(plan.shape)
    columns = plan.shape, plan.truth.strides, plan.pred.strides, weights
    single = list(zip(*columns, strict=True))
    if plan.pred.resize:
        outer = merge(*(column[:-2] for column in columns))
        return [single[-1], single[-2], *(axis for axis in outer if axis[0] > 1)]
    if (plan.samples or 0) > 1:
        return [*merge(*(column[1:] for column in columns)), single[0]]
    return merge(*columns)


def _format(dtype: str, size: int) -> str:
    return f"Format<{_KINDS[dtype.rstrip('0123456789')]}, {size}>"


def _source_type(plan: Plan, operand: Operand, lanes: int) -> str:
    which = "TRUTH_INPUT" if operand is plan.truth else "PRED_INPUT"
    number, contest, resize = _format(operand.dtype, operand.itemsize), operand.contest, operand.resize
    if contest is None:
        name = f"Stored<{which}, {number}>"
    elif resize and resize.mode == "bilinear":
        real = "double" if operand.dtype == "float64" else "float"
        return f"Bilinear<{number}, {contest.scores}, {real}, {int(resize.align_corners)}>"
    elif _interleaved(plan, operand):
        name = f"Interleaved<{which}, {number}, {contest.scores}>"
    elif _channels_last(operand):
        name = f"Channels<{which}, {number}, {contest.scores}, {lanes}>"
    else:
        name = f"Planes<{which}, {number}, {contest.scores}>"
    return f"Nearest<{name}, {int(resize.mode == 'nearest-exact')}>" if resize else name


def _weights_type(plan: Plan, constant: bool) -> str:
    if plan.weights is None:
        return "Unweighted"
    if constant:
        return f"Constant<{_format('float64' if plan.fractional else 'int64', 8)}>"
    return (
        "Mask"
        if plan.weights.dtype == "bool"
        else f"Weighted<{_format(plan.weights.dtype, plan.weights.itemsize)}>"
    )
