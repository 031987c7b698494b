"""The batch job, the second job and the executor, on a real Slurm."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from cli.canonical.lab import PAUSED, Lab, outside_world
from harness import TOY_PATH, artifact, events, printed, sealroom, wait_until
from sandbox.machines import require_sandbox, without_a_sandbox
from slurm import NODES

from sealroom._base.atomic import write_atomically
from sealroom._base.encoding import json_bytes, sha256
from sealroom.workers.workspace import STAGED_PATHS, JobPaths

DEPLOY = Path(__file__).parents[2] / "deploy"
SENT_AWAY = [f"development/{seed}/learner" for seed in (1, 2, 3)]


class Run:
    """A run of the toy whose fits can be held up."""

    def __init__(self, root, slurm=None):
        require_sandbox()
        self.slurm = slurm
        self.root, self.folder, self.held = root, root / "mes résultats", root / "hold"
        self.held.mkdir()
        path = os.pathsep.join(map(str, (TOY_PATH, Path(__file__).with_name("project"))))
        self.where = {"cwd": root, "env": {"PYTHONPATH": path, "HOLD": str(self.held), "RUN": str(self.folder)}}
        self.arguments = ["roaming", "--dir", self.folder]
        self.command = ["sealroom", "run", *self.arguments, "--executor", "slurm"]

    def hold(self, *seeds):
        """The marks are folders, since a declared path's files are hashed and must not change."""
        for mark in self.held.iterdir():
            if int(mark.name) not in seeds:
                mark.rmdir()
        for seed in seeds:
            (self.held / str(seed)).mkdir(exist_ok=True)

    def times_said(self, text):
        return printed(self.folder).count(text)

    def job_holding(self, seed):
        wait_until(lambda: self.times_said(f"holding {seed} "))
        names = dict(map(str.split, self.slurm.run("squeue", "--noheader", "--array", "--format=%A %i").splitlines()))
        return names[re.findall(rf"holding {seed} in job (\S+)", printed(self.folder))[-1]]

    def fits(self):
        return {fit["id"]: fit for fit in events(self.folder, "fit")}

    def outcome(self):
        summary = json.loads(sealroom("status", self.folder, "--json", **self.where).stdout)
        return {fit["id"]: fit["weights_sha256"] for fit in summary["fits"]}, summary["charges"], summary["criteria"]


@pytest.fixture
def run(tmp_path, slurm):
    yield Run(tmp_path, slurm)
    slurm.run("scancel", "--user=root")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("local"))
    sealroom("run", *run.arguments, **run.where)
    return run.outcome()


def test_the_executor_needs_slurm(tmp_path):
    done = sealroom("run", "toy", "--dir", tmp_path / "run", "--executor", "slurm", env={"PATH": ""}, expect=2)
    assert "sbatch is not on the PATH" in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_batch_job_requeues_itself_at_its_time_limit_and_resumes(slurm, run, local):
    run.hold(2)
    job = slurm.submit(DEPLOY / "run.sbatch", *run.arguments, **run.where)
    wait_until(lambda: run.times_said("holding 2"))
    log = (run.root / f"sealroom-{job}.log").read_text()
    port, token = re.search(r"127.0.0.1:(\d+)/\?token=TOKEN .* is in (.*)\)", log).groups()
    assert re.search(rf"ssh -N -L {port}:127.0.0.1:{port} .* n[12]\n", log)
    browser = "httpx.Client(trust_env=False, follow_redirects=True, headers={'accept': 'text/html'}, timeout=120)"
    fetch = f"import httpx, sys; assert 'The run is under way' in {browser}.get(sys.argv[1]).text"
    slurm.run("python", "-c", fetch, f"http://127.0.0.1:{port}/?token={Path(token).read_text()}")

    slurm.run("scancel", "--batch", "--signal=USR1", job)
    wait_until(lambda: slurm.job(job)["JobState"] == "PENDING")
    assert "-m sealroom" not in slurm.run("ps", "-eo", "args")
    time.sleep(2)  # A node refuses a launch from the same second as the requeue.
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")

    # A start that finishes no step is the last.
    wait_until(lambda: run.times_said("holding 2") == 2)
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    code, log = slurm.wait(job)
    assert (code, log.count("1 at a time"), log.count("Stopped. Finished work is kept")) == (1, 2, 1), log
    assert "Submit the job with a longer --time" in log

    run.hold()
    last = slurm.submit(DEPLOY / "run.sbatch", *run.arguments, **run.where)
    assert slurm.wait(last)[0] == 0
    assert run.outcome() == local
    assert run.times_said("holding 1") == 1
    receipts = [fit["receipt"] for fit in run.fits().values()]
    assert {(receipt["slurm_job"], receipt["cpus"]) for receipt in receipts} == {(job, 1), (last, 1)}


