"""An operator who holds every key, and rewrites a finished run so that all its signatures and hashes still hold."""

import json
from datetime import datetime
from itertools import islice

from sealroom._base.encoding import by_digest, json_bytes, sha256
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.verdict import bind, decision_of
from sealroom.ledger import rules
from sealroom.ledger.documents import Decision
from sealroom.ledger.entries import Statement, entry_line
from sealroom.ledger.events import Answered
from sealroom.ledger.policy import ROLES
from sealroom.ledger.reader import ledger_verifier
from sealroom.ledger.state import LedgerState
from sealroom.ledger.stored_evidence import EvidenceFolder
from sealroom.service.identity import Identity
from sealroom.tlog.merkle import Frontier, leaf_hash
from sealroom.tlog.note import Checkpoint, Signer
from sealroom_cli.run.folder import RunFolder


class Forgery:
    """Change `entries`, which are plain JSON, and then `write`."""

    def __init__(self, run):
        folder = RunFolder(run)
        self.stored = folder.stored
        self.identities = {role: Identity.load(role, folder.home(role), folder.public_keys) for role in ROLES}
        self.entries = [json.loads(line) for line in self.stored.lines(self.stored.checkpoint())]
        self.blobs = {}

    def entry(self, kind, name=""):
        """The first entry of a kind whose ID starts with `name`."""
        events = ((entry, entry["statement"]["event"]) for entry in self.entries)
        return next(entry for entry, e in events if e["kind"] == kind and e.get("id", "").startswith(name))

    def event(self, kind, name=""):
        return self.entry(kind, name)["statement"]["event"]

    def put(self, value):
        data = value if isinstance(value, bytes) else json_bytes(value)
        self.blobs |= by_digest(data)
        return sha256(data)

    def read(self, digest):
        return self.blobs.get(digest) or self.stored.read(digest)

    def amend(self, event, field, **changes):
        """Change the document that an event's field points to."""
        event[field] = self.put(json.loads(self.read(event[field])) | changes)

    def unseal(self):
        """Make it a run without confirmation. Otherwise the witness would expose any change before the freeze."""
        self.amend(self.event("protocol"), "protocol", confirmation=None)
        self.entries = [*self.entries[: self.entry("freeze")["index"]], self.entry("decision")]
        return self

    def sign(self, size, root):
        ledger = self.identities["ledger"]
        signer = Signer(ledger_verifier(ledger.public_keys["ledger"]).name, ledger.key)
        return Checkpoint(signer.verifier.name, size, root).sign(signer)

    def write(self, path, decide=lambda decision: decision, concluding_as_before=False):
        """Sign it all again. The decision is computed afresh and passed through `decide`; None keeps the old one."""
        record, state, tree = EvidenceFolder(path), LedgerState(), Frontier()
        entries = iter(self.entries)
        while batch := list(islice(entries, 10_000)):
            lines, said = [], []
            for entry in batch:
                if decide and (event := entry["statement"]["event"])["kind"] == "decision":
                    evidence, before = (
                        Evidence.latest(state, self.read),
                        Decision.model_validate_json(self.read(event["decision"])),
                    )
                    decision = bind(before, evidence, tree) if concluding_as_before else decision_of(evidence, tree)
                    decision = decide(decision.model_dump(mode="json"))
                    event |= {"decision": self.put(decision), "verdict": decision["verdict"]}
                statement = Statement.model_validate(entry["statement"])
                if decide:
                    rules.apply(state, statement)
                signed = self.identities[statement.role].sign_statement(statement)
                time, key = datetime.fromisoformat(entry["time"]), self.identities["ledger"].key
                lines.append(entry_line(json_bytes(statement), signed.signature, tree.size, time, key))
                tree.append(leaf_hash(lines[-1]))
                artifacts = [self.read(digest) for _, digest in statement.event.artifacts_by_keeper()]
                if isinstance(statement.event, Answered):
                    said += artifacts
                else:
                    self._keep(path, artifacts)
            record.extend(lines, self.sign(tree.size, tree.root()), said)
        return path

    @staticmethod
    def _keep(path, artifacts):
        (path / "artifacts").mkdir(parents=True, exist_ok=True)
        for digest, data in by_digest(*artifacts).items():
            (path / "artifacts" / digest).write_bytes(data)
