"""A SIMD vector type for numba, as wide as the machine's registers.

LLVM's own vectoriser does badly on the short rows of these networks, and cannot hold a tile in registers.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from rnbench.utils.digests import source_digest

_FEATURES: str = cpu_target.target_context.codegen().magic_tuple()[2]
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16

FLOAT, _INT = ir.FloatType(), ir.IntType(32)
FLOATS, _INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(_INT, LANES)

# numba's cache sees a change only in a kernel's own file, but kernels take in code and constants from others.
_SOURCES = source_digest("training")[:8]

inlined = numba.njit(inline="always")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first use, and keep the code on disk if there is anywhere to write it."""
    function.__qualname__ += f"_{_SOURCES}"  # which names its files in the cache
    # Fused multiply-adds are allowed; assuming that no value is NaN is not, since divergence must show.
    # Kernels allocate nothing, so they can do without reference counts on every view.
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"}, _nrt=False)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


class _Vector(types.Type):
    pass


vector = _Vector("vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def splat(builder: Any, scalar: Any) -> Any:
    lanes = ir.VectorType(scalar.type, LANES)(None)
    return builder.shuffle_vector(builder.insert_element(lanes, scalar, _INT(0)), lanes, _INTS(None))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _fills_vector(builder: Any, count: Any) -> Any:
    """Whole vectors go round the mask. Even with AVX-512, masks halve the speed of streaming from memory."""
    return builder.icmp_signed(">=", count, count.type(LANES))


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INTS(list(range(LANES))), splat(builder, builder.trunc(count, _INT)))


def load_lanes(builder: Any, pointer: Any, count: Any) -> Any:
    value, name = cgutils.alloca_once(builder, FLOATS), f"llvm.masked.load.v{LANES}f32.p0"
    with builder.if_else(_fills_vector(builder, count)) as (whole, partial):
        with whole:
            builder.store(builder.load(builder.bitcast(pointer, FLOATS.as_pointer()), align=4), value)
        with partial:
            mask = _first_lanes(builder, count)
            builder.store(call(builder, name, FLOATS, pointer, _INT(4), mask, FLOATS(None)), value)
    return builder.load(value)


def store_lanes(builder: Any, pointer: Any, count: Any, value: Any) -> None:
    name = f"llvm.masked.store.v{LANES}f32.p0"
    with builder.if_else(_fills_vector(builder, count)) as (whole, partial):
        with whole:
            builder.store(value, builder.bitcast(pointer, FLOATS.as_pointer()), align=4)
        with partial:
            call(builder, name, ir.VoidType(), value, pointer, _INT(4), _first_lanes(builder, count))


def _element(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kinds[0], array, cgutils.unpack_tuple(builder, values[1]))


@intrinsic
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`load(array, index, count)`: up to `count` values along the last axis, from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return load_lanes(builder, _element(context, builder, signature.args, values), values[2])

    return vector(array, index, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """`store(array, index, count, value)`: the reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _element(context, builder, signature.args, values)
        store_lanes(builder, pointer, values[2], values[3])

    return types.void(array, index, types.intp, vector), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for `array[index]` to be brought into the cache. It may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _element(context, builder, signature.args, values)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.void(array, index), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, or of a vector and a number."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                value if kind == vector else splat(builder, context.cast(builder, value, kind, types.float32))
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *operands)

        return vector(a, b), generate

    return apply


def _define(symbol: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    apply = _binary(emit)
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if vector in (a, b) else None)


larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
where_positive = _binary(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, FLOATS(None)), b, FLOATS(None))
)
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def zero(typing: Any) -> Any:
    return vector(), lambda context, builder, signature, values: FLOATS(None)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return vector(x), lambda context, builder, signature, values: call(
        builder, f"llvm.sqrt.v{LANES}f32", FLOATS, *values
    )


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", FLOAT, FLOAT(-0.0), *values)
        result.fastmath.add("reassoc")
        return result

    return types.float32(x), generate


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, where seven Taylor terms reach float32 precision."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(value: float) -> Any:
            return splat(builder, FLOAT(value))

        def fma(a: Any, b: Any, c: Any) -> Any:
            return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)

        x = values[0]
        for side, limit in (("<", constant(-80.0)), (">", constant(80.0))):
            x = builder.select(builder.fcmp_ordered(side, x, limit), limit, x)
        # Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the lowest bits.
        rounder = constant(1.5 * 2**23 + 127)
        shifted = fma(x, constant(1 / math.log(2)), rounder)
        r = fma(builder.fsub(shifted, rounder), constant(-math.log(2)), x)
        series = constant(1 / math.factorial(6))
        for power in reversed(range(6)):
            series = fma(series, r, constant(1 / math.factorial(power)))
        exponent = builder.shl(builder.bitcast(shifted, _INTS), splat(builder, _INT(23)))
        return builder.fmul(series, builder.bitcast(exponent, FLOATS), flags=["contract"])

    return vector(vector), generate


@inlined
def sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + exp(0.0 - x))


@inlined
def tanh(x: Any) -> Any:
    return 2.0 / (1.0 + exp(-2.0 * x)) - 1.0