@pytest.mark.slow
def test_a_canonical_pause_ends_the_job_and_a_second_job_recomputes_the_pilot(slurm, tmp_path):
    require_sandbox()
    with outside_world(tmp_path / "standins") as proxy:  # The login node has internet access. The others have none.
        lab = Lab(tmp_path, proxy)
        lab.sealroom("register", "toy", "--canonical", "--dir", "run", "--services", lab.services)
    where = {"cwd": lab.home, "env": lab.environment()}
    first = slurm.submit(DEPLOY / "run.sbatch", "toy", "--canonical", "--dir", "run", **where)
    code, log = slurm.wait(first)
    assert (code, slurm.job(first)["Restarts"]) == (PAUSED, "0"), log
    assert f"sbatch {DEPLOY / 'run.sbatch'} toy --canonical --dir run\n" in log
    lab.obey(log)

    [advised] = re.findall(r"sbatch (--exclude=.*) DIR$", log, re.MULTILINE)
    second = slurm.submit(*shlex.split(advised), "run", **where)
    code, log = slurm.wait(second)
    assert code == 0, log
    [registry] = (json.loads(path.read_text()) for path in lab.repository.glob(".sealroom/pilots/*/registry.json"))
    _, start = events(lab.folder, "start")
    assert {start["allocation"]["node"], registry["allocation"]["node"]} == set(NODES)
    assert f"JobId={first} " in start["allocation"]["scontrol"]
    assert [fit["receipt"]["slurm_job"] for fit in registry["fits"].values()] == [second]


@pytest.mark.slow
def test_the_executor_spreads_fits_over_both_nodes_in_the_same_sandbox(slurm, run, local):
    run.hold(1, 2, 3)
    job = slurm.submit("--time=3:00:00", DEPLOY / "run.sbatch", *run.command[2:], **run.where)
    held = [run.job_holding(seed) for seed in (1, 2, 3)]
    assert any("_" in name for name in held), "no job array"
    assert [slurm.job(held[0])[key] for key in ("TimeLimit", "MinMemoryCPU")] == ["03:00:00", "2G"]
    run.hold()
    code, log = slurm.wait(job)

    assert code == 0, log
    assert "Sandboxed" in log
    assert run.outcome() == local
    receipts = {name: fit["receipt"] for name, fit in run.fits().items()}
    assert {receipts[name]["slurm_job"] for name in receipts.keys() - SENT_AWAY} == {job}
    assert len({receipts[name]["slurm_job"] for name in SENT_AWAY} - {job}) == 3
    assert {receipts[name]["host"] for name in SENT_AWAY} == set(NODES)
    starts = {sha256(json_bytes(start["allocation"])): start["allocation"] for start in events(run.folder, "start")}
    for receipt in receipts.values():
        assert re.findall(r"^JobId=(\d+)", starts[receipt["allocation"]]["scontrol"], re.M) == [receipt["slurm_job"]]
    for fit in run.fits().values():
        assert json.loads(artifact(run.folder, fit["measurements"])) == {"opened": ["the declared path"]}
    services, *nodes = events(run.folder, "sandbox")
    # A job calls nobody, so under an older Landlock seccomp refuses it every socket.
    assert [node["held"] for node in nodes] == [{"trainer": services["held"]["trainer"] | {"sockets": True}}] * 2
    assert not any(run.folder.glob("roles/trainer/staged/*"))
    sealroom("verify", run.folder, **run.where)


@pytest.mark.slow
def test_lost_jobs_and_stopped_commands_cost_no_finished_fit(slurm, run, local):
    @contextmanager
    def start():
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with slurm.start(*run.command, **output, **run.where) as command:
            try:
                yield command
            finally:
                command.kill()  # Or a failed assertion would wait for the held fits.

    # A job is cancelled: the others go on, until they are cancelled too. The run names each.
    run.hold(1, 2, 3)
    with start() as command:
        first, victim, last = (run.job_holding(seed) for seed in (1, 2, 3))
        slurm.run("scancel", victim)
        wait_until(lambda: events(run.folder, "job_failure"), 60)
        assert (command.poll(), slurm.job(first)["JobState"]) == (None, "RUNNING")
        slurm.run("scancel", first, last)
        said = command.communicate(timeout=60)[0]
    cause = f"the fit {SENT_AWAY[1]} did not finish in Slurm job {victim} (CANCELLED)"
    assert (command.returncode, cause in said) == (1, True), said
    assert "2 other jobs failed too" in said
    assert sorted(failure["id"] for failure in events(run.folder, "job_failure")) == SENT_AWAY
    wait_until(lambda: not slurm.queue(), 20)

    # The command is killed outright: one job finishes without it, and two stay behind.
    with start() as command:
        wait_until(lambda: run.times_said("holding") == 9)  # With the pilot's three.
        slurm.machine.inside(command).kill()
    run.hold(2, 3)
    left = wait_until(lambda: len(jobs := slurm.queue()) == 2 and jobs)

    # The next command takes the finished fit and replaces those two. Told to stop, it cancels its own.
    with start() as command:
        wait_until(lambda: run.times_said("holding") == 11)
        wait_until(lambda: not set(left) & set(slurm.queue()), 20)
        slurm.machine.inside(command).send_signal(signal.SIGTERM)
        assert command.wait(60) == 130
    wait_until(lambda: not slurm.queue(), 20)

    run.hold()
    slurm.run(*run.command, **run.where)
    assert run.outcome() == local
    assert run.times_said("fitting learner 1") == 1


