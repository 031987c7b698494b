"""Entering user, mount, PID and network namespaces, which needs no privilege where the machine allows them."""

import contextlib
import io
import os
import signal
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sealroom.sandbox import linux, mounts
from sealroom.sandbox.grant import Grant

_MOUNT, _USER, _PID, _NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
_MAPS = ("uid_map", "gid_map")
_SELF = Path(mounts.PROC, "self")

Maps = dict[str, bytes]
"""A user namespace's `uid_map` and `gid_map`."""


@cache
def obstacle() -> str | None:
    """What keeps this process from using namespaces, found by trying them in a child. None if nothing does."""
    if not linux.IS_LINUX:
        return "only Linux has them"
    return None if are_entered() else linux.error_in_child(_try_each_level)


def are_entered() -> bool:
    return Path(mounts.MARKER).exists()


def enter(grant: Grant, *, own_memory: bool = False) -> None:
    """From now on see only the paths in `grant`, and no process outside the outermost sandbox.

    This may return in a child process. The caller's own then waits for that child, and ends as it does.
    """
    outermost, here = not are_entered(), Path.cwd()
    layout = mounts.Layout(grant | Grant(listed=(Path(mounts.ROOT), here)))
    if len(list(Path("/proc/self/task").iterdir())) > 1:  # The kernel refuses a process that has threads.
        _go_on_in_child()
    # A /proc whose settings are read-only cannot be mounted again, so sandboxes within share the outermost's.
    _unshare(_MOUNT | (_PID if outermost else 0), identity_maps() if not outermost or layout.has_other_owners() else {})
    if outermost:
        _go_on_in_child()
    mounts.replace_root(layout, new_proc=outermost, own_memory=own_memory)
    with contextlib.suppress(OSError):
        os.chdir(here)


def narrow(folders: Sequence[str], kept: Grant, maps: Maps) -> None:
    """After `enter`, hide all that is in these resolved folders except the paths that are `kept`."""
    layout = mounts.Layout(kept)
    _unshare(_MOUNT, maps)
    mounts.cover(folders, layout)


def leave_network() -> bool:
    """After `enter`, put the machine's abstract Unix sockets out of reach. Gives False where a site forbids that."""
    try:
        linux.call("unshare", _NETWORK)
    except OSError:
        return False
    return True


def _try_each_level() -> None:
    os.chdir(mounts.ROOT)
    for _ in ("service", "fork server"):
        enter(Grant())
        linux.drop_privileges(nests=True)
    os.chdir(mounts.SHARED_MEMORY)
    narrow([mounts.SHARED_MEMORY], Grant(), identity_maps())


def _unshare(kinds: int, maps: Maps) -> None:
    """Enter a user namespace, under the same user ID, and these other kinds. Keeping other users costs a fork."""
    own = os.getuid(), os.getgid()
    if maps:
        _unshare_with_helper(kinds, Path(mounts.PROC, _SELF.readlink()), maps)
    else:
        linux.call("unshare", _USER | kinds)
    if not (maps and (_SELF / "uid_map").read_bytes()):
        alone = {name: b"%d %d 1" % (number, number) for name, number in zip(_MAPS, own, strict=True)}
        for name, text in {"setgroups": b"deny", **alone}.items():
            with io.FileIO(f"{_SELF}/{name}", "w") as file:
                file.write(text)


def identity_maps() -> Maps:
    """Maps that keep every ID of this namespace as it is. Nothing, if it has only one user, or for any user but root.

    Root may ignore the modes only of files whose owner its namespace knows.
    """
    if os.getuid():
        return {}
    rows = {name: [line.split() for line in (_SELF / name).read_bytes().splitlines()] for name in _MAPS}
    if sum(int(count) for *_, count in rows["uid_map"]) == 1:
        return {}
    return {name: b"".join(b"%s %s %s\n" % (first, first, count) for first, _, count in rows[name]) for name in _MAPS}


def _unshare_with_helper(kinds: int, folder: Path, maps: Maps) -> None:
    """Have a child write the maps, as only a process that stays outside may map more than itself."""
    waiting, done = os.pipe()
    if (helper := os.fork()) == 0:
        try:
            os.close(done)
            os.read(waiting, 1)
            for name in reversed(_MAPS):
                (folder / name).write_bytes(maps[name])
        finally:
            os._exit(0)
    try:
        linux.call("unshare", _USER | kinds)
    finally:
        os.close(waiting)
        os.close(done)
        os.waitpid(helper, 0)


def _go_on_in_child() -> None:
    """Fork, and return in the child. This process waits for it, and then ends in the same way."""
    highest = max(int(path.name) for path in Path("/proc/self/fd").iterdir())
    if (child := os.fork()) == 0:
        linux.die_with_parent()
        return
    # Or the other ends of its sockets would learn late that the child has gone.
    os.closerange(3, highest + 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the child too.
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no other action to undo.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
