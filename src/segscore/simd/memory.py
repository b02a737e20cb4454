"""Raw memory inside kernels. An address is an int64; `at` makes it a pointer that can be indexed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)


def primitive(define: Callable[..., Any]) -> Any:
    """Make an operation for kernels from a function of Numba types that returns (signature, emit)."""
    return intrinsic(prefer_literal=True)(define)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any], **options: Any) -> Any:
    """Emit a call of one of LLVM's own functions, which returns the LLVM type `result`."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **options)


@primitive
def at(_: Any, address: Any, dtype: Any) -> Any:
    """A pointer to `dtype`. Indexing it checks nothing, and negative indices do not wrap."""
    pointer = types.CPointer(dtype.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64, dtype), emit


@primitive
def shifted(_: Any, pointer: Any, index: Any) -> Any:
    """The pointer to `pointer[index]`."""
    return pointer(pointer, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@primitive
def unpack(_: Any, address: Any, spec: Any) -> Any:
    """The int64 words at an address, as an instance of the NamedTuple class `spec`."""
    fields = types.NamedUniTuple(types.int64, len(spec.instance_class._fields), spec.instance_class)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words = builder.inttoptr(args[0], _WORD.as_pointer())
        values = [builder.load(builder.gep(words, [_WORD(k)])) for k in range(len(fields))]
        return context.make_tuple(builder, fields, values)

    return fields(types.int64, spec), emit


@primitive
def read(_: Any, source: Any, base: Any, start: Any, count: Any, scratch: Any) -> Any:
    """Call a source with these arguments. The first word of its spec is the address of its function."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        function = ir.FunctionType(_WORD, [_WORD] * 5).as_pointer()
        address = builder.load(builder.inttoptr(args[0], _WORD.as_pointer()))
        return builder.call(builder.inttoptr(address, function), args)

    return types.int64(*[types.int64] * 5), emit


@primitive
def atomic_add(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    """Add to `pointer[index]` safely under threads, and return what it held. It orders other memory too."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        operation = "fadd" if isinstance(pointer.dtype, types.Float) else "add"
        return builder.atomic_rmw(operation, builder.gep(args[0], [args[1]]), args[2], "acq_rel")

    return pointer.dtype(pointer, types.int64, pointer.dtype), emit


@primitive
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start loading the cache line of `pointer[index]`. Any index will do, in bounds or not."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(pointer, types.int64), emit


@primitive
def rarely(_: Any, condition: Any) -> Any:
    """The condition, with a hint to lay out what it guards away from the hot loop."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.expect.i1", cgutils.bool_t, [args[0], cgutils.false_bit])

    return types.boolean(types.boolean), emit


@primitive
def choose(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no`, and never as a branch, which random data would mispredict."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


def _bit_operation(emit_bits: Callable[[Any, Any], Any]) -> Any:
    """An operation from an int64 to an int64."""

    @primitive
    def operation(_: Any, bits: Any) -> Any:
        return types.int64(types.int64), lambda context, builder, _, args: emit_bits(builder, args[0])

    return operation


# The same integer, but no constant. Numba compiles a helper again for each constant that it may be passed.
variable = _bit_operation(lambda _, value: value)
lowest_bit = _bit_operation(lambda builder, bits: builder.cttz(bits, cgutils.false_bit))  # 64 if none is set.
count_bits = _bit_operation(lambda builder, bits: builder.ctpop(bits))
swap_bytes = _bit_operation(lambda builder, bits: builder.bswap(bits))
