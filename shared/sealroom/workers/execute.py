"""Inside a worker: turn a task into the study's job, call the study's function, and report back."""

import faulthandler
import fcntl
import io
import json
import math
import os
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from sealroom._base.errors import InputError, JobError, RefusedError
from sealroom._base.portable_mode import watch_job
from sealroom.ledger.curves import MAX_SERIES, MAX_SERIES_NAME, Curves
from sealroom.ledger.documents import Order
from sealroom.sandbox.hints import hint_for
from sealroom.study import jobs
from sealroom.study.definition import function, load_study
from sealroom.study.files import Files
from sealroom.study.outputs import OUTPUT_FOLDER, WEIGHTS_FILE, ReplayClass
from sealroom.study.pretrained import model_path
from sealroom.study.values import UnstorableError, dump_value, load_value, store_as_format_1
from sealroom.workers import tasks
from sealroom.workers.channel import Channel, HungUpError, Tag
from sealroom.workers.fingerprint import fix_runtime
from sealroom.workers.receipt import receipt, runtime
from sealroom.workers.results import Sender, check_listing, keeping_weights
from sealroom.workers.signals import ending_as_signalled
from sealroom.workers.threads import use_cores
from sealroom.workers.workspace import JobPaths

# These explain themselves, so they go without a traceback.
_DELIBERATE = {RefusedError: Tag.REFUSAL, InputError: Tag.BAD_INPUT, JobError: Tag.ERROR, UnstorableError: Tag.ERROR}
_DOCUMENTS = {"generate": "summary", "label": "labels", "answer": "reply", "fit": "measurements", "examine": "report"}


def work(descriptor: int) -> None:
    """Do one task, then stay alive until the role lets go."""
    channel = Channel(descriptor)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # The log of a job that is killed is then whole.
    faulthandler.enable()
    try:
        _Execution(channel).run()
        channel.receive()
    except HungUpError:
        pass
    except tuple(_DELIBERATE) as error:
        tag = next(tag for kind, tag in _DELIBERATE.items() if isinstance(error, kind))
        channel.send(tag, (str(error) + (hint_for(error) if tag is Tag.ERROR else "")).encode(errors="replace"))
    except BaseException as error:  # Study code may even call `exit`.
        channel.send(Tag.ERROR, (_traceback_of(error) + hint_for(error)).encode(errors="replace"))


