"""A run as the templates read it. Only its stages need the study to be installed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sealroom._base.errors import SealroomError
from sealroom.evaluation.amendments import chain_of
from sealroom.evaluation.confirmation import has_own_roots
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.isolation import Isolation
from sealroom.evaluation.next_steps import PlanState, StageProgress, plan_if_known
from sealroom.evaluation.owner import vouching_of
from sealroom.evaluation.provenance.attempts import attempts_of
from sealroom.evaluation.provenance.code import code_of
from sealroom.evaluation.summary import restarts_in, unused_budgets
from sealroom.ledger.curves import Curves
from sealroom.ledger.reader import ledger_verifier
from sealroom.ledger.receipts import Receipt
from sealroom.report.activity import Activity
from sealroom.report.criteria import criteria_of, deciding
from sealroom.report.damage import Damage
from sealroom.study.description import Description
from sealroom.study.outputs import ReplayClass
from sealroom.study.plan import Fit
from sealroom.study.protocol import Budget


@dataclass(frozen=True)
class StageSpan:
    progress: StageProgress
    start: datetime
    end: datetime


@dataclass(frozen=True)
class BudgetUse:
    unit: str
    budget: Budget
    total: int
    most_by_one_fit: int

    @property
    def share(self) -> float | None:
        """How much of its tighter cap was used, if it has one beyond a single call."""
        caps = ((self.total, self.budget.total), (self.most_by_one_fit, self.budget.per_fit))
        return max((used / (cap or 1) for used, cap in caps if cap is not None), default=None)


class Overview:
    def __init__(
        self,
        evidence: Evidence,
        activity: Activity,
        checkpoint: str,
        live_curves: Mapping[str, Curves] | None = None,
        damage: Sequence[Damage] = (),
    ) -> None:
        revision, plan = evidence.revision, plan_if_known(evidence)
        self.evidence, self.activity, self.damage = evidence, activity, damage
        self.live_curves = live_curves or {}
        self.anchors = f"{ledger_verifier(evidence.opened.keys['ledger'])}\n\n{checkpoint}"
        """The ledger's key and checkpoint, as `verify --trust` reads them."""
        self.protocol = evidence.common_protocol
        self.description = _description_of(evidence)
        self.decision = evidence.decision
        self.criteria = criteria_of(evidence)
        self.deciding = deciding(self.criteria)
        self.amendments = chain_of(evidence, diffs=True)
        self.attempts = attempts_of(evidence)
        self.vouching = vouching_of(evidence)
        self.code = code_of(evidence)
        self.has_own_roots = has_own_roots(evidence)
        self.isolation = Isolation.of(revision.sandboxes)
        self.restarts = restarts_in(revision)
        self.unused_budgets = unused_budgets(revision)
        self.installed = plan is not None
        """Whether a study is installed that can follow this run."""
        self.stages = list(_spans(plan, activity)) if plan else []

    @property
    def fits_by_arm(self) -> Counter[str]:
        """The arms that have been given data, the described ones first."""
        counts = Counter(sorted(release.arm for release in self.evidence.revision.releases.values()))
        return Counter({arm: counts[arm] for arm in [*dict(self.description.arms), *counts] if arm in counts})

    @property
    def budgets(self) -> list[BudgetUse]:
        revision = self.evidence.revision
        by_fit = revision.charges_by_fit.values()
        return [
            BudgetUse(unit, budget, revision.charges[unit], max((charges[unit] for charges in by_fit), default=0))
            for unit, budget in sorted(revision.registration.budgets.items())
        ]

    @property
    def receipts(self) -> dict[str, list[Receipt]]:
        """By the kind of work, and for fits by arm."""
        revision, grouped = self.evidence.revision, defaultdict(list)
        for work, jobs in ("Datasets", revision.datasets), ("Checks", revision.checks), ("Scores", revision.scores):
            for job in jobs.values():
                grouped[work].append(job.receipt)
        for fit in revision.fits.values():
            grouped[f"Fits of {revision.releases[fit.id].arm}"].append(fit.receipt)
        return dict(sorted(grouped.items()))

    @property
    def runtimes(self) -> list[str]:
        """Each machine and set of libraries that some fit ran on."""
        each = (fit.receipt.runtime for fit in self.evidence.revision.fits.values())
        return sorted({", ".join(f"{name} {value}" for name, value in runtime.items()) for runtime in each})

    @property
    def stock_operators(self) -> list[str]:
        return sorted({name for fit in self.evidence.revision.fits.values() for name in fit.stock_operators})

    def arms_that_replay(self, where: ReplayClass) -> Counter[str]:
        """How many of each arm's fits make this claim."""
        revision = self.evidence.revision
        return Counter(sorted(revision.releases[fit.id].arm for fit in revision.fits.values() if fit.replay == where))


def _description_of(evidence: Evidence) -> Description:
    """As the run recorded it. Format 1 recorded none, so there it is the installed study's, or only the title."""
    if evidence.source and evidence.source.description:
        return evidence.source.description
    with suppress(SealroomError):
        return Description.of(evidence.study, evidence.protocol)
    return Description(question=evidence.common_protocol.title)


def _spans(plan: PlanState, activity: Activity) -> Iterator[StageSpan]:
    """A stage runs from the end of the one before to its own last entry."""
    start, times = activity.registered[-1], defaultdict[int, list[datetime]](list)
    for step, cell in plan.cells.items():
        names = cell.replica_ids if isinstance(cell, Fit) else [cell.id]
        times[plan.stage_of[step]] += [activity.latest[name] for name in names if name in activity.latest]
    for number, progress in enumerate(plan.stages):
        yield StageSpan(progress, start, start := max([start, *times[number]]))
