"""The next steps: a pure function of the protocol and the ledger. The conductor follows it; roles check it."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any, Literal, TypeVar

from sealroom._base.errors import JobError, RefusedError
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.events import Role
from sealroom.ledger.rules import custodian_of
from sealroom.ledger.state import Revision
from sealroom.study.definition import function
from sealroom.study.plan import Cell, Check, Domain, Fit, Freeze, Stage

Action = Literal[
    "generate", "check", "fit", "score", "freeze", "authorize", "commit", "witness", "open", "ask", "reply", "decide"
]
C = TypeVar("C", bound=Cell)

_RECORDED_AS: dict[Action, str] = {
    "generate": "datasets",
    "check": "checks",
    "fit": "releases",
    "score": "scores",
    "commit": "commits",
    "freeze": "freeze",
    "authorize": "authorization",
    "witness": "witness",
    "open": "pulse",
    "ask": "owner_request",
    "reply": "owner_reply",
    "decide": "decision",
}
"""The field of a `Revision` that holds each action's event, or its events by ID."""


@dataclass(frozen=True)
class Step:
    """One call by the conductor. For a fit, `role` is the custodian that releases its data."""

    action: Action
    id: str
    role: Role


DECIDE = Step("decide", "decision", "adjudicator")
ASK_OWNER = Step("ask", "owner", "confirmer")
TAKE_REPLY = Step("reply", "owner", "confirmer")
COMMIT_PILOT = Step("commit", "pilot", "conductor")
COMMIT_AUTHORIZATION = Step("commit", "authorization", "conductor")
_ONLY_ID = {step.action: step.id for step in (DECIDE, ASK_OWNER, TAKE_REPLY)}


@dataclass(frozen=True)
class StageProgress:
    title: str
    done: int
    total: int


