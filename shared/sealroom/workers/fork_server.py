"""A role's fork server for workers: `python -m sealroom.workers.fork_server SETTINGS`.

It confines itself, imports the role's part of a study, and forks a worker for each job. It never reads a worker's
channel, so it never holds data. Each worker narrows its rights to its own folders before it reads its task.
"""

import contextlib
import importlib
import json
import os
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

from sealroom._base import portable_mode
from sealroom._base.cpus import usable_cpus
from sealroom.sandbox import fork_server
from sealroom.sandbox.confinement import JobSandbox, confine
from sealroom.sandbox.grant import Grant
from sealroom.sandbox.hints import fail_when_a_queue_cannot_send
from sealroom.sandbox.needs import has_kernels, scratch_variables, worker_grant
from sealroom.study.definition import function, load_study
from sealroom.workers.execute import work
from sealroom.workers.fingerprint import fix_runtime
from sealroom.workers.processes import ForkServerSettings
from sealroom.workers.receipt import runtime

# These bring native code on first use, which no study could be expected to know. Each is listed with what uses it.
_LAZY_MODULES = {"numpy.fft": "numpy", "numpy.random": "numpy", "torch._dynamo": "torch"}
_LOCATOR = "NUMBA_CACHE_LOCATOR_CLASSES"


def _prepare(settings: ForkServerSettings) -> JobSandbox:
    """Confine this process and import the study. Gives the sandbox of its workers."""
    study = load_study(settings.study)
    if has_kernels(settings.study):
        _offer_kernels(backend=settings.portable_mode != "off" and portable_mode.is_supported())
    divided = (*settings.job_folders.read, *settings.job_folders.write, settings.scratch)
    grant = worker_grant(settings.study, settings.role, settings.access).without(*settings.hidden, *divided)
    confine(grant | settings.job_folders | Grant(read=(Path("/proc"),), write=(settings.scratch,)), nests=True)
    sandbox = JobSandbox(grant, divided)
    _use_scratch(settings.scratch)
    portable_mode.switch_on(settings.portable_mode)
    for name in study.functions_of(settings.role):
        with contextlib.suppress(Exception):  # The job that needs this function meets the error again, and reports it.
            function(name)
    if study.portable and "sealroom.portable" in sys.modules:
        importlib.import_module("sealroom.portable.ops")  # Once here, and not at first use in each worker.
    if settings.role == "trainer" and "torch" in sys.modules and not study.portable:
        importlib.import_module("torch._dynamo")  # Every optimizer imports it, which takes most of a second.
    usable_cpus()
    with contextlib.suppress(Exception):  # Each job asks again, and finds the CPU already described.
        runtime()
    if settings.fingerprint:
        for module, user in _LAZY_MODULES.items():
            if user in sys.modules:
                importlib.import_module(module)
        fix_runtime()  # Each worker fixes its own, and then finds the libraries already hashed.
    return sandbox


def _offer_kernels(*, backend: bool) -> None:
    """Point numba at the kernel cache, and fill that if no command has, since workers cannot write to it."""
    from sealroom._base import kernel_cache

    os.environ["SEALROOM_CACHE"] = str(kernel_cache.directory().parent)
    os.environ[_LOCATOR] = "sealroom.sandbox.kernel_locator.Locator"
    if not kernel_cache.is_warm(backend=backend):
        importlib.import_module("sealroom.portable.backend" if backend else "sealroom.portable")


def _use_scratch(folder: Path) -> None:
    os.environ.update(scratch_variables(folder))
    if _LOCATOR not in os.environ:
        os.environ["SEALROOM_CACHE"] = str(folder)
    tempfile.tempdir = str(folder)
    os.chdir(folder)


def _run_worker(sandbox: JobSandbox, grant: Grant, channel: int) -> NoReturn:
    code = 1
    try:
        os.set_inheritable(channel, False)
        sandbox.enter(grant)
        _use_scratch(Path.cwd())
        work(channel)
        code = 0
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


fail_when_a_queue_cannot_send()  # Also in what a job spawns, since that imports this module again.

if __name__ == "__main__":
    control = fork_server.take_control()
    settings = ForkServerSettings.model_validate(json.loads(sys.argv[1]))
    sandbox = _prepare(settings)
    sys.stdout.flush()  # Or each job's log would start with what the imports printed.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    (read, write), (channel, *stdin) = fork_server.serve(control, scratch=settings.scratch)
    for descriptor in stdin:
        os.dup2(descriptor, fork_server.STDIN)
    _run_worker(sandbox, Grant(read=tuple(map(Path, read)), write=tuple(map(Path, write))), channel)
