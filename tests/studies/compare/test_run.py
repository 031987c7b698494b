"""A comparison of a researcher's own scripts, from the file to a reviewer's replay."""

import csv
import shutil
import statistics
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import entries, events, printed
from sandbox.machines import require_namespaces
from scipy.stats import ttest_rel
from studies.compare.conftest import Comparison

from sealroom.sandbox import landlock

slow = pytest.mark.slow
OLD_CPU = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}
NO_SEARCH = [
    ("steps = [100, 1000]  ", "steps = 100  "),
    ("steps = [100, 1000]\n", "steps = 100\n"),
    ("seeds = 5", "seeds = 3"),
]


def without_search(comparison):
    for edit in NO_SEARCH:
        comparison.edit("study.toml", *edit)
    return comparison


def test_the_claim_is_tested_by_seed_after_a_charged_search_and_the_freeze(compared):
    status = compared.status()
    (claim,) = status["results"]["claims"]
    network, linear = claim["per_seed"]["network"], claim["per_seed"]["linear"]
    expected = ttest_rel([score - 0.05 for score in network], linear)
    assert claim["difference"] == pytest.approx(statistics.mean(network) - statistics.mean(linear))
    assert claim["interval"] == pytest.approx([end + 0.05 for end in expected.confidence_interval()])
    assert claim["p"] == pytest.approx(expected.pvalue)
    assert status["verdict"] == ("SUPPORTED" if claim["interval"][0] > 0.05 else "INCONCLUSIVE")
    assert status["charges"] == {"trials.linear": 2, "trials.network": 2}
    order = [(e["statement"]["event"]["kind"], e["statement"]["event"].get("phase")) for e in entries(compared.folder)]
    assert all(phase != "confirmation" for _, phase in order[: order.index(("freeze", None))])
    assert not events(compared.folder, "pulse")
    report = (compared.folder / "report.html").read_text()
    assert "It does not cover new test data" in report
    assert "Seeds needed" in report


def test_a_fits_hash_is_that_of_what_its_script_wrote(compared):
    outputs = {fit["id"]: fit["files"]["output/"] for fit in events(compared.folder, "fit")}
    assert len(set(outputs.values())) > 6
    assert {fit["id"]: fit["weights_sha256"] for fit in compared.status()["fits"]} == outputs
    assert {score["id"]: score["weights"] for score in events(compared.folder, "score")}.items() <= outputs.items()
    report = (compared.folder / "report.html").read_text()
    assert all(digest in report for digest in outputs.values())


@slow
def test_the_papers_tables_have_each_arms_mean_and_spread(compared):
    compared.sealroom("paper", compared.folder, "-o", "paper")
    per_seed = compared.status()["results"]["claims"][0]["per_seed"]
    rows = csv.DictReader((compared.root / "paper" / "table-test-scores-by-arm.csv").read_text().splitlines())
    assert {row["Arm"]: (float(row["Mean"]), float(row["SD"])) for row in rows} == {
        arm: pytest.approx((statistics.mean(scores), statistics.stdev(scores))) for arm, scores in per_seed.items()
    }
    scores = (compared.root / "paper" / "table-scores-on-test-data.tex").read_text()
    assert ("metrics.accuracy" in scores, "repeatable" in scores) == (True, False)


@slow
@pytest.mark.parametrize("searches", [True, False])
def test_every_table_of_scores_names_its_data(comparison, searches):
    said = (comparison if searches else without_search(comparison)).run().stdout
    assert "on the test data, the lead of network" in said
    comparison.sealroom("paper", comparison.folder, "-o", "paper")
    tables = {file.stem.removeprefix("table-"): file for file in (comparison.root / "paper").glob("table-*.csv")}
    of_test = {"criteria", "scores-on-test-data", "test-scores-by-arm", "the-claims-on-the-test-data"}
    of_search = {"scores-on-validation-data", "the-search-on-the-validation-data"}
    assert tables.keys() == (of_test | of_search if searches else of_test)
    assert "in accuracy on the test data" in tables["criteria"].read_text()
    for split in ("test", "validation") if searches else ("test",):
        rows = csv.DictReader(tables[f"scores-on-{split}-data"].read_text().splitlines())
        assert {row["scored_on"] for row in rows} == {split}


