"""Appending: admitting statements by the rules, giving each a place and a time, and committing them."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from sealroom._base.encoding import json_bytes
from sealroom._base.errors import EvidenceError, problems, require
from sealroom.ledger import rules
from sealroom.ledger.curves import Curves
from sealroom.ledger.entries import MAX_ENTRY_BYTES, Entry, Page, Signed, entry_line
from sealroom.ledger.events import FitFinished, JobFailed, Opened
from sealroom.ledger.reader import check_signature
from sealroom.ledger.state import LedgerState
from sealroom.service.identity import Identity
from sealroom.service.store import Store
from sealroom.tlog import merkle
from sealroom_ledger.checkpoint_signer import CheckpointSigner
from sealroom_ledger.index import index_keys
from sealroom_ledger.snapshot import Snapshot
from sealroom_ledger.storage import Additions, Storage

PAGE_ENTRIES = 1000
PAGE_BYTES = 1 << 20
_RECENT_ENTRIES = 512


class _Head(NamedTuple):
    """The committed end of the ledger, from which the roles that keep up are served without the database."""

    size: int
    root: bytes
    lines: tuple[bytes, ...] = ()
    """The last few entries."""


class Appender:
    live = True

    def __init__(self, store: Store, identity: Identity, home: Path) -> None:
        self.store, self.read = store, store.get
        self.storage = Storage(store.engine)
        self._key, self._keys = identity.key, identity.public_keys
        self._signer = CheckpointSigner(identity.key, home / "checkpoint", self.storage.nodes)
        self._snapshot = Snapshot(identity.key, home / "snapshot", self.storage.nodes)
        # Many fits publish the same measurements. Only a success is remembered, and artifacts are never removed.
        self._require_held = lru_cache(lambda digest: require(store.has(digest), f"there is no artifact {digest} here"))
        self._lock = threading.Lock()
        self.curves: dict[str, Curves] = {}
        """Those of the running fits. They are held only in memory."""
        self._head = _Head(0, b"")
        self._load()

    @property
    def size(self) -> int:
        """How many entries are committed. Readers go by this, so they never see an entry that may yet be lost."""
        return self._head.size

    def append(self, *calls: Sequence[Signed]) -> list[int | EvidenceError]:
        """Commit each call's statements up to the first that the rules refuse, all in one transaction.

        Gives, for each call, that refusal or else the index of its last statement.
        """
        with self.state():
            known = self.storage.positions_of(signed.signature for call in calls for signed in call)
            self._stale = True  # From here until the commit, memory runs ahead of the database.
            additions = Additions()
            outcomes: list[int | EvidenceError] = []
            for call in calls:
                try:
                    for signed in call:
                        line, entry = self._draft(signed)
                        if signed.signature not in known:
                            self._admit(line, entry, additions)
                            known[signed.signature] = entry.index
                    outcomes.append(known[call[-1].signature])
                except EvidenceError as error:
                    outcomes.append(error)
            self.storage.commit(additions)
            lines = (*self._head.lines, *(row["line"] for row in additions.entries))
            self._head, self._stale = _Head(self._tree.size, self._tree.root(), lines[-_RECENT_ENTRIES:]), False
            with suppress(OSError):  # The entries are committed, and a restart can do without it.
                self._snapshot.save_if_due(self.size, self._state)
        return outcomes

    @contextmanager
    def state(self) -> Iterator[LedgerState]:
        """What the committed entries add up to. Appends wait while it is held."""
        with self._lock:
            if self._stale:
                self._load()
            yield self._state

    def page(self, start: int) -> Page:
        (size, root, recent), room = self._head, PAGE_BYTES
        lines, skipped = [], start - (size - len(recent))
        for line in recent[skipped:] if skipped >= 0 else self.storage.lines(range(start, size)[:PAGE_ENTRIES]):
            if (room := room - len(line)) < 0:
                break
            lines.append(line.decode())
        end = min(start + len(lines), size)
        checkpoint = self._signer.sign(end, root if end == size else None)
        return Page(entries=tuple(lines), checkpoint=checkpoint, more=end < size)

    def checkpoint(self) -> tuple[int, str]:
        size, root, _ = self._head
        return size, self._signer.sign(size, root)

    def _draft(self, signed: Signed) -> tuple[bytes, Entry]:
        """The next entry, read back as every reader will read it: one that they refused could never be taken out."""
        time = max(datetime.now(UTC), self._time)  # Entries stay in order of time even if the clock is set back.
        try:
            statement = json_bytes(signed.statement)
            line = entry_line(statement, signed.signature, self._tree.size, time, self._key)
            entry = Entry.model_validate_json(line)
            json.loads(statement, parse_int=lambda digits: json_bytes(int(digits)))  # 1e20 is read as too large an int.
            check_signature(signed, self._keys, statement)
        except ValidationError as error:
            raise EvidenceError(f"the statement cannot be read back: {problems(error.errors())[0]}") from error
        except ValueError as error:
            raise EvidenceError(f"the statement has no canonical form: {error}") from error
        if len(line) > MAX_ENTRY_BYTES:
            raise EvidenceError(f"an entry has at most {MAX_ENTRY_BYTES:,} bytes")
        return line, entry

    def _admit(self, line: bytes, entry: Entry, additions: Additions) -> None:
        event = entry.statement.event
        if isinstance(event, Opened) and event.keys != self._keys:
            raise EvidenceError("the first entry must name this run's keys")
        for digest in event.published():
            self._require_held(digest)
        keys = index_keys(line, entry.statement, self.read)
        rules.apply(self._state, entry.statement)  # The last step that may refuse, and the first to change anything.
        if isinstance(event, FitFinished | JobFailed):
            self.curves.pop(event.id, None)
        self._time = entry.time
        additions.add(line, entry, keys, self._tree.append(merkle.leaf_hash(line)))

    def _load(self) -> None:
        size = self.storage.size()
        self._signer.check(size)
        if size < self.size:
            raise EvidenceError(f"the ledger has acknowledged {self.size} entries, but its database holds only {size}")
        start, self._state = self._snapshot.load(size)
        later = self.storage.with_facet(lambda facet: facet.kind in rules.AUTHORS, range(start, size))
        for entry in self.storage.entries(later):
            rules.apply(self._state, entry.statement)
        self._time = next(self.storage.entries([size - 1])).time if size else datetime.min.replace(tzinfo=UTC)
        self._tree = merkle.Frontier.restore(size, self.storage.nodes)
        self._head, self._stale = _Head(size, self._tree.root()), False
