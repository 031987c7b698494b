"""Recurrences over sequences of different lengths."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from sealroom.portable.kernels import elementwise, indexing
from sealroom.portable.layout import as_indices, concatenate, in_pieces, take
from sealroom.portable.tape import FLOAT, Array, Operand, fused, lift, record
from sealroom.portable.usage import current_usage


def _holds_integers(x: Operand) -> bool:
    return not x.is_floating_point() if isinstance(x, Tensor) else isinstance(x, np.ndarray) and x.dtype.kind != "f"


@fused
def scan(cell: Callable[..., Tensor], state: Operand, lengths: ArrayLike, *inputs: Operand) -> Tensor:
    """The state of each row after `lengths[i]` steps of `state = cell(state, *(x[:, step] for x in inputs))`.

    Rows are sorted by length so that those still running are a prefix, and no padding is computed. So `cell` must
    treat rows independently, and get all that belongs to a row through `state` and `inputs`, which may be integers.
    """
    steps = as_indices(lengths)
    if steps.shape != state.shape[:1] or any(len(x) != len(steps) for x in inputs):
        raise ValueError(f"scan needs one length and one row of each input for each of {len(state)} states")
    order, places, running_rows = indexing.longest_first(steps)
    if any(x.shape[1] < len(running_rows) for x in inputs):
        raise ValueError("a length is above the number of steps that an input holds")
    usage = current_usage.get()
    allocated = usage.total_allocation if usage else 0

    ordered = [as_indices(x).take(order, 0) if _holds_integers(x) else take(x, order) for x in inputs]
    running, finished = take(state, order), []
    for step, rows in enumerate(running_rows.tolist()):
        value = lift(running)
        if rows < len(value.data):
            running, done = in_pieces(value, (value.data[:rows], value.data[rows:]), 0)
            finished.append(done)
        running = cell(running, *[x[:rows, step] for x in ordered])
    result = take(concatenate([running, *reversed(finished)]), places)

    if usage:
        usage.largest_allocation = max(usage.largest_allocation, usage.total_allocation - allocated)
    return result


@fused
def gru_gates(from_input: Operand, from_state: Operand, state: Operand) -> Tensor:
    """The next state of `torch.nn.GRUCell`, given its input and its state (rows, width) projected to 3 * width."""
    x, projected, h = lift(from_input), lift(from_state), lift(state)
    rows, width = h.data.shape
    if not x.data.shape == projected.data.shape == (rows, 3 * width):
        raise ValueError(
            f"a state {h.shape} needs projections {(rows, 3 * width)}, not {x.shape} and {projected.shape}"
        )
    out = np.empty((rows, width), FLOAT)
    gates = np.empty((rows if x.needs_grad or projected.needs_grad or h.needs_grad else 0, 3 * width), FLOAT)
    elementwise.gru(x.data, projected.data, h.data, out, gates)

    def backward(grad: Array) -> None:
        grads = gates, np.empty(gates.shape, FLOAT), np.empty(grad.shape, FLOAT)  # The first reuses the gates' room.
        elementwise.gru_backward(grad, gates, projected.data, h.data, *grads)
        for value, value_grad in zip((x, projected, h), grads, strict=True):
            value.add_grad(value_grad, unshared=True)

    return record("gru_gates", out, (x, projected, h), backward, None, gates.nbytes)
