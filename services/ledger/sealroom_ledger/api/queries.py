"""The questions that auditors may ask. None of them can reach a user's input files."""

import heapq
from base64 import b64encode
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from itertools import groupby, islice
from typing import NamedTuple, Protocol

from sealroom._base.errors import EvidenceError, SealroomError
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.curves import Curves
from sealroom.ledger.documents import Decision
from sealroom.ledger.entries import Entry
from sealroom.ledger.state import LedgerState
from sealroom.tlog import merkle
from sealroom.tlog.tiles import Tile, pack_entries
from sealroom_ledger.api.recorded import Recorded
from sealroom_ledger.api.schemas import Account, Found, Lineage, Paging, Proof, Search
from sealroom_ledger.api.text_search import ROUTINE, TextSearch, documents_of
from sealroom_ledger.appender import PAGE_BYTES
from sealroom_ledger.index import Facet, Milestone, cell_key, cell_of, source_of
from sealroom_ledger.storage import Storage

SEARCH_SPAN = 20_000
"""How many entries one call reads in search of a text."""


class NotFoundError(SealroomError):
    """The ledger holds no such thing, or not yet."""


class Source(Protocol):
    """A running ledger, or a record of one."""

    live: bool
    storage: Storage
    curves: dict[str, Curves]

    @property
    def size(self) -> int: ...

    def checkpoint(self) -> tuple[int, str]: ...
    def state(self) -> AbstractContextManager[LedgerState]: ...
    def read(self, digest: str) -> bytes: ...


class Count(NamedTuple):
    found: int
    whole: bool
    """False if there may be more, beyond the `SEARCH_SPAN` entries that were read."""


