"""The record of a study's code, and what follows from that record alone."""

import ast
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field, StringConstraints

from sealroom._base.encoding import Digest, Frozen, json_bytes, sha256
from sealroom.study.definition import module_of
from sealroom.study.dependencies import Dependencies, Symbol
from sealroom.study.description import Description
from sealroom.study.imports import absolute_imports, imports_by_name, imports_in, module_at, package_of, top_of

SourcePath = Annotated[
    str, StringConstraints(pattern=r"^([^./\\:\x00-\x1f][^/\\:\x00-\x1f]*/)*[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*$")
]
"""A file's path from the folder that its top-level package is imported from. It cannot lead out of that folder."""


class Roots(Frozen):
    """Where the search starts for all that one of the study's functions rests on."""

    function: str
    models: tuple[str, ...]
    """The study's own classes that the function is given, as "module:name"."""
    paths: tuple[str, ...]
    """Those of `Source.paths` that it can read."""


class Source(Frozen):
    entry_point: str
    files: dict[SourcePath, str]
    """The text of each of the study's own modules that its functions import."""
    data: dict[SourcePath, Digest]
    """The other files that those modules name. Only their hashes are published."""
    other_files: Digest
    """One hash of all else in the study's packages. Neither those files nor their names are published."""
    paths: dict[str, Digest]
    """What lies at each path that the protocol lets a role read."""
    packages: dict[str, str]
    """The version of Python, of each package that the modules import, and of all that those require."""
    roots: dict[str, Roots]
    parts: dict[str, Digest]
    """For each of the study's functions, a hash of the code, the named files and the paths that it rests on."""
    hash_seed: int
    description: Description | None = None
    """What the study says of itself, under this protocol."""
    scripts: dict[str, dict[SourcePath, str]] = Field(default_factory=dict)
    """For each part, the text of the user's scripts that it runs. A replay runs them only if told to."""

    @property
    def texts(self) -> dict[str, str]:
        """Every source file by its path."""
        return self.files | {path: text for each in self.scripts.values() for path, text in each.items()}

    @property
    def script_imports(self) -> set[str]:
        """The modules that the Python scripts import, apart from their own."""
        texts = {path: text for each in self.scripts.values() for path, text in each.items() if path.endswith(".py")}
        own = {name.removesuffix(".py") for path in texts for name in path.split("/")}
        return {name for text in texts.values() for name in absolute_imports(text) if top_of(name) not in own}

    @property
    def modules(self) -> dict[str, str]:
        """The text of each module by its name."""
        return {module_at(path): text for path, text in self.files.items()}


def part_hashes(source: Source) -> dict[str, str]:
    """Compute `source.parts` without running any code. Another version of Python may give other hashes."""
    files = {module_at(path): PurePosixPath(path) for path in source.files}
    trees = {module: ast.parse(text) for module, text in source.modules.items()}
    compiled = {module_at(path): each for path, each in source.data.items() if path.endswith((".so", ".pyd", ".pyc"))}
    imports = {}
    for module, tree in trees.items():
        imports[module] = set(imports_in(nodes := list(ast.walk(tree)), package_of(module, files[module])))
        if imports_by_name(nodes):
            imports[module] |= {other for other in trees if top_of(other) == top_of(module)}
    packages = [module for module, file in files.items() if file.stem == "__init__"]
    apart = [source.entry_point, *(roots.function for roots in source.roots.values())]
    dependencies, hashes = Dependencies(trees, packages, list(map(_symbol, apart))), {}
    for part, roots in source.roots.items():
        symbols = list(map(_symbol, (roots.function, *roots.models)))
        reached = _reached([module for module, _ in symbols], imports)
        statements = dependencies.under(symbols, reached)
        texts = [(s.module, c.value) for s in statements for c in ast.walk(s.node) if isinstance(c, ast.Constant)]
        named = (str(files[module].parent / text) for module, text in texts if isinstance(text, str))
        terms = [
            roots.model_dump(mode="json"),
            source.scripts.get(part),
            [(statement.module, ascii(statement.text)) for statement in statements],
            [source.data[path] for path in named if path in source.data],
            [compiled[module] for module in sorted(reached & compiled.keys())],
            [source.paths[path] for path in roots.paths],
        ]
        hashes[part] = sha256(json_bytes(terms))
    return hashes


def _reached(modules: Iterable[str], imports: dict[str, set[str]]) -> set[str]:
    """These modules, and all that importing them would run."""
    reached, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in reached:
            reached.add(module)
            waiting += [module.rpartition(".")[0], *imports.get(module, ())]
    return reached


def _symbol(name: str) -> Symbol:
    return module_of(name), name.partition(":")[2].partition(".")[0]
