"""What one job does on its node: put the trainer's sandbox around one staged fit, prove it, and let the fit run."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from sealroom.atomic import write_atomically
from sealroom.canonical import canonical
from sealroom.errors import InputError
from sealroom.log.events import Isolated
from sealroom.sandbox.canary import read_report
from sealroom.sandbox.entrance import Plan
from sealroom.sandbox.grant import Grant, mechanism
from sealroom.sandbox.needs import packages
from sealroom.sandbox.roles import Site
from sealroom.study import load_study
from sealroom.workers.receipt import node_name
from sealroom_cli.kernels import compile_once
from sealroom_cli.launcher import require_sandbox


def train_staged(site: Site, staged: Path, findings: Path) -> None:
    """`findings` gets the ledger's entry on this node's sandbox. The fit's output stays in `staged`."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Slurm has ended this job."))  # submitit would carry on.
    if load_study(site.protocol.study).portable:
        compile_once()
    with (
        tempfile.TemporaryDirectory(prefix="sealroom-sockets-", dir="/tmp") as sockets,
        tempfile.TemporaryDirectory(prefix="sealroom-scratch-", ignore_cleanup_errors=True) as scratch,
        socket.create_server(decoy := f"{sockets}/decoy", family=socket.AF_UNIX),
    ):
        site = replace(site, decoy_socket=Path(decoy), private=[*site.private, Path(sockets), Path(scratch)])
        _plan(site, staged, Path(scratch)).save(plan := Path(sockets, "plan.json"))
        ours, theirs = os.pipe()
        command = [sys.executable, "-P", "-m", "sealroom.sandbox.entrance", str(plan), str(theirs)]
        variables = site.environment("trainer", Path(scratch))
        with subprocess.Popen(command, env=variables, pass_fds=[theirs], stdin=subprocess.PIPE) as trainer:
            os.close(theirs)
            with os.fdopen(ours, "rb") as report:
                held = read_report(report.readlines())
            # With the node for a nonce, the ledger holds one such entry for each node rather than for each job.
            isolated = Isolated(mechanism=mechanism(), held={"trainer": held}, nonce=node_name())
            try:
                require_sandbox(site, isolated)
            except InputError as error:
                sys.exit(f"error: {error}")
            write_atomically(findings, canonical(isolated))
            trainer.communicate(os.fsencode(staged))


def _plan(site: Site, staged: Path, scratch: Path) -> Plan:
    """As for the trainer itself, but with no key, no store and no peer. The decoy stands for the ledger's socket."""
    whole = site.plan("trainer", {"ledger": site.decoy_socket}, scratch)
    own = Grant(read=(Path("/proc"),), write=(staged, scratch))
    grant = whole.worker_grant | packages("sealroom_trainer").without(*site.private) | own
    return whole.model_copy(update={"module": "sealroom_trainer.job", "grant": grant})
