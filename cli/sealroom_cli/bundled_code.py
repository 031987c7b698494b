"""`--bundled-code`: running the same command again, in a sandbox, on the study's source from the evidence itself.

This process first makes every check that needs no study, so the bundle's code has no say in those. The child is
`python -m sealroom_cli.bundled_code`. It confines itself, and tests that, before the code is on its import path.
"""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
import tokenize
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from sealroom._base.encoding import Frozen
from sealroom._base.errors import EvidenceError, InputError, UndecidedError, exit_on_error
from sealroom._base.portable_mode import may_use_torch
from sealroom._base.text import printable
from sealroom._base.user_files import file_sha256
from sealroom.audit.anchors import read_anchors
from sealroom.audit.bundle import open_evidence
from sealroom.audit.context import Audit
from sealroom.audit.verify import WITHOUT_STUDY, verify
from sealroom.evaluation.evidence import Evidence
from sealroom.sandbox.confinement import confine
from sealroom.sandbox.grant import Grant
from sealroom.sandbox.linux import die_with_parent
from sealroom.sandbox.needs import environment, libraries, packages
from sealroom.sandbox.self_test import NETWORK_TARGETS, SelfTest
from sealroom.study.definition import ENTRY_POINT_GROUP
from sealroom.study.hub import SCHEME
from sealroom.study.imports import locate
from sealroom.study.pretrained import model_path
from sealroom.study.snapshot import BUNDLED_VARIABLE
from sealroom.study.source import Source
from sealroom_cli.canonical.repository import Repository
from sealroom_cli.run.inputs import supply


class _Confinement(Frozen):
    code: Path
    scratch: Path
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    refused: tuple[Path, ...]
    """Files that the sandbox must refuse."""
    without_sandbox: str | None
    """The error if it does not hold. With none, the code runs even so."""
    module: str


NO_SANDBOX = (
    "this machine has no sandbox, so the bundle's code could read and send whatever you can. "
    "If you have read that code and trust it, add --unsandboxed."
)


def run_with_bundled_code(
    evidence: Path,
    trust: Sequence[Path],
    *,
    clone: Path | None = None,
    inputs: Sequence[Path] = (),
    allowed: Sequence[str] = (),
    replays: bool = False,
    unsandboxed: bool = False,
) -> NoReturn:
    """Exit with the child's status."""
    checked, readable = checked_without_study(evidence, trust, clone)
    if inputs:  # The code may read the inputs, but not the rest of a folder in which they were found.
        with open_evidence(evidence) as stored:
            supply(stored, inputs)
            inputs = list(stored.supplied.values())
    status = run_confined(
        checked,
        "sealroom_cli",
        _arguments_with(inputs),
        readable=[*readable, *evidence.glob("inputs")],  # A run folder's own, if that is what this is.
        inputs=inputs,
        allowed=allowed,
        runs_jobs=replays,
        without_sandbox=None if unsandboxed else NO_SANDBOX,
    )
    sys.exit(status if status in (0, 1, 2) else UndecidedError.exit_status)


def _arguments_with(inputs: Sequence[Path]) -> list[str]:
    """This command's arguments for the child, with these inputs in place of its own."""
    words, kept = iter(sys.argv[1:]), []
    for word in words:
        if word == "--input":
            next(words)
        elif word not in ("--bundled-code", "--unsandboxed") and not word.startswith("--input="):
            kept.append(word)
    return [kept[0], *(f"--input={path}" for path in inputs), *kept[1:]]


def checked_without_study(
    evidence: Path, trust: Sequence[Path] = (), clone: Path | None = None
) -> tuple[Evidence, list[Path]]:
    """The evidence, once it has passed every check that needs no study, and the paths that were read for that."""
    with open_evidence(evidence) as stored:
        origin = Repository(clone).published() if clone else None
        audit = verify(Audit(stored, read_anchors(trust), origin), verifications=WITHOUT_STUDY)
        if audit.revisions[-1].source is None:
            raise UndecidedError("evidence of format 1 does not hold its study's code. Install the study instead.")
        return audit.revisions[-1], [stored.path, *trust, *([clone] if clone else [])]


