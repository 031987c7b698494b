"""Copies matrices into and out of panels, the layout that the product reads fastest.

A panel is a row of strips, each `strip` floats after the last. A strip holds sixteen columns, row after row.
"""

from numba.extending import register_jitable

from sealroom.portable.kernels import emit
from sealroom.portable.kernels.aten.threads import routine, threaded
from sealroom.portable.kernels.emit import instruction
from sealroom.portable.kernels.lanes import LANES, load, store
from sealroom.portable.kernels.pointers import Floats

_BLOCK = 4  # Rows transposed at once.


@register_jitable(forceinline=True)
def strip_size(depth: int) -> int:
    """The floats from one strip to the next. An odd number of cache lines spreads them over the cache."""
    return (depth | 1) * LANES


@register_jitable(forceinline=True)
def panel_size(depth: int, width: int) -> int:
    return -(-width // LANES) * strip_size(depth)


def _emit_transpose(builder, vectors):
    """Transposes four 4 x 4 blocks that lie side by side in four vectors."""
    for pattern in ((0, 16, 1, 17), (0, 1, 16, 17)):
        low, high = ([block + lane + half for block in range(0, LANES, 4) for lane in pattern] for half in (0, 2))
        a, b, c, d = vectors
        pairs = ((a, b, low), (c, d, low), (a, b, high), (c, d, high))
        vectors = [emit.shuffle(builder, *pair) for pair in pairs]
    return [vectors[i] for i in (0, 2, 1, 3)]


@instruction()
def _gather_block(builder, short, pitch, count, long, long_pitch):
    """Transposes `count` (up to sixteen) rows of four floats into four rows of sixteen."""
    rows = emit.rows(builder, short, pitch, emit.row_numbers(builder, LANES, count))
    parts = [emit.load(builder, row, _BLOCK) for row in rows]
    halves = [emit.shuffle(builder, parts[i], parts[i + 4], range(8)) for i in (0, 1, 2, 3, 8, 9, 10, 11)]
    vectors = [emit.shuffle(builder, halves[i], halves[i + 4], range(LANES)) for i in range(_BLOCK)]
    targets = emit.rows(builder, long, long_pitch, range(_BLOCK))
    for row, vector in zip(targets, _emit_transpose(builder, vectors), strict=True):
        emit.store(builder, row, vector)


@instruction()
def _scatter_block(builder, short, pitch, count, long, long_pitch):
    """Undoes `_gather_block`."""
    rows = emit.rows(builder, short, pitch, emit.row_numbers(builder, LANES, count))
    parts = [emit.load(builder, row, LANES) for row in emit.rows(builder, long, long_pitch, range(_BLOCK))]
    vectors = _emit_transpose(builder, parts)
    for i in reversed(range(LANES)):  # Last to first, so that the last row that is there overwrites its repeats.
        vector = vectors[i % _BLOCK]
        emit.store(builder, rows[i], emit.shuffle(builder, vector, vector, range(i & -4, (i & -4) + _BLOCK)))


# A last block overlaps the one before it. Sixteen columns that lie a multiple of 2 KB apart do not fit in the cache
# together, so they are taken four at a time.


@routine
def pack_strip(matrix: Floats, down: int, across: int, depth: int, width: int, strip: Floats) -> None:
    """Copies up to sixteen columns of any layout into a strip. Lanes past `width` repeat the last column."""
    if down == 1 and min(depth, width) >= LANES and across % 512 == 0:
        for j in range(0, LANES, _BLOCK):
            for k in range(0, depth, LANES):
                at = min(k, depth - LANES)
                _scatter_block(strip + (at * LANES + j), LANES, LANES, matrix + (j * across + at), across)
    elif down == 1 and depth >= _BLOCK:
        for k in range(0, depth, _BLOCK):
            at = min(k, depth - _BLOCK)
            _gather_block(matrix + at, across, width, strip + at * LANES, LANES)
    else:
        for lane in range(LANES):
            column = matrix + min(lane, width - 1) * across
            for k in range(depth):
                strip[k * LANES + lane] = column[k * down]


@routine
def unpack_strip(strip: Floats, pitch: int, depth: int, width: int, matrix: Floats, across: int) -> None:
    """Copies up to sixteen columns, from rows that are `pitch` apart, to a matrix whose columns have no gaps."""
    width = min(width, LANES)
    if depth >= LANES and width >= _BLOCK:
        for j in range(0, width, _BLOCK):
            for k in range(0, depth, LANES):
                at, column = min(k, depth - LANES), min(j, width - _BLOCK)
                _gather_block(strip + (at * pitch + column), pitch, LANES, matrix + (column * across + at), across)
    elif depth >= _BLOCK:
        for k in range(0, depth, _BLOCK):
            at = min(k, depth - _BLOCK)
            _scatter_block(matrix + at, across, width, strip + at * pitch, pitch)
    elif depth == 1 and across == 1:
        store(matrix, 0, width, load(strip, 0, LANES))
    else:
        for k in range(depth):
            for lane in range(width):
                matrix[k + lane * across] = strip[k * pitch + lane]


@routine
def pack(matrix: Floats, down: int, across: int, depth: int, width: int, panel: Floats, strip: int) -> None:
    """Copies a matrix of `depth` rows and `width` columns, whose strides are `down` and `across`, into a panel."""
    if across == 1:
        for k in range(depth):
            for j in range(0, width, LANES):
                store(panel, (j >> 4) * strip + k * LANES, LANES, load(matrix, k * down + j, width - j))
    else:
        for j in range(0, width, LANES):
            pack_strip(matrix + j * across, down, across, depth, width - j, panel + (j >> 4) * strip)


@threaded
def pack_strips(
    start: int, stop: int, matrix: Floats, panel: Floats, down: int, across: int, depth: int, width: int, strip: int
) -> None:  # fmt: skip
    """As `pack`. An item is a strip."""
    first = start * LANES
    pack(matrix + first * across, down, across, depth, min(stop * LANES, width) - first, panel + start * strip, strip)


@threaded
def transpose(start: int, stop: int, x: Floats, out: Floats, height: int, width: int) -> None:
    """Transposes a stack of matrices without gaps, which have at least sixteen columns. An item is sixteen of those."""
    strips = -(-width // LANES)
    for item in range(start, stop):
        corner, j = item // strips * height * width, min(item % strips * LANES, width - LANES)
        unpack_strip(x + (corner + j), width, height, LANES, out + (corner + j * height), height)
