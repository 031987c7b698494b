"""A fork server's record of its children: it reports how each ended, limits its memory, and clears up after it."""

import contextlib
import json
import math
import os
import select
import shutil
import signal
import time
from dataclasses import dataclass

from sealroom.sandbox import linux, memory


@dataclass
class Running:
    status: int
    """The pipe on which to say how it ended."""
    scratch: str | None
    memory_limit: int
    given_up: bool = False
    out_of_memory: bool = False


class Children:
    """If `strict`, a child is killed when its status pipe is closed, and so is all that a child leaves running."""

    def __init__(self, *, strict: bool) -> None:
        self.running: dict[int, Running] = {}
        self._strict = strict
        self._from_imports = linux.children()
        self._next_check = 0.0
        self._signals, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def reap_until(self, control: int | None, seconds: float = math.inf) -> bool:
        """Wait for a request, a child's end or the time to pass. Gives whether there is a request."""
        waiting = select.poll()
        waiting.register(self._signals, select.POLLIN)
        if control is not None:
            waiting.register(control, select.POLLIN)
        for child in self.running.values():
            if self._strict and not child.given_up:
                waiting.register(child.status, select.POLLIN)  # It counts as ready once its reader has closed it.
            if child.memory_limit:
                seconds = min(seconds, memory.SECONDS_BETWEEN_CHECKS)
                self._check_memory()
        ready = dict(waiting.poll(1000 * seconds if seconds < math.inf else None))
        for pid, child in self.running.items():
            if child.status in ready:
                os.kill(pid, signal.SIGKILL)
                child.given_up = True
        if self._signals in ready:
            os.read(self._signals, 4096)
            with contextlib.suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    self._clear_up(ended[0], os.waitstatus_to_exitcode(ended[1]))
            if self._strict:
                self._kill_orphans()
        return control in ready

    def end(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while self.running and (left := deadline - time.monotonic()) > 0:
            self.reap_until(None, left)
        for pid in list(self.running):
            os.kill(pid, signal.SIGKILL)
            self._clear_up(os.waitpid(pid, 0)[0], None)  # It has lost its server, whatever signal that took.

    def forget(self) -> None:
        """Drop, in a new child, all that belongs to the server."""
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for descriptor in (self._signals, self._wakeup, *(child.status for child in self.running.values())):
            os.close(descriptor)

    def _kill_orphans(self) -> None:
        """Kill what ended children left in other process groups. Each death brings the next generation here."""
        for pid in linux.children() - self.running.keys() - self._from_imports:
            with contextlib.suppress(ChildProcessError):  # /proc may be that of another PID namespace.
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                os.kill(pid, signal.SIGKILL)

    def _check_memory(self) -> None:
        if (began := time.monotonic()) >= self._next_check:
            cpu = time.process_time()
            for pid, child in self.running.items():
                if child.memory_limit and memory.holds_more_than(pid, child.memory_limit):
                    os.kill(pid, signal.SIGKILL)
                    child.out_of_memory = True
            # Checking takes at most a fiftieth of a core, however large the children are.
            self._next_check = began + max(memory.SECONDS_BETWEEN_CHECKS, 50 * (time.process_time() - cpu))

    def _clear_up(self, pid: int, code: int | None) -> None:
        if not (child := self.running.pop(pid, None)):
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)  # Commands that it left running.
        if child.scratch:
            shutil.rmtree(child.scratch, ignore_errors=True)
        with contextlib.suppress(BrokenPipeError):
            os.write(child.status, json.dumps([code, child.out_of_memory]).encode())
        os.close(child.status)