class PlanState:
    """The plan as far as the evidence lets it unfold. Bringing it up to date costs only as much as is new."""

    def __init__(self, evidence: Evidence) -> None:
        self.stages: list[StageProgress] = []
        self.cells: dict[Step, Cell] = {}
        self.stage_of: dict[Step, int] = {}
        """The index of the first stage that calls for each step."""
        self.done: set[Step] = set()
        self.pilots: list[Fit] = []
        """The replicated pilot fits that a canonical run must have recomputed elsewhere before it builds on them."""
        self._evidence = evidence
        self._owned: dict[Step, None] = {}
        self._upcoming = iter(function(evidence.study.plan)(evidence.protocol, evidence))
        self._open: dict[Step, set[Step]] = {}
        """The steps of the current stage that are not done, each with those that it still waits for."""
        self._awaited_by: dict[Step, list[Step]] = {}
        self._due: list[Step] = []
        """The open steps that wait for none, sorted by `_place`."""
        self._place: dict[Step, int] = {}
        self._places = count()
        self._by_cell: dict[str, list[Step]] = {}
        self._gates: list[Step] = []
        """The current stage's steps that are about no cell. After these the plan is run again from its start."""
        self._seen = len(evidence.revision.progress)
        self._unfold()

    @property
    def ready(self) -> list[Step]:
        return list(self.due())

    @property
    def for_owner(self) -> list[Step]:
        """The scores and checks that the test set's owner does, in one reply. No role takes these steps."""
        return [step for step in self._owned if not self._evidence.revision.final_failure(step.id)]

    def due(self) -> Iterator[Step]:
        """The steps that can start now, in the plan's order. One that has just failed goes to the end."""
        return iter(self._due)

    def expect(self, step: Step) -> bool:
        """Whether a step is still to be done. One that the plan does not call for is refused."""
        if step not in self.done and not self._is_due(step):
            raise RefusedError(f"the plan does not call for the {step.role} to {step.action} {step.id} now")
        return step not in self.done

    def cell(self, step: Step, kind: type[C]) -> C:
        cell = self.cells[step]
        assert isinstance(cell, kind)
        return cell

    def advance(self) -> "PlanState":
        """The state after the latest entries."""
        revision = self._evidence.revision
        touched, self._seen = revision.progress[self._seen :], len(revision.progress)
        if any(map(self._is_done, self._gates)):
            return PlanState(self._evidence)  # The plan may have read `confirmation_domains` while there were none.
        for step in (step for cell in touched for step in self._by_cell.get(cell, ()) if step in self._open):
            if self._is_done(step):
                self._finish(step)
            elif self._is_due(step) and not revision.failed_jobs.keys().isdisjoint(self.cell_ids(step)):
                self._drop(step)  # Otherwise each search for work would pass all the failures so far.
                self._place[step] = next(self._places)
                self._due.append(step)
        if self._open or DECIDE in self.done:
            return self
        if not isinstance(self._upcoming, Generator):
            return PlanState(self._evidence)
        self._unfold()
        return self

    def _finish(self, step: Step) -> None:
        if self._is_due(step):
            self._drop(step)
        del self._open[step]
        self.done.add(step)
        self.stages[-1] = replace(self.stages[-1], done=self.stages[-1].done + 1)
        for later in filter(self._open.__contains__, self._awaited_by[step]):
            self._open[later].remove(step)
            if not self._open[later]:
                insort(self._due, later, key=self._place.__getitem__)

    def _drop(self, step: Step) -> None:
        del self._due[bisect_left(self._due, self._place[step], key=self._place.__getitem__)]

    def _unfold(self) -> None:
        """Take up stages until one has work left."""
        revision = self._evidence.revision
        while not self._waits_for_owner():
            if (stage := next(self._upcoming, None)) is None:
                return self.done.add(DECIDE) if revision.decision else self._wait_for({DECIDE: set()})
            if self._evidence.standing == "canonical" and self._awaits_pilot(stage):
                return self._wait_for({COMMIT_PILOT: set()})
            if left := self._take_up(stage):
                return self._wait_for(left)
        return self._wait_for({TAKE_REPLY if revision.owner_request else ASK_OWNER: set()})

    def _take_up(self, stage: Stage) -> dict[Step, set[Step]]:
        """Note a stage's steps. Gives those that the roles have yet to take, each with those that it waits for."""
        revision, steps = self._evidence.revision, set()
        left: dict[Step, set[Step]] = {}
        for cell in stage.cells:
            before: set[Step] = set()
            for step, subject in _steps(cell, self._evidence):
                if self.cells.setdefault(step, subject) != subject:
                    raise JobError(f"the plan gives two different cells the ID {step.id}")
                if step.role == "confirmer" and not isinstance(subject, Freeze) and not revision.freeze:
                    raise JobError(
                        f"the plan has {step.id} in or before the stage of its Freeze, and must have it after"
                    )
                steps.add(step)
                self.stage_of.setdefault(step, len(self.stages))
                if is_owned := self._is_owned(step):
                    self._owned[step] = None
                if self._is_done(step):
                    self.done.add(step)
                elif revision.owner_reply:
                    raise JobError(f"the test set's owner scores once, but the plan has {step.id} after that")
                elif not is_owned:
                    left.setdefault(step, before)
                    before = {step}
        self.stages.append(StageProgress(stage.title, len(steps & self.done), len(steps)))
        for step, needs in left.items():
            needs.update(filter(left.__contains__, self._needs(step, left)))
        try:
            TopologicalSorter(left).prepare()
        except CycleError as error:
            circle = ", ".join(f"{step.action} {step.id}" for step in error.args[1][1:])
            raise JobError(f"the plan has steps that wait for each other: {circle}") from None
        return left

    def _needs(self, step: Step, stage: Iterable[Step]) -> list[Step]:
        """The steps of other cells whose results a step is given. A freeze binds all the rest of its stage."""
        match self.cells[step]:
            case Check(fits=fits):
                return [Step("fit", fit.id, custodian_of(fit.domain.phase)) for fit in fits]
            case Fit(given=str(given)) if step.action == "fit":
                return [Step("check", given, role) for role in ("generator", "confirmer")]
            case Freeze() if step.action == "freeze":
                return [other for other in stage if not isinstance(self.cells[other], Freeze)]
        return []

    def _wait_for(self, steps: dict[Step, set[Step]]) -> None:
        self._open, self._place = steps, dict(zip(steps, self._places, strict=False))
        self._due = [step for step, needs in steps.items() if not needs]
        self._awaited_by, self._by_cell, self._gates = defaultdict(list), defaultdict(list), []
        for step, needs in steps.items():
            for need in needs:
                self._awaited_by[need].append(step)
            if isinstance(self.cells.get(step), Freeze | None):
                self._gates.append(step)
            else:
                for cell in self.cell_ids(step):
                    self._by_cell[cell].append(step)

    def cell_ids(self, step: Step) -> list[str]:
        """The IDs under which the ledger records a step's results."""
        return self.cell(step, Fit).replica_ids if step.action == "fit" else [step.id]

    def _is_due(self, step: Step) -> bool:
        return step in self._open and not self._open[step]

    def _is_owned(self, step: Step) -> bool:
        return (
            bool(self._evidence.protocol.test_owner) and step.role == "confirmer" and step.action in ("check", "score")
        )

    def _waits_for_owner(self) -> bool:
        self.done.update(filter(self._is_done, (ASK_OWNER, TAKE_REPLY)))
        return TAKE_REPLY not in self.done and bool(self.for_owner)

    def _is_done(self, step: Step) -> bool:
        revision = self._evidence.revision
        if self._is_owned(step) and step.id in self._evidence.owner_reports:
            return True
        if step.action == "fit":
            return all(map(revision.has_outcome, self.cell_ids(step)))
        has_failed = step.action == "score" and revision.final_failure(step.id)
        return bool(has_failed or step.id in recorded(revision, step.action))

    def _awaits_pilot(self, stage: Stage) -> bool:
        """Whether this stage must wait for the pilot's commits.

        The pilot ends at the first stage after it that has a freeze, or a fit of another phase.
        """
        moves_on = any(isinstance(c, Freeze) or (isinstance(c, Fit) and c.domain.phase != "pilot") for c in stage.cells)
        if moves_on and not self.pilots:
            fits = (self.cell(step, Fit) for step in self.cells if step.action == "fit")
            self.pilots = [fit for fit in fits if fit.domain.phase == "pilot" and fit.replicas > 1]
        return bool(self.pilots) and "pilot" not in self._evidence.revision.commits


