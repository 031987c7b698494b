"""Finding data that stands in two splits: whole files, the rows of tables and arrays, and lines of text."""

import gzip
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from sealroom.author import InputError, file_sha256
from sealroom_compare.table import MAX_TABLE_BYTES, Table

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_FEWEST_CELLS, _ROWS_SAMPLED = 3, 200
_SHORTEST_LINE, _FEWEST_CHARACTERS = 40, 5
_DISTINCT_SHARE = 0.5
"""Among several tables, rows identify examples only if they are this distinct. Labels repeat by their nature."""

_Row = tuple[bytes, str]
"""A hash, and where the row stands."""
_Tables = Iterator[tuple[str, Iterator[bytes]]]
"""Each table's title and rows."""


def refuse_overlap(splits: Mapping[str, Path]) -> None:
    files = {split: _files(path) for split, path in splits.items()}
    sizes = defaultdict[int, set[str]](set)
    for split, each in files.items():
        for file in each:
            sizes[file.stat().st_size].add(split)
    seen: dict[bytes, tuple[str, str]] = {}
    for split, each in files.items():
        for file in each:
            name = f"{split}/{file.relative_to(splits[split].parent)}"
            size = file.stat().st_size
            whole = [(bytes.fromhex(file_sha256(file)), name)] if size and len(sizes[size]) > 1 else []
            for digest, place in (*whole, *_rows(file, name, is_alone=len(each) == 1)):
                if (first := seen.setdefault(digest, (split, place)))[0] != split:
                    raise InputError(
                        f"{place} is the same as {first[1]}. A model would be scored on what it was trained or tuned "
                        "on. Remove one of them, or if that is intended, set `allow_overlap = true` for this data."
                    )


def _files(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def _rows(file: Path, name: str, *, is_alone: bool) -> Iterator[_Row]:
    """The rows that stand for examples. A text table that is a whole split has no others."""
    kind = Path(file.name.lower().removesuffix(".gz")).suffix
    table = _table(file, name) if kind in _TABLES else None
    if not table and kind in (*_TABLES, ".txt"):
        yield from _lines(file, name)
    for title, rows in _cells(table, is_alone) if table else _arrays(file, name):
        digests = list(map(_digest, rows))
        if (table and is_alone) or len(set(digests)) >= _DISTINCT_SHARE * len(digests):
            yield from ((digest, f"row {number} of {title}") for number, digest in enumerate(digests, 1))


def _digest(row: bytes) -> bytes:
    return hashlib.blake2b(row, digest_size=16).digest()


def _table(file: Path, name: str) -> Table | None:
    with suppress(InputError):  # The user's script may still be able to read it.
        return Table.read(name, file.read_bytes()) if file.stat().st_size <= MAX_TABLE_BYTES else None
    return None


def _cells(table: Table, is_alone: bool) -> _Tables:
    """Beside other files, a narrow table is taken for IDs and labels, unless it holds several words in a cell."""
    sample = table.cells(table.rows[:_ROWS_SAMPLED])
    holds_examples = any(len(cells) >= _FEWEST_CELLS or any(" " in cell for cell in cells) for cells in sample)
    if is_alone or holds_examples or not table.dialect:
        yield table.name, ("\0".join(cells).encode() for cells in table.cells(table.rows))


def _lines(file: Path, name: str) -> Iterator[_Row]:
    """The long lines that a text has once. Others may be headings or set phrases, and the first may be a header."""
    places: dict[bytes, int | None] = {}
    with (
        suppress(OSError, EOFError, zlib.error),
        (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as text,
    ):
        for number, line in enumerate(map(bytes.strip, text), 1):
            if number > 1 and len(line) >= _SHORTEST_LINE and len(set(line)) >= _FEWEST_CHARACTERS:
                digest = _digest(line)
                places[digest] = None if digest in places else number
    return ((digest, f"line {number} of {name}") for digest, number in places.items() if number)


def _arrays(file: Path, name: str) -> _Tables:
    """The rows of each array in a NumPy file, apart from narrow ones and pickled ones."""
    if file.suffix.lower() not in (".npy", ".npz"):
        return
    with suppress(ValueError, BadZipFile, EOFError):
        loaded = np.load(file, mmap_mode="r")
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else loaded
        for key in arrays:
            with suppress(ValueError):
                if (array := np.asarray(arrays[key])).ndim > 1 and array.size >= _FEWEST_CELLS * len(array):
                    yield f"{key} in {name}" if key else name, (row.tobytes() for row in array)
