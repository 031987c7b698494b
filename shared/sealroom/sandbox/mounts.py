"""Building a file tree that holds only granted paths, each under its usual name, in a mount namespace of one's own.

Paths are text here. With `pathlib`, this would take most of the time that a quick job spends in Python.
"""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from sealroom.sandbox.grant import Grant
from sealroom.sandbox.linux import call

ROOT, PROC, SHARED_MEMORY = "/", "/proc", "/dev/shm"
MARKER = "/.sealroom"
"""Exists only in a tree that was built here."""
SCRATCH = f"{MARKER}/scratch"
"""Where each job finds its scratch folder. The name is short, because a socket's path has at most 107 bytes."""

_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXECUTION, _REMOUNT = 1, 2, 4, 8, 32
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_DETACH = 2
_OLD_ROOT = "/.old"
_STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_MOUNT_POINT = re.compile(rb"^(?:[^ ]+ ){4}([^ ]+)", re.MULTILINE)
_ESCAPED = re.compile(rb"\\(\d{3})")


class Layout:
    """The folders, symbolic links and bind mounts that show a grant's paths. Those that do not exist are left out."""

    def __init__(self, grant: Grant) -> None:
        self.folders: set[str] = set()
        self.links: dict[str, str] = {}
        self.binds: dict[str, bool] = {}
        """Whether each can be written to."""
        for paths, writable in ((grant.read + grant.use, False), (grant.write, True)):
            self.binds |= dict.fromkeys(self._resolved(paths), writable)
        for folder in self._resolved(grant.listed):
            self.folders.add(folder)
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                self.links |= {entry.path: os.readlink(entry) for entry in entries if entry.is_symlink()}

    def has_other_owners(self) -> bool:
        return any(os.stat(path).st_uid != os.getuid() for path in (*self.folders, *self.binds))

    def build(self, within: str, source: str) -> None:
        """Put its part into the empty folder `within`. What that folder used to hold is at `source`."""
        binds = sorted(path for path in self.binds if _is_within(path, within) and not self._is_implied(path))
        sources = {path: f"{source}/{path.removeprefix(within)}" for path in binds}
        for folder in sorted(self.folders):
            if folder != within and _is_within(folder, within):
                os.makedirs(folder, exist_ok=True)
        for link, target in self.links.items():
            if _is_within(link, within):
                os.symlink(target, link)
        for path in binds:
            if not os.path.isdir(sources[path]):
                os.mknod(path)
            elif not os.path.exists(path):
                os.mkdir(path)
        for path in binds:
            _mount(sources[path], path, _BIND | _RECURSIVE)

    def is_writable(self, path: str) -> bool:
        return any(map(self.binds.get, (path, *_parents(path))))

    def _is_implied(self, path: str) -> bool:
        return any(self.binds[above] >= self.binds[path] for above in _parents(path) if above in self.binds)

    def _resolved(self, paths: Iterable[Path]) -> Iterator[str]:
        for path in dict.fromkeys(str(path.absolute()) for path in paths):
            if not _is_within(path, PROC) and os.path.exists(path) and not _is_within(real := self._follow(path), PROC):
                yield real

    def _follow(self, path: str) -> str:
        """Resolve a path, and note each folder and link on the way."""
        here = ROOT
        for name in path.split("/"):
            if name in ("", "."):
                continue
            self.folders.add(here)
            step = os.path.dirname(here) if name == ".." else f"{here.rstrip('/')}/{name}"
            if step not in self.folders and os.path.islink(step):
                self.links[step] = os.readlink(step)
                step = self._follow(os.path.join(here, self.links[step]))
            here = step
        return here


