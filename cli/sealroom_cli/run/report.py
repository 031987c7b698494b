"""Writing a finished run's `report.html`: one file that needs no network and no server."""

import traceback
from collections.abc import Iterator

from sealroom._base.atomic import write_atomically
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.entries import Entry
from sealroom.report.activity import Activity
from sealroom.report.damage import damage_in
from sealroom.report.figures import figures_of
from sealroom.report.overview import Overview
from sealroom.report.registration import Registration
from sealroom.report.render import render
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.terminal import notices


def write_report(folder: RunFolder, evidence: Evidence) -> None:
    """Write the report. `evidence` is the folder's own, so its entries have been checked already."""
    run = _overview(folder, evidence)
    figures = figures_of(evidence, run.deciding)
    write_atomically(folder.report, render("report.html", run=run, figures=figures).encode(errors="replace"))
    if run.damage:
        notices.print(f"warning: the evidence does not match the ledger: {run.damage[0].problem}")
    elif figures.fault:
        notices.print("".join(traceback.format_exception(figures.fault)))
        notices.print("warning: the study's figures failed. Fix them, and run this again.")


def has_whole_report(folder: RunFolder) -> bool:
    return folder.report.exists() and b'<p class="fault">' not in folder.report.read_bytes()


def keep_report(folder: RunFolder, evidence: Evidence) -> None:
    """Keep the report of a revision that is about to be amended, under a name of its own."""
    if folder.report.exists():
        folder.report.replace(folder.path / f"report-revision-{evidence.revision.number}.html")


def write_registration(folder: RunFolder, evidence: Evidence) -> None:
    page = render("registration.html", run=_overview(folder, evidence), registration=Registration(evidence))
    write_atomically(folder.registration, page.encode(errors="replace"))


def _overview(folder: RunFolder, evidence: Evidence) -> Overview:
    checkpoint = folder.stored.checkpoint()

    def entries() -> Iterator[Entry]:
        return map(Entry.model_validate_json, folder.stored.lines(checkpoint))

    return Overview(evidence, Activity.of(entries()), checkpoint, damage=list(damage_in(folder.stored, entries())))
