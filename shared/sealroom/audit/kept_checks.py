"""The checks of what an amendment kept. No recorded hash of a function, and no recorded key, is taken on trust."""

from sealroom._base.errors import EvidenceError, UndecidedError
from sealroom.audit.context import Audit
from sealroom.evaluation import job_keys
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import Action, plan_of, recorded
from sealroom.ledger.documents import Order
from sealroom.ledger.events import KeepableEvent
from sealroom.study.packages import differences_behind
from sealroom.study.plan import Cell, Check, Domain, Fit
from sealroom.study.source import part_hashes


def check_parts(audit: Audit) -> None:
    """Check that a function with one hash in two revisions rests on the same code in both. This needs no study.

    The hashes depend on the version of Python, so those computed here are compared only with each other.
    """
    sources = {each.revision.registration.source: (each, each.source) for each in audit.revisions if each.source}
    meanings: dict[tuple[str, str | None], str | None] = {}
    for digest, (evidence, source) in sources.items() if len(sources) > 1 else ():
        try:
            with audit.blaming(evidence.revision.registration):
                computed = audit.parts[digest] = part_hashes(source)
                for part in computed | source.parts:
                    if meanings.setdefault((part, source.parts.get(part)), computed.get(part)) != computed.get(part):
                        raise EvidenceError(f"it records {part} as unchanged, but it rests on other code or files")
        except EvidenceError as error:
            if doubts := {doubt for _, each in sources.values() for doubt in differences_behind([], each.packages)}:
                raise UndecidedError(f"{error}\nThe cause may be that {'; '.join(sorted(doubts))}.") from error
            raise


def check_keys(audit: Audit, evidence: Evidence) -> None:
    """Compute each kept result's key under this revision, and under the one that made the result."""
    plan = plan_of(evidence)
    for step, cell in plan.cells.items() if evidence.revision.parent else ():
        for name in plan.cell_ids(step):
            kept = event = recorded(evidence.revision, step.action).get(name)
            if not isinstance(kept, KeepableEvent) or kept.kept_from is None:
                continue
            while event and event.kept_from is not None:
                origin = audit.revisions[event.kept_from]
                event = recorded(origin.revision, step.action)[name]
            with audit.blaming(kept):
                keys = {_key(each, step.action, cell, name) for each in (evidence, origin)}
            audit.require(keys == {kept.key}, kept, "it keeps a result that rests on something else")


def _key(evidence: Evidence, action: Action, cell: Cell, name: str) -> str | None:
    event = recorded(evidence.revision, action)[name]
    match cell:
        case Domain():
            return job_keys.dataset_key(evidence, cell)
        case Check():
            return job_keys.check_key(evidence, cell)
        case Fit() if action == "score":
            return job_keys.score_key(evidence, cell, name)
        case Fit():
            return job_keys.fit_key(evidence, cell, Order.model_validate_json(evidence.read(event.order)))
    return job_keys.freeze_key(evidence, event.selection)
