"""Landlock: after `restrict`, a process and its descendants can use only the paths that the rules name."""

import enum
import os
import stat
import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from sealroom.sandbox.linux import IS_LINUX, call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on every architecture.
_ASK_VERSION = _RULE_PATH_BENEATH = 1
_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11

ABI_WITH_SCOPES = 6
ABI_WITH_SOCKETS = 9


class Right(enum.IntFlag):
    EXECUTE = 1 << 0
    WRITE_FILE = 1 << 1
    READ_FILE = 1 << 2
    LIST = 1 << 3
    REMOVE = 1 << 4 | 1 << 5
    CREATE = 1 << 7 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 12  # Folders, files, sockets, pipes and links, but no devices.
    MOVE = 1 << 13
    TRUNCATE = 1 << 14
    IOCTL = 1 << 15
    CONNECT = 1 << 16

    READ = EXECUTE | READ_FILE | LIST
    WRITE = READ | WRITE_FILE | REMOVE | CREATE | MOVE | TRUNCATE
    USE = READ_FILE | WRITE_FILE | LIST | IOCTL | CONNECT
    OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL | CONNECT


# How many rights there are, from each version of the ABI on.
_RIGHTS_SINCE = {1: 13, 2: 14, 3: 15, 5: 16, ABI_WITH_SOCKETS: 17}


@cache
def abi() -> int:
    """The version that this kernel offers, or 0 if it has no Landlock."""
    try:
        return call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION) if IS_LINUX else 0
    except OSError:
        return 0


def restrict(rules: Iterable[tuple[Path, Right]]) -> None:
    """Allow each right on its path and all beneath it, and nothing else. Paths that cannot be reached are skipped."""
    known = (1 << max(count for since, count in _RIGHTS_SINCE.items() if since <= abi())) - 1
    attributes = struct.pack("3Q", known, 0, _SIGNALS_AND_ABSTRACT_SOCKETS if abi() >= ABI_WITH_SCOPES else 0)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules:
        try:
            target = os.open(path, os.O_PATH)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        allowed = rights if stat.S_ISDIR(os.fstat(target).st_mode) else rights & Right.OF_A_FILE
        call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", int(allowed) & known, target), 0)
        if not path.is_relative_to("/proc"):  # Its files are made anew, and so lose their rule, unless held open.
            os.close(target)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
