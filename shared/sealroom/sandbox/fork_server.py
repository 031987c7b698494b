"""A fork server imports modules once and forks a child for each request. Services and workers both start this way.

A request goes to the child's standard input, which the server never reads, so no child inherits another's secrets.
"""

import contextlib
import gc
import json
import os
import resource
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sealroom.sandbox import linux
from sealroom.sandbox.children import Children, Running

STDIN, STDOUT, STDERR = range(3)
_MAX_DESCRIPTORS = 16
_OPEN_FILES = 1 << 16
_LIMIT_BYTES = 8  # All that the server reads of a request is its memory limit.
# On macOS, a fork after importing torch may otherwise abort.
_FORK_SAFETY = {"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}


class Child:
    """A forked process, as seen by whoever asked for it."""

    def __init__(self, stdin: int, status: int) -> None:
        self.stdin = os.fdopen(stdin, "wb", buffering=0)
        self.status = os.fdopen(status, "rb", buffering=0)
        """Becomes readable when the process has ended. Closing it gives the process up."""
        self.out_of_memory = False
        """Whether it was killed for passing its memory limit. This is known after `wait`."""
        self._code: int | None = None

    def tell(self, message: bytes) -> None:
        """Write to its standard input, unless it has ended."""
        with contextlib.suppress(BrokenPipeError):
            while message:
                message = message[self.stdin.write(message) :]

    def has_ended(self) -> bool:
        return self.status.closed or bool(wait([self.status.fileno()], 0))

    def wait(self) -> int | None:
        """Wait for its exit status, which is None if the fork server stopped first."""
        if not self.status.closed and (text := self.status.read()):
            self._code, self.out_of_memory = json.loads(text)
        self.close()
        return self._code

    def close(self) -> None:
        self.stdin.close()
        self.status.close()


def ending(code: int | None) -> str:
    """Put an exit status into words that follow the process's name."""
    if code is None:
        return "lost its fork server"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}" if code < 0 else f"exited with status {code}"


def to_json(model: BaseModel) -> str:
    return json.dumps(model.model_dump(), default=str)  # Pydantic's own JSON takes only UTF-8 paths.


class ForkServer:
    """Runs `python -m MODULE ARGUMENTS`, which must call `serve`. It stops when its starter closes it or dies."""

    def __init__(self, module: str, *arguments: str, environment: Mapping[str, str]) -> None:
        _allow_more_open_files()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments],
                env={**environment, **_FORK_SAFETY},
                stdin=theirs.fileno(),
                stdout=STDERR,  # What study code prints is no part of a command's own output.
                start_new_session=True,  # Ctrl-C reaches only the starter, which then stops everything.
            )

    def fork(self, request: str, descriptors: Sequence[int], log: int = STDERR, memory_limit: int = 0) -> Child:
        """Start a child with a line of JSON and copies of the `descriptors`. Its standard output and error go to `log`.

        On Linux it is killed if it holds more than `memory_limit` bytes, unless that is 0.
        """
        limit = memory_limit.to_bytes(_LIMIT_BYTES)
        (their_stdin, stdin), (status, their_status) = os.pipe(), os.pipe()
        with contextlib.suppress(ConnectionError):  # The child then counts as having lost its fork server.
            socket.send_fds(self._control, [limit], [their_status, their_stdin, log, *descriptors])
        _close(their_stdin, their_status)
        child = Child(stdin, status)
        child.tell(request.encode() + b"\n")
        return child

    def has_ended(self) -> bool:
        return bool(wait([self._control], 0))  # It never writes, so this is the socket closing.

    def close(self, seconds: float) -> None:
        """Let it end its children and itself, and kill it if that takes longer than `seconds`."""
        self._control.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        self._process.wait()


def _allow_more_open_files() -> None:
    """Each running job takes a few of its role's descriptors, and the usual 1,024 are too few for a large node."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)):
        with contextlib.suppress(ValueError):  # macOS has a lower ceiling than it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def take_control() -> socket.socket:
    """In a new fork server, move the control socket from standard input, before an imported module can read that."""
    gc.disable()  # Imports make little garbage, and collecting would take a sixth of their time.
    control = socket.socket(fileno=os.dup(STDIN))
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), STDIN)
    return control


def serve(control: socket.socket, *, patience: float = 0, scratch: Path | None = None) -> tuple[Any, list[int]]:
    """Fork a child for each request. Like `os.fork`, this returns in each child, with its request and descriptors.

    Each child works in a new folder in `scratch`, if there is one, which is deleted when it ends. When `control`
    closes, the children get `patience` seconds to end, and the server then kills them and exits. Without patience, it
    also kills each child that is given up, and all that a child leaves running.
    """
    gc.freeze()  # Or the collector in each child would touch, and so copy, every page.
    gc.enable()
    linux.adopt_orphans()
    server, children = os.getpid(), Children(strict=not patience)
    while True:
        if not children.reap_until(control.fileno()):
            continue
        limit, received, *_ = socket.recv_fds(control, _LIMIT_BYTES, _MAX_DESCRIPTORS)
        if not received:
            children.end(patience)
            os._exit(0)  # Tearing down torch takes longer than most jobs.
        # Under Landlock alone, a job that could guess another's folder would learn its files' sizes.
        if folder := f"{scratch}/{os.urandom(5).hex()}" if scratch else None:
            os.mkdir(folder, 0o700)  # noqa: PTH102 (after each fork, every page that the server touches is copied)
        status, stdin, log, *descriptors = received
        if (pid := os.fork()) == 0:
            break
        children.running[pid] = Running(status, folder, int.from_bytes(limit) if linux.IS_LINUX else 0)
        _close(stdin, log, *descriptors)
    children.forget()
    for source, target in ((stdin, STDIN), (log, STDOUT), (log, STDERR)):
        os.dup2(source, target)
    _close(control.detach(), status, stdin, log)
    os.setpgid(0, 0)
    os.chdir(folder or ".")
    linux.die_with_parent()
    if not patience:
        linux.adopt_orphans()  # So that the server adopts only what has outlived its job.
    if os.getppid() != server or not (request := sys.stdin.buffer.readline()):
        os._exit(1)
    return json.loads(request), descriptors


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
