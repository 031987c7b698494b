"""Doing each of a run's jobs again, from the same tasks as the roles, and comparing bits.

A job gets the recorded outputs of the jobs before it, which are themselves compared. So jobs need not wait for one
another, except for datasets and labels: a record holds only their hashes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from sealroom._base.encoding import differing_keys, json_bytes, sha256
from sealroom._base.errors import JobError
from sealroom.audit.replay_workers import ReplayWorkers
from sealroom.evaluation.confirmation import secret_of
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.documents import Order
from sealroom.ledger.events import CellEvent, FileDigests, Generated, JobFailed, Released
from sealroom.study.outputs import OUTPUT_FOLDER
from sealroom.study.packages import differing_packages
from sealroom.study.plan import Check, Fit
from sealroom.workers import task_builders
from sealroom.workers.pool import Output, Worker
from sealroom.workers.tasks import ExamineTask, Result

Job = Literal["dataset", "labels", "fit", "answers", "score", "check"]
Outcome = Literal["same", "different", "not comparable", "not retrained", "not repeated"]

_LIBRARIES = ("numba", "torch")
"""A receipt names these only if its job loaded them."""


@dataclass(frozen=True)
class Finding:
    job: Job
    id: str
    outcome: Outcome
    detail: str = ""
    result: Result | None = None
    """What the job gave this time, with its receipt."""
    report: bytes | None = None
    """The report that a score or a check gave this time."""
    only_output: bool = False
    """Whether a fit differs only in its output folder, where a script may have left times and logs."""


def regenerate(pools: ReplayWorkers, evidence: Evidence, dataset: Generated) -> Iterator[Finding]:
    domain = dataset.domain
    secret = secret_of(evidence, domain.seed) if domain.phase == "confirmation" else None
    task = task_builders.generate_task(evidence, domain, secret)
    output = pools.run("generator", task, domain.id)
    pools.keep(output.blobs)
    recorded, made = evidence.manifest(domain), task_builders.manifest_of(output)
    differences = list(differing_keys(recorded.files, made.files))
    digest = sha256(json_bytes(made))
    if not differences and (digest, output.result.payload_sha256 or digest) != (
        dataset.manifest,
        dataset.payload_sha256,
    ):
        differences = ["its manifest"]
    finding = _compared(evidence, "dataset", domain.id, differences, output.result, dataset)
    if differences and (missing := pools.missing(task)):
        finding = replace(finding, outcome="not comparable", detail=f"{finding.detail}. It lacked {missing[0]}")
    yield finding


def recheck(pools: ReplayWorkers, evidence: Evidence, check: Check) -> Iterator[Finding]:
    recorded = evidence.revision.checks[check.id]
    output = pools.run("generator", task_builders.check_task(evidence, check), check.id)
    result = output.result
    differences = ["its report"] * (result.document != recorded.report) + [
        *differing_keys(recorded.files, result.output)
    ]
    yield replace(_compared(evidence, "check", check.id, differences, result, recorded), report=output.document)


def rescore(pools: ReplayWorkers, evidence: Evidence, fit: Fit, replica: str) -> Iterator[Finding]:
    recorded = evidence.revision.scores[replica]
    output = pools.run("generator", task_builders.score_task(evidence, fit, replica), replica)
    differences = ["its report"] * (output.result.document != recorded.report)
    yield replace(_compared(evidence, "score", replica, differences, output.result, recorded), report=output.document)


def refit(
    pools: ReplayWorkers, evidence: Evidence, fit: Fit, release: Released, charged: Mapping[str, int]
) -> Iterator[Finding]:
    """Relabel, retrain, and answer the fit's queries again. `charged` is what its labels cost in the ledger."""
    replica, revision = release.id, evidence.revision
    labels = pools.run("generator", task_builders.label_task(evidence, fit), replica) if evidence.study.label else None
    order = task_builders.order_for(evidence, fit, replica, labels)
    differences = [
        *differing_keys(Order.model_validate_json(evidence.read(release.order)).files, order.files),
        *_charges(charged, labels.result.charges if labels else {}),
    ]
    yield _compared(evidence, "labels", replica, differences, labels.result if labels else None, release)

    recorded, transcript = revision.fits.get(replica) or revision.final_failure(replica), revision.transcript(replica)
    with OracleSession(pools, evidence, release) as oracle:
        # Never the record's word: a cheat could excuse a fit with it, or have the protocol's commands run here.
        if recorded and not evidence.protocol.fits_repeat:
            yield Finding("fit", replica, "not retrained", "the study says that it cannot be repeated bit for bit")
        elif recorded:
            train = partial(
                pools.run, "trainer", order, replica, labels.blobs if labels else {}, oracle.ask if fit.oracle else None
            )
            if isinstance(recorded, JobFailed):
                yield _fails_again(train, recorded)
            else:
                output = train()
                differences = [*differing_keys(recorded.files, output.result.output)]
                differences += ["its queries"] * ([q for q, _ in oracle.transcript] != [q for q, _ in transcript])
                finding = _compared(evidence, "fit", replica, differences, output.result, recorded)
                pools.keep(output.blobs if differences else {})
                yield replace(finding, only_output=differences == [OUTPUT_FOLDER] and not output.result.replay_declared)
    if not fit.oracle:
        return
    if oracle.transcript != transcript:  # Whatever the fit did this time, the recorded queries have one right answer.
        with OracleSession(pools, evidence, release) as oracle:
            for query, _ in transcript:
                oracle.ask(evidence.read(query))
    wrong = (f"round {n}" for n, exchange in enumerate(transcript) if exchange != oracle.transcript[n])
    spent = Counter(revision.charges_by_fit.get(replica, {})) - Counter(charged)
    yield _compared(evidence, "answers", replica, [*wrong, *_charges(spent, oracle.charges)], oracle.result, release)


