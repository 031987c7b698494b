"""A run's evidence as plain files: what the conductor keeps, what `status` reads, and what a bundle holds.

    checkpoint         the ledger's signed checkpoint
    entries.jsonl      the entries that it covers, in canonical form, one to a line
    transcripts        each answer entry's query and then its reply, each after its length in four big-endian bytes
    artifacts/SHA256   every artifact that an entry publishes, each fit's files, and the inputs if they are public

A run may have a million answers, which is why they share a file.
"""

import hashlib
import io
import os
import re
import shutil
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Self

from sealroom._base.atomic import write_atomically
from sealroom._base.blobs import SMALL_BYTES, Blob, Blobs, Drafts, FileStore
from sealroom._base.encoding import sha256
from sealroom._base.errors import EvidenceError
from sealroom._base.folders import CHUNK_BYTES, write_path
from sealroom._base.framing import LENGTH_BYTES, pack
from sealroom._base.limits import MAX_DOCUMENT_BYTES, MAX_FILE_BYTES
from sealroom.ledger.entries import MAX_ENTRY_BYTES, Entry
from sealroom.ledger.events import Answered
from sealroom.ledger.reader import LogReader
from sealroom.tlog.note import MAX_NOTE_LENGTH

CHECKPOINT, ENTRIES, TRANSCRIPTS = "checkpoint", "entries.jsonl", "transcripts"


