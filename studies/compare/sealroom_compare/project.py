"""Finding, beside the protocol file, the data and the scripts that its commands need.

The trainer gets only what is found here. So a file that a script merely mentions is taken only if it is source code:
it could be the test data, or a key.
"""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sealroom.author import InputError, Project, settings_of
from sealroom_compare.commands import filled
from sealroom_compare.protocol import PLACEHOLDER, CompareProtocol

_SOURCE = (".py", ".sh", ".bash", ".r", ".jl", ".lua", ".js", ".rb", ".pl", ".m")
_SETTINGS = (".yaml", ".yml", ".toml", ".json", ".cfg", ".ini", ".gin")


def project(protocol: CompareProtocol, folder: Path) -> Project:
    folder, inputs = Path(os.path.abspath(folder)), {}  # noqa: PTH100 (a link keeps its own name)
    for dataset, data in protocol.datasets.items():
        places = {key: _existing(folder, place, f"data.{key}") for key, place in data.places.items()}
        for key, place in places.items():
            if inner := next((other for other in places if other != key and _is_within(places[other], place)), None):
                raise InputError(f"data.{inner} lies in data.{key}. Each split needs a file or folder of its own.")
            inputs[protocol.input_name(dataset, key)] = place
    splits = list(inputs.values())
    named = {command: set(_named_by(protocol, command, folder)) for command in ("train", "evaluate")}
    others = {_existing(folder, place, "files") for place in protocol.files}
    for path in sorted({*others, *named["train"], *named["evaluate"]}):
        if any(_is_within(path, split) or _is_within(split, path) for split in splits):
            raise InputError(
                f"the commands or `files` name {path}, which overlaps [data]. "
                "A command gets data only as {train}, {validation} or {data}, so that it cannot see the test set."
            )
    code = {command: _code_from(set(filter(_is_code, paths)), folder, splits) for command, paths in named.items()}
    # A pickled model imports the modules that define it, although the evaluation script never names them.
    scoring = sorted({*code["evaluate"], *(name for name in code["train"] if name.endswith(".py"))})
    others |= {path for paths in named.values() for path in paths if not _is_code(path)}
    for path in sorted(others):
        if not path.is_relative_to(folder):
            raise InputError(f"files: {path} is not in the protocol's folder. Declare it under sandbox.trainer.paths.")
        if not any(path != other and path.is_relative_to(other) for other in others):
            inputs[path.relative_to(folder).as_posix()] = path
    return Project(inputs, {"fit": code["train"], **dict.fromkeys(("score", "checks.dry_run", "checks.test"), scoring)})


def _existing(folder: Path, place: str, key: str) -> Path:
    if not (path := Path(os.path.normpath(folder / os.path.expanduser(place)))).exists():  # noqa: PTH111
        raise InputError(f"{key}: {path} does not exist. Paths start from the protocol's folder.")
    return path


def _is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _is_code(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (*_SOURCE, *_SETTINGS) or file.read(2) == b"#!"


def _named_by(protocol: CompareProtocol, command: str, folder: Path) -> Iterator[Path]:
    """The files that a command's words name, under any arm's settings."""
    for arm, settings in protocol.arms.items():
        for candidate in settings_of(settings):
            words = filled(protocol.commands.words(command), candidate | {"arm": arm})
            for before, word in zip(["", *words], words, strict=False):
                if before == "-m":
                    yield from _modules([folder], f"{word}.__main__")
                elif not PLACEHOLDER.search(word):
                    yield from (found := _files([folder], word.rpartition("=")[2], folder))
                    if word.lower().endswith(_SOURCE) and "=" not in word and not (found or Path(word).is_absolute()):
                        raise InputError(f"commands.{command} names {word}, which is not a file in {folder}")


def _files(starts: list[Path], name: str, folder: Path) -> list[Path]:
    """The files of this name that lie in the project's folder, and are not hidden."""
    paths = (
        Path(os.path.normpath(start / name)) for start in starts if len(name) < 255 and not Path(name).is_absolute()
    )
    return [p for p in paths if p.is_relative_to(folder) and "/." not in f"/{p.relative_to(folder)}" and p.is_file()]


def _modules(roots: list[Path], module: str) -> Iterator[Path]:
    """The files that importing a module would run, its packages' among them."""
    parts = module.split(".")
    for place in (root.joinpath(*parts[:depth]) for root in roots for depth in range(1, len(parts) + 1) if all(parts)):
        yield from filter(Path.is_file, (place / "__init__.py", place.with_name(f"{place.name}.py")))


def _code_from(named: set[Path], folder: Path, splits: list[Path]) -> list[str]:
    """These scripts, and the source files that they import or name."""
    roots = list(dict.fromkeys([folder, folder / "src", *(path.parent for path in named)]))
    found, waiting = set[Path](), list(named)
    while waiting:
        if (script := waiting.pop()) in found or any(_is_within(script, split) for split in splits):
            continue
        found.add(script)
        source = script.read_bytes()
        if script.suffix == ".py":
            waiting += (file for file in _imported(script, source, roots) if file.is_relative_to(folder))
        else:
            names = (
                name
                for name in re.findall(r"[\w./-]+", source.decode(errors="replace"))
                if name.lower().endswith(_SOURCE)
            )
            waiting += (file for name in names for file in _files([folder, script.parent], name.lstrip("/"), folder))
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _imported(script: Path, source: bytes, roots: list[Path]) -> Iterator[Path]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError as error:
        raise InputError(f"{script}, line {error.lineno}: {error.msg}") from error
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (file for alias in node.names for file in _modules(roots, alias.name))
        elif isinstance(node, ast.ImportFrom):
            starts = list(script.parents[node.level - 1 : node.level]) if node.level else roots
            names = (".".join(filter(None, (node.module, alias.name))) for alias in node.names)
            yield from (file for name in names for file in _modules(starts, name))
