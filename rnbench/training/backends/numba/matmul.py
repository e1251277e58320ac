"""Matrix products for small operands with any strides.

A BLAS call first repacks its operands, which costs as much as the product when a batch has four rows.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from rnbench.data import Array
from rnbench.training.backends.numba import simd
from rnbench.training.backends.numba.simd import FLOAT, FLOATS, LANES, inlined, kernel

# A tile of the result stays in registers while the inner dimension streams past.
_ROWS, _VECTORS = 6, simd.REGISTERS // 8
# With registers enough, a batch of up to eight rows is one narrower tile, which reads the weights only once.
_SUMS, _MOST_ROWS = _ROWS * _VECTORS, max(_ROWS, 2 * _VECTORS)
DEPTH = 128
_WORD = ir.IntType(64)


def _emit_tile(builder: Any, rows: int, vectors: int, values: Any) -> None:
    _, columns, depth, c, c_row, a, a_row, a_step, b, b_step, start, start_row = values

    def offset(pointer: Any, stride: Any, count: Any) -> Any:
        return builder.gep(pointer, [builder.mul(stride, count)], source_etype=ir.IntType(8))

    def at(pointer: Any, stride: Any, row: Any, column: int) -> Any:
        return offset(offset(pointer, stride, row), _WORD(4 * LANES), _WORD(column))

    c, a, b, start = (builder.inttoptr(address, FLOAT.as_pointer()) for address in (c, a, b, start))
    counts = [_WORD(LANES)] * (vectors - 1) + [builder.sub(columns, _WORD((vectors - 1) * LANES))]
    sums = {cell: cgutils.alloca_once(builder, FLOATS) for cell in product(range(rows), range(vectors))}
    for (row, column), total in sums.items():
        builder.store(simd.load_lanes(builder, at(start, start_row, _WORD(row), column), counts[column]), total)
    with cgutils.for_range(builder, depth) as loop:
        across = [simd.load_lanes(builder, at(b, b_step, loop.index, v), counts[v]) for v in range(vectors)]
        down = offset(a, a_step, loop.index)
        for row in range(rows):
            factor = simd.splat(builder, builder.load(offset(down, a_row, _WORD(row)), typ=FLOAT))
            for column in range(vectors):
                total = sums[row, column]
                operands = (factor, across[column], builder.load(total))
                builder.store(simd.call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, *operands), total)
    for (row, column), total in sums.items():
        simd.store_lanes(builder, at(c, c_row, _WORD(row), column), counts[column], builder.load(total))


@intrinsic
def _tile(typing: Any, arguments: Any) -> Any:
    """Jump to the unrolled code for a tile's size. Addresses and strides are in bytes."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        values = cgutils.unpack_tuple(builder, packed[0])
        vectors = builder.sdiv(builder.add(values[1], _WORD(LANES - 1)), _WORD(LANES))
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(values[0], _WORD(_VECTORS)), vectors), done)
        sizes = product(range(1, _MOST_ROWS + 1), range(1, _VECTORS + 1))
        for rows, width in [(rows, width) for rows, width in sizes if rows * width <= _SUMS]:
            block = builder.append_basic_block()
            switch.add_case(rows * _VECTORS + width, block)
            builder.position_at_end(block)
            _emit_tile(builder, rows, width, values)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.UniTuple(types.int64, 12)), generate


@inlined
def _next_share(left: int, most: int) -> int:
    """How much of what is `left` the next tile takes. The last two share evenly, since a thin tile is slow."""
    return most if left >= 2 * most else left if left <= most else (left + 1) // 2


@kernel
def _multiply(shape: tuple[int, int, int], c: Any, a: Any, b: Any, start: Any) -> None:
    rows, columns, depth = shape
    height = rows if _ROWS < rows <= _MOST_ROWS else _ROWS
    # Passes are equally deep, and a few values over are not worth another.
    passes = max(1, (depth + DEPTH * 3 // 4) // DEPTH)
    vectors, deep = _SUMS // height, max(1, (depth + passes - 1) // passes)
    for k in range(0, max(depth, 1), deep):
        source, source_row, _ = c if k else start
        j = 0
        while j < columns:
            i, width = 0, min(columns - j, LANES * _next_share((columns - j + LANES - 1) // LANES, vectors))
            while i < rows:
                size = (_next_share(rows - i, height), width, min(deep, depth - k))
                result = (c[0] + i * c[1] + 4 * j, c[1])
                left, right = (a[0] + i * a[1] + k * a[2], a[1], a[2]), (b[0] + k * b[1] + 4 * j, b[1])
                _tile(size + result + left + right + (source + i * source_row + 4 * j, source_row))
                i += size[0]
            j += width


@inlined
def _layout(matrix: Array) -> tuple[int, int, int]:
    return types.int64(matrix.ctypes.data), matrix.strides[0], matrix.strides[1]


@inlined
def add_product(c: Array, a: Array, b: Array) -> None:
    """`c += a @ b`. The rows of b and of c are contiguous."""
    _multiply((c.shape[0], c.shape[1], a.shape[1]), _layout(c), _layout(a), _layout(b), _layout(c))


@inlined
def set_product(c: Array, a: Array, b: Array, bias: Array) -> None:
    """`c = a @ b + bias`, with one bias for each column."""
    # A bare 0 would be a type of its own, for which `_multiply` would be compiled again.
    start = (types.int64(bias.ctypes.data), types.int64(0), bias.strides[0])
    _multiply((c.shape[0], c.shape[1], a.shape[1]), _layout(c), _layout(a), _layout(b), start)
