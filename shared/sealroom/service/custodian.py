"""A custodian of domains makes them, releases each fit's data, and examines the results beside the truth.

The generator is the custodian before the freeze, and the confirmer after it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sealroom._base.blobs import Blobs
from sealroom._base.encoding import by_digest, json_bytes, sha256
from sealroom.evaluation import job_keys
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import Action, PlanState, Step
from sealroom.ledger import events
from sealroom.ledger.state import Revision
from sealroom.service.app import Caller
from sealroom.service.batch import Batch
from sealroom.service.messages import CellRequest, Orders
from sealroom.service.role import RoleProcess
from sealroom.service.transfers import add_delivery_routes
from sealroom.study.outputs import WEIGHTS_FILE
from sealroom.study.plan import Cell, Check, Domain, Fit
from sealroom.workers import task_builders
from sealroom.workers.pool import Output
from sealroom.workers.tasks import ExamineTask

C = TypeVar("C", bound=Cell)
SecretOf = Callable[[Evidence, Domain], bytes | None]


class Custodian:
    def __init__(self, role: RoleProcess, secret_of: SecretOf = lambda *_: None) -> None:
        self.role = role
        self._secret_of = secret_of
        self._delivered: dict[events.Role, set[str]] = defaultdict(set)
        for handler in (self.generate, self.check, self.release, self.score):
            role.app.post(f"/{handler.__name__}")(handler)
        add_delivery_routes(role.app, role.store, role.log_call)

    def generate(self, request: CellRequest, caller: Caller) -> None:
        with self.role.batch(caller) as batch:
            for evidence, domain, _ in self._due(batch, "generate", request, Domain):
                key = job_keys.dataset_key(evidence, domain)
                if _keeps(batch, evidence, key, "datasets", domain.id):
                    continue
                task = task_builders.generate_task(evidence, domain, self._secret_of(evidence, domain))
                with batch.recording_failure("generate", domain.id, domain.phase, evidence.revision.number):
                    output = self.role.workers.run(task, self.role.blob, domain.id)
                    manifest = json_bytes(task_builders.manifest_of(output))
                batch.keep(output.blobs, by_digest(manifest))
                event = events.Generated(
                    id=domain.id,
                    phase=domain.phase,
                    domain=domain,
                    manifest=sha256(manifest),
                    payload_sha256=output.result.payload_sha256 or sha256(manifest),
                    receipt=output.result.receipt,
                    replay=output.result.replay,
                    key=key,
                )
                batch.record(event, evidence.revision.number, by_digest(manifest))

    def check(self, request: CellRequest, caller: Caller) -> None:
        with self.role.batch(caller) as batch:
            for evidence, check, _ in self._due(batch, "check", request, Check):
                key, phase = job_keys.check_key(evidence, check), check.domain.phase if check.domain else None
                if _keeps(batch, evidence, key, "checks", check.id):
                    continue
                with batch.recording_failure("check", check.id, phase, evidence.revision.number):
                    output = self._examine(task_builders.check_task(evidence, check), check.id, {})
                event = events.CheckRun(
                    id=check.id,
                    phase=phase,
                    report=output.result.document,
                    files=output.result.output,
                    receipt=output.result.receipt,
                    replay=output.result.replay,
                    key=key,
                )
                batch.record(event, evidence.revision.number, output.blobs)

    def release(self, request: CellRequest, caller: Caller) -> Orders:
        """Charge each replica's labels, and only then deliver them. Asked again, deliver again and charge nothing."""
        fits: list[tuple[str, ...]] = []
        truth: list[str] = []
        with self.role.batch(caller) as batch:
            for evidence, plan, step, _ in self._steps(batch, "fit", request):
                fit = plan.cell(step, Fit)
                releases = [self._release(batch, evidence, fit, replica) for replica in fit.replica_ids]
                fits.append(tuple(release.order for release in releases if release.kept_from is None))
                truth += evidence.manifest(fit.domain).oracle.values() if fit.oracle and fits[-1] else ()
            batch.commit()
            self._deliver("oracle", truth)
            all_orders = [order for orders in fits for order in orders]
            files = [file for order in all_orders for file in evidence.document(order)["files"].values()]
            self._deliver("trainer", [*files, *all_orders])
        return Orders(fits=tuple(fits))

    def score(self, request: CellRequest, caller: Caller) -> None:
        ahead: Blobs | None = None
        with self.role.batch(caller) as batch:
            for evidence, fit, replica in self._due(batch, "score", request, Fit):
                key = job_keys.score_key(evidence, fit, replica)
                if _keeps(batch, evidence, key, "scores", replica):
                    continue
                if ahead is None:
                    ahead = self._files_in_one_call(evidence, request.ids[request.ids.index(replica) :])
                with batch.recording_failure("score", replica, fit.domain.phase, evidence.revision.number):
                    output = self._examine(task_builders.score_task(evidence, fit, replica), replica, ahead)
                trained = evidence.revision.fits[replica]
                event = events.Scored(
                    id=replica,
                    phase=fit.domain.phase,
                    weights=trained.files[WEIGHTS_FILE] if evidence.opened.format == 1 else trained.weights,
                    report=output.result.document,
                    receipt=output.result.receipt,
                    replay=output.result.replay,
                    key=key,
                )
                batch.record(event, evidence.revision.number, by_digest(output.document))

    def _steps(
        self, batch: Batch, action: Action, request: CellRequest
    ) -> Iterator[tuple[Evidence, PlanState, Step, bool]]:
        """Each step in turn, and whether it is still to be done. One that this role's own plan lacks is refused."""
        seen = None
        for step in batch.in_turn(Step(action, cell, self.role.name) for cell in request.ids):
            if seen is not self.role.ledger.latest_append:  # Another call may have done this step meanwhile.
                seen = self.role.ledger.latest_append
                evidence, plan = self.role.current_plan()
            with self.role.follower.lock:
                due = plan.expect(step)
            yield evidence, plan, step, due

    def _due(
        self, batch: Batch, action: Action, request: CellRequest, kind: type[C]
    ) -> Iterator[tuple[Evidence, C, str]]:
        """The cell and the ID of each step that is still to be done."""
        for evidence, plan, step, due in self._steps(batch, action, request):
            if due:
                yield evidence, plan.cell(step, kind), step.id
            else:
                batch.log_repeat(f"POST /{action}", step.id)

    def _release(self, batch: Batch, evidence: Evidence, fit: Fit, replica: str) -> events.Released:
        if released := evidence.revision.releases.get(replica):
            batch.log_repeat("POST /release", replica)
            return released
        labels = None
        with batch.recording_failure("label", replica, fit.domain.phase, evidence.revision.number):
            if evidence.study.label:
                task = task_builders.label_task(evidence, fit)
                for digest in task.given.values():  # A worker can be given the path only of what is already here.
                    self.role.blob(digest)
                labels = self.role.workers.run(task, self.role.blob, replica)
            terms = task_builders.order_for(evidence, fit, replica, labels)
        order = json_bytes(terms)

        def ended(revision: Revision) -> events.Released | None:
            done = all(each in revision.fits for each in fit.replica_ids)
            return (
                revision.releases.get(replica) if done or (fit.may_fail and revision.final_failure(replica)) else None
            )

        same = evidence.revision.earlier(terms.key, ended)
        batch.keep(labels.blobs if labels else {}, by_digest(order))
        event = events.Released(
            id=replica,
            phase=fit.domain.phase,
            domain=fit.domain,
            arm=fit.arm,
            oracle=fit.oracle,
            order=sha256(order),
            may_fail=fit.may_fail,
            key=terms.key,
            kept_from=same[0].number if same else None,
            replay=labels.result.replay if labels else None,
            receipt=labels.result.fingerprinted_receipt if labels else None,
        )
        charges = labels.result.charges if labels else {}
        batch.record(event, evidence.revision.number, by_digest(order), charges=charges)
        return event

    def _deliver(self, peer: events.Role, digests: Iterable[str]) -> None:
        new = [digest for digest in dict.fromkeys(digests) if digest not in self._delivered[peer]]
        if new:  # A confirmer has no oracle among its peers.
            self.role.peers[peer].deliver(new, self.role.store.blob)
        self._delivered[peer].update(new)

    def _files_in_one_call(self, evidence: Evidence, replicas: Iterable[str]) -> Blobs:
        """As many of these fits' files, from the first, as the trainer sends at once."""
        finished = filter(None, map(evidence.revision.fits.get, replicas))
        wanted, drafts = (digest for fit in finished for digest in fit.files.values()), self.role.store.files.drafts()
        drafts.update(next(self.role.peers["trainer"].fetch_batches(wanted, drafts)))
        return drafts

    def _examine(self, task: ExamineTask, name: str, at_hand: Blobs) -> Output:
        peers, wanted = self.role.peers, [digest for fit in task.fits for digest in fit.files.values()]
        fetched = peers["trainer"].fetch((digest for digest in wanted if digest not in at_hand), self.role.store.files)
        fetched.update({digest: at_hand[digest] for digest in wanted if digest in at_hand})
        if transcripts := [digest for fit in task.fits for digest in fit.transcript_digests()]:
            for batch in peers["oracle"].fetch_batches(transcripts, fetched):
                fetched.update(batch)
        return self.role.workers.run(task, self.role.blob, name, held=fetched)


def _keeps(batch: Batch, evidence: Evidence, key: str | None, results: str, cell: str) -> bool:
    """Record an earlier revision's result as this one's, if its field `results` has one with the same key."""
    if same := evidence.revision.earlier(key, lambda revision: getattr(revision, results).get(cell)):
        batch.record(same[1].model_copy(update={"kept_from": same[0].number}), evidence.revision.number)
    return same is not None
