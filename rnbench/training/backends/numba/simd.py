"""A SIMD vector type for numba kernels: `LANES` float32 values, which fill one register of this CPU.

LLVM's automatic vectoriser does badly on the short rows of these networks, and cannot keep a tile of a matrix product
in registers. So the kernels use vectors explicitly. They support `+`, `-`, `*` and `/`, also with a scalar:

    for index in range(0, size, LANES):
        count = size - index
        store(out, (index,), count, 2.0 * load(x, (index,), count))

A lane is one position in a vector. `count` is the number of values that remain, and may exceed `LANES`. It has an
effect only at the end of a row, where fewer values remain than fill a vector.

Arrays must be float32, with a contiguous last axis. Nothing checks this or the bounds: any other array is read as if
its bytes were such values.

There are three kinds of function here:

- `emit_*` functions run at compile time. They add LLVM instructions through llvmlite's `builder`.
- `@intrinsic` functions are called from kernels, without their first argument. At compile time, numba calls them with
  the types of the arguments. They return the signature, and a function `generate` that emits the instructions.
- `@inlined` functions are ordinary numba code that is copied into each kernel that calls it.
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


def _vector_registers() -> tuple[int, int]:
    """Return the number of float32 values in a vector register of this CPU, and the number of such registers."""
    _, _, cpu_features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in cpu_features:
        return 16, 32
    if "+avx" in cpu_features:
        return 8, 16
    if "+neon" in cpu_features:
        return 4, 32
    return 4, 16  # as with SSE, which every x86-64 CPU has


LANES, REGISTERS = _vector_registers()
FLOAT_BYTES = 4  # of a float32

# LLVM types. Calling one makes a constant of that type, and calling it with None makes zeros.
FLOAT = ir.FloatType()
FLOAT_VECTOR = ir.VectorType(FLOAT, LANES)
_INT = ir.IntType(32)
_INT_VECTOR = ir.VectorType(_INT, LANES)

# The layout of a float32 (IEEE 754).
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
# `exp` clamps its argument to plus or minus this, so that the result is a normal float32. Those end near exp(-87).
_EXP_ARGUMENT_LIMIT = 80.0
# The degree of the Taylor polynomial in `exp`. Its seven terms reach the precision of float32.
_EXP_DEGREE = 6

# numba's cache notices a change only in a kernel's own file, but kernels include code and constants from other files.
_SOURCE_DIGEST = source_digest("training")[:8]

inlined = numba.njit(inline="always")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, and cache the machine code on disk if there is anywhere to write it."""
    # numba names its cache files after this attribute, so any change in the training package gives new files.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    compiled = numba.njit(
        function,
        nogil=True,
        # A division by zero gives infinity or NaN, and does not raise.
        error_model="numpy",
        # Allow fused multiply-adds only. Full fastmath would assume that no value is NaN, and hide divergence.
        fastmath={"contract"},
        # Kernels allocate nothing, so they can do without numba's runtime, which counts references to every view.
        _nrt=False,
    )
    with suppress(RuntimeError):  # raised if no cache folder is writable
        compiled.enable_caching()
    return compiled


class _VectorType(types.Type):
    """The numba type of a vector."""


_VECTOR = _VectorType("vector")


@register_model(_VectorType)
def _vector_data_model(manager: Any, numba_type: Any) -> Any:
    """Tell numba which LLVM type holds a vector."""
    return models.PrimitiveModel(manager, numba_type, FLOAT_VECTOR)


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    """Emit a vector that has the same scalar in every lane."""
    zeros = ir.VectorType(scalar.type, LANES)(None)
    in_first_lane = builder.insert_element(zeros, scalar, _INT(0))
    return builder.shuffle_vector(in_first_lane, zeros, _INT_VECTOR(None))


def _emit_call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic function with this name."""
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Emit a * b + c for three vectors, as one instruction if the CPU has it."""
    return _emit_call(builder, f"llvm.fmuladd.v{LANES}f32", FLOAT_VECTOR, a, b, c)


