"""A role's side of its workers. A worker has no key and no store: it gets only the files that its task names."""

import json
import math
import os
import select
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sealroom._base.blobs import Blob, Blobs, Drafts, whole
from sealroom._base.errors import InputError, JobError, JobInterruptedError, RefusedError, WithheldError
from sealroom._base.folders import check_size
from sealroom._base.text import duration
from sealroom.ledger.curves import Curves
from sealroom.ledger.documents import Order
from sealroom.ledger.events import Role
from sealroom.sandbox.fork_server import STDERR, ending
from sealroom.study.resources import Resources
from sealroom.workers.channel import Channel, HungUpError, Tag
from sealroom.workers.curve_file import SECONDS_BETWEEN_SAVES, CurveFile
from sealroom.workers.job_log import JobLog
from sealroom.workers.processes import WorkerProcesses
from sealroom.workers.signals import FROM_OUTSIDE
from sealroom.workers.tasks import Result, Task, encode_task, job_name
from sealroom.workers.workspace import Read, Workspace

Ask = Callable[[bytes], bytes]
_SECONDS_OF_GRACE = 10  # A worker ends itself at its time limit, after it has shown where it was.


@dataclass(frozen=True)
class Output:
    result: Result
    blobs: Drafts
    """The artifacts that the result names, under the hashes that the role itself computed."""

    @property
    def document(self) -> bytes:
        return whole(self.blobs[self.result.document])


