"""LSTM and GRU, padded, packed or a step at a time, with one autograd node for each direction of each layer."""

from collections.abc import Sequence
from itertools import accumulate, compress
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sealroom.portable.backend.operators.products import multiply
from sealroom.portable.backend.operators.sums import total
from sealroom.portable.backend.registry import FLOATS, replaces
from sealroom.portable.backend.tensors import Result, are_plain, empty, fits, integers, optional
from sealroom.portable.kernels.aten import panels, recurrent
from sealroom.portable.kernels.aten.threads import ABSENT
from sealroom.portable.kernels.lanes import LANES

_gru_cell, _lstm_cell = torch.ops.aten.gru_cell.default.decompose, torch.ops.aten.lstm_cell.default.decompose


def _panel(matrix: Tensor) -> Tensor:
    depth, width = matrix.shape
    panel, strip = empty(panels.panel_size(depth, width)), panels.strip_size(depth)
    panels.pack_strips(-(-width // LANES), depth * width, matrix, panel, *matrix.stride(), depth, width, strip)
    return panel


def _copy(x: Tensor | None) -> Tensor:
    return ABSENT if x is None else empty(*x.shape).copy_(x)


class _Layer(torch.autograd.Function):
    """The inputs are those of `_step_by_step`. A GRU has no cell, and the biases may be None."""

    @staticmethod
    def forward(ctx: Any, sizes: list[int], reverse: bool, *inputs: Any) -> Any:
        x, state, cell, from_input, from_state, input_bias, state_bias = inputs
        (batch, size), rows = state.shape, len(x)
        gates = multiply(2, x, from_input.T, optional(input_bias))
        state, cell, out, before, kept = _copy(state), _copy(cell), *(empty(rows, size) for _ in range(3))
        ctx.sizes, ctx.reverse, ctx.work = sizes, reverse, gates.numel() * size // LANES
        ctx.steps = integers([0, *accumulate(sizes)]), len(sizes), size, reverse
        tensors = gates, _panel(from_state.T), optional(state_bias), state, cell, empty(batch, len(from_state))
        recurrent.forward(batch, ctx.work, *tensors, out, before, kept, *ctx.steps)
        ctx.save_for_backward(*inputs, gates, before, kept)
        return (out, state) if cell is ABSENT else (out, state, cell)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        *inputs, gates, before, kept = ctx.saved_tensors
        wanted = ctx.needs_input_grad[2:]
        if torch.is_grad_enabled() or not are_plain(*grads):  # The gradient is to be differentiated, or is batched.
            with torch.enable_grad():
                inputs = [x if x is None else x.view_as(x) for x in inputs]  # One tensor may be several inputs.
                results = _step_by_step(ctx.sizes, ctx.reverse, *inputs)
            found = iter(
                torch.autograd.grad(
                    results, list(compress(inputs, wanted)), grads, create_graph=torch.is_grad_enabled()
                )
            )
            return None, None, *(next(found) if is_wanted else None for is_wanted in wanted)
        x, _, cell, from_input, from_state, _, _ = inputs
        state_grad, cell_grad = _copy(grads[1]), _copy(None if cell is None else grads[2])
        to_input = torch.empty_like(gates)
        to_state = torch.empty_like(gates) if cell is None else to_input
        tensors = grads[0].contiguous(), gates, _panel(from_state), before, kept, state_grad, cell_grad
        recurrent.backward(len(state_grad), ctx.work, *tensors, to_input, to_state, *ctx.steps)
        return (
            None,
            None,
            multiply(2, to_input, from_input) if wanted[0] else None,
            state_grad,
            None if cell is None else cell_grad,
            multiply(2, to_input.T, x) if wanted[3] else None,
            multiply(2, to_state.T, before) if wanted[4] else None,
            total(to_input, [0]) if wanted[5] else None,
            total(to_state, [0]) if wanted[6] else None,
        )


def _step_by_step(sizes: list[int], reverse: bool, x: Tensor, state: Tensor, cell: Tensor | None, *weights: Any) -> Any:
    """A layer's outputs and last states, from PyTorch's own cells. Step t has the first `sizes[t]` sequences."""
    states, outs, order = [state] if cell is None else [state, cell], [], -1 if reverse else 1
    for step in torch.split(x, sizes)[::order]:
        old = [each[: len(step)] for each in states]
        new = [_gru_cell(step, *old, *weights)] if cell is None else _lstm_cell(step, old, *weights)
        states = [torch.cat([running, each[len(step) :]]) for running, each in zip(new, states, strict=True)]
        outs.append(new[0])
    return torch.cat(outs[::order]), *states


def _suit_kernels(x: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor], inputs: list[int], each: int) -> bool:
    """Whether the tensors are plain, and `each` weights belong to a layer with each of these numbers of inputs."""
    size = states[0].shape[-1]
    width = (2 + len(states)) * size
    shapes = [shape for n in inputs for shape in [(width, n), (width, size), (width,), (width,)][:each]]
    if not (x.numel() and size and [weight.shape for weight in weights] == shapes):
        return False
    return forward_ad._current_level < 0 and are_plain(x, *states, *weights)


def _layers(
    x: Tensor,
    sizes: list[int],
    states: Sequence[Tensor],
    parameters: Sequence[Tensor],
    biased: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
) -> tuple[Tensor, ...] | None:
    """The packed outputs and the last states, or None for what the kernels do not do, such as projections."""
    directions, each, size = 1 + bidirectional, 4 if biased else 2, states[0].shape[-1]
    inputs = [x.shape[1]] * directions + [directions * size] * (directions * (layers - 1))
    if not (_suit_kernels(x, states, parameters, inputs, each) and sum(sizes) == len(x)):
        return None
    if not (sizes == sorted(sizes, reverse=True) and sizes[-1] > 0 and fits((len(inputs), sizes[0], size), *states)):
        return None
    results: list[Any] = []
    for layer in range(layers):
        if layer and dropout and training:
            x = torch.dropout(x, dropout, True)
        for n in range(layer * directions, (layer + 1) * directions):
            cell, weights = states[1][n] if len(states) > 1 else None, [*parameters[n * each :][:each], None, None]
            results.append(_Layer.apply(sizes, n % directions == 1, x, states[0][n], cell, *weights[:4]))  # type: ignore[no-untyped-call]
        x = torch.cat([results[-2][0], results[-1][0]], 1) if bidirectional else results[-1][0]
    return x, *(torch.stack([result[1 + i] for result in results]) for i in range(len(states)))


def _replace(name: str) -> None:
    operator = getattr(torch.ops.aten, name)

    @replaces(f"{name}.input", dtypes=FLOATS)
    def padded(x: Tensor, hidden: Any, *options: Any) -> Result:
        *settings, batch_first = options
        if x.ndim == 3:
            by_step = x.transpose(0, 1) if batch_first else x
            steps, batch, _ = by_step.shape
            if results := _layers(by_step.flatten(0, 1), [batch] * steps, _listed(hidden), *settings):
                out = results[0].view(steps, batch, -1)
                return out.transpose(0, 1) if batch_first else out, *results[1:]
        return operator.input.decompose(x, hidden, *options)

    @replaces(f"{name}.data", dtypes=FLOATS)
    def packed(x: Tensor, sizes: Tensor, hidden: Any, *options: Any) -> Result:
        results = _layers(x, sizes.tolist(), _listed(hidden), *options) if (x.ndim, sizes.ndim) == (2, 1) else None
        return results or operator.data.decompose(x, sizes, hidden, *options)


def _one_step(x: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor | None]) -> Any:
    """A cell's new states, or None for what the kernels do not do."""
    given = [weight for weight in weights if weight is not None]
    if not (x.ndim == states[0].ndim == 2 and fits((len(x), states[0].shape[1]), *states)):
        return None
    if not _suit_kernels(x, states, given, [x.shape[1]], len(given)):
        return None
    return _Layer.apply([len(x)], False, x, *(*states, None)[:2], *(*weights, None, None)[:4])[1:]  # type: ignore[no-untyped-call]


@replaces("gru_cell", dtypes=FLOATS)
def gru_cell(x: Tensor, state: Tensor, *weights: Tensor | None) -> Result:
    return (_one_step(x, [state], weights) or [_gru_cell(x, state, *weights)])[0]


@replaces("lstm_cell", dtypes=FLOATS)
def lstm_cell(x: Tensor, states: Sequence[Tensor], *weights: Tensor | None) -> Result:
    return (len(states) == 2 and _one_step(x, states, weights)) or _lstm_cell(x, states, *weights)


def _listed(hidden: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [hidden] if isinstance(hidden, Tensor) else hidden


_replace("lstm")
_replace("gru")
