"""The conductor's own checked copy of the evidence, kept up to date while the run goes on."""

from collections import defaultdict
from collections.abc import Mapping

from sealroom.evidence import Evidence
from sealroom.log.entries import Entry
from sealroom.log.events import Answered, Role
from sealroom.log.reader import LogReader
from sealroom.record import RecordFolder
from sealroom.roles.ledger_link import LedgerFollower
from sealroom.roles.peer import Peer


class Mirror:
    def __init__(self, record: RecordFolder, peers: Mapping[Role, Peer]) -> None:
        self._record = record
        self._peers = peers
        log = record.resume(LogReader(peers["ledger"].identity.public_keys))
        self.follower = LedgerFollower(peers["ledger"], self._read, log)
        self._unsaved: list[tuple[bytes, Entry]] = []

    def follow(self) -> None:
        self._unsaved += self.follower.catch_up()

    def catch_up(self) -> Evidence:
        self.follow()
        return self.follower.evidence()

    def save(self) -> None:
        """Write the entries read so far, after the artifacts that they name."""
        if not self._unsaved:
            return
        missing: dict[Role, list[str]] = defaultdict(list)
        said: list[str] = []
        for event in (entry.statement.event for _, entry in self._unsaved):
            for keeper, digest in event.artifacts_by_keeper():
                if isinstance(event, Answered):
                    said.append(digest)
                elif not self._record.has(digest):
                    missing[keeper].append(digest)
        for keeper, digests in missing.items():
            for blobs in self._peers[keeper].fetch_batches(digests):
                self._record.keep(blobs)
        texts = self._peers["oracle"].fetch(said) if said else {}
        lines = [line for line, _ in self._unsaved]
        self._record.extend(lines, self.follower.checkpoint, [texts[digest] for digest in said])
        self._unsaved = []

    def save_all(self) -> None:
        """Fetching artifacts is itself logged, so go on until nothing is new."""
        self.follow()
        while self._unsaved:
            self.save()
            self.follow()

    def _read(self, digest: str) -> bytes:
        if not self._record.has(digest):
            self._record.keep(self._peers["ledger"].fetch([digest]))
        return self._record.read(digest)
