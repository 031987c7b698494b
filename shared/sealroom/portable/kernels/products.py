"""Matrix products. Every output is one chain of fused multiply-adds, in the order of the shared index.

The register block below suits the CPU. It decides which outputs are computed together, never how.
"""

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from sealroom.portable.kernels.indexing import check_indices
from sealroom.portable.kernels.jit import (
    Flag,
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    Stack,
    StridedMatrix,
    StridedStack,
    helper,
    kernel,
)
from sealroom.portable.kernels.lanes import (
    INT64,
    LANES,
    emit_load,
    emit_math,
    emit_min,
    emit_splat,
    emit_store,
    emit_whole_or_part,
    fma,
    load,
    nonzero_bits,
    store,
)
from sealroom.portable.kernels.tiles import gather_part, new_tile, put

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_ROWS = 6
_COLUMNS, _REGISTER = (64, 16) if "+avx512f" in _FEATURES else (16, 8)
_DEPTH = 256  # How much of the shared index one packed panel covers.
_STRIP = _DEPTH + 1  # Tile entries between a panel's 16-column strips; odd, to spread them over the cache.


def _emit_block(builder, lefts, step, panel, depth, starts, outs, span, columns):
    """outs = starts + lefts @ panel for `_ROWS` rows and at most `span` columns, with every sum in a register."""
    pieces = [(at, min(_REGISTER, span - at)) for at in range(0, span, _REGISTER)]
    last_at, last_width = pieces[-1]
    sums = [
        [cgutils.alloca_once_value(builder, emit_load(builder, panel, w).type(None)) for _, w in pieces] for _ in outs
    ]

    def each_sum(rows, emit):
        def emit_all(count):
            for row, slots in zip(rows, sums, strict=True):
                for (at, width), slot in zip(pieces, slots, strict=True):
                    emit(builder.gep(row, [INT64(at)]), width, slot, count if at == last_at else None)

        emit_whole_or_part(builder, builder.sub(columns, INT64(last_at)), last_width, emit_all)

    each_sum(starts, lambda pointer, width, slot, count: builder.store(emit_load(builder, pointer, width, count), slot))
    with cgutils.for_range(builder, depth) as loop:
        entry, offset = builder.gep(panel, [builder.mul(loop.index, INT64(LANES))]), builder.mul(loop.index, step)
        rights = [
            emit_load(builder, builder.gep(entry, [INT64(at // LANES * _STRIP * LANES + at % LANES)]), width)
            for at, width in pieces
        ]
        for left, slots in zip(lefts, sums, strict=True):
            factor = builder.load(builder.gep(left, [offset]))
            for right, slot in zip(rights, slots, strict=True):
                factors = emit_splat(builder, factor, right.type.count)
                builder.store(emit_math(builder, "fma", factors, right, builder.load(slot)), slot)
    each_sum(outs, lambda pointer, _, slot, count: emit_store(builder, pointer, builder.load(slot), count))


@intrinsic
def _multiply_block(_, a, panel, start, start_rows, out, row, column, first, depth):
    """One register block of `multiply`. Rows past the last repeat it."""

    def generate(context, builder, signature, arguments):
        a, panel, start, start_rows, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:5], arguments, strict=False)
        )
        row, column, first, depth = arguments[5:]
        height, width = cgutils.unpack_tuple(builder, out.shape)
        down, across = (builder.ashr(stride, INT64(2)) for stride in cgutils.unpack_tuple(builder, a.strides))

        def corner(array, row, stride, offset):
            return builder.gep(array.data, [builder.add(builder.mul(row, stride), offset)])

        rows = [emit_min(builder, builder.add(row, INT64(i)), builder.sub(height, INT64(1))) for i in range(_ROWS)]
        lefts = [corner(a, i, down, builder.mul(first, across)) for i in rows]
        outs = [corner(out, i, width, column) for i in rows]
        is_first = builder.icmp_signed("==", first, INT64(0))
        starts = [
            builder.select(is_first, corner(start, builder.load(builder.gep(start_rows.data, [i])), width, column), out)
            for i, out in zip(rows, outs, strict=True)
        ]
        columns = emit_min(builder, builder.sub(width, column), INT64(_COLUMNS))
        done = builder.append_basic_block()
        switch = builder.switch(builder.and_(builder.add(columns, INT64(7)), INT64(-8)), done)
        for span in range(8, _COLUMNS + 1, 8):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(INT64(span), builder.block)
            _emit_block(builder, lefts, across, panel.data, depth, starts, outs, span, columns)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(a, panel, start, start_rows, out, *[types.int64] * 4), generate


@helper
def _start_rows(start, picks, height):
    """Which row of `start` each output row begins from: the picked one, the only one, or its own."""
    check_indices(picks, len(start))
    rows = np.empty(height, np.int64)
    for i in range(height):
        rows[i] = picks[i] if len(picks) else min(i, len(start) - 1)
    return rows


@kernel(StridedMatrix, Matrix, Flag, Matrix, Indices, OutMatrix)
def multiply(a, b, transposed, start, picks, out):
    """out = start[picks] + a @ b, or a @ b.T. With no picks, `start` is one row or all of them, and may be `out`."""
    (height, width), shared = out.shape, a.shape[1]
    start_rows = _start_rows(start, picks, height)
    panel = new_tile(_COLUMNS // LANES * _STRIP)
    for first in range(0, max(shared, 1), _DEPTH):
        depth = min(_DEPTH, shared - first)
        for column in range(0, width, _COLUMNS):
            for j in range(column, min(column + _COLUMNS, width), LANES):
                strip = (j - column) // LANES * _STRIP
                if transposed:
                    gather_part(b, j, first, depth, panel, strip)
                else:
                    for k in range(depth):
                        put(panel, strip + k, load(b, (first + k) * width + j, width - j))
            for row in range(0, height, _ROWS):
                _multiply_block(a, panel, start, start_rows, out, row, column, first, depth)


@helper
def _find_nonzeros(x, row, columns):
    """Lists the columns where a row is not zero, and returns how many there are."""
    width, count = x.shape[1], 0
    for first in range(0, width, 64):
        bits = 0
        for j in range(first, min(first + 64, width), LANES):
            bits |= nonzero_bits(load(x, row * width + j, width - j)) << (j - first)
        while bits:
            columns[count] = first + trailing_zeros(bits)
            count += 1
            bits &= bits - 1
    return count


@kernel(Matrix, Matrix, Matrix, Indices, OutMatrix)
def multiply_sparse(a, b, start, picks, out):
    """As `multiply`, skipping the zeros of `a`. Returns how many entries of `a` it used."""
    height, width = out.shape
    start_rows, columns, used = _start_rows(start, picks, height), np.empty(a.shape[1], np.uint64), 0
    for row in range(height):
        count = _find_nonzeros(a, row, columns)
        used += count
        for j in range(0, width, LANES):
            total = load(start, start_rows[row] * width + j, width - j)
            for n in range(count):
                total = fma(a[row, columns[n]], load(b, np.int64(columns[n]) * width + j, width - j), total)
            store(out, row * width + j, width - j, total)
    return used


@kernel(Matrix, Matrix, OutMatrix)
def add_sparse_transposed(a, b, out):
    """out += a.T @ b, skipping the zeros of `a`."""
    height, width = b.shape
    columns = np.empty(a.shape[1], np.uint64)
    for row in range(height):
        for n in range(_find_nonzeros(a, row, columns)):
            factor, target = a[row, columns[n]], np.int64(columns[n]) * width
            for j in range(0, width, LANES):
                left = width - j
                store(out, target + j, left, fma(factor, load(b, row * width + j, left), load(out, target + j, left)))


@kernel(StridedStack, Stack, Flag, OutStack)
def multiply_each(a, b, transposed, out):
    """out[i] = a[i] @ b[i], or a[i] @ b[i].T."""
    zeros, no_picks = np.zeros((1, out.shape[2]), np.float32), np.empty(0, np.int64)
    for i in range(len(out)):
        multiply(a[i], b[i], transposed, zeros, no_picks, out[i])
