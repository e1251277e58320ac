"""A register-tiled matrix product, c = initial + a @ b, for the small float32 matrices of the CPU kernels.

A BLAS library first repacks its operands, which costs as much as the product itself when a minibatch has four rows.
This code reads the operands where they are. `add_product` and `set_product` are its interface.

c is [rows, columns], a is [rows, depth] and b is [depth, columns]. The result is computed in tiles of a few rows and a
few SIMD vectors of columns. A tile's sums stay in registers while the loop runs along the depth. numba cannot express
that, so `_emit_tile` writes the unrolled loop as LLVM code, once for every possible size of tile.

A SIMD vector holds `LANES` float32 values in one of the CPU's `simd.REGISTERS` vector registers. `@kernel` compiles a
function with numba, and `@inlined` copies it into each kernel that calls it. An `@intrinsic` runs at compile time: it
returns its signature, and a function that writes its instructions through llvmlite's `builder`.
"""

from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from rnbench.data import Array
from rnbench.training.backends.numba import simd
from rnbench.training.backends.numba.simd import FLOAT, FLOAT_BYTES, FLOAT_VECTOR, LANES, inlined, kernel

# The usual tile has this many rows, and this many vectors in each row. Its sums take three quarters of the registers,
# which leaves the rest for the operands. A CPU has 16 or 32 registers, so a row has two or four vectors.
_TILE_ROWS = 6
_TILE_VECTORS = simd.REGISTERS // 8
_MAX_TILE_SUMS = _TILE_ROWS * _TILE_VECTORS
# With 32 registers, a minibatch of up to eight rows is one taller and narrower tile, which reads b only once.
_MAX_TILE_ROWS = max(_TILE_ROWS, 2 * _TILE_VECTORS)
# A deep product is split into passes of about this many rows of b. Shorter passes keep b in the cache, and longer
# ones load and store c less often.
PASS_DEPTH = 128

_INT64 = ir.IntType(64)


class _TileArguments(NamedTuple):
    """The twelve 64-bit integers that describe a tile, as LLVM values.

    The first three are its size. `c`, `a`, `b` and `initial` are the addresses of the first elements that it uses.
    Addresses and strides are in bytes.
    """

    rows: Any
    columns: Any
    depth: Any
    c: Any
    c_row_stride: Any
    a: Any
    a_row_stride: Any
    a_column_stride: Any
    b: Any
    b_row_stride: Any
    initial: Any
    initial_row_stride: Any


def _emit_tile(builder: Any, rows: int, vectors: int, tile: _TileArguments) -> None:
    """Emit the LLVM code for a tile of `rows` by `vectors` sums. The Python loops unroll it.

    Only the loop along the depth exists at run time. The last vector of each row may be partly filled.
    """

    def advance(pointer: Any, stride: Any, count: Any) -> Any:
        # This is pointer + stride * count. The element type of 8 bits makes LLVM count in bytes.
        return builder.gep(pointer, [builder.mul(stride, count)], source_etype=ir.IntType(8))

    def vector_pointer(matrix: Any, row_stride: Any, row: Any, vector: int) -> Any:
        return advance(advance(matrix, row_stride, row), _INT64(FLOAT_BYTES * LANES), _INT64(vector))

    addresses = (tile.c, tile.a, tile.b, tile.initial)
    c, a, b, initial = (builder.inttoptr(address, FLOAT.as_pointer()) for address in addresses)
    last_lane_count = builder.sub(tile.columns, _INT64((vectors - 1) * LANES))
    lane_counts = [_INT64(LANES)] * (vectors - 1) + [last_lane_count]

    # Each sum is a stack variable, which LLVM then moves into a register.
    sums = {position: cgutils.alloca_once(builder, FLOAT_VECTOR) for position in product(range(rows), range(vectors))}
    for (row, vector), variable in sums.items():
        pointer = vector_pointer(initial, tile.initial_row_stride, _INT64(row), vector)
        builder.store(simd.emit_load(builder, pointer, lane_counts[vector]), variable)

    with cgutils.for_range(builder, tile.depth) as loop:
        b_row = []
        for vector in range(vectors):
            pointer = vector_pointer(b, tile.b_row_stride, loop.index, vector)
            b_row.append(simd.emit_load(builder, pointer, lane_counts[vector]))
        a_column = advance(a, tile.a_column_stride, loop.index)
        for row in range(rows):
            a_element = builder.load(advance(a_column, tile.a_row_stride, _INT64(row)), typ=FLOAT)
            factor = simd.emit_broadcast(builder, a_element)
            for vector in range(vectors):
                variable = sums[row, vector]
                builder.store(simd.emit_multiply_add(builder, factor, b_row[vector], builder.load(variable)), variable)

    for (row, vector), variable in sums.items():
        pointer = vector_pointer(c, tile.c_row_stride, _INT64(row), vector)
        simd.emit_store(builder, pointer, lane_counts[vector], builder.load(variable))


