"""The evidence under one protocol, as a study's `plan`, `select` and `decide` read it."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from sealroom._base.encoding import exact_json, sha256
from sealroom._base.errors import EvidenceError, problems
from sealroom._base.portable_mode import Mode
from sealroom.ledger.documents import Decision, Manifest
from sealroom.ledger.events import Opened
from sealroom.ledger.state import LedgerState, Revision
from sealroom.study.definition import Study, load_study
from sealroom.study.plan import Check, Domain, Fit
from sealroom.study.protocol import Protocol, Standing
from sealroom.study.scores import Scores
from sealroom.study.source import Source
from sealroom.study.values import load_value

if TYPE_CHECKING:
    from sealroom.study.files import Files

R = TypeVar("R", bound=BaseModel)


class Evidence:
    """One revision's protocol and results, from artifacts hashed in the ledger. A missing one is an `EvidenceError`."""

    def __init__(self, opened: Opened, revision: Revision, read: Callable[[str], bytes]) -> None:
        self.opened = opened
        self.revision = revision
        self.read = read
        self.plan_state: Any = None
        """Where `plan_of` keeps its work between calls."""
        self._others: dict[int, Evidence] = {}
        """What `under` has given. They all share this, so that each revision's documents are read once."""
        self._documents: dict[str, Any] = {}
        self._records: dict[tuple[type, str], Any] = {}
        self._owner_reports: dict[str, dict[str, float]] = {}

    @classmethod
    def latest(cls, state: LedgerState, read: Callable[[str], bytes]) -> Self:
        """The evidence under the ledger's current protocol."""
        if state.opened is None or not state.revisions:
            raise EvidenceError("the ledger holds no protocol yet")
        return cls(state.opened, state.revisions[-1], read)

    def under(self, revision: Revision) -> "Evidence":
        """The evidence under another of the ledger's protocols."""
        if revision is self.revision:
            return self
        if revision.number not in self._others:
            other = self._others[revision.number] = Evidence(self.opened, revision, self.read)
            other._others = self._others
        return self._others[revision.number]

    @property
    def standing(self) -> Standing:
        return self.opened.standing

    @property
    def study(self) -> Study:
        return load_study(self.opened.study)

    @property
    def source(self) -> Source | None:
        """The study's code as this revision recorded it. A revision of format 1 has none."""
        digest = self.revision.registration.source
        return self.record(Source, digest) if digest else None

    @property
    def protocol_document(self) -> Any:
        return self.document(self.revision.registration.protocol)

    @cached_property
    def settings_sha256(self) -> str:
        """The hash of the protocol without its title and its history."""
        return sha256(exact_json({**self.protocol_document, "title": None, "amendments": None}))

    @cached_property
    def common_protocol(self) -> Protocol:
        """The part of the protocol that every study shares. Reading it needs no installed study."""
        protocol = Protocol.model_validate(self.protocol_document, extra="ignore")
        if protocol.budgets != self.revision.registration.budgets:
            raise EvidenceError("the budgets in the ledger are not the protocol's")
        if protocol.runtime_pins != self.revision.registration.runtime_pins:
            raise EvidenceError("the runtime pins in the ledger are not the protocol's")
        return protocol

    @cached_property
    def protocol(self) -> Protocol:
        try:
            return self.study.protocol.model_validate_json(self.read(self.revision.registration.protocol))
        except ValidationError as error:
            raise EvidenceError(
                f"the installed study does not accept this run's protocol: {problems(error.errors())[0]}. "
                "For its old runs to open, a study must keep its fields, and give each new one a default."
            ) from error

    @property
    def inputs(self) -> list[str]:
        """The names of the `--input` files. Only `generate` reads them."""
        return sorted(self.revision.registration.inputs)

    @property
    def portable_mode(self) -> Mode:
        """Runs of format 1 were made on stock PyTorch, and resume and replay on it."""
        return "off" if self.opened.format == 1 else self.study.portable_mode(self.protocol)

    @property
    def keeps_floats(self) -> bool:
        """Whether a whole float stays a float. Format 1 stored 1.0 as 1, and its runs go on so until amended."""
        return self.opened.format > 1 or self.revision.registration.source is not None

    @property
    def takes_fingerprints(self) -> bool:
        return self.standing == "canonical" or self.common_protocol.provenance is not None

    @property
    def confirmation_domains(self) -> list[Domain]:
        """The domains drawn from the pulse. Empty until the pulse is open."""
        commitments = self.revision.pulse.commitments if self.revision.pulse else ()
        return [Domain(phase="confirmation", seed=commitment) for commitment in commitments]

    @property
    def decision(self) -> Decision | None:
        decided = self.revision.decision
        return Decision.model_validate_json(self.read(decided.decision)) if decided else None

    @property
    def owner_reports(self) -> Mapping[str, dict[str, float]]:
        """The declared metrics of each job that the test set's owner did, by ID. A missing number is NaN."""
        asked, replied = self.revision.owner_request, self.revision.owner_reply
        if not (asked and replied and (owner := self.common_protocol.test_owner)):
            return {}
        if not self._owner_reports:
            jobs, rows = self.document(asked.request)["jobs"], self.document(replied.reply)["statement"]["scores"]
            numbers = ([math.nan if value is None else float(value) for value in row] for row in rows)
            self._owner_reports = {
                job: dict(zip(owner.metrics, row, strict=True)) for job, row in zip(jobs, numbers, strict=True)
            }
        return self._owner_reports

    def report(self, cell: Fit | Check) -> Any:
        """A fit's score or a check's report, as JSON. Of a replicated fit, the first replica's."""
        if (name := cell.id if isinstance(cell, Check) else cell.replica_ids[0]) in self.owner_reports:
            return self.owner_reports[name]
        if isinstance(cell, Check):
            return self.document(self._find(self.revision.checks, cell.id, "report").report)
        return self.document(self._find(self.revision.scores, cell.replica_ids[0], "score").report)

    def scores(self, cells: Iterable[Fit | Check]) -> Scores:
        """These cells' reports as a table. A check stands for the first fit that it examines, as on a holdout."""
        rows = []
        for cell in cells:
            if isinstance(cell, Check) and not cell.fits:
                raise EvidenceError(f"{cell.id} examines no fit, so it has no row. Read it with `evidence.report`")
            fit = cell.fits[0] if isinstance(cell, Check) else cell
            failure = self.failure(fit)
            report = {} if failure else self.report(cell)
            own = {"id": fit.id, "phase": fit.domain.phase, "domain": fit.domain.seed, "arm": fit.arm, "seed": fit.seed}
            columns = report if isinstance(report, dict) else {"score": report}
            rows.append((fit.options, columns, own | {"failure": failure}))
        return Scores.of(rows)

    def failure(self, fit: Fit) -> str | None:
        """Why a fit that may fail did so, or None if it finished. A failed fit has no report."""
        return failure.cause if (failure := self.revision.final_failure(fit.id)) else None

    def measurements(self, fit: Fit) -> Any:
        return self.document(self._find(self.revision.fits, fit.replica_ids[0], "fit").measurements)

    def files(self, cell: Fit | Check) -> "Files":
        """A fit's or a check's files, for `figures`. `plan`, `select` and `decide` cannot read a fit's."""
        from sealroom.study.files import Files  # It loads NumPy, which `status` does without.

        if isinstance(cell, Check):
            return Files(self._find(self.revision.checks, cell.id, "report").files, self.read)
        return Files(self._find(self.revision.fits, cell.replica_ids[0], "fit").files, self.read)

    def charges(self, fit: Fit) -> Mapping[str, int]:
        return self.revision.charges_by_fit.get(fit.replica_ids[0], {})

    def manifest(self, domain: Domain) -> Manifest:
        return self.record(Manifest, self._find(self.revision.datasets, domain.id, "dataset").manifest)

    def record(self, model: type[R], digest: str) -> R:
        """One of Sealroom's own documents. Each is read once, and shared between callers."""
        if (model, digest) not in self._records:
            self._records[model, digest] = model.model_validate_json(self.read(digest))
        record: R = self._records[model, digest]
        return record

    def document(self, digest: str) -> Any:
        """A JSON artifact. The value is shared between callers, so leave it unchanged."""
        if digest not in self._documents:
            self._documents[digest] = load_value(self.read(digest))
        return self._documents[digest]

    def _find(self, events: Mapping[str, Any], cell_id: str, what: str) -> Any:
        if self.revision.final_failure(cell_id):
            raise EvidenceError(f"{cell_id} failed, so it has no {what}. Ask `evidence.failure(fit)` first")
        if cell_id not in events:
            raise EvidenceError(f"the ledger has no {what} for {cell_id}")
        return events[cell_id]
