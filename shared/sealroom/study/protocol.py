"""The part of a protocol that every study shares."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, NonNegativeInt, StringConstraints

from sealroom._base.encoding import Frozen, is_none
from sealroom._base.portable_mode import Mode
from sealroom.study.owner import Owner
from sealroom.study.pretrained import ModelPath
from sealroom.study.resources import Resources, is_unstated

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}$")]
Share = Annotated[float, Field(ge=0, le=1)]
Standing = Literal["rehearsal", "exploratory", "canonical"]
RuntimePart = Literal["interpreter", "cpu", "packages", "environment", "native_libraries"]
RuntimePins = dict[RuntimePart, tuple[str, ...]]


def as_written(number: float) -> Fraction:
    """The decimal in the protocol file, which the nearest float may not be."""
    return Fraction(str(number))


def _once_each(items: Sequence[Any]) -> Sequence[Any]:
    typed = Counter((item, type(item)) for item in items)  # To a job, 1 and 1.0 may mean different things.
    if repeated := [item for (item, _), times in typed.items() if times > 1]:
        raise ValueError(f"{repeated[0]} is given twice")
    return items


Distinct = AfterValidator(_once_each)
"""Refuses a list that repeats an item: `seeds: Annotated[tuple[int, ...], Distinct]`."""


class Budget(Frozen):
    """Caps on one unit. The ledger refuses a charge that would pass any of them, or whose unit has no budget."""

    per_call: NonNegativeInt | None = None
    per_fit: NonNegativeInt | None = None
    total: NonNegativeInt | None = None


class ConfirmationRules(Frozen):
    """How the sealed domains are drawn from a beacon pulse that does not exist yet."""

    domains: int = Field(ge=1, le=100)
    timestamp_rule: Literal["exact", "not_before"] = "not_before"
    delay_hours: int = Field(default=48, ge=48, le=8760)
    """In a canonical run, the least time from the public witness to the pulse."""
    publishing_hours: int = Field(default=6, ge=1, le=720)
    """The time allowed for committing the authorization and publishing its witness."""


class Provenance(Frozen):
    """What a canonical run holds fixed. With this table, a rehearsal takes runtime fingerprints too."""

    paths: tuple[str, ...] = ()
    """Scientific files and folders in the repository, beyond the protocol file and what its jobs can read."""
    runtime: RuntimePins = Field(default_factory=dict)
    """The values that a part of each worker's fingerprint may take."""


class Access(Frozen):
    """What one role's workers get beyond their code and their job's files."""

    paths: tuple[str, ...] = Field(default=(), max_length=100)
    """Files and folders to read, or devices to use. One may start with `~`, or name one of `variables` as `$NAME`."""
    variables: tuple[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], ...] = ()
    """Environment variables to pass on. Their values are not recorded."""
    gpu: bool = False
    """Whether they may use the machine's NVIDIA GPUs."""

    def with_path(self, path: str, *, gpu: bool = False) -> "Access":
        """This access, and one more path to read. With `gpu`, the GPUs too."""
        return Access(paths=(*self.paths, path), variables=self.variables, gpu=self.gpu or gpu)


class Sandbox(Frozen):
    optional: bool = False
    """Whether a canonical run may go ahead on a machine that has no sandbox."""
    generator: Access = Access()
    """The confirmer runs the same functions, and gets the same."""
    oracle: Access = Access()
    trainer: Access = Access()


class Amendment(Frozen):
    """A declared change to an earlier protocol."""

    parent: str
    reason: str
    after_results: bool


class Protocol(Frozen):
    """Subclass this to add a study's own seeds, sizes and thresholds."""

    study: Name
    title: str
    budgets: dict[Name, Budget] = Field(default_factory=dict)
    confirmation: ConfirmationRules | None = None
    test_owner: Owner | None = Field(default=None, exclude_if=is_none)
    provenance: Provenance | None = None
    sandbox: Sandbox = Sandbox()
    portable_arithmetic: Mode | None = Field(default=None, exclude_if=is_none)
    """Whether PyTorch's CPU operators give the same bits on every CPU. `Study.portable_mode` gives the default."""
    amendments: tuple[Amendment, ...] = ()
    public_inputs: bool = Field(default=False, exclude_if=lambda public: not public)
    """Whether the evidence holds the `--input` files themselves, and not only their hashes."""
    fit_resources: Resources = Field(default=Resources(), exclude_if=is_unstated)
    pretrained_models: dict[Name, ModelPath] = Field(
        default_factory=dict, max_length=32, exclude_if=lambda each: not each
    )
    """What every job but the oracle's finds in `job.pretrained_models`."""

    def access(self, role: str) -> Access:
        """What a role's workers get beyond their code and job's files. Override it to grant a path in a field."""
        box = self.sandbox
        declared = {
            "generator": box.generator,
            "confirmer": box.generator,
            "oracle": box.oracle,
            "trainer": box.trainer.model_copy(update={"gpu": True}) if self.fit_resources.gpus else box.trainer,
        }
        access = declared.get(role, Access())
        for path in self.pretrained_models.values() if role in declared and role != "oracle" else ():
            access = access.with_path(path)
        return access

    def earlier_versions(self) -> Sequence[Self]:
        """What this protocol was in earlier versions of its study. A run that began under one resumes under it."""
        return ()

    @property
    def fits_repeat(self) -> bool:
        """Whether `replay` retrains. Override this if fits say `replay="none"`, or run commands from the protocol."""
        return True

    @property
    def runtime_pins(self) -> RuntimePins:
        return self.provenance.runtime if self.provenance else {}


View = TypeVar("View", bound=Frozen)


def view_of(protocol: Protocol, view: type[View]) -> View:
    """The fields of `protocol` that `view` declares, and no others."""
    return view.model_validate(protocol.model_dump(include=set(view.model_fields)))
