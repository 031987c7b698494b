"""Running `python SCRIPT` or `python -m MODULE` in a fork of this process, which has the large libraries loaded.

That saves the seconds that a new interpreter would spend on those imports, for every fit and every evaluation.
"""

import atexit
import contextlib
import gc
import io
import os
import random
import re
import runpy
import sys
import threading
import traceback
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from sealroom.author import script_imports

NAMES = ("python", "python3")

_LIBRARIES = ("numpy", "pandas", "scipy", "sklearn", "torch", "torchvision", "transformers")

# A library reads its variables as it is imported. PYTHONHASHSEED, which many scripts set, does nothing by then.
_SETS_A_VARIABLE = re.compile(
    r"""\benviron(\[(?!["']PYTHONHASHSEED)[^]]*\]\s*\+?=(?!=)|\s*\|=|\.(setdefault|update|pop)\b)|\bputenv\b"""
)

# What divergence, a bad setting or a lack of memory raises. Any other exception is a fault in the script.
_OUTCOMES = (ArithmeticError, AssertionError, MemoryError, RuntimeError, ValueError)


def preload() -> None:
    """Import the large libraries that the scripts use. Any other is left for the script to import in its own way."""
    for name in script_imports():
        if name.partition(".")[0] in _LIBRARIES:
            with contextlib.suppress(Exception):  # The script meets the same error, and reports it.
                import_module(name)


def can_run(command: list[str], scripts: Iterable[str]) -> bool:
    """Whether this is Sealroom's own Python, with no option or variable that only a new interpreter could honour."""
    arguments = _arguments(command)
    return (
        command[0] in NAMES
        and bool(arguments)
        and (arguments[0][:1] != "-" or (arguments[0] == "-m" and len(arguments) > 1))
        and not any(map(_SETS_A_VARIABLE.search, scripts))
    )


def run(command: list[str], folder: Path, seed: int) -> tuple[int, str | None, bool]:
    """The exit status, the class of an exception that ended the script, and whether that shows a fault in it."""
    ours, theirs = os.pipe()
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        _become_script(_arguments(command), folder, seed, theirs)
    os.close(theirs)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.set_blocking(ours, False)  # A process that the script left behind may hold the other end.
    with os.fdopen(ours, "rb") as pipe:
        raised, _, is_fault = (pipe.read() or b"").decode().partition(" ")
    return status, raised or None, is_fault == "True"


def _arguments(command: list[str]) -> list[str]:
    return command[2:] if command[1:2] == ["-u"] else command[1:]


def _become_script(arguments: list[str], folder: Path, seed: int, report: int) -> NoReturn:
    status, script = 1, os.getpid()
    try:
        atexit._clear()
        os.chdir(folder)
        _seed(seed)
        try:
            _run(arguments, folder)
            status = 0
        except SystemExit as stop:
            status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
            if not isinstance(stop.code, int | None):
                print(stop.code, file=sys.stderr)
        except BaseException as error:
            traceback.print_exc()
            is_fault = not isinstance(error, _OUTCOMES) or isinstance(error, NotImplementedError)
            if os.getpid() == script:
                os.write(report, f"{type(error).__name__} {is_fault}".encode())
        _finish()
    finally:
        os._exit(status)


def _seed(seed: int) -> None:
    """Seed the generators that every fork would otherwise share. A script's own seeding comes later, and wins."""
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _run(arguments: list[str], folder: Path) -> None:
    sys.path += [str(folder / "src")] * (folder / "src").is_dir()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        sys.path.insert(0, str(folder))
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        sys.path.insert(0, str((folder / arguments[0]).parent))
        runpy.run_path(str(folder / arguments[0]), run_name="__main__")


def _finish() -> None:
    """Do what the interpreter does as it ends: wait for threads, run exit handlers, and flush files left open."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for file in (sys.stdout, sys.stderr, *(each for each in gc.get_objects() if issubclass(type(each), io.IOBase))):
        with contextlib.suppress(OSError, ValueError):
            file.flush()
