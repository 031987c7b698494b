"""A pretrained model that stays where it is, outside the evidence, and is pinned by its hash."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from sealroom._base.encoding import json_bytes, sha256
from sealroom._base.errors import InputError
from sealroom._base.folders import members
from sealroom._base.user_files import file_sha256, from_home
from sealroom.study import hub

# Python writes __pycache__ when it imports a model's own code, which must not change the hash.
_NOT_HASHED = re.compile(r"(^|/)(\.|__pycache__/)|\.md$|/$")


def _well_formed(path: str) -> str:
    if path.startswith(hub.SCHEME):
        try:
            hub.parse(path)
        except InputError as error:
            raise ValueError(str(error)) from None
    elif not path.startswith(("/", "~")):
        raise ValueError(f"it must be a path that starts with / or ~, or {hub.SCHEME}OWNER/NAME@REVISION")
    return path


ModelPath = Annotated[str, AfterValidator(_well_formed)]
"""A protocol field that names a model's file or folder, here or on the hub. Grant it with `Access.with_path`."""


def model_path(path: str) -> Path:
    """Where a `ModelPath` is on this machine. Outside a sandbox, a model on the hub is fetched if it has to be."""
    return hub.fetched(path) if path.startswith(hub.SCHEME) else from_home(path)


def model_sha256(path: str) -> str:
    """The hash of a model's file, or of all in its folder but hidden files, documentation and bytecode caches."""
    try:
        if not (place := model_path(path)).is_dir():
            return file_sha256(place)
        names = [name for name, *_ in members(place) if not _NOT_HASHED.search(name)]
        return sha256(json_bytes({name: file_sha256(place / name) for name in names}))
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error


def pinned_model(path: str, digest: str, source: str) -> Path:
    """Where the model is, once its hash is found to be `digest`. `source` tells the user where that is written."""
    if (found := model_sha256(path)) != digest:
        raise InputError(f"{path} has the SHA-256 {found}, but {source} is {digest}")
    return model_path(path)