def _emit_is_full(builder: Any, count: Any) -> Any:
    """Emit the test whether `count` values fill a vector.

    Full vectors are loaded and stored without a mask. Even with AVX-512, masks halve the speed of streaming memory.
    """
    return builder.icmp_signed(">=", count, count.type(LANES))


def _emit_lane_mask(builder: Any, count: Any) -> Any:
    """Emit a mask that is true in the first `count` lanes."""
    lane_numbers = _INT_VECTOR(list(range(LANES)))
    return builder.icmp_signed("<", lane_numbers, emit_broadcast(builder, builder.trunc(count, _INT)))


def emit_load(builder: Any, pointer: Any, count: Any) -> Any:
    """Emit a load of min(count, LANES) consecutive values. Any further lanes are zero."""
    result = cgutils.alloca_once(builder, FLOAT_VECTOR)
    with builder.if_else(_emit_is_full(builder, count)) as (if_full, if_partial):
        with if_full:
            vector_pointer = builder.bitcast(pointer, FLOAT_VECTOR.as_pointer())
            builder.store(builder.load(vector_pointer, align=FLOAT_BYTES), result)
        with if_partial:
            # LLVM takes the address, its alignment in bytes, the mask, and the values for the lanes that are masked
            # out.
            arguments = (pointer, _INT(FLOAT_BYTES), _emit_lane_mask(builder, count), FLOAT_VECTOR(None))
            builder.store(_emit_call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOAT_VECTOR, *arguments), result)
    return builder.load(result)


def emit_store(builder: Any, pointer: Any, count: Any, value: Any) -> None:
    """Emit a store of the first min(count, LANES) lanes of a vector."""
    with builder.if_else(_emit_is_full(builder, count)) as (if_full, if_partial):
        with if_full:
            builder.store(value, builder.bitcast(pointer, FLOAT_VECTOR.as_pointer()), align=FLOAT_BYTES)
        with if_partial:
            arguments = (value, pointer, _INT(FLOAT_BYTES), _emit_lane_mask(builder, count))
            _emit_call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)


def _emit_element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit the address of `array[index]`, for an index that is a tuple. Bounds are not checked."""
    array_struct = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, array_struct, cgutils.unpack_tuple(builder, index))


@intrinsic
def load(typing_context: Any, array_type: Any, index_type: Any, count_type: Any) -> Any:
    """Load a vector: `load(array, index, count)` reads min(count, LANES) values from `array[index]` on.

    The index is a tuple, and the array's last axis must be contiguous. Any further lanes are zero.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, index, count = values
        return emit_load(builder, _emit_element_pointer(context, builder, array_type, array, index), count)

    return _VECTOR(array_type, index_type, types.intp), generate


@intrinsic
def store(typing_context: Any, array_type: Any, index_type: Any, count_type: Any, value_type: Any) -> Any:
    """Store a vector: `store(array, index, count, value)` writes min(count, LANES) values from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array, index, count, value = values
        emit_store(builder, _emit_element_pointer(context, builder, array_type, array, index), count, value)

    return types.void(array_type, index_type, types.intp, _VECTOR), generate


@intrinsic
def prefetch(typing_context: Any, array_type: Any, index_type: Any) -> Any:
    """Ask the CPU to bring `array[index]` into its cache: `prefetch(array, index)`. The index may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array, index = values
        pointer = _emit_element_pointer(context, builder, array_type, array, index)
        for_reading = _INT(0)
        highest_locality = _INT(3)
        data_cache = _INT(1)
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, highest_locality, data_cache)

    return types.void(array_type, index_type), generate


