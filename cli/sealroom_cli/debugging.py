"""`sealroom debug`: one cell of a plan, after the jobs that it needs, with no services and no ledger."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory

from sealroom._base.encoding import by_digest, json_bytes, sha256
from sealroom._base.errors import EvidenceError, InputError, JobError
from sealroom._base.text import printable
from sealroom.audit.replay_workers import ReplayWorkers, open_replay_workers
from sealroom.audit.rerun import OracleSession
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger import events
from sealroom.ledger.state import Revision
from sealroom.ledger.stored_evidence import EvidenceFolder, StoredEvidence
from sealroom.study.definition import function
from sealroom.study.pins import announce_imports
from sealroom.study.plan import Check, Domain, Fit
from sealroom.workers import task_builders
from sealroom.workers.pool import Output
from sealroom.workers.tasks import Task, job_name
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.run.inputs import kept_inputs
from sealroom_cli.run.kernels import prepare_kernels
from sealroom_cli.run.request import RunRequest
from sealroom_cli.terminal import console, notices


@dataclass
class _Unrecorded(Revision):
    """Results that no ledger holds."""

    transcripts: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    def transcript(self, fit: str) -> list[tuple[str, str]]:
        return self.transcripts[fit] if fit in self.transcripts else super().transcript(fit)


def debug_cell(request: RunRequest, cell_id: str | None, folder: RunFolder | None) -> None:
    run = folder.evidence() if folder else None
    if run and run.opened.study != request.protocol.study:
        raise InputError(f"that run is of {run.opened.study}, not of {request.protocol.study}")
    if folder and run and not request.inputs:
        request = replace(request, inputs=kept_inputs(folder.stored, run.revision.registration.inputs))
    request.check_inputs()
    if request.scripts:  # Jobs get these from the record of the code.
        request = request.with_source(run)
        assert request.study_source
        announce_imports(request.study_source.script_imports)
    with TemporaryDirectory(prefix="sealroom-debug-") as empty:
        stored = folder.stored if folder else EvidenceFolder(Path(empty))
        stored.supplied = {each.digest: each.path for each in request.inputs.values()}
        with open_replay_workers(stored, stdin=sys.stdin.fileno()) as workers:
            _Session(request, run, stored, workers).debug(cell_id)
    notices.print("Nothing was recorded or charged.")


class _Session:
    def __init__(
        self, request: RunRequest, run: Evidence | None, stored: StoredEvidence, workers: ReplayWorkers
    ) -> None:
        self._workers = workers
        self._runs_scripts = bool(request.scripts)
        self._documents: dict[str, bytes] = {}
        self._generated: set[Domain] = set()
        earlier = run.revision if run else Revision(0, request.event)
        self._revision = replace(_Unrecorded(**vars(earlier)), registration=request.event)
        version = run.opened.format if run else events.FORMAT
        self._evidence = request.unrecorded(self._revision, lambda d: self._documents.get(d) or stored.read(d), version)
        self._cells = {cell.id: cell for cell in self._planned()}

    def debug(self, cell_id: str | None) -> None:
        cell_id = cell_id or next((cell.id for cell in self._cells.values() if isinstance(cell, Fit)), "a fit")
        if cell_id not in self._cells:
            nearest = ", ".join(get_close_matches(cell_id, self._cells, n=5, cutoff=0)) or "none"
            raise InputError(
                f"the plan does not reach {cell_id} before the freeze; the nearest IDs are: {nearest}. "
                "For a stage that rests on earlier results, name their run with --dir."
            )
        prepare_kernels(self._evidence.protocol, self._evidence.portable_mode)
        match cell := self._cells[cell_id]:
            case Domain():
                self._generate(cell)
            case Check():
                self._check(cell)
            case Fit():
                self._fit(cell, cell.replica_ids[0])
                self._evaluate(cell)

    def _evaluate(self, fit: Fit) -> None:
        """Score a fit. One that the plan does not score gets the checks that examine it alone."""
        if fit.scored:
            self._run("generator", task_builders.score_task(self._evidence, fit, fit.replica_ids[0]), fit.id)
            return
        for cell in self._cells.values():
            if isinstance(cell, Check) and cell.fits == (fit,):
                self._check(cell)

    def _planned(self) -> Iterator[Domain | Fit | Check]:
        """The cells before the freeze, as far as the plan unfolds on the results at hand."""
        with suppress(EvidenceError):
            for stage in function(self._evidence.study.plan)(self._evidence.protocol, self._evidence):
                for cell in stage.cells:
                    if not isinstance(cell, Domain | Fit | Check):
                        return
                    yield from filter(None, [getattr(cell, "domain", None), cell])

    def _run(self, role: events.Role, task: Task, name: str, oracle: OracleSession | None = None) -> Output:
        def ask(query: bytes) -> bytes:
            assert oracle
            reply = oracle.ask(query)
            self._workers.keep(by_digest(oracle.typed(query), reply))
            return reply

        notices.print(f"Running {job_name(task)} {name}")
        output = self._workers.run(role, task, name, ask=ask if oracle else None)
        if (document := output.document) != b"null":
            console.print(f"{job_name(task)} {name}: {printable(document.decode())}", soft_wrap=True)
        if self._runs_scripts and isinstance(report := json.loads(document), dict) and report.get("failure"):
            raise JobError(f"{job_name(task)} {name} failed: {report['failure']}")  # A run records this, and goes on.
        self._workers.keep(output.blobs)
        return output

    def _generate(self, domain: Domain) -> None:
        if domain not in self._generated:
            self._generated.add(domain)
            output = self._run("generator", task_builders.generate_task(self._evidence, domain, None), domain.id)
            self._documents |= by_digest(manifest := json_bytes(task_builders.manifest_of(output)))
            self._revision.datasets[domain.id] = events.Generated(
                id=domain.id,
                phase=domain.phase,
                domain=domain,
                manifest=sha256(manifest),
                payload_sha256=sha256(manifest),
                receipt=output.result.receipt,
            )

    def _check(self, check: Check) -> None:
        if check.domain:
            self._generate(check.domain)
        for fit in check.fits:
            for replica in fit.replica_ids:
                if not self._revision.has_outcome(replica):
                    self._fit(fit, replica)
        result = self._run("generator", task_builders.check_task(self._evidence, check), check.id).result
        self._revision.checks[check.id] = events.CheckRun(
            id=check.id, phase=None, report=result.document, files=result.output, receipt=result.receipt
        )

    def _fit(self, fit: Fit, replica: str) -> None:
        evidence = self._evidence
        if fit.given not in self._revision.checks and isinstance(check := self._cells.get(fit.given or ""), Check):
            self._check(check)
        self._generate(fit.domain)
        labels = (
            self._run("generator", task_builders.label_task(evidence, fit), replica) if evidence.study.label else None
        )
        order = task_builders.order_for(evidence, fit, replica, labels)
        order = order.model_copy(update={"resources": order.resources.model_copy(update={"minutes": None})})
        release = events.Released(
            id=replica,
            phase=order.phase,
            domain=fit.domain,
            arm=fit.arm,
            oracle=fit.oracle,
            order=sha256(json_bytes(order)),
        )
        with OracleSession(self._workers, evidence, release) as oracle:
            result = self._run("trainer", order, replica, oracle if fit.oracle else None).result
        self._revision.failed_jobs.pop(replica, None)
        self._revision.fits[replica] = events.FitFinished(
            id=replica,
            phase=order.phase,
            order=release.order,
            files=result.output,
            measurements=result.document,
            replay=result.replay,
            receipt=result.receipt,
        )
        self._revision.transcripts[replica] = oracle.transcript
