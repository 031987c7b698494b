"""Sums in a fixed order. A long sum is a tree of short ones, so its rounding error hardly grows with its length."""

from enum import IntEnum

import numpy as np

from sealroom.portable.kernels.aten.threads import routine, threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, add_to, fma, load, load_or, magnitude, splat, store, sum_of_lanes
from sealroom.portable.kernels.pointers import Floats, Ints, clear, given, load_optional, stack_floats

ROW_SEGMENT, COLUMN_SEGMENT = 1 << 15, 64  # How many terms of a sum along or across rows make one partial sum.
COLUMNS = 1024
RUN = 1024  # How many terms are added in float32 before their sum joins one in float64.


class Term(IntEnum):
    PLAIN, SQUARE, MAGNITUDE = range(3)


@helper
def _add_term(term, x, total):
    if term == Term.SQUARE:
        return fma(x, x, total)
    return total + (x if term == Term.PLAIN else magnitude(x))


@routine
def total(x: Floats, count: int, term: int, center: float) -> float:
    """The sum of the terms of x - center. Runs of 1,024 go as 32 partial sums, and are added in float64."""
    result = 0.0
    for first in range(0, count, RUN):
        stop, even, odd = min(first + RUN, count), splat(0.0), splat(0.0)
        whole = first + (stop - first & -2 * LANES)
        for at in range(first, whole, 2 * LANES):
            even = _add_term(term, load(x, at, LANES) - center, even)
            odd = _add_term(term, load(x, at + LANES, LANES) - center, odd)
        for at in range(whole, stop, LANES):
            even = _add_term(term, load_or(x, at, stop - at, center) - center, even)
        result += sum_of_lanes(even + odd)
    return result


@routine
def inner_product(x: Floats, y: Floats, count: int, center: float) -> float:
    """The sum of (x - center) * y, in the order of `total`."""
    result = 0.0
    for first in range(0, count, RUN):
        stop, even, odd = min(first + RUN, count), splat(0.0), splat(0.0)
        whole = first + (stop - first & -2 * LANES)
        for at in range(first, whole, 2 * LANES):
            even = fma(load(x, at, LANES) - center, load(y, at, LANES), even)
            odd = fma(load(x, at + LANES, LANES) - center, load(y, at + LANES, LANES), odd)
        for at in range(whole, stop, LANES):
            even = fma(load_or(x, at, stop - at, center) - center, load(y, at, stop - at), even)
        result += sum_of_lanes(even + odd)
    return result


@threaded
def sum_rows(
    start: int, stop: int, x: Floats, centers: Floats, out: Floats, count: int, term: int, divisor: float
) -> None:
    """Sums x (rows, count), less any `centers` (rows), to out (rows, segments), and divides. An item is one output."""
    segments = -(-count // ROW_SEGMENT)
    row, first = start // segments, start % segments * ROW_SEGMENT
    for item in range(start, stop):
        center = centers[row] if given(centers) else 0.0
        out[item] = total(x + (row * count + first), min(ROW_SEGMENT, count - first), term, center) / divisor
        first += ROW_SEGMENT
        if first >= count:
            row, first = row + 1, 0


@threaded
def norm(start: int, stop: int, x: Floats, out: Floats, count: int) -> None:
    """The length of one vector of at most `ROW_SEGMENT` numbers."""
    out[0] = np.sqrt(np.float32(total(x, count, Term.SQUARE.value, 0.0)))


@threaded
def sum_columns(
    start: int, stop: int, x: Floats, centers: Floats, out: Floats, count: int, width: int, term: int, divisor: float
) -> None:
    """Sums x (outer, count, width), less any `centers` (outer, width), to out (outer, segments, width), and divides.

    An item is `COLUMNS` outputs.
    """
    segments, blocks, sums = -(-count // COLUMN_SEGMENT), -(-width // COLUMNS), stack_floats(COLUMNS)
    for item in range(start, stop):
        row, left = item // blocks, item % blocks * COLUMNS
        first, columns = row % segments * COLUMN_SEGMENT, min(COLUMNS, width - left)
        corner, center_at = x + ((row // segments * count + first) * width + left), row // segments * width + left
        height = min(COLUMN_SEGMENT, count - first)
        step = height if columns <= 2 * LANES else 4  # Rows that are added to a sum while it is in a register.
        for top in range(0, height, step):
            for j in range(0, columns, LANES):
                center = load_optional(centers, center_at + j, columns - j, 0.0)
                so_far = load(sums, j, LANES) if top else splat(0.0)
                for i in range(top, min(top + step, height)):
                    so_far = _add_term(term, load(corner, i * width + j, columns - j) - center, so_far)
                store(sums, j, LANES, so_far)
        for j in range(0, columns, LANES):
            store(out, row * width + left + j, columns - j, load(sums, j, LANES) / divisor)


@threaded
def sum_by_index(
    start: int, stop: int, x: Floats, rows: Ints, out: Floats, count: int, width: int, skipped: int
) -> None:  # fmt: skip
    """out[r] = the sum of each x[i] for which rows[i] is r, in order of i. An item is a row of `out`."""
    clear(out + start * width, (stop - start) * width)
    for i in range(count):
        if start <= rows[i] < stop and rows[i] != skipped:
            for j in range(0, width, LANES):
                add_to(out, rows[i] * width + j, width - j, load(x, i * width + j, width - j))
