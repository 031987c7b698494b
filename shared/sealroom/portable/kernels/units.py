"""Kernels of product units: matrices picked by a key, and products of complex numbers."""

from sealroom.portable.kernels.indexing import check_indices
from sealroom.portable.kernels.jit import Indices, Matrix, OutMatrix, OutStack, Stack, helper, kernel
from sealroom.portable.kernels.lanes import LANES, fma, load, splat, store


@kernel(Matrix, Stack, Indices, OutMatrix)
def multiply_picked(x, matrices, picks, out):
    """out[i] = x[i] @ matrices[picks[i]]."""
    count, inputs, width = matrices.shape
    check_indices(picks, count)
    for i in range(len(x)):
        first = picks[i] * inputs
        for j in range(0, width, LANES):
            total = splat(0.0)
            for k in range(inputs):
                total = fma(splat(x[i, k]), load(matrices, (first + k) * width + j, width - j), total)
            store(out, i * width + j, width - j, total)


@kernel(Matrix, Matrix, Indices, OutStack)
def add_outer_products(x, y, picks, matrices):
    """matrices[picks[i]] += outer(x[i], y[i]), for each i in turn."""
    count, inputs, width = matrices.shape
    check_indices(picks, count)
    for i in range(len(x)):
        for j in range(0, width, LANES):
            row = load(y, i * width + j, width - j)
            for k in range(inputs):
                if x[i, k]:
                    at = (picks[i] * inputs + k) * width + j
                    store(matrices, at, width - j, fma(splat(x[i, k]), row, load(matrices, at, width - j)))


@helper
def _times_factors(real, imaginary, factors, i, j, skipped, sign):
    """A complex vector times row i's factors but one, from unit j on. A `sign` of -1 conjugates the factors."""
    _, count, width = factors.shape
    units = width // 2
    for k in range(count):
        if k != skipped:
            at = (i * count + k) * width + j
            a, b = load(factors, at, units - j), load(factors, at + units, units - j) * sign
            real, imaginary = real * a - imaginary * b, real * b + imaginary * a
    return real, imaginary


@kernel(Stack, OutMatrix)
def complex_product(factors, out):
    rows, _, width = factors.shape
    units = width // 2
    for i in range(rows):
        for j in range(0, units, LANES):
            real, imaginary = _times_factors(splat(1.0), splat(0.0), factors, i, j, -1, 1.0)
            store(out, i * width + j, units - j, real)
            store(out, i * width + units + j, units - j, imaginary)


@kernel(Stack, Matrix, OutStack)
def complex_product_backward(factors, grad, out):
    rows, count, width = factors.shape
    units = width // 2
    for i in range(rows):
        for j in range(0, units, LANES):
            a, b = load(grad, i * width + j, units - j), load(grad, i * width + units + j, units - j)
            for k in range(count):
                real, imaginary = _times_factors(a, b, factors, i, j, k, -1.0)
                store(out, (i * count + k) * width + j, units - j, real)
                store(out, (i * count + k) * width + units + j, units - j, imaginary)
