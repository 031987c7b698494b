"""Watching a run, and debugging one job."""

import os
import pty
import re
import select
import subprocess

import httpx
import pytest
from harness import COMMAND, sealroom, wait_until
from project import Project

from sealroom.evaluation.next_steps import StageProgress
from sealroom_cli.progress import Estimate


def test_the_time_left_is_estimated_only_once_the_pace_is_known():
    estimate = Estimate()
    for now, done in ((100, 10), (101, 12)):
        estimate.note(1, StageProgress("Train", done, 40), now)
    assert estimate.seconds_left(now=105, longest_running=4) is None
    estimate.note(1, StageProgress("Train", 16, 40), 160)
    assert estimate.seconds_left(now=170, longest_running=10) == 24 * 10 - 10
    estimate.note(2, StageProgress("Confirm", 0, 5), 400)
    assert estimate.seconds_left(now=401, longest_running=0) is None


@pytest.mark.slow
def test_a_running_fits_curves_are_on_the_terminal_and_the_page_and_then_in_the_report(tmp_path):
    (hold := tmp_path / "hold").mkdir()
    logging = f"""
    for step in range(8):
        job.log(step, **{{"<i>loss": 8 - step}})
    import os, time
    while not os.listdir({str(hold)!r}):
        time.sleep(0.1)
    np.random"""
    project = Project(tmp_path).edit("model.py", "\n    np.random", logging)
    project.edit("protocol.toml", "seeds = [1, 2]", f'seeds = [1]\nsandbox.trainer.paths = ["{hold}"]')
    terminal, theirs = pty.openpty()
    shown = bytearray()

    def find(pattern):
        while select.select([terminal], [], [], 0)[0]:
            shown.extend(os.read(terminal, 4096))
        return re.search(pattern, shown.decode(errors="replace"))

    variables = os.environ | project.environment | {"TERM": "xterm", "PYTHONUTF8": "1"}
    command = [*COMMAND, "run", "slopes", "--dir", project.folder]
    with subprocess.Popen(command, env=variables, stdout=theirs, stderr=theirs) as run:
        try:
            wait_until(lambda: find(r"fit development/1/line  [\d.]+ s  step 7  <i>loss █▇▆▅▄▃▂▁ 1"), 90)
            page = httpx.get(find(r"http://127\S+token=[\w-]+")[0], trust_env=False, follow_redirects=True, timeout=60)
        finally:
            (hold / "go").touch()
            wait_until(lambda: find("Verdict") or run.poll() is not None)
    os.close(terminal)
    os.close(theirs)
    assert run.returncode == 0
    assert "development/1/line (running): 1" in page.text
    report = (project.folder / "report.html").read_text()
    assert "<h4>&lt;i&gt;loss</h4>" in report
    assert '<path d="M2.0 2.0h0L15.71 15.7L29.43 29.4' in report


@pytest.mark.slow
def test_debug_stops_at_a_breakpoint_and_leaves_nothing(tmp_path):
    project = Project(tmp_path).edit("model.py", "    return Fitted(", "    breakpoint()\n    return Fitted(")
    done = subprocess.run(
        [*COMMAND, "debug", "slopes", "development/2/line", "--set", "rows=7"],
        input="p 'rows', len(job.data.load('x.npy')) == job.protocol.rows == 7\nc\n",
        capture_output=True,
        text=True,
        env=os.environ | project.environment,
        cwd=tmp_path,
        timeout=120,
    )
    assert "(Pdb) ('rows', True)" in done.stderr, done.stderr
    assert (done.returncode, list(tmp_path.iterdir())) == (0, [project.code])
    assert 'score development/2/line: {"accuracy":' in done.stdout


@pytest.mark.slow
def test_debug_runs_what_a_fit_needs_or_takes_it_from_a_run(shared_run):
    alone = sealroom("debug", "toy", "development/1/learner")
    assert 'check agreement: {"agree":true,"rounds":[' in alone.stdout
    after = sealroom("debug", "toy", "development/1/learner", "--dir", shared_run("toy"))
    assert after.stdout == 'score development/1/learner: {"exact":true}\n'
    assert "development/1/learner" in sealroom("debug", "toy", "development/1/lerner", expect=2).stderr