@slow
def test_a_reviewer_verifies_without_code_or_data_and_replays_with_what_they_are_given(compared):
    compared.sealroom("export", compared.folder, "-o", "bundle.zip")
    row = (compared.root / "data" / "test.csv").read_bytes().splitlines()[1]
    with zipfile.ZipFile(compared.root / "bundle.zip") as bundle:
        assert not any(row in bundle.read(name) for name in bundle.namelist())
    for script in compared.root.glob("*.py"):
        script.unlink()
    assert "Verified" in compared.sealroom("verify", "bundle.zip").stdout
    assert "--bundled-code" in compared.sealroom("replay", "bundle.zip", expect=3).stderr
    replay = [
        "replay",
        "bundle.zip",
        "--bundled-code",
        "--unsandboxed",
        "--input",
        "data/train.csv",
        "--input",
        "data/validation.csv",
    ]
    assert "fit x10" in compared.sealroom(*replay, expect=3).stdout
    assert "came out the same" in compared.sealroom(*replay, "--input", "data/test.csv").stdout


@slow
def test_a_replay_names_every_input_that_it_lacks_and_finds_them_in_a_folder(compared):
    compared.sealroom("export", compared.folder, "-o", "bundle.zip")
    replay = ["replay", "bundle.zip", "--bundled-code", "--unsandboxed"]
    assert "--input: data/test.csv, data/train.csv, data/validation.csv" in compared.sealroom(*replay, expect=3).stdout
    (compared.root / "data" / "inner").mkdir()
    (compared.root / "data" / "test.csv").rename(compared.root / "data" / "inner" / "renamed")
    (compared.root / "data" / "test.csv").write_text("Something else.")
    assert "came out the same" in compared.sealroom(*replay, "--input", "data").stdout


@slow
def test_mending_the_evaluation_is_on_record_and_retrains_nothing(compared):
    compared.edit("evaluate.py", '{"accuracy": np.mean(', '{"accuracy": 1 - np.mean(')
    compared.edit("train.py", "\ntable = ", "\n# A comment retrains nothing either.\ntable = ")
    assert "holds results of checks.test, score," in compared.run(expect=2).stderr
    compared.edit("evaluate.py", "1 - np.mean(", "0.5 * np.mean(")
    assert "+metrics.write_text" in compared.sealroom("amend", compared.folder, "--reason", "Halve it").stdout
    compared.run()
    assert len(events(compared.folder, "fit_start")) == 10
    assert max(compared.status()["results"]["claims"][0]["per_seed"]["network"]) <= 0.5
    compared.sealroom("verify", compared.folder)


@slow
def test_a_run_goes_on_with_the_recorded_text_of_a_script_that_gained_a_comment(comparison):
    without_search(comparison).edit("train.py", "\ntable = ", "\nprint(Path(__file__).read_text())  # old\ntable = ")
    comparison.sealroom("register", "study.toml")
    comparison.edit("train.py", "# old", "# new")
    for _ in ("unfinished", "finished"):
        assert "train.py has changed only in its comments" in comparison.run().stderr
    assert (printed(comparison.folder).count("# old"), comparison.status()["amendments"]) == (6, [])


@slow
def test_the_trainer_cannot_read_the_test_data_beside_its_script(comparison):
    if not landlock.abi():
        pytest.skip("this kernel has no sandbox")
    test = without_search(comparison).in_three_files().root / "data" / "test.csv"
    peek = f"""
for place in ("data/test.csv", {str(test)!r}, *Path("/").glob("{comparison.folder.relative_to("/")}/*/**/*")):
    try:
        assert {test.read_text().splitlines()[1]!r}.encode() not in Path(place).read_bytes()
    except OSError:
        pass
"""
    comparison.edit("train.py", "\ntable = ", peek + "table = ").run()
    assert not comparison.status()["failed_jobs"]


