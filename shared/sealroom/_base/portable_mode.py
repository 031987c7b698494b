"""Switches the portable back end on as soon as a process imports torch, and in its Python child processes too.

This imports neither torch nor numba, so a process that does not use torch pays nothing.
"""

import atexit
import os
import re
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

Mode = Literal["on", "required", "off"]
"""An operator that is not covered is noted under `on`, and raises `UnportableError` under `required`."""

MODE_VARIABLE, _NOTES_VARIABLE = "SEALROOM_PORTABLE", "SEALROOM_PORTABLE_NOTES"

TOO_OLD = "Portable arithmetic needs torch 2.9 or later"

_BACKEND = "sealroom.portable.backend"
_STARTUP = str(Path(__file__).with_name("startup"))
_USED = "used"  # The note that a replaced operator ran. Every other note is an operator's name.

_IMPORTED = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)

_switched_on = ExitStack()
_notes: set[str] = set()


def is_supported() -> bool:
    """Whether the installed torch can hand out its own kernels, which the back end falls back on."""
    return [int(part) for part in metadata.version("torch").split(".")[:2]] >= [2, 9]


def may_use_torch(texts: Collection[str]) -> bool:
    """Whether the texts of some modules import torch, or a package that asks for it."""
    if any(re.search(r"(?m)^\s*(from|import) .*\btorch\b", text) for text in texts):
        return True
    packages = {name for text in texts for name in _IMPORTED.findall(text)} - {"sealroom", "safetensors"}
    owners = metadata.packages_distributions() if packages - sys.stdlib_module_names - {"numpy"} else {}
    # The shipped studies are part of Sealroom, which asks for torch whether or not a study uses it.
    others = {owner for name in packages for owner in owners.get(name, ())} - {"sealroom"}
    return any(re.match(r"torch\b", need) for owner in others for need in metadata.requires(owner) or ())


def switch_on(mode: str) -> None:
    """Sets the mode for the rest of this process. A fork server calls it before it imports a study."""
    if mode == _ImportHook.mode:
        return
    _switched_on.close()
    _ImportHook.mode = os.environ[MODE_VARIABLE] = mode
    if mode == "off":
        return
    if _STARTUP not in (paths := [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]):
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *paths])
    if "torch" in sys.modules:
        _enable()
    elif _ImportHook not in sys.meta_path:
        sys.meta_path.insert(0, _ImportHook)


@dataclass(frozen=True)
class TorchUse:
    """What torch has done so far in a job and its child processes."""

    _file: Path

    @property
    def used(self) -> bool:
        """Whether any operator ran on the back end. Importing torch is not enough."""
        return _USED in self._lines()

    @property
    def uncovered(self) -> list[str]:
        """The operators that ran on stock PyTorch, such as `aten::_fft_r2c`, and `cuda` if that was started."""
        _note_devices()
        return sorted((_notes | self._lines()) - {_USED})

    def _lines(self) -> set[str]:
        return set(self._file.read_text(encoding="utf-8").split()) if self._file.exists() else set()


def watch_job(mode: Mode, notes: Path) -> TorchUse:
    """Puts a worker's job in a mode. The job and its child processes write to the new file `notes`, if need be."""
    os.environ[_NOTES_VARIABLE] = str(notes)
    _notes.discard(_USED)
    switch_on(mode)
    _await_use()
    return TorchUse(notes)


def _note(line: str) -> None:
    if line not in _notes:
        _notes.add(line)
        if path := os.environ.get(_NOTES_VARIABLE):
            with suppress(FileNotFoundError), Path(path).open("a", encoding="utf-8") as file:  # The job may be over.
                print(line, file=file)


def _note_devices() -> None:
    for device in ("cuda", "xpu"):
        if _ImportHook.mode != "off" and (module := sys.modules.get(f"torch.{device}")) and module.is_initialized():
            _note(device)


def _await_use() -> None:
    if routing := sys.modules.get(f"{_BACKEND}.routing"):
        routing.on_next_use[:] = [lambda: _note(_USED)]


def _enable() -> None:
    def report(operator: str, dtype: Any) -> None:
        _note(operator)
        if _ImportHook.mode == "required":
            backend.uncovered.refuse(operator, dtype)

    if _ImportHook.mode == "on" and not is_supported():
        _note("torch<2.9")
        return
    backend = import_module(_BACKEND)
    _switched_on.enter_context(backend.reporting_to(report))
    _await_use()
    atexit.register(_switched_on.close)
    atexit.register(_note_devices)


class _ImportHook:
    """Enables the back end when torch has been imported or, if Sealroom is importing it, when that import is over."""

    mode = "off"

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ("torch", "sealroom.portable") or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        run = loader.exec_module

        def run_and_enable(module: ModuleType) -> None:
            sys.meta_path.remove(cls)
            run(module)
            if cls.mode != "off":
                _enable()

        loader.exec_module = run_and_enable
        return spec
