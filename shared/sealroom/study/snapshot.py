"""Recording the installed study: its source, the hashes of the files that it reads, and its packages' versions."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.metadata import entry_points
from importlib.util import decode_source
from pathlib import Path

from sealroom._base.encoding import json_bytes, sha256
from sealroom._base.errors import InputError
from sealroom._base.user_files import file_sha256
from sealroom.study.definition import ENTRY_POINT_GROUP, load_study, modules_of, role_of
from sealroom.study.description import Description
from sealroom.study.imports import (
    files_named_in,
    imported_by_name,
    imports_of,
    locate,
    module_at,
    reached_from,
    top_of,
)
from sealroom.study.packages import versions_behind
from sealroom.study.pins import HASH_SEED
from sealroom.study.protocol import Protocol
from sealroom.study.source import Roots, Source, part_hashes

MAX_SOURCE_BYTES = 32 << 20
BUNDLED_VARIABLE = "SEALROOM_BUNDLED_CODE"
"""Set in a process whose study was written out from a snapshot."""


def take_snapshot(
    protocol: Protocol,
    paths: Mapping[str, Path],
    scripts: Mapping[str, dict[str, str]],
    earlier: Source | None = None,
) -> Source:
    """The study as it is installed. `paths` are the declared ones. `earlier` is the run's last snapshot."""
    modules = own_modules(protocol.study)
    files, data = _texts(modules), _named_files(protocol.study, modules)
    by_path = {text: tree_sha256(path) for text, path in paths.items()}
    tops = {top_of(module) for module in modules_of(protocol.study)}
    others = (file for top in sorted(tops) for folder in locate(top) for file in _files_in(folder))
    known = {*modules.values(), *data.values()}
    source = Source(
        entry_point=entry_points(group=ENTRY_POINT_GROUP)[protocol.study].value,
        files=files,
        data={path: file_sha256(file) for path, file in data.items()},
        other_files=sha256(json_bytes([file_sha256(f) for f in others if f not in known and f.suffix != ".toml"])),
        paths=by_path,
        packages={},
        scripts=dict(scripts),
        roots=roots_of(protocol, files, by_path),
        parts={},
        hash_seed=HASH_SEED,
        description=Description.of(load_study(protocol.study), protocol),
    )
    imported = {name for module, file in modules.items() for name in imports_of(module, file)} | source.script_imports
    source = source.model_copy(update={"packages": versions_behind(imported, own=set(map(top_of, modules)))})
    # The hashes of the same code may differ in another version of Python.
    hashed = {"entry_point", "files", "data", "paths", "scripts", "roots"}
    if earlier and earlier.model_dump(include=hashed) == source.model_dump(include=hashed):
        return source.model_copy(update={"parts": earlier.parts})
    for module, text in source.modules.items():
        try:
            compile(text, modules[module], "exec", dont_inherit=True)
        except SyntaxError as error:
            raise InputError(f"{modules[module]}, line {error.lineno}: {error.msg}") from error
    return source.model_copy(update={"parts": part_hashes(source)})


def roots_of(protocol: Protocol, files: Iterable[str], paths: Collection[str]) -> dict[str, Roots]:
    """What the installed study says of each of its functions. `files` and `paths` are those on record."""
    study, own, roots = load_study(protocol.study), set(map(module_at, files)), {}
    for part, function in study.functions.items():
        models = {"fit": [study.trainer_view], "answer": [study.oracle_view, study.query]}.get(part, [study.protocol])
        role = role_of(part)
        roots[part] = Roots(
            function=function,
            models=tuple(f"{model.__module__}:{model.__qualname__}" for model in models if model.__module__ in own),
            paths=tuple(path for path in protocol.access(role).paths if path in paths) if role else (),
        )
    return roots


def differing_files(study: str, recorded: Source) -> list[str]:
    """The files in which the installed study differs from a snapshot of it."""
    modules = own_modules(study)
    here = _texts(modules) | {path: file_sha256(file) for path, file in _named_files(study, modules).items()}
    return sorted({path for path, _ in here.items() ^ (recorded.files | recorded.data).items()})


def tree_sha256(path: Path) -> str:
    """The hash of a file, or of the names and contents of a folder's files."""
    try:
        if path.is_file():
            return file_sha256(path)
        listing = (os.fsencode(f"{file_sha256(file)} {file.relative_to(path)}\0") for file in _files_in(path))
        return sha256(b"".join(listing))
    except OSError as error:
        raise InputError(f"cannot hash {error.filename}, which the protocol declares: {error.strerror}") from error


def _files_in(folder: Path) -> Iterator[Path]:
    """Every regular file beneath a folder, except hidden ones, compiled modules and those of runs."""
    for parent, folders, files in os.walk(folder):
        if "format" in files and "roles" in folders:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(files) if name[0] != "."))


def own_modules(study: str) -> dict[str, Path]:
    own = set(map(top_of, modules := modules_of(study)))
    direct = {name: file for name, file in reached_from(modules, own).items() if file}
    by_name = [found for name, file in direct.items() for found in imported_by_name(name, file)]
    return {name: file for name, file in sorted(reached_from([*direct, *by_name], own).items()) if file}


def _path_of(module: str, file: Path) -> str:
    place = next(
        place for place in locate(top_of(module)) if file.is_relative_to(place if place.is_dir() else place.parent)
    )
    return (
        Path(top_of(module), file.relative_to(place)) if place.is_dir() else file.relative_to(place.parent)
    ).as_posix()


def _texts(modules: Mapping[str, Path]) -> dict[str, str]:
    sources = {module: file for module, file in modules.items() if file.suffix == ".py"}
    if (size := sum(file.stat().st_size for file in sources.values())) > MAX_SOURCE_BYTES:
        raise InputError(f"the study's own modules have {size:,} bytes; the limit is {MAX_SOURCE_BYTES:,}")
    texts = {}
    for module, file in sources.items():
        try:
            texts[_path_of(module, file)] = decode_source(file.read_bytes())
        except (SyntaxError, UnicodeDecodeError) as error:
            raise InputError(f"{file} is not Python source: {error}") from error
    return texts


def _named_files(study: str, modules: Mapping[str, Path]) -> dict[str, Path]:
    """Compiled modules, and the files whose names the source spells out. A protocol is recorded by itself."""
    protocols = {path.resolve() for path in load_study(study).protocols.values()}
    named = ((module, found) for module, file in modules.items() for found in (file, *files_named_in(file)))
    return {
        path: file
        for module, file in named
        if (file.suffix != ".py" or file not in modules.values())
        and file.resolve() not in protocols
        and "/." not in (path := _path_of(module, file))
    }
