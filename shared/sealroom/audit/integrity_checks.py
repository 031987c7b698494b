"""The checks that need no study: these are the bytes that were signed, all of them, and nothing else."""

import json
from dataclasses import replace

from sealroom._base.encoding import sha256
from sealroom._base.errors import EvidenceError
from sealroom._base.framing import LENGTH_BYTES
from sealroom._base.text import counted
from sealroom.audit.bundle import FORMAT, VERSION
from sealroom.audit.context import Audit
from sealroom.ledger.entries import Entry
from sealroom.ledger.events import Answered, Call, DevelopmentFrozen, Registered
from sealroom.ledger.stored_evidence import CHECKPOINT, ENTRIES, TRANSCRIPTS, StoredEvidence, artifact_name


def check_entries(audit: Audit) -> str:
    stored, log = audit.stored, audit.log
    audit.checkpoint, length = stored.checkpoint(), 0
    for line, entry in stored.checked(audit.checkpoint, log, role_signatures=True):
        length += len(line) + 1
        if not isinstance(entry.statement.event, Call | Answered):
            audit.remember(entry)
        if isinstance(entry.statement.event, DevelopmentFrozen):
            revision = log.state.revisions[-1].copy()
            audit.at_freeze[revision.number] = replace(revision, freeze=None)
    audit.accounted |= {CHECKPOINT: len(audit.checkpoint.encode()), ENTRIES: length}
    size = log.tree.size
    return f"{size:,} entries are signed by their roles, in order, within budget and under the ledger's checkpoint"


def check_anchors(audit: Audit) -> str:
    keys, notes = audit.anchors.keys, audit.anchors.checkpoints
    if keys and str(audit.key) not in map(str, keys):
        raise EvidenceError(f"entry 0 names the ledger key {audit.key}, which is not one that you trust")
    if not (keys or notes):
        audit.unanchored.append(
            "The ledger's key came from the evidence itself, so anyone could have made all of this. "
            "Get the key or a checkpoint from somewhere else, and give it to --trust."
        )
        return "no trusted key or checkpoint was given"
    if not notes:
        audit.unanchored.append("With no trusted checkpoint, whoever holds the keys could have rewritten the history.")
        return "the ledger's key is the one that you trust"
    audit.anchors.check_copied(audit.key)
    size = max(audit.check_extends(note, "the checkpoint that you trust") for note in notes)
    if size < audit.log.tree.size:
        audit.unanchored.append(f"Whoever holds the keys could have rewritten the history from entry {size} on.")
    return f"the first {size:,} entries are those of the checkpoint that you trust"


def check_artifacts(audit: Audit) -> str:
    transcripts, answers, length = audit.stored.transcripts(), 0, 0
    files: dict[str, int] = {}
    for entry in map(Entry.model_validate_json, audit.stored.lines(audit.checkpoint)):
        event = entry.statement.event
        try:
            if isinstance(event, Answered):
                answers += 1
                for what, digest in (("query", event.query), ("reply", event.reply)):
                    if sha256(said := next(transcripts, b"")) != digest:
                        raise EvidenceError(f"the {what} {digest} is not in its place in {TRANSCRIPTS}")
                    length += LENGTH_BYTES + len(said)
                continue
            for _, digest in event.artifacts_by_keeper():
                if (name := artifact_name(digest)) not in files:
                    files[name] = audit.stored.checked_size(digest)
        except EvidenceError as error:
            raise EvidenceError(f"entry {entry.index}: {error}") from error
    audit.published = set(files)
    files |= _check_inputs(audit)
    audit.accounted |= {TRANSCRIPTS: length, **files}
    exchanges = f" and {counted(answers, 'exchange')} with the oracle" if answers else ""
    withheld = f". Held by hash only: {', '.join(audit.withheld)}" if audit.withheld else ""
    return f"{len(files):,} files{exchanges} match their hashes{withheld}"


def _check_inputs(audit: Audit) -> dict[str, int]:
    """Check the inputs that the evidence holds, and note those that it does not. Gives each file's size."""
    sizes, withheld = {}, []
    for revision in audit.log.state.revisions:
        registration = revision.registration
        for name, digest in registration.inputs.items():
            if not (audit.stored.has(digest) or inputs_are_public(audit.stored, registration)):
                withheld.append(name)
            elif artifact_name(digest) not in sizes:
                try:
                    sizes[artifact_name(digest)] = audit.stored.checked_size(digest)
                except EvidenceError as error:
                    raise EvidenceError(f"the input {name}: {error}") from error
    audit.withheld = list(dict.fromkeys(withheld))
    return sizes


def inputs_are_public(stored: StoredEvidence, registration: Registered) -> bool:
    """Whether a protocol publishes its inputs. This needs no study."""
    try:
        return json.loads(stored.read(registration.protocol)).get("public_inputs") is True
    except (AttributeError, RecursionError, ValueError):
        raise EvidenceError("the protocol is not a JSON object") from None


def check_nothing_else(audit: Audit) -> str:
    stored = audit.stored
    if stored.size(ENTRIES) != audit.accounted[ENTRIES]:
        raise EvidenceError(f"entry {audit.log.tree.size} was appended: the checkpoint does not cover it")
    for name in stored.names():
        if name not in audit.accounted and (name, stored.size(name)) != (FORMAT, len(VERSION)):
            raise EvidenceError(f"no entry calls for the file {name[:200]!r}")
    for name, size in audit.accounted.items():
        if stored.size(name) != size:
            raise EvidenceError(f"{name} is missing, or is not the {size:,} bytes that the entries call for")
    return "the entries call for every file, and for all of each"
