"""The default back end: every service and every job is a process on this machine."""

from sealroom_cli.run.allocation import enter_allocation
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.run.kernels import prepare_kernels
from sealroom_cli.run.lifecycle import Work, with_services
from sealroom_cli.run.mode import RunMode
from sealroom_cli.run.request import RunRequest


def on_this_machine(request: RunRequest, folder: RunFolder, work: Work, mode: RunMode) -> None:
    if request.study_source:  # Otherwise the evidence is being mended, and no job runs.
        prepare_kernels(request.protocol, request.portable_mode)
    enter_allocation(canonical=request.canonical)
    with_services(request, folder, work, mode, watched=True)
