"""The next steps and the table of scores, on a ledger's state that the test writes by the rules."""

from types import SimpleNamespace

import pytest
from services.ledger.rig import DOMAIN, RECEIPT

from sealroom._base.encoding import by_digest, exact_json, sha256
from sealroom.author import Check, Evidence, EvidenceError, Fit, Freeze, JobError, Stage, grid
from sealroom.evaluation.next_steps import Step, plan_of
from sealroom.ledger import events, rules
from sealroom.ledger.entries import Statement
from sealroom.ledger.state import LedgerState

PROTOCOL = {"study": "toy", "title": "", "seeds": [], "training": {"questions": 0, "misbehave": ""}}
ANY = "0" * 64


class Run:
    def __init__(self):
        self.state, self.documents = LedgerState(), {}
        self.say("conductor", events.Opened(study="toy", standing="rehearsal", keys={}, version=""))
        self.say("conductor", events.Registered(protocol=self.keep(PROTOCOL), budgets={}))
        self.about("generator", events.Generated, DOMAIN, domain=DOMAIN, manifest=ANY, payload_sha256=ANY)
        self.evidence = Evidence.latest(self.state, self.documents.__getitem__)

    def keep(self, document):
        self.documents |= by_digest(data := exact_json(document))
        return sha256(data)

    def say(self, role, event):
        rules.apply(self.state, Statement(role=role, caller=None, revision=0, event=event))

    def about(self, role, kind, cell, **fields):
        self.say(role, kind(id=cell.id, phase="pilot", receipt=RECEIPT, **fields))

    def release(self, fit):
        terms = {"domain": DOMAIN, "arm": fit.arm, "oracle": False, "may_fail": fit.may_fail}
        self.about("generator", events.Released, fit, order=ANY, **terms)

    def train(self, fit):
        self.release(fit)
        files = {"weights.safetensors": ANY}
        self.about("trainer", events.FitFinished, fit, order=ANY, files=files, measurements=ANY, replay="none")

    def fail(self, fit):
        self.release(fit)
        self.about("trainer", events.JobFailed, fit, job="fit", cause="it raised", final=fit.may_fail)

    def score(self, fit, report):
        self.about("generator", events.Scored, fit, weights=ANY, report=self.keep(report))

    @property
    def ready(self):
        return [f"{step.action} {step.id}" for step in plan_of(self.evidence).ready]


@pytest.fixture
def planning(monkeypatch):
    def run_of(*cells):
        monkeypatch.setattr("toy_study.plan", lambda *_: (Stage("All at once", cells) for _ in range(1)))
        return Run()

    return run_of


def test_a_cell_waits_for_those_that_it_needs_wherever_its_stage_lists_them(planning):
    first = Fit(domain=DOMAIN, arm="first", scored=False)
    check = Check(name="agreement", fits=(first,))
    last = Fit(domain=DOMAIN, arm="last", given=check.id)
    run = planning(Freeze(), last, check, first)
    assert run.ready == ["fit pilot/0/first"]
    run.train(first)
    assert run.ready == ["check agreement"]
    run.about("generator", events.CheckRun, check, report=ANY, files={})
    assert run.ready == ["fit pilot/0/last"]
    run.train(last)
    assert run.ready == ["score pilot/0/last"]
    run.score(last, 1)
    assert run.ready == ["freeze freeze"]


def test_cells_that_wait_for_each_other_are_named(planning):
    fit = Fit(domain=DOMAIN, arm="a", given="agreement")
    with pytest.raises(JobError, match=r"wait for each other: .*check agreement"):
        plan_of(planning(fit, Check(name="agreement", fits=(fit,))).evidence)


def test_a_fit_is_scored_before_later_fits_start(planning):
    first, second = grid(["a", "b"], [DOMAIN])
    run = planning(first, second)
    assert run.ready == ["fit pilot/0/a", "fit pilot/0/b"]
    run.train(first)
    assert run.ready == ["score pilot/0/a", "fit pilot/0/b"]


@pytest.mark.parametrize("may_fail", [True, False])
def test_finding_the_next_step_costs_no_more_after_many_have_failed(planning, monkeypatch, may_fail):
    def lookups(count):
        fits = grid(["a"], [DOMAIN], range(count), may_fail=may_fail)
        run, tried = planning(*fits, Check(name="agreement", fits=tuple(fits))), set()
        counter.calls = 0
        for fit in fits:
            tried.add(step := next(step for step in plan_of(run.evidence).due() if step not in tried))
            assert step.id == fit.id
            run.fail(fit)
        return counter.calls

    def counted(step):
        counter.calls += 1
        return hash((step.action, step.id))

    counter = SimpleNamespace(calls=0)
    monkeypatch.setattr(Step, "__hash__", counted)
    assert lookups(200) < 2.2 * lookups(100)


def test_no_option_or_key_of_a_report_is_hidden_in_the_table_of_scores(planning):
    fits = grid({"a": {"loss": ["l1", "l2"], "lr": 0.1, "seed": 7}}, [DOMAIN], may_fail=True)
    run = planning(*fits)
    run.train(fits[0])
    run.score(fits[0], {"loss": 0.25, "lr": 0.1, "failure": 0.5})
    run.fail(fits[1])
    scores = run.evidence.scores(fits)
    assert scores.column("options.loss") == ["l1", "l2"]
    assert scores.column("report.loss", **{"options.loss": "l1"}) == [0.25]
    assert (scores.column("lr"), scores.column("options.seed")) == ([0.1, 0.1], [7, 7])
    assert (scores.column("failure"), scores[0]["report.failure"]) == ([None, "it raised"], 0.5)
    for ask in (lambda: scores.column("loss"), lambda: scores.where(loss="l1")):
        with pytest.raises(EvidenceError, match=r"options\.loss.*report\.loss"):
            ask()
