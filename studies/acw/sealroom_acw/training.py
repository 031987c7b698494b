"""The inner loop of a fit: AdamW on batches drawn with replacement from the labels released so far."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from sealroom import portable
from sealroom.portable import Array
from sealroom_acw.architecture import Optimizer
from sealroom_acw.arms import Arm, Bank, Histories, Reader

_BATCHES_AT_ONCE = 50  # Drawn together for speed; the stream is the same.


class Labels(NamedTuple):
    """Labelled records, as three arrays of one length."""

    rows: Array  # Which history each record is about.
    queries: Array
    answers: Array


class Training:
    """A model with its optimizer and its batch generator. The model's weights change in place.

    `portable.weights(model)` and `state()` together are all that a fit needs to resume to the same bits.
    """

    def __init__(self, model: nn.Module, loss: Callable[[Labels], Tensor], settings: Optimizer, seed: int) -> None:
        self._loss, self._batch = loss, settings.batch
        self._optimizer = portable.AdamW(model, settings.learning_rate, settings.weight_decay)
        self._rng = portable.Rng(seed, "batches")

    @classmethod
    def of_arm(cls, arm: Arm, bank: Bank, histories: Histories, settings: Optimizer, seed: int) -> Self:
        """Arms with the same seed and labels see the same batches."""
        return cls(arm, lambda b: arm.loss(bank, histories.take(b.rows), b.queries, b.answers), settings, seed)

    @classmethod
    def of_reader(cls, reader: Reader, seen: Array, settings: Optimizer, seed: int) -> Self:
        """Trains a new reader on `seen`, a frozen arm's `reader_input`."""
        return cls(reader, lambda b: reader.loss(seen.take(b.rows, 0), b.queries, b.answers), settings, seed)

    def run(self, labels: Labels, updates: int) -> Array:
        """Makes `updates` more updates and returns the loss before each, as float32."""
        losses = np.empty(updates, np.float32)
        with portable.strict():
            for update, batch in enumerate(self._batches(labels, updates)):
                losses[update] = self._optimizer.minimize(self._loss, batch)
        return losses

    def _batches(self, labels: Labels, count: int) -> Iterator[Labels]:
        columns = np.array(labels, np.int64)
        for start in range(0, count, _BATCHES_AT_ONCE):
            picks = self._rng.integers(len(labels.rows), min(_BATCHES_AT_ONCE, count - start), self._batch)
            yield from map(Labels, *columns.take(picks, 1))

    def state(self) -> dict[str, Array]:
        """Copies of the optimizer's and the generator's state, by name, fit for safetensors."""
        return {**self._optimizer.state(), "batches": self._rng.state()}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._optimizer.restore({name: array for name, array in state.items() if name != "batches"})
        self._rng.restore(state["batches"])
