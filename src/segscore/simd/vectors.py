"""SIMD vectors for Numba kernels, as portable LLVM IR that each CPU lowers to what it has.

Vectors take + - * / & | ^ << >> and the comparisons, lane by lane, with a vector or a scalar on the right.
Numbers of lanes must be constants. Kernels visit the lanes that pass a test like this:

    found = bits(vector != 0)
    while found:
        lane = lowest_bit(found)
        found &= found - 1  # Clears the lowest bit.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from segscore.simd.jit import helper
from segscore.simd.memory import call_llvm, count_bits, lowest_bit, primitive

_INDEX = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of `lanes` values of one dtype."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.lanes))


def _lanes(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """The value itself if it is a vector, and otherwise the scalar in every lane."""
    if isinstance(given, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, vector.dtype), _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INDEX, vector.lanes), None))


def _install(operation: Any, signed: str, unsigned: str = "", real: str = "") -> None:
    """Teach Numba an operator on vectors, by LLVM's name for it on each kind of lane, or its symbol."""
    compares = not signed.rstrip("_").isalpha()

    @infer_global(operation)
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, _: Any) -> Any:
            left, right = args
            if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
                return (Vector(types.boolean, left.lanes) if compares else left)(left, right)
            return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, given = signature.args
        left, right = args[0], _lanes(context, builder, args[1], given, vector)
        is_real, is_signed = isinstance(vector.dtype, types.Float), getattr(vector.dtype, "signed", False)
        if not compares:
            name = real if is_real else signed if is_signed else unsigned or signed
            return getattr(builder, name)(left, right)
        if is_real:
            return (builder.fcmp_unordered if signed == "!=" else builder.fcmp_ordered)(signed, left, right)
        return (builder.icmp_signed if is_signed else builder.icmp_unsigned)(signed, left, right)

    lower_builtin(operation, Vector, Vector)(emit)
    lower_builtin(operation, Vector, types.Number)(emit)


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _install(getattr(operator, _name), _name, real="f" + _name)
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _install(getattr(operator, _name), _symbol)
_install(operator.truediv, "sdiv", "udiv", "fdiv")
_install(operator.lshift, "shl")
_install(operator.rshift, "ashr", "lshr")


@primitive
def load(_: Any, pointer: Any, index: Any, lanes: Any) -> Any:
    """`pointer[index : index + lanes]`, at any alignment."""
    vector = Vector(pointer.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.gep(args[0], [args[1]])
        return builder.load(builder.bitcast(first, context.get_value_type(vector).as_pointer()), align=1)

    return vector(pointer, types.int64, lanes), emit


@primitive
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """`pointer[index : index + lanes] = vector`, converted to the pointer's dtype."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = _convert(context, builder, args[2], vector, Vector(pointer.dtype, vector.lanes))
        first = builder.gep(args[0], [args[1]])
        builder.store(value, builder.bitcast(first, value.type.as_pointer()), align=1)

    return types.void(pointer, types.int64, vector), emit


@primitive
def splat(_: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    """A scalar in every lane."""
    vector = Vector(dtype.dtype, lanes.literal_value)
    return vector(value, dtype, lanes), lambda c, builder, _, args: _lanes(c, builder, args[0], value, vector)


@primitive
def lane_numbers(_: Any, dtype: Any, lanes: Any) -> Any:
    """0, 1, 2 and so on."""
    vector = Vector(dtype.dtype, lanes.literal_value)
    numbers = list(range(vector.lanes))
    return vector(dtype, lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), numbers)


@primitive
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose per lane. One of the two may be a scalar."""
    vector = yes if isinstance(yes, Vector) else no

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = _lanes(context, builder, args[1], yes, vector)
        second = _lanes(context, builder, args[2], no, vector)
        return builder.select(args[0], first, second)

    return vector(mask, yes, no), emit


@primitive
def bits(_: Any, mask: Any) -> Any:
    """An int64 whose bit k is lane k of a comparison."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


def _convert(context: Any, builder: Any, value: Any, old: Vector, new: Vector) -> Any:
    target, signed = context.get_value_type(new), getattr(old.dtype, "signed", False)
    wider = new.dtype.bitwidth > getattr(old.dtype, "bitwidth", 1)
    if isinstance(old.dtype, types.Float):
        name = "fptosi" if isinstance(new.dtype, types.Integer) else "fpext" if wider else "fptrunc"
    elif isinstance(new.dtype, types.Float):
        name = "sitofp" if signed else "uitofp"
    else:
        name = "trunc" if not wider else "sext" if signed else "zext"
    return getattr(builder, name)(value, target)


@primitive
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same numbers in another dtype. A float must lie within the range of an integer target."""
    new = Vector(dtype.dtype, vector.lanes)
    return new(vector, dtype), lambda c, builder, _, args: _convert(c, builder, args[0], vector, new)


@primitive
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another dtype."""
    new = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return new(vector, dtype), lambda c, builder, _, args: builder.bitcast(args[0], c.get_value_type(new))


@primitive
def permute(_: Any, vector: Any, indices: Any) -> Any:
    """`vector[indices]`. LLVM turns this pattern into one shuffle where the CPU has such a thing."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = ir.Constant(args[0].type, ir.Undefined)
        for lane in map(_INDEX, range(vector.lanes)):
            chosen = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, chosen, lane)
        return result

    return vector(vector, indices), emit


