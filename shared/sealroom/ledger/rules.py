"""The rules of order and budget. The ledger applies them to each append, and every reader applies them again."""

from collections import ChainMap, Counter
from collections.abc import Mapping

from sealroom._base.errors import EvidenceError, require
from sealroom.ledger import events
from sealroom.ledger.entries import Statement
from sealroom.ledger.events import Role
from sealroom.ledger.process_rules import check_processes, runtimes_in
from sealroom.ledger.state import LedgerState, Revision
from sealroom.study.outputs import WEIGHTS_FILE
from sealroom.study.plan import Phase

AUTHORS: dict[str, set[Role]] = {
    "opened": {"conductor"},
    "protocol": {"conductor"},
    "timestamp": {"conductor"},
    "start": {"conductor"},
    "commit": {"conductor"},
    "halt": {"conductor"},
    "sandbox": {"conductor"},
    "dataset": {"generator", "confirmer"},
    "check": {"generator", "confirmer"},
    "release": {"generator", "confirmer"},
    "answer": {"oracle"},
    "fit_start": {"trainer"},
    "job_failure": {"generator", "confirmer", "trainer"},
    "fit": {"trainer"},
    "score": {"generator", "confirmer"},
    "freeze": {"adjudicator"},
    "authorization": {"confirmer"},
    "witness": {"confirmer"},
    "failed_attempt": {"confirmer"},
    "pulse": {"confirmer"},
    "owner_request": {"confirmer"},
    "owner_reply": {"confirmer"},
    "decision": {"adjudicator"},
}


def custodian_of(phase: Phase | None) -> Role:
    return "confirmer" if phase == "confirmation" else "generator"


def apply(state: LedgerState, statement: Statement) -> None:
    """Take in one statement, or raise `EvidenceError` and change nothing."""
    event = statement.event
    chargeable = isinstance(event, events.Released | events.Answered)
    require(chargeable or not statement.charges, f"a {event.kind} entry cannot carry charges")
    require(state.opened or event.kind == "opened", "the ledger is not open yet")
    if isinstance(event, events.Call):
        return
    require(statement.role in AUTHORS[event.kind], f"the {statement.role} cannot write a {event.kind} entry")
    if isinstance(event, events.Opened):
        require(state.opened is None, "the ledger is already open")
        state.opened = event
    elif isinstance(event, events.Registered):
        require(statement.revision == len(state.revisions), "the protocol is already frozen")
        require(state.revisions or not event.amends, "the first protocol has no parent in this ledger")
        standing = state.opened.standing if state.opened else None
        require((standing == "canonical") == bool(event.code), "a canonical run fixes its code, and no other does")
        require(event.source or (state.opened and state.opened.format == 1), "the protocol comes without its code")
        require(standing == "exploratory" or not event.settings, "only an exploratory run has settings")
        state.revisions.append(amended(state.revisions[-1], event) if state.revisions else Revision(0, event))
    else:
        require(state.revisions, f"a {event.kind} entry comes before the protocol")
        require(statement.revision == state.revisions[-1].number, "the entry is not under the current protocol")
        if state.opened and state.revisions[-1].awaits_timestamp(state.opened):
            preparing = isinstance(event, events.Timestamped | events.Started | events.Isolated | events.Halted)
            require(preparing, f"a {event.kind} entry comes before the registration's public timestamp")
        _apply_under(state.revisions[-1], statement)


def amended(revision: Revision, event: events.Registered) -> Revision:
    """The revision that would follow `revision`."""
    if event.amends is None:
        raise EvidenceError("the protocol is already frozen")
    require(not revision.committed_to_pulse, "nothing can be amended between authorization and decision")
    require(event.amends.parent == revision.registration.protocol, "the amendment's parent is not the current protocol")
    require(event.source or not revision.registration.source, "the amendment does not record its code")
    results = revision.checks or revision.fits or revision.rounds or revision.decision
    return Revision(
        revision.number + 1, event, revision, bool(results) or revision.after_results or event.amends.after_results
    )


