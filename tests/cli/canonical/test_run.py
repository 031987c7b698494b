"""A canonical run from its first command to its verdict, and what it refuses at each pause."""

import json
import re
from base64 import b64decode
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import reduce
from operator import getitem

import pytest
from cli.canonical.lab import SLURM, authorization
from harness import artifact, entries, events, status

from sealroom._base.encoding import json_bytes, sha256
from sealroom._base.errors import EvidenceError
from sealroom.audit.anchors import read_anchors
from sealroom.audit.bundle import open_evidence
from sealroom.audit.commitment_checks import check_timestamps
from sealroom.audit.context import Audit
from sealroom.audit.integrity_checks import check_entries
from sealroom.audit.plan_checks import check_plan, find_study
from sealroom.audit.verify import verify
from sealroom.evaluation.provenance.attempts import ATTEMPTS, check_published
from sealroom.evaluation.provenance.code import code_of, proof_of
from sealroom.evaluation.provenance.pilot import PilotChain
from sealroom.external.beacon.pulse import parse_pulse
from sealroom.external.beacon.seeds import derive_seed, seed_commitment
from sealroom.external.trust import production_roots
from sealroom.ledger import rules
from sealroom.ledger.entries import Statement
from sealroom.ledger.process_rules import check_receipt
from sealroom.ledger.receipts import Allocation, Receipt
from sealroom.ledger.state import LedgerState
from sealroom_cli.canonical.repository import Repository
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.run.request import RunRequest
from sealroom_sidecar.admission import objection

pytestmark = pytest.mark.slow


def test_the_printed_commands_lead_to_a_canonical_verdict(lab):
    summary = status(lab.restore("decided").folder)
    assert (summary["standing"], summary["verdict"]) == ("canonical", "GO")
    assert [attempt["outcome"] for attempt in summary["attempts"]] == ["GO"]
    assert "sealroom recompute run" in lab.said["result"]
    for pause in ("registry", "activation", "frozen", "authorization", "pulse"):
        assert "\n  sealroom run toy --canonical --dir run --services " in lab.said[pause]
    assert "Its pulse is due at" in lab.said["pulse"]


def test_no_deadline_starts_until_the_operator_is_back(lab):
    assert events(lab.restore("frozen").folder, "freeze")
    assert not events(lab.folder, "authorization")


def test_the_seeds_come_from_the_committed_pulse_48_hours_after_the_witness(lab):
    digest, document = authorization(lab.restore("decided"))
    [witness], [pulse] = events(lab.folder, "witness"), events(lab.folder, "pulse")
    commit, uri = lab.shell("git -C ../origin.git rev-parse main"), document["target"]["uri"]
    assert sha256(lab.shell(f"git show {commit}:{ATTEMPTS}").encode()) == digest
    assert json.loads(artifact(lab.folder, witness["statement"])) == {
        "repository": "../origin.git",
        "commit": commit,
        "authorization": digest,
        "ledger_checkpoint": document["ledger_checkpoint"],
        "pulse_uri": uri,
        "pulse_time": document["target"]["time"],
    }
    opened = parse_pulse(b64decode(json.loads(artifact(lab.folder, pulse["evidence"]))["pulse"]))
    assert opened.time - datetime.fromisoformat(witness["time"]) >= timedelta(hours=48)
    seeds = [derive_seed(opened.output_value, digest, commit, uri, index) for index in range(2)]
    assert pulse["commitments"] == list(map(seed_commitment, seeds))
    assert len(document["checkpoints"]) == 5
    assert document["code"]
    assert document["runtimes"].keys() == {"interpreter", "cpu", "packages", "environment", "native_libraries"}


def test_the_proxy_sees_the_outside_calls_and_none_between_roles(lab):
    assert authorization(lab.restore("decided"))[1]["target"]["uri"] in lab.calls
    assert {url.removeprefix(lab.proxy.upstream).split("/")[1] for url in lab.calls} == {"beacon", "rekor", "timestamp"}


def test_the_record_says_where_the_pilot_ran_and_where_it_was_reproduced(lab):
    first = events(lab.restore("decided").folder, "start")[0]["allocation"]
    [registry] = lab.repository.glob(".sealroom/pilots/*/registry.json")
    second = json.loads(registry.read_bytes())["allocation"]
    assert [place["scontrol"] for place in (first, second)] == [
        "JobId=41 NodeList=node1\n",
        "JobId=42 NodeList=node2\n",
    ]


