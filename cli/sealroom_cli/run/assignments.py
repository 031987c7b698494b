"""Which steps each of the conductor's calls is given. Quick steps share a call, since it costs more than they do."""

import time
from dataclasses import dataclass, field
from itertools import islice

from sealroom._base.errors import JobError
from sealroom.evaluation.next_steps import Action, PlanState, Step
from sealroom.ledger.state import Revision
from sealroom.service.messages import BATCH_SECONDS, MAX_CELLS_PER_CALL
from sealroom.study.plan import Fit

SECONDS_TO_HOLD = 2 * BATCH_SECONDS
"""After this long a call keeps only the step that it is working on, so that a slow job holds up no other."""


@dataclass(eq=False)
class Assignment:
    steps: list[Step]
    held: list[Step]
    """Those of the steps that no other call may take."""
    began: float = field(default_factory=time.monotonic)
    called: float = field(default_factory=time.monotonic)
    """When the latest call was made. Fits take two: one for their data, and one to train them."""


class Assignments:
    def __init__(self) -> None:
        self.running: list[Assignment] = []
        self.failures: dict[Step, JobError] = {}
        self._held: set[Step] = set()
        self._tried_alone: set[Step] = set()
        """The steps of calls whose failure is on record for none of them. Each is tried alone."""
        self._steps_per_call: dict[tuple[int | None, Action], int] = {}

    def is_free(self, step: Step) -> bool:
        return step not in self._held and step not in self.failures

    def start(self, step: Step, plan: PlanState, revision: Revision, *, alone: bool = False) -> Assignment:
        """Assign a step, and as many more of its kind as took `BATCH_SECONDS` in this stage's last call."""

        def can_share(other: Step) -> bool:
            cell = plan.cells.get(other)
            replicated = other.action == "fit" and isinstance(cell, Fit) and cell.replicas > 1
            alike = (other.action, other.role) == (step.action, step.role)
            doubtful = other.id in revision.failed_jobs or other in self._tried_alone
            return alike and self.is_free(other) and not replicated and not doubtful

        steps, count = [step], self._steps_per_call.get((plan.stage_of.get(step), step.action), 1)
        if count > 1 and not alone and can_share(step):
            nearby = islice(plan.due(), len(self._held) + 4 * MAX_CELLS_PER_CALL)
            steps += islice((other for other in nearby if other != step and can_share(other)), count - 1)
        self._held.update(steps)
        self.running.append(assignment := Assignment(steps, list(steps)))
        return assignment

    def take_back_overdue(self, plan: PlanState) -> None:
        for each in self.running:
            if len(each.held) > 1 and time.monotonic() > each.called + SECONDS_TO_HOLD:
                current = next((step for step in each.held if step not in plan.done), each.held[-1])
                self._held -= set(each.held) - {current}
                each.held = [current]
                self._steps_per_call[plan.stage_of.get(current), current.action] = 1

    def end(self, assignment: Assignment, plan: PlanState, revision: Revision, error: JobError | None) -> None:
        """Free the steps that a call did not get to. It ended at its first `error`."""
        self.running.remove(assignment)
        self._held.difference_update(assignment.held)
        first, left = assignment.steps[0], [step for step in assignment.steps if step not in plan.done]
        failed = [step for step in left if step.id in revision.failed_jobs and step not in self.failures]
        if error and (failed or len(assignment.steps) == 1):
            self.failures[failed[0] if failed else first] = error
        elif error:
            self._tried_alone.update(left)
        elif first.action in ("generate", "check", "fit", "score"):
            pace = (len(assignment.steps) - len(left)) / (time.monotonic() - assignment.began)
            self._steps_per_call[plan.stage_of.get(first), first.action] = min(
                MAX_CELLS_PER_CALL, int(pace * BATCH_SECONDS)
            )
