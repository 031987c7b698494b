"""ACW's part of the report. Every seed is shown, and no depths are pooled."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import product
from operator import attrgetter
from statistics import median
from typing import Any, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from sealroom.author import Evidence, Phase, as_written
from sealroom.report.blocks import PALETTE, Block, Plot, Table
from sealroom.report.plots import panel
from sealroom_acw.architecture import PARTS
from sealroom_acw.decide.criteria import domain_rules, validity
from sealroom_acw.decide.findings import Findings
from sealroom_acw.decide.results import PHASES
from sealroom_acw.plan import scored_fits
from sealroom_acw.protocol import AcwProtocol
from sealroom_acw.reports import Measurements, PartScore, Score, Tally
from sealroom_acw.settings import Role

BLUE, ORANGE, GREY = PALETTE[0], PALETTE[1], PALETTE[-1]
METRICS = {"scalar": ("Scalar accuracy", BLUE), "exact": ("State exactness", ORANGE)}
BY_PHASE: dict[Phase, dict[str, Any]] = {
    "development": {"marker": "o", "markersize": 3, "linewidth": 0.9, "clip_on": False},
    "confirmation": {"marker": "^", "markerfacecolor": "none", "linestyle": "--", "linewidth": 0.9, "clip_on": False},
}
# Where two lines coincide, the thin one lies on the wide one.
WIDE: dict[str, Any] = {"linewidth": 3, "alpha": 0.3}
LOSS_LINES: dict[Phase, dict[str, Any]] = {"development": WIDE, "confirmation": {"linewidth": 0.7}}
CHANCE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1, "label": "Chance"}
THRESHOLD: dict[str, Any] = {"color": "black", "linewidth": 0.9, "label": "Threshold"}
INTERVENTIONS = {
    "donor_following": "Answers that follow a donor's packet",
    "shuffled_packets": "Answers still right with packets shuffled (must stay low)",
    "new_reader_scalar": "New reader: scalar accuracy at its worst depth",
    "new_reader_exact": "New reader: state exactness at its worst depth",
}


def figures(protocol: AcwProtocol, evidence: Evidence) -> Iterator[Block]:
    found = Findings.gather(protocol, evidence)
    names = [arm for role in get_args(Role) for arm in protocol.arms_in(role) if found.scores[arm]]
    if not names:
        return
    yield _gate(found)
    if found.diagnoses:
        yield _diagnosis(found)
    yield _accuracy_by_depth(found, names)
    yield _endpoint(found, names)
    yield _medians(found, names)
    yield _loss(found, names)
    yield _label_efficiency(found)
    yield _interventions(found, names)
    yield _structure(found, names)
    yield _exact_controls(found)
    yield _resources(found, names, evidence)


def _gate(found: Findings) -> Plot:
    protocol, panels = found.protocol, []
    bar, scores = protocol.thresholds.gate, found.scores[protocol.arm_in("gate")]
    for metric, (name, _) in METRICS.items():
        axes = _rows_of_shares(name, [f"Domain {domain.seed}" for domain in scores])
        shares = [getattr(score.at(bar.depth), metric) for score in scores.values()]
        axes.plot(shares, range(len(shares)), "o", color=BLUE, markersize=6, label="The gate")
        axes.axvline(getattr(bar, metric), **THRESHOLD)
        panels.append(axes)
    panels[0].axvline(_chance(found), **CHANCE)
    return Plot(
        title="Can the task be learned from the true states?",
        caption=f"The gate at depth {bar.depth}, on each development domain. Every dot must reach the threshold.",
        panels=panels,
        criteria=["direct_state_gate"],
    )


def _endpoint(found: Findings, arms: Sequence[str]) -> Plot:
    protocol, treatment = found.protocol, found.protocol.arm_in("treatment")
    compared = [arm for arm in arms if arm == treatment or protocol.arm(arm).role == "control"]
    depth, panels = protocol.evaluation.primary_depth, []
    for phase in PHASES:
        axes = _rows_of_shares(phase.capitalize(), compared)
        for row, arm in enumerate(compared):
            shares = [float(score.at(depth).exact) for score in found.of(arm, phase)]
            colour, label = (ORANGE, "The treatment") if arm == treatment else (BLUE, "A control")
            axes.plot(shares, row + _spread(len(shares), 0.4), "o", color=colour, label=f"{label}, on one domain")
        axes.axvline(protocol.thresholds.primary, **THRESHOLD)
        panels.append(axes)
    return Plot(
        title=f"State exactness at depth {depth}: the treatment and its controls",
        caption="In confirmation, the treatment's median must reach the threshold, and lead every control's.",
        panels=panels,
        criteria=["primary_endpoint", "control_margin", "no_control_tie", f"depth_{depth}_exact"],
    )


def _exact_controls(found: Findings) -> Table:
    tests = [test for board in found.affine.boards for width in board.widths.values() for test in width.values()]
    answers = [
        a.answers for report in found.compiled.values() for at in report.depths for a in (at.reader, at.new_reader)
    ]
    examined = {
        "affine_control": ("Affine control", f"{sum(test.total for test in tests):,} cases"),
        "pilot_agreement": ("Pilot", f"{found.curricula.replicas if found.curricula else 0} replicas"),
        "compiled_control": ("Compiled control", f"{sum(answers):,} answers"),
        "evidence_complete": ("Reports", f"{len(found.charges)} fits"),
        "label_counts": ("Labels charged", f"{len(found.charges)} fits"),
    }
    if found.scored_twice is not None:
        examined["score_agreement"] = ("Second scores", f"{len(found.scored_twice)} fits")
    faults = {criterion.name: criterion.value for criterion in validity(found)}
    return Table(
        title="Exact controls",
        caption="Each must have no fault at all.",
        columns=["Control", "Examined", "Faults"],
        rows=[[*row, faults[name]] for name, row in examined.items()],
        criteria=list(examined),
    )


def _diagnosis(found: Findings) -> Table:
    protocol, reports = found.protocol, found.diagnoses.values()
    trained = {part: [report.parts[part] for report in reports] for part in PARTS}
    bar = as_written(protocol.thresholds.gate.scalar)
    short = [part for part, scores in trained.items() if any(score.right.share < bar for score in scores)]
    finding = f"Short of the gate's {_percent(bar)}: the {', the '.join(short)}."
    if not short:
        finding = f"Each part reaches the gate's {_percent(bar)} alone, so they fail only together."

    def row(name: str, scores: Iterable[PartScore]) -> list[str]:
        return [name, *(f"{_percent(score.right.share)} ({score.cross_entropy:.3f})" for score in scores)]

    return Table(
        title="Why the gate failed",
        label="diagnostic",
        caption=(
            "Each part of the gate's model, trained alone on true states and scored on held-out histories: the share "
            f"of its outputs that are right, and its cross-entropy. Guessing gives {_chance(found):.2%} "
            f"({math.log(protocol.domain.field_size):.3f}). {finding} The last row is the limit for any writer that "
            "is linear in the source features. The verdict does not use this table."
        ),
        columns=["Part", *(f"Seed {domain.seed}" for domain in found.diagnoses)],
        rows=[
            *(row(part.capitalize(), scores) for part, scores in trained.items()),
            row("Best possible linear writer", (report.linear_writer for report in reports)),
        ],
    )


def _accuracy_by_depth(found: Findings, arms: Sequence[str]) -> Plot:
    protocol, panels = found.protocol, []
    depths, places = protocol.histories.depths, np.arange(len(protocol.histories.depths))
    for arm in arms:
        role = protocol.arm(arm).role
        axes = _shares(panel(f"{arm} ({role})", x="Depth", width="third", height=1.95))
        axes.set_xticks(places, map(str, depths))
        bars = [protocol.thresholds.gate] if role == "gate" else protocol.thresholds.depths
        shifts = iter(_spread(len(METRICS) * len(PHASES), 0.42))
        for metric, (name, colour) in METRICS.items():
            for phase, shift in zip(PHASES, shifts, strict=False):
                for score in found.of(arm, phase):
                    shares = [getattr(score.at(depth), metric) for depth in depths]
                    axes.plot(places + shift, shares, color=colour, label=f"{name}, {phase}", **BY_PHASE[phase])
            barred, heights = [depths.index(bar.depth) for bar in bars], [getattr(bar, metric) for bar in bars]
            axes.plot(barred, heights, "_", markersize=14, mew=1.4, color=colour, label=f"{name}, threshold")
        axes.axhline(_chance(found), **CHANCE)
        axes.set_xlim(-0.4, len(depths) - 0.6)
        panels.append(axes)
    return Plot(
        title="Accuracy by depth",
        caption=(
            "One line for each domain, shifted sideways so that equal values stay in view. Each history is asked "
            f"{protocol.domain.public_queries} questions. Training saw depths up to {protocol.histories.train_depth}. "
            "The gate has its own thresholds; other panels show the treatment's."
        ),
        panels=panels,
        criteria=["depth_*", "development_domains", "confirmation_domains"],
    )


def _medians(found: Findings, arms: Sequence[str]) -> Table:
    depth, columns = found.protocol.evaluation.primary_depth, list(product(PHASES, METRICS))

    def cell(arm: str, phase: Phase, metric: str) -> str | None:
        shares = [getattr(score.at(depth), metric) for score in found.of(arm, phase)]
        return _percent(median(shares)) if shares else None

    return Table(
        title=f"Medians at depth {depth}",
        caption=f"The treatment's last figure is the primary endpoint. Chance for one answer is {_chance(found):.2%}.",
        columns=["Arm", "Role", *(f"{phase.capitalize()}, {metric}" for phase, metric in columns)],
        rows=[[arm, found.protocol.arm(arm).role, *(cell(arm, *column) for column in columns)] for arm in arms],
    )


def _loss(found: Findings, arms: Sequence[str]) -> Plot:
    panels = []
    for arm in arms:
        axes = panel(arm, x="Updates", width="third", height=1.7)
        for phase, colour in zip(PHASES, (BLUE, ORANGE), strict=True):
            for curve in (score.loss_curve for score in found.of(arm, phase)):
                updates, losses = [point.updates for point in curve], [point.loss for point in curve]
                axes.plot(updates, losses, color=colour, label=f"A {phase} domain", **LOSS_LINES[phase])
        axes.axhline(math.log(found.protocol.domain.field_size), **CHANCE)
        axes.set_ylim(0, 1.08 * axes.dataLim.y1)
        panels.append(axes)
    caption = "Each round adds labels that are new to the arm. An arm with true or inferred states has terms for them."
    return Plot(title="Training loss", caption=caption, panels=panels)


def _label_efficiency(found: Findings) -> Plot:
    protocol = found.protocol
    panels = {metric: _shares(panel(name, x="Labels", height=2.3)) for metric, (name, _) in METRICS.items()}
    curricula = {
        "Random questions": (protocol.arm_in("uniform"), BLUE, WIDE | {"markersize": 7}),
        "Chosen questions (the treatment)": (protocol.arm_in("treatment"), ORANGE, {"zorder": 3}),
    }
    for (metric, axes), (name, (arm, colour, look)), phase in product(panels.items(), curricula.items(), PHASES):
        for score in found.of(arm, phase):
            shares = [getattr(snapshot.accuracy, metric) for snapshot in score.checkpoints]
            axes.plot(
                protocol.labels_by_round, shares, color=colour, label=f"{name}, {phase}", **BY_PHASE[phase] | look
            )
        axes.xaxis.set_major_formatter("{x:,.0f}")
    panels["scalar"].axhline(_chance(found), **CHANCE)
    panels["exact"].axhline(protocol.thresholds.label_efficiency, **THRESHOLD)
    return Plot(
        title="Label efficiency",
        label="secondary",
        caption=(
            f"The treatment at depth {protocol.evaluation.primary_depth} after each round, with chosen and with random "
            "questions. Their label counts are compared only if both cross the threshold."
        ),
        panels=list(panels.values()),
    )


def _interventions(found: Findings, arms: Sequence[str]) -> Plot:
    panels = []
    for rule in (rule for rule in domain_rules(found.protocol) if rule.name in INTERVENTIONS):
        axes = _rows_of_shares(INTERVENTIONS[rule.name], arms)
        for phase, offset in zip(PHASES, (-0.15, 0.15), strict=True):
            points = [(rule.measure(s), row + offset) for row, arm in enumerate(arms) for s in found.of(arm, phase)]
            if points:
                style: dict[str, Any] = BY_PHASE[phase] | {"linestyle": "none", "color": BLUE}
                axes.plot(*zip(*points, strict=True), label=f"A {phase} domain", **style)
        if rule.name != "new_reader_exact":
            axes.axvline(_chance(found), **CHANCE)
        axes.axvline(float(rule.threshold), **THRESHOLD)
        panels.append(axes)
    caption = "Does the packet carry the state? Only the treatment is held to the thresholds."
    return Plot(title="Interventions", caption=caption, panels=panels, criteria=list(INTERVENTIONS))


def _structure(found: Findings, arms: Sequence[str]) -> Table:
    tests: dict[str, Callable[[Score], Tally | None]] = {
        "Unchanged by a source swap": attrgetter("interventions.source_swap"),
        "Equivalent words agree": attrgetter("interventions.equivalent_words"),
        "Distinct words separate": attrgetter("interventions.distinct_words"),
        "Legal writes": attrgetter("legal_writes"),
    }
    return Table(
        title="Structural checks",
        caption="Each arm's worst domain. One that keeps its source may follow it. Only addressed writes are checked.",
        columns=["Arm", *tests],
        rows=[[arm, *(_worst(map(test, found.scores[arm].values())) for test in tests.values())] for arm in arms],
        criteria=["illegal_writes", "source_leaks", "*_words"],
    )


def _resources(found: Findings, arms: Sequence[str], evidence: Evidence) -> Table:
    rows = []
    for arm in arms:
        fits = [fit for fit in scored_fits(found.protocol, list(found.scores[arm])) if fit.arm == arm]
        step = median(Measurements.model_validate(evidence.measurements(f)).training_step.wall_seconds for f in fits)
        used = found.scores[arm][fits[0].domain].resources
        counts = (used.parameters, used.persistent_bytes, used.transient_bytes)
        work = (used.training_step.flops / 1e6, used.inference_batch.flops / 1e6, step * 1e3)
        rows.append([arm, *(f"{count:,}" for count in counts), *(f"{x:,.1f}" for x in (used.semantic_bits, *work))])
    return Table(
        title="What each arm costs",
        caption=(
            f"Bytes and bits are for one history, FLOPs and time for a batch of {used.training_step.batch}. "
            "FLOPs are as the operators declare them on the first seed; time is the median over seeds."
        ),
        columns=[
            *("Arm", "Parameters", "Persistent bytes", "Transient bytes", "Semantic bits"),
            *("Training MFLOPs", "Inference MFLOPs", "Training step, ms"),
        ],
        rows=rows,
    )


def _chance(found: Findings) -> float:
    return 1 / found.protocol.domain.field_size


def _spread(count: int, width: float) -> NDArray[np.float64]:
    """Offsets that keep marks with equal values apart."""
    return np.linspace(-width / 2, width / 2, count) if count > 1 else np.zeros(count)


def _rows_of_shares(title: str, rows: Sequence[str]) -> Axes:
    axes = panel(title, height=0.5 + 0.21 * len(rows))
    axes.set(xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5 - (not rows)))
    axes.set_yticks(range(len(rows)), rows)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _shares(axes: Axes) -> Axes:
    axes.set(ylim=(-0.04, 1.04), yticks=(0, 0.5, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _worst(tallies: Iterable[Tally | None]) -> str | None:
    shares = [tally.share for tally in tallies if tally and tally.total]
    return _percent(min(shares)) if shares else None


def _percent(share: Fraction) -> str:
    """A share as a percentage, rounded down so that 100% means every case."""
    return f"{math.floor(share * 10_000) / 100:.2f}%"
