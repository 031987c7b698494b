"""Figures that most studies want: a dot for each seed, and learning curves."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes

from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import PlanState, plan_of
from sealroom.ledger.curves import Curves, Point
from sealroom.report.blocks import PALETTE, Plot
from sealroom.report.figures import scores_title
from sealroom.report.layout import single_values
from sealroom.report.plots import panel
from sealroom.study.plan import Check, Fit

MAX_PANELS, MAX_GROUPS, MAX_LINES = 6, 24, 20
_LARGEST = 1e300  # Beyond this, Matplotlib's own arithmetic overflows.
_CHARACTERS_PER_INCH, _CHARACTERS_ACROSS, _CHARACTERS_UPRIGHT = 14, 50, 36

T = TypeVar("T")


def dots(scores: Mapping[str, Sequence[float | None]], title: str = "", *, y: str = "") -> Axes:
    """A panel with a dot for each value of each group, and a bar at their mean. Its labels count missing values."""
    known = [[float(value) for value in map(_drawable, values) if value is not None] for values in scores.values()]
    labels = [_label(name, len(scores[name]) - len(drawn)) for name, drawn in zip(scores, known, strict=True)]
    longest = max((len(line) for label in labels for line in label.split("\n")), default=0)
    upright = longest * len(labels) > _CHARACTERS_ACROSS
    height = 2.7 + upright * longest / _CHARACTERS_PER_INCH
    axes = panel(title, y=y, width="full" if len(labels) > len(PALETTE) else "half", height=height)
    for place, (values, colour) in enumerate(zip(known, cycle(PALETTE))):
        if values:
            axes.plot(place + np.linspace(-0.15, 0.15, len(values) + 2)[1:-1], values, "o", color=colour, alpha=0.8)
            axes.plot([place - 0.25, place + 0.25], [np.mean(values)] * 2, color="grey", label="mean")
    axes.set_xticks(range(len(labels)), labels, rotation=90 * upright)
    axes.set_xlim(-0.6, len(labels) - 0.4)
    return axes


def curves(runs: Mapping[str, Sequence[Sequence[Point]]], title: str = "", *, x: str = "Step", y: str = "") -> Axes:
    """A panel with a line for each run of each group. A run is a list of (step, value), where None leaves a gap."""
    axes = panel(title, x=x, y=y)
    for (name, each), colour in zip(runs.items(), cycle(PALETTE)):
        for points in filter(len, each):
            drawn = np.array([(step, _drawable(value)) for step, value in points], float)
            axes.plot(*drawn.T, "-" if len(points) > 1 else ".", color=colour, alpha=0.7, label=name)
    return axes


def scored_cells(evidence: Evidence, plan: PlanState) -> dict[str, list[Fit | Check]]:
    """The scored fits, and the checks that score one fit at a time, as on a holdout, by the title of their scores."""
    titled = defaultdict[str, list[Fit | Check]](list)
    for cell in {cell.id: cell for cell in plan.cells.values() if isinstance(cell, Fit | Check)}.values():
        if isinstance(cell, Fit) and cell.scored:
            titled[scores_title(evidence, cell.domain.phase)].append(cell)
        elif isinstance(cell, Check) and sum(fit.replicas for fit in cell.fits) == 1:
            titled[scores_title(evidence, cell.domain.phase if cell.domain else None, cell.name)].append(cell)
    return titled


def score_plots(evidence: Evidence) -> Iterator[Plot]:
    """A dot for each fit in each number of its score, by arm. Each phase has a plot, and so has a holdout."""
    for title, cells in scored_cells(evidence, plan_of(evidence)).items():
        scored: list[tuple[Fit, dict[str, float]]] = []
        for cell in cells:
            fit = cell if isinstance(cell, Fit) else cell.fits[0]
            scored.append((fit, {} if evidence.failure(fit) else single_values(evidence.report(cell))))
        groups, remark = _grouped(scored, MAX_GROUPS)
        panels = [
            dots({group: [score.get(name) for score in scores] for group, scores in groups.items()}, y=str(name))
            for name in islice({name: None for _, score in scored for name in score}, MAX_PANELS)
        ]
        if panels:
            yield Plot(title=title, caption=f"A dot for each fit.{remark}", panels=panels, criteria=["*"])


def learning_curves(evidence: Evidence) -> Iterator[Plot]:
    """A line for each fit in each series that it gave `job.log`, by arm. Each phase has a plot."""
    phases = defaultdict[str, list[tuple[Fit, str]]](list)
    for fit in {cell.id: cell for cell in plan_of(evidence).cells.values() if isinstance(cell, Fit)}.values():
        if (recorded := evidence.revision.fits.get(fit.replica_ids[0])) and recorded.curves:
            phases[fit.domain.phase].append((fit, recorded.curves))
    for phase, logged in phases.items():
        groups, remark = _grouped(logged, len(PALETTE))
        by_series: dict[str, dict[str, list[list[Point]]]] = defaultdict(lambda: defaultdict(list))
        for group, digests in groups.items():
            for digest in digests[:MAX_LINES]:
                for name, points in Curves.model_validate_json(evidence.read(digest)).series.items():
                    by_series[name][group].append(points)
        if panels := [curves(runs, y=name) for name, runs in islice(by_series.items(), MAX_PANELS)]:
            remark += f" Only the first {MAX_LINES} fits of each are shown." * (
                max(map(len, groups.values())) > MAX_LINES
            )
            caption = f"A line for each fit, as the fit itself reported it.{remark}"
            yield Plot(title=f"Learning curves on {phase} data", caption=caption, label="diagnostic", panels=panels)


def figures(_: Any, evidence: Evidence) -> Iterator[Plot]:
    """What a study without `figures` of its own gets."""
    yield from score_plots(evidence)
    yield from learning_curves(evidence)


def _grouped(items: Sequence[tuple[Fit, T]], most: int) -> tuple[dict[str, list[T]], str]:
    """By arm and variant, or by arm alone if those are too many; and what a caption has to say about that."""
    pooled = len({(fit.arm, fit.variant) for fit, _ in items}) > most and any(fit.variant for fit, _ in items)
    groups = defaultdict[str, list[T]](list)
    for fit, item in items:
        groups[fit.arm if pooled or not fit.variant else f"{fit.arm} {fit.variant}"].append(item)
    remark = " All settings of an arm are shown together." * pooled
    remark += f" These are the first {most} of {len(groups):,} arms." * (len(groups) > most)
    return dict(islice(groups.items(), most)), remark


def _label(name: str, missing: int) -> str:
    return textwrap.fill(name, _CHARACTERS_UPRIGHT) + f"\n({missing} without a value)" * bool(missing)


def _drawable(value: float | None) -> float | None:
    return value if value is not None and abs(value) < _LARGEST else None
