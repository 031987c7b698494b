"""What every study must do: run, resume, verify, replay and report. A new study adds a row to `STUDIES`."""

import os
import subprocess
from dataclasses import dataclass, replace
from itertools import pairwise
from unittest import mock

import pytest
from authoring import new_study, pip_install
from harness import COMMAND, sealroom, status, wait_until
from markupsafe import escape
from studies.sidecar.tiny import protocol_file

from sealroom_cli.commands.new import new


@dataclass(frozen=True)
class Row:
    protocol: str
    settings: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """Paths in the public test data."""
    retrains: bool = True
    replays_quickly: bool = True
    """If not, only its last fit is replayed."""
    kill_after: str | None = "fit"
    """The kind of entry to wait for. Work must remain after the first."""
    barred: bool = False
    """Whether it is exploratory even without settings."""
    needs: tuple[str, ...] = ()
    """Paths that `replay` must be allowed to read."""
    data: tuple[str, ...] = ()
    """Paths that the protocol names, beside scripts that a replay takes from the bundle."""


_SHORT_PROBE = ("benchmark.seeds=[1, 2]", "benchmark.rounds=30", "demonstration.rounds=20", "criterion.min_wins=2")
_SHORT_LOOPS = ("training.max_steps=4", "evaluation.lengths=[8]", "rules.length=8", "evaluation.programs=64")
_SHORT_AMENDED = (
    *("histories.train=64", "histories.adaptation=32", "histories.evaluation=8", "seeds.development=[1]"),
    *("curriculum.rounds=2", "curriculum.pilot_replicas=2", "affine_control.dimensions=[2]", "new_reader.updates=2"),
    *("training.warmup_updates=1", "training.round_updates=1", "training.final_updates=3", "training.batch=8"),
    *("training.soft_updates=2", "training.hardening_updates=2"),
    *("confirmation.domains=1", "thresholds.confirmation_domains=1"),
)
STUDIES = {
    "acw": Row("acw-smoke", replays_quickly=False),
    "acw-amended": Row("acw-amended", _SHORT_AMENDED, replays_quickly=False, kill_after=None),
    "probe": Row("probe", _SHORT_PROBE, kill_after="release"),
    "parity-commands": Row("parity", retrains=False, kill_after=None),
    "parity-recorded": Row("parity", inputs=("parity/round3.csv",), kill_after="protocol"),
    "loops": Row("loops", _SHORT_LOOPS),
    "sidecar": Row("sidecar", barred=True),
    "template": Row("my-study"),
    "compare": Row("study.toml", ("seeds=2", "arms.linear.steps=100"), kill_after="release"),
}
QUICK = "parity-recorded"


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=[pytest.mark.slow] * (name != QUICK)) for name in STUDIES]
)
def row(request, tmp_path_factory):
    row, installed = STUDIES[request.param], {}
    if request.param == "sidecar":
        tiny = protocol_file(tmp_path_factory)
        row = replace(row, protocol=tiny, needs=(tiny.with_name("model"),))
    if request.param == "template":
        outside = tmp_path_factory.mktemp("author")
        pip_install("--target", outside / "site", new_study(outside))
        installed = {"PYTHONPATH": str(outside / "site")}
    if request.param == "compare":
        new(project := tmp_path_factory.mktemp("researcher") / "mine")
        row = replace(row, protocol=project / row.protocol, data=(project / "data.csv",))
    with mock.patch.dict(os.environ, installed):
        yield row


@pytest.fixture(scope="module")
def arguments(row, request):
    options = [("--set", setting) for setting in row.settings]
    options += [("--input", request.getfixturevalue("public_data") / path) for path in row.inputs]
    return row.protocol, *(part for option in options for part in option)


@pytest.fixture(scope="module")
def folder(arguments, shared_run):
    return shared_run(*arguments)


@pytest.fixture(scope="module")
def summary(folder):
    return status(folder)


@pytest.fixture(scope="module")
def bundle(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("auditor") / "evidence.bundle"
    sealroom("export", folder, "-o", path)
    return path


def test_it_runs_to_a_decision(row, summary):
    assert summary["verdict"]
    assert summary["criteria"]
    assert summary["standing"] == ("exploratory" if row.settings or row.barred else "rehearsal")
    assert all(stage["done"] == stage["total"] for stage in summary["stages"])


def test_its_bundle_verifies(bundle, summary):
    assert f"Verified: the verdict {summary['verdict']} " in sealroom("verify", bundle).stdout


def test_its_bundle_replays(row, arguments, bundle, summary):
    options = [] if row.replays_quickly else ["--fit", summary["fits"][-1]["id"]]
    options += [f"--allow={path}" for path in row.needs]
    options += [f"--input={value}" for option, value in pairwise(arguments) if option == "--input"]
    options += [part for path in row.data for part in ("--input", path, "--bundled-code", "--unsandboxed")]
    options += ["--other-cpu"] * (row == STUDIES["template"])
    done = sealroom("replay", bundle, *options, expect=0 if row.retrains else 3)
    output, unconfirmed = done.stdout + done.stderr, f"did not give its bits here: fit x{len(summary['fits'])}."
    assert ("came out the same, bit for bit" if row.retrains else unconfirmed) in output
    assert "$ python" not in output


def test_it_gets_a_report(row, folder, summary):
    page = (folder / "report.html").read_text(encoding="utf-8")
    for text in (summary["verdict"], summary["explanation"], *(rule["name"] for rule in summary["criteria"])):
        assert escape(text) in page
    assert 'id="figure-1"' in page
    assert 'class="fault"' not in page
    assert ("not bit-replayable" in page) == (not row.retrains)
    assert ("predate the ledger" in page) == bool(row.inputs or row.data)


@pytest.mark.slow
def test_killed_it_resumes_to_the_same_bits_and_charges(row, arguments, summary, tmp_path):
    if not row.kill_after:
        pytest.skip("another protocol of this study is killed instead")
    ledger, mark = tmp_path / "evidence" / "entries.jsonl", f'"kind":"{row.kill_after}"'.encode()
    with subprocess.Popen([*COMMAND, "run", *arguments, "--dir", tmp_path]) as run:
        try:
            wait_until(lambda: ledger.exists() and mark in ledger.read_bytes())
        finally:
            run.kill()
    assert not (tmp_path / "report.html").exists()

    sealroom("run", *arguments, "--dir", tmp_path)
    assert repeatable(status(tmp_path)) == repeatable(summary)
    sealroom("verify", tmp_path)


def repeatable(summary):
    """Each rehearsal has a beacon of its own, so what follows from its pulse differs between any two."""
    datasets = [dataset for dataset in summary["datasets"] if dataset["phase"] != "confirmation"]
    weights = {fit["id"]: fit["weights_sha256"] for fit in summary["fits"] if fit["phase"] != "confirmation"}
    decision = [summary[key] for key in ("verdict", "criteria", "results")] if datasets == summary["datasets"] else None
    return datasets, weights, summary["charges"], decision
