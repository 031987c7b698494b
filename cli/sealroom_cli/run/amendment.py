"""The ledger entry by which a request amends a run."""

from sealroom._base.encoding import by_digest, sha256
from sealroom._base.errors import EvidenceError, InputError
from sealroom.evaluation.amendments import changes_between, difference
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger import rules
from sealroom.ledger.events import Amends, Registered
from sealroom.ledger.state import Revision
from sealroom_cli.run.request import RunRequest


def amendment_for(
    evidence: Evidence, request: RunRequest, reason: str, after_results: bool
) -> tuple[Registered, list[bytes]]:
    """The entry and its artifacts. Raises if the ledger would refuse it, or if it changes nothing."""
    parent, blobs = evidence.revision, by_digest(*request.artifacts)
    event = request.event.model_copy(update={} if request.inputs else {"inputs": parent.registration.inputs})
    proposed = Evidence(evidence.opened, Revision(0, event), lambda d: blobs[d] if d in blobs else evidence.read(d))
    changes = changes_between(evidence, proposed)
    document = difference(changes)
    amends = Amends(
        parent=parent.registration.protocol, reason=reason, difference=sha256(document), after_results=after_results
    )
    event = event.model_copy(update={"amends": amends})
    try:
        rules.amended(parent, event)
    except EvidenceError as error:
        raise InputError(str(error)) from None
    if not changes and evidence.source:  # Otherwise it at least puts the code on record.
        raise InputError(f"{request.source} changes nothing in the run's current protocol or code")
    return event, [*blobs.values(), document]
