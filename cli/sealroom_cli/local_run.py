"""`sealroom run` on one machine: start the services, conduct the study, stop them, and show the verdict."""

import signal
import sys
from concurrent.futures import wait

import stamina

from sealroom.roles.identity import Identity
from sealroom.study import load_study
from sealroom.summary import summarize
from sealroom_cli.conductor import Conductor, in_background
from sealroom_cli.intent import Intent
from sealroom_cli.kernels import compile_once
from sealroom_cli.launcher import Launcher
from sealroom_cli.reporting import write_report
from sealroom_cli.run_folder import RunFolder
from sealroom_cli.terminal import StageBars, console, notices, show_summary


def run_locally(intent: Intent, folder: RunFolder, workers: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stamina.instrumentation.set_on_retry_hooks([])
    with folder.claimed():
        if folder.record.exists():
            intent.check_continues(folder.evidence())
        if not (folder.record.exists() and folder.evidence().decision):
            folder.report.unlink(missing_ok=True)  # It would be of an earlier decision.
            try:
                _conduct(intent, folder, workers)
            except KeyboardInterrupt:
                notices.print("Stopped. Finished work is kept: run the same command to go on.")
                sys.exit(130)
        evidence = folder.evidence()
        show_summary(summarize(evidence))
        if not folder.report.exists():
            write_report(folder, evidence)
        console.print(f"\nThe run is in {folder.path}\nIts report is {folder.report}", soft_wrap=True)


def _conduct(intent: Intent, folder: RunFolder, workers: int) -> None:
    notices.print(f"Running {intent.name} ({intent.standing}) in {folder.path}, {workers} at a time")
    if load_study(intent.protocol.study).portable:
        compile_once()
    bars = StageBars()
    with Launcher(folder) as launcher, bars.progress:
        launcher.start_all(standins=intent.protocol.confirmation is not None)
        identity = Identity.load("conductor", folder.home("conductor"), folder.public_keys)
        conductor = Conductor(identity, launcher.addresses_for("conductor"), folder.record)
        # The conductor may be deep in a retry, so it is this thread that notices a dead service or a Ctrl-C.
        conducting = in_background(conductor.conduct, intent, workers, bars.update)
        while not wait([conducting], timeout=0.2).done:
            launcher.check()
        if conducting.exception():
            launcher.check()
        conducting.result()
