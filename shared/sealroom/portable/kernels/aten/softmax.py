"""Softmax along rows without gaps, and the negative log-likelihood. An item is a row."""

from enum import IntEnum

import numpy as np

from sealroom.portable.kernels.aten.sums import RUN, Term, inner_product, total
from sealroom.portable.kernels.aten.threads import routine, threaded
from sealroom.portable.kernels.functions import exp, log
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, largest_lane, load, load_or, maximum, splat, store, sum_of_lanes
from sealroom.portable.kernels.pointers import Floats, Ints, given, stack_floats


class Softmax(IntEnum):
    PLAIN, LOG, SAFE = range(3)  # The last gives zeros, not NaN, for a row that is all minus infinity.


@routine
def exponentiate(x: Floats, out: Floats, count: int, top: float) -> float:
    """Fills `out`, if it is there, with exp(x - top), and returns the sum of those."""
    result = 0.0
    for first in range(0, count, RUN):
        sums = splat(0.0)
        for at in range(first, min(first + RUN, count), LANES):
            term = exp(load_or(x, at, count - at, -np.inf) - top)
            if given(out):
                store(out, at, count - at, term)
            sums += term
        result += sum_of_lanes(sums)
    return result


@routine
def largest(x: Floats, count: int) -> float:
    """The largest number that is not NaN."""
    even = odd = splat(-np.inf)
    whole = count & -2 * LANES
    for at in range(0, whole, 2 * LANES):
        even, odd = maximum(even, load(x, at, LANES)), maximum(odd, load(x, at + LANES, LANES))
    for at in range(whole, count, LANES):
        even = maximum(even, load_or(x, at, count - at, -np.inf))
    return largest_lane(maximum(even, odd))


@helper
def scale_row(x, count, factor):
    for at in range(0, count, LANES):
        store(x, at, count - at, load(x, at, count - at) * factor)


@threaded
def softmax(start: int, stop: int, x: Floats, out: Floats, width: int, kind: int) -> None:
    for i in range(start, stop):
        row, result = x + i * width, out + i * width
        top = largest(row, width)
        if kind == Softmax.LOG:
            logarithm = log(splat(exponentiate(row, stack_floats(0), width, top)))
            for at in range(0, width, LANES):
                store(result, at, width - at, load(row, at, width - at) - top - logarithm)
        else:
            mass = exponentiate(row, result, width, 0.0 if top == -np.inf and kind == Softmax.SAFE else top)
            scale_row(result, width, 1 / mass if mass else 0.0)


@threaded
def log_sum_exp(start: int, stop: int, x: Floats, out: Floats, width: int) -> None:
    for i in range(start, stop):
        top = largest(x + i * width, width)
        top = 0.0 if abs(top) == np.inf else top
        out[i] = top + largest_lane(log(splat(exponentiate(x + i * width, stack_floats(0), width, top))))


@threaded
def softmax_backward(start: int, stop: int, grad: Floats, y: Floats, out: Floats, width: int, kind: int) -> None:
    """`y` is the forward pass's result."""
    for i in range(start, stop):
        upstream, row, result = grad + i * width, y + i * width, out + i * width
        is_log = kind == Softmax.LOG
        shift = total(upstream, width, Term.PLAIN.value, 0.0) if is_log else inner_product(upstream, row, width, 0.0)
        for at in range(0, width, LANES):
            g, v = load(upstream, at, width - at), load(row, at, width - at)
            store(result, at, width - at, g - exp(v) * shift if is_log else (g - shift) * v)


@threaded
def nll(
    start: int, stop: int, x: Floats, targets: Ints, weights: Floats, out: Floats, total_weight: Floats,
    classes: int, inner: int, ignored: int, reduction: int,
) -> bool:  # fmt: skip
    """The loss of x (outer, classes, inner): each (reduction 0), its mean (1) or its sum (2). An item is a target.

    Returns whether every target is a class.
    """
    losses = mass = 0.0
    for i in range(start, stop):
        target, loss = targets[i], 0.0
        if target != ignored:
            if not 0 <= target < classes:
                return False
            weight = weights[target] if given(weights) else 1.0
            loss = -weight * x[(i // inner * classes + target) * inner + i % inner]
            losses, mass = losses + loss, mass + weight
        if not reduction:
            out[i] = loss
    if reduction:
        out[0] = losses / mass if reduction == 1 else losses
    total_weight[0] = mass if reduction else 0.0
    return True


@threaded
def nll_backward(
    start: int, stop: int, grad: Floats, targets: Ints, weights: Floats, total_weight: Floats, zeros: Floats,
    classes: int, inner: int, ignored: int, reduction: int,
) -> bool:  # fmt: skip
    for i in range(start, stop):
        target = targets[i]
        if target != ignored:
            if not 0 <= target < classes:
                return False
            share = grad[0 if reduction else i] / (total_weight[0] if reduction == 1 else 1.0)
            weight = weights[target] if given(weights) else 1.0
            zeros[(i // inner * classes + target) * inner + i % inner] = -weight * share
    return True
