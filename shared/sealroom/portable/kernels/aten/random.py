"""Random draws from a key of 128 bits. Word i of a key's stream is SplitMix64's mix of a counter."""

import math
from enum import IntEnum

import numpy as np

from sealroom.portable.kernels.aten.doubles import exp, log, sin_cos
from sealroom.portable.kernels.aten.threads import threaded
from sealroom.portable.kernels.jit import helper, subroutine
from sealroom.portable.kernels.pointers import Doubles, Floats, stack_ints

_STEP, _FIRST_MIX, _SECOND_MIX = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ONE_BITS = np.float64(1).view(np.uint64)
_FEW = 16  # Up to this many trials or expected events are drawn one by one.


class Distribution(IntEnum):
    UNIFORM, NORMAL, BERNOULLI, EXPONENTIAL, GAMMA, POISSON, BINOMIAL = range(7)


@helper
def _uniform(key, i):
    """Word i as an odd multiple of 2**-53, between 0 and 1."""
    z = (np.uint64(key[0]) + np.uint64(i) * _STEP) ^ np.uint64(key[1])
    z = (z ^ (z >> np.uint64(30))) * _FIRST_MIX
    z = (z ^ (z >> np.uint64(27))) * _SECOND_MIX
    z ^= z >> np.uint64(31)
    return np.uint64((z >> np.uint64(12)) | _ONE_BITS).view(np.float64) - (1 - 2.0**-53)


@helper
def _normals(u, v):
    """Two of them from two uniform draws, by the Box-Muller transform."""
    radius = math.sqrt(-2 * log(u))
    sine, cosine = sin_cos(2 * math.pi * v)
    return radius * cosine, radius * sine


@helper
def _fill(places, out, count, distribution, key, first, second):
    """Draws from Uniform(first, second), Normal(first, second), Exponential(first) or Bernoulli(first).

    Normal draws come in pairs, so there an item is one element of the first half and one of the second, and
    `count` must be even.
    """
    if distribution == Distribution.NORMAL:
        for i in places:
            x, y = _normals(_uniform(key, 2 * i), _uniform(key, 2 * i + 1))
            out[i] = first + second * x
            out[i + count // 2] = first + second * y
    elif distribution == Distribution.UNIFORM:
        for i in places:
            out[i] = first + (second - first) * _uniform(key, i)
    elif distribution == Distribution.EXPONENTIAL:
        for i in places:
            out[i] = log(_uniform(key, i)) / -first
    else:
        for i in places:
            out[i] = 1.0 if _uniform(key, i) < first else 0.0


@threaded
def fill_floats(start: int, stop: int, out: Floats, size: int, kind: int, a: int, b: int, p: float, q: float) -> None:
    _fill(range(start, stop), out, size, kind, (a, b), p, q)


@threaded
def fill_doubles(start: int, stop: int, out: Doubles, size: int, kind: int, a: int, b: int, p: float, q: float) -> None:
    _fill(range(start, stop), out, size, kind, (a, b), p, q)


@subroutine
def _next(key, used):
    used[0] += 1
    return _uniform(key, used[0])


@subroutine
def _gamma(key, used, shape):
    """Marsaglia and Tsang's method."""
    if not 0 < shape < np.inf:
        return shape if shape >= 0 else np.nan
    scale = exp(log(_next(key, used)) / shape) if shape < 1 else 1.0
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    while True:
        x = _normals(_next(key, used), _next(key, used))[0]
        root = 1 + x / math.sqrt(9 * d)
        v = root * root * root
        if v > 0 and log(_next(key, used)) < x * x / 2 + d * (1 - v + log(v)):
            return scale * d * v


@subroutine
def _binomial(key, used, trials, chance):
    """The median of the trials' uniform draws is a beta draw, which settles half of them."""
    if not (trials < np.inf and chance == chance):
        return np.nan
    count = 0.0
    while trials > _FEW:
        rank = 1 + np.floor(trials / 2)
        below = _gamma(key, used, rank)
        median = below / (below + _gamma(key, used, trials + 1 - rank))
        if median >= chance:
            trials, chance = rank - 1, chance / median
        else:
            count, trials, chance = count + rank, trials - rank, (chance - median) / (1 - median)
    while trials >= 1:
        count, trials = count + (_next(key, used) < chance), trials - 1
    return count


@subroutine
def _poisson(key, used, rate):
    """The time of a given event is a gamma draw, which settles all those before it."""
    if rate == np.inf:
        return rate
    count = 0.0
    while rate > _FEW:
        events = np.floor(rate * 7 / 8)
        time = _gamma(key, used, events)
        if time > rate:
            return count + _binomial(key, used, events - 1, rate / time)
        count, rate = count + events, rate - time
    product, limit = _next(key, used), exp(-rate)
    while product > limit:
        count, product = count + 1, product * _next(key, used)
    return count


@threaded
def draw_each(start: int, stop: int, parameters: Doubles, chances: Doubles, distribution: int, a: int, b: int) -> None:
    """Replaces each gamma shape, Poisson rate or count of binomial trials with a draw. Give it no work to share."""
    key, used = (a, b), stack_ints(1)
    used[0] = 0
    for i in range(start, stop):
        if distribution == Distribution.GAMMA:
            parameters[i] = _gamma(key, used, parameters[i])
        elif distribution == Distribution.POISSON:
            parameters[i] = _poisson(key, used, parameters[i])
        else:
            parameters[i] = _binomial(key, used, parameters[i], chances[i])
