"""The arithmetic of optimizers, over memory without gaps. An item is sixteen floats.

Each product is rounded before it is added, as when the same formula is written with separate operators.
"""

from enum import IntEnum

from sealroom.portable.kernels.aten.threads import threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import LANES, load, sqrt, store
from sealroom.portable.kernels.pointers import Floats, given


class Update(IntEnum):
    ADD, LERP, ADDCMUL, ADDCDIV = range(4)


@helper
def _lerp(x, end, weight):
    return x + (end - x) * weight if abs(weight) < 0.5 else end - (end - x) * (1.0 - weight)


@threaded
def update(
    start: int, stop: int, out: Floats, x: Floats, y: Floats, z: Floats, count: int, kind: int, factor: float
) -> None:  # fmt: skip
    """out = x + factor * y, x + factor * (y - x), x + factor * y * z, or x + factor * y / z."""
    for at in range(start * LANES, stop * LANES, LANES):
        left = count - at
        a, b = load(x, at, left), load(y, at, left)
        if kind == Update.ADD:
            a += b * factor
        elif kind == Update.LERP:
            a = _lerp(a, b, factor)
        elif kind == Update.ADDCMUL:
            a += b * factor * load(z, at, left)
        else:
            a += b * factor / load(z, at, left)
        store(out, at, left, a)


@threaded
def adam(
    start: int, stop: int, weights: Floats, grads: Floats, means: Floats, squares: Floats, count: int,
    shrink: float, penalty: float, beta1: float, beta2: float, correction: float, epsilon: float, step_size: float,
) -> None:  # fmt: skip
    """One step of Adam, or without `means`, of RMSprop.

    The weights are multiplied by `shrink`, as in AdamW, and `penalty` times them is added to the gradient.
    """
    for at in range(start * LANES, stop * LANES, LANES):
        left = count - at
        weight, grad = load(weights, at, left) * shrink, load(grads, at, left)
        if penalty:
            grad += weight * penalty
        mean = grad
        if given(means):
            mean = _lerp(load(means, at, left), grad, 1.0 - beta1)
            store(means, at, left, mean)
        square = load(squares, at, left) * beta2 + grad * (1.0 - beta2) * grad
        store(squares, at, left, square)
        store(weights, at, left, weight - mean * step_size / (sqrt(square) / correction + epsilon))


@threaded
def sgd(
    start: int, stop: int, weights: Floats, grads: Floats, velocities: Floats, count: int,
    penalty: float, momentum: float, dampening: float, nesterov: bool, step_size: float,
) -> None:  # fmt: skip
    """One step of gradient descent. Without momentum there are no `velocities`."""
    for at in range(start * LANES, stop * LANES, LANES):
        left = count - at
        weight, grad = load(weights, at, left), load(grads, at, left)
        if penalty:
            grad += weight * penalty
        if momentum:
            velocity = load(velocities, at, left) * momentum + grad * (1.0 - dampening)
            store(velocities, at, left, velocity)
            grad = grad + velocity * momentum if nesterov else velocity
        store(weights, at, left, weight - grad * step_size)
