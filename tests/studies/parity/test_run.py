"""The study through the services. The conformance suite verifies, replays and resumes the same runs."""

import itertools
import json

import pytest
from audit.forgery import Forgery
from harness import events, sealroom, status
from studies.parity.samples import OWN, ROWS, SHORT, as_csv, write_events

from sealroom_cli.run.request import RunRequest

OPTIONS = [part for setting in SHORT for part in ("--set", setting)]


def test_round_3_gives_the_published_table(shared_run, round3):
    summary = status(shared_run("parity", "--input", round3))
    late, s1, concordance = (summary["results"][key] for key in ("late", "s1", "concordance"))
    assert "{reference:.1f} {candidate:.1f} {t:.3f} {p:.4f} {learns}".format(**late) == "312.7 265.4 1.795 0.1216 False"
    assert "{reference:.1f} {candidate:.1f} {p:.4f}".format(**s1) == "282.1 305.8 0.5166"
    assert "{earlier} {final} {rate:.3f}".format(**concordance["reference"]) == "2 4 0.457"
    assert "{earlier} {final} {rate:.3f}".format(**concordance["candidate"]) == "2 3 0.324"
    assert (summary["results"]["reading"], summary["verdict"]) == ("H2 or noise", "BELOW_RANGE")
    [amendment] = summary["amendments"]
    assert amendment["reason"].startswith("H1")
    assert not amendment["after_results"]


@pytest.mark.slow
def test_both_example_learners_learn(shared_run):
    folder = shared_run("parity")
    summary = status(folder)
    assert {fit["replay"] for fit in summary["fits"]} == {"none"}
    assert len({fit["weights_sha256"] for fit in summary["fits"]}) == 10
    random_play = 22
    assert min(min(runs) for runs in summary["results"]["late"]["per_seed"].values()) > 5 * random_play
    assert "Why H1 was amended" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_replay_runs_no_command_whatever_the_record_claims(shared_run, tmp_path):
    forgery = Forgery(shared_run("parity"))
    fit = forgery.event("fit")
    fit["replay"] = "any_cpu"
    done = sealroom("replay", forgery.write(tmp_path), "--fit", fit["id"], expect=3)
    assert f"Not retrained: fit {fit['id']}" in done.stdout


@pytest.mark.slow
def test_a_bad_file_leaves_nothing_so_the_same_command_works_once_it_is_fixed(tmp_path):
    command = ["run", "parity", *OPTIONS, "--input", "curves.csv", "--dir", "run"]
    (tmp_path / "curves.csv").write_text(as_csv(ROWS[1:]))
    assert sealroom(*command, cwd=tmp_path, expect=2).stderr.startswith(
        "error: the recorded curves do not fit the protocol:\n"
        "  reference, seed 0, checkpoint 500: missing. Steps found: 1000, 1500\n"
    )
    assert not (tmp_path / "run").exists()
    (tmp_path / "curves.csv").write_text(as_csv())
    assert "Verdict: BELOW_RANGE" in sealroom(*command, cwd=tmp_path).stdout


@pytest.mark.slow
def test_the_manuals_short_protocol_reads_a_folder_and_says_nothing_of_dreamer(tmp_path):
    (tmp_path / "mine.toml").write_text(OWN)
    for side, seed in itertools.product(["reference", "candidate"], range(3)):
        folder = tmp_path / "runs" / side / f"seed{seed}"
        write_events(folder, [("eval/mean_reward", step, seed + len(side)) for step in range(10_000, 100_001, 10_000)])
    sealroom("run", "mine.toml", "--input", "runs", "--dir", "run", "--workers", 1, cwd=tmp_path)
    summary, report = status(tmp_path / "run"), (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert (summary["verdict"], summary["amendments"], set(summary["results"])) == ("LEARNS", [], {"late", "reading"})
    assert ("values of eval/mean_reward" in report, "H1 " in report, 'class="fault"' in report) == (True, False, False)
    assert "bit for bit" in sealroom("replay", tmp_path / "run").stdout


def test_an_amendment_must_suit_the_curves_that_it_keeps(shared_run, round3, tmp_path):
    shipped = RunRequest.read("parity", [], []).path.read_text()
    (amended := tmp_path / "more.toml").write_text(shipped.replace("3, 4]", "3, 4, 5]"))
    done = sealroom("amend", shared_run("parity", "--input", round3), amended, "--reason", "More seeds", expect=2)
    assert "ajax, seed 5: missing" in done.stderr


@pytest.mark.slow
def test_a_declared_program_runs_and_its_failure_is_shown(tmp_path):
    (program := tmp_path / "mine" / "train").parent.mkdir()
    program.write_text('#!/bin/sh\necho "seed $1 diverged" >&2\nexit 3\n')
    program.chmod(0o755)
    command = json.dumps(["{MINE}/train", "{seed}", "{output}"])
    settings = [f"reference.command={command}", 'sandbox.trainer={variables = ["MINE"], paths = ["$MINE"]}']
    options = [*OPTIONS, *(part for setting in settings for part in ("--set", setting)), "--workers", 1]
    done = sealroom("run", "parity", *options, "--dir", tmp_path / "run", env={"MINE": str(program.parent)}, expect=1)
    assert "exited with status 3" in done.stderr
    assert "Its output ended:\nseed 0 diverged\n" in done.stderr
    assert "Traceback" not in done.stderr
    assert events(tmp_path / "run", "failure")
