"""`report.html`: one file that needs no network and no server."""

from dataclasses import dataclass

from sealroom.report.figures import figures_of
from sealroom.report.overview import Overview
from sealroom.report.render import render, render_sections


@dataclass(frozen=True)
class Report:
    html: str
    fault: Exception | None
    """What went wrong in the study's figures, if anything did. The page says so too."""


def report_of(run: Overview) -> Report:
    figures = figures_of(run.evidence)
    return Report(render("report.html", run=run, sections=render_sections(run=run, figures=figures)), figures.fault)
