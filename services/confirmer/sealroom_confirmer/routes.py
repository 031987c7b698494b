"""Naming a future pulse, having that witnessed, and opening the pulse.

No caller can supply a seed. All that one can pass is a reply from the outside services, and their signatures decide
whether it counts.
"""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
import stamina

from sealroom._base.encoding import json_bytes, sha256
from sealroom._base.errors import EvidenceError, RefusedError, UnavailableError
from sealroom._base.foreign_json import parse
from sealroom._base.http import download, internet_client
from sealroom.evaluation.confirmation import (
    FailureReceipt,
    authorization_for,
    authorization_in,
    delay_of,
    rules_of,
    seeds_from,
    statement_of,
    witnessed_time,
)
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import Action, Step
from sealroom.evaluation.provenance.code import code_of
from sealroom.external.beacon.seeds import seed_commitment
from sealroom.external.beacon.target import choose_target
from sealroom.external.beacon.verify import PulseRecord, pulse_tests
from sealroom.external.readiness import Trial, check_trial
from sealroom.external.trust import STANDINS_URL, Endpoints, Outside, TrustRoots
from sealroom.ledger import events
from sealroom.service.app import Caller
from sealroom.service.errands import Carried, Errand, FetchPulse, Publish, TryServices, Unanswered
from sealroom.service.peer import local_client
from sealroom.service.role import RoleProcess
from sealroom.service.settings import RoleSettings
from sealroom.study.plan import Freeze

LONGEST_WAIT = timedelta(minutes=1)
"""How long a pulse is waited for. If it is due later than this, the run pauses."""

_ACTIONS: tuple[Action, ...] = "authorize", "witness", "open"

Outcome = tuple[events.Event, list[bytes]]
"""A step's entry, and the artifacts that it names."""


class ConfirmerSettings(RoleSettings):
    standins: str | None = None
    """The address of a rehearsal's stand-ins."""


class ConfirmationRoutes:
    def __init__(self, role: RoleProcess, settings: ConfirmerSettings) -> None:
        self.role = role
        self._standins = settings.standins
        for action in _ACTIONS:
            role.app.post(f"/{action}")(partial(self._take_step, action))

    def _take_step(self, action: Action, request: Carried, caller: Caller) -> Unanswered | None:
        with self.role.taking(Step(action, Freeze().id, "confirmer")) as (evidence, _, due):
            if not due:
                return None
            if end := evidence.revision.dead_end:
                raise RefusedError(f"{end.cause} has ended the attempt")
            errand = _errand(action, evidence, self._outside(evidence, request.outside))
            try:
                reply = self._run(errand, evidence) if request.reply is None else request.reply
                match errand:
                    case TryServices():
                        event, artifacts = _authorized(evidence, reply, errand.outside, self.role.follower.checkpoint)
                    case Publish():
                        event, artifacts = _witnessed(evidence, reply, errand.outside)
                    case FetchPulse():
                        event, artifacts = _opened(evidence, reply, from_beacon=request.reply is None)
            except UnavailableError as error:
                call = events.Call(kind="failure", route=f"POST /{action}", detail=str(error)[:1000])
                self.role.ledger.record(call, caller)
                return Unanswered(errand=errand, reason=str(error))
            self.role.ledger.record(event, caller, evidence.revision.number, artifacts=artifacts)
            return None

    def _outside(self, evidence: Evidence, newer: Outside | None) -> Outside:
        if code := code_of(evidence):
            if newer and not newer.same_beacon(code.outside):
                raise RefusedError("the beacon cannot change during a run")
            return newer or code.outside
        with self._client(evidence) as client:
            roots = TrustRoots.model_validate_json(download(client, f"{STANDINS_URL}/trust"))
        return Outside(endpoints=Endpoints.standins(), roots=roots)

    def _run(self, errand: Errand, evidence: Evidence) -> bytes:
        wait = errand.target.time - datetime.now(UTC) if isinstance(errand, FetchPulse) else timedelta(0)
        with self._client(evidence) as client:
            if wait > LONGEST_WAIT:
                return errand.perform(client)  # The beacon's clock decides, not this machine's.
            time.sleep(max(0, wait.total_seconds()))
            return stamina.retry(on=UnavailableError, attempts=3)(errand.perform)(client)

    def _client(self, evidence: Evidence) -> httpx.Client:
        if evidence.standing == "canonical":
            return internet_client()
        if self._standins is None:
            raise RefusedError("a rehearsal needs the stand-ins' address in SEALROOM_STANDINS")
        return local_client(self._standins)


def _errand(action: Action, evidence: Evidence, outside: Outside) -> Errand:
    match action:
        case "authorize":
            return TryServices(outside=outside)
        case "witness":
            return Publish(step=action, statement=statement_of(evidence), outside=outside)
        case _:
            return FetchPulse(target=authorization_in(evidence)[1].target)


def _authorized(evidence: Evidence, reply: bytes, outside: Outside, checkpoint: str) -> Outcome:
    delay = delay_of(evidence)
    latest = check_trial(parse(Trial, reply, "the reply"), outside, delay)
    target = choose_target(latest, delay, rules_of(evidence).timestamp_rule, outside.roots.beacon)
    document = json_bytes(authorization_for(evidence, target, checkpoint))
    return events.Authorized(authorization=sha256(document), pulse_uri=target.uri), [document]


def _witnessed(evidence: Evidence, bundle: bytes, outside: Outside) -> Outcome:
    time = witnessed_time(evidence, bundle, outside.roots)
    statement, roots = json_bytes(statement_of(evidence)), json_bytes(outside.roots)
    event = events.Witnessed(statement=sha256(statement), bundle=sha256(bundle), roots=sha256(roots), time=time)
    return event, [statement, bundle, roots]


def _opened(evidence: Evidence, reply: bytes, *, from_beacon: bool) -> Outcome:
    record = parse(PulseRecord, reply, "the reply")
    try:
        commitments = tuple(map(seed_commitment, seeds_from(evidence, record)))
    except EvidenceError as error:
        target = authorization_in(evidence)[1].target
        faults = [step.name for step in pulse_tests(record, target.accepted, target) if step.outcome != "passed"]
        if not from_beacon and faults != ["timestamp"]:  # Only the beacon can sign the right pulse with a wrong time.
            raise  # Anyone can spoil a file, so that must not end the attempt and buy another draw.
        reason = str(error)[:1000]
        receipt = json_bytes(FailureReceipt(authorization=authorization_in(evidence)[0], reason=reason, replies=record))
        return events.AttemptFailed(receipt=sha256(receipt), reason=reason), [receipt]
    document = json_bytes(record)
    return events.PulseOpened(evidence=sha256(document), commitments=commitments), [document]
