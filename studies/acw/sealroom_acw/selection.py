"""The arm-selection record that the freeze binds (protocol section 5B)."""

from fractions import Fraction
from statistics import median
from typing import Any

from sealroom.evidence import Evidence
from sealroom_acw.plan import development_domains, scored_fits
from sealroom_acw.protocol import AcwProtocol
from sealroom_acw.reports import Score


def select(protocol: AcwProtocol, evidence: Evidence) -> dict[str, Any]:
    """Rank the comparable arms on development. It is a record only: every scored arm goes on to confirmation."""
    depth, fits = protocol.evaluation.primary_depth, scored_fits(protocol, development_domains(protocol))

    def medians(arm: str) -> tuple[Fraction, Fraction]:
        scores = [Score.model_validate(evidence.report(fit)).at(depth) for fit in fits if fit.arm == arm]
        return median(score.exact for score in scores), median(score.scalar for score in scores)

    figures = {arm: medians(arm) for arm in sorted(protocol.arms_in("treatment", "uniform", "control"))}
    ranking = sorted(figures, key=figures.__getitem__, reverse=True)
    return {
        "depth": depth,
        "selected": ranking[0],
        "ranking": [
            {"arm": arm, "state_exactness": float(figures[arm][0]), "scalar_accuracy": float(figures[arm][1])}
            for arm in ranking
        ],
        "confirmation_arms": [arm.name for arm in protocol.arms if arm.role != "gate"],
    }
