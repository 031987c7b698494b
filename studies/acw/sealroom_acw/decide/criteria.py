"""The preregistered pass and kill criteria, one row each."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from operator import attrgetter
from statistics import median

from sealroom.author import Comparison, Criterion, as_written
from sealroom_acw.decide.findings import Findings
from sealroom_acw.plan import clears
from sealroom_acw.protocol import AcwProtocol
from sealroom_acw.reports import Score


@dataclass(frozen=True)
class DomainRule:
    """Something that the treatment has to achieve on one domain."""

    name: str
    measure: Callable[[Score], Fraction]
    comparison: Comparison
    threshold: Fraction | float
    description: str

    def holds(self, score: Score) -> bool:
        return Criterion.of(self.name, self.measure(score), self.comparison, self.threshold).passed


def validity(found: Findings) -> list[Criterion]:
    """The rules that show the experiment was sound. If any fails, the study says nothing about its hypothesis."""
    protocol = found.protocol
    scores = [score for by_domain in found.scores.values() for score in by_domain.values()]
    pilot = found.curricula.faults(protocol) if found.curricula else None
    compiled = _sum(report.wrong_answers for report in found.compiled.values())
    writes = _sum(score.legal_writes.misses for score in scores if score.legal_writes)
    leaks = _sum(score.interventions.source_swap.misses for score in scores if not protocol.arm(score.arm).keeps_source)
    must_be_zero = [
        ("affine_control", found.affine.failures, "failures of the exact affine control"),
        ("pilot_agreement", pilot, "differences or gaps among the pilot's replicas"),
        ("compiled_control", compiled, "wrong answers from the compiled sparse-register control"),
        ("evidence_complete", len(found.defects), "missing or duplicate reports, checkpoints or resource fields"),
        ("label_counts", len(found.mischarged), "fits charged for other labels than the protocol declares"),
        ("illegal_writes", writes, "addressed updates that changed another register"),
        ("source_leaks", leaks, "answers that changed with a source that should have been deleted"),
    ]
    if found.scored_twice is not None:
        differing = _sum(not same for same in found.scored_twice.values())
        must_be_zero.append(("score_agreement", differing, "fits whose two scores differ in any byte"))
    return [
        *(Criterion.of(name, count, "==", 0, text) for name, count, text in must_be_zero),
        _direct_state_gate(found),
    ]


def hypothesis(found: Findings) -> Iterator[Criterion]:
    """The rules that test the hypothesis, which stands only if all pass."""
    protocol, bars = found.protocol, found.protocol.thresholds
    rules, treatment = list(domain_rules(protocol)), protocol.arm_in("treatment")
    development, confirmation = found.of(treatment, "development"), found.of(treatment, "confirmation")
    for rule in rules:
        # The worst over all development domains, and as many of the best confirmation domains as have to pass.
        higher_is_better = rule.comparison == ">="
        best = sorted(map(rule.measure, confirmation), reverse=higher_is_better)[: bars.confirmation_domains]
        worst = (min if higher_is_better else max)([*map(rule.measure, development), *best], default=None)
        what = f"{rule.description}, for {treatment} on the deciding domain"
        yield Criterion.of(rule.name, worst, rule.comparison, rule.threshold, what, percent=True)

    for phase, scores, needed in (
        ("development", development, len(protocol.seeds.development)),
        ("confirmation", confirmation, bars.confirmation_domains),
    ):
        passing = _sum(all(rule.holds(score) for rule in rules) for score in scores)
        what = f"{phase} domains on which {treatment} meets every bar above"
        yield Criterion.of(f"{phase}_domains", passing, ">=", needed, what)

    primary = endpoint(found, treatment)
    controls = [figure for arm in protocol.arms_in("control") if (figure := endpoint(found, arm)) is not None]
    margin = primary - max(controls) if primary is not None and controls else None
    depth = protocol.evaluation.primary_depth
    what = f"state exactness of {treatment} at depth {depth}: the median over confirmation domains"
    yield Criterion.of("primary_endpoint", primary, ">=", bars.primary, what, percent=True)
    what = f"the lead of {treatment} over the best control, in that median"
    yield Criterion.of("control_margin", margin, ">=", bars.margin, what, percent=True)
    what = "the same lead, against the band that counts as a tie"
    yield Criterion.of("no_control_tie", margin, ">", bars.tie, what, percent=True)


def domain_rules(protocol: AcwProtocol) -> Iterator[DomainRule]:
    bars, metrics = protocol.thresholds, {"scalar": "scalar accuracy", "exact": "state exactness"}

    def at(depth: int, metric: str) -> Callable[[Score], Fraction]:
        return lambda score: getattr(score.at(depth), metric)

    def new_reader(metric: str) -> Callable[[Score], Fraction]:
        return lambda score: min(getattr(depth.new_reader, metric) for depth in score.depths)

    for bar, (metric, text) in product(bars.depths, metrics.items()):
        what = f"{text} at depth {bar.depth}"
        yield DomainRule(f"depth_{bar.depth}_{metric}", at(bar.depth, metric), ">=", getattr(bar, metric), what)
    donor, shuffled = attrgetter("interventions.donor.scalar"), attrgetter("interventions.shuffled.scalar")
    ceiling = Fraction(1, protocol.domain.field_size) + as_written(bars.shuffled_above_chance)
    yield DomainRule("donor_following", donor, ">=", bars.donor, "answers that follow a donor's packet")
    yield DomainRule("shuffled_packets", shuffled, "<=", ceiling, "answers still right after packets are shuffled")
    for metric, text in metrics.items():
        what = f"a new reader's {text} at its worst depth"
        yield DomainRule(f"new_reader_{metric}", new_reader(metric), ">=", getattr(bars.new_reader, metric), what)
    event_words = {
        "equivalent_words": "pairs of event words with one outcome after which every answer is the same",
        "distinct_words": "pairs of event words with different outcomes that some answer tells apart",
    }
    for name, what in event_words.items() if protocol.full_rules else ():
        yield DomainRule(name, attrgetter(f"interventions.{name}.share"), ">=", 1, what)


def endpoint(found: Findings, arm: str) -> Fraction | None:
    """An arm's median state exactness over the confirmation domains, at the primary depth."""
    figures = [score.at(found.protocol.evaluation.primary_depth).exact for score in found.of(arm, "confirmation")]
    return median(figures) if figures else None


def _direct_state_gate(found: Findings) -> Criterion:
    protocol, bar = found.protocol, found.protocol.thresholds.gate
    gate = [score.at(bar.depth) for score in found.of(protocol.arm_in("gate"), "development")]
    return Criterion(
        name="direct_state_gate",
        passed=len(gate) == len(protocol.seeds.development) and all(clears(accuracy, bar) for accuracy in gate),
        value=_pair(min(a.scalar for a in gate), min(a.exact for a in gate)) if gate else None,
        threshold=_pair(as_written(bar.scalar), as_written(bar.exact)),
        description=f"scalar accuracy / state exactness at depth {bar.depth}, for the gate on its worst domain",
    )


def _pair(scalar: Fraction, exact: Fraction) -> str:
    """Two shares as percentages, rounded down so that a near miss never looks like a pass."""
    return " / ".join(f"{math.floor(share * 10_000) / 100:g}%" for share in (scalar, exact))


def _sum(counts: Iterable[int]) -> int | None:
    """The sum, or None if nothing was counted."""
    listed = list(counts)
    return sum(listed) if listed else None
