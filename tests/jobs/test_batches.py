"""Sweeps of quick jobs, which share their calls: a fault in one job must touch no other, and every start must count."""

import os
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress

import psutil
import pytest
import random_kills
from harness import COMMAND, entries, wait_until
from project import Project

pytestmark = pytest.mark.slow

SEEDS = range(30)
SWEEP = """
from sealroom.author import Answer, Labels

class Ping(Frozen):
    number: int

def development(protocol):
    domain = Domain(phase="development", seed="7")
    seeds, may_fail = protocol.seeds, (9, 13, 14, 16, 18)
    return [Fit(domain=domain, arm="line", seed=n, may_fail=n in may_fail, oracle=n in (8, 9)) for n in seeds]

def label(job):
    pass  # In label.
    return Labels({}, {"labels": 1})

def answer(job):
    return lambda query: Answer(1 / query.number, {})

def plan("""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).edit("protocol.toml", "[1, 2]", f"{list(SEEDS)}\nbudgets.labels.total = 100")
    project.edit("__init__.py", "def plan(", SWEEP)
    project.edit("__init__.py", "+ confirming(evidence)]", "if not evidence.failure(fit)]")
    project.edit("__init__.py", "    fit=", '    label="slopes:label", answer="slopes:answer", query=Ping,\n    fit=')
    project.edit("model.py", "import numpy", "import os, signal, sys, time\nimport numpy")
    return project.edit("model.py", "    np.random.seed(job.seed)", '    print("ran")\n    pass  # In fit.')


def insert(project, function, *lines):
    file, mark = "__init__.py" if function == "label" else "model.py", f"pass  # In {function}."
    project.edit(file, mark, "\n    ".join([*lines, mark]))


def seed_of(name):
    return int(name.rpartition("-")[2])


def recorded(project, kind):
    """How many entries of this kind each seed has so far."""
    return Counter(seed_of(event["id"]) for event in random_kills.events(project.folder) if event["kind"] == kind)


def runs(project):
    """How often each seed's fit has really run."""
    logs = (project.folder / "roles" / "trainer" / "logs").rglob("fit.log")
    return Counter({seed_of(log.parent.name): log.read_text().count("ran\n") for log in logs})