def recorded(revision: Revision, action: Action) -> Mapping[str, Any]:
    """The events that record an action, by the ID of the step or of the replica. A fit's is its release."""
    held = getattr(revision, _RECORDED_AS[action])
    if isinstance(held, dict):
        return held
    return {_ONLY_ID.get(action, Freeze().id): held} if held else {}


def plan_of(evidence: Evidence) -> PlanState:
    """The plan's state now. It belongs to the evidence, and a later call may change it."""
    state, evidence.plan_state = evidence.plan_state, None  # A plan that raises cannot be resumed.
    plan: PlanState = state.advance() if state else PlanState(evidence)
    evidence.plan_state = plan
    return plan


def plan_if_known(evidence: Evidence) -> PlanState | None:
    """The plan's state, or None if no study is installed that can follow this run. For display only."""
    try:
        return plan_of(evidence)
    except Exception:
        return None


def _steps(cell: Cell, evidence: Evidence) -> Iterator[tuple[Step, Cell]]:
    """A cell's steps in order, each with the cell that it acts on."""
    match cell:
        case Domain():
            yield Step("generate", cell.id, custodian_of(cell.phase)), cell
        case Check():
            if cell.domain:
                yield from _steps(cell.domain, evidence)
            yield Step("check", cell.id, custodian_of(cell.domain.phase if cell.domain else None)), cell
        case Fit():
            yield from _steps(cell.domain, evidence)
            custodian = custodian_of(cell.domain.phase)
            yield Step("fit", cell.id, custodian), cell
            for fit in cell.replica_ids if cell.scored else ():
                yield Step("score", fit, custodian), cell
        case Freeze():
            yield Step("freeze", cell.id, "adjudicator"), cell
            if evidence.protocol.confirmation is None:
                return
            yield Step("authorize", cell.id, "confirmer"), cell
            if evidence.revision.registration.code:
                yield COMMIT_AUTHORIZATION, cell
            yield Step("witness", cell.id, "confirmer"), cell
            yield Step("open", cell.id, "confirmer"), cell
        case _:
            raise JobError(f"a stage holds Domain, Fit, Check and Freeze cells, not a {type(cell).__name__}")
