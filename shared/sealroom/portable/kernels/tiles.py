"""A tile is sixteen rows of a matrix, transposed: entry j holds column j, one row in each lane.

On a tile, a sum along a row is a plain loop in index order, and still fills every lane however narrow the rows are.
"""

from functools import partial

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from sealroom.portable.kernels import emit
from sealroom.portable.kernels.emit import INT64, instruction
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import CACHE_LINE, LANES, Lanes

_BLOCK = 8  # Columns transposed at once.


@helper
def new_tile(width):
    """An uninitialized tile of `width` entries, starting on a cache line."""
    padded = np.empty((width + _BLOCK + 1) * LANES, np.float32)
    return padded[-np.int64(padded.ctypes.data) % CACHE_LINE // 4 :]


def _emit_entry(builder, tile, index):
    return builder.gep(tile, [builder.mul(index, INT64(LANES))])


@instruction(Lanes)
def get(builder, tile, index):
    return emit.load(builder, _emit_entry(builder, tile, index), LANES)


@instruction()
def put(builder, tile, index, x):
    emit.store(builder, _emit_entry(builder, tile, index), x)


def _emit_transpose(builder, vectors):
    """Transposes two 8 x 8 blocks that lie side by side in eight vectors."""
    for bit in (1, 2, 4):
        low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
        high = [lane + LANES if lane & bit else lane + bit for lane in range(LANES)]
        vectors = [
            emit.shuffle(builder, vectors[i & ~bit], vectors[i | bit], high if i & bit else low) for i in range(_BLOCK)
        ]
    return vectors


def _emit_gather(builder, rows, entries, count):
    parts = [emit.load(builder, row, _BLOCK, count) for row in rows]
    pairs = [emit.shuffle(builder, parts[i], parts[i + _BLOCK], range(LANES)) for i in range(_BLOCK)]
    for entry, column in zip(entries, _emit_transpose(builder, pairs), strict=True):
        emit.store(builder, entry, column)


def _emit_scatter(builder, rows, entries, count):
    pairs = _emit_transpose(builder, [emit.load(builder, entry, LANES) for entry in entries])
    for i, row in enumerate(rows):
        half = range(_BLOCK, LANES) if i >= _BLOCK else range(_BLOCK)
        emit.store(builder, row, emit.shuffle(builder, pairs[i % _BLOCK], pairs[i % _BLOCK], half), count)


def _move(name, emit_block):
    """An instruction that moves `width` columns between a tile and a matrix, by calling one shared LLVM function."""

    def define(function):
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        corner, tile, stride, height, width = function.args
        numbers = emit.row_numbers(builder, LANES, height)
        with cgutils.for_range_slice(builder, INT64(0), width, INT64(_BLOCK)) as (column, _):
            rows = emit.rows(builder, builder.gep(corner, [column]), stride, numbers)
            entries = emit.rows(builder, _emit_entry(builder, tile, column), INT64(LANES), range(_BLOCK))
            ahead = builder.mul(builder.add(stride, column), INT64(LANES))  # This block's share of the next rows.
            for line in range(_BLOCK):
                emit.prefetch(builder, corner, builder.add(ahead, INT64(line * LANES)))
            emit.whole_or_part(builder, builder.sub(width, column), _BLOCK, partial(emit_block, builder, rows, entries))
        builder.ret_void()

    @instruction()
    def call(builder, matrix, at, tile, entry, stride, height, width):
        arguments = builder.gep(matrix, [at]), _emit_entry(builder, tile, entry), stride, height, width
        signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        if (function := cgutils.get_or_insert_function(builder.module, signature, name)).is_declaration:
            define(function)
        builder.call(function, arguments)

    return call


# (matrix, at, tile, entry, stride, height, width), from a flat offset. Lanes past `height` rows repeat the last.
gather_part, _scatter_part = _move("sealroom_gather", _emit_gather), _move("sealroom_scatter", _emit_scatter)


@helper
def gather(matrix, row, tile, entry=0):
    height, width = matrix.shape
    gather_part(matrix, row * width, tile, entry, width, height - row, width)


@helper
def scatter(tile, matrix, row, entry=0):
    height, width = matrix.shape
    _scatter_part(matrix, row * width, tile, entry, width, height - row, width)