@contextmanager
def running(project, workers, waiting=None):
    """A run in the background, of which nothing is left alive after the block. One seed's fit may be `waiting`."""
    if waiting is not None:
        hang = 'while not (job.state_folder / "go").exists(): (job.state_folder / "waiting").touch(); time.sleep(0.1)'
        insert(project, "fit", f"if job.seed == {waiting}:", f"    {hang}")
    command = [*COMMAND, "run", "slopes", "--dir", "run", "--workers", str(workers)]
    environment = random_kills.ENVIRONMENT | project.environment
    with (
        (project.root / "output").open("w") as output,
        psutil.Popen(command, cwd=project.root, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def let_go_on(project):
    [file] = wait_until(lambda: [*project.folder.glob("roles/trainer/fits/*/state/waiting")])
    file.with_name("go").touch()


def test_a_failure_is_laid_on_its_own_job_and_stops_no_other(project):
    insert(project, "label", 'if job.fit.seed == 24: return Labels({"x.npy": b"other"}, {})')
    insert(project, "label", "1 / (job.fit.seed - 20)")
    insert(
        project, "fit", "if job.seed in (8, 9): job.ask({'number': 9 - job.seed})", "assert job.seed not in (11, 13)"
    )
    insert(project, "fit", "if job.seed == 15: os._exit(3)", "if job.seed == 14: os.kill(os.getpid(), signal.SIGTERM)")
    insert(
        project,
        "fit",
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(1)) if job.seed in (16, 18) else None",
        "if job.seed == 16: signal.raise_signal(signal.SIGTERM)",
        "if job.seed == 18 and not os.fork(): signal.signal(15, print); signal.raise_signal(15); os._exit(0)",
        "if job.seed == 18: os.wait(); 1 / 0",
    )
    project.edit("model.py", "def score(job):", "def score(job):\n    assert job.fit.cell.seed != 17")
    said = project.run("--workers", "1", expect=1).stderr
    assert "7 other jobs failed too" in said
    failed = {seed_of(job["id"]): (job["job"], job["final"]) for job in project.status()["failed_jobs"]}
    assert failed == {
        9: ("fit", False),  # It may fail, but it was the oracle that did.
        14: ("fit", False),  # So may this, but SIGTERM is how Slurm or a shutdown stops it.
        16: ("fit", False),  # Even if the fit turns the signal into an exception.
        18: ("fit", True),  # A signal to one of its children is its own affair.
        11: ("fit", False), 13: ("fit", True), 15: ("fit", False), 17: ("score", False),
        20: ("label", False), 24: ("label", False),
    }  # fmt: skip
    assert recorded(project, "score") == Counter({*SEEDS} - {*failed})
    assert recorded(project, "fit_start") == runs(project) == Counter({*SEEDS} - {20, 24})
    story = [e["statement"]["event"] for e in entries(project.folder)]
    kinds = [event["kind"] for event in story if event.get("id", "").endswith("seed-8")]
    assert kinds == ["release", "fit_start", "answer", "fit", "score"]


def test_a_budget_stops_new_fits_and_lets_a_running_one_finish(project):
    project.edit("protocol.toml", "total = 100", "total = 12")
    with running(project, workers=2, waiting=0) as process:
        wait_until(lambda: "would bring labels to 13" in (project.root / "output").read_text())
        let_go_on(project)
        assert process.wait(180) == 1
    released = recorded(project, "release")
    assert (released.total(), recorded(project, "fit")[0]) == (12, 1)
    assert runs(project) == recorded(project, "fit_start") <= released


def test_a_hung_fit_is_on_record_and_holds_up_no_other(project):
    with running(project, workers=2, waiting=10) as process:
        wait_until(lambda: len(recorded(project, "score")) == len(SEEDS) - 1 and recorded(project, "fit_start")[10])
        let_go_on(project)
        assert process.wait(180) == 0
    assert recorded(project, "fit_start") == runs(project) == Counter(SEEDS)


def test_every_start_counts_after_a_kill_and_no_job_finds_anything_of_another(project):
    insert(
        project,
        "fit",
        'assert not (hasattr(np, "mark") or os.path.exists("mark") or os.listdir(job.output_folder))',
        'assert {file.name for file in job.state_folder.parents[1].glob("*/state/*")} <= {str(job.seed)}',
        'np.mark = open("mark", "w"), (job.output_folder / "mark").touch(), (job.state_folder / str(job.seed)).touch()',
    )
    project.edit("model.py", "np.array([slope])}", 'np.array([slope]), "seed": np.array([job.seed])}')
    project.edit("model.py", "    score = ", '    assert job.fit.weights["seed"] == job.fit.cell.seed\n    score = ')
    for enough in (8, 18):
        with running(project, workers=1):
            wait_until(lambda enough=enough: runs(project).total() >= enough)
    (project.folder / "roles" / "ledger" / "snapshot").write_bytes((20).to_bytes(8) + b"damaged" * 20)
    project.edit("__init__.py", "BAR = 0.9", "BAR = 0.8")  # A start also outlasts an amendment.
    assert "Verdict: GO" in project.run().stdout
    status = project.status()
    assert not status["failed_jobs"]
    assert runs(project) <= Counter(SEEDS) | Counter({seed_of(fit): n for fit, n in status["restarts"].items()})
    project.sealroom("verify", "run")


def test_many_fits_run_at_once_under_a_low_limit_on_open_files(project):
    """As on a node with 192 cores and the usual limit of 1,024."""
    project.edit("protocol.toml", str(list(SEEDS)), str(list(range(20))))
    insert(project, "fit", "time.sleep(3)")
    command = ["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh", *COMMAND, "run", "slopes", "--workers", "20"]
    done = subprocess.run(command, cwd=project.root, env=os.environ | project.environment, capture_output=True)
    assert b"Verdict: GO" in done.stdout, done.stderr