def artifact_name(digest: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise EvidenceError(f"{digest[:80]!r} is not a SHA-256")
    return f"artifacts/{digest}"


class StoredEvidence(ABC):
    """Read-only evidence, in a folder or a bundle. Whatever is missing, oversized or damaged is an `EvidenceError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.supplied: dict[str, Path] = {}
        """Inputs that are no part of the evidence, and that whoever reads it has at hand, by hash."""
        self._lock = threading.Lock()

    @abstractmethod
    def names(self) -> Iterator[str]:
        """Every file that is there, whether or not it belongs."""

    @abstractmethod
    def size(self, name: str) -> int | None:
        """A file's size, or None if there is no such file."""

    @abstractmethod
    def _open(self, name: str) -> AbstractContextManager[IO[bytes]]: ...

    def open(self, name: str, limit: int | None = None) -> AbstractContextManager[IO[bytes]]:
        if (size := self.size(name)) is None:
            raise EvidenceError(f"{name} is missing")
        if limit is not None and size > limit:
            raise EvidenceError(f"{name} has {size:,} bytes; the limit is {limit:,}")
        return self._open(name)

    @contextmanager
    def naming_the_remedy(self) -> Iterator[None]:
        """If this is a run's own copy of its evidence, tell whoever finds it damaged within the block what to do."""
        try:
            yield
        except EvidenceError as error:
            if not (self.path.name == "evidence" and (self.path.parent / "keys").is_dir()):
                raise
            raise EvidenceError(f"{error}. If this run is yours, `sealroom run` makes {self.path} again") from error

    def checkpoint(self) -> str:
        with self.open(CHECKPOINT, MAX_NOTE_LENGTH) as file:
            return file.read(MAX_NOTE_LENGTH).decode(errors="surrogateescape")

    def lines(self, checkpoint: str) -> Iterator[bytes]:
        """The entries that a checkpoint claims to cover. Nothing about them is checked here but their length."""
        if not (size := re.match(r".*\n([0-9]{1,18})\n", checkpoint)):
            raise EvidenceError("the checkpoint does not say how many entries it covers")
        with self.open(ENTRIES) as file:
            for index in range(int(size[1])):
                line = file.readline(MAX_ENTRY_BYTES + 1)
                if not line:
                    raise EvidenceError(f"entry {index} is missing: the checkpoint covers {size[1]} entries")
                if not line.endswith(b"\n"):
                    raise EvidenceError(f"entry {index} is cut short, or longer than {MAX_ENTRY_BYTES:,} bytes")
                yield line[:-1]

    def checked(self, checkpoint: str, log: LogReader, *, role_signatures: bool) -> Iterator[tuple[bytes, Entry]]:
        """Each entry, as `log` takes it in. They are known to be the checkpoint's only when this has ended.

        The checkpoint alone shows any change since the ledger signed it. The roles' signatures, which take most of
        the time, show that the ledger made nothing up.
        """
        try:
            for line in self.lines(checkpoint):
                yield line, log.add(line, role_signature=role_signatures)
            log.confirm(checkpoint)
        except EvidenceError:
            log.find_changed(self.lines(checkpoint), checkpoint)
            raise

    def transcripts(self) -> Iterator[bytes]:
        """Each query and each reply, in the ledger's order. The last may be cut short; its hash will show that."""
        with self.open(TRANSCRIPTS) as file:
            while length := file.read(LENGTH_BYTES):
                left, parts = min(int.from_bytes(length), MAX_DOCUMENT_BYTES), []
                while left and (part := file.read(min(left, CHUNK_BYTES))):
                    parts.append(part)
                    left -= len(part)
                yield b"".join(parts)

    def load(self, log: LogReader) -> LogReader:
        """Read every entry, and check it against the rules and the checkpoint."""
        for _ in self.checked(self.checkpoint(), log, role_signatures=False):
            pass
        return log

    def read(self, digest: str) -> bytes:
        """An artifact, a query or a reply, checked against its hash. Safe to call from several threads."""
        name = artifact_name(digest)
        if self.size(name) is None:
            with self._lock:
                row = self._by_digest.execute("SELECT data FROM said WHERE digest = ?", [digest]).fetchone()
            if row is None:
                raise EvidenceError(f"the artifact {digest} is missing")
            return bytes(row[0])
        buffer = io.BytesIO()
        with self.open(name, MAX_DOCUMENT_BYTES) as file:
            shutil.copyfileobj(file, buffer, CHUNK_BYTES)
        if sha256(data := buffer.getvalue()) != digest:
            raise EvidenceError(f"the artifact {digest} does not match its hash")
        return data

    def checked_size(self, digest: str) -> int:
        """The size of an artifact, once it is found to match its hash."""
        with self.open(name := artifact_name(digest), MAX_FILE_BYTES) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:  # type: ignore[call-overload]
                raise EvidenceError(f"{name} does not match its hash")
            return file.tell()

    def has(self, digest: str) -> bool:
        return self.size(artifact_name(digest)) is not None

    def input_path(self, digest: str) -> Path | None:
        """Where an input is to be found on disk: as a file, as a folder, or as a folder's archive."""
        return self.supplied.get(digest)

    def has_input(self, digest: str) -> bool:
        return self.has(digest) or self.input_path(digest) is not None

    def blob(self, digest: str, drafts: Drafts) -> Blob:
        """An artifact or an input of any size, checked against its hash. A large one is copied to `drafts`."""
        size, source = self.size(name := artifact_name(digest)), self.input_path(digest)
        if (size is None and source is None) or (size is not None and size <= SMALL_BYTES):
            return self.read(digest)
        with drafts.adding(digest) as draft:
            if source:
                write_path(source, draft)
            else:
                with self.open(name, MAX_FILE_BYTES) as file:
                    shutil.copyfileobj(file, draft, CHUNK_BYTES)
        return drafts[digest]

    @cached_property
    def _by_digest(self) -> sqlite3.Connection:
        """The transcripts as they stand at first use, in a nameless database that spills to disk as it grows."""
        index = sqlite3.connect("", check_same_thread=False)
        index.execute("CREATE TABLE said (digest TEXT PRIMARY KEY, data BLOB)")
        index.executemany("INSERT OR IGNORE INTO said VALUES (?, ?)", ((sha256(t), t) for t in self.transcripts()))
        return index


class EvidenceFolder(StoredEvidence):
    """Evidence in a folder. The checkpoint is written last, so the folder is consistent up to it at every moment."""

    def __init__(self, path: Path, inputs: Path | None = None) -> None:
        """`inputs` is the folder in which a run keeps its private inputs."""
        super().__init__(path)
        self.files = FileStore(path / "artifacts")
        self.inputs = FileStore(inputs) if inputs else self.files
        self._covered_bytes = dict.fromkeys((ENTRIES, TRANSCRIPTS), 0)

    @classmethod
    def of_run(cls, folder: Path) -> Self:
        return cls(folder / "evidence", folder / "inputs")

    def exists(self) -> bool:
        return (self.path / CHECKPOINT).exists()

    def names(self) -> Iterator[str]:
        """Every file but the hidden ones, which are drafts that a killed run left, or a file manager's."""
        return (file.relative_to(self.path).as_posix() for file in self.path.rglob("[!.]*") if not file.is_dir())

    def size(self, name: str) -> int | None:
        return file.stat().st_size if (file := self.path / name).is_file() else None

    def _open(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def resume(self, log: LogReader) -> LogReader:
        """`load` the entries so far, if there are any, and get ready to `extend` them."""
        if self.exists():
            answers = 0
            for line, entry in self.checked(self.checkpoint(), log, role_signatures=False):
                answers += isinstance(entry.statement.event, Answered)
                self._covered_bytes[ENTRIES] += len(line) + 1
            exchanges = islice(self.transcripts(), 2 * answers)
            self._covered_bytes[TRANSCRIPTS] = sum(LENGTH_BYTES + len(said) for said in exchanges)
        return log

    def input_path(self, digest: str) -> Path | None:
        kept = (store.path(digest) for store in (self.inputs, self.files) if store.has(digest))
        return super().input_path(digest) or next(kept, None)

    def keep(self, blobs: Blobs) -> None:
        for digest, blob in blobs.items():
            self.files.keep(digest, blob)

    def extend(self, lines: Sequence[bytes], checkpoint: str, transcripts: Sequence[bytes] = ()) -> None:
        """Add entries, with their queries and replies. Whatever an interrupted write left behind is dropped."""
        self.path.mkdir(parents=True, exist_ok=True)
        news = {ENTRIES: b"".join(line + b"\n" for line in lines), TRANSCRIPTS: pack(transcripts)}
        for name, data in news.items():
            with (self.path / name).open("ab") as file:
                file.truncate(self._covered_bytes[name])
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        write_atomically(self.path / CHECKPOINT, checkpoint.encode())
        for name, data in news.items():
            self._covered_bytes[name] += len(data)
