"""What is refused before a run starts, and what decides its standing."""

import json
import sys
from types import SimpleNamespace

import pytest

from sealroom._base.errors import InputError
from sealroom.audit.verified import verified_evidence
from sealroom_cli.commands.studies import studies
from sealroom_cli.run.request import RunRequest
from sealroom_sidecar import admission

SHAPE = {"hidden_size": 576, "num_attention_heads": 9}


@pytest.mark.parametrize(
    ("config", "weights", "message"),
    [
        (None, "model.safetensors", "hf download HuggingFaceTB/SmolLM2-135M --local-dir"),
        ({"n_embd": 768, "n_head": 12}, "model.safetensors", "is 768 wide with heads 64 wide"),
        (SHAPE | {"head_dim": 128}, "model.safetensors", "is 576 wide with heads 128 wide"),
        ([], "model.safetensors", "does not give a transformer's shape"),
        (SHAPE, "pytorch_model.bin", "has no .safetensors file"),
    ],
)
def test_an_unfit_model_folder_is_refused(tmp_path, config, weights, message):
    (tmp_path / weights).touch()
    if config is not None:
        (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        RunRequest.read("sidecar", [f"model={tmp_path}"], []).check_inputs()


def test_without_transformers_the_study_is_listed_and_names_its_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    studies()
    assert "sidecar: " in capsys.readouterr().out
    with pytest.raises(InputError, match=r"pip install 'sealroom\[sidecar\]'"):
        RunRequest.read("sidecar", [], []).check_inputs()


def test_without_a_bundle_that_verifies_a_run_is_exploratory_and_cannot_be_canonical(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "check_model", lambda _: None)
    (claim := tmp_path / "go.zip").write_text("GO")
    for inputs, reason in (([], "as its one --input"), ([claim], r"go\.zip does not verify")):
        assert RunRequest.read("sidecar", [], inputs).standing == "exploratory"
        with pytest.raises(InputError, match=f"cannot be canonical.*{reason}"):
            RunRequest.read("sidecar", [], inputs, canonical=True).check_inputs()


def read(name="acw", *settings):
    return RunRequest.read(name, settings, []).protocol


def test_a_go_may_come_from_another_method_or_site():
    site = ('provenance.paths=["lab"]', "confirmation.delay_hours=72", "sandbox.optional=true", "fit_resources.cores=2")
    assert admission.unfit_protocol(read("acw-amended", *site), read()) is None


def test_a_go_may_not_come_from_supervising_the_packet_under_any_title():
    for protocol in (read("acw-inferred"), read("acw-inferred", f"title={read().title}", "amendments=[]")):
        decision = SimpleNamespace(study="acw", standing="canonical", verdict="GO")
        evidence = SimpleNamespace(decision=decision, protocol=protocol)
        assert admission.objection(evidence, read()).startswith("supervises the packet")


@pytest.mark.parametrize(
    "setting",
    [
        "thresholds.primary=0.89",
        "thresholds.gate.exact=0.5",
        "thresholds.confirmation_domains=1",
        "domain.hidden_basis=false",
        "histories.evaluation=8",
        "seeds.development=[1]",
        "confirmation.domains=2",
        "evaluation.primary_depth=8",
    ],
)
def test_a_go_may_not_come_from_another_task_or_threshold(setting):
    assert admission.departures(read("acw", setting), read()) == [setting.partition("=")[0]]


def test_a_go_from_a_rehearsal_gives_no_standing(shared_run):
    """tests/canonical/test_lane.py has the canonical GO."""
    with verified_evidence(shared_run("toy")) as evidence:
        assert admission.objection(evidence, read("toy")) == "holds GO (rehearsal run of toy)"
