"""What a ledger's statements add up to. Only `sealroom.ledger.rules` changes it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import TypeVar

from sealroom.ledger import events
from sealroom.ledger.receipts import Allocation
from sealroom.study.protocol import RuntimePart

K = TypeVar("K", bound=events.KeepableEvent)


@dataclass
class Revision:
    """What has happened under one protocol."""

    number: int
    registration: events.Registered
    parent: "Revision | None" = None
    after_results: bool = False
    """Whether the ledger held any result when this revision began, or its author said that there were some."""
    allocations: dict[str, Allocation] = field(default_factory=dict)
    """By hash."""
    runtimes: dict[RuntimePart, list[str]] = field(default_factory=dict)
    """The values that each part of the fingerprints has taken, sorted."""
    runtimes_at_freeze: dict[RuntimePart, list[str]] = field(default_factory=dict)
    commits: dict[str, events.Committed] = field(default_factory=dict)
    timestamp: events.Timestamped | None = None
    halt: events.Halted | None = None
    sandboxes: list[events.Isolated] = field(default_factory=list)
    datasets: dict[str, events.Generated] = field(default_factory=dict)
    checks: dict[str, events.CheckRun] = field(default_factory=dict)
    releases: dict[str, events.Released] = field(default_factory=dict)
    fits: dict[str, events.FitFinished] = field(default_factory=dict)
    scores: dict[str, events.Scored] = field(default_factory=dict)
    starts: Counter[str] = field(default_factory=Counter)
    """How often each fit was started, including under earlier revisions in which it was the same fit."""
    failed_jobs: dict[str, events.JobFailed] = field(default_factory=dict)
    """The last failure of each cell that has made no progress since."""
    progress: list[str] = field(default_factory=list)
    """The ID of each cell as it gains a result, so that a reader can tell what is new."""
    freeze: events.DevelopmentFrozen | None = None
    authorization: events.Authorized | None = None
    witness: events.Witnessed | None = None
    failure: events.AttemptFailed | None = None
    pulse: events.PulseOpened | None = None
    owner_request: events.OwnerAsked | None = None
    owner_reply: events.OwnerReplied | None = None
    decision: events.Decided | None = None
    charges: Counter[str] = field(default_factory=Counter)
    charges_by_fit: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    answer_charges: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The part of each fit's charges that was for the oracle's answers."""
    kept_revisions: set[int] = field(default_factory=set)
    """The earlier revisions from which this one has kept a result."""
    rounds: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    """Each fit's transcript as raw hashes, packed, since a fit may ask a million questions."""

    def copy(self) -> "Revision":
        """A copy that later entries do not change. It shares the events, which are immutable, and the parent."""
        made = Revision(**{name: part if name == "parent" else copy(part) for name, part in vars(self).items()})
        for charges in (made.charges_by_fit, made.answer_charges):
            charges.update({fit: spent.copy() for fit, spent in charges.items()})
        made.rounds.update({fit: packed.copy() for fit, packed in made.rounds.items()})
        return made

    def transcript(self, fit: str) -> list[tuple[str, str]]:
        """The hashes of each query that the fit asked and of its reply."""
        packed = self.rounds.get(fit, b"")
        return [(packed[at : at + 32].hex(), packed[at + 32 : at + 64].hex()) for at in range(0, len(packed), 64)]

    @property
    def ended(self) -> bool:
        return bool(self.decision or self.dead_end)

    @property
    def dead_end(self) -> events.AttemptFailed | events.Halted | None:
        """What ended this revision without a decision."""
        return self.failure or self.halt

    def awaits_timestamp(self, opened: events.Opened) -> bool:
        """Whether work must wait for the registration's public timestamp. Runs of format 1 have none."""
        return opened.standing == "canonical" and opened.format > 1 and self.timestamp is None

    def lineage(self) -> list["Revision"]:
        """Every revision from the first to this one."""
        revisions = [self]
        while parent := revisions[-1].parent:
            revisions.append(parent)
        return revisions[::-1]

    @property
    def committed_to_pulse(self) -> bool:
        """True from a canonical run's authorization to its decision, when nothing can be amended."""
        return bool(self.registration.code and self.authorization and not self.decision)

    def final_failure(self, fit: str) -> events.JobFailed | None:
        """The failure that is this fit's outcome, if it has one."""
        return failure if (failure := self.failed_jobs.get(fit)) and failure.final else None

    def has_outcome(self, fit: str) -> bool:
        return fit in self.fits or self.final_failure(fit) is not None

    def earlier(self, key: str | None, find: Callable[["Revision"], K | None]) -> "tuple[Revision, K] | None":
        """The latest earlier revision in which `find` gives an event with this key, and that event."""
        for revision in reversed(self.lineage()[:-1] if key else []):
            if (event := find(revision)) and event.key == key:
                return revision, event
        return None


@dataclass
class LedgerState:
    opened: events.Opened | None = None
    revisions: list[Revision] = field(default_factory=list)
