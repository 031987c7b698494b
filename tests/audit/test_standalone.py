"""A reviewer has only the bundle, on a machine that is not the author's."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from harness import COMMAND, sealroom
from project import Project

from sealroom.sandbox import landlock
from sealroom.study.snapshot import BUNDLED_VARIABLE

slow = pytest.mark.slow
OTHER_CPU = {"ATEN_CPU_CAPABILITY": "default"}
BY_CPU = 'float("ATEN_CPU_CAPABILITY" in __import__("os").environ)'


def as_reviewer(bundle, *arguments, expect=0, **variables):
    """With no study installed."""
    return sealroom(arguments[0], bundle.name, *arguments[1:], expect=expect, env=variables, cwd=bundle.parent)


def test_without_the_study_status_works_and_verify_says_what_it_skipped(finished):
    bundle = finished.export()
    assert "Verdict: GO" in as_reviewer(bundle, "status").stdout
    done = as_reviewer(bundle, "verify", expect=3)
    assert "Verified" not in done.stdout
    assert "these were not checked: Plan, Selection, Verdict" in done.stderr
    command = done.stderr.splitlines()[-1].split()
    assert command == ["sealroom", "verify", "bundle.zip", "--bundled-code"]
    assert "Verified: the verdict GO" in as_reviewer(bundle, "verify", "--bundled-code", "--unsandboxed").stdout


@slow
def test_bundled_code_replays_in_the_sandbox_and_never_without_its_flag(tmp_path):
    if not landlock.abi():
        pytest.skip("this kernel has no sandbox")
    secret, project = tmp_path / "secret", Project(tmp_path / "project")
    (project.code / "slopes" / ".env").write_text("TOKEN=hunter2")
    (project.code / "slopes" / "patients.csv").write_text("hunter2")
    nosy = f"""
try:
    print('\\x1b[2JREAD', open({str(secret)!r}).read())
except OSError:
    print('\\x1b[2JREFUSED')
"""
    project.edit("__init__.py", "\nBAR = 0.9\n", nosy + "BAR = 0.9\n").run()
    secret.write_text("the reviewer's key")
    bundle = project.export()
    with zipfile.ZipFile(bundle) as members:
        assert not [
            name for name in members.namelist() if any(word in members.read(name) for word in (b"hunter2", b"patients"))
        ]
    for command, status in (("status", 0), ("verify", 3), ("replay", 3)):
        assert "REFUSED" not in as_reviewer(bundle, command, expect=status).stdout
    said = as_reviewer(bundle, "replay", "--bundled-code").stdout
    assert "the whole run came out the same" in said
    assert "REFUSED" in said
    assert "reviewer's key" not in said
    assert "\x1b" not in said


@slow
@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_bundled_code_ends_with_the_command(tmp_path, stop):
    waiting = f"import os, time\nif {BUNDLED_VARIABLE!r} in os.environ:\n    print('waiting')\n    time.sleep(30)\n"
    (project := Project(tmp_path)).edit("__init__.py", "BAR = 0.9\n", "BAR = 0.9\n" + waiting).run()
    command = [*COMMAND, "verify", project.export(), "--bundled-code", "--unsandboxed"]
    with psutil.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        assert "waiting\n" in process.stdout
        started = process.children(recursive=True)
        getattr(process, stop)()
    psutil.wait_procs(started, timeout=3)
    assert started
    assert not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


@slow
def test_bundled_code_names_a_package_that_is_missing(tmp_path):
    project, site = Project(tmp_path), tmp_path / "site"
    (site / "rare-1.5.dist-info").mkdir(parents=True)
    (site / "rare-1.5.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: rare\nVersion: 1.5\n")
    (site / "rare-1.5.dist-info" / "RECORD").write_text("rare.py,,\n")
    (site / "rare.py").write_text("ONE = 1\n")
    project.environment["PYTHONPATH"] += f"{os.pathsep}{site}"
    project.edit("__init__.py", "    results = {", "    import rare\n\n    results = {'one': rare.ONE, ").run()
    said = as_reviewer(project.export(), "verify", "--bundled-code", "--unsandboxed", expect=3).stdout
    assert "pip install rare==1.5" in said

    (site / "rare.py").write_text("ONE = 1.0000000001\n")
    assert "but for some floats' last digits" in project.sealroom("verify", "run").stdout
    (site / "rare.py").write_text("ONE = 2\n")
    assert "differs in results.one" in project.sealroom("verify", "run", expect=1).stderr
    (site / "rare-1.5.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: rare\nVersion: 2.0\n")
    assert "rare was 1.5 and is 2.0 here" in project.sealroom("verify", "run", expect=3).stderr


def test_a_mismatch_under_other_code_is_not_called_false(finished):
    done = finished.edit("__init__.py", "BAR = 0.9", "BAR = 0.9999").sealroom("verify", "run", expect=3)
    assert "differs from the recorded one in slopes/__init__.py" in done.stderr
    assert "--bundled-code" in done.stderr


@slow
def test_other_bits_on_another_runtime_are_scored_and_decided_again(tmp_path):
    project = Project(tmp_path).edit("model.py", "np.array([slope])", f"np.array([slope + {BY_CPU} / 100])")
    project.edit("model.py", '{"accuracy": score}', f'{{"accuracy": score + {BY_CPU} / 1e15}}').run()
    done = project.sealroom("replay", "run", expect=3, **OTHER_CPU)
    assert "Not comparable: fit development/1/line" in done.stdout
    assert "Not comparable: score development/1/line" in done.stdout
    assert "in place of 2 recorded reports, the verdict GO holds" in done.stderr
    assert "The largest gap is 0.00" in done.stderr


@slow
def test_a_worker_that_cannot_start_says_nothing_against_the_record(finished, tmp_path):
    (broken := tmp_path / "broken").mkdir()
    (broken / "sitecustomize.py").write_text(
        "import os, sys\nif 'fork_server' in ' '.join(sys.orig_argv):\n    os._exit(1)\n"
    )
    done = finished.sealroom("replay", "run", expect=3, PYTHONPATH=f"{finished.code}{os.pathsep}{broken}")
    assert "Not repeated: dataset development/1" in done.stdout


def forged(project, tmp_path, change):
    """The run with its decision changed, and signed again."""
    script = "import json, sys; from pathlib import Path; from audit.forgery import Forgery\n"
    script += "Forgery(Path('run')).write(Path('forged'), lambda decision: decision | json.loads(sys.argv[1]))"
    path = os.pathsep.join([str(project.code), str(Path(__file__).parents[1])])
    subprocess.run(
        [sys.executable, "-c", script, json.dumps(change)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        check=True,
    )
    return tmp_path / "forged"


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        ({"passed": True, "value": 0.99, "threshold": 0.999}, "marked as passed"),
        ({"passed": False, "value": 0.5, "threshold": 0.9}, "the verdict is GO, but the hypothesis criterion"),
    ],
)
def test_a_decision_that_contradicts_itself_fails_even_without_the_study(finished, tmp_path, criterion, message):
    change = {"criteria": [{"name": "worst_accuracy", "kind": "hypothesis", **criterion}]}
    assert message in as_reviewer(forged(finished, tmp_path, change), "verify", expect=1).stderr