def _binary_intrinsic(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """Turn `emit(builder, a, b)` into a function for kernels. Either of its arguments may be a scalar."""

    @intrinsic
    def apply(typing_context: Any, a_type: Any, b_type: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = []
            for value_type, value in zip(signature.args, values, strict=True):
                if value_type == _VECTOR:
                    operands.append(value)
                else:
                    operands.append(emit_broadcast(builder, context.cast(builder, value, value_type, types.float32)))
            return emit(builder, *operands)

        return _VECTOR(a_type, b_type), generate

    return apply


def _define_operator(python_operator: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Make a binary operator work in kernels when at least one operand is a vector."""
    apply = _binary_intrinsic(emit)

    # numba requires this function and its result to have identical signatures, and a lambda has no annotations.
    @overload(python_operator)
    def select_implementation(a, b):  # type: ignore[no-untyped-def]
        if _VECTOR in (a, b):
            return lambda a, b: apply(a, b)
        return None


# The flag "contract" lets LLVM fuse a multiplication with a following addition.
_define_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@_binary_intrinsic
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Return the larger value in each lane: `maximum(a, b)`. If either is NaN, the result is a."""
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


@_binary_intrinsic
def where_positive(builder: Any, condition: Any, value: Any) -> Any:
    """Return `value` in the lanes where `condition` is positive, and else zero: `where_positive(condition, value)`."""
    zeros = FLOAT_VECTOR(None)
    return builder.select(builder.fcmp_ordered(">", condition, zeros), value, zeros)


@intrinsic
def zero(typing_context: Any) -> Any:
    """Return a vector of zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return FLOAT_VECTOR(None)

    return _VECTOR(), generate


@intrinsic
def sqrt(typing_context: Any, x_type: Any) -> Any:
    """Return the square root of each lane of a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_call(builder, f"llvm.sqrt.v{LANES}f32", FLOAT_VECTOR, *values)

    return _VECTOR(x_type), generate


@intrinsic
def sum_lanes(typing_context: Any, x_type: Any) -> Any:
    """Return the sum of the lanes of a vector, as a float32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # The sum starts from -0.0, the only value whose addition changes no floating-point number.
        result = _emit_call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", FLOAT, FLOAT(-0.0), *values)
        result.fastmath.add("reassoc")  # allows adding the lanes pairwise instead of one after another
        return result

    return types.float32(x_type), generate


@intrinsic
def exp(typing_context: Any, x_type: Any) -> Any:
    """Return the exponential of each lane of a vector, by range reduction and a Taylor polynomial.

    exp(x) = 2^n * exp(r), where n = round(x / ln 2) and r = x - n ln 2, so that |r| <= ln(2) / 2.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(value: float) -> Any:
            return emit_broadcast(builder, FLOAT(value))

        (x,) = values
        lowest = constant(-_EXP_ARGUMENT_LIMIT)
        highest = constant(_EXP_ARGUMENT_LIMIT)
        x = builder.select(builder.fcmp_ordered("<", x, lowest), lowest, x)
        x = builder.select(builder.fcmp_ordered(">", x, highest), highest, x)

        # Near 1.5 * 2^23, neighbouring float32 values are 1 apart. Adding that number therefore rounds x / ln 2 to the
        # integer n, and leaves n plus the exponent bias in the lowest bits of the sum.
        rounding_offset = constant(1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS)
        shifted = emit_multiply_add(builder, x, constant(1 / math.log(2)), rounding_offset)
        n = builder.fsub(shifted, rounding_offset)
        r = emit_multiply_add(builder, n, constant(-math.log(2)), x)

        # Horner's scheme.
        polynomial = constant(1 / math.factorial(_EXP_DEGREE))
        for power in reversed(range(_EXP_DEGREE)):
            polynomial = emit_multiply_add(builder, polynomial, r, constant(1 / math.factorial(power)))

        # Shifting those lowest bits into the exponent field gives the float32 2^n.
        power_bits = builder.shl(builder.bitcast(shifted, _INT_VECTOR), emit_broadcast(builder, _INT(_MANTISSA_BITS)))
        return builder.fmul(polynomial, builder.bitcast(power_bits, FLOAT_VECTOR), flags=["contract"])

    return _VECTOR(_VECTOR), generate


@inlined
def sigmoid(x: Any) -> Any:
    """Return the logistic function of each lane of a vector."""
    return 1.0 / (1.0 + exp(0.0 - x))


@inlined
def tanh(x: Any) -> Any:
    """Return the hyperbolic tangent of each lane of a vector."""
    return 2.0 / (1.0 + exp(-2.0 * x)) - 1.0
