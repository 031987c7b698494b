"""Matrix products of any size and layout.

Each output is its starting value plus the sums of successive runs of `DEPTH` terms, added in order. A run's sum is one
chain of fused multiply-adds from zero. Every other block size only suits the caches, and cannot change a bit. Only
a lone vector's product with a transposed matrix is summed in another order, that of `inner_product`.
"""

from numba.core import cgutils

from sealroom.portable.kernels import emit
from sealroom.portable.kernels.aten.panels import pack, strip_size
from sealroom.portable.kernels.aten.sums import inner_product
from sealroom.portable.kernels.aten.threads import routine, threaded
from sealroom.portable.kernels.blocks import COLUMNS, ROWS, each_shape, or_zeros
from sealroom.portable.kernels.emit import instruction
from sealroom.portable.kernels.lanes import LANES, add_to, fma, load, prefetch, store
from sealroom.portable.kernels.pointers import Floats, Ints, clear, given, stack_floats, stack_ints

DEPTH = 256
HEIGHT, WIDTH = 96, 256  # The rows and columns that are worked on together.
_FEW_ROWS, _LONG_WIDTH = 4, 2048
_STRIP, _SHORT_STRIP = strip_size(DEPTH), strip_size(HEIGHT)
_PANEL, _SHORT_PANEL = WIDTH // LANES * _STRIP, DEPTH // LANES * _SHORT_STRIP


@instruction()
def _multiply_block(builder, a, rows, height, ks, depth, panel, strip, start, start_down, out, down, width):
    """One register block of `multiply_run`. Rows past the last repeat it."""
    numbers, is_absent = emit.row_numbers(builder, ROWS, height), cgutils.is_null(builder, start)
    lefts = [builder.gep(a, [builder.load(builder.gep(rows, [i]))]) for i in numbers]
    for block, n in each_shape(builder, height, width, _FEW_ROWS, COLUMNS // 2 if COLUMNS == LANES else LANES):
        block.clear()
        block.prefetch(outs := emit.rows(builder, out, down, numbers[:n]))
        block.multiply(lefts[:n], lambda k: builder.load(builder.gep(ks, [k])), panel, strip, depth)
        block.add(or_zeros(builder, is_absent, emit.rows(builder, start, start_down, numbers[:n])))
        block.store(outs)


@routine
def multiply_run(
    a: Floats, rows: Ints, height: int, ks: Ints, depth: int,
    panel: Floats, strip: int,
    start: Floats, start_down: int,
    out: Floats, down: int, width: int,
) -> None:  # fmt: skip
    """out[i, j] = start[i, j] + the sum over k of a[rows[i] + ks[k]] * panel[k, j]. An absent `start` is zero."""
    i = 0
    while i < height:
        count = _FEW_ROWS if ROWS < height - i <= 2 * _FEW_ROWS else min(ROWS, height - i)
        for j in range(0, width, COLUMNS):
            for k in range(j, min(j + COLUMNS, depth), LANES):
                for row in range(i + count, min(i + count + ROWS, height)):
                    prefetch(a, rows[row] + ks[k])
            _multiply_block(
                a, rows + i, count, ks, depth, panel + (j >> 4) * strip, strip,
                start + (i * start_down + j), start_down, out + (i * down + j), down, width - j,
            )  # fmt: skip
        i += count


@routine
def multiply_panel(
    a: Floats, a_down: int, a_across: int, height: int, depth: int,
    panel: Floats, strip: int,
    start: Floats, start_down: int,
    out: Floats, down: int, width: int,
) -> None:  # fmt: skip
    """out = start + a @ panel. `start` may be `out`, or absent."""
    rows, ks, copy = stack_ints(HEIGHT), stack_ints(DEPTH), stack_floats(_SHORT_PANEL)
    is_copied = a_down == 1 and a_across > 2 * LANES and width > 2 * LANES  # Or each term would need a cache line.
    for i in range(min(HEIGHT, height)):
        rows[i] = i * (LANES if is_copied else a_down)
    for k in range(min(DEPTH, depth)):
        ks[k] = (k >> 4) * _SHORT_STRIP + (k & 15) if is_copied else k * a_across
    for k in range(0, depth, DEPTH):
        run = min(DEPTH, depth - k)
        for j in range(0, width, WIDTH):
            for i in range(0, height, HEIGHT):
                count, left = min(HEIGHT, height - i), a + (i * a_down + k * a_across)
                if is_copied:
                    pack(left, a_down, a_across, count, run, copy, _SHORT_STRIP)
                    left = copy
                multiply_run(
                    left, rows, count, ks, run, panel + ((j >> 4) * strip + k * LANES), strip,
                    start + (i * start_down + j), start_down, out + (i * down + j), down, min(WIDTH, width - j),
                )  # fmt: skip
        start, start_down = out, down


@threaded
def multiply_vector(
    first: int, stop: int, vector: Floats, matrix: Floats, start: Floats, out: Floats,
    depth: int, width: int, down: int, across: int,
) -> None:  # fmt: skip
    """out = start + vector @ matrix, in place if the rows or columns have no gaps. An item is 16 outputs."""
    sums = stack_floats(_LONG_WIDTH)
    for left in range(first * LANES, stop * LANES, _LONG_WIDTH):
        columns = min(_LONG_WIDTH, min(stop * LANES, width) - left)
        for j in range(left, left + columns):
            total = inner_product(vector, matrix + j * across, depth, 0.0) if down == 1 else 0.0
            out[j] = total + start[j] if given(start) else total
        for top in range(0, 0 if down == 1 else depth, DEPTH):
            clear(sums, _LONG_WIDTH)
            for k in range(top, min(top + DEPTH, depth)):
                factor, row = vector[k], matrix + (k * down + left)
                for j in range(0, columns, LANES):
                    store(sums, j, LANES, fma(factor, load(row, j, columns - j), load(sums, j, LANES)))
            for j in range(0, columns, LANES):
                add_to(out, left + j, columns - j, load(sums, j, LANES))


@threaded
def multiply(
    first: int, stop: int, a: Floats, b: Floats, start: Floats, out: Floats,
    height: int, depth: int, width: int, part_height: int, part_width: int,
    a_step: int, a_down: int, a_across: int,
    b_step: int, b_down: int, b_across: int,
    start_step: int, start_down: int,
) -> None:  # fmt: skip
    """out[n] = start[n] + a[n] @ b[n], for a contiguous `out`. An item is one part of one result."""
    panel = stack_floats(_PANEL)
    parts_down, parts_across = -(-height // part_height), -(-width // part_width)
    for item in range(first, stop):
        n, i = item // (parts_down * parts_across), item // parts_across % parts_down * part_height
        left = item % parts_across * part_width
        right = min(left + part_width, width)
        for j in range(left, right, WIDTH):
            columns, corner = min(WIDTH, right - j), out + ((n * height + i) * width + j)
            so_far, so_far_down = start + (n * start_step + i * start_down + j), start_down
            for k in range(0, depth, DEPTH):
                run = min(DEPTH, depth - k)
                strip = strip_size(run)
                pack(b + (n * b_step + k * b_down + j * b_across), b_down, b_across, run, columns, panel, strip)
                multiply_panel(
                    a + (n * a_step + i * a_down + k * a_across), a_down, a_across, min(part_height, height - i), run,
                    panel, strip, so_far, so_far_down, corner, width, columns,
                )  # fmt: skip
                so_far, so_far_down = corner, width
