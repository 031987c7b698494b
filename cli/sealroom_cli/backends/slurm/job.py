"""What one job does on its node: put the trainer's sandbox around one staged fit, prove it, and let the fit run."""

import os
import signal
import sys
from pathlib import Path

from pydantic import RootModel

from sealroom._base.atomic import write_atomically
from sealroom._base.encoding import json_bytes
from sealroom._base.errors import RefusedError, SealroomError, exit_on_error
from sealroom._base.portable_mode import Mode
from sealroom.ledger.events import Isolated, Started
from sealroom.sandbox.confinement import mechanism
from sealroom.sandbox.grant import Grant
from sealroom.sandbox.launch import Launch
from sealroom.sandbox.needs import packages
from sealroom.sandbox.roles import RoleSandboxes
from sealroom.sandbox.runtime_folders import RuntimeFolders, runtime_folders
from sealroom.sandbox.supervisor import supervised
from sealroom.workers.receipt import node_name
from sealroom.workers.workspace import STAGED_PATHS, JobPaths
from sealroom_cli.run.allocation import enter_allocation
from sealroom_cli.run.kernels import prepare_kernels
from sealroom_cli.run.launcher import require_sandbox

Findings = RootModel[tuple[Started, Isolated]]


@exit_on_error()
def train_staged(sandboxes: RoleSandboxes, staged: Path, findings: Path, mode: Mode | None = None) -> None:
    """Run the fit in `staged`, where its output stays. The ledger's entries on this job go to `findings`."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Slurm has ended this job."))  # submitit would carry on.
    prepare_kernels(sandboxes.protocol, mode)
    started = Started(allocation=enter_allocation(canonical=sandboxes.canonical))
    with (
        runtime_folders(staged) as folders,
        folders.listen("ledger") as decoy,  # For a worker's self-test to try.
        supervised([_launch(sandboxes, folders, decoy.fileno(), staged)]) as services,
    ):
        trainer = services["trainer"]
        # With the node for a nonce, the ledger holds one such entry for each node rather than for each job.
        if not (held := trainer.self_test()):
            raise SealroomError("the trainer could not enter its sandbox")
        isolated = Isolated(mechanism=mechanism(), held={"trainer": held}, nonce=node_name())
        require_sandbox(sandboxes, isolated)
        write_atomically(findings, json_bytes(Findings((started, isolated))))
        trainer.process.tell(os.fsencode(staged))
        trainer.process.stdin.close()
        if trainer.process.wait() != 0:
            sys.exit(1)  # It has said why. Slurm then shows the job as failed.


def _launch(sandboxes: RoleSandboxes, folders: RuntimeFolders, decoy: int, staged: Path) -> Launch:
    """How to start the job: as the trainer itself, but with no key, no store and no socket."""
    whole = sandboxes.launch("trainer", folders, decoy)
    own = Grant(read=(Path("/proc"),), write=(staged, folders.scratch_for("trainer"))) | _in_the_home(sandboxes, staged)
    grant = whole.worker_grant | packages("sealroom_trainer").without(*sandboxes.hidden(folders)) | own
    return whole.model_copy(update={"module": "sealroom_trainer.job", "grant": grant, "descriptors": ()})


def _in_the_home(sandboxes: RoleSandboxes, staged: Path) -> Grant:
    """What the fit uses in place, in the trainer's home: its large files, its own folders and its log."""
    paths, home = JobPaths.from_json((staged / STAGED_PATHS).read_bytes()), sandboxes.homes["trainer"].resolve()
    grant = Grant(read=tuple(paths.given.values()), write=tuple(filter(None, (paths.own, paths.logs))))
    for path in (*grant.read, *grant.write):
        if home not in path.resolve().parents[1:]:  # The key and the store are at the top.
            raise RefusedError(f"the trainer staged a fit with {path}, which is not its to give")
    return grant