class Worker:
    """One job's process. It lives until `close`, which is also how a finished replica is kept alive."""

    def __init__(
        self, pool: "WorkerPool", task: Task, read: Read, name: str, held: Blobs, variables: Mapping[str, str]
    ) -> None:
        self._task, self._read, self._held = task, read, held
        self._files = pool.workspace.files
        self._allowed = set(task.digests())
        self._name = f"the {job_name(task)} job for {name}"
        # An error's first line goes in the ledger. Only the oracle's refusals are sure to quote nothing sealed.
        self._refusal = "" if task.kind == "answer" else f"{self._name} was refused by the study\n"
        self._paths = paths = pool.workspace.paths_for(task, name, read, held)
        self._log = JobLog(paths.logs and paths.logs / f"{job_name(task)}.log") if not pool.prints else None
        self._curves: CurveFile | None = None
        self._resources = task.resources if isinstance(task, Order) else Resources()
        self._deadline: float | None = None
        try:
            channel, self._process = pool.processes.start(
                task.study,
                task.access,
                fingerprint=task.fingerprint,
                portable_mode=task.portable_mode,
                read=list(paths.given.values()),
                write=[paths.own] if paths.own else [],
                log=self._log.job_end if self._log else STDERR,
                stdin=pool.stdin,
                memory_limit=math.ceil((self._resources.memory_gb or 0) * 2**30),
            )
        except BaseException:
            self._tidy()
            raise
        finally:
            if self._log:
                os.close(self._log.job_end)
        self._channel = Channel(channel)
        # A fit's ID, which also names its log, holds the seed of its data.
        told = task.model_copy(update={"id": "-", "key": None}) if isinstance(task, Order) else task
        lines = encode_task(told), replace(paths, logs=None).to_json(), json.dumps(variables).encode()
        self._unsent = [b"\n".join(lines)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()
        self._process.close()
        self._tidy()

    def answer(self, query: bytes) -> Output:
        self._unsent.append(query)
        return self.output()

    def output(self, ask: Ask | None = None) -> Output:
        """Serve the worker's requests until it reports."""
        blobs = self._files.drafts()
        try:
            while self._unsent:
                self._channel.send(Tag.INPUT, self._unsent.pop(0))
            while True:
                match self._receive():
                    case Tag.STARTED, clock if self._resources.seconds:
                        self._deadline = float(clock) + self._resources.seconds
                    case Tag.READ, digest if digest.decode(errors="replace") in self._allowed:
                        self._channel.send(Tag.INPUT, whole(self._blob(digest.decode())))
                    case Tag.ASK, query if ask:
                        self._channel.send(Tag.INPUT, ask(query))
                    case Tag.POINTS, points:
                        if self._paths.curves:
                            self._curves = self._curves or CurveFile(self._paths.curves)
                            self._curves.add(Curves.model_validate_json(points))
                    case Tag.STORING, _:
                        self._deadline = None
                    case (Tag.PART | Tag.LAST_PART) as tag, data:
                        self._take_file(blobs, tag, data)
                    case Tag.RESULT, data:
                        self._save_curves()
                        return self._checked(Result.model_validate_json(data), blobs)
                    case tag, said:
                        raise self._failure(tag, said.decode(errors="replace"))
        except HungUpError:
            code, late = self.close(), self._deadline and time.monotonic() >= self._deadline
            raise (self._out_of_time() if late else self._ended(code)) from None

    def close(self) -> int | None:
        """Let the worker go and wait for its exit status, which is None if its fork server died first."""
        self._channel.close()
        if not self._process.status.closed:
            self._wait_for(self._process.status.fileno())
        self._tidy()
        return self._process.wait()

    def finish(self) -> None:
        if (code := self.close()) != 0:
            raise self._ended(code)

    def _receive(self) -> tuple[Tag, bytes]:
        if not self._wait_for(self._channel.fileno(), self._deadline and self._deadline + _SECONDS_OF_GRACE):
            raise self._out_of_time()
        return self._channel.receive()

    def _wait_for(self, descriptor: int, deadline: float | None = None) -> bool:
        """Keep the log and the curves until there is something to read. Gives False if the deadline comes first."""
        while deadline is None or deadline > time.monotonic():
            waiting = select.poll()
            for each in (descriptor, *([self._log.pipe] if self._log and not self._log.ended else [])):
                waiting.register(each, select.POLLIN)
            if self._curves:
                self._curves.save()
            ready = dict(waiting.poll(1000 * SECONDS_BETWEEN_SAVES if deadline or self._curves else None))
            if self._log and self._log.pipe in ready:
                self._log.drain()
            if descriptor in ready:
                return True
        return False

    def _ended(self, code: int | None) -> JobError:
        if self._process.out_of_memory:
            return self._death(f"was stopped at {self._resources.memory_gb:g} GiB, its memory limit in fit_resources")
        error = self._death(ending(code))
        return JobInterruptedError(error) if code is None or -code in FROM_OUTSIDE else error

    def _out_of_time(self) -> JobError:
        limit = duration(self._resources.seconds or 0)
        return self._death(f"was stopped after {limit}, its time limit in fit_resources")

    def _blob(self, digest: str) -> Blob:
        try:
            return self._held[digest] if digest in self._held else self._read(digest)
        except WithheldError as error:
            name = next((name for name, each in self._task.named_files() if each == digest), digest)
            raise WithheldError(f"{self._name} needs {name}: {error}") from error

    def _take_file(self, blobs: Drafts, tag: Tag, data: bytes) -> None:
        with blobs.adding() as draft:
            draft.write(data)
            while tag is Tag.PART:
                tag, data = self._receive()
                if tag not in (Tag.PART, Tag.LAST_PART):
                    raise self._failure(tag, data.decode(errors="replace"))
                draft.write(data)
                check_size(f"a file from {self._name}", draft.size)

    def _checked(self, result: Result, blobs: Drafts) -> Output:
        """A file that the job was given and hands back is not sent again."""
        named = {result.document, *(digest for files in result.files.values() for digest in files.values())}
        blobs.update({digest: self._blob(digest) for digest in (named - blobs.keys()) & self._allowed})
        blobs.borrowed = self._held
        if named != blobs.keys():
            raise JobError(f"{self._name} reported other files than it wrote")
        return Output(result, blobs)

    def _failure(self, tag: Tag, said: str) -> Exception:
        match tag:
            case Tag.REFUSAL:
                return RefusedError(self._refusal + said)
            case Tag.BAD_INPUT:
                return InputError(
                    f"{self._name} cannot use its input\n{said}{self._last_lines()}{self._naming_the_log()}"
                )
            case Tag.ERROR:
                printed = self._last_lines()
                if self._log:
                    self._log.write(f"{said.rstrip()}\n".encode())
                # A long message must not push out the exception's name and place. The log has all of it.
                shown = "\n".join(line[:1000] + "…" * (len(line) > 1000) for line in said.rstrip().splitlines())
                return JobError(f"{self._name} raised an error\n{shown[-3000:]}{self._naming_the_log() or printed}")
        return RefusedError(f"{self._name} asked for something that is not its own")

    def _death(self, how: str) -> JobError:
        return JobError(f"{self._name} {how}{self._last_lines()}{self._naming_the_log()}")

    def _last_lines(self) -> str:
        if not self._log:
            return ""
        self._log.drain()
        return "".join(f"\n{line}" for line in self._log.tail.decode(errors="replace").splitlines()[-12:])

    def _naming_the_log(self) -> str:
        return f"\nIts log is {self._log.path}" if self._log and self._log.path and self._log.tail else ""

    def _save_curves(self) -> None:
        if self._curves:
            self._curves.save(now=True)

    def _tidy(self) -> None:
        self._save_curves()
        if self._log:
            self._log.drain()
            self._log.close()
        while self._paths.temporary:
            shutil.rmtree(self._paths.temporary.pop(), ignore_errors=True)


class WorkerPool:
    """Runs each of a role's jobs in a worker that cannot read the `hidden` paths, nor the rest of the workspace."""

    def __init__(
        self,
        role: Role,
        workspace: Workspace,
        hidden: Sequence[Path] = (),
        *,
        stdin: int | None = None,
        prints: bool = False,
    ) -> None:
        """Workers have no standard input, unless `stdin` is a descriptor for them to share.

        With `prints`, their output goes to this process's standard error, and to no log.
        """
        self.workspace = workspace
        self.stdin, self.prints = stdin, prints
        readable, writable = workspace.open()
        self.processes = WorkerProcesses(role, [workspace.home, *hidden], readable=readable, writable=writable)

    def start(
        self, task: Task, read: Read, name: str, held: Blobs | None = None, variables: Mapping[str, str] | None = None
    ) -> Worker:
        """Start a job, with these environment `variables` added.

        `read` gives the role's own artifacts, of which the large ones must be in the workspace. `held` are others,
        which this job alone needs, and whose files are drafts of the workspace's store.
        """
        return Worker(self, task, read, name, held or {}, variables or {})

    def run(self, task: Task, read: Read, name: str, ask: Ask | None = None, held: Blobs | None = None) -> Output:
        with self.start(task, read, name, held) as worker:
            return worker.output(ask)

    def close(self) -> None:
        self.processes.close()
        self.workspace.close()
