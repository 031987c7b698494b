"""The report's figures: the claims, each arm's scores, and the search."""

from collections.abc import Iterator
from statistics import fmean, stdev
from typing import Any

from sealroom.author import Evidence
from sealroom.report.blocks import Block, Plot, Table
from sealroom.report.defaults import dots
from sealroom.report.plots import panel
from sealroom_compare import wording
from sealroom_compare.protocol import Claim, CompareProtocol


def figures(protocol: CompareProtocol, evidence: Evidence) -> Iterator[Block]:
    assert evidence.decision
    results = evidence.decision.results
    claims = list(zip(protocol.claims, results["claims"], strict=True))
    p = "p, after Holm" if len(claims) > 1 else "p"
    yield Table(
        title="The claims on the test data",
        caption=f"{wording.COVERAGE} The last column is how many seeds would decide the claim four times in five, "
        "if the observed lead and spread are the true ones.",
        columns=["Claim", "Outcome", "Test lead", "From", "To", "Level", p, "Method", "Seeds needed"],
        rows=[_claim_row(claim, result) for claim, result in claims],
    )
    for number, (claim, result) in enumerate(claims, 1):
        yield _plot(protocol, number, claim, result)
    chosen = _each_dataset(protocol, results["settings"])
    yield _arms(protocol, results["claims"], chosen)
    if results["search"]:
        yield _search(protocol, results["search"], chosen)


def _claim_row(claim: Claim, result: dict[str, Any]) -> list[Any]:
    needed = result["seeds_needed"] or ("over a million" if result["method"] else None)
    figures = result["difference"], *(result["interval"] or (None, None)), result["confidence"], result["p_adjusted"]
    return [wording.stated(claim), result["outcome"], *figures, wording.METHODS.get(result["method"]), needed]


def _plot(protocol: CompareProtocol, number: int, claim: Claim, result: dict[str, Any]) -> Plot:
    scores = {arm: _each_dataset(protocol, result["per_seed"][arm]) for arm in (claim.better, claim.than)}
    panels = [
        dots(
            {arm: by_dataset[dataset] for arm, by_dataset in scores.items()},
            dataset if len(protocol.datasets) > 1 else "Each seed",
            y=f"{claim.metric} on the test data",
        )
        for dataset in protocol.datasets
    ]
    if result["interval"]:
        lead = f"Lead of {claim.better} over {claim.than} on the test data"
        panels.append(axes := panel("The lead, and its interval", x=lead))
        axes.plot(result["interval"], [0, 0], linewidth=3, label="interval")
        axes.plot([result["difference"]], [0], "o", markersize=7, label="lead")
        for sign in {"superiority": [1], "non_inferiority": [-1], "equivalence": [1, -1]}[claim.hypothesis]:
            axes.axvline(sign * claim.margin, linestyle="--", color="grey", label="margin")
        axes.set_yticks([])
    title = f"The claim that {wording.stated(claim)}"
    return Plot(title=title, caption=wording.COVERAGE, panels=panels, criteria=[f"claim_{number}_*"])


def _arms(protocol: CompareProtocol, claims: list[dict[str, Any]], chosen: dict[str, Any]) -> Table:
    scores = {
        (dataset, claim["metric"], arm): values
        for claim in claims
        for arm, per_seed in claim["per_seed"].items()
        for dataset, values in _each_dataset(protocol, per_seed).items()
    }
    rows: list[list[Any]] = []
    for (dataset, metric, arm), values in sorted(scores.items()):
        known = [value for value in values if value is not None]
        spread = fmean(known) if known else None, stdev(known) if len(known) > 1 else None
        rows.append([dataset, arm, _listed(chosen[dataset][arm]), metric, *spread, len(known), values.count(None)])
    return _table(
        protocol,
        ["Arm", "Settings", "Test metric", "Mean", "SD", "Seeds", "Failed"],
        rows,
        title="Test scores by arm",
        caption="The mean and the sample standard deviation over the seeds that did not fail.",
    )


def _search(protocol: CompareProtocol, trials: list[dict[str, Any]], chosen: dict[str, Any]) -> Table:
    rows = [
        [
            trial["dataset"],
            trial["arm"],
            _listed(trial["settings"]),
            "failed" if trial["validation"] is None else trial["validation"],
            _listed(trial["settings"]) == _listed(chosen[trial["dataset"]][trial["arm"]]),
        ]
        for trial in trials
    ]
    return _table(
        protocol,
        ["Arm", "Settings", f"Validation {protocol.search_metric[0]}", "Chosen"],
        rows,
        title="The search on the validation data",
        criteria=["equal_search"],
        caption="Each combination of settings was trained on seeds of its own, and scored on the validation data.",
    )


def _table(protocol: CompareProtocol, columns: list[str], rows: list[list[Any]], **words: Any) -> Table:
    """A table from rows that start with their dataset. That column is shown only if there are several."""
    start = 0 if len(protocol.datasets) > 1 else 1
    return Table(columns=["Dataset", *columns][start:], rows=[row[start:] for row in rows], **words)


def _each_dataset(protocol: CompareProtocol, value: Any) -> dict[str, Any]:
    """A result by dataset. With only one, the results leave that level out."""
    return dict(value) if len(protocol.datasets) > 1 else dict.fromkeys(protocol.datasets, value)


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())
