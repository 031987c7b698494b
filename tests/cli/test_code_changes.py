"""The code is part of the rules: it is recorded before any result, and so is every change to it."""

import json
import os
import subprocess

import pytest
from harness import COMMAND, artifact, entries, wait_until
from project import Project

slow = pytest.mark.slow
CONFIRMED = "rows = 40", "rows = 40\nconfirmation.domains = 1"


def test_the_source_and_the_packages_are_on_record_before_any_result(finished):
    registered = entries(finished.folder)[1]["statement"]["event"]
    source = json.loads(artifact(finished.folder, registered["source"]))
    assert source["files"] == {f"slopes/{file.name}": file.read_text() for file in finished.code.glob("slopes/*.py")}
    assert {"python", "numpy"} <= source["packages"].keys()
    assert "pytest" not in source["packages"]
    assert source["hash_seed"] == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "part"),
    [
        ("model.py", "np.array([slope])", "np.array([-slope])", "fit"),
        ("model.py", "return 1 - float", "return 2 - float", "score"),
        ("__init__.py", "BAR = 0.9", "BAR = 0.1", "decide"),
    ],
)
def test_code_that_has_given_results_changes_only_by_an_amendment(finished, file, old, new, part):
    before = entries(finished.folder)
    said = finished.edit(file, old, new).run(expect=2).stderr
    assert f"holds results of {part}," in said
    assert "sealroom amend run slopes --reason" in said
    assert entries(finished.folder) == before


def test_comments_are_no_reason_to_refuse_and_a_syntax_error_is_located(finished):
    assert "Verdict: GO" in finished.edit("model.py", "def score(job):", "def score(job):  # Right?").run().stdout
    assert "model.py, line " in finished.edit("model.py", "def fit(job):", "def fit(job)").run(expect=2).stderr


@slow
def test_a_bar_that_is_lowered_after_reading_the_scores_is_shown(tmp_path):
    project = Project(tmp_path).edit("__init__.py", "BAR = 0.9", "BAR = 0.9999")
    assert "KeyError" in project.edit("__init__.py", '(fit)["accuracy"]', '(fit)["acuracy"]').run(expect=1).stderr
    project.edit("__init__.py", '"acuracy"', '"accuracy"').edit("__init__.py", "BAR = 0.9999", "BAR = 0.5")
    ran, verified = project.run().stdout, project.sealroom("verify", "run").stdout
    assert "Verdict: GO" in ran
    assert "amended after results" in verified
    project.sealroom("paper", "run", "-o", tmp_path / "paper")
    assert "GO (standing: rehearsal, amended after results)" in (tmp_path / "paper" / "preview.tex").read_text()
    for shown in (ran, verified, (project.folder / "report.html").read_text()):
        assert "-BAR = 0.9999" in shown
        assert "+BAR = 0.5" in shown
    assert len(project.events("fit_start")) == 2
    assert [score.get("kept_from") for score in project.events("score")] == [None, None, 0, 0]


@slow
def test_an_amendment_lists_the_code_whatever_its_reason_and_retrains_nothing(finished):
    before = finished.status()
    finished.edit("model.py", "return 1 - float", "return 2 - float").edit("protocol.toml", "found?", "found again?")
    finished.sealroom("amend", "run", "--reason", "typo in the title")
    finished.run()
    after = finished.status()
    changes = {change["key"]: change for change in after["amendments"][0]["changes"]}
    assert changes.keys() == {"title", "(functions).score", "(source).slopes/model.py"}
    assert "+    return 2 - float" in changes["(source).slopes/model.py"]["diff"]
    assert after["fits"] == [fit | {"kept_from": 0} for fit in before["fits"]]
    assert after["results"]["mean"] == pytest.approx(before["results"]["mean"] + 1)
    assert "fit x2" in finished.sealroom("replay", "run").stdout


@slow
def test_an_amendment_of_code_alone_retrains_what_it_touches(finished):
    assert "changes nothing" in finished.sealroom("amend", "run", "--reason", "None", expect=2).stderr
    finished.edit("model.py", "np.array([slope])", "np.array([-slope])")
    said = finished.sealroom("amend", "run", "--reason", "The sign was wrong").stdout
    assert "Verdict: NO_GO" in finished.sealroom(*said.splitlines()[-1].split()[1:]).stdout
    assert [dataset.get("kept_from") for dataset in finished.events("dataset")] == [None, None, 0, 0]
    assert [(fit["kept_from"], fit["starts"]) for fit in finished.status()["fits"]] == [(None, 1), (None, 1)]
    finished.sealroom("verify", "run")


