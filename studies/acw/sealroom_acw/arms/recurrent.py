"""Training and evaluation, written once in terms of the three parts in which arms differ."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from torch import Tensor

from sealroom import portable as ops
from sealroom.portable import Array, Linear, Operand, Rng
from sealroom_acw.architecture import Architecture, Shape
from sealroom_acw.arms.base import Arm, Bank, Facts, Histories
from sealroom_acw.arms.reader import Reader

Cell = Callable[[Tensor, Array], Tensor]  # (states, one event ID for each) -> next states
FLOAT_BYTES = 4
_HISTORIES_AT_ONCE = 256  # Keeps a step's hidden layers in cache.


class RecurrentArm(Arm):
    """Subclasses define `start`, `cell` and `seen` on float states."""

    reader: Reader

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    @abstractmethod
    def start(self, sources: Array) -> Tensor:
        """The state before any event."""

    @abstractmethod
    def cell(self, bank: Bank) -> Cell:
        """One step. Whatever depends only on the event is computed here, once for the whole bank."""

    @abstractmethod
    def seen(self, state: Operand, sources: Array) -> Tensor:
        """The reader's input."""

    def pack(self, state: Array) -> Array:
        """A float state as it is stored at evaluation."""
        return state

    def unpack(self, stored: Array) -> Array:
        return stored

    @ops.fused
    def loss(self, bank: Bank, histories: Histories, queries: Array, answers: Array) -> Tensor:
        state = ops.scan(self.cell(bank), self.start(histories.sources), histories.lengths, histories.events)
        return self.reader.loss(self.seen(state, histories.sources), queries, answers)

    def write(self, sources: Array) -> Array:
        return self.pack(ops.inference(self.start)(sources))

    def advance(self, state: Array, bank: Bank, events: Array, lengths: Array | None = None) -> Array:
        steps = np.full(len(state), events.shape[1]) if lengths is None else lengths
        if events.ndim != 2 or not len(state) == len(events) == len(steps):
            raise ValueError(f"{len(state)} states cannot follow events {events.shape} with lengths {steps.shape}")
        return self.follow(state, bank, events, steps)

    def follow(self, state: Array, bank: Bank, events: Array, lengths: Array) -> Array:
        @ops.inference
        def run() -> Tensor:
            cell, floats = self.cell(bank), self.unpack(state)
            chunks = [slice(at, at + _HISTORIES_AT_ONCE) for at in range(0, len(state) or 1, _HISTORIES_AT_ONCE)]
            return ops.concatenate([ops.scan(cell, floats[rows], lengths[rows], events[rows]) for rows in chunks])

        return self.pack(run())

    def reader_input(self, state: Array, sources: Array) -> Array:
        return ops.inference(self.seen)(self.unpack(state), sources)

    def read(self, state: Array, sources: Array, queries: Array) -> Array:
        return ops.inference(self.reader)(self.reader_input(state, sources), queries)

    def answer_all(self, state: Array, sources: Array) -> Array:
        return self.reader.answer_all(self.reader_input(state, sources))


class BridgedArm(RecurrentArm):
    """A source-deleted arm: a linear writer, and the shared reader behind a bias-free bridge."""

    def __init__(self, shape: Shape, sizes: Architecture, rng: Rng, width: int) -> None:
        super().__init__(shape)
        self.writer = Linear(shape.source_features, width, rng)
        self.bridge = Linear(width, sizes.bridge_width, rng, bias=False)
        self.reader = build_reader(sizes.bridge_width, sizes.reader_hidden, shape, sizes, rng)

    def start(self, sources: Array) -> Tensor:
        return self.writer.forward(sources)

    def seen(self, state: Operand, sources: Array) -> Tensor:
        return self.bridge.forward(state)


def build_reader(inputs: int, hidden: int, shape: Shape, sizes: Architecture, rng: Rng) -> Reader:
    return Reader(inputs, shape.queries, sizes.query_width, hidden, shape.field, rng)


def with_addresses(per_event: Operand, bank: Bank, shape: Shape) -> Tensor:
    return ops.concatenate([per_event, ops.one_hot(bank.addresses, shape.dimension)], 1)


def split_layer(layer: Linear, per_event: Tensor) -> tuple[Tensor, Tensor]:
    """For a layer over [state, event]: the state's weights, and what each event adds, bias included."""
    for_state, for_event = ops.split(layer.weight, (len(layer.weight) - per_event.shape[1], per_event.shape[1]))
    return for_state, ops.linear(per_event, for_event, layer.bias)


def float_facts(floats: int, transient_floats: int, *, addressed: bool = False) -> Facts:
    size = floats * FLOAT_BYTES
    return Facts(addressed, 8.0 * size, size, size, transient_floats * FLOAT_BYTES, "float32")
