"""Neither endpoint takes a figure from its caller: both work from entries and reports checked on the way in."""

from sealroom.agenda import DECIDE, Step
from sealroom.canonical import canonical, sha256
from sealroom.cells import Freeze
from sealroom.judgement import decision_of, selection_of
from sealroom.log.events import Decided, DevelopmentFrozen
from sealroom.roles.role import RoleProcess
from sealroom.roles.service import Caller


class Adjudicator:
    def __init__(self, role: RoleProcess) -> None:
        self.role = role
        role.app.post("/freeze")(self.freeze)
        role.app.post("/decide")(self.decide)

    def freeze(self, caller: Caller) -> None:
        with self.role.attend(Step("freeze", Freeze().id, "adjudicator")) as (evidence, _, due):
            if due:
                selection = canonical(selection_of(evidence))
                event = DevelopmentFrozen(selection=sha256(selection))
                self.role.ledger.record(event, caller, evidence.revision.number, artifacts=[selection])

    def decide(self, caller: Caller) -> None:
        with self.role.attend(DECIDE) as (evidence, _, due), self.role.follower.lock:
            if due:
                decision = decision_of(evidence, self.role.follower.log.tree)
                document = canonical(decision)
                event = Decided(decision=sha256(document), verdict=decision.verdict)
                self.role.ledger.record(event, caller, evidence.revision.number, artifacts=[document])
