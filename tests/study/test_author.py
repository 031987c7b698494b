import subprocess
import sys

import numpy as np
import pytest

from sealroom.author import Access, Criterion, InputError, model_sha256, pinned_model, share_true, verdict_of


def test_the_authors_names_load_no_heavy_library():
    code = "import sys, sealroom.author; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numba", "llvmlite", "scipy", "matplotlib", "fastapi", "sqlalchemy"} & set(loaded)


def test_validity_is_judged_before_the_hypothesis():
    good, broken, missed = (Criterion.of(name, value, ">=", 1) for name, value in (("a", 1), ("b", 0), ("c", None)))
    assert verdict_of({"INVALID": [good, broken], "NO_GO": [missed]}) == ("INVALID", [broken])
    assert verdict_of({"INVALID": [good], "NO_GO": [missed, good]}) == ("NO_GO", [missed])
    assert verdict_of({"INVALID": [good], "NO_GO": [good]}) == ("GO", [])


def test_a_share_counts_every_axis():
    assert share_true(np.eye(4, dtype=bool)) == 0.25
    assert share_true(np.zeros(0, bool)) == 0


@pytest.mark.parametrize("name", ["pytorch_model.bin", "unet/model.safetensors"])
def test_a_pin_covers_weights_in_any_layout(tmp_path, name):
    (weights := tmp_path / name).parent.mkdir(exist_ok=True)
    weights.write_text("one")
    digest = model_sha256(str(tmp_path))
    weights.write_text("two")
    assert model_sha256(str(tmp_path)) != digest


@pytest.mark.parametrize("name", ["chat_template.jinja", "modeling.py", "head/pytorch_model.bin"])
def test_a_pin_covers_what_lies_beside_a_transformers_model(tmp_path, name):
    for file in ("config.json", "model.safetensors"):
        (tmp_path / file).write_text("{}")
    digest = model_sha256(str(tmp_path))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("new")
    assert model_sha256(str(tmp_path)) != digest


def test_a_pinned_model_may_gain_a_readme_or_bytecode_but_not_other_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (weights := tmp_path / "model.safetensors").write_text("one")
    digest = model_sha256("~")
    (tmp_path / "README.md").touch()
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "__pycache__" / "modeling.cpython-311.pyc").touch()
    assert pinned_model("~", digest, "model.sha256") == tmp_path
    weights.write_text("two")
    with pytest.raises(InputError, match=f"but model.sha256 is {digest}"):
        pinned_model("~", digest, "model.sha256")
    with pytest.raises(InputError, match="cannot read the model ~/gone: No such file"):
        pinned_model("~/gone", digest, "model.sha256")


def test_granting_a_model_keeps_what_the_protocol_declares():
    declared = Access(paths=("/data",), variables=("HF_HOME",), gpu=True)
    assert declared.with_path("/model") == declared.model_copy(update={"paths": ("/data", "/model")})
