"""Commit, then reveal: the authorization that names a future pulse, and the seeds that the pulse then gives."""

from typing import Literal

from sealroom.beacon.seeds import KDF, derive_seed
from sealroom.beacon.target import Target
from sealroom.beacon.verify import PulseRecord, verify_pulse
from sealroom.canonical import Digest, Frozen
from sealroom.errors import EvidenceError
from sealroom.evidence import Evidence
from sealroom.log.events import FileDigests
from sealroom.protocol import Standing


class Authorization(Frozen):
    """All that was fixed before anyone could know the confirmation seeds."""

    study: str
    standing: Standing
    protocol: Digest
    selection: Digest
    checkpoints: dict[str, FileDigests]
    domains: int
    kdf: str = KDF
    failure_policy: Literal["retry-same-uri; invalid-evidence-ends-the-attempt; a-poor-result-is-final"] = (
        "retry-same-uri; invalid-evidence-ends-the-attempt; a-poor-result-is-final"
    )
    commit: str = ""
    target: Target


def authorization_for(evidence: Evidence, target: Target) -> Authorization:
    revision, rules = evidence.revision, evidence.protocol.confirmation
    if revision.freeze is None or rules is None:
        raise EvidenceError("an authorization needs a freeze, and a protocol with a [confirmation] table")
    return Authorization(
        study=evidence.opened.study,
        standing=evidence.standing,
        protocol=revision.frozen.protocol,
        selection=revision.freeze.selection,
        checkpoints={fit.id: fit.files for fit in revision.fits.values() if fit.phase != "confirmation"},
        domains=rules.domains,
        target=target,
    )


def authorization_in(evidence: Evidence) -> tuple[str, Authorization]:
    """The ledger's authorization and its hash."""
    if (authorized := evidence.revision.authorization) is None:
        raise EvidenceError("no pulse has been authorized")
    return authorized.authorization, Authorization.model_validate_json(evidence.read(authorized.authorization))


def seeds_from(evidence: Evidence, record: PulseRecord) -> list[bytes]:
    """Verify the beacon's replies against the authorization, and derive each domain's secret seed."""
    digest, authorization = authorization_in(evidence)
    pulse = verify_pulse(record, authorization.target)
    return [
        derive_seed(pulse.output_value, digest, authorization.commit, authorization.target.uri, index)
        for index in range(authorization.domains)
    ]


def secret_of(evidence: Evidence, commitment: str) -> bytes:
    """The seed behind one of the open pulse's commitments."""
    opened = evidence.revision.pulse
    if opened is None or commitment not in opened.commitments:
        raise EvidenceError(f"no open pulse gives the commitment {commitment}")
    seeds = seeds_from(evidence, PulseRecord.model_validate_json(evidence.read(opened.evidence)))
    return seeds[opened.commitments.index(commitment)]
