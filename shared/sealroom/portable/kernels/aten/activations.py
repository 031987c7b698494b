"""Activations and their gradients, over memory without gaps. An item is sixteen floats."""

from enum import IntEnum

from sealroom.portable.kernels.aten.threads import threaded
from sealroom.portable.kernels.functions import exp, gelu_logit, gelu_slope, tanh
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, clamp, fma, if_less, load, magnitude, splat, sqrt, store
from sealroom.portable.kernels.pointers import Floats, load_optional

_DENSITY_AT_ZERO = 0.3989422804014327
_BELOW_THREE = 3 - 2.0**-22  # The nearest float32.


class Activation(IntEnum):
    SIGMOID, TANH, SILU, GELU, GELU_TANH, SQRT, HARDSIGMOID, HARDSWISH = range(8)


@helper
def sigmoid(x):
    """Unlike the fused ops' sigmoid, this reaches zero."""
    return 1.0 / (1.0 + exp(0.0 - x))


@helper
def _normal(x):
    """The standard normal distribution function, and exp(-x**2 / 2). The tail's fit has a relative error of 1.3e-7."""
    t, bell = 1.0 / fma(magnitude(x), 0.3, 1.0), exp(x * x * -0.5)
    high = fma(fma(fma(t, 0.036037581, -0.158719149), t, 0.208974484), t, -0.0561053015)
    tail = fma(fma(fma(fma(high, t, 0.129848564), t, 0.0995214546), t, 0.120817158), t, 0.119625148) * t * bell
    return if_less(x, 0.0, tail, 1.0 - tail), bell


@threaded
def activate(start: int, stop: int, x: Floats, out: Floats, count: int, activation: int) -> None:
    for at in range(start * LANES, stop * LANES, LANES):
        v = load(x, at, count - at)
        if activation == Activation.GELU:
            v = v * _normal(v)[0]
        elif activation == Activation.TANH:
            v = tanh(v)
        elif activation == Activation.SQRT:
            v = sqrt(v)
        elif activation == Activation.HARDSIGMOID:
            v = clamp(v + 3.0, 0.0, 6.0) / 6.0
        elif activation == Activation.HARDSWISH:
            v = clamp(v + 3.0, 0.0, 6.0) * v / 6.0
        else:
            gate = sigmoid(gelu_logit(v) if activation == Activation.GELU_TANH else v)
            v = gate if activation == Activation.SIGMOID else v * gate
        store(out, at, count - at, v)


@threaded
def activate_backward(start: int, stop: int, grad: Floats, x: Floats, out: Floats, count: int, activation: int) -> None:
    """For sigmoid and tanh, `x` is the forward pass's result. For the others it is its input."""
    for at in range(start * LANES, stop * LANES, LANES):
        v, above = load(x, at, count - at), load(grad, at, count - at)
        if activation == Activation.HARDSIGMOID:
            above, slope = if_less(_BELOW_THREE, magnitude(v), 0.0, above / 6.0), splat(1.0)
        elif activation == Activation.HARDSWISH:
            slope = if_less(_BELOW_THREE, v, 1.0, if_less(v, -_BELOW_THREE, 0.0, v / 3.0 + 0.5))
        elif activation == Activation.GELU:
            share, bell = _normal(v)
            slope = fma(v * _DENSITY_AT_ZERO, bell, share)
        elif activation == Activation.TANH:
            slope = fma(0.0 - v, v, 1.0)
        elif activation == Activation.SIGMOID:
            slope = v * (1.0 - v)
        elif activation == Activation.SILU:
            gate = sigmoid(v)
            slope = fma(v * gate, 1.0 - gate, gate)
        else:
            slope = gelu_slope(v, sigmoid(gelu_logit(v)))
        store(out, at, count - at, above * slope)


@threaded
def choose(
    start: int, stop: int, x: Floats, above: Floats, out: Floats, count: int, bound: float, constant: float
) -> None:
    """Where `x` exceeds the bound, `out` becomes `above`, or without that the constant."""
    for at in range(start * LANES, stop * LANES, LANES):
        left = count - at
        chosen = load_optional(above, at, left, constant)
        store(out, at, left, if_less(bound, load(x, at, left), chosen, load(out, at, left)))
