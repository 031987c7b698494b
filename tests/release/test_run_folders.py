"""Run folders that the release left, finished or killed, open and go on."""

from pathlib import Path

import pytest
from release.support import SLOPE, STUDIES, Server, assert_holds, recorded, sealroom, status, weights

slow = pytest.mark.slow
PULSE_FIXED = ["stopped-before-the-pulse", "stopped-in-confirmation"]
STOPPED = ["stopped-between-rounds", "stopped-in-development", "stopped-after-the-freeze", *PULSE_FIXED]


def test_a_finished_run_has_the_same_status(unpack):
    unpack("finished")
    assert_holds(status("run"), recorded("status.json"))


def test_a_finished_run_exports_what_was_published(unpack):
    unpack("finished")
    assert sealroom("export", "run", "-o", "new.zip").stdout == Path("trust.txt").read_text()
    assert "verdict GO" in sealroom("verify", "new.zip", "--trust", "trust.txt").stdout


@slow
def test_a_finished_run_is_shown_served_and_replayed_and_not_run_again(unpack):
    unpack("finished")
    assert "Verdict: GO" in sealroom("status", "run").stdout
    with Server.of("run") as server:
        assert_holds(server.json("/api/decision"), recorded("routes.json")["/api/decision"])
    sealroom("replay", "run", "--trust", "trust.txt")

    Path("run/report.html").unlink()
    assert "Verdict: GO" in sealroom("run", SLOPE, "--dir", "run").stdout
    assert "4 fits found the slope." in Path("run/report.html").read_text(encoding="utf-8")
    assert_holds(status("run"), recorded("status.json"))


@slow
@pytest.mark.parametrize("name", STOPPED)
def test_a_killed_run_resumes_as_it_did_under_the_release(unpack, name):
    unpack(name)
    before, expected = recorded("status.json"), recorded("resumed.json")
    assert_holds(status("run"), before)

    sealroom("run", SLOPE, "--dir", "run")
    after = status("run")
    for key in ("standing", "protocol_sha256", "verdict", "explanation", "criteria", "charges", "results"):
        assert_holds(after[key], expected[key], key)
    phases = ["pilot", "development", *["confirmation"] * (name in PULSE_FIXED)]  # A new pulse gives new seeds.
    assert weights(after, *phases) == weights(expected, *phases)
    assert_holds(after["fits"][: len(before["fits"])], before["fits"])  # Their CPU times show that they were kept.
    sealroom("verify", "run", "--trust", "trust.txt")  # It extends the checkpoint from before the stop.


@slow
def test_a_killed_run_is_served_and_exported_but_has_no_verdict(unpack):
    unpack("stopped-in-development")
    with Server.of("run") as server:
        assert b"Recover a hidden slope" in server.get("/")
    assert sealroom("export", "run", "-o", "new.zip").stdout == Path("trust.txt").read_text()
    assert_holds(status("bundle.zip"), recorded("status.json"))
    assert "no decision" in sealroom("verify", "bundle.zip", expect=1).stderr


@slow
@pytest.mark.parametrize(("name", "parent_verdict"), [("finished", "GO"), ("stopped-in-development", None)])
def test_a_run_is_amended_and_then_replays_whole(unpack, name, parent_verdict):
    unpack(name)
    before = recorded("status.json")
    protocol = (STUDIES / "released_slope" / "protocol.toml").read_text()
    Path("amended.toml").write_text(protocol.replace("seeds = [1, 2]", "seeds = [1]"))
    sealroom("amend", "run", "amended.toml", "--reason", "One seed will do")
    sealroom("run", "amended.toml", "--dir", "run")

    after = status("run")
    link = {"parent": before["protocol_sha256"], "reason": "One seed will do", "after_results": True, "revision": 1}
    assert_holds(after["amendments"], [link | {"parent_verdict": parent_verdict}])
    assert_holds(after["amendments"][0]["changes"], [{"key": "seeds", "old": [1, 2], "new": [1]}])
    assert (after["verdict"], after["explanation"]) == ("GO", "3 fits found the slope.")
    assert weights(after, "pilot", "development").items() <= weights(before).items()
    sealroom("export", "run", "-o", "new.zip")
    sealroom("replay", "new.zip", "--trust", "trust.txt")
