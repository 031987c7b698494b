"""`sealroom amend`, and the ledger's rules for it."""

import json
import shutil

import pytest
from harness import TOY_PROTOCOL, entries, events, sealroom, status
from hypothesis import given
from hypothesis import strategies as st

from sealroom._base.encoding import by_digest, json_bytes, sha256
from sealroom._base.errors import EvidenceError
from sealroom.evaluation.amendments import chain_of, describe
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger import rules
from sealroom.ledger.documents import Change
from sealroom.ledger.entries import Statement
from sealroom.ledger.events import Amends
from sealroom.ledger.state import LedgerState

HISTORY = '[[amendments]]\nparent = "the 2025 draft"\nreason = "Twenty rows"\nafter_results = false\n'
REASON = "One seed is <b>enough</b>"


@pytest.fixture(scope="module")
def amended(shared_run, tmp_path_factory):
    root = tmp_path_factory.mktemp("amended")
    folder, protocol = shutil.copytree(shared_run("toy"), root / "run"), root / "fewer.toml"
    protocol.write_text(TOY_PROTOCOL.read_text().replace("[1, 2]", "[3]") + HISTORY)
    said = sealroom("amend", folder, protocol, "--reason", REASON).stdout
    assert status(folder)["verdict"] is None
    assert not (folder / "report.html").exists()
    sealroom(*said.splitlines()[-1].split()[1:])
    return folder


@pytest.fixture(scope="module")
def story(shared_run):
    return [Statement.model_validate(entry["statement"]) for entry in entries(shared_run("toy"))]


def state_after(statements):
    state = LedgerState()
    for statement in statements:
        rules.apply(state, statement)
    return state


def amendment(story, revision=1, **changes):
    first = next(statement for statement in story if statement.event.kind == "protocol")
    terms = {"parent": first.event.protocol, "reason": "Why", "difference": sha256(b"[]"), "after_results": False}
    event = first.event.model_copy(update={"amends": Amends(**terms | changes)})
    return first.model_copy(update={"revision": revision, "event": event})


@pytest.mark.slow
def test_the_decision_shows_the_chain_and_marks_it_whatever_the_author_declares(amended, shared_run):
    declared, recorded = status(amended)["amendments"]
    assert (declared["reason"], declared["after_results"]) == ("Twenty rows", True)
    assert recorded == {
        "parent": status(shared_run("toy"))["protocol_sha256"],
        "reason": REASON,
        "after_results": True,
        "revision": 1,
        "changes": [{"key": "seeds", "old": [1, 2], "new": [3]}],
        "parent_verdict": "GO",
    }
    decision = events(amended, "decision")[-1]["decision"]
    assert json.loads((amended / "evidence" / "artifacts" / decision).read_bytes())["amendments"] == [
        declared,
        recorded,
    ]
    assert "One seed is &lt;b&gt;enough" in (amended / "report.html").read_text()


@pytest.mark.slow
def test_earlier_results_stay_under_their_own_revision(amended, shared_run):
    before = entries(shared_run("toy"))
    assert entries(amended)[: len(before)] == before
    summary = status(amended)
    assert [fit["seed"] for fit in summary["fits"] if fit["phase"] == "development"] == ["3"]
    assert summary["standing"] == "rehearsal"


@pytest.mark.slow
def test_a_second_draw_is_in_plain_sight(amended):
    first, second = events(amended, "pulse")
    assert not set(first["commitments"]) & set(second["commitments"])
    assert [attempt["revision"] for attempt in status(amended)["attempts"]] == [0, 1]
    assert "Attempts: 2 on record" in sealroom("verify", amended).stdout


@pytest.mark.slow
def test_the_old_protocol_no_longer_continues_the_run(amended):
    assert "differs in amendments, seeds" in sealroom("run", "toy", "--dir", amended, expect=2).stderr


@pytest.mark.parametrize(
    ("protocol", "reason", "message"),
    [("toy", "Once more", "changes nothing"), ("toy", " ", "--reason must say"), ("acw", "Why", "not of acw")],
)
def test_a_refused_amendment_changes_nothing(shared_run, protocol, reason, message):
    folder = shared_run("toy")
    before = entries(folder)
    assert message in sealroom("amend", folder, protocol, "--reason", reason, expect=2).stderr
    assert entries(folder) == before
    assert (folder / "report.html").exists()


@given(data=st.data(), declared=st.booleans())
def test_the_ledger_marks_an_amendment_of_a_rehearsal_at_any_moment(story, data, declared):
    start = next(n for n, statement in enumerate(story) if statement.event.kind == "protocol")
    so_far = story[: data.draw(st.integers(start + 1, len(story)))]
    state, kinds = state_after(so_far), {statement.event.kind for statement in so_far}
    rules.apply(state, amendment(story, after_results=declared))
    rules.apply(state, amendment(story, revision=2))
    marked = declared or bool(kinds & {"answer", "fit", "check", "score"})
    assert [revision.after_results for revision in state.revisions] == [False, marked, marked]


def test_an_amendment_must_name_the_current_protocol_as_its_parent(story):
    with pytest.raises(EvidenceError, match="parent is not the current protocol"):
        rules.apply(state_after(story), amendment(story, parent="0" * 64))


def test_an_amendment_cannot_make_a_rehearsal_canonical(story):
    statement = amendment(story)
    with pytest.raises(EvidenceError, match="a canonical run fixes its code, and no other does"):
        rules.apply(
            state_after(story),
            statement.model_copy(update={"event": statement.event.model_copy(update={"code": "0" * 64})}),
        )


def test_an_amendment_cannot_misstate_its_difference(story, shared_run):
    artifacts = by_digest(*(path.read_bytes() for path in (shared_run("toy") / "evidence" / "artifacts").iterdir()))
    state = state_after([*story, amendment(story, difference=sha256(json_bytes([{"key": "title"}])))])
    with pytest.raises(EvidenceError, match="records another difference"):
        chain_of(Evidence.latest(state, artifacts.__getitem__))


@pytest.mark.slow
def test_a_stopped_exploratory_run_is_mended_in_the_middle_and_stays_exploratory(tmp_path):
    sealroom("run", "toy", "--dir", tmp_path, "--set", "training.misbehave=raise", expect=1)
    assert "before results" in sealroom("amend", tmp_path, "toy", "--reason", "The fit crashed").stdout
    sealroom("run", "toy", "--dir", tmp_path)
    summary = status(tmp_path)
    assert (summary["standing"], summary["verdict"]) == ("exploratory", "GO")
    sealroom("verify", tmp_path)


def test_a_change_far_down_a_long_list_is_shown():
    claims = [{"metric": f"accuracy_{n}", "by": 0.05} for n in range(20)]
    lowered = [*claims[:-1], claims[-1] | {"by": 0}]
    assert describe(Change(key="claims", old=claims, new=lowered)) == ["claims[19].by: 0.05 -> 0"]
    assert describe(Change(key="seeds", old=[1, 2], new=[3])) == ["seeds: [1, 2] -> [3]"]
