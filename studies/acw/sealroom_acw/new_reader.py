"""A reader trained after the arm is frozen, for queries and recodings that the arm never met (protocol section 7)."""

import numpy as np

from sealroom import portable
from sealroom.files import Files
from sealroom_acw import layout
from sealroom_acw.arms import Arm, Bank, Reader
from sealroom_acw.protocol import AcwProtocol
from sealroom_acw.training import Labels, Training


def train_new_reader(arm: Arm, bank: Bank, data: Files, protocol: AcwProtocol) -> Reader:
    """The reader trains on plain arrays of the arm's output, so no gradient can reach the arm."""
    sources, events, lengths, answers = (
        data.load(f"{layout.ADAPTATION}/{name}.npy")
        for name in ("source_features", "event_ids", "lengths", "new_answers")
    )
    seen = arm.reader_input(arm.advance(arm.write(sources), bank, events, lengths), sources)
    settings, domain = protocol.new_reader, protocol.domain
    rng = portable.Rng(settings.seed)
    reader = Reader(seen.shape[1], domain.new_queries, settings.query_width, settings.hidden, domain.field_size, rng)
    rows, queries = np.indices(answers.shape).reshape(2, -1)
    Training.of_reader(reader, seen, settings, settings.seed).run(
        Labels(rows, queries, answers.ravel()), settings.updates
    )
    return reader
