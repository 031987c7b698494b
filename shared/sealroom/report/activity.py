"""What the entries show that the ledger's state does not keep: when things happened, and which calls went wrong."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from sealroom.ledger import events
from sealroom.ledger.entries import Entry
from sealroom.study.plan import Freeze

MAX_SETBACKS_SHOWN = 50
_FREEZING = events.DevelopmentFrozen, events.Authorized, events.Witnessed, events.PulseOpened, events.AttemptFailed


@dataclass
class Activity:
    """Times and failed calls. Its size follows the number of cells, however many entries there are."""

    registered: list[datetime] = field(default_factory=list)
    """When each revision began."""
    decided: datetime | None = None
    latest: dict[str, datetime] = field(default_factory=dict)
    """The time of each cell's latest entry under the current protocol."""
    setbacks: list[Entry] = field(default_factory=list)
    """The first refusals and failures."""
    setback_counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        activity = cls()
        for entry in entries:
            match event := entry.statement.event:
                case events.Registered():
                    activity.registered.append(entry.time)
                    activity.decided, activity.latest = None, {}
                case events.CellEvent():
                    activity.latest[event.id] = entry.time
                case _ if isinstance(event, _FREEZING):
                    activity.latest[Freeze().id] = entry.time
                case events.Decided():
                    activity.decided = entry.time
                case events.Call(kind="refusal" | "failure"):
                    activity.setback_counts[event.kind] += 1
                    if len(activity.setbacks) < MAX_SETBACKS_SHOWN:
                        activity.setbacks.append(entry)
        return activity
