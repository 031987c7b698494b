"""Which of a study's files a role needs, found by following its imports without running them."""

import ast
import contextlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import all_suffixes
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath

_LONGEST_NAME = 255


def import_path() -> list[Path]:
    return [Path(entry).absolute() for entry in sys.path]


@cache
def installations() -> tuple[Path, ...]:
    """The import path's standard library and installed packages. Any other part may be someone's project folder."""
    python = Path(sysconfig.get_path("stdlib")).parent
    return tuple(root for root in import_path() if root.is_relative_to(python) or any(root.glob("*.dist-info/RECORD")))


def top_of(module: str) -> str:
    return module.partition(".")[0]


@cache
def locate(top: str) -> tuple[Path, ...]:
    """A top-level package's folders, or a top-level module's file. Nothing, if there is neither."""
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return ()
    if spec and spec.submodule_search_locations:
        return tuple(map(Path, spec.submodule_search_locations))
    return (Path(spec.origin),) if spec and spec.has_location and spec.origin else ()


def file_of(module: str) -> Path | None:
    top, *below = module.split(".")
    for place in locate(top):
        path = place.joinpath(*below)
        for file in (path / "__init__.py", *(path.with_name(path.name + end) for end in ("", *all_suffixes()))):
            if file.is_file():
                return file
    return None


def reached_from(modules: Iterable[str], own: Iterable[str]) -> dict[str, Path | None]:
    """These modules and all that they import, anywhere in their source, with each one's file.

    The search enters the `own` packages and whatever else is not installed, but never Sealroom's library.
    """
    reached: dict[str, Path | None] = {}
    waiting, own = list(modules), set(own)
    while waiting:
        module = waiting.pop()
        if module and module not in reached and (top_of(module) in own or _is_loose(top_of(module))):
            file = reached[module] = file_of(module)
            waiting += [module.rpartition(".")[0], *(imports_of(module, file) if file else ())]
    return reached


def import_statements(nodes: Iterable[ast.AST], package: str = "") -> Iterator[tuple[str | None, ast.alias]]:
    """Each imported name, after the full name of the module that it comes from, or None for a plain `import`."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((None, alias) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # A relative import that leads out of the package.
                source = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((source, alias) for alias in node.names)


def absolute_imports(text: str) -> Iterator[str]:
    """The modules that Python source imports by their full names."""
    return (source or alias.name for source, alias in import_statements(_parsed(text.removeprefix("\ufeff"))))


def imports_by_name(nodes: Iterable[ast.AST]) -> bool:
    """Whether code imports by a name that it computes, and so may import any module of its package."""
    return any(getattr(node, "id", getattr(node, "attr", None)) in ("import_module", "__import__") for node in nodes)


def imported_by_name(module: str, file: Path) -> Iterator[str]:
    """Every module of the package, if this one imports by a name that it computes."""
    for place in filter(Path.is_dir, locate(top_of(module))) if imports_by_name(_nodes(file)) else ():
        yield from (module_at(f"{top_of(module)}/{each.relative_to(place).as_posix()}") for each in place.rglob("*.py"))


def module_at(path: str) -> str:
    """The name of the module whose file has this path from a folder on the import path."""
    return path.partition(".")[0].replace("/", ".").removesuffix(".__init__")


def files_named_in(file: Path) -> Iterator[Path]:
    """Files beside or below a module whose relative path it spells out, as in `Path(__file__).with_name("a.txt")`."""
    for node in _nodes(file):
        if isinstance(node, ast.Constant) and isinstance(text := node.value, str) and len(text) <= _LONGEST_NAME:
            with contextlib.suppress(OSError, ValueError):
                if not (text.startswith(("/", ".")) or ".." in text) and (file.parent / text).is_file():
                    yield file.parent / text


def _is_loose(top: str) -> bool:
    if top == "sealroom" or top in sys.stdlib_module_names:
        return False
    return any(place.parent not in installations() for place in locate(top))


def imports_of(module: str, file: Path) -> Iterator[str]:
    """What a module imports, anywhere in its source."""
    return imports_in(_nodes(file), package_of(module, file))


def package_of(module: str, file: PurePath) -> str:
    return module if file.name == "__init__.py" else module.rpartition(".")[0]


def imports_in(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    for source, alias in import_statements(nodes, package):
        yield f"{source}.{alias.name}" if source else alias.name  # A name in a package may be a submodule.


@cache
def _nodes(file: Path) -> list[ast.AST]:
    try:
        return _parsed(file.read_bytes()) if file.suffix == ".py" else []
    except OSError:
        return []


def _parsed(source: str | bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # The job that runs this source reports what is wrong with it.
        return []