def replace_root(layout: Layout, *, new_proc: bool, own_memory: bool) -> None:
    """Make `layout` and /proc the whole file tree. With `new_proc`, that shows only this PID namespace.

    With `own_memory`, /dev/shm is empty and writable, unless the layout shows the machine's.
    """
    _mount(None, ROOT, _PRIVATE | _RECURSIVE)
    _mount_empty(PROC)  # Any folder would do, since the next call moves this mount to the root.
    os.mkdir(PROC + _OLD_ROOT)
    call("pivot_root", os.fsencode(PROC), os.fsencode(PROC + _OLD_ROOT))
    os.chdir(ROOT)
    for folder in (PROC, SCRATCH, SHARED_MEMORY):
        os.makedirs(folder)
    writable = [PROC]
    if own_memory and not any(_is_within(SHARED_MEMORY, bind) for bind in layout.binds):
        _mount_empty(SHARED_MEMORY)
        writable.append(SHARED_MEMORY)
    layout.links |= {f"/dev/{name}": f"/proc/self/fd{end}" for name, end in _STREAMS.items()}
    layout.build(ROOT, _OLD_ROOT)
    if new_proc:
        _mount_proc()
    else:
        _mount(_OLD_ROOT + PROC, PROC, _BIND | _RECURSIVE)
    call("umount2", os.fsencode(_OLD_ROOT), _DETACH)
    os.rmdir(_OLD_ROOT)
    _make_read_only(point for point in _mount_points(ROOT) if point not in writable and not layout.is_writable(point))


def cover(folders: Iterable[str], layout: Layout) -> None:
    """Hide all that is in these folders but for `layout`, and move the working folder to `SCRATCH`.

    Of the folders, only /dev/shm can then be written to.
    """
    _mount(".", SCRATCH, _BIND)
    os.chdir(SCRATCH)
    for folder in folders:
        beneath = os.open(folder, os.O_PATH)
        _mount_empty(folder)
        layout.build(folder, f"/proc/self/fd/{beneath}")
        os.close(beneath)
        # What is bound for reading may bring mounts of its own.
        reads = any(not writable and _is_within(path, folder) for path, writable in layout.binds.items())
        points = _mount_points(folder) if reads else [folder]
        _make_read_only(point for point in points if point != SHARED_MEMORY and not layout.is_writable(point))


def _parents(path: str) -> Iterator[str]:
    while path != ROOT:
        yield (path := path.rpartition("/")[0] or ROOT)


def _is_within(path: str, folder: str) -> bool:
    return folder in (path, ROOT) or path.startswith(f"{folder}/")


def _mount(source: str | None, target: str, flags: int, kind: bytes = b"", options: bytes = b"") -> None:
    try:
        call("mount", os.fsencode(source) if source else kind, os.fsencode(target), kind, flags, options)
    except OSError as error:
        error.filename = target
        raise


def _mount_empty(folder: str) -> None:
    _mount(None, folder, _NO_SETUID | _NO_DEVICES, b"tmpfs", b"mode=755")


def _mount_proc() -> None:
    """Mount /proc, with the kernel's settings as mounts of their own, to be made read-only: root could change them."""
    _mount(None, PROC, _NO_SETUID | _NO_DEVICES | _NO_EXECUTION, b"proc")
    for name in os.listdir(PROC):
        mode = os.lstat(path := f"{PROC}/{name}").st_mode
        if not (name.isdecimal() or stat.S_ISLNK(mode)) and (stat.S_ISDIR(mode) or mode & stat.S_IWUSR):
            _mount(path, path, _BIND)


def _mount_points(within: str) -> list[str]:
    with open("/proc/self/mountinfo", "rb", buffering=0) as table:
        escaped = _MOUNT_POINT.findall(table.read())
    points = (os.fsdecode(_ESCAPED.sub(lambda code: bytes([int(code[1], 8)]), point)) for point in escaped)
    return [point for point in points if _is_within(point, within)]


def _make_read_only(points: Iterable[str]) -> None:
    """Remount each one, since only Linux 5.12 can do a whole tree at once."""
    for point in points:
        try:
            flags = os.statvfs(point).f_flag
        except OSError:  # What cannot be reached cannot be written to.
            continue
        kept = flags & (_NO_SETUID | _NO_DEVICES | _NO_EXECUTION)  # The kernel refuses to drop these.
        try:
            if not flags & _READ_ONLY:
                _mount(None, point, _REMOUNT | _BIND | _READ_ONLY | kept)
        except OSError as error:
            if error.errno != errno.EINVAL:  # That means that a later mount has covered this one.
                raise
