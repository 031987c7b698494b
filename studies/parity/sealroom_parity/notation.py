"""How a file writes its numbers. One notation holds for the whole file, so one clear cell settles the rest."""

import re
from collections.abc import Collection

from sealroom.author import InputError
from sealroom_parity.tables import Table

MAX_MAGNITUDE = 1e15

_NEUTRAL_MARKS = " \u00a0\u2009\u202f'\u2019"


class Notation:
    def __init__(self, decimal: str, thousands: str) -> None:
        marks = thousands + _NEUTRAL_MARKS
        whole = rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+|\d+"
        self._pattern = re.compile(rf"[-+\u2212]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")
        self._plain = str.maketrans(f"{decimal}\u2212", ".-", marks)

    def number(self, text: str, *, whole: bool = False) -> float | None:
        """None for anything but a finite number of this notation, below `MAX_MAGNITUDE`."""
        if not self._pattern.fullmatch(text):
            return None
        value = float(text.translate(self._plain))
        return value if abs(value) < MAX_MAGNITUDE and (value.is_integer() or not whole) else None


POINT, COMMA = Notation(".", ","), Notation(",", ".")


def notation_of(table: Table, whole: Collection[str], fractional: Collection[str]) -> Notation:
    """The notation under which more cells of these fields are numbers. If that leaves a value in doubt, it is named."""
    lead_of_point, doubts = 0, []
    for row in table.rows:
        for field in row.cells.keys() & {*whole, *fractional}:
            text = row.cells[field]
            point, comma = (notation.number(text, whole=field in whole) for notation in (POINT, COMMA))
            lead_of_point += (comma is None) - (point is None)
            # Any program may print 16.500. A point marks thousands only where semicolons separate the cells.
            if None not in (point, comma) and point != comma and ("," in text or table.separator == ";"):
                doubts.append(f"{row.place}: {text!r} could be {point:g} or {comma:g}")
    if doubts and not lead_of_point:
        raise InputError(f"{doubts[0]}. Save the numbers with no thousands separator, and not with three decimals.")
    return COMMA if lead_of_point < 0 else POINT
