"""Applies a function of up to three numbers to each element of float32 or float64 tensors, computing in float64."""

from enum import IntEnum, auto

import numpy as np

from sealroom.portable.kernels.aten import doubles, special
from sealroom.portable.kernels.aten.threads import routine, threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.pointers import Doubles, Floats


class Function(IntEnum):
    SQRT = auto()
    EXP = auto()
    EXP2 = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG2 = auto()
    LOG10 = auto()
    LOG1P = auto()
    SIN = auto()
    COS = auto()
    ERF = auto()
    ERFC = auto()
    ERFINV = auto()
    LGAMMA = auto()
    DIGAMMA = auto()
    ATAN2 = auto()
    POWER = auto()
    FRACTIONAL_POWER = auto()
    HURWITZ_ZETA = auto()
    GAMMA_DRAW_SLOPE = auto()
    BETA_DRAW_SLOPE = auto()


@routine
def _apply_to_element(function: int, x: float, y: float, z: float) -> float:
    if function == Function.SQRT:
        return np.sqrt(x)
    if function == Function.EXP2:
        return doubles.exp2(x)
    if function == Function.LOG2:
        return doubles.log2(x)
    if function == Function.LOG10:
        return doubles.log10(x)
    if function == Function.ERFC:
        return special.erfc(x)
    if function == Function.ERFINV:
        return special.erfinv(x)
    if function == Function.LGAMMA:
        return special.lgamma(x)
    if function == Function.DIGAMMA:
        return special.digamma(x)
    if function == Function.ATAN2:
        return doubles.atan2(x, y)
    if function == Function.POWER:
        return doubles.power(x, y)
    if function == Function.HURWITZ_ZETA:
        return special.hurwitz_zeta(x, y)
    if function == Function.GAMMA_DRAW_SLOPE:
        return special.gamma_draw_slope(x, y)
    return special.beta_draw_slope(x, y, z)


@helper
def _apply(places, out, x, y, z, function):
    """Each of the common functions has a loop to itself, which LLVM then vectorizes."""
    if function == Function.EXP:
        for i in places:
            out[i] = doubles.exp(np.float64(x[i]))
    elif function == Function.EXPM1:
        for i in places:
            out[i] = doubles.expm1(np.float64(x[i]))
    elif function == Function.LOG:
        for i in places:
            out[i] = doubles.log(np.float64(x[i]))
    elif function == Function.LOG1P:
        for i in places:
            out[i] = doubles.log1p(np.float64(x[i]))
    elif function == Function.SIN or function == Function.COS:
        for i in places:
            sine, cosine = doubles.sin_cos(np.float64(x[i]))
            out[i] = sine if function == Function.SIN else cosine
    elif function == Function.ERF:
        for i in places:
            out[i] = special.erf(np.float64(x[i]))
    elif function == Function.FRACTIONAL_POWER:
        for i in places:
            out[i] = doubles.fractional_power(np.float64(x[i]), np.float64(y[i]))
    else:
        for i in places:
            out[i] = _apply_to_element(function, x[i], y[i], z[i])


@threaded
def apply_to_floats(start: int, stop: int, out: Floats, x: Floats, y: Floats, z: Floats, function: int) -> None:
    _apply(range(start, stop), out, x, y, z, function)


@threaded
def apply_to_doubles(start: int, stop: int, out: Doubles, x: Doubles, y: Doubles, z: Doubles, function: int) -> None:
    _apply(range(start, stop), out, x, y, z, function)
