"""Each claim's outcome from the test scores, and the verdict from all of them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sealroom import stats
from sealroom.author import Conclusion, Criterion, Evidence, Fit, JobError
from sealroom_compare import wording
from sealroom_compare.plan import candidates, final_fits, select, test_of, validation_score, value_in
from sealroom_compare.protocol import Claim, CompareProtocol

Scores = dict[str, dict[str, list[float | None]]]
"""By arm and dataset, in the order of the seeds. None stands for a seed that failed or diverged."""

_UNTESTABLE = partial(stats.compare, [0.0, 1.0], [1.0, 0.0])
"""Its p-value is 1. It stands in for a claim that cannot be tested, which still counts in Holm's correction."""


def decide(protocol: CompareProtocol, evidence: Evidence) -> Conclusion:
    fits = {
        arm: {name: final_fits(protocol, evidence, name, arm) for name in protocol.datasets} for arm in protocol.arms
    }
    scores = [_scores(evidence, fits, claim) for claim in protocol.claims]
    if all(value is None for each in scores for value in _values(each)):
        raise JobError(f"no evaluation on the test data gave a finite score. {wording.LOGS}")
    tests = [_test(protocol, claim, each) for claim, each in zip(protocol.claims, scores, strict=True)]
    contrasts = stats.holm([test or _UNTESTABLE for test in tests], protocol.alpha)
    claims, criteria = [], list[Criterion]()
    for number, (claim, each, test, contrast) in enumerate(
        zip(protocol.claims, scores, tests, contrasts, strict=True), 1
    ):
        claims.append(_result(protocol, claim, each, contrast if test else None))
        criteria += _criteria(f"claim_{number}", claim, claims[-1])
    outcomes = {claim["outcome"] for claim in claims}
    trials = {arm: protocol.candidates_of(arm) for arm in protocol.arms}
    fair = "The most combinations of settings that an arm could choose from, against the fewest"
    criteria.append(Criterion.of("equal_search", max(trials.values()), "==", min(trials.values()), fair, "descriptive"))
    return Conclusion(
        verdict="REFUTED" if "REFUTED" in outcomes else "INCONCLUSIVE" if "INCONCLUSIVE" in outcomes else "SUPPORTED",
        explanation=wording.explanation(protocol, claims),
        criteria=tuple(criteria),
        results={
            "claims": claims,
            "seeds": protocol.final_seeds,
            "settings": _by_dataset(protocol, select(protocol, evidence)),
            "search": list(_trials(protocol, evidence)),
        },
    )


def _scores(evidence: Evidence, fits: dict[str, dict[str, list[Fit]]], claim: Claim) -> Scores:
    def value(fit: Fit) -> float | None:
        report = None if evidence.failure(fit) else evidence.report(test_of(fit))
        return value_in({"metrics": report} if report and evidence.protocol.test_owner else report, claim.metric)

    return {
        arm: {name: list(map(value, each)) for name, each in fits[arm].items()} for arm in (claim.better, claim.than)
    }


def _test(protocol: CompareProtocol, claim: Claim, scores: Scores) -> Callable[..., stats.Contrast] | None:
    """The claim's test, which lacks only its alpha. None if a seed failed and the claim says nothing of that."""
    if claim.if_failed is None and None in _values(scores):
        return None
    first, second = (
        {
            name: [claim.if_failed or 0.0 if value is None else value for value in each]
            for name, each in by_dataset.items()
        }
        for by_dataset in scores.values()
    )
    terms: dict[str, Any] = {
        "hypothesis": claim.hypothesis,
        "margin": claim.margin,
        "lower_is_better": claim.lower_is_better,
    }
    if len(protocol.datasets) > 1:
        return partial(stats.compare_across_datasets, first, second, paired=claim.test.startswith("paired"), **terms)
    return partial(stats.compare, *first.values(), *second.values(), test=claim.test, **terms)


def _values(scores: Scores) -> list[float | None]:
    return [value for by_dataset in scores.values() for each in by_dataset.values() for value in each]


def _result(protocol: CompareProtocol, claim: Claim, scores: Scores, contrast: stats.Contrast | None) -> dict[str, Any]:
    figures = ("difference", "interval", "confidence", "p", "p_adjusted", "method")
    return {
        **claim.model_dump(include={"metric", "better", "than", "lower_is_better"}),
        "hypothesis": claim.hypothesis,
        "margin": claim.margin,
        "outcome": contrast.outcome if contrast else "INCONCLUSIVE",
        **{name: getattr(contrast, name, None) for name in figures},
        "seeds_needed": stats.seeds_needed(contrast) if contrast else None,
        "failed_seeds": _values(scores).count(None),
        "per_seed": {arm: _by_dataset(protocol, by_dataset) for arm, by_dataset in scores.items()},
    }


def _criteria(name: str, claim: Claim, result: dict[str, Any]) -> Iterator[Criterion]:
    ends: Any = result["interval"] or (None, None)
    low, high = ends
    lead = f"the lead of {claim.better} over {claim.than} in {claim.metric} on the test data"
    bound = claim.margin if claim.hypothesis == "superiority" else -claim.margin
    yield Criterion.of(f"{name}_lower_end", low, ">", bound, f"The lower end of the interval for {lead}")
    if claim.hypothesis == "equivalence":
        yield Criterion.of(f"{name}_upper_end", high, "<", claim.margin, f"The upper end of the interval for {lead}")
    if result["outcome"] == "REFUTED":
        refuting = f"end of the interval for {lead}. Even this misses the margin, which refutes the claim"
        yield (
            Criterion.of(f"{name}_not_refuted", high, ">=", bound, f"The upper {refuting}")
            if high < bound
            else Criterion.of(f"{name}_not_refuted", low, "<=", claim.margin, f"The lower {refuting}")
        )
    counted = "" if claim.if_failed is None else f", each counted as {claim.if_failed:g}"
    what = f"Fits of {claim.better} and {claim.than} that failed or diverged{counted}"
    yield Criterion.of(
        f"{name}_failed_seeds", result["failed_seeds"], "==", 0, what, "descriptive" if counted else "validity"
    )


def _trials(protocol: CompareProtocol, evidence: Evidence) -> Iterator[dict[str, Any]]:
    for dataset in protocol.datasets:
        for arm in protocol.arms:
            for settings, trials in candidates(protocol, dataset, arm):
                score = validation_score(protocol, evidence, trials)
                yield {"dataset": dataset, "arm": arm, "settings": settings, "validation": score}


def _by_dataset(protocol: CompareProtocol, values: dict[str, Any]) -> Any:
    """The one dataset's value, or all of them by name."""
    return values if len(protocol.datasets) > 1 else next(iter(values.values()))
