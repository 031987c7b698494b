"""From the evidence to a worker's task, and from its result to the ledger's document, in a run or in `replay`."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sealroom._base.encoding import Frozen, exact_json, json_bytes, sha256
from sealroom._base.errors import EvidenceError, JobError
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.job_keys import fit_key
from sealroom.external.beacon.seeds import optimizer_seed
from sealroom.ledger.documents import Manifest, Order
from sealroom.ledger.events import Released, Role
from sealroom.study.plan import Check, Domain, Fit
from sealroom.study.protocol import view_of
from sealroom.workers import tasks

if TYPE_CHECKING:  # `verify` uses this module, also on systems where no worker can run.
    from sealroom.workers.pool import Output


def _common(evidence: Evidence, role: Role = "generator", view: type[Frozen] | None = None) -> dict[str, Any]:
    protocol = view_of(evidence.protocol, view) if view else evidence.protocol
    return {
        "study": evidence.opened.study,
        "view": protocol.model_dump(mode="json"),
        "access": evidence.protocol.access(role),
        "pretrained_models": evidence.protocol.pretrained_models if role != "oracle" else {},
        "fingerprint": evidence.takes_fingerprints,
        "portable_mode": evidence.portable_mode,
        "keeps_floats": evidence.keeps_floats,
    }


def generate_task(evidence: Evidence, domain: Domain, secret: bytes | None) -> tasks.GenerateTask:
    inputs = evidence.revision.registration.inputs
    return tasks.GenerateTask(
        **_common(evidence),
        files=inputs,
        domain=domain,
        secret=secret.hex() if secret else None,
        scripts=evidence.source.scripts if evidence.source else {},
        sealed_apart=evidence.opened.format >= 2,
    )


def manifest_of(output: "Output") -> Manifest:
    result = output.result
    manifest = Manifest(**result.files, summary=json.loads(output.document), also_public=result.also_public)
    for group in (manifest.public, manifest.oracle):
        if clash := [name for name in group if group[name] != manifest.files[name]]:
            raise JobError(f"the dataset has two different files named {clash[0]}")
    return manifest


def label_task(evidence: Evidence, fit: Fit) -> tasks.LabelTask:
    checks = evidence.revision.checks
    if fit.given and fit.given not in checks:
        raise EvidenceError(f"{fit.id} is given {fit.given}, but no earlier stage ran that check")
    given = checks[fit.given].files if fit.given else {}
    return tasks.LabelTask(**_common(evidence), files=evidence.manifest(fit.domain).files, fit=fit, given=given)


def order_for(evidence: Evidence, fit: Fit, replica: str, labels: "Output | None") -> Order:
    domain = fit.domain
    public, own = evidence.manifest(domain).public, labels.result.output if labels else {}
    if clash := [name for name in own if public.get(name, own[name]) != own[name]]:
        raise JobError(f"the labels of {replica} would replace the public file {clash[0]}")
    order = Order(
        id=replica,
        phase=domain.phase,
        revision=evidence.revision.number,
        **_common(evidence, "trainer", evidence.study.trainer_view),
        arm=fit.arm,
        seed=_seed_of(evidence, fit),
        may_fail=fit.may_fail,
        options=fit.options,
        files=public | own,
        resources=evidence.protocol.fit_resources,
    )
    if not evidence.keeps_floats:
        order = Order.model_validate_json(json_bytes(order.model_dump(mode="json")))
    return order.model_copy(update={"key": fit_key(evidence, fit, order)})


def _seed_of(evidence: Evidence, fit: Fit) -> str:
    """A fit's `job.seed`. The arms of one domain share the default, so that they can be compared in pairs."""
    domain = fit.domain
    if fit.seed is not None:
        return str(fit.seed)
    if evidence.opened.format == 1 or evidence.study.fits_get_domain_seed:
        return str(optimizer_seed(domain.seed)) if domain.phase == "confirmation" else domain.seed
    return str(int(sha256(f"sealroom fit seed {domain.phase} {domain.seed}".encode())[:8], 16))


def answer_task(evidence: Evidence, release: Released) -> tasks.AnswerTask:
    truth = evidence.manifest(release.domain).oracle
    return tasks.AnswerTask(**_common(evidence, "oracle", evidence.study.oracle_view), files=truth, arm=release.arm)


def typed_query(evidence: Evidence, query: bytes | str) -> bytes:
    """A query as the oracle records it. Raises `ValidationError` unless it is of the study's declared type."""
    typed = evidence.study.query.model_validate_json(query, strict=True).model_dump(mode="json")
    return exact_json(typed) if evidence.keeps_floats else json_bytes(typed)


def score_task(evidence: Evidence, fit: Fit, replica: str) -> tasks.ExamineTask:
    data = evidence.manifest(fit.domain).files
    return tasks.ExamineTask(**_common(evidence), files=data, check=None, fits=_finished(evidence, [(fit, replica)]))


def check_task(evidence: Evidence, check: Check) -> tasks.ExamineTask:
    data = evidence.manifest(check.domain).files if check.domain else {}
    fits = _finished(evidence, ((fit, replica) for fit in check.fits for replica in fit.replica_ids))
    return tasks.ExamineTask(**_common(evidence), files=data, check=check, fits=fits)


def _finished(evidence: Evidence, replicas: Iterable[tuple[Fit, str]]) -> tuple[tasks.FinishedFit, ...]:
    revision, fits = evidence.revision, []
    for fit, replica in replicas:
        if revision.final_failure(replica):
            continue
        if replica not in revision.fits:
            raise EvidenceError(f"the ledger has no weights for {replica}")
        files, transcript = revision.fits[replica].files, tuple(revision.transcript(replica))
        fits.append(tasks.FinishedFit(cell=fit, files=files, transcript=transcript))
    return tuple(fits)
