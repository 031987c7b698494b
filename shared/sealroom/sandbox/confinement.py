"""Holding a process to a grant, with all that the machine offers: namespaces, Landlock and seccomp."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from sealroom.sandbox import landlock, linux, mounts, namespaces, seccomp
from sealroom.sandbox.grant import Grant

_SHARED_MEMORY = Path(mounts.SHARED_MEMORY)


def confine(grant: Grant, *, nests: bool = False) -> None:
    """Hold this process, and all that it starts, to `grant`. This cannot be undone, and open descriptors stay usable.

    A process that `nests` will confine its children further. Landlock's rules on files forbid mounting, so with
    namespaces it leaves those rules to the children. With namespaces, this may return in a child process.
    """
    if not linux.IS_LINUX:
        return
    # A process that needs no Unix socket gets none, unless it can be kept from everyone else's.
    unix_sockets = not all(map(Path.is_char_device, grant.use)) or landlock.abi() >= landlock.ABI_WITH_SOCKETS
    if in_namespaces := not namespaces.obstacle():
        # joblib tries a semaphore when a fork server imports it, and if that fails gives every job only one core.
        namespaces.enter(grant, own_memory=nests)
        unix_sockets |= grant.network or namespaces.leave_network() or bool(landlock.scopes())
    linux.drop_privileges(nests=nests and in_namespaces)
    landlock.restrict(None if nests and in_namespaces else landlock.rules(grant))
    seccomp.restrict(network=grant.network, unix_sockets=unix_sockets, packet_sockets=grant.packet_sockets)


class JobSandbox:
    """Narrows each child of a confined fork server to one job. What all jobs have in common is worked out once.

    The server has the `common` grant, /proc, and the `divided` folders, of which each job sees only its own paths.
    """

    def __init__(self, common: Grant, divided: Sequence[Path]) -> None:
        self._in_namespaces = linux.IS_LINUX and namespaces.are_entered()
        self._own_memory = self._in_namespaces and _SHARED_MEMORY not in common.write
        folders = {path.resolve() for path in (*divided, *[_SHARED_MEMORY] * self._own_memory) if path.exists()}
        covered = [folder for folder in folders if folders.isdisjoint(folder.parents)]
        self._covered = list(map(str, covered))
        self._kept = common.within(covered)
        self._maps = namespaces.identity_maps() if self._in_namespaces else {}
        self._rules = landlock.rules(common)
        # In namespaces /proc shows nothing from outside, and a job's own children need their entries.
        processes = Path(mounts.PROC) if self._in_namespaces else Path(mounts.PROC, "self")
        self._rules += landlock.rules(Grant(read=(processes,), write=(_SHARED_MEMORY,) * self._own_memory))
        self._rules.append((b".", int(landlock.Right.WRITE)))  # Each job's folder. This process's may be closed to it.

    def enter(self, own: Grant) -> None:
        """Confine this process to the common grant, its `own`, and its working folder, whose name may change."""
        if not linux.IS_LINUX:
            return
        if self._in_namespaces:
            whole = set(map(os.path.realpath, (*own.read, *own.write)))  # A Slurm job's server has no more than these.
            namespaces.narrow([folder for folder in self._covered if folder not in whole], self._kept | own, self._maps)
            linux.drop_privileges()
        landlock.restrict(self._rules + landlock.rules(own))


def mechanism() -> str:
    """Name what `confine` has to work with on this machine."""
    parts = [f"Landlock ABI {landlock.abi()}"] * bool(landlock.abi()) + ["namespaces"] * (not namespaces.obstacle())
    return f"{' with '.join(parts) or 'no Landlock or namespaces'} on {platform.system()} {platform.release()}"
