"""One fit's story under one revision: its entries in order, its charges beside the caps, and its curves."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import ValidationError

from sealroom._base.errors import EvidenceError
from sealroom.evaluation.confirmation import authorization_in
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.curves import Curves
from sealroom.ledger.entries import Entry
from sealroom.ledger.events import Released
from sealroom.ledger.state import Revision
from sealroom.report.curves import Chart, charts_of, curves_in
from sealroom.study.protocol import Budget
from sealroom_ledger.api.queries import SEARCH_SPAN, LedgerQueries, NotFoundError
from sealroom_ledger.api.schemas import Search
from sealroom_ledger.index import Milestone

_OF_THE_FIT = ("release", "fit_start", "job_failure", "fit", "score")
_OF_THE_RUN = (
    "protocol", "timestamp", "freeze", "authorization", "witness", "pulse", "failed_attempt", "halt", "decision",
)  # fmt: skip


class Charge(NamedTuple):
    unit: str
    budget: Budget
    by_fit: int
    largest_call: int | None
    """None if the fit made too many calls to read them all."""
    by_all_fits: int


@dataclass
class FitHistory:
    queries: LedgerQueries
    evidence: Evidence
    id: str

    def __post_init__(self) -> None:
        self.revision = self.evidence.revision
        if self.id not in self.revision.releases:
            raise NotFoundError(f"revision {self.revision.number} has no fit {self.id}")
        self.release: Released = self.revision.releases[self.id]

    @cached_property
    def revisions(self) -> list[Revision]:
        """This revision, after the earlier ones in which the fit rested on exactly the same things."""
        earlier = self.revision.lineage()[:-1] if self.release.key else []
        same = [each for each in earlier if (then := each.releases.get(self.id)) and then.key == self.release.key]
        return [*same, self.revision]

    @property
    def namesakes(self) -> list[int]:
        """Every revision that has a fit of this name."""
        return [n for n in range(self.queries.revisions) if self.queries.recording(Milestone(n, "release", self.id))]

    @cached_property
    def trained_under(self) -> int:
        return next(each.number for each in self.revisions[::-1] if each.releases[self.id].kept_from is None)

    @cached_property
    def entries(self) -> list[Entry]:
        """Its own entries and the run's milestones, in order. Of its answers, only the first and the last."""
        cells = (
            {"dataset": self.release.domain.id} | dict.fromkeys(_OF_THE_FIT, self.id) | dict.fromkeys(_OF_THE_RUN, "")
        )
        milestones = (Milestone(each.number, *pair) for each in self.revisions for pair in cells.items())
        found = [entry for milestone in milestones for entry in self.queries.recording(milestone)]
        for newest_first in (False, True) if self.rounds else ():
            found += self.queries.entries(self._answers.model_copy(update={"newest_first": newest_first})).entries
        return [entry for _, entry in sorted({entry.index: entry for entry in found}.items())]

    def first(self, kind: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.statement.event.kind == kind), None)

    def last(self, kind: str) -> Entry | None:
        return next((entry for entry in self.entries[::-1] if entry.statement.event.kind == kind), None)

    @cached_property
    def rounds(self) -> int:
        return len(self.revision.transcript(self.id))

    @property
    def charges(self) -> list[Charge]:
        largest: Counter[str] = Counter()
        calls = [
            self.last("release"),
            *(self.queries.matching(self._answers) if 0 < self.rounds <= SEARCH_SPAN else ()),
        ]
        for call in filter(None, calls):
            largest |= Counter(call.statement.charges)
        spent = self.revision.charges_by_fit.get(self.id, Counter())
        return [
            Charge(
                unit,
                budget,
                spent[unit],
                largest[unit] if self.rounds <= SEARCH_SPAN else None,
                self.revision.charges[unit],
            )
            for unit, budget in sorted(self.revision.registration.budgets.items())
        ]

    @property
    def is_authorized(self) -> bool:
        """Whether the authorization of the pulse lists this fit's weights."""
        if not (self.revision.authorization and (fit := self.revision.fits.get(self.id))):
            return False
        return authorization_in(self.evidence)[1].checkpoints.get(self.id) == fit.files

    @cached_property
    def documents(self) -> dict[str, Any]:
        """Its score and its measurements. One that is damaged is left out, and the page says so."""
        fit, score = self.revision.fits.get(self.id), self.revision.scores.get(self.id)
        found = {}
        for name, digest in ("Score", score and score.report), ("Measurements", fit and fit.measurements):
            with suppress(EvidenceError):
                if digest and (document := self.evidence.document(digest)) not in (None, {}):
                    found[name] = document
        return found

    @property
    def charts(self) -> list[Chart]:
        """What it reported with `job.log`, or else the curves that its score and measurements hold."""
        fit, curves = self.revision.fits.get(self.id), self.queries.live_curves().get(self.id)
        with suppress(EvidenceError, ValidationError):
            if fit and fit.curves:
                curves = Curves.model_validate_json(self.evidence.read(fit.curves))
        return charts_of({self.id: curves or curves_in(self.documents.values())})

    @property
    def _answers(self) -> Search:
        return Search(id=self.id, kind="answer", revision=self.trained_under, limit=1)
