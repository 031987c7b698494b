"""Search each arm's settings on the validation data, train the chosen ones on every seed, freeze, and test."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from sealroom.author import Check, Domain, Evidence, Fit, Freeze, JobError, Stage, grid, holdout, settings_of
from sealroom_compare.protocol import MAX_SCORE, SPLITS, CompareProtocol
from sealroom_compare.wording import LOGS

Settings = dict[str, Any]


def plan(protocol: CompareProtocol, evidence: Evidence) -> Iterator[Stage]:
    pairs = [(dataset, arm) for dataset in protocol.datasets for arm in protocol.arms]
    if trials := [fit for pair in pairs for candidate in candidates(protocol, *pair) for fit in candidate[1]]:
        yield Stage("Search on the validation data", trials)
    by_pair = {pair: final_fits(protocol, evidence, *pair) for pair in pairs}
    fits = [fit for each in by_pair.values() for fit in each]
    yield Stage("Train on every seed", fits)
    if all(map(evidence.failure, fits)):
        raise JobError(f"every fit failed, so there is nothing to test. {LOGS}")
    yield from _dry_runs(evidence, [each for (_, arm), each in by_pair.items() if not protocol.trials_of(arm)])
    yield Stage("Freeze", [Freeze()])
    yield Stage("Test", [test_of(fit) for fit in fits if not evidence.failure(fit)])


def _dry_runs(evidence: Evidence, groups: list[list[Fit]]) -> Iterator[Stage]:
    """Show that the evaluation works on some model of each group, before it is given the test data."""
    trained = ([fit for fit in fits if not evidence.failure(fit)] for fits in groups)
    waiting = [[_check("dry_run", fit.domain, fit) for fit in fits] for fits in trained if fits]
    for title, seeds in (("Try the evaluation", slice(1)), ("Try it on the other seeds", slice(1, None))):
        if checks := [check for each in waiting for check in each[seeds]]:
            yield Stage(title, checks)
        waiting = [each for each in waiting if all(evidence.report(check)["failure"] for check in each[seeds])]
    for first, *_ in waiting:
        raise JobError(
            f"no model of {first.fits[0].arm} could be evaluated: {evidence.report(first)['failure']}. The test data "
            f"is unused. If the models have diverged, have the command write null as their score. {LOGS}"
        )


def select(protocol: CompareProtocol, evidence: Evidence) -> dict[str, dict[str, Settings]]:
    """The settings that each arm is tested with, for each dataset."""
    return {name: {arm: chosen(protocol, evidence, name, arm) for arm in protocol.arms} for name in protocol.datasets}


def candidates(protocol: CompareProtocol, dataset: str, arm: str) -> list[tuple[Settings, list[Fit]]]:
    """Each combination of an arm's settings with its trials. An arm with one combination has none."""
    if not protocol.trials_of(arm):
        return []
    trials = _fits(protocol, dataset, arm, protocol.arms[arm], protocol.search_seeds, scored=True)
    seeds = protocol.search.seeds
    return [(trials[n].options["settings"], trials[n : n + seeds]) for n in range(0, len(trials), seeds)]  # type: ignore[misc]


def validation_score(protocol: CompareProtocol, evidence: Evidence, trials: list[Fit]) -> float | None:
    """The mean over a combination's trials. None if any of them failed or diverged."""
    reports = (None if evidence.failure(fit) else evidence.report(fit) for fit in trials)
    values = [value_in(report, protocol.search_metric[0]) for report in reports]
    return None if None in values else fmean(value for value in values if value is not None)


def value_in(report: Any, metric: str) -> float | None:
    """A metric's value, unless there is no report, the evaluation failed, or the value has diverged."""
    value = report["metrics"].get(metric) if report else None
    return float(value) if value is not None and abs(value) < MAX_SCORE else None


def chosen(protocol: CompareProtocol, evidence: Evidence, dataset: str, arm: str) -> Settings:
    """The combination with the best validation score, or the first of several that tie."""
    if not (tried := candidates(protocol, dataset, arm)):
        return settings_of(protocol.arms[arm])[0]
    scores = ((validation_score(protocol, evidence, trials), settings) for settings, trials in tried)
    if not (finished := [(score, settings) for score, settings in scores if score is not None]):
        raise JobError(f"every combination of settings for {arm} failed or diverged, so none can be chosen. {LOGS}")
    return (min if protocol.search_metric[1] else max)(finished, key=lambda pair: pair[0])[1]


def final_fits(protocol: CompareProtocol, evidence: Evidence, dataset: str, arm: str) -> list[Fit]:
    return _fits(protocol, dataset, arm, chosen(protocol, evidence, dataset, arm), protocol.final_seeds, scored=False)


def test_of(fit: Fit) -> Check:
    return _check("test", holdout(int(fit.domain.seed)), fit)


def _check(name: str, domain: Domain, fit: Fit) -> Check:
    return Check(name=name, variant=f"{fit.arm}.seed-{fit.seed}", domain=domain, fits=(fit,))


def _fits(
    protocol: CompareProtocol, dataset: str, arm: str, settings: Settings, seeds: list[int], *, scored: bool
) -> list[Fit]:
    """A fit's options are all that the trainer learns, so a change to the claims or the evaluation retrains nothing."""
    data, domain = (
        protocol.datasets[dataset],
        Domain(phase="development", seed=str(list(protocol.datasets).index(dataset))),
    )
    common = {
        "command": protocol.commands.words("train"),
        "dataset": dataset,
        "data": {split: data.name_of(split) for split in SPLITS if split in protocol.commands.uses("train")},
        "repeatable": protocol.repeatable,
    }
    return [
        fit.model_copy(update={"options": common | {"settings": fit.options}})
        for fit in grid({arm: settings}, [domain], seeds, scored=scored, may_fail=True)
    ]
