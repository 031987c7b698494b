"""Finding data that stands in two splits: whole files, the rows of tables and arrays, and lines of text."""

import gzip
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from sealroom.author import InputError, file_sha256
from sealroom_compare.table import MAX_TABLE_BYTES, Table

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_TEXTS = (".txt", ".text", ".dat", ".data")
_FEWEST_CELLS, _ROWS_SAMPLED, _ROWS_AT_ONCE = 3, 200, 256
_SHORTEST_LINE, _FEWEST_CHARACTERS = 40, 5
_DISTINCT_SHARE = 0.5
"""Among several tables, rows identify examples only if they are this distinct. Labels repeat by their nature."""


class _Place(NamedTuple):
    file: str
    unit: str = ""
    number: int = 0

    def __str__(self) -> str:
        return f"{self.unit} {self.number} of {self.file}" if self.unit else self.file

    @property
    def may_be_header(self) -> bool:
        return (self.unit, self.number) == ("line", 1)


_Hashes = Iterator[tuple[bytes, _Place]]


def refuse_overlap(splits: Mapping[str, Path]) -> None:
    files = {split: _files(path) for split, path in splits.items()}
    sizes = defaultdict[int, set[str]](set)
    for split, each in files.items():
        for file in each:
            sizes[file.stat().st_size].add(split)
    seen: dict[bytes, tuple[str, _Place]] = {}
    for split, each in files.items():
        for file in each:
            name = f"{split}/{file.relative_to(splits[split].parent)}"
            size = file.stat().st_size
            whole = [(bytes.fromhex(file_sha256(file)), _Place(name))] if size and len(sizes[size]) > 1 else []
            for digest, place in chain(whole, _examples(file, name, is_alone=len(each) == 1)):
                other, first = seen.setdefault(digest, (split, place))
                if other != split and not (place.may_be_header and first.may_be_header):
                    raise InputError(
                        f"{place} is the same as {first}. A model would be scored on what it was trained or tuned "
                        "on. Remove one of them, or if that is intended, set `allow_overlap = true` for this data."
                    )


def _files(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def _examples(file: Path, name: str, *, is_alone: bool) -> _Hashes:
    kind = Path(file.name.lower().removesuffix(".gz")).suffix
    if kind in (".npy", ".npz"):
        for title, rows in _arrays(file, name):
            yield from _rows(title, rows, may_be_labels=True)
    elif kind in (".parquet", ".pq"):
        yield from _cells(name, _parquet(file, name), is_alone=is_alone)
    elif (kind in _TABLES or (kind in _TEXTS and _has_columns(file))) and (table := _table(file, name)):
        yield from _cells(name, table.cells(table.rows), is_alone=is_alone, are_records=not table.dialect)
        # Another split's file may be too large or too ragged to be read as a table.
        yield from _long_lines(name, ((row.line, row.text.encode()) for row in table.rows))
    elif kind in (*_TABLES, *_TEXTS):
        yield from _long_lines(name, enumerate(_lines(file), 1))


def _rows(title: str, rows: Iterator[bytes], *, may_be_labels: bool) -> _Hashes:
    digests = list(map(_digest, rows))
    if not may_be_labels or len(set(digests)) >= _DISTINCT_SHARE * len(digests):
        yield from ((digest, _Place(title, "row", number)) for number, digest in enumerate(digests, 1))


def _cells(name: str, rows: Iterator[list[str]], *, is_alone: bool, are_records: bool = False) -> _Hashes:
    """Beside other files, a narrow table is taken for IDs and labels, unless it holds several words in a cell."""
    sample = list(islice(rows, _ROWS_SAMPLED))
    holds_examples = any(len(cells) >= _FEWEST_CELLS or any(" " in cell for cell in cells) for cells in sample)
    if is_alone or holds_examples or are_records:
        yield from _rows(name, ("\0".join(cells).encode() for cells in chain(sample, rows)), may_be_labels=not is_alone)


def _digest(row: bytes) -> bytes:
    return hashlib.blake2b(row, digest_size=16).digest()


def _table(file: Path, name: str) -> Table | None:
    with suppress(InputError):  # The user's script may still be able to read it.
        return Table.read(name, file.read_bytes()) if file.stat().st_size <= MAX_TABLE_BYTES else None
    return None


def _parquet(file: Path, name: str) -> Iterator[list[str]]:
    """Each row's cells. The index that pandas saves is left out, since a copied row may get another number."""
    try:
        arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise InputError(f"to look for the rows of {name} in the other splits, run `pip install pyarrow`") from None
    try:
        with parquet.ParquetFile(file) as table:
            columns = [column for column in table.schema_arrow.names if not column.startswith("__index_level_")]
            for batch in table.iter_batches(_ROWS_AT_ONCE, columns=columns):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield ["" if cell is None else str(cell).strip() for cell in row]
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from error


def _lines(file: Path) -> Iterator[bytes]:
    with (
        suppress(OSError, EOFError, zlib.error),
        (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as text,
    ):
        yield from (line.rstrip(b"\r\n") for line in text)


def _has_columns(file: Path) -> bool:
    """Whether a text is a table. One with a word on each line and a gap after each sentence is not."""
    sample = b"\n".join(islice(_lines(file), _ROWS_SAMPLED)).strip(b"\n").split(b"\n")
    return any(len(counts := {line.count(mark) for line in sample}) == 1 and 0 not in counts for mark in b"\t,;| ")


def _long_lines(name: str, lines: Iterator[tuple[int, bytes]]) -> _Hashes:
    """The long lines that a text has once. Others may be headings or set phrases."""
    places: dict[bytes, int | None] = {}
    for number, line in lines:
        if len(line := line.strip()) >= _SHORTEST_LINE and len(set(line)) >= _FEWEST_CHARACTERS:
            digest = _digest(line)
            places[digest] = None if digest in places else number
    return ((digest, _Place(name, "line", number)) for digest, number in places.items() if number)


def _arrays(file: Path, name: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The rows of each array in a NumPy file, apart from narrow ones and pickled ones."""
    with suppress(ValueError, BadZipFile, EOFError):
        loaded = np.load(file, mmap_mode="r")
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else loaded
        for key in arrays:
            with suppress(ValueError):
                if (array := np.asarray(arrays[key])).ndim > 1 and array.size >= _FEWEST_CELLS * len(array):
                    yield f"{key} in {name}" if key else name, (row.tobytes() for row in array)
