"""What the registration document says of a run before it has results: the planned work and the pass rules."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field

from sealroom._base.errors import SealroomError
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.state import Revision
from sealroom.study.definition import function, module_of
from sealroom.study.plan import Check, Domain, Fit, Freeze

_OTHER_WORK: dict[type, str] = {
    Check: "The check {}",
    Domain: "The dataset {}",
    Freeze: "Development closes, and confirmation may begin",
}


@dataclass
class PlannedStage:
    title: str
    fits: dict[str, list[Fit]] = field(default_factory=lambda: defaultdict(list))
    """By arm."""
    other_work: list[str] = field(default_factory=list)


@dataclass
class Registration:
    evidence: Evidence

    @property
    def plan(self) -> tuple[list[PlannedStage], bool]:
        """The stages that can be told without any result, and whether the plan goes on beyond them."""
        evidence, stages = self.evidence, []
        before = Evidence(evidence.opened, Revision(0, evidence.revision.registration), evidence.read)
        try:
            for stage in function(evidence.study.plan)(evidence.protocol, before):
                stages.append(planned := PlannedStage(stage.title))
                for cell in stage.cells:
                    if isinstance(cell, Fit):
                        planned.fits[cell.arm].append(cell)
                    else:
                        planned.other_work.append(_OTHER_WORK[type(cell)].format(cell.id))
        except (SealroomError, LookupError, ValueError):
            return stages, True
        return stages, False

    @property
    def has_results(self) -> bool:
        revision = self.evidence.revision
        return bool(revision.after_results or revision.fits or revision.checks)

    def code_of(self, part: str) -> str | None:
        """The recorded source of one of the study's functions."""
        name, source = self.evidence.study.functions.get(part), self.evidence.source
        if not (name and source and (text := source.modules.get(module_of(name)))):
            return None
        found = (node for node in ast.parse(text).body if getattr(node, "name", None) == name.partition(":")[2])
        return next((ast.get_source_segment(text, node) for node in found), text)
