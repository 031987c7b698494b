"""The process controls that Python's standard library leaves out. Other systems have none of them."""

import ctypes
import os
import signal
import struct
import sys
from collections.abc import Callable
from pathlib import Path

IS_LINUX = sys.platform == "linux"

_LIBC = ctypes.CDLL(None, use_errno=True) if IS_LINUX else None
_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 15, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1
_CAPS_TO_MAP_USERS = 1 << 6 | 1 << 7 | 1 << 31  # SETGID, SETUID and SETFCAP.

Argument = int | bytes | ctypes.Array[ctypes.c_char]


def call(function: str, *arguments: Argument) -> int:
    """Call the C library, and raise `OSError` if that fails."""
    result: int = getattr(_LIBC, function)(*[ctypes.c_long(a) if isinstance(a, int) else a for a in arguments])
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def drop_privileges(*, nests: bool = False) -> None:
    """Give up all capabilities, for good and for every program started from here.

    Root keeps the power to ignore file modes, since its project may lie in another user's folder. The sandbox restricts
    that like any other access. If it `nests`, it also keeps what it needs to enter another user namespace.
    """
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    header, held = struct.pack("Ii", _CAPABILITY_VERSION_3, 0), ctypes.create_string_buffer(24)
    call("capget", header, held)
    wanted = 0 if os.getuid() else _CAP_DAC_OVERRIDE | (_CAPS_TO_MAP_USERS if nests else 0)
    kept = struct.unpack_from("I", held)[0] & wanted
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def error_in_child(attempt: Callable[[], None]) -> str | None:
    """Try something that cannot be undone in a child process, and give its error, or None if there was none."""
    ours, theirs = os.pipe()
    if (child := os.fork()) == 0:
        try:
            attempt()
            os._exit(0)
        except Exception as error:
            os.write(theirs, str(error).encode(errors="replace"))
        finally:
            os._exit(1)
    os.close(theirs)
    with os.fdopen(ours, "rb") as pipe:
        said = pipe.read().decode()
    return (said or "the attempt failed") if os.waitpid(child, 0)[1] else None


def die_with_parent() -> None:
    if IS_LINUX:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def children() -> set[int]:
    """This thread's child processes, without psutil's walk over every process. Empty if the kernel does not say."""
    try:
        return set(map(int, Path("/proc/thread-self/children").read_bytes().split()))
    except OSError:
        return set()


def name_process(name: str) -> None:
    """Set the name that `top` and `ps -o comm` show."""
    _prctl(_PR_SET_NAME, name.encode())


def _prctl(option: int, value: Argument) -> None:
    if IS_LINUX:
        call("prctl", option, value, 0, 0, 0)
