"""Answers a query from what it is shown of a state: every arm's own reader, and the new one trained after the freeze."""

import numpy as np
from torch import Tensor, nn

from sealroom import portable as ops
from sealroom.portable import MLP, Array, Embedding, Operand, Rng

_ANSWERS_AT_ONCE = 1024  # Keeps the hidden layer in cache.


class Reader(nn.Module):
    """[seen, query embedding] -> hidden -> answer logits."""

    def __init__(self, inputs: int, queries: int, query_width: int, hidden: int, answers: int, rng: Rng) -> None:
        super().__init__()
        self.query = Embedding(queries, query_width, rng)
        self.mlp = MLP(inputs + query_width, hidden, answers, rng)

    @ops.fused
    def forward(self, seen: Operand, queries: Array) -> Tensor:
        """Logits (rows, k, answers) for query IDs (rows, k). Each row and each query meets the first layer once."""
        first, embeddings = self.mlp.first, self.query.weight
        for_seen, for_query = ops.split(first.weight, (seen.shape[1], embeddings.shape[1]))
        by_query = ops.linear(embeddings, for_query, first.bias)
        by_row = ops.linear(seen, for_seen).reshape(len(seen), 1, by_query.shape[1])
        return self.mlp.finish(by_row + ops.take(by_query, queries))

    @ops.fused
    def loss(self, seen: Operand, queries: Array, answers: Array) -> Tensor:
        return ops.cross_entropy(self.forward(seen, queries[:, None]), answers[:, None])

    def answer_all(self, seen: Array) -> Array:
        """The likeliest answer to every query: (rows, queries) uint8."""
        count = len(self.query.weight)
        queries, answers = np.tile(np.arange(count), (len(seen), 1)), np.empty((len(seen), count), np.uint8)
        rows = max(1, _ANSWERS_AT_ONCE // count)
        for start in range(0, len(seen), rows):
            chunk = slice(start, start + rows)
            answers[chunk] = ops.inference(self.forward)(seen[chunk], queries[chunk]).argmax(-1)
        return answers
