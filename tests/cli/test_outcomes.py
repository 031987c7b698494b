"""Seeds, unusual values, failed fits and restarts, in an author's own study."""

import json
import math

import pytest
from harness import artifact
from project import Project

pytestmark = pytest.mark.slow
ONE_FOR_EACH_DOMAIN = 'Fit(domain=Domain(phase="development", seed=str(seed)), arm="line")'


def seeds_of(project):
    return {
        fit["id"]: json.loads(artifact(project.folder, fit["measurements"]))["seed"] for fit in project.events("fit")
    }


def test_a_fit_is_not_given_the_seed_of_its_data(finished):
    seeds = set(seeds_of(finished).values())
    assert len(seeds) == 2
    assert all(100 < seed < 2**32 for seed in seeds)


def test_one_bad_seed_of_several_on_one_dataset_stops_no_other(tmp_path):
    project = Project(tmp_path).edit("protocol.toml", "[1, 2]", "[1, 2, 3]")
    project.edit(
        "__init__.py", ONE_FOR_EACH_DOMAIN, 'Fit(domain=Domain(phase="development", seed="7"), arm="line", seed=seed)'
    )
    project.edit("model.py", "    np.random.seed(", "    1 / (job.seed - 1)\n    np.random.seed(")
    assert "ZeroDivisionError" in project.run("--workers", "1", expect=1).stderr
    assert seeds_of(project) == {"development/7/line/seed-2": 2, "development/7/line/seed-3": 3}
    assert len(project.events("dataset")) == 1
    assert "seed-1 raised an error (ZeroDivisionError)" in project.sealroom("status", "run").stdout

    project.edit("__init__.py", "seed=seed)", "seed=seed, may_fail=True)")
    project.edit("__init__.py", "+ confirming(evidence)]", "if not evidence.failure(fit)]")
    project.edit(
        "__init__.py", 'results = {"mean"', 'results = {"first": evidence.failure(development(protocol)[0]), "mean"'
    )
    assert "Verdict: GO" in project.run().stdout
    status = project.status()
    assert "ZeroDivisionError" in status["results"]["first"]
    assert [(job["final"], job["starts"]) for job in status["failed_jobs"]] == [(True, 2)]
    assert len(project.events("fit")) == 2
    said = project.sealroom("replay", "run").stdout
    assert "development/7/line/seed-1 was started 2 times" in said
    assert "seed-1 failed, as the plan allows" in said
    assert "seed-1 was started 2 times" in (project.folder / "report.html").read_text()
    assert "(1 without a value)" in (project.folder / "report.html").read_text()


def test_values_that_json_lacks_reach_the_decision_and_nan_does_not_pass(tmp_path):
    project = Project(tmp_path).edit("protocol.toml", "rows = 40", "rows = 40\nbudgets.queries = { total = 5 }")
    report = '{"accuracy": np.float32("nan"), "by_class": {0: np.int64(3), 1: (np.inf, 2**60)}, "ok": np.bool_(True)}'
    project.edit("model.py", '{"accuracy": score}', report)
    project.edit(
        "__init__.py",
        'results = {"mean"',
        'results = {"one": evidence.report(development(protocol)[0])["by_class"][1], "mean"',
    )
    said = project.run().stdout
    assert "Verdict: NO_GO" in said
    assert "the budget for queries limited nothing" in said
    status = project.status()
    assert status["results"] == {"one": [{"$float": "inf"}, {"$int": str(2**60)}], "mean": {"$float": "nan"}}
    assert (status["criteria"][0]["passed"], status["unused_budgets"]) == (False, ["queries"])
    assert str(math.inf) in (project.folder / "report.html").read_text()
    assert "nothing was charged to the budget for queries" in project.sealroom("replay", "run").stdout


def test_every_role_walks_a_set_of_strings_in_one_order(tmp_path):
    order = "list({f'word {n}' for n in range(50)})"
    project = Project(tmp_path).edit("model.py", '{"accuracy": score}', f'{{"accuracy": score, "order": {order}}}')
    project.edit("model.py", '{"seed": job.seed}', order)
    both = f"all(evidence.report(f)['order'] == evidence.measurements(f) == {order} for f in development(protocol))"
    project.edit("__init__.py", 'results = {"mean"', f'results = {{"same": {both}, "mean"')
    project.sealroom("run", "slopes", "--dir", "run", PYTHONHASHSEED="random")
    assert project.status()["results"]["same"]
    project.sealroom("verify", "run", PYTHONHASHSEED="5")


def test_a_decision_that_contradicts_itself_is_refused(tmp_path):
    claim = 'Criterion(name="worst_accuracy", passed=True, value=0.99, threshold=0.999)'
    project = Project(tmp_path).edit("__init__.py", 'Criterion.of("worst_accuracy", min(scores), ">=", BAR)', claim)
    assert "marked as passed, but its value is 0.99 and it needs >= 0.999" in project.run(expect=1).stderr
    assert project.status()["verdict"] is None


def test_a_registration_runs_nothing_and_anchors_the_run_that_follows(tmp_path):
    project = Project(tmp_path).edit("protocol.toml", "rows = 40", "rows = 40\nconfirmation.domains = 1")
    said = project.sealroom("register", "slopes", "--dir", "run").stdout
    assert not project.events("dataset")
    page = (project.folder / "registration.html").read_text()
    for text in (
        "Is the &lt;b&gt;slope",
        "development/1, development/2",
        "def decide(",
        "had no result",
    ):
        assert text in page
    (tmp_path / "trust.txt").write_text((project.folder / "evidence" / "checkpoint").read_text())
    assert (tmp_path / "trust.txt").read_text() in page
    project.sealroom(*said.splitlines()[-1].split()[1:])
    status, report = project.status(), (project.folder / "report.html").read_text()
    assert not status["amendments"]
    for digest in (status["protocol_sha256"], status["source_sha256"]):
        assert digest in page
        assert digest in report
    project.sealroom("verify", "run", "--trust", "trust.txt")


def test_figures_that_failed_are_drawn_by_the_next_run(tmp_path):
    project, report = Project(tmp_path), tmp_path / "run" / "report.html"
    (project.code / "slopes" / "figures.py").write_text("def figures(protocol, evidence):\n    return 1 / 0\n")
    project.edit("__init__.py", "    fit=", '    figures="slopes.figures:figures",\n    fit=')
    assert "the study's figures failed" in project.run().stderr
    assert "ZeroDivisionError" in report.read_text()
    assert "warning" not in project.edit("figures.py", "1 / 0", "[]").run().stderr
    assert "could not all be drawn" not in report.read_text()
