"""What a study says of itself for readers. A run records it, so that its report needs no installed study."""

import operator
from typing import Self

from pydantic import Field

from sealroom._base.encoding import Frozen
from sealroom._base.errors import InputError
from sealroom.study.definition import Study, function
from sealroom.study.protocol import Protocol


class Description(Frozen):
    question: str
    design: str = ""
    arms: tuple[tuple[str, str], ...] = ()
    """Pairs, because a stored object's keys are sorted and the author's order matters."""
    terms: dict[str, str] = Field(default_factory=dict)
    pass_rules: tuple[str, ...] = ()
    scored_on: dict[str, str] = Field(default_factory=dict, exclude_if=operator.not_)

    @classmethod
    def of(cls, study: Study, protocol: Protocol) -> Self:
        try:
            rules = function(study.pass_rules)(protocol) if study.pass_rules else ()
            return cls(
                question=study.question or (protocol.title if protocol.title.endswith("?") else study.summary),
                design=study.design,
                arms=tuple(study.arms.items()),
                terms=dict(study.terms),
                scored_on={str(phase): name for phase, name in study.scored_on.items()},
                pass_rules=(rules,) if isinstance(rules, str) else tuple(rules),
            )
        except Exception as error:
            raise InputError(
                f"the study's question, design, arms, terms or pass_rules failed: {type(error).__name__}: {error}"
            ) from error
