"""Starting the services as local processes, each in its sandbox, watching them, and stopping them."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

import stamina

from sealroom.canonical import sha256
from sealroom.errors import InputError, SealroomError
from sealroom.log.events import Barrier, Isolated, Role
from sealroom.roles.identity import create_key
from sealroom.roles.policy import ROLES, SERVICES, peers_of
from sealroom.sandbox.canary import read_report
from sealroom.sandbox.grant import mechanism
from sealroom.sandbox.needs import environment
from sealroom.sandbox.outcome import Isolation
from sealroom.sandbox.roles import Site
from sealroom.workers.pool import ending
from sealroom_cli import auditor_link
from sealroom_cli.intent import Intent
from sealroom_cli.run_folder import RunFolder

STANDINS = "standins"
_DECOY = "decoy"
_SECONDS_TO_STOP = 3
_SECONDS_FOR_OLD_SERVICES = 60


def site_of(intent: Intent, folder: RunFolder, decoy_socket: Path, *private: Path) -> Site:
    return Site(
        protocol=intent.protocol,
        canonical=intent.canonical,
        homes={role: folder.home(role) for role in ROLES},
        public_keys=folder.public_keys,
        private=[*folder.with_neighbours(), intent.path, *intent.input_paths, *private],
        decoy_socket=decoy_socket,
    )


def require_sandbox(site: Site, isolated: Isolated) -> None:
    isolation = Isolation.of([isolated])
    if site.canonical and not (isolation.sandboxed or site.protocol.sandbox.optional):
        raise InputError(
            f"a canonical run needs a sandbox. {isolation.sentence}\n"
            "Use Linux 5.13 or later with Landlock on, or declare `sandbox.optional = true` in the protocol."
        )


def end_of(log: Path) -> str:
    tail = log.read_bytes()[-2000:].decode(errors="replace").splitlines()[-12:]
    return "\n  ".join([f"The end of {log}:", *tail])


class Launcher:
    """Each service gets a Unix socket that is already listening, so none can be called before it is there.

    The caller must have claimed the folder.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        # Every service inherits this lock, so it is held until the last of them is gone, however the launcher ends.
        self._lock = self._resources.enter_context((self.folder.path / ".services").open("ab"))
        self._wait_for_old_services()
        # A socket's path has at most 107 bytes, which a cluster's run folder or TMPDIR may already exceed.
        self._sockets = self._temporary_folder("sockets", "/tmp")
        self._scratch = self._temporary_folder("scratch", tempfile.gettempdir())
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            for process in self._processes.values():
                assert process.stdin
                process.stdin.close()
            for process in self._processes.values():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_TO_STOP)
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # Whatever is left of the service and its warm parent.
                process.wait()

    def address(self, name: str) -> str:
        return f"unix:{self._sockets / name}"

    def addresses_for(self, role: Role) -> dict[Role, str]:
        return {peer: self.address(peer) for peer in peers_of(role)}

    def start_all(self, intent: Intent) -> Isolated:
        """Returns once every role is confined, with what their canaries found."""
        for role in ROLES:
            create_key(role, self.folder.home(role), self.folder.public_keys)
        site = site_of(intent, self.folder, self._sockets / _DECOY, self._sockets, self._scratch)
        with contextlib.ExitStack() as starting:
            listeners = {name: starting.enter_context(self._listen(name)) for name in (*SERVICES, STANDINS, _DECOY)}
            reports = {
                role: starting.enter_context(self._start(site, role, listeners[role])) for role in reversed(SERVICES)
            }
            if intent.protocol.confirmation and not site.canonical:
                self._start_standins(listeners[STANDINS])
            held = {role: self._canary(role, reports[role]) for role in SERVICES}
        isolated = Isolated(mechanism=mechanism(), held=held)
        require_sandbox(site, isolated)
        return isolated

    def check(self) -> None:
        """Raise if a service has died, naming it and quoting its log."""
        for name, process in self._processes.items():
            if (code := process.poll()) is not None:
                raise SealroomError(f"the {name} {ending(code)}. {end_of(self.folder.log(name))}")

    def _start(self, site: Site, role: Role, listener: socket.socket) -> IO[bytes]:
        """Gives the pipe on which the role's canaries report."""
        scratch, plan = self._scratch / role, self._sockets / f"{role}.json"
        scratch.mkdir()
        peers: list[str] = [*peers_of(role)]
        variables = site.environment(role, scratch) | {
            "SEALROOM_HOME": str(self.folder.home(role)),
            "SEALROOM_PUBLIC_KEYS": str(self.folder.public_keys),
            "SEALROOM_PEERS": json.dumps(self.addresses_for(role)),
            "SEALROOM_SOCKET_FD": str(listener.fileno()),
            "SEALROOM_STOP_WITH_STDIN": "true",
        }
        if role == "confirmer" and not site.canonical:
            peers.append(STANDINS)
            variables["SEALROOM_STANDINS"] = self.address(STANDINS)
        site.plan(role, {peer: self._sockets / peer for peer in peers}, scratch).save(plan)
        ours, theirs = os.pipe()
        with contextlib.ExitStack() as handing_over:
            handing_over.callback(os.close, theirs)
            descriptors = [listener.fileno(), theirs]
            if role == "ledger":
                auditors, settings = handing_over.enter_context(auditor_link.listener(self.folder))
                descriptors.append(auditors.fileno())
                variables |= settings
            self._spawn(role, ["sealroom.sandbox.entrance", str(plan), str(theirs)], variables, descriptors)
        return os.fdopen(ours, "rb")

    def _start_standins(self, listener: socket.socket) -> None:
        arguments = ["--folder", str(self.folder.home(STANDINS)), "--fd", str(listener.fileno()), "--stop-with-stdin"]
        self._spawn(STANDINS, ["sealroom_cli.standins", *arguments], environment(self._scratch), [listener.fileno()])

    def _canary(self, role: Role, report: IO[bytes]) -> dict[Barrier, bool]:
        lines = report.readlines()
        if len(lines) < 2:
            self._processes[role].wait()
            self.check()
        return read_report(lines)

    def _listen(self, name: str) -> socket.socket:
        return socket.create_server(str(self._sockets / name), family=socket.AF_UNIX, backlog=2048)

    def _spawn(self, name: str, module: Sequence[str], variables: Mapping[str, str], descriptors: list[int]) -> None:
        self.folder.log(name).parent.mkdir(exist_ok=True)
        with self.folder.log(name).open("ab") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", *module],
                env=variables,
                pass_fds=[*descriptors, self._lock.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only the launcher, which then stops everything.
            )

    def _wait_for_old_services(self) -> None:
        try:
            for attempt in stamina.retry_context(
                on=BlockingIOError, attempts=None, timeout=_SECONDS_FOR_OLD_SERVICES, wait_max=0.2, wait_jitter=0
            ):
                with attempt:
                    fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SealroomError(f"the services of an earlier run still hold {self._lock.name}") from None

    def _temporary_folder(self, purpose: str, within: str) -> Path:
        """Its name comes from the run folder's, so that what a killed launcher left is removed by the next."""
        prefix = f"sealroom-{purpose}-{sha256(os.fsencode(self.folder.path.resolve()))[:12]}-"
        for stale in Path(within).glob(f"{prefix}*"):
            shutil.rmtree(stale, ignore_errors=True)
        folder = tempfile.TemporaryDirectory(prefix=prefix, dir=within, ignore_cleanup_errors=True)
        return Path(self._resources.enter_context(folder))
