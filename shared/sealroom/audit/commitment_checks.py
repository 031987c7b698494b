"""The checks of what binds the operator: amendments, the repository, the witness, the pulse and other attempts."""

from sealroom._base.encoding import json_bytes, sha256
from sealroom._base.text import counted
from sealroom.audit.context import Audit
from sealroom.audit.kept_checks import check_parts
from sealroom.evaluation.amendments import chain_of, describe
from sealroom.evaluation.confirmation import (
    FailureReceipt,
    authorization_for,
    authorization_in,
    rules_of,
    seeds_from,
    statement_of,
    witnessed_time,
)
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import plan_of
from sealroom.evaluation.provenance.attempts import attempts_of, check_published
from sealroom.evaluation.provenance.code import Code, code_of, proof_of
from sealroom.evaluation.provenance.pilot import PilotChain
from sealroom.evaluation.provenance.timestamp import registered_time
from sealroom.external.beacon.seeds import seed_commitment
from sealroom.external.beacon.verify import PulseRecord, pulse_tests, verify_pulse
from sealroom.external.trust import TrustRoots, production_roots


def check_amendments(audit: Audit) -> list[str]:
    chain = []
    for evidence in audit.revisions:
        with audit.blaming(evidence.revision.registration):
            chain = chain_of(evidence, diffs=evidence is audit.revisions[-1])
    check_parts(audit)
    lines = (line for link in chain for line in (str(link), *(f"  {t}" for c in link.changes for t in describe(c))))
    return [f"{len(chain) or 'none'} on record", *lines]


def check_code(audit: Audit) -> str | list[str]:
    found = []
    for evidence in audit.revisions:
        with audit.blaming(evidence.revision.registration):
            if (code := code_of(evidence)) is None:
                continue
            found.append(f"{counted(len(code.files), 'scientific file')} of {code.repository} at {code.commit}")
        if evidence in audit.recomputable and _check_pilot(audit, evidence, code):
            found.append(
                "the pilot was reproduced on a second node, and its result, registry and activation commits hold"
            )
        if (committed := evidence.revision.commits.get("authorization")) and evidence.revision.authorization:
            with audit.blaming(committed):
                document = evidence.read(evidence.revision.authorization.authorization)
                proof = proof_of(evidence, committed)
                check_published(proof.commit(committed.commit), document, code, proof.commit)
            for other in audit.origin.authorizations.get(document, []) if audit.origin else []:
                audit.require(
                    other == committed.commit, committed, f"{other} added the authorization too: another draw"
                )
            found.append(f"{committed.commit} holds the same code, and adds the authorization")
        if audit.origin:
            commits = [code.commit, *(committed.commit for committed in evidence.revision.commits.values())]
            for commit in commits:
                pushed = commit in audit.origin.history
                audit.require(pushed, evidence.revision.registration, f"the commit {commit} is not on your origin/main")
    if found and audit.origin:
        found.append(f"these commits are on your origin/main, which is at {audit.origin.tip.id}")
    elif found:
        audit.unanchored.append(
            "That these commits are on origin/main is the operator's word, and later attempts are not listed. "
            "Clone the repository, and give the clone to --repository."
        )
    return found or "only a canonical run has commits"


def _check_pilot(audit: Audit, evidence: Evidence, code: Code) -> bool:
    """Check the pilot's commits and say whether there were any. The plan's step refuses work done without them."""
    committed = evidence.revision.commits.get("pilot")
    if committed is None:
        return False
    with audit.blaming(committed):
        proof = proof_of(evidence, committed)
        PilotChain(evidence, code).check(proof.commit(committed.commit), proof.commit)
        pilots = plan_of(evidence).pilots
    later = [release for release in evidence.revision.releases.values() if release.phase != "pilot"]
    audit.require(pilots, committed, "the plan has no pilot to activate")
    for release in later[:1]:
        audit.require(
            audit.entry(release).index > audit.entry(committed).index, release, "the pilot was not yet activated"
        )
    return True