@slow
def test_a_rehearsal_is_mended_after_its_freeze_and_keeps_its_draw(tmp_path):
    project = Project(tmp_path).edit("protocol.toml", *CONFIRMED)
    fault = '    assert job.fit.cell.domain.phase != "confirmation"\n'
    project.edit("model.py", "def score(job):\n", "def score(job):\n" + fault).run(expect=1)
    assert [job["job"] for job in project.status()["failed_jobs"]] == ["score"]
    project.edit("model.py", fault, "").sealroom("amend", "run", "--reason", "A stray assertion")
    assert "Verdict: GO" in project.run().stdout
    assert (len(project.events("pulse")), len(project.events("fit_start"))) == (1, 3)
    assert all(
        json.loads(artifact(project.folder, fit["measurements"]))["seed"] < 2**32 for fit in project.events("fit")
    )
    assert "fit x3" in project.sealroom("replay", "run").stdout


@slow
def test_a_change_to_a_declared_path_is_a_change_of_code(tmp_path):
    (table := tmp_path / "table.txt").write_text("3")
    project = Project(tmp_path).edit("protocol.toml", "rows = 40", f'rows = 40\nsandbox.trainer.paths = ["{table}"]')
    project.edit("model.py", "np.array([slope])", f"np.array([float(open({str(table)!r}).read()) + 0.1])").run()
    table.write_text("4")
    assert "holds results of fit," in project.run(expect=2).stderr
    assert "holds other files here" in project.sealroom("replay", "run", "--allow", table, expect=3).stdout


@slow
def test_a_run_goes_on_after_a_declared_path_has_moved(tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "table.txt").write_text("3")
    project = Project(tmp_path).edit("protocol.toml", "rows = 40", f'rows = 40\npretrained_models.table = "{old}"')
    reading = 'float((job.pretrained_models["table"] / "table.txt").read_text())'
    project.edit("model.py", "np.array([slope])", f"np.array([{reading} + 0.1])")
    project.sealroom("register", "slopes", "--dir", "run")
    new = old.rename(tmp_path / "new")
    assert "make a symbolic link there" in project.run(expect=2).stderr
    old.symlink_to(new)
    project.run()
    assert not project.status()["amendments"]


@slow
def test_code_that_is_edited_while_the_run_is_going_gives_no_result(tmp_path):
    project, gate = Project(tmp_path).edit("protocol.toml", *CONFIRMED), tmp_path / "gate"
    os.mkfifo(gate)
    project.edit("protocol.toml", "seeds = [1, 2]", f'seeds = [1]\nsandbox.trainer.paths = ["{gate}"]')
    project.edit("model.py", "    np.random.seed(", f"    open({str(gate)!r}).read()\n    np.random.seed(")
    command, environment = [*COMMAND, "run", "slopes", "--dir", "run"], os.environ | project.environment
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as running:
        wait_until(lambda: (project.folder / "evidence" / "checkpoint").exists() and project.events("dataset"))
        project.edit("data.py", "3 * x", "4 * x")  # The confirmer has yet to import it.
        gate.write_text("")
        assert "data.py was edited while the run was going" in running.communicate()[1]
    assert len(project.events("dataset")) == 1


def test_a_study_that_no_longer_fits_its_run_still_shows_it(finished):
    finished.edit("__init__.py", "    seeds: list[int]\n", "    seeds: list[int]\n    added: int\n")
    assert finished.status()["verdict"] == "GO"
    said = finished.sealroom("verify", "run", expect=3).stderr
    assert "does not accept this run's protocol: added: this key is required" in said
    assert "differs from the recorded one in slopes/__init__.py" in said


def test_a_run_still_verifies_once_its_study_has_gained_a_field(finished):
    finished.edit("__init__.py", "    rows: int\n", "    rows: int\n    added: int = 1\n")
    assert "differs from the recorded one in slopes/__init__.py" in finished.sealroom("verify", "run").stdout
