"""The time, the memory and the disk space that an owner lets a request's code have."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import psutil

from sealroom._base.errors import InputError, JobError
from sealroom.sandbox.memory import SECONDS_BETWEEN_CHECKS, holds_more_than
from sealroom_cli.run.orphans import ending_orphans

NOTHING_RELEASED = "No reply was written, and this does not count as an answer."
_GIB = 1 << 30


@dataclass(frozen=True)
class Limits:
    """For all of a request's jobs together."""

    minutes: float
    memory_gb: float
    disk_gb: float

    @classmethod
    def of(cls, minutes: float, memory_gb: float | None, disk_gb: float | None) -> Self:
        """By default the code may have most of what is free, which leaves some for the machine's other programs."""
        if not all(given is None or given > 0 for given in (minutes, memory_gb, disk_gb)):
            raise InputError("--minutes, --memory-gb and --disk-gb must be numbers above 0")
        return cls(minutes, memory_gb or _most_of(psutil.virtual_memory().available), disk_gb or _most_of(_free_disk()))

    def __str__(self) -> str:
        return f"{self.minutes:g} minutes, {self.memory_gb:g} GiB of memory and {self.disk_gb:g} GiB of disk"

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Kill every process that this one has started, and raise, if they pass a limit. None outlives the block."""
        deadline, over, passed = time.monotonic() + 60 * self.minutes, threading.Event(), list[str]()
        # Files are measured by what the machine loses, since some have no name, or one in a /dev/shm of their own.
        free, shared = _free_disk(), psutil.virtual_memory().shared

        def watch() -> None:
            while not over.wait(SECONDS_BETWEEN_CHECKS):
                memory = int(self.memory_gb * _GIB) - max(0, psutil.virtual_memory().shared - shared)
                if time.monotonic() > deadline:
                    passed.append(f"it took more than {self.minutes:g} minutes. To allow more, give --minutes")
                elif holds_more_than(os.getpid(), memory):
                    advice = "Give a larger --memory-gb, or fewer --workers"
                    passed.append(f"it held more than {self.memory_gb:g} GiB. {advice}")
                elif free - _free_disk() > self.disk_gb * _GIB:
                    advice = "Give a larger --disk-gb, or another TMPDIR"
                    passed.append(f"the disk of {tempfile.gettempdir()} filled by over {self.disk_gb:g} GiB. {advice}")
                for process in psutil.Process().children(recursive=True) if passed else ():
                    with suppress(psutil.NoSuchProcess):
                        process.kill()

        with ending_orphans():
            (watcher := threading.Thread(target=watch, daemon=True)).start()
            try:
                yield
            finally:
                over.set()
                watcher.join()
                if passed:
                    raise JobError(f"scoring was stopped, because {passed[0]}. {NOTHING_RELEASED}")


def _free_disk() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def _most_of(size: int) -> float:
    return float(f"{0.8 * size / _GIB:.2g}")
