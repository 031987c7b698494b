"""Every draw that was asked for, in this ledger or in the run's repository, so that nobody reruns until lucky."""

from pydantic import AwareDatetime, BaseModel

from sealroom.canonical import sha256
from sealroom.decision import Attempt
from sealroom.errors import EvidenceError
from sealroom.evidence import Evidence
from sealroom.provenance.code import Code, code_of, proof_of
from sealroom.provenance.git import RECORDS, Commit
from sealroom.tlog.wire import parse

ATTEMPTS = f"{RECORDS}/authorizations.jsonl"
"""One authorization to a line, in canonical form. Lines are only ever added."""


def outcome_path(authorization: str) -> str:
    """Where an attempt's decision or failure receipt is published."""
    return f"{RECORDS}/outcomes/{authorization}.json"


# Other runs wrote these documents, perhaps with other releases, so only the fields that are listed get read.


class _Target(BaseModel):
    uri: str
    time: AwareDatetime


class _Authorization(BaseModel):
    study: str
    protocol: str
    target: _Target


class _Outcome(BaseModel):
    verdict: str = "failed"


def attempts_of(evidence: Evidence) -> list[Attempt]:
    """Oldest first. Those of the repository are as its last recorded commit shows them."""
    attempts: dict[str, Attempt] = {}
    if code := code_of(evidence):
        committed = evidence.revision.commits.get("authorization")
        commit = proof_of(evidence, committed).commit(committed.commit) if committed else code.first_commit
        attempts = {attempt.authorization: attempt for attempt in attempts_in(commit)}
    for revision in evidence.revision.lineage():
        if authorized := revision.authorization:
            outcome = revision.decision.verdict if revision.decision else "failed" if revision.failure else None
            document = evidence.read(authorized.authorization)
            attempts[authorized.authorization] = _attempt(document, "the authorization", outcome, revision.number)
    return list(attempts.values())


def attempts_in(commit: Commit) -> list[Attempt]:
    attempts = []
    for number, line in enumerate(lines_in(commit), 1):
        path = outcome_path(sha256(line))
        published = commit.read(path)
        outcome = parse(_Outcome, published, path).verdict if published else None
        attempts.append(_attempt(line, f"line {number} of {ATTEMPTS}", outcome, None))
    return attempts


def lines_in(commit: Commit) -> list[bytes]:
    return (commit.read(ATTEMPTS) or b"").splitlines()


def check_published(commit: Commit, authorization: bytes, code: Code) -> None:
    """The commit must hold this authorization, the run's code, and every attempt that came before."""
    code.check_held_by(commit)
    held = {attempt.authorization for attempt in attempts_in(commit)}
    for digest in map(sha256, [*lines_in(code.first_commit), authorization]):
        if digest not in held:
            raise EvidenceError(f"{ATTEMPTS} in the commit {commit.id} lacks the authorization {digest}")


def _attempt(document: bytes, what: str, outcome: str | None, revision: int | None) -> Attempt:
    authorization = parse(_Authorization, document, what)
    return Attempt(
        authorization=sha256(document),
        study=authorization.study,
        protocol=authorization.protocol,
        pulse_uri=authorization.target.uri,
        pulse_time=authorization.target.time,
        outcome=outcome,
        revision=revision,
    )