def _apply_under(revision: Revision, statement: Statement) -> None:
    event = statement.event
    require(revision.decision is None, "the decision is final")
    if end := revision.dead_end:
        raise EvidenceError(f"{end.cause} has ended the attempt")
    kept = _kept_from(revision, event) if isinstance(event, events.KeepableEvent) else None
    check_processes(statement, revision.registration, ChainMap(revision.allocations, kept.allocations if kept else {}))
    _check_budgets(revision, statement, kept)
    if isinstance(event, events.CellEvent):
        _check_phase(revision, event, statement.role)
    match event:
        case events.Started():
            revision.allocations[event.allocation.digest] = event.allocation
        case events.Committed():
            require(revision.registration.code, "only a canonical run has commits")
            require(event.subject not in revision.commits, f"the {event.subject} is already committed")
            require(revision.authorization or event.subject == "pilot", "the commit comes before its authorization")
            revision.commits[event.subject] = event
        case events.Timestamped():
            require(revision.registration.code and not revision.timestamp, "no registration awaits a timestamp")
            revision.timestamp = event
        case events.Halted():
            revision.halt = event
        case events.Isolated():
            revision.sandboxes.append(event)
        case events.Generated():
            require((event.id, event.phase) == (event.domain.id, event.domain.phase), "the dataset is misnamed")
            require(event.id not in revision.datasets, f"{event.id} was already generated")
            drawn = (
                event.phase != "confirmation" or not revision.pulse or event.domain.seed in revision.pulse.commitments
            )
            require(drawn, f"{event.id} was not drawn from the pulse")
            revision.datasets[event.id] = event
        case events.CheckRun():
            require(event.id not in revision.checks, f"{event.id} was already checked")
            revision.checks[event.id] = event
        case events.Released():
            require(event.domain.id in revision.datasets, f"{event.id} comes before its dataset")
            require(event.phase == event.domain.phase, f"{event.id} is not in its dataset's phase")
            require(event.id not in revision.releases, f"{event.id} already has its data")
            revision.releases[event.id] = event
            if same := revision.earlier(event.key, lambda then: then.releases.get(event.id)):
                revision.starts[event.id] = same[0].starts[event.id]
            if kept:
                _keep_fit(revision, event.id, kept)
        case events.FitStarted():
            _unfinished(revision, event)
            revision.starts[event.id] += 1
        case events.JobFailed():
            require((statement.role == "trainer") == (event.job == "fit"), f"{event.id} failed in another role")
            require(not revision.final_failure(event.id), f"{event.id} has already failed")
            may_fail = event.job == "fit" and _unfinished(revision, event).may_fail
            require(may_fail or not event.final, f"the plan does not allow {event.id} to fail")
            revision.failed_jobs[event.id] = event
        case events.Answered():
            require(_unfinished(revision, event).oracle, f"{event.id} may not ask the oracle")
            asked = len(revision.rounds.get(event.id, b"")) // 64
            require(event.round == asked, f"{event.id} is at round {asked}, not {event.round}")
            revision.rounds[event.id] += bytes.fromhex(event.query + event.reply)
        case events.FitFinished():
            require(event.order == _unfinished(revision, event).order, f"{event.id} followed another order")
            require(WEIGHTS_FILE in event.files, f"{event.id} has no weights")
            revision.fits[event.id] = event
        case events.Scored():
            fit = revision.fits.get(event.id)
            # A score in format 1 names the weights file even if that is empty.
            logged = fit and fit.phase == event.phase and event.weights in (fit.weights, fit.files[WEIGHTS_FILE])
            require(logged, f"the score of {event.id} comes before its weights")
            require(event.id not in revision.scores, f"{event.id} was already scored")
            revision.scores[event.id] = event
        case events.DevelopmentFrozen():
            require(revision.freeze is None, "development is already frozen")
            require(all(map(revision.has_outcome, revision.releases)), "a fit is still open at the freeze")
            revision.freeze, revision.runtimes_at_freeze = event, dict(revision.runtimes)
            if kept:
                revision.authorization, revision.witness, revision.pulse = kept.authorization, kept.witness, kept.pulse
        case events.Authorized():
            require(revision.freeze, "the authorization comes before the freeze")
            require(not (revision.freeze and revision.freeze.holdout), "a run with a holdout draws on no pulse")
            require(revision.authorization is None, "a pulse is already authorized")
            revision.authorization = event
        case events.Witnessed():
            require(revision.authorization, "the witness comes before its authorization")
            require(
                "authorization" in revision.commits or not revision.registration.code,
                "the witness comes before its commit",
            )
            require(revision.witness is None, "the authorization is already witnessed")
            revision.witness = event
        case events.PulseOpened():
            _check_unopened(revision)
            revision.pulse = event
        case events.AttemptFailed():
            _check_unopened(revision)
            revision.failure = event
        case events.OwnerAsked():
            require(revision.freeze, "the request to the owner comes before the freeze")
            require(revision.owner_request is None, "the owner was already asked")
            revision.owner_request = event
        case events.OwnerReplied():
            require(revision.owner_request and not revision.owner_reply, "no request awaits the owner's reply")
            revision.owner_reply = event
        case events.Decided():
            require(revision.owner_reply or not revision.owner_request, "the decision comes before the owner's reply")
            require(revision.pulse or not revision.authorization, "the decision comes before the authorized pulse")
            revision.decision = event
    if isinstance(event, events.CellEvent) and not isinstance(event, events.Answered | events.FitStarted):
        revision.progress.append(event.id)
        if not isinstance(event, events.JobFailed) and not revision.final_failure(event.id):
            revision.failed_jobs.pop(event.id, None)
    if kept and kept.number not in revision.kept_revisions:  # The result was made under that revision's starts.
        revision.kept_revisions.add(kept.number)
        revision.allocations |= kept.allocations
        known = set(map(id, revision.sandboxes))
        revision.sandboxes[:0] = [start for start in kept.sandboxes if id(start) not in known]
    for part, value in runtimes_in(statement):
        revision.runtimes[part] = sorted({*revision.runtimes.get(part, ()), value})
    if statement.charges and isinstance(event, events.CellEvent):
        revision.charges.update(statement.charges)
        revision.charges_by_fit[event.id].update(statement.charges)
        if isinstance(event, events.Answered):
            revision.answer_charges[event.id].update(statement.charges)


