"""The study on the six services, with a tiny model."""

import io
import json
import os
import shutil

import numpy as np
import pytest
import torch
from audit.forgery import Forgery
from harness import artifact, events, sealroom, status
from studies.sidecar.tiny import SHORT, protocol_file, save_own_model

from sealroom.author import InputError, model_sha256
from sealroom_cli.run.request import RunRequest
from sealroom_sidecar.talk import talk

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A protocol file, so that no --set is what makes the run exploratory."""
    return protocol_file(tmp_path_factory)


@pytest.fixture(scope="module")
def folder(tiny, shared_run):
    return shared_run(tiny)


def test_without_a_go_it_is_exploratory_and_not_promoted(folder):
    summary = status(folder)
    assert (summary["standing"], summary["verdict"]) == ("exploratory", "NOT_PROMOTED")
    held = summary["results"]["resources"]
    assert (held["parameters"], held["semantic_bits"]) == (92_953, 16.35)
    assert (held["persistent_bytes"], held["training_bytes"], held["transient_bytes"]) == (4, 272, 272)
    passed = {rule["name"] for rule in summary["criteria"] if rule["passed"]}
    assert passed == {"language_preserved", "cached_pass_agrees", "base_unchanged", "transcripts_saved"}


def test_the_trainer_gets_only_the_training_split_and_the_ledger_binds_the_model(folder, model):
    [order] = [json.loads(artifact(folder, release["order"])) for release in events(folder, "release")]
    assert (sorted(order["view"]), list(order["files"])) == (["model", "training"], ["training.json"])
    manifest = json.loads(artifact(folder, events(folder, "dataset")[0]["manifest"]))
    assert manifest["summary"]["model_sha256"] == model_sha256(str(model))


def test_the_report_leaves_the_transcripts_unjudged(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    for text in ("Transcript 2", "4 bytes of uint8", "not judged", "and not reasoning", "can never promote"):
        assert text in page
    assert 'class="fault"' not in page


def test_the_report_gives_no_diagnosis_that_was_made_on_another_model(folder):
    assert "Why the answers are at chance" not in (folder / "report.html").read_text(encoding="utf-8")


def test_a_person_can_talk_to_the_frozen_sidecar(folder, monkeypatch, capsys):
    saved = "source: Dials: red cat egg farm.\r\nask: The food is\r\n".encode("utf-16")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    talk(folder)
    heading, _, packet, _, reply = capsys.readouterr().out.splitlines()
    assert heading == f"weights {events(folder, 'fit')[0]['files']['weights.safetensors']}"
    assert (packet.split()[0], reply.split()[0]) == ("packet", "reply")


def test_its_own_bundle_is_no_go(folder, tmp_path):
    sealroom("export", folder, "-o", bundle := tmp_path / "run.zip")
    assert "run.zip holds NOT_PROMOTED (exploratory run of sidecar)" in RunRequest.read("sidecar", [], [bundle]).bar


def test_standing_that_no_go_supports_is_neither_verified_nor_amended(folder, tiny, tmp_path):
    forgery = Forgery(folder)
    forgery.entries[0]["statement"]["event"]["standing"] = "rehearsal"
    forgery.write(tmp_path / "evidence")
    shutil.copy(folder / "format", tmp_path)
    assert "claims rehearsal standing, but the sidecar needs" in sealroom("verify", tmp_path, expect=1).stderr
    (longer := tmp_path / "longer.toml").write_text(tiny.read_text().replace("updates = 5", "updates = 6"))
    refusal = sealroom("amend", tmp_path, longer, "--reason", "Train for longer", expect=2).stderr
    assert "could not keep its rehearsal standing: the sidecar needs" in refusal


def test_the_amended_protocol_runs_and_replays_on_a_model_with_an_adapter(tmp_path):
    model, run = save_own_model(tmp_path / "my model"), tmp_path / "run"
    settings = (f"model={model}", "adapter=adapter.py", "q_delta=before_norm", "amended.bridge_updates=3", *SHORT)
    sealroom("run", "sidecar-amended", *(f"--set={setting}" for setting in settings), "--dir", run)
    summary = status(run)
    assert [each["after_results"] for each in summary["amendments"]] == [True]
    counted = {"source": 39_236, "event": 39_236, "updater": 40_465, "gate": 5_193, "bridge": 69_632}
    assert summary["results"]["parts"]["parameters"] == counted
    assert summary["results"]["resources"]["parameters"] == sum(counted.values())
    page = (run / "report.html").read_text(encoding="utf-8")
    assert ("The heads that the packet enters" in page, 'class="fault"' in page) == (True, False)
    assert "the same, bit for bit" in sealroom("replay", run, "--allow", model).stdout
    with pytest.raises(InputError, match="Allow it with --run-adapter"):
        talk(run)


@pytest.mark.skipif(not (os.getuid() and torch.cuda.is_available()), reason="it needs a CUDA GPU, and not to be root")
def test_on_a_gpu_the_sandboxed_fit_follows_the_cpus(folder, tiny, tmp_path):
    sealroom("run", tiny, "--set", "training.device=cuda", "--dir", tmp_path)
    [on_cpu], [on_gpu] = events(folder, "fit"), events(tmp_path, "fit")
    assert (on_cpu["replay"], on_gpu["replay"]) == ("same_runtime", "none")
    assert on_gpu["files"]["base.json"] == on_cpu["files"]["base.json"]
    runs = ((folder, on_cpu), (tmp_path, on_gpu))
    losses = [np.load(io.BytesIO(artifact(run, fit["files"]["losses.npy"]))) for run, fit in runs]
    np.testing.assert_allclose(*losses, atol=1e-3)
    assert events(tmp_path, "sandbox")[0]["held"] == events(folder, "sandbox")[0]["held"]
