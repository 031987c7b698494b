"""The check of a test set's owner: what they were asked, and that they signed the scores. It needs no study."""

from sealroom._base.encoding import json_bytes, sha256
from sealroom._base.errors import EvidenceError
from sealroom.audit.context import Audit
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.owner import check_reply, reply_in, request_for, request_in, vouching_of


def check_owner(audit: Audit) -> list[str]:
    for evidence in audit.revisions:
        _check_revision(audit, evidence)
    trusted, vouching = audit.anchors.owners, vouching_of(audit.revisions[-1])
    if vouching is None:
        if trusted:
            raise EvidenceError("you trust a test set's owner, but this protocol names none, so none vouches for it")
        return ["the operator held all the data"]
    if trusted and not any(key == vouching.owner and data in (None, vouching.commitment) for key, data in trusted):
        raise EvidenceError(
            f"the protocol names the owner {vouching.owner} and the test set {vouching.commitment[:16]}, "
            "which is not what you trust"
        )
    if vouching.answered is None:
        audit.unanchored.append("The test set's owner vouches for nothing in this run.")
    elif not trusted:
        audit.unanchored.append(
            "The owner's key came from the evidence itself, so the operator could be that owner. "
            "Get the key from the owner, and give it to --trust."
        )
    return [vouching.sentence, f"Their key is {'the one that you trust' if trusted else vouching.owner}"]


def _check_revision(audit: Audit, evidence: Evidence) -> None:
    revision = evidence.revision
    for result in (*revision.checks.values(), *revision.scores.values()) if evidence.common_protocol.test_owner else ():
        audit.require(result.phase != "confirmation", result, f"{result.id} was for the test set's owner to score")
    if asked := revision.owner_request:
        with audit.blaming(asked):
            request = request_in(evidence)
            implied = request_for(evidence, request.jobs, request.checkpoint)
            size = audit.check_extends(request.checkpoint, "the checkpoint in the request to the owner")
        audit.require_equal(asked, "the request", request, implied)
        audit.require(asked.request == sha256(json_bytes(request)), asked, "the request is not in canonical form")
        first = next(each for each in revision.lineage() if each.owner_request == asked)
        audit.require(first.freeze and size > audit.entry(first.freeze).index, asked, "it leaves out the freeze")
    if replied := revision.owner_reply:
        with audit.blaming(replied):
            reply = reply_in(evidence)
            assert reply
            check_reply(evidence, reply)
        audit.require(replied.reply == sha256(json_bytes(reply)), replied, "the reply is not in canonical form")
