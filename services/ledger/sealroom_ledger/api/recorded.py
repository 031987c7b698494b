"""Stored evidence, checked and indexed so that it answers the same queries as a running ledger."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from sealroom.ledger.curves import Curves
from sealroom.ledger.entries import Entry
from sealroom.ledger.reader import LogReader
from sealroom.ledger.state import LedgerState
from sealroom.ledger.stored_evidence import StoredEvidence
from sealroom.report.damage import damage_in
from sealroom.service.database import SCRATCH_URL, open_database
from sealroom.tlog.merkle import Frontier, leaf_hash
from sealroom_ledger.index import index_keys
from sealroom_ledger.storage import MIGRATIONS, Additions, Storage

_ENTRIES_PER_COMMIT = 2000


class Recorded:
    """A finished ledger. It has no key, so its one checkpoint is the one that the ledger signed."""

    live = False

    def __init__(self, stored: StoredEvidence) -> None:
        self.storage = Storage(open_database(SCRATCH_URL, "an auditor", [MIGRATIONS]))
        self.read = stored.read
        self.curves: dict[str, Curves] = {}
        self._checkpoint = stored.checkpoint()
        self._log = LogReader()
        self.damage = list(damage_in(stored, self._indexed(stored)))
        self.size = self._log.tree.size

    def checkpoint(self) -> tuple[int, str]:
        return self.size, self._checkpoint

    def state(self) -> AbstractContextManager[LedgerState]:
        return nullcontext(self._log.state)

    def _indexed(self, stored: StoredEvidence) -> Iterator[Entry]:
        """Each entry, as it is checked and stored."""
        tree, additions = Frontier(), Additions()
        for line, entry in stored.checked(self._checkpoint, self._log, role_signatures=False):
            additions.add(line, entry, index_keys(line, entry.statement, stored.read), tree.append(leaf_hash(line)))
            if len(additions.entries) == _ENTRIES_PER_COMMIT:
                self.storage.commit(additions)
                additions = Additions()
            yield entry
        self.storage.commit(additions)
