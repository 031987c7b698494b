"""A folder as one artifact: a zip archive with no times and no compression, so the same files give the same bytes."""

import io
import os
import shutil
import stat
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, Protocol, cast
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from sealroom._base.atomic import DRAFT_PREFIX, create
from sealroom._base.errors import EvidenceError, InputError
from sealroom._base.limits import MAX_FILE_BYTES, MAX_FOLDER_MEMBERS

CHUNK_BYTES = 1 << 18
# Other programs change these at will, and would so change the folder's hash.
_LEFT_OUT = {".DS_Store", "Thumbs.db", ".git"}
_UNIX = 3
_LOCAL_HEADER = struct.Struct("<26x2H")  # It ends with the lengths of the name and extra field that follow it.


class Sink(Protocol):
    """Takes a file's bytes in order. It cannot seek."""

    def write(self, data: bytes, /) -> int: ...
    def flush(self) -> None: ...


class Member(NamedTuple):
    name: str
    """Relative to the folder. An empty folder is a member too, and its name ends in a slash."""
    size: int
    executable: bool


def is_folder(name: str) -> bool:
    """Whether a name stands for a folder."""
    return name.endswith("/")


def stays_inside(name: str) -> bool:
    """Whether a name is a plain relative path."""
    return "\0" not in name and {"", ".", ".."}.isdisjoint(name.removesuffix("/").split("/"))


def members(folder: Path) -> list[Member]:
    """All that a folder holds, sorted by name. Links are followed. Raises `InputError` if it cannot be stored."""
    found: list[Member] = []
    try:
        for member in _walk(os.fspath(folder), "", frozenset()):
            found.append(member)
            if len(found) > MAX_FOLDER_MEMBERS:
                raise InputError(f"{folder} has more than {MAX_FOLDER_MEMBERS:,} files, the limit for one folder")
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    check_size(folder, sum(member.size for member in found))
    return sorted(found)


def check_size(what: object, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{what} has {size:,} bytes; the limit for one file or folder is {MAX_FILE_BYTES:,}")


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[Member]:
    if (real := os.path.realpath(folder)) in above:
        raise InputError(f"{folder} is a link to a folder that holds it")
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name not in _LEFT_OUT]
    if prefix and not entries:
        yield Member(prefix, 0, False)
    for entry in entries:
        if entry.name.encode(errors="replace").decode() != entry.name:
            raise InputError(f"the name of {entry.path!a} is not UTF-8")
        found = entry.stat()
        if stat.S_ISDIR(found.st_mode):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
        elif stat.S_ISREG(found.st_mode):
            yield Member(prefix + entry.name, found.st_size, bool(found.st_mode & stat.S_IXUSR))
        else:
            raise InputError(f"{entry.path} is neither a file nor a folder")


def write_path(path: Path, sink: Sink) -> None:
    """Write a file's bytes, or a folder's archive."""
    if not path.is_dir():
        with path.open("rb", buffering=0) as file:
            check_size(path, os.fstat(file.fileno()).st_size)
            shutil.copyfileobj(file, sink, CHUNK_BYTES)
        return
    listed = members(path)
    with ZipFile(cast(IO[bytes], _Unseekable(sink)), "w") as archive:
        for name, size, executable in listed:
            info = ZipInfo(name)  # Dated 1980, the earliest that a zip can say.
            info.file_size, info.create_system = size, _UNIX
            kind = stat.S_IFDIR | 0o755 if is_folder(name) else stat.S_IFREG | (0o755 if executable else 0o644)
            info.external_attr = kind << 16
            with archive.open(info, "w") as member:
                if not is_folder(name):
                    with open(f"{path}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each is slow)
                        shutil.copyfileobj(file, member, CHUNK_BYTES)


class _Unseekable:
    """`zipfile` lays an archive out differently if it can seek, so it never may."""

    def __init__(self, sink: Sink) -> None:
        self.write, self.flush = sink.write, sink.flush


def unpack(archive: bytes | Path, folder: Path) -> None:
    """Make `folder`, with the archive's files in it, read-only. It appears whole or not at all."""
    draft = folder.with_name(f"{DRAFT_PREFIX}{os.getpid()}-{folder.name}")
    try:
        with io.BytesIO(archive) if isinstance(archive, bytes) else archive.open("rb") as packed:
            _extract(packed, draft)
        draft.rename(folder)
    except (BadZipFile, FileExistsError, NotADirectoryError, RuntimeError, ValueError, struct.error) as error:
        raise EvidenceError(f"the artifact {folder.name} is not a folder's archive: {error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _extract(packed: IO[bytes], folder: Path) -> None:
    listed, made = ZipFile(packed).infolist(), {""}
    size = packed.seek(0, os.SEEK_END)
    if len(listed) > MAX_FOLDER_MEMBERS or sum(info.file_size for info in listed) > size:
        raise ValueError("it lists more than it can hold")
    folder.mkdir(parents=True)
    for info in listed:
        if info.compress_type != ZIP_STORED or not stays_inside(info.filename) or not 0 <= info.header_offset < size:
            raise ValueError(f"it has the member {info.filename[:200]!r}")
        if (parent := info.filename.rpartition("/")[0]) not in made:
            (folder / parent).mkdir(parents=True, exist_ok=True)
            made.add(parent)
        if not info.is_dir():
            mode = 0o555 if info.external_attr >> 16 & stat.S_IXUSR else 0o444
            with create(f"{folder}/{info.filename}", mode) as file:
                file.writelines(_contents(packed, info))


def _contents(packed: IO[bytes], info: ZipInfo) -> Iterator[bytes]:
    """A member's bytes. `zipfile`'s own reader would double the time, and the archive's hash has been checked."""
    packed.seek(info.header_offset)
    packed.seek(sum(_LOCAL_HEADER.unpack(packed.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
    for at in range(0, info.file_size, CHUNK_BYTES):
        if len(chunk := packed.read(wanted := min(CHUNK_BYTES, info.file_size - at))) < wanted:
            raise ValueError(f"its member {info.filename[:200]!r} is cut short")
        yield chunk
