"""Kernels whose every output depends on one position of their inputs."""

from enum import IntEnum

from sealroom.portable.kernels.functions import exp, gelu_logit, gelu_slope, log, sigmoid, tanh
from sealroom.portable.kernels.indexing import check_indices
from sealroom.portable.kernels.jit import (
    Float,
    Indices,
    Int,
    Matrix,
    OutMatrix,
    OutStridedMatrix,
    OutVector,
    StridedMatrix,
    Vector,
    helper,
    kernel,
)
from sealroom.portable.kernels.lanes import (
    LANES,
    add_to,
    flush,
    fma,
    if_less,
    load,
    maximum,
    prefetch,
    splat,
    sqrt,
    store,
)

# How early to fetch arrays that are kept for the backward pass, and so are not in the cache.
FLOATS_AHEAD, _ROWS_AHEAD = 512, 3


class Unary(IntEnum):
    SILU, SIGMOID, TANH, RELU, GELU, EXP, LOG, SQRT = range(8)


@helper
def _value_and_slope(function, x):
    if function == Unary.SILU:
        gate = sigmoid(x)
        return x * gate, fma(x * gate, 1.0 - gate, gate)
    if function == Unary.SIGMOID:
        y = sigmoid(x)
        return y, y * (1.0 - y)
    if function == Unary.TANH:
        y = tanh(x)
        return y, 1.0 - y * y
    if function == Unary.RELU:
        return maximum(x, 0.0), if_less(0.0, x, 1.0, 0.0)
    if function == Unary.GELU:
        gate = sigmoid(gelu_logit(x))
        return x * gate, gelu_slope(x, gate)
    if function == Unary.EXP:
        y = exp(x)
        return y, y
    if function == Unary.LOG:
        return log(x), 1.0 / x
    y = sqrt(x)
    return y, 0.5 / y


@kernel(Int, Vector, OutVector, OutVector)
def apply_unary(function, x, out, slopes):
    """Fills `out` with the function of `x`, and `slopes` with the derivative unless it is empty."""
    for i in range(0, x.size, LANES):
        left = x.size - i
        y, slope = _value_and_slope(function, load(x, i, left))
        store(out, i, left, y)
        if slopes.size:
            prefetch(slopes, i + FLOATS_AHEAD)
            store(slopes, i, left, slope)


class Operation(IntEnum):
    COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(5)


@helper
def _combined(operation, x, y):
    if operation == Operation.ADD:
        return x + y
    if operation == Operation.SUBTRACT:
        return x - y
    return x * y if operation == Operation.MULTIPLY else x / y


@kernel(Int, StridedMatrix, StridedMatrix, OutStridedMatrix)
def combine(operation, first, second, out):
    """out = first + - * or / second (an array or one number), or a copy of `first`. Each row must be contiguous."""
    rows, width = out.shape
    first_step, second_step, out_step = first.strides[0] // 4, second.strides[0] // 4, out.strides[0] // 4
    for row in range(rows):
        for j in range(0, width, LANES):
            x = load(first, row * first_step + j, width - j)
            if operation != Operation.COPY:
                y = splat(second[0, 0]) if second.size == 1 else load(second, row * second_step + j, width - j)
                x = _combined(operation, x, y)
            store(out, row * out_step + j, width - j, x)


@kernel(OutVector)
def clear(out):
    out[:] = 0


@kernel(Matrix, Indices, Matrix, Matrix, OutMatrix, OutMatrix)
def gru(table, picks, from_state, state, out, gates):
    """A GRU's gating of the inputs `table[picks]`. These, `from_state` and `gates` are [reset, update, candidate]."""
    rows, width = state.shape
    check_indices(picks, len(table))
    for row in range(rows):
        shift = 3 * width * (picks[row] - row)
        for j in range(0, width, LANES):
            left, at, r = width - j, row * width + j, 3 * row * width + j
            z, n = r + width, r + 2 * width
            reset = sigmoid(load(table, r + shift, left) + load(from_state, r, left))
            update = sigmoid(load(table, z + shift, left) + load(from_state, z, left))
            candidate = tanh(fma(reset, load(from_state, n, left), load(table, n + shift, left)))
            store(out, at, left, fma(update, load(state, at, left) - candidate, candidate))
            if gates.size:
                for offset in (r, z, n):
                    prefetch(gates, offset + _ROWS_AHEAD * 3 * width)
                store(gates, r, left, reset)
                store(gates, z, left, update)
                store(gates, n, left, candidate)


@kernel(Matrix, Indices, Matrix, Matrix, OutMatrix, OutMatrix, OutMatrix)
def gru_backward(grad, picks, from_state, state, gates, table_grad, state_grad):
    """Adds to `table_grad`, fills `state_grad`, and turns `gates` into the gradient of `from_state`."""
    rows, width = state.shape
    for row in range(rows):
        shift = 3 * width * (picks[row] - row)
        for j in range(0, width, LANES):
            left, at, r = width - j, row * width + j, 3 * row * width + j
            z, n = r + width, r + 2 * width
            for offset in (r, z, n):
                prefetch(gates, offset + _ROWS_AHEAD * 3 * width)
            prefetch(from_state, n + _ROWS_AHEAD * 3 * width)
            prefetch(state, at + _ROWS_AHEAD * width)
            reset, update, candidate = load(gates, r, left), load(gates, z, left), load(gates, n, left)
            upstream = load(grad, at, left)
            fresh = upstream * (1.0 - update)
            to_candidate = flush(fresh * (1.0 - candidate * candidate))
            to_projection = flush(to_candidate * reset)
            to_reset = to_projection * (1.0 - reset) * load(from_state, n, left)
            to_update = flush(fresh * update * (load(state, at, left) - candidate))
            add_to(table_grad, r + shift, left, to_reset)
            add_to(table_grad, z + shift, left, to_update)
            add_to(table_grad, n + shift, left, to_candidate)
            store(gates, r, left, to_reset)
            store(gates, z, left, to_update)
            store(gates, n, left, to_projection)
            store(state_grad, at, left, flush(upstream * update))


@kernel(OutVector, OutVector, OutVector, OutVector, Float, Float, Float, Float, Float, Float)
def adamw(weights, grads, means, squares, shrink, step, mean_rate, square_rate, correction, epsilon):
    """Makes one update and clears `grads`. Moments are flushed, or an idle weight's would decay to subnormals."""
    for i in range(0, weights.size, LANES):
        left = weights.size - i
        grad, mean, square = flush(load(grads, i, left)), load(means, i, left), load(squares, i, left)
        mean = flush(fma(grad - mean, mean_rate, mean))
        square = fma(grad * grad - square, square_rate, square)
        square = if_less(square, 1e-30, 0.0, square)
        change = mean * step / fma(sqrt(square), correction, epsilon)
        store(weights, i, left, load(weights, i, left) * shrink - change)
        store(means, i, left, mean)
        store(squares, i, left, square)
        store(grads, i, left, splat(0.0))
