"""Score a fit at every depth, under interventions and with a new reader."""

import math
from collections.abc import Iterator
from itertools import accumulate

from sealroom import portable
from sealroom.author import WEIGHTS_FILE, Files, ScoreJob, sha256
from sealroom_acw import layout
from sealroom_acw.arms import Arm, Bank, MlpReader, ProductReader, Reader, build_arm
from sealroom_acw.fit.training import Labels, train_reader
from sealroom_acw.layout import Array
from sealroom_acw.protocol import AcwProtocol
from sealroom_acw.reports import Accuracy, DepthScore, LossPoint, Resources, Score, SnapshotScore, Tally
from sealroom_acw.score.interventions import Rollout, advance_checking_writes, intervene
from sealroom_acw.settings import NewMlpReader

LOSS_POINTS = 68


def score(job: ScoreJob[AcwProtocol]) -> Score:
    protocol, data, files = job.protocol, job.data, job.fit.files
    bank = Bank.load(data)
    arm = build_arm(protocol.arm(job.fit.cell.arm).name, protocol.shape, protocol.architecture, seed=0)
    portable.load_weights(arm, job.fit.weights)
    new_reader = train_new_reader(arm, bank, data, protocol)

    depths, writes = [], []
    for depth in protocol.histories.depths:
        sources, events, truth, new_truth = _histories(job, depth)
        if arm.facts.addressed:
            state, legal = advance_checking_writes(arm, bank, arm.write(sources), events)
            writes.append(legal)
        else:
            state = arm.advance(arm.write(sources), bank, events)
        answers, new_answers = arm.answer_all(state, sources), new_reader.answer_all(arm.reader_input(state, sources))
        own, new = Accuracy.of(answers, truth), Accuracy.of(new_answers, new_truth)
        depths.append(DepthScore(depth=depth, reader=own, new_reader=new))
        if depth == protocol.evaluation.primary_depth:
            primary = Rollout(sources, state, answers, truth)

    return Score(
        arm=job.fit.cell.arm,
        depths=tuple(depths),
        interventions=intervene(arm, bank, primary, data, protocol),
        legal_writes=Tally(hits=sum(w.hits for w in writes), total=sum(w.total for w in writes)) if writes else None,
        # This loads each snapshot into the arm, so nothing after it may use the arm.
        checkpoints=tuple(_snapshots(job, arm, bank, Accuracy.of(primary.answers, primary.truth))),
        loss_curve=tuple(_thinned(files.load(layout.LOSSES))),
        resources=Resources.model_validate(files.load(layout.RESOURCES)),
    )


def _histories(job: ScoreJob[AcwProtocol], depth: int) -> list[Array]:
    names = ("source_features", "event_ids", "public_answers", "new_answers")
    return layout.arrays_in(job.data, layout.evaluation(depth), *names)


def _snapshots(job: ScoreJob[AcwProtocol], arm: Arm, bank: Bank, finished: Accuracy) -> Iterator[SnapshotScore]:
    """Rehash each snapshot and score it at the primary depth. The adjudicator notices any that is absent."""
    protocol, files = job.protocol, job.fit.files
    sources, events, truth, _ = _histories(job, protocol.evaluation.primary_depth)
    scored = {sha256(files[WEIGHTS_FILE]): finished}
    updates_so_far = accumulate(protocol.training.updates_by_round(protocol.curriculum.rounds))
    for round_number, (labels, updates) in enumerate(zip(protocol.labels_by_round, updates_so_far, strict=True)):
        name = layout.snapshot(round_number)
        if name not in files:
            continue
        digest = sha256(files[name])
        if digest not in scored:
            portable.load_weights(arm, files.load(name))
            state = arm.advance(arm.write(sources), bank, events)
            scored[digest] = Accuracy.of(arm.answer_all(state, sources), truth)
        yield SnapshotScore(labels=labels, updates=updates, sha256=digest, accuracy=scored[digest])


def _thinned(losses: Array) -> Iterator[LossPoint]:
    width = max(1, math.ceil(len(losses) / LOSS_POINTS))
    for start in range(0, len(losses), width):
        window = losses[start : start + width].tolist()
        mean = math.fsum(window) / len(window)
        yield LossPoint(updates=start + len(window), loss=round(mean, 5))


def train_new_reader(arm: Arm, bank: Bank, data: Files, protocol: AcwProtocol) -> Reader:
    """Train a reader for queries that the arm never met. It sees plain arrays, so no gradient reaches the arm."""
    names = ("source_features", "event_ids", "lengths", "new_answers")
    sources, events, lengths, answers = layout.arrays_in(data, layout.ADAPTATION, *names)
    seen = arm.reader_input(arm.advance(arm.write(sources), bank, events, lengths), sources)
    settings, queries, rng = protocol.new_reader, protocol.domain.new_queries, portable.Rng(protocol.new_reader.seed)
    shape = protocol.shape.model_copy(update={"queries": queries})
    reader = (
        MlpReader(seen.shape[1], queries, settings.query_width, settings.hidden, shape.field, rng)
        if isinstance(settings, NewMlpReader)
        else ProductReader(shape, settings.units, settings.initial_scale, rng)
    )
    train_reader(reader, seen, Labels.of_every_query(answers), settings)
    return reader
