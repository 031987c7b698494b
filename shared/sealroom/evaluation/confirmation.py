"""Commit, then reveal: the authorization that names a future pulse, its public witness, and the seeds that follow.

The confirmer makes these documents with the functions here, and an auditor checks them with the same ones.
"""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime

from sealroom._base.encoding import Digest, Frozen, json_bytes
from sealroom._base.errors import EvidenceError
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.provenance.code import code_of
from sealroom.external.beacon.seeds import KDF, derive_seed
from sealroom.external.beacon.target import Target
from sealroom.external.beacon.verify import PulseRecord, verify_pulse
from sealroom.external.sigstore.verify import verify_witness
from sealroom.external.trust import TrustRoots, production_roots
from sealroom.ledger.events import FileDigests
from sealroom.study.protocol import ConfirmationRules, RuntimePart, Standing

REHEARSAL_DELAY = timedelta(seconds=1)


class Authorization(Frozen):
    """All that was fixed before anyone could know the confirmation seeds."""

    study: str
    standing: Standing
    protocol: Digest
    selection: Digest
    checkpoints: dict[str, FileDigests]
    code: Digest | None
    runtimes: dict[RuntimePart, list[str]]
    ledger_checkpoint: str
    """The ledger's signed checkpoint, from after the freeze."""
    domains: int
    kdf: str = KDF
    failure_policy: Literal["retry-same-uri; invalid-evidence-ends-the-attempt; a-poor-result-is-final"] = (
        "retry-same-uri; invalid-evidence-ends-the-attempt; a-poor-result-is-final"
    )
    target: Target


class WitnessStatement(Frozen):
    """The statement whose hash goes to the public log. A rehearsal has no repository and no commit."""

    repository: str
    commit: str
    authorization: Digest
    ledger_checkpoint: str
    pulse_uri: str
    pulse_time: AwareDatetime


class FailureReceipt(Frozen):
    """The beacon's replies that ended an attempt, byte for byte."""

    authorization: Digest
    reason: str
    replies: PulseRecord


def rules_of(evidence: Evidence) -> ConfirmationRules:
    if (rules := evidence.common_protocol.confirmation) is None:
        raise EvidenceError("the plan has a freeze, but the protocol has no [confirmation] table")
    return rules


def delay_of(evidence: Evidence) -> timedelta:
    """How far ahead an authorization looks for its pulse."""
    rules = rules_of(evidence)
    hours = rules.delay_hours + rules.publishing_hours
    return timedelta(hours=hours) if evidence.standing == "canonical" else REHEARSAL_DELAY


def witness_deadline(evidence: Evidence) -> datetime | None:
    """When the witness is due. A rehearsal has no deadline, since it must resume however long it was stopped."""
    if evidence.standing != "canonical":
        return None
    return authorization_in(evidence)[1].target.time - timedelta(hours=rules_of(evidence).delay_hours)


def authorization_for(evidence: Evidence, target: Target, ledger_checkpoint: str) -> Authorization:
    revision, code = evidence.revision, code_of(evidence)
    if revision.freeze is None:
        raise EvidenceError("an authorization needs a freeze")
    return Authorization(
        study=evidence.opened.study,
        standing=evidence.standing,
        protocol=revision.registration.protocol,
        selection=revision.freeze.selection,
        checkpoints={fit.id: fit.files for fit in revision.fits.values() if fit.phase != "confirmation"},
        code=code.identity if code else None,
        runtimes=revision.runtimes_at_freeze,
        ledger_checkpoint=ledger_checkpoint,
        domains=rules_of(evidence).domains,
        target=target,
    )


def authorization_in(evidence: Evidence) -> tuple[str, Authorization]:
    """The ledger's authorization and its hash."""
    if (authorized := evidence.revision.authorization) is None:
        raise EvidenceError("no pulse has been authorized")
    return authorized.authorization, evidence.record(Authorization, authorized.authorization)


def statement_of(evidence: Evidence) -> WitnessStatement:
    (digest, authorization), code = authorization_in(evidence), code_of(evidence)
    committed = evidence.revision.commits.get("authorization")
    return WitnessStatement(
        repository=code.repository if code else "",
        commit=committed.commit if committed else "",
        authorization=digest,
        ledger_checkpoint=authorization.ledger_checkpoint,
        pulse_uri=authorization.target.uri,
        pulse_time=authorization.target.time,
    )


def witnessed_time(evidence: Evidence, bundle: bytes, roots: TrustRoots) -> datetime:
    """The time by which a Sigstore bundle proves that the authorization was public, which must be early enough."""
    time, deadline = verify_witness(bundle, json_bytes(statement_of(evidence)), roots), witness_deadline(evidence)
    if deadline and time > deadline:
        raise EvidenceError(
            f"the witness dates from {time}, less than {rules_of(evidence).delay_hours} hours before its pulse. "
            f"It was due by {deadline}"
        )
    return time


def has_own_roots(evidence: Evidence) -> bool:
    """Whether a canonical run used other trust roots than this release's. The operator may hold their keys."""
    code, revision, shipped = code_of(evidence), evidence.revision, production_roots()
    logged = (event for event in (revision.timestamp, revision.witness) if event)
    later = [evidence.record(TrustRoots, event.roots) for event in logged]
    return code is not None and any(roots != shipped for roots in (code.outside.roots, *later))


def seeds_from(evidence: Evidence, record: PulseRecord) -> list[bytes]:
    """Verify the beacon's replies against the authorization, and derive each domain's secret seed."""
    (digest, authorization), commit = authorization_in(evidence), statement_of(evidence).commit
    pulse = verify_pulse(record, authorization.target)
    return [
        derive_seed(pulse.output_value, digest, commit, authorization.target.uri, index)
        for index in range(authorization.domains)
    ]


def secret_of(evidence: Evidence, commitment: str) -> bytes | None:
    """The seed behind one of the open pulse's commitments. A holdout has none."""
    if (freeze := evidence.revision.freeze) and freeze.holdout:
        return None
    opened = evidence.revision.pulse
    if opened is None or commitment not in opened.commitments:
        raise EvidenceError(f"no open pulse gives the commitment {commitment}")
    seeds = seeds_from(evidence, evidence.record(PulseRecord, opened.evidence))
    return seeds[opened.commitments.index(commitment)]
