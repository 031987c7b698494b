"""Finding damage in a run's `evidence` folder. That is only a copy, so the roles can make it again."""

from collections.abc import Iterator
from contextlib import contextmanager

from sealroom._base.errors import EvidenceError, InputError
from sealroom.audit.context import Audit
from sealroom.audit.integrity_checks import check_artifacts, inputs_are_public
from sealroom.ledger.state import LedgerState
from sealroom.ledger.stored_evidence import CHECKPOINT, ENTRIES, TRANSCRIPTS, EvidenceFolder
from sealroom_cli.run import inputs
from sealroom_cli.run.evidence_copy import EARLIER_CHECKPOINT


def damage_in(stored: EvidenceFolder) -> str | None:
    """The first fault in the folder, if it has one. No command may be writing to it."""
    if not stored.exists():
        return None
    audit = Audit(stored)
    try:
        audit.checkpoint = stored.checkpoint()
        length = sum(len(line) + 1 for line, _ in stored.checked(audit.checkpoint, audit.log, role_signatures=False))
        check_artifacts(audit)
    except EvidenceError as error:
        return str(error)
    ended = any(revision.ended for revision in audit.log.state.revisions[-1:])  # Else the next write trims these.
    if ended and (stored.size(ENTRIES), stored.size(TRANSCRIPTS)) != (length, audit.accounted[TRANSCRIPTS]):
        return "it holds more than its checkpoint covers"
    return None


@contextmanager
def starting_again(stored: EvidenceFolder) -> Iterator[None]:
    """Within the block the folder counts as empty, but for its intact artifacts, so a conductor fills it again."""
    checkpoint, earlier = stored.path / CHECKPOINT, stored.path / EARLIER_CHECKPOINT
    for file in stored.files.folder.glob("[0-9a-f]" * 64):
        if not stored.files.intact(file.name):
            file.unlink()
    checkpoint.replace(earlier)
    try:
        yield
    finally:
        if not checkpoint.exists():
            earlier.replace(checkpoint)


def restore_public_inputs(stored: EvidenceFolder, state: LedgerState, given: inputs.Inputs) -> None:
    """Put back the inputs that belong in the evidence, from those that were `given` again."""
    at_hand = {each.digest: each for each in given.values()}
    for registration in (revision.registration for revision in state.revisions):
        for name, digest in registration.inputs.items():
            if not stored.has(digest) and inputs_are_public(stored, registration):
                if digest not in at_hand:
                    raise InputError(f"{stored.path} has lost the input {name}. Give it again with --input.")
                inputs.keep({name: at_hand[digest]}, stored.files)
