"""What is refused before a run starts, and what decides its standing."""

import json
import sys
from types import SimpleNamespace

import pytest

from sealroom.errors import InputError
from sealroom_cli.commands.studies import studies
from sealroom_cli.intent import Intent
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
        Intent.read("sidecar", [f"model={tmp_path}"], []).check_inputs()


def test_without_transformers_the_study_is_listed_and_names_its_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    studies()
    assert "sidecar: " in capsys.readouterr().out
    with pytest.raises(InputError, match=r"pip install 'sealroom\[sidecar\]'"):
        Intent.read("sidecar", [], []).check_inputs()


def test_without_a_bundle_that_verifies_a_run_is_exploratory_and_cannot_be_canonical(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "check_shape", lambda _: None)
    (claim := tmp_path / "go.zip").write_text("GO")
    for inputs, reason in (([], "as its one --input"), ([claim], r"go\.zip does not verify")):
        assert Intent.read("sidecar", [], inputs).standing == "exploratory"
        with pytest.raises(InputError, match=f"cannot be canonical.*{reason}"):
            Intent.read("sidecar", [], inputs, canonical=True).check_inputs()


@pytest.mark.parametrize(
    ("study", "standing", "verdict", "expected"),
    [
        ("acw", "canonical", "GO", "rehearsal"),
        ("acw", "canonical", "NO_GO", "exploratory"),
        ("acw", "rehearsal", "GO", "exploratory"),
        ("probe", "canonical", "GO", "exploratory"),
    ],
)
def test_only_a_canonical_acw_go_gives_standing(tmp_path, monkeypatch, study, standing, verdict, expected):
    """No such bundle exists, so `verify` is stood in for here. test_run.py gives it a real bundle."""
    decision = SimpleNamespace(study=study, standing=standing, verdict=verdict)
    monkeypatch.setattr(admission, "Bundle", lambda *_: None)
    monkeypatch.setattr(admission, "verify", lambda _: SimpleNamespace(revisions=[SimpleNamespace(decision=decision)]))
    (bundle := tmp_path / "acw.zip").touch()
    assert Intent.read("sidecar", [], [bundle]).standing == expected
