"""The values that a study may put in a score, a measurement, a `.json` file or a decision, and their stored form.

RFC 8785 JSON has no NaN, no integers from 2**53 up, and only text for keys. Each of those is stored as an object with
one reserved key, and is read back as what it was. Any plain JSON value is stored as itself, and a
whole float keeps its point.
"""

import dataclasses
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, PlainSerializer

from sealroom._base.encoding import exact_json, json_bytes

MAX_DEPTH = 100
_READERS: dict[str, Any] = {"$float": float, "$int": int, "$items": lambda pairs: {_key(k): v for k, v in pairs}}
_write = exact_json


class UnstorableError(ValueError):
    """A value has no stored form. The message names its key."""


def dump_value(value: Any, name: str) -> bytes:
    """A value's bytes. `name` stands for the whole value in an error."""
    return _write(stored_form(value, name))


def store_as_format_1() -> None:
    """Have this process write 1.0 as 1 from now on, so that a job of a format 1 run gives the bytes that it gave."""
    global _write
    _write = json_bytes


def load_value(data: bytes | str) -> Any:
    return json.loads(data, object_hook=_restored)


def stored_form(value: Any, name: str = "the value", depth: int = 0) -> Any:
    """The value as plain JSON. Tuples, arrays and tensors become lists, and their scalars become Python's."""
    if depth > MAX_DEPTH:
        raise UnstorableError(f"{name[:200]} is nested more than {MAX_DEPTH} deep, or contains itself")
    match value:
        case Enum():
            return stored_form(value.value, name, depth + 1)
        case None | bool():
            return value
        case str():
            if not value.isascii() and value.encode(errors="replace").decode() != value:
                raise UnstorableError(f"{name} is text that is not valid Unicode")
            return str(value)
        case int():
            return int(value) if abs(value) < 2**53 else {"$int": str(value)}
        case float() | Fraction() | Decimal():
            return number if math.isfinite(number := float(value)) else {"$float": str(number)}
        case BaseModel():
            return stored_form(value.model_dump(mode="json"), name, depth + 1)
        case Mapping():
            items = [
                [stored_form(key, f"a key of {name}", depth + 1), stored_form(item, f"{name}[{key!r}]", depth + 1)]
                for key, item in value.items()
            ]
            return dict(items) if all(isinstance(key, str) for key, _ in items) else {"$items": items}
        case list() | tuple() | range():
            return [stored_form(item, f"{name}[{n}]", depth + 1) for n, item in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return stored_form({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, name, depth + 1)
    if hasattr(value, "tolist") and type(plain := value.tolist()) is not type(value):
        return stored_form(plain, name, depth + 1)
    raise UnstorableError(
        f"{name} is a {type(value).__name__}, which cannot be stored. "
        "Give numbers, text, booleans, None, or lists, dicts and arrays of them."
    )


def _restored(table: dict[str, Any]) -> Any:
    if len(table) == 1 and (tag := next(iter(table))) in _READERS:
        return _READERS[tag](table[tag])
    return table


def _key(stored: Any) -> Any:
    return tuple(map(_key, stored)) if isinstance(stored, list) else stored


def plain_value(value: Any, name: str = "the value") -> Any:
    """The value as it would be read back. It may already be in its stored form."""
    return load_value(json.dumps(stored_form(value, name)))


def storable(name: str) -> tuple[BeforeValidator, PlainSerializer]:
    """The annotations of a model's field that takes any value which can be stored."""
    return (
        BeforeValidator(lambda value: plain_value(value, name)),
        PlainSerializer(lambda value: stored_form(value, name), when_used="json"),
    )


Results = Annotated[dict[Any, Any], *storable("results")]