def story(lab):
    statements = (entry["statement"] for entry in entries(lab.restore("decided").folder))
    return [statement for statement in statements if "route" not in statement["event"]]


def test_every_process_has_a_fingerprint_and_every_receipt_names_its_own_allocation(lab):
    _, _, *statements = story(lab)
    assert len({statement["role"] for statement in statements if statement["fingerprint"]["changed"] == []}) == 6
    starts = {sha256(json_bytes(start["allocation"])): start["allocation"] for start in events(lab.folder, "start")}
    for kind in ("dataset", "release", "answer", "fit", "check", "score"):
        for event in events(lab.folder, kind):
            receipt = event["receipt"]
            assert receipt["fingerprint"]["changed"] == receipt["fingerprint"]["added"] == []
            snapshot = starts[receipt["allocation"]]["scontrol"]
            in_the_first_job = event["phase"] == "pilot" or event["id"] == "agreement"  # That check has no phase.
            assert snapshot == ("JobId=41 NodeList=node1\n" if in_the_first_job else None), event["id"]


@pytest.mark.parametrize(
    ("kind", "key", "value", "message"),
    [
        ("decision", "fingerprint", None, "the adjudicator has no runtime fingerprint"),
        ("fit", "fingerprint.changed", ["libc.so.6"], "the runtime changed while the trainer ran: libc.so.6"),
        ("answer", "event.receipt", None, "has no receipt"),
        ("answer", "event.receipt.fingerprint.added", ["libm.so.6"], "it gained libm.so.6"),
        ("release", "event.receipt.fingerprint", None, "has no runtime fingerprint"),
        ("protocol", "event.runtime_pins", {"packages": ["0"]}, "the conductor ran with packages"),
        ("protocol", "event.runtime_pins", {"native_libraries": ["0"]}, "pilot/0 ran with native_libraries"),
        ("fit", "event.receipt.allocation", None, "names no allocation that is on record"),
        ("start", "event.allocation.scontrol", "JobId=41 Edited", "names no allocation that is on record"),
        ("fit", "event.receipt.slurm_job", "42", "the allocation of another node or Slurm job"),
        ("fit", "event.receipt.wall_seconds", 0, "shows no time"),
    ],
)
def test_the_ledger_refuses_a_process_that_is_not_accounted_for(lab, kind, key, value, message):
    statements, state = story(lab), LedgerState()
    *path, last = key.split(".")
    reduce(getitem, path, next(statement for statement in statements if statement["event"]["kind"] == kind))[last] = (
        value
    )
    with pytest.raises(EvidenceError, match=message):  # noqa: PT012
        for statement in statements:
            rules.apply(state, Statement.model_validate(statement))


@pytest.mark.parametrize("evidence_format", [1, 2])
def test_only_in_format_1_can_work_come_before_the_timestamp(lab, evidence_format):
    statements, state = story(lab), LedgerState()
    statements[0]["event"]["format"] = evidence_format
    refused = pytest.raises(EvidenceError, match="a dataset entry comes before the registration's public timestamp")
    with refused if evidence_format == 2 else nullcontext():
        for statement in statements:
            if statement["event"]["kind"] != "timestamp":
                rules.apply(state, Statement.model_validate(statement))


@pytest.mark.parametrize("part", ["ledger", "revision", "protocol", "time"])
def test_a_timestamp_holds_only_for_its_own_registration(lab, part):
    audit = Audit(RunFolder(lab.restore("decided").folder).stored, read_anchors([lab.roots]))
    check_entries(audit)
    revision = audit.revisions[0].revision
    assert f"by {revision.timestamp.time}, and all work" in check_timestamps(audit)[0]
    fields, key, value = {
        "ledger": (audit.opened.keys, "ledger", "0" * 64),
        "revision": (vars(revision), "number", 1),
        "protocol": (vars(revision.registration), "protocol", "0" * 64),
        "time": (vars(revision.timestamp), "time", revision.timestamp.time - timedelta(days=1)),
    }[part]
    fields[key] = value
    with pytest.raises(EvidenceError, match="misquotes" if part == "time" else "is on another registration"):
        check_timestamps(audit)


