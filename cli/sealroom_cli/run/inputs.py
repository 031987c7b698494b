"""The files and folders that a user gives with `--input`: their names, their hashes and their limits."""

import atexit
import os
import shutil
import tempfile
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from sealroom._base.blobs import Digester, FileStore
from sealroom._base.errors import EvidenceError, InputError
from sealroom._base.folders import is_folder, members, write_path
from sealroom._base.limits import MAX_NAME_LENGTH
from sealroom._base.text import printable
from sealroom.ledger.reader import LogReader
from sealroom.ledger.stored_evidence import EvidenceFolder, StoredEvidence
from sealroom.study.files import Files
from sealroom.study.outputs import place_of

MAX_INPUTS = 150
MAX_SEARCHED_PATHS = 20_000
MAX_SEARCHED_BYTES = 1 << 30
"""How much a search of one folder hashes of what has no input's name."""
_BYTES_TO_LIST_A_FILE = 4096  # Listing counts too, or large folders could be walked without end.


@dataclass(frozen=True)
class Input:
    path: Path
    """A file or a folder, or the archive of a folder that a run has kept."""
    digest: str
    size: int


Inputs = Mapping[str, Input]
"""By the names under which a study knows them."""


def read_inputs(paths: Sequence[Path], names: Sequence[str] = ()) -> dict[str, Input]:
    """Hash the inputs. Without `names`, each is named after its path."""
    if len(paths) > MAX_INPUTS:
        raise InputError(f"a run takes at most {MAX_INPUTS} inputs. Give their folder, which counts as one")
    with _reading():
        names = [name + "/" * path.is_dir() for name, path in zip(names, paths, strict=False)] or _names(paths)
        return {name: _measure(path) for name, path in zip(names, paths, strict=True)}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error


def _measure(path: Path) -> Input:
    """Hash a file or a folder. A pipe can be read only once, so it is first saved in a temporary file."""
    if not (path.is_file() or path.is_dir()):
        with path.open("rb") as pipe, tempfile.NamedTemporaryFile(prefix="sealroom-input-", delete=False) as saved:
            atexit.register(os.unlink, saved.name)
            shutil.copyfileobj(pipe, saved)
        path = Path(saved.name)
    write_path(path, digester := Digester())
    return Input(path, digester.digest, digester.size)


def kept_inputs(stored: EvidenceFolder, digests: Mapping[str, str]) -> dict[str, Input]:
    """The inputs that a run was given before."""
    if lost := [name for name, digest in digests.items() if not stored.input_path(digest)]:
        raise InputError(f"the run's folder no longer holds its input {lost[0]}. Give its inputs again with --input.")
    paths = {name: path for name, digest in digests.items() if (path := stored.input_path(digest))}
    return {name: Input(path, digests[name], path.stat().st_size) for name, path in paths.items()}


def supply(stored: StoredEvidence, paths: Sequence[Path]) -> None:
    """Let a replay use these files and folders, or those within them, for the inputs that have their hashes."""
    if not paths:
        return
    registrations = (revision.registration for revision in stored.load(LogReader()).state.revisions)
    recorded = {digest: name for registration in registrations for name, digest in registration.inputs.items()}
    names = printable(", ".join(dict.fromkeys(recorded.values()))) or "none"
    for path in paths:
        with _reading():
            if path.is_dir():
                if not (found := _search(path, recorded)):
                    raise InputError(f"{path} and what it holds are unlike the run's inputs: {names}")
            elif (given := _measure(path)).digest in recorded:
                found = {given.digest: given.path}
            else:
                raise InputError(f"{path} has the SHA-256 {given.digest}, unlike the run's inputs: {names}")
        stored.supplied |= found


