"""A reader trained after the arm is frozen, for queries and recodings that the arm never met (protocol section 7)."""

from sealroom import portable
from sealroom.files import Files
from sealroom_acw import layout
from sealroom_acw.arms import Arm, Bank, MlpReader, ProductReader, Reader
from sealroom_acw.protocol import AcwProtocol
from sealroom_acw.settings import NewMlpReader
from sealroom_acw.training import Labels, Training


def train_new_reader(arm: Arm, bank: Bank, data: Files, protocol: AcwProtocol) -> Reader:
    """The reader trains on plain arrays of the arm's output, so no gradient can reach the arm."""
    sources, events, lengths, answers = (
        data.load(f"{layout.ADAPTATION}/{name}.npy")
        for name in ("source_features", "event_ids", "lengths", "new_answers")
    )
    seen = arm.reader_input(arm.advance(arm.write(sources), bank, events, lengths), sources)
    settings, queries, rng = protocol.new_reader, protocol.domain.new_queries, portable.Rng(protocol.new_reader.seed)
    shape = protocol.shape.model_copy(update={"queries": queries})
    reader = (
        MlpReader(seen.shape[1], queries, settings.query_width, settings.hidden, shape.field, rng)
        if isinstance(settings, NewMlpReader)
        else ProductReader(shape, settings.units, settings.initial_scale, rng)
    )
    training = Training.of_reader(reader, seen, settings, settings.seed, settings.updates)
    training.run(Labels.of_every_query(answers), settings.updates)
    return reader