@primitive
def deinterleave(_: Any, vector: Any, ways: Any) -> Any:
    """The tuple of `vector[k::ways]` for each k below `ways`, which is a constant."""
    step = ways.literal_value
    parts = types.UniTuple(Vector(vector.dtype, vector.lanes // step), step)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = ir.VectorType(_INDEX, parts.dtype.lanes)
        masks = [ir.Constant(places, list(range(k, vector.lanes, step))) for k in range(step)]
        return context.make_tuple(
            builder, parts, [builder.shuffle_vector(args[0], args[0], m) for m in masks]
        )

    return parts(vector, ways), emit


@primitive
def multiply_add(_: Any, first: Any, second: Any, third: Any) -> Any:
    """`first * second + third` for floats, in one step where the CPU has that.

    The last two may be scalars.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        operands = [
            _lanes(context, builder, *each, first) for each in zip(args, (first, second, third), strict=True)
        ]
        name = f"llvm.fmuladd.v{first.lanes}{args[0].type.element.intrinsic_name}"
        return call_llvm(builder, name, args[0].type, operands)

    return first(first, second, third), emit


def _reduction(name: str) -> Any:
    """An operation from a vector to a scalar, by LLVM's name for it on integers."""

    @primitive
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            element = args[0].type.element
            prefix, suffix = "llvm.vector.reduce.", f"{name}.v{vector.lanes}{element.intrinsic_name}"
            if isinstance(vector.dtype, types.Float):
                operands = [element(0.0), *args]
                return call_llvm(builder, f"{prefix}f{suffix}", element, operands, fastmath=("reassoc",))
            return call_llvm(builder, f"{prefix}{suffix}", element, args)

        return vector.dtype(vector), emit

    return reduce


greatest = _reduction("smax")  # The greatest lane of signed integers.
total = _reduction("add")  # The sum of any lanes.
union = _reduction("or")  # The bits that are set in any lane of integers.


@primitive
def least(_: Any, vector: Any) -> Any:
    """The least lane of floats, none of which is NaN."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        element = args[0].type.element
        name = f"llvm.vector.reduce.fmin.v{vector.lanes}{element.intrinsic_name}"
        return call_llvm(builder, name, element, args, fastmath=("nnan",))

    return vector.dtype(vector), emit


@helper
def changes(values: Any, start: int) -> int:
    """Bit k is set if a run ends at `start + k`, since the next value differs. It reads 65 values."""
    return int(bits(load(values, start, 64) != load(values, start + 1, 64)))


@helper
def fill(row: Any, start: int, stop: int, vector: Any) -> None:
    """`row[start:stop] = vector[0]` for a vector of 64 lanes. It may write up to 63 entries further."""
    for x in range(start, stop, 64):
        store(row, x, vector)


@helper
def list_bits(mask: int, start: int, out: Any, found: int) -> int:
    """Write `start + k` for each set bit k from `out[found]` on, and return where that list now ends.

    It writes four at a time, and so up to four too many, since a branch for each would be mispredicted.
    """
    slot, found = found, found + count_bits(mask)
    while True:
        for extra in range(4):
            out[slot + extra] = start + lowest_bit(mask)
            mask &= mask - 1
        slot += 4
        if not mask:
            return int(found)
