"""Controls whose state is floats."""

import numpy as np
from torch import Tensor

from sealroom import portable as ops
from sealroom.portable import MLP, Array, GRUCell, Linear, Operand, Rng
from sealroom_acw.architecture import Architecture, Shape, Sizes
from sealroom_acw.arms.base import Bank, Cell
from sealroom_acw.arms.recurrent import BridgedArm, PortableArm, RecurrentArm, addressed_cell, float_facts
from sealroom_acw.arms.units import ProductLayer


class AddressedContinuous(BridgedArm):
    """One float per register. An event, still coded as hard symbols, replaces the addressed one."""

    def __init__(self, shape: Shape, sizes: Architecture, rng: Rng) -> None:
        super().__init__(shape, sizes, rng, shape.dimension)
        self.coder = Linear(shape.event_features, shape.packet_width, rng)
        self.updater = MLP(shape.packet_width + 2 * shape.dimension, sizes.continuous_hidden, 1, rng)
        self.facts = float_facts(shape.dimension, 1, addressed=True)

    def cell(self, bank: Bank) -> Cell:
        codes = ops.choose(self.coder(bank.features), self.shape.field)
        return addressed_cell(self.mlp_cell(self.updater, codes, bank, sparse=False), bank)


class Gru(BridgedArm):
    """A GRU over the raw event features and the address."""

    def __init__(self, shape: Shape, sizes: Sizes, rng: Rng) -> None:
        super().__init__(shape, sizes, rng, sizes.gru_width)
        self.gru = GRUCell(shape.event_features + shape.dimension, sizes.gru_width, rng)
        self.facts = float_facts(sizes.gru_width, 3 * sizes.gru_width)

    def cell(self, bank: Bank) -> Cell:
        return self.gru_cell(self.gru, bank)


class SourceRetained(RecurrentArm):
    """The diagnostic upper bound: a wide GRU whose reader is also shown the source."""

    def __init__(self, shape: Shape, sizes: Sizes, rng: Rng) -> None:
        width, kept = sizes.retained_width, sizes.retained_width + shape.source_features
        super().__init__(shape, sizes, rng, width)
        self.gru = GRUCell(shape.event_features + shape.dimension, width, rng)
        if isinstance(sizes, Architecture):
            self.read_with_mlp(kept, sizes.retained_hidden, sizes, rng)
        else:
            self.read_with_units(Linear(kept, shape.packet_width, rng), sizes, rng)
        self.facts = float_facts(kept, 3 * width)

    def cell(self, bank: Bank) -> Cell:
        return self.gru_cell(self.gru, bank)

    def seen(self, state: Operand, sources: Array) -> Tensor:
        return self.bridge(ops.concatenate([state, sources], 1))


class AnswerMotor(PortableArm):
    """Reads the source and the mean event, so it cannot tell one order of events from another.

    The state is [source, sum of events, number of events], from which the mean can be resumed exactly.
    """

    def __init__(self, shape: Shape, sizes: Sizes, rng: Rng) -> None:
        super().__init__(shape)
        summary = shape.source_features + shape.event_features
        if isinstance(sizes, Architecture):
            self.read_with_mlp(summary, sizes.motor_hidden, sizes, rng)
        else:
            layer = ProductLayer(summary, shape.packet_width, shape, sizes.motor_units, sizes.initial_scale, rng)
            self.read_with_units(layer, sizes, rng)
        self.facts = float_facts(summary + 1, 0)

    def start(self, sources: Array) -> Tensor:
        return ops.concatenate([sources, np.zeros((len(sources), self.shape.event_features + 1), np.float32)], 1)

    def run(self, state: Operand, bank: Bank, events: Array, lengths: Array) -> Tensor:
        source, summary = ops.split(state, (self.shape.source_features, self.shape.event_features + 1), 1)
        by_event = ops.concatenate([bank.features, np.ones((len(bank.features), 1), np.float32)], 1)
        summary = ops.scan(lambda so_far, event: so_far + ops.take(by_event, event), summary, lengths, events)
        return ops.concatenate([source, summary], 1)

    def seen(self, state: Operand, sources: Array) -> Tensor:
        source, events, count = ops.split(state, (self.shape.source_features, self.shape.event_features, 1), 1)
        mean = events / (1 + ops.relu(count - 1))  # The mean of no events is zero.
        return self.bridge(ops.concatenate([source, mean], 1))
