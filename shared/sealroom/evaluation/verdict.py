"""The selection record and the decision, as pure functions of the evidence. An auditor recomputes both."""

from sealroom._base.errors import EvidenceError, JobError
from sealroom.evaluation.amendments import chain_of
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import Action, plan_of, recorded
from sealroom.evaluation.provenance.attempts import attempts_of
from sealroom.ledger.documents import Decision
from sealroom.study.criteria import Conclusion
from sealroom.study.definition import function
from sealroom.study.plan import Fit
from sealroom.study.values import dump_value
from sealroom.tlog.merkle import Frontier

_RESULTS: dict[Action, str] = {"generate": "dataset", "check": "check", "score": "score", "fit": "fit"}


def selection_of(evidence: Evidence) -> bytes:
    select = evidence.study.select
    return dump_value(function(select)(evidence.protocol, evidence) if select else None, "the selection")


def decision_of(evidence: Evidence, tree: Frontier) -> Decision:
    """Compute the decision. `tree` covers the entries that the evidence was read from."""
    check_complete(evidence)
    conclusion: Conclusion = function(evidence.study.decide)(evidence.protocol, evidence)
    if not isinstance(conclusion, Conclusion):
        raise JobError(f"{evidence.study.decide} must return a Conclusion, not a {type(conclusion).__name__}")
    if evidence.source and (contradiction := next(conclusion.contradictions(), None)):
        raise JobError(f"{evidence.study.decide} contradicts itself: {contradiction}")
    return bind(conclusion, evidence, tree)


def bind(conclusion: Conclusion, evidence: Evidence, tree: Frontier) -> Decision:
    """Tie a conclusion to the run. This needs no study code."""
    return Decision(
        **{name: getattr(conclusion, name) for name in Conclusion.model_fields},
        study=evidence.opened.study,
        standing=evidence.standing,
        protocol=evidence.revision.registration.protocol,
        amendments=tuple(chain_of(evidence)),
        other_attempts=tuple(a for a in attempts_of(evidence) if a.revision != evidence.revision.number),
        ledger_size=tree.size,
        ledger_root=tree.root().hex(),
    )


def check_complete(evidence: Evidence) -> None:
    """Check that the ledger holds all that the plan calls for, and nothing else. Its own rules bar duplicates."""
    plan, revision = plan_of(evidence), evidence.revision
    if missing := [step for step in plan.ready if step.action != "decide"]:
        raise EvidenceError(f"the evidence is incomplete: no one has yet come to {missing[0].action} {missing[0].id}")
    planned = {(step.action, cell) for step in plan.done for cell in plan.cell_ids(step)}
    for action, what in _RESULTS.items():
        if extra := sorted(cell for cell in recorded(revision, action) if (action, cell) not in planned):
            raise EvidenceError(f"the ledger has a {what}, {extra[0]}, that the plan does not call for")
    fits = {replica: cell for cell in plan.cells.values() if isinstance(cell, Fit) for replica in cell.replica_ids}
    for replica, fit in fits.items():
        release = revision.releases[replica]
        if any(getattr(release, term) != getattr(fit, term) for term in ("domain", "arm", "oracle", "may_fail")):
            raise EvidenceError(f"{replica} was released on other terms than the plan's")
