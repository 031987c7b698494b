"""The `sealroom` command: its subcommands, and how errors become exit codes."""

import io
import os
import sys
from typing import Annotated

import typer

from sealroom._base.errors import InputError, exit_on_error
from sealroom_cli.commands import (
    abandon,
    amend,
    beacon,
    debug,
    doctor,
    errand,
    export,
    new,
    paper,
    recompute,
    register,
    replay,
    run,
    score,
    seal,
    serve,
    status,
    studies,
    verify,
)
from sealroom_cli.stopping import stoppable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(short_help="Put a protocol and its code on record, before any result.")(register.register)
app.command(short_help="Run a study to its decision, or resume it.")(run.run)
app.command(short_help="Show a run's progress, or its verdict.")(status.status)
app.command(short_help="Run one job in the foreground, off the record.")(debug.debug)
app.command(short_help="Change a run's protocol or code, on the record.")(amend.amend)
app.command(short_help="Write a run's evidence to one file.")(export.export)
app.command(short_help="Write a run's tables and figures for a paper.")(paper.paper)
app.command(short_help="Check a run's evidence offline.")(verify.verify)
app.command(short_help="Train a run's models again, and compare the bits.")(replay.replay)
app.command(short_help="Serve a run's evidence to auditors, read-only.")(serve.serve)
app.command(short_help="Start a study of your own.")(new.new)
app.command(short_help="List the installed studies and their protocols.")(studies.studies)
app.command(short_help="Check that this machine can run studies.")(doctor.doctor)
app.command(short_help="For a test set's owner: commit to the data, and keep it.")(seal.seal)
app.command(short_help="For a test set's owner: score a run's frozen models.")(score.score)
app.command(short_help="For a canonical run: repeat its pilot on a second node.")(recompute.recompute)
app.command(short_help="For a canonical run: reach the internet on its behalf.")(errand.errand)
app.command(short_help="For a canonical run: give up its attempt, on the record.")(abandon.abandon)
app.add_typer(beacon.app, name="beacon")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("sealroom"))
        raise typer.Exit


@app.callback()
def options(
    verbose: Annotated[bool, typer.Option("--verbose", help="Show a traceback with each error.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Run preregistered ML experiments so that anyone can check the result."""


def _fix_hash_seed() -> None:
    """Start again with the hash seed that workers get, since a study's `plan` and `decide` run in this process too."""
    if os.environ.get("PYTHONHASHSEED") != "0":
        os.environ["PYTHONHASHSEED"] = "0"
        command = [sys.executable, *sys.orig_argv[1:]]
        if sys.platform == "win32":  # There `exec` would return to the shell at once.
            import subprocess

            sys.exit(subprocess.call(command))
        os.execv(sys.executable, command)


def main(commands: typer.Typer = app) -> None:
    _fix_hash_seed()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Nothing outside a worker does linear algebra.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As for stderr: a title must not be able to end a command.
    with stoppable(), exit_on_error(verbose="--verbose" in sys.argv):
        try:
            commands()
        except ModuleNotFoundError as error:
            raise InputError(
                f"this command needs the module {error.name}, which is not installed. "
                "The command takes the whole of Sealroom: `pip install .` in its repository."
            ) from error
