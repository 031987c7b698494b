"""The checks of what the record says of itself. None of them needs the study's code."""

from sealroom._base.errors import EvidenceError
from sealroom._base.text import counted
from sealroom.audit.context import Audit
from sealroom.evaluation.isolation import Isolation
from sealroom.evaluation.summary import restarts_in, unused_budgets
from sealroom.evaluation.verdict import bind
from sealroom.ledger.documents import Decision


def check_protocols(audit: Audit) -> str:
    if not audit.log.state.revisions:
        raise EvidenceError("the run is not finished: the ledger holds no protocol yet")
    study = audit.opened.study
    for evidence in audit.revisions:
        with audit.blaming(registration := evidence.revision.registration):
            protocol, _ = evidence.common_protocol, evidence.source  # The first compares the budgets.
        audit.require(protocol.study == study, registration, f"the protocol is for {protocol.study}, not {study}")
        if freeze := evidence.revision.freeze:
            audit.require(
                freeze.holdout == (protocol.confirmation is None), freeze, "it is not the protocol's kind of freeze"
            )
    hashes = " and then ".join(dict.fromkeys(each.revision.registration.protocol[:16] for each in audit.revisions))
    return f"the budgets that the ledger enforced are those of the {study} protocol {hashes}"


def check_sandboxes(audit: Audit) -> list[str]:
    """Report how the run was sandboxed, and refuse a canonical run that needed a sandbox and had none.

    The conductor reports on its own sandbox, so this catches a run that admits a gap, not one that hides it.
    """
    found: dict[str, None] = {}
    for evidence in audit.revisions:
        if evidence.revision.datasets:
            isolation = Isolation.of(evidence.revision.sandboxes)
            needed = evidence.standing == "canonical" and not evidence.common_protocol.sandbox.optional
            otherwise = f"a canonical run of this protocol needs a sandbox. {isolation.sentence}"
            audit.require(isolation.sandboxed or not needed, evidence.revision.registration, otherwise)
            found[f"by the run's own account: {isolation.sentence}"] = None
    return list(found) or ["no job has run"]


def list_setbacks(audit: Audit) -> list[str]:
    """Report the fits that were started more than once or that failed, and the budgets that were never charged."""
    revision = audit.revisions[-1].revision
    if not revision.registration.source:
        found = ["format 1 did not record how often a fit was started"]
    elif restarts := restarts_in(revision):
        found = [f"{fit} was started {starts} times" for fit, starts in restarts.items()]
    else:
        found = ["no fit was started more than once"]
    found += [
        f"{fit} failed, as the plan allows: {job.cause}" for fit, job in revision.failed_jobs.items() if job.final
    ]
    return found + [f"nothing was charged to the budget for {unit}" for unit in unused_budgets(revision)]


def check_decision_records(audit: Audit) -> str:
    """Check that each decision belongs to its stretch of the ledger, and agrees with its own figures."""
    for evidence in audit.revisions:
        if decided := evidence.revision.decision:
            with audit.blaming(decided):
                decision = evidence.record(Decision, decided.decision)
            last = audit.last_before(decided)
            audit.require(decision.ledger_size > last, decided, f"the decision leaves out entry {last}")
            audit.require(decision.ledger_size <= audit.entry(decided).index, decided, "it rests on later entries")
            with audit.blaming(decided):
                implied = bind(decision, evidence, audit.tree_at(decision.ledger_size))
            audit.require_equal(decided, "the decision", decision, implied)
            audit.require(decided.verdict == decision.verdict, decided, "its verdict is not its decision's")
            for contradiction in decision.contradictions() if evidence.source else ():
                audit.require(False, decided, f"the decision contradicts itself: {contradiction}")
    if end := audit.revisions[-1].revision.dead_end:
        audit.require(False, end, f"{end.cause} ended the attempt, so there is no result to verify: {end.reason}")
    final = audit.revisions[-1].decision
    if final is None:
        raise EvidenceError(
            f"the run is not finished. Its {audit.log.tree.size:,} entries are consistent so far, "
            "but they hold no decision under the latest protocol, so there is no result to verify."
        )
    criteria = counted(len(final.criteria), "criterion", "criteria")
    return f"{final.verdict} and its {criteria} were recorded after all of {final.ledger_size:,} entries"
