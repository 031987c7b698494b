"""What a study's plan is made of: stages of domains, fits and checks."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from sealroom._base.encoding import Frozen, is_none
from sealroom.study.protocol import Name

Phase = Literal["pilot", "development", "confirmation"]


class Domain(Frozen):
    """One generated dataset. The seed is a decimal integer, or for confirmation the secret seed's commitment."""

    phase: Phase
    seed: str = Field(pattern=r"^([0-9]{1,19}|[0-9a-f]{64})$")

    @property
    def id(self) -> str:
        return f"{self.phase}/{self.seed[:12] if self.phase == 'confirmation' else self.seed}"


def holdout(seed: int = 0) -> Domain:
    """A fixed test set. The confirmer generates it, and only after a freeze that draws on no beacon."""
    return Domain(phase="confirmation", seed=str(seed))


def _with_variant(name: str, variant: str | None) -> str:
    return f"{name}.{variant}" if variant else name


class Fit(Frozen):
    """Train one arm on one domain, then score it. The domain is generated first if it has to be."""

    domain: Domain
    arm: Name
    given: str | None = None
    """The ID of an earlier check, whose files the study's `label` function receives."""
    oracle: bool = False
    """Whether the fit may put questions to the oracle."""
    scored: bool = True
    replicas: int = Field(default=1, ge=1, le=16)
    """Independent copies. The last starts after the others have finished, while their processes are still alive."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    variant: Name | None = Field(default=None, exclude_if=is_none)
    """Tells apart the fits of one arm that differ in their options."""
    seed: int | None = Field(default=None, ge=0, lt=2**32, exclude_if=is_none)
    """The fit's `job.seed`. Fits that differ only in this share one dataset. By default it is a hash of the domain."""
    may_fail: bool = Field(default=False, exclude_if=operator.not_)
    """Whether a failure is an outcome, which `evidence.failure` gives, and not a fault that stops the run."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.oracle and self.domain.phase == "confirmation":
            raise ValueError("the oracle never holds a confirmation domain")
        if self.may_fail and self.replicas > 1:
            raise ValueError("a fit with replicas must succeed every time, so it cannot have may_fail")
        return self

    @property
    def id(self) -> str:
        return f"{self.domain.id}/{_with_variant(self.arm, self.variant)}" + (
            "" if self.seed is None else f"/seed-{self.seed}"
        )

    @property
    def replica_ids(self) -> list[str]:
        return [self.id] if self.replicas == 1 else [f"{self.id}/{n + 1}" for n in range(self.replicas)]


def fit_id_of(replica: str) -> str:
    """The ID of the fit that a replica belongs to."""
    return re.sub(r"^((?:[^/]+/){2}.+)/[0-9]+$", r"\1", replica)


class Check(Frozen):
    """Run one of the study's named checks beside the truth: a control, a gate, a diagnosis."""

    name: Name
    domain: Domain | None = None
    fits: tuple[Fit, ...] = ()
    """Fits whose files and oracle transcripts the check receives."""
    variant: Name | None = Field(default=None, exclude_if=is_none)
    """Tells apart several uses of one check on one domain."""

    @property
    def id(self) -> str:
        name = _with_variant(self.name, self.variant)
        return f"{self.domain.id}/{name}" if self.domain else name


class Freeze(Frozen):
    """Close development for good.

    If the protocol has a `[confirmation]` table, commit to a future beacon pulse, and draw the confirmation domains
    from it. If not, the plan may go on to a `holdout`.
    """

    @property
    def id(self) -> str:
        return "freeze"


Cell = Domain | Fit | Check | Freeze


@dataclass(frozen=True)
class Stage:
    """Cells that may run side by side, started in the order given. One that needs another's files waits for it.

    A plan is a generator of stages. It is resumed only once the stage it yielded is complete, so the code after a
    `yield` can read that stage's evidence. When the plan ends, the adjudicator decides.
    """

    title: str
    cells: Sequence[Cell]