def run_confined(
    evidence: Evidence,
    module: str,
    arguments: Sequence[str],
    *,
    readable: Sequence[Path],
    writable: Sequence[Path] = (),
    inputs: Sequence[Path] = (),
    allowed: Sequence[str],
    runs_jobs: bool,
    secrets: Sequence[Path] = (),
    without_sandbox: str | None,
) -> int:
    """Run one of the command's modules in a sandbox, with the recorded study installed, and give its exit status.

    The sandbox holds only if it also refuses the `secrets`. What the child prints cannot steer the terminal.
    """
    source = evidence.source
    assert source
    readable = [*readable, *inputs, *map(model_path, filter(_is_path, allowed))]
    if runs_jobs and ("numba" in source.packages or may_use_torch(source.texts.values())):
        from sealroom._base import kernel_cache
        from sealroom_cli.run.kernels import compile_once

        compile_once(backend=True)
        readable.append(kernel_cache.directory())
        os.environ["SEALROOM_CACHE"] = str(kernel_cache.directory().parent)
    with tempfile.TemporaryDirectory(prefix="sealroom-bundled-") as folder:
        code, scratch, decoy = (Path(folder, name) for name in ("code", "scratch", "decoy"))
        _write_study(code, evidence.opened.study, source, inputs)
        scratch.mkdir()
        decoy.touch()
        terms = _Confinement(
            code=code,
            scratch=scratch,
            readable=tuple(readable),
            writable=tuple(writable),
            refused=(decoy, *secrets),
            without_sandbox=without_sandbox,
            module=module,
        )
        variables = environment(scratch, "COLUMNS", "SYSTEMROOT", *(name for name in allowed if not _is_path(name)))
        with subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__, json.dumps(terms.model_dump(), default=str), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables | {BUNDLED_VARIABLE: "1", "PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
        ) as child:
            assert child.stdout
            try:
                for line in child.stdout:
                    print(printable(line.rstrip("\n")), flush=True)
            except BaseException:
                child.kill()  # Or it would go on writing to the folder while that is removed.
                child.wait()
                raise
    return child.returncode


def _is_path(allowed: str) -> bool:
    return allowed.startswith(("/", "~", SCHEME))


def _write_study(folder: Path, name: str, source: Source, inputs: Sequence[Path]) -> None:
    """Lay the study out as an installed one. Files that its modules name come from `inputs`, by hash."""
    if not re.fullmatch(r"[\w.]+ *: *[\w.]+", source.entry_point):
        raise EvidenceError(f"the recorded entry point {source.entry_point[:80]!r} is malformed")
    given = {file_sha256(path): path for path in inputs if source.data and path.is_file()}
    files = {path: given[digest].read_bytes() for path, digest in source.data.items() if digest in given}
    files |= {path: _encoded(text) for path, text in source.files.items()}
    files["bundled_study-0.dist-info/METADATA"] = b"Metadata-Version: 2.1\nName: bundled-study\nVersion: 0\n"
    files["bundled_study-0.dist-info/entry_points.txt"] = (
        f"[{ENTRY_POINT_GROUP}]\n{name} = {source.entry_point}\n".encode()
    )
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    for path in source.data.keys() - files.keys():
        print(f"The study names the file {printable(path)}, which the evidence holds only by its hash.")


def _encoded(text: str) -> bytes:
    """Source in the encoding that its first lines declare."""
    try:
        return text.encode(tokenize.detect_encoding(io.BytesIO(text.encode()).readline)[0])
    except (SyntaxError, UnicodeError) as error:
        raise EvidenceError(f"a recorded source file is not in its declared encoding: {error}") from error


def _enter(terms: _Confinement) -> None:
    readable = (terms.code, Path("/proc"), *(path.absolute() for path in terms.readable))
    own = Grant(read=readable, write=(terms.scratch, *terms.writable))
    test = SelfTest({"read": list(map(str, terms.refused)), "network": NETWORK_TARGETS})
    confine(libraries() | packages("sealroom_cli") | own, nests=True)
    if terms.without_sandbox and not all(test.run().values()):
        raise InputError(terms.without_sandbox)
    sys.path.insert(0, str(terms.code))
    locate.cache_clear()  # It has found any installed copy of the study.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(terms.code), os.environ.get("PYTHONPATH")]))


if __name__ == "__main__":
    import runpy

    die_with_parent()
    with exit_on_error():
        _enter(confinement := _Confinement.model_validate(json.loads(sys.argv.pop(1))))
    runpy.run_module(confinement.module, run_name="__main__")
