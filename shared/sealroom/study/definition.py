"""A study: a typed protocol and one function for each role, found by entry point."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sealroom._base.encoding import Frozen
from sealroom._base.errors import InputError
from sealroom._base.portable_mode import Mode
from sealroom.study.outputs import ReplayClass
from sealroom.study.pins import check_imports_against_pins
from sealroom.study.plan import Phase
from sealroom.study.protocol import Protocol

ENTRY_POINT_GROUP = "sealroom.studies"

_ROLES = {"generate": "generator", "label": "generator", "answer": "oracle", "fit": "trainer", "score": "generator"}
_PARTS = ("project", "check_inputs", "bar_to_standing", "plan", "select", "decide", "pass_rules", "figures", *_ROLES)


@dataclass(frozen=True)
class Project:
    """The user's own files that a protocol names."""

    inputs: Mapping[str, Path]
    """Files and folders by name. They take the place of `--input`."""
    scripts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each part of the study, the text files that it runs, by their paths from the protocol's folder.

    They are recorded as code, and `generate` gets them as `job.scripts`.
    """


@dataclass(frozen=True, kw_only=True)
class Study:
    """A study's protocol and functions.

    Functions are named as "module:function", so that each role imports only its own.

    `sealroom.study.jobs` gives the contract of those that run in workers. The module that holds this value, and those
    of `check_inputs`, `bar_to_standing`, `plan`, `select`, `decide` and `figures`, are imported by services and the
    CLI: they must not import torch.
    """

    summary: str
    question: str = ""
    """What the study asks, for a newcomer. By default, the protocol's title if that is a question, or the summary."""
    design: str = ""
    """A few sentences on the data, and on what is compared with what."""
    arms: Mapping[str, str] = field(default_factory=dict)
    """What each arm is, by its name."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """The meaning of the study's own words. The report defines each where it first uses it."""
    scored_on: Mapping[Phase, str] = field(default_factory=dict)
    """What to call the data on which a phase is scored, such as "validation". By default, the phase's name."""

    protocol: type[Protocol]
    protocols: Mapping[str, Path]
    """The protocol files that ship with the study, by the name that `sealroom run` takes."""
    portable: bool = False
    """Whether the study uses the fused ops of `sealroom.portable`, which are then compiled before the run starts."""
    portable_arithmetic: Mode = "on"
    """The mode of a protocol that names none and grants no GPU."""

    fits_get_domain_seed: bool = False
    """Whether a fit's default `job.seed` is its domain's seed, from which it could rebuild the sealed files."""

    replay: Mapping[str, ReplayClass] = field(default_factory=dict)
    """Where each part, such as "score" or "checks.NAME", gives the same bits again. The default is `same_runtime`."""

    project: str | None = None
    """`(protocol, folder) -> Project`: the data and the scripts that a protocol names, beside its file in `folder`."""

    check_inputs: str | None = None
    """`(protocol, inputs)` raises `InputError` unless `generate` can use these `--input` files, which may be none.

    The CLI calls it before anything is frozen. A study without this function takes no inputs.
    """
    bar_to_standing: str | None = None
    """`(protocol, inputs) -> str | None`: why a run on these inputs can only be exploratory, if that is so.

    It must be pure, because `verify` asks it again of every run that claims more.
    """
    plan: str
    """`(protocol, evidence) -> Iterator[Stage]`"""
    decide: str
    """`(protocol, evidence) -> Conclusion`"""
    pass_rules: str | None = None
    """`(protocol) -> Iterable[str]`: the rules of `decide` in sentences, for the registration and the report."""

    select: str | None = None
    """`(protocol, evidence) -> JSON`: the selection record that a freeze binds."""
    figures: str | None = None
    """`(protocol, evidence) -> Iterable[Block]`: what the study adds to its report; see `sealroom.report.blocks`."""

    generate: str
    label: str | None = None
    score: str
    checks: Mapping[str, str] = field(default_factory=dict)

    fit: str
    trainer_view: type[Frozen]
    """The top-level protocol fields that `fit` may see."""

    answer: str | None = None
    oracle_view: type[Frozen] = Frozen
    query: type[Frozen] = Frozen
    """All that the oracle accepts."""

    def portable_mode(self, protocol: Protocol) -> Mode:
        """How jobs run PyTorch's CPU operators under a protocol."""
        uses_gpu = any(protocol.access(role).gpu for role in ("generator", "oracle", "trainer"))
        return protocol.portable_arithmetic or ("off" if uses_gpu else self.portable_arithmetic)

    def functions_of(self, role: str) -> list[str]:
        """The functions that this role's workers run."""
        role = "generator" if role == "confirmer" else role
        return [name for part, name in self.functions.items() if role_of(part) == role]

    @property
    def functions(self) -> dict[str, str]:
        """Every function, by the name of its part. A check's part is `checks.NAME`."""
        parts = {part: getattr(self, part) for part in _PARTS} | {f"checks.{k}": v for k, v in self.checks.items()}
        return {part: name for part, name in parts.items() if name}


def role_of(part: str) -> str | None:
    """The role whose workers run a part, if workers do. The confirmer's run the same as the generator's."""
    return "generator" if part.startswith("checks.") else _ROLES.get(part)


def module_of(name: str) -> str:
    return name.partition(":")[0]


def function(name: str) -> Callable[..., Any]:
    found: Callable[..., Any] = resolve_name(name)
    return found


def study_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def modules_of(name: str) -> list[str]:
    """The modules that make up a study: the one that defines it, and those that hold its functions."""
    definition = entry_points(group=ENTRY_POINT_GROUP)[name].module
    return list(dict.fromkeys([definition, *map(module_of, load_study(name).functions.values())]))


def is_shipped(name: str) -> bool:
    """Whether an installed study is one of Sealroom's own."""
    distribution = entry_points(group=ENTRY_POINT_GROUP)[name].dist
    return distribution is not None and distribution.name == "sealroom"


@cache
def load_study(name: str) -> Study:
    check_imports_against_pins()
    points = entry_points(group=ENTRY_POINT_GROUP, name=name)
    if not points:
        raise InputError(f"no study named {name!r} is installed; there are: {', '.join(study_names())}")
    try:
        study = points[name].load()
    except Exception as error:
        cause = "".join(traceback.format_exception(error, limit=-1, chain=False)[1:]).rstrip()
        raise InputError(f"the study {name!r} failed to load from {points[name].value}:\n{cause}") from error
    if not isinstance(study, Study):
        raise InputError(f"the entry point {points[name].value} is not a Study")
    return study