def _search(folder: Path, recorded: Mapping[str, str]) -> dict[str, Path]:
    """The inputs that a folder is or holds, by hash. No sizes are on record, so names say what to try first."""
    likely = {PurePosixPath(name).name for name in recorded.values()}
    candidates = [folder, *islice(_beneath(folder), MAX_SEARCHED_PATHS)]
    found: dict[str, Path] = {}
    allowance = MAX_SEARCHED_BYTES
    for path in sorted(candidates, key=lambda path: path.name not in likely):
        kinds = {is_folder(name) for digest, name in recorded.items() if digest not in found}
        with suppress(InputError, OSError):  # What cannot be read as an input was none.
            if path.is_dir() not in kinds:
                continue
            if path.name not in likely and (path != folder or found):
                if allowance <= 0:
                    break
                sizes = [member.size for member in members(path)] if path.is_dir() else [path.stat().st_size]
                allowance -= len(sizes) * _BYTES_TO_LIST_A_FILE
                if sum(sizes) > allowance:
                    continue
                allowance -= sum(sizes)
            if (digest := _measure(path).digest) in recorded:
                found.setdefault(digest, path)
    return found


def _beneath(folder: Path) -> Iterator[Path]:
    """The files and folders in a folder, the nearest first. Hidden folders and links are not entered."""
    waiting = deque([folder])
    while waiting:
        with os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.name[0] != "." and os.access(entry, os.R_OK | os.X_OK):
                    waiting.append(Path(entry))
                if entry.is_file() or entry.is_dir():
                    yield Path(entry)


def files_of(inputs: Inputs) -> Files:
    """The inputs as a study reads them."""
    files = {each.digest: each.path for each in inputs.values() if not each.path.is_dir()}
    folders = {place_of(name, each.digest): each.path for name, each in inputs.items() if each.path.is_dir()}
    return Files({name: each.digest for name, each in inputs.items()}, files.__getitem__, folders)


def check_room(inputs: Inputs, folder: Path) -> None:
    """Refuse inputs that hold the run's folder, or for which its disk has no room."""
    place = folder.resolve()
    for each in inputs.values():
        if place.is_relative_to(each.path.resolve()):
            raise InputError(f"the run's folder {folder} is inside the input {each.path}. Choose another with --dir.")
    # The run's own copy and the generator's, which also unpacks each folder.
    needed = sum(each.size * (3 if each.path.is_dir() else 2) for each in inputs.values())
    if needed > (free := shutil.disk_usage(next(filter(Path.exists, (place, *place.parents)))).free):
        raise InputError(
            f"the inputs need {needed:,} bytes in {folder}, and its disk has {free:,} free. Choose another with --dir."
        )


def keep(inputs: Inputs, store: FileStore) -> None:
    """Copy the inputs to a store, so that the run does not depend on the user's files staying as they are."""
    for each in inputs.values():
        try:
            store.keep(each.digest, each.path)
        except EvidenceError:
            raise InputError(f"{each.path} changed while it was being read") from None


def _names(paths: Sequence[Path]) -> list[str]:
    """Each input's base name. Those that clash get as many of the folders above them as will tell them apart."""
    parts = [Path(os.path.abspath(path)).parts[1:] for path in paths]  # noqa: PTH100 (a link keeps its own name)
    for each, times in Counter(parts).items():
        if times > 1 or not each:
            raise InputError(f"the input {Path('/', *each)} {'is given twice' if each else 'has no name'}")
    depths = [1] * len(parts)
    while True:
        names = ["/".join(each[-depth:]) for each, depth in zip(parts, depths, strict=True)]
        clashing = {n for n, name in enumerate(names) if any(_clash(name, b) for b in names[:n] + names[n + 1 :])}
        if not (deeper := [n for n in clashing if depths[n] < len(parts[n])]):
            break
        for n in deeper:
            depths[n] += 1
    if clashing:
        raise InputError(f"the input {paths[max(clashing, key=lambda n: len(parts[n]))]} is inside another input")
    names = [name + "/" * path.is_dir() for name, path in zip(names, paths, strict=True)]
    for name in names:
        if len(name) > MAX_NAME_LENGTH or name.encode(errors="replace").decode() != name:
            raise InputError(f"an input's name must be UTF-8, of at most {MAX_NAME_LENGTH} characters: {name!a}")
    return names


def _clash(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
