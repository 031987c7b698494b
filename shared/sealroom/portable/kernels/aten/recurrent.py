"""One direction of one LSTM or GRU layer, through all its steps. An item is a sequence, so threads never wait.

Sequences are packed: step t has the rows from `starts[t]` to `starts[t + 1]`, one for each of the first few sequences.
An LSTM has a `cell` state and four gates (input, forget, candidate, output); a GRU has none and three (reset, update,
candidate). `kept` is an LSTM's cell before each step, or the part of a GRU's candidate that came from its state.
"""

from sealroom.portable.kernels.aten.activations import sigmoid
from sealroom.portable.kernels.aten.panels import strip_size
from sealroom.portable.kernels.aten.products import multiply_panel
from sealroom.portable.kernels.aten.threads import threaded
from sealroom.portable.kernels.functions import tanh
from sealroom.portable.kernels.lanes import LANES, fma, load, store
from sealroom.portable.kernels.pointers import Floats, Ints, given, stack_floats


@threaded
def forward(
    start: int, stop: int, gates: Floats, panel: Floats, bias: Floats, state: Floats, cell: Floats, projected: Floats,
    out: Floats, before: Floats, kept: Floats, starts: Ints, steps: int, size: int, reverse: bool,
) -> None:  # fmt: skip
    """Turns `gates` from the projected inputs into the gates' values, and leaves the last `state` and `cell`."""
    width = (4 if given(cell) else 3) * size
    for turn in range(steps):
        step = steps - 1 - turn if reverse else turn
        running = min(stop, starts[step + 1] - starts[step])
        multiply_panel(
            state + start * size, size, 1, running - start, size, panel, strip_size(size),
            bias, 0, projected + start * width, width, width,
        )  # fmt: skip
        for sequence in range(start, running):
            row = starts[step] + sequence
            for j in range(0, size, LANES):
                left, own, at = size - j, sequence * size + j, row * size + j
                x, h, old = gates + (row * width + j), projected + (sequence * width + j), load(state, own, left)
                first = sigmoid(load(x, 0, left) + load(h, 0, left))
                second = sigmoid(load(x, size, left) + load(h, size, left))
                from_state = load(h, 2 * size, left)
                candidate = tanh(load(x, 2 * size, left) + (from_state if given(cell) else first * from_state))
                if given(cell):
                    output, memory = sigmoid(load(x, 3 * size, left) + load(h, 3 * size, left)), load(cell, own, left)
                    store(x, 3 * size, left, output)
                    store(kept, at, left, memory)
                    memory = fma(second, memory, first * candidate)
                    store(cell, own, left, memory)
                    new = output * tanh(memory)
                else:
                    store(kept, at, left, from_state)
                    new = fma(second, old - candidate, candidate)
                store(x, 0, left, first)
                store(x, size, left, second)
                store(x, 2 * size, left, candidate)
                store(before, at, left, old)
                store(state, own, left, new)
                store(out, at, left, new)


@threaded
def backward(
    start: int, stop: int, grad: Floats, gates: Floats, panel: Floats, before: Floats, kept: Floats,
    state_grad: Floats, cell_grad: Floats, to_input: Floats, to_state: Floats,
    starts: Ints, steps: int, size: int, reverse: bool,
) -> None:  # fmt: skip
    """Takes the gradients of the state and cell back to the start, and fills those of the two projections.

    For an LSTM these are the same, so `to_state` must be `to_input`.
    """
    width = (4 if given(cell_grad) else 3) * size
    for turn in range(steps):
        step = turn if reverse else steps - 1 - turn
        running = min(stop, starts[step + 1] - starts[step])
        for sequence in range(start, running):
            row = starts[step] + sequence
            for j in range(0, size, LANES):
                left, own, at = size - j, sequence * size + j, row * size + j
                values, x, h = gates + (row * width + j), to_input + (row * width + j), to_state + (row * width + j)
                first, second, candidate = load(values, 0, left), load(values, size, left), load(values, 2 * size, left)
                upstream, old = load(grad, at, left) + load(state_grad, own, left), load(kept, at, left)
                if given(cell_grad):
                    output, squashed = load(values, 3 * size, left), tanh(fma(second, old, first * candidate))
                    store(x, 3 * size, left, upstream * squashed * output * (1.0 - output))
                    upstream = fma(upstream * output, 1.0 - squashed * squashed, load(cell_grad, own, left))
                    store(cell_grad, own, left, upstream * second)
                    to_first, to_second = upstream * candidate * first * (1.0 - first), upstream * old
                    to_candidate = upstream * first * (1.0 - candidate * candidate)
                else:
                    store(state_grad, own, left, upstream * second)
                    to_candidate = upstream * (1.0 - second) * (1.0 - candidate * candidate)
                    to_first = to_candidate * old * first * (1.0 - first)
                    to_second = upstream * (load(before, at, left) - candidate)
                    store(h, 2 * size, left, to_candidate * first)
                to_second *= second * (1.0 - second)
                store(x, 2 * size, left, to_candidate)
                for target in (x, h):
                    store(target, 0, left, to_first)
                    store(target, size, left, to_second)
        result = state_grad + start * size
        multiply_panel(
            to_state + (starts[step] + start) * width, width, 1, running - start, width, panel, strip_size(width),
            stack_floats(0) if given(cell_grad) else result, size, result, size, size,
        )  # fmt: skip
