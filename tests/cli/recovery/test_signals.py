"""A signal stops a command wherever it lands, even where Python or the study's own code would drop the exception."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from harness import COMMAND
from random_kills import ENVIRONMENT, survivors

HEED_SIGNALS = ["env", "--default-signal"]
A_COMMAND = """
import atexit, contextlib, signal, time, typer
from sealroom_cli.main import main

def send(*_):
    signal.raise_signal(signal.{name})

app = typer.Typer()

@app.command()
def work():
    try:
        {landing}
        time.sleep({seconds})
    finally:
        {cleaning}
        time.sleep(0.25)
        print("cleaned up", flush=True)

main(app)
"""


@pytest.fixture
def command(tmp_path):
    def run(name, landing, cleaning="pass", seconds=20):
        code = A_COMMAND.format(name=name, landing=landing, cleaning=cleaning, seconds=seconds)
        (tmp_path / "work.py").write_text(code)
        arguments = [*HEED_SIGNALS, "PYTHONHASHSEED=0", sys.executable, "-m", "work"]
        done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize(
    ("name", "landing"),
    [
        pytest.param("SIGINT", "type('Dropped', (), {'__del__': send})()", id="a finalizer"),
        pytest.param("SIGTERM", "with contextlib.suppress(BaseException): send()", id="a bare except"),
        pytest.param("SIGHUP", "type('Owner', (), {'x': type('Field', (), {'__set_name__': send})()})", id="a wrapper"),
        pytest.param("SIGINT", "type('Half', (), {'__init__': send, '__del__': lambda it: it.x})()", id="an init"),
        pytest.param("SIGTERM", "exec('send()')", id="generated code"),
    ],
)
def test_a_stop_is_not_lost_in(command, name, landing):
    assert command(name, landing) == (130, "cleaned up\n", "")


@pytest.mark.parametrize(("name", "printed"), [("SIGTERM", "cleaned up\n"), ("SIGINT", "")])
def test_only_a_second_ctrl_c_cuts_the_cleaning_short(command, name, printed):
    assert command(name, "send()", cleaning="send()") == (130, printed, "")


def test_a_signal_after_the_work_prints_no_traceback(command):
    assert command("SIGTERM", "atexit.register(send)", seconds=0) == (-signal.SIGTERM, "cleaned up\n", "")


def test_other_errors_in_finalizers_are_still_shown(command):
    status, _, said = command("SIGTERM", "type('Dropped', (), {'__del__': lambda _: 1 / 0})()", seconds=0)
    assert (status, "ZeroDivisionError" in said) == (0, True)


@pytest.mark.slow
def test_a_run_stops_on_a_signal_that_comes_while_it_forks(tmp_path):
    hook = "os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))"
    code = f"import os, signal; from sealroom_cli.main import main; {hook}; main()"
    arguments = [*HEED_SIGNALS, sys.executable, "-c", code, "run", "toy", "--dir", tmp_path]
    done = subprocess.run(arguments, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "Traceback" in done.stderr, survivors(tmp_path)) == (130, False, []), done.stderr


@pytest.mark.slow
def test_a_run_whose_terminal_closes_exits_as_stopped(tmp_path):
    window, terminal = pty.openpty()
    arguments = [
        *HEED_SIGNALS,
        "--unset=PYTHONUNBUFFERED",
        "setsid",
        "--ctty",
        *COMMAND,
        "run",
        "toy",
        "--dir",
        tmp_path,
    ]
    with subprocess.Popen(arguments, env=ENVIRONMENT, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with os.fdopen(window, "rb") as shown:
            assert any(b"Watch" in line for line in shown)
    assert (process.returncode, survivors(tmp_path)) == (130, [])
