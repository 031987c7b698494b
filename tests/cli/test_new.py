"""`sealroom new`, and the tutorial that starts from it. The conformance suite runs the template as it is written."""

import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import numpy as np
import pytest
from authoring import new_study, pip_install
from harness import entries, events, sealroom

from sealroom._base.errors import InputError
from sealroom_cli.commands.new import new

TUTORIAL = Path(__file__).parents[2] / "docs" / "writing-a-study.md"
GETTING_STARTED = TUTORIAL.with_name("getting-started.md")


@pytest.mark.slow
def test_the_comparison_gives_the_manuals_verdict_and_replays_on_another_cpu(tmp_path):
    new(project := tmp_path / "mine")
    said = sealroom("run", "study.toml", cwd=project).stdout
    (verdict,) = re.findall(r"```text\n(Verdict.*?)```", GETTING_STARTED.read_text(), re.DOTALL)
    assert " ".join(verdict.split()) in " ".join(said.split())
    assert {fit["replay"] for fit in events(project / "runs" / "study", "fit")} == {"any_cpu"}
    sealroom("export", "runs/study", "-o", "study.zip", cwd=project)
    options = ["--bundled-code", "--unsandboxed", "--input", "data.csv", "--other-cpu"]
    assert "the whole run came out the same" in sealroom("replay", "study.zip", *options, cwd=project).stdout


def test_the_study_is_short_and_tidy(tmp_path):
    project = new_study(tmp_path)
    assert 0 < sum(bool(line) for file in project.rglob("*.py") for line in file.read_text().splitlines()) < 55
    for check in (["check", "--select", "E,F,I"], ["format", "--check"]):
        subprocess.run([sys.executable, "-m", "ruff", *check, "--line-length", "120"], cwd=project, check=True)


@pytest.mark.parametrize(("name", "package"), [("Big-Idea_2", "big_idea_2"), ("runs", "runs"), ("x" * 60, "x" * 60)])
def test_a_name_becomes_a_package_and_an_entry_point(tmp_path, name, package):
    new(folder := tmp_path / "some where" / name, python=True)
    points = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]
    assert points == {"sealroom.studies": {name: f"{package}:STUDY"}}
    assert tomllib.loads((folder / package / "protocol.toml").read_text())["study"] == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((odd, "cannot name a study") for odd in ("2d", "my study", "étude", "a.b", "a--b", "a-", "a\n", "x" * 61)),
        ("class", "a Python keyword"),
        ("probe", "an installed study"),
        ("acw-smoke", "a protocol of the study acw"),
        ("JSON", "the Python module json"),
        ("sealroom-cli", "the Python module sealroom_cli"),
        ("import-linter", "an installed package"),
    ],
)
def test_a_name_that_cannot_work_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        new(tmp_path / name, python=True)
    assert not any(tmp_path.iterdir())


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "mine").mkdir()
    (work := new_study(tmp_path, "mine") / "mine" / "model.py").write_text("my own work")
    assert "mine already exists" in sealroom("new", "mine", cwd=tmp_path, expect=2).stderr
    assert "cannot write" in sealroom("new", work / "inside", expect=2).stderr
    assert work.read_text() == "my own work"


def follow(project, *headings):
    """Make the edits that these sections of the tutorial show."""
    sections = [text for text in TUTORIAL.read_text().split("\n## ") if text.startswith(headings)]
    edits = re.findall(r"```(python|diff)\n# (\S+)\n(.*?)```", "".join(sections), re.DOTALL)
    assert edits
    for kind, name, text in edits:
        if kind == "diff":
            old, changed = ("".join(line[1:] for line in text.splitlines(True) if line[0] != out) for out in "+-")
            before = (project / name).read_text()
            assert before.count(old) == 1
            text = before.replace(old, changed)
        (project / name).write_text(text)


@pytest.mark.slow
def test_the_tutorial_works_on_an_editable_install(tmp_path):
    venv.create(environment := tmp_path / "venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    ours = (folder for folder in sys.path if folder.endswith("-packages"))
    (packages / "ours.pth").write_text("".join(f"import site; site.addsitedir({folder!r})\n" for folder in ours))
    python = environment / "bin" / "python"
    pip_install("-e", project := new_study(tmp_path), python=python)

    def command(*arguments, expect=0, **variables):
        line = [python, "-P", "-m", "sealroom_cli", *arguments]
        done = subprocess.run(line, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout + done.stderr

    classes = np.arange(2200) % 3
    table = np.column_stack([np.random.default_rng(0).normal(4 * np.eye(4)[classes]), classes])
    for name, rows in (("flowers.csv", table[:1200]), ("holdout.csv", table[1200:])):
        np.savetxt(tmp_path / name, rows, "%.3f", delimiter=",", header="a,b,c,d,class")
    run = ["run", "my-study", "--input", "flowers.csv", "--dir"]
    assert "the study my-study takes no --input" in command(*run, "flowers", expect=2)

    follow(project, "2.", "3.")
    assert "error: give flowers.csv with --input" in command("run", "my-study", expect=2)
    assert "Verdict: GO" in command(*run, "flowers")

    assert '"replay": "any_cpu"' in command("status", "flowers", "--json")
    assert "bit for bit" in command("replay", "flowers", "--other-cpu")

    follow(project, "5.")
    assert "Verdict: GO" in command(*run, "held-out", "--input", "holdout.csv")
    kinds = [entry["statement"]["event"]["kind"] for entry in entries(tmp_path / "held-out")]
    assert kinds.index("freeze") < kinds.index("check")
    assert "pulse" not in kinds