class LedgerQueries:
    def __init__(self, source: Source) -> None:
        self.live = source.live
        self._source = source
        self._storage = source.storage
        self.damage = source.damage if isinstance(source, Recorded) else []

    @property
    def size(self) -> int:
        return self._source.size

    def live_curves(self) -> dict[str, Curves]:
        return dict(self._source.curves)

    def checkpoint(self) -> str:
        return self._source.checkpoint()[1]

    def line(self, index: int) -> bytes:
        if index not in range(self.size):
            raise NotFoundError(f"there is no entry {index}")
        return next(self._storage.lines([index]))

    @property
    def revisions(self) -> int:
        with self._source.state() as state:
            return len(state.revisions)

    @property
    def ended(self) -> bool:
        with self._source.state() as state:
            return bool(state.revisions and state.revisions[-1].ended)

    def entries(self, search: Search) -> Found:
        """One page of entries. It ends at its limit, at `PAGE_BYTES`, or once `SEARCH_SPAN` entries are read."""
        found: list[Entry] = []
        room = PAGE_BYTES
        for read, (line, entry, matches) in enumerate(self._examined(search)):
            if read == SEARCH_SPAN or (matches and (len(found) == search.limit or len(line) > room)):
                return Found(entries=found, next_cursor=entry.index)
            if matches:
                found.append(entry)
                room -= len(line)
        return Found(entries=found, next_cursor=None)

    def matching(self, search: Search) -> Iterator[Entry]:
        """Every entry that matches, whatever the limit."""
        return (entry for _, entry, matches in self._examined(search) if matches)

    def count(self, search: Search) -> Count:
        """How many entries match, on all pages together."""
        search = search.model_copy(update={"cursor": None})
        if search.text or search.id or search.artifact:
            marks = [matches for _, _, matches in islice(self._examined(search), SEARCH_SPAN + 1)]
            return Count(sum(marks), len(marks) <= SEARCH_SPAN)
        positions = self._candidates(search, None)
        if isinstance(positions, range):
            return Count(len(positions), whole=True)
        found = sum(1 for _ in islice(positions, SEARCH_SPAN + 1))
        return Count(found, found <= SEARCH_SPAN)

    def cursor_before(self, search: Search) -> int | None:
        """The cursor of the page before this one, if there is such a page."""
        if search.cursor is None or (start := search.cursor + (1 if search.newest_first else -1)) < 0:
            return None
        earlier = self.entries(search.model_copy(update={"cursor": start, "newest_first": not search.newest_first}))
        return earlier.entries[-1].index if earlier.entries else earlier.next_cursor

    def recording(self, milestone: Milestone) -> list[Entry]:
        return list(self._storage.entries(self._storage.with_key(milestone.key, range(self.size))))

    def noteworthy(self, revision: int) -> Iterator[Entry]:
        """Every entry to the end of a revision, but for the oracle's answers and the calls that went well."""
        return self._storage.entries(self._not_routine(range(self._start_of(revision + 1))))

    def charges(self) -> list[Account]:
        with self._source.state() as state:
            return [
                Account(
                    revision=revision.number,
                    unit=unit,
                    budget=budget,
                    total=revision.charges[unit],
                    by_fit={fit: spent[unit] for fit, spent in revision.charges_by_fit.items() if spent[unit]},
                )
                for revision in state.revisions
                for unit, budget in sorted(revision.registration.budgets.items())
            ]

    def lineage(self, digest: str, paging: Paging | None = None) -> Lineage:
        if (entry := self._first(bytes.fromhex(digest))) is None:
            raise NotFoundError(f"no entry names the artifact {digest}")
        steps = [entry]
        while (step := source_of(steps[-1].statement)) and (entry := self._first(step.key)):
            steps.append(entry)
        mentions = self.entries(Search(artifact=digest, **dict(paging or Paging())))
        return Lineage(artifact=digest, steps=steps[::-1], mentions=mentions)

    def document(self, digest: str) -> bytes:
        first = self._first(bytes.fromhex(digest))
        if first is None or digest not in documents_of(first):
            raise NotFoundError(f"no entry publishes {digest} as a document. Data and weights are not served")
        return self._source.read(digest)

    def decision(self) -> Decision:
        with self._source.state() as state:
            decided = state.revisions[-1].decision if state.revisions else None
        if decided is None:
            raise NotFoundError("there is no decision yet")
        return Decision.model_validate_json(self._source.read(decided.decision))

    def evidence(self, revision: int | None = None) -> Evidence:
        """The evidence as it stands now, by default under the latest protocol. Later entries do not change it."""
        with self._source.state() as state:
            if self.live and state.revisions:  # Only the last revision can change.
                state = LedgerState(state.opened, [*state.revisions[:-1], state.revisions[-1].copy()])
        inputs = {digest for revision in state.revisions for digest in revision.registration.inputs.values()}

        def read(digest: str) -> bytes:
            if digest in inputs:
                raise EvidenceError(f"the artifact {digest} is an input file, which may hold sealed data")
            return self._source.read(digest)

        latest = Evidence.latest(state, read)
        if revision is not None and revision >= len(state.revisions):
            raise NotFoundError(f"there is no revision {revision}")
        return latest if revision is None else latest.under(state.revisions[revision])

    def inclusion(self, index: int, size: int | None = None) -> Proof:
        return self._prove(merkle.inclusion_proof, index, size)

    def consistency(self, old_size: int, size: int | None = None) -> Proof:
        return self._prove(merkle.consistency_proof, old_size, size)

    def tile(self, tile: Tile) -> bytes:
        if not tile.exists_at(self.size):
            raise NotFoundError(f"the log has no {tile.path} yet")
        if tile.level == "entries":
            return pack_entries(self._storage.lines(tile.positions))
        hashes = self._storage.nodes([merkle.Node(tile.tree_level, position) for position in tile.positions])
        return b"".join(digest for _, digest in sorted(hashes.items()))

    def _prove(self, prove: Callable[[int, int, merkle.Fetch], list[bytes]], first: int, size: int | None) -> Proof:
        # The size is taken once, with its checkpoint, so an append cannot come between the proof and its tree.
        latest, checkpoint = self._source.checkpoint()
        size = latest if size is None else size
        if size > latest:
            raise NotFoundError(f"the ledger has {latest} entries, not {size}")
        hashes = [b64encode(digest).decode() for digest in prove(first, size, self._storage.nodes)]
        return Proof(size=size, hashes=hashes, checkpoint=checkpoint if size == latest else None)

    def _first(self, key: bytes) -> Entry | None:
        return next(self._storage.entries(islice(self._storage.with_key(key, range(self.size)), 1)), None)

    def _start_of(self, revision: int) -> int:
        """The index of a revision's first entry, or the ledger's size if there is no such revision."""
        return next((entry.index for entry in self.recording(Milestone(revision, "protocol"))), self.size)

    def _not_routine(self, span: range) -> Iterator[int]:
        return self._storage.with_facet(lambda facet: facet.kind not in ROUTINE, span)

    def _examined(self, search: Search) -> Iterator[tuple[bytes, Entry, bool]]:
        """Each entry that the indexes cannot rule out, and whether it matches."""
        text, wanted = TextSearch(search.text, self._source.read) if search.text else None, _facet_filter(search)
        for line in self._storage.lines(self._candidates(search, text)):
            entry = Entry.model_validate_json(line)
            fits = wanted(Facet.of(entry.statement)) and search.id in (None, cell_of(entry.statement))
            yield line, entry, fits and (text is None or text.finds(line, entry))

    def _candidates(self, search: Search, text: TextSearch | None) -> Iterable[int]:
        span = self._span(search)
        if search.artifact:
            return self._storage.with_key(bytes.fromhex(search.artifact), span)
        if search.id:
            return self._storage.with_key(cell_key(search.id), span)
        if text and text.digest:  # The index has the hashes of every entry, but not those of every document.
            walks = self._storage.with_key(bytes.fromhex(text.digest), span), self._not_routine(span)
            return (position for position, _ in groupby(heapq.merge(*walks, reverse=search.newest_first)))
        if any(getattr(search, name) for name in Facet._fields):
            return self._storage.with_facet(_facet_filter(search), span)
        return span

    def _span(self, search: Search) -> range:
        """The positions to look at, in order. Entries are in order of time, so a stretch of time is a range of them."""
        everything = range(self.size)

        def time_of(index: int) -> datetime:
            return next(self._storage.entries([index])).time

        start, stop = 0, len(everything)
        if search.since:
            start = bisect_left(everything, search.since, key=time_of)
        if search.until:
            stop = bisect_right(everything, search.until.replace(microsecond=999_999), key=time_of)
        if search.revision is not None:
            start, stop = max(start, self._start_of(search.revision)), min(stop, self._start_of(search.revision + 1))
        if search.newest_first:
            return everything[start : stop if search.cursor is None else min(stop, search.cursor + 1)][::-1]
        return everything[max(start, search.cursor or 0) : stop]


def _facet_filter(search: Search) -> Callable[[Facet], bool]:
    terms = search.model_dump(include=set(Facet._fields), exclude_none=True)
    return lambda facet: terms.items() <= facet._asdict().items()
