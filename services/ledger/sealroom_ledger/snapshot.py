"""A saved copy of what the entries add up to, so that a restart reads only the entries after it."""

import hmac
import pickle
import sys
from pathlib import Path

import pydantic
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from sealroom._base.atomic import write_atomically
from sealroom.ledger import rules
from sealroom.ledger.state import LedgerState
from sealroom.tlog import merkle

MIN_ENTRIES_BETWEEN = 2000


class Snapshot:
    """It is used only if this ledger wrote it, with the same code, from entries that the database still holds."""

    def __init__(self, key: Ed25519PrivateKey, file: Path, nodes: merkle.Fetch) -> None:
        self._file, self._nodes, self._size = file, nodes, 0
        self._mac = hmac.new(key.private_bytes_raw(), f"snapshot {sys.version} {pydantic.VERSION}".encode(), "sha256")
        library = Path(rules.__file__).parents[1]
        for source in sorted([*library.glob("ledger/*.py"), *library.glob("study/*.py")]):
            self._mac.update(source.read_bytes())

    def load(self, entries: int) -> tuple[int, LedgerState]:
        """How many of the ledger's `entries` are already added up, and their state."""
        saved = self._file.read_bytes() if self._file.exists() else b""
        size, tag, state = int.from_bytes(saved[:8]), saved[8:40], saved[40:]
        self._size = size if size <= entries and hmac.compare_digest(tag, self._tag(size, state)) else 0
        return self._size, pickle.loads(state) if self._size else LedgerState()

    def save_if_due(self, size: int, state: LedgerState) -> None:
        """The gaps grow with the ledger, so that all the saves together cost a few times the last."""
        if size - self._size >= max(MIN_ENTRIES_BETWEEN, self._size // 4):
            self._size, pickled = size, pickle.dumps(state)
            write_atomically(self._file, size.to_bytes(8) + self._tag(size, pickled) + pickled)

    def _tag(self, size: int, state: bytes) -> bytes:
        mac = self._mac.copy()
        mac.update(merkle.root(size, self._nodes) + state)
        return mac.digest()
