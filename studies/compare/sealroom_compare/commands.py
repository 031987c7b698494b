"""Running one of the user's commands in a job: filling it in, laying out its files, and telling how it ended."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sealroom.author import Files, InputError
from sealroom_compare import warm_python
from sealroom_compare.protocol import EXTRA, PLACEHOLDER

TRAIN_CODE, EVALUATE_CODE = "train-code.json", "evaluate-code.json"
PROJECT = Path("project")
"""Where a command runs, within its job's own folder."""

_USAGE_STATUSES = (2, 126, 127)  # A wrong option, a file that cannot be run, and a program that is not there.
_WHERE_FILES_ARE = (
    "A command runs in a folder that holds only its scripts, what they import, and what the protocol lists under "
    "`files`. It has no network."
)


def filled(words: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """The words with each known `{name}` replaced. A word that is only an empty setting is left out."""

    def text(name: str) -> str:
        return str(value).lower() if isinstance(value := values[name], bool) else str(value)

    made = (PLACEHOLDER.sub(lambda found: text(found[1]) if found[1] in values else found[0], word) for word in words)
    return [word for word, was in zip(made, words, strict=True) if word or not was]


def run(
    words: Sequence[str],
    code: Mapping[str, str],
    data: Files,
    splits: Mapping[str, str],
    places: Mapping[str, Path],
    values: Mapping[str, Any],
) -> str | None:
    """Run a command, and give the reason if it failed in a way that a bad seed or setting could cause.

    A failure that every seed would meet raises `InputError`. `splits` names files of `data`. They and the `places` get
    relative paths that are the same in every run, since a script may save its arguments with its model.
    """
    project = PROJECT.absolute()
    links = {name: Path("_sealroom", name, Path(file).name) for name, file in splits.items()}
    links |= {name: Path("_sealroom", name) for name in places}
    targets = {Path(name.removeprefix(EXTRA)): data.path(name) for name in data.digests if name.startswith(EXTRA)}
    targets |= {links[name]: data.path(file) for name, file in splits.items()}
    targets |= {links[name]: path for name, path in places.items()}
    for place, target in targets.items():
        (project / place).parent.mkdir(parents=True, exist_ok=True)
        (project / place).symlink_to(target.absolute())
    for name, text in code.items():
        if not (script := project / name).exists():  # Otherwise it lies in one of the other folders.
            script.parent.mkdir(parents=True, exist_ok=True)
            with open(script, "wb", opener=lambda path, flags: os.open(path, flags, 0o755)) as file:
                file.write(text.encode())
    command = filled(words, {**links, **values})
    print(f"$ {shlex.join(command)}", flush=True)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    if (project / "src").is_dir():
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(project / "src")]))
    if warm_python.can_run(command, code.values()):
        status, raised, is_fault = warm_python.run(command, project, values["seed"])
    else:
        status, raised, is_fault = _run_program(command, project), None, False
    if not status:
        return None
    ending = (
        f"raised {raised}"
        if raised
        else f"was killed by signal {-status}"
        if status < 0
        else f"exited with status {status}"
    )
    if is_fault or status in _USAGE_STATUSES:
        raise InputError(f"`{shlex.join(command)[:400]}` {ending}. {_WHERE_FILES_ARE}")
    return f"the command {ending}"


def _run_program(command: list[str], project: Path) -> int:
    program = sys.executable if command[0] in warm_python.NAMES else command[0]
    try:
        return subprocess.run([program, *command[1:]], cwd=project).returncode
    except OSError as error:
        raise InputError(
            f"{command[0]} could not be started: {error.strerror}. A program outside the system's folders must be "
            "declared under sandbox.trainer.paths, or for evaluation under sandbox.generator.paths."
        ) from error
