"""Kernels that pick, replace and add up rows."""

from sealroom.portable.kernels.jit import Indices, Matrix, OutMatrix, OutStack, Stack, helper, kernel
from sealroom.portable.kernels.lanes import LANES, load, splat, store


@helper
def check_indices(indices, limit):
    for index in indices:
        if not 0 <= index < limit:
            raise IndexError("an index is negative or past the last row, class or slot")


@kernel(Matrix, Indices, OutMatrix)
def take_rows(table, rows, out):
    check_indices(rows, len(table))
    width = table.shape[1]
    for i in range(len(rows)):
        row = rows[i]
        for j in range(0, width, LANES):
            store(out, i * width + j, width - j, load(table, row * width + j, width - j))


@kernel(Matrix, Indices, OutMatrix)
def add_to_rows(x, rows, table):
    """table[rows[i]] += x[i], for each i in turn."""
    check_indices(rows, len(table))
    width = table.shape[1]
    for i in range(len(rows)):
        row = rows[i]
        for j in range(0, width, LANES):
            at, left = row * width + j, width - j
            store(table, at, left, load(table, at, left) + load(x, i * width + j, left))


@kernel(Stack, OutMatrix)
def sum_middle(x, out):
    """out[i] = x[i, 0] + x[i, 1] + ..., in that order."""
    outer, count, width = x.shape
    for i in range(outer):
        for j in range(0, width, LANES):
            total = splat(0.0)
            for k in range(count):
                total += load(x, (i * count + k) * width + j, width - j)
            store(out, i * width + j, width - j, total)


@kernel(OutStack, Indices, OutMatrix)
def exchange(x, slots, parts):
    """Swaps x[i, slots[i]] with parts[i]."""
    rows, count, width = x.shape
    check_indices(slots, count)
    for i in range(rows):
        for j in range(0, width, LANES):
            there, here, left = (i * count + slots[i]) * width + j, i * width + j, width - j
            old = load(x, there, left)
            store(x, there, left, load(parts, here, left))
            store(parts, here, left, old)
