"""Starting the services as local processes, watching them, and stopping them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Self

from sealroom.errors import SealroomError
from sealroom.log.events import Role
from sealroom.roles.identity import create_key
from sealroom.roles.policy import ROLES, SERVICES, peers_of
from sealroom_cli.run_folder import RunFolder

STANDINS = "standins"


class Launcher:
    """Each service gets a Unix socket that is already listening, so none can be called before it is there."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        # A socket's path has at most 107 bytes, which a cluster's run folder or TMPDIR may already exceed.
        self._sockets = tempfile.TemporaryDirectory(prefix="sealroom-", dir="/tmp")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            assert process.stdin
            process.stdin.close()
        for process in self._processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(3)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # Whatever is left of the service and its workers.
            process.wait()
        self._sockets.cleanup()

    def address(self, name: str) -> str:
        return f"unix:{self._sockets.name}/{name}"

    def addresses_for(self, role: Role) -> dict[Role, str]:
        return {peer: self.address(peer) for peer in peers_of(role)}

    def start_all(self, *, standins: bool) -> None:
        for role in ROLES:
            create_key(role, self.folder.home(role), self.folder.public_keys)
        for role in reversed(SERVICES):
            with self._listen(role) as listener:
                environment = {
                    "SEALROOM_HOME": str(self.folder.home(role)),
                    "SEALROOM_PUBLIC_KEYS": str(self.folder.public_keys),
                    "SEALROOM_PEERS": json.dumps(self.addresses_for(role)),
                    "SEALROOM_SOCKET_FD": str(listener.fileno()),
                    "SEALROOM_STOP_WITH_STDIN": "true",
                }
                if role == "confirmer":
                    environment["SEALROOM_STANDINS"] = self.address(STANDINS)
                self._spawn(role, [f"sealroom_{role}"], environment, listener)
        if standins:
            with self._listen(STANDINS) as listener:
                arguments = ["--folder", str(self.folder.home(STANDINS)), "--fd", str(listener.fileno())]
                self._spawn(STANDINS, ["sealroom_cli.standins", *arguments, "--stop-with-stdin"], {}, listener)

    def check(self) -> None:
        """Raise if a service has died, naming it and quoting its log."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                log = self.folder.log(name)
                tail = log.read_bytes()[-2000:].decode(errors="replace").splitlines()[-12:]
                raise SealroomError(
                    "\n  ".join([f"the {name} stopped with status {process.returncode}. The end of {log}:", *tail])
                )

    def _listen(self, name: str) -> socket.socket:
        return socket.create_server(self.address(name).removeprefix("unix:"), family=socket.AF_UNIX, backlog=2048)

    def _spawn(self, name: str, module: Sequence[str], environment: Mapping[str, str], listener: socket.socket) -> None:
        self.folder.log(name).parent.mkdir(exist_ok=True)
        with self.folder.log(name).open("ab") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", *module],
                env={**os.environ, **environment},
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only the launcher, which then stops everything.
            )
