"""The rules of order and budget that the ledger and every reader apply."""

import copy

import pytest
from harness import entries
from hypothesis import given
from hypothesis import strategies as st

from sealroom._base.errors import EvidenceError
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import plan_of
from sealroom.ledger import rules
from sealroom.ledger.entries import Statement
from sealroom.ledger.events import Call, Halted
from sealroom.ledger.state import LedgerState
from sealroom.ledger.stored_evidence import EvidenceFolder
from sealroom.study.plan import Check, Fit, Stage
from sealroom.study.protocol import Budget


@pytest.fixture(scope="module")
def story(shared_run):
    """The statements of a real run, without its plain calls."""
    statements = (Statement.model_validate(entry["statement"]) for entry in entries(shared_run("toy")))
    return [statement for statement in statements if not isinstance(statement.event, Call)]


def state_after(statements):
    state = LedgerState()
    for statement in statements:
        rules.apply(state, statement)
    return state


def first(story, kind, phase=None):
    return next(
        n for n, s in enumerate(story) if s.event.kind == kind and phase in (None, getattr(s.event, "phase", None))
    )


@pytest.mark.parametrize(
    ("early", "before", "message"),
    [
        (("dataset",), ("protocol",), "comes before the protocol"),
        (("release",), ("dataset",), "comes before its dataset"),
        (("answer",), ("release",), "was never given data"),
        (("score",), ("fit", "development"), "comes before its weights"),
        (("authorization",), ("freeze",), "comes before the freeze"),
        (("pulse",), ("authorization",), "comes before its authorization"),
        (("dataset", "confirmation"), ("pulse",), "comes before the pulse"),
    ],
)
def test_an_event_out_of_order_is_refused(story, early, before, message):
    state = state_after(story[: first(story, *before)])
    with pytest.raises(EvidenceError, match=message):
        rules.apply(state, story[first(story, *early)])


def test_nothing_can_be_said_twice(story):
    state = LedgerState()
    for statement in story:
        rules.apply(state, statement)
        if statement.event.kind in ("sandbox", "fit_start"):  # There is one for each start.
            continue
        unchanged = copy.deepcopy(state)
        with pytest.raises(EvidenceError):
            rules.apply(state, statement)
        assert state == unchanged


def test_development_is_closed_by_the_freeze(story):
    score = story[first(story, "score", "development")]
    state = state_after(s for s in story[: first(story, "pulse")] if s is not score)
    with pytest.raises(EvidenceError, match="comes after the freeze"):
        rules.apply(state, score)


def test_nothing_follows_a_halt(story):
    halt = Statement(role="conductor", caller="conductor", revision=0, event=Halted(cause="the operator", reason="Why"))
    for at in range(first(story, "protocol") + 1, len(story)):
        with pytest.raises(EvidenceError, match="the operator has ended the attempt"):
            rules.apply(state_after([*story[:at], halt]), story[at])


def test_a_unit_without_a_budget_cannot_be_charged(story):
    at = first(story, "answer")
    with pytest.raises(EvidenceError, match="no budget for hints"):
        rules.apply(state_after(story[:at]), story[at].model_copy(update={"charges": {"hints": 1}}))


limits = st.none() | st.integers(0, 30)


@given(per_call=limits, per_fit=limits, total=limits, amounts=st.lists(st.integers(0, 12), max_size=12))
def test_a_charge_is_taken_exactly_when_it_fits_every_cap(story, per_call, per_fit, total, amounts):
    at = first(story, "answer")
    opened, protocol, *rest = story[:at]
    budgets = protocol.event.budgets | {"hints": Budget(per_call=per_call, per_fit=per_fit, total=total)}
    protocol = protocol.model_copy(update={"event": protocol.event.model_copy(update={"budgets": budgets})})
    state = state_after([opened, protocol, *rest])
    taken = {fit: [] for fit in state.revisions[0].releases}
    for number, amount in enumerate(amounts):
        fit = list(taken)[number % len(taken)]
        event = story[at].event.model_copy(update={"id": fit, "round": len(taken[fit])})
        statement = story[at].model_copy(update={"event": event, "charges": {"hints": amount}})
        spent = ((per_call, 0), (per_fit, sum(taken[fit])), (total, sum(map(sum, taken.values()))))
        if all(limit is None or before + amount <= limit for limit, before in spent):
            rules.apply(state, statement)
            taken[fit].append(amount)
        else:
            with pytest.raises(EvidenceError, match=r"past budgets\.hints"):
                rules.apply(state, statement)
    assert state.revisions[0].charges["hints"] == sum(map(sum, taken.values()))


def test_a_cell_waits_for_the_earlier_cells_of_its_stage_whose_files_it_is_given(story, shared_run, monkeypatch):
    def plan(protocol, evidence):
        fit = Fit(
            domain=story[first(story, "dataset")].event.domain, arm="asker", oracle=True, replicas=3, scored=False
        )
        check = Check(name="agreement", fits=(fit,))
        yield Stage("All at once", [fit, check, Fit(domain=fit.domain, arm="learner", given=check.id)])

    def ready_before(kind):
        state = state_after(story[: first(story, kind)])
        evidence = Evidence.latest(state, EvidenceFolder.of_run(shared_run("toy")).read)
        return [step.id for step in plan_of(evidence).ready]

    monkeypatch.setattr("toy_study.plan", plan)
    assert ready_before("release") == ["pilot/0/asker"]
    assert ready_before("check") == ["agreement"]
    assert ready_before("freeze") == ["pilot/0/learner"]