def _kept_from(revision: Revision, event: events.KeepableEvent) -> Revision | None:
    """The revision whose result an event keeps, once that is found to be the same result."""
    if event.kept_from is None:
        return None
    require(event.key and event.kept_from < revision.number, "the result is kept from no earlier revision")
    then = revision.lineage()[event.kept_from]
    match event:
        case events.Released():
            release = then.releases.get(event.id)
            ended = event.id in then.fits or (event.may_fail and then.final_failure(event.id))
            same = bool(release and release.key == event.key and ended)
        case events.DevelopmentFrozen():
            require(not revision.registration.code, "a canonical revision draws from a pulse of its own")
            same = bool(then.pulse and then.freeze and then.freeze.key == event.key)
        case _:
            assert isinstance(event, events.CellEvent)
            results: Mapping[str, events.KeepableEvent] = getattr(then, f"{event.kind}s")
            same = event.id in results and results[event.id].model_copy(update={"kept_from": then.number}) == event
    require(same, f"revision {then.number} has no such result to keep")
    return then


def _keep_fit(revision: Revision, fit: str, then: Revision) -> None:
    if failure := then.final_failure(fit):
        revision.failed_jobs[fit] = failure
    else:
        revision.fits[fit] = then.fits[fit]
    if fit in then.rounds:
        revision.rounds[fit], revision.answer_charges[fit] = then.rounds[fit], then.answer_charges[fit]
        revision.charges.update(revision.answer_charges[fit])
        revision.charges_by_fit[fit].update(revision.answer_charges[fit])


def _check_unopened(revision: Revision) -> None:
    require(revision.authorization, "the pulse comes before its authorization")
    require(revision.witness, "the pulse comes before its witness")
    require(revision.pulse is None, "the pulse is already open")


def _unfinished(revision: Revision, event: events.CellEvent) -> events.Released:
    release = revision.releases.get(event.id)
    if release is None or release.phase != event.phase:
        raise EvidenceError(f"{event.id} was never given data")
    require(not revision.has_outcome(event.id), f"{event.id} is already finished")
    return release


def _check_phase(revision: Revision, event: events.CellEvent, author: Role) -> None:
    if author in ("generator", "confirmer"):
        require(author == custodian_of(event.phase), f"the {author} does not hold {event.id}")
    require(revision.owner_request is None, f"{event.id} comes after the request to the owner")
    if event.phase == "confirmation":
        require(revision.pulse or (revision.freeze and revision.freeze.holdout), f"{event.id} comes before the pulse")
    else:
        require(revision.freeze is None, f"{event.id} comes after the freeze")


def _check_budgets(revision: Revision, statement: Statement, kept: Revision | None) -> None:
    event = statement.event
    if not isinstance(event, events.Released | events.Answered):
        return
    spent: Mapping[str, int] = revision.charges_by_fit.get(event.id, {})
    asked = kept.answer_charges.get(event.id, Counter()) if kept else Counter()
    for unit in {**statement.charges, **asked}:
        amount = statement.charges.get(unit, 0)
        budget = revision.registration.budgets.get(unit)
        if budget is None:
            raise EvidenceError(f"the protocol has no budget for {unit}")
        for scope, limit, before in (
            ("per_call", budget.per_call, 0),
            ("per_fit", budget.per_fit, spent.get(unit, 0) + asked[unit]),
            ("total", budget.total, revision.charges[unit] + asked[unit]),
        ):
            if limit is not None and before + amount > limit:
                raise EvidenceError(
                    f"{event.id} would bring {unit} to {before + amount:,}, past budgets.{unit}.{scope} = {limit:,}"
                )
