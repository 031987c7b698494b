"""The shipped studies' bundles, and the studies that the release's template and tutorial gave their authors."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from release.support import COMMAND, INSTALLED, STUDIES, Server, assert_holds, recorded, sealroom, status, weights

pytestmark = pytest.mark.slow
TRUST = ("--trust", "trust.txt")


@pytest.mark.parametrize("name", ["acw", "acw-amended", "acw-inferred", "loops", "probe", "tutorial"])
def test_a_portable_study_replays_to_the_same_bits(unpack, name):
    unpack(name)
    assert_holds(status("bundle.zip"), recorded("status.json"))
    assert "the same, bit for bit" in sealroom("replay", "bundle.zip", *TRUST).stdout


@pytest.mark.parametrize("name", ["acw", "acw-inferred", "loops", "parity", "probe", "sidecar"])
def test_a_shipped_study_is_served_with_its_figures(unpack, name):
    unpack(name)
    with Server.of("bundle.zip") as server:
        page = server.get("/").decode()
    assert recorded("status.json")["verdict"] in page
    assert 'id="figures"' in page
    assert 'class="fault"' not in page


@pytest.mark.parametrize("name", ["acw", "probe"])
def test_a_shipped_study_resumes_under_the_protocol_that_it_began_with(unpack, name):
    unpack(f"{name}-stopped")
    [folder], expected = Path("runs").iterdir(), recorded("resumed.json")
    assert f"keeps the earlier version of {name}" in sealroom("run", *recorded("arguments.json")).stderr
    after = status(folder)
    for key in ("protocol_sha256", "amendments", "verdict", "explanation", "charges"):
        assert after[key] == expected[key]
    assert [rule["name"] for rule in after["criteria"]] == [rule["name"] for rule in expected["criteria"]]
    assert weights(after, "pilot", "development") == weights(expected, "pilot", "development")
    sealroom("verify", folder)

    other = [*recorded("arguments.json"), "--set=title=Another", "--dir", folder]
    assert "another protocol, which differs in" in sealroom("run", *other, expect=2).stderr


def test_parity_replays_all_but_its_commands(unpack):
    unpack("parity")
    assert_holds(status("bundle.zip"), recorded("status.json"))
    assert "did not give its bits here: fit x4." in sealroom("replay", "bundle.zip", *TRUST, expect=3).stderr


@pytest.mark.parametrize(("name", "options"), [("template", []), ("sidecar", ["--allow", "~/model"])])
def test_a_study_in_stock_pytorch_replays_where_that_rounds_the_same(unpack, name, options):
    unpack("stock-torch")
    if subprocess.check_output([sys.executable, "sample.py"], text=True) != recorded("sample.json"):
        pytest.skip("PyTorch rounds differently here than where the fixture was recorded")
    unpack(name)
    variables = {"PYTHONPATH": str(STUDIES)} | ({"HOME": str(Path("home").absolute())} if options else {})
    done = subprocess.run([COMMAND, "replay", "bundle.zip", *TRUST, *options], env=os.environ | variables)
    assert done.returncode in (0, 3)  # Not comparable, if the runtime has changed in some other way.


def test_sidecar_verifies_and_talks(unpack, monkeypatch):
    unpack("sidecar")
    monkeypatch.setenv("HOME", str(Path("home").absolute()))  # The protocol's model is ~/model.
    assert_holds(status("bundle.zip"), recorded("status.json"))
    sealroom("verify", "bundle.zip", *TRUST)

    talk = [sys.executable, "-m", "sealroom_sidecar.talk", "bundle.zip"]
    said = subprocess.check_output(talk, input="source: Dials: pink frog milk farm.\n", text=True)
    [digest] = weights(recorded("status.json")).values()
    assert said.startswith(f"weights {digest}\nsource: Dials: pink frog milk farm.\n  packet [")


def test_a_stopped_sidecar_run_resumes_under_its_own_protocol(unpack, monkeypatch):
    unpack("sidecar-stopped")
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    [folder], expected = Path("runs").iterdir(), recorded("resumed.json")
    sealroom("run", *recorded("arguments.json"))
    after = status(folder)
    for key in ("protocol_sha256", "amendments", "verdict", "explanation", "charges"):
        assert after[key] == expected[key]
    assert weights(after) == weights(expected)
    assert after["results"]["language_loss_with_packet"] == pytest.approx(
        expected["results"]["language_loss_with_packet"], abs=1e-4
    )


def test_the_templates_run_opens(unpack):
    unpack("template")
    assert "Verdict: GO" in sealroom("run", "released-template", "--dir", "run").stdout
    assert_holds(status("run"), recorded("status.json"))
    sealroom("verify", "bundle.zip", *TRUST)


def test_a_run_on_stock_pytorch_goes_on_without_compiling_kernels(unpack):
    unpack("template")
    sealroom("amend", "run", "released-template", "--reason", "Put the code on record")
    assert "Verdict: GO" in sealroom("run", "released-template", "--dir", "run", SEALROOM_CACHE="cold").stdout
    assert not any(Path("cold").rglob("*"))


def test_the_template_runs_unedited(unpack):
    unpack("template")
    sealroom("run", "released-template", "--dir", "new")
    now, then = status("new"), recorded("status.json")
    assert (now["verdict"], now["charges"], list(weights(now))) == ("GO", then["charges"], list(weights(then)))


def test_the_tutorials_run_opens(unpack):
    unpack("tutorial")
    assert "Verdict: GO" in sealroom("run", "released-tutorial", "--input", "flowers.csv", "--dir", "run").stdout
    assert_holds(status("run"), recorded("status.json"))


def test_the_tutorial_runs_to_the_same_weights_after_the_upgrade_step(unpack, monkeypatch):
    unpack("tutorial")
    upgraded = shutil.copytree(STUDIES, Path("upgraded").absolute())
    module = upgraded / "released_tutorial" / "__init__.py"
    module.write_text(module.read_text().replace("portable=True,", "portable=True, fits_get_domain_seed=True,"))
    monkeypatch.setitem(INSTALLED, "PYTHONPATH", str(upgraded))
    sealroom("run", "released-tutorial", "--input", "flowers.csv", "--dir", "new")
    now, then = status("new"), recorded("status.json")
    assert (now["verdict"], now["charges"]) == ("GO", then["charges"])
    assert weights(now, "development") == weights(then, "development")
    assert len(weights(now, "confirmation")) == 3
