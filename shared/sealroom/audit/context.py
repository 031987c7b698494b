"""One audit: the evidence under examination, and what the steps so far have established about it."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from pydantic import BaseModel, ValidationError

from sealroom._base.encoding import differing_keys
from sealroom._base.errors import EvidenceError, InputError, SealroomError, UndecidedError, problems
from sealroom.audit.anchors import Anchors
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.provenance.attempts import Origin
from sealroom.ledger.entries import Entry
from sealroom.ledger.events import BaseEvent, Opened
from sealroom.ledger.reader import LogReader, ledger_verifier
from sealroom.ledger.state import Revision
from sealroom.ledger.stored_evidence import StoredEvidence
from sealroom.tlog.merkle import Frontier, Tree
from sealroom.tlog.note import Checkpoint, Verifier


@dataclass
class Audit:
    stored: StoredEvidence
    anchors: Anchors = field(default_factory=Anchors)
    origin: Origin | None = None

    checkpoint: str = ""
    log: LogReader = field(default_factory=lambda: LogReader(tree=Tree()))
    at_freeze: dict[int, Revision] = field(default_factory=dict)
    """Each frozen revision as it stood just before its freeze, by number."""
    accounted: dict[str, int] = field(default_factory=dict)
    """The files that the ledger calls for, each with the number of its bytes that have been checked."""
    published: set[str] = field(default_factory=set)
    """The artifacts that the evidence must hold. An input is one only if an entry publishes the same bytes."""
    withheld: list[str] = field(default_factory=list)
    """The names of the inputs that the evidence holds by hash only."""
    unanchored: list[str] = field(default_factory=list)
    """What had to be taken on the operator's word, a sentence each."""
    parts: dict[str | None, dict[str, str]] = field(default_factory=dict)
    """If the code was amended: `Source.parts` as computed here, by the hash of each source."""
    has_study: bool = False
    recomputable: list[Evidence] = field(default_factory=list)
    """The revisions whose plan and decision the installed study can compute again. Empty if there is no such study."""
    other_code: list[str] = field(default_factory=list)
    """Why the installed study may not be the one that ran, a sentence each."""
    undecided: list[str] = field(default_factory=list)
    """What this machine could not check, and why."""
    _entries: dict[int, Entry] = field(default_factory=dict)
    _indices: list[int] = field(default_factory=list)

    def remember(self, entry: Entry) -> None:
        self._entries[id(entry.statement.event)] = entry
        self._indices.append(entry.index)

    def entry(self, event: BaseEvent) -> Entry:
        """The entry that recorded an event. Calls and answers are too many to keep."""
        return self._entries[id(event)]

    def last_before(self, event: BaseEvent) -> int:
        """The index of the last entry before this event's that is neither a call nor an answer."""
        return self._indices[bisect_left(self._indices, self.entry(event).index) - 1]

    def require_same(self, event: BaseEvent, what: str, differing: Iterable[str]) -> None:
        keys = ", ".join(islice(differing, 8))
        self.require(not keys, event, f"{what} is not what the evidence implies: it differs in {keys}")

    def require_equal(self, event: BaseEvent, what: str, recorded: BaseModel, implied: BaseModel) -> None:
        self.require_same(event, what, differing_keys(*(each.model_dump(mode="json") for each in (recorded, implied))))

    def require(self, condition: object, event: BaseEvent, otherwise: str) -> None:
        if not condition:
            raise EvidenceError(f"entry {self.entry(event).index}: {otherwise}")

    @contextmanager
    def blaming(self, event: BaseEvent) -> Iterator[None]:
        """Name this event's entry in any failure within the block. Study code may raise anything on a bad document."""
        try:
            yield
        except (InputError, UndecidedError):
            raise
        except (ImportError, MemoryError, OSError) as error:
            raise UndecidedError(f"entry {self.entry(event).index} cannot be checked here: {error!r}") from error
        except SealroomError as error:
            self.require(False, event, str(error))
        except ValidationError as error:
            problem = problems(error.errors())[0]
            self.require(False, event, f"the {error.title} that it rests on is malformed: {problem}")
        except Exception as error:
            self.require(False, event, f"checking it raised {error!r}")

    @property
    def opened(self) -> Opened:
        assert self.log.state.opened, "the entries are checked first"
        return self.log.state.opened

    @property
    def key(self) -> Verifier:
        return ledger_verifier(self.opened.keys["ledger"])

    @cached_property
    def revisions(self) -> list[Evidence]:
        """The evidence under each protocol, oldest first."""
        latest = Evidence.latest(self.log.state, self.stored.read)
        return list(map(latest.under, self.log.state.revisions))

    def tree_at(self, size: int) -> Frontier:
        assert isinstance(self.log.tree, Tree)
        return self.log.tree.at(size)

    def check_extends(self, note: str, name: str) -> int:
        """Check that the ledger began with the entries of another signed checkpoint, and say how many they are."""
        try:
            earlier = Checkpoint.open(note, self.key)
        except EvidenceError as error:
            raise EvidenceError(f"{name} is not from this ledger, {self.key.name}: {error}") from error
        if earlier.size == 0:
            raise EvidenceError(f"{name} covers no entries, so it vouches for nothing")
        if earlier.size > (size := self.log.tree.size):
            raise EvidenceError(f"the tail is cut off: {name} covers {earlier.size} entries, but entry {size} is gone")
        if earlier.root != self.tree_at(earlier.size).root():
            raise EvidenceError(f"the history is forked: entries 0 to {earlier.size - 1} are not those of {name}")
        return earlier.size
