"""Train one arm, round by round, on the labels released. No import here can generate a domain."""

from typing import cast

import numpy as np

from sealroom import portable
from sealroom.author import FitJob, Fitted, InputError
from sealroom_acw import layout
from sealroom_acw.architecture import ArmName
from sealroom_acw.arms import Arm, Bank, Histories, build_arm
from sealroom_acw.fit.inference import infer_states
from sealroom_acw.fit.resources import measure
from sealroom_acw.fit.training import Labels, Training
from sealroom_acw.layout import Array
from sealroom_acw.messages import PacketQuery, RoundReply
from sealroom_acw.protocol import TrainerView


def fit(job: FitJob[TrainerView]) -> Fitted:
    """Train one arm. Labels that it was not given in advance come from the oracle, which only the pilot may ask."""
    protocol, data = job.protocol, job.data
    bank = Bank.load(data)
    histories = Histories(
        data.load(layout.TRAIN_SOURCES),
        data.load(layout.TRAIN_EVENTS),
        data.load(layout.TRAIN_LENGTHS),
        data.load(layout.LABEL_STATES) if layout.LABEL_STATES in data else None,
    )
    queries, answers = data.load(layout.LABEL_QUERIES), data.load(layout.LABEL_ANSWERS)

    arm = build_arm(cast(ArmName, job.arm), protocol.shape, protocol.architecture, job.seed)
    arm.calibrate(bank, histories.sources)
    schedule = protocol.training
    training = Training.of_arm(arm, bank, histories, schedule, job.seed, protocol.updates, schedule.softness)
    losses, snapshots = [], {}
    for round_number, updates in enumerate(schedule.updates_by_round(protocol.curriculum.rounds)):
        released = protocol.curriculum.initial_labels + round_number
        if queries.shape[1] < released:
            reply = RoundReply.model_validate(job.ask(_hard_packets(arm, bank, histories)))
            queries, answers = np.column_stack([queries, reply.query_ids]), np.column_stack([answers, reply.answers])
        if updates and schedule.reader_first and histories.trajectories is None:  # Only the last round has updates.
            inferred = infer_states(bank, histories, queries, answers, protocol.shape, schedule.reader_first)
            histories = histories._replace(inferred=inferred)
            training = Training.of_arm(arm, bank, histories, schedule, job.seed, protocol.updates, schedule.softness)
        losses.append(training.run(_by_query(queries[:, :released], answers[:, :released]), updates))
        snapshots[layout.snapshot(round_number)] = portable.weights(arm)

    weights, optimizer = portable.weights(arm), training.state()
    # Measuring takes optimizer steps, so it comes after everything that the fit hands back has been copied.
    record, measurements = measure(arm, bank, histories, queries, answers, schedule)
    files = {layout.OPTIMIZER: optimizer, layout.LOSSES: np.concatenate(losses), layout.RESOURCES: record}
    return Fitted(weights, {**snapshots, **files}, measurements=measurements, replay="any_cpu")


def _by_query(queries: Array, answers: Array) -> Labels:
    order = np.argsort(queries, axis=1)
    return Labels.of(*(np.take_along_axis(table, order, axis=1) for table in (queries, answers)))


def _hard_packets(arm: Arm, bank: Bank, histories: Histories) -> PacketQuery:
    packets = arm.advance(arm.write(histories.sources), bank, histories.events, histories.lengths)
    if packets.dtype != np.uint8:
        raise InputError("arms: the pilot shows the oracle hard packets, so the treatment must be a categorical arm")
    return PacketQuery(history_ids=tuple(range(len(packets))), packets=packets.tolist())
