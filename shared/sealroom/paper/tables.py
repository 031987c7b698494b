"""The tables that every run has: its criteria and its scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import plan_if_known
from sealroom.report.blocks import Table
from sealroom.report.defaults import scored_cells
from sealroom.report.figures import recorded_scores
from sealroom.study.criteria import Criterion, shown
from sealroom.study.plan import Check, Fit

_TERMS = ("id", "phase", "domain", "arm", "seed")
_IN_WORDS = {">=": "at least", ">": "above", "<=": "at most", "<": "below", "==": "is"}


class Tables(NamedTuple):
    """One table, as data and as it is printed."""

    data: Table
    printed: Table


def criteria_table(criteria: Sequence[Criterion]) -> Tables:
    data = Table(
        title="Criteria",
        columns=["name", "kind", "value", "comparison", "threshold", "passed", "description"],
        rows=[
            [c.name, c.kind, c.value, _IN_WORDS[c.comparison], c.threshold, c.passed, c.description] for c in criteria
        ],
    )

    def printed(criterion: Criterion) -> list[str | bool | None]:
        value, needs = shown(criterion)
        needs = needs.replace(">= ", "\N{GREATER-THAN OR EQUAL TO} ", 1).replace("<= ", "\N{LESS-THAN OR EQUAL TO} ", 1)
        return [criterion.name, criterion.kind, value, needs, criterion.passed]

    columns = ["Criterion", "Kind", "Value", "Needs", "Passed"]
    return Tables(data, replace(data, columns=columns, rows=list(map(printed, criteria))))


def score_tables(evidence: Evidence) -> Iterator[Tables]:
    """A table for each phase's fits, and one for each check that scores one fit at a time, as on a holdout."""
    if not (plan := plan_if_known(evidence)):
        failed = evidence.revision.failed_jobs
        for title, scores in recorded_scores(evidence).items():
            rows = [
                {"id": fit, "failure": failed[fit].cause} if fit in failed else {"id": fit, "score": score}
                for fit, score in scores.items()
            ]
            yield _scores(title, rows)
        return
    for title, cells in scored_cells(evidence, plan).items():
        if any(isinstance(cell, Fit) or _gives_a_score(evidence, cell) for cell in cells):
            yield _scores(title, evidence.scores(cells))


def _gives_a_score(evidence: Evidence, check: Check) -> bool:
    """False for a check that reports only words, such as whether a command ran."""
    report = None if evidence.failure(check.fits[0]) else evidence.report(check)
    return any(not isinstance(value, str | None) for _, value in _leaves(report))


def _scores(title: str, reports: Sequence[Mapping[str, Any]]) -> Tables:
    """A row for each report. The printed form lacks lists, what an ID already shows, and text that never varies."""
    rows = [dict(_leaves(report)) for report in reports]
    paths = list(dict.fromkeys([*((term,) for term in _TERMS), *(path for row in rows for path in row)]))
    paths = [path for path in paths if any(row.get(path) is not None for row in rows)]

    def is_printed(path: tuple[str, ...]) -> bool:
        first, *others = values = [row.get(path) for row in rows]
        repeats = isinstance(first, str | bool) and bool(others) and all(other == first for other in others)
        return not (path[0] in ("phase", "domain", "arm") or repeats or any(isinstance(v, list) for v in values))

    def table(paths: Sequence[tuple[str, ...]]) -> Table:
        return Table(title=title, columns=list(map(".".join, paths)), rows=[list(map(row.get, paths)) for row in rows])

    return Tables(table(paths), table(list(filter(is_printed, paths))))


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, str(key)))
    else:
        yield path, value
