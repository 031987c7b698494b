"""JSON in one byte form (RFC 8785), hashes, and differences between documents."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import rfc8785
from pydantic import BaseModel, ConfigDict, StringConstraints

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Text = Annotated[str, StringConstraints(max_length=4000)]


class Frozen(BaseModel):
    """An immutable record that refuses undeclared fields and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Exact(Frozen):
    """A record that holds a study's own values, and so is stored as `exact_json`."""


def is_none(value: object) -> bool:
    """For `exclude_if`: an optional field that is unset is left out, so that older documents keep their hashes."""
    return value is None


def json_bytes(value: Any) -> bytes:
    """The RFC 8785 form of a JSON value or of a model, unless that is `Exact`. Integers from 2**53 up must be text."""
    plain = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    return exact_json(plain) if isinstance(value, Exact) else rfc8785.dumps(plain)


def exact_json(value: Any) -> bytes:
    """A JSON value as in RFC 8785, except that a whole float keeps its point or exponent, and so is read as a float."""
    match value:
        case dict():
            keys = sorted(value, key=lambda key: key.encode("utf-16be"))
            return b"{%b}" % b",".join(b"%b:%b" % (rfc8785.dumps(key), exact_json(value[key])) for key in keys)
        case list() | tuple():
            return b"[%b]" % b",".join(map(exact_json, value))
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return repr(value).encode() if is_whole else rfc8785.dumps(value)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def by_digest(*artifacts: bytes) -> dict[str, bytes]:
    return {sha256(data): data for data in artifacts}


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key at which two JSON documents differ, with both values. Only tables are looked into."""
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from differences(before, after, f"{prefix}{key}.")
        elif before != after or exact_json(before) != exact_json(after):  # To Python, 1 equals True and 1.0.
            yield prefix + key, before, after


def differing_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    return (key for key, _, _ in differences(old, new))
