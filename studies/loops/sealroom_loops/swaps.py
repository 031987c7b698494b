"""Running a looped model, and running its suffix again with parts taken from another run."""

import typing
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sealroom import portable as ops
from sealroom.portable import Array, Operand, Rng
from sealroom_loops.interventions import Swap
from sealroom_loops.rlt import Cache, Carry

as_array = ops.inference(lambda value: value)


class Looped(typing.Protocol):
    """An `Rlt`, or a constructed model with the same channels."""

    width: int

    def start(self, rows: int) -> Carry: ...
    def encode(self, programs: Array) -> tuple[Operand, Cache]: ...
    def step(self, encoded: Array, memory: Sequence[Array], carry: Carry) -> Carry: ...
    def read(self, output: Array) -> Operand: ...


class Run(NamedTuple):
    encoded: Array
    memory: Sequence[Array]
    carries: Sequence[Carry]
    """The one at index t has read t tokens."""

    def outputs(self, first: int) -> Array:
        return _outputs(self.carries[first:])


def run(model: Looped, programs: Array) -> Run:
    with ops.frozen():
        encoded, memory = model.encode(programs)
    encodings, entries, carries = as_array(encoded), [as_array(layer) for layer in memory], [model.start(len(programs))]
    for position in range(programs.shape[1]):
        carries.append(_step(model, encodings, entries, position, carries[-1]))
    return Run(encodings, entries, carries)


def resume(model: Looped, recipient: Run, source: Run, swap: Swap, midpoint: int) -> Array:
    """The outputs (rows, suffix + 1, width) just after the swap and after each token of the recipient's suffix."""

    def swapped(carry: Carry, position: int) -> Carry:
        other = source.carries[position]
        return Carry((other if swap.output else carry).output, (other if swap.cache else carry).cache)

    encoded, memory, _ = source if swap.encoder else recipient
    if swap.memory:
        layers = zip(source.memory, memory, strict=True)
        memory = [np.concatenate([theirs[:, :midpoint], ours[:, midpoint:]], 1) for theirs, ours in layers]
    carries = [swapped(recipient.carries[midpoint], midpoint)]
    for position in range(midpoint, encoded.shape[1]):
        carry = swapped(carries[-1], position) if swap.sustained else carries[-1]
        carries.append(_step(model, encoded, memory, position, carry))
    return _outputs(carries)


def scramble(source: Run, width: int, rng: Rng) -> Run:
    """The run with each output, key, value and encoding replaced by a random vector of the same norm."""
    norms = ops.inference(lambda vectors: ops.sqrt(ops.total(vectors * vectors, 1)))

    def like(operand: Operand) -> Array:
        vectors = as_array(operand).reshape(-1, width)
        noise = rng.uniform(1, *vectors.shape)
        return np.reshape(noise * (norms(vectors) / norms(noise))[:, None], operand.shape)

    carries = [Carry(like(output), tuple(map(like, cache))) for output, cache in source.carries]
    return Run(like(source.encoded), list(map(like, source.memory)), carries)


def _step(model: Looped, encoded: Array, memory: Sequence[Array], position: int, carry: Carry) -> Carry:
    with ops.frozen():
        output, cache = model.step(encoded[:, position], [layer[:, : position + 1] for layer in memory], carry)
    return Carry(as_array(output), tuple(map(as_array, cache)))


def _outputs(carries: Sequence[Carry]) -> Array:
    return np.stack([carry.output for carry in carries], 1)
