"""A canonical run from its first command to its verdict, and then each way in which it can go otherwise."""

import json
import re
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from canonical.lab import AFTER_THE_PULSE, PAUSED, Lab, outside_world
from harness import artifact, entries, events, status, wait_until

from sealroom.beacon.pulse import parse_pulse
from sealroom.beacon.seeds import derive_seed, seed_commitment
from sealroom.canonical import sha256
from sealroom.provenance.attempts import ATTEMPTS
from sealroom.trust import production_roots

SLURM = {"SLURM_JOB_ID": "41"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One run, steered only by the commands that it prints. It is saved at each stop."""
    root = tmp_path_factory.mktemp("canonical")
    with outside_world(root / "standins") as proxy:
        lab = Lab(root, proxy)
        (root / "bin").mkdir()
        (root / "bin" / "scontrol").write_text('#!/bin/sh\necho "JobId=$3 NodeList=$SLURMD_NODENAME"\n')
        (root / "bin" / "scontrol").chmod(0o755)
        lab.said = {}

        def stop(name, output, commit=True):
            lab.said[name] = output
            lab.save(name)
            if commit:
                lab.obey(output)

        lab.save("new")
        stop("result", lab.run(**SLURM))
        stop("registry", lab.sealroom("recompute", "run", SLURMD_NODENAME="node2", SLURM_JOB_ID="42"))
        stop("activation", lab.run())
        stop("authorization", lab.run())
        stop("pulse", lab.run(), commit=False)
        lab.behave(clock_ahead=AFTER_THE_PULSE)
        stop("decided", lab.run(expect=0))
        lab.calls = list(proxy.seen)
        yield lab


def authorization(lab):
    [event] = events(lab.folder, "authorization")
    return event["authorization"], json.loads(artifact(lab.folder, event["authorization"]))


def progress(lab):
    """The ledger, without the entries that move nothing."""
    idle = ("start", "sandbox", "refusal", "failure", "transfer")
    return [entry for entry in entries(lab.folder) if entry["statement"]["event"]["kind"] not in idle]


def test_the_printed_commands_lead_to_a_canonical_verdict(lab):
    summary = status(lab.restore("decided").folder)
    assert (summary["standing"], summary["verdict"]) == ("canonical", "GO")
    assert [attempt["outcome"] for attempt in summary["attempts"]] == ["GO"]
    assert "sealroom recompute run" in lab.said["result"]
    for stop in ("registry", "activation", "authorization", "pulse"):
        assert "\n  sealroom run toy --canonical --dir run --services " in lab.said[stop]
    assert "Its pulse is due at" in lab.said["pulse"]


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
    assert "(canonical run of toy)" in verified
    assert "own trust roots" in (lab.folder / "report.html").read_text()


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
    assert "pull --rebase origin main" in lab.run(expect=2)
    assert not events(lab.folder, "witness")


def test_changed_code_cannot_open_the_pulse(lab):
    lab.restore("pulse").append("src/toy_study/__init__.py", "# A better idea\n")
    assert "differ from HEAD: src/toy_study/__init__.py" in lab.run(expect=2)
    lab.push()
    assert "Changed code needs a new run" in lab.run(expect=2)


def test_nothing_is_amended_between_authorization_and_decision(lab):
    lab.restore("pulse").protocol.write_text(lab.protocol.read_text().replace("[1, 2]", "[3]"))
    lab.push()
    said = lab.sealroom("amend", "run", "toy", "--reason", "Other seeds", expect=2)
    assert "nothing can be amended between authorization and decision" in said


def test_an_attempt_cannot_be_dropped_from_the_repository(lab):
    lab.restore("pulse").shell(f"git rm -q {ATTEMPTS}")
    lab.push()
    assert "has lost an authorization" in lab.run(folder="again", expect=2)


def test_a_canonical_run_does_not_go_on_as_a_rehearsal(lab):
    assert "canonical standing" in lab.restore("pulse").sealroom("run", "toy", "--dir", "run", expect=2)


@pytest.mark.slow
def test_a_change_under_a_running_study_ends_it_even_if_it_is_undone(lab):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(lab.restore("new").run, expect=2)
        wait_until(lambda: (lab.folder / "evidence" / "checkpoint").exists() or running.done())
        lab.append("src/toy_study/__init__.py", "# A better idea\n")
        assert "differ from HEAD" in running.result()
    lab.shell("git restore src")
    assert "a change of code while jobs ran ended this attempt" in lab.run(expect=1)
    assert "differ from HEAD" in status(lab.folder)["failure"]
    assert "the code changed while jobs ran" in lab.sealroom("verify", "run", expect=1)


@pytest.mark.slow
def test_a_late_witness_does_not_count(lab):
    lab.restore("authorization").obey(lab.said["authorization"])
    lab.behave(clock_ahead=timedelta(hours=8))
    assert "less than 48 hours before its pulse" in lab.run(expect=1)
    assert not events(lab.folder, "witness")


@pytest.mark.slow
def test_a_run_without_internet_is_carried_through_and_a_bad_file_buys_nothing(lab):
    def errand():
        lab.proxy.connected = True
        lab.sealroom("errand", "run/errand.json", "-o", "reply.json")
        lab.proxy.connected = False

    lab.restore("activation").obey(lab.said["activation"])
    lab.proxy.connected = False
    assert "sealroom errand errand.json -o reply.json" in lab.run()
    errand()
    paused = lab.run("--carry", "reply.json")
    assert "--carry" not in paused
    lab.obey(paused)
    assert "answered 502" in lab.run()
    errand()
    assert "Its pulse is due at" in lab.run("--carry", "reply.json")
    lab.sealroom("errand", "run/errand.json", "-o", "reply.json", expect=PAUSED)

    before = progress(lab)
    lab.behave(clock_ahead=AFTER_THE_PULSE)
    errand()
    reply = json.loads((lab.home / "reply.json").read_bytes())
    record = json.loads(b64decode(reply["reply"]))
    swapped = b64encode(json.dumps(record | {"pulse": record["previous"]}).encode()).decode()
    (lab.home / "bad.json").write_text(json.dumps(reply | {"reply": swapped}))
    assert "fails the check of its chain, index and URI" in lab.run("--carry", "bad.json", expect=1)
    (lab.home / "bad.json").write_text(json.dumps(reply)[:-9])
    assert "bad.json is malformed" in lab.run("--carry", "bad.json", expect=2)
    assert progress(lab) == before

    assert "Verdict: GO" in lab.run("--carry", "reply.json", expect=0)
    lab.sealroom("verify", "run", "--trust", lab.roots)


@pytest.mark.slow
def test_invalid_evidence_ends_the_attempt_and_the_next_run_lists_it(lab):
    lab.restore("pulse").behave(
        clock_ahead=AFTER_THE_PULSE, wrong_certificate_from=datetime.now(UTC) + timedelta(days=1)
    )
    lab.obey(lab.run(expect=1))
    [failure] = events(lab.folder, "failed_attempt")
    replies = json.loads(artifact(lab.folder, failure["receipt"]))["replies"]
    assert parse_pulse(b64decode(replies["pulse"])).uri == authorization(lab)[1]["target"]["uri"]

    lab.behave(clock_ahead=AFTER_THE_PULSE)
    assert "failure receipt" in lab.run(expect=1)
    assert not events(lab.folder, "pulse")
    assert "ended in a failure receipt" in lab.sealroom("verify", "run", "--trust", lab.roots, expect=1)

    lab.run(folder="again")
    [attempt] = status(lab.home / "again")["attempts"]
    assert (attempt["authorization"], attempt["outcome"]) == (authorization(lab)[0], "failed")


@pytest.mark.slow
def test_a_study_without_pilot_or_confirmation_is_canonical_in_one_command_and_can_be_amended(lab):
    lab.restore("new").append("src/toy_study/__init__.py", "PILOT = PILOT.model_copy(update={'replicas': 1})\n")
    lab.append("src/toy_study/__init__.py", "AGREEMENT = Check(name='agreement', fits=(PILOT,))\n")
    lab.protocol.write_text(lab.protocol.read_text().replace("[confirmation]\ndomains = 2\n", ""))
    lab.push()
    assert "Verdict: GO" in lab.run(expect=0)
    lab.append("src/toy_study/__init__.py", "# Mended\n")
    lab.push()
    assert "(code).identity" in lab.sealroom("amend", "run", "toy", "--reason", "Mend the code")
    lab.run(expect=0)
    verified = lab.sealroom("verify", "run")
    assert "after the verdict GO: Mend the code" in verified
    assert "there is no outside timestamp" in verified


@pytest.mark.slow
def test_a_native_library_that_loads_during_a_job_stops_the_run(lab):
    late = "eager = generate\ndef generate(job):\n    import _curses\n    return eager(job)\n"
    lab.restore("new").append("src/toy_study/__init__.py", late)
    lab.push()
    assert re.search(r"the runtime changed while pilot/0 ran: .*curses", lab.run(expect=1))
    assert not events(lab.folder, "dataset")


@pytest.mark.slow
def test_the_runtime_that_a_rehearsal_reports_can_be_pinned(lab):
    lab.restore("new").append("src/toy_study/toy.toml", '[provenance]\npaths = ["src"]\n')
    lab.sealroom("run", "toy", "--dir", "rehearsal")
    pins = "".join(
        f"{part} = {json.dumps(values)}\n" for part, values in status(lab.home / "rehearsal")["runtimes"].items()
    )
    lab.append("src/toy_study/toy.toml", f"[provenance.runtime]\n{pins}")
    lab.push()
    lab.append("README", "This is no longer scientific.\n")
    lab.obey(lab.run())
    lab.sealroom("recompute", "run", SLURMD_NODENAME="node2")
    assert "ran with environment" in lab.sealroom("recompute", "run", SLURMD_NODENAME="node2", MKL_CBWR="AVX", expect=1)
