"""`sealroom run`: start the services, conduct the study, stop them, and show the verdict."""

import signal
import sys
from collections.abc import Callable
from concurrent.futures import wait

import stamina

from sealroom._base.errors import EvidenceError, SealroomError
from sealroom._base.text import printable
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import StageProgress
from sealroom.evaluation.summary import summarize
from sealroom.service.identity import Identity
from sealroom.study.definition import is_shipped
from sealroom.study.pins import announce_imports, pin_modules
from sealroom_cli.progress import StageBars
from sealroom_cli.run.code_changes import refuse_unexplained_changes
from sealroom_cli.run.conductor import Conductor, in_background
from sealroom_cli.run.damage import damage_in, restore_public_inputs, starting_again
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.run.launcher import Launcher
from sealroom_cli.run.mode import REHEARSAL, AwaitingOwnerError, RunMode
from sealroom_cli.run.orphans import ending_orphans
from sealroom_cli.run.owner_exchange import write_request
from sealroom_cli.run.report import has_whole_report, write_registration, write_report
from sealroom_cli.run.request import RunRequest
from sealroom_cli.stopping import STOPPED_STATUS, stop_on
from sealroom_cli.terminal import console, notices, show_summary

Work = Callable[[Conductor], object]
Backend = Callable[[RunRequest, RunFolder, Work, RunMode], None]
"""A way to have the run's services up, and a conductor that reaches them, for as long as the work takes."""

stamina.instrumentation.set_on_retry_hooks([])  # A call that is made again is no news.


def run_study(
    request: RunRequest, folder: RunFolder, workers: int, backend: Backend, mode: RunMode = REHEARSAL
) -> None:
    with folder.claimed():
        try:
            evidence = _advance(request, folder, workers, backend, mode, jobs=True)
        except AwaitingOwnerError:
            raise write_request(folder) from None
        show_summary(summarize(evidence), folder.job_log)
        if not has_whole_report(folder):
            write_report(folder, evidence)
        console.print(f"\nThe run is in {folder.path}\nIts report is {folder.report}", soft_wrap=True)
        mode.publish_outcome(evidence)
        if end := evidence.revision.dead_end:
            raise EvidenceError(f"{end.cause} ended this attempt, which stays on record. Start again with a new --dir.")


def register_study(request: RunRequest, folder: RunFolder, backend: Backend, mode: RunMode = REHEARSAL) -> None:
    """Put the protocol and the code on record, run no job, and write the document that says so."""
    with folder.claimed():
        write_registration(folder, _advance(request, folder, 1, backend, mode, jobs=False))


def _advance(
    request: RunRequest, folder: RunFolder, workers: int, backend: Backend, mode: RunMode, *, jobs: bool
) -> Evidence:
    """Start or resume the run in a claimed folder, and give its evidence afterwards."""
    if damage := damage_in(folder.stored):
        notices.print(f"{folder.stored.path} is damaged: {printable(damage)}. Making it again from the roles' stores.")
        _repair_evidence(request, folder, backend, mode)
    evidence = folder.evidence() if folder.stored.exists() else None
    if evidence:
        request = request.as_begun(evidence)
    if request.superseded:
        notices.print(f"This run keeps the earlier version of {request.name} that it began with.")
    if (
        evidence
        and evidence.revision.ended
        and (evidence.revision.dead_end or (is_shipped(evidence.opened.study) and not request.scripts))
    ):
        return evidence
    request = request.with_source(evidence)
    if evidence:
        refuse_unexplained_changes(request, folder, evidence)
        if evidence.revision.ended:
            return evidence
    assert request.study_source
    pin_modules(request.study_source.modules)
    announce_imports(request.study_source.script_imports)
    folder.note_protocol_source(request.source)
    with mode.watching(evidence):
        _conduct(request, folder, workers, backend, mode, jobs=jobs)
    return folder.evidence()


def _repair_evidence(request: RunRequest, folder: RunFolder, backend: Backend, mode: RunMode) -> None:
    def work(conductor: Conductor) -> None:
        conductor.evidence_copy.save_all()
        restore_public_inputs(folder.stored, conductor.evidence_copy.follower.log.state, request.inputs)

    with starting_again(folder.stored):
        backend(request, folder, work, mode)
    if damage := damage_in(folder.stored):
        raise EvidenceError(f"{folder.stored.path} could not be made whole: {printable(damage)}")
    folder.report.unlink(missing_ok=True)  # It quotes the checkpoint, and fetching has added entries.


def _conduct(
    request: RunRequest, folder: RunFolder, workers: int, backend: Backend, mode: RunMode, *, jobs: bool
) -> None:
    if jobs:
        notices.print(f"Running {request.name} ({request.standing}) in {folder.path}, {workers} at a time")
    if not folder.stored.exists() and request.bar:
        notices.print(f"It is exploratory because {request.bar}.")
    folder.report.unlink(missing_ok=True)  # It would be of an earlier decision.
    bars, totals = StageBars(), set()

    def show(stages: list[StageProgress]) -> None:
        totals.add(sum(stage.done for stage in stages))
        bars.show(stages if jobs else [])

    def work(conductor: Conductor) -> None:
        bars.watch(conductor.running_jobs)
        conductor.conduct(request, workers, show, jobs=jobs)

    try:
        stop_on("SIGUSR1")  # The batch job's warning of its time limit.
        with bars:
            backend(request, folder, work, mode)
    except KeyboardInterrupt as stop:
        if signal.SIGUSR1 in stop.args and len(totals) < 2:  # A batch job would requeue itself for ever.
            raise SealroomError("time ran out before any step had finished") from None
        notices.print("Stopped. Finished work is kept: run the same command to go on.")
        sys.exit(STOPPED_STATUS)


def with_services(
    request: RunRequest, folder: RunFolder, work: Work, mode: RunMode = REHEARSAL, *, watched: bool = False
) -> None:
    """Keep the run's services up for as long as `work` takes."""
    with ending_orphans(), Launcher(folder) as launcher:
        isolated = launcher.start_all(request, watched=watched)
        identity = Identity.load("conductor", folder.home("conductor"), folder.public_keys)
        conductor = Conductor(identity, launcher.addresses_for("conductor"), folder.stored, mode, isolated)
        # The conductor may be deep in a retry, so it is this thread that notices a dead service or a Ctrl-C.
        conducting = in_background(work, conductor)
        while not wait([conducting], timeout=0.2).done:
            launcher.check()
        if conducting.exception():
            launcher.check()
        conducting.result()
