"""A role's side of its workers. A worker has no key and no store: it asks the role for each file that it reads."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from sealroom.canonical import by_digest
from sealroom.errors import JobError, RefusedError
from sealroom.log.events import Role
from sealroom.workers.channel import Channel, HungUpError, Tag
from sealroom.workers.tasks import Result, Task

# Jobs run side by side, one to a core, and a forked child cannot use its parent's thread pools.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

Read = Callable[[str], bytes]
Ask = Callable[[bytes], bytes]


@dataclass(frozen=True)
class Output:
    result: Result
    blobs: dict[str, bytes]
    """The artifacts that the result names, under the hashes that the role itself computed."""

    @property
    def document(self) -> bytes:
        return self.blobs[self.result.document]


class Worker:
    """One job's process. It lives until `close`, which is also how a finished replica is kept alive."""

    def __init__(self, channel: Channel, status: int, task: Task, read: Read, name: str) -> None:
        self._channel = channel
        self._status = os.fdopen(status)
        self._exit_code: int | None = None
        self._allowed = set(task.digests())
        self._read = read
        self._name = f"the {task.kind} job for {name}"
        self._unsent = [task.model_dump_json().encode()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()
        self._status.close()

    def answer(self, query: bytes) -> Output:
        self._unsent.append(query)
        return self.output()

    def output(self, ask: Ask | None = None) -> Output:
        """Serve the worker's requests until it reports."""
        blobs: dict[str, bytes] = {}
        try:
            while self._unsent:
                self._channel.send(Tag.INPUT, self._unsent.pop(0))
            while True:
                match self._channel.receive():
                    case Tag.READ, digest if digest.decode(errors="replace") in self._allowed:
                        self._channel.send(Tag.INPUT, self._read(digest.decode()))
                    case Tag.ASK, query if ask:
                        self._channel.send(Tag.INPUT, ask(query))
                    case Tag.ARTIFACT, data:
                        blobs |= by_digest(data)
                    case Tag.RESULT, data:
                        return self._checked(Result.model_validate_json(data), blobs)
                    case Tag.REFUSAL, reason:
                        raise RefusedError(reason.decode(errors="replace"))
                    case Tag.ERROR, trace:
                        raise JobError(f"{self._name} raised an error\n{trace.decode(errors='replace')[-3000:]}")
                    case _:
                        raise RefusedError(f"{self._name} asked for something that is not its own")
        except HungUpError:
            raise JobError(f"{self._name} {_ending(self.close())}") from None

    def close(self) -> int | None:
        """Let the worker go and wait for its exit status, which is None if its parent died first."""
        self._channel.close()
        if not self._status.closed:
            with self._status:
                self._exit_code = int(text) if (text := self._status.read()) else None
        return self._exit_code

    def finish(self) -> None:
        if (code := self.close()) != 0:
            raise JobError(f"{self._name} {_ending(code)}")

    def _checked(self, result: Result, blobs: dict[str, bytes]) -> Output:
        named = {result.document, *(digest for files in result.files.values() for digest in files.values())}
        if named != blobs.keys():
            raise JobError(f"{self._name} reported other files than it wrote")
        return Output(result, blobs)


def _ending(code: int | None) -> str:
    if code is None:
        return "lost its parent process"
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


class WorkerPool:
    """Starts the role's warm parent when the first job arrives, and again if it has died."""

    def __init__(self, role: Role) -> None:
        self._role = role
        self._lock = threading.Lock()
        self._parent: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self, task: Task, read: Read, name: str) -> Worker:
        ours, theirs = socket.socketpair()
        status, report_status = os.pipe()
        try:
            with self._lock:
                socket.send_fds(self._control(task.study), [b"+"], [theirs.fileno(), report_status])
        finally:
            theirs.close()
            os.close(report_status)
        return Worker(Channel(ours.detach()), status, task, read, name)

    def run(self, task: Task, read: Read, name: str, ask: Ask | None = None) -> Output:
        with self.start(task, read, name) as worker:
            return worker.output(ask)

    def close(self) -> None:
        """End the parent, which ends its workers."""
        with self._lock:
            if self._parent:
                process, control = self._parent
                control.close()
                try:
                    process.wait(1)
                except subprocess.TimeoutExpired:  # It is still importing, so it has no workers yet.
                    process.kill()
                self._parent = None

    def _control(self, study: str) -> socket.socket:
        if self._parent is None or self._parent[0].poll() is not None:
            control, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "sealroom.workers.parent", str(theirs.fileno()), study, self._role],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    env=os.environ | _ONE_THREAD,
                )
            self._parent = process, control
        return self._parent[1]
