"""The query pass, with all that does not depend on the packet computed once for each question.

For an answer, only the question's last token has to be computed again, from the first block that `q_delta` enters.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sealroom.author import InputError
from sealroom_sidecar.base import Attention, Base, Traced
from sealroom_sidecar.documents import Question
from sealroom_sidecar.protocol import HEAD_WIDTH, TrainerView
from sealroom_sidecar.steering import Steering

_MAX_ROUNDING = 0.01


class _Cached(NamedTuple):
    """One block's work on questions of one length. The first axis is the question."""

    entering: Tensor
    keys: Tensor
    """These and the rest leave out the last token."""
    values: Tensor
    bias: Tensor

    @classmethod
    def of(cls, traced: Traced) -> "_Cached":
        entering, attention = traced
        return cls(entering, attention.key[0, :, :-1], attention.value[0, :, :-1], attention.last_bias()[:, :-1])

    def attend(self, rows: Tensor, last: Attention) -> Tensor:
        """The last token's attention, over the cached tokens and itself."""
        keys, values, (count, heads) = self.keys[rows], self.values[rows], last.query.shape[:2]
        own_key, own_value = (own.repeat_interleave(heads // own.shape[1], 1) for own in (last.key, last.value))
        query, grouped = last.query * last.scaling, (count, keys.shape[1], -1)  # Heads may share their keys.
        scores = (query.reshape(*grouped, HEAD_WIDTH) @ keys.mT).view(count, heads, -1) + self.bias[rows]
        weights = torch.cat([scores, (query * own_key).sum(-1)], -1).softmax(-1)
        earlier = weights[..., :-1].reshape(*grouped, keys.shape[2]) @ values
        return earlier.view_as(own_value) + weights[..., -1:, None] * own_value


class Reader:
    """Answers questions under a `q_delta`. It is made from them alone, so it holds nothing of a source or event."""

    def __init__(self, base: Base, questions: Sequence[Question], first_block: int) -> None:
        self._base, self._first = base, first_block
        self._answers = torch.tensor([base.answer_tokens(question) for question in questions], device=base.device)
        tokens, places = [base.tokens(question.text) for question in questions], []
        traces: dict[int, list[list[_Cached]]] = defaultdict(list)
        for row in tokens:  # Questions of one length need no padding, and their last tokens share a position.
            places.append((len(row), len(traces[len(row)])))
            traces[len(row)].append([_Cached.of(traced) for traced in base.trace(row)[first_block:]])
        self._lengths, self._rows = torch.tensor(places, device=base.device).T
        self._cached = {
            length: [_Cached(*map(torch.stack, zip(*block, strict=True))) for block in zip(*group, strict=True)]
            for length, group in traces.items()
        }
        cached = self.logits(torch.zeros_like(self._rows[:1]), None)
        gap = float((cached - base.logits(tokens[0])[-1, self._answers[0]]).abs().max())
        if not gap <= _MAX_ROUNDING:  # NaN fails too.
            raise InputError(
                f"the model's logits change by {gap:.2g} when a question's last token is run by itself. An adapter's "
                "run(tokens, start) must put the tokens at position `start`, and only attention may mix them."
            )

    def entering(self, question: int) -> Tensor:
        """Each of a question's tokens as it enters the first block."""
        return self._cached[int(self._lengths[question])][0].entering[self._rows[question]]

    def logits(self, questions: Tensor, steering: Steering | None) -> Tensor:
        """For each row's question, by index, the logits of its 17 answers."""
        return self._finish(questions, self._first, steering, lambda heads, *_: heads)

    def logits_looking_at(self, questions: Tensor, block: int, head: int, tokens: Tensor) -> Tensor:
        """The same with no packet, if one head looked only at one token of each row's question."""

        def forced(heads: Tensor, cached: _Cached, chosen: Tensor) -> Tensor:
            shared = head * cached.values.shape[1] // heads.shape[1]
            heads[:, head, 0] = cached.values[self._rows[questions[chosen]], shared, tokens[chosen]]
            return heads

        return self._finish(questions, block, None, forced)

    def _finish(self, questions: Tensor, block: int, steering: Steering | None, edit: Callable[..., Tensor]) -> Tensor:
        """Run from `block` on. `edit` may change what that block's heads give."""

        def of_length(length: int, chosen: Tensor) -> Tensor:
            rows, cached = self._rows[questions[chosen]], dict(enumerate(self._cached[length], self._first))

            def attend(index: int, last: Attention) -> Tensor:
                heads = cached[index].attend(rows, last)
                return edit(heads, cached[index], chosen) if index == block else heads

            entering, answers = cached[block].entering[rows, -1], self._answers[questions[chosen]]
            return self._base.finish(block, entering, length - 1, answers, attend, steering and steering.rows(chosen))

        logits = torch.empty(len(questions), self._answers.shape[1], device=self._base.device)
        for length in self._lengths[questions].unique().tolist():
            chosen = (self._lengths[questions] == length).nonzero()[:, 0]
            logits[chosen] = of_length(length, chosen)
        return logits


class LastHeadReader:
    """The same for head zero of the last block alone, after the rotation, where the other heads can be cached too.

    Runs of the `sidecar` protocol replay bit for bit only with this order of operations.
    """

    def __init__(self, base: Base, questions: Sequence[Question]) -> None:
        self._base = base
        self._answers = torch.tensor([base.answer_tokens(question) for question in questions], device=base.device)
        rows = []
        for question in questions:
            entering, attention = base.trace(base.tokens(question.text))[-1]
            keys = attention.key[0, 0] * attention.scaling
            scores = keys @ attention.query[0, 0, -1] + attention.last_bias()[0]
            rows.append((scores, keys, attention.value[0, 0], entering[-1], attention.output()[0, 1:, -1]))
        columns = enumerate(zip(*rows, strict=True))
        self._cached = [pad_sequence(list(column), True, 0 if n else -torch.inf) for n, column in columns]

    def logits(self, questions: Tensor, steering: Steering) -> Tensor:
        scores, keys, values, entering, other_heads = (column[questions] for column in self._cached)
        weights = (scores + torch.einsum("btd,bd->bt", keys, steering.vectors[:, 0])).softmax(-1)
        heads = torch.cat([weights[:, None] @ values, other_heads], 1)
        last = len(self._base.blocks) - 1
        return self._base.finish(last, entering, 0, self._answers[questions], lambda *_: heads[:, :, None])


AnyReader = Reader | LastHeadReader


def reader_for(protocol: TrainerView, base: Base, questions: Sequence[Question], first_block: int) -> AnyReader:
    if protocol.amended is None and protocol.q_delta == "after_rotation":
        return LastHeadReader(base, questions)
    return Reader(base, questions, first_block)
