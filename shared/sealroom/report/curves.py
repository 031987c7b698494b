"""The curves that fits reported with `job.log`, as SVG paths in a box 100 wide and 100 high."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from pydantic import ValidationError

from sealroom._base.errors import EvidenceError
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.curves import MAX_POINTS, MAX_SERIES, MAX_SERIES_NAME, Curves, Point, thinned
from sealroom.report.blocks import PALETTE


class Line(NamedTuple):
    fit: str
    colour: str
    path: str
    last: float | None


class Chart(NamedTuple):
    name: str
    steps: tuple[float, float]
    values: tuple[float, float]
    lines: list[Line]


def curve_charts(evidence: Evidence, live: Mapping[str, Curves]) -> list[Chart]:
    """A chart for each name, with the running fits and then the latest finished ones, as many as there are colours."""
    shown = dict(islice(live.items(), len(PALETTE)))
    for fit in reversed(evidence.revision.fits.values()):
        if fit.curves and len(shown) < len(PALETTE):
            with suppress(EvidenceError, ValidationError):  # The page names a damaged file beside the verdict.
                shown[fit.id] = Curves.model_validate_json(evidence.read(fit.curves))
    return charts_of(shown)


def curves_in(documents: Iterable[Any]) -> Curves:
    """The curves that some JSON holds: lists of records in which one whole number rises, as a step does."""
    series = dict(islice((pair for document in documents for pair in _series_in(document, "")), MAX_SERIES))
    return Curves(series={name[-MAX_SERIES_NAME:]: thinned(points, MAX_POINTS) for name, points in series.items()})


def _series_in(value: Any, name: str) -> Iterator[tuple[str, list[Point]]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _series_in(item, key)
    elif isinstance(value, list) and len(value) > 1 and all(isinstance(record, dict) for record in value):
        columns = {key: [record.get(key) for record in value] for key in value[0]}
        rising = [
            key for key, column in columns.items() if {*map(type, column)} == {int} and column == sorted({*column})
        ]
        for key, column in columns.items():
            if len(rising) == 1 and {*map(type, column)} == {float}:
                points = [(x, y if math.isfinite(y) else None) for x, y in zip(columns[rising[0]], column, strict=True)]
                yield f"{name}: {key} by {rising[0]}", points


def charts_of(shown: Mapping[str, Curves]) -> list[Chart]:
    colours = dict(zip(sorted(shown), PALETTE, strict=False))
    names = sorted({name for curves in shown.values() for name in curves.series})[:MAX_SERIES]
    return [
        _chart(name, {fit: shown[fit].series[name] for fit in colours if name in shown[fit].series}, colours)
        for name in names
    ]


def _chart(name: str, series: Mapping[str, list[Point]], colours: Mapping[str, str]) -> Chart:
    steps = [step for points in series.values() for step, _ in points]
    values = [value for points in series.values() for _, value in points if value is not None] or [0.0]
    across, up = (min(steps), max(steps)), (min(values), max(values))

    def line(fit: str, points: list[Point]) -> Line:
        return Line(
            fit, colours[fit], path_of(((_place(step, across), value) for step, value in points), up), points[-1][1]
        )

    return Chart(name, across, up, [line(fit, points) for fit, points in series.items()])


def path_of(points: Iterable[Point], bounds: tuple[float, float]) -> str:
    """A line through the points, whose values are scaled to the box's height. None leaves a gap."""
    moves, after_gap = [], True
    for x, value in points:
        if value is not None:
            place = f"{round(x, 2)} {100 - _place(value, bounds):.1f}"
            moves.append(f"M{place}h0" if after_gap else f"L{place}")  # "h0" shows a lone point as a dot.
        after_gap = value is None
    return "".join(moves)


def _place(value: float, bounds: tuple[float, float]) -> float:
    low, high = bounds[0] / 2, bounds[1] / 2  # Halved, so that their difference cannot overflow.
    return 2 + 96 * ((value / 2 - low) / ((high - low) or 1))
