"""Starting worker processes, each in a sandbox of its own, from a role's fork server."""

import json
import socket
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from sealroom._base.encoding import Frozen
from sealroom._base.portable_mode import Mode
from sealroom.ledger.events import Role
from sealroom.sandbox.fork_server import STDERR, Child, ForkServer, to_json
from sealroom.sandbox.grant import Grant
from sealroom.sandbox.needs import declared_paths, environment
from sealroom.study.protocol import Access

# Jobs run side by side, one to a core, and a forked child cannot use its parent's thread pools.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# Relative, so it is each worker's own. Numba refuses `cache=True` where it can write nowhere.
_OWN_CACHE = {"NUMBA_CACHE_DIR": ".numba"}

_Key = tuple[str, Access, bool, Mode]  # The settings that the jobs of one fork server share.


class ForkServerSettings(Frozen):
    study: str
    role: Role
    access: Access
    fingerprint: bool
    portable_mode: Mode
    hidden: tuple[Path, ...]
    job_folders: Grant
    """The folders in which single jobs can be given paths."""
    scratch: Path


class WorkerProcesses:
    """Starts a role's workers, whether or not the role is in a sandbox itself.

    Workers cannot read the `hidden` paths, even those among the code or the paths that the protocol declares. A job
    can be given paths inside the `readable` and `writable` folders, hidden or not, and sees nothing else of them.
    These must exist by the first job. Study code can use them while it is being imported, so they must hold no key.
    """

    def __init__(
        self, role: Role, hidden: Sequence[Path] = (), *, readable: Sequence[Path] = (), writable: Sequence[Path] = ()
    ) -> None:
        self._role = role
        self._hidden = _absolute(hidden)
        self._job_folders = Grant(read=_absolute(readable), write=_absolute(writable))
        self._lock = threading.Lock()
        self._servers: dict[_Key, tuple[ForkServer, tempfile.TemporaryDirectory[str]]] = {}

    def start(
        self,
        study: str,
        access: Access,
        *,
        fingerprint: bool = False,
        portable_mode: Mode = "off",
        read: Sequence[Path] = (),
        write: Sequence[Path] = (),
        log: int = STDERR,
        stdin: int | None = None,
        memory_limit: int = 0,
    ) -> tuple[int, Child]:
        """Start a worker, and give the descriptor of its channel and its process. The caller closes both.

        It may also `read` and `write` these existing files and folders, and its standard output and error go to `log`.
        The fork server starts with the first job, and again if it has died.
        """
        grant, folders = Grant(read=_absolute(read), write=_absolute(write)), self._job_folders
        for paths, allowed in ((grant.read, folders.read + folders.write), (grant.write, folders.write)):
            if stray := [path for path in paths if not any(map(path.is_relative_to, allowed))]:
                raise ValueError(f"{stray[0]} is in none of the folders that the {self._role} named for its jobs")
        ours, theirs = socket.socketpair()
        with ours, theirs, self._lock:
            descriptors = [theirs.fileno()] if stdin is None else [theirs.fileno(), stdin]
            server = self._server(study, access, fingerprint, portable_mode)
            child = server.fork(json.dumps([grant.read, grant.write], default=str), descriptors, log, memory_limit)
            child.stdin.close()
            return ours.detach(), child

    def close(self) -> None:
        """End the fork servers, which end their workers."""
        with self._lock:
            for key in list(self._servers):
                self._stop(key)

    def _server(self, study: str, access: Access, fingerprint: bool, portable_mode: Mode) -> ForkServer:
        key = study, access, fingerprint, portable_mode
        if key in self._servers and self._servers[key][0].has_ended():
            self._stop(key)
        if key not in self._servers:
            declared_paths(access)  # A missing path gets a better message here than from a fork server that died.
            scratch = tempfile.TemporaryDirectory(prefix="sealroom-", ignore_cleanup_errors=True)
            settings = ForkServerSettings(
                study=study,
                role=self._role,
                access=access,
                fingerprint=fingerprint,
                portable_mode=portable_mode,
                hidden=self._hidden,
                job_folders=self._job_folders,
                scratch=Path(scratch.name),
            )
            variables = environment(settings.scratch, *access.variables) | _ONE_THREAD | _OWN_CACHE
            server = ForkServer("sealroom.workers.fork_server", to_json(settings), environment=variables)
            self._servers[key] = server, scratch
        return self._servers[key][0]

    def _stop(self, key: _Key) -> None:
        server, scratch = self._servers.pop(key)
        server.close(1)  # If it takes longer, it is still importing.
        scratch.cleanup()


def _absolute(paths: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(path.absolute() for path in paths)