@slow
def test_a_fault_stops_the_run_and_a_diverged_seed_is_an_outcome(comparison):
    without_search(comparison).edit("train.py", "\ntable = ", "\nundefined\ntable = ")
    assert "NameError" in comparison.run(expect=2).stderr
    comparison.edit("train.py", "undefined\n", "assert arguments.seed or arguments.hidden, 'the loss is NaN'\n").run()
    status = comparison.status()
    assert (status["verdict"], status["results"]["claims"][0]["per_seed"]["linear"][0]) == ("INCONCLUSIVE", None)
    assert "1 of its fits failed" in status["explanation"]
    comparison.edit("study.toml", "by = 0.05", "by = 0.05\nif_failed = 0.5")
    comparison.sealroom("amend", comparison.folder, "study.toml", "--reason", "Count a failure as chance")
    comparison.run()
    assert comparison.status()["results"]["claims"][0]["interval"]
    assert len(events(comparison.folder, "fit")) == 5


@slow
def test_other_programs_and_several_datasets_and_claims(comparison):
    shutil.copy(comparison.root / "data.csv", comparison.root / "more.csv")
    (comparison.root / "train.sh").write_text('#!/bin/sh\nexec python train.py "$@"\n')
    without_search(comparison).edit("study.toml", "python train.py", "./train.sh").edit(
        "study.toml", "seeds = 3", "seeds = 6"
    )
    comparison.edit("study.toml", "[data] ", '[data.more]\ntable = "more.csv"\nsplit.seed = 1\n[data.first] ')
    equal = '\n[[claims]]\nmetric = "accuracy"\nbetter = "linear"\nthan = "network"\nwithin = 0.01\n'
    comparison.edit("study.toml", "by = 0.05\n", "by = 0.05\n" + equal).run()
    status = comparison.status()
    first, second = status["results"]["claims"]
    assert first["method"] == "paired_iqm_bootstrap"
    assert first["per_seed"]["linear"].keys() == {"first", "more"}
    assert (second["outcome"], status["verdict"]) == ("REFUTED", "REFUTED")
    refuting = [(c["name"], c["value"], c["passed"]) for c in status["criteria"] if "refuted" in c["name"]]
    assert refuting == [("claim_2_not_refuted", second["interval"][1], False)]


@slow
def test_a_script_that_uses_scikit_learn_can_have_several_workers(comparison):
    require_namespaces()
    pooled = "import joblib, sklearn\nassert joblib.effective_n_jobs(2) == 2\n"
    without_search(comparison).edit("train.py", "\ntable = ", f"\n{pooled}table = ").run()
    assert not comparison.status()["failed_jobs"]


@slow
def test_both_commands_get_a_pretrained_model(comparison, tmp_path):
    (model := tmp_path / "encoder").mkdir()
    (model / "size.txt").write_text("41")
    reading = "import sys\nprint('size', open(sys.argv.pop() + '/size.txt').read())\n"
    for script in comparison.root.glob("*.py"):
        script.write_text(reading + script.read_text())
    without_search(comparison).edit("study.toml", "{steps}", "{steps} {encoder}")
    comparison.edit("study.toml", "{metrics}", "{metrics} {encoder}")
    comparison.edit("study.toml", "[commands]", f'[pretrained_models]\nencoder = "{model}"\n[commands]').run()
    assert printed(comparison.folder).count("size 41") == 6
    assert all(0 < score <= 1 for score in comparison.status()["results"]["claims"][0]["per_seed"]["network"])


@slow
def test_the_example_replays_on_another_cpu(tmp_path):
    example = Comparison(shutil.copytree(Path(__file__).parents[3] / "examples" / "digits", tmp_path / "digits"))
    subprocess.run([sys.executable, example.root / "prepare.py"], check=True)
    example.edit("study.toml", "seeds = 10", "seeds = 2").edit("study.toml", "--lr {lr}", "--lr {lr} --epochs 1").run()
    status = example.status()
    assert {fit["replay"] for fit in status["fits"]} == {"any_cpu"}
    said = example.sealroom(
        "replay", example.folder, "--bundled-code", "--unsandboxed", "--fit", status["fits"][-1]["id"], **OLD_CPU
    )
    assert "came out the same" in said.stdout


