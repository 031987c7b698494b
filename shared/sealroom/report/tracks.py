"""A scrubber's tracks as SVG paths, in a box one unit wide for each step and 100 high."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sealroom._base.text import figure
from sealroom.report.blocks import PALETTE, Track
from sealroom.report.curves import path_of

Values = NDArray[np.float64]


class Trace(NamedTuple):
    name: str
    colour: str
    path: str
    readings: list[str]
    """What the slider shows at each step."""


class DrawnTrack(NamedTuple):
    title: str
    kind: str
    scale: str
    traces: list[Trace]


def draw_track(track: Track) -> DrawnTrack:
    table = np.array(list(track.series.values()), np.float64)
    known = np.isfinite(table)
    table[~known] = np.nan
    low, high = table.min(initial=0, where=known), table.max(initial=0, where=known)
    paths = {"lines": _lines(table, low, high), "shares": _shares(table), "events": _events(table)}[track.kind]
    traces = [
        Trace(name, colour, path, [_reading(value, track) for value in values.tolist()])
        for name, colour, path, values in zip(track.series, cycle(PALETTE), paths, table)
    ]
    scale = f"{figure(low)} to {figure(high)}" if track.kind == "lines" else ""
    return DrawnTrack(track.title, track.kind, scale, traces)


def _reading(value: float, track: Track) -> str:
    if np.isnan(value):
        return figure(None)
    if track.kind == "events" and value in (0, 1):
        return figure(bool(value))
    return f"{value:.2f}" if track.kind == "shares" else figure(value)


def _lines(table: Values, low: float, high: float) -> Iterator[str]:
    for values in table.tolist():
        yield path_of(((step + 0.5, None if np.isnan(y) else y) for step, y in enumerate(values)), (low, high))


def _shares(table: Values) -> Iterator[str]:
    """Each band reaches from its own top edge to the floor, and the next is painted over it."""
    parts = np.nan_to_num(table).clip(min=0)
    totals = parts.sum(axis=0)
    for heights in 100 * parts[::-1].cumsum(axis=0)[::-1] / np.where(totals > 0, totals, 1):
        yield "M0 100" + "".join(f"V{100 - height:.1f}h1" for height in heights) + "V100z"


def _events(table: Values) -> Iterator[str]:
    row = 100 / len(table)
    for number, values in enumerate(np.nan_to_num(table)):
        yield "".join(f"M{step}.5 {row * (number + 0.15):.1f}v{row * 0.7:.1f}" for step in np.flatnonzero(values))
