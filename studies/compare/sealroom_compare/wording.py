"""A comparison's rules and results in sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

from sealroom_compare.protocol import Claim, CompareProtocol

METHODS = {
    "paired_t": "a t interval, paired by seed",
    "welch": "Welch's t interval",
    "paired_permutation": "a permutation test, paired by seed",
    "permutation": "a permutation test",
    "paired_iqm_bootstrap": "a stratified bootstrap of the interquartile mean, paired by seed",
    "iqm_bootstrap": "a stratified bootstrap of the interquartile mean",
}
LOGS = "What each command printed is under roles/*/logs in the run's folder."
COVERAGE = (
    "An interval covers the variation from one training seed to another, on this test data and with the chosen "
    "settings. It does not cover new test data, or another search."
)


def stated(claim: Claim) -> str:
    metric = claim.metric + " (lower is better)" * claim.lower_is_better
    if claim.within:
        return f"{claim.better} and {claim.than} are within {claim.margin:g} of each other in {metric}"
    if claim.no_worse_by:
        return f"{claim.better} is less than {claim.margin:g} behind {claim.than} in {metric}"
    return f"{claim.better} beats {claim.than} in {metric}" + f" by more than {claim.margin:g}" * bool(claim.margin)


def pass_rules(protocol: CompareProtocol) -> Iterator[str]:
    several = len(protocol.datasets) > 1
    for arm in filter(protocol.trials_of, protocol.arms):
        yield (
            f"{arm} takes the best of {protocol.candidates_of(arm)} combinations of settings, "
            f"by {protocol.search_metric[0]} on the validation data. One whose trial fails or diverges is not chosen."
        )
    seeds = len(protocol.final_seeds)
    yield f"Each arm is trained on {seeds} seeds. Settings and weights are frozen before any test score."
    for number, claim in enumerate(protocol.claims, 1):
        method = "paired_" * claim.test.startswith("paired") + "iqm_bootstrap" if several else claim.test
        failed = "makes it inconclusive" if claim.if_failed is None else f"counts as {claim.if_failed:g}"
        yield f"Claim {number}: {stated(claim)}. It is tested by {METHODS[method]}. A failed seed {failed}."
    holm = ", with Holm's correction over the claims" * (len(protocol.claims) > 1)
    yield (
        f"A claim is SUPPORTED if all of its interval fits it, REFUTED if none does, and otherwise INCONCLUSIVE. "
        f"Alpha is {protocol.alpha:g}{holm}."
    )
    yield "The verdict is REFUTED if any claim is, SUPPORTED if all are, and otherwise INCONCLUSIVE."


def explanation(protocol: CompareProtocol, results: Sequence[dict[str, Any]]) -> str:
    sentences = [_outcome(claim, result) for claim, result in zip(protocol.claims, results, strict=True)]
    if len({protocol.candidates_of(arm) for arm in protocol.arms}) > 1:
        sizes = ", ".join(f"{arm} {protocol.candidates_of(arm)}" for arm in protocol.arms)
        sentences.append(f"The arms were tuned unequally, over these numbers of settings: {sizes}.")
    return " ".join(sentences)


def _outcome(claim: Claim, result: dict[str, Any]) -> str:
    start = f"The claim that {stated(claim)} is {result['outcome'].lower()}"
    if result["difference"] is None:
        return f"{start}, because {result['failed_seeds']} of its fits failed or diverged."
    lead = f"{start}: on the test data, the lead of {claim.better} is {result['difference']:.4g}"
    if result["interval"] is None:
        return f"{lead}, and there are too few seeds for an interval."
    low, high = result["interval"]
    if low == high:
        return f"{lead}. That did not vary with the seed, so the interval is a point and shows no uncertainty."
    return f"{lead}, with a {100 * result['confidence']:.4g}% interval over seeds of {low:.4g} to {high:.4g}."