@slow
def test_a_whole_float_keeps_its_point_and_a_pickled_model_finds_its_class(comparison):
    (comparison.root / "shapes.py").write_text("class Shape: ...\n")
    saving = """
import pickle, shapes, sys
print("given", sys.argv[-1], arguments.data)
(arguments.out / "shape").write_bytes(pickle.dumps(shapes.Shape()))
"""
    without_search(comparison).in_three_files().edit("train.py", "\ntable = ", f"{saving}table = ")
    comparison.edit("train.py", "parse_args()", "parse_known_args()[0]").edit(
        "study.toml", "{steps}", "{steps} {share}"
    )
    comparison.edit("evaluate.py", "\nx, y", '\nimport pickle\npickle.loads((folder / "shape").read_bytes())\nx, y')
    comparison.edit("study.toml", "hidden = 16", "hidden = 16\nshare = 1.0")
    comparison.edit("study.toml", "hidden = 0", "hidden = 0\nshare = 1").run()
    said = printed(comparison.folder)
    assert (said.count("given 1.0 _sealroom/train/train.csv"), said.count("given 1 ")) == (3, 3)


@slow
def test_a_run_without_any_test_score_gets_no_verdict(comparison):
    without_search(comparison).edit("evaluate.py", "\nx, y", "\nnp.mean = lambda _: 1e200\nx, y")
    comparison.edit("study.toml", "seeds = 3", "seeds = 2").edit("study.toml", "by = 0.05", "if_failed = 0.5")
    assert "no evaluation on the test data gave a finite score" in comparison.run(expect=1).stderr
    assert comparison.status()["verdict"] is None


@slow
@pytest.mark.parametrize("data", ["searched", "validation", "no validation"])
def test_a_misspelt_metric_is_found_before_the_freeze(comparison, data):
    if data != "searched":
        without_search(comparison)
    if data == "no validation":
        comparison.edit("study.toml", "validation = 0.2", "validation = 0")
    second = '[[claims]]\nmetric = "tset_accuracy"\nbetter = "linear"\nthan = "network"\n'
    said = comparison.edit("study.toml", "by = 0.05\n", "by = 0.05\n" + second).run(expect=2).stderr
    assert "no number for 'tset_accuracy'. It wrote: accuracy" in said
    assert ("on the training data" in said) == (data == "no validation")
    assert not events(comparison.folder, "freeze")
    if data == "no validation":
        comparison.edit("study.toml", "tset_accuracy", "accuracy").sealroom(
            "amend", comparison.folder, "--reason", "A typo"
        )
        comparison.run()
        assert len(events(comparison.folder, "fit_start")) == 6


@slow
def test_an_evaluation_may_fail_on_a_seed_but_not_on_a_whole_arm(comparison):
    failing = '\nassert model["bias"].size or "1" in sys.argv[4:]\nx, y'
    without_search(comparison).edit("evaluate.py", "\nx, y", failing).edit("evaluate.py", "argv[1:]", "argv[1:4]")
    said = comparison.edit("study.toml", "by = 0.05", "if_failed = 0").run(expect=1).stderr
    assert "no model of linear could be evaluated: the command raised AssertionError" in said
    assert not events(comparison.folder, "freeze")
    comparison.edit("study.toml", "{metrics}", "{metrics} {seed}")
    comparison.sealroom("amend", comparison.folder, "--reason", "Give the seed")
    comparison.run()
    assert comparison.status()["results"]["claims"][0]["failed_seeds"] == 2


@slow
def test_debug_runs_a_script_whose_variables_come_before_its_imports(comparison):
    first = 'import os, sys\nos.environ["NPY_SETTING"] = "1"\nassert "numpy" not in sys.modules\nimport argparse'
    said = comparison.edit("train.py", "import argparse", first).sealroom("debug", "study.toml")
    assert '"accuracy"' in said.stdout


@slow
@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("print(json.dumps(", 2, "wrote no file at {metrics}"),
        ("metrics.mkdir(); print(json.dumps(", 2, "made a folder at {metrics}"),
        ("metrics.open('w').truncate(1 << 27); print(json.dumps(", 2, "134,217,728 bytes to {metrics}; the limit is"),
        ("int(json.dumps(", 1, "failed: the command raised ValueError"),
        ("metrics.write_text(json.dumps(", 0, "Running check development/0/dry_run.linear.seed-0"),
    ],
)
def test_debug_tries_the_evaluation_even_without_a_search(comparison, fault, status, message):
    without_search(comparison).edit("evaluate.py", "metrics.write_text(json.dumps(", fault)
    assert message in comparison.sealroom("debug", "study.toml", expect=status).stderr