@intrinsic
def _compute_tile(typing_context: Any, arguments: Any) -> Any:
    """Compute one tile, by jumping to the unrolled code for its size. It takes the `_TileArguments` as one tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        tile = _TileArguments(*cgutils.unpack_tuple(builder, values[0]))
        vector_count = builder.sdiv(builder.add(tile.columns, _INT64(LANES - 1)), _INT64(LANES))
        end = builder.append_basic_block()
        # Each size of tile gets a different integer, from its numbers of rows and of vectors.
        size_code = builder.add(builder.mul(tile.rows, _INT64(_TILE_VECTORS)), vector_count)
        switch = builder.switch(size_code, end)
        for rows, vectors in product(range(1, _MAX_TILE_ROWS + 1), range(1, _TILE_VECTORS + 1)):
            if rows * vectors > _MAX_TILE_SUMS:
                continue
            block = builder.append_basic_block()
            switch.add_case(rows * _TILE_VECTORS + vectors, block)
            builder.position_at_end(block)
            _emit_tile(builder, rows, vectors, tile)
            builder.branch(end)
        builder.position_at_end(end)

    return types.void(types.UniTuple(types.int64, len(_TileArguments._fields))), generate


@inlined
def _next_tile_size(remaining: int, largest: int) -> int:
    """Return the size of the next tile along one axis. The last two tiles share evenly, because a thin tile is slow."""
    if remaining >= 2 * largest:
        return largest
    if remaining <= largest:
        return remaining
    return (remaining + 1) // 2


@kernel
def _multiply(shape: tuple[int, int, int], c: Any, a: Any, b: Any, initial: Any) -> None:
    """Compute c = initial + a @ b, tile by tile. `shape` is (rows, columns, depth), and each matrix is a `_layout`."""
    rows, columns, depth = shape
    c_address, c_row_stride, _ = c
    a_address, a_row_stride, a_column_stride = a
    b_address, b_row_stride, _ = b
    max_rows = rows if _TILE_ROWS < rows <= _MAX_TILE_ROWS else _TILE_ROWS
    max_vectors = _MAX_TILE_SUMS // max_rows
    # All passes are equally deep. An excess of less than a quarter of a pass is not worth another one.
    passes = max(1, (depth + PASS_DEPTH * 3 // 4) // PASS_DEPTH)
    pass_depth = max(1, (depth + passes - 1) // passes)
    # A depth of zero still needs one pass, which copies `initial` to c.
    for pass_start in range(0, max(depth, 1), pass_depth):
        # Later passes add to the result of the earlier ones.
        source_address, source_row_stride, _ = c if pass_start else initial
        column = 0
        while column < columns:
            remaining_vectors = (columns - column + LANES - 1) // LANES
            tile_columns = min(columns - column, LANES * _next_tile_size(remaining_vectors, max_vectors))
            row = 0
            while row < rows:
                tile_rows = _next_tile_size(rows - row, max_rows)
                tile = (
                    tile_rows,
                    tile_columns,
                    min(pass_depth, depth - pass_start),
                    c_address + row * c_row_stride + FLOAT_BYTES * column,
                    c_row_stride,
                    a_address + row * a_row_stride + pass_start * a_column_stride,
                    a_row_stride,
                    a_column_stride,
                    b_address + pass_start * b_row_stride + FLOAT_BYTES * column,
                    b_row_stride,
                    source_address + row * source_row_stride + FLOAT_BYTES * column,
                    source_row_stride,
                )
                _compute_tile(tile)
                row += tile_rows
            column += tile_columns


@inlined
def _layout(matrix: Array) -> tuple[int, int, int]:
    """Return a matrix's address, row stride and column stride, in bytes."""
    return types.int64(matrix.ctypes.data), matrix.strides[0], matrix.strides[1]


@inlined
def add_product(c: Array, a: Array, b: Array) -> None:
    """Compute c += a @ b. Each row of b and of c must be contiguous, and a may have any strides.

    The sizes are taken from c and from the columns of a. b may be larger, and the excess is ignored.
    """
    _multiply((c.shape[0], c.shape[1], a.shape[1]), _layout(c), _layout(a), _layout(b), _layout(c))


@inlined
def set_product(c: Array, a: Array, b: Array, bias: Array) -> None:
    """Compute c = a @ b + bias, with one bias for each column. The matrices follow the rules of `add_product`.

    The bias must be contiguous. For a plain product, pass zeros.
    """
    # A row stride of zero repeats the bias in every row. To numba, a bare 0 would be a type of its own, for which it
    # would compile `_multiply` again.
    initial = (types.int64(bias.ctypes.data), types.int64(0), bias.strides[0])
    _multiply((c.shape[0], c.shape[1], a.shape[1]), _layout(c), _layout(a), _layout(b), initial)
