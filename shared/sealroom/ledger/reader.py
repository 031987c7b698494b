"""Reading a ledger without trusting it: every entry is rehashed, and checked for its signature, order and charges."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import ValidationError

from sealroom._base.errors import EvidenceError, problems
from sealroom.ledger import rules
from sealroom.ledger.entries import Entry, Signed
from sealroom.ledger.events import Opened, Role
from sealroom.ledger.state import LedgerState
from sealroom.tlog.merkle import Frontier, leaf_hash
from sealroom.tlog.note import Checkpoint, Verifier

_CANONICAL_ENTRY = re.compile(
    rb'\{"countersignature":"(?P<countersignature>[0-9a-f]+)",'
    rb'(?P<rest>"index":[0-9]+,"signature":"[0-9a-f]+","statement":(?P<statement>.*),"time":"[^"]*"\})'
)


@cache
def _public_key(key: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))


def ledger_verifier(key: str) -> Verifier:
    """The verifier of a ledger's checkpoints. Each run has a ledger key of its own, so the key also names the log."""
    return Verifier.ed25519(f"sealroom/{key[:16]}", _public_key(key))


def check_signature(signed: Signed, keys: Mapping[Role, str], as_written: bytes) -> None:
    """Check a role's signature on a statement's bytes. Encoding a stored one again would add newer defaults."""
    role = signed.statement.role
    if not _is_signed(as_written, signed.signature, keys.get(role, "")):
        raise EvidenceError(f"it is not signed by the {role}")


def _is_signed(message: bytes, signature: str, key: str) -> bool:
    try:
        _public_key(key).verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True


class LogReader:
    """Takes a ledger's entries in order. `keys` are the roles' keys if known; otherwise the first entry gives them."""

    def __init__(self, keys: Mapping[Role, str] | None = None, tree: Frontier | None = None) -> None:
        self.keys = keys
        self.state = LedgerState()
        self.tree = tree or Frontier()

    def add(self, line: bytes, *, role_signature: bool = True) -> Entry:
        try:
            entry = Entry.model_validate_json(line)
            if entry.index != self.tree.size:
                raise EvidenceError(f"in its place stands entry {entry.index}")
            if isinstance(event := entry.statement.event, Opened):
                if self.keys not in (None, event.keys):
                    raise EvidenceError("it names other keys than this run's")
                self.keys = event.keys
            if not (written := _CANONICAL_ENTRY.fullmatch(line)):
                raise EvidenceError("it is not in canonical form")
            if role_signature:
                check_signature(entry, self.keys or {}, written["statement"])
            rules.apply(self.state, entry.statement)
        except ValidationError as error:
            raise EvidenceError(f"entry {self.tree.size} is malformed: {problems(error.errors())[0]}") from error
        except EvidenceError as error:
            raise EvidenceError(f"entry {self.tree.size}: {error}") from error
        self.tree.append(leaf_hash(line))
        return entry

    def confirm(self, note: str) -> Checkpoint:
        """Check that the ledger signed exactly the entries read so far."""
        checkpoint = self._open(note)
        if checkpoint.size != self.tree.size:
            raise EvidenceError(f"the checkpoint covers {checkpoint.size} entries, but there are {self.tree.size}")
        if checkpoint.root != self.tree.root():
            raise EvidenceError(f"the first {checkpoint.size} entries do not have the checkpoint's root")
        return checkpoint

    def find_changed(self, lines: Iterable[bytes], note: str) -> None:
        """Raise if an entry read so far, or else the checkpoint, is not as the ledger wrote it.

        A checkpoint that holds covers them all, so this is needed only once something has failed.
        """
        key = (self.keys or {}).get("ledger", "")
        for index, written in zip(range(self.tree.size), map(_CANONICAL_ENTRY.fullmatch, lines), strict=False):
            if not (written and _is_signed(b"{" + written["rest"], written["countersignature"].decode(), key)):
                raise EvidenceError(f"entry {index}: it is not as the ledger wrote it")
        if self.tree.size:
            self._open(note)

    def _open(self, note: str) -> Checkpoint:
        if self.keys is None or "ledger" not in self.keys:
            raise EvidenceError("entry 0, which names the ledger's key, is missing")
        try:
            return Checkpoint.open(note, ledger_verifier(self.keys["ledger"]))
        except EvidenceError as error:
            raise EvidenceError(f"the checkpoint does not hold: {error}") from error