class OracleSession(ExitStack):
    """One fit's session with the oracle. Its worker starts with the first query."""

    def __init__(self, pools: ReplayWorkers, evidence: Evidence, release: Released) -> None:
        super().__init__()
        self.transcript: list[tuple[str, str]] = []
        self.charges: Counter[str] = Counter()
        self.typed = partial(task_builders.typed_query, evidence)
        self._start = partial(pools.start, "oracle", task_builders.answer_task(evidence, release), release.id)
        self._worker: Worker | None = None
        self.result: Result | None = None

    def ask(self, query: bytes) -> bytes:
        self._worker = self._worker or self.enter_context(self._start())
        query = self.typed(query)
        output = self._worker.answer(query)
        self.transcript.append((sha256(query), output.result.document))
        self.charges.update(output.result.charges)
        self.result = output.result
        return output.document


def _charges(recorded: Mapping[str, int], due: Mapping[str, int]) -> Iterator[str]:
    for unit in differing_keys(+Counter(recorded), +Counter(due)):
        yield f"the charge for {unit} ({recorded.get(unit, 0):,} recorded, {due.get(unit, 0):,} due)"


def _fails_again(train: Callable[[], Output], recorded: JobFailed) -> Finding:
    """A fit may have failed for want of time or memory, so its success here contradicts nothing."""
    try:
        train()
    except JobError:
        return Finding("fit", recorded.id, "same")
    return Finding("fit", recorded.id, "not comparable", f"it finished here, but the record says: {recorded.cause}")


def reexamine(pools: ReplayWorkers, task: ExamineTask, name: str, retrained: Mapping[str, FileDigests]) -> bytes:
    """The report of a score or a check on retrained weights. `retrained` has their files by the ID of the fit."""
    fits = tuple(fit.model_copy(update={"files": retrained.get(fit.cell.id, fit.files)}) for fit in task.fits)
    return pools.run("generator", task.model_copy(update={"fits": fits}), name).document


def _compared(
    evidence: Evidence, job: Job, name: str, differences: list[str], result: Result | None, recorded: CellEvent
) -> Finding:
    """Say whether differences contradict the record.

    The study's own word on where a job repeats outranks the record's, or a cheat could simply claim less.
    """
    if not differences:
        return Finding(job, name, "same", result=result)
    more = f" and {len(differences) - 5:,} more" if differences[5:] else ""
    detail = f"it differs in {', '.join(differences[:5])}{more}"
    if result is None:
        return Finding(job, name, "different", detail)
    if result.replay == "none" and recorded.replay in ("none", None):
        return Finding(job, name, "not comparable", f"{detail}, and the study says that it does not repeat", result)
    changes = _runtime_changes(evidence, recorded, result)
    detail += f". The runtime has changed: {'; '.join(changes)}" if changes else ""
    if changes and not (result.replay == "any_cpu" and result.replay_declared):
        return Finding(job, name, "not comparable", detail, result)
    return Finding(job, name, "different", detail, result)


def _runtime_changes(evidence: Evidence, recorded: CellEvent, result: Result) -> list[str]:
    now = result.receipt.runtime
    if recorded.receipt:
        then = recorded.receipt.runtime
    else:  # Labels and answers have no receipt, and ran where their dataset was made.
        assert isinstance(recorded, Released)
        then = evidence.revision.datasets[recorded.domain.id].receipt.runtime
        then, now = ({key: facts[key] for key in facts if key not in _LIBRARIES} for facts in (then, now))
    changes = [f"{key} was {then.get(key)} and is {now.get(key)} here" for key in differing_keys(then, now)]
    packages = differing_packages(evidence.source.packages if evidence.source else {})
    return list(dict.fromkeys([*changes, *packages.values()]))
