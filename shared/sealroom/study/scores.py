"""Fits' scores as a table."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, Self

from sealroom._base.errors import EvidenceError

Columns = Mapping[str, Any]


class Scores(list[dict[str, Any]]):
    """A row for each fit: its `id`, `phase`, `domain`, `arm`, `seed` and `failure`, its options, and its report's keys.

    Where two of these have one name and different values, the option's column is `options.NAME` and the report's is
    `report.NAME`. `pandas.DataFrame(scores)` takes it as it is.
    """

    @classmethod
    def of(cls, fits: Sequence[tuple[Columns, Columns, Columns]]) -> Self:
        """The table from each fit's options, its report, and Sealroom's own columns."""
        clashing = {
            name
            for parts in fits
            for one, other in combinations(parts, 2)
            for name in one.keys() & other.keys()
            if one[name] != other[name]
        }

        def named(prefix: str, columns: Columns) -> dict[str, Any]:
            return {f"{prefix}.{name}" if name in clashing else name: value for name, value in columns.items()}

        return cls({**named("options", options), **named("report", report), **own} for options, report, own in fits)

    def where(self, **values: Any) -> "Scores":
        self._refuse_ambiguous(values)
        return Scores(row for row in self if all(row.get(name) == value for name, value in values.items()))

    def column(self, name: str, **values: Any) -> list[Any]:
        """One column of the rows that have these values. A failed fit gives NaN, which `np.mean` passes on."""
        self._refuse_ambiguous([name])
        if not (rows := self.where(**values)):
            raise EvidenceError(f"no fit has {values or 'been scored'}")
        if lacking := [row for row in rows if name not in row and not row["failure"]]:
            raise EvidenceError(
                f"the score of {lacking[0]['id']} has no {name!r}. It has: {', '.join(map(str, lacking[0]))}"
            )
        return [row.get(name, float("nan")) for row in rows]

    def _refuse_ambiguous(self, names: Iterable[str]) -> None:
        for name in names:
            if any(f"options.{name}" in row and name not in row for row in self):
                raise EvidenceError(
                    f"an option and a report both have {name!r}. Ask for options.{name} or report.{name}"
                )
