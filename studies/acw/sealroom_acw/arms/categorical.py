"""Arms whose state is a hard packet of symbols: one-hot in training, bytes at evaluation."""

import math
from decimal import Decimal

import numpy as np
from torch import Tensor

from sealroom import portable as ops
from sealroom.portable import MLP, Array, Linear, Rng
from sealroom_acw.architecture import Architecture, Shape
from sealroom_acw.arms.base import Bank, Facts, Histories
from sealroom_acw.arms.recurrent import FLOAT_BYTES, BridgedArm, Cell, chunks, updater_cell

_PAIRS_PER_EVENT = 64  # A table of transitions is worth making if it is no larger than this, per event to follow.


class CategoricalArm(BridgedArm):
    def __init__(self, shape: Shape, sizes: Architecture, rng: Rng, *, addressed: bool, transient_floats: int) -> None:
        self.width = shape.dimension * shape.field
        super().__init__(shape, sizes, rng, self.width)
        self.coder = Linear(shape.event_features, self.width, rng)
        bits = float(shape.dimension * Decimal(shape.field).ln() / Decimal(2).ln())  # libm's log2 varies by platform.
        self.facts = Facts(
            addressed, bits, shape.dimension, self.width * FLOAT_BYTES, transient_floats * FLOAT_BYTES, "uint8"
        )

    def start(self, sources: Array) -> Tensor:
        return ops.choose(self.writer.forward(sources), self.shape.field)

    def codes(self, bank: Bank) -> Tensor:
        return ops.choose(self.coder.forward(bank.features), self.shape.field)

    def pack(self, state: Array) -> Array:
        symbols: Array = state.reshape(-1, self.shape.dimension, self.shape.field).argmax(-1)
        return symbols.astype(np.uint8)

    def unpack(self, stored: Array) -> Array:
        return ops.one_hot(stored, self.shape.field).reshape(len(stored), self.width)

    def follow(self, state: Array, bank: Bank, events: Array, lengths: Array) -> Array:
        """Looks up each (packet, event) pair that an earlier step has met, which changes no bit."""
        packets = (self.shape.field,) * self.shape.dimension
        pairs = (*packets, len(bank.features))
        if math.prod(pairs) > _PAIRS_PER_EVENT * int(lengths.sum()):
            return super().follow(state, bank, events, lengths)
        known, outcomes = np.zeros(math.prod(pairs), bool), np.empty((math.prod(pairs), len(packets)), np.uint8)
        after = state.copy()

        with ops.frozen():
            cell = self.cell(bank)
            for step in range(lengths.max(initial=0)):
                live = np.flatnonzero(lengths > step)
                before, event = after.take(live, 0), events[live, step]
                keys = np.ravel_multi_index((*before.T, event), pairs)
                new = np.flatnonzero(~known[keys])
                for rows in (new[chunk] for chunk in chunks(len(new))):
                    outcomes[keys[rows]] = self.pack(ops.inference(cell)(self.unpack(before[rows]), event[rows]))
                known[keys] = True
                after[live] = outcomes.take(keys, 0)
        return after


class Workspace(CategoricalArm):
    """The treatment: an event replaces the addressed register, and the others are copied."""

    def __init__(self, shape: Shape, sizes: Architecture, rng: Rng) -> None:
        super().__init__(shape, sizes, rng, addressed=True, transient_floats=shape.field)
        self.updater = MLP(2 * self.width + shape.dimension, sizes.acw_hidden, shape.field, rng)

    def cell(self, bank: Bank) -> Cell:
        logits = updater_cell(self.updater, self.codes(bank), bank, self.shape, sparse=True)
        return lambda packet, events: ops.overwrite(
            packet, bank.addresses[events], ops.choose(logits(packet, events), self.shape.field)
        )


class DirectStateWorkspace(Workspace):
    """The diagnostic: the same model, also pulled towards the true state at the source and after every event."""

    def __init__(self, shape: Shape, sizes: Architecture, rng: Rng) -> None:
        super().__init__(shape, sizes, rng)
        self.state_loss_weight = sizes.state_loss_weight

    @ops.fused
    def loss(self, bank: Bank, histories: Histories, queries: Array, answers: Array) -> Tensor:
        if histories.trajectories is None:
            raise ValueError("the direct-state arm trains on true trajectories, and none were given")
        cell = self.cell(bank)
        packets, truths = [self.start(histories.sources)], [histories.trajectories[:, 0]]

        def watched(packet: Tensor, events: Array, truth: Array) -> Tensor:
            packets.append(cell(packet, events))
            truths.append(truth)
            return packets[-1]

        final = ops.scan(watched, packets[0], histories.lengths, histories.events, histories.trajectories[:, 1:])
        error = ops.concatenate(packets) - self.unpack(np.concatenate(truths))
        wrong_registers = ops.total(error * error) / (2 * len(error) * self.shape.dimension)
        answer_loss = self.reader.loss(self.seen(final, histories.sources), queries, answers)
        return answer_loss + self.state_loss_weight * wrong_registers


class DenseCategorical(CategoricalArm):
    """A control: every event may rewrite every register."""

    def __init__(self, shape: Shape, sizes: Architecture, rng: Rng) -> None:
        super().__init__(shape, sizes, rng, addressed=False, transient_floats=shape.dimension * shape.field)
        self.updater = MLP(2 * self.width + shape.dimension, sizes.dense_hidden, self.width, rng)

    def cell(self, bank: Bank) -> Cell:
        logits = updater_cell(self.updater, self.codes(bank), bank, self.shape, sparse=True)
        return lambda packet, events: ops.choose(logits(packet, events), self.shape.field)
