"""The amended arms whose updater is made of product units. The others keep the updater that defines them."""

import numpy as np
from torch import Tensor

from sealroom import portable as ops
from sealroom.portable import Array, Linear, Operand, Rng
from sealroom_acw.architecture import ProductArchitecture, Shape
from sealroom_acw.arms.base import Bank, Cell
from sealroom_acw.arms.categorical import AddressedArm, CategoricalArm
from sealroom_acw.arms.recurrent import BridgedArm, float_facts
from sealroom_acw.arms.units import ProductUpdater, SoftPacket, probabilities

_KEEP_LOGIT = 4  # Untrained, the dense arm keeps 98% of a register that is not addressed, and 2% of one that is.
_LEAST_PROBABILITY = 1e-6


class ProductWorkspace(AddressedArm):
    """The treatment."""

    def __init__(self, shape: Shape, sizes: ProductArchitecture, rng: Rng) -> None:
        super().__init__(shape, sizes, rng)
        self.updater = ProductUpdater(shape.field, shape, sizes.updater_units, sizes.initial_scale, rng)

    def replacement(self, bank: Bank) -> Cell:
        return self.updater.cell(bank)


class TeacherForcedWorkspace(ProductWorkspace):
    """The gate: each part of the treatment's model learns from true states, never from another part's output."""

    loss = ProductWorkspace.teacher_forced_loss


class ProductDense(CategoricalArm):
    """A control: every event proposes a symbol for every register, and a learned gate takes it or keeps the old one.

    It starts out close to the treatment, so it has no copying to learn first.
    """

    def __init__(self, shape: Shape, sizes: ProductArchitecture, rng: Rng) -> None:
        super().__init__(shape, sizes, rng, addressed=False, transient_floats=shape.dimension * shape.field)
        self.updater = ProductUpdater(self.width, shape, sizes.updater_units, sizes.initial_scale, rng)
        self.gate = Linear(shape.event_features, shape.dimension, rng)

    def cell(self, bank: Bank) -> Cell:
        dimension, field, proposal = self.shape.dimension, self.shape.field, self.updater.cell(bank)
        prior = _KEEP_LOGIT * (1 - 2 * ops.one_hot(bank.addresses, dimension))
        keep = ops.sigmoid(self.gate(bank.features) + prior)
        keep = ops.linear(keep, np.eye(dimension, dtype=np.float32).repeat(field, 1))

        def step(packet: Operand, events: Array) -> Tensor:
            new = probabilities(proposal(packet, events), field)
            return self.quantize(ops.log(new + ops.take(keep, events) * ops.subtract(packet, new) + _LEAST_PROBABILITY))

        return step


class ProductContinuous(BridgedArm):
    """A control: one float per register, which a learned layer spreads over symbols for the updater."""

    def __init__(self, shape: Shape, sizes: ProductArchitecture, rng: Rng) -> None:
        super().__init__(shape, sizes, rng, shape.dimension)
        self.updater = ProductUpdater(1, shape, sizes.updater_units, sizes.initial_scale, rng)
        self.encoder = SoftPacket(Linear(shape.dimension, shape.packet_width, rng), shape)
        self.facts = float_facts(shape.dimension, 1, addressed=True)

    def cell(self, bank: Bank) -> Cell:
        value = self.updater.cell(bank)
        return lambda state, events: ops.overwrite(state, bank.addresses[events], value(self.encoder(state), events))