def check_timestamps(audit: Audit) -> str | list[str]:
    """The ledger's rules have already refused any work that came before its revision's timestamp."""
    found = []
    for evidence in audit.revisions:
        if stamp := evidence.revision.timestamp:
            with audit.blaming(stamp):
                statement, bundle = evidence.read(stamp.statement), evidence.read(stamp.bundle)
                time = registered_time(evidence, statement, bundle, audit.anchors.roots or production_roots())
            audit.require(time == stamp.time, stamp, "it misquotes its bundle")
            which = f"revision {evidence.revision.number}'s" if audit.revisions[1:] else "the"
            found.append(
                f"a public log held the hashes of {which} protocol, code and inputs by {time}, "
                "and all work under them was recorded after that"
            )
    if found:
        audit.unanchored.append(
            "A timestamp does not show that nobody had run the study before it, or registered other versions too."
        )
    elif audit.opened.standing == "canonical":
        audit.unanchored.append("No outside timestamp shows that the protocol came before the results.")
    return found or "the registration has no public timestamp"


def check_authorizations(audit: Audit) -> str | list[str]:
    times = []
    for evidence in audit.revisions:
        revision = evidence.revision
        freeze, authorized, witness = revision.freeze, revision.authorization, revision.witness
        if not (freeze and authorized) or freeze.kept_from is not None:
            continue
        with audit.blaming(authorized):
            authorization = authorization_in(evidence)[1]
            target, checkpoint = authorization.target, authorization.ledger_checkpoint
            implied = authorization_for(evidence, target, checkpoint)
            covered = audit.check_extends(checkpoint, "the authorization's checkpoint")
        audit.require_equal(authorized, "the authorization", authorization, implied)
        audit.require(authorized.pulse_uri == target.uri, authorized, "its authorization names another pulse")
        audit.require(
            target.rule == rules_of(evidence).timestamp_rule, authorized, "its timestamp rule is not the protocol's"
        )
        audit.require(audit.entry(freeze).time < target.time, authorized, "its pulse was due before the freeze")
        audit.require(covered > audit.entry(freeze).index, authorized, "its checkpoint is from before the freeze")
        if witness:
            with audit.blaming(witness):
                roots = _roots(audit) or evidence.record(TrustRoots, witness.roots)
                time = witnessed_time(evidence, evidence.read(witness.bundle), roots)
                statement = sha256(json_bytes(statement_of(evidence)))
            audit.require((statement, time) == (witness.statement, witness.time), witness, "it misquotes its bundle")
            hours = (target.time - time).total_seconds() / 3600
            times.append(f"entries 0 to {covered - 1} were in a log by {time}, {hours:z.1f} hours before the pulse")
    return times or "this run has none"


def check_pulses(audit: Audit) -> str:
    roots, opened = _roots(audit), []
    for evidence in audit.revisions:
        if failure := evidence.revision.failure:
            with audit.blaming(failure):
                receipt = evidence.record(FailureReceipt, failure.receipt)
                target = authorization_in(evidence)[1].target
            steps = pulse_tests(receipt.replies, target.accepted, target)
            audit.require(any(step.outcome != "passed" for step in steps), failure, "its receipt holds a valid pulse")
            return f"the attempt ended in a failure receipt: {failure.reason}"
        if pulse := evidence.revision.pulse:
            with audit.blaming(pulse):
                target = authorization_in(evidence)[1].target
                replies = evidence.record(PulseRecord, pulse.evidence)
                verify_pulse(replies, target, roots.beacon if roots else None)
                commitments = tuple(map(seed_commitment, seeds_from(evidence, replies)))
            audit.require(commitments == pulse.commitments, pulse, "the pulse gives other confirmation seeds")
            opened.append(target.uri)
    if opened and not roots:
        audit.unanchored.append("The run chose its own beacon, so the operator may have known the seeds in advance.")
    return (
        f"the confirmation seeds come from {' and '.join(dict.fromkeys(opened))}"
        if opened
        else "this run opened no pulse"
    )


def list_attempts(audit: Audit) -> list[str]:
    evidence = audit.revisions[-1]
    with audit.blaming(evidence.revision.registration):
        attempts = attempts_of(evidence, audit.origin)
    return [f"{len(attempts) or 'none'} on record", *map(str, attempts)]


def _roots(audit: Audit) -> TrustRoots | None:
    """The roots to judge pulses and timestamps by. For canonical standing, never those that came with the evidence."""
    return audit.anchors.roots or (production_roots() if audit.opened.standing == "canonical" else None)
