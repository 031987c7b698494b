"""The checks of what an amendment kept. No recorded hash of a function, and no recorded key, is taken on trust."""

from collections.abc import Callable
from functools import partial

from sealroom._base.errors import EvidenceError, UndecidedError
from sealroom.audit.context import Audit
from sealroom.evaluation import job_keys
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import plan_of
from sealroom.ledger.documents import Order
from sealroom.ledger.events import KeepableEvent
from sealroom.ledger.state import Revision
from sealroom.study.packages import differences_behind
from sealroom.study.plan import Check, Domain, Fit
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
    plan, check = plan_of(evidence), partial(_check_key, audit, evidence)
    for step, cell in plan.cells.items() if evidence.revision.parent else ():
        for name in plan.cell_ids(step):
            match cell:
                case Domain():
                    check(partial(_result, "datasets", name), partial(job_keys.dataset_key, domain=cell))
                case Check():
                    check(partial(_result, "checks", name), partial(job_keys.check_key, check=cell))
                case Fit() if step.action == "score":
                    check(partial(_result, "scores", name), partial(job_keys.score_key, fit=cell, replica=name))
                case Fit():
                    check(partial(_result, "releases", name), partial(_fit_key, fit=cell, replica=name))
    check(lambda revision: revision.freeze, _freeze_key)


def _check_key(
    audit: Audit,
    evidence: Evidence,
    find: Callable[[Revision], KeepableEvent | None],
    key_under: Callable[[Evidence], str | None],
) -> None:
    kept, origin = find(evidence.revision), evidence
    while (event := find(origin.revision)) and event.kept_from is not None:
        origin = audit.revisions[event.kept_from]
    if kept and origin is not evidence:
        with audit.blaming(kept):
            same = key_under(evidence) == key_under(origin) == kept.key
        audit.require(same, kept, "it keeps a result that rests on something else")


def _result(results: str, name: str, revision: Revision) -> KeepableEvent | None:
    event: KeepableEvent | None = getattr(revision, results).get(name)
    return event


def _fit_key(evidence: Evidence, fit: Fit, replica: str) -> str | None:
    order = Order.model_validate_json(evidence.read(evidence.revision.releases[replica].order))
    return job_keys.fit_key(evidence, fit, order)


def _freeze_key(evidence: Evidence) -> str | None:
    return job_keys.freeze_key(evidence, freeze.selection) if (freeze := evidence.revision.freeze) else None
