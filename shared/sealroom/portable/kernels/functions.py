"""exp, log and their relatives as fixed polynomials, within a few units in the last place."""

import numpy as np

from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import as_exponent, clamp, exponent_field, flush, fma, if_less, maximum, splat
from sealroom.portable.kernels.tiles import get, put

# Adding this rounds a small float to an integer n, and leaves the exponent field of 2**n in the low bits.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E, _SQRT_2 = 1.4426950408889634, 1.4142135623730951
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4
_GELU_LINEAR, _GELU_CUBIC = 1.5957691216057308, 1.5957691216057308 * 0.044715
_SMALLEST, _LARGEST = np.finfo(np.float32).smallest_normal, np.finfo(np.float32).max


@helper
def _exp_parts(x):
    """(scale, rest) with exp(x) = scale * (1 + rest), for |x| up to 88: a power of two and a Taylor series."""
    rounded = fma(x, _LOG2_E, _ROUNDER)
    n = rounded - _ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    series = fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 1 / 2)
    return as_exponent(rounded), fma(series, r * r, r)


@helper
def exp(x):
    """e ** x, taken as zero below -87 and infinite above 88."""
    scale, rest = _exp_parts(x)
    return if_less(x, -87.0, 0.0, if_less(88.0, x, np.inf, fma(scale, rest, scale)))


@helper
def log(x):
    """The natural logarithm. Subnormal numbers count as zero, and the last few digits are lost above 1e38."""
    n = clamp(exponent_field(x * _SQRT_2) - 127.0, -126.0, 126.0)
    mantissa = x * as_exponent(_ROUNDER - n)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    series = s * fma(fma(fma(fma(z, 2 / 9, 2 / 7), z, 2 / 5), z, 2 / 3), z, 2.0)
    finite = fma(n, _LN2_HIGH, fma(n, _LN2_LOW, series))
    return if_less(x, _SMALLEST, if_less(x, 0.0, np.nan, -np.inf), if_less(_LARGEST, x, x, finite))


@helper
def sigmoid(x):
    scale, rest = _exp_parts(clamp(0.0 - x, -60.0, 60.0))
    return 1.0 / fma(scale, rest, scale + 1.0)


@helper
def tanh(x):
    scale, rest = _exp_parts(clamp(x + x, -20.0, 20.0))
    grown = fma(scale, rest, scale - 1.0)
    return grown / (grown + 2.0)


@helper
def gelu_logit(x):
    """GELU's tanh form is x times a gate, the sigmoid of this, since (1 + tanh(u)) / 2 = sigmoid(2u)."""
    return x * fma(x * x, _GELU_CUBIC, _GELU_LINEAR)


@helper
def gelu_slope(x, gate):
    return fma(x * gate * (1.0 - gate), fma(x * x, 3 * _GELU_CUBIC, _GELU_LINEAR), gate)


@helper
def softmax_in_place(tile, start, stop):
    """Turns entries `start` to `stop` into probabilities. Returns their largest logit and the sum of exponentials."""
    top = get(tile, start)
    for j in range(start + 1, stop):
        top = maximum(top, get(tile, j))
    total = splat(0.0)
    for j in range(start, stop):
        term = flush(exp(maximum(get(tile, j) - top, -60.0)))
        put(tile, j, term)
        total += term
    share = 1.0 / total
    for j in range(start, stop):
        put(tile, j, get(tile, j) * share)
    return top, total


@helper
def softmax_gradient_in_place(probabilities, grads, start, stop):
    """Turns the gradient of probabilities into the gradient of their logits."""
    mean = splat(0.0)
    for j in range(start, stop):
        mean = fma(get(probabilities, j), get(grads, j), mean)
    for j in range(start, stop):
        put(grads, j, flush(get(probabilities, j) * (get(grads, j) - mean)))
