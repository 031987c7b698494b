"""The inner loop of a fit: AdamW on batches drawn with replacement from the labels released so far."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from sealroom import portable
from sealroom.portable import Array
from sealroom_acw.architecture import Optimizer
from sealroom_acw.arms import Arm, Bank, Histories, Reader
from sealroom_acw.settings import NewReader

_BATCHES_AT_ONCE = 50  # Drawn together for speed; the stream is the same.


class Labels(NamedTuple):
    """Labelled records, as three arrays of one length. Histories have equally many, and those of one lie together."""

    rows: Array  # Which history each record is about.
    queries: Array
    answers: Array

    @classmethod
    def of(cls, queries: Array, answers: Array) -> Self:
        """From tables with a row for each history."""
        return cls(np.arange(len(queries)).repeat(queries.shape[1]), queries.ravel(), answers.ravel())

    @classmethod
    def of_every_query(cls, answers: Array) -> Self:
        return cls.of(np.indices(answers.shape)[1], answers)


class Training:
    """A model with its optimizer and its batch generator. The model's weights change in place."""

    def __init__(
        self,
        model: nn.Module,
        loss: Callable[[Labels, int], Tensor],
        settings: Optimizer,
        seed: int,
        updates: int = 0,
        *,
        scripted: bool = False,
    ) -> None:
        """`loss` gets a batch and the updates made, which it ignores if `scripted`. Decay ends at `updates`."""
        self._loss, self._settings, self._updates = loss, settings, updates
        self._optimizer = portable.AdamW(model, settings.learning_rate, settings.weight_decay)
        self._script = self._optimizer.scripted(lambda *batch: loss(Labels(*batch), 0)) if scripted else None
        self._rng = portable.Rng(seed, "batches")

    @classmethod
    def of_arm(
        cls,
        arm: Arm,
        bank: Bank,
        histories: Histories,
        settings: Optimizer,
        seed: int,
        updates: int = 0,
        softness: Callable[[int], float] = lambda _: 0,
    ) -> Self:
        """Trains an arm. The same seed and labels give the same batches. Between updates, every packet is hard."""

        def loss(batch: Labels, made: int) -> Tensor:
            arm.soften(softness(made))
            try:
                return arm.loss(bank, histories.take(batch.rows), batch.queries, batch.answers)
            finally:
                arm.soften(0)

        return cls(arm, loss, settings, seed, updates, scripted=arm.scriptable and not softness(0))

    def run(self, labels: Labels, updates: int) -> Array:
        """Makes `updates` more updates and returns the loss before each, as float32."""
        settings, losses = self._settings, np.empty(updates, np.float32)
        first = int(self._rng.state()[0]) // settings.batch  # The updates made in earlier rounds.
        with portable.strict():
            for made, batch in enumerate(self._batches(labels, updates), first):
                if 0 < (left := self._updates - made) <= settings.decay_updates:
                    self._optimizer.learning_rate = settings.learning_rate * left / settings.decay_updates
                losses[made - first] = (
                    self._script(*batch) if self._script else self._optimizer.minimize(self._loss, batch, made)
                )
        return losses

    def _batches(self, labels: Labels, count: int) -> Iterator[Labels]:
        """With `labels_per_draw`, a batch's queries and answers have a row for each history drawn."""
        records, each = np.stack(labels, 1, dtype=np.int64), int(np.count_nonzero(labels.rows == labels.rows[0]))
        together = np.arange(min(self._settings.labels_per_draw, each))
        for start in range(0, count, _BATCHES_AT_ONCE):
            picks = self._rng.integers(len(labels.rows), min(_BATCHES_AT_ONCE, count - start), self._settings.batch)
            rows, queries, answers = np.moveaxis(records.take(picks, 0), 2, 0)
            if len(together) > 1:  # A drawn label brings those that follow it in its history, cyclically.
                place = picks[..., None] % each
                picks = picks[..., None] - place + (place + together) % each
                queries, answers = records[picks, 1], records[picks, 2]
            yield from map(Labels, rows, queries, answers)

    def state(self) -> dict[str, Array]:
        """Copies of the optimizer's and the generator's state, by name, fit for safetensors."""
        return {**self._optimizer.state(), "batches": self._rng.state()}


def train_reader(reader: Reader, seen: Array, labels: Labels, settings: NewReader) -> None:
    """Train a reader by itself. `seen` has a row for each history, such as a trained arm's `reader_input`."""

    def loss(batch: Labels, _: int) -> Tensor:
        return reader.loss(portable.lookup(seen, batch.rows), batch.queries, batch.answers)

    training = Training(reader, loss, settings, settings.seed, settings.updates, scripted=reader.scriptable)
    training.run(labels, settings.updates)
