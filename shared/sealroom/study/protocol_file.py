"""Reading a protocol as a user wrote it: the TOML file, any `--set`, and errors that name the key."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import rfc8785
from pydantic import ValidationError

from sealroom._base.encoding import exact_json, json_bytes
from sealroom._base.errors import InputError, problems
from sealroom._base.user_files import read_at_most
from sealroom.study.definition import load_study
from sealroom.study.protocol import Protocol, View

MAX_PROTOCOL_BYTES = 1 << 20


def read_document(path: Path) -> dict[str, Any]:
    try:
        # A guess at the encoding could change the protocol's hash from one machine to the next.
        return tomllib.loads(read_at_most(path, MAX_PROTOCOL_BYTES, "a protocol").decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, which TOML requires; save it again as UTF-8") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error


def installed_protocol(study: str, name: str) -> Protocol:
    """One of the protocols that an installed study ships, as its file has it."""
    definition = load_study(study)
    return validate(definition.protocol, read_document(definition.protocols[name]), name)


def protocol_bytes(protocol: Protocol) -> bytes:
    """A protocol as the ledger holds it: in RFC 8785, but with a point in each float that would be read as an int."""
    stored = json_bytes(protocol)
    read_back = protocol.model_validate_json(stored).model_dump(mode="json")
    return exact_json(_with_lost_floats(json.loads(stored), protocol.model_dump(mode="json"), read_back))


def _with_lost_floats(stored: Any, given: Any, read_back: Any) -> Any:
    if isinstance(given, dict) and isinstance(read_back, dict):
        return {key: _with_lost_floats(stored[key], given[key], read_back.get(key)) for key in given}
    if isinstance(given, list) and isinstance(read_back, list) and len(given) == len(read_back):
        return list(map(_with_lost_floats, stored, given, read_back))
    return stored if repr(given) == repr(read_back) else given


def apply_settings(document: dict[str, Any], settings: Sequence[str]) -> None:
    """Apply `KEY=VALUE` settings in place. A dotted key enters tables; a value is TOML, or else plain text."""
    for setting in settings:
        key, separator, text = (part.strip() for part in setting.partition("="))
        if not (key and separator):
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        *tables, leaf = key.split(".")
        _check_budget_name(key, document.get("budgets"))
        table = document
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise InputError(f"--set {key}: {name} is a value, not a table")
        try:
            table[leaf] = tomllib.loads(f"value = {text}")["value"]
        except (RecursionError, ValueError):
            table[leaf] = text


def _check_budget_name(key: str, budgets: Any) -> None:
    """Refuse a budget that the protocol lacks. It would be added, and the one that was meant would stay as it is."""
    top, name, *_ = [*key.split("."), ""]
    if top == "budgets" and name and isinstance(budgets, dict) and budgets and name not in budgets:
        raise InputError(
            f"--set {key}: the protocol has no budget named {name}, only {', '.join(budgets)}. "
            "To add one, edit the protocol's file."
        )


def validate(model: type[View], document: Mapping[str, Any], source: str, kind: str = "protocol") -> View:
    """Check a document strictly, so that `true` or "3" never passes for a number. Errors name the key."""
    try:
        protocol = model.model_validate_json(json.dumps(document, default=str), strict=True)
    except ValidationError as error:
        raise InputError("\n  ".join([f"{source} is not a valid {kind}:", *problems(error.errors())])) from error
    for key, value in protocol.model_dump(mode="json").items():
        try:
            json_bytes(value)
        except rfc8785.CanonicalizationError as error:
            raise InputError(f"{source} is not a valid {kind}:\n  {key}: {error}") from error
    return protocol
