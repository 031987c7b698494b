"""A study's conclusion, and the record that binds it to the ledger."""

from typing import Literal

from pydantic import Field, JsonValue

from sealroom.canonical import Digest, Frozen
from sealroom.protocol import Amendment, Name, Standing


class Criterion(Frozen):
    """One rule of the protocol. `value` and `threshold` are for reading; `passed` is computed exactly."""

    name: Name
    passed: bool
    value: bool | int | float | str | None
    threshold: bool | int | float | str | None
    comparison: Literal[">=", ">", "<=", "<", "=="] = ">="
    description: str = ""


class Conclusion(Frozen):
    """What a study's `decide` returns."""

    verdict: str = Field(min_length=1, max_length=80)
    explanation: str
    """One sentence for someone who has not read the protocol."""
    criteria: tuple[Criterion, ...]
    results: dict[str, JsonValue] = Field(default_factory=dict)


class Decision(Conclusion):
    """A conclusion, with the protocol and the stretch of the ledger that it was computed from."""

    study: str
    standing: Standing
    protocol: Digest
    amendments: tuple[Amendment, ...]
    ledger_size: int
    ledger_root: Digest
