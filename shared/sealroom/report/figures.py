"""Running a study's `figures`. Whatever goes wrong in there, the rest of the report is still written."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import islice
from typing import Any

from markupsafe import Markup

from sealroom._base.errors import EvidenceError, InputError, JobError
from sealroom.evaluation.evidence import Evidence
from sealroom.report.blocks import Block, Note, Plot, Scrubber, Table
from sealroom.report.layout import single_values
from sealroom.report.render import render
from sealroom.study.criteria import Criterion
from sealroom.study.definition import function

MAX_SCORE_ROWS, MAX_SCORE_COLUMNS = 40, 6


@dataclass
class Drawn:
    block: Block
    kind: str
    body: Markup
    number: int | None = None
    """A note has none."""

    def shows(self, criterion: Criterion) -> bool:
        return self.kind != "note" and self.block.shows(criterion.name)


@dataclass
class Figures:
    blocks: list[Drawn] = field(default_factory=list)
    lead: Drawn | None = None
    """The first that shows a criterion which decided the verdict. It is Figure 1, and opens the report."""
    in_lead: list[Criterion] = field(default_factory=list)
    """The deciding criteria that it shows."""
    fault: Exception | None = None
    """What stopped the study's function. The blocks before it are kept."""
    absent: str = ""
    """Why the study's own figures were not drawn, if it may have some."""

    def showing(self, criterion: Criterion) -> list[Drawn]:
        return [drawn for drawn in self.blocks if drawn.shows(criterion)]

    @property
    def unused_settings(self) -> list[str]:
        return [key for drawn in self.blocks if isinstance(drawn.block, Note) for key in drawn.block.unused]


def figures_of(evidence: Evidence, deciding: Sequence[Criterion] = (), *, absent: str = "") -> Figures:
    """Draw the study's figures, or else a table of the scores. There are none before the decision.

    `absent` is a reason not to run the study's code.
    """
    if not evidence.revision.decision:
        return Figures()
    figures = Figures(absent=absent if not evidence.source or "figures" in evidence.source.parts else "")
    try:
        for block in () if absent else blocks_of(evidence):
            figures.blocks.append(_draw(block))
    except ModuleNotFoundError as missing:
        figures.fault = InputError(f"drawing them needs {missing.name}, which is not installed")
    except Exception as fault:
        figures.fault = fault
    if not figures.blocks:
        with suppress(EvidenceError):  # The page says so beside the verdict.
            figures.blocks += map(_draw, _scores(evidence))
    figures.lead = next((drawn for criterion in deciding for drawn in figures.showing(criterion)), None)
    figures.in_lead = list(filter(figures.lead.shows, deciding)) if figures.lead else []
    figures.blocks.sort(key=lambda drawn: drawn is not figures.lead)
    for number, drawn in enumerate((drawn for drawn in figures.blocks if drawn.kind != "note"), 1):
        drawn.number = number
    return figures


def _draw(block: object) -> Drawn:
    parts: dict[str, Any]
    match block:
        case Plot():
            from sealroom.report.plots import draw_legend, draw_panels

            kind, parts = "plot", {"legend": draw_legend(block), "panels": draw_panels(block)}
        case Scrubber():
            from sealroom.report.tracks import draw_track

            kind, parts = "scrubber", {"tracks": map(draw_track, block.tracks)}
        case Table() | Note():
            kind, parts = "table" if isinstance(block, Table) else "note", {}
        case _:
            raise JobError(f"figures must yield a Plot, Scrubber, Table or Note, not {type(block).__name__}")
    return Drawn(block, kind, render(f"blocks/{kind}.html", block=block, **parts))


def blocks_of(evidence: Evidence) -> Iterator[object]:
    """The study's blocks, or the default plots if it has none. The house style holds until the last has been drawn."""
    if (own := evidence.study.figures) or find_spec("matplotlib"):
        from sealroom.report.plots import house_style

        with house_style():
            yield from function(own or "sealroom.report.defaults:figures")(evidence.protocol, evidence)


def recorded_scores(evidence: Evidence) -> dict[str, dict[str, Any]]:
    """Under each phase's title, each fit's score by its ID, or None if it failed for good. This needs no study."""
    revision = evidence.revision
    scores = {fit: evidence.document(scored.report) for fit, scored in revision.scores.items()}
    scores |= {fit: score for fit, score in evidence.owner_reports.items() if fit in revision.fits}
    scores |= {fit: None for fit in revision.failed_jobs if revision.final_failure(fit)}
    titled: dict[str, dict[str, Any]] = {}
    for fit, score in sorted(scores.items()):
        titled.setdefault(scores_title(evidence, fit.partition("/")[0]), {})[fit] = score
    return titled


def scores_title(evidence: Evidence, phase: str | None, check: str | None = None) -> str:
    """A title that says which data the scores are on. A check that is given no dataset has no phase."""
    description = evidence.source.description if evidence.source else None
    data = description.scored_on.get(phase, phase) if description and phase else phase
    return "Scores" + f" on {data} data" * bool(data) + f" from {check}" * (check not in (None, data))


def _scores(evidence: Evidence) -> Iterator[Table]:
    """The single values in the fits' scores, if they have any."""
    for title, scores in recorded_scores(evidence).items():
        rows = {fit: single_values(score) for fit, score in islice(scores.items(), MAX_SCORE_ROWS)}
        if columns := list(islice({name: None for row in rows.values() for name in row}, MAX_SCORE_COLUMNS)):
            more = f" These are the first {len(rows)} of {len(scores):,}." if len(rows) < len(scores) else ""
            yield Table(
                title=title,
                caption=f"A fit is named by its phase, its dataset's seed and its arm.{more}",
                columns=["Fit", *columns],
                rows=[[fit, *map(row.get, columns)] for fit, row in rows.items()],
                criteria=["*"],
            )