@pytest.mark.slow
def test_a_job_gets_the_protocols_resources_and_keeps_its_state_through_a_requeue(slurm, run):
    run.hold(1)
    needs = ("--set", "seeds=[1]", "--set", "fit_resources={memory_gb=0.5, minutes=50}", "--input", DEPLOY)
    job = slurm.submit("--time=3:00:00", DEPLOY / "run.sbatch", *run.command[2:], *needs, **run.where)
    held = run.job_holding(1)
    assert [slurm.job(held)[key] for key in ("TimeLimit", "MinMemoryNode")] == ["01:00:00", "512M"]
    slurm.run("scontrol", "requeue", held)
    wait_until(lambda: slurm.job(held)["JobState"] == "PENDING")
    time.sleep(2)  # A node refuses a launch from the same second as the requeue.
    slurm.run("scontrol", "update", f"JobId={held}", "StartTime=now")
    wait_until(lambda: run.times_said("holding 1 ") == 2)
    run.hold()
    code, log = slurm.wait(job)
    assert code == 0, log
    assert run.times_said("resuming 1") == 1


@pytest.mark.slow
def test_a_refused_submission_is_reported(slurm, run):
    run.where["env"]["SBATCH_PARTITION"] = "nonesuch"
    assert "invalid partition specified: nonesuch" in slurm.run(*run.command, expect=1, **run.where)


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["0", "many"])
def test_a_bad_limit_on_jobs_is_refused_before_the_run_begins(slurm, run, limit):
    run.where["env"]["SEALROOM_MAX_JOBS"] = limit
    assert f"a whole number above 0, not '{limit}'" in slurm.run(*run.command, expect=2, **run.where)
    assert not run.folder.exists()


@pytest.mark.slow
def test_a_fit_that_raises_in_its_job_is_quoted(slurm, run):
    (run.held / "raise-1").mkdir()
    said = slurm.run(*run.command, "--set", "seeds=[1]", expect=1, **run.where)
    assert re.search(rf"the fit job for {SENT_AWAY[0]} raised an error.*the loss went up\nIts log is ", said, re.DOTALL)
    assert [(each["id"], each["final"]) for each in events(run.folder, "job_failure")] == [(SENT_AWAY[0], False)]


@pytest.mark.slow
def test_a_comparison_of_scripts_trains_in_jobs(slurm, tmp_path):
    require_sandbox()
    sealroom("new", project := tmp_path / "mine")
    options = ["--set", "seeds=2", "--set", "arms.network.steps=50", "--set", "arms.linear.steps=50", "--dir", "run"]
    slurm.run("sealroom", "run", "study.toml", *options, "--executor", "slurm", cwd=project)
    assert [bool(fit["receipt"]["slurm_job"]) for fit in events(project / "run", "fit")] == [True] * 4
    sealroom("verify", project / "run")


def test_a_canonical_job_refuses_a_node_without_a_sandbox(tmp_path):
    job = """
from pathlib import Path
from sealroom_cli.run import folder, launcher, request
from sealroom_cli.backends.slurm.job import train_staged
site = launcher.sandboxes_of(request.RunRequest.read("toy", [], [], canonical=True), folder.RunFolder(Path("run")))
train_staged(site, Path("staged"), Path("findings"))
"""
    write_atomically(tmp_path / "staged" / STAGED_PATHS, JobPaths().to_json())
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "preexec_fn": without_a_sandbox}
    done = subprocess.run([sys.executable, "-c", job], **options)
    assert (done.returncode, done.stderr[:38]) == (2, "error: a canonical run needs a sandbox"), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_torch_fits_have_the_same_bits_in_a_job(slurm, shared_run, tmp_path):
    """Each job imports torch, so this keeps only the arms that the protocol cannot do without."""
    roles = {"acw": "treatment", "uniform_query_acw": "uniform", "direct_state_acw": "gate", "gru": "control"}
    arms = ", ".join(f'{{name = "{name}", role = "{role}"}}' for name, role in roles.items())
    slurm.run("sealroom", "run", "acw-smoke", "--set", f"arms=[{arms}]", "--dir", tmp_path, "--executor", "slurm")
    local = {fit["id"]: fit["files"] for fit in events(shared_run("acw-smoke"), "fit")}
    fits = [fit for fit in events(tmp_path, "fit") if fit["phase"] == "development"]
    assert [fit["files"] == local[fit["id"]] and "slurm_job" in fit["receipt"] for fit in fits] == [True] * len(roles)
