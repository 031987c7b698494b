"""A machine within this one, for servers that want fixed ports and paths. It has loopback and no other network."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import psutil
import pytest

_SETUP = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"


def lacking(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require(*programs):
    for program in programs:
        if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin"):
            lacking(f"{program} is not installed")


class Machine:
    def __init__(self, init):
        self._init = init
        self.started = []

    def start(self, *command, cwd="/", **options):
        """Signals do not pass through the process that this gives: `inside` is the command's own."""
        enter = ["nsenter", f"--target={self._init}", "--net", "--pid", "--mount", "env", f"--chdir={cwd}"]
        self.started.append(subprocess.Popen([*enter, *map(str, command)], stdin=subprocess.DEVNULL, **options))
        return self.started[-1]

    def inside(self, process):
        return psutil.Process(process.pid).children()[0]


@contextmanager
def private_machine():
    """Its first process waits on a pipe from this one. When that closes, the kernel ends every process in it."""
    require("unshare", "nsenter", "ip")
    command = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "sh", "-c", f"({_SETUP}); exit"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"up\n":
            lacking("making namespaces needs root")
        machine = Machine(psutil.Process(holder.pid).children()[0].pid)
        try:
            yield machine
        finally:
            holder.stdin.close()
            for process in machine.started:
                process.wait()
