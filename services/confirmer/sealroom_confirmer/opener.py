"""Naming a future pulse, and opening it. No caller can supply a seed: neither endpoint reads a body."""

import time
from datetime import UTC, datetime, timedelta

from sealroom.agenda import Step
from sealroom.beacon.client import fetch_pulse, latest_pulse
from sealroom.beacon.seeds import seed_commitment
from sealroom.beacon.target import choose_target
from sealroom.canonical import canonical, sha256
from sealroom.cells import Freeze
from sealroom.confirmation import authorization_for, authorization_in, seeds_from
from sealroom.errors import RefusedError
from sealroom.log.events import Authorized, PulseOpened
from sealroom.roles.peer import local_client
from sealroom.roles.role import RoleProcess
from sealroom.roles.service import Caller
from sealroom.roles.settings import RoleSettings
from sealroom.tlog.download import download
from sealroom.trust import STANDINS_URL, Endpoints, TrustRoots

REHEARSAL_DELAY = timedelta(seconds=1)


class ConfirmerSettings(RoleSettings):
    standins: str
    """The address of the rehearsal's stand-in beacon."""


class Opener:
    def __init__(self, role: RoleProcess, settings: ConfirmerSettings) -> None:
        self.role = role
        self._client = local_client(settings.standins, timeout=60)
        role.app.post("/authorize")(self.authorize)
        role.app.post("/open")(self.open)

    def authorize(self, caller: Caller) -> None:
        with self.role.attend(Step("authorize", Freeze().id, "confirmer")) as (evidence, _, due):
            if not due:
                return
            if (rules := evidence.protocol.confirmation) is None:
                raise RefusedError("the plan has a freeze, but the protocol has no [confirmation] table")
            accepted = TrustRoots.model_validate_json(download(self._client, f"{STANDINS_URL}/trust")).beacon
            latest = latest_pulse(self._client, Endpoints.standins().beacon, accepted)
            target = choose_target(latest, REHEARSAL_DELAY, rules.timestamp_rule, accepted)
            document = canonical(authorization_for(evidence, target))
            event = Authorized(authorization=sha256(document), pulse_uri=target.uri)
            self.role.ledger.record(event, caller, evidence.revision.number, artifacts=[document])

    def open(self, caller: Caller) -> None:
        with self.role.attend(Step("open", Freeze().id, "confirmer")) as (evidence, _, due):
            if not due:
                return
            target = authorization_in(evidence)[1].target
            time.sleep(max(0, (target.time - datetime.now(UTC)).total_seconds()))
            record = fetch_pulse(self._client, target)
            commitments = tuple(map(seed_commitment, seeds_from(evidence, record)))
            document = canonical(record)
            event = PulseOpened(evidence=sha256(document), commitments=commitments)
            self.role.ledger.record(event, caller, evidence.revision.number, artifacts=[document])