def _traceback_of(error: BaseException) -> str:
    """From the first frame that is not this module's."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


class _Execution:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.scratch = Path.cwd()
        self.series: set[str] = set()
        task, paths, variables = channel.receive()[1].split(b"\n")
        self.task = tasks.decode_task(task)
        self.paths = JobPaths.from_json(paths)
        self.sender = Sender(channel, self.paths.given)
        os.environ.update(json.loads(variables))
        if isinstance(self.task, Order) and self.task.resources.cores > 1:
            use_cores(self.task.resources.cores)
        if not self.task.keeps_floats:
            store_as_format_1()
        self.study = load_study(self.task.study)
        self.started = time.monotonic()
        if self.task.fingerprint:
            fix_runtime()
        self.torch_use = watch_job(self.task.portable_mode, self.scratch / ".portable-notes")

    def run(self) -> None:
        task, study = self.task, self.study
        view = {"fit": study.trainer_view, "answer": study.oracle_view}.get(task.kind, study.protocol)
        protocol = view.model_validate(task.view)
        data = self._files(task.files)
        runtime()  # Fails now, not after the work, if a library has changed the floating-point mode.
        match task:
            case tasks.GenerateTask():
                secret = bytes.fromhex(task.secret) if task.secret else None
                job = jobs.GenerateJob(protocol, task.domain, secret, data, task.scripts)
                made = self._call("generate", job, jobs.Dataset)
                groups = {group: self.sender.files(getattr(made, group)) for group in ("public", "oracle", "sealed")}
                if task.sealed_apart:
                    self.sender.check_apart(made, groups)
                also_public = tuple(sorted(made.also_public))
                self._report(made.summary, groups, payload_sha256=made.payload_sha256, also_public=also_public)
            case tasks.LabelTask():
                labels = self._call(
                    "label", jobs.LabelJob(protocol, task.fit, data, self._files(task.given)), jobs.Labels
                )
                self._report(None, {"output": self.sender.files(labels.files)}, charges=labels.charges)
            case tasks.AnswerTask():
                query = self.channel.receive()[1]  # It is already on its way, ahead of any file that `answer` reads.
                answer_to = self._call("answer", jobs.OracleJob(protocol, task.arm, data), object)
                while True:
                    answer = answer_to(study.query.model_validate_json(query))
                    self._report(answer.reply, {}, charges=answer.charges)
                    query = self.channel.receive()[1]
            case Order():
                self._fit(task, protocol, data)
            case tasks.ExamineTask(check=check) if check:
                fits = [self._trained(fit) for fit in task.fits]
                checked = function(study.checks[check.name])(
                    self._with_models(jobs.CheckJob(protocol, check.domain, data, fits))
                )
                self._report(checked.report, {"output": check_listing(self.sender.files(checked.files))})
            case tasks.ExamineTask():
                self._report(
                    self._call("score", jobs.ScoreJob(protocol, data, self._trained(task.fits[0])), object), {}
                )

    @property
    def _part(self) -> str:
        """The study's function for this task, as `Study.functions` names it."""
        if isinstance(self.task, tasks.ExamineTask):
            return f"checks.{self.task.check.name}" if self.task.check else "score"
        return self.task.kind

    def _fit(self, order: Order, protocol: Any, data: Files) -> None:
        own = self.paths.own or Path.cwd()
        job = jobs.FitJob(protocol, order.arm, int(order.seed), order.options, data, self._ask, own, self._log)
        if order.resources.seconds:
            self.channel.send(Tag.STARTED, str(time.monotonic()).encode())
            faulthandler.dump_traceback_later(order.resources.seconds, exit=True)  # Even from inside native code.
        with ending_as_signalled() if order.may_fail else nullcontext():  # Any other failure is tried again anyway.
            fitted = self._call("fit", job, jobs.Fitted)
        if order.resources.seconds:
            faulthandler.cancel_dump_traceback_later()
            self.channel.send(Tag.STORING, b"")
        with keeping_weights(fitted.weights, own):
            files = {**fitted.files, WEIGHTS_FILE: fitted.weights}
            if (output := own / "output").is_dir() and any(output.iterdir()):
                if any(f"{name}/".startswith(OUTPUT_FOLDER) for name in files):
                    raise JobError(f"the name {OUTPUT_FOLDER} is taken by what the fit left in its output folder")
                files[OUTPUT_FOLDER] = output
            self._report(fitted.measurements, {"output": check_listing(self.sender.files(files))}, fitted.replay)

    def _call(self, part: str, job: object, returns: type) -> Any:
        name = getattr(self.study, part)
        if name is None:
            raise JobError(f"the plan needs a `{part}` function, but the study has none")
        value = function(name)(self._with_models(job))
        if not isinstance(value, returns):
            raise JobError(f"{name} must return a {returns.__name__}, not a {type(value).__name__}")
        return value

    def _with_models(self, job: Any) -> Any:
        models = {name: model_path(path) for name, path in self.task.pretrained_models.items()}
        return replace(job, pretrained_models=models) if models else job

    def _read(self, digest: str) -> bytes:
        with self._alone():
            return self.channel.request(Tag.READ, digest.encode())

    def _files(self, digests: Mapping[str, str]) -> Files:
        return Files(digests, self._read, self.paths.given)

    def _trained(self, fit: tasks.FinishedFit) -> jobs.Trained:
        transcript = [(load_value(self._read(query)), load_value(self._read(reply))) for query, reply in fit.transcript]
        return jobs.Trained(fit.cell, self._files(fit.files), transcript)

    def _ask(self, query: Any) -> Any:
        with self._alone():
            return load_value(self.channel.request(Tag.ASK, dump_value(query, "the query")))

    def _log(self, step: float, **values: float) -> None:
        self.series.update(values)
        if len(self.series) > MAX_SERIES or any(len(name) > MAX_SERIES_NAME for name in values):
            raise JobError(f"job.log takes at most {MAX_SERIES} names, each of at most {MAX_SERIES_NAME} characters")
        if not math.isfinite(at := _number("the step", step)):
            raise JobError(f"job.log cannot take the step {at}")
        numbers = {name: _number(name, value) for name, value in values.items()}
        news = Curves(series={name: [(at, value if math.isfinite(value) else None)] for name, value in numbers.items()})
        with self._alone():
            self.channel.send(Tag.POINTS, news.model_dump_json().encode())

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keep the job's other threads and processes, such as a DataLoader's, off the channel."""
        folder = os.open(self.scratch, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(folder, fcntl.LOCK_UN)  # A process that was forked meanwhile has the folder open too.
            os.close(folder)

    def _report(
        self, document: Any, files: dict[str, dict[str, str]], declared: ReplayClass | None = None, **facts: Any
    ) -> None:
        declared = declared or self.study.replay.get(self._part)
        stock_operators = self.torch_use.uncovered
        if stock_operators and declared == "any_cpu":
            declared = None
        result = tasks.Result(
            files=files,
            document=self.sender.document(dump_value(document, _DOCUMENTS[self.task.kind])),
            receipt=receipt(self.started),
            replay=declared or ("any_cpu" if self.torch_use.used and not stock_operators else "same_runtime"),
            stock_operators=tuple(stock_operators),
            replay_declared=declared is not None,
            **facts,
        )
        self.channel.send(Tag.RESULT, result.model_dump_json().encode())


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise JobError(f"job.log takes single numbers, and {name} is a {type(value).__name__}") from None
