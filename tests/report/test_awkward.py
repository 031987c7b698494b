"""The pages of a sweep with long names, failed fits and numbers that are not finite."""

import shutil

import pytest
from harness import events
from project import Project
from report.browsing import rows, serving, text, to
from report.samples import NASTY

pytestmark = pytest.mark.slow

LONG = "a-very-long-name-for-an-arm-" * 2 + "x"
STUDY = f"""
def development(protocol):
    arms = {{{LONG!r}: {{"rate": list(range(30)), "note": {NASTY!r}}}, "short": {{"rate": [1, 2]}}}}
    return grid(arms, [1], may_fail=True)


def decide(protocol, evidence):
    rule = Criterion.of("worst_accuracy", float("nan"), ">=", BAR, {NASTY!r})
    results = {{{NASTY!r}: {{(1, 2): float("inf"), 3: None}}}}
    return Conclusion(verdict="NO_GO", explanation={NASTY!r}, criteria=[rule], results=results)


STUDY ="""
MODEL = f"""
from sealroom.author import Fitted


def fit(job):
    if job.options["rate"] == 2:
        raise ValueError({NASTY!r})
    for step, value in enumerate([1e308, float("nan"), -1e308]):
        job.log(step, loss=1 / (step + 1), diverged=value)
    return Fitted({{"rate": [job.options["rate"]]}})


def score(job):
    rate = job.fit.cell.options["rate"]
    return {{"accuracy": rate / 30 if rate else float("nan"), {NASTY!r}: float("inf"), "checksum": 2**70}}
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sweep"))
    project.edit("__init__.py", "Stage, Study", "Stage, Study, grid").edit("__init__.py", "\nSTUDY =", STUDY)
    (project.code / "slopes" / "model.py").write_text(MODEL)
    assert "warning" not in project.run().stderr.lower()
    return project


def test_a_sweep_is_drawn_by_arm_with_its_missing_values_counted(page, sweep):
    page.goto((sweep.folder / "report.html").as_uri())
    assert page.locator(".fault, img").count() == 0
    assert "All settings of an arm are shown together." in text(page, "#figure-1 figcaption")
    accuracy = page.locator("#figure-1 .panel", has_text="accuracy")
    assert [label for label in accuracy.locator("text").all_text_contents() if "without" in label] == [
        "(2 without a value)",
        "(1 without a value)",
    ]
    assert page.locator("#figure-2 .legend li").all_inner_texts() == [LONG, "short"]
    assert rows(page, "#criteria")[0][1:] == ["nan", "≥ 0.9", "missed"]
    assert page.locator("#criteria .decided").count() == 1
    assert text(page, "#fits .label") == "FAILED FAILED"
    assert "From -1e+308 to 1e+308" in text(page, "#curves")


def test_without_the_study_failed_fits_keep_their_rows_and_damaged_curves_are_named(page, sweep, tmp_path):
    shutil.copytree(sweep.folder / "evidence", tmp_path / "evidence")
    with serving(tmp_path) as link:
        page.goto(link)
        assert rows(page, "#figure-1")[-1] == ["development/1/short.rate-2", *"\N{EN DASH}" * 3]
        page.goto(to(link, "/fits/development/1/short.rate-2"))
        assert "Its fit job failed" in text(page, "main")
    digest = events(sweep.folder, "fit")[-1]["curves"]
    (tmp_path / "evidence" / "artifacts" / digest).unlink()
    (tmp_path / "evidence" / "artifacts" / digest).write_text("{}")
    with serving(tmp_path) as link:
        page.goto(link)
    assert text(page, ".verdict .word") == "NO_GO"
    assert f"{digest} does not match its hash" in text(page, "#verdict .alert")
