"""How to lay out JSON of unknown shape, such as a study's results: as lines, as a table, or as folded parts."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sealroom.report.blocks import Table

MAX_DEPTH = 8
"""Anything nested deeper is printed as JSON."""


@dataclass
class Layout:
    lines: dict[str, Any] = field(default_factory=dict)
    table: Table | None = None
    parts: dict[str, "Layout"] = field(default_factory=dict)


def lay_out(value: dict[str, Any] | list[Any], depth: int = 1) -> Layout:
    items = value if isinstance(value, dict) else {str(number): item for number, item in enumerate(value, 1)}
    if table := _as_table(items, may_turn=isinstance(value, dict)):
        return Layout(table=table)
    layout = Layout()
    for key, item in items.items():
        if _is_flat(item) or depth == MAX_DEPTH:
            layout.lines[key] = item
        else:
            layout.parts[key] = lay_out(item, depth + 1)
    return layout


def single_values(score: Any) -> dict[str, float]:
    """The numbers at the top of a score, by name."""
    named = score if isinstance(score, dict) else {"score": score}
    return {name: value for name, value in named.items() if isinstance(value, int | float)}


def numeric_columns(table: Table) -> set[int]:
    """Those to set flush right: all but the first, if each of their values begins as a number does."""
    return {
        column
        for column in range(1, len(table.columns))
        if all(row[column] is None or re.match(r"[-+]?\d|nan$|-?inf$", str(row[column])) for row in table.rows)
    }


def heading(key: Any) -> str:
    """A key as a heading. A hash is cut to the twelve digits by which a confirmation domain is named."""
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{52}\b", r"\1…", str(key))


def around_hashes(text: str) -> list[str]:
    """Pieces of a text, of which every second one is a SHA-256."""
    return re.split(r"\b([0-9a-f]{64})\b", text)


def without(document: Any, keys: Collection[str], prefix: str = "") -> Any:
    """A document in which the values of these dotted keys are replaced by a remark."""
    if not isinstance(document, dict):
        return document
    return {
        key: "not used in this run" if prefix + key in keys else without(value, keys, f"{prefix}{key}.")
        for key, value in document.items()
    }


def _is_flat(value: Any) -> bool:
    """A single value, a list of them, or a matrix."""
    if isinstance(value, list):
        cells = (cell for row in value for cell in (row if isinstance(row, list) else [row]))
        return not any(isinstance(cell, dict | list) for cell in cells)
    return not (isinstance(value, dict) and value)


def _as_table(rows: dict[str, Any], may_turn: bool) -> Table | None:
    """Records with the same keys make a table, turned so that its long side runs down the page."""
    columns = next(iter(rows.values()), None)
    if len(rows) < 2 or not (isinstance(columns, dict) and columns):
        return None
    if not all(isinstance(row, dict) and row.keys() == columns.keys() for row in rows.values()):
        return None
    if not all(_is_flat(cell) for row in rows.values() for cell in row.values()):
        return None
    if may_turn and len(columns) > max(len(rows), 6):
        rows, columns = {column: {key: row[column] for key, row in rows.items()} for column in columns}, rows
    cells = [[heading(key), *map(row.get, columns)] for key, row in rows.items()]
    return Table(title="", columns=["", *map(heading, columns)], rows=cells)
