"""Finding the stored files that are not the ones that the ledger's entries name."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sealroom._base.encoding import sha256
from sealroom._base.errors import EvidenceError
from sealroom.ledger.entries import Entry
from sealroom.ledger.events import Answered, CellEvent
from sealroom.ledger.stored_evidence import TRANSCRIPTS, StoredEvidence


class Damage(NamedTuple):
    entry: int
    about: str
    problem: str


def damage_in(stored: StoredEvidence, entries: Iterable[Entry]) -> Iterator[Damage]:
    """Each file that is missing or has changed, with the first entry that names it."""
    seen: set[str] = set()
    exchanges = _exchange_hashes(stored)
    for entry in entries:
        event = entry.statement.event
        about = f"the {event.kind} entry" + (f" of {event.id}" if isinstance(event, CellEvent) else "")
        if isinstance(event, Answered):
            if (next(exchanges, ""), next(exchanges, "")) != (event.query, event.reply) and TRANSCRIPTS not in seen:
                seen.add(TRANSCRIPTS)
                yield Damage(entry.index, about, f"{TRANSCRIPTS} does not hold its query and reply")
            continue
        for _, digest in event.artifacts_by_keeper():
            if digest not in seen and (problem := _problem_with(stored, digest)):
                yield Damage(entry.index, about, problem)
            seen.add(digest)


def _exchange_hashes(stored: StoredEvidence) -> Iterator[str]:
    with suppress(EvidenceError):  # The answers that are left then match nothing.
        yield from map(sha256, stored.transcripts())


def _problem_with(stored: StoredEvidence, digest: str) -> str | None:
    try:
        stored.checked_size(digest)
    except EvidenceError as error:
        return str(error)
    return None
