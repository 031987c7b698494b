from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sealroom_cli.commands.verify import BundledCode, Source, Trust, Unsandboxed, verify_and_print

if TYPE_CHECKING:
    from sealroom.audit.replay import Replay
    from sealroom.audit.rerun import Finding
    from sealroom.evaluation.evidence import Evidence


def replay(
    source: Source,
    fits: Annotated[
        list[str] | None, typer.Option("--fit", metavar="ID", help="Replay only this fit.", show_default="all")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Jobs to run at once.", show_default="the usable cores")
    ] = None,
    trust: Trust = None,
    allowed: Annotated[
        list[str] | None,
        typer.Option("--allow", metavar="PATH|VARIABLE|gpu", help="Let workers have what the protocol declares."),
    ] = None,
    other_cpu: Annotated[
        bool, typer.Option("--other-cpu", help="Make torch, NumPy, BLAS and libm run as on an older CPU.")
    ] = False,
    bundled_code: BundledCode = False,
    unsandboxed: Unsandboxed = False,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--input", metavar="PATH", help="An input that the evidence withholds, or a folder that holds some."
        ),
    ] = None,
) -> None:
    """Verify evidence, then regenerate, retrain and rescore it here, and compare bits."""
    import os
    import shlex
    import sys

    from sealroom._base.cpus import older_cpu_variables, usable_cpus
    from sealroom._base.errors import EvidenceError, UndecidedError
    from sealroom._base.text import counted, printable
    from sealroom.audit.bundle import open_evidence
    from sealroom.audit.replay import Replay
    from sealroom.study.pins import announce_imports
    from sealroom.study.snapshot import BUNDLED_VARIABLE
    from sealroom_cli.progress import StageBars
    from sealroom_cli.run.inputs import supply
    from sealroom_cli.run.kernels import prepare_kernels

    if other_cpu:
        os.environ.update(older_cpu_variables())
    if bundled_code:
        from sealroom_cli.bundled_code import run_with_bundled_code

        run_with_bundled_code(
            source, trust or [], inputs=inputs or [], allowed=allowed or [], replays=True, unsandboxed=unsandboxed
        )
    with open_evidence(source) as stored:
        supply(stored, inputs or [])
        audit = verify_and_print(stored, trust or [])
        if (recorded := audit.revisions[-1].source) and recorded.scripts:
            if BUNDLED_VARIABLE not in os.environ:
                raise UndecidedError(
                    "a replay would run the commands and scripts that the evidence holds. To do that in a sandbox:\n"
                    f"  {shlex.join(['sealroom', *sys.argv[1:], '--bundled-code'])}"
                )
            announce_imports(recorded.script_imports)
        planned = Replay(audit, fits or [], allowed or [])
        for evidence in audit.revisions:
            prepare_kernels(evidence.protocol, evidence.portable_mode)
        bars = StageBars()
        with bars:
            findings = planned.run(workers or usable_cpus(), bars.show)
        remarks = _remarks(audit.revisions[-1], planned, findings)
        registered = audit.revisions[-1].revision.registration.inputs
        if lacking := [name for name, digest in registered.items() if not stored.has_input(digest)]:
            remarks.insert(0, f"Give these inputs, or a folder that holds them, with --input: {', '.join(lacking)}")

    typer.echo()
    for finding in findings:
        if finding.outcome != "same":
            detail = "\n  ".join(map(printable, finding.detail.splitlines()))
            typer.echo(f"{finding.outcome.capitalize()}: {finding.job} {finding.id}: {detail}")
    if same := Counter(finding.job for finding in findings if finding.outcome == "same"):
        typer.echo("Same bits: " + ", ".join(f"{job} x{count}" for job, count in same.items()))
    if owned := audit.revisions[-1].owner_reports:
        typer.echo(f"Not rescored: {counted(len(owned), 'test score')}. These rest on the test set's owner.")
    if different := [finding for finding in findings if finding.outcome == "different"]:
        first = f"{different[0].job} {different[0].id}"
        raise EvidenceError(f"the replay differs from the record in {len(different):,} of its jobs, first in {first}")
    if unproven := Counter(finding.job for finding in findings if finding.outcome != "same"):
        jobs = ", ".join(f"{job} x{count}" for job, count in unproven.items())
        summary = f"nothing contradicts the record, but these did not give its bits here: {jobs}."
        raise UndecidedError("\n".join([summary, *map(printable, remarks)]))
    whole = "all but the owner's scores" if owned else "the whole run"
    typer.secho(f"Replayed: {', '.join(fits) if fits else whole} came out the same, bit for bit.", bold=True)


def _remarks(evidence: "Evidence", replayed: "Replay", findings: list["Finding"]) -> list[str]:
    """What a replay shows even though some of its bits differ, and what it lacked."""
    from sealroom._base.text import counted
    from sealroom.audit.redecide import redecide
    from sealroom.study.packages import missing_packages

    remarks = []
    if operators := sorted({name for x in findings if x.result for name in x.result.stock_operators}):
        remarks.append(f"These ran on stock PyTorch, whose bits depend on the CPU: {', '.join(operators)}")
    if evidence.source and (missing := missing_packages(evidence.source.packages)):
        remarks.append(f"The run had packages that are not installed here: {' '.join(missing)}")
    try:
        again = redecide(evidence, replayed.reports)
    except Exception as error:
        return [*remarks, f"No verdict follows from this machine's scores: `decide` raised {error!r}"]
    if again and (recorded := evidence.decision):
        verdict = again.conclusion.verdict
        outcome = (
            f"the verdict {verdict} holds"
            if verdict == recorded.verdict
            else f"the verdict is {verdict}, not {recorded.verdict}"
        )
        remarks.append(
            f"With this machine's results in place of {counted(again.reports, 'recorded report')}, {outcome}."
        )
        if gap := again.gap:
            figures = f"{gap.recorded:.6g} was recorded, and {gap.replayed:.6g} found"
            remarks.append(f"The largest gap is {gap.size:.3g}, in {gap.key} of {gap.cell}: {figures}.")
        else:
            remarks.append("No number in them differs.")
    return remarks
