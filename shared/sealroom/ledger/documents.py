"""Artifacts that Sealroom itself writes and that entries point to."""

import operator
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from pydantic import AwareDatetime, Field, JsonValue, field_validator

from sealroom._base.encoding import Digest, Exact, Frozen, is_none
from sealroom._base.portable_mode import Mode
from sealroom.ledger.events import CellId, FileDigests
from sealroom.study.criteria import Conclusion
from sealroom.study.plan import Phase
from sealroom.study.protocol import Access, Amendment, Standing
from sealroom.study.resources import Resources, is_unstated
from sealroom.study.values import storable


class Manifest(Exact):
    """A dataset's files, grouped by who may read them."""

    public: FileDigests
    oracle: FileDigests
    sealed: FileDigests
    summary: Annotated[Any, *storable("the summary")]
    also_public: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    """The sealed files and folders that the study declares to be in `public` too."""

    @property
    def files(self) -> dict[str, str]:
        return self.public | self.oracle | self.sealed


class BaseTask(Exact):
    """All that a worker learns about one job."""

    kind: ClassVar[str]
    study: str
    view: dict[str, JsonValue]
    """The whole protocol, or the fields of it that this role gets."""
    files: FileDigests
    access: Access
    pretrained_models: dict[str, str] = Field(default_factory=dict, exclude_if=operator.not_)
    fingerprint: bool
    """Whether the receipt is to have one. Hashing the native libraries takes up to a second."""
    portable_mode: Mode = Field(default="off", exclude_if=lambda mode: mode == "off")
    keeps_floats: bool = Field(default=False, exclude_if=operator.not_)
    """See `Evidence.keeps_floats`."""

    def named_files(self) -> Iterator[tuple[str, str]]:
        """The name and hash of each file and folder that the job gets."""
        yield from self.files.items()

    def digests(self) -> Iterator[str]:
        """All that the worker may read."""
        return (digest for _, digest in self.named_files())


class Order(BaseTask):
    """The task of one fit. The domain's custodian writes and publishes it, so no caller can add to it."""

    kind = "fit"
    id: CellId
    phase: Phase
    revision: int
    resources: Resources = Field(default=Resources(), exclude_if=is_unstated)
    arm: str
    seed: str
    options: dict[str, JsonValue]
    may_fail: bool = Field(default=False, exclude_if=operator.not_)
    key: Digest | None = Field(default=None, exclude_if=is_none)
    """The hash of all that the fit rests on. It outlasts an amendment that does not touch the fit."""


class Change(Frozen):
    key: str
    old: JsonValue
    new: JsonValue
    diff: str | None = Field(default=None, exclude_if=is_none)
    """For a source file, a unified diff. It is made for display, and never stored."""


class Link(Amendment):
    """One amendment in a protocol's chain."""

    revision: int | None = None
    """The revision that it began in this ledger. None if it is history that a protocol file declares."""
    changes: tuple[Change, ...] = ()
    parent_verdict: str | None = None

    def __str__(self) -> str:
        source = "declared by the protocol" if self.revision is None else f"revision {self.revision}"
        when = f"after the verdict {self.parent_verdict}" if self.parent_verdict else "after results"
        return f"{source}, {when if self.after_results else 'before results'}: {self.reason}"


class Attempt(Frozen):
    """One authorization of a pulse."""

    authorization: Digest
    study: str
    protocol: str
    pulse_uri: str
    pulse_time: AwareDatetime
    outcome: str | None
    """The verdict, or what ended the attempt without one. None if there is none yet, or none was published."""
    revision: int | None
    """Its revision in this ledger. None if another run in the repository made it."""

    def __str__(self) -> str:
        source = "another run" if self.revision is None else f"revision {self.revision}"
        return f"{source}, {self.study}, {self.pulse_uri}: {self.outcome or 'no outcome on record'}"


class Decision(Conclusion):
    """A conclusion, with the protocol and the stretch of the ledger that it was computed from."""

    study: str
    standing: Standing
    protocol: Digest
    amendments: tuple[Link, ...]
    other_attempts: tuple[Attempt, ...]
    ledger_size: int
    ledger_root: Digest

    @field_validator("criteria", mode="before")
    @classmethod
    def _kind_as_stored(cls, criteria: Any) -> Any:
        if not isinstance(criteria, list | tuple):
            return criteria
        return tuple({"kind": None} | each if isinstance(each, dict) else each for each in criteria)
