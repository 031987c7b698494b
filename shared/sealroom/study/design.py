"""The common parts of a study: a grid of fits, their scores as a table, and a conclusion from criteria."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from sealroom._base.encoding import exact_json, sha256
from sealroom._base.errors import InputError, JobError
from sealroom.study.criteria import Conclusion, Criterion, shown, verdict_of
from sealroom.study.plan import Domain, Fit


def settings_of(arm: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of an arm's settings, where a list gives the values to try. The last name varies fastest."""
    names = sorted(arm)  # A protocol's stored form does not keep the order of its keys.
    choices = [arm[name] if isinstance(arm[name], list | tuple) else [arm[name]] for name in names]
    if empty := [name for name, values in zip(names, choices, strict=True) if not values]:
        raise InputError(f"the setting {empty[0]} lists no values to try. To give it an empty list, write [[]]")
    return [dict(zip(names, values, strict=True)) for values in product(*choices)]


def grid(
    arms: Mapping[str, Mapping[str, Any]] | Iterable[str],
    domains: Iterable[Domain | int] = (0,),
    seeds: Sequence[int | None] = (None,),
    **terms: Any,
) -> list[Fit]:
    """A fit for each domain, arm, combination of that arm's settings, and seed, in that order.

    A fit gets its combination as `job.options`. A number stands for the development domain with that seed. `terms` are
    further fields of every `Fit`.
    """
    tables = arms if isinstance(arms, Mapping) else {arm: {} for arm in arms}
    variants = [(arm, _variant(table, each), each) for arm, table in tables.items() for each in settings_of(table)]
    fits = [
        Fit(domain=domain, arm=arm, variant=variant, options=settings, seed=seed, **terms)
        for domain in (
            each if isinstance(each, Domain) else Domain(phase="development", seed=str(each)) for each in domains
        )
        for arm, variant, settings in variants
        for seed in seeds
    ]
    if repeated := [name for name, times in Counter(fit.id for fit in fits).items() if times > 1]:
        raise InputError(f"the grid has the fit {repeated[0]} twice. List each domain, seed and setting once")
    return fits


def _variant(arm: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    """A name for one combination, from the settings that vary."""
    varied = {name: settings[name] for name in settings if isinstance(arm[name], list | tuple) and len(arm[name]) > 1}
    name = "_".join(f"{key}-{value}" for key, value in varied.items())
    if re.fullmatch(r"[A-Za-z0-9][\w.-]{0,59}", name, re.ASCII):
        return name
    return sha256(exact_json(varied))[:12] if varied else None


def conclude(criteria: Iterable[Criterion], results: Mapping[str, Any] | None = None) -> Conclusion:
    """INVALID if a validity criterion fails, otherwise NO_GO if a hypothesis criterion does, and otherwise GO."""
    rules = tuple(criteria)
    if all(criterion.kind == "descriptive" for criterion in rules):
        raise JobError("there is no validity or hypothesis criterion, so no verdict follows")
    kinds = {"INVALID": "validity", "NO_GO": "hypothesis"}
    verdict, failed = verdict_of({verdict: [c for c in rules if c.kind == kind] for verdict, kind in kinds.items()})
    deciding = failed or [criterion for criterion in rules if criterion.kind == "hypothesis"]
    figures = "; ".join(
        "{} is {}, where {} was required".format(c.description or c.name, *shown(c)) for c in deciding[:3]
    )
    start = {
        "INVALID": "The experiment was not sound",
        "NO_GO": "The hypothesis did not pass",
        "GO": "Every rule passed",
    }
    explanation = f"{start[verdict]}: {figures}." if figures else f"{start[verdict]}."
    return Conclusion(verdict=verdict, explanation=explanation, criteria=rules, results=dict(results or {}))
