"""Writing a finished run's `report.html`."""

import traceback

from sealroom.atomic import write_atomically
from sealroom.evidence import Evidence
from sealroom.log.entries import Entry
from sealroom.report.activity import Activity
from sealroom.report.document import report_of
from sealroom.report.overview import Overview
from sealroom_cli.run_folder import RunFolder
from sealroom_cli.terminal import notices


def write_report(folder: RunFolder, evidence: Evidence) -> None:
    """`evidence` is the folder's own, so its entries have been checked already."""
    checkpoint, activity = folder.record.checkpoint(), Activity()
    for line in folder.record.lines(checkpoint):
        activity.add(Entry.model_validate_json(line))
    report = report_of(Overview(evidence, activity, checkpoint))
    write_atomically(folder.report, report.html.encode(errors="replace"))
    if report.fault:
        notices.print("".join(traceback.format_exception(report.fault)))
        notices.print(f"warning: the study's figures failed. Fix them, delete {folder.report} and run this again.")
