"""Taking a fit from the trainer to a Slurm job and back."""

import os
import threading
from functools import partial
from pathlib import Path

from sealroom._base.errors import InputError, RefusedError
from sealroom.evaluation.next_steps import Step
from sealroom.service.messages import Staged, StageRequest
from sealroom.study.resources import Resources
from sealroom_cli.backends.local import on_this_machine
from sealroom_cli.backends.slurm.job import Findings, train_staged
from sealroom_cli.backends.slurm.queue import Queue
from sealroom_cli.run.conductor import Conductor
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.run.launcher import end_of, sandboxes_of
from sealroom_cli.run.lifecycle import Backend, Work
from sealroom_cli.run.mode import RunMode
from sealroom_cli.run.request import RunRequest


def _max_jobs() -> int:
    """How many jobs to queue at once. Many sites limit that for each user."""
    text = os.environ.get("SEALROOM_MAX_JOBS", "256")
    if not (text.isdecimal() and int(text)):
        raise InputError(f"SEALROOM_MAX_JOBS must be a whole number above 0, not {text!r}")
    return int(text)


def with_job_arrays(folder: RunFolder, workers: int, needs: Resources) -> Backend:
    """A back end that runs the services on this machine, and sends to Slurm each fit without oracle or replicas."""
    queue, max_jobs = Queue(folder.path.resolve() / "slurm", needs), _max_jobs()

    def host(request: RunRequest, folder: RunFolder, work: Work, mode: RunMode) -> None:
        def work_with_jobs(conductor: Conductor) -> None:
            conductor.run_remotely = _Dispatcher(conductor, queue, request, folder, workers).fit
            conductor.max_remote_fits = max_jobs
            work(conductor)

        with queue:
            on_this_machine(request, folder, work_with_jobs, mode)

    return host


class _Dispatcher:
    def __init__(
        self, conductor: Conductor, queue: Queue, request: RunRequest, folder: RunFolder, workers: int
    ) -> None:
        self._conductor = conductor
        self._queue = queue
        self._sandboxes = sandboxes_of(request, folder)
        self._mode = request.portable_mode
        self._cores = threading.Semaphore(workers)

    def fit(self, step: Step) -> None:
        with self._cores:  # Releasing a fit runs the study's `label` on this node.
            orders = self._conductor.release(step)
        if not (orders and (staged := self._stage(order := orders[0]))):
            return  # An amendment kept it, or its job finished after the last command had stopped.
        ending = self._queue.run(partial(train_staged, self._sandboxes, staged, self._findings(order), self._mode))
        for folder in (staged, self._queue.folder):
            list(folder.iterdir())  # Or NFS may answer from its memory that the job's files are not there.
        cause = f"the fit {step.id} did not finish in Slurm job {ending.job} ({ending.state})"
        self._stage(order, f"{cause}\n{end_of(ending.log)}" if ending.log.exists() else cause)

    def _stage(self, order: str, ended: str | None = None) -> Path | None:
        """The folder in which the fit still waits, if it does. What its job found goes in the ledger first."""
        if (findings := self._findings(order)).exists():
            revision = self._conductor.evidence_copy.follower.evidence().revision.number
            for event in Findings.model_validate_json(findings.read_bytes()).root:
                self._conductor.ledger.record(event, "conductor", revision)
        answer = self._conductor.peers["trainer"].post("/stage", StageRequest(order=order, ended=ended))
        if not (folder := Staged.model_validate_json(answer).folder):
            return None
        home = self._sandboxes.homes["trainer"].resolve()
        if not (staged := (home / folder).resolve()).is_relative_to(home):  # The job will be let into it.
            raise RefusedError(f"the trainer staged a fit in {staged}, which is not its own")
        return staged

    def _findings(self, order: str) -> Path:
        return self._queue.folder / f"{order}.sandbox.json"
