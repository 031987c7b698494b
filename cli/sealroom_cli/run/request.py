"""What the user asked `run` to do: a protocol, its standing, and any input files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from sealroom._base.encoding import by_digest, differing_keys, json_bytes, sha256
from sealroom._base.errors import InputError
from sealroom._base.portable_mode import Mode
from sealroom._base.user_files import read_at_most
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.events import FORMAT, Opened, Registered
from sealroom.ledger.state import Revision
from sealroom.sandbox.needs import declared_paths
from sealroom.study.definition import Project, function, load_study, study_names
from sealroom.study.protocol import Protocol, Standing
from sealroom.study.protocol_file import apply_settings, protocol_bytes, read_document, validate
from sealroom.study.snapshot import MAX_SOURCE_BYTES, take_snapshot
from sealroom.study.source import Source
from sealroom_cli.run.comments import keeping_recorded_text
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.run.inputs import Inputs, files_of, read_inputs

MAX_SETTING_LENGTH = 4000
MAX_REASON_LENGTH = 4000


@dataclass(frozen=True)
class RunRequest:
    source: str
    path: Path
    protocol: Protocol
    settings: tuple[str, ...]
    inputs: Inputs
    input_paths: tuple[Path, ...]
    canonical: bool = False
    code: bytes | None = None
    """What a canonical run fixes, once it has looked at the repository."""

    study_source: Source | None = None
    """The study's code, once `with_source` has read it."""
    portable_mode: Mode | None = None
    """How the run's jobs compute, if it has begun. One of format 1 stays on stock PyTorch."""
    scripts: Mapping[str, dict[str, str]] = field(default_factory=dict)
    """The text of the scripts that the protocol names, by part and path."""
    superseded: bool = False
    """Whether `protocol` is an earlier version of the one in the file."""

    @classmethod
    def read(
        cls,
        source: str,
        settings: Sequence[str],
        inputs: Sequence[Path],
        *,
        canonical: bool = False,
        files: bool = True,
    ) -> Self:
        """Without `files`, the data and the scripts that the protocol names are not looked for."""
        if canonical and settings:
            raise InputError("a canonical run takes its protocol as it was committed, so --set cannot go with it")
        if any(len(setting) > MAX_SETTING_LENGTH for setting in settings):
            raise InputError(f"a --set has at most {MAX_SETTING_LENGTH:,} characters; put a longer value in a file")
        path = _protocol_file(source)
        document = read_document(path)
        apply_settings(document, settings)
        if not isinstance(study := document.get("study"), str):
            raise InputError(f"{source} is not a valid protocol:\n  study: this key must name an installed study")
        protocol = validate(load_study(study).protocol, document, f"{source} with --set" if settings else source)
        if not (files and (find := load_study(study).project)):
            return cls(source, path, protocol, tuple(settings), read_inputs(inputs), tuple(inputs), canonical)
        if inputs:
            raise InputError(f"a protocol of {study} names its own files, so it takes no --input")
        project: Project = function(find)(protocol, path.parent)
        paths = tuple(project.inputs.values())
        scripts = {
            part: {name: _script(path.parent / name) for name in names} for part, names in project.scripts.items()
        }
        named = read_inputs(paths, list(project.inputs))
        return cls(source, path, protocol, tuple(settings), named, paths, canonical, scripts=scripts)

    @classmethod
    def repeating(cls, folder: RunFolder, inputs: Sequence[Path]) -> Self:
        """The request that `run` would make of a run now. If its protocol's file is unknown, the record stands in."""
        evidence, known = folder.evidence(), folder.protocol_source()
        source, settings = known or evidence.opened.study, evidence.revision.registration.settings
        if evidence.study.project or (known and (known in evidence.study.protocols or Path(known).is_file())):
            request = cls.read(source, settings, inputs)
            return next((each for each in request._versions if not each._differences(evidence)), request)
        path = _protocol_file(source) if evidence.standing == "canonical" else folder.path
        return cls(source, path, evidence.protocol, settings, read_inputs(inputs), tuple(inputs))

    def with_source(self, evidence: Evidence | None) -> Self:
        """This request with a snapshot of the study's code. `evidence` is that of the run so far, if there is one."""
        accesses = map(self.protocol.access, ("generator", "oracle", "trainer"))
        declared = (pair for access in accesses for pair in zip(access.paths, declared_paths(access), strict=True))
        paths = {text: path for text, path in declared if _holds_data(path)}
        earlier, scripts = evidence.source if evidence else None, self.scripts
        if evidence and earlier and evidence.standing != "canonical":  # That runs its commit's very bytes.
            scripts = keeping_recorded_text(scripts, earlier.scripts)
        return replace(self, scripts=scripts, study_source=take_snapshot(self.protocol, paths, scripts, earlier))

    @property
    def name(self) -> str:
        return Path(self.source).stem

    @property
    def standing(self) -> Standing:
        return "canonical" if self.canonical else "exploratory" if self.settings or self.bar else "rehearsal"

    @cached_property
    def bar(self) -> str | None:
        """The study's reason, if it has one, why this run can only be exploratory."""
        bar = load_study(self.protocol.study).bar_to_standing
        return function(bar)(self.protocol, files_of(self.inputs)) if bar else None

    @cached_property
    def _stored_protocol(self) -> bytes:
        return protocol_bytes(self.protocol)

    @property
    def event(self) -> Registered:
        return Registered(
            protocol=sha256(self._stored_protocol),
            budgets=self.protocol.budgets,
            inputs={name: each.digest for name, each in self.inputs.items()},
            settings=self.settings,
            runtime_pins=self.protocol.runtime_pins,
            code=sha256(self.code) if self.code else None,
            source=sha256(json_bytes(self.study_source)) if self.study_source else None,
        )

    @property
    def artifacts(self) -> list[bytes]:
        """Those that `event` publishes."""
        source = json_bytes(self.study_source) if self.study_source else None
        return [self._stored_protocol, *filter(None, [self.code, source])]

    @property
    def default_folder(self) -> Path:
        """Where the run is kept without --dir. Each variation on a protocol gets a folder of its own."""
        folders = [each._own_folder for each in self._versions]
        return next(filter(Path.exists, folders), folders[0])

    @property
    def _versions(self) -> list[Self]:
        return [self, *(replace(self, protocol=each, superseded=True) for each in self.protocol.earlier_versions())]

    @property
    def _own_folder(self) -> Path:
        event = self.event.model_copy(update={"protocol": sha256(json_bytes(self.protocol))})  # As format 1 had it.
        varied = f"-{sha256(json_bytes(event))[:8]}" if self.settings or (self.inputs and not self.scripts) else ""
        return Path("runs", self.name + varied + ("-canonical" if self.canonical else ""))

    def check_inputs(self) -> None:
        """Let the study refuse its inputs, or the lack of them, while nothing is frozen."""
        if check := load_study(self.protocol.study).check_inputs:
            function(check)(self.protocol, files_of(self.inputs))
        elif self.inputs:
            raise InputError(f"the study {self.protocol.study} takes no --input")
        if self._plans_nothing():
            raise InputError("the plan has nothing to run under this protocol. Is its list of seeds or arms empty?")
        if self.canonical and self.bar:
            raise InputError(f"this run cannot be canonical: {self.bar}")

    def unrecorded(self, revision: Revision, read: Callable[[str], bytes], version: Literal[1, 2] = FORMAT) -> Evidence:
        """Evidence under this request's protocol that no ledger holds. `read` gives any other artifact."""
        own = by_digest(*self.artifacts)
        opened = Opened(study=self.protocol.study, standing="exploratory", keys={}, version="", format=version)
        return Evidence(opened, revision, lambda digest: own.get(digest) or read(digest))

    def _plans_nothing(self) -> bool:
        evidence = self.unrecorded(Revision(0, self.event), lambda _: b"")
        try:
            return not any(stage.cells for stage in function(evidence.study.plan)(self.protocol, evidence))
        except Exception:  # The run meets this again, and reports it in full.
            return False

    def as_begun(self, evidence: Evidence) -> Self:
        """This request under the version of its protocol that the run has. Refuses a run on other terms."""
        request = next((each for each in self._versions if not each._differences(evidence)), self)
        request.check_continues(evidence)
        return replace(request, portable_mode=evidence.portable_mode)

    def _differences(self, evidence: Evidence) -> list[str]:
        # Not by hash, which changes when a later version of the study gains a field with a default.
        # The default of provenance.paths has changed, and a canonical run's code already fixes the paths.
        unfixed = {"provenance": {"paths"}}
        stored = self._stored_protocol if evidence.keeps_floats else json_bytes(self.protocol)
        wanted = self.protocol.model_validate_json(stored)  # A default may be of another type once it is read back.
        documents = (each.model_dump(mode="json", exclude=unfixed) for each in (evidence.protocol, wanted))
        return list(differing_keys(*documents))

    def check_continues(self, evidence: Evidence) -> None:
        """Refuse to resume a run that was started on other terms."""
        registration, wanted = evidence.revision.registration, self.event
        # `amend` has already taken the inputs, and the amended file needs no --set for the run to stay exploratory.
        amended = registration.amends is not None
        inherits = amended and not (self.settings or self.canonical or evidence.standing == "canonical")
        standing = evidence.standing if inherits else self.standing
        if keys := self._differences(evidence):
            problem = f"another protocol, which differs in {', '.join(keys[:8])}{', ...' if keys[8:] else ''}"
        elif registration.inputs != wanted.inputs and (self.inputs or not amended):
            problem = f"other inputs, which differ in {', '.join(differing_keys(registration.inputs, wanted.inputs))}"
        elif evidence.standing != standing:
            problem = f"{evidence.standing} standing, and this one would be {self.standing}"
        elif self.code and registration.code != wanted.code:
            problem = "other code"
        else:
            return
        raise InputError(
            f"this folder holds a run with {problem}. Choose a new folder with --dir, or put the change on record "
            "with `sealroom amend DIR --reason TEXT`."
        )


