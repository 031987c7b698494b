"""An entry in plain words: one sentence for each kind of event, and its fields under readable names."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel

from sealroom._base.text import counted, duration, figure, moment
from sealroom.evaluation.isolation import Isolation
from sealroom.ledger import events
from sealroom.ledger.entries import Statement


def _registered(event: events.Registered) -> str:
    rules = "protocol and the study's code" if event.source else "protocol"
    return f"amended the rules: “{event.amends.reason}”" if event.amends else f"put the {rules} on record"


def _released(event: events.Released) -> str:
    return f"gave {event.id} its data" + ", and leave to ask the oracle" * event.oracle


def _failed(event: events.JobFailed) -> str:
    return f"recorded that the {event.job} job of {event.id} failed" + ", which is its outcome" * event.final


def _transferred(event: events.Call) -> str:
    return f"{'received' if event.route.startswith('PUT') else 'handed over'} {counted(len(event.artifacts), 'file')}"


# Each completes "The ROLE ...".
PREDICATES: dict[str, Callable[[Any], str]] = {
    "opened": lambda event: f"opened the ledger for a run of {event.study}, with {event.standing} standing",
    "protocol": _registered,
    "timestamp": lambda event: f"showed that a public log held the registration by {moment(event.time)}",
    "start": lambda event: f"recorded that work began on the node {event.allocation.node}",
    "commit": lambda event: f"recorded that the {event.subject} was pushed, in the commit {event.commit[:12]}",
    "halt": lambda event: f"ended the revision without a decision: {event.reason}",
    "sandbox": lambda event: f"recorded the test of each role's sandbox. {Isolation.of([event]).sentence}",
    "dataset": lambda event: f"made the dataset {event.id}",
    "check": lambda event: f"ran the check {event.id}",
    "release": _released,
    "answer": lambda event: f"answered round {event.round} of the questions of {event.id}",
    "fit_start": lambda event: f"started to train {event.id}",
    "job_failure": _failed,
    "fit": lambda event: f"finished training {event.id}, and put the hash of its weights on record",
    "score": lambda event: f"scored the weights of {event.id}",
    "freeze": lambda _: "closed development: the settings and weights so far are final",
    "authorization": lambda _: "named a future pulse for the confirmation data, and listed all weights so far",
    "witness": lambda event: f"showed that a public log held the authorization by {moment(event.time)}",
    "failed_attempt": lambda event: f"ended the attempt, since the beacon's evidence did not hold: {event.reason}",
    "pulse": lambda event: f"opened the pulse, and drew {counted(len(event.commitments), 'seed')} from it",
    "owner_request": lambda _: "asked the test set's owner to score the frozen weights",
    "owner_reply": lambda _: "recorded the scores that the test set's owner signed",
    "decision": lambda event: f"computed the verdict: {event.verdict}",
    "transfer": _transferred,
    "repeat": lambda event: f"was asked again for what it had already done ({event.route})",
    "refusal": lambda event: f"refused a call ({event.route}): {event.detail}",
    "failure": lambda event: f"could not complete a call ({event.route}): {event.detail}",
}

_LABELS = {
    "after_results": "Declared to be after results",
    "amends": "Amendment",
    "bundle": "The log's proof",
    "commitments": "Hash of a secret seed",
    "difference": "List of changes",
    "evidence": "The beacon's replies",
    "files": "File",
    "id": "About",
    "inputs": "Input",
    "kept_from": "Kept from revision",
    "key": "Hash of all that it rests on",
    "keys": "Public key of the",
    "live_replicas": "Process ID of a replica that was still alive",
    "manifest": "Manifest (its files, and who may read them)",
    "oracle": "May ask the oracle",
    "order": "Order (all that the fit gets)",
    "parent": "Earlier protocol",
    "payload_sha256": "Hash of all its data",
    "pid": "Process ID",
    "parent_pid": "Parent's process ID",
    "replay": "Gives the same bits on",
    "roots": "Trust roots",
    "source": "The study's code",
    "stock_operators": "Operator that is not portable",
    "cpus": "CPUs",
    "cpu_seconds": "CPU time",
    "wall_seconds": "Wall time",
    "peak_rss_bytes": "Peak memory, bytes",
    "receipt": "Job",
    "artifacts": "File",
    "pulse_uri": "Pulse",
}
_REPLAY = {"any_cpu": "any CPU", "same_runtime": "the same libraries and kind of CPU", "none": "no machine"}
_ONLY_IN_THE_RAW_FORM = ("kind", "nonce", "fingerprint")


class Field(NamedTuple):
    label: str
    text: str


def sentence_of(statement: Statement) -> str:
    event = statement.event
    said = PREDICATES[event.kind](event) if event.kind in PREDICATES else f"recorded a {event.kind} entry"
    if isinstance(event, events.KeepableEvent) and event.kept_from is not None:
        about = f" of {event.id}" if isinstance(event, events.CellEvent) else ""
        what = "fit" if event.kind == "release" else event.kind
        said = f"kept the {what}{about} from revision {event.kept_from}, since nothing that it rests on had changed"
    return f"The {statement.role} {said.removesuffix('.')}."


def charges_in(statement: Statement) -> str:
    return amounts(statement.charges)


def amounts(charges: Mapping[str, int]) -> str:
    return ", ".join(f"{amount:,} {unit}" for unit, amount in sorted(charges.items()))


def fields_of(statement: Statement) -> Iterator[Field]:
    if statement.charges:
        yield Field("Charged", charges_in(statement))
    yield from _fields("", "", statement.event)


def _fields(label: str, name: str, value: Any) -> Iterator[Field]:
    match value:
        case events.Isolated():
            yield Field("Mechanism", value.mechanism)
            for finding in Isolation.of([value]).findings:
                outcomes = {"blocked": finding.refused, "ALLOWED": finding.allowed}
                said = [f"{outcome} for the {', '.join(roles)}" for outcome, roles in outcomes.items() if roles]
                yield Field(f"Trying to {finding.deed}", "; ".join(said) or "not tried")
        case BaseModel():
            for part, item in value:
                if part not in _ONLY_IN_THE_RAW_FORM:
                    own = _LABELS.get(part, part.replace("_", " ").capitalize())
                    yield from _fields(f"{label}: {own}" if label else own, part, item)
        case dict():
            for key, item in value.items():
                yield from _fields(f"{label} {key}", "", item)
        case tuple():
            for item in value:
                yield from _fields(label, name, item)
        case None | "":
            pass
        case _:
            yield Field(label, _text(name, value))


def _text(name: str, value: Any) -> str:
    if name == "replay":
        return _REPLAY[value]
    if isinstance(value, datetime):
        return moment(value)
    if name.endswith("_seconds"):
        return duration(value)
    return f"{value:,}" if name.endswith("_bytes") or name in ("per_call", "per_fit", "total") else figure(value)
