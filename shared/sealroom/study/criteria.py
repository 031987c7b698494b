"""A study's criteria, and the conclusion that it draws from them."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import AllowInfNan, Field

from sealroom._base.encoding import Exact, Frozen, is_none
from sealroom.study.protocol import Name, as_written
from sealroom.study.values import Results, plain_value, storable

Comparison = Literal[">=", ">", "<=", "<", "=="]
Figure = bool | int | float | str
CriterionKind = Literal["validity", "hypothesis", "descriptive"]
"""Whether the experiment was sound, whether its hypothesis held, or something that the verdict does not rest on."""

WORDING = {"kind", "description", "percent"}
"""The fields of a criterion that only tell a reader how to take it."""

POSITIVE_VERDICTS = ("GO", "PASS", "PASSED", "SUPPORTED", "CONFIRMED", "PROMOTED", "SUCCESS", "YES")

_StoredFigure = Annotated[bool | int | Annotated[float, AllowInfNan()] | str | None, *storable("the figure")]

_COMPARE: dict[Comparison, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "==": operator.eq,
}


class Criterion(Frozen):
    """One rule of the protocol. `value` and `threshold` are for reading; `passed` is computed exactly."""

    name: Name
    passed: bool
    value: _StoredFigure
    threshold: _StoredFigure
    comparison: Comparison = ">="
    description: str = ""
    kind: CriterionKind | None = "hypothesis"
    """None only in a decision of format 1."""
    percent: bool = Field(default=False, exclude_if=operator.not_)
    """Whether its figures are shares, to be shown as percentages."""

    @classmethod
    def of(
        cls,
        name: str,
        value: Figure | Fraction | None,
        comparison: Comparison,
        threshold: Figure | Fraction,
        description: str = "",
        kind: CriterionKind = "hypothesis",
        *,
        percent: bool = False,
    ) -> Self:
        """The rule that `value` compares so with `threshold`. NaN does not pass, and nor does None.

        A float counts as the decimal that it prints as, so that `Fraction(9, 10)` meets 0.9.
        """
        figures = [f if isinstance(f, Fraction) else plain_value(f, name) for f in (value, threshold)]
        exact = (as_written(f) if isinstance(f, float) and math.isfinite(f) else f for f in figures)
        return cls(
            name=name,
            passed=value is not None and _COMPARE[comparison](*exact),
            value=figures[0],
            threshold=figures[1],
            comparison=comparison,
            description=description,
            kind=kind,
            percent=percent,
        )

    @property
    def implied(self) -> bool | None:
        """Whether the recorded figures pass. None if they cannot tell: they are text, or were rounded to one float."""
        value, threshold = self.value, self.threshold
        if isinstance(value, float) and math.isnan(value):
            return False
        if isinstance(value, str | None) or isinstance(threshold, str | None):
            return False if value is None and threshold is not None else None
        if value == threshold and any(isinstance(f, float) and not f.is_integer() for f in (value, threshold)):
            return None
        return _COMPARE[self.comparison](value, threshold)


class Conclusion(Exact):
    """What a study's `decide` returns."""

    verdict: str = Field(min_length=1, max_length=80)
    explanation: str
    """One sentence for someone who has not read the protocol."""
    criteria: tuple[Criterion, ...]
    results: Results = Field(default_factory=dict)
    positive: bool | None = Field(default=None, exclude_if=is_none)
    """Whether the verdict says that the hypothesis held. If this is not given, only the `POSITIVE_VERDICTS` do."""

    def contradictions(self) -> Iterator[str]:
        """Each way in which the conclusion disagrees with its own figures."""
        positive = self.verdict.upper() in POSITIVE_VERDICTS if self.positive is None else self.positive
        for criterion in self.criteria:
            value, threshold = shown(criterion)
            if criterion.implied not in (None, criterion.passed):
                said = "passed" if criterion.passed else "failed"
                yield f"{criterion.name} is marked as {said}, but its value is {value} and it needs {threshold}"
            elif positive and not criterion.passed and criterion.kind != "descriptive":
                yield (
                    f"the verdict is {self.verdict}, but the {criterion.kind} criterion {criterion.name} failed. "
                    'If the verdict does not rest on it, give it kind="descriptive"'
                )


def of_kind(kind: CriterionKind, criteria: Iterable[Criterion]) -> list[Criterion]:
    """These criteria, marked as being of one kind."""
    return [criterion.model_copy(update={"kind": kind}) for criterion in criteria]


def verdict_of(rules: Mapping[str, Iterable[Criterion]], otherwise: str = "GO") -> tuple[str, list[Criterion]]:
    """The first verdict under which a criterion fails, with those that fail there; or `otherwise` if all pass.

    List the validity rules before the hypothesis, so that a broken experiment is never read as a result:
    `verdict_of({"INVALID": controls, "NO_GO": hypothesis})`.
    """
    for verdict, criteria in rules.items():
        if failed := [criterion for criterion in criteria if not criterion.passed]:
            return verdict, failed
    return otherwise, []


def share_true(marks: Any) -> float:
    """The share of a boolean array or tensor that is true, such as an accuracy. It is 0 for an empty one."""
    return int(marks.sum()) / max(1, int(math.prod(marks.shape)))


def shown(criterion: Criterion) -> tuple[str, str]:
    """A criterion's value and threshold as text, with as many digits as it takes to tell them apart."""
    value, threshold = criterion.value, criterion.threshold

    def text(figure: bool | float | str | None, digits: int) -> str:
        if isinstance(figure, bool):
            return "yes" if figure else "no"
        if criterion.percent and isinstance(figure, int | float):
            return f"{100 * figure:.{digits}g}%"
        return "none" if figure is None else f"{figure:.{digits}g}" if isinstance(figure, float) else str(figure)

    digits = next((n for n in range(4, 18) if text(value, n) != text(threshold, n)), 4)
    sign = "" if criterion.comparison == "==" or threshold is None else f"{criterion.comparison} "
    return text(value, digits), sign + text(threshold, digits)
