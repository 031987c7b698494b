"""A real Slurm with two nodes, in namespaces of its own. Import the `slurm` fixture to use it."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import wait_until
from namespaces import private_machine, require_programs

NODES = ("n1", "n2")
CPUS = 2

_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
MpiDefault=none
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdLogFile={folder}/slurmd-%n.log
NodeName=DEFAULT CPUs={cpus} RealMemory=16000
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002
PartitionName=normal Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, machine, folder):
        self.machine = machine
        self.environment = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]),
        }

    def start(self, *command, env=None, **options):
        """Start a command on the cluster's login node."""
        return self.machine.start(*command, env=os.environ | (env or {}) | self.environment, **options)

    def run(self, *command, expect=0, **options):
        with self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
            try:
                output = process.communicate(timeout=900)[0]
            finally:
                process.kill()
        assert process.returncode == expect, output
        return output

    def submit(self, *arguments, **options):
        return self.run("sbatch", "--parsable", "--cpus-per-task=1", *arguments, **options).strip()

    def job(self, job):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", job)))

    def queue(self, *options):
        """The jobs that have not ended."""
        return self.run("squeue", "--noheader", "--array", "--format=%i", *options).split()

    def wait(self, job):
        """Gives the job's exit status and its log."""
        wait_until(lambda: time.sleep(0.5) or job not in self.queue(), 900)
        facts = self.job(job)
        log = self.run("scontrol", "show", "job", job).partition("StdOut=")[2].partition("\n")[0]
        return int(facts["ExitCode"].partition(":")[0]), Path(log).read_text()


@pytest.fixture(scope="module")
def slurm():
    require_programs("munged", "slurmctld", "slurmd", "sbatch")
    with tempfile.TemporaryDirectory(dir="/tmp") as name, private_machine() as machine:
        folder = Path(name)
        (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, cpus=CPUS))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        cluster = Slurm(machine, folder)
        quietly = {"stderr": subprocess.DEVNULL}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        cluster.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files, **quietly)
        wait_until((folder / "munge.socket").exists, 30)
        cluster.start("slurmctld", "-D", **quietly)
        for node in NODES:
            cluster.start("slurmd", "-D", "-N", node, **quietly)
        wait_until(lambda: cluster.run("sinfo", "--noheader", "--Node", "--format=%T").split() == ["idle"] * 2, 60)
        yield cluster
        for log in folder.glob("*.log"):
            print(log.read_text())  # Shown if the last test failed.
