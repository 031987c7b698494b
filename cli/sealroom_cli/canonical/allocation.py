"""Where this command runs."""

import os
import subprocess

from sealroom.cpus import usable_cpus
from sealroom.errors import InputError
from sealroom.log.events import MAX_SNAPSHOT_LENGTH, Allocation
from sealroom.workers.receipt import node_name


def this_allocation(*, canonical: bool) -> Allocation:
    job, snapshot = os.environ.get("SLURM_JOB_ID") or None, None
    if job:
        try:
            shown = subprocess.run(["scontrol", "show", "job", job], capture_output=True, check=True, timeout=60)
            snapshot = shown.stdout[:MAX_SNAPSHOT_LENGTH].decode(errors="replace")
        except (OSError, subprocess.SubprocessError) as error:
            if canonical:
                raise InputError(
                    f"a canonical run under Slurm records `scontrol show job`, which failed: {error}"
                ) from error
    return Allocation(node=node_name(), pid=os.getpid(), cpus=usable_cpus(), slurm_job=job, scontrol=snapshot)
