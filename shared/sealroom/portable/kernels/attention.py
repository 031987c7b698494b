"""Multi-head attention, sixteen sequences at a time and one query at a time, so no score matrix is stored.

A row of `queries` is one sequence's positions end to end. A row of `memory` is the same, with each position's
key followed by its value; `later` holds any further positions. Query i sees positions `spans[i, 0]` up to but not
including `spans[i, 1]`.
"""

from numba import types

from sealroom.portable.kernels.functions import softmax_gradient_in_place, softmax_in_place
from sealroom.portable.kernels.jit import Int, Matrix, OutMatrix, helper, kernel
from sealroom.portable.kernels.lanes import LANES, fma, splat, sqrt
from sealroom.portable.kernels.tiles import gather, get, new_tile, put, scatter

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
def _weighted_sum(weights, memory, offset, stride, size, first, stop, out, at):
    """The head at `at` = the sum over t of weights[t] * (the head at `offset` of position t)."""
    _contract(weights, first, stop - first, memory, first * stride + offset, stride, 1, size, 1.0, out, at)


@helper
def _add_weighted(weights, tile, at, memory, offset, stride, size, first, stop):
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
    query_tile, memory_tile, weights = new_tile(queries.shape[1]), new_tile(entries), new_tile(entries // stride)
    scale = 1.0 / sqrt(size)
    for row in range(0, len(queries), LANES):
        gather(queries, row, query_tile)
        gather(memory, row, memory_tile)
        gather(later, row, memory_tile, memory.shape[1])
        for key in range(0, width, size):
            for i in range(len(spans)):
                at, first, stop = i * width + key, spans[i, 0], spans[i, 1]
                _dots(query_tile, at, memory_tile, key, stride, size, first, stop, scale, weights)
                softmax_in_place(weights, first, stop)
                _weighted_sum(weights, memory_tile, width + key, stride, size, first, stop, query_tile, at)
        scatter(query_tile, out, row)


@kernel(Matrix, Matrix, Matrix, Spans, Int, Matrix, OutMatrix, OutMatrix, OutMatrix)
def attend_backward(queries, memory, later, spans, heads, grad, queries_grad, memory_grad, later_grad):
    width = queries.shape[1] // len(spans)
    size, stride, entries = width // heads, 2 * width, memory.shape[1] + later.shape[1]
    query_tile, memory_tile, weights = new_tile(queries.shape[1]), new_tile(entries), new_tile(entries // stride)
    grad_tile, memory_grads, weight_grads = new_tile(grad.shape[1]), new_tile(entries), new_tile(entries // stride)
    scale = 1.0 / sqrt(size)
    for row in range(0, len(queries), LANES):
        gather(queries, row, query_tile)
        gather(memory, row, memory_tile)
        gather(later, row, memory_tile, memory.shape[1])
        gather(grad, row, grad_tile)
        for j in range(entries):
            put(memory_grads, j, splat(0.0))
        for key in range(0, width, size):
            for i in range(len(spans)):
                at, first, stop = i * width + key, spans[i, 0], spans[i, 1]
                _dots(query_tile, at, memory_tile, key, stride, size, first, stop, scale, weights)
                softmax_in_place(weights, first, stop)
                _dots(grad_tile, at, memory_tile, width + key, stride, size, first, stop, scale, weight_grads)
                softmax_gradient_in_place(weights, weight_grads, first, stop)
                _add_weighted(weights, grad_tile, at, memory_grads, width + key, stride, size, first, stop)
                _add_weighted(weight_grads, query_tile, at, memory_grads, key, stride, size, first, stop)
                _weighted_sum(weight_grads, memory_tile, key, stride, size, first, stop, grad_tile, at)
        scatter(grad_tile, queries_grad, row)
        scatter(memory_grads, memory_grad, row)
        scatter(memory_grads, later_grad, row, memory.shape[1])
