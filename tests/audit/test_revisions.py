"""A ledger with an amendment: every revision is checked, and only the last gives the result."""

import json
from copy import deepcopy
from unittest.mock import Mock

import pytest
from audit.bundles import verified
from audit.forgery import Forgery

from sealroom._base.errors import EvidenceError, InputError
from sealroom.audit.bundle import open_evidence
from sealroom.audit.context import Audit
from sealroom.audit.replay import Replay
from sealroom.audit.verify import VERIFICATIONS, verify


def under(forgery, entries, number):
    """Copies of entries, as those of another revision."""
    again = deepcopy([entry for entry in entries if "route" not in entry["statement"]["event"]])
    for statement in (entry["statement"] for entry in again):
        statement["revision"] = number
        if "order" in statement["event"]:
            forgery.amend(statement["event"], "order", revision=number)
    return again


def retitled(forgery, registration, number):
    """The amendment that gives a registered protocol another title."""
    [amendment] = under(forgery, [registration], number)
    event, title = amendment["statement"]["event"], f"Title {number}"
    change = {"key": "title", "old": json.loads(forgery.read(event["protocol"]))["title"], "new": title}
    event["amends"] = {
        "parent": event["protocol"],
        "reason": "A better title",
        "difference": forgery.put([change]),
        "after_results": False,
    }
    forgery.amend(event, "protocol", title=title)
    return amendment


@pytest.fixture
def amended(forgery):
    """The toy run, then a new title, then the same work again. Gives the index of the amendment."""
    first = forgery.unseal().entries
    forgery.entries = [*first, retitled(forgery, first[1], 1), *under(forgery, first[2:], 1)]
    return len(first)


def test_each_revision_is_verified_and_replayed(forgery, amended, tmp_path):
    audit = verified(forgery.write(tmp_path))
    assert [evidence.decision.verdict for evidence in audit.revisions] == ["GO", "GO"]
    findings = Replay(audit, ["development/1/learner"]).run()
    assert [(finding.id, finding.outcome) for finding in findings if finding.job == "fit"] == [
        ("development/1/learner (revision 0)", "same"),
        ("development/1/learner", "same"),
    ]


def test_each_amendment_is_worked_out_once_however_many_follow_it(run, tmp_path, monkeypatch):
    def reads_with(amendments):
        forged = Forgery(run)
        opened, registration, *work = forged.unseal().entries
        forged.entries = [opened, registration]
        for number in range(1, amendments + 1):
            forged.entries.append(retitled(forged, forged.entries[-1], number))
        forged.entries += under(forged, work, amendments)
        with open_evidence(forged.write(tmp_path / str(amendments))) as stored:
            monkeypatch.setattr(stored, "read", read := Mock(wraps=stored.read))
            verify(Audit(stored))
        return read.call_count

    assert reads_with(24) < 2 * reads_with(12)


def test_the_ledger_is_not_read_again_for_each_decision(forgery, amended, tmp_path, monkeypatch):
    with open_evidence(forgery.write(tmp_path)) as stored:
        monkeypatch.setattr(stored, "lines", lines := Mock(wraps=stored.lines))
        verify(Audit(stored))
    assert lines.call_count == 2  # For the entries, and for the artifacts that they name.


def test_a_fit_that_only_other_code_made_is_not_passed_off_as_replayed(forgery, tmp_path):
    first = forgery.unseal().entries
    amendment = retitled(forgery, first[1], 1)
    event = amendment["statement"]["event"]
    parts = json.loads(forgery.read(event["source"]))["parts"]
    forgery.amend(event, "source", parts=parts | {"fit": "0" * 64})
    changes = [{"key": "(functions).fit", "old": parts["fit"], "new": "0" * 64}]
    event["amends"]["difference"] = forgery.put(changes + json.loads(forgery.read(event["amends"]["difference"])))
    forgery.entries = [*first, amendment]
    with open_evidence(forgery.write(tmp_path)) as stored:
        audit = verify(Audit(stored), verifications=VERIFICATIONS[:6])
        with pytest.raises(InputError, match="no fit 'development/1/learner' under its latest code"):
            Replay(audit, ["development/1/learner"])


def test_an_earlier_revision_may_be_unfinished(forgery, amended, tmp_path):
    del forgery.entries[forgery.entry("fit", "development")["index"] : amended]
    assert verified(forgery.write(tmp_path)).revisions[0].decision is None


def test_an_earlier_decision_does_not_pass_for_the_result(forgery, amended, tmp_path):
    del forgery.entries[amended + 1 :]
    with pytest.raises(EvidenceError, match="not finished"):
        verified(forgery.write(tmp_path))


def test_a_forged_earlier_decision_is_caught(forgery, amended, tmp_path):
    changes = iter([{"explanation": "It went well."}, {}])
    with pytest.raises(EvidenceError, match=f"entry {amended - 1}: .*differs in explanation"):
        verified(forgery.write(tmp_path, decide=lambda decision: decision | next(changes)))