def _script(path: Path) -> str:
    try:
        return read_at_most(path, MAX_SOURCE_BYTES, "a script").decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is recorded as code, so it must be UTF-8. Save it again as that.") from error


def _holds_data(path: Path) -> bool:
    """False for devices, sockets and the kernel's own folders, whose contents cannot be pinned."""
    return (path.is_file() or path.is_dir()) and path.resolve().parts[1:2] not in [(), ("dev",), ("proc",), ("sys",)]


def _protocol_file(source: str) -> Path:
    if Path(source).suffix.lower() == ".toml":
        return Path(source)
    shipped: list[str] = []
    # The likeliest study first, so that an unrelated one need not even be imported.
    for study in sorted(study_names(), key=lambda name: not source.startswith(name)):
        protocols = load_study(study).protocols
        if source in protocols:
            return protocols[source]
        shipped += protocols
    if Path(source).is_file():
        return Path(source)
    raise InputError(f"there is no protocol named {source!r}. Give a .toml file, or one of: {', '.join(shipped)}")


def checked_reason(reason: str) -> str:
    reason = reason.strip().encode(errors="replace").decode()
    if not 0 < len(reason) <= MAX_REASON_LENGTH:
        raise InputError(f"--reason must say why, in at most {MAX_REASON_LENGTH:,} characters")
    return reason
