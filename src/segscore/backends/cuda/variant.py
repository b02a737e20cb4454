"""Which variant of `count.cu` suits a plan, and that variant's source."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import NamedTuple

from segscore.backends.inputs.plan import Operand, Plan, merge_axes
from segscore.backends.score_bins import real_dtype
from segscore.support.rounding import floor_power_of_two

_KINDS = {"bool": "BOOL", "int": "SIGNED", "uint": "UNSIGNED", "float": "FLOAT", "bfloat": "BFLOAT"}


class Limits(NamedTuple):
    """What a device offers."""

    multiprocessors: int  # How many it has.
    threads_per_multiprocessor: int  # The most threads that one of them holds at once.
    shared_per_block: int  # The most bytes of shared memory that a block may ask for.
    shared_per_multiprocessor: int  # The bytes of it that the blocks on one multiprocessor divide.


class Tuning(NamedTuple):
    """The choices that change only the speed."""

    pack: int  # The consecutive pixels that a thread takes at a time.
    depth: int  # The packs that it loads before it counts any.
    threads: int  # Per block.
    blocks: int  # Per multiprocessor.
    dense: bool  # Whether each cell has a bin in shared memory; otherwise bins are hashed.
    merge: bool  # Whether a thread adds up a run of equal pixels before it touches a bin.
    lanes: int  # The threads that read one pixel's scores together, with channels last.


def source(macros: str) -> str:
    """The whole source of one variant.

    The includes are pasted in, because CuPy's cache would not notice that one of them changed.
    """
    folder = Path(__file__).with_name("kernel")
    text = macros + (folder / "count.cu").read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda found: (folder / found[1]).read_text(encoding="utf-8"), text)


def macros_for(plan: Plan, tuning: Tuning, constant: bool, near: int) -> str:
    """The lines that select a variant. `near` is the room for each side's near codes."""
    values = {
        "FORM": plan.lookup.form.kind.upper(),
        "TRUTH": _source_type(plan, plan.truth, tuning),
        "PRED": _source_type(plan, plan.pred, tuning),
        "WEIGHTS": _weights_type(plan, constant),
        "RANK": len(walk_axes(plan)),
        "NEAR": near,
        "PACK": tuning.pack,
        "DEPTH_IN_FLIGHT": tuning.depth,
        "THREADS": tuning.threads,
        "BLOCKS": tuning.blocks,
        "DENSE": int(tuning.dense),
        "MERGE": int(tuning.merge),
    }
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def tune(plan: Plan, limits: Limits, constant: bool = False) -> Tuning:
    """The winners of `python -m bench variants` on an H100. `constant` is a scalar weight from the host."""
    scored = [each for each in plan.operands if each.argmax_rule]
    is_binned = plan.lookup.form.bins > 0
    teamed = [each for each in scored if _channels_last(each) and not (is_binned or _interleaved(plan, each))]
    width, resize = plan.lookup.width, plan.pred.resize
    size = bin_size(plan, constant)
    dense = width <= 256 and plan.lookup.layer_cells * size + 4096 <= limits.shared_per_block

    sizes = [8] if constant else [each.itemsize for each in scored or plan.operands]
    pack = max(16 // max(sizes), min(4, 16 // min(sizes)))
    depth = 1 if scored else 2
    threads, blocks = 1024, 1
    if not dense and not scored and pack == 8:
        pack, depth = 16, 1  # Longer runs to merge.
    if is_binned:  # Each pixel takes more registers. This is not tuned on a device.
        pack, threads, blocks = min(pack, 4), 512, 2
    if resize and resize.interpolates and resize.x.scale <= 1 and plan.truth not in teamed:
        pack, threads = 4, 768 if width < 64 else 1024  # Fewer threads get more registers.
    elif resize or teamed:
        pack = 1
    words = max((each.pixel_bytes // max(each.itemsize, 4) for each in teamed), default=0)
    lanes = floor_power_of_two(min(32, words // 8))
    if teamed and not resize and max(each.pixel_bytes for each in teamed) <= 40:
        lanes, blocks = 1, 2  # A thread has so little to read that it takes more threads to fill the bus.
    pack = min(pack, floor_power_of_two(walk_axes(plan)[0][0]))
    return Tuning(pack, depth, threads, blocks, dense, merge=not dense or size == 8, lanes=lanes)


def walk_axes(plan: Plan) -> list[tuple[int, ...]]:
    """The axes that the kernel walks, innermost first, each as its length and the three inputs' strides.

    Samples, layers and resized axes are never merged with others.
    """
    weights = plan.weights.strides if plan.weights else (0,) * len(plan.shape)
    columns = plan.shape, plan.truth.strides, plan.pred.strides, weights
    single = list(zip(*columns, strict=True))
    if plan.pred.resize:
        rank = len(plan.pred.resize.axes)
        outer = merge_axes(*(column[:-rank] for column in columns))
        return [*reversed(single[-rank:]), *(axis for axis in outer if axis[0] > 1)]
    return [
        *merge_axes(*(column[plan.span_axes :] for column in columns)),
        *reversed(single[: plan.span_axes]),
    ]


def bin_size(plan: Plan, constant: bool) -> int:
    """The bytes of a bin in shared memory."""
    return 8 if plan.lookup.form.bins or (plan.weights and (constant or not plan.masked)) else 4


def _channels_last(operand: Operand) -> bool:
    rule = operand.argmax_rule
    return rule is not None and rule.scores > 1 and rule.stride == operand.itemsize


def _interleaved(plan: Plan, operand: Operand) -> bool:
    """Whether an input has few channels, last, and no gaps along a row."""
    stride = walk_axes(plan)[0][1 if operand is plan.truth else 2]
    return _channels_last(operand) and stride == operand.pixel_bytes <= 8 * operand.itemsize


def _format(dtype: str, size: int) -> str:
    return f"Format<{_KINDS[dtype.rstrip('0123456789')]}, {size}>"


def _source_type(plan: Plan, operand: Operand, tuning: Tuning) -> str:
    """The C++ type of the source that reads the truth or the prediction."""
    which = "TRUTH_INPUT" if operand is plan.truth else "PRED_INPUT"
    number = _format(operand.dtype, operand.itemsize)
    rule, resize = operand.argmax_rule, operand.resize
    scores = rule and f"{rule.scores}, {str(rule.unique).lower()}"
    if rule and operand is plan.pred and plan.lookup.form.bins:
        real = "double" if real_dtype(operand.dtype) == "float64" else "float"
        if plan.lookup.form.kind == "curves":
            return f"Ranked<{number}, {real}>"
        return f"Confident<{number}, {real}, {rule.scores}, {int(operand.name == 'logits')}>"
    if rule is None:
        name = f"Stored<{which}, {number}>"
    elif resize and resize.interpolates:
        real = "double" if operand.dtype == "float64" else "float"
        # The last term allows for rounding in the coordinates.
        columns = 2 + math.ceil((tuning.pack - 1) * (resize.x.scale + resize.x.length * 2**-22))
        stride = resize.x.stride if resize.x.stride in (operand.itemsize, operand.pixel_bytes) else 0
        rest = len(resize.axes), int(resize.align_corners), min(columns, resize.x.length), stride
        return f"Linear<{number}, {rule.scores}, {real}, {', '.join(map(str, rest))}>"
    elif _interleaved(plan, operand):
        name = f"Interleaved<{which}, {number}, {scores}>"
    elif _channels_last(operand):
        name = f"Channels<{which}, {number}, {scores}, {tuning.lanes}>"
    else:
        name = f"Planes<{which}, {number}, {scores}>"
    return f"Nearest<{name}, {len(resize.axes)}, {int(resize.mode == 'nearest-exact')}>" if resize else name


def _weights_type(plan: Plan, constant: bool) -> str:
    """The C++ type that reads the weights."""
    if plan.weights is None:
        return "Unweighted"
    if constant:
        return f"Constant<{_format('float64' if plan.fractional else 'int64', 8)}>"
    return "Mask" if plan.masked else f"Weighted<{_format(plan.weights.dtype, plan.weights.itemsize)}>"
