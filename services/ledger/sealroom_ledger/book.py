"""The entries and their tree, kept in the database."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import insert, select, tuple_

from sealroom.canonical import canonical
from sealroom.errors import EvidenceError
from sealroom.log.entries import MAX_ENTRY_BYTES, Entry, Page, Signed
from sealroom.log.events import Opened
from sealroom.log.reader import check_signature, ledger_verifier
from sealroom.log.state import AUTHORS, LedgerState
from sealroom.roles.identity import Identity
from sealroom.roles.store import Store
from sealroom.tlog import merkle
from sealroom.tlog.note import Checkpoint, Signer
from sealroom_ledger.tables import ENTRIES, NODES

PAGE_ENTRIES = 1000


class Book:
    size: int
    _state: LedgerState
    _tree: merkle.Frontier
    _stale: bool

    def __init__(self, store: Store, identity: Identity) -> None:
        self.store = store
        self._keys = identity.public_keys
        self._signer = Signer(ledger_verifier(self._keys["ledger"]).name, identity.key)
        self._load()

    def append(self, batch: Sequence[Signed]) -> list[int | EvidenceError]:
        """Commit what the rules allow of a batch, in one transaction. Gives each statement's index or its refusal."""
        if self._stale:
            self._load()
        signatures = [bytes.fromhex(signed.signature) for signed in batch]
        with self.store.engine.connect() as connection:
            query = select(ENTRIES.c.signature, ENTRIES.c.position).where(ENTRIES.c.signature.in_(signatures))
            known = dict(connection.execute(query).all())
        self._stale = True  # From here until the commit, memory runs ahead of the database.
        outcomes: list[int | EvidenceError] = []
        entries: list[dict[str, Any]] = []
        nodes: dict[merkle.Node, bytes] = {}
        for signed, signature in zip(batch, signatures, strict=True):
            try:
                check_signature(signed, self._keys)
                if signature not in known:
                    line = self._admit(signed)
                    position = known[signature] = self._tree.size
                    kind = signed.statement.event.kind
                    entries.append({"position": position, "signature": signature, "kind": kind, "line": line})
                    nodes |= self._tree.append(merkle.leaf_hash(line))
                outcomes.append(known[signature])
            except EvidenceError as error:
                outcomes.append(error)
        if entries:
            with self.store.engine.begin() as connection:
                connection.execute(insert(ENTRIES), entries)
                connection.execute(insert(NODES), [{**node._asdict(), "hash": h} for node, h in nodes.items()])
        self._stale = False
        self.size = self._tree.size
        return outcomes

    def page(self, start: int) -> Page:
        size = self.size
        end = min(start + PAGE_ENTRIES, size)
        query = select(ENTRIES.c.line).where(ENTRIES.c.position.between(start, end - 1)).order_by(ENTRIES.c.position)
        with self.store.engine.connect() as connection:
            lines = tuple(line.decode() for line in connection.scalars(query))
        return Page(entries=lines, checkpoint=self.checkpoint(end), more=end < size)

    def checkpoint(self, size: int) -> str:
        return Checkpoint(self._signer.verifier.name, size, merkle.root(size, self.nodes)).sign(self._signer)

    def nodes(self, wanted: list[merkle.Node]) -> dict[merkle.Node, bytes]:
        query = select(NODES).where(tuple_(NODES.c.level, NODES.c.position).in_(wanted))
        with self.store.engine.connect() as connection:
            return {merkle.Node(level, position): digest for level, position, digest in connection.execute(query)}

    def _admit(self, signed: Signed) -> bytes:
        event = signed.statement.event
        if isinstance(event, Opened) and event.keys != self._keys:
            raise EvidenceError("the first entry must name this run's keys")
        for digest in event.published():
            self.store.get(digest)
        line = canonical(Entry(**dict(signed), index=self._tree.size, time=datetime.now(UTC)))
        if len(line) > MAX_ENTRY_BYTES:
            raise EvidenceError(f"an entry has at most {MAX_ENTRY_BYTES:,} bytes")
        self._state.apply(signed.statement)
        return line

    def _load(self) -> None:
        self._state = LedgerState()
        with self.store.engine.connect() as connection:
            last = connection.scalar(select(ENTRIES.c.position).order_by(ENTRIES.c.position.desc()).limit(1))
            query = select(ENTRIES.c.line).where(ENTRIES.c.kind.in_(AUTHORS)).order_by(ENTRIES.c.position)
            for line in connection.scalars(query):
                self._state.apply(Entry.model_validate_json(line).statement)
        self.size = 0 if last is None else last + 1
        self._tree = merkle.Frontier.restore(self.size, self.nodes)
        self._stale = False
