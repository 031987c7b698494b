"""Gather every report that the plan calls for, and check that each is whole."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from pydantic import ValidationError

from sealroom.author import WEIGHTS_FILE, Check, Domain, Evidence, EvidenceError, Fit, Freeze, Phase, problems
from sealroom_acw import layout
from sealroom_acw.plan import AFFINE_CONTROL, is_strict, plan, scores_agree
from sealroom_acw.protocol import AcwProtocol
from sealroom_acw.reports import AffineReport, CompiledReport, CurriculaReport, Diagnosis, Measurements, Score


@dataclass
class Findings:
    protocol: AcwProtocol
    affine: AffineReport
    scored_twice: dict[str, bool] | None
    """By fit, whether its two scores have the same bytes. None in a run that scores once."""
    curricula: CurriculaReport | None = None
    compiled: dict[Domain, CompiledReport] = field(default_factory=dict)
    diagnoses: dict[Domain, Diagnosis] = field(default_factory=dict)
    """Of each domain on which the gate failed."""
    scores: dict[str, dict[Domain, Score]] = field(default_factory=lambda: defaultdict(dict))
    """By arm. A defective score is left out, and named in `defects`."""
    charges: dict[str, Mapping[str, int]] = field(default_factory=dict)
    """By fit."""
    mischarged: list[str] = field(default_factory=list)
    defects: list[str] = field(default_factory=list)

    @classmethod
    def gather(cls, protocol: AcwProtocol, evidence: Evidence) -> Self:
        """Read every report that the plan calls for.

        One that is absent may yet arrive, so it raises `EvidenceError` and nothing is decided. One that is in the
        ledger but defective can never be replaced, so it is noted and invalidates the study.
        """
        twice: dict[str, bool] = {}
        affine = AffineReport.model_validate(evidence.report(AFFINE_CONTROL))
        findings = cls(protocol, affine, twice if is_strict(protocol, evidence) else None)
        planned: set[str] = set()
        for cell in (cell for stage in plan(protocol, evidence) for cell in stage.cells):
            match cell:
                case Check(name="curricula"):
                    findings.curricula = CurriculaReport.model_validate(evidence.report(cell))
                case Check(name="compiled_control", domain=Domain() as domain):
                    findings.compiled[domain] = CompiledReport.model_validate(evidence.report(cell))
                case Check(name="diagnosis", domain=Domain() as domain):
                    findings.diagnoses[domain] = Diagnosis.model_validate(evidence.report(cell))
                case Check(name="second_score", fits=[fit]):
                    twice[fit.id] = scores_agree(fit, evidence)
                case Fit():
                    planned.update(cell.replica_ids)
                    findings._add_fit(cell, evidence)
                case Freeze():
                    findings._check_confirmation(evidence.confirmation_domains)
        findings.defects += [f"{fit} is not in the plan" for fit in sorted(evidence.revision.fits.keys() - planned)]
        payloads = [dataset.payload_sha256 for dataset in evidence.revision.datasets.values()]
        if len(set(payloads)) < len(payloads):
            findings.defects.append("two domains hold the same data")
        return findings

    def of(self, arm: str, phase: Phase) -> list[Score]:
        return [score for domain, score in self.scores[arm].items() if domain.phase == phase]

    def _check_confirmation(self, domains: list[Domain]) -> None:
        wanted = self.protocol.confirmation.domains
        if not domains:
            raise EvidenceError("the ledger has no confirmation domains")
        if not len(domains) == len(set(domains)) == wanted:
            self.defects.append(f"the pulse did not give {wanted} distinct confirmation domains")

    def _add_fit(self, fit: Fit, evidence: Evidence) -> None:
        protocol = self.protocol
        self.charges[fit.id] = charges = evidence.charges(fit)
        gate = protocol.arm(fit.arm).role == "gate"
        state_labels = protocol.histories.train_states * protocol.domain.dimension if gate else 0
        if (charges.get("labels"), charges.get("state_labels", 0)) != (protocol.labels_by_round[-1], state_labels):
            self.mischarged.append(fit.id)
        try:
            Measurements.model_validate(evidence.measurements(fit))
            score = Score.model_validate(evidence.report(fit)) if fit.scored else None
        except ValidationError as error:
            self.defects.append(f"{fit.id}: {problems(error.errors())[0]}")
            return
        if score:
            defects = list(self._defects(fit, score, evidence))
            self.defects += [f"{fit.id}: {defect}" for defect in defects]
            if not defects:
                self.scores[fit.arm][fit.domain] = score

    def _defects(self, fit: Fit, score: Score, evidence: Evidence) -> Iterator[str]:
        protocol, logged = self.protocol, evidence.revision.fits[fit.id]
        bound = [(labels, logged.files.get(layout.snapshot(r))) for r, labels in enumerate(protocol.labels_by_round)]
        if score.arm != fit.arm:
            yield f"its score is that of {score.arm}"
        if tuple(depth.depth for depth in score.depths) != protocol.histories.depths:
            yield "a depth is missing or repeated"
        if [(snapshot.labels, snapshot.sha256) for snapshot in score.checkpoints] != bound:
            yield "a label checkpoint is missing, repeated or not the one in the ledger"
        elif score.checkpoints[-1].sha256 != logged.files[WEIGHTS_FILE]:
            yield "its last label checkpoint is not its finished model"
        if protocol.arm(fit.arm).role == "treatment" and not (score.legal_writes and score.legal_writes.total):
            yield "its writes were not checked"
