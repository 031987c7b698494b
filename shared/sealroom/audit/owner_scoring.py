"""Doing a request's jobs on the owner's test set, in the same workers as a replay."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sealroom._base.errors import EvidenceError
from sealroom._base.text import counted
from sealroom.audit.context import Audit
from sealroom.audit.replay_workers import open_replay_workers
from sealroom.audit.verify import VERIFICATIONS, Verification
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import Step, plan_of
from sealroom.evaluation.owner import files_for_owner, owner_of, released, request_in
from sealroom.ledger.stored_evidence import StoredEvidence, artifact_name
from sealroom.study.plan import Check, Fit
from sealroom.study.values import load_value
from sealroom.workers import task_builders
from sealroom.workers.tasks import ExamineTask


def _check_request(audit: Audit) -> str:
    """Check that the run waits for its owner, and that the files which scoring needs have come along."""
    evidence = audit.revisions[-1]
    jobs = request_in(evidence).jobs
    if evidence.revision.dead_end:
        raise EvidenceError("the run has ended without a decision")
    with audit.blaming(evidence.revision.owner_request or evidence.revision.registration):
        audit.accounted |= {artifact_name(each): audit.stored.checked_size(each) for each in files_for_owner(evidence)}
    return f"{counted(len(jobs), 'job')} for the owner"


REQUEST_VERIFICATIONS = tuple(
    Verification("Request", _check_request) if each.name == "Decision" else each
    for each in VERIFICATIONS
    if each.name != "Verdict"
)
"""Those of `verify`, for a run that has no decision yet."""


def score_request(
    stored: StoredEvidence, evidence: Evidence, name: str, data: Path, workers: int
) -> list[list[float | None]]:
    """Each job's declared metrics. Jobs get `data`, a file that is named by its hash, under `name`."""
    stored.supplied[data.name] = data
    plan, metrics = plan_of(evidence), owner_of(evidence).metrics

    def row(step: Step) -> list[float | None]:
        task = _task(evidence, step, plan.cells[step], {name: data.name})
        report = load_value(pools.run("generator", task, step.id).document)
        return [released(report.get(metric)) if isinstance(report, dict) else None for metric in metrics]

    # The pools close first, so that a failure ends the workers that the other threads are waiting for.
    with ThreadPoolExecutor(workers) as threads, open_replay_workers(stored) as pools:
        return list(threads.map(row, plan.for_owner))


def _task(evidence: Evidence, step: Step, cell: object, test_set: dict[str, str]) -> ExamineTask:
    """A score or a check on its domain's sealed files and the test set. The public files stay with the researcher."""
    assert isinstance(cell, Check | Fit)
    assert cell.domain
    if isinstance(cell, Check):
        task = task_builders.check_task(evidence, cell)
    else:
        task = task_builders.score_task(evidence, cell, step.id)
    return task.model_copy(update={"files": evidence.manifest(cell.domain).sealed | test_set})