@pytest.mark.parametrize("snapshot", [None, "JobId=410 ArrayJobId=41 "])
def test_a_job_under_slurm_needs_its_own_snapshot(lab, snapshot):
    allocation = Allocation(**events(lab.restore("decided").folder, "start")[0]["allocation"] | {"scontrol": snapshot})
    receipt = Receipt(**events(lab.folder, "fit")[0]["receipt"] | {"allocation": allocation.digest})
    with pytest.raises(EvidenceError, match="has no snapshot of that job"):
        check_receipt("a fit", receipt, allocation, {})


def test_verify_wants_a_receipt_for_labels(lab):
    audit = Audit(RunFolder(lab.restore("decided").folder).stored)
    check_entries(audit)
    find_study(audit)
    vars(next(iter(audit.revisions[0].revision.releases.values())))["receipt"] = None
    with pytest.raises(EvidenceError, match="its labels have no receipt"):
        check_plan(audit)


def test_a_pilot_whose_replicas_were_not_alive_together_is_not_activated(lab):
    evidence = RunFolder(lab.restore("decided").folder).evidence()
    fits, committed = evidence.revision.fits, evidence.revision.commits["pilot"]
    [last] = (fit for fit in fits.values() if fit.live_replicas)
    fits[last.id] = last.model_copy(update={"live_replicas": ()})
    proof = proof_of(evidence, committed)
    with pytest.raises(EvidenceError, match="while its other replicas were still alive"):
        PilotChain(evidence, code_of(evidence)).check(proof.commit(committed.commit), proof.commit)


def test_an_auditor_with_a_clone_sees_later_attempts_even_if_they_were_deleted(lab):
    later = authorization(lab.restore("decided"))[1] | {"study": "luckier"}
    lab.append(ATTEMPTS, json.dumps(later) + "\n")
    lab.push()
    lab.shell("git revert --no-edit HEAD", "git push -q origin HEAD:main", "git clone -q ../origin.git ../clone")
    verify = ("verify", "run", "--trust", lab.roots, "--repository", "clone")
    assert re.search(r"Attempts: 2 on record\n.*toy.*: GO\n.*luckier.*: no outcome", lab.sealroom(*verify))
    lab.shell("git -C ../clone update-ref refs/remotes/origin/main HEAD~3")
    assert "is not on your origin/main" in lab.sealroom(*verify, expect=1)


def test_an_authorization_that_two_branches_added_is_two_draws(lab):
    lab.restore("decided").shell(
        "git switch -qc other HEAD~2", f"git checkout main -- {ATTEMPTS}", "git commit -qm Two"
    )
    lab.shell("git switch -q main", "git merge -q --no-edit other", "git push -q origin main")
    verified = lab.sealroom("verify", "run", "--trust", lab.roots, "--repository", "study", expect=1)
    assert "added the authorization too" in verified


def test_stray_lines_and_a_repair_leave_the_attempts_as_they_were(lab):
    lab.restore("decided").append(ATTEMPTS, "\n<<<<<<< HEAD\n")
    lab.push()
    lab.shell(f"git rm -q {ATTEMPTS}", "git commit -qm Lose", f"git checkout HEAD~2 -- {ATTEMPTS}")
    lab.push()
    repository = Repository(lab.repository)
    repository.check_attempts_kept(repository.commit(repository.head))
    assert "Attempts: 1 on record" in lab.sealroom("verify", "run", "--trust", lab.roots, "--repository", "study")


def test_stand_in_evidence_is_canonical_only_to_someone_who_trusts_the_stand_ins(lab):
    lab.restore("decided").sealroom("export", "run", "-o", "bundle")
    assert "log that is not trusted" in lab.sealroom("verify", "bundle", expect=1)
    log_only = json.loads(lab.roots.read_bytes()) | {"beacon": production_roots().beacon.model_dump(mode="json")}
    (lab.home / "log.json").write_text(json.dumps(log_only))
    assert "not accepted for engine.beacon.nist.gov" in lab.sealroom(
        "verify", "bundle", "--trust", "log.json", expect=1
    )
    verified = lab.sealroom("verify", "bundle", "--trust", lab.roots)
    assert "reproduced on a second node" in verified
    assert "later attempts are not listed" in verified
    assert "(canonical run of toy)" in verified
    report = (lab.folder / "report.html").read_text()
    assert "own trust roots" in report
    assert events(lab.folder, "commit")[-1]["commit"] in report


