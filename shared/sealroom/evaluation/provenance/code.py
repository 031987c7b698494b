"""Code identity: the blobs of the scientific files. A run's own commits move HEAD, so a commit ID would not do."""

import os
from collections.abc import Iterable
from functools import cached_property

from sealroom._base.encoding import Frozen, json_bytes, sha256
from sealroom._base.errors import EvidenceError
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.provenance.git import RECORDS, Commit, File, Objects
from sealroom.external.trust import Outside
from sealroom.ledger.events import CommitId, Committed


class Code(Frozen):
    """What a canonical revision fixes before it does any work."""

    repository: str
    commit: CommitId
    proof: Objects
    paths: tuple[str, ...]
    """The scientific files and folders, from the top of the repository."""
    installed: dict[str, str]
    """Each distribution's version, and a hash of the source of each Sealroom package outside the repository."""
    outside: Outside

    @cached_property
    def first_commit(self) -> Commit:
        return self.proof.commit(self.commit)

    @cached_property
    def files(self) -> dict[str, File]:
        return scientific_files(self.first_commit, self.paths)

    @property
    def identity(self) -> str:
        listing = b"".join(os.fsencode(f"{file.blob} {path}\0") for path, file in sorted(self.files.items()))
        return sha256(listing + json_bytes(self.installed))

    def changed_in(self, commit: Commit) -> list[str]:
        return sorted({path for path, _ in self.files.items() ^ scientific_files(commit, self.paths).items()})

    def check_held_by(self, commit: Commit) -> None:
        if changed := self.changed_in(commit):
            raise EvidenceError(f"the commit {commit.id} changes {changed[0]}, which is part of the run's code")


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(folder == "." or f"{path}/".startswith(f"{folder}/") for folder in folders)


def scientific_files(commit: Commit, paths: tuple[str, ...]) -> dict[str, File]:
    return {
        path: file for path, file in commit.files.items() if is_within(path, paths) and not is_within(path, [RECORDS])
    }


def code_of(evidence: Evidence) -> Code | None:
    """The code that this revision fixed, or None if the run is not canonical."""
    digest = evidence.revision.registration.code
    return evidence.record(Code, digest) if digest else None


def proof_of(evidence: Evidence, committed: Committed) -> Objects:
    return evidence.record(Objects, committed.proof)
