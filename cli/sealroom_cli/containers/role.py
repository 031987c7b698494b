"""A role's container: make its key, wait for the others', and enter the same sandbox as a local role."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

from sealroom.log.events import Role
from sealroom.roles.identity import create_key
from sealroom.roles.policy import ROLES
from sealroom.sandbox.entrance import Plan
from sealroom.sandbox.roles import NETWORK, Site
from sealroom.study import load_study
from sealroom_cli.containers import volumes
from sealroom_cli.intent import Intent
from sealroom_cli.kernels import compile_once
from sealroom_cli.terminal import notices

# The other canaries aim at a process or a Unix socket outside the role, and a container has neither.
_TRIED = ("read", "write", "network", "worker_read", "generator_code")


def publish_key(role: Role) -> None:
    create_key(role, volumes.home(role), volumes.PUBLIC)


def become(role: Role, intent: Intent) -> NoReturn:
    publish_key(role)
    study = load_study(intent.protocol.study)
    if study.portable and study.functions_of(role):
        compile_once()
    _wait_for_keys()
    site = Site(
        protocol=intent.protocol,
        canonical=False,
        homes={each: volumes.home(each) for each in ROLES},
        public_keys=volumes.PUBLIC,
        private=[intent.path],
        decoy_socket=Path(),
    )
    scratch = Path(tempfile.mkdtemp())
    _plan(site, role, scratch).save(plan := Path(tempfile.mkdtemp(), "plan.json"))
    report = os.open(volumes.findings(role), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.set_inheritable(report, True)
    variables = {name: value for name, value in os.environ.items() if name.startswith("SEALROOM_")}
    variables |= {"SEALROOM_HOME": str(volumes.home(role)), "SEALROOM_PUBLIC_KEYS": str(volumes.PUBLIC)}
    command = [sys.executable, "-P", "-m", "sealroom.sandbox.entrance", str(plan), str(report)]
    os.execve(sys.executable, command, variables | site.environment(role, scratch))


def _wait_for_keys() -> None:
    for role in ROLES:
        if not (volumes.PUBLIC / role).exists():
            notices.print(f"Waiting for the {role} to publish its key")
        while not (volumes.PUBLIC / role).exists():
            time.sleep(0.2)


def _plan(site: Site, role: Role, scratch: Path) -> Plan:
    """A role calls its peers over TCP here, so only the engine limits its network. Its workers still have none."""
    local = site.plan(role, {"ledger": Path(os.devnull)}, scratch)
    return Plan(
        module=local.module,
        grant=local.grant | NETWORK,
        targets={barrier: each for barrier, each in local.targets.items() if barrier in _TRIED},
        worker_grant=local.worker_grant,
        worker_targets={barrier: each for barrier, each in local.worker_targets.items() if barrier in _TRIED},
    )