@pytest.mark.parametrize(
    ("where", "message"),
    [({}, "on another node"), ({"SLURMD_NODENAME": "node2", **SLURM}, "another job must recompute it")],
)
def test_the_pilot_is_not_recomputed_where_it_ran(lab, where, message):
    lab.restore("result").obey(lab.said["result"])
    assert message in lab.sealroom("recompute", "run", expect=2, **where)
    assert not list(lab.repository.glob(".sealroom/pilots/*/registry.json"))


def test_the_registry_needs_a_commit_of_its_own(lab):
    lab.restore("registry").append(".sealroom/note", "and this")
    lab.push()
    assert re.search(r"must change \S+registry.json and nothing else", lab.run())


def test_the_activation_must_follow_the_registry_directly(lab):
    lab.restore("activation").shell("git commit -qm Between --allow-empty")
    lab.obey(lab.said["activation"])
    assert "is not a direct child" in lab.run()


def test_a_registry_with_other_weights_is_refused(lab):
    [registry] = lab.restore("registry").repository.glob(".sealroom/pilots/*/registry.json")
    registry.write_text(re.sub(r'(?<="weights.safetensors":")\w+', "0" * 64, registry.read_text()))
    lab.push()
    assert "did not reproduce every replica" in lab.run()


def test_an_authorization_that_is_merely_an_ancestor_of_origin_is_not_witnessed(lab):
    lab.restore("authorization").obey(lab.said["authorization"])
    lab.shell("git clone -q ../origin.git ../other", "cd ../other", "git commit -qm Later --allow-empty", "git push -q")
    lab.obey(lab.run(expect=2))
    assert "\n  sealroom abandon run --reason" in lab.run(expect=1)
    assert not events(lab.folder, "witness")
    evidence, repository = RunFolder(lab.folder).evidence(), Repository(lab.repository)
    line = evidence.read(authorization(lab)[0])
    with pytest.raises(EvidenceError, match="is not the one that added the authorization"):  # As `verify` would find.
        check_published(repository.commit(repository.head), line, code_of(evidence), repository.commit)


def test_an_authorization_cannot_be_committed_twice_for_two_draws(lab):
    lab.restore("authorization").obey(lab.said["authorization"])
    lab.shell("git revert --no-edit HEAD", "git revert --no-edit HEAD", "git push -q origin HEAD:main")
    assert "has moved on from the commit that added" in lab.run(expect=1)


@pytest.mark.parametrize("damaged", [b'{"stamps": {"src', b"{}", b'{"stamps": 3}', b"\xff"])
def test_a_damaged_note_of_the_code_is_named(lab, damaged):
    (lab.restore("pulse").folder / "vigil-0.json").write_bytes(damaged)
    assert "vigil-0.json is damaged" in lab.run(expect=2)


def test_changed_code_cannot_open_the_pulse(lab):
    lab.restore("pulse").append("src/toy_study/__init__.py", "# A better idea\n")
    assert "differ from HEAD: src/toy_study/__init__.py" in lab.run(expect=2)
    lab.push()
    assert "`sealroom abandon` ends this one" in lab.run(expect=2)


def test_nothing_is_amended_between_authorization_and_decision(lab):
    lab.restore("pulse").protocol.write_text(lab.protocol.read_text().replace("[1, 2]", "[3]"))
    said = lab.sealroom("amend", "run", "toy", "--reason", "Other seeds", expect=2)
    assert "nothing can be amended between authorization and decision" in said


def test_an_attempt_cannot_be_dropped_from_the_repository(lab):
    lab.restore("pulse").shell(f"git rm -q {ATTEMPTS}")
    lab.push()
    assert "has lost an authorization" in lab.run(folder="again", expect=2)


def test_a_canonical_run_does_not_go_on_as_a_rehearsal(lab):
    assert "canonical standing" in lab.restore("pulse").sealroom("run", "toy", "--dir", "run", expect=2)


def test_a_canonical_go_on_the_preregistered_task_admits_the_sidecar(lab):
    """The toy stands in for ACW, which has no GO, and the stand-ins' roots for the public ones."""

    def objection_to(*settings, trust=(lab.roots,)):
        with open_evidence(lab.folder) as record:
            evidence = verify(Audit(record, read_anchors(trust))).revisions[-1]
            return objection(evidence, RunRequest.read("toy", settings, []).protocol)

    lab.restore("decided")
    assert objection_to() is None
    assert objection_to("budgets.labels.per_fit=6").endswith("preregistered, in budgets.labels.per_fit")
    with pytest.raises(EvidenceError, match="log that is not trusted"):
        objection_to(trust=())
