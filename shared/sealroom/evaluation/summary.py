"""Where a run stands, in the form that `sealroom status --json` prints."""

from pydantic import Field, JsonValue

from sealroom._base.encoding import Frozen, is_none
from sealroom.evaluation.amendments import chain_of
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.isolation import Isolation
from sealroom.evaluation.next_steps import StageProgress, plan_if_known
from sealroom.evaluation.owner import Vouching, vouching_of
from sealroom.evaluation.provenance.attempts import attempts_of
from sealroom.ledger.documents import Attempt, Link
from sealroom.ledger.state import Revision
from sealroom.study.criteria import Criterion
from sealroom.study.outputs import ReplayClass
from sealroom.study.plan import Phase, fit_id_of
from sealroom.study.protocol import RuntimePart, Standing
from sealroom.study.values import Results


class DatasetSummary(Frozen):
    phase: Phase
    seed: str
    payload_sha256: str


class FitSummary(Frozen):
    id: str
    phase: Phase
    arm: str
    seed: str
    weights_sha256: str
    cpu_seconds: float
    replay: ReplayClass
    runtime: dict[str, JsonValue]
    starts: int | None
    """How often it was started. Format 1 did not record that."""
    kept_from: int | None
    """The earlier revision that trained it, if an amendment kept it."""
    stock_operators: tuple[str, ...]


class FailureSummary(Frozen):
    id: str
    job: str
    cause: str
    final: bool
    starts: int | None


class Summary(Frozen):
    study: str
    title: str
    standing: Standing
    format: int
    protocol_sha256: str
    source_sha256: str | None
    amendments: list[Link]
    attempts: list[Attempt]
    runtimes: dict[RuntimePart, list[str]]
    isolation: Isolation
    owner: Vouching | None = Field(default=None, exclude_if=is_none)
    verdict: str | None
    failure: str | None
    """Why the attempt ended without a decision, if it did."""
    explanation: str | None
    criteria: tuple[Criterion, ...]
    stages: list[StageProgress]
    datasets: list[DatasetSummary]
    fits: list[FitSummary]
    failed_jobs: list[FailureSummary]
    restarts: dict[str, int]
    """The number of starts of each fit that has had more than one."""
    charges: dict[str, int]
    unused_budgets: list[str]
    results: Results


def restarts_in(revision: Revision) -> dict[str, int]:
    return {fit: starts for fit, starts in sorted(revision.starts.items()) if starts > 1}


def unused_budgets(revision: Revision) -> list[str]:
    """The budgets that a finished run never charged. Such a cap has limited nothing."""
    return [unit for unit in sorted(revision.registration.budgets) if revision.decision and not revision.charges[unit]]


def summarize(evidence: Evidence) -> Summary:
    """Summarize a run.

    Datasets and fits are in the plan's order, so the summary does not depend on which worker finished first.
    """
    revision, decision, plan = evidence.revision, evidence.decision, plan_if_known(evidence)
    place = {step.id: number for number, step in enumerate(plan.cells if plan else ())}
    datasets = sorted(revision.datasets.values(), key=lambda dataset: place.get(dataset.id, 0))
    releases = sorted(revision.releases.values(), key=lambda r: (place.get(fit_id_of(r.id), 0), r.id))
    return Summary(
        study=evidence.opened.study,
        title=evidence.common_protocol.title,
        standing=evidence.standing,
        protocol_sha256=revision.registration.protocol,
        format=evidence.opened.format,
        source_sha256=revision.registration.source,
        amendments=chain_of(evidence, diffs=True),
        attempts=attempts_of(evidence),
        runtimes=revision.runtimes,
        failure=revision.dead_end.reason if revision.dead_end else None,
        isolation=Isolation.of(revision.sandboxes),
        owner=vouching_of(evidence),
        verdict=decision.verdict if decision else None,
        explanation=decision.explanation if decision else None,
        criteria=decision.criteria if decision else (),
        stages=plan.stages if plan else [],
        datasets=[
            DatasetSummary(**dict(dataset.domain), payload_sha256=dataset.payload_sha256) for dataset in datasets
        ],
        fits=[
            FitSummary(
                id=fit.id,
                **dict(release.domain),
                arm=release.arm,
                weights_sha256=fit.weights,
                cpu_seconds=fit.receipt.cpu_seconds,
                replay=fit.replay,
                runtime=fit.receipt.runtime,
                starts=revision.starts.get(fit.id),
                kept_from=release.kept_from,
                stock_operators=fit.stock_operators,
            )
            for release in releases
            if (fit := revision.fits.get(release.id))
        ],
        failed_jobs=[
            FailureSummary(
                id=cell, job=failure.job, cause=failure.cause, final=failure.final, starts=revision.starts.get(cell)
            )
            for cell, failure in sorted(revision.failed_jobs.items())
        ],
        restarts=restarts_in(revision),
        unused_budgets=unused_budgets(revision),
        charges={unit: revision.charges[unit] for unit in sorted(revision.registration.budgets)},
        results=decision.results if decision else {},
    )
