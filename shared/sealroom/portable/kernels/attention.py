"""Multi-head attention, sixteen sequences at a time and one query at a time, so no score matrix is stored.

A row of `queries` is one sequence's positions end to end. A row of `memory` is the same, with each position's
key followed by its value; `later` holds any further positions. Query i sees positions `spans[i, 0]` up to but not
including `spans[i, 1]`.
"""

from numba import types

from sealroom.portable.kernels.functions import softmax_gradient_in_place, softmax_in_place
from sealroom.portable.kernels.jit import Int, Matrix, OutMatrix, helper, kernel
from sealroom.portable.kernels.lanes import LANES, fma, splat, sqrt
from sealroom.portable.kernels.tiles import gather, gather_part, get, new_tile, put, scatter, scatter_part

Spans = types.int64[:, ::1]


@helper
def _contract(vector, at, length, memory, corner, along, across, count, scale, out, to):
    """out[to + n] = scale * the sum over k of vector[at + k] * memory[corner + n * across + k * along].

    Four sums run together, to hide each one's latency. Those past the last repeat it.
    """
    for n0 in range(0, count, 4):
        n1, n2, n3 = min(n0 + 1, count - 1), min(n0 + 2, count - 1), min(n0 + 3, count - 1)
        sum0 = sum1 = sum2 = sum3 = splat(0.0)
        for k in range(length):
            factor, entry = get(vector, at + k), corner + k * along
            sum0 = fma(factor, get(memory, entry + n0 * across), sum0)
            sum1 = fma(factor, get(memory, entry + n1 * across), sum1)
            sum2 = fma(factor, get(memory, entry + n2 * across), sum2)
            sum3 = fma(factor, get(memory, entry + n3 * across), sum3)
        put(out, to + n0, sum0 * scale)
        put(out, to + n1, sum1 * scale)
        put(out, to + n2, sum2 * scale)
        put(out, to + n3, sum3 * scale)


@helper
def _dots(tile, at, memory, offset, stride, size, first, stop, scale, out):
    """out[t] = scale * (the head at `at`) . (the head at `offset` of position t)."""
    _contract(tile, at, size, memory, first * stride + offset, 1, stride, stop - first, scale, out, first)


@helper
def _mix(weights, memory, offset, stride, size, first, stop, out, at):
    """The head at `at` = the sum over t of weights[t] * (the head at `offset` of position t)."""
    _contract(weights, first, stop - first, memory, first * stride + offset, stride, 1, size, 1.0, out, at)


@helper
def _spread(weights, tile, at, memory, offset, stride, size, first, stop):
    """The head at `offset` of each position t += weights[t] * (the head at `at`)."""
    for t in range(first, stop):
        weight = get(weights, t)
        for d in range(size):
            target = t * stride + offset + d
            put(memory, target, fma(weight, get(tile, at + d), get(memory, target)))


@kernel(Matrix, Matrix, Matrix, Spans, Int, OutMatrix)
def attend(queries, memory, later, spans, heads, out):
    width = queries.shape[1] // len(spans)
    size, stride, entries = width // heads, 2 * width, memory.shape[1] + later.shape[1]
    asked, held, weights = new_tile(queries.shape[1]), new_tile(entries), new_tile(entries // stride)
    scale = 1.0 / sqrt(size)
    for row in range(0, len(queries), LANES):
        gather(queries, row, asked)
        gather(memory, row, held)
        gather_part(later, row, 0, later.shape[1], held, memory.shape[1])
        for key in range(0, width, size):
            for i in range(len(spans)):
                at, first, stop = i * width + key, spans[i, 0], spans[i, 1]
                _dots(asked, at, held, key, stride, size, first, stop, scale, weights)
                softmax_in_place(weights, first, stop)
                _mix(weights, held, width + key, stride, size, first, stop, asked, at)
        scatter(asked, out, row)


@kernel(Matrix, Matrix, Matrix, Spans, Int, Matrix, OutMatrix, OutMatrix, OutMatrix)
def attend_backward(queries, memory, later, spans, heads, grad, queries_grad, memory_grad, later_grad):
    width = queries.shape[1] // len(spans)
    size, stride, entries = width // heads, 2 * width, memory.shape[1] + later.shape[1]
    asked, held, weights = new_tile(queries.shape[1]), new_tile(entries), new_tile(entries // stride)
    outer, to_held, to_weights = new_tile(grad.shape[1]), new_tile(entries), new_tile(entries // stride)
    scale = 1.0 / sqrt(size)
    for row in range(0, len(queries), LANES):
        gather(queries, row, asked)
        gather(memory, row, held)
        gather_part(later, row, 0, later.shape[1], held, memory.shape[1])
        gather(grad, row, outer)
        for j in range(entries):
            put(to_held, j, splat(0.0))
        for key in range(0, width, size):
            for i in range(len(spans)):
                at, first, stop = i * width + key, spans[i, 0], spans[i, 1]
                _dots(asked, at, held, key, stride, size, first, stop, scale, weights)
                softmax_in_place(weights, first, stop)
                _dots(outer, at, held, width + key, stride, size, first, stop, scale, to_weights)
                softmax_gradient_in_place(weights, to_weights, first, stop)
                _spread(weights, outer, at, to_held, width + key, stride, size, first, stop)
                _spread(to_weights, asked, at, to_held, key, stride, size, first, stop)
                _mix(to_weights, held, key, stride, size, first, stop, outer, at)
        scatter(outer, queries_grad, row)
        scatter(to_held, memory_grad, row)
        scatter_part(later_grad, row, 0, later.shape[1], to_held, memory.shape[1])
