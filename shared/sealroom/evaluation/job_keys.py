"""The key of each piece of work: a hash of the code, the files and the settings that it rests on.

A revision keeps an earlier one's result if the keys are equal. A revision without recorded code has no keys.
"""

from collections.abc import Iterable
from typing import Any

from sealroom._base.encoding import exact_json, sha256
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.documents import Order
from sealroom.study.plan import Check, Domain, Fit


def dataset_key(evidence: Evidence, domain: Domain) -> str | None:
    scripts = evidence.source.scripts if evidence.source else None
    return _custodians_key(evidence, "generate", domain.model_dump(), evidence.revision.registration.inputs, scripts)


def score_key(evidence: Evidence, fit: Fit, replica: str) -> str | None:
    return _custodians_key(evidence, "score", _data(evidence, fit.domain), _outputs(evidence, [(fit, replica)]))


def check_key(evidence: Evidence, check: Check) -> str | None:
    fits = _outputs(evidence, ((fit, replica) for fit in check.fits for replica in fit.replica_ids))
    return _custodians_key(evidence, f"checks.{check.name}", check.id, _data(evidence, check.domain), fits)


def fit_key(evidence: Evidence, fit: Fit, order: Order) -> str | None:
    """How long a fit may take, and whether it may fail, have no bearing on the weights of one that finished."""
    terms = order.model_dump(mode="json", exclude={"revision", "key", "may_fail", "resources"})
    oracle = None
    if fit.oracle:
        view = {name: evidence.protocol_document.get(name) for name in evidence.study.oracle_view.model_fields}
        oracle = _key(evidence, "answer", view, evidence.manifest(fit.domain).oracle)
    return _key(evidence, "fit", terms, fit.replicas, oracle, evidence.revision.registration.runtime_pins)


def freeze_key(evidence: Evidence, selection: str) -> str | None:
    """Sealed data is drawn again once anything that is trained on it may have been tuned to it."""
    document = evidence.protocol_document
    weights = {fit.id: fit.files for fit in evidence.revision.fits.values() if fit.phase != "confirmation"}
    view = {name: document.get(name) for name in evidence.study.trainer_view.model_fields}
    return _key(evidence, "fit", selection, weights, view, document.get("confirmation"))


def _custodians_key(evidence: Evidence, part: str, *terms: Any) -> str | None:
    """A custodian's jobs see the whole protocol, and every file of the study's packages."""
    source = evidence.source
    return _key(evidence, part, evidence.settings_sha256, source.other_files, *terms) if source else None


def _key(evidence: Evidence, part: str, *terms: Any) -> str | None:
    return sha256(exact_json([part, evidence.source.parts.get(part), *terms])) if evidence.source else None


def _data(evidence: Evidence, domain: Domain | None) -> str | None:
    return evidence.revision.datasets[domain.id].manifest if domain else None


def _outputs(evidence: Evidence, replicas: Iterable[tuple[Fit, str]]) -> list[Any]:
    revision = evidence.revision
    return [
        [fit.model_dump(mode="json", exclude={"may_fail"}), revision.fits[replica].files, revision.transcript(replica)]
        for fit, replica in replicas
        if replica in revision.fits
    ]
