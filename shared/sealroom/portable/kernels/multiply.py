"""The dense matrix product. Every output is one chain of fused multiply-adds, in the order of the shared index."""

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sealroom.portable.kernels import emit
from sealroom.portable.kernels.blocks import COLUMNS, ROWS, RegisterBlock, each_shape, or_zeros
from sealroom.portable.kernels.emit import INT64, instruction
from sealroom.portable.kernels.jit import Flag, Matrix, OutMatrix, RowNumbers, StridedMatrix, Vector, helper, kernel
from sealroom.portable.kernels.lanes import LANES, load, prefetch
from sealroom.portable.kernels.pointers import stack_floats
from sealroom.portable.kernels.tiles import gather_part, put

_ZEROS = np.zeros(COLUMNS, np.float32)
_DEPTH = 256  # How much of the shared index one packed panel covers.
_STRIP = _DEPTH + 1  # Tile entries between a panel's 16-column strips; odd, to spread them over the cache.
_PANEL = COLUMNS * _STRIP + LANES * LANES  # A gather may run a few entries over.


def _emit_product(builder, block, lefts, across, panel, depth, starts, outs):
    block.load(starts)
    block.prefetch(outs)
    block.multiply(lefts, lambda k: builder.mul(k, across), panel, INT64(_STRIP * LANES), depth)
    block.store(outs)


@intrinsic
def _multiply_block(_, a, down, across, panel, start, picks, count, out, row, column, first, depth):
    """One register block of `multiply`, or half of one at the end. Rows past the last repeat it."""

    def generate(context, builder, signature, arguments):
        a, down, across, panel, start, _, count, out, row, column, first, depth = (
            emit.operand(context, builder, *x) for x in zip(signature.args, arguments, strict=True)
        )
        shape = context.make_array(signature.args[7])(context, builder, arguments[7]).shape
        height, width = cgutils.unpack_tuple(builder, shape)
        rows = [emit.smaller(builder, builder.add(row, INT64(i)), builder.sub(height, INT64(1))) for i in range(ROWS)]
        lefts = emit.rows(builder, builder.gep(a, [builder.mul(first, across)]), down, rows)
        outs = emit.rows(builder, builder.gep(out, [column]), width, rows)
        is_first, is_zero = (builder.icmp_signed("==", number, INT64(0)) for number in (first, count))
        kinds = types.int64(picks, types.int64, types.int64)
        picked = [context.compile_internal(builder, start_row.py_func, kinds, (arguments[5], count, i)) for i in rows]  # type: ignore[attr-defined]
        starts = or_zeros(builder, is_zero, emit.rows(builder, builder.gep(start, [column]), width, picked))
        starts = [builder.select(is_first, *choices) for choices in zip(starts, outs, strict=True)]
        for block, n in each_shape(builder, builder.sub(height, row), builder.sub(width, column), ROWS // 2, 8):
            _emit_product(builder, block, lefts[:n], across, panel, depth, starts[:n], outs[:n])

    return types.void(a, down, across, panel, start, picks, count, out, *[types.int64] * 4), generate


@instruction()
def _multiply_whole_block(builder, a, a_at, down, across, panel, depth, start, start_at, step, out, out_at, width):
    """As `_multiply_block`, with less bookkeeping, for a full block whose starting rows are evenly spaced."""
    lefts, starts, outs = (
        emit.rows(builder, builder.gep(matrix, [at]), pitch, range(ROWS))
        for matrix, at, pitch in ((a, a_at, down), (start, start_at, step), (out, out_at, width))
    )
    block = RegisterBlock(builder, ROWS, COLUMNS, INT64(COLUMNS))
    _emit_product(builder, block, lefts, across, panel, depth, starts, outs)


@helper
def start_row(picks, count, row):
    """Which of `count` starting rows a result's row takes. With no picks, there is one for all or one for each."""
    return picks[row] if len(picks) else min(row, count - 1)


@kernel(StridedMatrix, Matrix, Flag, Vector, RowNumbers, OutMatrix, Vector)
def multiply(a, b, transposed, start, picks, out, upcoming):
    """out = start[picks] + a @ b, or a @ b.T. `start` is a flattened matrix, which may be `out`, or empty for zeros.

    Meanwhile it fetches `upcoming`, which the caller needs next, into the cache.
    """
    (height, width), shared, panel = out.shape, a.shape[1], stack_floats(_PANEL)
    count = start.size // max(width, 1)
    down, across, step = a.strides[0] >> 2, a.strides[1] >> 2, width if count > 1 else 0
    origin = start if count else _ZEROS
    fetched, share = 0, upcoming.size * ROWS * min(width, COLUMNS) // max(out.size, 1) + 1
    for first in range(0, max(shared, 1), _DEPTH):
        depth = min(_DEPTH, shared - first)
        for column in range(0, width, COLUMNS):
            for j in range(column, min(column + COLUMNS, width), LANES):
                strip = (j - column) // LANES * _STRIP
                if transposed:
                    gather_part(b, j * b.shape[1] + first, panel, strip, b.shape[1], len(b) - j, depth)
                else:
                    for k in range(depth):
                        put(panel, strip + k, load(b, (first + k) * width + j, width - j))
            is_whole = not first and not len(picks) and column + COLUMNS <= width
            for row in range(0, height, ROWS):
                stop = min(fetched + share, upcoming.size)
                while fetched < stop:
                    prefetch(upcoming, fetched)
                    fetched += LANES
                if is_whole and row + ROWS <= height:
                    starts = origin, row * step + column * (count > 0), step
                    outs = out, row * width + column, width
                    _multiply_whole_block(a, row * down, down, across, panel, depth, *starts, *outs)
                else:
                    _multiply_block(a, down, across, panel, start, picks, count, out, row, column, first, depth)
