"""The operator's git repository. Sealroom reads it and writes files into it, but never commits or pushes."""

import io
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sealroom.atomic import write_atomically
from sealroom.errors import InputError
from sealroom.provenance.attempts import ATTEMPTS, attempts_in, lines_in
from sealroom.provenance.git import Commit
from sealroom_cli.canonical.stops import quoted
from sealroom_cli.terminal import notices

ORIGIN_MAIN = "refs/remotes/origin/main"
FETCH_SECONDS = 30


def real_path(path: Path) -> Path:
    """The absolute path. A link could be pointed elsewhere between a check and a use, so none may be on the way."""
    if (real := path.resolve()) != Path(os.path.normpath(path.absolute())):
        raise InputError(f"{path} leads through a symbolic link, which a canonical run does not follow; use {real}")
    return real


class Repository:
    def __init__(self, inside: Path) -> None:
        self.root = inside
        try:
            self.root = Path(self._text("rev-parse", "--show-toplevel"))
        except InputError as error:
            raise InputError(f"a canonical run needs its protocol in a git repository: {error}") from None
        self._objects: dict[str, bytes] = {}

    @property
    def origin(self) -> str:
        """Without any user name or token, since it will be published."""
        return re.sub(r"(?<=://)[^/]*@", "", self._text("remote", "get-url", "origin"))

    @property
    def head(self) -> str:
        return self._text("rev-parse", "--verify", "HEAD")

    def fetch(self) -> None:
        try:
            self._run("fetch", "--quiet", "origin", f"+refs/heads/main:{ORIGIN_MAIN}", timeout=FETCH_SECONDS)
        except (InputError, subprocess.TimeoutExpired):
            notices.print("origin did not answer, so origin/main is taken to be where it was last pushed or fetched.")

    def pushed_head(self) -> Commit:
        """HEAD, which must equal origin/main: neither ahead of it, nor merely its ancestor."""
        head = self.head
        if head != (origin := self._text("for-each-ref", "--format=%(objectname)", ORIGIN_MAIN)):
            behind = origin and self._text("rev-list", "-n1", f"{head}..{origin}")
            git = f"git -C {quoted(self.root)}"
            remedy = (f"{git} pull --rebase origin main && " if behind else "") + f"{git} push origin HEAD:main"
            raise InputError(f"a canonical run needs HEAD to equal origin/main. Run:\n  {remedy}")
        return self.commit(head)

    def commit(self, identifier: str) -> Commit:
        if identifier not in self._objects:
            trees = self._text("rev-list", "--objects", "--no-object-names", "--filter=blob:none", "-n1", identifier)
            self._objects |= self._read(trees.split())
        return Commit(identifier, lambda name: self._objects.get(name) or self._read([name]).get(name))

    def untracked(self, paths: Sequence[str], *, ignored_too: bool) -> list[str]:
        rule = "--exclude=__pycache__" if ignored_too else "--exclude-standard"
        listing = self._text("--literal-pathspecs", "ls-files", "-z", "--others", rule, "--", *paths)
        return listing.split("\0")[:-1]

    def check_attempts_kept(self, head: Commit) -> None:
        """No authorization that the branch ever held may be missing from it now."""
        if self._text("rev-parse", "--is-shallow-repository") == "true":
            raise InputError(
                f"a shallow clone hides earlier attempts. Run:\n  git -C {quoted(self.root)} fetch --unshallow"
            )
        attempts_in(head)
        kept = set(lines_in(head))
        versions = [
            f"{name}:{ATTEMPTS}" for name in self._text("rev-list", "--full-history", head.id, "--", ATTEMPTS).split()
        ]
        for version, body in self._read(versions).items():
            if not kept.issuperset(body.splitlines()):
                raise InputError(
                    f"{ATTEMPTS} has lost an authorization. Put back the lines that this shows:\n"
                    f"  git -C {quoted(self.root)} show {version}"
                )

    def read(self, path: str) -> bytes | None:
        file = real_path(self.root / path)
        return file.read_bytes() if file.is_file() else None

    def write(self, path: str, data: bytes) -> None:
        write_atomically(real_path(self.root / path), data)

    def _read(self, names: Sequence[str]) -> dict[str, bytes]:
        stream = io.BytesIO(self._run("cat-file", "--batch", stdin="".join(f"{name}\n" for name in names).encode()))
        bodies = {}
        for name in names:
            if (size := stream.readline().split()[-1]).isdigit():
                bodies[name] = stream.read(int(size) + 1)[:-1]
        return bodies

    def _text(self, *arguments: str) -> str:
        return os.fsdecode(self._run(*arguments)).removesuffix("\n")

    def _run(self, *arguments: str, stdin: bytes = b"", timeout: float | None = None) -> bytes:
        done = subprocess.run(
            ["git", "--no-replace-objects", "-C", self.root, *arguments],
            input=stdin,
            capture_output=True,
            timeout=timeout,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        )
        if done.returncode:
            raise InputError(
                f"git {arguments[0]} failed in {self.root}: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout
