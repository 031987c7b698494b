"""The verdict: INVALID if the experiment itself failed, and otherwise GO or NO_GO."""

from sealroom.author import Conclusion, Criterion, Evidence, of_kind, verdict_of
from sealroom_acw.decide import criteria
from sealroom_acw.decide.findings import Findings
from sealroom_acw.decide.results import results_of
from sealroom_acw.protocol import AcwProtocol

LIMIT = "At most, a pass here shows learned memory: not reasoning, and not that the method is new."
SUPERVISION = (
    "This protocol supervises the packet with inferred states, which the preregistration forbids, "
    "so it cannot admit the sidecar."
)


def decide(protocol: AcwProtocol, evidence: Evidence) -> Conclusion:
    found = Findings.gather(protocol, evidence)
    validity, hypothesis = of_kind("validity", criteria.validity(found)), list(criteria.hypothesis(found))
    verdict, failed = verdict_of({"INVALID": validity, "NO_GO": hypothesis})
    # `verify` compares the sentence too, so runs under version 1 keep theirs.
    supervised = protocol.full_rules and protocol.supervises_packet
    if verdict == "INVALID":
        explanation = f"The study says nothing about its hypothesis, because {_why(failed[0], found)}."
    elif failed:
        opening = "The controls and the gate passed" if supervised else "The experiment was sound"
        explanation = (
            f"{opening}, but the addressed packet missed {len(failed)} of its {len(hypothesis)} "
            f"preregistered criteria, starting with {failed[0].name}."
        )
    else:
        explanation = (
            f"The addressed packet learned the hidden state from {'inferred states' if supervised else 'answers alone'}"
            ", on public and sealed domains, and beat every equal-label control by the preregistered margin."
        )
    if supervised:
        explanation += f" {SUPERVISION}"
    if protocol.full_rules:
        explanation += f" {LIMIT}"
    return Conclusion(
        verdict=verdict, explanation=explanation, criteria=(*validity, *hypothesis), results=results_of(found)
    )


def _why(broken: Criterion, found: Findings) -> str:
    if found.defects and (broken.name == "evidence_complete" or broken.value is None):
        return f"its evidence is defective ({found.defects[0]})"
    if broken.name == "direct_state_gate":
        return (
            "even the arm that was given the true states failed to learn the task "
            f"(scalar accuracy / state exactness {broken.value}, where {broken.threshold} was required)"
        )
    return f"it allows no {broken.description} and counted {broken.value}"
