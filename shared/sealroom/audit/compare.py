"""Comparing a recorded document with one that was computed again, perhaps on another CPU or other libraries."""

import math
import re
from collections.abc import Iterator
from typing import Any

TOLERANCE = 1e-6
"""The relative difference allowed in a float: a few units in the last place of a float32."""

_DECIMAL = re.compile(r"([0-9]+\.[0-9]+(?:e[-+]?[0-9]+)?)")


def leaves(recorded: Any, computed: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each pair of corresponding values with its dotted key. Where the shapes differ, the pair is the two wholes."""
    if isinstance(recorded, dict) and isinstance(computed, dict):
        for name in {**recorded, **computed}:
            yield from leaves(recorded.get(name, ...), computed.get(name, ...), f"{key}.{name}".lstrip("."))
    elif isinstance(recorded, list) and isinstance(computed, list) and len(recorded) == len(computed):
        for index, pair in enumerate(zip(recorded, computed, strict=True)):
            yield from leaves(*pair, f"{key}[{index}]")
    else:
        yield key, recorded, computed


def keys_beyond_rounding(recorded: Any, computed: Any) -> list[str]:
    """The keys at which two JSON values differ by more than a float's last digits, also within text."""
    return [key or "its value" for key, one, other in leaves(recorded, computed) if not _agree(one, other)]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _agree(one: Any, other: Any) -> bool:
    if is_number(one) and is_number(other):  # Format 1 wrote a whole float as an integer.
        return (
            one == other if isinstance(one + other, int) else math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=1e-12)
        )
    if isinstance(one, str) and isinstance(other, str):
        these, those = _DECIMAL.split(one), _DECIMAL.split(other)
        return these[::2] == those[::2] and all(map(_agree, map(float, these[1::2]), map(float, those[1::2])))
    return type(one) is type(other) and one == other
