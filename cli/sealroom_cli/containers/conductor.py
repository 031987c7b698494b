"""The conductor's container: `sealroom run`, with services that the engine has already started."""

import signal

import stamina

from sealroom.atomic import write_atomically
from sealroom.log.events import Isolated
from sealroom.roles.identity import Identity
from sealroom.roles.policy import SERVICES
from sealroom.roles.settings import RoleSettings
from sealroom.sandbox.canary import read_report
from sealroom.sandbox.grant import mechanism
from sealroom_cli.canonical.lane import Lane
from sealroom_cli.conductor import Conductor
from sealroom_cli.containers import volumes
from sealroom_cli.intent import Intent
from sealroom_cli.local_run import Work
from sealroom_cli.run_folder import RunFolder


def with_containers(intent: Intent, folder: RunFolder, work: Work, lane: Lane | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stamina.instrumentation.set_on_retry_hooks([])
    settings = RoleSettings(home=volumes.home("conductor"), public_keys=volumes.PUBLIC)
    identity = Identity.load("conductor", settings.home, settings.public_keys)
    for role, key in identity.public_keys.items():
        write_atomically(folder.public_keys / role, key.encode())
    held = {role: read_report(volumes.findings(role).read_bytes().splitlines()) for role in SERVICES}
    isolated = Isolated(mechanism=f"a container for each role, whose networks were not tried; {mechanism()}", held=held)
    work(Conductor(identity, settings.peers, folder.record, lane, isolated))
